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
from regcli.fitted.predictor import Answers, Predictor, with_weights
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
    """Under None, if there are no groups."""
    classes: Sequence[str]
    """Of all the groups, in order."""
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
        """For what all the groups share."""
        return next(iter(self.groups.values()))

    @property
    def design(self) -> Design:
        return self.first.design

    @cached_property
    def _group_names(self) -> list[str]:
        return list(self.groups)

    def as_in_validation(self) -> GroupedPredictor:
        groups = {
            group: replace(p, solution=p.solution.as_in_validation()) for group, p in self.groups.items()
        }
        return replace(self, groups=groups)

    def with_threshold(self, threshold: float | None) -> GroupedPredictor:
        if threshold is not None and len(self.classes) != 2:
            raise UsageError("--threshold applies to a model of two classes. Drop it.")
        return replace(self, threshold=threshold)

    def columns(self, extra: Sequence[str] = ()) -> list[Column]:
        """What must be read in order to predict."""
        columns = {name: self.design.columns[name] for name in [*self.design.needed_columns, *extra]}
        return list((columns | ({self.by.column.name: self.by.column} if self.by else {})).values())

    def check_interval(self, interval: Interval, level: float) -> None:
        if len(self.classes) > 2 or (self.classes and interval == "prediction"):
            raise UsageError(
                "A classifier gives probabilities. For two classes, --interval confidence bounds them."
            )
        problems = [predictor.interval_problem(interval, level) for predictor in self.groups.values()]
        if all(problems):
            raise UsageError(problems[0])

    def _split(self, block: Block, tally: Tally) -> list[tuple[Any, Array | slice]]:
        """Each group with its rows. Those that are in none are tallied."""
        if self.by is None:
            return [(None, slice(None))]
        name, block = self.by.variable.name, derive(block, [self.by.variable])
        codes = block.codes(name, self._group_names)
        tally.note_unknown_levels(block, name, codes < 0)
        _, *parts = np.split(np.argsort(codes, kind="stable"), np.bincount(codes + 1).cumsum()[:-1])
        return [(group, rows) for group, rows in zip(self._group_names, parts, strict=False) if len(rows)]

    def predict(self, block: Block, interval: Interval | None = None, level: float = 0.95) -> Answers:
        values = np.full(((len(self.classes) or 1) + (2 if interval else 0), len(block)), np.nan)
        tally = Tally(block.tally, len(block))
        for group, rows in self._split(block, tally):
            own = self.groups[group].design.classes
            part, own_tally = self.groups[group].predict(block.take(rows), interval, level)
            if len(own) < len(self.classes):  # a class that this group never had
                every_class = np.zeros((len(self.classes), 1)) * part[0]
                every_class[[self.classes.index(label) for label in own]] = part
                part = every_class
            values[:, rows], tally = part, tally + own_tally
        tally.failed = int(np.isnan(values[0]).sum())
        return Answers(values, tally)

    def usable(self, block: Block) -> tuple[Array, Tally]:
        """Which rows have all that a prediction needs, at less cost than making it."""
        usable, tally = np.zeros(len(block), dtype=bool), Tally(block.tally, len(block))
        for group, rows in self._split(block, tally):
            usable[rows], own = self.groups[group].usable(block.take(rows))
            tally += own
        tally.failed = int(np.count_nonzero(~usable))
        return usable, tally

    def errors(self, block: Block) -> tuple[dict[Any, Errors], Tally]:
        """For each group, on the rows that have both a prediction and a target; and a tally of the others."""
        design, block = self.design, with_weights(block, self.design)
        check_weights(block, design.weights, design.frequency)
        if (weights := design.row_weights(block)) is not None:
            block = block.take(weights != 0)
        predictions, tally = self.predict(block)
        block = derive(block, [design.target])
        y, weights, repeats = self.target_of(block, tally), design.row_weights(block), design.repeats(block)
        known = ~np.isnan(y + predictions[0])
        for variable in filter(None, [design.weights, design.frequency]):
            if variable.name in block.positions:
                known &= ~np.isnan(block[variable.name])
                note(tally.gaps, variable.name, np.isnan(block[variable.name]))
        sizes = np.ones(len(y)) if repeats is None else np.nan_to_num(repeats, nan=1)
        labelled = ~np.isnan(block.columns(design.target.columns)).any(axis=0)
        tally.rows, tally.failed, tally.labelled = (
            int(sizes.sum()),
            int(sizes @ ~known),
            int(sizes @ labelled),
        )
        batch, errors = Batch(np.empty((len(y), 0)), y, weights, block.lines, repeats), {}
        for group, part in self._split(block, Tally()):
            if len(rows := np.arange(len(y))[part][known[part]]):
                own = predictions[:, rows] if self.classes else predictions[0, rows]
                errors[group] = Errors.of(own, batch[rows], quantile=self.quantile, threshold=self.threshold)
        return errors, tally

    def target_of(self, block: Block, tally: Tally) -> Array:
        """NaN where a row has none that can be scored, which is tallied."""
        target = self.design.target
        if self.classes:
            codes = block.codes(target.name, self.classes)
            tally.note_unknown_levels(block, target.name, codes < 0)
            return np.where(codes < 0, np.nan, codes)
        failed = undefined(block, target)
        note(tally.undefined, target.name, failed)
        note(tally.gaps, target.name, np.isnan(block[target.name]) & ~failed)
        return block[target.name]
