"""The rows that an average counts, their weights, and a random sample of them that is drawn in one pass."""

from dataclasses import dataclass

import numpy as np

from regcli.design.design import Design
from regcli.design.training.cleaning import check_weights
from regcli.fitted.groups import GroupedPredictor
from regcli.fitted.predictor import with_weights
from regcli.fitted.tally import Tally, note
from regcli.numerics.arrays import Array
from regcli.numerics.splits import scramble
from regcli.tables.block import Block


def weights_of(design: Design, block: Block) -> Array:
    """What each row counts for: its trials or weight, times its frequency."""
    weights = design.row_weights(block)
    return np.ones(len(block)) if weights is None else weights


def counted_rows(predictor: GroupedPredictor, block: Block) -> tuple[Block, Tally]:
    """The rows that can be predicted and have some weight. As in a fit, one of weight 0 is no row at all."""
    design = predictor.design
    block = with_weights(block, design)
    check_weights(block, design.weights, design.frequency)
    if (is_weightless := weights_of(design, block) == 0).any():
        block = block.take(~is_weightless)
    usable, tally = predictor.usable(block)
    for variable in (design.weights, design.frequency):
        if variable and variable.name in block.positions:
            gaps = np.isnan(block[variable.name])
            note(tally.gaps, variable.name, gaps)
            usable &= ~gaps
    tally.failed = int(np.count_nonzero(~usable))
    return block if usable.all() else block.take(usable), tally


@dataclass(frozen=True)
class Sample:
    """The rows of least priority, in that order. Samples of consecutive rows add up.

    A priority is a uniform number over the row's weight, so a heavy row is seldom missed. This is priority
    sampling (Duffield, Lund and Thorup).
    """

    block: Block
    weights: Array
    priorities: Array
    size: int
    """It holds one row more, whose priority tells what chance the others had."""

    @staticmethod
    def of(block: Block, weights: Array | None, size: int, seed: int) -> Sample:
        priorities = scramble(block.index, seed) / 2.0**64
        if weights is None:
            # A late row needs a low priority to stand any chance, so few have to be copied.
            chosen = np.flatnonzero(priorities * (block.index + 1.0) < 4 * size)
            return Sample(block.take(chosen), np.ones(len(chosen)), priorities[chosen], size)._pruned()
        return Sample(block, weights, priorities / weights, size)._pruned()

    def __add__(self, other: Sample) -> Sample:
        return Sample(
            Block.join([self.block, other.block]),
            np.r_[self.weights, other.weights],
            np.r_[self.priorities, other.priorities],
            self.size,
        )._pruned()

    def _pruned(self) -> Sample:
        chosen = np.argsort(self.priorities)[: self.size + 1]
        return Sample(self.block.take(chosen), self.weights[chosen], self.priorities[chosen], self.size)

    def first(self, count: int) -> tuple[Block, Array]:
        """At most so many rows, with the weights by which they stand for all."""
        if len(self.block) <= count:
            return self.block, self.weights
        return self.block.take(slice(count)), np.maximum(self.weights[:count], 1 / self.priorities[count])
