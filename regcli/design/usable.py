"""Which columns are features unless the user says otherwise."""

import re
from collections.abc import Sequence
from itertools import pairwise

from regcli.core.report import Notice
from regcli.core.text import listed, quoted
from regcli.files.columns import Column
from regcli.files.table import Table

_INDEX_NAME = re.compile(
    r"id|index|idx|#|no\.|obs|row[._ ]?(names?|id|num(ber)?|no|index)?|unnamed: "
    r"?\d+|\.\.\.1|__index_level_0__"
)


def usable_columns(
    table: Table, names: Sequence[str], forced: Sequence[str]
) -> tuple[list[str], list[Notice]]:
    """Leave out row indexes, free text and empty columns, which nobody means to use."""
    left_out: dict[str, list[str]] = {"a row index": [], "free text": [], "empty": []}
    kept: list[str] = []
    for name, column in zip(names, table.columns(names, as_labels=forced), strict=True):
        reason = None if name in forced else _reason_to_leave_out(table, column)
        (left_out[reason] if reason else kept).append(name)
    parts = [f"{listed(map(quoted, found), 5)} ({reason})" for reason, found in left_out.items() if found]
    return kept, [
        Notice("left-out", f"Left out {' and '.join(parts)}. Name a column in -x to use it.")
    ] if parts else []


def _reason_to_leave_out(table: Table, column: Column) -> str | None:
    name = column.name
    if column.kind == "empty":
        return "empty"
    index_name = _INDEX_NAME.fullmatch(name.lower()) or (
        name in table.first.unnamed and name == table.names[0]
    )
    if column.kind != "label" and not index_name:
        return None
    cells = table.first.conventions.marks.present(table.cells(name), numeric=False)
    distinct = len(set(cells))
    if column.kind == "label":
        mostly_distinct = distinct > max(len(cells) / 2, 10) or distinct == len(cells) > 2
        return "free text" if mostly_distinct else None
    whole = all(re.fullmatch(r"[\d,]+(\.0+)?", cell) for cell in cells)
    # Files joined by `cat` each count from the start again.
    return "a row index" if whole and (distinct == len(cells) or _counts_up(cells)) else None


def _counts_up(cells: Sequence[str]) -> bool:
    values = [float(cell.replace(",", "") or 0) for cell in cells]
    return sum(b == a + 1 for a, b in pairwise(values)) > 0.9 * len(values)
