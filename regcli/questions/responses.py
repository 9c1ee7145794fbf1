"""How a model's predictions for some rows respond when one of their columns is changed."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from regcli.compute.arrays import Array
from regcli.compute.parallel import Mergeable
from regcli.curves.fitted import FittedCurve
from regcli.design.design import Design
from regcli.estimation.solution import Covariance
from regcli.model.groups import GroupedPredictor
from regcli.reading.block import Block, Levels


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


@dataclass
class Change(Mergeable):
    """Weighted sums, over rows, of the change in their predictions. Of two classes, only the event's."""

    weight: float
    values: Array
    gradient: Array | None = None
    """By the model's parameters, as (predictions, parameters)."""
    strain: Array | None = None
    """On each relation among the terms that the training rows all obeyed. Past ±1, it is broken."""

    def mean(self) -> Change:
        parts = (part if part is None else part / self.weight for part in (self.gradient, self.strain))
        return Change(1.0, self.values / self.weight, *parts)

    def less(self, other: Change) -> Change:
        """Of two means."""
        pairs = zip((self.gradient, self.strain), (other.gradient, other.strain), strict=True)
        return Change(1.0, self.values - other.values, *(a if a is None else a - b for a, b in pairs))


class Responses(ABC):
    """Bound to rows that the model can predict."""

    def __init__(self, block: Block) -> None:
        self.block = block

    @abstractmethod
    def predict(self, setting: Setting | None) -> Array:
        """As (1 or classes, rows). None leaves the rows as they are."""

    @abstractmethod
    def change(self, before: Setting | None, after: Setting, weights: Array, per: Any = 1.0) -> Change:
        """Each row's change is divided by `per`. Rows that either setting leaves undefined do not count."""

    @abstractmethod
    def total(self, weights: Array) -> Change:
        """The predictions themselves."""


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


class Probe(ABC):
    """What is known of a model before any rows are."""

    covariance: Covariance | None = None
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

    predictor: GroupedPredictor

    def on(self, block: Block) -> Responses:
        return _Repredicted(block, self.predictor)


class _Repredicted(Responses):
    def __init__(self, block: Block, predictor: GroupedPredictor) -> None:
        super().__init__(block)
        self._predictor, self._base = predictor, predictor.predict(block).values
        self._columns = [column.name for column in predictor.columns()]

    def predict(self, setting: Setting | None) -> Array:
        if setting is None:
            return self._base
        return self._predictor.predict(with_setting(self.block, setting, self._columns)).values

    def change(self, before: Setting | None, after: Setting, weights: Array, per: Any = 1.0) -> Change:
        steps = shown(self.predict(after) - self.predict(before)) / per
        defined = np.isfinite(steps).all(axis=0)
        return Change(weights @ defined, steps[:, defined] @ weights[defined])

    def total(self, weights: Array) -> Change:
        return Change(weights.sum(), shown(self._base) @ weights)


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
        super().__init__(block)
        self._design, self._curve = probe.design, probe.curve

    def _traced(self, setting: Setting | None) -> Array:
        """Each row's prediction, and then its derivatives by the parameters."""
        design, curve = self._design, self._curve
        rows = design.new_rows(
            with_setting(self.block, setting, design.needed_columns) if setting else self.block
        )
        values, gradient = curve.predict(rows), curve.gradient(rows).T
        return (
            np.vstack([np.ones(len(rows)), gradient]) * np.exp(values)
            if design.log_target
            else np.vstack([values, gradient])
        )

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
