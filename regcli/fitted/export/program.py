"""A model as one expression, from a row's cells to its prediction, which SQL and Python print.

Beside a formula's arithmetic, it has these nodes:

    ["cell", column]              a number or a date
    ["equals", column, label]     a test, as are ["gap", column], ["is", a, b] and ["any", test, ...]
    ["case", test, value, ...]    the first value whose test holds; else a last odd one, or no number
    ["sum", part, ...]
    ["predictor", number]         one of the program's linear predictors

A gap or an unseen level gives no number, which spreads to the result.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from regcli.core.report import Expression
from regcli.design.curve_formula import substituted
from regcli.design.design import Design
from regcli.design.terms import Factor, Product
from regcli.design.variables import MISSING_LEVEL, TRUTHS, Variable
from regcli.fitted.export.equation import shifted_values
from regcli.models.solution import Equations
from regcli.tables.columns import Column
from regcli.tables.expression import FUNCTIONS, OPERATORS

_ZERO, _ONE = ["number", 0], ["number", 1]


class Program(NamedTuple):
    predictors: list[Expression]
    outputs: list[Expression]
    """The prediction, or the probability of each of the classes."""
    classes: Sequence[str]


def program_of(
    models: Mapping[Any, tuple[Design, Equations]], by: Column | None, classes: Sequence[str]
) -> Program:
    """`models` has each group's, or one under None."""
    predictors = {group: list(_predictors(*model)) for group, model in models.items()}
    outputs = {group: _outputs(*model, classes) for group, model in models.items()}
    if by is None:
        return Program(predictors[None], outputs[None], classes)

    def by_group(parts: Mapping[Any, list[Expression]], position: int) -> Expression:
        own = {group: found[position] if position < len(found) else _ZERO for group, found in parts.items()}
        return ["case", *(node for group, value in own.items() for node in (["equals", by, group], value))]

    if all(equations.curve for _, equations in models.values()):
        curve = _with_parameters_by_group({group: parts[0] for group, parts in predictors.items()}, by)
        is_known = by_group({group: [_ZERO] for group in models}, 0)
        return Program([["sum", curve, is_known]], next(iter(outputs.values())), classes)
    first, count = next(iter(outputs.values())), max(map(len, predictors.values()))
    is_shared = all(own == first for own in outputs.values())
    merged = first if is_shared else [by_group(outputs, position) for position in range(len(first))]
    return Program([by_group(predictors, position) for position in range(count)], merged, classes)


def _with_parameters_by_group(curves: Mapping[Any, Expression], by: Column) -> Expression:
    """Write what the groups' curves share once, since each costly part of a curve takes a column in SQL."""
    first = next(iter(curves.values()))
    if all(curve == first for curve in curves.values()):
        return first
    head, *parts = first
    has_one_shape = all(curve[0] == head and len(curve) == len(first) for curve in curves.values())
    if has_one_shape and (head in OPERATORS or head in FUNCTIONS):
        branches = (
            {group: curve[place + 1] for group, curve in curves.items()} for place in range(len(parts))
        )
        return [head, *(_with_parameters_by_group(branch, by) for branch in branches)]
    return ["case", *(node for group, curve in curves.items() for node in (["equals", by, group], curve))]


def _outputs(design: Design, equations: Equations, classes: Sequence[str]) -> list[Expression]:
    if not classes:
        return equations.outputs
    own = dict(zip(design.classes, equations.outputs, strict=True))
    return [own.get(label, ["*", _ZERO, ["predictor", 0]]) for label in classes]


