"""A model's predictors together: one, or one for each group."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from regcli.core.errors import UsageError
from regcli.design.design import Design
from regcli.design.training.cleaning import check_weights
from regcli.design.variables import Variable, derive, undefined
from regcli.fitted.predictor import Answers, Predictor, answers_per_row, with_weights
from regcli.fitted.tally import Tally, note
from regcli.models.covariance import Interval
from regcli.numerics.arrays import Array, Batch
from regcli.numerics.metrics import Errors
from regcli.tables.block import Block
from regcli.tables.columns import Column


@dataclass(frozen=True)
class Grouping:
    column: Column
    variable: Variable


@dataclass(frozen=True, eq=False)
class GroupedPredictor:
    groups: dict[Any, Predictor]
    """A model without groups has its one predictor under None."""
    classes: Sequence[str]
    """These are the classes of all the groups, in order."""
    by: Grouping | None = None
    quantile: float | None = None
    """The quantile that they predict, and so are judged at."""
    threshold: float | None = None
    """The probability from which the second of two classes is predicted, in place of a half."""

    @staticmethod
    def of_one(predictor: Predictor, quantile: float | None = None) -> GroupedPredictor:
        return GroupedPredictor({None: predictor}, predictor.design.classes, None, quantile)

    @property
    def first(self) -> Predictor:
        """Any one predictor answers for what all the groups share."""
        return next(iter(self.groups.values()))

    @property
    def design(self) -> Design:
        return self.first.design

    @cached_property
    def _group_names(self) -> list[str]:
        return list(self.groups)

    def as_in_validation(self) -> GroupedPredictor:
        groups = {
            group: replace(predictor, solution=predictor.solution.as_in_validation())
            for group, predictor in self.groups.items()
        }
        return replace(self, groups=groups)

    def with_threshold(self, threshold: float | None) -> GroupedPredictor:
        if threshold is not None and len(self.classes) != 2:
            raise UsageError("--threshold applies to a model of two classes. Drop it.")
        return replace(self, threshold=threshold)

    def columns(self, extra: Sequence[str] = ()) -> list[Column]:
        """List the columns that must be read in order to predict."""
        columns = {name: self.design.columns[name] for name in [*self.design.needed_columns, *extra]}
        if self.by:
            columns[self.by.column.name] = self.by.column
        return list(columns.values())

    def check_interval(self, interval: Interval, level: float) -> None:
        if len(self.classes) > 2 or (self.classes and interval == "prediction"):
            raise UsageError(
                "A classifier gives probabilities. For two classes, --interval confidence bounds them."
            )
        problems = [predictor.interval_problem(interval, level) for predictor in self.groups.values()]
        if all(problems):
            raise UsageError(problems[0])

    def _split(self, block: Block, tally: Tally) -> list[tuple[Any, Array | slice]]:
        """Pair each group with its rows, and tally the rows that are in none."""
        if self.by is None:
            return [(None, slice(None))]
        name = self.by.variable.name
        block = derive(block, [self.by.variable])
        codes = block.codes(name, self._group_names)
        tally.note_unknown_levels(block, name, codes < 0)
        _, *parts = np.split(np.argsort(codes, kind="stable"), np.bincount(codes + 1).cumsum()[:-1])
        return [(group, rows) for group, rows in zip(self._group_names, parts, strict=False) if len(rows)]

    def predict(self, block: Block, interval: Interval | None = None, level: float = 0.95) -> Answers:
        values = np.full((answers_per_row(self.classes, interval), len(block)), np.nan)
        tally = Tally(block.tally, len(block))
        for group, rows in self._split(block, tally):
            predictor = self.groups[group]
            answers = predictor.predict(block.take(rows), interval, level)
            values[:, rows] = self._with_every_class(answers.values, predictor.design.classes)
            tally += answers.tally
        tally.failed = int(np.isnan(values[0]).sum())
        return Answers(values, tally)

    def _with_every_class(self, values: Array, classes: Sequence[str]) -> Array:
        """Give a probability of 0 to each class that one group never had."""
        if len(classes) == len(self.classes):
            return values
        probabilities = np.zeros((len(self.classes), values.shape[1]))
        probabilities[:, np.isnan(values[0])] = np.nan
        probabilities[[self.classes.index(label) for label in classes]] = values
        return probabilities

    def usable(self, block: Block) -> tuple[Array, Tally]:
        """Tell which rows have all that a prediction needs, at less cost than making it."""
        is_usable = np.zeros(len(block), dtype=bool)
        tally = Tally(block.tally, len(block))
        for group, rows in self._split(block, tally):
            is_usable[rows], group_tally = self.groups[group].usable(block.take(rows))
            tally += group_tally
        tally.failed = int(np.count_nonzero(~is_usable))
        return is_usable, tally

    def errors(self, block: Block) -> tuple[dict[Any, Errors], Tally]:
        """Measure each group on the rows that have both a prediction and a target, and tally the others."""
        design = self.design
        block = with_weights(block, design)
        check_weights(block, design.weights, design.frequency)
        if (weights := design.row_weights(block)) is not None:
            block = block.take(weights != 0)
        predictions, tally = self.predict(block)
        block = derive(block, [design.target])
        y = self.target_of(block, tally)
        is_scored = ~np.isnan(y + predictions[0]) & self._has_weights(block, tally)
        self._count_observations(block, is_scored, tally)

        batch = Batch(np.empty((len(y), 0)), y, design.row_weights(block), block.lines, design.repeats(block))
        errors = {}
        for group, members in self._split(block, Tally()):
            rows = np.arange(len(y))[members][is_scored[members]]
            if len(rows):
                predicted = predictions[:, rows] if self.classes else predictions[0, rows]
                errors[group] = Errors.of(
                    predicted, batch[rows], quantile=self.quantile, threshold=self.threshold
                )
        return errors, tally

    def _has_weights(self, block: Block, tally: Tally) -> Array:
        """Tell which rows have no gap in the weights or the frequencies that were read."""
        has_weights = np.ones(len(block), dtype=bool)
        for variable in (self.design.weights, self.design.frequency):
            if variable and variable.name in block.positions:
                is_gap = np.isnan(block[variable.name])
                has_weights &= ~is_gap
                note(tally.gaps, variable.name, is_gap)
        return has_weights

    def _count_observations(self, block: Block, is_scored: Array, tally: Tally) -> None:
        """Count each row as often as its frequency says."""
        repeats = self.design.repeats(block)
        sizes = np.ones(len(block)) if repeats is None else np.nan_to_num(repeats, nan=1)
        has_target = ~np.isnan(block.columns(self.design.target.columns)).any(axis=0)
        tally.rows = int(sizes.sum())
        tally.failed = int(sizes[~is_scored].sum())
        tally.labelled = int(sizes[has_target].sum())

    def target_of(self, block: Block, tally: Tally) -> Array:
        """Give each row's target. One that cannot be scored is NaN, and is tallied."""
        target = self.design.target
        if self.classes:
            codes = block.codes(target.name, self.classes)
            tally.note_unknown_levels(block, target.name, codes < 0)
            return np.where(codes < 0, np.nan, codes)
        is_undefined = undefined(block, target)
        note(tally.undefined, target.name, is_undefined)
        note(tally.gaps, target.name, np.isnan(block[target.name]) & ~is_undefined)
        return block[target.name]
