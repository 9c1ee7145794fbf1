"""Which column is the target, and whether it is a number, classes or a proportion."""

from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np

from regcli.core.errors import DataError, UsageError
from regcli.core.report import Expression
from regcli.core.text import listed, quoted
from regcli.numerics.arrays import Array
from regcli.tables.expression import COMPARISONS
from regcli.tables.numbers import parse_numbers
from regcli.tables.table import InputTable

Wish = Literal["number", "classes", "binomial", "any"]
"""What the methods that were named take. A binomial one takes two classes or a proportion."""
Kind = Literal["number", "classes", "zero or one", "proportion"]
"""A target of 0 and 1 is classes that nobody asked for. A column of labels is classes, whatever this says."""


def default_target(table: InputTable, options: Sequence[str], steering: Mapping[str, str], wish: Wish) -> str:
    """The last of the `options`. `steering` has the columns that steer the fit, each with its flag."""
    last = options[-1] if options else ""
    options = [name for name in options if name not in steering]
    if last in steering and (wish in ("classes", "binomial") or table.may_hold(last, "number")):
        raise UsageError(
            f"The last column, {quoted(last)}, would be the target, but {steering[last]} uses it. "
            "Name the target with -y."
        )
    if not options:
        raise DataError(f"{table.name} has no rows with a column left to be the target. Name one with -y.")
    name = options[-1]
    kind = table.columns([name])[0].kind
    if kind == "empty" and table.restriction:
        raise DataError(f"{quoted(name)} has no values in any row {table.restriction}. Check those rows.")
    if kind == "empty":
        raise DataError(
            f"The last column, {quoted(name)}, has no values. Name the target with -y. If it is a "
            "workbook's formula, open and save the workbook, so that its values are stored."
        )
    if kind == "number" or wish in ("classes", "binomial"):
        return name
    table.survey([name])
    if table.columns([name])[0].kind != "number":
        numeric = [other for other in options if table.may_hold(other, "number")]
        raise DataError(
            f"The last column, {quoted(name)}, is not numbers. Name the target with -y: "
            f"{listed(numeric, 20) or 'there is no numeric column, so check --sep'}. "
            "Naming a text column fits a classifier."
        )
    return name


def target_kind(table: InputTable, target: Expression, wish: Wish, has_weights: bool) -> Kind:
    head = target[0]
    if head == "cbind":
        return "proportion"
    if wish == "number":
        return "number"
    if head in COMPARISONS:
        return "zero or one" if wish == "any" else "classes"
    if head != "column":
        is_share = wish == "binomial" and (has_weights or head == "/")
        return "proportion" if is_share else "number" if wish == "any" else "classes"
    name = target[1]
    if wish == "any":
        return (
            "zero or one"
            if set(_values_within_unit(table, name, [0, 1], True).tolist()) == {0, 1}
            else "number"
        )
    if wish == "binomial":
        # Without weights it can only be refused, which is not worth a pass over the rows.
        values = _values_within_unit(table, name, None, of_all_rows=has_weights)
        if (values % 1 > 0).any() and (has_weights or len(values) > 2):
            return "proportion"
    return "classes"


def _values_within_unit(table: InputTable, name: str, allowed: list[int] | None, of_all_rows: bool) -> Array:
    """A numeric column's distinct values, if they lie from 0 to 1 and are among any that are `allowed`."""

    def seen() -> Array | None:
        if not table.may_hold(name, "number"):
            return None
        values = np.unique(parse_numbers(list(table.cells(name)), table.columns([name])[0].decimal))
        values = values[~np.isnan(values)]
        suits = (values >= 0) & (values <= 1) if allowed is None else np.isin(values, allowed)
        return values if suits.all() else None

    values = seen()
    if values is not None and of_all_rows and table.survey([name]):
        values = seen()
    return np.empty(0) if values is None else values
