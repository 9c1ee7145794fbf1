"""Room for rows that are read more than once."""

import os
import pickle
import tempfile
import weakref
from collections.abc import Iterator
from typing import IO


class Store[T]:
    """A list that stays in memory up to a budget of bytes, and continues in a file.

    The file has no name, so it cannot be left behind.
    """

    def __init__(self, budget: int) -> None:
        self._room = budget
        self._held: list[T] = []
        self._offsets: list[int] = []
        self._file: IO[bytes] | None = None

    def has_room(self, size: int) -> bool:
        return size <= self._room

    def append(self, item: T, size: int) -> int:
        """Add an item of about `size` bytes, and return its position."""
        if self._file is None and self.has_room(size):
            self._room -= size
            self._held.append(item)
        else:
            self._spill(item)
        return len(self) - 1

    def _spill(self, item: T) -> None:
        if self._file is None:
            self._file = tempfile.TemporaryFile()  # noqa: SIM115 - lives as long as the store
            weakref.finalize(self, self._file.close)
        self._offsets.append(self._file.seek(0, os.SEEK_END))
        pickle.dump(item, self._file, protocol=5)

    def __len__(self) -> int:
        return len(self._held) + len(self._offsets)

    def __getitem__(self, position: int) -> T:
        if self._file is None or position < len(self._held):
            return self._held[position]
        self._file.seek(self._offsets[position - len(self._held)])
        item: T = pickle.load(self._file)
        return item

    def __iter__(self) -> Iterator[T]:
        return (self[position] for position in range(len(self)))
