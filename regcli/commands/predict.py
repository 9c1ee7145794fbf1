"""Predictions for a stream of rows, beside the rows' own cells."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from regcli.commands.predictions import Predictions
from regcli.commands.score import columns_if_present
from regcli.commands.solve_for import TargetSolver
from regcli.commands.typed_rows import typed_rows
from regcli.core.errors import DataError, UsageError
from regcli.core.options.spec import Spec
from regcli.core.report import Estimate, Notice, Report, Table
from regcli.core.text import (
    column_name,
    find_name,
    is_plain_number,
    listed,
    match_name,
    match_names,
    quoted,
    spreadsheet_text,
)
from regcli.design.variables import derive
from regcli.fitted.groups import GroupedPredictor
from regcli.fitted.serialise import to_json
from regcli.fitted.tally import Tally
from regcli.numerics.arrays import Array, quiet
from regcli.numerics.metrics import likeliest
from regcli.reports import echo
from regcli.reports.predictions import failure_notices, fill_notices, interval_notices, range_notices
from regcli.tables.block import Block
from regcli.tables.columns import Column
from regcli.tables.foreign import as_frame, names_inputs
from regcli.tables.frame_reader import frame_reader
from regcli.tables.numbers import parse_numbers
from regcli.tables.reader import Parsed, fresh_name
from regcli.tables.table import Data, InputTable

_EXACT_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?([eE][-+]?[0-9]{1,2})?")
"""Codes with leading zeros, and identifiers too long for a double, are not."""


class PredictRun:
    """One run over some input. Its notices are complete once its rows have been taken."""

    def __init__(self, predictor: GroupedPredictor, data: Data, spec: Spec, is_live: bool = False) -> None:
        """If `is_live`, the rows of a slow pipe are answered as they come."""
        asked = spec.prediction
        if asked.interval:
            predictor.check_interval(asked.interval, spec.inference.level)
        elif "level" in spec.given:
            raise UsageError("--level applies with --interval prediction or confidence.")
        self._predictor = predictor = predictor.with_threshold(asked.cutoff)
        self._asked, self._level, self._tally = asked, spec.inference.level, Tally()
        self._solver = TargetSolver(predictor, spec) if asked.solve_for else None
        design, needed = predictor.design, self._needed_columns()
        if asked.at:
            optional = [design.columns[name] for name in (design.weights.columns if design.weights else ())]
            data = [frame_reader(typed_rows(asked.at, needed, optional), spec.reading, "--at")]
        self._table = table = InputTable(
            data, spec.reading, awaited=[c.name for c in needed] if is_live else None
        )
        weights = columns_if_present(design.weights if asked.interval == "prediction" else None, table)
        self._columns = {
            column.name: column for column in (*map(design.columns.__getitem__, weights), *needed)
        }
        self._scan = table.scan(list(self._columns.values()), decided=False, keep_empty=True)
        if all(reader.whole for reader in table.readers):  # a longer input is answered as it comes
            with suppress(DataError):  # a row in doubt is only predicted, which does no harm
                self._scan.settle_totals()
        self.classes = () if self._solver else predictor.classes
        self.names = [
            "prediction",
            *(f"p_{label}" for label in self.classes),
            *(["lower", "upper"] if asked.interval else []),
            *(["residual"] if asked.residuals else []),
        ]

    def _needed_columns(self) -> list[Column]:
        predictor, solver = self._predictor, self._solver
        if solver:
            return [solver.wanted, *(c for c in predictor.columns() if c.name != solver.unknown.name)]
        if self._asked.residuals and len(predictor.classes) > 2:
            raise UsageError("--residuals applies to a number, or to two classes. Use regcli score.")
        return predictor.columns(predictor.design.target.columns if self._asked.residuals else ())

    def _new_columns(self, block: Block) -> tuple[list[Array], Tally]:
        predictor = self._predictor
        if self._solver:
            values, tally = self._solver.answers(block)
            return list(map(self._solver.shown, values)), tally
        values, tally = predictor.predict(block, self._asked.interval, self._level)
        columns, count = list(np.where(np.isinf(values), np.nan, values)), len(self.classes)
        if self._asked.residuals:
            y = predictor.target_of(derive(block, [predictor.design.target]), Tally())
            columns.append(y - columns[1 if count else 0])
        if count:
            labels, called = (
                np.array([*self.classes, None], dtype=object),
                likeliest(values[:count], predictor.threshold),
            )
            columns.insert(0, labels[np.where(np.isnan(columns[0]), -1, called)])
        return columns, tally

    def label_values(self) -> dict[str, object]:
        """The classes that were numbers or truths in the training rows, as such."""
        target = self._predictor.design.columns.get(self._predictor.design.target.name)
        is_typed = target is not None and target.kind in ("boolean", "code")
        return {label: _as_value(label, target) for label in self.classes if target and is_typed}

    @property
    def notices(self) -> list[Notice]:
        tally = self._tally
        return [
            *self._table.notices(tally.reading),
            *failure_notices(tally, "No prediction for"),
            *fill_notices(tally),
            *interval_notices(tally),
            *range_notices(tally, self._predictor),
        ]

    def map[T](self, present: Callable[[Parsed, list[Array]], T]) -> Iterator[T]:
        """`present` gets each run of rows with its new columns, in which NaN or None is no prediction."""

        @quiet
        def work(parsed: Parsed) -> tuple[T, Tally]:
            columns, tally = self._new_columns(parsed.block)
            return present(parsed, columns), tally

        for result, tally in self._scan.map(work, again=False):
            self._tally += tally
            yield result

    def _echoed(self) -> tuple[list[str], dict[str, list[int] | None]]:
        """The output's header, and for each input the positions of the cells it echoes (None for all)."""
        table, asked, first = self._table, self._asked, self._table.first
        kept = match_names(asked.keep, table.names) if asked.keep or asked.bare else None
        if kept is None and any(reader.header != first.header for reader in table.readers):
            kept = table.names
            for reader in table.readers:
                if extra := [name for name in reader.positions if not find_name(name, kept)]:
                    raise UsageError(
                        f"{reader.name} has {listed(map(quoted, extra))}, unlike {first.name}. "
                        "Choose columns with --keep."
                    )
        header = (
            list(first.header) if kept is None else [first.header[first.positions[name]] for name in kept]
        )
        for name in self.names:
            header.append(fresh_name(name, {cell.strip() for cell in header}))
        places = {
            reader.name: None
            if kept is None
            else [reader.positions[match_name(name, list(reader.positions))] for name in kept]
            for reader in table.readers
        }
        return header, places

    def csv(self) -> Iterator[bytes]:
        header, places = self._echoed()
        added = len(self.names)
        pending = echo.as_csv([[*header[:-added], *map(spreadsheet_text, header[-added:])]])
        # The header waits for the first rows, so that an early error leaves no output.
        for text in self.map(
            lambda parsed, columns: echo.with_columns(parsed, places[parsed.block.source], columns)
        ):
            yield pending + text
            pending = b""
        yield pending

    def report(self) -> Report:
        """For the formats that need every row at once."""
        header, places = self._echoed()

        def rows_of(parsed: Parsed, columns: list[Array]) -> list[list[Any]]:
            new = zip(*(to_json(c) if c.dtype == float else c.tolist() for c in columns), strict=True)
            return [
                [*cells, *added]
                for cells, added in zip(
                    echo.kept_cells(parsed, places[parsed.block.source]), new, strict=True
                )
            ]

        rows = [row for part in self.map(rows_of) for row in part]
        keys: list[str] = []
        for name in header:
            keys.append(fresh_name(name, set(keys)))
        added = len(self.names)
        table, notices = Table([*header[:-added], *map(Estimate, header[-added:])], rows), self.notices
        cells, values = list(zip(*rows, strict=True)), self.label_values()
        typed = [self._typed(name, own) for name, own in zip(header[:-added], cells, strict=False)]
        typed += [[values.get(cell, cell) for cell in own] for own in cells[-added:]]
        fields = {
            "predictions": [dict(zip(keys, row, strict=True)) for row in zip(*typed, strict=True)],
            "notices": to_json(notices),
        }
        return Report(fields, table, [table], notices)

    def _typed(self, heading: str, cells: Sequence[str]) -> Sequence[object]:
        """An echoed column as JSON has it: numbers, with null for gaps, unless that would lose a spelling."""
        conventions = self._table.first.conventions
        present = [cell.strip() for cell in cells if not conventions.marks.is_missing(cell, numeric=True)]
        column = self._columns.get(find_name(column_name(heading), list(self._columns)) or "")
        if not present or (column and column.kind not in ("number", "code")):
            return cells
        if all(map(_EXACT_NUMBER.fullmatch, present)):
            numbers = {cell: json.loads(cell) for cell in set(present)}
        elif column and column.kind == "number":
            own = self._table.first.describe(column.name, lambda: Counter(present), column)
            numbers = dict(zip(present, parse_numbers(present, own.decimal).tolist(), strict=True))
        else:
            return cells
        return to_json([numbers.get(cell.strip()) for cell in cells])  # type: ignore[no-any-return]


