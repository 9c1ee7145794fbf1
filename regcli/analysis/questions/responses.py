"""How a model's predictions for some rows respond when one of their columns is changed.

A `Probe` wraps one kind of model. Given rows, it makes their `Responses`, which answer "what if this column
had those values" (a `Setting`) with the summed `Change` in the predictions.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from regcli.analysis.questions.made_up import levels_of
from regcli.analysis.questions.slopes import NUDGE, steps_within_domain
from regcli.design.design import Design
from regcli.design.variables import Variable, derive
from regcli.models.covariance import Covariance
from regcli.numerics.arrays import Array
from regcli.numerics.parallel import Mergeable
from regcli.tables.block import Block, Levels

_NEGLIGIBLE_GRADIENT = 1e-6
"""A derivative along the absorbed effects is 0 if it is under this share of that by the intercept."""


@dataclass(frozen=True)
class Setting:
    """New values for a column, or for a variable that is made of it."""

    column: str
    name: str
    """What is set: the column itself, or the variable."""
    values: Array | float
    levels: Levels | None = None
    """The labels that the values are codes for, if they are codes."""
    level: str | None = None
    """The level that every row is set to, if there is one."""
    is_nudge: bool = False
    """Whether the change is a small one for a slope, which leaves comparisons as they were."""

    def for_rows(self, rows: Array) -> Setting:
        if isinstance(self.values, np.ndarray):
            return replace(self, values=self.values[rows])
        return self


@dataclass(frozen=True)
class Change(Mergeable):
    """Weighted sums, over rows, of the change in their predictions."""

    weight: float
    values: Array
    """One sum for each of the `reported_predictions`."""
    gradient: Array | None = None
    """The derivatives of the sums by the model's parameters, as (predictions, parameters)."""
    violation: Array | None = None
    """How far the change departs from each linear relation that the terms obeyed in all training rows.

    A mean past ±1 breaks the relation.
    """
    absorbed_gradient: Array | None = None
    """The derivative along each absorbed effect's values, which are scaled to a largest of 1."""

    @property
    def is_undetermined(self) -> bool:
        """Whether this mean change breaks a relation, so that no training rows tell its size."""
        return self.violation is not None and bool((np.abs(self.violation) > 1).any())

    @property
    def needs_absorbed_errors(self) -> bool:
        """Whether it depends on the absorbed effects other than by their mean, whose error alone is known.

        They were centred with the fit's weights, so a change that weighs them as the fit did has no
        derivative along them.
        """
        if self.absorbed_gradient is None or self.gradient is None:
            return False
        by_intercept = np.abs(self.gradient[0, 0])
        return bool((np.abs(self.absorbed_gradient) > _NEGLIGIBLE_GRADIENT * by_intercept).any())

    @property
    def _optional_sums(self) -> tuple[Array | None, ...]:
        return self.gradient, self.violation, self.absorbed_gradient

    def mean(self) -> Change:
        means = [None if sums is None else sums / self.weight for sums in self._optional_sums]
        return Change(1.0, self.values / self.weight, *means)

    def less(self, other: Change) -> Change:
        """Subtract another mean change from this mean change."""
        pairs = zip(self._optional_sums, other._optional_sums, strict=True)
        differences = [None if first is None else first - second for first, second in pairs]
        return Change(1.0, self.values - other.values, *differences)


class Responses(ABC):
    """A model's answers for some rows, all of which it can predict."""

    def __init__(self, block: Block, design: Design) -> None:
        self.block = block
        self.design = design

    @abstractmethod
    def predict(self, setting: Setting | None) -> Array:
        """Predict the rows under a setting, or as they are. The shape is (1 or classes, rows)."""

    @abstractmethod
    def change(
        self, before: Setting | None, after: Setting, weights: Array, divisors: Array | float = 1.0
    ) -> Change:
        """Sum each row's change in prediction between two settings, over its divisor.

        Rows that either setting leaves undefined do not count.
        """

    @abstractmethod
    def total(self, weights: Array) -> Change:
        """Sum the predictions themselves."""

    def slope(self, column: str, weights: Array) -> Change:
        """Sum the derivatives by a column, as central differences. Rows that have none do not count."""
        down, up = self._nudges(column)
        return self.change(down, up, weights, np.subtract(up.values, down.values))

    def has_level(self, setting: Setting) -> bool:
        """Whether the model was fitted to the level that the setting names, if it names one."""
        levels = levels_of(self.design, setting.name)
        return setting.level is None or levels is None or setting.level in levels

    def _nudges(self, column: str) -> tuple[Setting, Setting]:
        """Return the settings a little below and a little above the column's values."""
        values = self.block[column]
        width = float(np.ptp(self.design.range_of(column) or values)) or 1.0
        step: Array | float = NUDGE * width
        if self._may_bend(column):
            step = steps_within_domain(partial(self._functions_of, column), values, NUDGE * width)
        down = Setting(column, column, values - step, is_nudge=True)
        up = Setting(column, column, values + step, is_nudge=True)
        return down, up

    def _variables_of(self, column: str) -> list[Variable]:
        """List the numeric variables and offsets that move with a column."""
        variables = (*self.design.numeric, *self.design.offsets)
        return [variable for variable in variables if column in variable.columns]

    def _may_bend(self, column: str) -> bool:
        """Whether some function of the column may have an edge to its domain."""
        expressions = [variable.expression for variable in self._variables_of(column)]
        return any(expression and expression[0] != "column" for expression in expressions)

    def _functions_of(self, column: str, rows: Array, values: Array) -> Array:
        """Evaluate the functions of a column with some rows set to these values, as (functions, rows)."""
        variables = self._variables_of(column)
        columns = list(dict.fromkeys(name for variable in variables for name in variable.columns))
        block = self.block.only(columns).take(rows)
        nudged = with_setting(block, Setting(column, column, values), columns)
        return derive(nudged, variables, block).columns([variable.name for variable in variables])


class Probe(ABC):
    """One kind of model, with what is known of its effects before any rows are."""

    covariance: Covariance | None = None
    has_bands = True
    """Whether the covariance serves for the predictions themselves, and not only for their changes."""
    is_exact = False
    """Whether the model is smooth, and cheap enough to be probed on every row."""

    @abstractmethod
    def on(self, block: Block) -> Responses: ...

    def is_constant(self, column: str) -> bool:
        """Whether the column's effect is known to be the same in every row."""
        return False

    def ignores(self, column: str) -> bool:
        """Whether the column is known to have no effect."""
        return False


def reported_predictions(predictions: Array) -> Array:
    """Keep only the event's probability of two classes, and otherwise all the predictions."""
    return predictions[1:] if len(predictions) == 2 else predictions


def with_setting(block: Block, setting: Setting, columns: list[str]) -> Block:
    """Copy these columns of a block, and make the setting in the copy."""
    block = block.only(list(dict.fromkeys(columns)))
    values = block.values
    positions = block.positions
    levels = block.levels
    if setting.name not in positions:
        positions = {setting.name: len(values), **positions}
        values = np.vstack([values, np.empty(len(block))])
    values[positions[setting.name]] = setting.values
    if setting.levels:
        levels = {**levels, setting.name: setting.levels}
    return replace(block, positions=positions, values=values, levels=levels)


def variables_under(setting: Setting | None, block: Block, design: Design) -> Block:
    """Make the setting, and then work out the design's variables."""
    variables = [*design.features, *design.offsets]
    if setting is None:
        return derive(block, variables)
    changed = with_setting(block, setting, design.needed_columns)
    return derive(changed, variables, block if setting.is_nudge else None)
