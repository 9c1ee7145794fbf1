"""Some rows' scores and information, which robust standard errors are sums of.

Whitened coordinates are those in which the information of all the rows is the identity. Dense rows are
restated in them at once, which keeps the digits. Sparse rows would turn dense, so only their sums are.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from regcli.numerics.arrays import Array
from regcli.numerics.matrix import RowForms, dense, scaled_rows, weighted_cross


@dataclass(frozen=True)
class RowScores:
    terms: Any
    """It holds what each linear predictor is made of, as (outputs, rows, coordinates)."""
    score: Array
    """The weighted scores by each linear predictor are (outputs, rows)."""
    information: Array
    """The weighted information is (outputs, outputs, rows)."""

    def forms(self) -> Array:
        """Give the products of each row's whitened terms with each other, as (outputs, outputs, rows)."""
        return np.asarray(np.einsum("knr,lnr->kln", self.terms, self.terms))

    def by_coordinate(self, score: Array) -> Any:
        """Restate scores by linear predictor as (rows, coordinates)."""
        return np.einsum("kn,knr->nr", score, self.terms)

    def summed_information(self, rows: slice, factors: Array | float = 1.0) -> Array:
        terms = self.terms[:, rows]
        weighted = np.einsum("kln,lnr->knr", self.information[..., rows] * factors, terms)
        return np.asarray((terms.mT @ weighted).sum(axis=0))

    def information_along(self, directions: Array) -> Array:
        """Give each row's information in some directions, which are columns, as (rows, directions)."""
        along = self.terms @ directions
        return np.asarray(np.einsum("knd,kln,lnd->nd", along, self.information, along))

    def information_root(self, rows: slice) -> Array:
        """Give R, as (outputs × rows, rank), where RᵀR is the whitened information of these rows."""
        values, vectors = np.linalg.eigh(self.information[..., rows].transpose(2, 0, 1))
        roots = np.einsum("nkj,nj,knr->jnr", vectors, np.sqrt(values.clip(0)), self.terms[:, rows])
        return np.asarray(roots.reshape(-1, self.terms.shape[2]))

    def whitened_terms(self, rows: Array | slice) -> Array:
        """Give these rows' whitened terms, as (outputs × rows, rank)."""
        return np.asarray(self.terms[:, rows].reshape(-1, self.terms.shape[2]))


@dataclass(frozen=True)
class SparseRowScores(RowScores):
    """The scores of a model of one output, whose `terms` are the rows' [1 x] as it is."""

    whitening: RowForms

    def forms(self) -> Array:
        return self.whitening.of(self.terms)

    def by_coordinate(self, score: Array) -> Any:
        return scaled_rows(self.terms, score[0])

    def summed_information(self, rows: slice, factors: Array | float = 1.0) -> Array:
        return dense(weighted_cross(self.terms[rows], self.information[0, 0, rows] * factors))

    def information_along(self, directions: Array) -> Array:
        return np.asarray(np.square(self.terms @ directions) * self.information[0, 0, :, None])

    def information_root(self, rows: slice) -> Array:
        return np.asarray(self.whitened_terms(rows) * np.sqrt(self.information[0, 0, rows, None]))

    def whitened_terms(self, rows: Array | slice) -> Array:
        return np.asarray(self.terms[rows] @ self.whitening.roots[0])
