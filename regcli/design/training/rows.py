"""The usable rows, numbered from 0, which can be gone through again and again."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from regcli.numerics.arrays import Array
from regcli.numerics.parallel import ordered_map, total
from regcli.numerics.store import Store
from regcli.tables.block import Block, ReadingTally
from regcli.tables.scan import Scan

MEMORY_BYTES = 64 << 20
"""Rows that will be needed again stay in memory up to this, and go to a temporary file beyond."""
SPECULATIVE_BYTES = 48 << 20
"""Rows that may not be needed again are kept only if they fit in this."""
MOST_PIECES = 2000


class Rows(ABC):
    @abstractmethod
    def map[T](self, function: Callable[[Block], T], width: int = 0) -> Iterator[T]:
        """Apply a function to runs of rows on all cores, in order. It makes about `width` numbers a row."""

    def reduce[T](self, function: Callable[[Block], T], width: int = 0) -> T:
        return total(self.map(function, width))

    def where(self, mask: Array) -> Rows:
        return Selection(self, mask)

    def column(self, name: str, levels: Sequence[str] | None = None) -> Array:
        """One column of every row; with `levels`, as positions among them."""
        if levels is None:
            return np.concatenate(list(self.map(lambda block: block[name].copy())))
        kind = np.min_scalar_type(-len(levels))
        return np.concatenate(list(self.map(lambda block: block.codes(name, levels).astype(kind))))


class LocalRows(Rows):
    @abstractmethod
    def _blocks(self) -> Iterator[Block]: ...

    def map[T](self, function: Callable[[Block], T], width: int = 0) -> Iterator[T]:
        pieces = (piece for block in self._blocks() for piece in block.pieces(max(width, len(block.values))))
        return ordered_map(function, pieces, ahead=2)


def numbered(block: Block, start: int) -> Block:
    return replace(block, index=np.arange(start, start + len(block)))


class ParsedRows(LocalRows):
    """Parses the input on the first pass, and again only if the rows were not kept."""

    def __init__(self, scan: Scan, prepare: Callable[[Block], Block], keep: bool, start: int = 0) -> None:
        self._scan, self._prepare, self._keep, self._start = scan, prepare, keep, start
        self._store: Store[Block] | None = None
        self.tally = ReadingTally()
        self.count = 0

    def _blocks(self) -> Iterator[Block]:
        if self._store is not None:
            yield from self._store
            return
        room = sys.maxsize if self._scan.is_in_memory else MEMORY_BYTES  # one more copy spares the disk
        store: Store[Block] | None = Store(room if self._keep else SPECULATIVE_BYTES)
        self.tally, self.count, prepare = ReadingTally(), 0, self._prepare
        for block in self._scan.map(lambda parsed: prepare(parsed.block)):
            self.tally += block.tally
            block = numbered(replace(block, tally=ReadingTally()), self._start + self.count)
            self.count += len(block)
            if store is not None and (self._keep or store.has_room(block.size)):
                store.append(block, block.size)
            else:
                store = None
            yield block
        self._store = store


class Selection(Rows):
    def __init__(self, rows: Rows, mask: Array) -> None:
        self._rows, self._mask = rows, mask

    def _on_selected[T](self, function: Callable[[Block], T]) -> Callable[[Block], T | None]:
        mask = self._mask

        def apply(block: Block) -> T | None:
            start = int(block.index[0])
            chosen = block.take(mask[start : start + len(block)])
            return function(numbered(chosen, int(np.count_nonzero(mask[:start])))) if len(chosen) else None

        return apply

    def map[T](self, function: Callable[[Block], T], width: int = 0) -> Iterator[T]:
        return (result for result in self._rows.map(self._on_selected(function), width) if result is not None)

    def reduce[T](self, function: Callable[[Block], T], width: int = 0) -> T:
        return self._rows.reduce(self._on_selected(function), width)  # type: ignore[return-value]


class _StoredRows(LocalRows):
    def __init__(self, store: Store[Block], positions: list[int]) -> None:
        self._store, self._positions = store, positions

    def _blocks(self) -> Iterator[Block]:
        return _joined((self._store[position] for position in self._positions), 4 << 20)


def _joined(blocks: Iterable[Block], size: int) -> Iterator[Block]:
    """Runs of about `size` bytes, since every block has a fixed cost."""
    waiting, held = [], 0
    for block in blocks:
        waiting.append(block)
        if (held := held + block.size) >= size:
            yield Block.join(waiting)
            waiting, held = [], 0
    if waiting:
        yield Block.join(waiting)


def grouped_rows(rows: Rows, name: str, levels: Sequence[str]) -> list[Rows]:
    """The rows of each of these levels, sorted apart in one pass."""
    store: Store[Block] = Store(MEMORY_BYTES)
    positions: list[list[int]] = [[] for _ in levels]
    counts = [0] * len(levels)

    def split(block: Block) -> list[tuple[int, Block]]:
        codes = block.codes(name, levels)
        order = np.argsort(codes.astype(np.int16), kind="stable")
        _, *parts = np.split(order, np.bincount(codes + 1).cumsum()[:-1])
        return [(code, block.take(part)) for code, part in enumerate(parts) if len(part)]

    for parts in ordered_map(split, _joined(rows.map(lambda block: block), 24 << 20), ahead=0):
        for code, block in parts:
            positions[code].append(store.append(numbered(block, counts[code]), block.size))
            counts[code] += len(block)

    return [_StoredRows(store, chosen) for chosen in positions]


def in_pieces(rows: Rows, frequency: str) -> Rows:
    """A short table of tallies, cut so that folds can share each tally: into single rows, if they are few."""
    block = Block.join(list(rows.map(lambda block: block)))
    tallies = block[frequency]
    # A small tally beside large ones must be cut too, or one fold would get all of it.
    wanted = np.maximum(MOST_PIECES * tallies / tallies.sum(), max(5, MOST_PIECES / len(block)))
    counts = np.minimum(np.ceil(wanted), tallies).astype(np.intp)
    source = np.repeat(np.arange(len(block)), counts)
    position = np.arange(len(source)) - (counts.cumsum() - counts)[source]
    share, remainder = np.divmod(tallies[source], counts[source])
    pieces = numbered(block.take(source), 0)
    pieces[frequency][:] = share + (position < remainder)
    store: Store[Block] = Store(MEMORY_BYTES)
    return _StoredRows(store, [store.append(pieces, pieces.size)])
