"""A report as LaTeX that needs no package."""

import re
from collections.abc import Iterator

from regcli.core.report import Report, Table, Text
from regcli.core.text import displayed
from regcli.reports.render.formats import texts_and_tables
from regcli.reports.render.latex_characters import spelt, stand_in
from regcli.reports.render.numbers import TextColumn, text_columns

_CLUSTER = re.compile(".[\u0300-\u036f]*")
"""It matches a character with its accents."""


def _escaped(text: str) -> str:
    """Spell the text for LaTeX, and keep dashes apart, which it would join into one."""
    return re.sub("-(?=-)", "-{}", _CLUSTER.sub(lambda cluster: spelt(cluster[0]), displayed(text)))


def _figure(text: str) -> str:
    return re.sub(r"(?<![\w-])-(?=\d)", "$-$", _escaped(text))


def as_latex(report: Report) -> str:
    parts = (
        "\n".join(_tabular(section)) if isinstance(section, Table) else _paragraph(section)
        for section in texts_and_tables(report.sections)
    )
    body = "\n\n".join(parts) + "\n"
    unspelt = sorted(character for character in set(body) if not character.isascii())
    return "".join(f"{stand_in(character)}%\n" for character in unspelt) + body


def _paragraph(text: Text) -> str:
    command = {"title": "textbf", "result": "textbf", "code": "texttt"}.get(text.style)
    return f"\\{command}{{{_escaped(text.text)}}}" if command else _escaped(text.text)


def _cells(column: TextColumn) -> list[str]:
    spell = _figure if column.has_figures else _escaped
    return [spell(cell.strip()) for cell in column.cells]


def _tabular(table: Table) -> Iterator[str]:
    columns = text_columns(table)
    alignments = "".join("r" if column.has_figures else "l" for column in columns)
    yield f"\\begin{{tabular}}{{{alignments}}}"
    yield r"\hline"
    if any(table.columns):
        yield " & ".join(map(_escaped, table.columns)) + r" \\"
        yield r"\hline"
    for number, row in enumerate(zip(*map(_cells, columns), strict=True)):
        if number in table.rules:
            yield r"\hline"
        yield " & ".join(row) + r" \\"
    yield r"\hline"
    yield r"\end{tabular}"
