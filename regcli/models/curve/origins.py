"""Curves along a column that lies far from 0, as dates and years do.

There `a*exp(-k*x)` needs an `a` such as e^2000, which no float holds, and a descent stops short at a wrong k.
"""

from dataclasses import replace

import numpy as np

from regcli.core.errors import DataError
from regcli.core.report import Expression, Notice
from regcli.core.text import quoted
from regcli.design.curve_formula import CurveFormula, parameters_in, substituted
from regcli.design.design import Design
from regcli.models.curve.function import nodes, traced
from regcli.models.curve.search import Problem, best_values
from regcli.numerics.arrays import Array
from regcli.tables.dates import as_iso
from regcli.tables.expression import columns_in, spelt, typed_name

_FAR = 4
"""How many times its own range a column must lie from 0."""
_ANCHORED_AT_0 = ("exponential", "decay", "sine")
"""An origin changes one parameter of these, and not the fit."""
_OF_POSITIVE_X = ("power", "michaelis-menten", "dose-response")
_STEEP, _OVERFLOWING = 20, 300
"""Powers of e: past the first a search may fail, and past the second, squares leave the range of a float."""


def _is_date(column: str, design: Design) -> bool:
    return column in design.columns and design.columns[column].kind == "date"


def _is_far(column: str, design: Design) -> bool:
    variable = design.variables[column]
    return max(variable.low, -variable.high) > _FAR * (variable.high - variable.low) > 0


def _number(value: float) -> Expression:
    """A whole number is kept as one, so that equations show all its digits."""
    return ["number", int(value) if abs(value) < 2**53 and value == int(value) else float(value)]


def with_origin(formula: CurveFormula, design: Design) -> Expression:
    """Count a named curve's column from its least value, if it is a date, or if its 0 is far and idle."""
    column = columns_in(formula.expression)[0]
    is_idle = formula.name in _ANCHORED_AT_0 and _is_far(column, design)
    if not (is_idle or (formula.name and _is_date(column, design))):
        return formula.expression
    origin = design.variables[column].low
    if formula.name in _OF_POSITIVE_X:  # so that the first date is day 1
        origin -= 1
    return substituted(formula.expression, "column", {column: ["-", ["column", column], _number(origin)]})


def _origin_in(named: Expression) -> float | None:
    for node in nodes(named):
        match node:
            case ["-", ["column", _], ["number", origin]]:
                return float(origin)
    return None


def _spelt_origin(origin: float, column: str, design: Design) -> str:
    return as_iso(origin) if _is_date(column, design) else f"{origin:.15g}"


def spelt_axis(named: Expression, design: Design) -> str:
    """Say what the x of a named curve is."""
    column, origin = columns_in(named)[0], _origin_in(named)
    return column if origin is None else f"({column} - {_spelt_origin(origin, column, design)})"


def origin_notices(name: str | None, expression: Expression, design: Design) -> list[Notice]:
    if name is None or (origin := _origin_in(expression)) is None:
        return []
    column = columns_in(expression)[0]
    unit = " in days" if _is_date(column, design) else ""
    start = _spelt_origin(origin, column, design)
    return [Notice("origin", f"The curve counts {quoted(column)}{unit} from an origin of {start}.")]


def check_origins(sample: Problem, values: Array, sse: float, design: Design, seed: int) -> None:
    """Refuse a fit that an exponential of a far column has spoilt, as a search with an origin shows."""
    expression = sample.function.expression
    exponentials: list[Expression] = []
    near = _brought_near(expression, design, exponentials)
    if not exponentials:
        return
    if _largest_exponent(sample, values, exponentials) < _OVERFLOWING:
        rival = replace(sample, function=replace(sample.function, expression=near))
        rival_values, rival_sse = best_values(rival, np.full(len(values), np.nan), seed)
        if (
            not sample.is_better(rival_sse, sse)
            or _largest_exponent(sample, rival_values, exponentials) < _STEEP
        ):
            return
    column = columns_in(exponentials[0])[0]
    typed = spelt(near, {name: typed_name(name) for name in columns_in(near)}).replace("-1*", "-")
    first = design.variables[column].low
    days = f" Dates count days, and {as_iso(first)} is {first:.15g}." if _is_date(column, design) else ""
    raise DataError(
        f"{quoted(column)} lies so far from 0 that this curve overflows, and its rate would be wrong.{days} "
        f"Subtract an origin, by writing the right side of --curve as {typed}"
    )


def _brought_near(node: Expression, design: Design, exponentials: list[Expression]) -> Expression:
    """Rewrite each exponential or power of a far column, and add it as written to `exponentials`."""
    head, *parts = (
        _brought_near(part, design, exponentials) if isinstance(part, list) else part for part in node
    )
    if head in ("exp", "^") and parameters_in(node):
        moved = [head, *parts[:-1], _less_origin(parts[-1], design)]
        if head == "^" and parts[0][0] == "column" and _is_far(parts[0][1], design):
            moved[1] = ["/", parts[0], _number(design.variables[parts[0][1]].low)]
        if moved != [head, *parts]:
            exponentials.append(node)
            return moved
    return [head, *parts]


def _less_origin(exponent: Expression, design: Design) -> Expression:
    """Subtract an origin from each far column that the exponent is linear in, and that has none."""
    head, *parts = exponent
    if head == "column" and _is_far(parts[0], design):
        return ["-", exponent, _number(design.variables[parts[0]].low)]
    if head == "/":
        return [head, _less_origin(parts[0], design), parts[1]]
    if head == "*" or (head in ("+", "-") and all(part[0] != "column" for part in parts)):
        return [head, *(_less_origin(part, design) for part in parts)]
    return exponent


def _largest_exponent(sample: Problem, values: Array, exponentials: list[Expression]) -> float:
    """Give the largest power of e that the exponentials, as written, come to in every row."""
    by_name = dict(zip(sample.function.names, values, strict=True))
    logs = (np.log(np.abs(traced(node, sample.columns, by_name)[0])) for node in exponentials)
    return max(float(np.nan_to_num(np.abs(log), nan=0, posinf=np.inf).min()) for log in logs)
