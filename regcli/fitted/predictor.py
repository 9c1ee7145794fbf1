"""One fitted model applied to raw rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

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


class Answers(NamedTuple):
    values: Array
    """A row of predictions or one for each class, then any lower and upper ends. NaN is none."""
    tally: Tally


def with_weights(block: Block, design: Design) -> Block:
    """With the design's weights, if the columns that they are made of were read."""
    weights = design.weights
    return derive(block, [weights]) if weights and set(weights.columns) <= block.positions.keys() else block


@dataclass(frozen=True, eq=False)
class Predictor:
    design: Design
    solution: Solution
    calibrate: Callable[[], Array | None] = lambda: None

    @cached_property
    def residuals(self) -> Array | None:
        """Sorted sizes of held-out errors, where prediction intervals have no formula."""
        return None if self.solution.has_interval("prediction") or self.design.classes else self.calibrate()

    def interval_problem(self, interval: Interval, level: float) -> str | None:
        if self.design.effects:
            return "Absorbed effects have no standard errors, so there are no intervals. Drop --interval."
        if self.solution.has_interval(interval):
            return None
        if interval == "confidence":
            cause = "Confidence intervals need standard errors, and this model has none."
            return f"{cause} {'Drop --interval' if self.design.classes else 'Use --interval prediction'}."
        count, needed = 0 if self.residuals is None else len(self.residuals), rows_for_conformal(level)
        if count >= needed:
            return None
        cause = f"A {level:.0%} interval needs {needed:,} held-out rows, and this model has {count:,}."
        return f"{cause} Lower --level."

    def predict(self, block: Block, interval: Interval | None = None, level: float = 0.95) -> Answers:
        design, tally = self.design, Tally()
        block = derive(
            with_weights(block, design) if interval else block, [*design.features, *design.offsets]
        )
        usable, filled = self._inspect(block, tally)
        block = with_missing_level(block, design.maker.categories) if design.impute else block
        result = np.full(((len(design.classes) or 1) + (2 if interval else 0), len(block)), np.nan)
        known = block if usable.all() else block.take(usable)
        runs = slices(len(known), max(2048, (1 << 19) // len(design.names)))
        if parts := [self._apply(known.take(rows), interval, level) for rows in runs]:
            result[:, usable] = np.hstack([values for values, _ in parts])
            lacking = np.concatenate([terms for _, terms in parts])
            tally.undetermined = {design.names[term]: 1 for term in np.unique(lacking[lacking > 0])}
            usable[usable] = lacking == 0
        tally.overflow = int(np.count_nonzero(~np.isfinite(result[0]) & usable))
        usable &= np.isfinite(result[0])
        result[:, ~usable] = np.nan
        tally.filled = int(np.count_nonzero(filled & usable))
        if interval:
            self._withhold_intervals(result, block, filled, interval, level, tally)
        return Answers(result, tally)

    def usable(self, block: Block) -> tuple[Array, Tally]:
        tally = Tally()
        usable, filled = self._inspect(derive(block, [*self.design.features, *self.design.offsets]), tally)
        tally.filled = int(np.count_nonzero(filled & usable))
        return usable, tally

    def _inspect(self, block: Block, tally: Tally) -> tuple[Array, Array]:
        """Which rows can be predicted, and which only by filling something in. The causes are tallied."""
        unusable, filled, outside = np.zeros((3, len(block)), dtype=bool)
        lows, highs = block.values.min(axis=1, initial=np.inf), block.values.max(axis=1, initial=-np.inf)
        usual = {  # with no gap, and within the training range
            v.name
            for v in self.design.numeric
            if v.low <= lows[block.positions[v.name]] and highs[block.positions[v.name]] <= v.high
        }
        for variable in (v for v in (*self.design.features, *self.design.offsets) if v.name not in usual):
            inspect = _gaps_in if variable.levels is None else self._unknown_levels
            lost, fills = inspect(block, variable, tally)
            unusable, filled = unusable | lost, filled | fills
        if self.design.effects:
            lost, fills = self._unknown_effects(block, self.design.effects, tally)
            unusable, filled = unusable | lost, filled | fills
        for variable in self.design.numeric:
            if variable.name in usual:
                continue
            beyond = (block[variable.name] < variable.low) | (block[variable.name] > variable.high)
            outside |= beyond
            note(tally.beyond, variable.name, beyond)
        tally.outside = int(np.count_nonzero(outside & ~unusable))
        return ~unusable, filled

    def _unknown_levels(self, block: Block, variable: Variable, tally: Tally) -> tuple[Any, Any]:
        """The rows that a category's unseen levels and gaps lose, and those in which they are filled in."""
        name, levels = variable.name, variable.levels or ()
        unknown, gaps = block.codes(name, levels) < 0, np.isnan(block[name])
        failed = undefined(block, variable) if variable.expression else np.zeros_like(gaps)
        note(tally.undefined, name, failed)
        unknown &= ~failed
        if self.design.impute and MISSING_LEVEL in levels:
            unknown &= ~gaps
        if not self.design.accepts_new_levels:
            tally.note_unknown_levels(block, name, unknown)
            return unknown | failed, False
        if unknown.any():
            tally.fills[name] = levels_in(block, name, unknown) | (
                {MISSING_LEVEL: 1} if gaps[unknown].any() else {}
            )
        return failed, unknown

    def _unknown_effects(
        self, block: Block, effects: Sequence[AbsorbedEffect], tally: Tally
    ) -> tuple[Any, Any]:
        """As for the levels of a category."""
        positions = [effect.positions(block) for effect in effects]
        unknown, lost = np.min(positions, axis=0) < 0, np.zeros(len(block), dtype=bool)
        for cause, rows in across_networks(effects, positions).items():
            note(tally.unsolved, f"no chain of training rows links their {cause}", rows)
            lost |= rows
        for effect, own in zip(effects, positions, strict=True):
            gaps = np.isnan(block.columns([variable.name for variable in effect.variables]).sum(axis=0))
            levels = effect_levels_in(block, effect, (own < 0) & ~gaps)
            if not self.design.accepts_new_levels:
                note(tally.gaps, effect.label, gaps)
                tally.without_effect |= {effect.label: levels} if levels else {}
            elif (own < 0).any():
                tally.fills[effect.label] = levels | ({MISSING_LEVEL: 1} if gaps.any() else {})
        return (lost, unknown) if self.design.accepts_new_levels else (lost | unknown, False)

    def _apply(self, block: Block, interval: Interval | None, level: float) -> tuple[Array, Array]:
        """The predictions with any intervals, and any dropped term that each would need."""
        rows = self.design.new_rows(block)
        values = np.atleast_2d(self.solution.predict(rows))
        if interval:
            values = np.vstack([values, self._ends(rows, values[0], self._noise(block), interval, level)])
        return np.exp(values) if self.design.log_target else values, self.solution.lacking_terms(rows)

    def _noise(self, block: Block) -> Array:
        """Each row's error SD against that of a row of weight 1; NaN where its weight is not known."""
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
        self, result: Array, block: Block, filled: Array, interval: Interval, level: float, tally: Tally
    ) -> None:
        """Empty the intervals that would be too narrow, and tally all that are empty, by cause."""
        causes = {}
        if self.design.weights and interval == "prediction":
            causes[f"it needs a weight above 0 in {quoted(self.design.weights.name)}"] = np.isnan(
                self._noise(block)
            )
        if self.solution.has_interval(interval):  # only held-out errors allow for what a gap leaves unknown
            causes["a filled cell would make it too narrow"] = filled
        causes[self.interval_problem(interval, level) or "the estimate has no standard error"] = np.isnan(
            result[-1]
        )
        left = ~np.isnan(result[0])
        for cause, rows in causes.items():
            note(tally.no_interval, cause, rows & left)
            result[-2:, rows] = np.nan
            left &= ~rows


def _gaps_in(block: Block, variable: Variable, tally: Tally) -> tuple[Any, Any]:
    """The rows that a number's lack of a value loses, and those in which it is filled in."""
    lacking = np.isnan(block[variable.name])
    if not lacking.any():
        return False, False
    failed = undefined(block, variable)
    gaps = lacking & ~failed
    note(tally.undefined, variable.name, failed)
    if variable.fill is None:
        note(tally.gaps, variable.name, gaps)
        return lacking, False
    if gaps.any():
        tally.fills[variable.name] = {MISSING_LEVEL: 1}
    return failed, gaps
