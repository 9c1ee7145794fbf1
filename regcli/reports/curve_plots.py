"""Fits along a model's one numeric column, over any rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from regcli.core.plot import Axis, Plot, Series
from regcli.core.text import listed
from regcli.design.design import Design
from regcli.fitted.predictor import Predictor
from regcli.fitted.result import FitResult
from regcli.numerics.arrays import Array
from regcli.reports.plots import MOST_LINES, bars, line, scatter
from regcli.reports.words import caption_of
from regcli.tables.block import Block, Levels

_CURVE_POINTS = 200
_MOST_MARKED = 99
"""So many test rows, or error bars, can be told apart."""
_LOGS = ("log", "log2", "log10")
_WIDE_RANGE = 1000


@dataclass(frozen=True)
class Along:
    design: Design
    column: str
    category: str | None = None
    """The model's only other column, if it has one."""

    @staticmethod
    def of(design: Design, with_category: bool = False) -> Along | None:
        """None unless curves along one column show the whole model."""
        categories = design.maker.categories
        few = [name for name in design.needed_columns if 0 < len(categories.get(name, ())) <= MOST_LINES]
        others = [name for name in design.needed_columns if name not in few[:1]]
        if len(others) != 1 or design.columns[others[0]].is_label or (few and not with_category):
            return None
        return Along(design, others[0], *few[:1]) if design.numeric and len(design.classes) < 3 else None

    def plot(self, title: str, x: Array, rows: Sequence[Series], curves: Sequence[Series]) -> Plot:
        """A curve that swings far from the rows is cut off."""
        design, limits = self.design, None
        label = f"P({design.classes[1]})" if design.classes else design.target.name
        is_log_x = self._is_log_x(x)
        if y := [value for series in rows for value in series.y if not np.isnan(value)]:
            every = np.array([*y, *(value for one in curves for own in (one.y, *one.band) for value in own)])
            reach = max(y) - min(y) or np.inf
            limits = max(np.nanmin(every), min(y) - reach), min(np.nanmax(every), max(y) + reach)
        is_dated = design.columns[self.column].kind == "date"
        x_axis = Axis(self.column, is_log_x, is_dated)
        y_axis = Axis(label, is_log_x and design.log_target, limits=limits)
        return Plot(title, x_axis, y_axis, [*rows, *curves])

    def _is_log_x(self, x: Array) -> bool:
        """For a model in log(x); and for a curve over a wide range, such as one of doses."""
        expressions = [variable.expression or ["column"] for variable in self.design.numeric]
        is_wide = np.nanmax(x) >= _WIDE_RANGE * np.nanmin(x) and np.nanmedian(x) < np.nanmax(x) / 20
        return bool(np.nanmin(x) > 0 and (is_wide or all(own[0] in _LOGS for own in expressions)))

    def curve(
        self,
        predictor: Predictor,
        x: Array,
        label: str = "",
        level: str | None = None,
        band: float | None = None,
    ) -> Series:
        """Across the range of x, at a `level` of the category, with any confidence band of that coverage."""
        if self._is_log_x(x):
            places = np.geomspace(np.nanmin(x), np.nanmax(x), _CURVE_POINTS)
        else:
            places = np.linspace(np.nanmin(x), np.nanmax(x), _CURVE_POINTS)
        block = Block("", {self.column: 0}, places[None], {}, np.arange(len(places)))
        if self.category and level is not None:
            positions, values = {self.column: 0, self.category: 1}, np.array([places, 0 * places])
            block = replace(
                block, positions=positions, values=values, levels={self.category: Levels([level])}
            )
        if not band or not predictor.solution.has_interval("confidence") or predictor.design.effects:
            return line(places, predictor.predict(block).values[-1], label)
        *_, middle, lower, upper = predictor.predict(block, "confidence", band).values
        return line(places, middle, label, lower, upper)

    def target_in(self, block: Block) -> Array:
        design = self.design
        if not design.classes:
            return block[design.target.name]
        codes = design.response(block)
        return np.where(codes < 0, np.nan, codes)

    def rows(self, block: Block, colour: int | None = None, sigma: float = np.nan) -> list[Series]:
        """With error bars, if the rows have weights and a row of weight 1 has the error `sigma`."""
        x, y, weights = block[self.column], self.target_in(block), self.design.precisions(block)
        found = [scatter(x, y, colour=colour)]
        if (
            weights is not None
            and np.isfinite(sigma)
            and len(x) <= _MOST_MARKED
            and not self.design.log_target
        ):
            errors = (1.0 if _are_inverse_variances(self.design) else sigma) / np.sqrt(weights)
            found.append(bars((x, x), (y - errors, y + errors), colour))
        return found

    def test_rows(self, block: Block | None) -> list[Series]:
        if block is None or not len(block):
            return []
        shown = block.take(slice(None, None, -(-len(block) // _MOST_MARKED)))
        label = "test rows" if len(shown) == len(block) else "some test rows"
        return [scatter(shown[self.column], self.target_in(shown), label)]


def _are_inverse_variances(design: Design) -> bool:
    """As 1/sd^2 are, whose bars should then be that sd."""
    match design.weights and design.weights.expression:
        case ["/", ["number", 1], ["^", _, ["number", 2]]]:
            return True
    return False


def dates_in(design: Design) -> list[str]:
    return [name for name in design.needed_columns if design.columns[name].kind == "date"]


def fit_caption(predictor: Predictor, result: FitResult) -> str:
    """An equation needs the unit of its dates, or a slope on a column called month reads as monthly."""
    *equation, figures = caption_of(predictor, result).split("\n")
    if equation and (dates := dates_in(predictor.design)):
        equation.append(f"with {listed(dates)} in days since 1970-01-01")
    return "\n".join([*equation, figures])


def band_caption(curves: Sequence[Series], level: float) -> str:
    return f"; {100 * level:g}% confidence shaded" if any(curve.band for curve in curves) else ""


def overlaid_fits(
    along: Along, block: Block, predictors: Mapping[str, Predictor], title: str, tested: Block | None
) -> Plot:
    rows = [*along.rows(block), *along.test_rows(tested)]
    x = np.concatenate([series.x for series in rows])
    return along.plot(title, x, rows, [along.curve(own, x, label) for label, own in predictors.items()])
