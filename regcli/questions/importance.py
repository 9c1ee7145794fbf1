"""How much a model's error rises when a column is shuffled, and the sample that this is measured on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from regcli.compute.arrays import Array
from regcli.core import progress
from regcli.questions.responses import Probe, Setting
from regcli.reading.block import Block
from regcli.results.questions import Importance
from regcli.stats.metrics import LOSS_BEHIND, row_losses
from regcli.stats.splits import scramble

_MOST_SHUFFLES = 50


@dataclass(frozen=True)
class Sample:
    """Random rows, in a random order: those of least priority. Samples of consecutive rows add up."""

    block: Block
    priorities: Array
    size: int

    @staticmethod
    def of(block: Block, size: int, seed: int) -> Sample:
        priorities = scramble(block.index, seed)
        # A late row needs a low priority to stand any chance, so few have to be copied.
        chosen = np.flatnonzero(priorities * (block.index + 1.0) < 2.0**66 * size)
        return Sample(block.take(chosen), priorities[chosen], size)._pruned()

    def __add__(self, other: Sample) -> Sample:
        joined = Block.join([self.block, other.block])
        return Sample(joined, np.r_[self.priorities, other.priorities], self.size)._pruned()

    def _pruned(self) -> Sample:
        chosen = np.argsort(self.priorities)[: self.size]
        return replace(self, block=self.block.take(chosen), priorities=self.priorities[chosen])


@dataclass(frozen=True)
class Judge:
    """A metric, with the truth for some rows."""

    metric: str
    y: Array
    weights: Array
    repeats: Array | None
    quantile: float | None

    def losses(self, predictions: Array) -> Array:
        classes = len(predictions) > 1
        own = predictions if classes else predictions[0]
        return row_losses(LOSS_BEHIND[self.metric], own, self.y, classes, self.quantile)

    def error(self, losses: Array, rows: Array) -> float:
        mean = losses[rows] @ self.weights[rows] / self.weights[rows].sum()
        return float(np.sqrt(mean) if self.metric == "rmse" else mean)


def importances(
    probe: Probe, block: Block, judge: Judge, columns: Sequence[str], effort: int, seed: int
) -> tuple[float, list[Importance]]:
    """The error as it is, and its rise for each column. Shuffles repeat, up to `effort` rows in all."""
    random, count = np.random.default_rng(seed), len(block)
    shuffles = min(max(effort // count, 1), _MOST_SHUFFLES)
    rows = np.tile(np.arange(count), shuffles)
    donors = np.concatenate([random.permutation(count) for _ in range(shuffles)])
    if judge.repeats is not None:  # a row that stands for many gives its value to as many
        donors = random.choice(count, len(rows), p=judge.repeats / judge.repeats.sum())
    responses, judge = (
        probe.on(block.take(rows)),
        replace(judge, y=judge.y[rows], weights=judge.weights[rows]),
    )
    usual = judge.losses(responses.predict(None))

    def rise(column: str) -> Importance:
        if probe.ignores(column):
            return Importance(column, 0.0)
        shuffled = Setting(column, column, block[column][donors], block.levels.get(column))
        losses = judge.losses(responses.predict(shuffled))
        defined = np.isfinite(losses)
        return Importance(column, judge.error(losses, defined) - judge.error(usual, defined))

    found = [rise(column) for column in progress.track(columns, "Shuffling columns")]
    return judge.error(usual, np.isfinite(usual)), sorted(
        found, key=lambda item: -np.fmax(item.value, -np.inf)
    )
