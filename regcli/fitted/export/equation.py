"""A model's linear predictors as text, with enough digits to reproduce its predictions."""

import math
import re

import numpy as np

from regcli.core.report import Expression
from regcli.design.design import Design
from regcli.design.terms import Product, product_name
from regcli.models.solution import Equations
from regcli.numerics.arrays import Array
from regcli.numerics.tolerances import LAST_DIGITS
from regcli.tables.expression import spelt

RELATIVE_ERROR = 1e-7
"""Of the target's range."""
_NEGLIGIBLE = 1e-6
"""A term that adds less than this share of the error allowed is left out."""


def _reach(design: Design, factors: Product, shifted: bool) -> float:
    """The column's largest size on the training rows."""
    sizes = []
    for name, power, level in factors:
        variable = design.variables[name]
        origin = variable.shift if shifted else 0
        if level is None:
            sizes.append(np.float64(max(abs(variable.low - origin), abs(variable.high - origin))) ** power)
    return float(math.prod(sizes))


def shifted_values(design: Design, values: Array) -> Array:
    """The coefficients for powers of (variable − shift). Scales are powers of two, so this is exact."""
    scales = [
        math.prod(np.float64(design.variables[f.name].scale) ** f.power for f in p) for p in design.products
    ]
    return np.asarray(values / np.array([1, *scales])[:, None])


def _shifted_name(design: Design, factors: Product) -> str:
    def name(text: str) -> str:
        shift = design.variables[text].shift
        return f"({text} {'-' if shift > 0 else '+'} {abs(shift)!r})" if shift else text

    return product_name(tuple(factor._replace(name=name(factor.name)) for factor in factors))


def spelt_curve(expression: Expression, digits: int = 15) -> str:
    """With signs as people write them."""

    def tidied(node: Expression) -> Expression:
        head, *parts = (tidied(part) if isinstance(part, list) else part for part in node)
        match [head, *parts]:
            case ["number", float(value)]:
                return ["number", float(f"{value:.{digits}g}")]
            case ["*", ["number", -1], ["number", value]]:
                return ["number", -value]
            case ["+" | "-", left, ["number", value]] if value < 0:
                return ["-" if head == "+" else "+", left, ["number", -value]]
        return [head, *parts]

    return re.sub(r"(?<![\w.])-1\*", "-", spelt(tidied(expression)))


def _rounded(value: float, digits: int) -> str:
    """With no exponent where the whole number is shorter."""
    text = f"{value:.{digits}g}"
    return min(text, f"{value:.0f}", key=len) if value >= 10**digits else text


def as_text(design: Design, equations: Equations, error: float = RELATIVE_ERROR) -> list[str]:
    """One for each linear predictor. Where plain powers would cancel out, the variables are shifted."""
    if equations.curve:
        return [f"{equations.left_sides[0]} = {spelt_curve(equations.curve)}"]
    target_range = design.target.high - design.target.low or abs(design.target.high) or 1
    allowed = error * (target_range if equations.in_target_units else 1)
    for shifted in (False, True):
        values = (
            shifted_values(design, equations.values) if shifted else design.in_plain_terms(equations.values)
        )
        reach = np.array([1, *(_reach(design, factors, shifted) for factors in design.products)])
        if (reach @ np.abs(values)).max() * LAST_DIGITS <= allowed:
            break
    names = ["", *(f" * {_shifted_name(design, p) if shifted else product_name(p)}" for p in design.products)]
    lines = []
    values = np.where(np.abs(values) * reach[:, None] < _NEGLIGIBLE * allowed, 0, values)
    for left, column in zip(equations.left_sides, values.T, strict=True):
        for digits in range(round(-math.log10(error)) - 1, 18):
            texts = [_rounded(abs(value), digits) for value in column]
            if reach @ np.abs(np.array(texts, dtype=float) - np.abs(column)) <= allowed:
                break
        terms = zip(column, texts, names, strict=True)
        parts = [f"{'-' if value < 0 else '+'} {text}{name}" for value, text, name in terms if value]
        right = (
            " ".join([*parts, *(f"+ {offset.name}" for offset in design.offsets)]).removeprefix("+ ") or "0"
        )
        lines.append(f"{left} = {'-' + right[2:] if right.startswith('- ') else right}")
    return lines
