"""Arithmetic in SQL that follows numpy's, and never stops a query.

DuckDB and PostgreSQL raise errors outside a function's domain, and PostgreSQL on overflow and underflow too.
An infinity must be carried along, since 1/(1 + 0^-2) is 0. What is undefined is NULL in SQLite, and may be
NaN in the others, where NaN is greater than any number.
"""

import math
import re
from typing import Any

import numpy as np

from regcli.fitted.export.sql_steps import INFINITY, LARGEST_LOG, Steps, as_double, case

_NUMBER = re.compile(r"\(?-?[\d.]+e[-+]?\d+\)?")
_HIGHEST_PLAIN_POWER = 20
_SPLITTER = 2.0**27 + 1
"""Veltkamp's factor, which splits a number into two of half its digits."""
_ERFC_DEGREE = 20
"""A polynomial of this degree gives erfc to 13 digits."""


def double(value: float) -> str:
    """Write a number with an exponent, without which DuckDB would take it for a decimal of fixed width."""
    text = repr(float(value))
    if "e" not in text:
        text = text.removesuffix(".0") + "e0"
    return f"({text})" if text.startswith("-") else text


def _constant(value: str) -> float | None:
    return float(value.strip("()")) if _NUMBER.fullmatch(value) else None


def _is_finite(value: str) -> str:
    return f"ABS({value}) < {INFINITY}"


def _has_no_log(value: str) -> str:
    return f"{value} = 0 OR NOT {_is_finite(value)}"


def _within_range(log_size: str, sign: str) -> list[tuple[str, str]]:
    """Return the branches for a result that would overflow or underflow."""
    return [(f"{log_size} > {LARGEST_LOG}", f"{sign} * {INFINITY}"), (f"{log_size} < -{LARGEST_LOG}", "0e0")]


