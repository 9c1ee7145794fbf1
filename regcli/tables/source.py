"""A file or a pipe as UTF-8 bytes that can be read from the start more than once."""

import codecs
import copy
import io
import os
import select
import stat
import sys
import tempfile
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import IO, Any

from regcli.core.errors import DataError, UsageError
from regcli.core.options.groups import ReadingOptions
from regcli.core.options.values import Lines

Read = Callable[[int], bytes]
"""A function that reads about so many bytes, and none at the end."""
_PATIENCE_SECONDS = 0.1
_COMPRESSED_READ_BYTES = 1 << 18
_PIPE_BYTES_IN_MEMORY = 8 << 20
_DECOMPRESSORS = {
    ".bz2": ("bz2", "BZ2Decompressor"),
    ".xz": ("lzma", "LZMADecompressor"),
    ".zst": ("compression.zstd", "ZstdDecompressor"),
}
COMPRESSED = (*_DECOMPRESSORS, ".gz", ".zip")


def encoding_error(where: str, encoding: str) -> DataError:
    return DataError(
        f"{where}: this is not {encoding} text. Name its encoding with --encoding, such as cp1252 or utf-16, "
        "or save it as UTF-8. A compressed or Excel file needs its usual suffix."
    )


def standard_input() -> IO[bytes]:
    if sys.stdin is None or sys.stdin.isatty():
        raise UsageError("No data was given. Name a file, or pipe one in. --help has examples.")
    return sys.stdin.buffer


class Stamp:
    """A file as it was when first seen. Passes over a file that changes would mix its versions."""

    def __init__(self, path: str) -> None:
        self._name = path
        self._path = os.path.abspath(path)
        self._first = self._now()

    def _now(self) -> tuple[int, int]:
        status = os.stat(self._path)
        return status.st_size, status.st_mtime_ns

    def check(self) -> None:
        if self._now() != self._first:
            raise DataError(
                f"{self._name} changed while it was being read. Copy it, or pipe it in, and try again."
            )


class SlowPipe:
    """A pipe that, when it keeps its reader waiting, gives what it has and then nothing until resumed."""

    def __init__(self, pipe: io.BufferedReader) -> None:
        self._pipe = pipe
        self.is_paused = False
        self._deadline: float | None = None

    def read(self, size: int) -> bytes:
        if self._deadline is not None and not self.is_paused:
            seconds_left = max(self._deadline - time.monotonic(), 0)
            readable, _, _ = select.select([self._pipe], [], [], seconds_left)
            self.is_paused = not readable
        if self.is_paused:
            return b""
        data = self._pipe.read1(max(size, io.DEFAULT_BUFFER_SIZE))  # so that none stays in the buffer, unseen
        if self._deadline is None:
            self._deadline = time.monotonic() + _PATIENCE_SECONDS
        return data

    def resume(self, is_idle: bool) -> None:
        """If the reader `is_idle`, with no row left to answer, the next read waits as long as it takes."""
        self._deadline = None if is_idle else time.monotonic() + _PATIENCE_SECONDS
        self.is_paused = False


class _Replay(io.RawIOBase):
    """Reads what a pipe has already given, then the rest of the pipe."""

    def __init__(self, pipe: IO[bytes] | SlowPipe, record: IO[bytes], recording: bool) -> None:
        self._pipe = pipe
        self._record = record
        self._recording = recording
        self._position = 0

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        self._record.seek(self._position)
        data = self._record.read(size)
        if not data:
            data = self._pipe.read(size)
            if self._recording:
                self._record.write(data)
        self._position += len(data)
        return data


class _Streams(io.RawIOBase):
    """Every stream of a compressed file. Python's own readers stop silently at a damaged later one."""

    def __init__(self, path: Path, new_decompressor: Callable[[], Any]) -> None:
        self._file = path.open("rb")
        self._new_decompressor = new_decompressor
        self._stream = new_decompressor()
        self.close = self._file.close  # type: ignore[method-assign]

    def read(self, size: int = -1) -> bytes:
        while True:
            compressed = b""
            if self._stream.eof:
                compressed = self._start_of_next_stream()
                if not compressed:
                    return b""
                self._stream = self._new_decompressor()
            elif self._stream.needs_input:
                compressed = self._file.read(_COMPRESSED_READ_BYTES)
                if not compressed:
                    raise EOFError("it ends too soon")
            text = self._stream.decompress(compressed, size)
            if text:
                return bytes(text)

    def _start_of_next_stream(self) -> bytes:
        """Skip the padding between two streams. Return what follows, which at the file's end is nothing."""
        compressed: bytes = self._stream.unused_data.lstrip(b"\0")
        while not compressed:
            more = self._file.read(_COMPRESSED_READ_BYTES)
            if not more:
                break
            compressed = more.lstrip(b"\0")
        return compressed


