"""How a model's predictions for some rows respond when one of their columns is changed."""

from abc import ABC, abstractmethod
from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from regcli.compute.arrays import Array, Batch
from regcli.compute.parallel import Mergeable
from regcli.curves.fitted import FittedCurve
from regcli.design.design import Design
from regcli.design.terms import Encoding, Indicators, Term
from regcli.design.variables import derive, with_missing_level
from regcli.estimation.solution import Covariance
from regcli.linear.coefficients import Coefficients
from regcli.model.groups import GroupedPredictor
from regcli.reading.block import Block, Levels
from regcli.stats.families import GAUSSIAN, Family, linear_predictor
from regcli.stats.links import Identity, Log

_MOST_DENSE_LEVELS = 8
_UNBENDING = 1e9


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

    def mean(self) -> "Change":
        parts = (part if part is None else part / self.weight for part in (self.gradient, self.strain))
        return Change(1.0, self.values / self.weight, *parts)

    def less(self, other: "Change") -> "Change":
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


def _shown(predictions: Array) -> Array:
    return predictions[1:] if len(predictions) == 2 else predictions


def _set(block: Block, setting: Setting, columns: list[str]) -> Block:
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
        return self._predictor.predict(_set(self.block, setting, self._columns)).values

    def change(self, before: Setting | None, after: Setting, weights: Array, per: Any = 1.0) -> Change:
        steps = _shown(self.predict(after) - self.predict(before)) / per
        defined = np.isfinite(steps).all(axis=0)
        return Change(weights @ defined, steps[:, defined] @ weights[defined])

    def total(self, weights: Array) -> Change:
        return Change(weights.sum(), _shown(self._base) @ weights)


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
        rows = design.new_rows(_set(self.block, setting, design.needed_columns) if setting else self.block)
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


class _Part(NamedTuple):
    """The terms and offsets that a column takes part in."""

    design: Design
    places: Array
    """Of its matrix's columns among the coefficients."""

    def at_level(self, name: str, level: str) -> "_Part":
        """Only the columns that are not 0 where a category has this level."""

        def narrowed(encoding: Encoding) -> Encoding:
            if isinstance(encoding, Indicators) and encoding.variable == name:
                return replace(encoding, levels=(level,) if level in encoding.levels else ())
            return encoding

        own = replace(
            self.design, terms=tuple(Term(tuple(map(narrowed, t.encodings))) for t in self.design.terms)
        )
        positions = [self.design.positions[frozenset(factors)] for factors in own.products]
        return _Part(own, self.places[positions])

    def rows(self, block: Block, compared: Block | None = None) -> Batch:
        is_sparse = len(self.places) > _MOST_DENSE_LEVELS * self.design.maker.entries_per_row
        return self.design.new_rows(_ready(self.design, block, compared), is_sparse)


def _ready(design: Design, block: Block, compared: Block | None = None) -> Block:
    block = derive(block, [*design.features, *design.offsets], compared)
    return with_missing_level(block, design.maker.categories) if design.impute else block


class LinearProbe(Probe):
    """A model with coefficients, in which a column moves only its own terms."""

    is_exact = True

    def __init__(self, design: Design, solution: Coefficients, on_link_scale: bool = False) -> None:
        self.design, self.solution, self.covariance = design, solution, solution.covariance
        self.family: Family = replace(solution.family, link=Log()) if design.log_target else solution.family
        self.family = GAUSSIAN if on_link_scale else self.family
        self.is_line = isinstance(self.family.link, Identity)
        terms: dict[str, dict[Term, None]] = defaultdict(dict)
        for term in design.terms:
            for column in (column for name in term.degrees for column in design.variables[name].columns):
                terms[column][term] = None
        self.relations = solution.undetermined
        if design.effects and not solution.values[1:].all():  # a column that they absorb cannot move alone
            dropped = 1 + np.flatnonzero(solution.values[1:, 0] == 0)
            self.relations = _UNBENDING * np.equal.outer(np.arange(len(solution.values)), dropped)
        self.parts = {}
        for column in design.needed_columns:
            names = dict.fromkeys(name for term in terms[column] for name in term.degrees)
            own = replace(
                design,
                terms=tuple(terms[column]),
                effects=None,
                features=tuple(design.variables[name] for name in names),
                offsets=tuple(offset for offset in design.offsets if column in offset.columns),
            )
            self.parts[column] = _Part(
                own, np.array([1 + design.positions[frozenset(p)] for p in own.products], dtype=np.intp)
            )

    def on(self, block: Block) -> Responses:
        return _TermResponses(block, self)

    def is_constant(self, column: str) -> bool:
        own = self.parts[column].design
        is_straight = (
            all(variable.name == column for variable in own.numeric)
            and own.degree == 1
            and not own.has_splines
        )
        return self.is_line and len(own.features) == 1 and is_straight and not own.offsets

    def ignores(self, column: str) -> bool:
        part = self.parts[column]
        return not part.design.offsets and not self.solution.values[part.places].any()


