"""The usable rows, numbered from 0, which can be gone through again and again."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from regcli.numerics.arrays import Array
from regcli.numerics.parallel import in_runs, ordered_map, total
from regcli.numerics.store import Store
from regcli.tables.block import Block, ReadingTally, codes_in_order
from regcli.tables.scan import Scan

MEMORY_BYTES = 64 << 20
"""Rows that will be needed again stay in memory up to this, and go to a temporary file beyond."""
SPECULATIVE_BYTES = 48 << 20
"""Rows that may not be needed again are kept only if they fit in this."""
MOST_PIECES = 2000
"""A table of frequencies with fewer rows than this is cut into about so many."""
_RUN_BYTES = 4 << 20
_SHELF_BYTES = 8 << 20
"""Small groups are stored together up to this size, since every stored block has a fixed cost."""
_SHELVED_RUN_BYTES = 12 << 20
"""Rows are shared out among the shelves in longer runs, so that each shelf's share is not tiny."""


class Rows(ABC):
    @abstractmethod
    def map[T](self, function: Callable[[Block], T], width: int = 0) -> Iterator[T]:
        """Apply a function to runs of rows on all cores, in order. It makes about `width` numbers a row."""

    def reduce[T](self, function: Callable[[Block], T], width: int = 0) -> T:
        """Add up a function's results over the runs of rows."""
        return total(self.map(function, width))

    def where(self, mask: Array) -> Rows:
        return Selection(self, mask)

    def column(self, name: str, levels: Sequence[str] | None = None) -> Array:
        """Read one column of every row. With `levels`, labels are given as positions among them."""
        if levels is None:
            return np.concatenate(list(self.map(lambda block: block[name].copy())))
        dtype = np.min_scalar_type(-len(levels))
        runs = codes_in_order(self.map(lambda block: block.only([name])), name, levels)
        return np.concatenate([codes.astype(dtype) for codes in runs])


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
        """`keep` says that the rows will surely be needed again. `start` is the first row's number."""
        self._scan = scan
        self._prepare = prepare
        self._keep = keep
        self._start = start
        self._store: Store[Block] | None = None
        self.tally = ReadingTally()
        self.count = 0

    def _blocks(self) -> Iterator[Block]:
        if self._store is not None:
            yield from self._store
            return
        store: Store[Block] | None = Store(self._room_in_memory())
        self.tally = ReadingTally()
        self.count = 0
        prepare = self._prepare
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

    def _room_in_memory(self) -> int:
        if not self._keep:
            return SPECULATIVE_BYTES
        return sys.maxsize if self._scan.is_in_memory else MEMORY_BYTES  # one more copy spares the disk


class Selection(Rows):
    """The rows that a mask marks, numbered afresh."""

    def __init__(self, rows: Rows, mask: Array) -> None:
        self._rows = rows
        self._mask = mask

    def _on_selected[T](self, function: Callable[[Block], T]) -> Callable[[Block], T | None]:
        mask = self._mask

        def apply(block: Block) -> T | None:
            start = int(block.index[0])
            is_chosen = mask[start : start + len(block)]
            chosen = block if is_chosen.all() else block.take(is_chosen)
            if not len(chosen):
                return None
            chosen_before = int(np.count_nonzero(mask[:start]))
            return function(numbered(chosen, chosen_before))

        return apply

    def map[T](self, function: Callable[[Block], T], width: int = 0) -> Iterator[T]:
        return (result for result in self._rows.map(self._on_selected(function), width) if result is not None)

    def reduce[T](self, function: Callable[[Block], T], width: int = 0) -> T:
        return self._rows.reduce(self._on_selected(function), width)  # type: ignore[return-value]


class _StoredRows(LocalRows):
    def __init__(self, store: Store[Block], positions: list[int]) -> None:
        self._store = store
        self._positions = positions

    def stored(self) -> Iterator[Block]:
        return (self._store[position] for position in self._positions)

    def _blocks(self) -> Iterator[Block]:
        return _joined(self.stored(), _RUN_BYTES)


class _HeldRows(LocalRows):
    """The rows of one block, which is fetched whenever they are wanted."""

    def __init__(self, fetch: Callable[[], Block]) -> None:
        self._fetch = fetch

    def _blocks(self) -> Iterator[Block]:
        yield self._fetch()


