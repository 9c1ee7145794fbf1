"""Which columns are features unless the user says otherwise."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from regcli.core import limits
from regcli.core.report import Notice
from regcli.core.text import listed, quoted
from regcli.tables.columns import Column, DoubtError, Marks, kind_of
from regcli.tables.numbers import parse_numbers
from regcli.tables.table import InputTable

_ROW_NAME = re.compile(
    r"id|#|row[._ ]?(names?|id|num(ber)?|no|index)|unnamed: ?\d+|\.\.\.1|__index_level_0__"
)
_MAY_COUNT_ROWS = ("index", "idx", "no.", "obs", "row")
_GAPS = Marks().in_text


def usable_columns(
    table: InputTable, names: Sequence[str], forced: Sequence[str]
) -> tuple[list[str], list[Notice]]:
    """Leave out row indexes, free text and empty columns, which nobody means to use."""
    left_out: dict[str, list[str]] = {"a row index": [], "free text": [], "empty": []}
    columns = table.columns([name for name in names if name not in forced])
    table.survey([c.name for c in columns if c.kind == "label" and is_free_text(table.cells(c.name))])
    for column in table.columns([column.name for column in columns]):
        if reason := _reason_to_leave_out(table, column):
            left_out[reason].append(column.name)
    parts = [f"{listed(map(quoted, found), 5)} ({reason})" for reason, found in left_out.items() if found]
    notice = Notice("left-out", f"Left out {' and '.join(parts)}. Name a column in -x to use it.")
    unused = {name for found in left_out.values() for name in found}
    return [name for name in names if name not in unused], [notice] if parts else []


def is_free_text(cells: Mapping[str, int]) -> bool:
    counts = [count for cell, count in cells.items() if cell not in _GAPS]
    distinct, size = len(counts), sum(counts)
    return distinct > max(size / 2, 10) or distinct == size > 2 or distinct > limits.LABELS


def confirm_labels(
    table: InputTable, columns: Sequence[Column], levels: Mapping[str, Mapping[str, int]]
) -> None:
    """Once a pass has counted the levels, have any column judged again whose first rows were not typical."""
    doubtful = [
        name
        for name, kind in ((column.name, column.kind) for column in columns)
        if name in levels and kind != "code" and not table.is_whole(name)
        if is_free_text(levels[name]) or kind_of(levels[name], table.first.conventions) != kind
    ]
    if doubtful:
        raise DoubtError("The first rows were not typical.", doubtful)


def _reason_to_leave_out(table: InputTable, column: Column) -> str | None:
    name = column.name
    if column.kind in ("empty", "label"):
        return "empty" if column.kind == "empty" else "free text" if is_free_text(table.cells(name)) else None
    counter = name.lower() in _MAY_COUNT_ROWS
    if column.kind != "number" or not (
        counter or name in table.first.indexes or _ROW_NAME.fullmatch(name.lower())
    ):
        return None
    values = parse_numbers(table.first.sample(name), column.decimal)
    # Files joined by `cat` each count from the start again.
    counts_up = np.count_nonzero(np.diff(values) == 1) > 0.9 * (len(values) - 1)
    return "a row index" if not (values % 1 > 0).any() and (counts_up or not counter) else None
