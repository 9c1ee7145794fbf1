"""Which columns are features unless the user says otherwise."""

import re
from collections.abc import Sequence
from itertools import pairwise

from regcli.core import limits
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
    columns = table.columns(names, as_labels=forced)
    labels = [column.name for column in columns if column.kind == "label" and column.name not in forced]
    # A column that passes for a category here is checked again, at no cost, once it has been read.
    table.count_labels([name for name in labels if is_free_text(*table.variety(name))])
    for name, column in zip(names, columns, strict=True):
        reason = None if name in forced else _reason_to_leave_out(table, column)
        (left_out[reason] if reason else kept).append(name)
    parts = [f"{listed(map(quoted, found), 5)} ({reason})" for reason, found in left_out.items() if found]
    return kept, [
        Notice("left-out", f"Left out {' and '.join(parts)}. Name a column in -x to use it.")
    ] if parts else []


def is_free_text(distinct: int, count: int) -> bool:
    return distinct > max(count / 2, 10) or distinct == count > 2 or distinct > limits.LABELS


def _reason_to_leave_out(table: Table, column: Column) -> str | None:
    name = column.name
    if column.kind == "empty":
        return "empty"
    index_name = _INDEX_NAME.fullmatch(name.lower()) or (
        name in table.first.unnamed and name == table.names[0]
    )
    if column.kind == "label":
        return "free text" if is_free_text(*table.variety(name)) else None
    if not index_name:
        return None
    cells = table.first.conventions.marks.present(table.cells(name), numeric=False)
    distinct = len(set(cells))
    whole = all(re.fullmatch(r"[\d,]+(\.0+)?", cell) for cell in cells)
    # Files joined by `cat` each count from the start again.
    return "a row index" if whole and (distinct == len(cells) or _counts_up(cells)) else None


def _counts_up(cells: Sequence[str]) -> bool:
    values = [float(cell.replace(",", "") or 0) for cell in cells]
    return sum(b == a + 1 for a, b in pairwise(values)) > 0.9 * len(values)
