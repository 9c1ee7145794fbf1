"""Plots in the terminal. This is the only file that knows plotext.

Lines are braille, whose dots merge with a cloud's and so hide none of it. Where there are several, each
carries a letter, which tells them apart without colour.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import zip_longest
from string import ascii_uppercase
from typing import NamedTuple

import numpy as np
import plotext
from rich.cells import cell_len
from rich.text import Text as Styled

from regcli.core.plot import Axis, Plot, Series
from regcli.core.text import printable
from regcli.numerics.arrays import Array
from regcli.reports.render.placing import Scale, inside, visible_runs
from regcli.reports.render.ticks import FIRST_DAY, LAST_DAY, date_ticks, log_ticks, plain_ticks, tick_labels

Legend = list[tuple[str, str]]
"""Each key and its label."""
_HEIGHT, _PANEL_HEIGHT, _FRAME_HEIGHT = 15, 9, 3
_NARROWEST = 26
_FEW_POINTS, _DENSE_POINTS = 100, 600
_COLOURS = ("cyan", "orange", "green", "magenta", "red", "blue")
_DOTS, _CELLS_BETWEEN_DOTS = "braille", 2.5
_BANDS, _GUIDES, _CLOUDS, _LINES, _LETTERS, _MARKS = range(6)
"""The layers, from the bottom up."""


class _Stroke(NamedTuple):
    layer: int
    points: Array
    symbol: str
    colour: str | None
    is_joined: bool = False


@dataclass(frozen=True)
class Charts:
    width: int
    coloured: bool
    ascii_only: bool

    def draw(self, plot: Plot) -> str:
        height = len(plot.y.names) + _FRAME_HEIGHT if plot.y.names else _HEIGHT
        canvas, legend = self._canvas(plot, self.width, height) if self.width >= _NARROWEST else ([], [])
        label = _label(plot.x)[: self.width].center(self.width).rstrip()
        return self._framed(plot, [*canvas, label], legend) if canvas else ""

    def draw_panels(self, plots: list[Plot]) -> str:
        """Small plots side by side, under the first one's title."""
        across = min(len(plots), 3, self.width // _NARROWEST)
        if not across:
            return ""
        size, lines, panels = min(self.width // across, 50), [], []
        drawn = [self._canvas(plot, size - 1, _PANEL_HEIGHT) for plot in plots]
        keys = {entry: None for _, legend in drawn for entry in legend}
        is_shared = len(dict(list(keys))) == len(keys)  # no key has two meanings
        for plot, (canvas, legend) in zip(plots, drawn, strict=True):
            label = _label(plot.x)[: size - 1].center(size - 1)
            panels.append([*canvas, label, *([] if is_shared else _legend_lines(legend, size - 1))])
        for start in range(0, len(plots), across):
            for parts in zip_longest(*panels[start : start + across], fillvalue=""):
                lines.append("".join(p + " " * (size - Styled.from_ansi(p).cell_len) for p in parts).rstrip())
        return self._framed(plots[0], lines, list(keys) if is_shared else [])

    def _framed(self, plot: Plot, lines: list[str], legend: Legend) -> str:
        title, label = printable(plot.title)[: self.width], _label(plot.y)[: self.width]
        heading = f"\x1b[1m{title}\x1b[0m" if self.coloured else title
        return "\n".join(
            ["", heading, *filter(None, [label]), *lines, *_legend_lines(legend, self.width), ""]
        )

    def _canvas(self, plot: Plot, width: int, height: int) -> tuple[list[str], Legend]:
        if not plot.y.names and any(series.kind == "points" for series in plot.series):
            # At this grain, bands and bars could not be told from the points.
            plot = replace(plot, series=[replace(one, band=()) for one in plot.series if one.kind != "bars"])
        x = Scale.of(plot.x, [value for series in plot.series for value in series.x])
        y = Scale.of(plot.y, [value for one in plot.series for own in (one.y, *one.band) for value in own])
        if x is None or y is None:
            return [], []
        plotext.terminal.limit(False, False)
        figure = plotext.figure
        figure.clear()
        figure.theme("colorless")
        figure.plot_size(width, height)
        figure.ruler(0).lim(0, 1).ticks(
            *_ticks(x, max(2, width // (14 if x.axis.dates or x.high > 1e5 else 9)))
        )
        figure.ruler(1).lim(0, 1).ticks(*_ticks(y, min(6, height // 2), longest=width // 2))
        strokes, legend = list[_Stroke](), Legend()
        for place, (series, colour) in enumerate(zip(plot.series, plot.colours, strict=True)):
            own = list(self._strokes(plot, place, colour, (x, y), (width, height)))
            strokes += own
            if series.label and own:
                key = own[-1].symbol if own[-1].symbol != _DOTS else "──"
                key = plotext.colorize(key, _pixel(own[-1].colour)).string(colorless=not self.coloured)
                legend.append((key, printable(series.label)))
        for stroke in sorted(strokes, key=lambda stroke: stroke.layer):
            symbol = "." if stroke.symbol == _DOTS and self.ascii_only else stroke.symbol
            marker = plotext.marker(symbol, _pixel(stroke.colour))
            if len(stroke.points):
                figure.draw(figure.signal(*stroke.points.T.tolist(), marker=marker).lines(stroke.is_joined))
        return [
            line.rstrip() for line in figure.build().string(colorless=not self.coloured).splitlines()
        ], legend

    def _strokes(
        self, plot: Plot, place: int, number: int | None, scales: tuple[Scale, Scale], size: tuple[int, int]
    ) -> Iterator[_Stroke]:
        """The last is the one that a legend shows."""
        series, (x, y) = plot.series[place], scales
        colour = (
            "gray" if series.kind == "guide" else None if number is None else _COLOURS[number % len(_COLOURS)]
        )
        points = np.column_stack([x.shares(series.x), y.shares(series.y)])
        for edge in series.band:
            yield _Stroke(_BANDS, inside(np.column_stack([points[:, 0], y.shares(edge)]))[::3], _DOTS, colour)
        if series.kind == "points":
            yield self._points(plot, series, inside(points), number, colour, size)
            return
        runs = list(visible_runs(points))
        if series.kind == "guide" and sum(one.kind == "guide" for one in plot.series) > 1:  # as contours are
            yield from (_Stroke(_GUIDES, _dotted(run, size), _DOTS, colour) for run in runs)
            return
        yield from (
            _Stroke(_LINES if series.kind == "line" else _GUIDES, run, _DOTS, colour, True) for run in runs
        )
        lines = [own for own, one in zip(plot.colours, plot.series, strict=True) if one.kind == "line"]
        if series.kind == "line" and number is not None and runs and len(lines) > 1:
            share = (lines.index(number) + 1) / (len(lines) + 1)  # so that lines which coincide all show
            yield _Stroke(
                _LETTERS,
                _partway(max(runs, key=len), np.array([share])),
                ascii_uppercase[number % 26],
                colour,
            )

    def _points(
        self,
        plot: Plot,
        series: Series,
        points: Array,
        number: int | None,
        colour: str | None,
        size: tuple[int, int],
    ) -> _Stroke:
        unnamed = [
            one for one in plot.series if one.kind == "points" and (one.colour is not None or not one.label)
        ]
        if series.label and number is None:
            return _Stroke(_MARKS, points, "x", colour)
        if sum(len(one.x) for one in unnamed) < _FEW_POINTS:
            is_lettered = number is not None and not plot.y.names
            symbol = (
                ascii_uppercase[(number or 0) % 26].lower()
                if is_lettered
                else "o"
                if self.ascii_only
                else "•"
            )
            return _Stroke(_MARKS, points, symbol, colour)
        if len(points) > _DENSE_POINTS:  # one dot to a cell keeps every outlier, and lets a line show through
            points = points[np.unique((points * size).astype(int) @ [1, size[0] + 1], return_index=True)[1]]
        return (
            _Stroke(_MARKS, points, "o", colour)
            if self.ascii_only
            else _Stroke(_CLOUDS, points, _DOTS, colour)
        )


def _pixel(colour: str | None) -> object:
    return colour and plotext.pixel(colour)


def _lengths(line: Array) -> Array:
    """From its start to each of its points."""
    return np.asarray(np.r_[0, np.linalg.norm(np.diff(line, axis=0), axis=1).cumsum()])


def _partway(line: Array, shares: Array) -> Array:
    lengths = _lengths(line)
    return np.column_stack([np.interp(shares * lengths[-1], lengths, side) for side in line.T])


def _dotted(line: Array, size: tuple[int, int]) -> Array:
    """A cell is about twice as high as it is wide."""
    cells = _lengths(line * size * [1, 2])[-1]
    return _partway(line, np.linspace(0, 1, 1 + int(cells / _CELLS_BETWEEN_DOTS)))


def _ticks(scale: Scale, most: int, longest: int = 0) -> tuple[list[float], list[str]]:
    """Their shares and their labels."""
    axis, low, high, is_whole = scale
    if axis.names:
        return scale.share(np.arange(len(axis.names))).tolist(), [
            printable(name)[:longest] for name in axis.names
        ]
    dates = axis.dates and max(low, FIRST_DAY) < min(high, LAST_DAY)
    if axis.log or dates:
        ticks = log_ticks(low, high, most) if axis.log else date_ticks(low, high, most)
    else:
        ticks = plain_ticks(low, high, most, 1 if is_whole else 0)
    return scale.share(np.array(ticks)).tolist(), tick_labels(ticks, axis.log, dates)


def _label(axis: Axis) -> str:
    return printable(f"{axis.label} (log scale)" if axis.log else axis.label)


def _legend_lines(entries: Legend, width: int) -> list[str]:
    lines: list[str] = []
    used = width
    for key, label in ((key, label[: width - 3]) for key, label in entries):
        size = cell_len(label) + 6
        if used + size > width:
            lines, used = [*lines, ""], 0
        lines[-1], used = f"{lines[-1]}{key} {label}   ", used + size
    return [line.rstrip() for line in lines]