def _predictors(design: Design, equations: Equations) -> Iterator[Expression]:
    if equations.curve:
        yield substituted(equations.curve, "column", {v.name: _value(design, v) for v in design.features})
        return

    def combination(values: list[float]) -> list[Expression]:
        """The columns that differ only in a spline's column make one piecewise cubic."""
        parts: list[Expression] = [["number", values[0]]]
        mixes: dict[tuple[str, Product], dict[int, float]] = defaultdict(dict)
        for value, factors in zip(values[1:], design.products, strict=True):
            if spline := next((factor for factor in factors if isinstance(factor.level, int)), None):
                others = tuple(factor for factor in factors if factor != spline)
                mixes[spline.name, others][int(spline.level or 0)] = value
            else:
                parts.append(_product(design, ["number", value], factors))
        splined = (
            _product(design, _piecewise(design, name, mix), others) for (name, others), mix in mixes.items()
        )
        return [*parts, *splined]

    # Each guard is 0 for a row that `predict` answers, and else no number.
    guards = [] if design.accepts_new_levels else [_is_known(design, v) for v in design.features if v.levels]
    for values in (
        () if equations.conditions is None else shifted_values(design, equations.conditions).T.tolist()
    ):
        is_broken = ["is", [">", ["abs", ["sum", *combination(values)]], _ONE], _ONE]
        guards.append(["case", is_broken, ["case"], _ZERO])
    offsets = [_value(design, offset) for offset in design.offsets]
    for values in shifted_values(design, equations.values).T.tolist():
        yield ["sum", *combination(values), *offsets, *guards]


def _product(design: Design, first: Expression, factors: Product) -> Expression:
    if not factors:
        return first
    return ["*", first, reduce(lambda left, right: ["*", left, right], (_factor(design, f) for f in factors))]


def _piecewise(design: Design, name: str, mix: Mapping[int, float]) -> Expression:
    """A mix of a spline's columns, by their numbers."""
    variable = design.variables[name]
    assert variable.spline is not None
    pieces = variable.spline.pieces(np.array([mix.get(n + 1, 0.0) for n in range(variable.spline.width)]))
    x, cases = _value(design, variable), list[Expression]()
    for (origin, coefficients), following in zip(pieces, [*pieces[1:], None], strict=True):
        polynomial: Expression = ["number", coefficients[-1]]
        for coefficient in coefficients[-2::-1]:
            polynomial = ["+", ["number", coefficient], ["*", ["-", x, ["number", origin]], polynomial]]
        cases += [["is", ["<", x, ["number", following[0]]], _ONE], polynomial] if following else [polynomial]
    return ["case", *cases]


def _is_known(design: Design, variable: Variable) -> Expression:
    return [
        "case",
        *(node for level in variable.levels or () for node in (_is_level(design, variable, level), _ZERO)),
    ]


def _is_level(design: Design, variable: Variable, level: str) -> Expression:
    is_filled = design.impute and level == MISSING_LEVEL
    if variable.expression and variable.expression[0] == "truth":
        if is_filled:
            return _has_gap(design, variable)
        return ["is", _from_cells(design, variable.expression[1]), ["number", TRUTHS.index(level)]]
    test = ["equals", design.columns[variable.columns[0]], level]
    return ["any", test, _has_gap(design, variable)] if is_filled else test


def _has_gap(design: Design, variable: Variable) -> Expression:
    return ["any", *(["gap", design.columns[name]] for name in variable.columns)]


def _factor(design: Design, factor: Factor) -> Expression:
    variable = design.variables[factor.name]
    if isinstance(factor.level, int):
        return _piecewise(design, factor.name, {factor.level: 1.0})
    if factor.level is not None:
        return ["case", _is_level(design, variable, factor.level), _ONE, _ZERO]
    value = _value(design, variable)
    return value if factor.power == 1 else ["^", value, ["number", factor.power]]


def _value(design: Design, variable: Variable) -> Expression:
    value = _from_cells(design, variable.expression or ["column", variable.name])
    if variable.fill is not None:  # a value outside a function's domain is not a gap to fill
        value = ["case", _has_gap(design, variable), ["number", variable.fill], value]
    return (
        ["-" if variable.shift > 0 else "+", value, ["number", abs(variable.shift)]]
        if variable.shift
        else value
    )


def _from_cells(design: Design, expression: Expression) -> Expression:
    head, *parts = expression
    if head == "column":
        return ["cell", design.columns[parts[0]]]
    if head == "is":
        column, label = design.columns[parts[0][1]], parts[1][1]
        return ["case", ["equals", column, label], _ONE, ["gap", column], ["case"], _ZERO]
    return [head, *(_from_cells(design, part) if isinstance(part, list) else part for part in parts)]