def _joined(blocks: Iterable[Block], size: int) -> Iterator[Block]:
    """Join blocks into runs of about `size` bytes, since every block has a fixed cost."""
    return map(Block.join, in_runs(blocks, lambda block: block.size, size))


def positions_by_code(codes: Array) -> dict[int, Array]:
    """List in order the positions of each code that occurs, apart from -1."""
    counts = np.bincount(codes + 1, minlength=1)
    narrow = codes.astype(np.min_scalar_type(-len(counts)))  # numpy sorts these by radix
    order = np.argsort(narrow, kind="stable")
    ends = counts.cumsum().tolist()
    return {code: order[ends[code] : ends[code + 1]] for code in np.flatnonzero(counts[1:]).tolist()}


def grouped_rows(rows: Rows, name: str, levels: Sequence[str]) -> list[Rows]:
    """Sort the rows of each of these levels apart. They come fastest if taken in the order of the levels."""

    def bytes_by_group(block: Block) -> Array:
        counts = np.bincount(block.codes(name, levels) + 1, minlength=len(levels) + 1)
        return counts[1:] * (block.size / len(block))

    shelves = _shelves(rows.reduce(bytes_by_group))
    shelved = _shelved(rows, name, levels, shelves)

    @lru_cache(maxsize=1)
    def opened(shelf: int) -> tuple[Block, dict[int, Array]]:
        block = Block.join(list(shelved[shelf].stored()))
        return block, positions_by_code(block.codes(name, levels))

    def rows_of(group: int, shelf: int) -> Rows:
        def fetch() -> Block:
            block, positions = opened(shelf)
            return numbered(block.take(positions[group]), 0)

        return shelved[shelf] if len(shelves[shelf]) == 1 else _HeldRows(fetch)

    return [rows_of(group, shelf) for shelf, groups in enumerate(shelves) for group in groups]


def _shelves(sizes: Array) -> list[list[int]]:
    """Put consecutive groups of these sizes together while they fit. A larger one has a shelf to itself."""
    shelves: list[list[int]] = []
    room = -1.0
    for group, size in enumerate(sizes.tolist()):
        if size > room:
            shelves.append([])
            room = _SHELF_BYTES
        shelves[-1].append(group)
        room -= size
    return shelves


def _shelved(rows: Rows, name: str, levels: Sequence[str], shelves: list[list[int]]) -> list[_StoredRows]:
    """Store each shelf's rows apart, in one pass."""
    store: Store[Block] = Store(MEMORY_BYTES)
    positions: list[list[int]] = [[] for _ in shelves]
    counts = [0] * len(shelves)
    # The last entry is for the rows of no level, whose code is -1.
    shelf_of_group = np.array([*(shelf for shelf, groups in enumerate(shelves) for _ in groups), -1])

    def split(block: Block) -> dict[int, Block]:
        by_shelf = positions_by_code(shelf_of_group[block.codes(name, levels)])
        return {shelf: block.take(chosen) for shelf, chosen in by_shelf.items()}

    runs = _joined(rows.map(lambda block: block), _SHELVED_RUN_BYTES)
    for parts in ordered_map(split, runs, ahead=0):
        for shelf, block in parts.items():
            positions[shelf].append(store.append(numbered(block, counts[shelf]), block.size))
            counts[shelf] += len(block)
    return [_StoredRows(store, chosen) for chosen in positions]


def in_pieces(rows: Rows, frequency: str) -> Rows:
    """Cut up a short table of tallies, so that folds can share each tally. A few become single rows."""
    block = Block.join(list(rows.map(lambda block: block)))
    tallies = block[frequency]
    # A small tally beside large ones must be cut too, or one fold would get all of it.
    fewest_pieces = max(5, MOST_PIECES / len(block))
    wanted_pieces = np.maximum(MOST_PIECES * tallies / tallies.sum(), fewest_pieces)
    piece_counts = np.minimum(np.ceil(wanted_pieces), tallies).astype(np.intp)

    source_rows = np.repeat(np.arange(len(block)), piece_counts)
    first_pieces = piece_counts.cumsum() - piece_counts
    place_in_row = np.arange(len(source_rows)) - first_pieces[source_rows]
    share, remainder = np.divmod(tallies[source_rows], piece_counts[source_rows])
    pieces = numbered(block.take(source_rows), 0)
    pieces[frequency][:] = np.where(place_in_row < remainder, share + 1, share)
    return _HeldRows(lambda: pieces)
