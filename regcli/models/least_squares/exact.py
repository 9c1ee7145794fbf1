"""Unpenalised least squares by the fastest route that keeps the digits, and which terms it can determine."""

from dataclasses import dataclass

import numpy as np

from regcli.core.errors import DataError
from regcli.core.options.registry import SOLVERS
from regcli.design.design import Design
from regcli.design.training.dataset import Dataset
from regcli.numerics.arrays import Array
from regcli.numerics.solvers.direct import Factorised
from regcli.numerics.summary import Summary

REPORTED_CONDITION = 1e5
"""Past this, cross-products would leave a reported coefficient fewer than about 11 digits."""
COMPARED_CONDITION = 1e9
"""Comparing models needs fewer."""
ILL_CONDITIONED = 1e6
"""Past this, rows are restated in orthogonal terms before their products are summed."""
_READING_ERROR = 1e-15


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

    @property
    def is_ill_conditioned(self) -> bool:
        return self.factorised.condition > ILL_CONDITIONED


def rounding_noise(design: Design, summary: Summary) -> Array:
    """The length of the error that reading its cells put in each column of the matrix."""
    shift, scale = design.affine
    return np.asarray(_READING_ERROR * np.sqrt(summary.weight) * np.abs(summary.mean[:-1] + shift / scale))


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
        problem = summary.centred_if(data.design.intercept)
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
