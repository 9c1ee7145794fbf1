"""Least-squares coefficients to nearly every digit, corrected from residuals in extended precision."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from regcli.design.training.dataset import Dataset
from regcli.models.least_squares.exact import LeastSquares
from regcli.numerics import extended
from regcli.numerics.arrays import Array, slices
from regcli.numerics.parallel import total
from regcli.numerics.tolerances import LAST_DIGITS
from regcli.tables.block import Block

_MOST_ROUNDS = 4
_NEGLIGIBLE = 1e-21
"""The rounds end at this error, which is below a double's since undoing the shifts cancels digits."""
_NEEDS_A_SECOND_ROUND = 1e12
"""Below this condition number, rows that are costly to read get only one round."""
_CELLS_IN_A_RUN = 1 << 16
_FEWEST_ROWS_IN_A_RUN = 256


@dataclass(frozen=True)
class Refined:
    values: Array
    """The intercept and the slopes of the design's matrix."""
    plain_values: Array
    """The same line in the variables' own units, as one column."""
    sse: float


@dataclass(frozen=True)
class _ResidualSums:
    products: extended.Pair
    """XᵀW times the residuals, which is 0 at the optimum."""
    sse: float

    def __add__(self, other: _ResidualSums) -> _ResidualSums:
        return _ResidualSums(extended.add(self.products, other.products), self.sse + other.sse)


def refine(data: Dataset, fit: LeastSquares) -> Refined:
    """Regress the residuals on the terms and add the result to the coefficients, until nothing is left."""
    condition = fit.factorised.condition
    zeros = np.zeros_like(fit.values)
    values = (fit.values, zeros)
    for _ in range(_MOST_ROUNDS):
        sums = _residual_sums(data, values)
        whitened = sums.products[0] @ fit.inverse
        correction = fit.inverse @ whitened
        values = extended.add(values, (correction, zeros))
        sse = max(sums.sse - float(whitened @ whitened), 0.0)
        error_left = LAST_DIGITS * np.sqrt(condition) * np.abs(correction).max()
        sse_kept_its_digits = sse > sums.sse / 2
        if error_left <= _NEGLIGIBLE * np.abs(fit.values).max() and sse_kept_its_digits:
            break
        if not data.is_cheap and condition < _NEEDS_A_SECOND_ROUND:
            break
    # Undoing the shifts cancels many digits, so it is done in exact arithmetic.
    fractions = [Fraction(high) + Fraction(low) for high, low in zip(*values, strict=True)]
    plain_values = data.design.in_plain_terms(np.array(fractions, dtype=object), Fraction)
    return Refined(values[0], plain_values.astype(float)[:, None], sse)


def _residual_sums(data: Dataset, values: extended.Pair) -> _ResidualSums:
    design = data.design
    run_length = min(extended.EXACT_TERMS, max(_FEWEST_ROWS_IN_A_RUN, _CELLS_IN_A_RUN // len(values[0])))

    def of_run(block: Block) -> _ResidualSums:
        matrix = extended.SplitMatrix(design.maker.exact_matrix(block))
        fitted_high, fitted_low = matrix.times(values)
        zeros = np.zeros_like(fitted_low)
        residuals = extended.add((design.response_less_offset(block), zeros), (-fitted_high, -fitted_low))
        weights = design.row_weights(block)
        weighted = residuals if weights is None else extended.multiply(residuals, (weights, zeros))
        return _ResidualSums(matrix.transposed_times(weighted), float(weighted[0] @ residuals[0]))

    def of_block(block: Block) -> _ResidualSums:
        return total(of_run(block.take(rows)) for rows in slices(len(block), run_length))

    return data.subset.rows.reduce(of_block, data.width)
