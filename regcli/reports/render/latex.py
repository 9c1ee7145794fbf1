"""A report as LaTeX that needs no package."""

import re
from collections.abc import Iterator

from regcli.core.report import Report, Table, Text
from regcli.core.text import printable
from regcli.reports.render.formats import texts_and_tables
from regcli.reports.render.latex_characters import spelt, stand_in
from regcli.reports.render.numbers import column_texts

_CLUSTER = re.compile(".[\u0300-\u036f]*")
"""A character with its accents."""


def _escaped(text: str) -> str:
    """Dashes are kept apart, which would otherwise be joined into one."""
    return re.sub("-(?=-)", "-{}", _CLUSTER.sub(lambda cluster: spelt(cluster[0]), printable(text)))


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


def _tabular(table: Table) -> Iterator[str]:
    columns = [
        column_texts(label, [row[i] for row in table.rows], table.decimals)
        for i, label in enumerate(table.columns)
    ]
    cells = [
        [(_figure if figures else _escaped)(text.strip()) for text in texts] for texts, figures in columns
    ]
    yield f"\\begin{{tabular}}{{{''.join('r' if figures else 'l' for _, figures in columns)}}}"
    yield r"\hline"
    if any(table.columns):
        yield " & ".join(map(_escaped, table.columns)) + r" \\"
        yield r"\hline"
    for number, row in enumerate(zip(*cells, strict=True)):
        if number in table.rules:
            yield r"\hline"
        yield " & ".join(row) + r" \\"
    yield r"\hline"
    yield r"\end{tabular}"
