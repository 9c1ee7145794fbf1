"""Least squares on the levels of some effects, from sums by level alone.

Let D₁ be the 0/1 columns of the effect with the most levels, D₂ those of all the others, and W the weights.
To fit a column v by D₁a + D₂b, the normal equations are

    A a + B b = s₁        A = D₁ᵀWD₁    B = D₁ᵀWD₂    s₁ = D₁ᵀWv
    Bᵀa + C b = s₂        C = D₂ᵀWD₂                  s₂ = D₂ᵀWv

A is diagonal, since each row has just one level of an effect. So a = A⁻¹(s₁ − B b) is eliminated exactly,
which leaves the reduced system (a Schur complement)

    (C − BᵀA⁻¹B) b = s₂ − BᵀA⁻¹s₁

B and C are sparse, and conjugate gradients solve it by products with them. It is singular, because a constant
can move from one effect to another, but every solution gives the same fit.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph, linalg

from regcli.core.errors import DataError
from regcli.design.training.numbering import Numbering
from regcli.numerics.arrays import Array, or_one, slices
from regcli.numerics.matrix import sparse_factors
from regcli.numerics.parallel import ordered_map
from regcli.numerics.tolerances import TRACE_OF_RIDGE

DENSE_LEVELS = 3000
"""With up to so many levels beside the largest effect's, the reduced system can be decomposed outright."""
_TOLERANCE = 1e-11
"""The residual must fall to this share of a column's length, since a poorly connected panel magnifies it."""
_PLAIN_STEPS = 300
_MOST_STEPS = 20_000
_MOST_FACTOR_ENTRIES = 1e8
_ZERO_EIGENVALUE = 1e-10
_CELLS_AT_ONCE = 1 << 21


