"""Generated inputs for the benchmark: correlated normals, written with six decimals."""

import numpy as np
import pandas as pd

PART_ROWS = 200_000


def _frame(kind, rows, features, random, total):
    x = np.sqrt(0.5) * (random.normal(size=(rows, features)) + random.normal(size=(rows, 1)))
    beta = np.random.default_rng(1).normal(size=features) * (np.arange(features) % 4 != 3)
    frame = pd.DataFrame(x, columns=[f"x{i}" for i in range(features)])
    if kind == "sparse":
        beta[10:] = 0
    y = x @ beta + random.normal(size=rows)
    if kind == "curved":
        y = np.sin(2 * x[:, 0]) + 0.5 * x[:, -1] ** 2 + 0.3 * random.normal(size=rows)
    if kind == "decay":
        frame["x0"] = random.uniform(0, 40, rows)
        y = 80 * np.exp(-0.2 * frame.x0) + 12 + 2 * random.normal(size=rows)
    if kind == "wavy":
        y = np.sin(x * np.linspace(0.5, 2, features)).sum(axis=1) + 0.5 * random.normal(size=rows)
    if kind == "classes":
        y = (0.4 * x @ beta + random.logistic(size=rows) > 0).astype(int)
    if kind == "counts":
        y = random.poisson(np.exp(0.1 * x @ beta + 1))
    if kind == "overdispersed":
        y = random.poisson(np.exp(0.1 * x @ beta + 1) * random.gamma(2, 1 / 2, rows))
    if kind == "positive":
        y = random.gamma(5, np.exp(0.1 * x @ beta))
    if kind == "three classes":
        y = np.array(list("abc"))[np.digitize(0.4 * x @ beta + random.logistic(size=rows), [-1, 1])]
    if kind in ("text", "quoted"):
        for name, levels in (("city", 300), ("trade", 25)):
            codes = random.integers(levels, size=rows)
            pattern = f"{name} {{}}, north" if kind == "quoted" else f"{name}{{}}"
            frame[name] = np.array([pattern.format(level) for level in range(levels)])[codes]
            y = y + np.sin(codes)
    if kind == "many classes":
        scores = x @ np.random.default_rng(1).normal(size=(features, 30)) / 4
        y = np.char.add("c", (scores + random.gumbel(size=scores.shape)).argmax(axis=1).astype(str))
    if kind == "many levels":
        codes = random.integers(2000, size=rows)
        frame["shop"] = np.char.add("s", codes.astype(str))
        y = (0.4 * x @ beta + np.sin(codes) + random.logistic(size=rows) > 0).astype(int)
    if kind == "panel":  # a worker for every 13 rows of the whole, and a firm for every 500
        worker, firm = (random.integers(total * share // 2000, size=rows) for share in (150, 4))
        frame = frame.assign(x0=frame.x0 + np.sin(worker), worker=worker, firm=firm)
        y = y + np.sin(worker) + np.cos(firm)
    if kind == "zeros":
        y = np.maximum(y - np.quantile(y, 0.7), 0)
    if kind == "many groups":
        frame["g"] = random.integers(5000, size=rows)
    if kind == "grouped":
        frame["g"], frame["w"] = random.integers(200, size=rows), random.uniform(0.5, 2, size=rows)
    if kind == "gaps":
        frame = frame.mask(random.random(frame.shape) < 0.005)
    return frame.assign(y=y)


def generate(folder, kind, rows, features, seed=0):
    path = folder / f"{kind.replace(' ', '-')}-{rows}x{features}-{seed}.csv"
    if not path.exists():
        random, partial = np.random.default_rng(seed), path.with_suffix(".partial")
        with partial.open("w") as file:
            for start in range(0, rows, PART_ROWS):
                frame = _frame(kind, min(PART_ROWS, rows - start), features, random, rows)
                if kind in ("linear", "curved", "positive"):  # several times faster than to_csv
                    header = "" if start else ",".join(frame.columns)
                    np.savetxt(file, frame.to_numpy(), "%.6f", ",", header=header, comments="")
                else:
                    frame.to_csv(file, header=not start, index=False, float_format="%.6f")
        partial.rename(path)
    return path
