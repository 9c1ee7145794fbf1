"""A plot as plain values, which the terminal and image files both draw."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal


@dataclass(frozen=True)
class Series:
    x: Sequence[float]
    y: Sequence[float]
    """A NaN breaks a line."""
    label: str = ""
    kind: Literal["points", "line", "bars", "guide"] = "points"
    """Bars are short lines that belong to points. A guide is a faint line to read the rest against."""
    band: Sequence[Sequence[float]] = ()
    """The lower and the upper edge, at each x."""
    colour: int | None = None
    """Series of one number belong together. Lines without one are numbered in turn, and points are plain."""


@dataclass(frozen=True)
class Axis:
    label: str
    log: bool = False
    dates: bool = False
    """Whether it holds days since 1970."""
    limits: tuple[float, float] | None = None
    """The range to show in place of the series' own. Whatever lies beyond is cut off."""
    names: Sequence[str] = ()
    """The names of the positions 0, 1, ..., on an axis that lists things."""


@dataclass(frozen=True)
class Plot:
    title: str
    x: Axis
    y: Axis
    series: Sequence[Series]
    caption: str = ""
    """The words under an image, which has no report beside it."""
    is_panel: bool = False
    """Whether it is small, and stands beside its neighbours under one title."""
    heat: Sequence[Sequence[float]] = ()
    """Strengths from -1 to 1, by y and x, that stand in place of series. Only an image draws them."""

    @property
    def colours(self) -> list[int | None]:
        """The number of each series' colour, or None for a plain one."""
        lines = [place for place, series in enumerate(self.series) if series.kind == "line"]
        return [
            lines.index(place) if series.colour is None and place in lines else series.colour
            for place, series in enumerate(self.series)
        ]


def relabelled(plots: list[Plot], title: str | None, x_label: str | None, y_label: str | None) -> list[Plot]:
    """Return the plots with the user's own words, where given, on the first."""
    if not plots:
        return []
    first, *others = plots
    if title is not None:
        first = replace(first, title=title)
    if x_label is not None:
        first = replace(first, x=replace(first.x, label=x_label))
    if y_label is not None:
        first = replace(first, y=replace(first.y, label=y_label))
    return [first, *others]
