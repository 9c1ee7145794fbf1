"""The SSE of least squares on subsets of columns, by sweeping their cross-products."""

from collections.abc import Sequence

import numpy as np

from regcli.numerics.arrays import Array
from regcli.numerics.summary import Summary
from regcli.numerics.tolerances import DEPENDENT_VARIANCE

_LEAST_SHARE = 1e-13
"""Of the total sum of squares. Less is rounding, whose logarithm would decide a search."""


class Sweep:
    """Holds the fit on a current set of columns, from which any small change is scored without a refit."""

    def __init__(self, correlation: Array, total: float, swept: Array | None = None) -> None:
        """The target is the last column, and `total` is its sum of squares."""
        self._total, self._matrix = total, correlation.copy()
        self._wanted = np.zeros(len(correlation) - 1, dtype=bool)
        self._swept = self._wanted.copy() if swept is None else swept
        """The wanted columns but for the dependent ones."""

    def _pivot(self, column: int) -> None:
        matrix, pivot = self._matrix, self._matrix[column, column]
        row = matrix[column].copy()
        matrix -= np.outer(row / pivot, row)
        matrix[column] = matrix[:, column] = row / abs(pivot)
        matrix[column, column] = -1 / pivot
        self._swept[column] ^= True

    def move_to(self, wanted: Array) -> None:
        for column in np.flatnonzero(self._swept & ~wanted).tolist():
            self._pivot(column)
        for column in np.flatnonzero(wanted & ~self._swept).tolist():
            if self._matrix[column, column] > DEPENDENT_VARIANCE:
                self._pivot(column)
        self._wanted = wanted

    def toggles(self, columns: Array) -> tuple[Array, Array]:
        """The SSE and the rank after adding or taking out each single column. NaN if it takes more to say."""
        matrix, swept = self._matrix, self._swept[columns]
        pivots, rank = matrix[columns, columns], self._swept.sum()
        moves = swept | (pivots > DEPENDENT_VARIANCE)
        shares = matrix[-1, -1] - matrix[columns, -1] ** 2 / np.where(moves, pivots, np.inf)
        # A dependent column could take the place of one that leaves.
        shares[self._wanted[columns] & (rank < self._wanted.sum())] = np.nan
        return np.maximum(shares, _LEAST_SHARE) * self._total, rank + moves * np.where(swept, -1, 1)

    def score(self, wanted: Array) -> tuple[float, int]:
        """The SSE and the rank of any set."""
        matrix, rank = self._matrix, int(self._swept.sum())
        # Only the columns that could change are needed, so a small copy of the sweep does the work.
        involved = np.flatnonzero(wanted ^ self._swept)
        trial = Sweep(matrix[np.ix_(*2 * [np.r_[involved, -1]])], self._total, self._swept[involved])
        trial.move_to(wanted[involved])
        return self._sse(trial._matrix[-1, -1]), rank + int(trial._swept.sum() - self._swept[involved].sum())

    def _sse(self, share: float) -> float:
        return float(max(share, _LEAST_SHARE) * self._total)


class RowSweep:
    """The same scores from a root of the correlations, which is far smaller when the columns are many."""

    def __init__(self, root: Array, total: float) -> None:
        self._total, self._root = total, root
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._residuals, self._rank = self._root.copy(), 0
        self._wanted = np.zeros(self._root.shape[1] - 1, dtype=bool)

    def move_to(self, wanted: Array) -> None:
        if (self._wanted & ~wanted).any():
            self._start_afresh()
        for column in np.flatnonzero(wanted & ~self._wanted).tolist():
            own = self._residuals[:, column].copy()
            if own @ own > DEPENDENT_VARIANCE:
                self._residuals -= np.outer(own / (own @ own), own @ self._residuals)
                self._rank += 1
        self._wanted = wanted

    def toggles(self, columns: Array) -> tuple[Array, Array]:
        """NaN for a column that would leave."""
        residuals, target = self._residuals, self._residuals[:, -1]
        pivots = np.einsum("ij,ij->j", residuals, residuals)[columns]
        moves = pivots > DEPENDENT_VARIANCE
        shares = target @ target - (target @ residuals)[columns] ** 2 / np.where(moves, pivots, np.inf)
        shares[self._wanted[columns]] = np.nan
        return np.maximum(shares, _LEAST_SHARE) * self._total, self._rank + moves

    def score(self, wanted: Array) -> tuple[float, int]:
        own = self._root[:, np.append(wanted, True)]
        return Sweep(own.T @ own, self._total).score(np.ones(wanted.sum(), dtype=bool))


def sweep_of(summary: Summary) -> Sweep | RowSweep:
    if summary.is_wide:
        return RowSweep(summary.matrix / summary.norms, summary.squares[-1])
    return Sweep(summary.correlation, summary.squares[-1])


def every_subset(summary: Summary, groups: Sequence[Array]) -> tuple[Array, Array]:
    """The SSE and rank of each subset of the groups of columns, at the position whose bits name them.

    Each group doubles a stack of matrices and then leaves it, so the matrices shrink as the stack grows.
    """
    order = np.r_[np.concatenate(groups), -1]
    stack, ranks = summary.correlation[np.ix_(order, order)][None], np.zeros(1)
    for group in groups:
        taken, gained = stack, ranks.copy()
        for _ in group:
            pivots = taken[:, 0, 0]
            gained += pivots > DEPENDENT_VARIANCE
            scaled = taken[:, 1:, 0] / np.where(pivots > DEPENDENT_VARIANCE, pivots, np.inf)[:, None]
            taken = taken[:, 1:, 1:] - scaled[:, :, None] * taken[:, None, 0, 1:]
        gained[gained == ranks] = np.inf  # a group that adds nothing makes no subset of its own
        stack = np.concatenate([stack[:, len(group) :, len(group) :], taken])
        ranks = np.r_[ranks, gained]
    return np.maximum(stack[:, 0, 0], _LEAST_SHARE) * summary.squares[-1], ranks
