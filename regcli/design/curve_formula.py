"""The text of --curve: an expression in which the names that are not columns are parameters."""

import ast
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from difflib import get_close_matches
from typing import NamedTuple

from regcli.core import limits
from regcli.core.errors import DataError, UsageError
from regcli.core.report import Expression
from regcli.core.text import listed, quoted, suggestion
from regcli.design.variables import Variable, variable_for
from regcli.tables.columns import Column
from regcli.tables.expression import COMPARISONS, Aliases, columns_in, split_at, typed_name

_NEAR_MISS = 0.8
_MOST_NODES = 400


class NamedCurve(NamedTuple):
    text: str
    meanings: dict[str, str]
    """Of its parameters, in order. {x} and {y} stand for the columns."""


NAMED_CURVES = {
    "exponential": NamedCurve(
        "a*exp(b*x)", {"a": "{y} where {x} is 0", "b": "the rate of growth; {y} doubles every 0.693/b"}
    ),
    "decay": NamedCurve(
        "a*exp(-k*x) + c",
        {
            "a": "how far {y} is from c where {x} is 0",
            "k": "the rate; the half-life is 0.693/k",
            "c": "the level that {y} settles at",
        },
    ),
    "power": NamedCurve(
        "a*x^b", {"a": "{y} where {x} is 1", "b": "the exponent; 1% more {x} gives about b% more {y}"}
    ),
    "michaelis-menten": NamedCurve(
        "vmax*x/(km + x)", {"vmax": "the {y} at saturation", "km": "the {x} that gives half of vmax"}
    ),
    "logistic": NamedCurve(
        "top/(1 + exp(-rate*(x - mid)))",
        {"top": "the ceiling of {y}", "rate": "the steepness", "mid": "the {x} at which {y} is half of top"},
    ),
    "dose-response": NamedCurve(
        "top + (bottom - top)/(1 + (x/ec50)^hill)",  # so written, it is defined at a dose of 0
        {
            "bottom": "the lower plateau",
            "top": "the upper plateau",
            "ec50": "the {x} that gives a {y} halfway between them",
            "hill": "the steepness, which is negative if {y} falls",
        },
    ),
    "peak": NamedCurve(
        "height*exp(-(x - centre)^2/(2*width^2)) + base",
        {
            "height": "the peak's height above base",
            "centre": "the {x} of its top",
            "width": "its SD; the full width at half height is 2.355 of these",
            "base": "the level away from the peak",
        },
    ),
    "sine": NamedCurve(
        "amplitude*sin(2*pi*x/period + phase) + base",
        {
            "amplitude": "half the swing",
            "period": "the length of a cycle in {x}",
            "phase": "the angle, in radians, where {x} is 0",
            "base": "the mean level",
        },
    ),
}


class CurveFormula(NamedTuple):
    expression: Expression
    """["parameter", name] stands for a value to fit."""
    parameters: tuple[str, ...]
    name: str | None = None
    """If it is one of the named curves."""


class _CurveAliases(Aliases):
    """Letter case tells a rate K from a column k, so here a bare name must match exactly."""

    def __init__(self, columns: Sequence[str], declared: Collection[str]) -> None:
        super().__init__(columns)
        self._columns = set(columns) - set(declared)
        self._declared = declared

    def of_token(self, token: re.Match[str]) -> str:
        name = token[2]
        if name is None or name in self._columns:
            return super().of_token(token)
        if name == "pi" and name not in self._declared:
            return self._alias("pi", ["pi"])
        return self._alias(f"p{len(self.meanings)}", ["parameter", name])


def _nodes(expression: Expression) -> Iterator[Expression]:
    yield expression
    for part in expression[1:]:
        yield from _nodes(part) if isinstance(part, list) else ()


def parameters_in(expression: Expression) -> list[str]:
    return list(dict.fromkeys(node[1] for node in _nodes(expression) if node[0] == "parameter"))


def substituted(expression: Expression, kind: str, values: dict[str, Expression]) -> Expression:
    """With each ["column", name] or ["parameter", name] replaced."""
    if expression[0] == kind:
        return values[expression[1]]
    return [substituted(part, kind, values) if isinstance(part, list) else part for part in expression]


