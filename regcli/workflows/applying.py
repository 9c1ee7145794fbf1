"""A model's predictors together: one, or one for each group."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from regcli.compute.arrays import Batch
from regcli.compute.parallel import combine
from regcli.core.errors import UsageError
from regcli.core.report import Notice
from regcli.core.text import counted, listed, quoted, sorted_levels
from regcli.design.design import Design
from regcli.design.variables import Variable, derive
from regcli.files.block import Block
from regcli.files.columns import Column
from regcli.stats.metrics import Errors
from regcli.workflows.predictor import Predicted, Predictor, unknown_levels


@dataclass(frozen=True, eq=False)
class Predictors:
    groups: dict[Any, Predictor]
    """Under None, if there are no groups."""
    by: tuple[Column, Variable] | None = None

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
        return Predicted(values, combine(tally | counts, {"skipped": block.tally.get("skipped", {})}))

    def errors(self, block: Block) -> tuple[dict[Any, Errors], dict[str, Any]]:
        """For each group, on the rows that have both a prediction and a target; and a tally of the others."""
        design, predicted = self.design, self.predict(block)
        target, block = design.target.name, derive(block, [design.target])
        y, weights = (
            block.codes(target, self.classes) * 1.0 if self.classes else block[target],
            design.row_weights(block),
        )
        known = y >= 0 if self.classes else ~np.isnan(y)
        if self.classes:
            tally = unknown_levels(block, target, ~known)
        else:
            tally = {"gaps": {target: int((~known).sum())} if not known.all() else {}}
        known &= ~np.isnan(predicted.values[0]) & (weights is None or weights > 0)
        batch, errors = Batch(np.empty((len(y), 0)), y, weights, block.lines), {}
        for group, part in self._split(block)[0]:
            if len(rows := np.arange(len(y))[part][known[part]]):
                errors[group] = Errors.of(
                    predicted.values[:, rows] if self.classes else predicted.values[0, rows], batch[rows]
                )
        return errors, combine(predicted.tally, tally) | {"failed": int((~known).sum())}


def failure_notices(tally: dict[str, Any], outcome: str) -> list[Notice]:
    if not tally.get("failed"):
        return []
    causes = [f"gaps in {listed(map(quoted, tally['gaps']), 4)}"] if tally.get("gaps") else []
    for name, levels in list(tally.get("unseen", {}).items())[:4]:
        causes.append(f"{listed(map(quoted, sorted(levels)), 4)} in {quoted(name)}, not seen in training")
    causes += ["a prediction too large for a number"] if tally.get("overflow") else []
    rows = f"{tally['failed']:,} of {counted(tally['rows'], 'row')}"
    return [Notice("not-predicted", f"{outcome} {rows}: {'; '.join(causes) or 'no weight'}.")]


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
