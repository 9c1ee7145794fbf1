"""Rows made up from what a model knows of its columns, to probe its shape when there are no real ones."""

from collections.abc import Iterator, Sequence

import numpy as np

from regcli.core.report import Expression
from regcli.design.design import Design
from regcli.tables.block import Block, Levels
from regcli.tables.expression import columns_in, nodes

_UNKNOWN_RANGE = (1.0, 2.0)
_ANOTHER_LABEL = "\0another"
"""A label that equals none of those that a formula compares a column with."""


def levels_of(design: Design, column: str) -> tuple[str, ...] | None:
    """Return a column's levels if the model takes it as a category, as it is or by C() of its numbers."""
    variable = design.variables.get(column)
    if variable and variable.levels is not None:
        return variable.levels
    coded = design.variables.get(f"C({column})")
    return coded.levels if coded else None


def made_up_rows(designs: Sequence[Design], count: int) -> Block:
    """Draw rows at random, within the training ranges and levels of these designs."""
    random = np.random.default_rng(0)
    names = list(dict.fromkeys(name for design in designs for name in design.needed_columns))
    values = np.empty((len(names), count))
    labels: dict[str, Levels] = {}
    for position, name in enumerate(names):
        users = [design for design in designs if name in design.needed_columns]
        levels = list(dict.fromkeys(level for design in users for level in levels_of(design, name) or ()))
        if all(design.columns[name].is_label for design in users):
            labels[name] = Levels(levels or [*_compared_labels(users, name), _ANOTHER_LABEL])
            values[position] = random.integers(len(labels[name].names), size=count)
        elif levels:
            values[position] = random.choice(np.array(levels, dtype=float), count)
        else:
            low, high = users[0].range_of(name) or _UNKNOWN_RANGE
            values[position] = random.uniform(low, high, count)
            if float(low).is_integer() and float(high).is_integer() and _is_matched(users, name):
                values[position, ::2] = values[position, ::2].round()
    positions = {name: position for position, name in enumerate(names)}
    return Block("", positions, values, labels, np.arange(count), np.arange(count))


def _is_matched(designs: Sequence[Design], column: str) -> bool:
    """Tell whether a column's exact values matter, as in factor(x %% 3) or x %in% c(1, 4)."""
    expressions = [v.expression for design in designs for v in design.features if v.expression]
    tests = (
        node for expression in expressions for node in nodes(expression) if node[0] in ("factor", "==", "!=")
    )
    return any(column in columns_in(test) for test in tests)


def _compared_labels(designs: Sequence[Design], column: str) -> list[str]:
    """List the labels that the designs' expressions compare a column with."""
    labels: list[str] = []
    for design in designs:
        for variable in design.features:
            if variable.expression:
                labels += _labels_in(variable.expression, column)
    return list(dict.fromkeys(labels))


def _labels_in(expression: Expression, column: str) -> Iterator[str]:
    if expression[:2] == ["is", ["column", column]]:
        yield expression[2][1]
    for operand in expression[1:]:
        if isinstance(operand, list):
            yield from _labels_in(operand, column)
