"""Checks of a fitted linear model's assumptions."""

import math
from dataclasses import dataclass, replace

import numpy as np

from regcli.design.training.dataset import Dataset
from regcli.fitted.result import Diagnostics, InfluentialRow
from regcli.models.figures import Test
from regcli.models.least_squares.exact import LeastSquares, least_squares
from regcli.models.linear.coefficients import Coefficients
from regcli.models.linear.coordinates import Coordinates
from regcli.numerics.arrays import Array, Batch
from regcli.numerics.distributions import chi_squared_p
from regcli.numerics.families import linear_predictor
from regcli.numerics.matrix import with_ones
from regcli.numerics.parallel import Mergeable, combine
from regcli.numerics.sandwich import FULL_LEVERAGE
from regcli.numerics.tolerances import EXACT_FIT, TINY

_INFLUENTIAL = 5


def pearson_residuals(solution: Coefficients, rows: Batch) -> tuple[Array, Array]:
    """For a model of one output; with each row's weight in the information."""
    family, eta = solution.family, linear_predictor(rows, solution.values)
    information = np.maximum(family.information(rows.y, eta)[0, 0], TINY)
    return family.score(rows.y, eta)[0] * np.sqrt(rows.weigh(1 / information)), rows.weigh(information)


def centred_fit(data: Dataset) -> LeastSquares:
    """Least squares with an intercept, whether or not the model has one. Its inverse whitens the terms."""
    return least_squares(replace(data, design=replace(data.design, intercept=True)))


def term_basis(data: Dataset, centred: LeastSquares) -> Array:
    """F, where [1 x] F has orthonormal columns that span the model's own terms."""
    return (centred if data.design.intercept else least_squares(data)).inverse


def diagnose(data: Dataset, solution: Coefficients, centred: LeastSquares) -> Diagnostics:
    found, sse = _collinearity(data, centred), solution.squared_error(data.summary)
    is_exact = sse is not None and sse <= EXACT_FIT * data.summary.squares[-1]
    if solution.outputs == 1 and not is_exact:  # with more classes there is no single residual
        _check_residuals(found, data, solution, centred)
    return found


def _collinearity(data: Dataset, fit: LeastSquares) -> Diagnostics:
    """Of the terms as reported, as R's would be."""
    design, kept = data.design, fit.factorised.kept
    raw = Coordinates(design, data.summary, standardize=False).summary
    inverse = design.in_plain_terms(fit.inverse)[1:, 1:][kept] * np.sqrt(raw.squares[:-1][kept, None])
    names = [name for name, keep in zip(design.names[1:], kept, strict=True) if keep]
    largest = np.linalg.eigvalsh(raw.correlation[:-1, :-1][np.ix_(kept, kept)]).max(initial=0)
    condition = math.sqrt(largest) * float(np.linalg.norm(inverse, 2)) if names else math.nan
    return Diagnostics(dict(zip(names, np.square(inverse).sum(axis=1).tolist(), strict=True)), condition)


@dataclass
class _ResidualSums(Mergeable):
    powers: Array
    """Of the residuals' first four powers."""
    squared_steps: float
    """From each residual to the next."""
    projected_squares: Array
    """The squared residuals, regressed on the whitened terms."""
    weighted_fourths: float
    influences: list[tuple[float, int, float]]
    """The largest few, each with its line and its leverage."""


def _leverage_root(data: Dataset, solution: Coefficients, centred: LeastSquares) -> Array:
    """F, where a row's leverage is its weight in the information times ‖[1 x] F‖²."""
    root = term_basis(data, centred)
    if solution.is_line:
        return root

    def information(rows: Batch) -> Array:
        scaled = with_ones(rows.x) @ root * np.sqrt(pearson_residuals(solution, rows)[1])[:, None]
        return np.asarray(scaled.T @ scaled)

    values, vectors = np.linalg.eigh(data.reduce(information))
    return np.asarray(root @ (vectors / np.sqrt(np.maximum(values, TINY))))


def _check_residuals(
    found: Diagnostics, data: Dataset, solution: Coefficients, centred: LeastSquares
) -> None:
    count, root = data.observations, _leverage_root(data, solution, centred)

    def look(rows: Batch) -> tuple[_ResidualSums, float, float]:
        (residuals, weights), x = pearson_residuals(solution, rows.once()), with_ones(rows.x)
        leverage, squares = weights * np.square(x @ root).sum(axis=1), residuals**2
        influence = np.where(leverage < FULL_LEVERAGE, squares * leverage / (1 - leverage) ** 2, 0)
        influence[1:][rows.lines[1:] == rows.lines[:-1]] = -1  # pieces of one tally are listed once
        top = np.argpartition(-influence, min(_INFLUENTIAL, len(rows) - 1))[:_INFLUENTIAL]
        weights = rows.repeat(weights)
        sums = _ResidualSums(
            rows.repeat(np.array([residuals, squares, squares * residuals, squares**2])).sum(axis=1),
            np.square(np.diff(residuals)).sum(),
            (weights * squares) @ x @ centred.inverse,
            weights @ squares**2,
            [(influence[i], int(rows.lines[i]), leverage[i]) for i in top if influence[i] >= 0],
        )
        return sums, residuals[0], residuals[-1]

    sums, previous = None, None
    for part, first, last in data.map(look):
        part.squared_steps += 0 if previous is None else (first - previous) ** 2
        sums, previous = combine(sums, part), last
    assert sums is not None
    rank, sum_of_squares = root.shape[1], sums.powers[1]
    dispersion = 1.0
    if solution.family.dispersion != "fixed":
        dispersion = sum_of_squares / (count - rank) if count > rank else math.nan
    largest = sorted(sums.influences, key=lambda row: (-row[0], row[1]))[:_INFLUENTIAL]
    found.influential = [InfluentialRow(line, size / (rank * dispersion), hat) for size, line, hat in largest]
    if not data.design.frequency:  # tallies have no order
        found.durbin_watson = sums.squared_steps / sum_of_squares
    if solution.is_line:
        constant, slopes = sums.projected_squares[0], sums.projected_squares[1:]
        statistic = count * (slopes @ slopes) / (sums.weighted_fourths - constant**2)
        found.breusch_pagan = Test(statistic, chi_squared_p(statistic, centred.rank - 1))
        found.jarque_bera = _jarque_bera(sums.powers / count, count)


def _jarque_bera(moments: Array, count: int) -> Test:
    mean, second, third, fourth = moments
    variance = second - mean**2
    skewness = (third - 3 * mean * second + 2 * mean**3) / variance**1.5
    kurtosis = (fourth - 4 * mean * third + 6 * mean**2 * second - 3 * mean**4) / variance**2
    statistic = count / 6 * (skewness**2 + (kurtosis - 3) ** 2 / 4)
    return Test(statistic, chi_squared_p(statistic, 2), skewness, kurtosis)
