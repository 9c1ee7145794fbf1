"""What a fit gives the robust errors: each row's score and information, and how they add up."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from regcli.design.training.dataset import Dataset
from regcli.design.training.numbering import Numbering, number_rows
from regcli.models.sandwich.row_scores import RowScores, SparseRowScores
from regcli.numerics.arrays import Array, Batch
from regcli.numerics.matrix import RowForms, with_ones

Derivatives = Callable[[Batch], tuple[Array, Array]]
"""Each row's score (outputs × rows) and information (outputs × outputs × rows), both weighted."""


def squared_error_derivatives(predict: Callable[[Batch], Array | float]) -> Derivatives:
    def derivatives(rows: Batch) -> tuple[Array, Array]:
        residuals = rows.y - predict(rows)
        return rows.weigh(residuals)[None], rows.weigh(np.ones((1, 1, len(rows))))

    return derivatives


@dataclass(frozen=True)
class Scores:
    """The defaults suit a model whose linear predictors are the design's matrix times its values."""

    data: Dataset
    """It may be sparse only for a model of one output."""
    bread: Array
    """F, where F Fᵀ inverts the information about the values."""
    derivatives: Derivatives
    is_least_squares: bool = False
    """If so, clustered errors are also corrected for the number of parameters."""

    @property
    def rank(self) -> int:
        return int(self.bread.shape[1])

    @cached_property
    def _whitening(self) -> RowForms:
        return RowForms(self.bread.reshape(-1, self.data.width + 1, self.rank))

    def whitened_terms(self, batch: Batch) -> Array:
        """Give what each linear predictor is made of, as (outputs, rows, rank)."""
        return np.asarray(with_ones(batch.x) @ self._whitening.roots)

    def of(self, batch: Batch) -> RowScores:
        if self.data.is_sparse:
            return SparseRowScores(with_ones(batch.x), *self.derivatives(batch), self._whitening)
        return RowScores(self.whitened_terms(batch), *self.derivatives(batch))

    @property
    def coordinates(self) -> int:
        """Count the entries that a row's score has. Sparse rows are whitened only once they are summed."""
        return self.data.width + 1 if self.data.is_sparse else self.rank

    def whitened_sums(self, sums: Array) -> Array:
        return np.asarray(sums @ self.bread) if self.data.is_sparse else sums

    def whitened_products(self, sums: Array) -> Array:
        return np.asarray(self.bread.T @ sums @ self.bread) if self.data.is_sparse else sums

    def grouped_by(self, codes: Array) -> Self:
        """Put each row's group in its batch."""
        return replace(self, data=replace(self.data, groups=codes))

    # Absorbed effects change the rest.

    @property
    def absorbed(self) -> dict[str, Numbering]:
        """Give the rows' levels in each effect, in the formula's order."""
        return {}

    def numbered(self, column: str) -> Numbering:
        return self.absorbed.get(column) or number_rows(self.data, [column])

    @property
    def has_leverages(self) -> bool:
        return True

    def with_absorbed_leverage(self, hat: Array, batch: Batch, rows: RowScores) -> Array:
        """Complete the rows' leverages, which are (rows, outputs, outputs)."""
        return hat

    def parameter_count(self, clusters: Sequence[Numbering] = ()) -> int:
        """Count the parameters that the corrections for small samples allow for."""
        return self.rank

    def serial_correction(self, periods: int) -> float:
        return 1.0

    def refitted_jackknife(self, clusters: Numbering, is_requested: bool) -> tuple[Array, Array] | None:
        """Give the meat and its blind directions, where one Newton step is too far from a refit."""
        return None
