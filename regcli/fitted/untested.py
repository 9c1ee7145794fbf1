"""Why a fit has no standard errors."""

from typing import NamedTuple

from regcli.core.options.registry import METHODS, Trait
from regcli.fitted.result import FitResult


class Untested(NamedTuple):
    cause: str
    way_out: str


_BY_NOTICE = {
    "selected": Untested(
        "it was chosen from several", "Fit it again with --like for tests that ignore the choice"
    ),
    "imputed": Untested("its gaps were filled", "Fit it without --missing impute"),
    "not-converged": Untested("the fit did not converge", "See regcli show"),
    "no-errors": Untested("too many rows lie exactly on the fit", "Use --method ols"),
}


def why_untested(result: FitResult) -> Untested:
    method = METHODS[result.method]
    if method.has(Trait.BASELINE):
        return Untested("it is a baseline", "Fit --formula with only a 1 on its right")
    if method.has(Trait.ADDITIVE):
        return Untested("it chose its own terms", "Use regcli explain, or write the smooths in --formula")
    if method.has(Trait.LOCAL):
        return Untested(f"{method.name} has no coefficients", "Use regcli explain")
    if "lambda" in result.params:
        return Untested(
            "a penalty biases the coefficients", "Use regcli explain, or fit a model with no penalty"
        )
    if result.convergence and result.convergence.best_iteration is not None:
        return Untested("stopping early biases the coefficients", "Drop --early-stop")
    codes = {notice.code for notice in result.notices}
    for code, reason in _BY_NOTICE.items():
        if code in codes:
            return reason
    return Untested("the rows are too few for its terms", "Use fewer terms")
