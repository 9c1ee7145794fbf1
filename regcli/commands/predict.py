"""Predictions for a stream of rows, beside the rows' own cells."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import product
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from regcli.commands.score import columns_if_present
from regcli.compute.arrays import Array, quiet
from regcli.core.errors import DataError, UsageError
from regcli.core.report import Estimate, Notice, Report
from regcli.core.report import Table as ReportTable
from regcli.core.text import (
    find_name,
    is_plain_number,
    listed,
    match_name,
    match_names,
    quoted,
    spreadsheet_text,
)
from regcli.model.groups import GroupedPredictor
from regcli.model.tally import Tally
from regcli.options.spec import Spec
from regcli.reading.columns import Column
from regcli.reading.frame_reader import frame_reader
from regcli.reading.reader import Parsed, Reader, fresh_name
from regcli.reading.table import Data, Table
from regcli.reports import echo
from regcli.reports.predictions import failure_notices, fill_notices, interval_notices, range_notices
from regcli.results.serialise import to_json
from regcli.stats.metrics import likeliest

T = TypeVar("T")


class PredictRun:
    """One run over some input. Its notices are complete once its rows have been taken."""

    def __init__(self, predictor: GroupedPredictor, data: Data, spec: Spec) -> None:
        asked = spec.prediction
        if asked.interval:
            predictor.check_interval(asked.interval, spec.inference.level)
        elif "level" in spec.given:
            raise UsageError("--level applies with --interval prediction or confidence.")
        self._predictor, self._asked, self._level = predictor, asked, spec.inference.level
        self._table = table = Table([_typed_rows(predictor, spec)] if asked.at else data, spec.reading)
        weights = predictor.design.weights if asked.interval == "prediction" else None
        columns = predictor.columns(columns_if_present(weights, table))
        self._scan = table.scan(columns, decided=False, keep_empty=True)
        if all(reader.whole for reader in table.readers):  # a longer input is answered as it comes
            with suppress(DataError):  # a row in doubt is only predicted, which does no harm
                self._scan.settle_totals()
        classes = predictor.classes
        self.names = [
            "prediction",
            *(f"p_{label}" for label in classes),
            *(["lower", "upper"] if asked.interval else []),
        ]
        self._tally = Tally()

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

    def map(self, present: Callable[[Parsed, list[Array]], T]) -> Iterator[T]:
        """`present` gets each run of rows with its new columns, in which NaN or None is no prediction."""
        predictor = self._predictor

        @quiet
        def work(parsed: Parsed) -> tuple[T, Tally]:
            values, tally = predictor.predict(parsed.block, self._asked.interval, self._level)
            columns = list(np.where(np.isinf(values), np.nan, values))
            if predictor.classes:
                labels = np.array([*predictor.classes, None], dtype=object)
                columns.insert(0, labels[np.where(np.isnan(columns[0]), -1, likeliest(values))])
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
        table, notices = ReportTable([*header[:-added], *map(Estimate, header[-added:])], rows), self.notices
        fields = {
            "predictions": [dict(zip(keys, row, strict=True)) for row in rows],
            "notices": to_json(notices),
        }
        return Report(fields, table, [table], notices)


def _typed_rows(predictor: GroupedPredictor, spec: Spec) -> Reader:
    names = [column.name for column in predictor.columns()]
    weights = predictor.design.weights
    rows = [
        _pairs(text, list({*names, *(weights.columns if weights else ())})) for text in spec.prediction.at
    ]
    for text, row in zip(spec.prediction.at, rows, strict=True):
        if lacking := [name for name in names if name not in row]:
            raise UsageError(
                f"--at {quoted(text)} lacks {listed(map(quoted, lacking))}. Give every feature a value."
            )
    return frame_reader(pd.DataFrame(rows, dtype=object), spec.reading, "--at")


def _pairs(text: str, names: list[str]) -> dict[str, str]:
    """Names and values may hold commas and equals signs, so a pair starts only at a known name."""
    if "=" not in text:
        raise UsageError(f"--at takes name=value pairs, such as --at x=1,z=2, not {quoted(text)}.")
    starts = [0, *(comma.end() for comma in re.finditer(",", text))]
    found: list[tuple[int, int, str]] = []
    for start, equals in product(starts, re.finditer("=", text)):
        fresh = start < equals.start() and (not found or start >= found[-1][1])
        if fresh and (name := find_name(text[start : equals.start()], names)):
            found.append((start, equals.end(), name))
    if not found or found[0][0]:
        match_name(text.partition("=")[0], names)
    ends = [start - 1 for start, _, _ in found[1:]] + [len(text)]
    row = {name: text[value:end] for (_, value, name), end in zip(found, ends, strict=True)}
    for value in row.values():
        if unknown := re.search(r",([^,=]+)=", value):
            match_name(unknown[1], names)
    return row


def _as_value(label: str, column: Column) -> object:
    if label in column.spellings:
        return bool(column.spellings.index(label))
    return pd.to_numeric(label) if is_plain_number(label) else label


def predictions_frame(predictor: GroupedPredictor, data: Data, spec: Spec) -> pd.DataFrame:
    if refused := spec.given & {"at", "keep", "bare"}:
        raise UsageError(
            f"{min(refused)} applies on the command line. In Python, pass a DataFrame and join the result."
        )
    run = PredictRun(predictor, data, spec)
    parts = list(run.map(lambda parsed, columns: [*columns, parsed.block.lines]))
    rows = np.concatenate([part[-1] for part in parts]) - 2  # a DataFrame's lines count from 2
    columns = {name: np.concatenate([part[i] for part in parts]) for i, name in enumerate(run.names)}
    frame = pd.DataFrame(columns, index=data.index.take(rows) if isinstance(data, pd.DataFrame) else None)
    target = predictor.design.columns.get(predictor.design.target.name)
    if target and target.kind in ("boolean", "code"):  # classes come back as the kind of value they were
        values = {label: _as_value(label, target) for label in predictor.classes}
        frame["prediction"] = frame["prediction"].map(values)
    frame.attrs["notices"] = to_json(run.notices)
    return frame
