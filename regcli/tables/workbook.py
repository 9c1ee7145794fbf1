"""A sheet's stored values as CSV, so that its titles, totals and gaps are handled as they are in text."""

import csv
import io
from dataclasses import replace
from datetime import timedelta
from itertools import product
from typing import Any

from regcli.core.errors import DataError, UsageError, import_extra
from regcli.core.options.groups import ReadingOptions
from regcli.core.text import listed, quoted
from regcli.tables.columns import number_label
from regcli.tables.source import Source
from regcli.tables.text.reader import TextReader


def workbook_reader(path: str, options: ReadingOptions) -> TextReader:
    """The named sheet, or the first visible one that has rows."""
    calamine = import_extra("python_calamine", "excel", "Reading a workbook")
    rows, name, has_merges = [], "", not path.lower().endswith(".ods")
    try:
        with calamine.CalamineWorkbook.from_path(path) as book:
            sheets = [
                sheet for sheet in book.sheets_metadata if sheet.typ == calamine.SheetTypeEnum.WorkSheet
            ]
            visible = [sheet.name for sheet in sheets if sheet.visible == calamine.SheetVisibleEnum.Visible]
            if options.sheet not in (None, *book.sheet_names):
                raise UsageError(
                    f"{path} has no sheet {quoted(options.sheet or '')}. It has: {listed(book.sheet_names)}."
                )
            for name in [options.sheet] if options.sheet else visible:
                sheet = book.get_sheet_by_name(name, load_merged_cells=has_merges)
                rows = _unmerged(
                    sheet.to_python(skip_empty_area=False), sheet.merged_cell_ranges if has_merges else []
                )
                if sheet.height > 1:
                    break
    except (calamine.CalamineError, OSError) as error:
        raise DataError(f"{path} is not a readable workbook ({error}). Save it again, or as CSV.") from None
    text, decimal = (
        io.StringIO(),
        options.decimal or ".",
    )  # never inferred, since real numbers are written with it
    csv.writer(text).writerows([_text(cell, decimal) for cell in row] for row in rows)
    options = replace(options, sep=",", decimal=decimal, encoding="utf-8")
    reader = TextReader(Source(path, options, text.getvalue().encode()), options)
    if not options.sheet and len(sheets) > 1:
        reader.notes = [f"read sheet {quoted(name)}; --sheet names another", *reader.notes]
    return reader


def _unmerged(rows: list[list[Any]], merges: list[Any]) -> list[list[Any]]:
    """A merged cell repeats its value, but for a title or a note that has its row to itself."""
    for (top, left), (bottom, right) in merges:
        if top < len(rows) and sum(cell != "" for cell in rows[top]) > 1:
            for row, column in product(rows[top : bottom + 1], range(left, min(right + 1, len(rows[top])))):
                row[column] = rows[top][left]
    return rows


def _text(cell: Any, decimal: str) -> object:
    cell = cell / timedelta(days=1) if isinstance(cell, timedelta) else cell
    return number_label(cell).replace(".", decimal) if isinstance(cell, float) else cell
