"""A sheet as CSV, so that its titles, totals and gaps are handled as they are in text."""

import csv
import io
import re
import warnings
from decimal import Decimal
from typing import Any

from regcli.core.errors import DataError, UsageError, import_extra
from regcli.core.text import listed, quoted


def _text(cell: Any) -> object:
    value = cell.value
    if type(value) in (int, float) and "%" in re.sub(r'"[^"]*"|\\.', "", cell.number_format):
        return f"{Decimal(repr(value)) * 100:f}%"  # as shown, and as the sheet would be saved to CSV
    return value


def sheet_as_csv(path: str, sheet: str | None) -> tuple[bytes, list[str]]:
    """The named sheet or the first, and any note on that choice. Formulas give their saved values."""
    openpyxl = import_extra("openpyxl", "excel", "Reading Excel")
    text = io.StringIO()
    with open(path, "rb") as file, warnings.catch_warnings(action="ignore"):
        try:
            sheets = {
                page.title: page for page in openpyxl.load_workbook(file, True, data_only=True).worksheets
            }
            page = sheets.get(sheet or next(iter(sheets)))
            if page is not None:
                page.reset_dimensions()  # some writers state them wrongly
                rows = [list(map(_text, row)) for row in page.iter_rows()]
        except Exception as error:  # openpyxl has no error type of its own for a damaged file
            raise DataError(
                f"{path} is not a readable .xlsx file ({error}). Save it as .xlsx or CSV."
            ) from None
    if page is None:
        raise UsageError(f"{path} has no sheet {quoted(sheet or '')}. Its sheets are: {listed(sheets)}.")
    width = max(map(len, rows), default=0)
    csv.writer(text).writerows(row + [None] * (width - len(row)) for row in rows)
    chosen = f"read sheet {quoted(page.title)}, the first of {len(sheets)}; --sheet names another"
    return text.getvalue().encode(), [chosen] if sheet is None and len(sheets) > 1 else []
