"""The terms that a robust solver works in: mixes of the columns of [1 x] that are each of unit size."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from regcli.design.training.dataset import Dataset
from regcli.models.least_squares.exact import LeastSquares
from regcli.numerics.arrays import Array, or_one
from regcli.numerics.matrix import Sparse, column_lengths, scaled_columns, sparse_diagonal, with_ones


@dataclass(frozen=True, eq=False)
class UnitTerms(ABC):
    """Terms whose root mean square over the rows is 1, so that one tolerance suits all their coefficients."""

    data: Dataset
    """The rows, in the form that these terms are made from."""
    least_squares: LeastSquares

    @cached_property
    def orthogonal_basis(self) -> Array:
        """Orthogonal terms of unit size as mixes of the columns of [1 x], as (1 + columns, rank)."""
        return np.asarray(self.least_squares.inverse * math.sqrt(self.data.summary.weight))

    @abstractmethod
    def of(self, x: Array) -> Array:
        """Compute the terms of some rows of the design's matrix, as (rows, terms)."""

    @abstractmethod
    def to_design(self, coefficients: Array) -> Array:
        """Restate coefficients of these terms as an intercept and slopes of the design's matrix."""

    @abstractmethod
    def to_orthogonal(self, cross: Array) -> Array:
        """Restate cross-products of these terms as those of the orthogonal terms."""

    @abstractmethod
    def solve_rescaled(self, terms: Array, solver: Callable[[Array], Array]) -> Array:
        """Find the coefficients of terms that weights have bent, by a solver that needs them of unit size."""


class OrthogonalTerms(UnitTerms):
    """Uncorrelated terms. Each mixes all the columns."""

    def of(self, x: Array) -> Array:
        basis = self.orthogonal_basis
        terms = (basis[1:].T @ x.T).T  # stored by columns, which the solvers' products run along
        terms += basis[0]
        return np.asarray(terms)

    def to_design(self, coefficients: Array) -> Array:
        return np.asarray(self.orthogonal_basis @ coefficients)

    def to_orthogonal(self, cross: Array) -> Array:
        return cross

    def solve_rescaled(self, terms: Array, solver: Callable[[Array], Array]) -> Array:
        unit_length = math.sqrt(len(terms))
        orthogonal, triangle = np.linalg.qr(terms)
        orthogonal *= unit_length
        return np.linalg.solve(triangle / unit_length, solver(orthogonal))


class ScaledTerms(UnitTerms):
    """The columns that least squares kept, each divided by its size. Their zeros stay zeros."""

    def of(self, x: Array) -> Array:
        terms: Array = with_ones(x) @ self._basis
        return terms

    def to_design(self, coefficients: Array) -> Array:
        return np.asarray(self._basis @ coefficients)

    def to_orthogonal(self, cross: Array) -> Array:
        mixing = (self._sizes[:, None] * self.orthogonal_basis)[self._fitted_columns]
        return np.asarray(mixing.T @ (cross @ mixing))

    def solve_rescaled(self, terms: Array, solver: Callable[[Array], Array]) -> Array:
        sizes = column_lengths(terms) / math.sqrt(terms.shape[0])
        return np.asarray(solver(scaled_columns(terms, 1 / sizes)) / sizes)

    @cached_property
    def _fitted_columns(self) -> Array:
        return np.flatnonzero(np.r_[self.data.design.intercept, self.least_squares.factorised.kept])

    @cached_property
    def _sizes(self) -> Array:
        """The root mean square of each column of [1 x]."""
        summary = self.data.summary
        return or_one(np.r_[1.0, np.hypot(summary.mean, summary.deviation)[:-1]])

    @cached_property
    def _basis(self) -> Sparse:
        return sparse_diagonal(1 / self._sizes)[:, self._fitted_columns]


def choose_terms(data: Dataset, least_squares: LeastSquares) -> UnitTerms:
    """Choose orthogonal terms, which suit the solvers best, unless they would fill in a sparse matrix.

    Ill-conditioned columns would lose digits if they were only scaled, so they are made orthogonal anyway.
    """
    if data.design.is_mostly_levels and not least_squares.is_ill_conditioned:
        return ScaledTerms(data.compact, least_squares)
    return OrthogonalTerms(data, least_squares)
