"""Arithmetic beyond double precision on every platform, with each number held as a sum high + low."""

import numpy as np

from regcli.numerics.arrays import Array, or_one

Pair = tuple[Array, Array]
"""The high part and the low part of some numbers."""

_LEADING_BITS = 20
EXACT_TERMS = 1 << 13
"""So many products of two 20-bit numbers can be summed with no rounding at all."""
_FRACTION_BITS = 52


def exact_sum(a: Array, b: Array | float) -> Pair:
    """Add two doubles with no rounding, by Knuth's two-sum."""
    high = a + b
    b_as_added = high - a
    a_as_added = high - b_as_added
    return high, (a - a_as_added) + (b - b_as_added)


def add(a: Pair, b: Pair) -> Pair:
    a_high, a_low = a
    b_high, b_low = b
    high, low = exact_sum(a_high, b_high)
    return exact_sum(high, low + a_low + b_low)


def multiply(a: Pair, b: Pair) -> Pair:
    """Multiply by Dekker's product."""
    a_high, a_low = a
    b_high, b_low = b
    high = a_high * b_high
    a1, a2 = _halves(a_high)
    b1, b2 = _halves(b_high)
    rounding = ((a1 * b1 - high) + a1 * b2 + a2 * b1) + a2 * b2
    return high, rounding + a_high * b_low + a_low * b_high


def _halves(a: Array) -> Pair:
    """Split doubles into two parts of 26 bits, whose products are exact."""
    spread = a * (2.0**27 + 1)
    high = spread - (spread - a)
    return high, a - high


def _leading_bits(values: Pair, bound: Array) -> Pair:
    """Split off a first part that lies on a grid of 2⁻²⁰ times the power of two above `bound`."""
    high, low = values
    _, exponent = np.frexp(bound)
    rounder = np.ldexp(1.5, exponent + _FRACTION_BITS - _LEADING_BITS)  # adding it pushes the other bits out
    top = high + rounder
    top -= rounder
    rest = high - top
    rest += low
    return top, rest


class SplitMatrix:
    """A matrix whose products with vectors keep 20 more bits than doubles do, at the speed of BLAS.

    The leading bits of both factors multiply exactly (Ozaki's scheme), so only the small rest is rounded.
    """

    def __init__(self, matrix: Pair) -> None:
        high, _ = matrix
        bounds = or_one(np.abs(high).max(axis=0))
        _, exponents = np.frexp(bounds)
        self._units = np.ldexp(1.0, exponents)
        self._top, self._rest = _leading_bits(matrix, bounds)

    def times(self, vector: Pair) -> Pair:
        high, low = vector
        # In the columns' units, all the products in a row lie on one grid.
        scaled_high = high * self._units
        top, rest = _leading_bits((scaled_high, low * self._units), np.abs(scaled_high).max())
        top /= self._units
        rest /= self._units
        return exact_sum(self._top @ top, self._top @ rest + self._rest @ high)

    def transposed_times(self, vector: Pair) -> Pair:
        high, _ = vector
        top, rest = _leading_bits(vector, np.abs(high).max())
        return exact_sum(top @ self._top, rest @ self._top + high @ self._rest)
