"""A stream of bytes cut into runs of whole records."""

import codecs
import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from regcli.core import limits
from regcli.core.errors import DataError, row_error
from regcli.numerics.arrays import Array
from regcli.numerics.parallel import WORKERS
from regcli.tables.source import Read, Source, encoding_error
from regcli.tables.text.dialect import Dialect

BLOCK_BYTES = min(6 << 20, (12 << 20) // WORKERS)
_BYTES_FOR_A_COLUMN = 384 << 10
"""A narrow table has many rows in a chunk, and each takes memory of its own."""
TAIL_BYTES = 1 << 13
"""The last chunk is at least this long, so that it holds any footer whole."""


@dataclass(frozen=True)
class Chunk:
    data: bytes
    first_line: int
    line_count: int
    last: bool = False
    skipped: dict[str, int] = field(default_factory=dict)
    """The number of lines that were left out before parsing, by their kind."""


def line_ends(data: bytes) -> Array:
    """Mark the bytes that end a line, by any convention.

    numpy is faster than bytes.count, and lets other threads run.
    """
    codes = np.frombuffer(data, np.uint8)
    ends = codes == ord("\n")
    if b"\r" in data:
        precedes_line_feed = np.append(ends[1:], False)
        ends |= (codes == ord("\r")) & ~precedes_line_feed
    return np.asarray(ends)


def offset_of_line(data: bytes, line: int) -> int:
    """Return the number of bytes in the first so many lines."""
    return sum(map(len, data.splitlines(keepends=True)[:line]))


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


def check_quotes(data: bytes, dialect: Dialect, source: str, first_line: int) -> None:
    """Refuse text in which a quoted cell never closes."""
    opening = dialect.balanced_length(data, len(data))
    if opening < len(data):
        line = first_line + data.count(dialect.newline, 0, opening)
        raise row_error(source, line, "a cell opens with a quote that never closes. Close or remove it.")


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
        if is_last and data and not data.endswith(dialect.newline):
            data = data.removesuffix(b"\r") + dialect.newline
        end = _end_of_records(data, is_last, dialect, source.name, first_line)
        carried = data[end:] + ahead[taken:]
        data = data[:end]
        if data or is_last:
            line_count = int(np.count_nonzero(line_ends(data)))
            yield Chunk(data, first_line, line_count, is_last)
            first_line += line_count
        if source.is_paused:
            yield None
        source.resume(is_idle=source.is_paused)


def _end_of_records(data: bytes, is_last: bool, dialect: Dialect, source: str, first_line: int) -> int:
    """Return where the whole records end. What follows them must be able to become one."""
    if is_last:
        check_quotes(data, dialect, source, first_line)
        return len(data)
    end = dialect.last_record_end(data, len(data))
    if len(data) - end > limits.LINE_BYTES:
        check_quotes(data, dialect, source, first_line)
        raise too_long(source, first_line + data.count(dialect.newline, 0, end))
    return end
