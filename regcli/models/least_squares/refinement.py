"""Least-squares coefficients to nearly every digit, by correcting them from residuals in extended
precision.
"""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from regcli.design.training.dataset import Dataset
from regcli.numerics import extended
from regcli.numerics.arrays import Array, slices
from regcli.tables.block import Block

_LEFT_BY_A_ROUND = 1e-15
"""Of the error, for a condition of 1."""
_NEGLIGIBLE = 1e-21
"""Below a double's precision, since undoing the shifts cancels digits."""
_NEEDS_A_SECOND_ROUND = 1e12


@dataclass(frozen=True)
class _Sums:
    gradient: extended.Pair
    sse: float

    def __add__(self, other: _Sums) -> _Sums:
        return _Sums(extended.add(self.gradient, other.gradient), self.sse + other.sse)


def _measure(data: Dataset, values: extended.Pair) -> _Sums:
    design = data.design

    def sums(block: Block) -> _Sums:
        matrix = extended.SplitMatrix(design.maker.exact_matrix(block))
        high, low = matrix.times(values)
        residuals = extended.add((design.response_less_offset(block), 0 * low), (-high, -low))
        weights = design.row_weights(block)
        weighted = residuals if weights is None else extended.multiply(residuals, (weights, 0 * low))
        return _Sums(matrix.transposed_times(weighted), float(weighted[0] @ residuals[0]))

    size = min(extended.EXACT_TERMS, max(256, (1 << 16) // len(values[0])))

    def in_runs(block: Block) -> _Sums:
        first, *rest = (sums(block.take(rows)) for rows in slices(len(block), size))
        return sum(rest, first)

    return data.subset.rows.reduce(in_runs, data.width)


def refine(data: Dataset, values: Array, inverse: Array, condition: float) -> tuple[Array, Array, float]:
    """The corrected values, the same in plain terms, and their SSE. F Fᵀ inverts the cross-products."""
    pair = values, 0 * values
    for _ in range(4):
        sums = _measure(data, pair)
        whitened = sums.gradient[0] @ inverse
        pair = extended.add(pair, (inverse @ whitened, 0 * values))
        sse = max(sums.sse - float(whitened @ whitened), 0.0)
        left = _LEFT_BY_A_ROUND * np.sqrt(condition) * np.abs(inverse @ whitened).max()
        if left <= _NEGLIGIBLE * np.abs(values).max() and sse > sums.sse / 2:
            break
        if not data.is_cheap and condition < _NEEDS_A_SECOND_ROUND:
            break
    # Undoing the shifts cancels many digits, so it is done in exact arithmetic.
    exact = np.array([Fraction(high) + Fraction(low) for high, low in zip(*pair, strict=True)], dtype=object)
    return pair[0], data.design.in_plain_terms(exact, Fraction).astype(float)[:, None], sse
