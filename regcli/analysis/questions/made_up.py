"""Rows made up from what a model knows of its columns, to probe its shape when there are no real ones."""

from collections.abc import Iterator, Sequence

import numpy as np

from regcli.core.report import Expression
from regcli.design.design import Design
from regcli.tables.block import Block, Levels

_UNKNOWN_RANGE = 1.0, 2.0


def levels_of(design: Design, column: str) -> tuple[str, ...] | None:
    """If the model takes the column as a category: as it is, or by C() of its numbers."""
    variable = design.variables.get(column)
    if variable and variable.levels is not None:
        return variable.levels
    coded = design.variables.get(f"C({column})")
    return coded.levels if coded else None


def _compared_labels(expression: Expression, column: str) -> Iterator[str]:
    if expression[:2] == ["is", ["column", column]]:
        yield expression[2][1]
    for part in expression[1:]:
        yield from _compared_labels(part, column) if isinstance(part, list) else ()


def made_up_rows(designs: Sequence[Design], count: int) -> Block:
    """At random, within the training ranges and levels."""
    random = np.random.default_rng(0)
    columns = {name: design.columns[name] for design in designs for name in design.needed_columns}
    values, levels = np.empty((len(columns), count)), {}
    for row, name in zip(values, columns, strict=True):
        users = [design for design in designs if name in design.needed_columns]
        known = list(dict.fromkeys(level for design in users for level in levels_of(design, name) or ()))
        if all(design.columns[name].is_label for design in users):
            expressions = (v.expression for design in users for v in design.features if v.expression)
            compared = [label for expression in expressions for label in _compared_labels(expression, name)]
            levels[name] = Levels(known or [*dict.fromkeys(compared), "\0another"])
            row[:] = random.integers(len(levels[name].names), size=count)
        elif known:
            row[:] = random.choice(np.array(known, dtype=float), count)
        else:
            row[:] = random.uniform(*users[0].range_of(name) or _UNKNOWN_RANGE, count)
    positions = {name: position for position, name in enumerate(columns)}
    return Block("", positions, values, levels, np.arange(count), np.arange(count))
