"""Adds any missing fixture of the current format version. Fixtures that exist are never written again."""

import sys
from pathlib import Path

import pandas as pd

import regcli
from regcli.core.options.registry import METHODS
from regcli.fitted.file import VERSION

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parent))
from conftest import make_table, modelling  # noqa: E402


def rows(count, seed):
    table = make_table(count, seed)
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(table["count"] * 7 + table.site, "D")
    return table.assign(day=days.dt.strftime("%Y-%m-%d"), flag=table.w > 2).round(4)


KINDS = {name: modelling(method, "a,g") for name, method in METHODS.items()}
KINDS |= {
    "curve_named": {"target": "size", "features": "w", "curve": "power", "se": "hc1", "bounds": "a=0:"},
    "ols_splines": {"formula": "y ~ ns(a, 3) + bs(w, 4) + s(b)"},
    "logistic_smooth": {"formula": "event ~ s(a) + g"},
    "ols_effects": {"formula": "y ~ a | site + g:flag", "cluster": "site,g", "se": "hc1"},
    "ols_instruments": {"formula": "y ~ g | a ~ b + c"},
    "poisson_effects": {"formula": "count ~ a | g + site", "method": "poisson"},
    "gam_pairs": {"formula": "I(y + 2*a*w) ~ a + w + g", "method": "gam", "rows": 200},
    "ols_formula": {
        "formula": "log(y) ~ poly(a, 2) + log(b) * flag + C(site) + day",
        "weights": "w",
        "se": "hc1",
    },
    "ols_spellings": {
        "formula": "y ~ scale(b) + cut(a, c(-Inf, 0, 1, Inf)) + factor(site %% 3) + ns(w, knots=c(1, 2))"
        ' + I(g %in% c("p", "q") & !flag | c > 0.015)',
        "frequency": "site %% 2 + 1",
    },
    "ols_by": {"target": "y", "features": "a,b", "by": "g", "missing": "impute", "diagnose": True},
    "ols_solvers": {"target": "y", "features": "a", "solver": "gd,newton", "test_size": 0.2},
    "ols_cluster": {"target": "y", "features": "a,g", "cluster": "site"},
    "poisson_weights": {"target": "count", "features": "a,g", "method": "poisson", "weights": "w"},
    "curve_dated": {"target": "size", "features": "day", "curve": "exponential"},
    "ols_hac": {"target": "y", "features": "a,g", "se": "hac"},
    "ols_blind": {"formula": "y ~ a + C(site)", "cluster": "site"},
    "ols_undetermined": {"formula": "y ~ g:kind:flag", "rows": 30},
    "ridge_impute": {"target": "y", "features": "a,g", "method": "ridge", "missing": "impute"},
    "poisson_frequency": {"target": "count", "features": "a", "method": "poisson", "frequency": "site"},
    "logistic_firth": {"target": "event", "features": "a,g", "penalty": "firth"},
    "knn_classes": {"target": "kind", "features": "a,b", "method": "knn"},
    "softmax_ridge": {"target": "kind", "features": "a,b", "penalty": "ridge", "lambda_": 1},
    "knn_packed": {"target": "y", "features": "site,a", "categorical": "site", "method": "knn", "rows": 400},
}

if __name__ == "__main__":
    if not (HERE / "rows.csv").exists():
        rows(6, 1).to_csv(HERE / "rows.csv", index=False)
    for name, options in KINDS.items():
        path = HERE / f"v{VERSION}" / f"{name}.json"
        if not path.exists():
            path.parent.mkdir(exist_ok=True)
            model = regcli.fit(rows(options.pop("rows", 60), 0), **options)
            model.save(path)
            interval = (
                {} if model["classes"] or "effects" in name else {"interval": "prediction", "level": 0.8}
            )
            model.predict(HERE / "rows.csv", **interval).to_csv(path.with_suffix(".csv"), index=False)
