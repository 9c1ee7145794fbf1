"""Many small files that continue the first one, parsed together, since each parse has a fixed cost.

They must be quite regular: the same header, and figures in the first and the last row. At the first sign of
anything else, an `IrregularFilesError` has them opened one by one, which also gives any message its file.
"""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from regcli.core.errors import DataError
from regcli.numerics.arrays import Array
from regcli.tables.convert import Wanted
from regcli.tables.reader import Parsed, Reader
from regcli.tables.source import Stamp
from regcli.tables.text import chunks
from regcli.tables.text.chunks import Chunk
from regcli.tables.text.margins import is_note
from regcli.tables.text.reader import TextReader

_FEWEST_FILES = 20
_LARGEST_BYTES = 1 << 20
_FIRST_ROW_LINE = 2


class IrregularFilesError(Exception):
    """Some of the files must be read on their own."""


@dataclass(frozen=True)
class _JoinedChunk:
    chunk: Chunk
    """Its lines count on from one file to the next."""
    first_lines: Array
    """The line at which each file's rows start."""


def can_follow(first: TextReader, items: Sequence[object]) -> bool:
    """Tell whether some inputs are enough small files, of the same sort as a first one that is plain."""
    if len(items) < _FEWEST_FILES or not first.is_plain_file:
        return False
    suffix = os.path.splitext(first.name)[1]
    return all(
        isinstance(item, str | os.PathLike)
        and os.path.splitext(item)[1] == suffix
        and os.path.isfile(item)
        and os.path.getsize(item) <= _LARGEST_BYTES
        for item in items
    )


class SmallFiles(Reader):
    def __init__(self, first: TextReader, paths: Sequence[str]) -> None:
        self._first = first
        self._files = [(os.path.abspath(path), Stamp(path)) for path in paths]
        self.name = first.name
        self.header = first.header
        self.positions = first.positions
        self.indexes = first.indexes
        self.conventions = first.conventions
        self.size = sum(map(os.path.getsize, paths))
        self.expected_rows = first.expected_rows * self.size / (first.size or 1)
        self.whole = False

    def sample(self, name: str) -> Sequence[str]:
        return self._first.sample(name)

    def chunks(self, again: bool, wanted: Wanted) -> Iterator[tuple[_JoinedChunk, int]]:
        step = chunks.step_for(self.size, len(self.header))
        bodies = []
        size = 0
        for path, stamp in self._files:
            with open(path, "rb") as file:
                text = file.read()
            stamp.check()
            bodies.append(self._body_of(text))
            size += len(text)
            if size >= step:
                yield self._joined(bodies), size
                bodies = []
                size = 0
        if bodies:
            yield self._joined(bodies), size

    def _body_of(self, text: bytes) -> bytes:
        """Return a file's rows."""
        layout = self._first.layout
        if not text.startswith(self._first.above_rows):
            raise IrregularFilesError
        body = text[len(self._first.above_rows) :].rstrip(b"\r\n")
        if not body:
            return b""
        for line in (body.partition(b"\n")[0], body.rpartition(b"\n")[2]):
            record = next(layout.dialect.records(line.decode(errors="replace")), None)
            if record is None or not layout.has_figures(record) or is_note(record):
                raise IrregularFilesError
        return body + b"\n"

    def _joined(self, bodies: Sequence[bytes]) -> _JoinedChunk:
        dialect = self._first.layout.dialect
        try:
            chunk = chunks.whole_records(b"".join(bodies), dialect, self.name, _FIRST_ROW_LINE, is_all=True)
        except DataError:
            raise IrregularFilesError from None
        starts = np.cumsum([0, *map(len, bodies)])
        first_rows = np.searchsorted(chunk.offsets, starts)
        if (chunk.offsets[first_rows] != starts).any():  # a stray quote has joined two files
            raise IrregularFilesError
        return _JoinedChunk(replace(chunk, last=False), np.append(chunk.lines, chunk.next_line)[first_rows])

    def parse(self, chunk: _JoinedChunk, wanted: Wanted) -> Parsed:
        if self._first.total_labels(chunk.chunk):
            raise IrregularFilesError
        parsed = self._first.parse(chunk.chunk, wanted)
        lines = parsed.block.lines
        first_lines = chunk.first_lines[np.searchsorted(chunk.first_lines, lines, side="right") - 1]
        return replace(parsed, block=replace(parsed.block, lines=lines - first_lines + _FIRST_ROW_LINE))
