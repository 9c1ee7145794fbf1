"""How a model's predictions for some rows respond when one of their columns is changed."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from regcli.analysis.questions.made_up import levels_of
from regcli.analysis.questions.slopes import NUDGE, steps_within_domain, widening
from regcli.design.design import Design
from regcli.design.variables import Variable, derive
from regcli.fitted.predictor import Predictor
from regcli.models.covariance import Covariance
from regcli.models.curve.fitted import FittedCurve
from regcli.numerics.arrays import Array
from regcli.numerics.parallel import Mergeable
from regcli.tables.block import Block, Levels

_NO_TILT = 1e-6
"""Of the derivative by the intercept."""


class Setting(NamedTuple):
    """New values for a column, or for a variable that is made of it."""

    column: str
    name: str
    values: Array | float
    levels: Levels | None = None
    level: str | None = None
    """The one that every row is set to, if any."""
    is_nudge: bool = False
    """Whether it is for a slope, and so leaves comparisons as they were."""

    def of(self, rows: Array) -> Setting:
        """For only these rows."""
        return self._replace(values=self.values[rows]) if isinstance(self.values, np.ndarray) else self


@dataclass
class Change(Mergeable):
    """Weighted sums, over rows, of the change in their predictions. Of two classes, only the event's."""

    weight: float
    values: Array
    gradient: Array | None = None
    """By the model's parameters, as (predictions, parameters)."""
    strain: Array | None = None
    """On each relation among the terms that the training rows all obeyed. Past ±1, it is broken."""
    tilt: Array | None = None
    """Its derivative along the absorbed effects' own values, which are scaled to a largest of 1."""

    @property
    def is_undetermined(self) -> bool:
        """Whether this mean change breaks a relation."""
        return self.strain is not None and bool((np.abs(self.strain) > 1).any())

    @property
    def needs_absorbed_errors(self) -> bool:
        """Whether it depends on the absorbed effects other than by their mean, whose error alone is known.

        They were centred with the fit's own weights, so a change that weighs them as the fit did has no tilt.
        """
        if self.tilt is None or self.gradient is None:
            return False
        return bool((np.abs(self.tilt) > _NO_TILT * np.abs(self.gradient[0, 0])).any())

    @property
    def _extras(self) -> tuple[Array | None, ...]:
        return self.gradient, self.strain, self.tilt

    def mean(self) -> Change:
        parts = (part if part is None else part / self.weight for part in self._extras)
        return Change(1.0, self.values / self.weight, *parts)

    def less(self, other: Change) -> Change:
        """Of two means."""
        pairs = zip(self._extras, other._extras, strict=True)
        return Change(1.0, self.values - other.values, *(a if a is None else a - b for a, b in pairs))


class Responses(ABC):
    """Bound to rows that the model can predict."""

    def __init__(self, block: Block, design: Design) -> None:
        self.block = block
        self.design = design

    @abstractmethod
    def predict(self, setting: Setting | None) -> Array:
        """As (1 or classes, rows). None leaves the rows as they are."""

    @abstractmethod
    def change(self, before: Setting | None, after: Setting, weights: Array, per: Any = 1.0) -> Change:
        """Each row's change is divided by `per`. Rows that either setting leaves undefined do not count."""

    @abstractmethod
    def total(self, weights: Array) -> Change:
        """The predictions themselves."""

    def slope(self, column: str, weights: Array) -> Change:
        """The derivatives by a column. Rows that have none do not count."""
        down, up = self._nudges(column)
        return self.change(down, up, weights, np.subtract(up.values, down.values))

    def has_level(self, setting: Setting) -> bool:
        """Whether the model was fitted to the level that the setting names, if it names one."""
        levels = levels_of(self.design, setting.name)
        return setting.level is None or levels is None or setting.level in levels

    def _nudges(self, column: str) -> tuple[Setting, Setting]:
        values = self.block[column]
        step: Any = NUDGE * (float(np.ptp(self.design.range_of(column) or values)) or 1.0)
        if self._may_bend(column):
            step = steps_within_domain(partial(self._functions_of, column), values, step)
        down, up = (Setting(column, column, values + way * step, is_nudge=True) for way in (-1, 1))
        return down, up

    def _variables_of(self, column: str) -> list[Variable]:
        """The numbers that move with a column."""
        return [v for v in (*self.design.numeric, *self.design.offsets) if column in v.columns]

    def _may_bend(self, column: str) -> bool:
        """Whether some function of the column may have an edge to its domain."""
        return any(v.expression and v.expression[0] != "column" for v in self._variables_of(column))

    def _functions_of(self, column: str, rows: Array, values: Array) -> Array:
        """Those that may bend, as (functions, rows), when some rows are nudged to these values."""
        variables = self._variables_of(column)
        columns = [*dict.fromkeys(name for variable in variables for name in variable.columns)]
        block = self.block.only(columns).take(rows)
        nudged = with_setting(block, Setting(column, column, values), columns)
        return derive(nudged, variables, block).columns([variable.name for variable in variables])


def shown(predictions: Array) -> Array:
    return predictions[1:] if len(predictions) == 2 else predictions


