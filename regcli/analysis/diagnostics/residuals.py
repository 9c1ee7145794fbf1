"""Checks of a linear model's residuals, from one pass: their order, spread, shape and influence."""

import math
from dataclasses import dataclass, field

import numpy as np

from regcli.design.training.dataset import Dataset
from regcli.fitted.result import InfluentialRow
from regcli.models.figures import Test
from regcli.models.least_squares.exact import LeastSquares
from regcli.models.linear.coefficients import Coefficients
from regcli.numerics.arrays import Array, Batch
from regcli.numerics.distributions import chi_squared_p
from regcli.numerics.families import linear_predictor
from regcli.numerics.matrix import with_ones
from regcli.numerics.parallel import total
from regcli.numerics.sandwich import FULL_LEVERAGE
from regcli.numerics.tolerances import EXACT_FIT, TINY

_MOST_INFLUENTIAL = 5


@dataclass(frozen=True)
class ResidualChecks:
    """A check that does not apply to the model is NaN, None or empty."""

    durbin_watson: float = math.nan
    breusch_pagan: Test | None = None
    jarque_bera: Test | None = None
    influential: list[InfluentialRow] = field(default_factory=list)


@dataclass(frozen=True)
class _Influence:
    line: int
    size: float
    """It is Cook's distance, times the rank and the dispersion, which are not known until the end."""
    leverage: float


@dataclass(frozen=True)
class _ResidualSums:
    """Sums over some consecutive rows, which add up in the rows' order."""

    powers: Array
    """These are the sums of the residuals' first four powers."""
    squared_steps: float
    """It sums the squares of the steps from each residual to the next."""
    first_residual: float
    last_residual: float
    projected_squares: Array
    """These are the squared residuals' coefficients on the whitened terms, the constant first."""
    weighted_fourths: float
    influences: list[_Influence]
    """Each run of rows gives its largest few."""

    def __add__(self, later: _ResidualSums) -> _ResidualSums:
        step_between = later.first_residual - self.last_residual
        return _ResidualSums(
            powers=self.powers + later.powers,
            squared_steps=self.squared_steps + (later.squared_steps + step_between**2),
            first_residual=self.first_residual,
            last_residual=later.last_residual,
            projected_squares=self.projected_squares + later.projected_squares,
            weighted_fourths=self.weighted_fourths + later.weighted_fourths,
            influences=self.influences + later.influences,
        )


def pearson_residuals(solution: Coefficients, rows: Batch) -> tuple[Array, Array]:
    """Give the Pearson residuals of a model of one output, and each row's weight in the information."""
    family = solution.family
    eta = linear_predictor(rows, solution.values)
    information = np.maximum(family.information(rows.y, eta)[0, 0], TINY)
    residuals = family.score(rows.y, eta)[0] * np.sqrt(rows.weigh(1 / information))
    return residuals, rows.weigh(information)


def check_residuals(
    data: Dataset, solution: Coefficients, basis: Array, centred: LeastSquares
) -> ResidualChecks:
    """Check the residuals, unless the fit is exact, or has several outputs and so no single residual.

    `basis` whitens the model's terms [1 x], and `centred` is their fit with an intercept.
    """
    if solution.outputs > 1 or _is_exact(data, solution):
        return ResidualChecks()
    leverage_root = _leverage_root(data, solution, basis)
    sums = total(data.map(lambda rows: _sums_of(rows, solution, leverage_root, centred)))
    count = data.observations
    has_order = not data.design.frequency  # a row that is a tally stands for many, in no order
    return ResidualChecks(
        durbin_watson=sums.squared_steps / sums.powers[1] if has_order else math.nan,
        breusch_pagan=_breusch_pagan(sums, count, centred.rank - 1) if solution.is_line else None,
        jarque_bera=_jarque_bera(sums.powers / count, count) if solution.is_line else None,
        influential=_most_influential(sums, solution, count, rank=leverage_root.shape[1]),
    )


