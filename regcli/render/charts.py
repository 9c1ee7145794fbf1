"""Plots in the terminal. This is the only file that knows plotext."""

import math
from dataclasses import replace
from datetime import date, datetime, timedelta
from itertools import zip_longest

import plotext
from rich.cells import cell_len
from rich.text import Text as Styled

from regcli.core.report import Plot, Series
from regcli.core.text import printable

Legend = list[tuple[str, str]]
"""Each line's key and label."""

_HEIGHT, _PANEL_HEIGHT = 15, 9
_NARROWEST = 26
_FEW_POINTS = 100
_EPOCH = date(1970, 1, 1)
_COLOURS = ("cyan", "orange", "green", "magenta", "red", "blue")
_MARKS = "*+ox#@"
_SLACK = 1e-9
"""Lets a tick on the edge survive rounding."""
_NO_RANGE = 1e-12


def _ticks(low: float, high: float, most: int, least_step: float = 0) -> list[float]:
    """Round values in the range."""
    rough = max((high - low) / most, least_step)
    magnitude = 10 ** math.floor(math.log10(rough))
    step = next(size * magnitude for size in (1, 2, 5, 10) if size * magnitude >= rough)
    ticks = [n * step for n in range(math.ceil(low / step - _SLACK), math.floor(high / step + _SLACK) + 1)]
    if len(ticks) < 2 and rough > least_step:
        return _ticks(low, high, most + 1, least_step)
    return ticks if len(ticks) > 1 else [low, high]


def _log_ticks(low: float, high: float, most: int) -> list[float]:
    """The range and the ticks are exponents."""
    if high - low > 2:
        return _ticks(low, high, most, 1)
    steps = (
        decade + math.log10(size)
        for decade in range(math.floor(low), math.ceil(high) + 1)
        for size in (1, 2, 5)
    )
    ticks = [tick for tick in steps if low - _SLACK <= tick <= high + _SLACK]
    return ticks if len(ticks) > 1 else [low, high]


