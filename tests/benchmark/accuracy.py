"""Correct digits on NIST's Statistical Reference Datasets for regression. Prints a Markdown table.

python tests/benchmark/accuracy.py FOLDER

FOLDER holds each set as NAME.csv with a column y, and certified.json: {NAME: {"estimates": [...]}}, with the
intercept first. The sets are at https://www.itl.nist.gov/div898/strd/lls/lls.shtml. A nonlinear set also has
"curve", "parameters", "sse", "start_1" and "start_2"; those sets are at .../strd/nls/nls_main.shtml.
"""

import json
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.api as sm
from sklearn.linear_model import LinearRegression

import regcli


def digits(found, certified):
    """In the worst coefficient. NIST certifies 15."""
    error = np.nan_to_num(np.abs(np.asarray(found, dtype=float) / certified - 1), nan=1).max()
    return f"{np.clip(-np.log10(max(error, 1e-15)), 0, 15) + 0:.1f}"


def nonlinear(folder, sets):
    print("| Set | Optimum with no start | Digits from start 1 | From start 2 |\n|---|---|--:|--:|")
    for name, answers in sets.items():
        path, names, found = folder / f"{name}.csv", answers["parameters"], []
        sse = regcli.fit(path, curve=answers["curve"]).metrics["sse"]
        for start in (answers["start_1"], answers["start_2"]):
            model = regcli.fit(path, curve=answers["curve"], start=dict(zip(names, start, strict=True)))
            estimates = model.coefficients.set_index("term").estimate[names]
            found.append(digits(estimates, np.array(answers["estimates"], dtype=float)))
        print(f"| {name} | {sse <= answers['sse'] * (1 + 1e-6) + 1e-24} |", " | ".join(found), "|")


def linear(folder, sets):
    print("| Set | regcli | statsmodels `OLS` | scikit-learn `LinearRegression` |\n|---|--:|--:|--:|")
    for name, answers in sets.items():
        certified, table = np.array(answers["estimates"], dtype=float), pd.read_csv(folder / f"{name}.csv")
        intercept, features = not name.startswith("noint"), table.drop(columns="y").to_numpy(dtype=float)
        degree = (len(certified) - intercept) // features.shape[1]
        x = np.hstack([features**power for power in range(1, degree + 1)])
        ours = regcli.fit(folder / f"{name}.csv", "y", degree=degree, no_intercept=not intercept)
        line = LinearRegression(fit_intercept=intercept).fit(x, table.y)
        fits = (
            ours.coefficients.estimate,
            sm.OLS(table.y, sm.add_constant(x) if intercept else x).fit().params,
            [line.intercept_, *line.coef_][not intercept :],
        )
        print(f"| {name} |", " | ".join(digits(found, certified) for found in fits), "|")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    certified = json.loads(Path(sys.argv[1], "certified.json").read_text())
    (nonlinear if "curve" in next(iter(certified.values())) else linear)(Path(sys.argv[1]), certified)
