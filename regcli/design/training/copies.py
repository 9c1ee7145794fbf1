"""Rows that are copies of each other. A model tested on a copy of a training row seems better than it is."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from regcli.design.training.rows import Rows
from regcli.numerics.arrays import Array
from regcli.numerics.splits import scramble
from regcli.tables.block import Block

_COUNTED_ROWS = 4096
"""Repeats are counted for at most so many distinct rows."""
_NEGLIGIBLE_TWINS = 0.02
"""With fewer twins than this for each row, the copies cannot move a score."""
_RICH_VARIETY = 0.1
"""Where a row expects fewer twins than this, even one that occurs often is no common value."""
_BEYOND_CHANCE = 3
"""Related columns repeat whole rows somewhat more often than independent ones would."""


def row_hashes(columns: Iterable[Array], rows: int) -> Array:
    """Hash each row of some columns of floats to 64 bits. It goes by their bits, so -0 is not 0."""
    hashes = np.zeros(rows, dtype=np.uint64)
    for column in columns:
        hashes ^= column.view(np.uint64)
        hashes ^= hashes >> np.uint64(32)
        hashes *= np.uint64(0x9E3779B97F4A7C15)
    return scramble(hashes, seed=0)


def fingerprints(block: Block, names: Sequence[str]) -> Array:
    """Hash each row's values in these columns, in a way that does not depend on the block."""
    return row_hashes(map(block.as_numbers, names), len(block))


@dataclass(frozen=True)
class Copies:
    names: Sequence[str]
    """Rows that agree in these columns are copies."""
    most: float
    """A row that occurs more often than this is a common value, which new data will hold too."""

    def originals(self, rows: Rows) -> Array:
        """Find the position of the first row that each row is a copy of. Any other row keeps its position."""
        hashes = np.concatenate(list(rows.map(lambda block: fingerprints(block, self.names))))
        _, first, distinct, counts = np.unique(
            hashes, return_index=True, return_inverse=True, return_counts=True
        )
        return np.where(counts[distinct] <= self.most, first[distinct], np.arange(len(hashes)))


@dataclass(frozen=True)
class Repeats:
    """How often each of a random sample of the distinct rows occurs: those with the least fingerprints."""

    hashes: Array
    counts: Array

    @staticmethod
    def of(block: Block, names: Sequence[str]) -> Repeats:
        hashes, counts = np.unique(fingerprints(block, names), return_counts=True)
        return Repeats(hashes[:_COUNTED_ROWS], counts[:_COUNTED_ROWS])

    def __add__(self, other: Repeats) -> Repeats:
        hashes, position = np.unique(np.r_[self.hashes, other.hashes], return_inverse=True)
        counts = np.bincount(position, np.r_[self.counts, other.counts])
        return Repeats(hashes[:_COUNTED_ROWS], counts[:_COUNTED_ROWS])

    def beyond_chance(self, count: int, sample: Block, names: Sequence[str]) -> Copies | None:
        """Define the copies, if `count` rows have more twins than the sample's variety would give."""
        if self.counts.max() == 1:
            return None
        twins_by_chance = (count - 1) * math.prod(_agreement(sample[name]) for name in names)
        most = math.sqrt(count)
        if twins_by_chance < _RICH_VARIETY:
            most = max(most, count / 10)
        counts = self.counts[self.counts <= most]
        twins = float(counts @ (counts - 1))
        rows = float(counts.sum())
        most_innocent_twins = max(_NEGLIGIBLE_TWINS * rows, _BEYOND_CHANCE * (rows * twins_by_chance + 2))
        return Copies(names, most) if twins > most_innocent_twins else None


def _agreement(values: Array) -> float:
    """Estimate the chance that two rows have the same value."""
    _, counts = np.unique(values, return_counts=True)
    return float(counts @ (counts - 1)) / (len(values) * (len(values) - 1))
