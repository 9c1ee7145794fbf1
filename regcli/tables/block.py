"""A run of parsed rows."""

import math
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import repeat
from typing import Any

import numpy as np

from regcli.core.errors import DataError, row_error
from regcli.numerics.arrays import Array, slices
from regcli.numerics.parallel import Mergeable

_CELLS_IN_CACHE = 1 << 19
_FEWEST_PIECE_ROWS = 4096
_MOST_PIECE_ROWS = 1 << 16


@lru_cache(maxsize=8)
def _numbering(order: tuple[str, ...]) -> dict[str, int]:
    """Map each label to its position. It is cached, since every block asks for the same order."""
    return {name: index for index, name in enumerate(order)}


class Levels:
    """The labels that one block's codes stand for."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self._last: tuple[Sequence[str], Array] | None = None

    def positions_in(self, order: Sequence[str]) -> Array:
        """Return each label's position in `order`, or -1 if it is absent. One more -1 follows, for gaps."""
        last = self._last  # read once, since another thread may replace it
        if last is not None and last[0] is order:
            return last[1]
        numbering = _numbering(tuple(order))
        positions = np.array([*map(numbering.get, self.names, repeat(-1)), -1])
        self._last = (order, positions)
        return positions


@dataclass
class ReadingTally(Mergeable):
    """What was skipped or dropped on the way to some rows."""

    skipped: dict[str, int] = field(default_factory=dict)
    """The number of lines that were not rows, by their kind."""
    marks: dict[str, dict[str, int]] = field(default_factory=dict)
    """For each column of labels, the cells that were taken for gaps."""
    padded: dict[str, int] = field(default_factory=dict)
    """For each column of whole numbers, the cells that began with a needless zero."""
    totals: list[int] = field(default_factory=list)
    """The lines that were answered as rows though they say that they are totals."""
    weightless: int = 0
    """The number of rows left out for a weight of 0."""
    dropped: int = 0
    """The number of rows left out for a gap."""
    gaps: dict[str, int] = field(default_factory=dict)
    """For each column, the dropped rows that had a gap in it."""
    dropped_targets: int = 0
    """The number of dropped rows that had a target."""
    dropped_target_sum: float = 0.0


@dataclass(frozen=True)
class Block:
    """Some consecutive rows of one input, with every column held as floats."""

    source: str
    positions: Mapping[str, int]
    """Each column's place along the first axis of `values`."""
    values: Array
    """The numbers, or the codes of labels, with shape (columns, rows). NaN is a gap."""
    levels: Mapping[str, Levels]
    lines: Array
    """Each row's line number in its input, for messages."""
    index: Any = None
    """Each row's position among all the usable rows, once that is known."""
    tally: ReadingTally = field(default_factory=ReadingTally)

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, name: str) -> Array:
        return np.asarray(self.values[self.positions[name]])

    @property
    def size(self) -> int:
        """The bytes that the values, line numbers and index take."""
        return self.values.nbytes + 2 * self.lines.nbytes

    def columns(self, names: Sequence[str]) -> Array:
        """Return a copy of these columns' values, with shape (columns, rows)."""
        return np.asarray(self.values[[self.positions[name] for name in names]])

    def codes(self, name: str, order: Sequence[str]) -> Array:
        """Return each row's level as a position in `order`. A gap, or a level not in `order`, gives -1."""
        positions = self.levels[name].positions_in(order)
        return np.asarray(positions[self._integer_codes(name)])

    def _integer_codes(self, name: str) -> Array:
        """Return this block's codes as indexes. A gap is -1, and so picks a lookup table's last entry."""
        return np.asarray(np.fmax(self[name], -1).astype(np.intp))

    def as_numbers(self, name: str) -> Array:
        """Return a column as numbers that mean the same in every block.

        Each block numbers the labels in its own way, so a label counts by a hash from 1 to 2, and a gap as 0.
        """
        if name not in self.levels:
            return self[name]
        hashes = [1 + zlib.crc32(label.encode()) / 2**32 for label in self.levels[name].names]
        return np.asarray(np.array([*hashes, 0.0])[self._integer_codes(name)])

    def only(self, names: Sequence[str]) -> Block:
        """Return a block with a copy of just these columns."""
        positions = {name: position for position, name in enumerate(names)}
        levels = {name: self.levels[name] for name in names if name in self.levels}
        return replace(self, positions=positions, values=self.columns(names), levels=levels)

    def labels(self, name: str) -> list[str]:
        """Return the levels that occur in these rows."""
        codes = np.unique(self[name])
        return [self.levels[name].names[int(code)] for code in codes[~np.isnan(codes)].tolist()]

    def take(self, rows: Array | slice) -> Block:
        """Return the rows that a slice, a mask or an array of positions picks."""
        if not isinstance(rows, slice) and rows.dtype == bool:
            rows = np.flatnonzero(rows)
        if isinstance(rows, slice) or not self.values.flags.c_contiguous:
            values = self.values[:, rows]
        else:
            values = self.values.take(rows, axis=1)
        index = None if self.index is None else self.index[rows]
        return replace(self, values=values, lines=self.lines[rows], index=index)

    def pieces(self, width: int) -> list[Block]:
        """Split the rows evenly into runs whose matrix of this width stays in the processor's cache."""
        rows_in_cache = _CELLS_IN_CACHE // (width + 1)
        most_rows = max(_FEWEST_PIECE_ROWS, min(_MOST_PIECE_ROWS, rows_in_cache))
        piece_count = math.ceil(len(self) / most_rows)
        if piece_count == 1:
            return [self]
        piece_rows = math.ceil(len(self) / max(piece_count, 1))
        return [self.take(rows) for rows in slices(len(self), piece_rows)]

    def error(self, row: int, problem: str) -> DataError:
        return row_error(self.source, int(self.lines[row]), problem)

    @staticmethod
    def join(blocks: Sequence[Block]) -> Block:
        """Put the blocks' rows one after another, with their labels numbered in one way."""
        first = blocks[0]
        if len(blocks) == 1:
            return first
        positions = first.positions
        names = sorted(positions, key=positions.__getitem__)
        values = np.hstack(
            [block.values if block.positions == positions else block.columns(names) for block in blocks]
        )
        levels = {}
        for name in first.levels:
            order = list(dict.fromkeys(label for block in blocks for label in block.labels(name)))
            codes = np.concatenate([block.codes(name, order) for block in blocks])
            values[positions[name]] = np.where(codes < 0, np.nan, codes)
            levels[name] = Levels(order)
        lines = np.concatenate([block.lines for block in blocks])
        index = np.concatenate([block.index for block in blocks])
        return Block(first.source, positions, values, levels, lines, index)
