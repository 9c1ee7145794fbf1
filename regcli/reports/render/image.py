"""The same plots as a matplotlib figure."""

import io
import math
import os
import textwrap
import warnings
from collections.abc import Sequence
from itertools import groupby
from typing import IO, TYPE_CHECKING, Any

import numpy as np

from regcli.core.errors import import_extra
from regcli.core.plot import Axis, Plot, Series
from regcli.core.text import printable
from regcli.reports.render.ticks import FIRST_DAY, LAST_DAY, date_ticks, tick_labels

if TYPE_CHECKING:
    from matplotlib.figure import Figure as Figure

_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
"""Okabe and Ito's, which the colour-blind can tell apart."""
_ALONE, _IN_A_GRID, _PANEL = (6.5, 4.3), (4.8, 3.7), (3.2, 2.6)
"""Inches."""
_FEW_STEPS, _FEW_POINTS, _MOST_VECTOR_POINTS = 40, 100, 2000
_MOST_NAMES, _MOST_NUMBERED = 60, 15
_HEADER_BYTES = 2048
_PDF_MARK = b"%\xac\xdc \xab\xba"
"""The comment on the second line of matplotlib's PDFs."""
_MOST_DATE_TICKS = 5
_STYLES: dict[str, dict[str, Any]] = {
    "line": {"linewidth": 1.8},
    "bars": {"linewidth": 1},
    "guide": {"linewidth": 0.8, "color": "0.65", "zorder": 1},
    "points": {"linestyle": "", "marker": "o", "markersize": 4.5, "markeredgewidth": 0, "zorder": 3},
}


def library(module: str = "matplotlib.figure") -> Any:
    return import_extra(module, "image", "Drawing an image")


def library_for_files() -> Any:
    """Import matplotlib without MPLBACKEND. Files need no backend, and a notebook's may be missing here."""
    backend = os.environ.pop("MPLBACKEND", None)
    try:
        return library()
    finally:
        if backend is not None:
            os.environ["MPLBACKEND"] = backend


def is_drawing(file: IO[bytes]) -> bool:
    """Tell whether matplotlib wrote a file, unlike a paper or a photograph of the same type."""
    start = file.read(_HEADER_BYTES)
    if start.startswith(b"%PDF"):
        return _PDF_MARK in start
    return start.startswith((b"\x89PNG", b"<?xml")) and b"Matplotlib v" in start


def as_image(plots: Sequence[Plot], kind: str) -> tuple[bytes, bool]:
    """The file's content, and whether the font lacked some of the users' characters."""
    content = io.BytesIO()
    with warnings.catch_warnings(record=True, action="always") as caught:
        draw_on(library_for_files().Figure(), plots).savefig(content, format=kind, dpi=200)
    return content.getvalue(), any("missing from font" in str(warning.message) for warning in caught)


def draw_on(figure: Any, plots: Sequence[Plot]) -> Any:
    """Plots stand in a grid, and each run of panels in another."""
    runs = [list(run) for _, run in groupby(plots, lambda plot: plot.is_panel)]
    shapes = list(map(_shape, runs))
    heights = [rows * size[1] for rows, _, size in shapes]
    figure.set_size_inches(max(across * size[0] for _, across, size in shapes), sum(heights))
    figure.set_layout_engine("constrained")
    parts = figure.subfigures(len(runs), height_ratios=heights) if len(runs) > 1 else [figure]
    for part, run, (rows, across, _) in zip(parts, runs, shapes, strict=True):
        if run[0].is_panel:
            part.suptitle(_text(run[0].title), x=0.01, ha="left", weight="bold", size="medium")
        for place, plot in enumerate(run):
            _draw(part.add_subplot(rows, across, place + 1), plot)
    return figure


def _shape(run: list[Plot]) -> tuple[int, int, tuple[float, float]]:
    """The rows and columns of a grid, and the size of each cell."""
    across = min(len(run), 3 if run[0].is_panel or len(run) == 3 else 2)
    size = _ALONE if len(run) == 1 else _PANEL if run[0].is_panel else _IN_A_GRID
    if len(run) == 1 and (names := min(len(run[0].y.names), _MOST_NAMES)):
        size = (
            max(size[0], 3 + 0.22 * names) if run[0].heat else size[0],
            (3 if run[0].heat else 1.3) + 0.25 * names,
        )
    return math.ceil(len(run) / across), across, size


def _text(label: str) -> str:
    return printable(label).replace("$", r"\$")  # matplotlib reads text between dollars as TeX


