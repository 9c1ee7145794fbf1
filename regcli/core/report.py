"""A command's result as plain values. Every output format renders the same report."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

Json = dict[str, Any]
Expression = list[Any]
"""Arithmetic as plain data, such as ["log", ["column", "price"]]. It is walked, and never executed."""


def is_blank(cell: object) -> bool:
    """Whether a table's cell stands for a figure that cannot be given."""
    return cell is None or (isinstance(cell, float) and not math.isfinite(cell))


# A heading's type says how the figures under it are shown, so that a user's column named "p" is plain.
class PValue(str):
    """Shown to four decimals, or by its order of magnitude."""


class Estimate(str):
    """Shown to six digits."""


class Ranked(str):
    """Shown to five digits, since neighbours in a ranking often differ late."""


class Share(str):
    """Shown to four decimals."""


class Figures(str):
    """Already written out, and set to the right."""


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
    """Labelled figures, set side by side."""

    title: str
    values: Mapping[str, object]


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

    @classmethod
    def of(cls, records: Sequence[Json], columns: Sequence[str] = (), **style: Any) -> "Table":
        columns = columns or list(dict.fromkeys(key for record in records for key in record))
        return cls(columns, [[record.get(column) for column in columns] for record in records], **style)


@dataclass(frozen=True)
class Either:
    """The wide tables if the first fits the terminal, else the narrow one."""

    wide: Sequence[Table]
    narrow: Table


@dataclass(frozen=True)
class Series:
    x: Sequence[float]
    y: Sequence[float]
    label: str = ""
    line: bool = False
    band: Sequence[Sequence[float]] = ()
    """The lower and the upper edge, at each x."""


@dataclass(frozen=True)
class Plot:
    title: str
    x_label: str
    y_label: str
    series: Sequence[Series]
    log_x: bool = False
    log_y: bool = False
    dates: bool = False
    """Whether x holds days since 1970."""
    y_range: Sequence[float] = ()
    """Values that its y axis must take in, beyond its own."""
    is_panel: bool = False
    """Whether it is small, and stands beside its neighbours under one title."""


Section = Text | Facts | Table | Either


@dataclass(frozen=True)
class Report:
    fields: Json
    table: Table
    """The main table, at full precision: all that CSV output holds."""
    sections: Sequence[Section]
    notices: Sequence[Notice] = ()
    plots: Callable[[], list[Plot]] = field(default=list)
    """Called only when plots are shown, since they can cost more than the fit."""
