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
    """In place of the series' own range. Whatever lies beyond is cut off."""
    names: Sequence[str] = ()
    """Of the positions 0, 1, ..., where it lists things."""


@dataclass(frozen=True)
class Plot:
    title: str
    x: Axis
    y: Axis
    series: Sequence[Series]
    caption: str = ""
    """For an image, which has no report beside it."""
    is_panel: bool = False
    """Whether it is small, and stands beside its neighbours under one title."""
    heat: Sequence[Sequence[float]] = ()
    """In place of series, strengths from -1 to 1, by y and x. Only an image draws them."""

    @property
    def colours(self) -> list[int | None]:
        """Of each series."""
        lines = [place for place, series in enumerate(self.series) if series.kind == "line"]
        return [
            lines.index(place) if series.colour is None and place in lines else series.colour
            for place, series in enumerate(self.series)
        ]


def relabelled(plots: list[Plot], title: str | None, x_label: str | None, y_label: str | None) -> list[Plot]:
    """With the user's own words on the first."""
    if not plots:
        return []
    first, *others = plots
    x, y = (
        axis if label is None else replace(axis, label=label)
        for axis, label in ((first.x, x_label), (first.y, y_label))
    )
    return [replace(first, title=first.title if title is None else title, x=x, y=y), *others]
