"""What can be drawn of models without their rows: their curves, coefficients and smooths."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from operator import itemgetter

import numpy as np

from regcli.core.plot import Axis, Plot, Series
from regcli.core.report import is_blank
from regcli.design.design import Design
from regcli.design.variables import Variable
from regcli.fitted.model import FittedModel
from regcli.models.figures import Coefficient, Smooth
from regcli.models.linear.coefficients import Coefficients
from regcli.numerics.arrays import Array, or_one
from regcli.reports.coefficients import NEGLIGIBLE_EDF, common_label, common_spellings, leading
from regcli.reports.plots.along import Along
from regcli.reports.plots.parts import MOST_LINES, bars, guide, line, scatter
from regcli.reports.words import dates_in, fit_caption, short
from regcli.tables.block import Block, Levels
from regcli.tables.expression import spelt

_MOST_COEFFICIENTS = 24
_TOO_SMALL_TO_SEE = 1 / 20
"""A coefficient under this share of the largest would vanish beside it."""
_MOST_SMOOTHS = 9
_SMOOTH_POINTS = 60
_SMOOTH_BAND_LEVEL = 0.95


def saved_plots(model: FittedModel) -> list[Plot]:
    """Plot the fit along its one column, if that shows it all, and then its coefficients."""
    groups = model.of_each_group()
    if len(groups) > MOST_LINES:
        return []
    return [*_curve_plots(groups), *coefficient_plots(groups)]


def _curve_plots(models: Mapping[str, FittedModel]) -> list[Plot]:
    first = next(iter(models.values()))
    along = Along.of(first.predictor.design)
    if along is None:
        return []
    curves = []
    ends: list[float] = []
    for label, model in models.items():
        if model.result.smooths:  # they have plots of their own
            return []
        span = model.predictor.design.range_of(along.column)
        if not span:
            return []
        curves.append(along.curve(model.predictor.first, np.array(span), label, band=model.result.level))
        ends += span
    plot = along.plot(f"The fit to {first.result.target}", np.array(ends), [], curves)
    caption = fit_caption(first.predictor.first, first.result) if len(models) == 1 else ""
    return [replace(plot, caption=caption)]


@dataclass(frozen=True)
class _Listed:
    """One model's coefficient, which takes a line of the plot."""

    label: str
    model: str
    colour: int
    coefficient: Coefficient


def coefficient_plots(models: Mapping[str, FittedModel]) -> list[Plot]:
    """Plot the leading slopes with their intervals. `models` are by their names, and have no groups."""
    ratios = {model.predictor.first.solution.ratio for model in models.values()}
    ratio = ratios.pop() if len(ratios) == 1 else None
    terms = _leading_by_term(models, as_ratios=bool(ratio))
    if not terms:
        return []
    entries = [entry for term in terms for entry in term]
    coefficients = [entry.coefficient for entry in entries]
    figures = np.array([(row.estimate, row.conf_low, row.conf_high) for row in coefficients], float)
    factors = _magnifications(figures, [len(term) for term in terms])
    magnified = figures.T * factors
    values, lows, highs = np.exp(magnified) if ratio else magnified

    no_effect = 1.0 if ratio else 0.0
    series = [guide([no_effect, no_effect], [-1, len(entries)])]
    colours = np.array([entry.colour for entry in entries])
    for colour in range(len(models)):
        lines = np.flatnonzero(colours == colour)
        heights = lines.astype(float)
        series.append(bars((lows[lines], highs[lines]), (heights, heights), colour))
        series.append(scatter(values[lines], heights, colour=colour))

    designs = [model.predictor.design for model in models.values()]
    dates = dict.fromkeys(name for design in designs for name in dates_in(design))
    names = []
    for entry, factor in zip(entries, factors, strict=True):
        name = _label_with_unit(entry, factor, dates, is_ratio=bool(ratio))
        names.append(f"{name} ({entry.model})" if len(models) > 1 else name)
    level = next(iter(models.values())).result.level
    title = "Coefficients" if np.isnan(lows).all() else f"Coefficients, with {100 * level:g}% intervals"
    caption = f"Dates count in days: {', '.join(dates)}" if dates else ""
    return [Plot(title, Axis(ratio or "estimate", log=bool(ratio)), Axis("", names=names), series, caption)]


