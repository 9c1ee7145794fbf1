"""A sheet as CSV, so that its titles, totals and gaps are handled as they are in text."""

import csv
import io
import re
import warnings
from decimal import Decimal
from typing import Any

from regcli.core.errors import DataError, UsageError, import_extra
from regcli.core.text import listed, quoted


def _text(cell: Any, decimal: str) -> object:
    value = cell.value
    if type(value) not in (int, float):
        return value
    percent = "%" in re.sub(
        r'"[^"]*"|\\.', "", cell.number_format
    )  # as shown, and as it would be saved to CSV
    return (f"{Decimal(repr(value)) * 100:f}%" if percent else repr(value)).replace(".", decimal)


def sheet_as_csv(path: str, sheet: str | None, decimal: str) -> tuple[bytes, list[str]]:
    """The named sheet or the first with any cells, and a note of that choice. Formulas give saved values."""
    openpyxl = import_extra("openpyxl", "excel", "Reading Excel")
    rows: list[list[object]] = []
    with open(path, "rb") as file, warnings.catch_warnings(action="ignore"):
        try:
            pages = openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets
            for page in (page for page in pages if sheet in (None, page.title)):
                page.reset_dimensions()  # some writers state them wrongly
                if any(rows := [[_text(cell, decimal) for cell in row] for row in page.iter_rows()]):
                    break
        except Exception as error:  # openpyxl has no error type of its own for a damaged file
            raise DataError(
                f"{path} is not a readable .xlsx file ({error}). Save it as .xlsx or CSV."
            ) from None
    titles = [page.title for page in pages]
    if sheet not in (None, *titles):
        raise UsageError(f"{path} has no sheet {quoted(sheet or '')}. Its sheets are: {listed(titles)}.")
    text, width = io.StringIO(), max(map(len, rows), default=0)
    csv.writer(text).writerows(row + [None] * (width - len(row)) for row in rows)
    notes = (
        [f"read sheet {quoted(page.title)}; --sheet names another"] if not sheet and len(pages) > 1 else []
    )
    return text.getvalue().encode(), notes
