"""A table, fitted to the terminal's width.

Figures are never cut. Optional columns go first, then long names wrap, and then the table itself does.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from textwrap import wrap

from rich.cells import cell_len, chop_cells
from rich.text import Text as Styled

from regcli.core.report import Table
from regcli.core.text import displayed
from regcli.reports.render.numbers import text_columns

ACCENT = "cyan"
_NARROWEST_TEXT = 12
_BLUES = (195, 153, 111, 69)
_REDS = (224, 217, 210, 203)
"""These are colours of a 256-colour terminal, from pale to deep."""


@dataclass(frozen=True)
class _Column:
    heading: str
    cells: list[str]
    shades: list[str]
    """Each cell has a style, which is empty for a plain one."""
    has_figures: bool
    width: int

    @property
    def least_width(self) -> int:
        """Say how far it can be narrowed. Among figures, words may still wrap."""
        figures = [cell for cell in self.cells if not cell[:1].isalpha()] if self.has_figures else []
        return max([_NARROWEST_TEXT, *map(len, figures)])

    def aligned(self, text: str) -> str:
        padding = " " * (self.width - cell_len(text))
        return padding + text if self.has_figures else text + padding


def wrapped(text: str, width: int) -> list[str]:
    if cell_len(text) <= width:
        return [text]
    # textwrap counts characters, and some take two cells.
    return [part for line in wrap(text, width, break_on_hyphens=False) for part in chop_cells(line, width)]


def fits(table: Table, width: int) -> bool:
    """Tell whether the table fits with nothing left out or wrapped."""
    return _span(_columns(table), table.gap) <= width


def table_lines(table: Table, width: int) -> Iterator[Styled]:
    """Lay out the table, without its title."""
    columns = _without_optional(table, _columns(table), width)
    columns = _narrowed(columns, table.gap, width)
    for number, part in enumerate(_parts(columns, table.gap, width)):
        if number:
            yield Styled()
        yield from _part_lines(table, part)


def _columns(table: Table) -> list[_Column]:
    """Make each column as wide as its widest text."""
    columns = []
    for position, column in enumerate(text_columns(table)):
        heading = displayed(column.heading)
        width = max(map(cell_len, [heading, *column.cells]))
        if table.heat and position:  # the first column has the names
            shades = [_shade(strengths[position - 1]) for strengths in table.heat]
        else:
            shades = [""] * len(column.cells)
        columns.append(_Column(heading, column.cells, shades, column.has_figures, width))
    return columns


def _span(columns: Sequence[_Column], gap: int) -> int:
    return sum(column.width + gap for column in columns) - gap


def _without_optional(table: Table, columns: list[_Column], width: int) -> list[_Column]:
    """Drop groups of optional columns until the rest fit. The names count for at most half of the width."""
    for group in table.optional:
        names, *others = columns
        left_to_wrap = max(0, names.width - width // 2)
        if _span(columns, table.gap) - left_to_wrap > width:
            headings = {displayed(heading) for heading in group}
            columns = [names, *(column for column in others if column.heading not in headings)]
    return columns


def _narrowed(columns: list[_Column], gap: int, width: int) -> list[_Column]:
    """Take one cell at a time from the widest column that can spare it, until they fit or none can."""
    excess = _span(columns, gap) - width
    if excess <= 0:
        return columns
    widths = [column.width for column in columns]
    least_widths = [column.least_width for column in columns]
    for _ in range(excess):
        can_spare = [position for position, least in enumerate(least_widths) if widths[position] > least]
        if not can_spare:
            break
        widest = max(can_spare, key=lambda position: widths[position])
        widths[widest] -= 1
    return [replace(column, width=narrowed) for column, narrowed in zip(columns, widths, strict=True)]


def _parts(columns: list[_Column], gap: int, width: int) -> list[list[_Column]]:
    """Split the columns into tables that fit. Each repeats the first column, and has at least one more."""
    names, *others = columns
    parts = [[names]]
    for column in others:
        if len(parts[-1]) > 1 and _span([*parts[-1], column], gap) > width:
            parts.append([names])
        parts[-1].append(column)
    return parts


def _part_lines(table: Table, columns: list[_Column]) -> Iterator[Styled]:
    rule = "─" * _span(columns, table.gap)
    if any(table.columns):
        no_shades = [""] * len(columns)
        yield from _row_lines(columns, [column.heading for column in columns], no_shades, "", table.gap)
        yield Styled(rule, "dim")
    for row in range(len(table.rows)):
        style = f"bold {ACCENT}" if row == table.highlight else ""
        cells = [column.cells[row] for column in columns]
        shades = [column.shades[row] for column in columns]
        yield from _row_lines(columns, cells, shades, style, table.gap)
        if row + 1 in table.rules:
            yield Styled(rule, "dim")


def _row_lines(
    columns: Sequence[_Column], cells: Sequence[str], shades: Sequence[str], style: str, gap: int
) -> Iterator[Styled]:
    """Write one row, on as many lines as its most wrapped cell takes."""
    wrapped_cells = [wrapped(cell, column.width) for cell, column in zip(cells, columns, strict=True)]
    for texts in zip_longest(*wrapped_cells, fillvalue=""):
        line = Styled(style=style)
        for position, column in enumerate(columns):
            if position:
                line.append(" " * gap)
            line.append(column.aligned(texts[position]), shades[position])
        line.rstrip()
        yield line


def _shade(strength: float) -> str:
    """Return a style that is blue for positive and red for negative, and deeper for stronger."""
    depth = min(int(abs(strength) * 5), 4)
    if not depth:
        return "dim"
    palette = _BLUES if strength > 0 else _REDS
    return f"color(16) on color({palette[depth - 1]})"
