"""Saved models of earlier formats, brought up to date. Each step keeps the model's predictions."""

from collections.abc import Callable

from regcli.core.report import Json


def _from_1(model: Json) -> None:
    columns = [model["by"]["column"]] if model["by"] else []
    for predictor in model["predictors"]:
        columns += predictor["design"]["columns"]
        if model["method"] == "knn":
            predictor["solution"]["spare_votes"] = 0.0
    for column in columns:
        column["narrows"] = True
    report = model["report"]
    fits = report.get("groups", [report])
    for fit, predictor in zip(fits, model["predictors"], strict=True):
        _name_standard_errors(fit, predictor["solution"])
    report["standard_errors"] = fits[0]["standard_errors"]


def _name_standard_errors(fit: Json, solution: Json) -> None:
    """Format 1 repeated the option, where there was one, in place of naming the kind."""
    typed = fit["standard_errors"]
    if solution.get("spread") is None:
        fit["standard_errors"] = None
    elif typed is None:
        widened = fit["method"] == "poisson" and solution["freedom"] is not None
        fit["standard_errors"] = "quasi-poisson" if widened else "classical"
    elif typed.startswith("clustered by "):
        name, clusters = typed.removeprefix("clustered by "), int(solution["freedom"]) + 1
        fit |= {"standard_errors": "cluster", "cluster": name, "clusters": clusters}
    elif typed == "hac":
        fit["lags"] = int(4 * (fit["n"] / 100) ** (2 / 9))


STEPS: dict[int, Callable[[Json], None]] = {1: _from_1}
"""For each earlier version, what changes a model in place into the next."""
