"""The SSE of least squares on subsets of columns, by sweeping their cross-products."""

from collections.abc import Sequence

import numpy as np

from regcli.numerics.arrays import Array
from regcli.numerics.summary import Summary
from regcli.numerics.tolerances import DEPENDENT_VARIANCE

_LEAST_SHARE = 1e-13
"""An SSE under this share of the total is rounding, whose logarithm would decide a search."""


def _sse(unexplained_share: Array, total: float) -> Array:
    return np.asarray(np.maximum(unexplained_share, _LEAST_SHARE) * total)


class Sweep:
    """Holds the fit on a current set of columns, from which any small change is scored without a refit."""

    def __init__(self, correlation: Array, total: float, swept: Array | None = None) -> None:
        """The target is the last column, and `total` is its sum of squares."""
        self._total = total
        self._matrix = correlation.copy()
        self._wanted = np.zeros(len(correlation) - 1, dtype=bool)
        self._swept = self._wanted.copy() if swept is None else swept
        """Which columns are in the fit: the wanted ones, but for any that are dependent."""

    def _pivot(self, column: int) -> None:
        """Take a column into the fit, or out of it."""
        matrix = self._matrix
        pivot = matrix[column, column]
        row = matrix[column].copy()
        matrix -= np.outer(row / pivot, row)
        matrix[column] = matrix[:, column] = row / abs(pivot)
        matrix[column, column] = -1 / pivot
        self._swept[column] = not self._swept[column]

    def move_to(self, wanted: Array) -> None:
        for column in np.flatnonzero(self._swept & ~wanted).tolist():
            self._pivot(column)
        for column in np.flatnonzero(wanted & ~self._swept).tolist():
            if self._matrix[column, column] > DEPENDENT_VARIANCE:
                self._pivot(column)
        self._wanted = wanted

    def toggles(self, columns: Array) -> tuple[Array, Array]:
        """Compute the SSE and the rank after adding, or taking out, each single column.

        The SSE is NaN where only `score` can say.
        """
        matrix = self._matrix
        pivots = matrix[columns, columns]
        leaves = self._swept[columns]
        enters = ~leaves & (pivots > DEPENDENT_VARIANCE)
        shares = matrix[-1, -1] - matrix[columns, -1] ** 2 / np.where(leaves | enters, pivots, np.inf)
        rank = np.count_nonzero(self._swept)
        if rank < np.count_nonzero(self._wanted):  # a dependent column could replace one that leaves
            shares[self._wanted[columns]] = np.nan
        ranks = np.full(len(columns), rank)
        ranks[leaves] -= 1
        ranks[enters] += 1
        return _sse(shares, self._total), ranks

    def score(self, wanted: Array) -> tuple[float, int]:
        """Compute the SSE and the rank of any set of columns."""
        # Only the columns that could change are needed, so a small copy of the sweep does the work.
        changing = np.flatnonzero(wanted != self._swept)
        with_target = np.append(changing, -1)
        trial = Sweep(self._matrix[np.ix_(with_target, with_target)], self._total, self._swept[changing])
        trial.move_to(wanted[changing])
        rank = np.count_nonzero(wanted & self._swept) + np.count_nonzero(trial._swept)
        return float(_sse(trial._matrix[-1, -1], self._total)), int(rank)


class RowSweep:
    """Gives the scores of a `Sweep` from a root of the correlations, far smaller if columns are many."""

    def __init__(self, root: Array, total: float) -> None:
        self._total = total
        self._root = root
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._residuals = self._root.copy()
        """What is left of every column, once those in the fit are taken out of it."""
        self._rank = 0
        self._wanted = np.zeros(self._root.shape[1] - 1, dtype=bool)

    def move_to(self, wanted: Array) -> None:
        if (self._wanted & ~wanted).any():
            self._start_afresh()
        for column in np.flatnonzero(wanted & ~self._wanted).tolist():
            entering = self._residuals[:, column].copy()
            pivot = entering @ entering
            if pivot > DEPENDENT_VARIANCE:
                self._residuals -= np.outer(entering / pivot, entering @ self._residuals)
                self._rank += 1
        self._wanted = wanted

    def toggles(self, columns: Array) -> tuple[Array, Array]:
        """Compute the SSE and the rank after adding each single column. One that would leave has NaN."""
        residuals = self._residuals
        target = residuals[:, -1]
        pivots = np.einsum("ij,ij->j", residuals, residuals)[columns]
        enters = pivots > DEPENDENT_VARIANCE
        shares = target @ target - (target @ residuals)[columns] ** 2 / np.where(enters, pivots, np.inf)
        shares[self._wanted[columns]] = np.nan
        return _sse(shares, self._total), np.where(enters, self._rank + 1, self._rank)

    def score(self, wanted: Array) -> tuple[float, int]:
        """Compute the SSE and the rank of any set of columns."""
        root = self._root[:, np.append(wanted, True)]
        every_column = np.ones(np.count_nonzero(wanted), dtype=bool)
        return Sweep(root.T @ root, self._total).score(every_column)


def sweep_of(summary: Summary) -> Sweep | RowSweep:
    if summary.is_wide:
        return RowSweep(summary.matrix / summary.norms, summary.squares[-1])
    return Sweep(summary.correlation, summary.squares[-1])


def every_subset(summary: Summary, groups: Sequence[Array]) -> tuple[Array, Array]:
    """Compute the SSE and rank of each subset of the groups of columns, at the position whose bits name it.

    Each group doubles a stack of matrices and then leaves it, so the matrices shrink as the stack grows.
    """
    order = np.r_[np.concatenate(groups), -1]
    stack = summary.correlation[np.ix_(order, order)][None]
    ranks = np.zeros(1)
    for group in groups:
        without_group = stack[:, len(group) :, len(group) :]
        with_group = stack
        ranks_with_group = ranks.copy()
        for _ in group:
            pivots = with_group[:, 0, 0]
            enters = pivots > DEPENDENT_VARIANCE
            ranks_with_group[enters] += 1
            slopes = with_group[:, 1:, 0] / np.where(enters, pivots, np.inf)[:, None]
            with_group = with_group[:, 1:, 1:] - slopes[:, :, None] * with_group[:, None, 0, 1:]
        ranks_with_group[ranks_with_group == ranks] = np.inf  # a group that adds nothing makes no new subset
        stack = np.concatenate([without_group, with_group])
        ranks = np.r_[ranks, ranks_with_group]
    return _sse(stack[:, 0, 0], summary.squares[-1]), ranks
