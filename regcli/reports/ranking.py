"""How firm a leaderboard's ranking is."""

from collections.abc import Sequence

import numpy as np

from regcli.core.report import Notice
from regcli.core.text import agreeing, counted, listed
from regcli.numerics.metrics import Errors

_NEGLIGIBLE_ERROR = 1e-12
_ROWS_FOR_EACH_WILD_ONE = 30


def dominance_notices(errors: Errors, metric: str) -> list[Notice]:
    """If a few rows make most of the winner's error."""
    worst = errors.worst[: errors.count // _ROWS_FOR_EACH_WILD_ONE]
    if (
        not worst
        or metric in ("mae", "pinball")
        or errors.mean_loss("squared") <= _NEGLIGIBLE_ERROR * errors.variance
    ):
        return []
    shares = np.cumsum([loss for loss, _ in worst]) / errors.sums["squared"][0]
    if not shares[-1] > 0.5:
        return []
    count = int(np.argmax(shares > 0.5)) + 1
    lines = listed(str(line) for _, line in worst[:count])
    subject = agreeing(count, f"Line {lines} makes", f"Lines {lines} make")
    cause = f"{subject} {shares[count - 1]:.0%} of the winner's squared error."
    return [Notice("dominated", f"{cause} Check for mistakes, or use --metric mae.")]


def fragile_notices(ranked: Sequence[tuple[str, Errors]], metric: str) -> list[Notice]:
    """If a clear loser would clearly win without the few rows that each model predicts worst."""
    (_, best), count = ranked[0], min(len(ranked[0][1].worst), ranked[0][1].count // 100)
    if (
        metric not in ("rmse", "mse", "r2")
        or not count
        or best.mean_loss("squared") <= _NEGLIGIBLE_ERROR * best.variance
    ):
        return []

    def trimmed(errors: Errors) -> float:
        return float(errors.sums["squared"][0] - sum(loss for loss, _ in errors.worst[:count]))

    name, rival = min((pair for pair in ranked if pair[1].worst), key=lambda pair: trimmed(pair[1]))
    if not trimmed(rival) < 0.95 * trimmed(best):
        return []
    lines = listed(str(line) for _, line in rival.worst[:count])
    cause = f"without the {counted(count, 'row')} that each model predicts worst, {name} would win"
    return [Notice("fragile", f"A few rows decide the ranking: {cause}. Check line {lines}.")]