def _date_ticks(low: float, high: float, most: int) -> list[float]:
    """The starts of months or years, if the range has several."""
    if high - low < 90:
        return _ticks(low, high, most, 1)
    spans = (1, 2, 3, 6, 12, 24, 60, 120, 240, 600, 1200, 12_000, 120_000)
    step = next(months for months in spans if 30.5 * months * most >= high - low)
    first, last = (_EPOCH + timedelta(days=end) for end in (low, high))
    starts = (
        date(m // 12, m % 12 + 1, 1) for m in range(12 * first.year, 12 * last.year + 12) if m % step == 0
    )
    return [float((start - _EPOCH).days) for start in starts if first <= start <= last] or [low, high]


def _labels(ticks: list[float], log: bool, dates: bool) -> list[str]:
    if dates:
        shown = 10 if ticks[-1] - ticks[0] >= 1 else 19
        return [str(datetime(1970, 1, 1) + timedelta(days=tick))[:shown] for tick in ticks]
    values = [10**tick for tick in ticks] if log else ticks
    for digits in range(3 if log else 6, 18):
        labels = [f"{value + 0.0:.{digits}g}" for value in values]
        if len(set(labels)) == len(labels):
            break
    return labels


def _on_axes(plot: Plot) -> list[list[tuple[float, float]]]:
    """Each series' points, with logs taken here: a NaN can abort plotext, and zero on a log axis raises."""

    def placed(value: float, log: bool) -> float:
        return (math.log10(value) if value > 0 else math.nan) if log else value

    every = (
        ((placed(x, plot.log_x), placed(y, plot.log_y)) for x, y in zip(s.x, s.y, strict=True))
        for s in plot.series
    )
    return [[(x, y) for x, y in points if abs(x) < 1e300 and abs(y) < 1e300] for points in every]


def _legend_lines(entries: Legend, width: int) -> list[str]:
    lines: list[str] = []
    used = width
    for key, label in ((key, label[: width - 3]) for key, label in entries):
        size = cell_len(label) + 6
        if used + size > width:
            lines, used = [*lines, ""], 0
        lines[-1], used = f"{lines[-1]}{key} {label}   ", used + size
    return [line.rstrip() for line in lines]


def _canvas(
    plot: Plot, width: int, height: int, coloured: bool, ascii_only: bool
) -> tuple[list[str], Legend]:
    edges = [Series(one.x, edge) for one in plot.series for edge in one.band]
    own, plot = len(plot.series), replace(plot, series=[*plot.series, *edges])
    series = _on_axes(plot)
    if not any(series):
        return [], []
    plotext.terminal.limit(False, False)
    figure = plotext.figure
    figure.clear()
    figure.theme("colorless")
    figure.plot_size(width, height)
    ranges = []
    for axis, log in enumerate((plot.log_x, plot.log_y)):
        values = [*(point[axis] for points in series for point in points), *(plot.y_range if axis else ())]
        low, high = min(values), max(values)
        if high - low <= _NO_RANGE * max(abs(low), abs(high), 1e-280):
            low, high = low - (abs(low) / 10 or 1), high + (abs(high) / 10 or 1)
        dates = plot.dates and not axis and -700_000 < low < high < 2_900_000
        most = min(6, height // 2) if axis else max(2, width // (14 if dates or high > 1e5 else 9))
        if log or dates:
            ticks = _log_ticks(low, high, most) if log else _date_ticks(low, high, most)
        else:
            ticks = _ticks(low, high, most, high - low > 1 and all(float(v).is_integer() for v in values))
        # Positions go to plotext as shares of the range, since it holds them in single precision.
        figure.ruler(axis).lim(0, 1).ticks(
            [(tick - low) / (high - low) for tick in ticks], _labels(ticks, log, dates)
        )
        ranges.append((low, high - low))
    legend, lines = [], [position for position, one in enumerate(plot.series) if one.line]
    has_few_points = len(series[0]) < _FEW_POINTS
    # A few points go on top of the lines, and a cloud of them beneath. The dotted edges of bands are lowest.
    layers = [(position < own, one.line != has_few_points) for position, one in enumerate(plot.series)]
    for position in sorted(range(len(series)), key=layers.__getitem__):
        one = plot.series[position]
        number = lines.index(position) % len(_COLOURS) if one.line else None
        if position >= own:
            symbol, series[position] = "." if ascii_only else "braille", series[position][::3]
        elif number is None:
            symbol = "o" if ascii_only else "•" if len(series[position]) < _FEW_POINTS else "braille"
        elif ascii_only or (not coloured and len(lines) > 1):
            symbol = _MARKS[number]
        else:
            symbol = "braille" if has_few_points or plot.series[0].line else "hd"
        pixel = None if number is None else plotext.pixel(_COLOURS[number])
        if series[position]:
            x, y = (
                [(point[axis] - low) / span for point in series[position]]
                for axis, (low, span) in enumerate(ranges)
            )
            figure.draw(figure.signal(x, y, marker=plotext.marker(symbol, pixel)).lines(one.line))
        if one.label:
            key = (symbol if len(symbol) == 1 else "━") * 2
            legend.append((plotext.colorize(key, pixel).string(colorless=not coloured), printable(one.label)))
    return [line.rstrip() for line in figure.build().string(colorless=not coloured).splitlines()], legend


def _axis_labels(plot: Plot) -> list[str]:
    labels = (plot.x_label, plot.log_x), (plot.y_label, plot.log_y)
    return [printable(f"{label} (log scale)" if log else label) for label, log in labels]


def _framed(plot: Plot, lines: list[str], legend: Legend, width: int, coloured: bool) -> str:
    title = printable(plot.title)[:width]
    heading = f"\x1b[1m{title}\x1b[0m" if coloured else title
    return "\n".join(["", heading, _axis_labels(plot)[1][:width], *lines, *_legend_lines(legend, width), ""])


def draw(plot: Plot, width: int, coloured: bool, ascii_only: bool) -> str:
    canvas, legend = _canvas(plot, width, _HEIGHT, coloured, ascii_only) if width >= _NARROWEST else ([], [])
    label = _axis_labels(plot)[0][:width].center(width).rstrip()
    return _framed(plot, [*canvas, label], legend, width, coloured) if canvas else ""


def draw_panels(plots: list[Plot], width: int, coloured: bool, ascii_only: bool) -> str:
    """Small plots side by side, under the first one's title."""
    across = min(len(plots), 3, width // _NARROWEST)
    if not across:
        return ""
    size, lines, panels = min(width // across, 50), [], []
    drawn = [_canvas(plot, size - 1, _PANEL_HEIGHT, coloured, ascii_only) for plot in plots]
    keys = {entry: None for _, legend in drawn for entry in legend}
    is_shared = len(dict(list(keys))) == len(keys)  # no key has two meanings
    for plot, (canvas, legend) in zip(plots, drawn, strict=True):
        label = _axis_labels(plot)[0][: size - 1].center(size - 1)
        panels.append([*canvas, label, *([] if is_shared else _legend_lines(legend, size - 1))])
    for start in range(0, len(plots), across):
        for parts in zip_longest(*panels[start : start + across], fillvalue=""):
            lines.append(
                "".join(part + " " * (size - Styled.from_ansi(part).cell_len) for part in parts).rstrip()
            )
    return _framed(plots[0], lines, list(keys) if is_shared else [], width, coloured)
