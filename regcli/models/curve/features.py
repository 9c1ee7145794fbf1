"""The parts of a curve that a search can put anywhere: its waves, peaks, steps and bends."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from regcli.core.report import Expression
from regcli.design.curve_formula import parameters_in
from regcli.models.curve.function import PERIODIC_FUNCTIONS, CurveFunction, summands, with_operands
from regcli.tables.expression import COMPARISONS, columns_in, nodes

_SHAPING_FUNCTIONS = ("exp", "^", "abs", "atan")
"""Each of these makes a peak, a bend or a smooth step, if its argument has a centre."""
_STAND_IN: Expression = ["number", 0.5]
"""It replaces a feature that is taken out. Neither it nor 1 less it is 0, so it wipes out no other factor."""


@dataclass(frozen=True)
class Feature:
    """One wave, peak, step or bend."""

    parts: list[Expression]
    """These are the innermost functions and comparisons that hold its position or its frequency."""

    @property
    def parameters(self) -> list[str]:
        return list(dict.fromkeys(name for part in self.parts for name in parameters_in(part)))

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for part in self.parts for name in columns_in(part)))

    @property
    def angles(self) -> list[Expression]:
        """Give the arguments of its periodic functions. Only a wave has any."""
        return [part[1] for part in self.parts if part[0] in PERIODIC_FUNCTIONS]

    @property
    def is_single_cut(self) -> bool:
        """Tell whether it is one step or one bend."""
        return len(self.parameters) == 1 and all(part[0] in COMPARISONS for part in self.parts)

    def removed_from(self, function: CurveFunction) -> CurveFunction:
        """Give the curve with a constant in this feature's place."""

        def without_feature(node: Expression) -> Expression:
            return _STAND_IN if node in self.parts else with_operands(node, without_feature)

        return replace(function, expression=without_feature(function.expression))

    def parameters_of_terms(self, function: CurveFunction) -> set[str]:
        """Name the parameters of the summands that hold this feature, which include its height."""
        names: set[str] = set()
        for term in summands(function.expression):
            if any(node in self.parts for node in nodes(term)):
                names.update(parameters_in(term))
        return names


def features_of(expression: Expression) -> list[Feature]:
    """Find a curve's features. Parts that share a parameter, as a period's sine and cosine do, make one."""
    features: list[Feature] = []
    for part in _movable_parts(expression):
        linked = [feature for feature in features if set(feature.parameters) & set(parameters_in(part))]
        separate = [feature for feature in features if feature not in linked]
        linked_parts = [linked_part for feature in linked for linked_part in feature.parts]
        features = [*separate, Feature([*linked_parts, part])]
    return features


def _movable_parts(node: Expression) -> Iterator[Expression]:
    """Yield the innermost parts whose parameters can slide or stretch them along a column."""
    if not (parameters_in(node) and columns_in(node)):
        return
    head, *operands = node
    inner_parts = [part for operand in operands for part in _movable_parts(operand)]
    if inner_parts:
        yield from inner_parts
    elif (
        head in PERIODIC_FUNCTIONS
        or head in COMPARISONS
        or (head in _SHAPING_FUNCTIONS and _has_centre(node))
    ):
        yield node


def _has_centre(node: Expression) -> bool:
    """Tell whether it holds `x - centre`, or is `(x/centre)^steepness`, which is the same along log x."""
    if node[0] == "^":
        _, base, exponent = node
        if columns_in(base) and parameters_in(base) and parameters_in(exponent):
            return True
    sums_with_data = (part for part in nodes(node) if part[0] in ("+", "-") and columns_in(part))
    sides = (side for total in sums_with_data for side in total[1:])
    return any(parameters_in(side) and not columns_in(side) for side in sides)
