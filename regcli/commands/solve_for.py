"""`predict --solve-for`: from a wanted prediction back to one column's value."""

from dataclasses import replace

import numpy as np

from regcli.analysis.questions.effects import levers_of
from regcli.analysis.questions.inverse import Inverse
from regcli.core.errors import DataError, UsageError
from regcli.core.options.spec import Spec
from regcli.core.text import find_name, listed, quoted
from regcli.fitted.groups import GroupedPredictor
from regcli.fitted.predictor import Answers
from regcli.fitted.tally import note
from regcli.numerics.arrays import Array
from regcli.tables.block import Block
from regcli.tables.columns import Column
from regcli.tables.dates import as_iso


class TargetSolver:
    def __init__(self, predictor: GroupedPredictor, spec: Spec) -> None:
        asked, design = spec.prediction, predictor.design
        numbers = {lever.column: lever.span for lever in levers_of(predictor) if lever.levels is None}
        name = find_name(asked.solve_for or "", list(numbers))
        if name is None:
            typed, known = quoted(asked.solve_for or ""), listed(numbers) or "none"
            raise UsageError(f"--solve-for: the model has no numeric feature {typed}. It has: {known}.")
        if len(predictor.classes) > 2:
            raise UsageError("--solve-for applies to a number, or to the probability of one of two classes.")
        if (span := numbers[name]) is None:
            raise UsageError(
                f"This model did not save the range of {quoted(name)}. Fit it again with --like."
            )
        targets = [group.design.target for group in predictor.groups.values()]
        seen = None if predictor.classes else (min(t.low for t in targets), max(t.high for t in targets))
        self._inverse = Inverse(predictor, name, span, seen, asked.interval, spec.inference.level)
        self._predictor, self._is_strict = predictor, len(asked.at) == 1
        self.unknown = design.columns[name]
        own = design.columns.get(design.target.name)
        if own and not own.is_label:
            self.wanted = own
        else:  # a probability goes by the target's name, and an expression's value by `target`
            self.wanted = Column(design.target.columns[0] if predictor.classes else "target", "number")

    def answers(self, block: Block) -> Answers:
        name, (low, high), y = self.unknown.name, self._inverse.span, block[self.wanted.name]
        values = np.vstack([block.values, np.full(len(block), (low + high) / 2)])
        block = replace(block, positions={**block.positions, name: len(block.values)}, values=values)
        found, counts = self._inverse.solve(block, y)
        np.copyto(block[name], found[0], where=~np.isnan(found[0]))  # so that extrapolation is noted
        _, tally = self._predictor.usable(block)
        if self._is_strict and len(y) == 1 and (failed := (counts == 0) | (counts > 1)).any():
            raise self._error(block.take(np.flatnonzero(failed)[:1]), int(counts[failed][0]))
        note(tally.gaps, self.wanted.name, np.isnan(y))
        note(tally.unsolved, f"no {name} in or near the training range gives that", counts == 0)
        note(tally.unsolved, f"several values of {name} give that", counts > 1)
        open_ended = np.isnan(found[1:]).any(axis=0) & ~np.isnan(found[0])
        note(tally.no_interval, "the model cannot bound it on one side or both", open_ended)
        tally.failed = int(np.isnan(found[0]).sum())
        return Answers(found, tally)

    def shown(self, values: Array) -> Array:
        if self.unknown.kind != "date":
            return values
        return np.array([None if np.isnan(days) else as_iso(days) for days in values.tolist()], dtype=object)

    def _error(self, row: Block, count: int) -> DataError:
        name, predicted = self.unknown.name, self._inverse.reach(row)[0]
        low, high = (
            as_iso(end) if self.unknown.kind == "date" else f"{end:.6g}" for end in self._inverse.span
        )
        wanted, within = f"{self.wanted.name} = {row[self.wanted.name][0]:.10g}", f"({low} to {high})"
        if count:
            return DataError(
                f"Several values of {name} in or near the training range {within} give {wanted}. Fit only "
                f"the part that you mean with --where, or list the curve with --at {name}={low}:{high}"
            )
        return DataError(
            f"No {name} in or near the training range {within} gives {wanted}: the predictions in it run "
            f"from {np.nanmin(predicted):.6g} to {np.nanmax(predicted):.6g}. Ask for a value between those."
        )
