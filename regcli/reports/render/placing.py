"""Where a plot's series fall on a square of side 1.

plotext gets only such shares: it holds them in single precision, and aborts on a NaN or a far-off point.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from regcli.core.plot import Axis
from regcli.numerics.arrays import Array

_NO_RANGE = 1e-12
_HUGE = 1e300


def _along(values: Sequence[float], axis: Axis) -> Array:
    """Return the values' places along an axis, with NaN for one that it cannot hold."""
    with np.errstate(all="ignore"):
        places = np.log10(np.array(values, float)) if axis.log else np.array(values, float)
    return np.where(np.abs(places) < _HUGE, places, np.nan)


@dataclass(frozen=True)
class Scale:
    """The range of places along an axis that the square's side covers."""

    axis: Axis
    low: float
    high: float
    is_whole: bool
    """It is true if the axis has only whole numbers."""

    @staticmethod
    def of(axis: Axis, values: Sequence[float]) -> Scale | None:
        """Return the scale for these values, or None if there is nothing to draw."""
        if axis.names:
            values = [0, len(axis.names) - 1]
        elif axis.limits:
            values = axis.limits
        places = _along(values, axis)
        places = places[~np.isnan(places)]
        if not len(places):
            return None
        low = float(places.min())
        high = float(places.max())
        if high - low <= _NO_RANGE * max(abs(low), abs(high), 1 / _HUGE):
            low -= abs(low) / 10 or 1
            high += abs(high) / 10 or 1
        return Scale(axis, low, high, is_whole=high - low > 1 and not (places % 1).any())

    def share(self, place: Array) -> Array:
        """Return how far along the side some places lie. A list of names runs from the top down."""
        shares: Array = (place - self.low) / (self.high - self.low)
        return 1 - shares if self.axis.names else shares

    def shares(self, values: Sequence[float]) -> Array:
        with np.errstate(all="ignore"):
            return self.share(_along(values, self.axis))


def inside(points: Array) -> Array:
    """Keep the points, which are (points, 2), that lie on the square."""
    return np.asarray(points[((points >= 0) & (points <= 1)).all(axis=1)])


def visible_runs(points: Array) -> Iterator[Array]:
    """Yield the unbroken parts of a line that lie on the square."""
    if len(inside(points)) == len(points):
        if len(points):
            yield points
        return
    run: list[Array] = []
    for start, stop in pairwise(points):
        ends = _cut(start, stop)
        if run and (ends is None or not np.allclose(ends[0], run[-1])):
            yield np.array(run)
            run = []
        if ends is not None:
            run += list(ends[1:] if run else ends)
    if run:
        yield np.array(run)


def _cut(start: Array, stop: Array) -> Array | None:
    """Return the ends of a segment's part on the square, if it has one, by Liang and Barsky's method."""
    step = stop - start
    if not np.isfinite(step).all():
        return None
    # The part lies between these shares of the step.
    first = 0.0
    last = 1.0
    for origin, move in zip(start.tolist(), step.tolist(), strict=True):
        if move:
            enters, leaves = sorted([-origin / move, (1 - origin) / move])
            first = max(first, enters)
            last = min(last, leaves)
        elif not 0 <= origin <= 1:
            return None
    return (start + np.outer([first, last], step)).clip(0, 1) if first <= last else None
