"""Levenberg and Marquardt's descent, from many starts at once.

scipy's solvers take one start and all the rows at a time. A search needs dozens of the first, and flat memory
rules out the second.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from regcli.numerics.arrays import Array, or_one
from regcli.numerics.tolerances import LAST_DIGITS

_FIRST_DAMPING, _LEAST_DAMPING, _STALLED = 1e-4, 1e-30, 1e8
_INSEPARABLE = 1e-9
"""A mix of parameters that moves the curve less than this, for their own sizes, is not determined."""
_TAKES_PART = 1e-4


@dataclass
class Position:
    """Sets of values, with the linear problem that holds near each. Every field has an entry for each set."""

    values: Array
    triangle: Array
    """R of the QR factorisation of [J r]: the derivatives by the parameters that move, then the residuals."""
    sse: Array
    """Infinite where the curve is undefined."""

    def __getitem__(self, chosen: Array | slice) -> Position:
        return Position(self.values[chosen], self.triangle[chosen], self.sse[chosen])

    def __setitem__(self, chosen: Array, other: Position) -> None:
        self.values[chosen], self.triangle[chosen], self.sse[chosen] = other.values, other.triangle, other.sse


@dataclass(frozen=True)
class Descent:
    measure: Callable[[Array], Position]
    moving: Array
    """The positions of the parameters that take steps."""
    bounds: Array
    """Of every parameter, as (2, parameters)."""
    size: float
    """The target's length, which sets the rounding in an SSE."""

    def held(self, at: Position) -> Array:
        """Which moving parameters are at a bound that the descent presses against."""
        values, (low, high) = at.values[:, self.moving], self.bounds[:, self.moving]
        pull = np.einsum("sij,si->sj", at.triangle[:, :-1, :-1], at.triangle[:, :-1, -1])
        return np.asarray(((values <= low) & (pull <= 0)) | ((values >= high) & (pull >= 0)))

    def _parts(self, at: Position) -> tuple[Array, Array, Array]:
        """The singular values of the scaled derivatives, their directions, and the residuals along those."""
        factor = at.triangle[:, :-1, :-1]
        lengths = or_one(np.linalg.norm(factor, axis=1, keepdims=True))
        left, sizes, right = np.linalg.svd(factor / lengths * ~self.held(at)[:, None])
        along = np.einsum("sij,si->sj", left, at.triangle[:, :-1, -1])
        return sizes, right / lengths, np.where(sizes > 100 * LAST_DIGITS, along, 0)

    def gains(self, at: Position) -> Array:
        """What a full Gauss-Newton step would take off each SSE."""
        return np.asarray(np.square(self._parts(at)[2]).sum(axis=1))

    def noise(self, sse: Array) -> Array:
        return np.asarray(LAST_DIGITS * self.size * (np.sqrt(sse) + LAST_DIGITS * self.size))

    def run(
        self, start: Array, tolerance: float, most_steps: int, damping: float = _FIRST_DAMPING
    ) -> Position:
        """Each descent ends when a step would gain less than `tolerance` of its SSE, or none gains at all."""
        at, dampings = self.measure(start), np.full(len(start), damping)
        active = np.flatnonzero(np.isfinite(at.sse) & bool(len(self.moving)))
        for _ in range(most_steps):
            if not len(active):
                break
            sizes, directions, along = self._parts(at[active])
            gains = np.square(along).sum(axis=1)
            going = (gains > tolerance * at.sse[active]) & (dampings[active] < _STALLED)
            if not going.any():
                break
            shares = sizes * along / (sizes**2 + dampings[active, None])
            active, gains, values = active[going], gains[going], at.values[active[going]]
            values[:, self.moving] += np.einsum("sij,si->sj", directions[going], shares[going])
            trial, sse = self.measure(values.clip(*self.bounds)), at.sse[active]
            # Near the end an SSE is level to rounding, and only the gradient shows the last digits.
            is_level = np.abs(trial.sse - sse) <= self.noise(sse)
            is_better = np.where(is_level, self.gains(trial) < gains, trial.sse < sse)
            at[active[is_better]] = trial[is_better]
            raised = np.where(
                is_level & (gains <= self.noise(sse)), _STALLED, 8 * dampings[active].clip(1e-16)
            )
            dampings[active] = np.where(is_better, np.maximum(dampings[active] / 5, _LEAST_DAMPING), raised)
        return at


def inverse_information(triangle: Array, is_held: Array) -> tuple[Array, Array]:
    """F, where F Fᵀ inverts JᵀJ for the free parameters; and the directions that do not move the curve."""
    free, lengths = np.flatnonzero(~is_held), or_one(np.linalg.norm(triangle, axis=0))
    _, sizes, right = np.linalg.svd(triangle[:, free] / lengths[free])
    is_seen, directions = sizes > _INSEPARABLE, np.zeros((len(is_held), len(free)))
    directions[free] = right.T
    blind = np.where(np.abs(directions) > _TAKES_PART, directions, 0)[:, ~is_seen]
    return directions[:, is_seen] / sizes[is_seen] / lengths[:, None], blind / lengths[:, None]
