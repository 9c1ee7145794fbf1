"""A model's predictors together: one, or one for each group."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from regcli.core.errors import UsageError
from regcli.design.design import Design
from regcli.design.training.cleaning import check_weights
from regcli.design.training.rows import positions_by_code
from regcli.design.variables import Variable, derive, undefined
from regcli.fitted.predictor import Answers, Predictor, answers_per_row, with_weights
from regcli.fitted.tally import Tally, note
from regcli.models.covariance import Interval
from regcli.numerics.arrays import Array, Batch
from regcli.numerics.metrics import Errors
from regcli.numerics.parallel import in_runs, total
from regcli.tables.block import Block
from regcli.tables.columns import Column

_ROWS_FOR_A_GROUP = 2000
"""Errors are summed once the groups have this many rows each, since every sum has a fixed cost."""
_MOST_WAITING_CELLS = 1 << 20


@dataclass(frozen=True)
class Outcomes:
    """Some rows that have both a prediction and a target."""

    rows: Batch
    """Their `x` holds the predictions, as (rows, outputs), and their `groups` the numbers of their groups."""
    tally: Tally


@dataclass(frozen=True)
class _Pools:
    """The groups' predictors, with those of one form joined."""

    predictors: list[Predictor]
    of_group: Array
    """The position among them of each group's."""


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

    def _group_numbers(self, block: Block) -> Array:
        """Give the position of each row's group, or -1 if it is in none."""
        if self.by is None:
            return np.zeros(len(block), dtype=np.int8)
        return derive(block, [self.by.variable]).codes(self.by.variable.name, self._group_names)

    @cached_property
    def _pools_by_interval(self) -> dict[Interval | None, _Pools]:
        return {}

    def _pools(self, interval: Interval | None) -> _Pools:
        if interval not in self._pools_by_interval:
            self._pools_by_interval[interval] = self._pooled(interval)
        return self._pools_by_interval[interval]

    def _pooled(self, interval: Interval | None) -> _Pools:
        from regcli.fitted.pooled import pooled, shared_form

        predictors = list(self.groups.values())
        groups_by_form: dict[Hashable, list[int]] = {}
        for group, predictor in enumerate(predictors):
            groups_by_form.setdefault(shared_form(predictor, interval), []).append(group)
        pool_of_group = np.empty(len(predictors), dtype=np.intp)
        place_in_pool = np.empty(len(predictors), dtype=np.intp)
        for pool, groups in enumerate(groups_by_form.values()):
            pool_of_group[groups] = pool
            place_in_pool[groups] = np.arange(len(groups))

        def member_of(block: Block) -> Array:
            return place_in_pool.take(self._group_numbers(block))

        pools = [
            pooled([predictors[group] for group in groups], member_of) for groups in groups_by_form.values()
        ]
        return _Pools(pools, pool_of_group)

    def _split(
        self, block: Block, interval: Interval | None, tally: Tally
    ) -> Iterator[tuple[Predictor, Array | slice]]:
        """Pair each predictor with its rows, and tally the rows that are in no group."""
        if self.by is None:
            yield self.first, slice(None)
            return
        groups = self._group_numbers(block)
        tally.note_unknown_levels(derive(block, [self.by.variable]), self.by.variable.name, groups < 0)
        pools = self._pools(interval)
        for pool, rows in positions_by_code(np.where(groups < 0, -1, pools.of_group[groups])).items():
            yield pools.predictors[pool], rows

    def predict(self, block: Block, interval: Interval | None = None, level: float = 0.95) -> Answers:
        values = np.full((answers_per_row(self.classes, interval), len(block)), np.nan)
        tally = Tally(block.tally, len(block))
        for predictor, rows in self._split(block, interval, tally):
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
        for predictor, rows in self._split(block, None, tally):
            is_usable[rows], group_tally = predictor.usable(block.take(rows))
            tally += group_tally
        tally.failed = int(np.count_nonzero(~is_usable))
        return is_usable, tally

    def outcomes(self, block: Block) -> Outcomes:
        """Keep the rows that have both a prediction and a target, and tally the others."""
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

        weights = design.row_weights(block)
        rows = Batch(
            predictions.T, y, weights, block.lines, design.repeats(block), self._group_numbers(block)
        )
        return Outcomes(rows[np.flatnonzero(is_scored)], tally)

    def errors(self, block: Block) -> tuple[dict[Any, Errors], Tally]:
        """Measure each group on one block, and tally the rows that cannot be scored."""
        return self.errors_of([self.outcomes(block)])

    def errors_of(self, outcomes: Iterable[Outcomes]) -> tuple[dict[Any, Errors], Tally]:
        """Measure each group that has any of these rows, and add up their tallies."""
        most_rows = _MOST_WAITING_CELLS // answers_per_row(self.classes, None)
        run_rows = min(_ROWS_FOR_A_GROUP * len(self.groups), most_rows)
        runs = in_runs(outcomes, lambda part: len(part.rows), run_rows)
        return total(map(self._errors_of_run, runs))

    def _errors_of_run(self, run: list[Outcomes]) -> tuple[dict[Any, Errors], Tally]:
        joined = Batch.join([part.rows for part in run])
        assert joined.groups is not None
        errors = {}
        for group, chosen in positions_by_code(joined.groups).items():
            rows = joined[chosen]
            predicted = rows.x.T if self.classes else rows.x[:, 0]
            errors[self._group_names[group]] = Errors.of(
                predicted, rows, quantile=self.quantile, threshold=self.threshold
            )
        return errors, total(part.tally for part in run)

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
