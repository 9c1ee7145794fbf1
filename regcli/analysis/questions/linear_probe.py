"""The responses of a model with coefficients, worked out from only the terms that a column is in."""

from collections import defaultdict
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from regcli.analysis.questions.responses import Change, Probe, Responses, Setting, shown, with_setting
from regcli.design.design import Design
from regcli.design.terms import Encoding, Indicators, Term
from regcli.design.variables import derive, with_missing_level
from regcli.models.linear.coefficients import Coefficients
from regcli.numerics.arrays import Array, Batch, or_one
from regcli.numerics.families import GAUSSIAN, Family, linear_predictor
from regcli.numerics.links import Identity, Log
from regcli.tables.block import Block

_MOST_DENSE_LEVELS = 8
_UNBENDING = 1e9


class _Part(NamedTuple):
    """The terms and offsets that a column takes part in."""

    design: Design
    places: Array
    """Of its matrix's columns among the coefficients."""

    def at_level(self, name: str, level: str) -> _Part:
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
        self.design = design
        self.solution = solution
        self.family: Family = replace(solution.family, link=Log()) if design.log_target else solution.family
        self.family = GAUSSIAN if on_link_scale else self.family
        self.is_line = isinstance(self.family.link, Identity)
        self.covariance = solution.covariance
        self.has_bands = not design.effects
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
        design = probe.design
        super().__init__(block, design)
        self._probe = probe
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
            changed = with_setting(self.block, setting, part.design.needed_columns)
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
            responses = _TermResponses(self.block.take(defined), probe)
            divisors = np.broadcast_to(per, len(defined))[defined]
            return responses.change(
                before and before.of(defined), after.of(defined), weights[defined], divisors
            )
        factors, relations = weights / per, probe.relations
        if probe.is_line:  # the other terms cancel, and would only cost digits
            rest, steps = np.zeros_like(self._eta), new.eta - old.eta
        else:
            rest = self._eta - self._base(column).eta
            steps = shown(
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
            if self.design.effects and not probe.is_line:  # they cancel from the changes in a line
                found.tilt = self._absorbed_values @ (pulls[1] - pulls[0])[0]
        if relations is not None:
            width = np.ptp(probe.design.range_of(column) or (0, 1)) or 1
            reach = factors * width if after.is_nudge else factors
            found.strain = reach @ new.x @ relations[new.places] - reach @ old.x @ relations[old.places]
        return found

    @cached_property
    def _absorbed_values(self) -> Array:
        """As (effects, rows), with each effect's largest scaled to 1."""
        effects = self.design.effects or ()
        return np.array([effect.of(self.block) / or_one(np.abs(effect.values).max()) for effect in effects])

    def _pulls(self, eta: Array, factors: Array) -> Array:
        """Each row's weighted derivatives by its linear predictors, as (predictions × outputs, rows)."""
        slopes = shown(self._probe.family.prediction_slopes(eta))
        return np.asarray(slopes.reshape(len(slopes) * len(eta), -1) * factors)

    def _by_coefficient(self, pulls: Array) -> Array:
        if not pulls.any():
            return np.zeros((len(pulls), len(self._probe.solution.values)))
        return np.column_stack([pulls.sum(axis=1), pulls @ self._rows.x])

    def total(self, weights: Array) -> Change:
        found = Change(weights.sum(), shown(self.predict(None)) @ weights)
        if self._probe.covariance:
            found.gradient = self._by_coefficient(self._pulls(self._eta, weights)).reshape(
                len(found.values), -1
            )
        return found
