"""A random sample of rows that is drawn in one pass, without knowing how many rows there will be."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from regcli.numerics.arrays import Array
from regcli.numerics.splits import scramble
from regcli.tables.block import Block

_SPARE_FACTOR = 5
"""Joining blocks is slow, so candidates pile up to this many times the sample's size between prunings."""
_ROWS_PER_BLOCK = 100
"""In that pile, the fixed cost of a block counts as this many rows."""


@dataclass(frozen=True)
class _Candidates:
    block: Block
    weights: Array
    priorities: Array

    def take(self, rows: Array) -> _Candidates:
        return _Candidates(self.block.take(rows), self.weights[rows], self.priorities[rows])

    def after(self, count: int) -> _Candidates:
        """Renumber the rows to follow so many others."""
        return replace(self, block=replace(self.block, index=self.block.index + count))

    def least(self, count: int) -> _Candidates:
        """Keep so many rows of least priority, in the order of the input."""
        return self.take(np.sort(np.argsort(self.priorities)[:count]))


@dataclass(frozen=True)
class Sample:
    """The rows of least priority, indexed by their positions. Samples of consecutive rows add up.

    A priority is a uniform number over the row's weight, so a heavy row is seldom missed. This is priority
    sampling (Duffield, Lund and Thorup).
    """

    candidates: list[_Candidates]
    size: int
    """It holds at least one row more, whose priority tells what chance the others had."""
    count: int
    """How many rows it was drawn from."""

    @staticmethod
    def of(block: Block, weights: Array | None, size: int, seed: int, margin: float = 4) -> Sample:
        """Draw from one block.

        Without weights, the i-th row stands a chance only if its priority is under about size / i. A row
        that passes `margin` times that is dropped at once, so that few have to be copied.
        """
        priorities = scramble(block.index, seed) / 2.0**64
        if weights is None:
            rows = np.flatnonzero(priorities * (block.index + 1.0) < margin * size)
            row_weights = np.ones(len(rows))
        else:
            priorities = priorities / weights
            rows = np.sort(np.argsort(priorities)[: size + 1])
            row_weights = weights[rows]
        candidates = _Candidates(replace(block.take(rows), index=rows), row_weights, priorities[rows])
        return Sample([candidates], size, len(block))

    def __add__(self, other: Sample) -> Sample:
        candidates = [*self.candidates, *(part.after(self.count) for part in other.candidates)]
        if sum(len(part.block) + _ROWS_PER_BLOCK for part in candidates) > _SPARE_FACTOR * self.size:
            candidates = [_joined(candidates).least(self.size + 1)]
        return Sample(candidates, self.size, self.count + other.count)

    def in_order(self) -> Block:
        """Return the sampled rows in the order of the input."""
        return _joined(self.candidates).least(self.size).block

    @cached_property
    def _by_priority(self) -> _Candidates:
        joined = _joined(self.candidates)
        return joined.take(np.argsort(joined.priorities)[: self.size + 1])

    def first(self, count: int) -> tuple[Block, Array]:
        """Return at most so many rows, with the weights by which they stand for all."""
        drawn = self._by_priority
        if len(drawn.block) <= count:
            return drawn.block, drawn.weights
        threshold = drawn.priorities[count]
        return drawn.block.take(slice(count)), np.maximum(drawn.weights[:count], 1 / threshold)


def _joined(parts: list[_Candidates]) -> _Candidates:
    return _Candidates(
        Block.join([part.block for part in parts]),
        np.concatenate([part.weights for part in parts]),
        np.concatenate([part.priorities for part in parts]),
    )
