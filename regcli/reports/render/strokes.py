"""What a terminal draws for each series of a plot: which points, with which symbol, in which layer.

Lines are braille, whose dots merge with a cloud's and so hide none of it. Where there are several, each
carries a letter, which tells them apart without colour.
"""

from dataclasses import dataclass
from enum import IntEnum, auto
from string import ascii_uppercase

import numpy as np

from regcli.core.plot import Plot, Series
from regcli.numerics.arrays import Array
from regcli.reports.render.placing import Scale, inside, visible_runs

DOTS = "braille"
_COLOURS = ("cyan", "orange", "green", "magenta", "red", "blue")
_FEW_POINTS = 100
_DENSE_POINTS = 600
_CELLS_BETWEEN_DOTS = 2.5


class Layer(IntEnum):
    """Each is drawn over those before it."""

    BANDS = auto()
    GUIDES = auto()
    CLOUDS = auto()
    LINES = auto()
    LETTERS = auto()
    MARKS = auto()


@dataclass(frozen=True, eq=False)
class Stroke:
    layer: Layer
    points: Array
    """They lie on the square of side 1, as (points, 2)."""
    symbol: str
    colour: str | None
    is_joined: bool = False


@dataclass(frozen=True)
class Sketch:
    """A plot with its scales, on a canvas of so many cells."""

    plot: Plot
    x: Scale
    y: Scale
    width: int
    height: int
    ascii_only: bool

    def strokes(self, series: Series, colour_number: int | None) -> list[Stroke]:
        """Return the strokes of one of the plot's series. The last is the one that a legend shows."""
        colour = _colour_of(series, colour_number)
        points = np.column_stack([self.x.shares(series.x), self.y.shares(series.y)])
        strokes = []
        for edge in series.band:
            edge_points = inside(np.column_stack([points[:, 0], self.y.shares(edge)]))
            strokes.append(Stroke(Layer.BANDS, edge_points[::3], DOTS, colour))
        if series.kind == "points":
            return [*strokes, self._scatter(series, inside(points), colour_number, colour)]

        runs = list(visible_runs(points))
        if series.kind == "line":
            strokes += [Stroke(Layer.LINES, run, DOTS, colour, is_joined=True) for run in runs]
            strokes += self._letter(runs, colour_number, colour)
        elif series.kind == "guide" and len(self._of_kind("guide")) > 1:  # as contours are
            strokes += [Stroke(Layer.GUIDES, self._dotted(run), DOTS, colour) for run in runs]
        else:
            strokes += [Stroke(Layer.GUIDES, run, DOTS, colour, is_joined=True) for run in runs]
        return strokes

    def _of_kind(self, kind: str) -> list[Series]:
        return [series for series in self.plot.series if series.kind == kind]

    def _letter(self, runs: list[Array], colour_number: int | None, colour: str | None) -> list[Stroke]:
        """Letter a line that is one of several, each at a place of its own, in case they coincide."""
        numbered = zip(self.plot.colours, self.plot.series, strict=True)
        line_numbers = [number for number, series in numbered if series.kind == "line"]
        if colour_number is None or not runs or len(line_numbers) < 2:
            return []
        share = (line_numbers.index(colour_number) + 1) / (len(line_numbers) + 1)
        place = _partway(max(runs, key=len), np.array([share]))
        return [Stroke(Layer.LETTERS, place, _letter_of(colour_number), colour)]

    def _scatter(
        self, series: Series, points: Array, colour_number: int | None, colour: str | None
    ) -> Stroke:
        """Draw points that are singled out as crosses, a few others as marks, and many as a cloud."""
        if series.label and colour_number is None:
            return Stroke(Layer.MARKS, points, "x", colour)
        ordinary = [other for other in self._of_kind("points") if other.colour is not None or not other.label]
        if sum(len(other.x) for other in ordinary) < _FEW_POINTS:
            return Stroke(Layer.MARKS, points, self._mark(colour_number), colour)
        if len(points) > _DENSE_POINTS:
            points = self._one_to_a_cell(points)
        if self.ascii_only:
            return Stroke(Layer.MARKS, points, "o", colour)
        return Stroke(Layer.CLOUDS, points, DOTS, colour)

    def _mark(self, colour_number: int | None) -> str:
        if colour_number is not None and not self.plot.y.names:
            return _letter_of(colour_number).lower()
        return "o" if self.ascii_only else "•"

    def _one_to_a_cell(self, points: Array) -> Array:
        """Thin a cloud in a way that keeps every outlier, and lets a line show through."""
        columns, rows = (points * [self.width, self.height]).astype(int).T
        _, first_in_cell = np.unique(columns + (self.width + 1) * rows, return_index=True)
        return np.asarray(points[first_in_cell])

    def _dotted(self, line: Array) -> Array:
        in_cell_widths = line * [self.width, 2 * self.height]  # a cell is about twice as high as it is wide
        length = _lengths_along(in_cell_widths)[-1]
        return _partway(line, np.linspace(0, 1, 1 + int(length / _CELLS_BETWEEN_DOTS)))


def _colour_of(series: Series, colour_number: int | None) -> str | None:
    if series.kind == "guide":
        return "gray"
    return None if colour_number is None else _COLOURS[colour_number % len(_COLOURS)]


def _letter_of(colour_number: int) -> str:
    return ascii_uppercase[colour_number % len(ascii_uppercase)]


def _lengths_along(line: Array) -> Array:
    """Return the length of a line from its start to each of its points."""
    return np.asarray(np.r_[0, np.linalg.norm(np.diff(line, axis=0), axis=1).cumsum()])


def _partway(line: Array, shares: Array) -> Array:
    """Return the points that lie at these shares of a line's length."""
    lengths = _lengths_along(line)
    return np.column_stack([np.interp(shares * lengths[-1], lengths, side) for side in line.T])
