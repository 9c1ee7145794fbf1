"""R's scale(): a centre and a spread that are learned from the training rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from regcli.core.errors import UsageError
from regcli.core.report import Expression
from regcli.design.design import Design
from regcli.design.roles import Roles
from regcli.design.training.folds import Subset
from regcli.design.training.rows import Rows
from regcli.design.variables import Variable, derive
from regcli.numerics.arrays import Array
from regcli.numerics.tolerances import ROUNDING
from regcli.tables.block import Block
from regcli.tables.expression import evaluate


def check_scaled_target(roles: Roles, needs_positive_values: bool) -> None:
    if not roles.target.is_scaled:
        return
    name = roles.target.name
    if needs_positive_values or roles.log_target or roles.classifies or roles.target_kind != "number":
        raise UsageError(f"{name} can be any number, which this model's target cannot. Drop scale().")
    if "by" in roles.steering:
        raise UsageError(f"{name} would have other units in each group of --by. Drop one or the other.")


def with_scales_learned(roles: Roles, rows: Rows) -> tuple[Roles, Rows]:
    """Give every scale() the centre and the spread of these rows, and compute the rows' variables anew."""
    learned = partial(_learned_variable, rows=rows, frequency=roles.steered_by("frequency"))
    roles = replace(
        roles,
        target=learned(roles.target),
        features={name: learned(variable) for name, variable in roles.features.items()},
        offsets=list(map(learned, roles.offsets)),
    )
    return roles, _Rescaled(rows, roles.scaled)


def with_scales_of(rows: Rows, design: Design) -> Design:
    """Give the design a fold's centres and spreads. The target keeps its own, so errors have one unit."""
    frequency = design.frequency.name if design.frequency else None
    learned = partial(_learned_variable, rows=rows, frequency=frequency)
    return replace(
        design, features=tuple(map(learned, design.features)), offsets=tuple(map(learned, design.offsets))
    )


def rescaled(subset: Subset, design: Design) -> Subset:
    """Return the same rows in the same parts, with the scaled variables as this design computes them."""
    folds = subset.folds
    variables = design.scaled
    rescaled_folds = folds.restated(
        rows=lambda: _Rescaled(folds.rows, variables), sample=lambda: derive(folds.sample, variables)
    )
    return Subset(rescaled_folds, subset.parts)


def _learned_variable(variable: Variable, rows: Rows, frequency: str | None) -> Variable:
    if not (variable.expression and variable.is_scaled):
        return variable
    return replace(variable, expression=_learned(variable.expression, rows, frequency))


def _learned(expression: Expression, rows: Rows, frequency: str | None) -> Expression:
    """As in R, weights play no part, and the spread of values that are not centred is about 0."""
    if expression[0] != "scale":
        return [_learned(part, rows, frequency) if isinstance(part, list) else part for part in expression]
    _, x, centre, spread = expression
    count, total, _ = _moments(x, 0.0, rows, frequency)
    origin = 0.0 if centre is None else total / max(count, 1)
    _, _, squares = _moments(x, origin, rows, frequency)
    deviation = (squares / max(count - 1, 1)) ** 0.5
    if deviation <= 2 * ROUNDING * abs(origin):  # a constant stays one, and is dropped as such
        deviation = 1.0
    return ["scale", x, None if centre is None else origin, None if spread is None else deviation]


def _moments(x: Expression, origin: float, rows: Rows, frequency: str | None) -> list[float]:
    """Return the count of the values that are no gaps, and the sums of x − origin and of its square."""

    def sums(block: Block) -> Array:
        values = np.broadcast_to(evaluate(x, block), len(block))
        is_known = np.isfinite(values)
        deviations = values[is_known] - origin
        repeats = block[frequency][is_known] if frequency else np.ones(len(deviations))
        return np.array([repeats.sum(), repeats @ deviations, repeats @ deviations**2])

    return list(map(float, rows.reduce(sums)))


class _Rescaled(Rows):
    """Some rows whose scaled variables are computed again as they are read."""

    def __init__(self, rows: Rows, variables: Sequence[Variable]) -> None:
        self._rows = rows
        self._variables = variables

    def _on_rescaled[T](self, function: Callable[[Block], T]) -> Callable[[Block], T]:
        variables = self._variables  # a cluster is sent the function, which must not hold the rows
        return lambda block: function(derive(block, variables))

    def map[T](self, function: Callable[[Block], T], width: int = 0) -> Iterator[T]:
        return self._rows.map(self._on_rescaled(function), width)

    def reduce[T](self, function: Callable[[Block], T], width: int = 0) -> T:
        return self._rows.reduce(self._on_rescaled(function), width)
