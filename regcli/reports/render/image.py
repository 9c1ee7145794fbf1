"""The same plots as a matplotlib figure."""

import io
import math
import os
import textwrap
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import IO, TYPE_CHECKING, Any

import numpy as np

from regcli.core.errors import import_extra
from regcli.core.plot import Axis, Plot, Series
from regcli.core.text import displayed
from regcli.reports.render.ticks import FIRST_DAY, LAST_DAY, date_ticks, tick_labels

if TYPE_CHECKING:
    from matplotlib.figure import Figure as Figure

_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
"""These are Okabe and Ito's, which the colour-blind can tell apart."""
_FEW_STEPS = 40
_FEW_POINTS = 100
_MOST_VECTOR_POINTS = 2000
_MOST_NAMES = 60
_MOST_NUMBERED_ROWS = 15
_HEADER_BYTES = 2048
_PDF_MARK = b"%\xac\xdc \xab\xba"
"""It is the comment on the second line of matplotlib's PDFs."""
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
    """Return the file's content, and whether the font lacked some of the users' characters."""
    content = io.BytesIO()
    with warnings.catch_warnings(record=True, action="always") as caught:
        draw_on(library_for_files().Figure(), plots).savefig(content, format=kind, dpi=200)
    return content.getvalue(), any("missing from font" in str(warning.message) for warning in caught)


@dataclass(frozen=True)
class _Grid:
    """Plots in rows, each in a cell of so many inches."""

    plots: list[Plot]
    across: int
    cell_width: float
    cell_height: float

    @staticmethod
    def of(plots: list[Plot]) -> _Grid:
        if len(plots) == 1:
            return _Grid._alone(plots[0])
        if plots[0].is_panel:
            return _Grid(plots, min(len(plots), 3), cell_width=3.2, cell_height=2.6)
        return _Grid(plots, 3 if len(plots) == 3 else 2, cell_width=4.8, cell_height=3.7)

    @staticmethod
    def _alone(plot: Plot) -> _Grid:
        """Give one plot its room, which grows with any names that it lists."""
        names = min(len(plot.y.names), _MOST_NAMES)
        if not names:
            return _Grid([plot], 1, cell_width=6.5, cell_height=4.3)
        if plot.heat:
            return _Grid([plot], 1, cell_width=max(6.5, 3 + 0.22 * names), cell_height=3 + 0.25 * names)
        return _Grid([plot], 1, cell_width=6.5, cell_height=1.3 + 0.25 * names)

    @property
    def rows(self) -> int:
        return math.ceil(len(self.plots) / self.across)


def draw_on(figure: Any, plots: Sequence[Plot]) -> Any:
    """Draw the plots in a grid, and each run of panels in another. Return the figure."""
    grids = [_Grid.of(list(run)) for _, run in groupby(plots, lambda plot: plot.is_panel)]
    heights = [grid.rows * grid.cell_height for grid in grids]
    figure.set_size_inches(max(grid.across * grid.cell_width for grid in grids), sum(heights))
    figure.set_layout_engine("constrained")
    subfigures = figure.subfigures(len(grids), height_ratios=heights) if len(grids) > 1 else [figure]
    for subfigure, grid in zip(subfigures, grids, strict=True):
        first = grid.plots[0]
        if first.is_panel:
            subfigure.suptitle(_text(first.title), x=0.01, ha="left", weight="bold", size="medium")
        for number, plot in enumerate(grid.plots, start=1):
            _draw(subfigure.add_subplot(grid.rows, grid.across, number), plot)
    return figure


def _text(label: str) -> str:
    return displayed(label).replace("$", r"\$")  # matplotlib reads text between dollars as TeX


def _draw(axes: Any, plot: Plot) -> None:
    point_count = sum(len(series.x) for series in plot.series if series.kind == "points")
    keys = []
    labels = []
    for series, colour_number in zip(plot.series, plot.colours, strict=True):
        artist = _draw_series(axes, series, colour_number, point_count)
        if series.label:
            keys.append(artist)
            labels.append(_text(series.label))
    if plot.heat:
        _draw_heat(axes, plot.heat)
    _draw_axes(axes, plot)
    if not plot.is_panel:
        _draw_title(axes, plot)
    if keys:
        axes.legend(keys, labels, fontsize="small", edgecolor="none")