def _as_value(label: str, column: Column) -> object:
    if label in column.spellings:
        return bool(column.spellings.index(label))
    return np.asarray(pd.to_numeric(label)).item() if is_plain_number(label) else label


def predictions_frame(predictor: GroupedPredictor, data: Data, spec: Spec) -> pd.DataFrame:
    if refused := spec.given & {"keep", "bare"}:
        raise UsageError(
            f"{min(refused)} applies on the command line. In Python, pass a DataFrame and join the result."
        )
    data = data if names_inputs(data) else as_frame(data)
    run = PredictRun(predictor, data, spec)
    parts = list(run.map(lambda parsed, columns: [*columns, parsed.block.lines]))
    notices = to_json(run.notices)
    rows = np.concatenate([part[-1] for part in parts]) - 2  # a DataFrame's lines count from 2
    columns = {name: np.concatenate([part[i] for part in parts]) for i, name in enumerate(run.names)}
    frame = pd.DataFrame(columns, index=data.index.take(rows) if isinstance(data, pd.DataFrame) else None)
    if values := run.label_values():
        frame["prediction"] = frame["prediction"].map(values)
    if spec.prediction.at:
        typed = pd.DataFrame(run.report().fields["predictions"]).iloc[:, : -len(run.names)]
        frame = pd.concat([typed, frame], axis=1)
    predictions = Predictions(frame)
    predictions.attrs["notices"] = notices
    return predictions
