"""A sheet's stored values as CSV, so that its titles, totals and gaps are handled as they are in text."""

import csv
import io
from dataclasses import dataclass, replace
from datetime import timedelta
from itertools import product
from typing import Any

from regcli.core.errors import DataError, UsageError, import_extra
from regcli.core.options.groups import ReadingOptions
from regcli.core.text import listed, quoted
from regcli.tables.columns import number_label
from regcli.tables.source import Source
from regcli.tables.text.reader import TextReader


@dataclass(frozen=True)
class _Sheet:
    name: str
    rows: list[list[Any]]
    has_siblings: bool
    """Whether the workbook has other worksheets."""


def workbook_reader(path: str, options: ReadingOptions) -> TextReader:
    calamine = import_extra("python_calamine", "excel", "Reading a workbook")
    try:
        sheet = _read_sheet(calamine, path, options.sheet)
    except (calamine.CalamineError, OSError) as error:
        raise DataError(f"{path} is not a readable workbook ({error}). Save it again, or as CSV.") from None
    decimal = options.decimal or "."  # never inferred, since real numbers are written with it
    text = io.StringIO()
    csv.writer(text).writerows([_text(cell, decimal) for cell in row] for row in sheet.rows)
    options = replace(options, sep=",", decimal=decimal, encoding="utf-8")
    reader = TextReader(Source(path, options, text.getvalue().encode()), options)
    if not options.sheet and sheet.has_siblings:
        reader.notes = [f"read sheet {quoted(sheet.name)}; --sheet names another", *reader.notes]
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
            sheet = book.get_sheet_by_name(name, load_merged_cells=has_merges)
            merges = sheet.merged_cell_ranges if has_merges else []
            rows = _unmerged(sheet.to_python(skip_empty_area=False), merges)
            if sheet.height > 1:
                break
    return _Sheet(name, rows, has_siblings=len(sheets) > 1)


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
