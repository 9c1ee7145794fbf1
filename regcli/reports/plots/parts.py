"""The series that plots are made of. A value that is not finite is left out, and so breaks a line."""

from collections.abc import Sequence

import numpy as np

from regcli.core.plot import Axis, Plot, Series
from regcli.numerics.arrays import Array

MOST_LINES = 6
"""No more lines than this can be told apart in one plot."""
_RATIO_FOR_A_LOG_AXIS = 20

Values = Sequence[float | None] | Array


def _finite_or_nan(values: Values) -> list[float]:
    numbers = np.array(values, dtype=float)
    return np.where(np.isfinite(numbers), numbers, np.nan).tolist()  # type: ignore[no-any-return]


def line(
    x: Values, y: Values, label: str = "", lower: Values | None = None, upper: Values | None = None
) -> Series:
    """Return a line, within a band if both of the band's edges are given."""
    band = () if lower is None or upper is None else (_finite_or_nan(lower), _finite_or_nan(upper))
    return Series(_finite_or_nan(x), _finite_or_nan(y), label, "line", band)


def guide(x: Values, y: Values) -> Series:
    """Return a faint line to read the other series against."""
    return Series(_finite_or_nan(x), _finite_or_nan(y), kind="guide")


def scatter(x: Array, y: Array, label: str = "", colour: int | None = None) -> Series:
    is_known = np.isfinite(x) & np.isfinite(y)
    return Series(x[is_known].tolist(), y[is_known].tolist(), label, colour=colour)


def bars(x: tuple[Array, Array], y: tuple[Array, Array], colour: int | None = None) -> Series:
    """Return separate short lines. `x` and `y` each hold the lines' starts, and then their ends."""

    def with_breaks(starts: Array, ends: Array) -> list[float]:
        breaks = np.full(len(starts), np.nan)
        return _finite_or_nan(np.column_stack([starts, ends, breaks]).ravel())

    return Series(with_breaks(*x), with_breaks(*y), kind="bars", colour=colour)


def known_heights(series: Sequence[Series]) -> list[float]:
    """Return every y of the series and of their bands, but for the gaps."""
    return [y for one in series for heights in (one.y, *one.band) for y in heights if not np.isnan(y)]


def spans_decades(series: Sequence[Series]) -> bool:
    """Tell whether the heights are positive, and so far apart that a log axis shows them better."""
    heights = known_heights(series)
    if not heights:
        return False
    return min(heights) > 0 and max(heights) > _RATIO_FOR_A_LOG_AXIS * min(heights)


def error_plot(title: str, x_label: str, y_label: str, series: Sequence[Series], log_x: bool = False) -> Plot:
    """Plot lines of errors, on a log axis if they span decades."""
    return Plot(title, Axis(x_label, log=log_x), Axis(y_label, log=spans_decades(series)), series)
