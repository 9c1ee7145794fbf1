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
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise, zip_longest
from typing import Any

import numpy as np

from regcli.core.report import Expression
from regcli.design.curve_formula import substituted
from regcli.design.design import Design
from regcli.design.terms import Factor, Product
from regcli.design.variables import MISSING_LEVEL, TRUTHS, Variable
from regcli.fitted.export.equation import shifted_values
from regcli.models.solution import Equations
from regcli.tables.columns import Column
from regcli.tables.expression import FUNCTIONS, OPERATORS, outlasts_gaps

_ZERO: Expression = ["number", 0]
_ONE: Expression = ["number", 1]
_NO_NUMBER: Expression = ["case"]
_SAME_LEVEL = 1e-12
"""A computed value within this share of a level has it, since each database rounds in its own way."""


@dataclass(frozen=True)
class ClosedForm:
    """One group's model, or the only one."""

    design: Design
    equations: Equations


@dataclass(frozen=True)
class Program:
    predictors: list[Expression]
    """The linear predictors, to which the outputs refer by number."""
    outputs: list[Expression]
    """The prediction, or the probability of each of the classes."""
    classes: Sequence[str]


def program_of(models: Mapping[Any, ClosedForm], by: Column | None, classes: Sequence[str]) -> Program:
    """Join the models of the groups in the column `by`. Without one, the only model is under None."""
    predictors = {group: _predictors(model) for group, model in models.items()}
    outputs = {group: _outputs(model, classes) for group, model in models.items()}
    if by is None:
        return Program(predictors[None], outputs[None], classes)

    first_outputs = next(iter(outputs.values()))
    if all(model.equations.curve for model in models.values()):
        curve = _with_parameters_by_group({group: curves[0] for group, curves in predictors.items()}, by)
        guard = _by_group(dict.fromkeys(models, _ZERO), by)  # an unknown group gets no number
        return Program([["sum", curve, guard]], first_outputs, classes)
    if all(of_group == first_outputs for of_group in outputs.values()):
        return Program(_each_by_group(predictors, by), first_outputs, classes)
    return Program(_each_by_group(predictors, by), _each_by_group(outputs, by), classes)


def _case(branches: Iterable[tuple[Expression, Expression]]) -> Expression:
    """Return the value of the first (test, value) whose test holds, or else no number."""
    return ["case", *(node for branch in branches for node in branch)]


def _holds(comparison: Expression) -> Expression:
    """Turn a comparison, whose value is 1 or 0, into a test."""
    return ["is", comparison, _ONE]


def _by_group(values: Mapping[Any, Expression], by: Column) -> Expression:
    return _case((["equals", by, group], value) for group, value in values.items())


def _each_by_group(lists: Mapping[Any, list[Expression]], by: Column) -> list[Expression]:
    """Join the groups' lists place by place. A group with fewer classes has a shorter one, and gets 0."""
    places = zip_longest(*lists.values(), fillvalue=_ZERO)
    return [_by_group(dict(zip(lists, values, strict=True)), by) for values in places]


def _with_parameters_by_group(curves: Mapping[Any, Expression], by: Column) -> Expression:
    """Write what the groups' curves share once, since each costly part of a curve takes a column in SQL."""
    first = next(iter(curves.values()))
    if all(curve == first for curve in curves.values()):
        return first
    head = first[0]
    has_one_shape = all(curve[0] == head and len(curve) == len(first) for curve in curves.values())
    if not (has_one_shape and (head in OPERATORS or head in FUNCTIONS)):
        return _by_group(curves, by)
    arguments = [{group: curve[place] for group, curve in curves.items()} for place in range(1, len(first))]
    return [head, *(_with_parameters_by_group(argument, by) for argument in arguments)]


def _outputs(model: ClosedForm, classes: Sequence[str]) -> list[Expression]:
    if not classes:
        return model.equations.outputs
    probabilities = dict(zip(model.design.classes, model.equations.outputs, strict=True))
    never = [
        "*",
        _ZERO,
        ["predictor", 0],
    ]  # unlike a plain 0, it is no number where the row has no prediction
    return [probabilities.get(label, never) for label in classes]


