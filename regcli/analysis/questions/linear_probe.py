"""The responses of a model with coefficients, worked out from only the terms that a column is in."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from regcli.analysis.questions.responses import (
    Change,
    Probe,
    Responses,
    Setting,
    reported_predictions,
    with_setting,
)
from regcli.design.design import Design
from regcli.design.terms import Encoding, Indicators, Term
from regcli.design.variables import derive, with_missing_level
from regcli.models.linear.coefficients import Coefficients
from regcli.numerics.arrays import Array, Batch, or_one
from regcli.numerics.families import GAUSSIAN, Family, linear_predictor
from regcli.numerics.links import Identity, Log
from regcli.tables.block import Block

_MOST_DENSE_LEVELS = 8
_RIGID_RELATION = 1e9
"""A relation of this scale is broken by any change in its term."""


@dataclass(frozen=True)
class _Part:
    """The terms and offsets that one column takes part in."""

    design: Design
    positions: Array
    """Where the columns of its matrix stand among the model's coefficients."""

    @staticmethod
    def of(design: Design, column: str, terms: Sequence[Term]) -> _Part:
        names = dict.fromkeys(name for term in terms for name in term.degrees)
        part = replace(
            design,
            terms=tuple(terms),
            effects=None,
            features=tuple(design.variables[name] for name in names),
            offsets=tuple(offset for offset in design.offsets if column in offset.columns),
        )
        positions = [1 + design.positions[frozenset(factors)] for factors in part.products]
        return _Part(part, np.array(positions, dtype=np.intp))

    def at_level(self, name: str, level: str) -> _Part:
        """Keep only the matrix's columns that are not 0 where a category has this level."""

        def narrowed(encoding: Encoding) -> Encoding:
            if isinstance(encoding, Indicators) and encoding.variable == name:
                return replace(encoding, levels=(level,) if level in encoding.levels else ())
            return encoding

        terms = tuple(Term(tuple(map(narrowed, term.encodings))) for term in self.design.terms)
        design = replace(self.design, terms=terms)
        kept = [self.design.positions[frozenset(factors)] for factors in design.products]
        return _Part(design, self.positions[kept])

    def rows(self, block: Block, compared: Block | None = None) -> Batch:
        is_sparse = len(self.positions) > _MOST_DENSE_LEVELS * self.design.maker.entries_per_row
        return self.design.new_rows(_with_variables(self.design, block, compared), is_sparse)


def _with_variables(design: Design, block: Block, compared: Block | None = None) -> Block:
    block = derive(block, [*design.features, *design.offsets], compared)
    return with_missing_level(block, design.maker.categories) if design.impute else block


def _parts_by_column(design: Design) -> dict[str, _Part]:
    terms_of: dict[str, list[Term]] = defaultdict(list)
    for term in design.terms:
        columns = {column for name in term.degrees for column in design.variables[name].columns}
        for column in columns:
            terms_of[column].append(term)
    return {column: _Part.of(design, column, terms_of[column]) for column in design.needed_columns}


def _relations(design: Design, solution: Coefficients) -> Array | None:
    """Return the linear relations that a change in the terms must keep, as (coefficients, relations)."""
    if not design.effects or solution.values[1:].all():
        return solution.undetermined
    # A term that the absorbed effects account for cannot move alone.
    dropped = 1 + np.flatnonzero(solution.values[1:, 0] == 0)
    relations = np.zeros((len(solution.values), len(dropped)))
    relations[dropped, np.arange(len(dropped))] = _RIGID_RELATION
    return relations


def _family_of_predictions(design: Design, solution: Coefficients, on_link_scale: bool) -> Family:
    """Choose the family whose link leads from the linear predictors to the scale that is asked about."""
    if on_link_scale:
        return GAUSSIAN
    if design.log_target:
        return replace(solution.family, link=Log())
    return solution.family


class LinearProbe(Probe):
    """A model with coefficients, in which a column moves only the terms that hold it."""

    is_exact = True

    def __init__(self, design: Design, solution: Coefficients, on_link_scale: bool = False) -> None:
        self.design = design
        self.solution = solution
        self.family = _family_of_predictions(design, solution, on_link_scale)
        self.is_line = isinstance(self.family.link, Identity)
        self.covariance = solution.covariance
        self.has_bands = not design.effects
        self.relations = _relations(design, solution)
        self.parts = _parts_by_column(design)

    def on(self, block: Block) -> Responses:
        return _LinearResponses(block, self)

    def is_constant(self, column: str) -> bool:
        part = self.parts[column].design
        is_untransformed = all(variable.name == column for variable in part.numeric)
        is_straight = is_untransformed and part.degree == 1 and not part.has_splines
        stands_alone = len(part.features) == 1 and not part.offsets
        return self.is_line and is_straight and stands_alone

    def ignores(self, column: str) -> bool:
        part = self.parts[column]
        return not part.design.offsets and not self.solution.values[part.positions].any()


@dataclass(frozen=True)
class _Contribution:
    """One column's part of the model under some setting."""

    x: Array
    """The part's matrix, as (rows, columns)."""
    positions: Array
    """Where those columns stand among the model's coefficients."""
    eta: Array
    """What the part adds to the linear predictors, as (outputs, rows)."""


