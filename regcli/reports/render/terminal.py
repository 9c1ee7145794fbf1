"""A report for a person. Users' text is never markup, and never reaches the terminal as control codes."""

import io
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import batched, groupby, zip_longest

from rich.console import Console
from rich.text import Text as Styled

from regcli.core.plot import Plot
from regcli.core.report import Either, Facts, Report, Section, Table, Text
from regcli.core.text import displayed, printable
from regcli.reports.render.numbers import cell_text
from regcli.reports.render.terminal_tables import ACCENT, fits, table_lines, wrapped

_STYLES = {"plain": "", "title": "bold", "result": f"bold {ACCENT}", "code": ACCENT}
_WIDEST_PLOT = 100
_FACT_GAP = 4


def as_text(report: Report) -> str:
    """Write the report with its notes, and without plots or colour."""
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
    plots = [plot for plot in plots if plot.series]
    if not plots:
        return
    from regcli.reports.render.charts import Charts

    coloured = console.is_terminal and console.color_system is not None and not console.no_color
    charts = Charts(min(console.width, _WIDEST_PLOT), coloured, console.options.ascii_only)
    for are_panels, group in groupby(plots, lambda plot: plot.is_panel):
        run = list(group)
        console.file.writelines([charts.draw_panels(run)] if are_panels else map(charts.draw, run))


def _belongs_with(previous: Section, section: Section) -> bool:
    """Tell whether a section follows the one before it with no blank line."""
    if not isinstance(previous, Text):
        return False
    if isinstance(section, Table):
        return not any(section.columns)
    if not isinstance(section, Text):
        return False
    return section.style == "code" or (section.style == "plain" and previous.style != "result")


def _lines(section: Section, width: int) -> Iterator[Styled]:
    if isinstance(section, Text):
        yield from _text_lines(section, width)
        return
    if isinstance(section, Either):
        for number, table in enumerate(_first_that_fits(section, width)):
            if number:
                yield Styled()
            yield from _lines(table, width)
        return
    if section.title:
        yield from _text_lines(Text(section.title, "title"), width)
    if isinstance(section, Facts):
        yield from _fact_lines(section, width)
    else:
        yield from table_lines(section, width)


def _text_lines(section: Text, width: int) -> list[Styled]:
    # A command stays on one line, so that it can be copied.
    lines = (
        [f"  {printable(section.text)}"]
        if section.style == "code"
        else wrapped(displayed(section.text), width)
    )
    return [Styled(line, _STYLES[section.style]) for line in lines]


def _first_that_fits(layouts: Either, width: int) -> Sequence[Table]:
    *preferred, last = layouts.choices
    return next((tables for tables in preferred if fits(tables[0], width)), last)


@dataclass(frozen=True)
class _Fact:
    label: str
    figure: str

    @property
    def least_width(self) -> int:
        return len(self.label) + 2 + len(self.figure)

    def spread_over(self, width: int) -> str:
        return self.label + self.figure.rjust(width - len(self.label))


def _fact_lines(facts: Facts, width: int) -> Iterator[Styled]:
    """Set the facts in as many columns as fit. Each group starts a line."""
    groups = [
        [_Fact(label, cell_text(label, value)) for label, value in group.items()] for group in facts.groups
    ]
    for across in range(max(map(len, groups)), 0, -1):
        lines = [line for group in groups for line in batched(group, across, strict=False)]
        columns = zip_longest(*lines, fillvalue=_Fact("", ""))
        widths = [max(fact.least_width for fact in column) for column in columns]
        if sum(widths) + _FACT_GAP * (across - 1) <= width:
            break
    for line in lines:
        cells = [fact.spread_over(column_width) for fact, column_width in zip(line, widths, strict=False)]
        yield Styled((" " * _FACT_GAP).join(cells))
