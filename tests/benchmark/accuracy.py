"""Correct digits on NIST's Statistical Reference Datasets for linear regression. Prints a Markdown table.

python tests/benchmark/accuracy.py FOLDER

FOLDER holds each set as NAME.csv with a column y, and certified.json: {NAME: {"estimates": [...]}}, with the
intercept first. The sets are at https://www.itl.nist.gov/div898/strd/lls/lls.shtml.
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


def main(folder):
    print("| Set | regcli | statsmodels `OLS` | scikit-learn `LinearRegression` |\n|---|--:|--:|--:|")
    for name, answers in json.loads((folder / "certified.json").read_text()).items():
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
    main(Path(sys.argv[1]))
