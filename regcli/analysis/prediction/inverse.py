"""Inverse prediction: the value x of one column that gives a wanted prediction y.

A grid over the training range shows where the prediction passes y, and bisection then finds the place. The
interval for x holds the values whose own interval for the prediction holds y.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from regcli.fitted.groups import GroupedPredictor
from regcli.models.covariance import Interval
from regcli.numerics.arrays import Array, slices
from regcli.tables.block import Block

_GRID_POINTS = 257
_HALVINGS = 64
_ROWS_AT_ONCE = 500
_EXACT_HIT = 1e-12
"""A prediction that misses y by no more than this share of it is taken to equal it."""
_DOWN = -1
_UP = 1

# These distances are multiples of the training range.
_INTERVAL_STEPS = np.r_[0, np.geomspace(1e-9, 1e4, 131)]
"""The ends of an interval are looked for at these distances from the answer."""
_STEPS_PAST_END = np.r_[0, np.geomspace(1e-6, 10, 71)]
"""If there is no answer within the range, one is looked for at these distances past each end."""
_NEAR_END = 0.1
"""An answer may lie only so far past an end, unless training saw such a target."""


@dataclass(frozen=True)
class Inverted:
    values: Array
    """It has a row of x's, and then any lower and upper ends. An x is NaN unless it is the only one."""
    counts: Array
    """They say how many x's give each y, and are NaN for a row that cannot be predicted."""


