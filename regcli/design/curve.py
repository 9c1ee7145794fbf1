"""The text of --curve: an expression in which the names that are not columns are parameters."""

import ast
import re
from collections.abc import Collection, Iterator, Sequence
from difflib import get_close_matches
from typing import NamedTuple

from regcli.core import limits
from regcli.core.errors import UsageError
from regcli.core.report import Expression
from regcli.core.text import find_name, listed, quoted, suggestion
from regcli.reading.expression import Aliases, columns_in, split_at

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

    def of_token(self, token: re.Match[str]) -> str:
        name = token[2]
        if name is None or name in self._columns or (name == "pi" and not find_name(name, self._names)):
            return super().of_token(token)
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