class Projection:
    """The weighted fit of any columns on some effects, of which the first must have the most levels."""

    def __init__(self, effects: Sequence[Numbering], weights: Array) -> None:
        largest, *others = effects
        self._largest = largest
        self._level_weights = or_one(np.bincount(largest.codes, weights, largest.size))  # the diagonal of A
        self._reduced = _ReducedSystem(largest, self._level_weights, others, weights) if others else None

    def solve(self, sums: Sequence[Array], lengths: Array) -> list[Array]:
        """Return each effect's values from its weighted sums, both as (columns, levels).

        The columns' lengths set the accuracy. With one effect, the values are just the levels' means.
        """
        level_means = sums[0] / self._level_weights
        reduced = self._reduced
        if reduced is None:
            return [level_means]
        right_sides = np.hstack(sums[1:]) - level_means @ reduced.shared_weights
        other_values = reduced.solve(right_sides, _TOLERANCE * or_one(lengths))
        largest_values = level_means - other_values @ reduced.shared_weights.T / self._level_weights
        return [largest_values, *reduced.split_by_effect(other_values)]

    @property
    def is_small(self) -> bool:
        """Tell whether `rank` and `leverages`, which decompose the reduced system, can be afforded."""
        return self._reduced is None or self._reduced.size <= DENSE_LEVELS

    @property
    def rank(self) -> int:
        """Count the independent columns of [D₁ D₂]."""
        return self._largest.size + (self._reduced.rank if self._reduced else 0)

    def leverages(self) -> Array:
        """Return each row's leverage in the fit on the effects, for a weight of 1."""
        leverages: Array = 1 / self._level_weights[self._largest.codes]
        if self._reduced:
            for rows in slices(len(leverages), _CELLS_AT_ONCE // self._reduced.size):
                leverages[rows] += self._reduced.leverages(rows)
        return leverages


@dataclass(frozen=True, eq=False)
class _Attempt:
    """Where conjugate gradients stopped, for one column."""

    values: Array
    has_converged: bool


class _ReducedSystem:
    """The matrix C − BᵀA⁻¹B. It has a row and a column for each level of the other effects, in their order.

    Inside, both are divided by the root of the level's weight, so that common and rare levels converge alike.
    """

    def __init__(
        self, largest: Numbering, largest_weights: Array, others: Sequence[Numbering], weights: Array
    ) -> None:
        self._largest = largest
        self._largest_weights = largest_weights
        self._others = others
        ends = np.cumsum([effect.size for effect in others]).tolist()
        self._starts: list[int] = [0, *ends[:-1]]
        self.size: int = ends[-1]

        indicators = self._indicators(slice(None))
        if len(others) == 1:  # the levels of one effect share no row
            gram = sparse.diags_array(weights @ indicators)
        else:
            gram = (indicators.T * weights) @ indicators
        self._gram = sparse.csr_array(gram)
        """It is C."""
        self._scales = np.sqrt(or_one(self._gram.diagonal()))

        # Each row adds its weight once for each other effect; entries in the same place are summed.
        places = (largest.codes.repeat(len(others)), indicators.indices)
        self.shared_weights: Any = sparse.csr_array(
            (weights.repeat(len(others)), places), shape=(largest.size, self.size)
        )
        """It is B: the weight that each level of the largest effect shares with each other level."""

    def _indicators(self, rows: slice) -> Any:
        """Return these rows of D₂, which have a single 1 for each of the other effects."""
        columns = np.column_stack(
            [effect.codes[rows] + start for effect, start in zip(self._others, self._starts, strict=True)]
        )
        row_starts = np.arange(0, columns.size + 1, len(self._others), dtype=np.int32)
        return sparse.csr_array(
            (np.ones(columns.size), columns.ravel(), row_starts), (len(columns), self.size)
        )

    def split_by_effect(self, values: Array) -> list[Array]:
        return np.hsplit(values, self._starts[1:])

    def solve(self, right_sides: Array, tolerances: Array) -> Array:
        """Return b for each right side, both as (columns, levels).

        A well connected panel converges in a few plain steps. Only one that does not pays for a
        preconditioner.
        """
        right_sides = right_sides / self._scales
        attempts = self._iterate(right_sides, np.zeros_like(right_sides), tolerances, _PLAIN_STEPS, None)
        if not all(attempt.has_converged for attempt in attempts):
            starts = np.array([attempt.values for attempt in attempts])
            attempts = self._iterate(right_sides, starts, tolerances, _MOST_STEPS, self._preconditioner())
        if not all(attempt.has_converged for attempt in attempts):
            raise DataError(
                "The effects did not converge, since too few rows link their levels. "
                "Absorb fewer effects, or coarser ones."
            )
        values = np.array([attempt.values for attempt in attempts])
        values /= self._scales
        return values

    def _iterate(
        self, right_sides: Array, starts: Array, tolerances: Array, most_steps: int, preconditioner: Any
    ) -> list[_Attempt]:
        """Run conjugate gradients on each column."""
        system = linalg.LinearOperator((self.size, self.size), self._times, dtype=float)

        def attempt(column: int) -> _Attempt:
            right_side = right_sides[column]
            tolerance = tolerances[column]
            values, _ = linalg.cg(
                system,
                right_side,
                starts[column],
                rtol=0,
                atol=tolerance,
                maxiter=most_steps,
                M=preconditioner,
            )
            # The solver's own running residual drifts from the true one.
            residual = np.linalg.norm(self._times(values) - right_side)
            return _Attempt(values, has_converged=bool(residual <= 10 * tolerance))

        columns = range(len(right_sides))
        if preconditioner is None:
            return list(ordered_map(attempt, columns))
        return [attempt(column) for column in columns]  # they share one set of factors

    def _times(self, scaled_values: Array) -> Array:
        """Multiply a vector by the scaled matrix without forming it, as BᵀA⁻¹B can be far denser than B."""
        values = scaled_values / self._scales
        through_largest = (self.shared_weights @ values / self._largest_weights) @ self.shared_weights
        return np.asarray((self._gram @ values - through_largest) / self._scales)

    @cached_property
    def _mean_indicators(self) -> Any:
        """Give A⁻¹B, which is the mean row of D₂ in each level of the largest effect."""
        return sparse.diags_array(1 / self._largest_weights) @ self.shared_weights

    @cached_property
    def _matrix(self) -> Any:
        """Form the scaled matrix."""
        scaling = sparse.diags_array(1 / self._scales)
        return sparse.csr_array(
            scaling @ (self._gram - self.shared_weights.T @ self._mean_indicators) @ scaling
        )

    def _preconditioner(self) -> Any:
        """Return a direct solver for the matrix, or None if its factors would be too large.

        It is long chains of levels that stall conjugate gradients, and those have sparse factors.
        """
        matrix = sparse.csc_array(self._matrix + TRACE_OF_RIDGE * sparse.eye_array(self.size))
        if _envelope_size(matrix) > _MOST_FACTOR_ENTRIES:
            return None
        return linalg.LinearOperator(matrix.shape, sparse_factors(matrix).solve, dtype=float)

    @property
    def rank(self) -> int:
        return int(np.count_nonzero(np.linalg.eigvalsh(self._matrix.toarray()) > _ZERO_EIGENVALUE))

    @cached_property
    def _inverse_root(self) -> Array:
        """Give F, as (levels, rank), where F Fᵀ is a generalised inverse of the unscaled matrix."""
        eigenvalues, eigenvectors = np.linalg.eigh(self._matrix.toarray())
        is_kept = eigenvalues > _ZERO_EIGENVALUE
        return np.asarray(eigenvectors[:, is_kept] / np.sqrt(eigenvalues[is_kept]) / self._scales[:, None])

    def leverages(self, rows: slice) -> Array:
        """Return what the other effects add to these rows' leverages, once the largest is taken out of D₂."""
        centred = self._indicators(rows) - self._mean_indicators[self._largest.codes[rows]]
        whitened = centred @ self._inverse_root
        return np.asarray(np.einsum("ij,ij->i", whitened, whitened))


def _envelope_size(matrix: Any) -> int:
    """Estimate how many entries a symmetric matrix's triangular factor has.

    In an order that keeps the entries near the diagonal, a row of the factor can fill in only from its first
    entry to the diagonal.
    """
    places = np.argsort(csgraph.reverse_cuthill_mckee(matrix, symmetric_mode=True))
    entries = matrix.tocoo()
    row_widths = np.zeros(len(places), dtype=places.dtype)
    np.maximum.at(row_widths, entries.row, places[entries.row] - places[entries.col])
    return int(row_widths.sum())
