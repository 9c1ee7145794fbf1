"""Arithmetic beyond double precision on every platform, with each number held as a sum high + low."""

import numpy as np

from regcli.numerics.arrays import Array, or_one

Pair = tuple[Array, Array]

# Products of two 20-bit numbers can be summed 2**13 at a time with no rounding at all.
_BITS = 20
EXACT_TERMS = 1 << 13


def exact_sum(a: Array, b: Array | float) -> Pair:
    """Knuth's two-sum."""
    high = a + b
    part = high - a
    return high, (a - (high - part)) + (b - part)


def add(a: Pair, b: Pair) -> Pair:
    high, low = exact_sum(a[0], b[0])
    return exact_sum(high, low + a[1] + b[1])


def _halves(a: Array) -> Pair:
    spread = a * (2.0**27 + 1)
    high = spread - (spread - a)
    return high, a - high


def multiply(a: Pair, b: Pair) -> Pair:
    """Dekker's product."""
    high = a[0] * b[0]
    (a1, a2), (b1, b2) = _halves(a[0]), _halves(b[0])
    error = ((a1 * b1 - high) + a1 * b2 + a2 * b1) + a2 * b2
    return high, error + a[0] * b[1] + a[1] * b[0]


def _leading_bits(values: Pair, bound: Array) -> Pair:
    """Split so that the first part lies on a grid of 2**-_BITS times the power of two above `bound`."""
    magic = np.ldexp(1.5, np.frexp(bound)[1] + 52 - _BITS)
    top = values[0] + magic
    top -= magic
    rest = values[0] - top
    rest += values[1]
    return top, rest


class SplitMatrix:
    """A matrix whose products with vectors keep 20 more bits than doubles do, at the speed of BLAS.

    The leading bits of both factors multiply exactly (Ozaki's scheme), so only the small rest is rounded.
    """

    def __init__(self, matrix: Pair) -> None:
        bound = or_one(np.abs(matrix[0]).max(axis=0))
        self._units = np.ldexp(1.0, np.frexp(bound)[1])
        self._top, self._rest = _leading_bits(matrix, bound)

    def times(self, vector: Pair) -> Pair:
        scaled = vector[0] * self._units, vector[1] * self._units
        top, rest = (part / self._units for part in _leading_bits(scaled, np.abs(scaled[0]).max()))
        return exact_sum(self._top @ top, self._top @ rest + self._rest @ vector[0])

    def transposed_times(self, vector: Pair) -> Pair:
        top, rest = _leading_bits(vector, np.abs(vector[0]).max())
        return exact_sum(top @ self._top, rest @ self._top + vector[0] @ self._rest)
