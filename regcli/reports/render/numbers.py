"""Figures for reading: a few significant digits, with the decimal points of a column in line."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from regcli.core.report import Estimate, Figures, Marked, PValue, Ranked, Ratio, Share, Table, is_blank
from regcli.core.text import displayed

_DIGITS = {Estimate: 6, Ranked: 5}
_USUAL_DIGITS = 4


def cell_text(heading: str, value: object, decimals: int | None = None) -> str:
    """Write one cell. The type of its heading says how a figure is shown."""
    if is_blank(value):
        return ""
    if isinstance(value, Marked):
        return value.before + ", ".join(cell_text(heading, figure) for figure in value.figures) + value.after
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return f"{value:,}"
    if not isinstance(value, float):
        return displayed(str(value))
    if isinstance(heading, PValue):
        return _p_value_text(value)
    if decimals is not None:
        return f"{round(value, decimals) + 0.0:.{decimals}f}"  # adding 0 turns −0 into 0
    return _significant_digits(heading, value)


def _p_value_text(value: float) -> str:
    if value < 1e-16:
        return "<1e-16"
    return f"{value:.0e}" if value < 1e-4 else f"{value:.4f}"


def _significant_digits(heading: str, value: float) -> str:
    digits = _DIGITS.get(type(heading), _USUAL_DIGITS)
    if value == 0:
        return "0"
    if not 1e-4 <= abs(value) < 1e9:
        return f"{value:.{digits - 1}e}"
    places = max(0, digits - 1 - math.floor(math.log10(abs(value))))
    gap = abs(1 - value) if isinstance(heading, Ratio) else 1 - value
    if 1e-9 < gap < 5e-4:  # an R² of 0.99999 must not read as perfect, nor a ratio as no effect
        places = max(places, min(9, 1 - math.floor(math.log10(gap))))
    return f"{value:.{places}f}"


@dataclass(frozen=True)
class TextColumn:
    """A column of a table, written out."""

    heading: str
    cells: list[str]
    has_figures: bool
    """Figures are set to the right."""


def text_columns(table: Table) -> list[TextColumn]:
    return [
        _text_column(heading, [row[position] for row in table.rows], table.decimals)
        for position, heading in enumerate(table.columns)
    ]


def _text_column(heading: str, values: Sequence[object], decimals: int | None) -> TextColumn:
    values = [None if is_blank(value) else value for value in values]
    floats = [value for value in values if isinstance(value, float)]
    if isinstance(heading, Share) and all(-10 < value < 0.9995 for value in floats):
        decimals = 4
    cells = [cell_text(heading, value, decimals) for value in values]
    if not any(isinstance(value, int | float | Marked) for value in values):
        return TextColumn(heading, cells, has_figures=isinstance(heading, Figures))
    if not isinstance(heading, PValue):
        cells = _with_points_in_line(values, cells)
    return TextColumn(heading, cells, has_figures=True)


def _with_points_in_line(values: Sequence[object], cells: Sequence[str]) -> list[str]:
    """Pad the figures on the right. Words and intervals are left as they are."""
    tails = {
        row: _tail_length(cell)
        for row, (value, cell) in enumerate(zip(values, cells, strict=True))
        if not isinstance(value, str) and not cell.endswith("]")
    }
    longest = max(tails.values(), default=0)
    padded = list(cells)
    for row, tail in tails.items():
        padded[row] += " " * (longest - tail)
    return padded


def _tail_length(cell: str) -> int:
    """Count the characters from the last decimal point on, or from where that would be."""
    point = cell.rindex(".") if "." in cell else len(cell.rstrip("*)"))
    return len(cell) - point
