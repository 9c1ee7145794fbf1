"""Where a plot's series fall on a square of side 1.

plotext gets only such shares: it holds them in single precision, and aborts on a NaN or a far-off point.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from regcli.core.plot import Axis
from regcli.numerics.arrays import Array

_NO_RANGE = 1e-12
_HUGE = 1e300


def _along(values: Sequence[float], axis: Axis) -> Array:
    """NaN for a value that the axis cannot hold."""
    with np.errstate(all="ignore"):
        places = np.log10(np.array(values, float)) if axis.log else np.array(values, float)
    return np.where(np.abs(places) < _HUGE, places, np.nan)


class Scale(NamedTuple):
    axis: Axis
    low: float
    high: float
    is_whole: bool
    """Whether it has only whole numbers."""

    @staticmethod
    def of(axis: Axis, values: Sequence[float]) -> Scale | None:
        """None if there is nothing to draw."""
        places = _along([0, len(axis.names) - 1] if axis.names else axis.limits or values, axis)
        if not len(places := places[~np.isnan(places)]):
            return None
        low, high = float(places.min()), float(places.max())
        if high - low <= _NO_RANGE * max(abs(low), abs(high), 1 / _HUGE):
            low, high = low - (abs(low) / 10 or 1), high + (abs(high) / 10 or 1)
        return Scale(axis, low, high, high - low > 1 and not (places % 1).any())

    def share(self, place: Array) -> Array:
        """A list runs from the top down."""
        shares: Array = (place - self.low) / (self.high - self.low)
        return 1 - shares if self.axis.names else shares

    def shares(self, values: Sequence[float]) -> Array:
        with np.errstate(all="ignore"):
            return self.share(_along(values, self.axis))


def inside(points: Array) -> Array:
    """Those of some (points, 2) that lie on the square."""
    return np.asarray(points[((points >= 0) & (points <= 1)).all(axis=1)])


def visible_runs(points: Array) -> Iterator[Array]:
    """The unbroken parts of a line that lie on the square."""
    if len(inside(points)) == len(points):
        yield from [points] if len(points) else []
        return
    run: list[Array] = []
    for start, stop in pairwise(points):
        ends = _cut(start, stop)
        if run and (ends is None or not np.allclose(ends[0], run[-1])):
            yield np.array(run)
            run = []
        if ends is not None:
            run += list(ends[1:] if run else ends)
    yield from [np.array(run)] if run else []


def _cut(start: Array, stop: Array) -> Array | None:
    """The ends of a segment's part on the square, as Liang and Barsky find them."""
    if not np.isfinite(step := stop - start).all():
        return None
    first, last = 0.0, 1.0
    for origin, move in zip(start.tolist(), step.tolist(), strict=True):
        if move:
            enters, leaves = sorted([-origin / move, (1 - origin) / move])
            first, last = max(first, enters), min(last, leaves)
        elif not 0 <= origin <= 1:
            return None
    return (start + np.outer([first, last], step)).clip(0, 1) if first <= last else None
