"""A report for a notebook."""

from html import escape

from regcli.core.report import Facts, Report, Section, Table, Text
from regcli.core.text import printable
from regcli.reports.render.formats import texts_and_tables
from regcli.reports.render.numbers import cell_text, column_texts


def as_html(report: Report) -> str:
    # The classes keep MathJax from reading text between dollars as TeX.
    body = "\n".join(map(_section, report.sections_and_notes))
    return f'<div class="tex2jax_ignore mathjax_ignore">\n{body}\n</div>'


def _section(section: Section) -> str:
    if isinstance(section, Facts):
        rows = (
            "".join(_cell("th", label) + _cell("td", cell_text(label, x), True) for label, x in group.items())
            for group in section.groups
        )
        return _text(Text(section.title, "result")) + _table("", list(rows))
    return "\n".join(
        _text(one) if isinstance(one, Text) else _rows(one) for one in texts_and_tables([section])
    )


def _text(text: Text) -> str:
    frame = {"title": "<h4>{}</h4>", "result": "<p><b>{}</b></p>", "code": "<pre>{}</pre>"}
    return frame.get(text.style, "<p>{}</p>").format(escape(printable(text.text)))


def _cell(tag: str, text: str, is_figure: bool = False) -> str:
    side = "right" if is_figure else "left"
    return f'<{tag} style="text-align: {side}">{escape(printable(text.strip()))}</{tag}>'


def _rows(table: Table) -> str:
    columns = [
        column_texts(label, [row[i] for row in table.rows], table.decimals)
        for i, label in enumerate(table.columns)
    ]
    head = "".join(_cell("th", label, own[1]) for label, own in zip(table.columns, columns, strict=True))
    rows = [
        "".join(_cell("td", texts[row], figures) for texts, figures in columns)
        for row in range(len(table.rows))
    ]
    return _table(f"<thead><tr>{head}</tr></thead>", rows)


def _table(head: str, rows: list[str]) -> str:
    return f"<table>{head}<tbody>{''.join(f'<tr>{row}</tr>' for row in rows)}</tbody></table>"
