"""The errors that users see. Each message names the cause and the way out."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any


class RegcliError(Exception):
    """Any failure that regcli can explain."""

    exit_code = 1


class UsageError(RegcliError):
    """A wrong call: a bad option, formula or column name."""

    exit_code = 2


class DataError(RegcliError):
    """The data, a model file or the fit failed."""


def row_error(source: str, line: int, problem: str) -> DataError:
    return DataError(f"{source}, line {line}: {problem}")


@contextmanager
def ending_errors_with(advice: str) -> Iterator[None]:
    """Add some advice, if there is any, to the message of whatever error is raised."""
    try:
        yield
    except RegcliError as error:
        if not advice or advice in str(error):
            raise
        kind = UsageError if isinstance(error, UsageError) else DataError
        raise kind(f"{error} {advice}") from None


def import_extra(module: str, extra: str, purpose: str) -> Any:
    """Import an optional library, or say which extra brings it."""
    try:
        return import_module(module)
    except ImportError:
        raise DataError(
            f"{purpose} needs the '{extra}' extra. In regcli's folder, run: pip install '.[{extra}]'"
        ) from None
