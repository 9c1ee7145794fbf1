"""A model's linear predictors as text, with enough digits to reproduce its predictions."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from regcli.core.report import Expression
from regcli.design.design import Design
from regcli.design.terms import Product, product_name
from regcli.models.solution import Equations
from regcli.numerics.arrays import Array
from regcli.numerics.tolerances import LAST_DIGITS
from regcli.tables.expression import spelt

RELATIVE_ERROR = 1e-7
"""The equation may differ from the model by this share of the target's range."""
_NEGLIGIBLE = 1e-6
"""A term that adds less than this share of the error allowed is left out."""


@dataclass(frozen=True, eq=False)
class _Terms:
    """One way to write the model. Each field has an entry for the intercept, and then one for each column."""

    names: list[str]
    values: Array
    """The coefficients, as (terms, linear predictors)."""
    largest_sizes: Array
    """The largest size that each term's column has on the training rows."""

    @property
    def rounding_error(self) -> float:
        """Bound what floating point loses in adding the terms up."""
        return float((self.largest_sizes @ np.abs(self.values)).max() * LAST_DIGITS)


def _plain_terms(design: Design, values: Array) -> _Terms:
    names = [product_name(factors) for factors in design.products]
    sizes = [_largest_size(design, factors, is_shifted=False) for factors in design.products]
    return _Terms(["", *names], design.in_plain_terms(values), np.array([1, *sizes]))


def _shifted_terms(design: Design, values: Array) -> _Terms:
    names = [_shifted_name(design, factors) for factors in design.products]
    sizes = [_largest_size(design, factors, is_shifted=True) for factors in design.products]
    return _Terms(["", *names], shifted_values(design, values), np.array([1, *sizes]))


def _largest_size(design: Design, factors: Product, is_shifted: bool) -> float:
    sizes = []
    for factor in factors:
        if factor.level is None:
            variable = design.variables[factor.name]
            origin = variable.shift if is_shifted else 0
            size = np.float64(max(abs(variable.low - origin), abs(variable.high - origin)))
            sizes.append(size**factor.power)
    return float(math.prod(sizes))


def shifted_values(design: Design, values: Array) -> Array:
    """Return the coefficients for powers of (variable − shift). It is exact, as scales are powers of 2."""
    scales = [
        math.prod(np.float64(design.variables[factor.name].scale) ** factor.power for factor in factors)
        for factors in design.products
    ]
    return np.asarray(values / np.array([1, *scales])[:, None])


def _shifted_name(design: Design, factors: Product) -> str:
    def name(text: str) -> str:
        shift = design.variables[text].shift
        return f"({text} {'-' if shift > 0 else '+'} {abs(shift)!r})" if shift else text

    return product_name(tuple(factor._replace(name=name(factor.name)) for factor in factors))


def spelt_curve(expression: Expression, digits: int = 15) -> str:
    """Write a curve with its numbers rounded, and its signs as people write them."""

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
    """Write so many digits, with no exponent where the whole number is shorter."""
    text = f"{value:.{digits}g}"
    return min(text, f"{value:.0f}", key=len) if value >= 10**digits else text


def as_text(design: Design, equations: Equations, error: float = RELATIVE_ERROR) -> list[str]:
    """Write a line for each linear predictor, shifting the variables if plain powers would cancel out."""
    if equations.curve:
        return [f"{equations.left_sides[0]} = {spelt_curve(equations.curve)}"]
    allowed_error = error
    if equations.in_target_units:
        allowed_error *= design.target.high - design.target.low or abs(design.target.high) or 1
    terms = _plain_terms(design, equations.values)
    keeps_its_digits = terms.rounding_error <= allowed_error  # it is false after an overflow too
    if not keeps_its_digits:
        terms = _shifted_terms(design, equations.values)

    fewest_digits = round(-math.log10(error)) - 1
    offsets = [offset.name for offset in design.offsets]
    lines = []
    for left_side, coefficients in zip(equations.left_sides, terms.values.T, strict=True):
        is_negligible = np.abs(coefficients) * terms.largest_sizes < _NEGLIGIBLE * allowed_error
        values = np.where(is_negligible, 0, coefficients)
        texts = _shortest_texts(np.abs(values), terms.largest_sizes, fewest_digits, allowed_error)
        lines.append(f"{left_side} = {_right_side(values, texts, terms.names, offsets)}")
    return lines


def scale_definitions(design: Design) -> list[str]:
    """Write a line for each variable that holds a scale(), with the centres and spreads that it learned."""

    def written_out(node: Expression) -> Expression:
        if node[0] != "scale":
            return [written_out(part) if isinstance(part, list) else part for part in node]
        _, x, centre, spread = node
        centred = x if centre is None else ["-", x, ["number", centre]]
        return centred if spread is None else ["/", centred, ["number", spread]]

    return [
        f"{variable.name} = {spelt_curve(written_out(variable.expression))}"
        for variable in (design.target, *design.scaled)
        if variable.expression and variable.is_scaled
    ]


def _shortest_texts(
    values: Array, column_sizes: Array, fewest_digits: int, allowed_error: float
) -> list[str]:
    """Write the values with just enough digits that no training row's sum moves by more than is allowed."""
    for digits in range(fewest_digits, 18):
        texts = [_rounded(value, digits) for value in values]
        if column_sizes @ np.abs(np.array(texts, dtype=float) - values) <= allowed_error:
            break
    return texts


def _right_side(values: Array, texts: Sequence[str], names: Sequence[str], offsets: Sequence[str]) -> str:
    """Add up the terms that are not 0, and the offsets. `texts` has the values without their signs."""
    parts = []
    for position, value in enumerate(values):
        if value:
            sign = "-" if value < 0 else "+"
            term = f"{texts[position]} * {names[position]}" if position else texts[position]
            parts.append(f"{sign} {term}")
    parts += [f"+ {offset}" for offset in offsets]
    text = " ".join(parts)
    if text.startswith("- "):
        return "-" + text.removeprefix("- ")
    return text.removeprefix("+ ") or "0"