class Arithmetic:
    def __init__(self, steps: Steps) -> None:
        self._steps = steps

    def _may_be_infinite(self, value: str) -> bool:
        return INFINITY in self._steps.constants_behind(value)

    def _may_be_extreme(self, value: str) -> bool:
        """Tell whether ordinary cells can bring it near the limits of floating point."""
        return LARGEST_LOG in self._steps.constants_behind(value)

    def finite(self, value: str) -> str:
        """Return the value, or NULL in place of an infinity or NaN."""
        if not self._may_be_infinite(value):
            return value
        value = self._steps.repeatable(value)
        return case((_is_finite(value), value))

    def compare(self, operator: str, left: str, right: str) -> str:
        sides = [
            f"NULLIF({self._steps.repeatable(side)}, 0 * {INFINITY})" if self._may_be_infinite(side) else side
            for side in (left, right)
        ]
        test = f" {operator} ".join(sides)
        return f"CASE ({test}) WHEN 1 = 1 THEN 1e0 WHEN 1 = 0 THEN 0e0 END"

    def multiply(self, left: str, right: str) -> str:
        if not (self._may_be_extreme(left) and self._may_be_extreme(right)):
            return f"({left} * {right})"
        left, right = map(self._steps.repeatable, (left, right))
        return self._of_extremes(left, "*", right)

    def divide(self, left: str, right: str) -> str:
        if _constant(right):
            return f"({left} / {right})"
        left, right = map(self._steps.repeatable, (left, right))
        are_extreme = self._may_be_extreme(left) and self._may_be_extreme(right)
        quotient = self._of_extremes(left, "/", right) if are_extreme else f"{left} / {right}"
        return case((f"{right} = 0", f"{left} * {INFINITY}"), otherwise=quotient)

    @staticmethod
    def _of_extremes(left: str, operator: str, right: str) -> str:
        plain = f"{left} {operator} {right}"
        log_size = f"LN(ABS({left})) {'+' if operator == '*' else '-'} LN(ABS({right}))"
        return case(
            (f"{_has_no_log(left)} OR {_has_no_log(right)}", plain),
            *_within_range(log_size, f"SIGN({left}) * SIGN({right})"),
            otherwise=plain,
        )

    def remainder(self, left: str, right: str) -> str:
        """Give the remainder with the divisor's sign. PostgreSQL has none for floating point.

        The divisor is split in two, so that its multiples are exact and 1 %% 0.1 is just under 0.1, as in R.
        """
        dividend = self._steps.repeatable(self.finite(left))
        divisor = _constant(right)
        if divisor and divisor.is_integer():
            return f"({dividend} - FLOOR({dividend} / {right}) * {right})"
        # PostgreSQL computes with constants in decimal, where the split would round nothing off.
        right = self._steps.stored(f"NULLIF({as_double(self.finite(right))}, 0)")
        quotient = self._steps.stored(f"FLOOR({dividend} / {right})")
        stretched = f"{right} * {double(_SPLITTER)}"
        upper = self._steps.stored(f"({stretched} - ({stretched} - {right}))")
        rest = self._steps.stored(f"({dividend} - {quotient} * {upper} - {quotient} * ({right} - {upper}))")
        return case((f"SIGN({rest}) = -SIGN({right})", f"{rest} + {right}"), otherwise=rest)

    def power(self, base: str, exponent: str) -> str:
        if _constant(exponent) in range(_HIGHEST_PLAIN_POWER + 1) and not self._may_be_extreme(base):
            return f"POWER({base}, {exponent})"
        base, exponent = map(self._steps.repeatable, (base, exponent))
        plain = f"POWER({base}, {exponent})"
        return case(
            (f"{base} = 0 AND {exponent} < 0", INFINITY),
            (f"{base} < 0 AND {exponent} <> FLOOR({exponent})", "NULL"),
            (f"{_has_no_log(base)} OR {_has_no_log(exponent)}", plain),
            *_within_range(f"{exponent} * LN(ABS({base}))", f"POWER(SIGN({base}), {exponent})"),
            otherwise=plain,
        )

    def function(self, name: str, x: str) -> str:
        if name in ("abs", "atan"):
            return f"{name.upper()}({x})"
        if name in ("sin", "cos", "tan"):
            return f"{name.upper()}({self.finite(x)})"
        x = self._steps.repeatable(x)
        match name:
            case "exp":
                return case(*_within_range(x, sign=x), otherwise=f"EXP({x})")
            case "sqrt":
                return case((f"{x} >= 0", f"SQRT({x})"))
            case "log" | "log10":
                logarithm = f"LN({x})" if name == "log" else f"LOG10({x})"
                return case((f"{x} > 0", logarithm), (f"{x} = 0", f"-{INFINITY}"))
            case "log2":
                return f"({self.function('log', x)} / {double(math.log(2))})"
            case "log1p":  # the first form keeps the digits of a tiny x
                near_zero = (f"ABS({x}) < 0.5e0", f"2 * ATANH({x} / (2 + {x}))")
                return case(near_zero, otherwise=self.function("log", f"(1 + {x})"))
            case "erfc":
                return self._erfc(x)
        raise NotImplementedError(f"SQL has no rule for {name}().")

    def _erfc(self, x: str) -> str:
        """Approximate erfc, which the databases do not share, by way of a polynomial.

        With u = |x| and t = (u − 4)/(u + 4), (1 + 2u)·exp(u²)·erfc(u) is smooth in t.
        """
        from scipy.special import erfcx

        def smooth(t: Any) -> Any:
            u = 4 * (1 + t) / (1 - t)
            return (1 + 2 * u) * erfcx(u)

        chebyshev = np.polynomial.chebyshev
        *lower, highest = chebyshev.cheb2poly(chebyshev.chebinterpolate(smooth, _ERFC_DEGREE)).tolist()
        t = self._steps.stored(f"(ABS({x}) - 4) / (ABS({x}) + 4)")
        polynomial = double(highest)
        for coefficient in reversed(lower):
            polynomial = f"({polynomial} * {t} + {double(coefficient)})"
        bell = self.function("exp", f"(-{x} * {x})")
        tail = self._steps.stored(f"{polynomial} * {bell} / (1 + 2 * ABS({x}))")
        return case((f"{x} < 0", f"2 - {tail}"), otherwise=tail)
