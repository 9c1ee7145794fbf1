"""What can be drawn of models without their rows."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from regcli.core.plot import Axis, Plot, Series
from regcli.core.report import is_blank
from regcli.fitted.model import FittedModel
from regcli.models.figures import Coefficient
from regcli.numerics.arrays import Array, or_one
from regcli.reports.coefficients import leading
from regcli.reports.curve_plots import Along, dates_in, fit_caption
from regcli.reports.plots import MOST_LINES, bars, guide, scatter
from regcli.reports.side_by_side import common_label, common_spellings

_MOST_LISTED = 24
_TOO_SMALL_TO_SEE = 1 / 20


def saved_plots(model: FittedModel) -> list[Plot]:
    """The fit along its one column, if that shows it all; and its coefficients."""
    columns = model.of_each_group()
    return [*_curve_plots(columns), *coefficient_plots(columns)] if len(columns) <= MOST_LINES else []


def _curve_plots(models: Mapping[str, FittedModel]) -> list[Plot]:
    first = next(iter(models.values()))
    along, curves, ends = Along.of(first.predictor.design), [], list[float]()
    for label, model in models.items():
        if (
            along is None
            or model.result.smooths
            or not (span := model.predictor.design.range_of(along.column))
        ):
            return []
        curves.append(along.curve(model.predictor.first, np.array(span), label, band=model.result.level))
        ends += span
    assert along is not None
    plot = along.plot(f"The fit to {first.result.target}", np.array(ends), [], curves)
    return [
        replace(plot, caption=fit_caption(first.predictor.first, first.result) if len(models) == 1 else "")
    ]


def coefficient_plots(models: Mapping[str, FittedModel]) -> list[Plot]:
    """With their intervals, but for intercepts. `models` are by their names, and have no groups."""
    as_ratios = {model.predictor.first.solution.ratio for model in models.values()}
    ratio = as_ratios.pop() if len(as_ratios) == 1 else None
    entries: dict[str, list[tuple[int, str, Coefficient]]] = {}
    designs = [model.predictor.design for model in models.values()]
    spellings = common_spellings(designs)
    dates = list(dict.fromkeys(name for design in designs for name in dates_in(design)))
    for colour, (name, model) in enumerate(models.items()):
        rows = [
            row for row in model.result.coefficients if not is_blank(row.ratio if ratio else row.estimate)
        ]
        shown = list(map(id, leading(rows, model.predictor.design, max(_MOST_LISTED // len(models), 1))))
        for row in (row for row in rows if id(row) in shown):
            entries.setdefault(common_label(row, spellings[colour]), []).append((colour, name, row))
    listed = [(label, *entry) for label, own in entries.items() for entry in own]
    if not listed:
        return []
    figures = np.array([(row.estimate, row.conf_low, row.conf_high) for *_, row in listed], float)
    factors, names = _magnifications(figures, [len(own) for own in entries.values()]), []
    for (label, _, name, row), factor in zip(listed, factors, strict=True):
        if row.term in dates:
            text = f"{label} per day" if factor == 1 else f"{label} per {factor:g} days"
        else:
            text = label if factor == 1 else f"{label} {'per' if ratio else '×'} {factor:g}"
        names.append(f"{text} ({name})" if len(models) > 1 else text)
    values, lows, highs = np.exp(figures.T * factors) if ratio else figures.T * factors
    colours, places = np.array([colour for _, colour, _, _ in listed]), np.arange(len(listed), dtype=float)
    series: list[Series] = [guide([1.0 if ratio else 0.0] * 2, [-1, len(listed)])]
    for colour, own in ((colour, colours == colour) for colour in range(len(models))):
        series += [
            bars((lows[own], highs[own]), (places[own],) * 2, colour),
            scatter(values[own], places[own], "", colour),
        ]
    level = next(iter(models.values())).result.level
    title = "Coefficients" if np.isnan(lows).all() else f"Coefficients, with {100 * level:g}% intervals"
    caption = f"Dates count in days: {', '.join(dates)}" if dates else ""
    return [Plot(title, Axis(ratio or "estimate", bool(ratio)), Axis("", names=names), series, caption)]


def _magnifications(figures: Array, counts: list[int]) -> Array:
    """Terms have unlike units, so one that would vanish beside the largest is drawn a power of ten larger.

    `counts` says how many rows of figures each term has, which share its factor.
    """
    parts = np.split(np.abs(figures), np.cumsum(counts)[:-1])
    reach = np.repeat([np.nanmax(part) for part in parts], counts)
    shares = or_one(reach / or_one(reach.max()))
    return np.where(shares < _TOO_SMALL_TO_SEE, 10 ** np.floor(-np.log10(shares)), 1)
