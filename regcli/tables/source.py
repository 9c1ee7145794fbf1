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
_PATIENCE_SECONDS = 0.1
_DECOMPRESSORS = {".bz2": ("bz2", "BZ2Decompressor"), ".xz": ("lzma", "LZMADecompressor")}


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
        self._name, self._path = path, os.path.abspath(path)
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
        self._pipe, self.is_paused = pipe, False
        self._deadline: float | None = None

    def read(self, size: int) -> bytes:
        if self._deadline is not None and not self.is_paused:
            self.is_paused = not select.select(
                [self._pipe], [], [], max(self._deadline - time.monotonic(), 0)
            )[0]
        if self.is_paused:
            return b""
        data = self._pipe.read1(max(size, io.DEFAULT_BUFFER_SIZE))  # so that none stays in the buffer, unseen
        self._deadline = self._deadline or time.monotonic() + _PATIENCE_SECONDS
        return data

    def resume(self, is_idle: bool) -> None:
        """If the reader `is_idle`, with no row left to answer, the next read waits as long as it takes."""
        self._deadline = None if is_idle else time.monotonic() + _PATIENCE_SECONDS
        self.is_paused = False


class _Replay(io.RawIOBase):
    """Reads what a pipe has already given, then the rest of the pipe."""

    def __init__(self, pipe: IO[bytes] | SlowPipe, record: IO[bytes], recording: bool) -> None:
        self._pipe, self._record, self._recording = pipe, record, recording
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
    """Every stream of a bz2 or xz file. Python's own readers stop silently at a later one that is damaged."""

    def __init__(self, path: Path, new_decompressor: Callable[[], Any]) -> None:
        self._file, self._new, self._stream = path.open("rb"), new_decompressor, new_decompressor()
        self.close = self._file.close  # type: ignore[method-assign]

    def read(self, size: int = -1) -> bytes:
        while True:
            data = self._stream.unused_data if self._stream.eof else b""
            while self._stream.eof and not (data := data.lstrip(b"\0")):  # padding between streams
                if not (data := self._file.read(1 << 18)):
                    return b""
            if self._stream.eof:
                self._stream = self._new()
            elif self._stream.needs_input and not (data := self._file.read(1 << 18)):
                raise EOFError("it ends too soon")
            if text := self._stream.decompress(data, size):
                return bytes(text)


def _blanking(read: Read, ignored: Lines) -> Read:
    """Ignored lines become empty, so that the others keep their numbers."""
    line = 1

    def blanked(size: int) -> bytes:
        nonlocal line
        data = read(size) if line < ignored.end else b""
        while data.endswith(b"\r") and (more := read(1)):
            data += more
        lines = [
            (number, text) for number, text in enumerate(data.splitlines(True), line) if number < ignored.end
        ]
        line += len(data.splitlines()) - (not data.endswith((b"\r", b"\n")) and bool(data))
        kept = b"".join(
            text[len(text.rstrip(b"\r\n")) :] if number in ignored else text for number, text in lines
        )
        return kept or (blanked(size) if data else b"")

    return blanked


class Source:
    def __init__(self, path: str, options: ReadingOptions, content: bytes | None = None) -> None:
        """`path` may be "-". With `content`, it is only a name."""
        self.name = "standard input" if path == "-" else path
        self.encoding, self._ignored, self._content = options.encoding, options.ignore_lines, content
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
            self._record = tempfile.SpooledTemporaryFile(8 << 20)  # noqa: SIM115 - lives as long as the source
            weakref.finalize(self, self._record.close)
        else:
            self._stamp = Stamp(path)
            self.size = None if self._suffix in (*_DECOMPRESSORS, ".gz", ".zip") else os.stat(path).st_size

    def in_encoding(self, encoding: str) -> Source:
        """The same bytes, decoded in another way."""
        if encoding == self.encoding:
            return self
        other = copy.copy(self)
        other.encoding = encoding
        other._original = self  # a pipe's record is closed with the original
        return other

    @property
    def is_pipe(self) -> bool:
        return self._pipe is not None

    def allow_pauses(self) -> None:
        if (
            isinstance(self._pipe, io.BufferedReader) and os.name == "posix"
        ):  # elsewhere, pipes cannot be polled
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
            return _Replay(self._slow or self._pipe, self._record, again)
        if self._suffix == ".zip":
            import zipfile

            with zipfile.ZipFile(self._path) as archive:
                names = [
                    name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name
                ]
                if len(names) != 1:
                    raise DataError(
                        f"{self.name} holds {len(names)} files. Unzip it, and name the one to read."
                    )
                return archive.open(names[0])
        if self._suffix in _DECOMPRESSORS:
            module, name = _DECOMPRESSORS[self._suffix]
            return _Streams(self._path, getattr(import_module(module), name))
        return (import_module("gzip").open if self._suffix == ".gz" else open)(self._path, "rb")

    @contextmanager
    def open(self, again: bool = True) -> Iterator[Read]:
        """A function that reads about so many bytes. Unless it is to be read `again`, a pipe is not saved."""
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
                return decoder.decode(data, final=not data and not self.is_paused).encode() or (
                    read(size) if data else b""
                )

        with stream:
            yield _blanking(read, self._ignored) if self._ignored and self._ignored.own else read

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except UnicodeError:
            raise encoding_error(self.name, self.encoding) from None
        except Exception as error:  # each decompressor has errors of its own
            if isinstance(error, DataError | MemoryError) or getattr(error, "errno", None):
                raise
            raise DataError(f"{self.name} is damaged, or is not a {self._suffix} file: {error}") from None
