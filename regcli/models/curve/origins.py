"""Curves along a column that lies far from 0, as dates and years do.

There `a*exp(-k*x)` needs an `a` such as e^2000, which no float holds, and a descent stops short at a wrong k.
The cure is to count x from an origin. A named curve is given one, with a notice. A curve that the user wrote
is never changed, so if it is spoilt it is refused, with the text of one that would work.
"""

from dataclasses import replace

import numpy as np

from regcli.core.errors import DataError
from regcli.core.report import Expression, Notice
from regcli.core.text import quoted
from regcli.design.curve_formula import CurveFormula, parameters_in, substituted
from regcli.design.design import Design
from regcli.models.curve.function import evaluate, with_operands
from regcli.models.curve.search import search
from regcli.models.curve.squares import HeldRows, Minimum
from regcli.numerics.arrays import Array
from regcli.tables.dates import as_iso
from regcli.tables.expression import columns_in, nodes, spelt, typed_name

_FAR_IN_RANGES = 4
"""A column is far from 0 if it lies more than this many times its own range away."""
_ANCHORED_AT_0 = ("exponential", "decay", "sine")
"""An origin changes one parameter of these curves, and not their fit."""
_OF_POSITIVE_X = ("power", "michaelis-menten", "dose-response")
_STEEP_EXPONENT = 20
"""Past this power of e, a search may fail."""
_OVERFLOWING_EXPONENT = 300
"""Past this power of e, squares leave the range of a float."""


def _is_date(column: str, design: Design) -> bool:
    return column in design.columns and design.columns[column].kind == "date"


def _is_far(column: str, design: Design) -> bool:
    variable = design.variables[column]
    distance_from_0 = max(variable.low, -variable.high)
    span = variable.high - variable.low
    return span > 0 and distance_from_0 > _FAR_IN_RANGES * span


def _number(value: float) -> Expression:
    """Keep a whole number as an integer, so that equations show all its digits."""
    is_whole = abs(value) < 2**53 and value == int(value)
    return ["number", int(value) if is_whole else float(value)]


# Named curves


def with_origin(formula: CurveFormula, design: Design) -> Expression:
    """Count a named curve's column from its least value, if it is a date, or is far from 0 to no purpose."""
    if formula.name is None:
        return formula.expression
    column = columns_in(formula.expression)[0]
    is_needlessly_far = formula.name in _ANCHORED_AT_0 and _is_far(column, design)
    if not (is_needlessly_far or _is_date(column, design)):
        return formula.expression
    origin = design.variables[column].low
    if formula.name in _OF_POSITIVE_X:  # so that the first date is day 1
        origin -= 1
    return substituted(formula.expression, "column", {column: ["-", ["column", column], _number(origin)]})


def spelt_axis(named_curve: Expression, design: Design) -> str:
    """Say what the x of a named curve is."""
    column = columns_in(named_curve)[0]
    origin = _origin_in(named_curve)
    if origin is None:
        return column
    return f"({column} - {_spelt_origin(origin, column, design)})"


def origin_notices(name: str | None, expression: Expression, design: Design) -> list[Notice]:
    """Tell the user of any origin that a named curve was given."""
    origin = None if name is None else _origin_in(expression)
    if origin is None:
        return []
    column = columns_in(expression)[0]
    unit = " in days" if _is_date(column, design) else ""
    start = _spelt_origin(origin, column, design)
    return [Notice("origin", f"The curve counts {quoted(column)}{unit} from an origin of {start}.")]


def _origin_in(named_curve: Expression) -> float | None:
    for node in nodes(named_curve):
        match node:
            case ["-", ["column", _], ["number", origin]]:
                return float(origin)
    return None


def _spelt_origin(origin: float, column: str, design: Design) -> str:
    return as_iso(origin) if _is_date(column, design) else f"{origin:.15g}"


# Written curves


def check_origins(sample: HeldRows, best: Minimum, design: Design, seed: int) -> None:
    """Refuse a fit that an exponential of a far column has spoilt."""
    exponentials: list[Expression] = []
    rewritten = _with_origins(sample.function.expression, design, exponentials)
    if not exponentials or not _is_spoilt(sample, best, rewritten, exponentials, seed):
        return
    column = columns_in(exponentials[0])[0]
    typed = spelt(rewritten, {name: typed_name(name) for name in columns_in(rewritten)}).replace("-1*", "-")
    first = design.variables[column].low
    days = f" Dates count days, and {as_iso(first)} is {first:.15g}." if _is_date(column, design) else ""
    raise DataError(
        f"{quoted(column)} lies so far from 0 that this curve overflows, and its rate would be wrong.{days} "
        f"Subtract an origin, by writing the right side of --curve as {typed}"
    )


def _is_spoilt(
    sample: HeldRows, best: Minimum, rewritten: Expression, exponentials: list[Expression], seed: int
) -> bool:
    """Tell whether the fit overflows, or an origin gives a better one that is too steep without it."""
    if _largest_exponent(sample, best.values, exponentials) >= _OVERFLOWING_EXPONENT:
        return True
    with_origins = replace(sample, function=replace(sample.function, expression=rewritten))
    no_start = np.full(len(best.values), np.nan)
    rival = search(with_origins, no_start, seed)
    if not sample.is_clearly_lower(rival.sse, best.sse):
        return False
    return _largest_exponent(sample, rival.values, exponentials) >= _STEEP_EXPONENT


def _with_origins(node: Expression, design: Design, exponentials: list[Expression]) -> Expression:
    """Rewrite each exponential or power of a far column, and add it as it was written to `exponentials`."""
    inside_rewritten = with_operands(node, lambda operand: _with_origins(operand, design, exponentials))
    if node[0] not in ("exp", "^") or not parameters_in(node):
        return inside_rewritten
    if node[0] == "exp":
        _, exponent = inside_rewritten
        rewritten = ["exp", _less_origin(exponent, design)]
    else:
        _, base, exponent = inside_rewritten
        rewritten = ["^", _over_origin(base, design), _less_origin(exponent, design)]
    if rewritten != inside_rewritten:
        exponentials.append(node)
    return rewritten


def _over_origin(base: Expression, design: Design) -> Expression:
    """Divide the base of a power by its least value, if it is a far column."""
    if base[0] == "column" and _is_far(base[1], design):
        return ["/", base, _number(design.variables[base[1]].low)]
    return base


def _less_origin(exponent: Expression, design: Design) -> Expression:
    """Subtract an origin from each far column that the exponent is linear in, and that has none."""
    head, *operands = exponent
    if head == "column" and _is_far(operands[0], design):
        return ["-", exponent, _number(design.variables[operands[0]].low)]
    if head == "/":
        numerator, denominator = operands
        return ["/", _less_origin(numerator, design), denominator]
    is_sum_without_origin = head in ("+", "-") and all(operand[0] != "column" for operand in operands)
    if head == "*" or is_sum_without_origin:
        return with_operands(exponent, lambda operand: _less_origin(operand, design))
    return exponent


def _largest_exponent(sample: HeldRows, values: Array, exponentials: list[Expression]) -> float:
    """Give the largest power of e, of either sign, that one of the exponentials reaches in every row."""
    parameters = sample.function.by_name(values)
    least_exponents = []
    for exponential in exponentials:
        exponents = np.log(np.abs(evaluate(exponential, sample.columns, parameters).value))
        least_exponents.append(float(np.nan_to_num(np.abs(exponents), nan=0, posinf=np.inf).min()))
    return max(least_exponents)
