"""The text of --curve: an expression in which the names that are not columns are parameters."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches

from regcli.core import limits
from regcli.core.errors import DataError, UsageError
from regcli.core.report import Expression
from regcli.core.text import listed, quoted, suggestion
from regcli.design.variables import Variable, variable_for
from regcli.tables.columns import Column
from regcli.tables.expression import COMPARISONS, LOGIC, MEMBERSHIPS, columns_in, nodes, spelt, typed_name
from regcli.tables.meaning import ExpressionReader
from regcli.tables.syntax import MalformedError, Name, parse, parts_at

_NEAR_MISS = 0.8
"""A parameter whose name is this similar to a column's may be a slip for it."""
_MOST_NODES = 400
_WITHOUT_DERIVATIVES = (*LOGIC, *MEMBERSHIPS, "%%")


@dataclass(frozen=True)
class NamedCurve:
    text: str
    meanings: dict[str, str]
    """What each parameter means, in their order. {x} and {y} stand for the columns."""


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


@dataclass(frozen=True)
class CurveFormula:
    expression: Expression
    """["parameter", name] stands for a value to fit."""
    parameters: tuple[str, ...]
    name: str | None = None
    """Its key in NAMED_CURVES, if it is one of them."""


class _CurveReader(ExpressionReader):
    """Letter case tells a rate K from a column k, so here a bare name must match exactly."""

    def __init__(self, columns: Sequence[str], declared: Collection[str]) -> None:
        super().__init__(columns)
        self._undeclared_columns = set(columns) - set(declared)
        self._declared = declared

    def meaning_of(self, node: Name) -> Expression:
        name = node.name
        if not node.is_bare or name in self._undeclared_columns:
            return super().meaning_of(node)
        if name == "pi" and name not in self._declared:
            return ["pi"]
        return ["parameter", name]


def parameters_in(expression: Expression) -> list[str]:
    return list(dict.fromkeys(node[1] for node in nodes(expression) if node[0] == "parameter"))


def substituted(expression: Expression, kind: str, values: dict[str, Expression]) -> Expression:
    """Put values[name] in place of each [kind, name], where the kind is "column" or "parameter"."""
    if expression[0] == kind:
        return values[expression[1]]
    return [substituted(part, kind, values) if isinstance(part, list) else part for part in expression]


def with_variables(curve: CurveFormula, columns: Mapping[str, Column]) -> tuple[CurveFormula, list[Variable]]:
    """Restate a curve as a function of numbers alone, and list the variables that give those numbers.

    Each comparison with a label or a quoted value becomes a variable of 0 and 1, named as a column is. So
    does each joined condition, and a remainder becomes a variable too.
    """
    variables: dict[str, Variable] = {}

    def of_numbers(node: Expression) -> Expression:
        if node[0] in _WITHOUT_DERIVATIVES and (parameters_in(node) or not columns_in(node)):
            raise UsageError(
                f"The curve has {quoted(spelt(node))}, but &, |, !, %in% and %% take columns and no "
                "parameters. Multiply comparisons instead, as in (x > a)*(x < b)."
            )
        if node[0] in ("column", *_WITHOUT_DERIVATIVES) or _compares_labels(node, columns):
            variable = variable_for(node, columns)
            variables[variable.name] = variable
            return ["column", variable.name]
        return [of_numbers(part) if isinstance(part, list) else part for part in node]

    expression = of_numbers(curve.expression)
    if _has_text(expression):
        raise UsageError('In a curve, text in quotes can only be compared with a column: (drug == "new").')
    for name, variable in variables.items():
        if variable.levels is not None:
            raise DataError(
                f"A curve needs numbers, and {quoted(name)} holds labels. Compare it with one in quotes, "
                f'as in b*({typed_name(name)} == "label"), or fit each apart with --by.'
            )
    return replace(curve, expression=expression), list(variables.values())


def _has_text(expression: Expression) -> bool:
    return any(node[0] == "text" for node in nodes(expression))


def _compares_labels(node: Expression, columns: Mapping[str, Column]) -> bool:
    if node[0] not in COMPARISONS or not columns_in(node) or parameters_in(node):
        return False
    return _has_text(node) or any(columns[name].is_label for name in columns_in(node))


def _sides(text: str, names: Sequence[str], declared: Collection[str]) -> tuple[Expression, Expression]:
    if "~" not in text:
        raise UsageError(
            f"{quoted(text)} is not a curve.{suggestion(text, NAMED_CURVES)} Write one as "
            f"'y ~ a*exp(-k*t) + c', or name one of {', '.join(NAMED_CURVES)}."
        )
    try:
        sides = parts_at(parse(text, names), "~")
        if len(sides) != 2:
            raise MalformedError("It needs one ~, outside any parentheses.")
        return ExpressionReader(names).read(sides[0]), _CurveReader(names, declared).read(sides[1])
    except MalformedError as cause:
        raise UsageError(
            f"Cannot read the curve {quoted(text)}. {cause} Write it as 'y ~ a*exp(-k*t) + c', with a * for "
            "each product, and odd names in `backquotes`."
        ) from None


def named_curve(name: str, column: str) -> CurveFormula:
    """Write one of NAMED_CURVES with this column as its x."""
    curve = NAMED_CURVES[name]
    of_x = _CurveReader(["x"], ()).read(parse(curve.text))
    expression = substituted(of_x, "column", {"x": ["column", column]})
    return CurveFormula(expression, tuple(curve.meanings), name)


def parse_curve(
    text: str, names: Sequence[str], declared: Collection[str]
) -> tuple[Expression, CurveFormula]:
    """Read the target and the curve. `declared` has the names that are said to be parameters."""
    target, expression = _sides(text, names, declared)
    parameters = parameters_in(expression)
    if len(parameters) > limits.PARAMETERS or sum(1 for _ in nodes(expression)) > _MOST_NODES:
        raise UsageError(
            f"A curve has at most {limits.PARAMETERS} parameters and {_MOST_NODES} parts. Simplify it."
        )
    if "e" not in declared and any(node[:2] == ["^", ["parameter", "e"]] for node in nodes(expression)):
        raise UsageError("'e' would be a parameter. Write exp(...) for its powers, or else add --bounds e=:")
    used = {*columns_in(expression), *columns_in(target)}
    _refuse_misspelt_columns(
        undeclared=[name for name in parameters if name not in declared],
        unused_columns=[name for name in names if name not in used],
    )
    if not columns_in(expression):
        raise UsageError(f"The curve uses no column. The columns are: {listed(names, 20)}.")
    if not parameters:
        raise UsageError(
            "Every name in the curve is a column, so there is nothing to fit. Rename its parameters, or "
            "name them in --start."
        )
    return target, CurveFormula(expression, tuple(parameters))


def _refuse_misspelt_columns(undeclared: Sequence[str], unused_columns: Sequence[str]) -> None:
    """A slip in a column's name would silently make it a parameter.

    A name of one or two letters is near many others, so only a difference of case counts for it.
    """
    by_folded_name = {name.casefold(): name for name in unused_columns}
    for name in undeclared:
        matches = get_close_matches(name.casefold(), by_folded_name, n=1, cutoff=_NEAR_MISS)
        if matches and (len(name) > 2 or matches[0] == name.casefold()):
            raise UsageError(
                f"{quoted(name)} is no column, so it would be a parameter. Did you mean the column "
                f"{quoted(by_folded_name[matches[0]])}? If not, say so with --bounds {name}=:"
            )
