"""A curve's values and exact derivatives, by the chain rule over its expression."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from regcli.core.report import Expression
from regcli.design.curve_formula import parameters_in
from regcli.numerics.arrays import Array
from regcli.tables.expression import COMPARISONS, FUNCTIONS, OPERATORS

Columns = Mapping[str, Array]
Partials = dict[str, Any]

# From the argument u and the value v.
_SLOPES: dict[str, Callable[[Any, Any], Any]] = {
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
# From the operands a and b and the value v: the derivatives by a and by b.
_OPERAND_SLOPES: dict[str, tuple[Callable[[Any, Any, Any], Any], Callable[[Any, Any, Any], Any]]] = {
    "+": (lambda a, b, v: 1.0, lambda a, b, v: 1.0),
    "-": (lambda a, b, v: 1.0, lambda a, b, v: -1.0),
    "*": (lambda a, b, v: b, lambda a, b, v: a),
    "/": (lambda a, b, v: 1 / b, lambda a, b, v: -v / b),
    "^": (lambda a, b, v: b * a ** (b - 1), lambda a, b, v: v * np.log(a)),
}


def traced(
    expression: Expression, columns: Columns, values: Mapping[str, Any], wanted: Collection[str] = ()
) -> tuple[Any, Partials]:
    """The value, and its derivatives by those of the `wanted` parameters that it holds."""
    head, *parts = expression
    if head == "parameter":
        return values[parts[0]], {parts[0]: 1.0} if parts[0] in wanted else {}
    if head == "column":
        return columns[parts[0]], {}
    if head in ("number", "pi"):
        return np.float64(parts[0] if parts else math.pi), {}
    operands, inner = zip(*(traced(part, columns, values, wanted) for part in parts), strict=True)
    if head in COMPARISONS:
        return 1.0 * COMPARISONS[head](*operands), {}
    value = (FUNCTIONS.get(head) or OPERATORS[head])(*operands)
    partials: Partials = {}
    rules: Sequence[Callable[..., Any]] = _OPERAND_SLOPES.get(head) or [_SLOPES[head]]
    for rule, own in zip(rules, inner, strict=True):
        slope = rule(*operands, value) if own else None
        for name, partial in own.items():
            step = partial if isinstance(slope, float) and slope == 1 else slope * partial
            partials[name] = partials[name] + step if name in partials else step
    return value, partials


def degree_in(expression: Expression, names: Collection[str]) -> float:
    """Give its degree as a polynomial in these parameters, which is infinite if it is none."""
    head, *parts = expression
    if head == "parameter":
        return float(parts[0] in names)
    degrees = [degree_in(part, names) for part in parts if isinstance(part, list)] or [0.0]
    if head in ("+", "-", "*"):
        return sum(degrees) if head == "*" else max(degrees)
    if head == "/" and not degrees[1]:
        return degrees[0]
    return math.inf if any(degrees) else 0.0


@dataclass(frozen=True)
class CurveFunction:
    """Its methods take many sets of values at once, as (sets, parameters)."""

    expression: Expression
    names: Sequence[str]
    pinned: tuple[str, ...] = ()
    """The parameters of steps. Their derivatives count as 0, so that a descent leaves them in place."""

    def at(self, columns: Columns, values: Array, wanted: Sequence[int] = ()) -> tuple[Array, Array]:
        """The curve as (sets, rows), and its derivatives by some parameters as (sets, those, rows)."""
        names = [self.names[place] for place in wanted]
        by_name = dict(zip(self.names, values.T[:, :, None], strict=True))
        value, partials = traced(self.expression, columns, by_name, set(names) - set(self.pinned))
        shape = len(values), len(next(iter(columns.values())))
        slopes = np.empty((shape[0], len(names), shape[1]))
        for place, name in enumerate(names):
            slopes[:, place] = partials.get(name, 0.0)
        if not np.isfinite(slopes.sum()):  # such as 0 · log(0), where the curve itself is flat
            slopes[~np.isfinite(slopes)] = 0
        return np.broadcast_to(value, shape), slopes

    @cached_property
    def linear(self) -> Array:
        """Which parameters the curve is linear in, all together. Given the others, one solve finds them."""
        text, chosen = repr(self.expression), list[str]()
        for name in sorted(self.names, key=lambda name: text.count(repr(["parameter", name]))):
            if degree_in(self.expression, [*chosen, name]) == 1:
                chosen.append(name)
        return np.isin(self.names, chosen)

    @cached_property
    def has_corner(self) -> Array:
        """Which parameters lie in a comparison or an absolute value, where a derivative can jump."""
        corners = (node for node in nodes(self.expression) if node[0] == "abs" or node[0] in COMPARISONS)
        return np.isin(self.names, [name for node in corners for name in parameters_in(node)])

    @cached_property
    def components(self) -> list[Array]:
        """For each part of a sum, such as one of several peaks, which nonlinear parameters are its own."""
        groups: list[set[str]] = []
        for part in summands(self.expression):
            own = set(parameters_in(part)) - set(np.array(self.names)[self.linear])
            joined = own.union(*(group for group in groups if group & own))
            groups = [*(group for group in groups if not group & own), *([joined] if own else [])]
        return [np.isin(self.names, list(group)) for group in groups]


def nodes(expression: Expression) -> Iterator[Expression]:
    yield expression
    for part in expression[1:]:
        if isinstance(part, list):
            yield from nodes(part)


def summands(expression: Expression) -> list[Expression]:
    if expression[0] not in ("+", "-"):
        return [expression]
    return [*summands(expression[1]), *summands(expression[2])]
