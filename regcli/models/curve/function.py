"""A curve's values and exact derivatives, by the chain rule over its expression.

An expression is a nested list, whose head names an operation and whose other items are its operands. So
`a*exp(x)` is `["*", ["parameter", "a"], ["exp", ["column", "x"]]]`.
"""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from regcli.core.report import Expression
from regcli.design.curve_formula import parameters_in
from regcli.numerics.arrays import Array
from regcli.tables.expression import COMPARISONS, FUNCTIONS, OPERATORS, nodes

Columns = Mapping[str, Array]

PERIODIC_FUNCTIONS = ("sin", "cos", "tan")

# Each gives a function's derivative, from its argument u and its value v.
_FUNCTION_RULES: dict[str, Callable[[Any, Any], Any]] = {
    "log": lambda u, v: 1 / u,
    "log2": lambda u, v: 1 / (u * math.log(2)),
    "log10": lambda u, v: 1 / (u * math.log(10)),
    "log1p": lambda u, v: 1 / (1 + u),
    "exp": lambda u, v: v,
    "sqrt": lambda u, v: 0.5 / v,
    "abs": lambda u, v: np.sign(u),
    "sin": lambda u, v: np.cos(u),
    "cos": lambda u, v: -np.sin(u),
    "tan": lambda u, v: 1 + v**2,
    "atan": lambda u, v: 1 / (1 + u**2),
}
# Each pair gives an operator's derivatives by a and by b, from those operands and its value v.
_OPERATOR_RULES: dict[str, tuple[Callable[[Any, Any, Any], Any], Callable[[Any, Any, Any], Any]]] = {
    "+": (lambda a, b, v: 1.0, lambda a, b, v: 1.0),
    "-": (lambda a, b, v: 1.0, lambda a, b, v: -1.0),
    "*": (lambda a, b, v: b, lambda a, b, v: a),
    "/": (lambda a, b, v: 1 / b, lambda a, b, v: -v / b),
    "^": (lambda a, b, v: b * a ** (b - 1), lambda a, b, v: v * np.log(a)),
}


class Evaluated(NamedTuple):
    """An expression's value and derivatives, each of which is a number or an array."""

    value: Any
    derivatives: dict[str, Any]
    """They are keyed by parameter. One that is missing is 0."""


def evaluate(
    expression: Expression, columns: Columns, values: Mapping[str, Any], wanted: Collection[str] = ()
) -> Evaluated:
    """Compute an expression, and its derivatives by the `wanted` parameters.

    The parameters' values broadcast against the columns.
    """
    head, *parts = expression
    if head == "parameter":
        name = parts[0]
        return Evaluated(values[name], {name: 1.0} if name in wanted else {})
    if head == "column":
        return Evaluated(columns[parts[0]], {})
    if head == "number":
        return Evaluated(np.float64(parts[0]), {})
    if head == "pi":
        return Evaluated(np.float64(math.pi), {})
    return _apply(head, [evaluate(part, columns, values, wanted) for part in parts])


def _apply(operation: str, operands: list[Evaluated]) -> Evaluated:
    """Apply a function, an operator or a comparison, and carry the derivatives through by the chain rule."""
    arguments = [operand.value for operand in operands]
    if operation in COMPARISONS:  # it is 0 or 1, and so is level on both sides of its jump
        return Evaluated(COMPARISONS[operation](*arguments).astype(float), {})

    value = (FUNCTIONS.get(operation) or OPERATORS[operation])(*arguments)
    rules: Sequence[Callable[..., Any]] = _OPERATOR_RULES.get(operation) or [_FUNCTION_RULES[operation]]
    derivatives: dict[str, Any] = {}
    for rule, operand in zip(rules, operands, strict=True):
        if not operand.derivatives:
            continue
        outer = rule(*arguments, value)
        is_one = isinstance(outer, float) and outer == 1  # multiplying by it would only copy an array
        for name, inner in operand.derivatives.items():
            term = inner if is_one else outer * inner
            derivatives[name] = derivatives[name] + term if name in derivatives else term
    return Evaluated(value, derivatives)


def degree_in(expression: Expression, names: Collection[str]) -> float:
    """Give an expression's degree as a polynomial in these parameters, or infinity if it is no polynomial."""
    head, *parts = expression
    if head == "parameter":
        return 1 if parts[0] in names else 0
    degrees = [degree_in(part, names) for part in parts if isinstance(part, list)]
    if head in ("+", "-"):
        return max(degrees)
    if head == "*":
        return sum(degrees)
    if head == "/" and degrees[1] == 0:
        return degrees[0]
    return math.inf if any(degrees) else 0


