"""A model's predictors together: one, or one for each group."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from regcli.compute.arrays import Array, Batch
from regcli.compute.parallel import combine
from regcli.core.errors import UsageError
from regcli.core.report import Notice
from regcli.core.text import counted, listed, quoted, sorted_levels
from regcli.data.cleaning import check_weights
from regcli.design.design import Design
from regcli.design.variables import MISSING_LEVEL, Variable, derive, undefined
from regcli.linear.coefficients import Coefficients
from regcli.model.predictor import Predicted, Predictor, unknown_levels
from regcli.reading.block import Block
from regcli.reading.columns import Column
from regcli.stats.metrics import Errors


@dataclass(frozen=True, eq=False)
class Predictors:
    groups: dict[Any, Predictor]
    """Under None, if there are no groups."""
    by: tuple[Column, Variable] | None = None
    quantile: float | None = None
    """The quantile that they predict, and so are judged at."""

    @property
    def design(self) -> Design:
        """For what all the groups share."""
        return next(iter(self.groups.values())).design

    @cached_property
    def classes(self) -> list[str]:
        return sorted_levels({label for p in self.groups.values() for label in p.design.target.levels or ()})

    @cached_property
    def _group_names(self) -> list[str]:
        return list(self.groups)

    def as_in_validation(self) -> "Predictors":
        """A term that the training part of the rows could not determine has no effect, as in a fold."""
        groups = {
            group: replace(predictor, solution=replace(predictor.solution, undetermined=None))
            for group, predictor in self.groups.items()
            if isinstance(predictor.solution, Coefficients)
        }
        return replace(self, groups=self.groups | groups)

    def columns(self, extra: list[str] | None = None) -> list[Column]:
        """What must be read in order to predict."""
        design = self.design
        columns = {name: design.columns[name] for name in [*design.feature_columns, *(extra or [])]}
        return list((columns | ({self.by[0].name: self.by[0]} if self.by else {})).values())

    def check_interval(self, interval: str, level: float) -> None:
        if self.classes:
            raise UsageError("--interval applies to models of numbers. A classifier gives probabilities.")
        problems = [predictor.interval_problem(interval, level) for predictor in self.groups.values()]
        if all(problems):
            raise UsageError(problems[0])

    def _split(self, block: Block) -> tuple[list[tuple[Any, Any]], dict[str, Any]]:
        """Each group with its rows, and a tally of the rows that are in none."""
        if self.by is None:
            return [(None, slice(None))], {}
        name, block = self.by[1].name, derive(block, [self.by[1]])
        codes = block.codes(name, self._group_names)
        order = np.argsort(codes, kind="stable")
        _, *parts = np.split(order, np.bincount(codes + 1).cumsum()[:-1])
        found = [(group, rows) for group, rows in zip(self._group_names, parts, strict=False) if len(rows)]
        return found, unknown_levels(block, name, codes < 0)

    def predict(self, block: Block, interval: str | None = None, level: float = 0.95) -> Predicted:
        values = np.full((len(self.classes) or (3 if interval else 1), len(block)), np.nan)
        parts, tally = self._split(block)
        for group, rows in parts:
            predictor = self.groups[group]
            part = predictor.predict(block.take(rows), interval, level)
            own = predictor.design.target.levels or ()
            if len(own) < len(self.classes):  # a class that this group never had
                filled = np.zeros((len(self.classes), 1)) * part.values[0]
                filled[[self.classes.index(label) for label in own]] = part.values
                part.values = filled
            values[:, rows], tally = part.values, combine(tally, part.tally)
        counts = {"rows": len(block), "failed": int(np.isnan(values[0]).sum())}
        return Predicted(values, tally | counts | block.tally)

    def errors(self, block: Block) -> tuple[dict[Any, Errors], dict[str, Any]]:
        """For each group, on the rows that have both a prediction and a target; and a tally of the others."""
        design = self.design
        check_weights(
            block, *(name if name in block.positions else None for name in (design.weights, design.frequency))
        )
        if (weights := design.row_weights(block)) is not None:
            block = block.take(weights != 0)
        predicted, target = self.predict(block), design.target.name
        block = derive(block, [design.target])
        y = block.codes(target, self.classes) * 1.0 if self.classes else block[target]
        known = y >= 0 if self.classes else ~np.isnan(y)
        if self.classes:
            tally = unknown_levels(block, target, ~known)
        else:
            failed = undefined(block, design.target)
            tally = {"undefined": _counts(target, failed), "gaps": _counts(target, ~known & ~failed)}
        weights, repeats = design.row_weights(block), design.repeats(block)
        known &= ~np.isnan(predicted.values[0])
        if weights is not None:
            known &= ~np.isnan(weights)
            tally = combine(
                tally, {"gaps": _counts(design.weights or design.frequency or "", np.isnan(weights))}
            )
        sizes = np.ones(len(y)) if repeats is None else np.nan_to_num(repeats, nan=1)
        labelled = ~np.isnan(block.columns(design.target.columns)).any(axis=0)
        counts = {"rows": int(sizes.sum()), "failed": int(sizes @ ~known), "labelled": int(sizes @ labelled)}
        batch, errors = Batch(np.empty((len(y), 0)), y, weights, block.lines, repeats), {}
        for group, part in self._split(block)[0]:
            if len(rows := np.arange(len(y))[part][known[part]]):
                predictions = predicted.values[:, rows] if self.classes else predicted.values[0, rows]
                errors[group] = Errors.of(predictions, batch[rows], quantile=self.quantile)
        return errors, combine(predicted.tally, tally) | counts


def _counts(name: str, rows: Array) -> dict[str, int]:
    return {name: int(rows.sum())} if rows.any() else {}


def failure_notices(tally: dict[str, Any], outcome: str) -> list[Notice]:
    if not tally.get("failed"):
        return []
    causes = [f"gaps in {listed(map(quoted, tally['gaps']), 4)}"] if tally.get("gaps") else []
    for name, levels in list(tally.get("unseen", {}).items())[:4]:
        causes.append(f"{listed(map(quoted, sorted(levels)), 4)} in {quoted(name)}, not seen in training")
    causes += [f"{name} is undefined" for name in list(tally.get("undefined", {}))[:4]]
    if terms := listed(map(quoted, tally.get("undetermined", {})), 4):
        causes.append(
            f"no training row had such values, which need the dropped {terms}. To predict them all the "
            "same, fit without that or with a ridge penalty"
        )
    causes += ["a prediction too large for a number"] if tally.get("overflow") else []
    rows = f"{tally['failed']:,} of {counted(tally['rows'], 'row')}"
    return [Notice("not-predicted", f"{outcome} {rows}: {'; '.join(causes)}.")]


def fill_notices(tally: dict[str, Any]) -> list[Notice]:
    if not tally.get("filled"):
        return []
    fills = [
        f"{'a gap' if level == MISSING_LEVEL else quoted(level)} in {quoted(name)}"
        for name, levels in tally["fills"].items()
        for level in sorted(levels)
    ]
    message = (
        f"Filled in for {listed(fills, 5)} ({counted(tally['filled'], 'row')}): a number takes the training "
        "mean, and a level that training lacked has no effect of its own."
    )
    return [Notice("imputed", message)]


def interval_notices(tally: dict[str, Any]) -> list[Notice]:
    return [
        Notice("no-interval", f"No interval for {counted(count, 'row')}: {cause.rstrip('.')}.")
        for cause, count in tally.get("no interval", {}).items()
    ]


def range_notices(tally: dict[str, Any], predictors: Predictors) -> list[Notice]:
    if not tally.get("outside"):
        return []

    def described(name: str) -> str:
        variable, column = predictors.design.variables[name], predictors.design.columns.get(name)
        if predictors.by or (column and column.kind == "date"):
            return quoted(name)
        return f"{quoted(name)} ({variable.low:.10g} to {variable.high:.10g})"

    worst = sorted(tally["beyond"], key=tally["beyond"].get, reverse=True)
    rows = f"{counted(tally['outside'], 'row')} {'lies' if tally['outside'] == 1 else 'lie'}"
    return [
        Notice("extrapolation", f"{rows} outside the training range of {listed(map(described, worst), 3)}.")
    ]
