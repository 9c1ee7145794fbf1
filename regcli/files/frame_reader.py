"""Inputs whose columns already have types: DataFrames and Parquet files."""

import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from regcli.compute.arrays import slices
from regcli.core.errors import DataError, import_extra
from regcli.core.spec import Spec
from regcli.files.columns import Column, Conventions, Marks, describe
from regcli.files.convert import to_block
from regcli.files.dates import ISO
from regcli.files.reader import Parsed, Reader
from regcli.files.source import Stamp

_SAMPLE_ROWS = 5000
_CHUNK_CELLS = 1 << 20


def _texts(series: "pd.Series[Any]") -> list[str]:
    return [
        "" if gap else str(value) for value, gap in zip(series.tolist(), series.isna().tolist(), strict=True)
    ]


class FrameReader(Reader):
    def __init__(
        self, name: str, frames: Callable[[int], Iterator[pd.DataFrame]], rows: int, spec: Spec
    ) -> None:
        """`frames` yields the rows so many at a time."""
        self.name, self._frames, self.size, self.whole = name, frames, rows, rows <= _SAMPLE_ROWS
        head = next(frames(_SAMPLE_ROWS), None)
        if head is None:
            raise DataError(f"{name} has no rows.")
        self._head, self._dtypes = head, head.dtypes.tolist()
        self.header = [str(label) for label in head.columns]
        self._name_columns(lambda position: False)
        self.conventions = Conventions(Marks.of(spec.na), spec.decimal, spec.date_format)

    def sample(self, name: str) -> Sequence[str]:
        return _texts(self._head.iloc[:, self.positions[name]])

    def describe(self, name: str, like: Column | None = None, cells: Sequence[str] | None = None) -> Column:
        dtype = self._dtypes[self.positions[name]]
        if like is None and isinstance(dtype, pd.CategoricalDtype):
            return Column(name, "code" if dtype.categories.dtype.kind in "fiu" else "label")
        if dtype.kind in "fium" and (like.kind == "number" if like else not self.conventions.date_format):
            empty = like is None and cells is None and self._is_blank(name)
            return Column(name, "empty" if empty or (cells is not None and not cells) else "number")
        if dtype.kind == "M" and (like is None or like.kind == "date"):
            return Column(name, "date", date_format=ISO)
        return describe(name, self.sample(name) if cells is None else cells, self.conventions, like)

    def _is_blank(self, name: str) -> bool:
        position = self.positions[name]
        starts_blank = not len(self._head) or pd.isna(self._head.iat[0, position])
        return bool(starts_blank and self._head.iloc[:, position].isna().all())

    def chunks(self, again: bool) -> Iterator[tuple[tuple[pd.DataFrame, int], int]]:
        start = 0
        for frame in self._frames(max(4096, _CHUNK_CELLS // max(len(self.header), 4))):
            yield (frame, start), len(frame)
            start += len(frame)

    def parse(self, chunk: tuple[pd.DataFrame, int], columns: dict[str, Column], keep_empty: bool) -> Parsed:
        frame, start = chunk
        frame = frame.set_axis(range(frame.shape[1]), axis=1)
        keys = [self.positions[name] for name in columns]
        # Lines count as they would in the same table saved as CSV, where the header is line 1.
        lines = np.arange(start + 2, start + 2 + len(frame))
        block = to_block(frame, keys, list(columns.values()), self.conventions.marks, self.name, lines)

        def cells() -> list[list[str]]:
            return [list(row) for row in zip(*(_texts(frame[key]) for key in frame.columns), strict=True)]

        return Parsed(block, cells)


def frame_reader(frame: pd.DataFrame, spec: Spec, name: str = "the DataFrame") -> FrameReader:
    frame = frame.copy(deep=False)  # copy-on-write then shields the rows from the caller's later edits

    def frames(size: int) -> Iterator[pd.DataFrame]:
        return (frame.iloc[rows] for rows in slices(max(len(frame), 1), size))

    return FrameReader(name, frames, len(frame), spec)


def parquet_reader(path: str, spec: Spec) -> FrameReader:
    parquet = import_extra("pyarrow.parquet", "parquet", "Reading Parquet")
    arrow, location = import_extra("pyarrow", "parquet", "Reading Parquet"), os.path.abspath(path)
    nullable = {arrow.int64(): pd.Int64Dtype(), arrow.int32(): pd.Int32Dtype()}  # gaps must not make floats

    stamp = Stamp(path)

    def frames(size: int) -> Iterator[pd.DataFrame]:
        try:
            with parquet.ParquetFile(location) as file:
                for batch in file.iter_batches(size):
                    stamp.check()
                    yield batch.to_pandas(
                        date_as_object=False, ignore_metadata=True, types_mapper=nullable.get
                    )
        except arrow.ArrowException as error:
            raise DataError(f"{path} is damaged, or is not a Parquet file: {error}") from None

    next(frames(1), None)
    reader = FrameReader(path, frames, parquet.read_metadata(location).num_rows, spec)
    reader.shareable = True
    return reader
