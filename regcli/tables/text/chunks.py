"""A stream of bytes cut into runs of whole records."""

import codecs
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np

from regcli.core import limits
from regcli.core.errors import DataError, row_error
from regcli.numerics.arrays import Array
from regcli.numerics.parallel import WORKERS
from regcli.tables import arrow
from regcli.tables.arrow import ArrowArray
from regcli.tables.source import Read, Source, encoding_error
from regcli.tables.text.dialect import Dialect, Record, positions_of

BLOCK_BYTES = min(4 << 20, (12 << 20) // WORKERS)
_BYTES_FOR_A_COLUMN = 384 << 10
"""A narrow table has many rows in a chunk, and each takes memory of its own."""
TAIL_BYTES = 1 << 13
"""The last chunk is at least this long, so that it holds any footer whole."""


@dataclass(frozen=True)
class Chunk:
    """Some whole records, each with its line end."""

    data: bytes
    offsets: Array
    """Where each record starts in `data`, and then where the last one ends."""
    lines: Array
    """The number of each record's first line."""
    next_line: int
    multiline: Array
    """The numbers of the first lines of those records that have several."""
    last: bool = False
    skipped: dict[str, int] = field(default_factory=dict)
    """The number of lines that were left out before parsing, by their kind."""

    def __len__(self) -> int:
        return len(self.lines)

    def text(self, row: int) -> bytes:
        return self.data[self.offsets[row] : self.offsets[row + 1]]

    def texts(self) -> ArrowArray:
        return arrow.from_bytes(self.data, self.offsets)

    def record(self, row: int, dialect: Dialect) -> Record:
        cells = next(dialect.records(self.text(row).decode(errors="replace"))).cells
        return Record(int(self.lines[row]) - 1, cells)

    def take(self, mask: Array) -> Chunk:
        """Return the records that a mask picks."""
        if mask.all():
            return self
        data, offsets = arrow.bytes_of(self.texts().filter(arrow.from_numpy(mask)))
        return replace(self, data=data.tobytes(), offsets=offsets, lines=self.lines[mask])

    def head(self, count: int) -> Chunk:
        offsets = self.offsets[: count + 1]
        return replace(self, data=self.data[: offsets[-1]], offsets=offsets, lines=self.lines[:count])

    def with_texts(self, new_texts: dict[int, bytes]) -> Chunk:
        """Return the chunk with some of its records rewritten."""
        parts = []
        lengths = np.diff(self.offsets)
        position = 0
        for row, text in sorted(new_texts.items()):
            parts += [self.data[position : self.offsets[row]], text]
            position = self.offsets[row + 1]
            lengths[row] = len(text)
        data = b"".join([*parts, self.data[position:]])
        return replace(self, data=data, offsets=np.append(0, lengths.cumsum()))


def _line_ends(data: bytes) -> Array:
    """Return the positions of the bytes that end a line, by any convention."""
    codes = np.frombuffer(data, np.uint8)
    ends = positions_of("\n", codes)
    if b"\r" not in data:
        return ends
    returns = positions_of("\r", codes)
    lone_returns = returns[codes.take(returns + 1, mode="clip") != ord("\n")]
    return np.sort(np.append(ends, lone_returns)) if len(lone_returns) else ends


def whole_records(data: bytes, dialect: Dialect, source: str, first_line: int, is_all: bool) -> Chunk:
    """Return the whole records at the start of some text. If it `is_all` there is, every quote must close."""
    line_ends = _line_ends(data)
    quotes = dialect.quotes(data)
    is_in_a_cell = quotes.enclose(line_ends)
    stray = dialect.swallowing_quote(data, quotes, line_ends[is_in_a_cell])
    is_left_open = len(quotes.edges) % 2 == 1
    if stray is None and is_left_open and (is_all or len(data) - quotes.edges[-1] > limits.LINE_BYTES):
        stray = quotes.edges[-1]
    if stray is not None:
        line = first_line + int(np.searchsorted(line_ends, stray))
        raise row_error(source, line, "a cell opens with a quote that never closes. Close or remove it.")

    last_lines = np.flatnonzero(~is_in_a_cell)
    may_await_line_feed = (
        not is_all and dialect.newline == b"\n" and data.endswith(b"\r") and not is_left_open
    )
    if may_await_line_feed:
        last_lines = last_lines[:-1]
    offsets = np.append(0, line_ends[last_lines] + 1)
    lines = first_line + np.append(0, last_lines + 1)
    if len(data) - offsets[-1] > limits.LINE_BYTES:
        raise too_long(source, int(lines[-1]))
    return Chunk(
        data[: offsets[-1]], offsets, lines[:-1], int(lines[-1]), lines[:-1][np.diff(lines) > 1], is_all
    )


def offset_of_line(data: bytes, line: int) -> int:
    """Return the number of bytes in the first so many lines."""
    ends = islice(re.finditer(rb"\r\n|\r|\n|\Z", data), line)
    return max((end.end() for end in ends), default=0)


def decode(data: bytes, source: str, first_line: int, final: bool = True) -> str:
    """Decode UTF-8, with an error that names the line at fault."""
    try:
        return codecs.getincrementaldecoder("utf-8")().decode(data, final)
    except UnicodeDecodeError as error:
        line = first_line + len((data[: error.start] + b".").splitlines()) - 1
        raise encoding_error(f"{source}, line {line}", "UTF-8") from None


def too_long(source: str, line: int) -> DataError:
    return row_error(
        source, line, f"a row may be {limits.LINE_BYTES >> 20} MB long at most. Is this a table?"
    )


def read_fully(read: Read, size: int) -> bytes:
    """Read `size` bytes, or fewer only at the end of the stream. Transcoding may give a few more."""
    parts = []
    while size > 0 and (more := read(size)):
        parts.append(more)
        size -= len(more)
    return b"".join(parts)


def step_for(size: int | None, width: int) -> int:
    """Return the bytes to a chunk, for an input of `size` bytes and `width` columns.

    Wide tables get larger chunks, as each column has a fixed cost. A known size is shared out evenly.
    """
    blocks = min(4, 1 + width // 400) + min(12, width // 5000)
    largest = min(BLOCK_BYTES * blocks, _BYTES_FOR_A_COLUMN * max(width, 4))
    if size is None:
        return largest
    chunks_per_worker = max(1, math.ceil(size / (WORKERS * largest)))
    even_share = size // (WORKERS * chunks_per_worker) + 1024
    return min(largest, max(1 << 20, even_share))


def cut(
    read: Read, skip: int, first_line: int, dialect: Dialect, source: Source, step: int
) -> Iterator[Chunk | None]:
    """Skip some bytes, then yield chunks of about `step` bytes; and None before waiting for a slow pipe."""
    # Freeing a large buffer tells glibc to reuse ones below that size, rather than map fresh pages each time.
    np.empty(31 << 20, np.uint8)
    carried = read_fully(read, skip)[skip:]
    source.resume(is_idle=False)
    is_last = False
    while not is_last:
        body = read_fully(read, max(step, len(carried) - 2 * TAIL_BYTES))
        ahead = read_fully(read, 2 * TAIL_BYTES)
        is_last = len(ahead) < 2 * TAIL_BYTES and not source.is_paused
        # Running on to the next line end usually completes a record, so the chunk need not be copied again.
        to_line_end = ahead.find(dialect.newline, 0, TAIL_BYTES) + 1
        taken = len(ahead) if is_last or source.is_paused else to_line_end
        data = b"".join([carried, body, ahead[:taken]])
        del body
        if is_last and data and not data.endswith((b"\r", b"\n")):
            data += dialect.newline
        chunk = whole_records(data, dialect, source.name, first_line, is_all=is_last)
        carried = data[len(chunk.data) :] + ahead[taken:]
        del data
        if len(chunk) or is_last:
            yield chunk
            first_line = chunk.next_line
        if source.is_paused:
            yield None
        source.resume(is_idle=source.is_paused)
