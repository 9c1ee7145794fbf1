"""Writing a file so that a failure leaves the old one as it was."""

import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import IO

from regcli.core.errors import DataError, UsageError

_unfinished: set[str] = set()


def check_destination(
    path: str, inputs: Iterable[str], kind: str, is_kind: Callable[[IO[bytes]], bool]
) -> None:
    """Refuse, before any work is done, a path that cannot be written or whose content would be lost.

    A file is replaced only if it is empty, or is of the `kind` that will be written, as `is_kind` tells.
    """
    if os.path.isdir(path) or not os.path.isdir(os.path.dirname(os.path.realpath(path))):
        raise UsageError(f"Cannot write {path}: name a file in a folder that exists.")
    if not os.path.isfile(path):
        return
    for source in inputs:
        with suppress(OSError):
            source_status = os.fstat(0) if source == "-" else os.stat(source)
            if os.path.samestat(os.stat(path), source_status):
                raise UsageError(f"{path} is an input, and would be overwritten. Choose another name.")
    try:
        with open(path, "rb") as file:
            is_replaceable = not file.peek(1) or is_kind(file)
    except OSError as error:
        raise UsageError(f"Cannot tell what {path} holds: {error.strerror}. Choose another name.") from None
    if not is_replaceable:
        raise UsageError(
            f"{path} exists and is not {kind}, so it was left as it is. Choose another name, or delete it."
        )


@contextmanager
def replacing(path: str) -> Iterator[IO[bytes]]:
    """Yield a temporary file that takes the place of `path` once it is completely written."""
    if os.path.exists(path) and not os.path.isfile(path):  # a device or a pipe must not be replaced
        with open(path, "wb") as stream:
            yield stream
        return
    target = os.path.realpath(path)
    temporary = os.path.join(os.path.dirname(target), f".regcli-{os.urandom(6).hex()}.tmp")
    _unfinished.add(temporary)
    try:
        with open(temporary, "xb") as file:
            with suppress(FileNotFoundError):
                shutil.copymode(target, temporary)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, target)
    except OSError as error:
        raise DataError(f"Could not write {path}: {error.strerror}. Nothing was changed.") from None
    finally:
        with suppress(OSError):
            os.unlink(temporary)
        _unfinished.remove(temporary)


def remove_unfinished() -> None:
    """Delete the temporary files, for a program that ends without unwinding."""
    for temporary in list(_unfinished):
        with suppress(OSError):
            os.unlink(temporary)
