"""Plots in the terminal. This is the only file that knows plotext."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import batched, zip_longest

import numpy as np
import plotext
from rich.cells import cell_len
from rich.text import Text as Styled

from regcli.core.plot import Axis, Plot
from regcli.core.text import displayed
from regcli.reports.render.placing import Scale
from regcli.reports.render.strokes import DOTS, Sketch, Stroke
from regcli.reports.render.ticks import FIRST_DAY, LAST_DAY, date_ticks, log_ticks, plain_ticks, tick_labels

_HEIGHT = 15
_PANEL_HEIGHT = 9
_FRAME_HEIGHT = 3
_NARROWEST = 26
_WIDEST_PANEL = 50
_MOST_PANELS_ACROSS = 3


@dataclass(frozen=True)
class _LegendEntry:
    key: str
    label: str


@dataclass(frozen=True)
class _Canvas:
    """A plot's frame and what is in it. It has no lines if there was nothing to draw."""

    lines: list[str] = field(default_factory=list)
    legend: list[_LegendEntry] = field(default_factory=list)


@dataclass(frozen=True)
class Charts:
    width: int
    coloured: bool
    ascii_only: bool

    def draw(self, plot: Plot) -> str:
        if self.width < _NARROWEST:
            return ""
        height = len(plot.y.names) + _FRAME_HEIGHT if plot.y.names else _HEIGHT
        canvas = self._canvas(plot, self.width, height)
        if not canvas.lines:
            return ""
        x_label = _centred_label(plot.x, self.width).rstrip()
        return self._titled(plot, [*canvas.lines, x_label], canvas.legend)

    def draw_panels(self, plots: list[Plot]) -> str:
        """Draw small plots side by side, under the first one's title."""
        across = min(len(plots), _MOST_PANELS_ACROSS, self.width // _NARROWEST)
        if not across:
            return ""
        pitch = min(self.width // across, _WIDEST_PANEL)
        panel_width = pitch - 1
        canvases = [self._canvas(plot, panel_width, _PANEL_HEIGHT) for plot in plots]
        entries = list(dict.fromkeys(entry for canvas in canvases for entry in canvas.legend))
        shares_legend = len({entry.key for entry in entries}) == len(entries)  # no key has two meanings

        panels = []
        for plot, canvas in zip(plots, canvases, strict=True):
            legend_lines = [] if shares_legend else _legend_lines(canvas.legend, panel_width)
            panels.append([*canvas.lines, _centred_label(plot.x, panel_width), *legend_lines])
        lines = []
        for row_of_panels in batched(panels, across, strict=False):
            for parts in zip_longest(*row_of_panels, fillvalue=""):
                lines.append("".join(_padded(part, pitch) for part in parts).rstrip())
        return self._titled(plots[0], lines, entries if shares_legend else [])

    def _titled(self, plot: Plot, lines: list[str], legend: Sequence[_LegendEntry]) -> str:
        """Put the title and the y axis's label above the lines, and the legend below."""
        title = displayed(plot.title)[: self.width]
        headings = [f"\x1b[1m{title}\x1b[0m" if self.coloured else title]
        if y_label := _label(plot.y)[: self.width]:
            headings.append(y_label)
        return "\n".join(["", *headings, *lines, *_legend_lines(legend, self.width), ""])

    def _canvas(self, plot: Plot, width: int, height: int) -> _Canvas:
        plot = _without_fine_detail(plot)
        x = Scale.of(plot.x, [value for series in plot.series for value in series.x])
        y_runs = [run for series in plot.series for run in (series.y, *series.band)]
        y = Scale.of(plot.y, [value for run in y_runs for value in run])
        if x is None or y is None:
            return _Canvas()
        sketch = Sketch(plot, x, y, width, height, self.ascii_only)
        strokes = []
        legend = []
        for series, colour_number in zip(plot.series, plot.colours, strict=True):
            series_strokes = sketch.strokes(series, colour_number)
            strokes += series_strokes
            if series.label and series_strokes:
                legend.append(_LegendEntry(self._key(series_strokes[-1]), displayed(series.label)))
        return _Canvas(self._rendered(sketch, strokes), legend)

    def _key(self, stroke: Stroke) -> str:
        symbol = "──" if stroke.symbol == DOTS else stroke.symbol
        return str(plotext.colorize(symbol, _pixel(stroke.colour)).string(colorless=not self.coloured))

    def _rendered(self, sketch: Sketch, strokes: Sequence[Stroke]) -> list[str]:
        plotext.terminal.limit(False, False)
        figure = plotext.figure
        figure.clear()
        figure.theme("colorless")
        figure.plot_size(sketch.width, sketch.height)
        x_label_width = 14 if sketch.x.axis.dates or sketch.x.high > 1e5 else 9
        x_ticks = _ticks(sketch.x, most=max(2, sketch.width // x_label_width))
        y_ticks = _ticks(sketch.y, most=min(6, sketch.height // 2), longest_name=sketch.width // 2)
        figure.ruler(0).lim(0, 1).ticks(*x_ticks)
        figure.ruler(1).lim(0, 1).ticks(*y_ticks)
        for stroke in sorted(strokes, key=lambda stroke: stroke.layer):
            if len(stroke.points):
                symbol = "." if stroke.symbol == DOTS and self.ascii_only else stroke.symbol
                marker = plotext.marker(symbol, _pixel(stroke.colour))
                figure.draw(figure.signal(*stroke.points.T.tolist(), marker=marker).lines(stroke.is_joined))
        text = figure.build().string(colorless=not self.coloured)
        return [line.rstrip() for line in text.splitlines()]


def _without_fine_detail(plot: Plot) -> Plot:
    """Drop the bands and bars from a scatter plot. At this grain, they could not be told from its points."""
    if plot.y.names or not any(series.kind == "points" for series in plot.series):
        return plot
    return replace(plot, series=[replace(series, band=()) for series in plot.series if series.kind != "bars"])


def _pixel(colour: str | None) -> object:
    return plotext.pixel(colour) if colour else None


def _ticks(scale: Scale, most: int, longest_name: int = 0) -> tuple[list[float], list[str]]:
    """Return the ticks' places along the side of the square, and their labels."""
    axis = scale.axis
    if axis.names:
        names = [displayed(name)[:longest_name] for name in axis.names]
        return scale.share(np.arange(len(names))).tolist(), names
    are_dates = axis.dates and max(scale.low, FIRST_DAY) < min(scale.high, LAST_DAY)
    if axis.log:
        ticks = log_ticks(scale.low, scale.high, most)
    elif are_dates:
        ticks = date_ticks(scale.low, scale.high, most)
    else:
        ticks = plain_ticks(scale.low, scale.high, most, least_step=1 if scale.is_whole else 0)
    return scale.share(np.array(ticks)).tolist(), tick_labels(ticks, axis.log, are_dates)


def _label(axis: Axis) -> str:
    return displayed(f"{axis.label} (log scale)" if axis.log else axis.label)


def _centred_label(axis: Axis, width: int) -> str:
    return _label(axis)[:width].center(width)


def _padded(line: str, width: int) -> str:
    """Pad a line whose colour codes take no room."""
    return line + " " * (width - Styled.from_ansi(line).cell_len)


def _legend_lines(entries: Sequence[_LegendEntry], width: int) -> list[str]:
    lines: list[str] = []
    room = 0
    for entry in entries:
        label = entry.label[: width - 3]
        size = cell_len(label) + 6  # with the key and the spaces
        if size > room:
            lines.append("")
            room = width
        lines[-1] += f"{entry.key} {label}   "
        room -= size
    return [line.rstrip() for line in lines]
