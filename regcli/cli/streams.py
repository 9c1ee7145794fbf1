"""Standard output and standard error."""

import codecs
import io
import os
import re
import shutil
import sys
import textwrap
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from regcli.core import progress
from regcli.core.errors import DataError
from regcli.core.report import Notice
from regcli.core.text import printable

_SPELT = {
    "λ": "lambda",
    "β": "b",
    "ρ": "rho",
    "τ": "tau",
    "γ": "gamma",
    "α": "a",
    "²": "2",
    "₁": "_1",
    "−": "-",
    "ȳ": "mean(y)",
    "θ": "theta",
    "→": "->",
    "…": "~",
    "±": "+-",
}
_DRAWN = {"─": "-", "│": "|", "‖": "||"} | dict.fromkeys("┌┐└┘├┤┬┴┼", "+")
_DRAWN |= dict(zip("▁▂▃▄▅▆▇█▏▎▍▌▋▊▉", "..::++##...::##", strict=True))


def _in_ascii(error: UnicodeError) -> tuple[str, int]:
    """Return ASCII stand-ins for characters that a stream cannot encode, and the place to go on from."""
    assert isinstance(error, UnicodeEncodeError)
    stand_ins = _SPELT | _DRAWN
    spellings = [
        stand_ins.get(character) or character.encode("ascii", "backslashreplace").decode()
        for character in error.object[error.start : error.end]
    ]
    return "".join(spellings), error.end


def prepare() -> None:
    """Make both streams safe to write any text to, and show progress on a terminal."""
    codecs.register_error("regcli", _in_ascii)
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # closed by the shell
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="regcli")
    if sys.stderr.isatty():
        from regcli.reports.render.progress_bar import ProgressBar

        progress.display = ProgressBar(sys.stderr)


def has_input() -> bool:
    """Tell whether anything is piped in."""
    if sys.stdin is None or sys.stdin.isatty():
        return False
    stream = sys.stdin.buffer
    return isinstance(stream, io.BufferedReader) and bool(stream.peek(1))


def stop_progress() -> None:
    close = getattr(progress.display, "close", None)
    if close:
        close()
    progress.display = None


def tell(kind: str, message: str) -> None:
    """Write a note or an error to standard error."""
    stop_progress()
    text = f"{kind}: {printable(message)}"
    if sys.stderr.isatty():
        width = max(shutil.get_terminal_size().columns, 20)
        text = textwrap.fill(
            text, width, subsequent_indent="  ", break_on_hyphens=False, break_long_words=False
        )
    with suppress(BrokenPipeError):  # the exit code must still tell success from failure
        print(text, file=sys.stderr)


def notify(notices: Iterable[Notice]) -> None:
    for notice in notices:
        tell("note", notice.message)


@contextmanager
def writing() -> Iterator[None]:
    """Guard writes to standard output, whose failures must not pass for those of a temporary file."""
    try:
        yield
        sys.stdout.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        raise DataError(f"Could not write to standard output: {error.strerror}. Send it elsewhere.") from None


def write_data(data: bytes) -> None:
    """Write UTF-8 text as it is to a file or a pipe, and with control characters spelt out to a terminal."""
    with writing():
        if sys.stdout.isatty():
            sys.stdout.write(re.sub(r"[^\n\t]+", lambda run: printable(run[0]), data.decode()))
        else:
            sys.stdout.buffer.write(data)


def write_stream(parts: Iterable[bytes]) -> None:
    if sys.stdout.isatty():  # the rows themselves show the progress
        stop_progress()
    for part in parts:
        write_data(part)