def _leading_by_term(models: Mapping[str, FittedModel], as_ratios: bool) -> list[list[_Listed]]:
    """Choose each model's leading coefficients, and gather those of one term."""
    spellings = common_spellings([model.predictor.design for model in models.values()])
    count = max(_MOST_COEFFICIENTS // len(models), 1)
    by_label: dict[str, list[_Listed]] = {}
    for colour, (name, model) in enumerate(models.items()):
        rows = model.result.coefficients
        known = [row for row in rows if not is_blank(row.ratio if as_ratios else row.estimate)]
        chosen = set(map(id, leading(known, model.predictor.design, count)))
        for row in known:
            if id(row) in chosen:
                label = common_label(row, spellings[colour])
                by_label.setdefault(label, []).append(_Listed(label, name, colour, row))
    return list(by_label.values())


def _magnifications(figures: Array, counts: list[int]) -> Array:
    """Return a power of ten by which to draw each row of `figures` larger.

    Terms have unlike units, so one might vanish beside the largest. `counts` says how many rows each term
    has, which share its factor.
    """
    by_term = np.split(np.abs(figures), np.cumsum(counts)[:-1])
    reach = np.repeat([np.nanmax(rows) for rows in by_term], counts)
    shares = or_one(reach / or_one(reach.max()))
    return np.where(shares < _TOO_SMALL_TO_SEE, 10 ** np.floor(-np.log10(shares)), 1)


def _label_with_unit(entry: _Listed, factor: float, dates: Collection[str], is_ratio: bool) -> str:
    if entry.coefficient.term in dates:
        return f"{entry.label} per day" if factor == 1 else f"{entry.label} per {factor:g} days"
    if factor == 1:
        return entry.label
    return f"{entry.label} per {factor:g}" if is_ratio else f"{entry.label} × {factor:g}"


def smooth_plots(smooths: Sequence[Smooth], design: Design, solution: Coefficients) -> list[Plot]:
    """Plot the few smooths that add most to the first linear predictor, in the model's order."""
    plots = [_smooth_plot(smooth.term, design, solution) for smooth in smooths if smooth.edf > NEGLIGIBLE_EDF]
    if not plots:
        return []
    ranges = [float(np.ptp([y for series in plot.series for y in series.y])) for plot in plots]
    least_shown = sorted(ranges, reverse=True)[:_MOST_SMOOTHS][-1]
    return [plot for plot, size in zip(plots, ranges, strict=True) if size >= least_shown]


def _smooth_plot(label: str, design: Design, solution: Coefficients) -> Plot:
    """Plot a smooth along its spline's variable, with a line for each setting of any second variable."""
    smooth = design.restricted([term for term in design.terms if term.smooth == label])
    along, *others = sorted(smooth.features, key=lambda variable: variable.spline is None)
    assert along.spline is not None
    x = np.linspace(along.spline.knots[0], along.spline.knots[-1], _SMOOTH_POINTS)
    # The intercept comes first among the coefficients.
    places = 1 + np.array([design.positions[frozenset(factors)] for factors in smooth.products])
    coefficients = solution.values[places, 0]
    positions = {variable.name: place for place, variable in enumerate([along, *others])}
    levels = {variable.name: Levels(variable.levels) for variable in others if variable.levels is not None}

    def basis_at(held: Sequence[float]) -> Array:
        """Return the smooth's columns along x, with the other variables held at these values."""
        values = np.vstack([x, *(np.full(_SMOOTH_POINTS, value) for value in held)])
        return smooth.maker.columns(Block("", positions, values, levels, x))[:-1].T

    series: list[Series] = []
    if others:
        x_label = f"{_spelling(along)}, by {_spelling(others[0])}"
        further = [_settings(variable)[-1].value for variable in others[1:]]
        for setting in _settings(others[0]):
            series.append(line(x, basis_at([setting.value, *further]) @ coefficients, setting.label))
    else:
        x_label = _spelling(along)
        basis = basis_at([])
        effect = basis @ coefficients
        if solution.covariance:
            covariance = solution.covariance.of(itemgetter(places))
            lower, upper = covariance.interval(effect, lambda matrix: basis @ matrix, _SMOOTH_BAND_LEVEL)
            series.append(line(x, effect, lower=lower, upper=upper))
        else:
            series.append(line(x, effect))
    x_axis = Axis(x_label, dates=design.columns[along.columns[0]].kind == "date")
    y_axis = Axis(solution.family.left_sides(design.fitted_target, design.classes)[0])
    return Plot("What each smooth adds", x_axis, y_axis, series, is_panel=True)


@dataclass(frozen=True)
class _Setting:
    label: str
    value: float


def _settings(variable: Variable) -> list[_Setting]:
    """Return a few values at which to hold a smooth's other variable."""
    if variable.levels is not None:
        return [_Setting(level, float(code)) for code, level in enumerate(variable.levels[:MOST_LINES])]
    if variable.spline:
        values = np.quantile(variable.spline.knots, [0.1, 0.5, 0.9]).tolist()
    else:
        values = [variable.low, variable.high]
    return [_Setting(f"{_spelling(variable)} = {short(value)}", value) for value in values]


def _spelling(variable: Variable) -> str:
    return spelt(variable.expression) if variable.expression else variable.name
