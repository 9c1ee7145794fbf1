"""The same plots as a PNG or SVG file."""

import io
import warnings
from collections.abc import Sequence
from typing import Any

from regcli.core.errors import import_extra
from regcli.core.report import Plot
from regcli.core.text import printable


def figure_class() -> Any:
    return import_extra("matplotlib.figure", "image", "--plot-file").Figure


def as_image(plots: Sequence[Plot], kind: str) -> bytes:
    figure = figure_class()(figsize=(7, 4 * len(plots)), layout="constrained")

    def text(label: str) -> str:
        return printable(label).replace("$", r"\$")  # matplotlib reads text between dollars as TeX

    for plot, axes in zip(plots, figure.subplots(len(plots), squeeze=False)[:, 0], strict=True):
        keys = {}
        for series in plot.series:
            style = (
                {"linewidth": 2}
                if series.line
                else {"marker": "o", "markersize": 3, "linestyle": "", "color": "0.4"}
            )
            (keys[text(series.label)],) = (drawn,) = axes.plot(series.x, series.y, **style)
            if series.band:
                axes.fill_between(series.x, *series.band, color=drawn.get_color(), alpha=0.2, linewidth=0)
        axes.set(title=text(plot.title), xlabel=text(plot.x_label), ylabel=text(plot.y_label))
        axes.set(xscale="log" if plot.log_x else "linear", yscale="log" if plot.log_y else "linear")
        axes.spines[["top", "right"]].set_visible(False)
        if plot.dates:
            axes.xaxis_date()
        keys.pop("", None)
        if keys:
            axes.legend(keys.values(), keys, frameon=False)
    content = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # a font may lack some of the users' characters
        figure.savefig(content, format=kind, dpi=150)
    return content.getvalue()
