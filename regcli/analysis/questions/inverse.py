"""Inverse prediction: the value of one column that gives a wanted prediction."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from regcli.fitted.groups import GroupedPredictor
from regcli.models.covariance import Interval
from regcli.numerics.arrays import Array, slices
from regcli.tables.block import Block

_GRID_POINTS = 257
_HALVINGS = 64
_OUTWARD = np.geomspace(1e-9, 1e4, 131)
"""Of the training range: where the ends of an interval are looked for."""
_BEYOND = np.r_[0, np.geomspace(1e-6, 10, 71)]
"""Of the training range: where an answer is looked for past each end, if there is none within."""
_NEAR = 0.1
"""Of the training range: how far past an end an answer may lie, unless training saw such a target."""
_AT_AN_END = 1e-12
_RUN = 500


@dataclass(frozen=True)
class Inverse:
    predictor: GroupedPredictor
    column: str
    span: tuple[float, float]
    targets: tuple[float, float] | None
    """The least and the greatest target in training; None for classes."""
    interval: Interval | None
    level: float

    def _predicted(self, block: Block, x: Array, interval: Interval | None = None) -> Array:
        """`x` has some values for each row. Gives (1 or 3, rows, values): the prediction, and any ends."""
        tried = block.take(np.repeat(np.arange(len(x)), x.shape[1]))
        tried[self.column][:] = x.ravel()
        values = self.predictor.predict(tried, interval, self.level).values
        return values[-3 if interval else -1 :].reshape(-1, *x.shape)

    def reach(self, block: Block) -> Array:
        """The predictions along the training range, as (rows, points)."""
        return np.asarray(self._predicted(block, np.tile(self._grid, (len(block), 1)))[0])

    @property
    def _grid(self) -> Array:
        return np.linspace(*self.span, _GRID_POINTS)

    def solve(self, block: Block, y: Array) -> tuple[Array, Array]:
        """The x, then any ends of its interval; and how many x's give each y. Unless one does, it is NaN.

        The block needs a place for the column, whose values there do not matter.
        """
        parts = [self._solve(block.take(rows), y[rows]) for rows in slices(max(len(y), 1), _RUN)]
        return np.hstack([values for values, _ in parts]), np.concatenate([counts for _, counts in parts])

    def _solve(self, block: Block, y: Array) -> tuple[Array, Array]:
        predicted, grid = self.reach(block), self._grid
        gaps = predicted - y[:, None]
        gaps[np.abs(gaps) <= _AT_AN_END * np.abs(y[:, None])] = 0
        signs = np.sign(gaps)
        crosses, hits = signs[:, :-1] * signs[:, 1:] < 0, gaps == 0
        counts = np.where(np.isnan(gaps).all(axis=1), np.nan, crosses.sum(axis=1) + hits.sum(axis=1))
        left = crosses.argmax(axis=1)
        x = self._crossing(block, y, grid[left], grid[left + 1])
        x = np.where(counts == 1, np.where(hits.any(axis=1), grid[hits.argmax(axis=1)], x), np.nan)
        if len(unmet := np.flatnonzero(counts == 0)):
            outer = np.array([self._past_end(block.take(unmet), y[unmet], way) for way in (-1, 1)])
            counts[unmet] = np.count_nonzero(~np.isnan(outer), axis=0)
            x[unmet] = np.where(counts[unmet] == 1, np.fmax(*outer), np.nan)
        ends = [self._end(block, y, x, way) for way in (-1, 1)] if self.interval else []
        return np.array([x, *ends]), counts

    def _crossing(self, block: Block, y: Array, start: Array, stop: Array) -> Array:
        """Find the x between each start and stop at which the prediction passes y."""

        def side(x: Array) -> Array:
            return np.asarray(np.sign(self._predicted(block, x[:, None])[0, :, 0] - y))

        first_side = side(start)
        return _bisected(lambda x: side(x) == first_side, start, stop)

    def _past_end(self, block: Block, y: Array, way: int) -> Array:
        """Follow the model past one end of the range, for as long as it heads for y. NaN if it falls short.

        Noise puts about half of a calibration's end standards there.
        """
        end = self.span[0] if way < 0 else self.span[1]
        width = self.span[1] - self.span[0]
        grid = end + way * width * _BEYOND
        gaps = self._predicted(block, np.tile(grid, (len(y), 1)))[0] - y[:, None]
        distances = gaps * np.sign(gaps[:, :1])
        keeps_closing = np.logical_and.accumulate(np.diff(distances, axis=1) <= 0, axis=1)
        has_arrived = keeps_closing & (distances[:, 1:] <= 0)
        last_short = has_arrived.argmax(axis=1)
        x = self._crossing(block, y, grid[last_short], grid[last_short + 1])
        is_allowed = np.abs(x - end) <= _NEAR * width
        if self.targets:
            is_allowed |= (self.targets[0] <= y) & (y <= self.targets[1])
        return np.where(has_arrived.any(axis=1) & is_allowed, x, np.nan)

    def _end(self, block: Block, y: Array, x: Array, way: int) -> Array:
        """Where, going one way from x, the interval first lets go of y. NaN if it never does."""

        def holds(tried: Array) -> Array:
            _, lower, upper = self._predicted(block, tried, self.interval)
            return np.asarray((lower <= y[:, None]) & (y[:, None] <= upper))

        tried = x[:, None] + way * np.r_[0, _OUTWARD] * (self.span[1] - self.span[0])
        rows, first_out = np.arange(len(y)), np.maximum(holds(tried)[:, 1:].argmin(axis=1) + 1, 1)
        inner, outer = tried[rows, first_out - 1], tried[rows, first_out]
        end = _bisected(lambda x: holds(x[:, None])[:, 0], inner, outer)
        _, lower, upper = self._predicted(block, np.column_stack([end, outer]), self.interval)
        lets_go = ~((lower[:, 1] <= y) & (y <= upper[:, 1])) & ~np.isnan(lower[:, 0])
        return np.where(lets_go, end, np.nan)


def _bisected(holds: Callable[[Array], Array], inside: Array, outside: Array) -> Array:
    """The point between each pair at which a condition stops holding."""
    for _ in range(_HALVINGS):
        middle = (inside + outside) / 2
        if not ((middle != inside) & (middle != outside) & ~np.isnan(middle)).any():
            break
        is_inside = holds(middle)
        inside, outside = np.where(is_inside, middle, inside), np.where(is_inside, outside, middle)
    return inside
