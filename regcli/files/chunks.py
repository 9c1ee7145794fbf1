"""A stream of bytes cut into runs of whole records."""

import codecs
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from regcli.compute.parallel import WORKERS
from regcli.core import limits
from regcli.core.errors import DataError, row_error
from regcli.files.dialect import Dialect
from regcli.files.source import Read, encoding_error

BLOCK_BYTES = max(2 << 20, min(12 << 20, (24 << 20) // WORKERS))
TAIL_BYTES = 1 << 13
"""The last chunk is at least this long, so that it holds any footer whole."""


@dataclass(frozen=True)
class Chunk:
    data: bytes
    first_line: int
    line_count: int
    last: bool = False
    skipped: dict[str, int] = field(default_factory=dict)


def count_lines(data: bytes, newline: bytes) -> int:
    # numpy is faster than bytes.count, and lets other threads run.
    codes = np.frombuffer(data, np.uint8)
    return sum(
        int(np.count_nonzero(codes[i : i + (1 << 19)] == newline[0])) for i in range(0, len(data), 1 << 19)
    )


def offset_of_line(data: bytes, line: int) -> int:
    return sum(map(len, data.splitlines(keepends=True)[:line]))


def decode(data: bytes, source: str, first_line: int, final: bool = True) -> str:
    try:
        return codecs.getincrementaldecoder("utf-8")().decode(data, final)
    except UnicodeDecodeError as error:
        line = first_line + len((data[: error.start] + b".").splitlines()) - 1
        raise encoding_error(f"{source}, line {line}", "UTF-8") from None


def too_long(source: str, line: int) -> DataError:
    return row_error(
        source, line, f"a row may be {limits.LINE_BYTES >> 20} MB long at most. Is this a table?"
    )


def cut(
    read: Read, skip: int, first_line: int, dialect: Dialect, source: str, size: int | None
) -> Iterator[Chunk]:
    """Skip some bytes, then yield chunks. `size` is the stream's, if known, for sharing it evenly."""
    step = BLOCK_BYTES
    if size is not None:
        rounds = -(-size // (WORKERS * BLOCK_BYTES))
        step = min(BLOCK_BYTES, max(1 << 20, size // (WORKERS * max(rounds, 1)) + 1024))
    rest = b""
    while len(rest) < skip and (more := read(skip - len(rest))):
        rest += more
    rest, ahead = rest[skip:], True
    while ahead:
        more = read(max(step, len(rest) - TAIL_BYTES))
        # A short look ahead tells the last chunk, and keeps a footer from being cut in two.
        following = read(TAIL_BYTES) if more else b""
        ahead = len(following) >= TAIL_BYTES or bool(
            following and (following := following + read(TAIL_BYTES))
        )
        data = rest + more
        del more
        if not ahead:
            data += b"" if data.endswith((b"\n", b"\r")) or not data else dialect.newline
            end = dialect.balanced_length(data, len(data))
        else:
            end = dialect.last_record_end(data, len(data) + min(0, len(following) - TAIL_BYTES))
        if end < len(data) and (not ahead or len(data) - end > limits.LINE_BYTES):
            opening = dialect.balanced_length(data, len(data))
            line = first_line + data.count(dialect.newline, 0, min(opening, end) if ahead else opening)
            if opening == len(data):
                raise too_long(source, line)
            raise row_error(
                source, line, "a cell opens with a quote that it never closes. Close or remove it."
            )
        data, rest = data[:end], data[end:] + following
        if data or not ahead:
            lines = count_lines(data, dialect.newline)
            yield Chunk(data, first_line, lines, last=not ahead)
            first_line += lines
