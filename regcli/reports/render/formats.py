"""A report for a program: JSON, CSV or Markdown."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from regcli.core.report import Either, Facts, Report, Section, Table, Text, is_blank
from regcli.core.text import printable, spreadsheet_text
from regcli.reports.render.numbers import column_texts


def as_json(report: Report) -> str:
    """A line for each field and each row: readable, and several times faster than json's own indenting."""

    def text(value: Any) -> str:
        if value and isinstance(value, list) and isinstance(value[0], list | dict):
            return "[\n    " + ",\n    ".join(map(_json_row, value)) + "\n  ]"
        return json.dumps(value, allow_nan=False)

    return (
        "{\n"
        + ",\n".join(f"  {json.dumps(key)}: {text(value)}" for key, value in report.fields.items())
        + "\n}\n"
    )


def _json_row(row: list[Any] | dict[str, Any]) -> str:
    if row and isinstance(row, list) and isinstance(row[0], float):
        import orjson  # ten times faster on a matrix

        return orjson.dumps(row).decode()
    return json.dumps(row, allow_nan=False)


def as_csv(report: Report) -> str:
    text = io.StringIO()
    rows = [report.table.columns, *report.table.rows]
    csv.writer(text, lineterminator="\n").writerows(map(_csv_cell, row) for row in rows)
    return text.getvalue()


def _csv_cell(cell: object) -> object:
    if isinstance(cell, str):
        return spreadsheet_text(cell)
    return None if is_blank(cell) else cell


def as_markdown(report: Report) -> str:
    return "\n\n".join(map(_markdown, texts_and_tables(report.sections))) + "\n"


def texts_and_tables(sections: Iterable[Section]) -> Iterator[Text | Table]:
    """For a page, which has no limit of width. A table's title comes before it, as text."""
    for section in sections:
        if isinstance(section, Either):
            yield from texts_and_tables(section.choices[0])
        elif isinstance(section, Facts):
            labels, figures = zip(*section.pairs, strict=True)
            yield from texts_and_tables([Table(labels, [figures], section.title)])
        else:
            yield from [Text(section.title, "result")] if isinstance(section, Table) and section.title else []
            yield section


def _escaped(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>|&#~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", printable(text))


def _markdown(section: Text | Table) -> str:
    if isinstance(section, Text):
        if section.style == "code":
            return "    " + printable(section.text)
        return {"title": "### {}", "result": "**{}**"}.get(section.style, "{}").format(_escaped(section.text))
    columns = [
        column_texts(label, [row[i] for row in section.rows], section.decimals)
        for i, label in enumerate(section.columns)
    ]
    rows = [section.columns, *zip(*(texts for texts, _ in columns), strict=True)]
    lines = ["| " + " | ".join(_escaped(cell.strip()) for cell in row) + " |" for row in rows]
    lines.insert(1, "|" + "|".join("---:" if figures else "---" for _, figures in columns) + "|")
    return "\n".join(lines)
