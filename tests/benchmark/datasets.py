"""Generated inputs for the benchmark: correlated normals, written with six decimals."""

import numpy as np
import pandas as pd

PART_ROWS = 200_000


REMARKS = np.array(
    ["", "ok", "call back", "left at the door, signed", 'said "fine"', "gift wrap"], dtype=object
)


def _with_business_columns(frame, random):
    """Add order numbers, US timestamps, and remarks of which one in a thousand has a line break."""
    rows = len(frame)
    remarks = random.choice(REMARKS, rows)
    remarks[random.random(rows) < 0.001] = "rang twice\nno answer"
    moments = pd.to_datetime(1_640_000_000 + random.integers(10**8, size=rows), unit="s")
    business = {
        "order": np.char.add("SO-", random.integers(10**11, 10**12, size=rows).astype(str)),
        "placed": moments.strftime("%m/%d/%Y %I:%M:%S %p"),
        "remark": remarks,
    }
    return pd.concat([pd.DataFrame(business), frame], axis=1)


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
    if kind in ("export", "money"):
        frame = _with_business_columns(frame, random)
    if kind == "money":
        frame["x0"] = [f"${amount:,.2f}" for amount in 5000 + 900 * frame.x0]
    if kind == "curved, with a category":
        codes = random.integers(8, size=rows)
        frame["site"] = np.char.add("s", codes.astype(str))
        y = np.sin(2 * x[:, 0]) + 0.5 * x[:, -1] ** 2 + np.sin(codes) + 0.3 * random.normal(size=rows)
    if kind == "thousand groups":
        frame["g"] = np.char.add("g", random.integers(1000, size=rows).astype(str))
    if kind in (
        "panel",
        "labelled panel",
    ):  # a worker for every 13 rows of the whole, and a firm for every 500
        worker, firm = (random.integers(total * share // 2000, size=rows) for share in (150, 4))
        frame = frame.assign(x0=frame.x0 + np.sin(worker), worker=worker, firm=firm)
        y = y + np.sin(worker) + np.cos(firm)
    if kind == "labelled panel":
        frame = frame.assign(worker="W-" + frame.worker.astype(str), firm="Firm " + frame.firm.astype(str))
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


def as_parquet(path):
    parquet = path.with_suffix(".parquet")
    if not parquet.exists():
        pd.read_csv(path).to_parquet(parquet)
    return parquet


def as_small_files(path, rows_in_each=100):
    """Return a pattern for the same rows in many files."""
    folder = path.with_suffix("")
    if not folder.exists():
        folder.mkdir()
        header, *lines = path.read_text().splitlines(keepends=True)
        for start in range(0, len(lines), rows_in_each):
            (folder / f"{start:09}.csv").write_text("".join([header, *lines[start : start + rows_in_each]]))
    return folder / "*.csv"
