"""What cv, corr, poly_sweep and select return."""

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import pandas as pd

from regcli.core.errors import UsageError
from regcli.core.report import Json, Notice, Report, Table

if TYPE_CHECKING:
    from regcli.commands.model import Model

F = TypeVar("F", bound=Callable[..., Any])


def quiet(function: F) -> F:
    """Overflow and 0/0 become null figures or clear errors, so numpy need not warn of them."""
    return np.errstate(all="ignore")(function)


def plain(value: Any) -> Any:
    """As strict JSON values: null in place of NaN and infinity."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, np.ndarray | np.generic):
        finite = np.isfinite(value)
        return (value if finite.all() else np.where(finite, value, np.array(None))).tolist()
    if isinstance(value, Notice):
        return asdict(value)
    return None if isinstance(value, float) and not math.isfinite(value) else value


def frame_of(table: Table) -> pd.DataFrame:
    return pd.DataFrame(
        [[np.nan if cell is None else cell for cell in row] for row in table.rows],
        columns=list(table.columns),
    )


class Reported:
    report: Report

    def to_dict(self) -> Json:
        """The fields that `--json` prints."""
        return self.report.fields

    @property
    def table(self) -> pd.DataFrame:
        """The main table, as `--format csv` prints it."""
        return frame_of(self.report.table)

    @property
    def notices(self) -> Sequence[Notice]:
        return self.report.notices

    def __getitem__(self, field: str) -> Any:
        return self.report.fields[field]


class Result(Reported):
    def __init__(self, report: Report, refit: "Callable[[], Model] | None" = None) -> None:
        self.report, self._refit = report, refit

    @cached_property
    def model(self) -> "Model":
        """The winner, fitted to all the rows."""
        if self._refit is None:
            raise UsageError("This result has no model. fit, cv, poly_sweep and select make one.")
        return quiet(self._refit)()

    def __repr__(self) -> str:
        return repr(self.table)