def summands(expression: Expression) -> list[Expression]:
    """Split an expression into the terms that it adds or subtracts."""
    if expression[0] not in ("+", "-"):
        return [expression]
    return [*summands(expression[1]), *summands(expression[2])]


def with_operands(expression: Expression, change: Callable[[Expression], Expression]) -> Expression:
    """Copy an expression, with a change applied to each of its operands."""
    return [change(part) if isinstance(part, list) else part for part in expression]


@dataclass(frozen=True)
class Tangent:
    """A curve and its derivatives, at several sets of values."""

    curve: Array
    """Its shape is (sets, rows)."""
    derivatives: Array
    """Its shape is (sets, wanted parameters, rows)."""


@dataclass(frozen=True)
class CurveFunction:
    """A curve as a function of its parameters, whose values come in the order of `names`."""

    expression: Expression
    names: Sequence[str]
    pinned: tuple[str, ...] = ()
    """These are the places of steps. Their derivatives count as 0, so that a descent leaves them alone."""

    def by_name(self, values: Array) -> dict[str, Any]:
        return dict(zip(self.names, values, strict=True))

    def mask_of(self, names: Collection[str]) -> Array:
        """Tell of each parameter whether it is among these."""
        return np.isin(self.names, list(names))

    def names_in(self, mask: Array) -> list[str]:
        return list(compress(self.names, mask))

    def tangent(self, columns: Columns, values: Array, wanted: Sequence[int] = ()) -> Tangent:
        """Compute the curve, and its derivatives by the parameters at the `wanted` positions.

        `values` is (sets, parameters).
        """
        wanted_names = [self.names[position] for position in wanted]
        # Each parameter is (sets, 1), so that it broadcasts against the rows.
        parameters = self.by_name(values.T[:, :, None])
        curve = evaluate(self.expression, columns, parameters, set(wanted_names) - set(self.pinned))

        set_count = len(values)
        row_count = len(next(iter(columns.values())))
        derivatives = np.empty((set_count, len(wanted_names), row_count))
        for position, name in enumerate(wanted_names):
            derivatives[:, position] = curve.derivatives.get(name, 0.0)
        if not np.isfinite(derivatives.sum()):  # such as 0 · log(0), where the curve itself is flat
            derivatives[~np.isfinite(derivatives)] = 0
        return Tangent(np.broadcast_to(curve.value, (set_count, row_count)), derivatives)

    def at(self, columns: Columns, values: Array) -> Array:
        """Compute the curve in each row, for one set of values."""
        return np.asarray(self.tangent(columns, values[None]).curve[0])

    def jacobian(self, columns: Columns, values: Array) -> Array:
        """Compute the curve's derivatives for one set of values, as (rows, parameters)."""
        every_parameter = range(len(self.names))
        return np.asarray(self.tangent(columns, values[None], every_parameter).derivatives[0].T)

    @property
    def is_pinned(self) -> Array:
        return self.mask_of(self.pinned)

    @cached_property
    def is_linear(self) -> Array:
        """Mark parameters that the curve is jointly linear in, so that, given the rest, OLS finds them.

        In `a*b*x` either could be marked, but not both. Those that are written fewest times go first.
        """

        def occurrences(name: str) -> int:
            return list(nodes(self.expression)).count(["parameter", name])

        linear: list[str] = []
        for name in sorted(self.names, key=occurrences):
            if degree_in(self.expression, [*linear, name]) == 1:
                linear.append(name)
        return self.mask_of(linear)

    @cached_property
    def has_corner(self) -> Array:
        """Mark the parameters in a comparison or an absolute value, where a derivative can jump."""
        corners = (node for node in nodes(self.expression) if node[0] == "abs" or node[0] in COMPARISONS)
        return self.mask_of([name for corner in corners for name in parameters_in(corner)])

    @cached_property
    def components(self) -> list[Array]:
        """Mark the nonlinear parameters of each separate part of a sum, such as each of several peaks.

        Summands that share a nonlinear parameter are one part.
        """
        linear = set(self.names_in(self.is_linear))
        groups: list[set[str]] = []
        for summand in summands(self.expression):
            nonlinear = set(parameters_in(summand)) - linear
            if nonlinear:
                linked = [group for group in groups if group & nonlinear]
                separate = [group for group in groups if not group & nonlinear]
                groups = [*separate, nonlinear.union(*linked)]
        return [self.mask_of(group) for group in groups]