class _Blanking:
    """Reads with the ignored lines made empty, so that the others keep their numbers."""

    def __init__(self, read: Read, ignored: Lines) -> None:
        self._read = read
        self._ignored = ignored
        self._line = 1

    def read(self, size: int) -> bytes:
        while self._line < self._ignored.end:
            data = self._read_whole_line_ends(size)
            if not data:
                break
            kept = self._blanked(data)
            if kept:
                return kept
        return b""

    def _read_whole_line_ends(self, size: int) -> bytes:
        """Read on after a carriage return, since a line feed may belong to it."""
        data = self._read(size)
        while data.endswith(b"\r") and (more := self._read(1)):
            data += more
        return data

    def _blanked(self, data: bytes) -> bytes:
        lines = data.splitlines(keepends=True)
        kept = []
        for number, text in enumerate(lines, self._line):
            if number >= self._ignored.end:
                break
            if number in self._ignored:
                line_end = text[len(text.rstrip(b"\r\n")) :]
                kept.append(line_end)
            else:
                kept.append(text)
        ends_a_line = data.endswith((b"\r", b"\n"))
        self._line += len(lines) if ends_a_line else len(lines) - 1
        return b"".join(kept)


class Source:
    def __init__(self, path: str, options: ReadingOptions, content: bytes | None = None) -> None:
        """`path` may be "-", for standard input. With `content`, it is only a name."""
        self.name = "standard input" if path == "-" else path
        self.encoding = options.encoding
        self._ignored = options.ignore_lines
        self._content = content
        self._path = Path(path).absolute()
        self._suffix = self._path.suffix.lower()
        self._pipe: IO[bytes] | None = None
        self._slow: SlowPipe | None = None
        self._stamp: Stamp | None = None
        self._original: Source | None = None
        self.size = None if content is None else len(content)
        if content is not None:
            return
        if path == "-" or not stat.S_ISREG(os.stat(path).st_mode):
            self._pipe = standard_input() if path == "-" else open(path, "rb")  # noqa: SIM115
            self._record = tempfile.SpooledTemporaryFile(_PIPE_BYTES_IN_MEMORY)  # noqa: SIM115
            weakref.finalize(self, self._record.close)  # it lives as long as the source
        else:
            self._stamp = Stamp(path)
            self.size = None if self._suffix in COMPRESSED else os.stat(path).st_size

    def in_encoding(self, encoding: str) -> Source:
        """Return a source of the same bytes, decoded in another way."""
        if encoding == self.encoding:
            return self
        other = copy.copy(self)
        other.encoding = encoding
        other._original = self  # a pipe's record is closed with the original
        return other

    @property
    def is_pipe(self) -> bool:
        return self._pipe is not None

    @property
    def is_as_stored(self) -> bool:
        """Whether reading gives just the file's bytes: none is decompressed, decoded or blanked."""
        is_utf8 = codecs.lookup(self.encoding).name == "utf-8"
        has_ignored_lines = bool(self._ignored and self._ignored.ranges)
        return self._stamp is not None and self.size is not None and is_utf8 and not has_ignored_lines

    def first_bytes(self, count: int) -> bytes:
        """Peek at the start, undecoded."""
        with self._open(again=True) as stream:
            return bytes(stream.read(count))

    def allow_pauses(self) -> None:
        """Let a slow pipe give what it has, rather than keep its reader waiting."""
        can_poll_pipes = os.name == "posix"
        if can_poll_pipes and isinstance(self._pipe, io.BufferedReader):
            self._slow = SlowPipe(self._pipe)

    @property
    def is_paused(self) -> bool:
        """Whether the last empty read meant only that a slow pipe has nothing yet."""
        return self._slow is not None and self._slow.is_paused

    def resume(self, is_idle: bool) -> None:
        if self._slow:
            self._slow.resume(is_idle)

    def _open(self, again: bool) -> Any:
        if self._content is not None:
            return io.BytesIO(self._content)
        if self._pipe is not None:
            return _Replay(self._slow or self._pipe, self._record, recording=again)
        if self._suffix == ".zip":
            return self._open_zipped()
        if self._suffix == ".gz":
            import gzip

            return gzip.open(self._path, "rb")
        if self._suffix in _DECOMPRESSORS:
            module, name = _DECOMPRESSORS[self._suffix]
            return _Streams(self._path, getattr(import_module(module), name))
        return open(self._path, "rb")

    def _open_zipped(self) -> IO[bytes]:
        import zipfile

        with zipfile.ZipFile(self._path) as archive:
            names = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
            if len(names) != 1:
                raise DataError(f"{self.name} holds {len(names)} files. Unzip it, and name the one to read.")
            return archive.open(names[0])

    @contextmanager
    def open(self, again: bool = True) -> Iterator[Read]:
        """Start reading from the first byte. Unless it is to be read `again`, a pipe is not saved."""
        with self._explained():
            stream = self._open(again)
        decoder = codecs.getincrementaldecoder(self.encoding)()
        transcode = codecs.lookup(self.encoding).name != "utf-8"

        def read(size: int) -> bytes:
            with self._explained():
                data: bytes = stream.read(size)
                if self._stamp:
                    self._stamp.check()
                if not transcode:
                    return data
                text = decoder.decode(data, final=not data and not self.is_paused)
                if data and not text:  # only part of a character has come, and that must not seem the end
                    return read(size)
                return text.encode()

        with stream:
            yield _Blanking(read, self._ignored).read if self._ignored and self._ignored.own else read

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """Turn the errors of decoding and decompressing into ones that name the file."""
        try:
            yield
        except UnicodeError:
            raise encoding_error(self.name, self.encoding) from None
        except Exception as error:  # each decompressor has errors of its own
            if isinstance(error, DataError | MemoryError) or getattr(error, "errno", None):
                raise
            raise DataError(f"{self.name} is damaged, or is not a {self._suffix} file: {error}") from None
