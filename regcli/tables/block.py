"""A run of parsed rows."""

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


@lru_cache(maxsize=8)
def _numbering(order: tuple[str, ...]) -> dict[str, int]:
    """Every block asks for the same one."""
    return {name: index for index, name in enumerate(order)}


class Levels:
    """The labels that one block's codes stand for."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self._last: tuple[Sequence[str], Array] | None = None

    def positions_in(self, order: Sequence[str]) -> Array:
        """Each label's position in `order`, or -1; and a last -1, for gaps."""
        last = self._last
        if last is None or last[0] is not order:
            positions = map(_numbering(tuple(order)).get, self.names, repeat(-1))
            self._last = last = order, np.array([*positions, -1])
        return last[1]


@dataclass
class ReadingTally(Mergeable):
    """What was skipped or dropped on the way to some rows."""

    skipped: dict[str, int] = field(default_factory=dict)
    """Lines that are no rows, by their kind."""
    marks: dict[str, dict[str, int]] = field(default_factory=dict)
    """For each column of labels, the cells that were taken for gaps."""
    weightless: int = 0
    dropped: int = 0
    gaps: dict[str, int] = field(default_factory=dict)
    """For each column, the dropped rows that had a gap in it."""
    dropped_targets: int = 0
    dropped_target_sum: float = 0.0


@dataclass(frozen=True)
class Block:
    source: str
    positions: Mapping[str, int]
    values: Array
    """A row for each column, holding numbers or the codes of labels. NaN is a gap."""
    levels: Mapping[str, Levels]
    lines: Array
    index: Any = None
    """Each row's position among all the usable rows, once that is known."""
    tally: ReadingTally = field(default_factory=ReadingTally)

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, name: str) -> Array:
        return np.asarray(self.values[self.positions[name]])

    @property
    def size(self) -> int:
        return self.values.nbytes + 2 * self.lines.nbytes

    def columns(self, names: Sequence[str]) -> Array:
        """A copy of these columns."""
        return np.asarray(self.values[[self.positions[name] for name in names]])

    def codes(self, name: str, order: Sequence[str]) -> Array:
        """Each row's level as a position in `order`; -1 for a gap or another level."""
        return np.asarray(self.levels[name].positions_in(order)[np.fmax(self[name], -1).astype(np.intp)])

    def as_numbers(self, name: str) -> Array:
        """Each block numbers the labels in its own way, so they count by a hash from 1 to 2."""
        if name not in self.levels:
            return self[name]
        hashes = [1 + zlib.crc32(label.encode()) / 2**32 for label in self.levels[name].names]
        return np.asarray(np.array([*hashes, 0.0])[np.fmax(self[name], -1).astype(np.intp)])

    def only(self, names: Sequence[str]) -> Block:
        """A copy of these columns."""
        positions = {name: position for position, name in enumerate(names)}
        levels = {name: self.levels[name] for name in names if name in self.levels}
        return replace(self, positions=positions, values=self.columns(names), levels=levels)

    def labels(self, name: str) -> list[str]:
        """The levels that these rows have."""
        codes = np.unique(self[name])
        return [self.levels[name].names[int(code)] for code in codes[~np.isnan(codes)].tolist()]

    def take(self, rows: Array | slice) -> Block:
        if isinstance(rows, slice):
            values = self.values[:, rows]
        else:
            rows = np.flatnonzero(rows) if rows.dtype == bool else rows
            values = (
                self.values.take(rows, axis=1) if self.values.flags.c_contiguous else self.values[:, rows]
            )
        index = None if self.index is None else self.index[rows]
        return replace(self, values=values, lines=self.lines[rows], index=index)

    def pieces(self, width: int) -> list[Block]:
        """Runs of rows whose matrix of this width stays in the processor's cache."""
        most = max(4096, min(1 << 16, (1 << 19) // (width + 1)))
        count = -(-len(self) // most)
        if count == 1:
            return [self]
        return [self.take(rows) for rows in slices(len(self), -(-len(self) // max(count, 1)))]

    def error(self, row: int, problem: str) -> DataError:
        return row_error(self.source, int(self.lines[row]), problem)

    @staticmethod
    def join(blocks: Sequence[Block]) -> Block:
        if len(blocks) == 1:
            return blocks[0]
        positions, levels = blocks[0].positions, {}
        names = sorted(positions, key=positions.__getitem__)
        values = np.hstack([b.values if b.positions == positions else b.columns(names) for b in blocks])
        for name in blocks[0].levels:
            order = list(dict.fromkeys(label for block in blocks for label in block.labels(name)))
            codes = np.concatenate([block.codes(name, order) for block in blocks])
            values[positions[name]] = np.where(codes < 0, np.nan, codes)
            levels[name] = Levels(order)
        lines, index = (
            np.concatenate([getattr(block, part) for block in blocks]) for part in ("lines", "index")
        )
        return Block(blocks[0].source, positions, values, levels, lines, index)
