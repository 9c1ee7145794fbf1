"""The exact minimum of ½wᵀHw − bᵀw + Σ l1·|w|, where H is `hessian` and b is `linear`."""

import numpy as np

from regcli.core.errors import DataError
from regcli.numerics.arrays import Array, invert_upper, or_one
from regcli.numerics.tolerances import SUM_ROUNDING

_TOLERANCE = 1e-11
"""How far a slope may be from its penalty at the minimum, as a share of the steepest slope at zero."""
_FIRST_DAMPING = 1e-11
_DAMPING_GROWTH = 100
_FIRST_ENTRANTS = 8


def soft_threshold(values: Array, threshold: Array | float) -> Array:
    """Move each value towards zero by the threshold, but not past it."""
    return np.asarray(np.sign(values) * np.maximum(np.abs(values) - threshold, 0))


class ActiveSet:
    """Guess which coefficients are non-zero and their signs, solve that linear system, and mend the guess.

    Every step lowers the objective. The factorisation carries over from call to call, which makes a path of
    penalties cost little more than its last point. The work is in units that give H a diagonal of ones.
    """

    def __init__(self, hessian: Array, linear: Array, start: Array | None = None) -> None:
        self._units = or_one(np.sqrt(np.maximum(hessian.diagonal(), 0)))
        self._hessian = hessian / np.outer(self._units, self._units)
        self._linear = linear / self._units
        self._w = np.zeros(len(linear)) if start is None else start * self._units
        self._ridge: Array = np.zeros(len(linear))
        self._active = np.empty(0, dtype=np.intp)
        self._inverse = np.zeros_like(hessian)
        """The inverse of the active columns' Cholesky factor, which grows by a row for each column."""
        # Only the factor is damped, so dependent columns slow the steps but do not move the minimum.
        self._damping = _FIRST_DAMPING

    def solve(self, l1: Array, l2: Array | None = None) -> Array:
        """Return the minimum. With `l2`, the objective gains Σ l2·w²/2."""
        l1 = l1 / self._units
        self._ridge = np.zeros_like(l1) if l2 is None else l2 / self._units**2
        if self._ridge.any() or not len(self._active):
            self._factorise(np.flatnonzero(self._w))
        w = self._w
        signs = np.sign(w)
        steepest = np.abs(self._linear).max(initial=0)
        most_entrants = len(w)
        is_stalled = False
        for _ in range(200 + 50 * len(w)):
            # At the minimum, an active coefficient's slope equals its penalty, and no other's passes it.
            slope = self._linear - self._hessian @ w - self._ridge * w
            tolerance = _TOLERANCE * steepest + SUM_ROUNDING * np.abs(w).sum()
            excess = np.abs(slope) - l1
            excess[self._active] = 0
            violators = np.flatnonzero(excess > tolerance)
            is_settled = np.abs((slope - l1 * signs)[self._active]).max(initial=0) <= tolerance
            if is_settled and not len(violators):
                return np.asarray(w / self._units + 0.0)  # adding 0 turns −0 into 0

            # Many may enter at once for speed; the worst alone, from a settled point, is sure to help.
            if is_stalled:
                entrant_count = 1 if is_settled else 0
            else:
                entrant_count = min(most_entrants, _FIRST_ENTRANTS + len(self._active))
            entering = violators[np.argsort(-excess[violators])[:entrant_count]]
            signs[entering] = np.sign(slope[entering])
            self._append(entering)
            has_moved_freely = self._step(slope, l1, signs)
            if not has_moved_freely:
                is_stalled = most_entrants == 1
                most_entrants = max(1, most_entrants // 4)
        raise DataError("The L1 solver did not settle. Try a larger --lambda, or --solver gd.")

    def _step(self, slope: Array, l1: Array, signs: Array) -> bool:
        """Move to the best point with these signs, and tell whether no coefficient reached zero on the way.

        Those that do reach zero leave the active set.
        """
        w = self._w
        has_moved_freely = True
        residual = slope - l1 * signs
        while len(self._active):
            active = self._active
            inverse = self._inverse[: len(active), : len(active)]
            step = (inverse @ residual[active]) @ inverse
            is_crossing = ((w[active] + step) * signs[active] < 0) & (l1[active] > 0)
            if not is_crossing.any():
                w[active] += step
                break
            share_to_zero = np.where(is_crossing, -w[active] / np.where(is_crossing, step, 1), np.inf)
            share = share_to_zero.min()
            w[active] += share * step
            residual[active] *= 1 - share
            is_leaving = share_to_zero <= share
            w[active[is_leaving]] = 0
            self._remove(is_leaving)
            has_moved_freely = False
        return has_moved_freely

    def _factorise(self, columns: Array) -> None:
        """Make these the active columns, with a new factor."""
        self._active = self._active[:0]
        self._append(columns)

    def _remove(self, is_leaving: Array) -> None:
        """Drop some of the active columns. The factor stays as it is up to the first of them."""
        active = self._active
        first = int(is_leaving.argmax())
        self._active = active[:first]
        self._append(active[first:][~is_leaving[first:]])

    def _append(self, new: Array) -> None:
        """Make some more columns active, and extend the inverse factor by a row for each."""
        if not len(new):
            return
        old = self._active
        size = len(old)
        inverse = self._inverse[:size, :size]
        hessian_rows = self._hessian[new]
        projections = hessian_rows[:, old] @ inverse.T
        diagonal = np.diag(self._ridge[new] + self._damping)
        schur_complement = hessian_rows[:, new] - projections @ projections.T + diagonal
        try:
            corner = invert_upper(np.linalg.cholesky(schur_complement).T).T
        except np.linalg.LinAlgError:
            self._damping *= _DAMPING_GROWTH
            self._factorise(np.r_[old, new])
            return
        added = slice(size, size + len(new))
        self._inverse[added, :size] = -corner @ (projections @ inverse)
        self._inverse[added, added] = corner
        self._active = np.r_[old, new]