@dataclass(frozen=True)
class Inverse:
    predictor: GroupedPredictor
    column: str
    span: tuple[float, float]
    """It is the column's range in training."""
    target_span: tuple[float, float] | None
    """It is the target's range in training, which classes do not have."""
    interval: Interval | None
    level: float

    def solve(self, block: Block, y: Array) -> Inverted:
        """Find each row's x. The block needs a place for the column, whose values there do not matter."""
        runs = slices(max(len(y), 1), _ROWS_AT_ONCE)
        parts = [self._solve_run(block.take(run), y[run]) for run in runs]
        values = np.hstack([part.values for part in parts])
        return Inverted(values, np.concatenate([part.counts for part in parts]))

    def along_range(self, block: Block) -> Array:
        """Predict each row all along the training range, as (rows, points)."""
        return self._predictions_at(block, np.tile(self._grid, (len(block), 1)))

    @property
    def _grid(self) -> Array:
        return np.linspace(*self.span, _GRID_POINTS)

    @property
    def _width(self) -> float:
        return self.span[1] - self.span[0]

    def _answers_at(self, block: Block, x: Array, interval: Interval | None) -> Array:
        """Predict each row at each of its x's, which are (rows, points). Return (answers, rows, points)."""
        trials = block.take(np.repeat(np.arange(len(x)), x.shape[1]))
        trials[self.column][:] = x.ravel()
        values = self.predictor.predict(trials, interval, self.level).values
        return values.reshape(len(values), *x.shape)

    def _predictions_at(self, block: Block, x: Array) -> Array:
        """Give the prediction, which for two classes is the second one's probability, as (rows, points)."""
        return np.asarray(self._answers_at(block, x, None)[-1])

    def _solve_run(self, block: Block, y: Array) -> Inverted:
        x, counts = self._within_range(block, y)
        unmet = np.flatnonzero(counts == 0)
        if len(unmet):
            outer_x = np.array([self._past_end(block.take(unmet), y[unmet], way) for way in (_DOWN, _UP)])
            counts[unmet] = np.count_nonzero(~np.isnan(outer_x), axis=0)
            x[unmet] = np.where(counts[unmet] == 1, np.fmax(*outer_x), np.nan)
        ends = [self._interval_end(block, y, x, way) for way in (_DOWN, _UP)] if self.interval else []
        return Inverted(np.array([x, *ends]), counts)

    def _within_range(self, block: Block, y: Array) -> tuple[Array, Array]:
        """Find each row's only x in the training range, or NaN; and count the x's there."""
        grid = self._grid
        misses = self.along_range(block) - y[:, None]
        misses[np.abs(misses) <= _EXACT_HIT * np.abs(y[:, None])] = 0
        signs = np.sign(misses)
        is_hit = misses == 0
        is_crossing = signs[:, :-1] * signs[:, 1:] < 0
        solutions = np.count_nonzero(is_crossing, axis=1) + np.count_nonzero(is_hit, axis=1)
        counts = np.where(np.isnan(misses).all(axis=1), np.nan, solutions)

        before_crossing = is_crossing.argmax(axis=1)
        x_of_crossing = self._crossing(block, y, grid[before_crossing], grid[before_crossing + 1])
        x = np.where(is_hit.any(axis=1), grid[is_hit.argmax(axis=1)], x_of_crossing)
        return np.where(counts == 1, x, np.nan), counts

    def _crossing(self, block: Block, y: Array, start: Array, stop: Array) -> Array:
        """Find the x between each start and stop at which the prediction passes y."""

        def side(x: Array) -> Array:
            return np.asarray(np.sign(self._predictions_at(block, x[:, None])[:, 0] - y))

        first_side = side(start)
        return _bisected(lambda x: side(x) == first_side, start, stop)

    def _past_end(self, block: Block, y: Array, way: int) -> Array:
        """Follow the model past one end of the range, for as long as it heads for y. NaN if it falls short.

        Noise puts about half of a calibration's end standards there.
        """
        end = self.span[0] if way == _DOWN else self.span[1]
        grid = end + way * self._width * _STEPS_PAST_END
        misses = self._predictions_at(block, np.tile(grid, (len(y), 1))) - y[:, None]
        distances = misses * np.sign(misses[:, :1])
        keeps_closing = np.logical_and.accumulate(np.diff(distances, axis=1) <= 0, axis=1)
        has_arrived = keeps_closing & (distances[:, 1:] <= 0)
        last_short = has_arrived.argmax(axis=1)
        x = self._crossing(block, y, grid[last_short], grid[last_short + 1])
        is_allowed = np.abs(x - end) <= _NEAR_END * self._width
        if self.target_span:
            is_allowed |= (self.target_span[0] <= y) & (y <= self.target_span[1])
        return np.where(has_arrived.any(axis=1) & is_allowed, x, np.nan)

    def _interval_end(self, block: Block, y: Array, x: Array, way: int) -> Array:
        """Find where, going one way from x, the interval first lets go of y. It is NaN if it never does."""

        def holds_y(trials: Array) -> Array:
            lower, upper = self._answers_at(block, trials, self.interval)[-2:]
            return np.asarray((lower <= y[:, None]) & (y[:, None] <= upper))

        trials = x[:, None] + way * _INTERVAL_STEPS * self._width
        first_outside = 1 + holds_y(trials)[:, 1:].argmin(axis=1)
        rows = np.arange(len(y))
        inside = trials[rows, first_outside - 1]
        outside = trials[rows, first_outside]
        end = _bisected(lambda middle: holds_y(middle[:, None])[:, 0], inside, outside)

        lower, upper = self._answers_at(block, np.column_stack([end, outside]), self.interval)[-2:]
        has_interval = ~np.isnan(lower[:, 0])
        never_lets_go = (lower[:, 1] <= y) & (y <= upper[:, 1])
        return np.where(has_interval & ~never_lets_go, end, np.nan)


def _bisected(holds: Callable[[Array], Array], inside: Array, outside: Array) -> Array:
    """Find the point between each pair at which a condition stops holding."""
    for _ in range(_HALVINGS):
        middle = (inside + outside) / 2
        can_narrow = (middle != inside) & (middle != outside) & ~np.isnan(middle)
        if not can_narrow.any():
            break
        is_inside = holds(middle)
        inside = np.where(is_inside, middle, inside)
        outside = np.where(is_inside, outside, middle)
    return inside
