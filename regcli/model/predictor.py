"""One fitted model applied to raw rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from regcli.compute.arrays import Array, slices
from regcli.compute.parallel import combine
from regcli.core.report import Json
from regcli.core.text import quoted
from regcli.design.design import Design
from regcli.design.variables import MISSING_LEVEL, derive, undefined, with_missing_level
from regcli.estimation.estimator import Solution
from regcli.linear.coefficients import Coefficients
from regcli.reading.block import Block
from regcli.results.serialise import pack, unpack
from regcli.stats.families import FAMILIES, linear_predictor
from regcli.stats.inference import conformal_margin, critical_value


@dataclass
class Predicted:
    values: Array
    """A row of predictions, then any lower and upper ends; or a row for each class.

    NaN where there is none.
    """
    tally: dict[str, Any] = field(default_factory=dict)


def unknown_levels(block: Block, name: str, unknown: Array) -> dict[str, Any]:
    """A tally of rows that a category keeps from being predicted."""
    gaps = np.isnan(block[name]) & unknown
    unseen = dict.fromkeys(block.take(unknown).labels(name)[:20], 1)
    return {"gaps": {name: int(gaps.sum())} if gaps.any() else {}, "unseen": {name: unseen} if unseen else {}}


@dataclass(frozen=True, eq=False)
class Predictor:
    design: Design
    solution: Solution
    calibrate: Callable[[], Array | None] = lambda: None

    @cached_property
    def residuals(self) -> Array | None:
        """Sorted sizes of held-out errors, where prediction intervals are not exact."""
        return None if self.is_exact or self.design.target.levels else self.calibrate()

    @property
    def is_exact(self) -> bool:
        return isinstance(self.solution, Coefficients) and self.solution.sigma is not None

    def interval_problem(self, interval: str, level: float) -> str | None:
        if interval == "confidence":
            if isinstance(self.solution, Coefficients) and self.solution.spread is not None:
                return None
            return (
                "Confidence intervals need standard errors, and this model has none. "
                "Use --interval prediction."
            )
        count = 0 if self.residuals is None else len(self.residuals)
        if self.is_exact or (count + 1) * level <= count + 1e-9:
            return None
        needed = math.ceil(level / (1 - level) - 1e-9)
        return (
            f"A {level:.0%} interval needs {needed:,} held-out rows, and this model has {count:,}. "
            "Lower --level."
        )

    def predict(self, block: Block, interval: str | None = None, level: float = 0.95) -> Predicted:
        design = self.design
        block = derive(block, design.variables.values())
        if design.impute:
            block = with_missing_level(block, [name for name, v in design.variables.items() if v.levels])
        usable, filled, tally = self._inspect(block)
        result = np.full((len(design.target.levels or ()) or (3 if interval else 1), len(block)), np.nan)
        known = block if usable.all() else block.take(usable)
        runs = slices(len(known), max(2048, (1 << 19) // len(design.names)))
        parts = [self._apply(known.take(rows), interval, level) for rows in runs]
        if parts:
            result[:, usable] = np.hstack([values for values, _ in parts])
            lacking = np.concatenate([terms for _, terms in parts])
            tally["undetermined"] = {design.names[term]: 1 for term in np.unique(lacking[lacking > 0])}
            usable[usable] = lacking == 0
        tally["overflow"] = int(np.count_nonzero(~np.isfinite(result[0]) & usable))
        usable &= np.isfinite(result[0])
        result[:, ~usable] = np.nan
        tally["filled"] = int(np.count_nonzero(filled & usable))
        if interval:
            tally |= self._withhold_intervals(result, block, filled, interval, level)
        return Predicted(result, tally)

    def _inspect(self, block: Block) -> tuple[Array, Array, dict[str, Any]]:
        """Which rows can be predicted, which only by filling something in, and a tally of the causes."""
        usable = np.ones(len(block), dtype=bool)
        outside, filled = ~usable, ~usable
        tally: dict[str, Any] = {"gaps": {}, "unseen": {}, "beyond": {}, "undefined": {}, "fills": {}}
        for name, variable in self.design.variables.items():
            values = block[name]
            if variable.levels is not None:
                unknown = block.codes(name, variable.levels) < 0
                if unknown.any() and self.design.accepts_new_levels:
                    filled |= unknown
                    tally["fills"][name] = dict.fromkeys(block.take(unknown).labels(name)[:20], 1)
                elif unknown.any():
                    usable &= ~unknown
                    tally = combine(tally, unknown_levels(block, name, unknown))
                continue
            if (gaps := np.isnan(values)).any():
                if (failed := undefined(block, variable)).any():
                    usable &= ~failed
                    gaps &= ~failed
                    tally["undefined"][name] = int(failed.sum())
                if gaps.any() and variable.fill is None:
                    usable &= ~gaps
                    tally["gaps"][name] = int(gaps.sum())
                elif gaps.any():
                    filled |= gaps
                    tally["fills"][name] = {MISSING_LEVEL: 1}
            if (beyond := (values < variable.low) | (values > variable.high)).any():
                outside |= beyond
                tally["beyond"][name] = int(beyond.sum())
        return usable, filled, tally | {"outside": int((outside & usable).sum())}

    def _apply(self, block: Block, interval: str | None, level: float) -> tuple[Array, Array]:
        """The predictions with any intervals, and any dropped term that each would need."""
        x, solution = self.design.matrix(block), self.solution
        # Distances and kernels cannot take a value whose square overflows.
        wild: Any = ~(np.abs(x) < 1e150).all(axis=1) if not isinstance(solution, Coefficients) else []
        x[wild] = 0
        values = np.atleast_2d(solution.predict(x))
        if interval:
            values = np.vstack([values, self._ends(x, values[0], block, interval, level)])
        values[:, wild] = np.nan
        return np.exp(values) if self.design.log_target else values, solution.lacking_terms(x)

    def _noise(self, block: Block) -> Array:
        """Each row's error SD against that of a row of weight 1; NaN where its weight is not known."""
        if self.design.weights is None:
            return np.ones(len(block))
        weights = self.design.precisions(block)
        return (
            np.full(len(block), np.nan) if weights is None else np.where(weights > 0, weights, np.nan) ** -0.5
        )

    def _ends(self, x: Array, centre: Array, block: Block, interval: str, level: float) -> Array:
        solution, sides, noise = self.solution, np.array([[-1], [1]]), self._noise(block)
        if self.interval_problem(interval, level):
            return np.full((2, len(x)), np.nan)
        linear = solution if isinstance(solution, Coefficients) else None
        if linear and (interval == "confidence" or self.is_exact):
            errors = linear.standard_errors(x)
            errors = errors if interval == "confidence" else np.hypot(errors, (linear.sigma or 0) * noise)
            ends = linear_predictor(x, linear.values) + sides * errors * critical_value(
                level, linear.freedom or math.inf
            )
            return np.array([FAMILIES[linear.family].predict(end[None]) for end in ends])
        assert self.residuals is not None
        ends = centre + sides * conformal_margin(self.residuals, level) * solution.error_scale(centre) * noise
        return np.asarray(np.maximum(ends, 0) if linear and linear.family != "gaussian" else ends)

    def _withhold_intervals(
        self, result: Array, block: Block, filled: Array, interval: str, level: float
    ) -> dict[str, Any]:
        """Empty the intervals that would be too narrow, and tally all that are empty, by cause."""
        weightless = np.isnan(self._noise(block)) & (interval == "prediction")
        # Only held-out errors from rows like these could allow for what a filled cell leaves unknown.
        causes = {
            f"it needs a weight above 0 in {quoted(self.design.weights or '')}": weightless,
            "a filled cell would make it too narrow": filled & (interval == "confidence" or self.is_exact),
            self.interval_problem(interval, level) or "the estimate has no standard error": np.isnan(
                result[1]
            ),
        }
        counts, left = {}, ~np.isnan(result[0])
        for cause, rows in causes.items():
            if (found := rows & left).any():
                counts[cause], result[1:, found] = int(found.sum()), np.nan
                left &= ~found
        return {"no interval": counts}

    def to_json(self) -> Json:
        return {
            "design": self.design.to_json(),
            "solution": self.solution.to_json(),
            "residuals": None if self.residuals is None else pack(self.residuals),
        }

    @staticmethod
    def from_json(saved: Json, solution_type: type[Solution]) -> "Predictor":
        residuals = None if saved["residuals"] is None else unpack(saved["residuals"])
        return Predictor(
            Design.from_json(saved["design"]), solution_type.from_json(saved["solution"]), lambda: residuals
        )

    def curve(self, low: float, high: float) -> tuple[Array, Array]:
        """Predictions along the only feature: the second class's probability, for a classifier."""
        x = np.linspace(low, high, 120)
        block = Block("", {self.design.feature_columns[0]: 0}, x[None], {}, np.arange(len(x)))
        return x, self.predict(block).values[-1]
