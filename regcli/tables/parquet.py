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
    if os.path.isdir(path) and not any(
        name.endswith((".parquet", ".pq")) for *_, names in os.walk(path) for name in names
    ):
        raise UsageError(f"{path} is a folder with no Parquet files. Name the files to read.")
    arrow, datasets = (
        import_extra(name, "parquet", "Reading Parquet") for name in ("pyarrow", "pyarrow.dataset")
    )
    with _explained(path):
        # In nanoseconds, Spark's old timestamps wrap around outside the years 1678 to 2262.
        form = datasets.ParquetFileFormat(coerce_int96_timestamp_unit="us")
        dataset = datasets.dataset(os.path.abspath(path), format=form, partitioning="hive")
        stored = next(dataset.get_fragments()).physical_schema.names
        if keys := [(name, arrow.string()) for name in dataset.schema.names if name not in stored]:
            as_typed = datasets.partitioning(arrow.schema(keys), flavor="hive")  # else 042 would be 42
            dataset = datasets.dataset(os.path.abspath(path), format=form, partitioning=as_typed)
    stamps, described = [Stamp(file) for file in dataset.files], dataset.schema.pandas_metadata or {}
    indexes = [name for name in described.get("index_columns", []) if isinstance(name, str)]
    nested = [field.name for field in dataset.schema if arrow.types.is_nested(field.type)]
    names = [
        name for name in dataset.schema.names if name not in nested and not name.startswith("__index_level_")
    ]
    names.sort(
        key=lambda name: name in stored and name not in indexes
    )  # so that neither is the default target
    periods = {
        c["field_name"]: c["numpy_type"] for c in described.get("columns", []) if "period[" in c["numpy_type"]
    }

    def series(name: str, column: Any) -> Any:
        if name in periods:
            return pd.Series(pd.api.types.pandas_dtype(periods[name]).__from_arrow__(column))  # type: ignore[union-attr]
        column = (
            column.cast(arrow.string()).cast(arrow.float64())
            if arrow.types.is_decimal(column.type)
            else column
        )
        exact = {
            arrow.int64(): pd.Int64Dtype(),
            arrow.uint64(): pd.UInt64Dtype(),
        }  # gaps must not make floats
        return column.to_pandas(date_as_object=False, types_mapper=exact.get)

    def frame(batch: Any) -> pd.DataFrame:
        return pd.DataFrame({name: series(name, batch[name]) for name in batch.schema.names}, copy=False)

    def frames(size: int, positions: Sequence[int]) -> Iterator[pd.DataFrame]:
        wanted = [names[position] for position in positions]
        with _explained(path):
            for fragment, stamp in zip(dataset.get_fragments(), stamps, strict=True):
                stamp.check()
                for batch in fragment.to_batches(dataset.schema, wanted, batch_size=size, batch_readahead=0):
                    stamp.check()
                    yield frame(batch)

    with _explained(path):
        head = dataset.head(
            SAMPLE_ROWS, names, batch_size=SAMPLE_ROWS, batch_readahead=0, fragment_readahead=0
        )
        reader = FrameReader(path, frame(head), frames, dataset.count_rows(), options)
    reader.shareable, reader.indexes = True, frozenset(indexes)
    reader.notes = [f"left out the nested {listed(map(quoted, nested))}"] if nested else []
    return reader


@contextmanager
def _explained(path: str) -> Iterator[None]:
    try:
        yield
    except (import_extra("pyarrow", "parquet", "Reading Parquet").ArrowException, OSError) as error:
        raise DataError(f"{path} is damaged, or is not Parquet: {error}") from None
