"""Checks of a fitted linear model's assumptions."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from regcli.compute.arrays import Array, Batch, with_ones
from regcli.compute.parallel import combine
from regcli.core.report import Json
from regcli.data.dataset import Dataset
from regcli.linear.coefficients import Coefficients
from regcli.linear.coordinates import Coordinates
from regcli.linear.least_squares import LeastSquares, least_squares
from regcli.stats.families import FAMILIES, linear_predictor
from regcli.stats.inference import chi_squared_p

_INFLUENTIAL = 5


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
        return found
    if solution.values.shape[1] == 1:  # with more classes there is no single residual
        found |= _residual_checks(data, solution, centred)
    return found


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
    count, gaussian = data.observations, solution.family == "gaussian"
    inverse = (centred if data.design.intercept else least_squares(data)).inverse
    if not gaussian:
        terms = inverse

        def information(batch: Batch) -> Array:
            scaled = with_ones(batch.x) @ terms * np.sqrt(pearson_residuals(solution, batch)[1])[:, None]
            return np.asarray(scaled.T @ scaled)

        values, vectors = np.linalg.eigh(data.reduce(information))
        inverse = inverse @ (vectors / np.sqrt(np.maximum(values, 1e-300)))

    def look(batch: Batch) -> tuple[Any, ...]:
        (residuals, weights), x = pearson_residuals(solution, batch.once()), with_ones(batch.x)
        whitened = x @ inverse
        leverage, squares = weights * np.einsum("ij,ij->i", whitened, whitened), residuals**2
        influence = np.where(leverage < 1 - 1e-10, squares * leverage / (1 - leverage) ** 2, 0)
        influence[1:][batch.lines[1:] == batch.lines[:-1]] = -1  # pieces of one tally are listed once
        top = (
            np.argpartition(-influence, _INFLUENTIAL)[:_INFLUENTIAL]
            if len(batch) > _INFLUENTIAL
            else slice(None)
        )
        rows = np.column_stack([influence[top], batch.lines[top], leverage[top]]).tolist()
        powers = batch.repeat(np.array([residuals, squares, squares * residuals, squares**2])).sum(axis=1)
        weights = batch.repeat(weights)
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
        if influence >= 0
    ]
    watson = None if data.design.frequency else (differences + jumps) / powers[1]  # tallies have no order
    found = {"durbin_watson": watson, "influential": influential}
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
