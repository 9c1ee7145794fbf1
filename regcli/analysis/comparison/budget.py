"""What a leaderboard can afford. Each method estimates its cost and no clock is read, so results repeat."""

from regcli.analysis.validation.held_out import has_closed_form
from regcli.analysis.validation.tuning import fold_count
from regcli.core.options.registry import Trait
from regcli.models.estimator import Estimator

_BUDGET_SECONDS = 8
"""What one method may cost."""
_CHEAPER_SHARE = 0.6
"""An approximation gets only this share of the budget, since on large tables several methods need one."""

_MANY_FOLDS = 20
"""Beyond so many folds, the cost of making each one counts too."""
_SECONDS_PER_FOLD = 0.001
_SECONDS_PER_TUNED_FOLD = 0.03
_SECONDS_PER_CELL = 1e-8


def affordable_form(estimator: Estimator) -> Estimator | None:
    """Return the estimator or its best approximation that is within the budget, or None if none is."""
    if validation_seconds(estimator) <= estimator.budget_shares * _BUDGET_SECONDS:
        return estimator
    for cheaper in estimator.cheaper_forms():
        if validation_seconds(cheaper) <= _CHEAPER_SHARE * _BUDGET_SECONDS:
            return cheaper
    return None


def validation_seconds(estimator: Estimator) -> float:
    """Estimate the cost of a fit in each fold, and one to all the rows."""
    if has_closed_form(estimator):
        return 0.0
    folds = fold_count(estimator.data)
    fitting = (folds + 1) * estimator.seconds()
    if folds <= _MANY_FOLDS or estimator.method.has(Trait.BASELINE):
        return fitting
    overhead = _SECONDS_PER_TUNED_FOLD if estimator.tunable(estimator.spec) else _SECONDS_PER_FOLD
    return fitting + folds * (overhead + _SECONDS_PER_CELL * estimator.data.cells)