def _predictors(model: ClosedForm) -> list[Expression]:
    design = model.design
    if model.equations.curve:
        variables = {variable.name: _value(design, variable) for variable in design.features}
        return [substituted(model.equations.curve, "column", variables)]
    offsets = [_value(design, offset) for offset in design.offsets]
    guards = _guards(model)
    return [
        ["sum", *_terms(design, coefficients), *offsets, *guards]
        for coefficients in shifted_values(design, model.equations.values).T.tolist()
    ]


def _guards(model: ClosedForm) -> list[Expression]:
    """Return terms that are 0 for a row that `predict` answers, and are no number for any other."""
    design = model.design
    guards = []
    categories = [variable for variable in design.features if variable.levels]
    if design.accepts_new_levels:
        guards += [_is_defined(design, variable) for variable in categories if variable.is_computed_category]
    else:
        guards += [_is_known(design, variable) for variable in categories]
    if model.equations.conditions is not None:
        for coefficients in shifted_values(design, model.equations.conditions).T.tolist():
            size = ["abs", ["sum", *_terms(design, coefficients)]]
            guards.append(["case", _holds([">", size, _ONE]), _NO_NUMBER, _ZERO])
    return guards


def _terms(design: Design, coefficients: Sequence[float]) -> list[Expression]:
    """Return the intercept, and each column times its coefficient.

    The columns that differ only in which of a spline's columns they use make one piecewise cubic.
    """
    intercept, *slopes = coefficients
    terms: list[Expression] = [["number", intercept]]
    spline_slopes: dict[tuple[str, Product], dict[int, float]] = defaultdict(dict)
    for slope, factors in zip(slopes, design.products, strict=True):
        spline = next((factor for factor in factors if isinstance(factor.level, int)), None)
        if spline is None:
            terms.append(_product(design, ["number", slope], factors))
        else:
            others = tuple(factor for factor in factors if factor != spline)
            spline_slopes[spline.name, others][int(spline.level or 0)] = slope
    for (name, others), by_column in spline_slopes.items():
        terms.append(_product(design, _piecewise(design, name, by_column), others))
    return terms


def _product(design: Design, coefficient: Expression, factors: Product) -> Expression:
    if not factors:
        return coefficient
    values = [_factor(design, factor) for factor in factors]
    return ["*", coefficient, reduce(lambda left, right: ["*", left, right], values)]


def _piecewise(design: Design, name: str, slopes: Mapping[int, float]) -> Expression:
    """Return a spline as one polynomial for each piece. `slopes` has its columns' by their numbers from 1."""
    variable = design.variables[name]
    spline = variable.spline
    assert spline is not None
    pieces = spline.pieces(np.array([slopes.get(number, 0.0) for number in range(1, spline.width + 1)]))
    x = _value(design, variable)
    nodes: list[Expression] = []
    for (origin, coefficients), (end, _) in pairwise(pieces):
        nodes += [_holds(["<", x, ["number", end]]), _polynomial(x, origin, coefficients)]
    last_origin, last_coefficients = pieces[-1]
    return ["case", *nodes, _polynomial(x, last_origin, last_coefficients)]


def _polynomial(x: Expression, origin: float, coefficients: Sequence[float]) -> Expression:
    """Return a polynomial in x − origin by Horner's rule. The constant is the first coefficient."""
    polynomial: Expression = ["number", coefficients[-1]]
    for coefficient in coefficients[-2::-1]:
        polynomial = ["+", ["number", coefficient], ["*", ["-", x, ["number", origin]], polynomial]]
    return polynomial


def _is_known(design: Design, variable: Variable) -> Expression:
    """Return 0 for a level that training saw, and else no number."""
    return _case((_is_level(design, variable, level), _ZERO) for level in variable.levels or ())