def _draw_axes(axes: Any, plot: Plot) -> None:
    axes.set(xscale="log" if plot.x.log else "linear", yscale="log" if plot.y.log else "linear")
    axes.set(xlim=_padded(plot.x), ylim=_padded(plot.y))
    _mark(axes.xaxis, plot.x, [value for series in plot.series for value in series.x])
    _mark(axes.yaxis, plot.y, [value for series in plot.series for value in series.y])
    if plot.y.names:  # a list runs from the top down
        axes.set_ylim(len(plot.heat or plot.y.names) - 0.5, -0.5)
    axes.spines[["top", "right"]].set_visible(False)


def _draw_title(axes: Any, plot: Plot) -> None:
    """Draw the title, with the caption between it and the plot."""
    caption = []
    for paragraph in plot.caption.splitlines():
        caption += textwrap.wrap(_text(paragraph), 70, max_lines=2)
    axes.set_title(_text(plot.title), loc="left", weight="bold", size="medium", pad=8 + 11 * len(caption))
    axes.annotate("\n".join(caption), (0, 1), (0, 5), "axes fraction", "offset points", size="small")


def _draw_series(axes: Any, series: Series, colour_number: int | None, point_count: int) -> Any:
    """Draw a series, and return what a legend shows for it. `point_count` is the whole plot's."""
    colour = "0.25" if colour_number is None else _COLOURS[colour_number % len(_COLOURS)]
    if series.band:
        axes.fill_between(series.x, *series.band, color=colour, alpha=0.18, linewidth=0)
    style: dict[str, Any] = {"color": colour} | _STYLES[series.kind]
    if series.kind == "line":
        style["zorder"] = 2 - (colour_number or 0) / 100  # the first lies on top
        style["marker"] = "." if len(series.x) <= _FEW_STEPS else ""
    elif series.kind == "points" and series.label and colour_number is None:
        style |= {"marker": "x", "markersize": 6, "markeredgewidth": 1.4, "color": "black"}
    elif series.kind == "points" and point_count > _FEW_POINTS:  # a cloud would hide the lines
        style |= {"markersize": 3, "alpha": min(0.6, 15 / math.sqrt(point_count)), "zorder": 1.5}
        style["rasterized"] = point_count > _MOST_VECTOR_POINTS
    (artist,) = axes.plot(series.x, series.y, **style)
    return artist


def _draw_heat(axes: Any, strengths: Sequence[Sequence[float]]) -> None:
    image = axes.imshow(strengths, cmap="RdBu", vmin=-1, vmax=1, aspect="auto")
    colour_bar = axes.figure.colorbar(image, ax=axes)
    colour_bar.ax.set_ylim(-1 if np.min(strengths) < 0 else 0, 1)
    if len(strengths) > _MOST_NUMBERED_ROWS:
        return
    for (row, column), value in np.ndenumerate(strengths):
        colour = "white" if abs(value) > 0.6 else "black"
        axes.text(column, row, f"{value:z.2f}", ha="center", va="center", size="x-small", color=colour)


def _padded(axis: Axis) -> tuple[float, float] | None:
    """Return the axis's limits with a margin, or None to leave them to matplotlib."""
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
            locator = ticker.LogLocator(subs=(1, 2, 5)) if high > 8 * low else ticker.MaxNLocator(5)
            ruler.set_major_locator(locator)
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
        locator = dates.AutoDateLocator()
        ruler.set_major_locator(locator)
        ruler.set_major_formatter(dates.ConciseDateFormatter(locator))
    else:
        ticks = date_ticks(low, high, _MOST_DATE_TICKS)
        ruler.set_ticks(ticks, tick_labels(ticks, log=False, dates=True))
