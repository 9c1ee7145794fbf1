"""A Parquet file, or a folder of them that may be partitioned. Each file's values keep their own types."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from regcli.core.errors import DataError, UsageError
from regcli.core.text import quoted
from regcli.tables import arrow
from regcli.tables.arrow import ArrowArray
from regcli.tables.convert import is_dated, is_numeric
from regcli.tables.source import Stamp
from regcli.tables.typed.reader import explained

_TABLE_FORMATS = {"_delta_log": "a Delta", ".hoodie": "a Hudi"}
"""The folders that mark a table whose log says which of its files still count."""
_NULL_KEY = "__HIVE_DEFAULT_PARTITION__"


def _files_in(folder: str) -> list[str]:
    """List a folder's files in order. Names that start with a dot or an underscore hold no rows."""
    paths = []
    for parent, folders, names in os.walk(folder, followlinks=True):
        for mark in _TABLE_FORMATS.keys() & folders:
            raise UsageError(
                f"{parent} is {_TABLE_FORMATS[mark]} table, whose files include rows that were removed. "
                "Export its current version to plain Parquet, and name that."
            )
        folders[:] = [name for name in folders if not name.startswith((".", "_"))]
        paths += [os.path.join(parent, name) for name in names if not name.startswith((".", "_"))]
    if not any(path.endswith((".parquet", ".pq")) for path in paths):
        raise UsageError(f"{folder} is a folder with no Parquet files. Name the files to read.")
    return sorted(paths)


def _keys_of(path: str, root: str) -> dict[str, str]:
    """Return the partition keys that the folders below the root name, as text, since 042 is not 42."""
    folders = os.path.relpath(path, root).split(os.sep)[:-1]
    pairs = (folder.split("=", 1) for folder in folders if "=" in folder)
    return {unquote(name): "" if value == _NULL_KEY else unquote(value) for name, value in pairs}


def _opened(path: str) -> Any:
    # In nanoseconds, Spark's old timestamps wrap around outside the years 1678 to 2262.
    return parquet.ParquetFile(path, coerce_int96_timestamp_unit="us", pre_buffer=False, buffer_size=1 << 20)


@dataclass(frozen=True)
class _File:
    name: str
    path: str
    stamp: Stamp
    types: dict[str, pa.DataType]
    keys: dict[str, str]


def _family(column_type: pa.DataType) -> str:
    """Name the kind of value that a type holds. Types of one kind can share a column."""
    if pa.types.is_dictionary(column_type):
        return _family(column_type.value_type)
    if is_numeric(column_type) or pa.types.is_decimal(column_type):
        return "numbers"
    if is_dated(column_type):
        return "dates"
    if pa.types.is_duration(column_type):
        return "durations"
    return "true and false" if pa.types.is_boolean(column_type) else "text"


def _common_type(types: Sequence[pa.DataType]) -> pa.DataType:
    """Return the type by which a column is judged. Each file's values are still read from their own."""
    if len(set(types)) == 1:
        return types[0]
    if all(map(is_numeric, types)):
        return pa.float64()
    if all(map(is_dated, types)) or all(map(pa.types.is_duration, types)):
        return types[0]
    return arrow.TEXT


class ParquetBatches:
    def __init__(self, path: str) -> None:
        self.name = path
        self.row_count = 0
        self._files: list[_File] = []
        metadata = None
        for name in _files_in(path) if os.path.isdir(path) else [path]:
            stamp = Stamp(name)
            with explained(name, "Parquet"), _opened(name) as file:
                schema = file.schema_arrow
                self.row_count += file.metadata.num_rows
            metadata = metadata or schema.metadata
            types = dict(zip(schema.names, schema.types, strict=True))
            if len(types) < len(schema):
                raise DataError(f"{name} has two columns of one name. Rename one, and save it again.")
            keys = {key: value for key, value in _keys_of(name, path).items() if key not in types}
            self._files.append(_File(name, os.path.abspath(name), stamp, types, keys))
        self.keys = list(dict.fromkeys(key for file in self._files for key in file.keys))
        stored = [name for file in self._files for name in file.types]
        self._names = list(dict.fromkeys([*stored, *self.keys]))
        self.schema = pa.schema([(name, self._type_of(name)) for name in self._names], metadata)

    def _holders(self, name: str) -> list[_File]:
        """Return the files that give a column a type. One in which it is blank throughout may give none."""
        return [file for file in self._files if name in file.types and not pa.types.is_null(file.types[name])]

    def _type_of(self, name: str) -> pa.DataType:
        types = [file.types[name] for file in self._holders(name)]
        return arrow.TEXT if name in self.keys or not types else _common_type(types)

    def check_column(self, place: int) -> None:
        name = self._names[place]
        file_of_family = {_family(file.types[name]): file.name for file in reversed(self._holders(name))}
        if len(file_of_family) > 1:
            kinds = " and ".join(f"{family} in {file}" for family, file in reversed(file_of_family.items()))
            raise DataError(f"Column {quoted(name)} holds {kinds}. Give it one type, or --exclude it.")

    def read(self, size: int, places: Sequence[int]) -> Iterator[list[ArrowArray]]:
        names = [self._names[place] for place in places]
        for file in self._files:
            file.stamp.check()
            stored = [name for name in names if name in file.types and not pa.types.is_null(file.types[name])]
            with explained(file.name, "Parquet"), _opened(file.path) as opened:
                for batch in opened.iter_batches(size, columns=stored or list(file.types)[:1]):
                    file.stamp.check()
                    arrays = dict(zip(batch.schema.names, batch.columns, strict=True)) if stored else {}
                    yield [
                        arrays[name] if name in arrays else self._absent(file, name, batch.num_rows)
                        for name in names
                    ]

    def _absent(self, file: _File, name: str, length: int) -> ArrowArray:
        """Return a column that a file does not store: its partition's key, or gaps."""
        if name not in file.keys:
            return pa.nulls(length, self.schema.field(name).type)
        return pa.DictionaryArray.from_arrays(
            arrow.from_numpy(np.zeros(length, np.int8)), arrow.from_texts([file.keys[name]])
        )
