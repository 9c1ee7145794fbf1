"""Permutation importance: how much a model's error rises when a column is shuffled."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from regcli.analysis.questions.responses import Probe, Setting
from regcli.analysis.results.questions import Importance
from regcli.core import progress
from regcli.numerics.arrays import Array
from regcli.numerics.metrics import LOSS_BEHIND, row_losses
from regcli.tables.block import Block

_MOST_SHUFFLES = 50


@dataclass(frozen=True)
class Scorer:
    """A metric, with the true targets and the weights of some rows."""

    metric: str
    y: Array
    weights: Array
    quantile: float | None

    def losses(self, predictions: Array) -> Array:
        """Compute each row's loss from predictions of shape (1 or classes, rows)."""
        has_classes = len(predictions) > 1
        predicted = predictions if has_classes else predictions[0]
        return row_losses(LOSS_BEHIND[self.metric], predicted, self.y, has_classes, self.quantile)

    def error(self, losses: Array, rows: Array) -> float:
        """Compute the metric from the losses of the chosen rows."""
        mean = losses[rows] @ self.weights[rows] / self.weights[rows].sum()
        return float(np.sqrt(mean) if self.metric == "rmse" else mean)


@dataclass(frozen=True)
class _Shuffles:
    """Pairs of a row and the donor whose value it takes, with the weight of each pair."""

    rows: Array
    donors: Array
    weights: Array


def _shuffles(weights: Array, most_pairs: int, seed: int) -> _Shuffles:
    """Pair rows with donors, so that a row gives its value as often as its weight says."""
    count = len(weights)
    shares = weights / weights.sum()
    if count**2 <= most_pairs:  # every pair, which leaves nothing to chance
        rows, donors = np.divmod(np.arange(count**2), count)
        return _Shuffles(rows, donors, shares[rows] * shares[donors])
    repeats = min(max(most_pairs // count, 1), _MOST_SHUFFLES)
    rows = np.tile(np.arange(count), repeats)
    evenly_spaced = (np.arange(len(rows)) + 0.5) / len(rows)
    donors = np.searchsorted(shares.cumsum(), evenly_spaced)
    return _Shuffles(rows, np.random.default_rng(seed).permutation(donors), shares[rows])


def importances(
    probe: Probe, block: Block, scorer: Scorer, columns: Sequence[str], most_pairs: int, seed: int
) -> tuple[float, list[Importance]]:
    """Return the error as it is, and its rise for each column, with the largest first.

    Few rows are shuffled several times, up to about `most_pairs` rows in all.
    """
    shuffles = _shuffles(scorer.weights, most_pairs, seed)
    responses = probe.on(block.take(shuffles.rows))
    scorer = replace(scorer, y=scorer.y[shuffles.rows], weights=shuffles.weights)
    usual_losses = scorer.losses(responses.predict(None))

    def importance_of(column: str) -> Importance:
        if probe.ignores(column):
            return Importance(column, 0.0)
        shuffled = Setting(column, column, block[column][shuffles.donors], block.levels.get(column))
        losses = scorer.losses(responses.predict(shuffled))
        is_defined = np.isfinite(losses)
        return Importance(column, scorer.error(losses, is_defined) - scorer.error(usual_losses, is_defined))

    ranking = [importance_of(column) for column in progress.track(columns, "Shuffling columns")]
    ranking.sort(key=lambda importance: -np.fmax(importance.value, -np.inf))  # NaN goes last
    return scorer.error(usual_losses, np.isfinite(usual_losses)), ranking
