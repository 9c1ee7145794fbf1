"""Inputs whose columns already have types."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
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
    """Return a column's cells as text, with gaps empty."""
    # A float32 prints its own digits only while it stays one.
    values = series.to_numpy() if series.dtype == np.float32 else series.tolist()
    is_gap = series.isna().tolist()
    return ["" if gap else str(value) for value, gap in zip(values, is_gap, strict=True)]


@dataclass(frozen=True)
class _FrameChunk:
    frame: pd.DataFrame
    rows_above: int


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
        self.name = name
        self.size = rows
        self.expected_rows = rows
        self.whole = rows <= SAMPLE_ROWS
        self._frames = frames
        self._head = head
        self._dtypes = head.dtypes.tolist()
        self.header = [str(label) for label in head.columns]
        self._name_columns(is_empty=lambda position: False)
        self.conventions = Conventions(Marks.of(options.na), options.decimal, options.date_format)

    def sample(self, name: str) -> Sequence[str]:
        return _texts(self._head.iloc[:, self.positions[name]])

    def describe(
        self, name: str, cells: Callable[[], Mapping[str, int]], like: Column | None = None
    ) -> Column:
        dtype = self._dtypes[self.positions[name]]
        is_numeric = dtype.kind in "fium"
        is_dated = dtype.kind == "M" or isinstance(dtype, pd.PeriodDtype)
        if is_dated and (like is None or like.kind == "date"):
            return Column(name, "date", date_format=ISO)
        if like is not None:
            if is_numeric and like.kind == "number":
                return Column(name, "number", unit=like.unit)
            return super().describe(name, cells, like)
        if isinstance(dtype, pd.CategoricalDtype):
            return Column(name, "code" if dtype.categories.dtype.kind in "fiu" else "label")
        if is_numeric and not self.conventions.date_format:
            if self._starts_blank(name) and not any(cells()):
                return Column(name, "empty", settled=False)
            return Column(name, "number")
        column = super().describe(name, cells)
        if column.kind == "number" and dtype.kind == "O":  # text whose spelling may matter
            labelled = as_labels(column, cells(), self.whole)
            if labelled.kind == "label":
                return labelled
        return column

    def _starts_blank(self, name: str) -> bool:
        return not len(self._head) or bool(pd.isna(self._head.iat[0, self.positions[name]]))

    def chunks(self, again: bool, wanted: Wanted) -> Iterator[tuple[_FrameChunk, int]]:
        positions = self._read_positions(wanted)
        chunk_rows = max(4096, _CHUNK_CELLS // max(len(positions), 4))
        rows_above = 0
        for frame in self._frames(chunk_rows, positions):
            yield _FrameChunk(frame, rows_above), len(frame)
            rows_above += len(frame)

    def _read_positions(self, wanted: Wanted) -> Sequence[int]:
        """Return the columns to read. A run that keeps empty rows may echo any cell, so it reads all."""
        positions = sorted({*wanted.columns, *wanted.tested})
        return positions if positions and not wanted.keep_empty else range(len(self.header))

    def parse(self, chunk: _FrameChunk, wanted: Wanted) -> Parsed:
        frame = chunk.frame
        # The frame has only the columns that were read, so their places in it differ from the input's.
        places = {position: place for place, position in enumerate(self._read_positions(wanted))}
        wanted = replace(
            wanted,
            columns={places[position]: column for position, column in wanted.columns.items()},
            tested={places[position]: column for position, column in wanted.tested.items()},
        )
        # Lines count as they would in the same table saved as CSV, where the header is line 1.
        lines = chunk.rows_above + 2 + np.arange(len(frame))
        block, kept = wanted.block(frame, self.conventions.marks, self.name, lines)

        def cells() -> list[list[str]]:
            kept_rows = frame if kept.all() else frame[kept]
            columns = (_texts(series) for _, series in kept_rows.items())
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
