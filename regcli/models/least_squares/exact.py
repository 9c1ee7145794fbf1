"""Unpenalised least squares in closed form, and which terms it can determine."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from regcli.core.errors import DataError
from regcli.design.design import Design
from regcli.design.training.dataset import Dataset
from regcli.models.least_squares.routes import COMPARED_CONDITION, Route, choose_route
from regcli.models.linear.coordinates import Coordinates
from regcli.numerics.arrays import Array
from regcli.numerics.solvers.direct import Factorised, by_cholesky, by_qr, by_svd
from regcli.numerics.summary import Summary
from regcli.numerics.tolerances import LAST_DIGITS

_ILL_CONDITIONED = 1e6
"""Past this condition number, rows are restated in orthogonal terms before their products are summed."""


class TooFewRowsError(DataError):
    """The rows cannot determine the coefficients."""


@dataclass(frozen=True)
class LeastSquares:
    """A least-squares line, with what its standard errors and its dropped terms are found from."""

    solver: str
    problem: Summary
    """The summary, centred only if there is an intercept."""
    factorised: Factorised
    values: Array
    """The intercept, which is 0 if there is none, and then the slopes."""
    inverse: Array
    """F, as (1 + columns, rank), where F Fᵀ inverts the cross-products of [1 x]."""

    @property
    def rank(self) -> int:
        return int(self.inverse.shape[1])

    @property
    def is_ill_conditioned(self) -> bool:
        return self.factorised.condition > _ILL_CONDITIONED


def least_squares(data: Dataset, solver: str = "auto", condition: float = COMPARED_CONDITION) -> LeastSquares:
    """Fit the rows, dropping dependent terms. Cross-products are trusted up to the given condition number."""
    return by_route(data, choose_route(data, solver), condition)


def by_route(data: Dataset, route: Route, condition: float, standardize: bool = True) -> LeastSquares:
    """Fit the rows by a route. `standardize` says in which units the SVD finds the least norm."""
    if route is Route.SVD:
        return _least_norm(data, standardize)
    fit = _by_qr(data) if route is Route.QR else _by_gram(data)
    if route is Route.GRAM_THEN_QR and fit.factorised.condition > condition:
        fit = _by_qr(data)
    _check_enough_rows(data, fit.rank)
    return fit


def _by_gram(data: Dataset) -> LeastSquares:
    return _solved(data.design, data.summary, "normal", by_cholesky)


def _by_qr(data: Dataset) -> LeastSquares:
    return _solved(data.design, data.factored_summary, "qr", by_qr)


def _solved(
    design: Design, summary: Summary, name: str, solver: Callable[[Summary, float, Array], Factorised]
) -> LeastSquares:
    problem = summary.centred_if(design.intercept)
    factorised = solver(problem, 0.0, _rounding_noise(design, summary))
    values, inverse = with_intercept(summary, factorised, design.intercept)
    return LeastSquares(name, problem, factorised, values, inverse)


def _least_norm(data: Dataset, standardize: bool) -> LeastSquares:
    """Find the coefficients of least norm, which like a penalty depends on the terms' units."""
    summary = data.factored_summary
    coordinates = Coordinates(data.design, summary, standardize)
    rescaling = np.nan_to_num(np.sqrt(coordinates.summary.squares / summary.squares)[:-1], posinf=0)
    factorised = by_svd(coordinates.problem, noise=_rounding_noise(data.design, summary) * rescaling)
    values, inverse = with_intercept(coordinates.summary, factorised, coordinates.intercept)
    values = coordinates.to_design(values[:, None])[:, 0]
    return LeastSquares("svd", coordinates.problem, factorised, values, coordinates.to_design(inverse))


def _check_enough_rows(data: Dataset, rank: int) -> None:
    coefficients = data.width + 1 if data.design.intercept else data.width
    if data.observations < coefficients and data.observations <= rank:
        raise TooFewRowsError(
            f"{data.observations:,} rows cannot determine {coefficients:,} coefficients. "
            "Use a penalty (--method ridge or lasso), fewer terms, "
            "or --solver svd for the least-norm solution."
        )


def _rounding_noise(design: Design, summary: Summary) -> Array:
    """Estimate the length of the error that reading its cells put in each column of the matrix."""
    shift, scale = design.affine
    return np.asarray(LAST_DIGITS * np.sqrt(summary.weight) * np.abs(summary.mean[:-1] + shift / scale))


def with_intercept(summary: Summary, factorised: Factorised, intercept: bool) -> tuple[Array, Array]:
    """Extend a centred problem's coefficients and inverse to the intercept."""
    slopes = factorised.coefficients
    inverse = factorised.inverse
    if not intercept:
        return np.r_[0.0, slopes], np.vstack([np.zeros(inverse.shape[1]), inverse])
    # The intercept is ȳ − x̄·slopes, and ȳ is uncorrelated with the slopes.
    means = summary.mean[:-1]
    values = np.r_[summary.mean[-1] - means @ slopes, slopes]
    from_the_mean = np.r_[summary.weight**-0.5, np.zeros(len(slopes))]
    from_the_slopes = np.vstack([-means @ inverse, inverse])
    return values, np.column_stack([from_the_mean, from_the_slopes])
