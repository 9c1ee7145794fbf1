"""A run of parsed rows."""

import math
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import repeat
from typing import Any

import numpy as np
import pyarrow as pa

from regcli.core.errors import DataError, row_error
from regcli.numerics.arrays import Array, slices
from regcli.numerics.parallel import Mergeable, in_runs
from regcli.tables import arrow
from regcli.tables.arrow import ArrowArray, Texts

_FEW_LABELS = 500
_WORK_PER_KNOWN_LABEL = 16
_CELLS_IN_CACHE = 1 << 19
_FEWEST_PIECE_ROWS = 4096
_MOST_PIECE_ROWS = 1 << 16


@lru_cache(maxsize=8)
def _numbering(order: tuple[str, ...]) -> dict[str, int]:
    """Map each label to its position. It is cached, since every block asks for the same order."""
    return {name: index for index, name in enumerate(order)}


class Levels:
    """The labels that one block's codes stand for. They stay in Arrow's form until Python's is needed."""

    def __init__(self, labels: Texts) -> None:
        self._labels = labels
        self._last: tuple[Sequence[str], Array] | None = None

    def __len__(self) -> int:
        return len(self._labels)

    def __reduce__(self) -> tuple[Any, ...]:
        return Levels, (self._labels,)

    @cached_property
    def names(self) -> Sequence[str]:
        return self._labels.to_pylist() if isinstance(self._labels, pa.Array) else self._labels

    @cached_property
    def texts(self) -> ArrowArray:
        return arrow.from_texts(self._labels)

    def pick(self, codes: Array) -> Sequence[str]:
        """Return the labels of some codes, without making a string of every other."""
        if len(self) <= _FEW_LABELS:
            return [self.names[code] for code in codes.tolist()]
        picked: list[str] = self.texts.take(arrow.from_numpy(codes)).to_pylist()
        return picked

    def positions_in(self, order: Sequence[str]) -> Array:
        """Return each label's position in `order`, or -1 if it is absent. One more -1 follows, for gaps."""
        last = self._last  # read once, since another thread may replace it
        if last is not None and last[0] is order:
            return last[1]
        numbering = _numbering(tuple(order))
        positions = np.array([*map(numbering.get, self.names, repeat(-1)), -1])
        self._last = (order, positions)
        return positions


def codes_in_order(blocks: Iterable[Block], name: str, order: Sequence[str]) -> Iterator[Array]:
    """Yield each block's `codes` of a column. With very many labels, this is far quicker than one at a time.

    Arrow builds its table of the order anew in each call, so a call looks up the labels of several blocks.
    """
    known = arrow.from_texts(order)

    def work_of(block: Block) -> int:
        return len(block.levels[name]) + len(block)

    for run in in_runs(blocks, work_of, _WORK_PER_KNOWN_LABEL * len(order)):
        yield from _looked_up(run, name, known)


def _looked_up(blocks: Sequence[Block], name: str, known: ArrowArray) -> Iterator[Array]:
    all_levels = list(dict.fromkeys(block.levels[name] for block in blocks))  # a block's pieces share theirs
    labels = pa.concat_arrays([levels.texts for levels in all_levels])
    positions_or_nulls = arrow.kernels().index_in(labels, known)
    is_known = arrow.is_present(positions_or_nulls)
    positions = np.where(is_known, arrow.stored_numbers(positions_or_nulls).astype(np.intp), -1)
    parts = np.split(positions, np.cumsum(list(map(len, all_levels)))[:-1])
    positions_of = {levels: np.append(part, -1) for levels, part in zip(all_levels, parts, strict=True)}
    for block in blocks:
        yield positions_of[block.levels[name]][block.integer_codes(name)]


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
        return np.asarray(positions[self.integer_codes(name)])

    def integer_codes(self, name: str) -> Array:
        """Return this block's codes as indexes. A gap is -1, and so picks a lookup table's last entry."""
        return np.asarray(np.fmax(self[name], -1).astype(np.intp))

    def as_numbers(self, name: str) -> Array:
        """Return a column as numbers that mean the same in every block.

        Each block numbers the labels in its own way, so a label counts by a hash from 1 to 2, and a gap as 0.
        """
        if name not in self.levels:
            return self[name]
        hashes = [1 + zlib.crc32(label.encode()) / 2**32 for label in self.levels[name].names]
        return np.asarray(np.array([*hashes, 0.0])[self.integer_codes(name)])

    def only(self, names: Sequence[str]) -> Block:
        """Return a block with a copy of just these columns."""
        positions = {name: position for position, name in enumerate(names)}
        levels = {name: self.levels[name] for name in names if name in self.levels}
        return replace(self, positions=positions, values=self.columns(names), levels=levels)

    def labels(self, name: str) -> list[str]:
        """Return the levels that occur in these rows."""
        return list(self.levels[name].pick(self._occurring(name)))

    def _occurring(self, name: str) -> Array:
        return np.flatnonzero(np.bincount(self.integer_codes(name) + 1)[1:])

    def _renumbered(self, name: str, code_of: dict[str, int]) -> Array:
        """Return a column's codes by a numbering of labels, which gains those that it lacks."""
        codes = self._occurring(name)
        labels = self.levels[name].pick(codes)
        new_codes = np.full(len(self.levels[name]) + 1, np.nan)
        new_codes[codes] = [code_of.setdefault(label, len(code_of)) for label in labels]
        return np.asarray(new_codes[self.integer_codes(name)])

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
            code_of: dict[str, int] = {}
            values[positions[name]] = np.concatenate([block._renumbered(name, code_of) for block in blocks])
            levels[name] = Levels(list(code_of))
        lines = np.concatenate([block.lines for block in blocks])
        index = np.concatenate([block.index for block in blocks])
        return Block(first.source, positions, values, levels, lines, index)
