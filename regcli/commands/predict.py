"""`predict`: each row's prediction beside its own cells, as CSV, as a report or as a frame."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from regcli.analysis.prediction.layout import Layout, number_speller
from regcli.analysis.prediction.stream import PredictionStream
from regcli.core.errors import UsageError
from regcli.core.options.spec import Spec
from regcli.core.report import Estimate, Notice, Report, Table
from regcli.core.text import spreadsheet_text
from regcli.fitted.groups import GroupedPredictor
from regcli.fitted.serialise import to_json
from regcli.numerics.arrays import Array
from regcli.numerics.parallel import ordered_map
from regcli.reports import echo
from regcli.tables.arrow import ArrowArray
from regcli.tables.foreign import as_frame
from regcli.tables.reader import Parsed
from regcli.tables.table import Data

if TYPE_CHECKING:
    import pandas as pd

_FIRST_LINE = 2
"""A frame's rows are numbered as the lines of a file with a header would be."""


@dataclass(frozen=True)
class _Answered:
    """A run of rows: the cells that are echoed, and the new columns."""

    cells: list[ArrowArray]
    columns: list[Array]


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
            return echo.as_csv(parsed, layout.positions[parsed.block.source], layout.is_whole_row, columns)

        # The header waits for the first rows, so that an early error leaves no output.
        pending = echo.csv_header([*layout.echoed_headings, *map(spreadsheet_text, layout.new_headings)])
        for lines in self._stream.map(as_lines):
            yield pending + lines
            pending = b""
        yield pending

    def json(self) -> Iterator[bytes]:
        """Gather all the rows first, since any one of them may decide that a column is text."""
        layout = Layout.of(self._stream, self._spec)
        runs = self._all_runs(layout)
        class_values = self._stream.class_values()

        def speller_of(place: int) -> Any:
            return number_speller(
                self._stream, layout.echoed_headings[place], [run.cells[place] for run in runs]
            )

        spellers = list(ordered_map(speller_of, range(len(layout.echoed_headings))))

        def as_records(run: _Answered) -> bytes:
            echoed = [
                echo.json_numbers(spell(cells)) if spell else echo.json_texts(cells)
                for spell, cells in zip(spellers, run.cells, strict=True)
            ]
            new = [echo.json_values(column, class_values) for column in run.columns]
            return echo.json_records(layout.keys, [*echoed, *new])

        yield b'{\n  "predictions": ['
        for position, records in enumerate(ordered_map(as_records, runs)):
            yield records if position else records.removeprefix(b",")
        yield f'\n  ],\n  "notices": {json.dumps(to_json(self.notices))}\n}}\n'.encode()

    def report(self) -> Report:
        """Gather all the rows, for the formats that are tables."""
        layout = Layout.of(self._stream, self._spec)
        rows: list[Any] = []
        for run in self._all_runs(layout):
            echoed = [cells.to_pylist() for cells in run.cells]
            new = [to_json(column) if column.dtype == float else column.tolist() for column in run.columns]
            rows += zip(*echoed, *new, strict=True)
        table = Table([*layout.echoed_headings, *map(Estimate, layout.new_headings)], rows)
        return Report({}, table, [table], self.notices)

    def _all_runs(self, layout: Layout) -> list[_Answered]:
        def answered(parsed: Parsed, columns: list[Array]) -> _Answered:
            return _Answered(parsed.cells(layout.positions[parsed.block.source]), columns)

        return [run for run in self._stream.map(answered) if len(run.columns[0])]

    def frame(self, index: pd.Index | None) -> pd.DataFrame:
        """Gather the new columns, after any values from --at. `index` is that of the input, if it has one."""
        import pandas as pd

        from regcli.commands.predictions import Predictions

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
            records = json.loads(b"".join(self.json()))["predictions"]
            typed_values = pd.DataFrame(records).iloc[:, : -len(stream.names)]
            frame = pd.concat([typed_values, frame], axis=1)
        predictions = Predictions(frame)
        predictions.attrs["notices"] = notices
        return predictions


def predictions_frame(predictor: GroupedPredictor, data: Data, spec: Spec) -> pd.DataFrame:
    if refused := spec.given & {"keep", "bare"}:
        raise UsageError(
            f"{min(refused)} applies on the command line. In Python, pass a DataFrame and join the result."
        )
    import pandas as pd

    if isinstance(data, pd.Series | Mapping):  # these may bring an index
        data = as_frame(data)
    index = data.index if isinstance(data, pd.DataFrame) else None
    return PredictRun(predictor, data, spec).frame(index)