class _Moved(NamedTuple):
    x: Any
    """The columns of a part."""
    places: Array
    eta: Array
    """What they add to the linear predictors."""


class _TermResponses(Responses):
    def __init__(self, block: Block, probe: LinearProbe) -> None:
        super().__init__(block)
        self._probe, design = probe, probe.design
        self._rows = design.new_rows(_ready(design, block), design.is_mostly_levels)
        self._eta = linear_predictor(self._rows, probe.solution.values)
        self._column, self._bases = "", dict[str | None, _Moved]()

    def _moved(self, column: str, setting: Setting | None) -> _Moved:
        part = self._probe.parts[column]
        if setting is None:
            rows = part.rows(self.block.only(part.design.needed_columns))
        else:
            if setting.level is not None:
                is_coded = setting.name not in part.design.variables or setting.levels is None
                part = part.at_level(f"C({column})" if is_coded else setting.name, setting.level)
            changed = _set(self.block, setting, part.design.needed_columns)
            rows = part.rows(changed, self.block if setting.is_nudge else None)
        eta = self._probe.solution.values[part.places].T @ rows.x.T
        return _Moved(rows.x, part.places, eta if rows.offset is None else eta + rows.offset)

    def _base(self, column: str, setting: Setting | None = None) -> _Moved:
        """One column's many changes start from the same rows, or from the same level."""
        if setting and setting.level is None:
            return self._moved(column, setting)
        if column != self._column:
            self._column, self._bases = column, {}
        key = setting and f"{setting.name}={setting.level}"
        if key not in self._bases:
            self._bases[key] = self._moved(column, setting)
        return self._bases[key]

    def predict(self, setting: Setting | None) -> Array:
        eta = self._eta
        if setting is not None:
            eta = eta + (self._moved(setting.column, setting).eta - self._base(setting.column).eta)
        return np.atleast_2d(self._probe.family.predict(eta))

    def change(self, before: Setting | None, after: Setting, weights: Array, per: Any = 1.0) -> Change:
        probe, column = self._probe, after.column
        old, new = self._base(column, before), self._moved(column, after)
        defined = np.isfinite(old.eta[0] + new.eta[0] + per)
        if not defined.all():
            own = _TermResponses(self.block.take(defined), probe)
            first, second = (
                setting and setting._replace(values=np.broadcast_to(setting.values, len(defined))[defined])
                for setting in (before, after)
            )
            assert second is not None
            return own.change(first, second, weights[defined], np.broadcast_to(per, len(defined))[defined])
        factors, relations = weights / per, probe.relations
        if probe.is_line:  # the other terms cancel, and would only cost digits
            rest, steps = np.zeros_like(self._eta), new.eta - old.eta
        else:
            rest = self._eta - self._base(column).eta
            steps = _shown(
                np.atleast_2d(probe.family.predict(rest + new.eta) - probe.family.predict(rest + old.eta))
            )
        found = Change(weights.sum(), steps @ factors)
        if probe.covariance:
            pulls = [self._pulls(rest + moved.eta, factors) for moved in (old, new)]
            gradient = self._by_coefficient(pulls[1] - pulls[0])
            gradient[:, probe.parts[column].places] = 0
            gradient[:, new.places] += pulls[1] @ new.x
            gradient[:, old.places] -= pulls[0] @ old.x
            found.gradient = gradient.reshape(len(steps), -1)
        if relations is not None:
            reach = factors * (np.ptp(self._probe.design.range_of(column) or (0, 1)) if after.is_nudge else 1)
            found.strain = reach @ new.x @ relations[new.places] - reach @ old.x @ relations[old.places]
        return found

    def _pulls(self, eta: Array, factors: Array) -> Array:
        """Each row's weighted derivatives by its linear predictors, as (predictions × outputs, rows)."""
        slopes = _shown(self._probe.family.prediction_slopes(eta))
        return np.asarray(slopes.reshape(len(slopes) * len(eta), -1) * factors)

    def _by_coefficient(self, pulls: Array) -> Array:
        if not pulls.any():
            return np.zeros((len(pulls), len(self._probe.solution.values)))
        return np.column_stack([pulls.sum(axis=1), pulls @ self._rows.x])

    def total(self, weights: Array) -> Change:
        found = Change(weights.sum(), _shown(self.predict(None)) @ weights)
        if self._probe.covariance:
            found.gradient = self._by_coefficient(self._pulls(self._eta, weights)).reshape(
                len(found.values), -1
            )
        return found


def probe_of(predictor: GroupedPredictor) -> Probe:
    first = predictor.first
    if predictor.by is None and isinstance(first.solution, Coefficients):
        return LinearProbe(first.design, first.solution)
    if predictor.by is None and isinstance(first.solution, FittedCurve):
        return CurveProbe(first.design, first.solution)
    return BlackBox(predictor)