def with_variables(curve: CurveFormula, columns: Mapping[str, Column]) -> tuple[CurveFormula, list[Variable]]:
    """The curve as a function of numbers alone, and the variables that give those numbers.

    Each comparison with a label or a quoted value becomes a variable of 0 and 1, named as a column is.
    """
    variables: dict[str, Variable] = {}

    def has_text(node: Expression) -> bool:
        return any(part[0] == "text" for part in _nodes(node))

    def of_numbers(node: Expression) -> Expression:
        is_comparison = node[0] in COMPARISONS and columns_in(node) and not parameters_in(node)
        has_labels = any(columns[name].is_label for name in columns_in(node))
        if node[0] == "column" or (is_comparison and (has_labels or has_text(node))):
            variable = variable_for(node, columns)
            variables[variable.name] = variable
            return ["column", variable.name]
        return [of_numbers(part) if isinstance(part, list) else part for part in node]

    expression = of_numbers(curve.expression)
    if has_text(expression):
        raise UsageError('In a curve, text in quotes can only be compared with a column: (drug == "new").')
    for name in (name for name, variable in variables.items() if variable.levels is not None):
        raise DataError(
            f"A curve needs numbers, and {quoted(name)} holds labels. Compare it with one in quotes, as in "
            f'b*({typed_name(name)} == "label"), or fit each apart with --by.'
        )
    return curve._replace(expression=expression), list(variables.values())


def _parsed(side: str, aliases: Aliases, whole: str) -> Expression:
    try:
        return aliases.expression(ast.parse(aliases.hide(side).strip(), mode="eval").body)
    except SyntaxError, ValueError, RecursionError, MemoryError:
        raise UsageError(
            f"Cannot read the curve {quoted(whole)}. Write it as 'y ~ a*exp(-k*t) + c', with a * for each "
            "product, and odd names in `backquotes`."
        ) from None


def named_curve(name: str, column: str) -> CurveFormula:
    curve = NAMED_CURVES[name]
    expression = _parsed(curve.text, _CurveAliases(["x"], ()), curve.text)
    return CurveFormula(
        substituted(expression, "column", {"x": ["column", column]}), tuple(curve.meanings), name
    )


def parse_curve(
    text: str, names: Sequence[str], declared: Collection[str]
) -> tuple[Expression, CurveFormula]:
    """The target and the curve. `declared` has the names that are said to be parameters."""
    left, *right = split_at(text, "~")
    if not right:
        raise UsageError(
            f"{quoted(text)} is not a curve.{suggestion(text, NAMED_CURVES)} Write one as "
            f"'y ~ a*exp(-k*t) + c', or name one of {', '.join(NAMED_CURVES)}."
        )
    target = _parsed(left, Aliases(names), text)
    expression = _parsed("~".join(right), _CurveAliases(names, declared), text)
    parameters, used = parameters_in(expression), [*columns_in(expression), *columns_in(target)]
    if len(parameters) > limits.PARAMETERS or sum(1 for _ in _nodes(expression)) > _MOST_NODES:
        raise UsageError(
            f"A curve has at most {limits.PARAMETERS} parameters and {_MOST_NODES} parts. Simplify it."
        )
    if "e" not in declared and any(node[:2] == ["^", ["parameter", "e"]] for node in _nodes(expression)):
        raise UsageError("'e' would be a parameter. Write exp(...) for its powers, or else add --bounds e=:")
    unused = {name.casefold(): name for name in names if name not in used}
    for name in (name for name in parameters if name not in declared):
        if close := get_close_matches(name.casefold(), unused, 1, _NEAR_MISS):
            column = unused[close[0]]
            if len(name) > 2 or close[0] == name.casefold():
                raise UsageError(
                    f"{quoted(name)} is no column, so it would be a parameter. Did you mean the column "
                    f"{quoted(column)}? If not, say so with --bounds {name}=:"
                )
    if not columns_in(expression):
        raise UsageError(f"The curve uses no column. The columns are: {listed(names, 20)}.")
    if not parameters:
        raise UsageError(
            "Every name in the curve is a column, so there is nothing to fit. Rename its parameters, or "
            "name them in --start."
        )
    return target, CurveFormula(expression, tuple(parameters))
