"""The errors that users see. Each message names the cause and the way out."""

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


def import_extra(module: str, extra: str, purpose: str) -> Any:
    """Import an optional library, or say which extra brings it."""
    try:
        return import_module(module)
    except ImportError:
        raise DataError(
            f"{purpose} needs the '{extra}' extra. In regcli's folder, run: pip install '.[{extra}]'"
        ) from None
