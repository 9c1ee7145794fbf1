"""A Parquet file, or a folder of them that may be partitioned, with its columns' types."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pandas as pd

from regcli.core.errors import DataError, UsageError, import_extra
from regcli.core.options.groups import ReadingOptions
from regcli.core.text import listed, quoted
from regcli.tables.frame_reader import SAMPLE_ROWS, FrameReader
from regcli.tables.source import Stamp


def parquet_reader(path: str, options: ReadingOptions) -> FrameReader:
    if os.path.isdir(path) and not _has_parquet_files(path):
        raise UsageError(f"{path} is a folder with no Parquet files. Name the files to read.")
    table = _ParquetTable(path)
    with _explained(path):
        reader = FrameReader(path, table.head(), table.frames, table.dataset.count_rows(), options)
    reader.shareable = True
    reader.indexes = table.indexes
    reader.notes = [f"left out the nested {listed(map(quoted, table.nested))}"] if table.nested else []
    return reader


def _has_parquet_files(folder: str) -> bool:
    return any(name.endswith((".parquet", ".pq")) for _, _, names in os.walk(folder) for name in names)


def _library(module: str = "pyarrow") -> Any:
    return import_extra(module, "parquet", "Reading Parquet")


def _open_dataset(path: str) -> tuple[Any, list[str]]:
    """Return Arrow's dataset, and the names of its partition keys, which only the folders' names hold."""
    arrow = _library()
    datasets = _library("pyarrow.dataset")
    with _explained(path):
        # In nanoseconds, Spark's old timestamps wrap around outside the years 1678 to 2262.
        form = datasets.ParquetFileFormat(coerce_int96_timestamp_unit="us")
        dataset = datasets.dataset(os.path.abspath(path), format=form, partitioning="hive")
        stored = set(next(dataset.get_fragments()).physical_schema.names)
        keys = [name for name in dataset.schema.names if name not in stored]
        if keys:
            as_text = arrow.schema([(name, arrow.string()) for name in keys])  # else 042 would be 42
            partitioning = datasets.partitioning(as_text, flavor="hive")
            dataset = datasets.dataset(os.path.abspath(path), format=form, partitioning=partitioning)
    return dataset, keys


class _ParquetTable:
    """An Arrow dataset, read as pandas frames."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._arrow = _library()
        self.dataset, partition_keys = _open_dataset(path)
        self._stamps = [Stamp(file) for file in self.dataset.files]

        schema = self.dataset.schema
        metadata = schema.pandas_metadata or {}
        self.indexes = frozenset(name for name in metadata.get("index_columns", []) if isinstance(name, str))
        self.nested = [field.name for field in schema if self._arrow.types.is_nested(field.type)]
        self._period_types = {
            column["field_name"]: column["numpy_type"]
            for column in metadata.get("columns", [])
            if "period[" in column["numpy_type"]
        }

        usable = [
            name for name in schema.names if name not in self.nested and not name.startswith("__index_level_")
        ]
        # Partition keys and indexes go first, so that neither is the default target.
        leading = {*partition_keys, *self.indexes}
        self._names = sorted(usable, key=lambda name: name not in leading)

    def head(self) -> pd.DataFrame:
        rows = self.dataset.head(
            SAMPLE_ROWS, self._names, batch_size=SAMPLE_ROWS, batch_readahead=0, fragment_readahead=0
        )
        return self._frame(rows)

    def frames(self, size: int, positions: Sequence[int]) -> Iterator[pd.DataFrame]:
        """Yield all the rows, `size` at a time, of the columns at these positions."""
        names = [self._names[position] for position in positions]
        schema = self.dataset.schema
        with _explained(self._path):
            for fragment, stamp in zip(self.dataset.get_fragments(), self._stamps, strict=True):
                stamp.check()
                for batch in fragment.to_batches(schema, names, batch_size=size, batch_readahead=0):
                    stamp.check()
                    yield self._frame(batch)

    def _frame(self, batch: Any) -> pd.DataFrame:
        columns = {name: self._series(name, batch[name]) for name in batch.schema.names}
        return pd.DataFrame(columns, copy=False)

    def _series(self, name: str, column: Any) -> Any:
        arrow = self._arrow
        if name in self._period_types:
            period_type: Any = pd.api.types.pandas_dtype(self._period_types[name])
            return pd.Series(period_type.__from_arrow__(column))
        if arrow.types.is_decimal(column.type):
            column = column.cast(arrow.string()).cast(arrow.float64())
        # Gaps must not make floats of long whole numbers.
        exact_types = {arrow.int64(): pd.Int64Dtype(), arrow.uint64(): pd.UInt64Dtype()}
        return column.to_pandas(date_as_object=False, types_mapper=exact_types.get)


@contextmanager
def _explained(path: str) -> Iterator[None]:
    """Turn Arrow's errors into one that names the file."""
    try:
        yield
    except (_library().ArrowException, OSError) as error:
        raise DataError(f"{path} is damaged, or is not Parquet: {error}") from None
