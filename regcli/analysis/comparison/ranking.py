"""How firm a leaderboard's ranking is."""

from collections.abc import Sequence

import numpy as np

from regcli.core.report import Notice
from regcli.core.text import agreeing, counted, listed
from regcli.numerics.metrics import Errors

_EXACT_FIT = 1e-12
"""A mean squared error under this share of the target's variance is rounding."""
_ROWS_FOR_EACH_WILD_ONE = 30
_ROWS_FOR_EACH_TRIMMED_ONE = 100
_CLEAR_WIN = 0.95
"""A rival wins clearly with less than this share of the winner's squared error."""


def _is_exact(errors: Errors) -> bool:
    return errors.mean_loss("squared") <= _EXACT_FIT * errors.variance


def dominance_notices(winner: Errors, metric: str) -> list[Notice]:
    """Warn if a few rows make most of the winner's squared error."""
    worst = winner.worst[: winner.count // _ROWS_FOR_EACH_WILD_ONE]
    if not worst or metric in ("mae", "pinball") or _is_exact(winner):
        return []
    shares = np.cumsum([loss for loss, _ in worst]) / winner.sums["squared"][0]
    is_most = shares > 0.5
    if not is_most[-1]:
        return []
    count = int(np.argmax(is_most)) + 1
    lines = listed(str(line) for _, line in worst[:count])
    subject = agreeing(count, f"Line {lines} makes", f"Lines {lines} make")
    cause = f"{subject} {shares[count - 1]:.0%} of the winner's squared error."
    return [Notice("dominated", f"{cause} Check for mistakes, or use --metric mae.")]


def fragile_notices(winner: Errors, rivals: Sequence[tuple[str, Errors]], metric: str) -> list[Notice]:
    """Warn if one of the named rivals would clearly win without the few rows that each predicts worst."""
    count = min(len(winner.worst), winner.count // _ROWS_FOR_EACH_TRIMMED_ONE)
    if metric not in ("rmse", "mse", "r2") or not count or _is_exact(winner):
        return []

    def trimmed_sse(errors: Errors) -> float:
        return float(errors.sums["squared"][0] - sum(loss for loss, _ in errors.worst[:count]))

    trimmable = [(name, errors) for name, errors in rivals if errors.worst]
    name, rival = min(trimmable, key=lambda named: trimmed_sse(named[1]))
    if not trimmed_sse(rival) < _CLEAR_WIN * trimmed_sse(winner):
        return []
    lines = listed(str(line) for _, line in rival.worst[:count])
    cause = f"without the {counted(count, 'row')} that each model predicts worst, {name} would win"
    return [Notice("fragile", f"A few rows decide the ranking: {cause}. Check line {lines}.")]
