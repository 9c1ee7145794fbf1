"""A model's smooths: their table, and the plot of each, which needs no rows."""

from collections.abc import Iterator, Sequence
from operator import itemgetter

import numpy as np

from regcli.core.plot import Axis, Plot, Series
from regcli.core.report import PValue, Section, Table, Text, is_blank
from regcli.core.text import listed
from regcli.design.design import Design
from regcli.design.variables import Variable
from regcli.models.figures import Smooth
from regcli.models.linear.coefficients import Coefficients
from regcli.reports.plots import MOST_LINES, line
from regcli.reports.words import short
from regcli.tables.block import Block, Levels
from regcli.tables.expression import spelt

_NEGLIGIBLE_EDF = 0.05
_POINTS = 60
_MOST_PLOTS = 9
_BAND_LEVEL = 0.95


def smooth_sections(smooths: Sequence[Smooth], statistic: str) -> Iterator[Section]:
    shown = [smooth for smooth in smooths if smooth.edf > _NEGLIGIBLE_EDF]
    if shown:
        is_tested = not is_blank(shown[0].statistic)
        rows = [[own.term, own.edf, *([own.statistic, own.p_value] if is_tested else [])] for own in shown]
        yield Table(["smooth", "effective df", *([statistic, PValue("p")] if is_tested else [])], rows)
    if idle := [smooth.term for smooth in smooths if smooth.edf <= _NEGLIGIBLE_EDF]:
        yield Text(f"Shrunk to nothing: {listed(idle)}.")


def _settings(variable: Variable) -> list[tuple[str, float]]:
    """A few values at which a smooth's second variable is held, each with its name."""
    if variable.levels is not None:
        return [(level, float(code)) for code, level in enumerate(variable.levels[:MOST_LINES])]
    known = variable.spline.knots if variable.spline else (variable.low, variable.high)
    values = np.quantile(known, [0.1, 0.5, 0.9] if variable.spline else [0, 1]).tolist()
    return [(f"{_name(variable)} = {short(value)}", value) for value in values]


def _name(variable: Variable) -> str:
    return spelt(variable.expression) if variable.expression else variable.name


def _plot(label: str, design: Design, solution: Coefficients) -> tuple[float, Plot]:
    """With the size of the effect, by which the plots are chosen."""
    own = design.restricted([term for term in design.terms if term.smooth == label])
    along, *others = sorted(own.features, key=lambda variable: variable.spline is None)
    assert along.spline is not None
    x = np.linspace(along.spline.knots[0], along.spline.knots[-1], _POINTS)
    places = 1 + np.array([design.positions[frozenset(factors)] for factors in own.products])
    levels = {v.name: Levels(v.levels) for v in others if v.levels is not None}
    positions, series = {v.name: place for place, v in enumerate([along, *others])}, list[Series]()
    for name, value in _settings(others[0]) if others else [("", 0.0)]:
        held = [value, *(_settings(other)[-1][1] for other in others[1:])][: len(others)]
        block = Block("", positions, np.vstack([x, *(np.full(_POINTS, one) for one in held)]), levels, x)
        matrix = own.maker.columns(block)[:-1].T
        effect, band = matrix @ solution.values[places, 0], [None, None]
        if solution.covariance and not others:
            covariance = solution.covariance.of(itemgetter(places))
            band = list(covariance.interval(effect, matrix.__matmul__, _BAND_LEVEL))
        series.append(line(x, effect, name, *band))
    size = float(np.ptp([value for one in series for value in one.y]))
    is_dated = design.columns[along.columns[0]].kind == "date"
    scale = solution.family.left_sides(design.fitted_target, design.classes)[0]
    axis = _name(along) if not others else f"{_name(along)}, by {_name(others[0])}"
    return size, Plot("What each smooth adds", Axis(axis, dates=is_dated), Axis(scale), series, is_panel=True)


def smooth_plots(smooths: Sequence[Smooth], design: Design, solution: Coefficients) -> list[Plot]:
    """The largest few, in the model's order; of several linear predictors, for the first."""
    found = [_plot(smooth.term, design, solution) for smooth in smooths if smooth.edf > _NEGLIGIBLE_EDF]
    least = sorted((size for size, _ in found), reverse=True)[:_MOST_PLOTS][-1:]
    return [plot for size, plot in found if size >= least[0]]