def _is_exact(data: Dataset, solution: Coefficients) -> bool:
    squared_error = solution.squared_error(data.summary)
    return squared_error is not None and squared_error <= EXACT_FIT * data.summary.squares[-1]


def _leverage_root(data: Dataset, solution: Coefficients, basis: Array) -> Array:
    """Find F such that a row's leverage is its weight in the information times ‖[1 x] F‖²."""
    if solution.is_line:
        return basis

    def information(rows: Batch) -> Array:
        _, weights = pearson_residuals(solution, rows)
        weighted_terms = with_ones(rows.x) @ basis * np.sqrt(weights)[:, None]
        return np.asarray(weighted_terms.T @ weighted_terms)

    eigenvalues, eigenvectors = np.linalg.eigh(data.reduce(information))
    return np.asarray(basis @ (eigenvectors / np.sqrt(np.maximum(eigenvalues, TINY))))


def _sums_of(
    rows: Batch, solution: Coefficients, leverage_root: Array, centred: LeastSquares
) -> _ResidualSums:
    residuals, weights = pearson_residuals(solution, rows.once())
    squares = residuals**2
    terms = with_ones(rows.x)
    leverage = weights * np.square(terms @ leverage_root).sum(axis=1)
    repeated_weights = rows.repeat(weights)
    return _ResidualSums(
        powers=rows.repeat(np.array([residuals, squares, squares * residuals, squares**2])).sum(axis=1),
        squared_steps=np.square(np.diff(residuals)).sum(),
        first_residual=residuals[0],
        last_residual=residuals[-1],
        projected_squares=(repeated_weights * squares) @ terms @ centred.inverse,
        weighted_fourths=repeated_weights @ squares**2,
        influences=_largest_influences(rows.lines, squares, leverage),
    )


def _largest_influences(lines: Array, squares: Array, leverage: Array) -> list[_Influence]:
    sizes = np.where(leverage < FULL_LEVERAGE, squares * leverage / (1 - leverage) ** 2, 0)
    repeats_line = lines[1:] == lines[:-1]
    sizes[1:][repeats_line] = -1  # the pieces of one tally are listed once
    largest = np.argpartition(-sizes, min(_MOST_INFLUENTIAL, len(sizes) - 1))[:_MOST_INFLUENTIAL]
    return [_Influence(int(lines[row]), sizes[row], leverage[row]) for row in largest if sizes[row] >= 0]


def _most_influential(
    sums: _ResidualSums, solution: Coefficients, count: int, rank: int
) -> list[InfluentialRow]:
    """List the rows with the largest Cook's distances."""
    if solution.family.dispersion == "fixed":
        dispersion = 1.0
    elif count > rank:
        dispersion = sums.powers[1] / (count - rank)
    else:
        dispersion = math.nan
    largest_first = sorted(sums.influences, key=lambda row: (-row.size, row.line))
    return [
        InfluentialRow(row.line, row.size / (rank * dispersion), row.leverage)
        for row in largest_first[:_MOST_INFLUENTIAL]
    ]


def _breusch_pagan(sums: _ResidualSums, count: int, degrees_of_freedom: int) -> Test:
    """Test for an even spread by Koenker's statistic: n R², of the squared residuals on the terms."""
    constant = sums.projected_squares[0]
    slopes = sums.projected_squares[1:]
    statistic = count * (slopes @ slopes) / (sums.weighted_fourths - constant**2)
    return Test(statistic, chi_squared_p(statistic, degrees_of_freedom))


def _jarque_bera(moments: Array, count: int) -> Test:
    """Test for normality, from the residuals' first four moments about 0."""
    mean, second, third, fourth = moments
    variance = second - mean**2
    skewness = (third - 3 * mean * second + 2 * mean**3) / variance**1.5
    kurtosis = (fourth - 4 * mean * third + 6 * mean**2 * second - 3 * mean**4) / variance**2
    statistic = count / 6 * (skewness**2 + (kurtosis - 3) ** 2 / 4)
    return Test(statistic, chi_squared_p(statistic, 2), skewness, kurtosis)
