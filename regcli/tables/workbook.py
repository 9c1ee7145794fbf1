"""A sheet's stored values as CSV, so that its titles, totals and gaps are handled as they are in text."""

import csv
import io
import posixpath
import re
import shlex
import zipfile
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import reduce
from itertools import product
from typing import Any
from xml.etree import ElementTree

from regcli.core.errors import DataError, UsageError, ending_errors_with, import_extra
from regcli.core.options.groups import ReadingOptions
from regcli.core.text import listed, quoted
from regcli.tables.columns import number_label
from regcli.tables.source import Source
from regcli.tables.text.reader import TextReader

_FILLED_CELL = re.compile(rb'<(?:\w+:)?c r="([A-Z]+)([0-9]+)"[^>]*+(?<!/)>')
_MOST_SPARSE_CELLS = 10_000_000
_LEAST_SHARE_FILLED = 0.02
_MOST_NAMED_SHEETS = 5
_XML_BYTES = 1 << 22


@dataclass(frozen=True)
class _Sheet:
    name: str
    rows: list[list[Any]]
    siblings: list[str]
    """The names of the workbook's other worksheets."""


def workbook_reader(path: str, options: ReadingOptions) -> TextReader:
    calamine = import_extra("python_calamine", "excel", "Reading a workbook")
    try:
        sheet = _read_sheet(calamine, path, options.sheet)
    except (calamine.CalamineError, OSError, zipfile.BadZipFile, ElementTree.ParseError) as error:
        raise DataError(f"{path} is not a readable workbook ({error}). Save it again, or as CSV.") from None
    while sheet.rows and not any(str(cell).strip() for cell in sheet.rows[-1]):
        sheet.rows.pop()
    decimal = options.decimal or "."  # never inferred, since real numbers are written with it
    text = io.StringIO()
    csv.writer(text).writerows([_text(cell, decimal) for cell in row] for row in sheet.rows)
    options = replace(options, sep=",", decimal=decimal, encoding="utf-8")
    source = Source(path, options, text.getvalue().encode())
    if options.sheet or not sheet.siblings:
        return TextReader(source, options)
    other_sheets = " or ".join(f"--sheet {shlex.quote(name)}" for name in sheet.siblings[:_MOST_NAMED_SHEETS])
    way_out = f"(This is sheet {quoted(sheet.name)}; for another, add {other_sheets})"
    with ending_errors_with(way_out):
        reader = TextReader(source, options)
    reader.notes = [f"read sheet {quoted(sheet.name)}; --sheet names another", *reader.notes]
    reader.way_out = way_out
    return reader


def _read_sheet(calamine: Any, path: str, wanted: str | None) -> _Sheet:
    """Read the wanted sheet, or else the first visible one that has rows."""
    has_merges = not path.lower().endswith(".ods")
    with calamine.CalamineWorkbook.from_path(path) as book:
        if wanted is not None and wanted not in book.sheet_names:
            raise UsageError(f"{path} has no sheet {quoted(wanted)}. It has: {listed(book.sheet_names)}.")
        sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == calamine.SheetTypeEnum.WorkSheet]
        visible = [sheet.name for sheet in sheets if sheet.visible == calamine.SheetVisibleEnum.Visible]
        name = ""
        rows = []
        for name in [wanted] if wanted else visible:
            if path.lower().endswith((".xlsx", ".xlsm")):
                _refuse_far_cells(path, name)
            sheet = book.get_sheet_by_name(name, load_merged_cells=has_merges)
            merges = sheet.merged_cell_ranges if has_merges else []
            rows = _unmerged(sheet.to_python(skip_empty_area=False), merges)
            if sheet.height > 1:
                break
    return _Sheet(name, rows, siblings=[sheet.name for sheet in sheets if sheet.name != name])


def _refuse_far_cells(path: str, sheet: str) -> None:
    """Refuse a sheet with a stray cell far from the rest, since calamine would hold every cell between."""
    filled = 0
    last_row = 0
    letters = {b"A"}
    with zipfile.ZipFile(path) as archive, suppress(KeyError), archive.open(_part_of(archive, sheet)) as xml:
        cut_tag = b""
        while text := xml.read(_XML_BYTES):
            whole_tags, bracket, cut_tag = (cut_tag + text).rpartition(b">")
            cells = _FILLED_CELL.findall(whole_tags + bracket)
            filled += len(cells)
            letters.update(column for column, _ in cells)
            last_row = int(cells[-1][1]) if cells else last_row
    last_column = max(letters, key=lambda column: (len(column), column))
    width = reduce(lambda number, letter: 26 * number + letter - ord("A") + 1, last_column, 0)
    if width * last_row > max(_MOST_SPARSE_CELLS, filled / _LEAST_SHARE_FILLED):
        raise DataError(
            f"Sheet {quoted(sheet)} of {path} runs to row {last_row:,} and column {last_column.decode()}, "
            "but is nearly empty. Delete the stray cells far from the table; Ctrl+End finds them."
        )


def _part_of(archive: zipfile.ZipFile, sheet: str) -> str:
    """Return the name of a sheet's XML within the workbook."""
    sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
    attributes = {entry.get("name"): entry.attrib for entry in sheets}[sheet]
    link = next((value for key, value in attributes.items() if key.endswith("}id")), None)
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = {entry.get("Id"): entry.get("Target", "") for entry in links}[link]
    return posixpath.join("xl", target).lstrip("/")


def _unmerged(rows: list[list[Any]], merges: list[Any]) -> list[list[Any]]:
    """Repeat each merged cell's value, but for a title or a note that has its row to itself."""
    for (top, left), (bottom, right) in merges:
        if top >= len(rows):
            continue
        filled = [cell for cell in rows[top] if cell != ""]
        if len(filled) > 1:
            columns = range(left, min(right + 1, len(rows[top])))
            for row, column in product(rows[top : bottom + 1], columns):
                row[column] = rows[top][left]
    return rows


def _text(cell: Any, decimal: str) -> object:
    """Return a cell as CSV should hold it: a duration in days, and a number with this decimal mark."""
    if isinstance(cell, timedelta):
        cell = cell / timedelta(days=1)
    if isinstance(cell, float):
        return number_label(cell).replace(".", decimal)
    return cell
