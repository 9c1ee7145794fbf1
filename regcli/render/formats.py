"""A report for a program: JSON, CSV or Markdown."""

import csv
import io
import json
import re
from collections.abc import Iterator
from typing import Any

from regcli.core.report import Either, Facts, Report, Section, Table, Text, is_blank
from regcli.core.text import printable, spreadsheet_text
from regcli.render.numbers import column_texts


def as_json(report: Report) -> str:
    """A line for each field and each row: readable, and several times faster than json's own indenting."""

    def text(value: Any) -> str:
        if value and isinstance(value, list) and isinstance(value[0], list | dict):
            return "[\n    " + ",\n    ".join(json.dumps(item, allow_nan=False) for item in value) + "\n  ]"
        return json.dumps(value, allow_nan=False)

    return (
        "{\n"
        + ",\n".join(f"  {json.dumps(key)}: {text(value)}" for key, value in report.fields.items())
        + "\n}\n"
    )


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
    return "\n\n".join(part for section in report.sections for part in _markdown(section)) + "\n"


def _escaped(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>|&#~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", printable(text))


def _markdown(section: Section) -> Iterator[str]:
    if isinstance(section, Text):
        if section.style == "code":
            yield "    " + printable(section.text)
        else:
            yield {"title": "### {}", "result": "**{}**"}.get(section.style, "{}").format(
                _escaped(section.text)
            )
    elif isinstance(section, Either):
        for table in section.wide:
            yield from _markdown(table)
    elif isinstance(section, Facts):
        yield from _markdown(Table(list(section.values), [list(section.values.values())], section.title))
    else:
        if section.title:
            yield f"**{_escaped(section.title)}**"
        columns = [
            column_texts(label, [row[i] for row in section.rows], section.decimals)
            for i, label in enumerate(section.columns)
        ]
        rows = [section.columns, *zip(*(texts for texts, _ in columns), strict=True)]
        lines = ["| " + " | ".join(_escaped(cell.strip()) for cell in row) + " |" for row in rows]
        lines.insert(1, "|" + "|".join("---:" if figures else "---" for _, figures in columns) + "|")
        yield "\n".join(lines)
