"""`predict`: each row's prediction beside its own cells, as CSV, as a report or as a frame."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from regcli.analysis.prediction.layout import Layout, typed_records
from regcli.analysis.prediction.stream import PredictionStream
from regcli.commands.predictions import Predictions
from regcli.core.errors import UsageError
from regcli.core.options.spec import Spec
from regcli.core.report import Estimate, Notice, Report, Table
from regcli.core.text import spreadsheet_text
from regcli.fitted.groups import GroupedPredictor
from regcli.fitted.serialise import to_json
from regcli.numerics.arrays import Array
from regcli.reports import echo
from regcli.tables.foreign import as_frame, names_inputs
from regcli.tables.reader import Parsed
from regcli.tables.table import Data

_FIRST_LINE = 2
"""A frame's rows are numbered as the lines of a file with a header would be."""


class PredictRun:
    """One run over some input. Its notices are complete once its rows have been taken."""

    def __init__(self, predictor: GroupedPredictor, data: Data, spec: Spec, is_live: bool = False) -> None:
        self._stream = PredictionStream(predictor, data, spec, is_live)
        self._spec = spec

    @property
    def notices(self) -> list[Notice]:
        return self._stream.notices

    def csv(self) -> Iterator[bytes]:
        layout = Layout.of(self._stream, self._spec)

        def as_lines(parsed: Parsed, columns: list[Array]) -> bytes:
            return echo.with_columns(parsed, layout.positions[parsed.block.source], columns)

        # The header waits for the first rows, so that an early error leaves no output.
        pending = echo.as_csv([[*layout.echoed_headings, *map(spreadsheet_text, layout.new_headings)]])
        for lines in self._stream.map(as_lines):
            yield pending + lines
            pending = b""
        yield pending

    def report(self) -> Report:
        """Gather all the rows, for the formats that need them at once."""
        layout = Layout.of(self._stream, self._spec)

        def as_rows(parsed: Parsed, columns: list[Array]) -> list[list[Any]]:
            echoed_rows = echo.kept_cells(parsed, layout.positions[parsed.block.source])
            new_columns = [
                to_json(column) if column.dtype == float else column.tolist() for column in columns
            ]
            return [[*cells, *new] for cells, *new in zip(echoed_rows, *new_columns, strict=True)]

        rows = [row for run in self._stream.map(as_rows) for row in run]
        table = Table([*layout.echoed_headings, *map(Estimate, layout.new_headings)], rows)
        notices = self.notices
        fields = {"predictions": typed_records(self._stream, layout, rows), "notices": to_json(notices)}
        return Report(fields, table, [table], notices)

    def frame(self, index: pd.Index | None) -> Predictions:
        """Gather the new columns, after any values from --at. `index` is that of the input, if it has one."""
        stream = self._stream
        runs = list(stream.map(lambda parsed, columns: [parsed.block.lines, *columns]))
        notices = to_json(self.notices)
        lines, *columns = map(np.concatenate, zip(*runs, strict=True))
        if index is not None:
            index = index.take(lines - _FIRST_LINE)
        frame = pd.DataFrame(dict(zip(stream.names, columns, strict=True)), index=index)
        if class_values := stream.class_values():
            frame["prediction"] = frame["prediction"].map(class_values)
        if self._spec.prediction.at:
            typed_values = pd.DataFrame(self.report().fields["predictions"]).iloc[:, : -len(stream.names)]
            frame = pd.concat([typed_values, frame], axis=1)
        predictions = Predictions(frame)
        predictions.attrs["notices"] = notices
        return predictions


def predictions_frame(predictor: GroupedPredictor, data: Data, spec: Spec) -> pd.DataFrame:
    if refused := spec.given & {"keep", "bare"}:
        raise UsageError(
            f"{min(refused)} applies on the command line. In Python, pass a DataFrame and join the result."
        )
    if not names_inputs(data):
        data = as_frame(data)
    index = data.index if isinstance(data, pd.DataFrame) else None
    return PredictRun(predictor, data, spec).frame(index)