class _LinearResponses(Responses):
    def __init__(self, block: Block, probe: LinearProbe) -> None:
        design = probe.design
        super().__init__(block, design)
        self._probe = probe
        self._rows = design.new_rows(_with_variables(design, block), design.is_mostly_levels)
        self._eta = linear_predictor(self._rows, probe.solution.values)
        self._cached_column = ""
        self._cached_baselines: dict[str | None, _Contribution] = {}

    def _contribution(self, column: str, setting: Setting | None) -> _Contribution:
        part = self._probe.parts[column]
        if setting is None:
            rows = part.rows(self.block.only(part.design.needed_columns))
        else:
            if setting.level is not None:
                is_coded = setting.name not in part.design.variables or setting.levels is None
                part = part.at_level(f"C({column})" if is_coded else setting.name, setting.level)
            changed = with_setting(self.block, setting, part.design.needed_columns)
            rows = part.rows(changed, self.block if setting.is_nudge else None)
        eta = self._probe.solution.values[part.positions].T @ rows.x.T
        if rows.offset is not None:
            eta = eta + rows.offset
        return _Contribution(rows.x, part.positions, eta)

    def _baseline(self, column: str, setting: Setting | None = None) -> _Contribution:
        """Return the contribution that a change starts from.

        It is cached, since one column's many changes start from the same rows or from the same level.
        """
        if setting and setting.level is None:
            return self._contribution(column, setting)
        if column != self._cached_column:
            self._cached_column = column
            self._cached_baselines = {}
        key = f"{setting.name}={setting.level}" if setting else None
        if key not in self._cached_baselines:
            self._cached_baselines[key] = self._contribution(column, setting)
        return self._cached_baselines[key]

    def predict(self, setting: Setting | None) -> Array:
        eta = self._eta
        if setting is not None:
            shift = self._contribution(setting.column, setting).eta - self._baseline(setting.column).eta
            eta = eta + shift
        return np.atleast_2d(self._probe.family.predict(eta))

    def total(self, weights: Array) -> Change:
        sums = reported_predictions(self.predict(None)) @ weights
        if not self._probe.covariance:
            return Change(weights.sum(), sums)
        gradient = self._by_coefficient(self._by_eta(self._eta, weights))
        return Change(weights.sum(), sums, gradient.reshape(len(sums), -1))

    def change(
        self, before: Setting | None, after: Setting, weights: Array, divisors: Array | float = 1.0
    ) -> Change:
        probe = self._probe
        old = self._baseline(after.column, before)
        new = self._contribution(after.column, after)
        is_defined = np.isfinite(old.eta[0] + new.eta[0] + divisors)
        if not is_defined.all():
            return _LinearResponses(self.block.take(is_defined), probe).change(
                before.for_rows(is_defined) if before else None,
                after.for_rows(is_defined),
                weights[is_defined],
                np.broadcast_to(divisors, len(is_defined))[is_defined],
            )

        factors = weights / divisors
        if probe.is_line:  # the other terms cancel, and would only cost digits
            other_terms = np.zeros_like(self._eta)
            differences = new.eta - old.eta
        else:
            other_terms = self._eta - self._baseline(after.column).eta
            new_predictions = probe.family.predict(other_terms + new.eta)
            old_predictions = probe.family.predict(other_terms + old.eta)
            differences = reported_predictions(np.atleast_2d(new_predictions - old_predictions))

        gradient = None
        absorbed_gradient = None
        if probe.covariance:
            old_slopes = self._by_eta(other_terms + old.eta, factors)
            new_slopes = self._by_eta(other_terms + new.eta, factors)
            slope_changes = new_slopes - old_slopes
            # The other terms have the same values under both settings; this column's terms do not.
            gradient = self._by_coefficient(slope_changes)
            gradient[:, probe.parts[after.column].positions] = 0
            gradient[:, new.positions] += new_slopes @ new.x
            gradient[:, old.positions] -= old_slopes @ old.x
            gradient = gradient.reshape(len(differences), -1)
            if self.design.effects and not probe.is_line:  # they cancel from the changes in a line
                absorbed_gradient = self._absorbed_values @ slope_changes[0]
        violation = self._violation(old, new, after, factors)
        return Change(weights.sum(), differences @ factors, gradient, violation, absorbed_gradient)

    def _violation(
        self, old: _Contribution, new: _Contribution, after: Setting, factors: Array
    ) -> Array | None:
        """Sum the change in each relation among the terms. A slope counts over its column's whole range."""
        relations = self._probe.relations
        if relations is None:
            return None
        if after.is_nudge:
            width = np.ptp(self.design.range_of(after.column) or (0, 1)) or 1
            factors = factors * width
        new_sums = factors @ new.x @ relations[new.positions]
        old_sums = factors @ old.x @ relations[old.positions]
        return np.asarray(new_sums - old_sums)

    @cached_property
    def _absorbed_values(self) -> Array:
        """Each row's absorbed effects, as (effects, rows), with each effect's largest scaled to 1."""
        effects = self.design.effects or ()
        return np.array([effect.of(self.block) / or_one(np.abs(effect.values).max()) for effect in effects])

    def _by_eta(self, eta: Array, factors: Array) -> Array:
        """Differentiate each row's predictions by its linear predictors, and multiply by its factor.

        The shape is (predictions × outputs, rows).
        """
        slopes = reported_predictions(self._probe.family.prediction_slopes(eta))
        return np.asarray(slopes.reshape(len(slopes) * len(eta), -1) * factors)

    def _by_coefficient(self, by_eta: Array) -> Array:
        """Apply the chain rule and sum over the rows, giving (predictions × outputs, coefficients)."""
        if not by_eta.any():
            return np.zeros((len(by_eta), len(self._probe.solution.values)))
        return np.column_stack([by_eta.sum(axis=1), by_eta @ self._rows.x])
