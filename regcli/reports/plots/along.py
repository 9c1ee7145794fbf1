"""Fitted curves along a model's one numeric column, drawn over any rows."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from regcli.core.plot import Axis, Plot, Series
from regcli.design.design import Design
from regcli.fitted.predictor import Predictor
from regcli.numerics.arrays import Array
from regcli.reports.plots.parts import MOST_LINES, bars, known_heights, line, scatter
from regcli.tables.block import Block, Levels

_CURVE_POINTS = 200
_MOST_MARKED = 99
"""So many test rows, or error bars, can be told apart."""
_LOGS = ("log", "log2", "log10")
_WIDE_RANGE = 1000
"""A positive column is wide if its largest value is this many times its smallest."""
_SKEWED_RANGE = 20
"""It is skewed if its largest value is over this many times its median."""


@dataclass(frozen=True)
class Along:
    """The column along which curves show a whole model."""

    design: Design
    column: str
    category: str | None = None
    """The model's only other column, if it has one. Each of its levels gets a curve."""

    @staticmethod
    def of(design: Design, with_category: bool = False) -> Along | None:
        """Find that column, or return None if curves would not show the whole model."""
        if not design.numeric or len(design.classes) > 2:
            return None
        categories = design.maker.categories
        drawable = [name for name in design.needed_columns if 0 < len(categories.get(name, ())) <= MOST_LINES]
        category = drawable[0] if drawable else None
        if category is not None and not with_category:
            return None
        others = [name for name in design.needed_columns if name != category]
        if len(others) != 1 or design.columns[others[0]].is_label:
            return None
        return Along(design, others[0], category)

    def plot(self, title: str, x: Array, rows: Sequence[Series], curves: Sequence[Series]) -> Plot:
        """Put rows and curves on axes that suit the column's values, `x`."""
        design = self.design
        is_log_x = self._is_log_x(x)
        x_axis = Axis(self.column, log=is_log_x, dates=design.columns[self.column].kind == "date")
        y_label = f"P({design.classes[1]})" if design.classes else design.target.name
        y_axis = Axis(y_label, log=is_log_x and design.log_target, limits=_limits_near(rows, curves))
        return Plot(title, x_axis, y_axis, [*rows, *curves])

    def _is_log_x(self, x: Array) -> bool:
        """Choose a log axis for a model in log(x), and for a wide, skewed range, such as one of doses."""
        smallest = np.nanmin(x)
        largest = np.nanmax(x)
        if not smallest > 0:
            return False
        if largest >= _WIDE_RANGE * smallest and np.nanmedian(x) < largest / _SKEWED_RANGE:
            return True
        expressions = [variable.expression or ["column"] for variable in self.design.numeric]
        return all(expression[0] in _LOGS for expression in expressions)

    def curve(
        self,
        predictor: Predictor,
        x: Array,
        label: str = "",
        level: str | None = None,
        band: float | None = None,
    ) -> Series:
        """Predict across the range of `x`, at a `level` of the category.

        `band` is the coverage of a confidence band, which is added if the model can give one.
        """
        if self._is_log_x(x):
            grid = np.geomspace(np.nanmin(x), np.nanmax(x), _CURVE_POINTS)
        else:
            grid = np.linspace(np.nanmin(x), np.nanmax(x), _CURVE_POINTS)
        block = self._block_at(grid, level)
        if band and predictor.solution.has_interval("confidence") and not predictor.design.effects:
            *_, fitted, lower, upper = predictor.predict(block, "confidence", band).values
            return line(grid, fitted, label, lower, upper)
        return line(grid, predictor.predict(block).values[-1], label)

    def _block_at(self, grid: Array, level: str | None) -> Block:
        lines = np.arange(len(grid))
        if not self.category or level is None:
            return Block("", {self.column: 0}, grid[None], {}, lines)
        positions = {self.column: 0, self.category: 1}
        codes = np.zeros(len(grid))
        return Block("", positions, np.array([grid, codes]), {self.category: Levels([level])}, lines)

    def _target_in(self, block: Block) -> Array:
        """Return each row's target, with classes as 0 and 1."""
        if not self.design.classes:
            return block[self.design.target.name]
        codes = self.design.response(block)
        return np.where(codes < 0, np.nan, codes)

    def rows(self, block: Block, colour: int | None = None, sigma: float = np.nan) -> list[Series]:
        """Draw the rows as points. A few weighted ones get error bars, of length `sigma` at weight 1."""
        x = block[self.column]
        y = self._target_in(block)
        points = scatter(x, y, colour=colour)
        weights = self.design.precisions(block)
        if weights is None or not np.isfinite(sigma) or len(x) > _MOST_MARKED or self.design.log_target:
            return [points]
        unit_error = 1.0 if _are_inverse_variances(self.design) else sigma
        errors = unit_error / np.sqrt(weights)
        return [points, bars((x, x), (y - errors, y + errors), colour)]

    def test_rows(self, block: Block | None) -> list[Series]:
        """Mark the held-out rows, or an evenly spaced few of them."""
        if block is None or not len(block):
            return []
        stride = math.ceil(len(block) / _MOST_MARKED)
        shown = block.take(slice(None, None, stride))
        label = "test rows" if len(shown) == len(block) else "some test rows"
        return [scatter(shown[self.column], self._target_in(shown), label)]


def _limits_near(rows: Sequence[Series], curves: Sequence[Series]) -> tuple[float, float] | None:
    """Return limits of y that cut a curve off once it swings further from the rows than their range."""
    observed = known_heights(rows)
    if not observed:
        return None
    drawn = observed + known_heights(curves)
    reach = (max(observed) - min(observed)) or np.inf
    lowest = max(min(drawn), min(observed) - reach)
    highest = min(max(drawn), max(observed) + reach)
    return lowest, highest


def _are_inverse_variances(design: Design) -> bool:
    """Tell whether the weights are written as 1/sd^2, so that their bars should be that sd."""
    match design.weights and design.weights.expression:
        case ["/", ["number", 1], ["^", _, ["number", 2]]]:
            return True
    return False


def overlaid_fits(
    along: Along, block: Block, predictors: Mapping[str, Predictor], title: str, tested: Block | None
) -> Plot:
    """Plot several fits, by their labels, over the training rows and any held-out ones."""
    rows = [*along.rows(block), *along.test_rows(tested)]
    x = np.concatenate([series.x for series in rows])
    curves = [along.curve(predictor, x, label) for label, predictor in predictors.items()]
    return along.plot(title, x, rows, curves)