def _draw(axes: Any, plot: Plot) -> None:
    count = sum(len(series.x) for series in plot.series if series.kind == "points")
    drawn = [
        _series(axes, series, colour, count) for series, colour in zip(plot.series, plot.colours, strict=True)
    ]
    if plot.heat:
        _heat(axes, plot.heat)
    axes.set(xscale="log" if plot.x.log else "linear", yscale="log" if plot.y.log else "linear")
    axes.set(xlim=_padded(plot.x), ylim=_padded(plot.y))
    _mark(axes.xaxis, plot.x, [value for series in plot.series for value in series.x])
    _mark(axes.yaxis, plot.y, [value for series in plot.series for value in series.y])
    if plot.y.names:
        axes.set_ylim(len(plot.heat or plot.y.names) - 0.5, -0.5)
    axes.spines[["top", "right"]].set_visible(False)
    if not plot.is_panel:
        caption = [
            line for part in plot.caption.splitlines() for line in textwrap.wrap(_text(part), 70, max_lines=2)
        ]
        axes.set_title(_text(plot.title), loc="left", weight="bold", size="medium", pad=8 + 11 * len(caption))
        axes.annotate("\n".join(caption), (0, 1), (0, 5), "axes fraction", "offset points", size="small")
    if keys := [(key, _text(one.label)) for key, one in zip(drawn, plot.series, strict=True) if one.label]:
        axes.legend(*zip(*keys, strict=True), fontsize="small", edgecolor="none")


def _series(axes: Any, series: Series, number: int | None, points: int) -> Any:
    colour = "0.25" if number is None else _COLOURS[number % len(_COLOURS)]
    if series.band:
        axes.fill_between(series.x, *series.band, color=colour, alpha=0.18, linewidth=0)
    style = dict(_STYLES[series.kind])
    if series.kind == "line":  # the first lies on top, and a few steps show as dots
        style |= {"zorder": 2 - (number or 0) / 100, "marker": "." if len(series.x) <= _FEW_STEPS else ""}
    elif series.kind == "points" and series.label and number is None:
        style |= {"marker": "x", "markersize": 6, "markeredgewidth": 1.4, "color": "black"}
    elif series.kind == "points" and points > _FEW_POINTS:  # a cloud would hide the lines
        style |= {"markersize": 3, "alpha": min(0.6, 15 / math.sqrt(points)), "zorder": 1.5}
        style["rasterized"] = points > _MOST_VECTOR_POINTS
    return axes.plot(series.x, series.y, **{"color": colour, **style})[0]


def _heat(axes: Any, strengths: Sequence[Sequence[float]]) -> None:
    key = axes.figure.colorbar(axes.imshow(strengths, cmap="RdBu", vmin=-1, vmax=1, aspect="auto"), ax=axes)
    key.ax.set_ylim(-1 if np.min(strengths) < 0 else 0, 1)
    for (row, column), value in np.ndenumerate(strengths) if len(strengths) <= _MOST_NUMBERED else ():
        colour = "white" if abs(value) > 0.6 else "black"
        axes.text(column, row, f"{value:z.2f}", ha="center", va="center", size="x-small", color=colour)


def _padded(axis: Axis) -> tuple[float, float] | None:
    if axis.limits is None or not axis.limits[0] < axis.limits[1]:
        return None
    low, high = np.log(axis.limits) if axis.log else axis.limits
    ends = np.array([low, high]) + np.array([-0.04, 0.04]) * (high - low)
    start, stop = np.exp(ends) if axis.log else ends
    return start, stop


def _mark(ruler: Any, axis: Axis, values: Sequence[float]) -> None:
    """Give an axis its label and its ticks."""
    ticker = library("matplotlib.ticker")
    ruler.set_label_text(_text(axis.label))
    if axis.names:
        names = list(map(_text, axis.names)) if len(axis.names) <= _MOST_NAMES else []
        slanted = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if ruler.axis_name == "x" else {}
        ruler.set_ticks(range(len(names)), names, **slanted)
    elif axis.dates:
        _mark_dates(ruler)
    elif axis.log:
        low, high = ruler.get_view_interval()
        if high < 100 * low:  # powers of ten alone would be too few
            ruler.set_major_locator(
                ticker.LogLocator(subs=(1, 2, 5)) if high > 8 * low else ticker.MaxNLocator(5)
            )
            ruler.set_major_formatter("{x:.10g}")
            ruler.set_minor_formatter(ticker.NullFormatter())
    elif all(value % 1 == 0 for value in values if math.isfinite(value)):
        ruler.set_major_locator(ticker.MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))


def _mark_dates(ruler: Any) -> None:
    low, high = ruler.get_view_interval()
    span = high - low
    # matplotlib places ticks beyond the view, and fails outside the years 1 to 9999.
    if low - span > FIRST_DAY and high + span < LAST_DAY:
        dates = library("matplotlib.dates")
        ruler.set_major_locator(locator := dates.AutoDateLocator())
        ruler.set_major_formatter(dates.ConciseDateFormatter(locator))
    else:
        ticks = date_ticks(low, high, _MOST_DATE_TICKS)
        ruler.set_ticks(ticks, tick_labels(ticks, log=False, dates=True))
