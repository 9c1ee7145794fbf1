"""Levenberg and Marquardt's descent to a least SSE, from many starts at once.

Near any values the curve is almost linear in its parameters, so regressing the residuals r on the Jacobian J
gives a step: Gauss and Newton's. Far from the minimum that step can overshoot, so it is shortened by a ridge,
the damping:

    step = (JᵀJ + damping · diag(JᵀJ))⁻¹ Jᵀr

A step that lowers the SSE is taken, and the damping falls. Any other is refused, and the damping rises.

scipy's solvers take one start and need all the rows in memory. A search has dozens of starts, and a large
table is read in blocks, so this one sees only the small triangle R of the QR factorisation of [J r].
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from regcli.numerics.arrays import Array, or_one
from regcli.numerics.tolerances import LAST_DIGITS

_FIRST_DAMPING = 1e-4
_DAMPING_FALL = 5
_DAMPING_RISE = 8
_LEAST_DAMPING = 1e-30
_LEAST_EFFECTIVE_DAMPING = 1e-16
"""After a refused step the damping rises from at least this, since less would not change the step."""
_STALLED_DAMPING = 1e8
"""With so much damping a step goes nowhere, and the descent ends."""
_ROUNDING_SINGULAR_VALUE = 100 * LAST_DIGITS
_INSEPARABLE_SINGULAR_VALUE = 1e-9
"""A mix of J's unit columns that is shorter than this is not determined by the data."""
_LEAST_LOADING = 1e-4
"""A parameter with a smaller share in such a mix takes no part in it."""


@dataclass(frozen=True)
class Bounds:
    """The least and the greatest value that each parameter may take. Either may be infinite."""

    low: Array
    high: Array

    def __getitem__(self, parameters: Array | int) -> Bounds:
        return Bounds(self.low[parameters], self.high[parameters])

    @property
    def is_free(self) -> Array:
        """Mark the parameters that the bounds do not fix at one value."""
        return np.asarray(self.low < self.high)

    @property
    def has_finite_end(self) -> bool:
        return bool(np.isfinite(self.low).any() or np.isfinite(self.high).any())

    def clip(self, values: Array) -> Array:
        return np.asarray(values.clip(self.low, self.high))

    def contains(self, values: Array) -> Array:
        """Mark the values that lie within the bounds, which NaN does not."""
        return np.asarray((self.low <= values) & (values <= self.high))

    def excludes(self, values: Array) -> Array:
        """Mark the values that lie beyond the bounds, which NaN does not either."""
        return np.asarray((values < self.low) | (values > self.high))


@dataclass
class Positions:
    """Where several descents stand, with the linear regression that holds near each."""

    values: Array
    """Its shape is (sets, parameters)."""
    triangle: Array
    """For each set, this is R of the QR factorisation of [J r], where J has only the parameters that move."""
    sse: Array
    """It is infinite where the curve is undefined."""

    @property
    def jacobian_factor(self) -> Array:
        """This is QᵀJ, as (sets, moving, moving). It has J's cross-products, and so can stand in for J."""
        return self.triangle[:, :-1, :-1]

    @property
    def rotated_residuals(self) -> Array:
        """This is Qᵀr, as (sets, moving). It stands in for the residuals in a regression on that factor."""
        return self.triangle[:, :-1, -1]

    def __getitem__(self, sets: Array) -> Positions:
        return Positions(self.values[sets], self.triangle[sets], self.sse[sets])

    def __setitem__(self, sets: Array, other: Self) -> None:
        self.values[sets] = other.values
        self.triangle[sets] = other.triangle
        self.sse[sets] = other.sse


@dataclass(frozen=True)
class _Regression:
    """The regression of r on J for each set, by the SVD U S Vᵀ of J with its columns scaled to length 1."""

    singular_values: Array
    directions: Array
    """These are the rows of Vᵀ in the parameters' own units, as (sets, directions, moving)."""
    projections: Array
    """This is Uᵀr, the residuals along each direction, as (sets, directions)."""

    @property
    def gains(self) -> Array:
        """Give what an undamped step would take off each SSE, if the curve were linear."""
        return np.asarray(np.square(self.projections).sum(axis=1))

    def steps(self, damping: Array) -> Array:
        """Give the coefficients of the regression with a ridge of `damping`, as (sets, moving)."""
        lengths = self.singular_values * self.projections / (self.singular_values**2 + damping[:, None])
        return np.asarray(np.einsum("sij,si->sj", self.directions, lengths))


