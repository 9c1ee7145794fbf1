"""How much a model's error rises when a column is shuffled."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from regcli.analysis.questions.responses import Probe, Setting
from regcli.analysis.results.questions import Importance
from regcli.core import progress
from regcli.numerics.arrays import Array
from regcli.numerics.metrics import LOSS_BEHIND, row_losses
from regcli.tables.block import Block

_MOST_SHUFFLES = 50


@dataclass(frozen=True)
class Judge:
    """A metric, with the truth for some rows."""

    metric: str
    y: Array
    weights: Array
    quantile: float | None

    def losses(self, predictions: Array) -> Array:
        has_classes = len(predictions) > 1
        predicted = predictions if has_classes else predictions[0]
        return row_losses(LOSS_BEHIND[self.metric], predicted, self.y, has_classes, self.quantile)

    def error(self, losses: Array, rows: Array) -> float:
        mean = losses[rows] @ self.weights[rows] / self.weights[rows].sum()
        return float(np.sqrt(mean) if self.metric == "rmse" else mean)


class _Shuffles(NamedTuple):
    """Pairs of a row and the donor whose value it takes, with the weight of each pair."""

    rows: Array
    donors: Array
    weights: Array


def _shuffles(weights: Array, effort: int, seed: int) -> _Shuffles:
    """At most about `effort` pairs, in which a row gives its value as often as its weight says."""
    count = len(weights)
    shares = weights / weights.sum()
    if count**2 <= effort:  # every pair, which leaves nothing to chance
        rows, donors = np.divmod(np.arange(count**2), count)
        return _Shuffles(rows, donors, shares[rows] * shares[donors])
    rows = np.tile(np.arange(count), min(max(effort // count, 1), _MOST_SHUFFLES))
    donors = np.searchsorted(shares.cumsum(), (np.arange(len(rows)) + 0.5) / len(rows))
    return _Shuffles(rows, np.random.default_rng(seed).permutation(donors), shares[rows])


def importances(
    probe: Probe, block: Block, judge: Judge, columns: Sequence[str], effort: int, seed: int
) -> tuple[float, list[Importance]]:
    """The error as it is, and its rise for each column. Shuffles repeat, up to `effort` rows in all."""
    rows, donors, weights = _shuffles(judge.weights, effort, seed)
    responses = probe.on(block.take(rows))
    judge = replace(judge, y=judge.y[rows], weights=weights)
    usual = judge.losses(responses.predict(None))

    def rise(column: str) -> Importance:
        if probe.ignores(column):
            return Importance(column, 0.0)
        shuffled = Setting(column, column, block[column][donors], block.levels.get(column))
        losses = judge.losses(responses.predict(shuffled))
        defined = np.isfinite(losses)
        return Importance(column, judge.error(losses, defined) - judge.error(usual, defined))

    rises = [rise(column) for column in progress.track(columns, "Shuffling columns")]
    rises.sort(key=lambda item: -np.fmax(item.value, -np.inf))
    return judge.error(usual, np.isfinite(usual)), rises
