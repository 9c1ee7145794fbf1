"""Products with a matrix of rows that may be sparse, as it is when most of its columns are levels."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from regcli.numerics.arrays import Array
from regcli.numerics.tolerances import TINY, TRACE_OF_RIDGE

_SOUND_PIVOT = 1e-7


def scaled_rows(x: Any, factors: Array) -> Any:
    scaled = x * factors[:, None]
    return scaled if isinstance(x, np.ndarray) else scaled.tocsr()


def weighted_cross(x: Any, weights: Array | None) -> Any:
    """xᵀ diag(weights) x, for weights that are not negative."""
    rooted = x if weights is None else scaled_rows(x, np.sqrt(weights))
    return rooted.T @ rooted


def is_definite(matrix: Array) -> bool:
    """Whether a symmetric matrix of like-sized entries is far enough from singular to be solved plainly."""
    try:
        pivots = np.linalg.cholesky(matrix).diagonal()
    except np.linalg.LinAlgError:
        return False
    return bool(pivots.min(initial=np.inf) > _SOUND_PIVOT * pivots.max(initial=0))


def solve_cross(cross: Any, vector: Array) -> Array:
    """For a `weighted_cross` of columns of like size, which may be singular."""
    if isinstance(cross, np.ndarray):
        return np.asarray(
            np.linalg.solve(cross, vector) if is_definite(cross) else np.linalg.lstsq(cross, vector)[0]
        )
    from scipy.sparse import eye_array

    ridge = (TRACE_OF_RIDGE * cross.diagonal().max() + TINY) * eye_array(len(vector))
    return np.asarray(sparse_factors(cross + ridge).solve(vector))


def sparse_factors(matrix: Any) -> Any:
    """Of a positive definite matrix, whose diagonal's pivots are stable and keep the factors sparse."""
    from scipy.sparse.linalg import splu

    return splu(matrix.tocsc(), "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True})


def row_lengths(x: Any) -> Array:
    squares: Array = np.einsum("ij,ij->i", x, x) if isinstance(x, np.ndarray) else (x * x).sum(axis=1)
    return np.sqrt(squares)


@dataclass(frozen=True, eq=False)
class RowForms:
    """For each row x and pair of outputs k and l, the number x Fₖ Fₗᵀ xᵀ: leverages are made of these."""

    roots: Array
    """F, as (outputs, columns, rank)."""

    @cached_property
    def _squares(self) -> Array:
        return np.asarray(self.roots[:, None] @ self.roots.mT)

    def of(self, x: Any) -> Array:
        """As (outputs, outputs, rows)."""
        if isinstance(x, np.ndarray):
            whitened = x @ self.roots
            return np.asarray(np.einsum("knr,lnr->kln", whitened, whitened))
        counts, forms = np.diff(x.indptr), np.zeros((len(self.roots), len(self.roots), x.shape[0]))
        present = np.arange(counts.max(initial=0)) < counts[:, None]
        values, columns = np.zeros(present.shape), np.zeros(present.shape, dtype=np.intp)
        values[present], columns[present] = x.data, x.indices
        for value, column in zip(values.T, columns.T, strict=True):
            forms += value * np.einsum("klnj,nj->kln", self._squares[:, :, column[:, None], columns], values)
        return forms


def dense(x: Any) -> Array:
    """Of an array that may be sparse."""
    return np.asarray(x if isinstance(x, np.ndarray) else x.toarray())


def with_ones(x: Any) -> Any:
    """A sparse matrix stays sparse."""
    if isinstance(x, np.ndarray):
        return np.vstack([np.ones(len(x)), x.T]).T
    from scipy.sparse import csr_array, hstack

    return hstack([csr_array(np.ones((x.shape[0], 1))), x], format="csr")