def with_setting(block: Block, setting: Setting, columns: list[str]) -> Block:
    """These columns alone, with the setting made."""
    block = block.only([*dict.fromkeys(columns)])
    values, positions = block.values, {setting.name: len(block.values), **block.positions}
    if setting.name not in block.positions:
        values = np.vstack([values, np.empty(len(block))])
    values[positions[setting.name]] = setting.values
    levels = {**block.levels, **({setting.name: setting.levels} if setting.levels else {})}
    return replace(block, positions=positions, values=values, levels=levels)


def _derived(block: Block, design: Design, setting: Setting | None) -> Block:
    """With the setting made, and then the design's variables worked out."""
    changed = with_setting(block, setting, design.needed_columns) if setting else block
    compared = block if setting and setting.is_nudge else None
    return derive(changed, [*design.features, *design.offsets], compared)


class Probe(ABC):
    """What is known of a model before any rows are."""

    covariance: Covariance | None = None
    has_bands = True
    """Whether the covariance serves for the predictions themselves, and not only for their changes."""
    is_exact = False
    """Whether it is smooth, and cheap enough to be probed on every row."""

    @abstractmethod
    def on(self, block: Block) -> Responses: ...

    def is_constant(self, column: str) -> bool:
        """Whether the column's effect is the same in every row."""
        return False

    def ignores(self, column: str) -> bool:
        return False


@dataclass
class BlackBox(Probe):
    """Any model, by predicting again."""

    predictor: Predictor

    def on(self, block: Block) -> Responses:
        return _Repredicted(block, self.predictor)


class _Repredicted(Responses):
    def __init__(self, block: Block, predictor: Predictor) -> None:
        super().__init__(block, predictor.design)
        self._predictor = predictor

    @cached_property
    def _base(self) -> Array:
        return self._predictor.predict(self.block).values

    def predict(self, setting: Setting | None) -> Array:
        if setting is None:
            return self._base
        return self._predictor.predict(_derived(self.block, self.design, setting)).values

    def change(self, before: Setting | None, after: Setting, weights: Array, per: Any = 1.0) -> Change:
        return self._summed((self.predict(after) - self.predict(before)) / per, weights)

    def slope(self, column: str, weights: Array) -> Change:
        """The model may move in steps, so the nudge is widened.

        That is done to its variables, along their tangents: log(x) can move far where x itself cannot.
        """
        variables = self._variables_of(column)
        down, up = self._nudges(column)
        below, above = (_derived(self.block, self.design, setting) for setting in (down, up))
        places = [below.positions[variable.name] for variable in variables]
        centres = (above.values[places] + below.values[places]) / 2
        half_moves = (above.values[places] - below.values[places]) / 2
        deviations = [_deviation(v, values, weights) for v, values in zip(variables, centres, strict=True)]
        factors = widening(half_moves, np.array(deviations))
        below.values[places] = centres - factors * half_moves
        above.values[places] = centres + factors * half_moves
        rises = self._predictor.predict(above).values - self._predictor.predict(below).values
        return self._summed(rises / (factors * np.subtract(up.values, down.values)), weights)

    def total(self, weights: Array) -> Change:
        return self._summed(self._base, weights)

    def _summed(self, values: Array, weights: Array) -> Change:
        defined = np.isfinite(values).all(axis=0)
        return Change(weights @ defined, shown(values)[:, defined] @ weights[defined])


def _deviation(variable: Variable, values: Array, weights: Array) -> float:
    """The SD of a variable in these rows; or, if it does not vary in them, a guess from its range."""
    known = ~np.isnan(values)
    if not known.any() or not np.ptp(values[known]):
        return (variable.high - variable.low) / 4 or 1.0
    return float(np.sqrt(np.cov(values[known], aweights=weights[known], ddof=0)))


@dataclass
class CurveProbe(Probe):
    design: Design
    curve: FittedCurve

    is_exact = True

    def __post_init__(self) -> None:
        self.covariance = self.curve.covariance

    def on(self, block: Block) -> Responses:
        return _CurveResponses(block, self)


class _CurveResponses(Responses):
    def __init__(self, block: Block, probe: CurveProbe) -> None:
        super().__init__(block, probe.design)
        self._curve = probe.curve

    def _may_bend(self, column: str) -> bool:
        return True

    def _functions_of(self, column: str, rows: Array, values: Array) -> Array:
        nudge = Setting(column, column, values, is_nudge=True)
        block = _derived(self.block.take(rows), self.design, nudge)
        return self._curve.predict(self.design.new_rows(block))[None]

    def _traced(self, setting: Setting | None) -> Array:
        """Each row's prediction, and then its derivatives by the parameters."""
        rows = self.design.new_rows(_derived(self.block, self.design, setting))
        values = self._curve.predict(rows)
        gradient = self._curve.gradient(rows).T
        if self.design.log_target:
            return np.asarray(np.vstack([np.ones(len(rows)), gradient]) * np.exp(values))
        return np.vstack([values, gradient])

    def predict(self, setting: Setting | None) -> Array:
        return self._traced(setting)[:1]

    def change(self, before: Setting | None, after: Setting, weights: Array, per: Any = 1.0) -> Change:
        return self._summed((self._traced(after) - self._traced(before)) / per, weights)

    def total(self, weights: Array) -> Change:
        return self._summed(self._traced(None), weights)

    def _summed(self, traced: Array, weights: Array) -> Change:
        defined = np.isfinite(traced[0])
        sums = traced[:, defined] @ weights[defined]
        return Change(weights @ defined, sums[:1], sums[None, 1:])
