"""The SSE of least squares on subsets of columns, by sweeping their cross-products."""

from collections.abc import Sequence

import numpy as np

from regcli.compute.arrays import Array
from regcli.stats.summary import Summary

_DEPENDENT = 1e-10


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
            if self._matrix[column, column] > _DEPENDENT:
                self._pivot(column)
        self._wanted = wanted

    def score(self, wanted: Array) -> tuple[float, int]:
        """The SSE and the rank of a set that only adds to the current one, or only takes from it."""
        matrix, rank = self._matrix, int(self._swept.sum())
        changed = np.flatnonzero(wanted ^ self._wanted)
        if len(changed) == 1 and (wanted[changed[0]] or rank == self._wanted.sum()):
            column = changed[0]
            pivot = matrix[column, column]
            if wanted[column] and pivot <= _DEPENDENT:
                return self._sse(matrix[-1, -1]), rank
            return self._sse(matrix[-1, -1] - matrix[column, -1] ** 2 / pivot), rank + (
                1 if wanted[column] else -1
            )
        # Only the columns that could change are needed, so a small copy of the sweep does the work.
        involved = np.flatnonzero(wanted ^ self._swept)
        trial = Sweep(matrix[np.ix_(*2 * [np.r_[involved, -1]])], self._total, self._swept[involved])
        trial.move_to(wanted[involved])
        return self._sse(trial._matrix[-1, -1]), rank + int(trial._swept.sum() - self._swept[involved].sum())

    def _sse(self, share: float) -> float:
        return float(max(share, 1e-13) * self._total)


def every_subset(summary: Summary, groups: Sequence[Array]) -> tuple[Array, Array]:
    """The SSE and rank of each subset of the groups of columns, at the position whose bits name them.

    Each group doubles a stack of matrices and then leaves it, so the matrices shrink as the stack grows.
    """
    order = np.r_[np.concatenate(groups), -1]
    stack, ranks = summary.correlation[np.ix_(order, order)][None], np.zeros(1, dtype=np.int16)
    for group in groups:
        taken, gained = stack, ranks.copy()
        for _ in group:
            pivots = taken[:, 0, 0]
            gained += pivots > _DEPENDENT
            scaled = taken[:, 1:, 0] / np.where(pivots > _DEPENDENT, pivots, np.inf)[:, None]
            taken = taken[:, 1:, 1:] - scaled[:, :, None] * taken[:, None, 0, 1:]
        stack, ranks = np.concatenate([stack[:, len(group) :, len(group) :], taken]), np.r_[ranks, gained]
    return np.maximum(stack[:, 0, 0], 1e-13) * summary.squares[-1], ranks
