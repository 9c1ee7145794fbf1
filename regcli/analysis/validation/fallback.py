"""What is fitted in place of a model that has no finite optimum, where the user did not insist on it."""

from collections.abc import Callable
from contextlib import suppress

from regcli.core.report import Notice
from regcli.models.estimator import Estimator
from regcli.models.generalised.separation import SeparationError


def despite_separation[T](
    estimator: Estimator, work: Callable[[Estimator], T], in_folds: bool = False
) -> tuple[T, list[Notice]]:
    """Do the work as asked or, failing that, with Firth's penalty or a tuned ridge."""
    try:
        return work(estimator), []
    except SeparationError as error:
        if estimator.parameters.penalty:
            raise
        cause = error.cause
        if in_folds:
            cause = f"In at least one fold, {cause[0].lower()}{cause[1:]}"
        firth_serves = "firth" in error.penalties and estimator.spec.solving.solver == "auto"
    if firth_serves:
        with suppress(SeparationError):
            remedy = "Used Firth's correction (--penalty firth), which keeps them finite."
            return work(estimator.using(penalty="firth")), [Notice("separation", f"{cause} {remedy}")]
    remedy = f"Used {estimator.method.name} with --penalty ridge, tuned, instead."
    return work(estimator.using(penalty="ridge", lambda_=None)), [Notice("separation", f"{cause} {remedy}")]
