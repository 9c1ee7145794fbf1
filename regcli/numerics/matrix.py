"""A matrix of rows that is dense or sparse, and the only code that asks which it is.

A matrix is sparse when most of its columns are levels. Both kinds already share `@`, `.T`, `.shape` and
the indexing of rows. scipy is slow to load, so it is imported only once a sparse matrix is met.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import NDArray

from regcli.numerics.tolerances import DEPENDENT_LENGTH, TINY, TRACE_OF_RIDGE

if TYPE_CHECKING:
    from scipy.sparse import csc_array, csr_array
    from scipy.sparse.linalg import SuperLU

type Dense = NDArray[Any]
type Sparse = csr_array[Any, tuple[int, int]]
type Matrix = Dense | Sparse


def dense(x: Matrix) -> Dense:
    return np.asarray(x if isinstance(x, np.ndarray) else x.toarray())


def with_ones[M: Matrix](x: M) -> M:
    """Put a column of ones in front of x."""
    if isinstance(x, np.ndarray):
        return cast(M, np.vstack([np.ones(len(x)), x.T]).T)
    from scipy.sparse import csr_array, hstack

    blocks: list[Any] = [csr_array(np.ones((x.shape[0], 1))), x]
    return cast(M, hstack(blocks, format="csr"))


def stacked[M: Matrix](parts: Sequence[M]) -> M:
    """Join the rows of some matrices, or some vectors, end to end."""
    blocks: Sequence[Any] = parts
    if isinstance(parts[0], np.ndarray):
        return cast(M, np.concatenate(blocks))
    from scipy.sparse import vstack

    return cast(M, vstack(blocks, format="csr"))


def sparse_diagonal(entries: Dense) -> Sparse:
    """Make a diagonal matrix whose product with a sparse one is sparse."""
    from scipy.sparse import diags_array

    return diags_array(entries, format="csr")


def take_rows[M: Matrix](x: M, rows: Dense) -> M:
    """Copy the rows at these positions. A dense x is taken to be stored by columns, and the copy is too."""
    if isinstance(x, np.ndarray):
        return cast(M, x.T.take(rows, axis=1).T)
    return cast(M, x[rows])


def scaled_rows[M: Matrix](x: M, factors: Dense) -> M:
    """Multiply each row by its factor."""
    scaled: Any = x * factors[:, None]
    return cast(M, scaled if isinstance(x, np.ndarray) else scaled.tocsr())


def scaled_columns[M: Matrix](x: M, factors: Dense) -> M:
    """Multiply each column by its factor."""
    scaled: Any = x * factors[None, :]
    return cast(M, scaled if isinstance(x, np.ndarray) else scaled.tocsr())


def row_lengths(x: Matrix) -> Dense:
    squares = np.einsum("ij,ij->i", x, x) if isinstance(x, np.ndarray) else (x * x).sum(axis=1)
    return np.asarray(np.sqrt(squares))


def column_lengths(x: Matrix) -> Dense:
    return row_lengths(cast("Matrix", x.T))


def add_by_group(sums: Dense, groups: Dense, x: Matrix) -> None:
    """Add each row of x to its group's row of `sums`, in place."""
    if isinstance(x, np.ndarray):
        for column_sums, column in zip(sums.T, x.T, strict=True):
            np.add.at(column_sums, groups, column)
    else:
        group_of_entry = np.repeat(groups, np.diff(x.indptr))
        np.add.at(sums, (group_of_entry, x.indices), x.data)


def weighted_cross[M: Matrix](x: M, weights: Dense | None) -> M:
    """Compute xᵀ diag(weights) x, for weights that are not negative."""
    rooted: Any = x if weights is None else scaled_rows(x, np.sqrt(weights))
    return cast(M, rooted.T @ rooted)


def weighted_cross_with_ones(x: Matrix, weights: Dense) -> Dense:
    """Compute [1 x]ᵀ diag(weights) [1 x] as a dense matrix, for weights that are not negative."""
    size = x.shape[1] + 1
    if isinstance(x, np.ndarray):
        rooted = np.empty((size, len(x)))
        np.sqrt(weights, out=rooted[0])
        np.multiply(x.T, rooted[0], out=rooted[1:])
        return np.asarray(rooted @ rooted.T)
    cross = np.empty((size, size))
    cross[1:, 1:] = (x.T @ scaled_rows(x, weights)).toarray()
    cross[0] = cross[:, 0] = np.r_[weights.sum(), weights @ x]
    return cross


def is_definite(matrix: Dense, least_pivot: float = DEPENDENT_LENGTH) -> bool:
    """Whether a symmetric matrix of like-sized entries is far enough from singular to be solved plainly."""
    try:
        pivots = np.linalg.cholesky(matrix).diagonal()
    except np.linalg.LinAlgError:
        return False
    return bool(pivots.min(initial=np.inf) > least_pivot * pivots.max(initial=0))


def solve_cross(cross: Matrix, vector: Dense) -> Dense:
    """Solve cross @ β = vector, for a `weighted_cross` of columns of like size, which may be singular."""
    if isinstance(cross, np.ndarray):
        if is_definite(cross):
            return np.asarray(np.linalg.solve(cross, vector))
        return np.asarray(np.linalg.lstsq(cross, vector)[0])
    ridge = TRACE_OF_RIDGE * cross.diagonal().max() + TINY
    definite = cross + sparse_diagonal(np.full(len(vector), ridge))
    return np.asarray(sparse_factors(definite).solve(vector))


def sparse_factors(matrix: Sparse | csc_array[Any]) -> SuperLU[Any]:
    """Factorise a positive definite matrix. Diagonal pivots are stable, and keep the factors sparse."""
    from scipy.sparse.linalg import splu

    return splu(matrix.tocsc(), "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True})


@dataclass(frozen=True, eq=False)
class RowForms:
    """For each row x and pair of outputs k and l, the number x Fₖ Fₗᵀ xᵀ: leverages are made of these."""

    roots: Dense
    """F, as (outputs, columns, rank)."""

    def of(self, x: Matrix) -> Dense:
        """Compute the forms of the rows of x, as (outputs, outputs, rows)."""
        if isinstance(x, np.ndarray):
            whitened = x @ self.roots
            return np.asarray(np.einsum("knr,lnr->kln", whitened, whitened))
        outputs = len(self.roots)
        values, columns = _padded_entries(x)
        forms = np.zeros((outputs, outputs, x.shape[0]))
        for value, column in zip(values.T, columns.T, strict=True):
            forms += value * np.einsum("klnj,nj->kln", self._squares[:, :, column[:, None], columns], values)
        return forms

    @cached_property
    def _squares(self) -> Dense:
        """Fₖ Fₗᵀ, as (outputs, outputs, columns, columns)."""
        return np.asarray(self.roots[:, None] @ self.roots.mT)


def _padded_entries(x: Sparse) -> tuple[Dense, Dense]:
    """List each row's stored values and their columns, both as (rows, most entries), padded with zeros."""
    counts = np.diff(x.indptr)
    is_stored = np.arange(counts.max(initial=0)) < counts[:, None]
    values = np.zeros(is_stored.shape)
    values[is_stored] = x.data
    columns = np.zeros(is_stored.shape, dtype=np.intp)
    columns[is_stored] = x.indices
    return values, columns
