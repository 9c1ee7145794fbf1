"""The parts of a curve that a search can put anywhere: its waves, peaks, steps and bends."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from regcli.core.report import Expression
from regcli.design.curve_formula import parameters_in
from regcli.models.curve.function import CurveFunction, nodes, summands
from regcli.tables.expression import COMPARISONS, columns_in

_PERIODIC = ("sin", "cos", "tan")
_SHAPING = ("exp", "^", "abs", "atan")
_LEVEL: Expression = ["number", 0.5]
"""What stands in for a feature that is taken out. Neither it nor 1 less it is 0."""


@dataclass(frozen=True)
class Feature:
    parts: list[Expression]
    """The innermost functions and comparisons that hold its position or its frequency."""

    @property
    def parameters(self) -> list[str]:
        return list(dict.fromkeys(name for part in self.parts for name in parameters_in(part)))

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for part in self.parts for name in columns_in(part)))

    @property
    def angles(self) -> list[Expression]:
        """The arguments of its periodic functions; empty unless it is a wave."""
        return [part[1] for part in self.parts if part[0] in _PERIODIC]

    @property
    def is_cut(self) -> bool:
        """Whether it is one step or bend."""
        return len(self.parameters) == 1 and all(part[0] in COMPARISONS for part in self.parts)

    def levelled(self, function: CurveFunction) -> CurveFunction:
        """Give the curve with a constant in this feature's place."""

        def without(node: Expression) -> Expression:
            if node in self.parts:
                return _LEVEL
            return [without(part) if isinstance(part, list) else part for part in node]

        return replace(function, expression=without(function.expression))

    def parameters_of_terms(self, function: CurveFunction) -> set[str]:
        """Give the parameters of the summands that hold it, which include its height."""
        terms = (term for term in summands(function.expression) if any(n in self.parts for n in nodes(term)))
        return {name for term in terms for name in parameters_in(term)}


def features_of(expression: Expression) -> list[Feature]:
    """Parts that share a parameter, as the sine and the cosine of one period do, are one feature."""
    features: list[Feature] = []
    for part in _movable_parts(expression):
        linked = [feature for feature in features if set(feature.parameters) & set(parameters_in(part))]
        joined = Feature([*(other for feature in linked for other in feature.parts), part])
        features = [*(feature for feature in features if feature not in linked), joined]
    return features


def _movable_parts(node: Expression) -> Iterator[Expression]:
    if not (parameters_in(node) and columns_in(node)):
        return
    head, *operands = node
    if inner := [part for operand in operands for part in _movable_parts(operand)]:
        yield from inner
    elif head in _PERIODIC or head in COMPARISONS or (head in _SHAPING and _has_position(node)):
        yield node


def _has_position(node: Expression) -> bool:
    """Whether it holds x − centre, or is (x/centre)^steepness, which is the same along log x."""
    if node[0] == "^" and columns_in(node[1]) and parameters_in(node[1]) and parameters_in(node[2]):
        return True
    sums = (part[1:] for part in nodes(node) if part[0] in ("+", "-") and columns_in(part))
    return any(parameters_in(side) and not columns_in(side) for sides in sums for side in sides)
