"""Unpenalised least squares by the fastest route that keeps the digits, and which terms it can determine."""

from dataclasses import dataclass

import numpy as np

from regcli.compute.arrays import Array, or_one
from regcli.core.errors import DataError
from regcli.data.dataset import Dataset
from regcli.linear.coefficients import rounding_noise
from regcli.options.registry import SOLVERS
from regcli.solvers.direct import Factorised
from regcli.stats.summary import ROUNDING, Summary

REPORTED_CONDITION = 1e5
"""Past this, cross-products would leave a reported coefficient fewer than about 11 digits."""
COMPARED_CONDITION = 1e9
"""Comparing models needs fewer."""
_SAME_RELATION = 1e-6
"""A new row may break a relation among the terms by this share of their sizes."""


class TooFewRowsError(DataError):
    """The rows cannot determine the coefficients."""


@dataclass(frozen=True)
class LeastSquares:
    solver: str
    problem: Summary
    """The summary, centred only if there is an intercept."""
    factorised: Factorised
    values: Array
    inverse: Array
    """As Factorised.inverse, with the intercept's row, and its column if there is one."""

    @property
    def rank(self) -> int:
        return int(self.inverse.shape[1])


def with_intercept(summary: Summary, factorised: Factorised, intercept: bool) -> tuple[Array, Array]:
    """Extend a centred problem's coefficients and inverse to the intercept."""
    slopes, inverse = factorised.coefficients, factorised.inverse
    if not intercept:
        return np.r_[0.0, slopes], np.vstack([np.zeros(inverse.shape[1]), inverse])
    own = np.r_[summary.weight**-0.5, np.zeros(len(slopes))]
    values = np.r_[summary.mean[-1] - summary.mean[:-1] @ slopes, slopes]
    return values, np.column_stack([own, np.vstack([-summary.mean[:-1] @ inverse, inverse])])


def least_squares(data: Dataset, solver: str = "auto", condition: float = COMPARED_CONDITION) -> LeastSquares:
    """`auto` takes the normal equations if they are conditioned well enough, and else goes back for QR."""

    def attempt(name: str, summary: Summary) -> LeastSquares:
        problem = summary if data.design.intercept else summary.uncentred()
        factorised = SOLVERS[name].load()(problem, 0.0, rounding_noise(data.design, summary))
        return LeastSquares(
            name, problem, factorised, *with_intercept(summary, factorised, data.design.intercept)
        )

    fit = None
    if solver == "normal" or (solver == "auto" and not data.summary.factored):
        fit = attempt("normal", data.summary)
    if fit is None or (solver == "auto" and fit.factorised.condition > condition):
        fit = attempt("qr", data.factored_summary)
    coefficients = data.width + data.design.intercept
    if fit.rank >= data.observations < coefficients:
        raise TooFewRowsError(
            f"{data.observations:,} rows cannot determine {coefficients:,} coefficients. "
            "Use a penalty (--method ridge or lasso), fewer terms, "
            "or --solver svd for the least-norm solution."
        )
    return fit


def undetermined_directions(data: Dataset, fit: LeastSquares) -> Array | None:
    """For each dropped term, a column: that term less the mix of the others that it equalled.

    A row for which this is not 0, such as one in an empty cell of an interaction, has no prediction.
    Each column is scaled so that rounding keeps it within ±1.
    """
    dropped, inverse = np.flatnonzero(~fit.factorised.kept), fit.factorised.inverse
    if not len(dropped):
        return None
    summary, design = data.summary, data.design
    relations = -inverse @ (inverse.T @ fit.problem.cross[:-1, dropped])
    relations[dropped, np.arange(len(dropped))] = 1
    sizes = np.hypot(summary.mean, summary.deviation)[:-1]
    rounding = _SAME_RELATION * or_one(sizes) + 20 * ROUNDING * design.origins
    allowed = rounding @ np.abs(relations)
    relations[np.abs(relations) * or_one(sizes)[:, None] < _SAME_RELATION * allowed] = 0
    constants = -summary.mean[:-1] @ relations if design.intercept else np.zeros(len(dropped))
    return np.asarray(np.vstack([constants, relations]) / allowed)
