"""Saved models of earlier formats, brought up to date. Each step keeps the model's predictions."""

from collections.abc import Callable
from itertools import groupby
from typing import Any

import numpy as np

from regcli.core.report import Json
from regcli.core.text import is_plain_number


def _from_1(model: Json) -> None:
    columns = [model["by"]["column"]] if model["by"] else []
    for predictor in model["predictors"]:
        columns += predictor["design"]["columns"]
        if "neighbors" in predictor["solution"]:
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
        widened = solution["family"] == "poisson" and solution["freedom"] is not None
        fit["standard_errors"] = "quasi-poisson" if widened else "classical"
    elif typed.startswith("clustered by "):
        name = typed.removeprefix("clustered by ")
        clusters = int(solution["freedom"]) + 1
        fit |= {"standard_errors": "cluster", "cluster": name, "clusters": clusters}
    elif typed == "hac":
        fit["lags"] = int(4 * (fit["n"] / 100) ** (2 / 9))


_FAMILIES_OF_2: dict[str, Json] = {
    "gaussian": {"distribution": "gaussian", "link": "identity"},
    "poisson": {"distribution": "poisson", "link": "log"},
    "gamma": {"distribution": "gamma", "link": "log"},
    "binomial": {"distribution": "binomial", "link": "logit"},
    "multinomial": {"distribution": "multinomial", "link": "logit", "reference": True},
    "symmetric multinomial": {"distribution": "multinomial", "link": "logit", "reference": False},
}


def _from_2(model: Json) -> None:
    classes = {label for part in model["predictors"] for label in part["design"]["target"]["levels"] or ()}
    are_numbers = all(map(is_plain_number, classes))
    model["classes"] = sorted(sorted(classes), key=float if are_numbers else str)
    fits = model["report"].get("groups", [model["report"]])
    for fit, predictor in zip(fits, model["predictors"], strict=True):
        _design_from_2(predictor["design"])
        if "family" in predictor["solution"]:
            _coefficients_from_2(predictor["solution"], fit)


def _design_from_2(design: Json) -> None:
    design["inputs"] = design.pop("columns")
    design["features"] = design.pop("variables")
    design["terms"] = _terms_of_columns(design["terms"])
    for role in ("weights", "frequency"):
        design[role] = {"name": design[role]} if design.get(role) else None


def _coefficients_from_2(solution: Json, fit: Json) -> None:
    family = _FAMILIES_OF_2[solution["family"]]
    solution["family"] = family
    solution["covariance"] = None
    if solution["spread"]:
        solution["covariance"] = {
            "root": solution["spread"],
            "degrees_of_freedom": solution["freedom"],
            "blind": solution.get("blind"),
        }
    if family["link"] != "identity" and family.get("reference", True):
        _add_ratios(fit["coefficients"])


def _terms_of_columns(columns: list[list[list[Any]]]) -> list[Json]:
    """Format 2 listed the matrix's columns. A term's are consecutive, and differ only in their levels."""

    def without_levels(factors: list[list[Any]]) -> list[tuple[str, int | None]]:
        return [(name, None if isinstance(detail, str) else int(detail)) for name, detail in factors]

    terms = []
    for shape, run in groupby(columns, without_levels):
        encodings = []
        for (name, power), factors in zip(shape, zip(*run, strict=True), strict=True):
            levels = list(dict.fromkeys(level for _, level in factors))
            encodings.append(
                {"variable": name, "powers": [power]} if power else {"variable": name, "levels": levels}
            )
        terms.append({"encodings": encodings})
    return terms


def _add_ratios(coefficients: list[Json]) -> None:
    for row in coefficients:
        for ratio, log in (("ratio", "estimate"), ("ratio_low", "conf_low"), ("ratio_high", "conf_high")):
            row[ratio] = None if row[log] is None else float(np.exp(row[log]))


def _from_3(model: Json) -> None:
    for predictor in model["predictors"]:
        predictor["design"] |= {"ranges": {}, "checksums": {}}


def _from_4(model: Json) -> None:
    model["header"] = []


STEPS: dict[int, Callable[[Json], None]] = {1: _from_1, 2: _from_2, 3: _from_3, 4: _from_4}
"""Each changes a model of an earlier version, in place, into one of the next."""
