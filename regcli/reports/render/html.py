"""A report for a notebook."""

from html import escape

from regcli.core.report import Facts, Report, Section, Table, Text
from regcli.core.text import displayed
from regcli.reports.render.formats import texts_and_tables
from regcli.reports.render.numbers import cell_text, text_columns

_FRAMES = {"title": "<h4>{}</h4>", "result": "<p><b>{}</b></p>", "code": "<pre>{}</pre>"}


def as_html(report: Report) -> str:
    # The classes keep MathJax from reading text between dollars as TeX.
    body = "\n".join(map(_section, report.sections_and_notes))
    return f'<div class="tex2jax_ignore mathjax_ignore">\n{body}\n</div>'


def _section(section: Section) -> str:
    if isinstance(section, Facts):
        return _facts(section)
    parts = texts_and_tables([section])
    return "\n".join(_text(part) if isinstance(part, Text) else _table(part) for part in parts)


def _text(text: Text) -> str:
    return _FRAMES.get(text.style, "<p>{}</p>").format(escape(displayed(text.text)))


def _facts(facts: Facts) -> str:
    rows = ["".join(_fact(label, value) for label, value in group.items()) for group in facts.groups]
    return f"{_text(Text(facts.title, 'result'))}<table>{_body(rows)}</table>"


def _fact(label: str, value: object) -> str:
    return _cell("th", label, is_figure=False) + _cell("td", cell_text(label, value), is_figure=True)


def _table(table: Table) -> str:
    columns = text_columns(table)
    headings = "".join(_cell("th", column.heading, column.has_figures) for column in columns)
    rows = [
        "".join(_cell("td", column.cells[row], column.has_figures) for column in columns)
        for row in range(len(table.rows))
    ]
    return f"<table><thead><tr>{headings}</tr></thead>{_body(rows)}</table>"


def _body(rows: list[str]) -> str:
    return "<tbody>" + "".join(f"<tr>{row}</tr>" for row in rows) + "</tbody>"


def _cell(tag: str, text: str, is_figure: bool) -> str:
    side = "right" if is_figure else "left"
    return f'<{tag} style="text-align: {side}">{escape(displayed(text.strip()))}</{tag}>'
