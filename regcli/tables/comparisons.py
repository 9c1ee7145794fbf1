"""An expression meets its columns: what a constant means depends on the column that it is compared with."""

from collections.abc import Mapping

import numpy as np

from regcli.core.errors import UsageError
from regcli.core.report import Expression
from regcli.core.text import is_plain_number, quoted
from regcli.tables.columns import Column
from regcli.tables.dates import ISO, parse_dates
from regcli.tables.expression import COMPARISONS, CONDITIONS, LOGIC, MEMBERSHIPS, nodes, spelt

_CONSTANTS = ("number", "text", "logical")


def matched_with_text(expression: Expression) -> set[str]:
    """Return the columns that == or != compares with text in quotes."""
    names: set[str] = set()
    for head, *parts in nodes(expression):
        if head in ("==", "!=", *MEMBERSHIPS):
            subject, *others = parts
            for other in others:
                if sorted([subject[0], other[0]]) == ["column", "text"]:
                    names.add(subject[1] if subject[0] == "column" else other[1])
    return names


def as_comparisons(membership: Expression) -> Expression:
    """Restate a test against a list as one comparison with each item."""
    head, subject, *items = membership
    is_any = ["|", *(["==", subject, item] for item in items)]
    return ["true", is_any] if head == "%in%" else is_any


def as_condition(expression: Expression, columns: Mapping[str, Column]) -> Expression:
    """Make a condition of a column of TRUE and FALSE or, as in R, of a number, which holds unless it is 0."""
    if expression[0] in CONDITIONS:
        return expression
    if expression[0] != "column":
        return ["!=", expression, ["number", 0]]
    column = columns[expression[1]]
    if column.kind == "boolean":
        return ["==", expression, ["logical", True]]
    if column.kind == "label":
        raise UsageError(
            f"{quoted(column.name)} holds labels, so it is no condition. Compare it with one, by ==."
        )
    return ["!=", expression, ["number", 0]]


def resolved(expression: Expression, columns: Mapping[str, Column]) -> Expression:
    """Return the expression with dates as numbers, and comparisons of labels as ["is", column, text]."""
    head, *parts = expression
    if head == "column" and columns[parts[0]].is_label:
        raise UsageError(
            f"{quoted(parts[0])} holds labels, which take no arithmetic. "
            "Compare it with a label in quotes, by == or !=."
        )
    if head == "logical":
        return ["number", int(parts[0])]
    if head in MEMBERSHIPS:
        return resolved(as_comparisons(expression), columns)
    if head in LOGIC:
        return [head, *[resolved(as_condition(part, columns), columns) for part in parts]]
    if head not in COMPARISONS:
        return [head, *[resolved(part, columns) if isinstance(part, list) else part for part in parts]]
    left, right = parts
    if head in ("==", "!="):
        is_equal = _label_test(left, right, columns) or _label_test(right, left, columns)
        if is_equal:
            return is_equal if head == "==" else ["-", ["number", 1], is_equal]
    return [head, _as_number(left, right, columns), _as_number(right, left, columns)]


def _label_test(side: Expression, other: Expression, columns: Mapping[str, Column]) -> Expression | None:
    """Return the test that `side` equals `other`, if these are a column of labels and a constant."""
    if side[0] != "column":
        return None
    column = columns[side[1]]
    if not column.is_label or other[0] not in _CONSTANTS:
        return None
    if other[0] == "logical":
        typed = str(int(other[1])) if column.kind == "code" else str(other[1]).lower()
    else:
        typed = str(other[1])
    label = column.label_of(typed)
    if column.kind == "code" and not is_plain_number(label):
        raise UsageError(f"{quoted(label)} is not a number, as {quoted(column.name)} is.")
    return ["is", side, ["text", label]]


def _as_number(side: Expression, other: Expression, columns: Mapping[str, Column]) -> Expression:
    """Resolve one side of a comparison. A constant is a date if the `other` side is one, else a number."""
    is_dated = other[0] == "column" and columns[other[1]].kind == "date"
    needs_reading = side[0] == "text" or (side[0] == "number" and is_dated)
    if not needs_reading:
        return resolved(side, columns)
    resolved(other, columns)  # labels are the likelier mistake, so their error comes first
    text = str(side[1])
    if is_dated:
        value = parse_dates([text], ISO)[0]
        expected = 'a date in quotes, such as "2024-03-01"'
    else:
        value = float(text) if is_plain_number(text) else np.nan
        expected = "a number"
    if np.isnan(value):
        raise UsageError(f"{quoted(text)} is compared with {spelt(other)}, and is not {expected}.")
    return ["number", float(value)]
