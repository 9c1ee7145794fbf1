"""Inputs whose columns already have types."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from regcli.core.errors import UsageError
from regcli.core.options.groups import ReadingOptions
from regcli.numerics.arrays import slices
from regcli.tables.columns import Column, Conventions, Marks, as_labels
from regcli.tables.convert import Wanted
from regcli.tables.dates import ISO
from regcli.tables.reader import Parsed, Reader

SAMPLE_ROWS = 5000
_CHUNK_CELLS = 1 << 20


def _texts(series: pd.Series[Any]) -> list[str]:
    values = (
        series.to_numpy() if series.dtype == np.float32 else series.tolist()
    )  # each prints its own digits
    return ["" if gap else str(value) for value, gap in zip(values, series.isna().tolist(), strict=True)]


class FrameReader(Reader):
    def __init__(
        self,
        name: str,
        head: pd.DataFrame,
        frames: Callable[[int, Sequence[int]], Iterator[pd.DataFrame]],
        rows: int,
        options: ReadingOptions,
    ) -> None:
        """`frames` yields all the rows, so many at a time, of the columns at some positions."""
        if options.ignore_lines:
            raise UsageError(f"--ignore-lines applies to text and workbooks, not to {name}. Use --where.")
        self.name, self._frames, self.size, self.whole = name, frames, rows, rows <= SAMPLE_ROWS
        self.expected_rows = rows
        self._head, self._dtypes = head, head.dtypes.tolist()
        self.header = [str(label) for label in head.columns]
        self._name_columns(lambda position: False)
        self.conventions = Conventions(Marks.of(options.na), options.decimal, options.date_format)

    def sample(self, name: str) -> Sequence[str]:
        return _texts(self._head.iloc[:, self.positions[name]])

    def describe(
        self, name: str, cells: Callable[[], Mapping[str, int]], like: Column | None = None
    ) -> Column:
        position = self.positions[name]
        dtype = self._dtypes[position]
        if like is None and isinstance(dtype, pd.CategoricalDtype):
            return Column(name, "code" if dtype.categories.dtype.kind in "fiu" else "label")
        if dtype.kind in "fium" and (like.kind == "number" if like else not self.conventions.date_format):
            starts_blank = like is None and (not len(self._head) or pd.isna(self._head.iat[0, position]))
            empty = starts_blank and not any(cells())
            return Column(
                name, "empty" if empty else "number", settled=not empty, unit=like.unit if like else ""
            )
        if (dtype.kind == "M" or isinstance(dtype, pd.PeriodDtype)) and (like is None or like.kind == "date"):
            return Column(name, "date", date_format=ISO)
        column = super().describe(name, cells, like)
        if column.kind == "number" and like is None and dtype.kind == "O":  # text whose spelling matters
            labelled = as_labels(column, cells(), self.whole)
            return labelled if labelled.kind == "label" else column
        return column

    def chunks(self, again: bool, wanted: Wanted) -> Iterator[tuple[tuple[pd.DataFrame, int], int]]:
        start, positions = 0, self._read_positions(wanted)
        for frame in self._frames(max(4096, _CHUNK_CELLS // max(len(positions), 4)), positions):
            yield (frame, start), len(frame)
            start += len(frame)

    def _read_positions(self, wanted: Wanted) -> Sequence[int]:
        """A run that keeps empty rows may echo any of their cells."""
        positions = sorted({*wanted.columns, *wanted.tested})
        return positions if positions and not wanted.keep_empty else range(len(self.header))

    def parse(self, chunk: tuple[pd.DataFrame, int], wanted: Wanted) -> Parsed:
        frame, start = chunk
        places = {position: place for place, position in enumerate(self._read_positions(wanted))}
        columns, tested = ({places[i]: c for i, c in own.items()} for own in (wanted.columns, wanted.tested))
        # Lines count as they would in the same table saved as CSV, where the header is line 1.
        block, kept = replace(wanted, columns=columns, tested=tested).block(
            frame, self.conventions.marks, self.name, start + 2 + np.arange(len(frame))
        )

        def cells() -> list[list[str]]:
            columns = (_texts(series) for _, series in (frame if kept.all() else frame[kept]).items())
            return [list(row) for row in zip(*columns, strict=True)]

        return Parsed(block, cells)


def frame_reader(frame: pd.DataFrame, options: ReadingOptions, name: str = "the DataFrame") -> FrameReader:
    frame = frame.copy(deep=False)  # copy-on-write then shields the rows from the caller's later edits

    def frames(size: int, positions: Sequence[int]) -> Iterator[pd.DataFrame]:
        columns = slice(None) if len(positions) == frame.shape[1] else list(positions)
        return (frame.iloc[rows].iloc[:, columns] for rows in slices(max(len(frame), 1), size))

    reader = FrameReader(name, frame.iloc[:SAMPLE_ROWS], frames, len(frame), options)
    reader.is_in_memory = True
    return reader
