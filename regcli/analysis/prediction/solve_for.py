"""`predict --solve-for`: from each row's wanted prediction back to one column's value."""

from dataclasses import replace

import numpy as np

from regcli.analysis.prediction.inverse import Inverse, Inverted
from regcli.analysis.questions.levers import levers_of
from regcli.core.errors import DataError, UsageError
from regcli.core.options.spec import Spec
from regcli.core.text import find_name, listed, quoted
from regcli.fitted.groups import GroupedPredictor
from regcli.fitted.predictor import Answers
from regcli.fitted.tally import Tally, note
from regcli.numerics.arrays import Array
from regcli.tables.block import Block
from regcli.tables.columns import Column
from regcli.tables.dates import as_iso


class TargetSolver:
    """It reads the `wanted` column of some rows, and works out their `unknown` one."""

    def __init__(self, predictor: GroupedPredictor, spec: Spec) -> None:
        options = spec.prediction
        name, span = _unknown_and_its_span(predictor, options.solve_for or "")
        self._predictor = predictor
        self._inverse = Inverse(
            predictor, name, span, _target_span(predictor), options.interval, spec.inference.level
        )
        self._is_one_question = len(options.at) == 1
        self.unknown = predictor.design.columns[name]
        self.wanted = _wanted_column(predictor)

    def answers(self, block: Block) -> Answers:
        """Solve each row. A single typed row without an answer is an error, and any other gets a notice."""
        y = block[self.wanted.name]
        block = self._with_place_for_unknown(block)
        inverted = self._inverse.solve(block, y)
        x = inverted.values[0]
        np.copyto(block[self.unknown.name], x, where=~np.isnan(x))  # so that extrapolation is noted
        if self._is_one_question and len(y) == 1:
            self._check_solved(block, inverted.counts[0])
        return Answers(inverted.values, self._tally_of(block, inverted))

    def shown(self, values: Array) -> Array:
        """Write answers as the unknown column has them, which for a date is text."""
        if self.unknown.kind != "date":
            return values
        return np.array([None if np.isnan(days) else as_iso(days) for days in values.tolist()], dtype=object)

    def _with_place_for_unknown(self, block: Block) -> Block:
        low, high = self._inverse.span
        positions = {**block.positions, self.unknown.name: len(block.values)}
        values = np.vstack([block.values, np.full(len(block), (low + high) / 2)])
        return replace(block, positions=positions, values=values)

    def _tally_of(self, block: Block, inverted: Inverted) -> Tally:
        name = self.unknown.name
        is_unsolved = np.isnan(inverted.values[0])
        is_unbounded = np.isnan(inverted.values[1:]).any(axis=0) & ~is_unsolved
        _, tally = self._predictor.usable(block)
        note(tally.gaps, self.wanted.name, np.isnan(block[self.wanted.name]))
        note(tally.unsolved, f"no {name} in or near the training range gives that", inverted.counts == 0)
        note(tally.unsolved, f"several values of {name} give that", inverted.counts > 1)
        note(tally.no_interval, "the model cannot bound it on one side or both", is_unbounded)
        tally.failed = int(np.count_nonzero(is_unsolved))
        return tally

    def _check_solved(self, row: Block, count: float) -> None:
        name = self.unknown.name
        low, high = map(self._as_text, self._inverse.span)
        where = f"in or near the training range ({low} to {high})"
        wanted = f"{self.wanted.name} = {row[self.wanted.name][0]:.10g}"
        if count > 1:
            raise DataError(
                f"Several values of {name} {where} give {wanted}. Fit only the part that you mean with "
                f"--where, or list the curve with --at {name}={low}:{high}"
            )
        if count == 0:
            predictions = self._inverse.along_range(row)[0]
            raise DataError(
                f"No {name} {where} gives {wanted}: the predictions in it run from "
                f"{np.nanmin(predictions):.6g} to {np.nanmax(predictions):.6g}. "
                "Ask for a value between those."
            )

    def _as_text(self, value: float) -> str:
        return as_iso(value) if self.unknown.kind == "date" else f"{value:.6g}"


def _unknown_and_its_span(predictor: GroupedPredictor, typed: str) -> tuple[str, tuple[float, float]]:
    """Find the number that is to be solved for, with its range in training."""
    spans = {lever.column: lever.span for lever in levers_of(predictor) if lever.levels is None}
    name = find_name(typed, list(spans))
    if name is None:
        known = listed(spans) or "none"
        raise UsageError(f"--solve-for: the model has no numeric feature {quoted(typed)}. It has: {known}.")
    if len(predictor.classes) > 2:
        raise UsageError("--solve-for applies to a number, or to the probability of one of two classes.")
    span = spans[name]
    if span is None:
        raise UsageError(f"This model did not save the range of {quoted(name)}. Fit it again with --like.")
    return name, span


def _target_span(predictor: GroupedPredictor) -> tuple[float, float] | None:
    if predictor.classes:
        return None
    targets = [group.design.target for group in predictor.groups.values()]
    return min(target.low for target in targets), max(target.high for target in targets)


def _wanted_column(predictor: GroupedPredictor) -> Column:
    """Describe the input column that holds the wanted prediction.

    A probability goes by the target's name, and an expression's value by `target`.
    """
    target = predictor.design.target
    column = predictor.design.columns.get(target.name)
    if column and not column.is_label:
        return column
    return Column(target.columns[0] if predictor.classes else "target", "number")