@dataclass(frozen=True)
class Descent:
    """Marquardt's method, for one sum of squares."""

    measure: Callable[[Array], Positions]
    """It linearises the curve at some sets of values."""
    moving: Array
    """These are the positions of the parameters that take steps."""
    bounds: Bounds
    """They cover every parameter, whether or not it moves."""
    target_norm: float
    """The length of the weighted target sets the rounding in an SSE."""

    def run(
        self, starts: Array, tolerance: float, most_steps: int, first_damping: float = _FIRST_DAMPING
    ) -> Positions:
        """Descend from each of the starts, which are (sets, parameters).

        A descent ends when a full step would gain less than `tolerance` of its SSE, or when no step gains.
        """
        positions = self.measure(starts)
        if not len(self.moving):
            return positions
        damping = np.full(len(starts), first_damping)
        active = np.flatnonzero(np.isfinite(positions.sse))
        for _ in range(most_steps):
            if not len(active):
                break
            regression = self._regression(positions[active])
            gains = regression.gains
            is_unfinished = (gains > tolerance * positions.sse[active]) & (damping[active] < _STALLED_DAMPING)
            if not is_unfinished.any():
                break
            steps = regression.steps(damping[active])[is_unfinished]
            gains = gains[is_unfinished]
            active = active[is_unfinished]

            trials = self._stepped(positions.values[active], steps)
            sse = positions.sse[active]
            rounding = self.rounding_in(sse)
            # Near the end the SSE is level to rounding, and only the gain that is left shows the last digits.
            is_level = np.abs(trials.sse - sse) <= rounding
            is_better = np.where(is_level, self.gains(trials) < gains, trials.sse < sse)
            positions[active[is_better]] = trials[is_better]
            is_exhausted = is_level & (gains <= rounding)
            damping[active] = _next_damping(damping[active], is_better, is_exhausted)
        return positions

    def gains(self, positions: Positions) -> Array:
        """Give what a full Gauss-Newton step would take off each SSE. At a minimum it is 0."""
        return self._regression(positions).gains

    def is_held(self, positions: Positions) -> Array:
        """Mark the moving parameters at a bound that the descent presses against, as (sets, moving)."""
        values = positions.values[:, self.moving]
        bounds = self.bounds[self.moving]
        downhill = np.einsum("sij,si->sj", positions.jacobian_factor, positions.rotated_residuals)  # Jᵀr
        is_held_below = (values <= bounds.low) & (downhill <= 0)
        is_held_above = (values >= bounds.high) & (downhill >= 0)
        return np.asarray(is_held_below | is_held_above)

    def rounding_in(self, sse: Array) -> Array:
        """Give how far rounding in the residuals can move each SSE."""
        residual_rounding = LAST_DIGITS * self.target_norm
        return np.asarray(residual_rounding * (np.sqrt(sse) + residual_rounding))

    def _regression(self, positions: Positions) -> _Regression:
        """Regress the residuals on the derivatives, leaving out the parameters that a bound holds."""
        lengths = or_one(np.linalg.norm(positions.jacobian_factor, axis=1, keepdims=True))
        unit_columns = np.where(self.is_held(positions)[:, None], 0, positions.jacobian_factor / lengths)
        left, singular_values, right = np.linalg.svd(unit_columns)
        projections = np.einsum("sij,si->sj", left, positions.rotated_residuals)
        is_real = singular_values > _ROUNDING_SINGULAR_VALUE
        return _Regression(singular_values, right / lengths, np.where(is_real, projections, 0))

    def _stepped(self, values: Array, steps: Array) -> Positions:
        """Measure where the steps lead, stopping each parameter at its bounds."""
        moved = values.copy()
        moved[:, self.moving] += steps
        return self.measure(self.bounds.clip(moved))


def _next_damping(damping: Array, is_better: Array, is_exhausted: Array) -> Array:
    """Lower the damping where a step was taken. Elsewhere raise it, or stall if only rounding is left."""
    lowered = np.maximum(damping / _DAMPING_FALL, _LEAST_DAMPING)
    raised = _DAMPING_RISE * np.maximum(damping, _LEAST_EFFECTIVE_DAMPING)
    raised[is_exhausted] = _STALLED_DAMPING
    return np.where(is_better, lowered, raised)


@dataclass(frozen=True)
class InverseInformation:
    """The inverse of JᵀJ, as far as it has one."""

    root: Array
    """This is F, as (parameters, rank), where F Fᵀ is the inverse."""
    inseparable: Array
    """Its columns are the mixes of parameters that do not move the curve, as a and b in `a*exp(b)`."""

    @property
    def rank(self) -> int:
        return int(self.root.shape[1])


def inverse_information(jacobian_factor: Array, is_held: Array) -> InverseInformation:
    """Invert JᵀJ from a square factor of it, taking the parameters that are held as constants."""
    free = np.flatnonzero(~is_held)
    lengths = or_one(np.linalg.norm(jacobian_factor, axis=0))
    _, singular_values, right = np.linalg.svd(jacobian_factor[:, free] / lengths[free])
    directions = np.zeros((len(is_held), len(free)))
    directions[free] = right.T
    is_determined = singular_values > _INSEPARABLE_SINGULAR_VALUE
    root = directions[:, is_determined] / singular_values[is_determined]
    inseparable = np.where(np.abs(directions) > _LEAST_LOADING, directions, 0)[:, ~is_determined]
    return InverseInformation(root / lengths[:, None], inseparable / lengths[:, None])
