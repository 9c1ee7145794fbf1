"""The exact minimum of ½wᵀHw − bᵀw + Σ l1·|w|."""

import numpy as np

from regcli.core.errors import DataError
from regcli.numerics.arrays import Array, invert_upper, or_one
from regcli.numerics.tolerances import SUM_ROUNDING

_TOLERANCE = 1e-11
_FIRST_DAMPING = 1e-11


def soft_threshold(values: Array, threshold: Array | float) -> Array:
    return np.asarray(np.sign(values) * np.maximum(np.abs(values) - threshold, 0))


class ActiveSet:
    """Guess which coefficients are non-zero and their signs, solve that linear system, and mend the guess.

    Every step lowers the objective. The factorisation carries over from call to call, which makes a path of
    penalties cost little more than its last point.
    """

    def __init__(self, hessian: Array, linear: Array, start: Array | None = None) -> None:
        self._units = or_one(np.sqrt(np.maximum(hessian.diagonal(), 0)))
        self._hessian = hessian / np.outer(self._units, self._units)
        self._linear = linear / self._units
        self._w = np.zeros(len(linear)) if start is None else start * self._units
        self._active = np.empty(0, dtype=np.intp)
        self._inverse = np.zeros_like(hessian)
        """The inverse of the active columns' Cholesky factor, which grows by a row for each column."""
        # Only the factor is damped, so dependent columns slow the steps but do not move the minimum.
        self._damping = _FIRST_DAMPING

    def solve(self, l1: Array, l2: Array | None = None) -> Array:
        """With `l2`, the objective gains Σ l2·w²/2."""
        l1 = l1 / self._units
        self._ridge = np.zeros_like(l1) if l2 is None else l2 / self._units**2
        if self._ridge.any() or not len(self._active):
            self._active = self._active[:0]
            self._append(np.flatnonzero(self._w))
        w, signs = self._w, np.sign(self._w)
        scale = np.abs(self._linear).max(initial=0)
        room, stalled = len(w), False
        for _ in range(200 + 50 * len(w)):
            slope = self._linear - self._hessian @ w - self._ridge * w
            tolerance = _TOLERANCE * scale + SUM_ROUNDING * np.abs(w).sum()
            excess = np.abs(slope) - l1
            excess[self._active] = 0
            entering = np.flatnonzero(excess > tolerance)
            settled = np.abs((slope - l1 * signs)[self._active]).max(initial=0) <= tolerance
            if settled and not len(entering):
                return np.asarray(w / self._units + 0.0)
            # Many may enter at once for speed; the worst alone, from a settled point, is sure to help.
            count = int(settled) if stalled else min(room, 8 + len(self._active))
            entering = entering[np.argsort(-excess[entering])[:count]]
            signs[entering] = np.sign(slope[entering])
            self._append(entering)
            if not self._step(slope, l1, signs):
                stalled, room = room == 1, max(1, room // 4)
        raise DataError("The L1 solver did not settle. Try a larger --lambda, or --solver gd.")

    def _step(self, slope: Array, l1: Array, signs: Array) -> bool:
        """Move to the best point with these signs, dropping those that reach zero.

        True if it moved freely.
        """
        w, whole = self._w, True
        residual = slope - l1 * signs
        while len(active := self._active):
            inverse = self._inverse[: len(active), : len(active)]
            step = (inverse @ residual[active]) @ inverse
            crossing = ((w[active] + step) * signs[active] < 0) & (l1[active] > 0)
            if not crossing.any():
                w[active] += step
                break
            reach = np.where(crossing, -w[active] / np.where(crossing, step, 1), np.inf)
            share = reach.min()
            w[active] += share * step
            residual[active] *= 1 - share
            leaving = reach <= share
            w[active[leaving]] = 0
            first = int(leaving.argmax())
            self._active = active[:first]
            self._append(active[first:][~leaving[first:]])
            whole = False
        return whole

    def _append(self, new: Array) -> None:
        if not len(new):
            return
        old, size = self._active, len(self._active)
        inverse, rows = self._inverse[:size, :size], self._hessian[new]
        shared = rows[:, old] @ inverse.T
        own = rows[:, new] - shared @ shared.T + np.diag(self._ridge[new] + self._damping)
        try:
            corner = invert_upper(np.linalg.cholesky(own).T).T
        except np.linalg.LinAlgError:
            self._damping *= 100
            self._active = old[:0]
            self._append(np.r_[old, new])
            return
        self._inverse[size : size + len(new), :size] = -corner @ (shared @ inverse)
        self._inverse[size : size + len(new), size : size + len(new)] = corner
        self._active = np.r_[old, new]
