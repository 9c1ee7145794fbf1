"""Checks of a fitted linear model's assumptions, each with a plain finding."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from regcli.compute.arrays import Array, Batch, with_ones
from regcli.compute.parallel import combine
from regcli.core.registry import method_of
from regcli.core.report import Json
from regcli.core.text import listed, quoted, shell_list
from regcli.data.dataset import Dataset
from regcli.methods.coefficients import Coefficients
from regcli.methods.coordinates import Coordinates
from regcli.methods.least_squares import LeastSquares, least_squares
from regcli.stats.families import FAMILIES, linear_predictor
from regcli.stats.inference import chi_squared_p

_INFLUENTIAL = 5
_SURE = 0.01


def pearson_residuals(solution: Coefficients, batch: Batch) -> tuple[Array, Array]:
    """With each row's weight in the information."""
    family, eta = FAMILIES[solution.family], linear_predictor(batch.x, solution.values)
    information = np.maximum(family.information(eta)[0, 0], 1e-300)
    return family.score(batch.y, eta)[0] * np.sqrt(batch.weigh(1 / information)), batch.weigh(information)


def diagnose(data: Dataset, solution: Coefficients) -> Json:
    centred = least_squares(replace(data, design=replace(data.design, intercept=True)))
    found = _collinearity(data, centred) | dict.fromkeys(("durbin_watson", "breusch_pagan", "jarque_bera"))
    found["influential"] = []
    if (
        solution.family == "gaussian"
        and data.summary.sse(solution.values)[0] <= 1e-14 * data.summary.squares[-1]
    ):
        return found | {
            "findings": ["The fit is exact, so there are no errors to check.", *_findings(data, found)]
        }
    if solution.values.shape[1] == 1:  # with more classes there is no single residual
        found |= _residual_checks(data, solution, centred)
    return found | {"findings": [*_findings(data, found), *_codes(data, solution)]}


def _collinearity(data: Dataset, fit: LeastSquares) -> Json:
    """Of the terms as reported, as R's would be."""
    design, kept = data.design, fit.factorised.kept
    raw = Coordinates(design, data.summary, standardize=False).summary
    inverse = design.in_plain_terms(fit.inverse)[1:, 1:][kept] * np.sqrt(raw.squares[:-1][kept, None])
    names = [name for name, keep in zip(design.names[1:], kept, strict=True) if keep]
    largest = np.linalg.eigvalsh(raw.correlation[:-1, :-1][np.ix_(kept, kept)]).max(initial=0)
    condition = math.sqrt(largest) * np.linalg.norm(inverse, 2) if names else None
    return {
        "vif": dict(zip(names, np.square(inverse).sum(axis=1).tolist(), strict=True)),
        "condition_number": condition,
    }


def _residual_checks(data: Dataset, solution: Coefficients, centred: LeastSquares) -> Json:
    count, gaussian = data.count, solution.family == "gaussian"
    inverse = (centred if data.design.intercept else least_squares(data)).inverse
    if not gaussian:
        terms = inverse

        def information(batch: Batch) -> Array:
            scaled = with_ones(batch.x) @ terms * np.sqrt(pearson_residuals(solution, batch)[1])[:, None]
            return np.asarray(scaled.T @ scaled)

        values, vectors = np.linalg.eigh(data.reduce(information))
        inverse = inverse @ (vectors / np.sqrt(np.maximum(values, 1e-300)))

    def look(batch: Batch) -> tuple[Any, ...]:
        (residuals, weights), x = pearson_residuals(solution, batch), with_ones(batch.x)
        whitened = x @ inverse
        leverage, squares = weights * np.einsum("ij,ij->i", whitened, whitened), residuals**2
        influence = np.where(leverage < 1 - 1e-10, squares * leverage / (1 - leverage) ** 2, 0)
        top = (
            np.argpartition(-influence, _INFLUENTIAL)[:_INFLUENTIAL]
            if len(batch) > _INFLUENTIAL
            else slice(None)
        )
        rows = np.column_stack([influence[top], batch.lines[top], leverage[top]]).tolist()
        powers = np.array([residuals.sum(), squares.sum(), squares @ residuals, squares @ squares])
        spread = (weights * squares) @ x @ centred.inverse, weights @ squares**2
        return (powers, np.square(np.diff(residuals)).sum(), *spread, rows), residuals[0], residuals[-1]

    sums, previous, jumps = None, None, 0.0
    for part, first, last in data.map(look):
        sums, jumps = combine(sums, part), jumps + (0 if previous is None else (first - previous) ** 2)
        previous = last
    assert sums is not None
    powers, differences, projected, fourth, rows = sums
    rank = inverse.shape[1]
    fixed = FAMILIES[solution.family].classifies
    dispersion = 1.0 if fixed else powers[1] / (count - rank) if count > rank else math.nan
    influential = [
        {
            "line": int(line),
            "cooks_distance": np.float64(influence) / (rank * dispersion),
            "leverage": leverage,
        }
        for influence, line, leverage in sorted(rows, key=lambda row: (-row[0], row[1]))[:_INFLUENTIAL]
    ]
    found = {"durbin_watson": (differences + jumps) / powers[1], "influential": influential}
    if gaussian:
        explained = count * (projected[1:] @ projected[1:]) / (fourth - projected[0] ** 2)
        found |= {
            "breusch_pagan": _test(explained, centred.rank - 1),
            "jarque_bera": _jarque_bera(powers / count, count),
        }
    return found


