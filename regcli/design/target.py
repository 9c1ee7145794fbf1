"""What the left side of a formula stands for: a number, classes or a proportion."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Literal

import numpy as np

from regcli.core.errors import UsageError
from regcli.core.options.groups import ColumnOptions
from regcli.core.report import Expression
from regcli.design.variables import CATEGORIES, as_category, as_term
from regcli.numerics.arrays import Array
from regcli.tables.expression import CONDITIONS
from regcli.tables.numbers import parse_numbers
from regcli.tables.table import InputTable

Wish = Literal["number", "classes", "binomial", "any"]
"""The target that the named methods take. A binomial method takes two classes or a proportion."""
Kind = Literal["number", "classes", "zero or one", "proportion"]
"""A target of 0 and 1 is classes that nobody asked for. A column of labels is classes, whatever this says."""


@dataclass(frozen=True)
class Response:
    name: str
    expression: Expression
    kind: Kind
    is_logged: bool
    """Whether the model explains the logarithm of the expression."""
    trials: Expression | None = None
    """With cbind(successes, failures), each row's number of trials, which is its weight."""


def resolve_response(
    table: InputTable, target: Expression, asked: ColumnOptions, categorical: Collection[str], wish: Wish
) -> Response:
    is_logged = asked.log_target
    if target[0] == "log" and not is_logged:
        target = target[1]
        is_logged = True
    name = as_term(target)
    must_be_number = is_logged and wish == "any"
    if target[0] == "cbind":
        if asked.weights:
            raise UsageError("cbind() gives each row's trials, which are its weights. Drop --weights.")
        _, successes, failures = target
        trials = _trials(successes, failures)
        share = ["/", successes, trials]
        return Response(name, share, "number" if must_be_number else "proportion", is_logged, trials)
    if target[0] == "column" and target[1] in categorical:
        return Response(name, as_category(target), "number", is_logged)
    if target[0] in CATEGORIES or must_be_number:
        return Response(name, target, "number", is_logged)
    kind = _kind_of(table, target, wish, has_weights=bool(asked.weights))
    if kind in ("classes", "zero or one"):
        target = as_category(target)
    return Response(name, target, kind, is_logged)


def _trials(successes: Expression, failures: Expression) -> Expression:
    """In cbind(y, n - y) the trials are n itself, so that new rows need no y."""
    if failures[0] == "-" and failures[2] == successes:
        return list(failures[1])
    return ["+", successes, failures]


def _kind_of(table: InputTable, target: Expression, wish: Wish, has_weights: bool) -> Kind:
    operation = target[0]
    if wish == "number":
        return "number"
    if wish == "any":
        is_binary = operation in CONDITIONS or (operation == "column" and _is_zero_or_one(table, target[1]))
        return "zero or one" if is_binary else "number"
    if wish == "classes" or operation in CONDITIONS:
        return "classes"
    if operation == "column":
        is_proportion = _holds_proportions(table, target[1], has_weights)
    else:
        is_proportion = has_weights or operation == "/"
    return "proportion" if is_proportion else "classes"


def _is_zero_or_one(table: InputTable, name: str) -> bool:
    values = _distinct_values(table, name, lambda values: np.isin(values, [0, 1]), of_all_rows=True)
    return len(values) == 2


def _holds_proportions(table: InputTable, name: str, has_weights: bool) -> bool:
    # Without weights a proportion can only be refused, which is not worth a pass over the rows.
    values = _distinct_values(table, name, lambda values: (values >= 0) & (values <= 1), has_weights)
    has_fractions = bool((values % 1 > 0).any())
    return has_fractions and (has_weights or len(values) > 2)


def _distinct_values(
    table: InputTable, name: str, is_allowed: Callable[[Array], Array], of_all_rows: bool
) -> Array:
    """Return a column's distinct values if they are all allowed numbers, and otherwise an empty array."""

    def values_so_far() -> Array | None:
        if not table.may_hold(name, "number"):
            return None
        values = np.unique(parse_numbers(list(table.cells(name)), table.columns([name])[0].decimal))
        values = values[~np.isnan(values)]
        return values if is_allowed(values).all() else None

    values = values_so_far()
    if values is not None and of_all_rows and table.survey([name]):
        values = values_so_far()
    return np.empty(0) if values is None else values
