"""A report for a person. Users' text is never markup, and never reaches the terminal as control codes."""

import io
import shutil
import textwrap
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby, zip_longest

from rich.cells import cell_len, chop_cells
from rich.console import Console
from rich.text import Text as Styled

from regcli.core.plot import Plot
from regcli.core.report import Either, Facts, Report, Section, Table, Text
from regcli.core.text import printable
from regcli.reports.render.numbers import cell_text, column_texts

ACCENT = "cyan"
_STYLES = {"plain": "", "title": "bold", "result": f"bold {ACCENT}", "code": ACCENT}
_NARROWEST_TEXT = 12


def as_text(report: Report) -> str:
    """Without plots or colour, and with the notes."""
    text = io.StringIO()
    console = Console(
        file=text, width=shutil.get_terminal_size().columns, color_system=None, force_jupyter=False
    )
    show(replace(report, sections=report.sections_and_notes), console, with_plots=False)
    return text.getvalue().removesuffix("\n")


def show(report: Report, console: Console, with_plots: bool) -> None:
    lines: list[Styled] = []
    previous = None
    for section in report.sections:
        if previous is not None and not _belongs_with(previous, section):
            lines.append(Styled())
        lines += _lines(section, console.width)
        previous = section
    console.print(Styled("\n").join(lines), soft_wrap=True)
    if with_plots:
        _draw(report.plots(), console)


def _draw(plots: list[Plot], console: Console) -> None:
    if not (plots := [plot for plot in plots if plot.series]):
        return
    from regcli.reports.render.charts import Charts

    coloured = console.is_terminal and console.color_system is not None and not console.no_color
    charts = Charts(min(console.width, 100), coloured, console.options.ascii_only)
    for are_panels, group in groupby(plots, lambda plot: plot.is_panel):
        run = list(group)
        console.file.writelines([charts.draw_panels(run)] if are_panels else map(charts.draw, run))


def _belongs_with(previous: Section, section: Section) -> bool:
    if not isinstance(previous, Text):
        return False
    if isinstance(section, Table):
        return not any(section.columns)
    return isinstance(section, Text) and (
        section.style == "code" or (section.style == "plain" and previous.style != "result")
    )


def _lines(section: Section, width: int) -> Iterator[Styled]:
    if isinstance(section, Text):
        text = printable(section.text)
        # A command stays on one line, so that it can be copied.
        for line in [f"  {text}"] if section.style == "code" else _wrapped(text, width):
            yield Styled(line, _STYLES[section.style])
    elif isinstance(section, Facts):
        yield from _facts(section, width)
    elif isinstance(section, Either):
        fitting = (own for own in section.choices[:-1] if _span(_columns(own[0]), own[0].gap) <= width)
        for position, table in enumerate(next(fitting, section.choices[-1])):
            if position:
                yield Styled()
            yield from _table(table, width)
    else:
        yield from _table(section, width)


def _wrapped(text: str, width: int) -> list[str]:
    if cell_len(text) <= width:
        return [text]
    return [
        part
        for line in textwrap.wrap(text, width, break_on_hyphens=False)
        for part in chop_cells(line, width)
    ]


def _facts(facts: Facts, width: int) -> Iterator[Styled]:
    yield from _lines(Text(facts.title, "title"), width) if facts.title else ()
    groups = [[(label, cell_text(label, value)) for label, value in group.items()] for group in facts.groups]
    for across in range(max(map(len, groups)), 0, -1):
        lines = [group[start : start + across] for group in groups for start in range(0, len(group), across)]
        columns = zip_longest(*lines, fillvalue=("", ""))
        sizes = [max(len(label) + len(text) + 2 for label, text in column) for column in columns]
        if sum(sizes) + 4 * (across - 1) <= width:
            break
    for line in lines:
        cells = (
            label + text.rjust(size - len(label)) for (label, text), size in zip(line, sizes, strict=False)
        )
        yield Styled("    ".join(cells))


Column = tuple[list[str], bool]
"""The heading and the cells; and whether they are figures."""


def _columns(table: Table) -> list[Column]:
    found = []
    for position, label in enumerate(table.columns):
        texts, figures = column_texts(label, [row[position] for row in table.rows], table.decimals)
        found.append(([printable(label), *texts], figures))
    return found


def _span(columns: list[Column], gap: int) -> int:
    return sum(max(map(cell_len, texts)) + gap for texts, _ in columns) - gap


def _widest_figure(texts: list[str]) -> int:
    """Among figures, words may wrap."""
    return max((len(text) for text in texts[1:] if not text[:1].isalpha()), default=0)


def _table(table: Table, width: int) -> Iterator[Styled]:
    """Figures are never cut. Optional columns go first, then long names wrap, and then the table does."""
    columns = _columns(table)
    for group in table.optional:
        if _span(columns, table.gap) - max(0, max(map(cell_len, columns[0][0])) - width // 2) > width:
            columns = [
                column
                for position, column in enumerate(columns)
                if not position or column[0][0] not in map(printable, group)
            ]
    sizes = [max(map(cell_len, texts)) for texts, _ in columns]
    for _ in range(_span(columns, table.gap) - width):
        wordy = [
            position
            for position, (_, figures) in enumerate(columns)
            if sizes[position] > max(_NARROWEST_TEXT, _widest_figure(columns[position][0]) if figures else 0)
        ]
        if not wordy:
            break
        sizes[max(wordy, key=sizes.__getitem__)] -= 1
    yield from _lines(Text(table.title, "title"), width) if table.title else ()
    parts, used = [[0]], sizes[0]
    for position, size in enumerate(sizes[1:], start=1):
        used += table.gap + size
        if used > width and len(parts[-1]) > 1:
            parts, used = [*parts, [0]], sizes[0] + table.gap + size
        parts[-1].append(position)
    for part in parts:
        yield from [] if part is parts[0] else [Styled()]
        yield from _rows(
            table, [columns[position] for position in part], [sizes[position] for position in part]
        )


def _rows(table: Table, columns: list[Column], sizes: list[int]) -> Iterator[Styled]:
    for row in range(not any(table.columns), len(table.rows) + 1):
        cells = [_wrapped(texts[row], size) for (texts, _), size in zip(columns, sizes, strict=True)]
        for depth in range(max(map(len, cells))):
            line = Styled(style=f"bold {ACCENT}" if row - 1 == table.highlight else "")
            for position, (parts, size, (_, figures)) in enumerate(zip(cells, sizes, columns, strict=True)):
                text = parts[depth] if depth < len(parts) else ""
                padding = " " * (size - cell_len(text))
                line.append(" " * table.gap if position else "")
                shade = _shade(table.heat[row - 1][position - 1]) if table.heat and row and position else ""
                line.append(padding + text if figures else text + padding, shade)
            line.rstrip()
            yield line
        if row == 0 or row in table.rules:
            yield Styled("─" * (sum(sizes) + table.gap * (len(sizes) - 1)), "dim")


def _shade(strength: float) -> str:
    """Blue for positive and red for negative, deeper for stronger."""
    depth = min(int(abs(strength) * 5), 4)
    palette = (0, 195, 153, 111, 69) if strength > 0 else (0, 224, 217, 210, 203)
    return f"color(16) on color({palette[depth]})" if depth else "dim"