def _test(statistic: float, freedom: int) -> Json:
    return {"statistic": statistic, "p_value": chi_squared_p(statistic, freedom)}


def _jarque_bera(moments: Array, count: int) -> Json:
    mean, second, third, fourth = moments
    variance = second - mean**2
    skew = (third - 3 * mean * second + 2 * mean**3) / variance**1.5
    kurtosis = (fourth - 4 * mean * third + 6 * mean**2 * second - 3 * mean**4) / variance**2
    return _test(count / 6 * (skew**2 + (kurtosis - 3) ** 2 / 4), 2) | {
        "skewness": skew,
        "kurtosis": kurtosis,
    }


def _findings(data: Dataset, found: Json) -> Iterator[str]:
    spec, linear = data.spec, method_of(data.spec).family == "gaussian"
    alone = {
        name
        for name, term in zip(data.design.names[1:], data.design.terms, strict=True)
        if term[0].level is None
    }
    if data.design.degree == 1 and (
        high := [name for name, vif in found["vif"].items() if vif > 10 and name in alone]
    ):
        remedy = "--method ridge" if linear else "--penalty ridge" if method_of(spec).family else "fewer -x"
        yield (
            f"Other terms nearly determine {listed(map(quoted, high), 4)} (VIF over 10), "
            f"so the estimates are unsteady: use {remedy}, or --exclude one."
        )
    watson = found["durbin_watson"]
    if (
        watson is not None
        and abs(watson - 2) > max(0.3, 2 * 2.58 / math.sqrt(data.count))
        and spec.se != "hac"
        and not spec.cluster
    ):
        yield (
            "Neighbouring rows have related errors, so the standard errors mislead: use --se hac, "
            "or --cluster if the rows come in groups."
        )
    if (
        (test := found["breusch_pagan"])
        and test["p_value"] < _SURE
        and spec.se in (None, "classical")
        and not spec.cluster
    ):
        yield "The errors' spread changes with the features, so the standard errors mislead: use --se hc3."
    if (test := found["jarque_bera"]) and test["p_value"] < _SURE and linear:
        if test["skewness"] > 0.5 and data.design.target.low > 0 and not data.design.log_target:
            yield "The errors are skewed to the right, so prediction intervals are off: try --log-target."
        elif abs(test["skewness"]) > 0.5 or test["kurtosis"] > 4:
            yield (
                "The errors have heavier tails than a normal law, so outliers sway the fit: "
                "try --method huber."
            )
    if strong := [str(row["line"]) for row in found["influential"] if row["cooks_distance"] > 0.5]:
        remedy = ", or use --method huber" if linear else ""
        yield (
            f"The fit leans on line {listed(strong)} (Cook's distance over 0.5): check for a mistake{remedy}."
        )


def _codes(data: Dataset, solution: Coefficients) -> Iterator[str]:
    """Small whole numbers that explain much more of the residuals as levels than as a slope."""
    block = data.sample()
    if solution.values.shape[1] > 1 or len(block) < 2 * data.width + 30:
        return
    batch = data.design.batch(block)
    residuals, weights = pearson_residuals(solution, batch)
    basis, found = np.linalg.qr(with_ones(batch.x) * np.sqrt(weights)[:, None])[0], []
    for variable in data.design.numeric:
        levels = np.unique(values := block[variable.name])
        if (
            variable.expression
            or not 3 <= len(levels) <= 24
            or (levels != np.round(levels)).any()
            or np.ptp(levels) > 100
        ):
            continue
        indicators = (values[:, None] == levels) * np.sqrt(weights)[:, None]
        indicators -= basis @ (basis.T @ indicators)
        gain = np.square(indicators @ np.linalg.lstsq(indicators, residuals, rcond=1e-8)[0]).sum() / (
            residuals @ residuals
        )
        if gain > 0.05 and chi_squared_p(len(block) * gain, len(levels) - 2) < 0.001:
            found.append(variable.name)
    if found:
        yield (
            f"{listed(map(quoted, found))} fit{'s' * (len(found) == 1)} much better as labels than as "
            f"numbers: add --categorical {shell_list(found)}"
        )
