"""An expression meets its columns: what a constant means depends on the column that it is compared with."""

from collections.abc import Mapping

import numpy as np

from regcli.core.errors import UsageError
from regcli.core.report import Expression
from regcli.core.text import is_plain_number, quoted
from regcli.tables.columns import Column
from regcli.tables.dates import ISO, parse_dates
from regcli.tables.expression import COMPARISONS, spelt

_CONSTANTS = ("number", "text")


def matched_with_text(expression: Expression) -> set[str]:
    """The columns that == or != compares with text in quotes."""
    head, *parts = expression
    if head in ("==", "!=") and sorted(part[0] for part in parts) == ["column", "text"]:
        return {part[1] for part in parts if part[0] == "column"}
    return set().union(*(matched_with_text(part) for part in parts if isinstance(part, list)))


def resolved(expression: Expression, columns: Mapping[str, Column]) -> Expression:
    """With dates as numbers, and comparisons of labels as ["is", column, text]."""
    head, *parts = expression
    if head == "column" and columns[parts[0]].is_label:
        raise UsageError(
            f"{quoted(parts[0])} holds labels, which take no arithmetic. "
            "Compare it with a label in quotes, by == or !=."
        )
    if head in COMPARISONS:
        for side, other in (parts, parts[::-1]):
            column = columns[side[1]] if side[0] == "column" else None
            if column and column.is_label and other[0] in _CONSTANTS and head in ("==", "!="):
                test = ["is", side, ["text", _label(str(other[1]), column)]]
                return test if head == "==" else ["-", ["number", 1], test]
        left, right = parts
        return [head, _as_number(left, right, columns), _as_number(right, left, columns)]
    return [head, *(resolved(part, columns) if isinstance(part, list) else part for part in parts)]


def _label(text: str, column: Column) -> str:
    label = column.label_of(text)
    if column.kind == "code" and not is_plain_number(label):
        raise UsageError(f"{quoted(label)} is not a number, as {quoted(column.name)} is.")
    return label


def _as_number(side: Expression, other: Expression, columns: Mapping[str, Column]) -> Expression:
    is_dated = other[0] == "column" and columns[other[1]].kind == "date"
    if side[0] != "text" and not (side[0] == "number" and is_dated):
        return resolved(side, columns)
    resolved(other, columns)  # labels are the likelier mistake
    text = str(side[1])
    value = parse_dates([text], ISO)[0] if is_dated else float(text) if is_plain_number(text) else np.nan
    if np.isnan(value):
        wanted = 'a date in quotes, such as "2024-03-01"' if is_dated else "a number"
        raise UsageError(f"{quoted(text)} is compared with {spelt(other)}, and is not {wanted}.")
    return ["number", float(value)]
