"""A report for a program: JSON, CSV or Markdown."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from regcli.core.report import Either, Facts, Report, Section, Table, Text, is_blank
from regcli.core.text import printable, spreadsheet_text
from regcli.reports.render.numbers import text_columns

_MARKDOWN_FRAMES = {"title": "### {}", "result": "**{}**"}
_ENCODER = json.JSONEncoder(allow_nan=False, check_circular=False)


def as_json(report: Report) -> str:
    """Write a line for each field and each row, which is several times faster than json's own indenting."""
    lines = [f"  {json.dumps(key)}: {_json_value(value)}" for key, value in report.fields.items()]
    return "{\n" + ",\n".join(lines) + "\n}\n"


def _json_value(value: Any) -> str:
    if value and isinstance(value, list) and isinstance(value[0], list | dict):
        return "[\n    " + ",\n    ".join(map(_json_row, value)) + "\n  ]"
    return _ENCODER.encode(value)


def _json_row(row: list[Any] | dict[str, Any]) -> str:
    if row and isinstance(row, list) and isinstance(row[0], float):
        import orjson  # ten times faster on a matrix

        return orjson.dumps(row).decode()
    return _ENCODER.encode(row)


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
    """Lay the sections out for a page, which has no limit of width. A table's title precedes it, as text."""
    for section in sections:
        if isinstance(section, Either):
            yield from texts_and_tables(section.choices[0])
        elif isinstance(section, Facts):
            labels, figures = zip(*section.pairs, strict=True)
            yield from texts_and_tables([Table(labels, [figures], section.title)])
        else:
            if isinstance(section, Table) and section.title:
                yield Text(section.title, "result")
            yield section


def _escaped(text: str) -> str:
    """Escape Markdown's marks. An underscore inside a word is none."""
    return re.sub(r"[\\`*\[\]<>|&#~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", printable(text))


def _markdown(section: Text | Table) -> str:
    if isinstance(section, Table):
        return _markdown_table(section)
    if section.style == "code":
        return "    " + printable(section.text)
    return _MARKDOWN_FRAMES.get(section.style, "{}").format(_escaped(section.text))


def _markdown_table(table: Table) -> str:
    columns = text_columns(table)
    alignments = ["---:" if column.has_figures else "---" for column in columns]
    rows = zip(*(column.cells for column in columns), strict=True)
    return "\n".join([_markdown_row(table.columns), f"|{'|'.join(alignments)}|", *map(_markdown_row, rows)])


def _markdown_row(cells: Iterable[str]) -> str:
    return "| " + " | ".join(_escaped(cell.strip()) for cell in cells) + " |"
