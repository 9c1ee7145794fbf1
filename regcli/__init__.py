"""Regression on files, frames and arrays. Names load on first use, so that the command starts fast."""

from importlib import import_module
from typing import TYPE_CHECKING

from regcli.core.errors import DataError, RegcliError, UsageError

if TYPE_CHECKING:
    from regcli.commands.corr import corr
    from regcli.commands.cv import cv
    from regcli.commands.describe import describe
    from regcli.commands.fit import fit
    from regcli.commands.model import Model, Result, load
    from regcli.commands.poly_sweep import poly_sweep
    from regcli.commands.select import select

__version__ = "0.2.0"
__all__ = [
    "DataError",
    "Model",
    "RegcliError",
    "Result",
    "UsageError",
    "corr",
    "cv",
    "describe",
    "fit",
    "load",
    "poly_sweep",
    "select",
]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'regcli' has no attribute {name!r}")
    # Each command has a module of its own name.
    module = "model" if name in ("Model", "Result", "load") else name
    return getattr(import_module(f"regcli.commands.{module}"), name)