def _is_defined(design: Design, variable: Variable) -> Expression:
    """Return 0 where a computed category has a level, even a new one, or a gap; and else no number."""
    assert variable.expression is not None
    if variable.bands:
        tests = [_holds(_from_cells(design, condition)) for condition in variable.bands.values()]
    else:
        value = _from_cells(design, variable.expression[1])
        tests = [_holds(["==", ["-", value, value], _ZERO])]  # unlike a finite value, an infinite one fails
    return _case((test, _ZERO) for test in [_has_gap(design, variable), *tests])


def _is_level(design: Design, variable: Variable, level: str) -> Expression:
    is_filled = design.impute and level == MISSING_LEVEL
    if is_filled and variable.is_computed_category:
        return _is_missing(design, variable)
    match variable.expression:
        case ["truth", condition]:
            return ["is", _from_cells(design, condition), ["number", TRUTHS.index(level)]]
        case ["factor", argument]:
            return _has_value(_from_cells(design, argument), level, variable.levels or ())
        case ["bands", *_]:
            return _holds(_from_cells(design, variable.bands[level]))
    test = ["equals", design.columns[variable.columns[0]], level]
    return ["any", test, _has_gap(design, variable)] if is_filled else test


def _has_value(value: Expression, level: str, levels: Sequence[str]) -> Expression:
    """Test whether a computed number is at a level, and nearer to it than to any other."""
    number = float(level)
    half_gaps = [abs(float(other) - number) / 2 for other in levels if other not in (level, MISSING_LEVEL)]
    tolerance = min([_SAME_LEVEL * abs(number), *half_gaps])
    return _holds(["<=", ["abs", ["-", value, ["number", number]]], ["number", tolerance]])


def _is_missing(design: Design, variable: Variable) -> Expression:
    """Test whether gaps leave a variable without a value. A condition may have one despite them."""
    has_gap = _has_gap(design, variable)
    expression = variable.expression
    if expression is None or variable.bands or not outlasts_gaps(expression):
        return has_gap
    value = _from_cells(design, expression if variable.levels is None else expression[1])
    return _holds(["case", _holds(["==", value, value]), _ZERO, has_gap, _ONE, _ZERO])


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
    """Return a numeric variable, with any gap filled, less its shift."""
    value = _from_cells(design, variable.expression or ["column", variable.name])
    if variable.fill is not None:  # a value outside a function's domain is not a gap to fill
        value = ["case", _is_missing(design, variable), ["number", variable.fill], value]
    if not variable.shift:
        return value
    operator = "-" if variable.shift > 0 else "+"
    return [operator, value, ["number", abs(variable.shift)]]


def _from_cells(design: Design, expression: Expression) -> Expression:
    """Rewrite a formula's expression, which names columns, as one that reads cells."""
    match expression:
        case ["column", name]:
            return ["cell", design.columns[name]]
        case ["is", [_, name], [_, label]]:
            column = design.columns[name]
            return ["case", ["equals", column, label], _ONE, ["gap", column], _NO_NUMBER, _ZERO]
    head, *parts = expression
    parts = [_from_cells(design, part) if isinstance(part, list) else part for part in parts]
    match head:
        case "scale":
            x, centre, spread = parts
            return ["/", ["-", x, ["number", centre or 0.0]], ["number", spread or 1.0]]
        case "!":
            return ["-", _ONE, parts[0]]
        case "true":
            return ["case", _holds(parts[0]), _ONE, _ZERO]
        case "&":
            return _joined(parts, deciding=_ZERO)
        case "|":
            return _joined(parts, deciding=_ONE)
    return [head, *parts]


def _joined(conditions: list[Expression], deciding: Expression) -> Expression:
    """Join conditions as R does. Unless one decides, all agree, or else a gap leaves their sum no number."""
    decisions = [node for condition in conditions for node in (["is", condition, deciding], deciding)]
    return ["case", *decisions, [">", ["sum", *conditions], _ZERO]]
