"""The parts that plots are made of, and the plots of held-out error."""

from collections.abc import Sequence

import numpy as np

from regcli.core.plot import Axis, Plot, Series
from regcli.fitted.result import TuningCurve
from regcli.models.estimator import Estimator
from regcli.models.figures import Params
from regcli.numerics.arrays import Array

MOST_LINES = 6
Values = Sequence[float | None] | Array


def _finite(values: Values) -> list[float]:
    numbers = np.array(values, dtype=float)
    return np.where(np.isfinite(numbers), numbers, np.nan).tolist()  # type: ignore[no-any-return]


def line(
    x: Values, y: Values, label: str = "", lower: Values | None = None, upper: Values | None = None
) -> Series:
    band = () if lower is None or upper is None else (_finite(lower), _finite(upper))
    return Series(_finite(x), _finite(y), label, "line", band)


def guide(x: Values, y: Values) -> Series:
    return Series(_finite(x), _finite(y), kind="guide")


def scatter(x: Array, y: Array, label: str = "", colour: int | None = None) -> Series:
    known = np.isfinite(x) & np.isfinite(y)
    return Series(x[known].tolist(), y[known].tolist(), label, colour=colour)


def bars(x: tuple[Array, Array], y: tuple[Array, Array], colour: int | None = None) -> Series:
    """From each start to its end."""
    along_x, along_y = (_finite(np.column_stack([*ends, np.nan * ends[0]]).ravel()) for ends in (x, y))
    return Series(along_x, along_y, kind="bars", colour=colour)


def spans_decades(series: Sequence[Series]) -> bool:
    values = [value for one in series for value in one.y if not np.isnan(value)]
    return bool(values) and min(values) > 0 and max(values) > 20 * min(values)


def error_plot(title: str, x_label: str, y_label: str, series: Sequence[Series], log_x: bool = False) -> Plot:
    return Plot(title, Axis(x_label, log_x), Axis(y_label, spans_decades(series)), series)


def tuning_plot(curve: TuningCurve, method: str, chosen: Params) -> Plot:
    """Along λ or the only tuned option, with any other at its chosen value."""
    *others, name = sorted(curve.tuned, key=lambda name: name == "lambda")
    points = [point for point in curve.curve if all(point[other] == chosen[other] for other in others)]
    series = [line([point[name] for point in points], [point["loss"] for point in points])]
    return error_plot(f"{method}: held-out error by {name}", name, curve.loss, series, log_x=True)


def path_plot(estimator: Estimator, strengths: Sequence[float], slopes: Array) -> Plot:
    """`slopes` has a column for each strength."""
    sizes, names = slopes * estimator.data.summary.deviation[:-1, None], estimator.data.design.names[1:]
    largest = np.argsort(-np.abs(sizes).mean(axis=1), kind="stable")[:MOST_LINES]
    series = [line(strengths, sizes[column], names[column]) for column in largest]
    which = f" (the {MOST_LINES} largest)" if len(sizes) > MOST_LINES else ""
    return Plot(
        f"{estimator.method.name}: coefficient path{which}", Axis("lambda", True), Axis("per SD"), series
    )
