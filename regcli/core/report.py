"""A command's result as plain values. Every output format renders the same report."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from regcli.core.plot import Plot

Json = dict[str, Any]
Expression = list[Any]
"""Arithmetic as plain data, such as ["log", ["column", "price"]]. It is walked, and never executed."""


def is_blank(cell: object) -> bool:
    """Tell whether a table's cell stands for a figure that cannot be given."""
    return cell is None or (isinstance(cell, float) and not math.isfinite(cell))


# A heading's type says how the figures under it are shown, so that a user's column named "p" is plain.
class PValue(str):
    """A heading whose figures are shown to four decimals, or by their order of magnitude."""


class Estimate(str):
    """A heading whose figures are shown to six digits."""


class Ranked(str):
    """A heading whose figures are shown to five digits, since neighbours in a ranking often differ late."""


class Share(str):
    """A heading whose figures are shown to four decimals."""


class Ratio(str):
    """A heading whose figures are shown to enough digits to differ from 1."""


class Figures(str):
    """A heading whose figures are already written out, and are only set to the right."""


@dataclass(frozen=True)
class Marked:
    """A table's cell of figures between marks, such as (0.52) or 1.3**."""

    figures: Sequence[float]
    before: str = ""
    after: str = ""


def metric_heading(metric: str, label: str = "") -> str:
    kind = Share if metric in ("r2", "adj_r2", "accuracy", "auc") else Ranked
    return kind(label or metric)


@dataclass(frozen=True)
class Notice:
    code: str
    message: str


@dataclass(frozen=True)
class Text:
    text: str
    style: Literal["plain", "title", "result", "code"] = "plain"


@dataclass(frozen=True)
class Facts:
    """Labelled figures."""

    title: str
    groups: Sequence[Mapping[str, object]]
    """The figures by their labels. Those of a group belong together, and share a line."""

    @property
    def pairs(self) -> list[tuple[str, object]]:
        return [pair for group in self.groups for pair in group.items()]


@dataclass(frozen=True)
class Table:
    columns: Sequence[str]
    rows: Sequence[Sequence[object]]
    title: str = ""
    optional: Sequence[Sequence[str]] = ()
    """Groups of columns to leave out, in this order, when the terminal is too narrow."""
    highlight: int | None = None
    decimals: int | None = None
    heat: Sequence[Sequence[float]] | None = None
    """For each cell after the first column, a strength from -1 to 1 to shade it by."""
    rules: Sequence[int] = ()
    """The rows that have a line above them."""
    gap: int = 2
    """The number of spaces between columns, in a terminal."""

    @classmethod
    def of(cls, records: Sequence[Json], columns: Sequence[str] = (), **style: Any) -> Table:
        """Build a table with a row for each record. The columns default to all the records' keys."""
        columns = columns or list(dict.fromkeys(key for record in records for key in record))
        return cls(columns, [[record.get(column) for column in columns] for record in records], **style)


@dataclass(frozen=True)
class Either:
    """Several layouts. The first whose first table fits the terminal is shown, or else the last."""

    choices: Sequence[Sequence[Table]]


Section = Text | Facts | Table | Either


@dataclass(frozen=True)
class Report:
    fields: Json
    table: Table
    """The main table, at full precision: all that CSV output holds."""
    sections: Sequence[Section]
    notices: Sequence[Notice] = ()
    plots: Callable[[], list[Plot]] = field(default=list)
    """Makes the plots. It is called only when they are shown, since they can cost more than the fit."""

    @property
    def sections_and_notes(self) -> list[Section]:
        """The sections followed by the notices, for Python, where those do not go to stderr."""
        return [*self.sections, *(Text(f"note: {notice.message}") for notice in self.notices)]
