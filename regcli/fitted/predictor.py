"""One fitted model applied to raw rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from regcli.core.text import quoted
from regcli.design.design import Design
from regcli.design.effects import AbsorbedEffect, across_networks
from regcli.design.variables import MISSING_LEVEL, Variable, derive, undefined, with_missing_level
from regcli.fitted.tally import Tally, effect_levels_in, levels_in, note
from regcli.models.covariance import Interval
from regcli.models.solution import Solution
from regcli.numerics.arrays import Array, Batch, slices
from regcli.numerics.distributions import conformal_margin, rows_for_conformal
from regcli.tables.block import Block

_CELLS_AT_ONCE = 1 << 19
_FEWEST_ROWS_AT_ONCE = 2048


class Answers(NamedTuple):
    values: Array
    """It has a row of predictions, or one for each class, and then any lower and upper ends. NaN is none."""
    tally: Tally


@dataclass(frozen=True)
class _Trouble:
    """The rows that some variables leave without a prediction, and those that they leave filled in."""

    is_lost: Array | bool = False
    is_filled: Array | bool = False

    def __or__(self, other: _Trouble) -> _Trouble:
        return _Trouble(self.is_lost | other.is_lost, self.is_filled | other.is_filled)


def with_weights(block: Block, design: Design) -> Block:
    """Add the design's weights and frequencies to the block, if their columns were read."""
    variables = [variable for variable in (design.weights, design.frequency) if variable]
    return derive(block, [v for v in variables if set(v.columns) <= block.positions.keys()])


@dataclass(frozen=True, eq=False)
class Predictor:
    design: Design
    solution: Solution
    calibrate: Callable[[], Array | None] = lambda: None

    @cached_property
    def residuals(self) -> Array | None:
        """The sorted sizes of held-out errors give prediction intervals where there is no formula."""
        if self.solution.has_interval("prediction") or self.design.classes:
            return None
        return self.calibrate()

    def interval_problem(self, interval: Interval, level: float) -> str | None:
        """Say why the model cannot give this interval, if it cannot."""
        if self.design.effects:
            return "Absorbed effects have no standard errors, so there are no intervals. Drop --interval."
        if self.solution.has_interval(interval):
            return None
        if interval == "confidence":
            cause = "Confidence intervals need standard errors, and this model has none."
            return f"{cause} {'Drop --interval' if self.design.classes else 'Use --interval prediction'}."
        count = 0 if self.residuals is None else len(self.residuals)
        needed = rows_for_conformal(level)
        if count >= needed:
            return None
        cause = f"A {level:.0%} interval needs {needed:,} held-out rows, and this model has {count:,}."
        return f"{cause} Lower --level."

    def predict(self, block: Block, interval: Interval | None = None, level: float = 0.95) -> Answers:
        design = self.design
        tally = Tally()
        if interval:
            block = with_weights(block, design)
        block = derive(block, [*design.features, *design.offsets])
        is_usable, is_filled = self._inspect(block, tally)
        if design.impute:
            block = with_missing_level(block, design.maker.categories)

        values = np.full((answers_per_row(design.classes, interval), len(block)), np.nan)
        usable_rows = block if is_usable.all() else block.take(is_usable)
        runs = slices(len(usable_rows), max(_FEWEST_ROWS_AT_ONCE, _CELLS_AT_ONCE // len(design.names)))
        if parts := [self._apply(usable_rows.take(run), interval, level) for run in runs]:
            chosen = slice(None) if usable_rows is block else is_usable  # a mask is far slower
            values[:, chosen] = np.hstack([predictions for predictions, _ in parts])
            lacked_terms = np.concatenate([terms for _, terms in parts])
            tally.undetermined = {design.names[term]: 1 for term in np.unique(lacked_terms[lacked_terms > 0])}
            is_usable[chosen] = lacked_terms == 0

        is_finite = np.isfinite(values[0])
        tally.overflow = int(np.count_nonzero(is_usable & ~is_finite))
        is_usable &= is_finite
        np.copyto(values, np.nan, where=~is_usable)
        tally.filled = int(np.count_nonzero(is_filled & is_usable))
        if interval:
            self._withhold_intervals(values, block, is_filled, interval, level, tally)
        return Answers(values, tally)

    def usable(self, block: Block) -> tuple[Array, Tally]:
        """Tell which rows have all that a prediction needs, at less cost than making it."""
        tally = Tally()
        block = derive(block, [*self.design.features, *self.design.offsets])
        is_usable, is_filled = self._inspect(block, tally)
        tally.filled = int(np.count_nonzero(is_filled & is_usable))
        return is_usable, tally

    def _inspect(self, block: Block, tally: Tally) -> tuple[Array, Array]:
        """Tell which rows can be predicted, and which only by filling something in. Tally the causes."""
        design = self.design
        ordinary = self._within_training_range(block)
        trouble = _Trouble()
        for variable in (*design.features, *design.offsets):
            if variable.levels is not None:
                trouble |= self._unknown_levels(block, variable, tally)
            elif variable.name not in ordinary:
                trouble |= _gaps_in(block, variable, tally)
        if design.effects:
            trouble |= self._unknown_effects(block, design.effects, tally)

        no_row = np.zeros(len(block), dtype=bool)
        is_usable = ~(no_row | trouble.is_lost)
        if len(ordinary) < len(design.numeric):
            tally.outside = int(np.count_nonzero(self._is_outside(block, ordinary, tally) & is_usable))
        return is_usable, no_row | trouble.is_filled

    def _is_outside(self, block: Block, ordinary: set[str], tally: Tally) -> Array:
        """Tell which rows have a number beyond its training range, and tally them by variable."""
        is_outside = np.zeros(len(block), dtype=bool)
        for variable, low, high in zip(self.design.numeric, *self._training_ranges(block), strict=True):
            if variable.name not in ordinary:
                is_beyond = (block[variable.name] < low) | (block[variable.name] > high)
                is_outside |= is_beyond
                note(tally.beyond, variable.name, is_beyond)
        return is_outside

    def _training_ranges(self, block: Block) -> tuple[Array, Array]:
        """Give the least and the greatest of each numeric variable, for all the rows or for each."""
        lows = np.array([variable.low for variable in self.design.numeric])
        highs = np.array([variable.high for variable in self.design.numeric])
        return lows, highs

    def _within_training_range(self, block: Block) -> set[str]:
        """Name the numbers that need no look at each row. A gap fails both comparisons."""
        lows = block.values.min(axis=1, initial=np.inf)
        highs = block.values.max(axis=1, initial=-np.inf)
        names = set()
        for variable in self.design.numeric:
            position = block.positions[variable.name]
            if variable.low <= lows[position] and highs[position] <= variable.high:
                names.add(variable.name)
        return names

    def _unknown_levels(self, block: Block, variable: Variable, tally: Tally) -> _Trouble:
        """Find the rows in which a category has a gap, or a level that training never saw."""
        name = variable.name
        levels = variable.levels or ()
        is_gap = np.isnan(block[name])
        is_undefined = undefined(block, variable) if variable.expression else np.zeros_like(is_gap)
        note(tally.undefined, name, is_undefined)
        is_unknown = (block.codes(name, levels) < 0) & ~is_undefined
        if self.design.impute and MISSING_LEVEL in levels:
            is_unknown &= ~is_gap
        if not self.design.accepts_new_levels:
            tally.note_unknown_levels(block, name, is_unknown)
            return _Trouble(is_lost=is_unknown | is_undefined)
        if is_unknown.any():
            tally.fills[name] = levels_in(block, name, is_unknown)
            if is_gap[is_unknown].any():
                tally.fills[name][MISSING_LEVEL] = 1
        return _Trouble(is_lost=is_undefined, is_filled=is_unknown)

    def _unknown_effects(self, block: Block, effects: Sequence[AbsorbedEffect], tally: Tally) -> _Trouble:
        """Find the rows whose absorbed levels are unknown, or are not linked by any training rows."""
        positions = [effect.positions(block) for effect in effects]
        is_unlinked = np.zeros(len(block), dtype=bool)
        for pair, rows in across_networks(effects, positions).items():
            note(tally.unsolved, f"no chain of training rows links their {pair}", rows)
            is_unlinked |= rows
        for effect, level_positions in zip(effects, positions, strict=True):
            self._note_unknown_effect(block, effect, level_positions < 0, tally)
        is_unknown = np.min(positions, axis=0) < 0
        if self.design.accepts_new_levels:
            return _Trouble(is_lost=is_unlinked, is_filled=is_unknown)
        return _Trouble(is_lost=is_unlinked | is_unknown)

    def _note_unknown_effect(
        self, block: Block, effect: AbsorbedEffect, is_unknown: Array, tally: Tally
    ) -> None:
        is_gap = np.isnan(block.columns([variable.name for variable in effect.variables])).any(axis=0)
        levels = effect_levels_in(block, effect, is_unknown & ~is_gap)
        if not self.design.accepts_new_levels:
            note(tally.gaps, effect.label, is_gap)
            if levels:
                tally.without_effect[effect.label] = levels
        elif is_unknown.any():
            if is_gap.any():
                levels[MISSING_LEVEL] = 1
            tally.fills[effect.label] = levels

    def _apply(self, block: Block, interval: Interval | None, level: float) -> tuple[Array, Array]:
        """Give the predictions with any intervals, and any dropped term that each would need."""
        rows = self._new_rows(block)
        values = np.atleast_2d(self._predictions(rows))
        if interval:
            values = np.vstack([values, self._ends(rows, values[0], self._noise(block), interval, level)])
        if self.design.log_target:
            values = np.exp(values)
        return values, self.solution.lacking_terms(rows)

    def _new_rows(self, block: Block) -> Batch:
        return self.design.new_rows(block)

    def _predictions(self, rows: Batch) -> Array:
        return self.solution.predict(rows)

    def _noise(self, block: Block) -> Array:
        """Give each row's error SD against that of a row of weight 1, or NaN if its weight is not known."""
        weights = self.design.precisions(block)
        if weights is None:
            return np.full(len(block), np.nan if self.design.weights else 1.0)
        return np.asarray(np.where(weights > 0, weights, np.nan) ** -0.5)

    def _ends(self, rows: Batch, centre: Array, noise: Array, interval: Interval, level: float) -> Array:
        if self.solution.has_interval(interval):
            return self.solution.interval(rows, interval, level, noise)
        if self.interval_problem(interval, level) or self.residuals is None:
            return np.full((2, len(rows)), np.nan)
        margin = conformal_margin(self.residuals, level) * self.solution.error_scale(centre) * noise
        return np.asarray(np.clip([centre - margin, centre + margin], *self.solution.bounds))

    def _withhold_intervals(
        self, values: Array, block: Block, is_filled: Array, interval: Interval, level: float, tally: Tally
    ) -> None:
        """Empty the intervals that would be too narrow, and tally all that are empty by their first cause."""
        causes = {}
        if self.design.weights and interval == "prediction":
            lacks_weight = np.isnan(self._noise(block))
            causes[f"it needs a weight above 0 in {quoted(self.design.weights.name)}"] = lacks_weight
        if self.solution.has_interval(interval):  # only held-out errors allow for what a gap leaves unknown
            causes["a filled cell would make it too narrow"] = is_filled
        last_cause = self.interval_problem(interval, level) or "the estimate has no standard error"
        causes[last_cause] = np.isnan(values[-1])
        is_untallied = ~np.isnan(values[0])
        for cause, rows in causes.items():
            note(tally.no_interval, cause, rows & is_untallied)
            values[-2:, rows] = np.nan
            is_untallied &= ~rows


def answers_per_row(classes: Sequence[str], interval: Interval | None) -> int:
    predictions = len(classes) or 1
    return predictions + 2 if interval else predictions


def _gaps_in(block: Block, variable: Variable, tally: Tally) -> _Trouble:
    """Find the rows in which a number has a gap, or cannot be computed."""
    lacks_value = np.isnan(block[variable.name])
    if not lacks_value.any():
        return _Trouble()
    is_undefined = undefined(block, variable)
    is_gap = lacks_value & ~is_undefined
    note(tally.undefined, variable.name, is_undefined)
    if variable.fill is None:
        note(tally.gaps, variable.name, is_gap)
        return _Trouble(is_lost=lacks_value)
    if is_gap.any():
        tally.fills[variable.name] = {MISSING_LEVEL: 1}
    return _Trouble(is_lost=is_undefined, is_filled=is_gap)
