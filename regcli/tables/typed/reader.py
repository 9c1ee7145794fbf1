"""What the readers of typed columns share, and the reader of Arrow's record batches."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from regcli.core.errors import DataError, UsageError
from regcli.core.options.groups import ReadingOptions
from regcli.core.text import listed, quoted
from regcli.numerics.arrays import Array
from regcli.tables import arrow
from regcli.tables.arrow import ArrowArray
from regcli.tables.columns import Column, Conventions, Marks, as_labels
from regcli.tables.convert import RawRows, Wanted, is_dated, is_numeric
from regcli.tables.dates import ISO
from regcli.tables.reader import Parsed, Reader

SAMPLE_ROWS = 5000
_CHUNK_CELLS = 1 << 19


class TypedRows(Protocol):
    """A run of rows. Columns go by their positions in the input."""

    def __len__(self) -> int: ...

    def column(self, position: int) -> ArrowArray: ...

    def numbers(self, positions: Sequence[int]) -> Array:
        """Return a copy of some numeric columns as doubles, with shape (columns, rows)."""


@dataclass(frozen=True)
class _Chunk:
    rows: TypedRows
    rows_above: int


class TypedReader(Reader):
    def __init__(self, name: str, header: Sequence[str], row_count: int, options: ReadingOptions) -> None:
        if options.ignore_lines:
            raise UsageError(f"--ignore-lines applies to text and workbooks, not to {name}. Use --where.")
        self.name = name
        self.size = row_count
        self.expected_rows = row_count
        self.whole = row_count <= SAMPLE_ROWS
        self.header = list(header)
        self._name_columns(is_empty=lambda position: False)
        self.conventions = Conventions(Marks.of(options.na), options.decimal, options.date_format)

    @abstractmethod
    def _type(self, position: int) -> pa.DataType:
        """Return the type of a column over the whole input."""

    @abstractmethod
    def _head(self, position: int) -> list[ArrowArray]:
        """Return a column's first `SAMPLE_ROWS` values, in one part or more."""

    @abstractmethod
    def _runs(self, size: int, positions: Sequence[int]) -> Iterator[TypedRows]:
        """Yield all the rows, about `size` at a time, with at least the columns at these positions."""

    def _starts_blank(self, position: int) -> bool:
        first = self._head(position)[0][:1]
        return not len(first) or not first[0].is_valid or bool(np.isnan(arrow.stored_numbers(first)[0]))

    def sample(self, name: str) -> Sequence[str]:
        return [cell for part in self._head(self.positions[name]) for cell in arrow.as_text(part).to_pylist()]

    def level_order(self, name: str) -> Sequence[str] | None:
        position = self.positions[name]
        column_type = self._type(position)
        if not pa.types.is_dictionary(column_type) or not column_type.ordered:
            return None
        cells: list[str] = arrow.as_text(self._head(position)[0].dictionary).to_pylist()
        return cells

    def describe(
        self, name: str, cells: Callable[[], Mapping[str, int]], like: Column | None = None
    ) -> Column:
        position = self.positions[name]
        column_type = self._type(position)
        is_amount = is_numeric(column_type) or pa.types.is_duration(column_type)
        if is_dated(column_type) and (like is None or like.kind == "date"):
            return Column(name, "date", date_format=ISO)
        if like is not None:
            if is_amount and like.kind == "number":
                return Column(name, "number", unit=like.unit)
            return super().describe(name, cells, like)
        if pa.types.is_dictionary(column_type):
            return Column(name, "code" if is_numeric(column_type.value_type) else "label")
        if is_amount and not self.conventions.date_format:
            if self._starts_blank(position) and not any(cells()):
                return Column(name, "empty", settled=False)
            return Column(name, "number")
        column = super().describe(name, cells)
        is_text = not is_amount and not pa.types.is_decimal(column_type)
        if column.kind == "number" and is_text and column.plain:  # its spelling may matter
            labelled = as_labels(column, cells(), self.whole)
            if labelled.kind == "label":
                return labelled
        return column

    def chunks(self, again: bool, wanted: Wanted) -> Iterator[tuple[_Chunk, int]]:
        # A run that keeps empty rows may echo any cell.
        positions = (
            range(len(self.header)) if wanted.keep_empty else sorted({*wanted.columns, *wanted.tested})
        )
        chunk_rows = max(4096, _CHUNK_CELLS // max(len(positions), 4))
        rows_above = 0
        for rows in self._runs(chunk_rows, positions or [0]):
            yield _Chunk(rows, rows_above), len(rows)
            rows_above += len(rows)

    def parse(self, chunk: _Chunk, wanted: Wanted) -> Parsed:
        rows = chunk.rows
        others = {
            position: rows.column(position)
            for position, column in wanted.uses
            if not self._comes_as_doubles(position, column)
        }
        numeric = [position for position in dict(wanted.uses) if position not in others]
        places = {position: place for place, position in enumerate(numeric)}
        # Lines count as they would in the same table saved as CSV, where the header is line 1.
        lines = chunk.rows_above + 2 + np.arange(len(rows))
        raw = RawRows(self.name, lines, rows.numbers(numeric), places, others)
        block, kept = wanted.block(raw, self.conventions.marks)
        wanted.check_identifiers(block)

        def cells(positions: Sequence[int]) -> list[ArrowArray]:
            texts = [arrow.as_text(rows.column(position)) for position in positions]
            return texts if kept.all() else [column.filter(arrow.from_numpy(kept)) for column in texts]

        return Parsed(block, cells)

    def _comes_as_doubles(self, position: int, column: Column) -> bool:
        """Tell whether a column needs only a copy. A mark from --na must be rounded as a float32 was."""
        column_type = self._type(position)
        has_rounded_marks = self.conventions.marks.given and column_type == pa.float32()
        return column.kind == "number" and is_numeric(column_type) and not has_rounded_marks


@contextmanager
def explained(path: str, form: str) -> Iterator[None]:
    """Turn Arrow's errors into one that names the file."""
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise DataError(f"{path} is damaged, or is not {form}: {error}") from None


def computable(array: ArrowArray) -> ArrowArray:
    """Return an array in a type that Arrow's kernels take."""
    column_type = array.type
    if isinstance(column_type, pa.BaseExtensionType):
        return computable(array.storage)
    if pa.types.is_string_view(column_type) or pa.types.is_string(column_type):
        return array.cast(arrow.TEXT)
    if pa.types.is_nested(column_type):  # such as pandas' intervals
        return arrow.as_text(array)
    if pa.types.is_float16(column_type):
        return array.cast(pa.float32())
    if pa.types.is_dictionary(column_type):
        values = computable(array.dictionary)
        return pa.DictionaryArray.from_arrays(array.indices, values, ordered=column_type.ordered, safe=False)
    return array


@dataclass(frozen=True)
class ArrowRows:
    columns: Mapping[int, ArrowArray]
    length: int

    def __len__(self) -> int:
        return self.length

    def column(self, position: int) -> ArrowArray:
        return computable(self.columns[position])

    def numbers(self, positions: Sequence[int]) -> Array:
        values = np.empty((len(positions), self.length))
        for row, position in zip(values, positions, strict=True):
            array = self.columns[position]
            if array.null_count < self.length:
                row[:] = arrow.stored_numbers(array)
            if array.null_count:
                row[~arrow.is_present(array)] = np.nan
        return values


class Batches(Protocol):
    """Arrow's record batches, from wherever they are kept. A column's type may differ between them."""

    @property
    def name(self) -> str: ...

    @property
    def schema(self) -> Any: ...

    @property
    def row_count(self) -> int: ...

    @property
    def keys(self) -> Sequence[str]:
        """The columns that only the names of folders hold."""

    def check_column(self, place: int) -> None:
        """Raise an error if the column at this place in the schema cannot be used."""

    def read(self, size: int, places: Sequence[int]) -> Iterator[list[ArrowArray]]:
        """Yield the columns at these places in the schema, at most `size` rows at a time."""


class ArrowReader(TypedReader):
    def __init__(self, batches: Batches, options: ReadingOptions) -> None:
        self._batches = batches
        fields = list(batches.schema)
        metadata = batches.schema.pandas_metadata or {}
        indexes = frozenset(name for name in metadata.get("index_columns", []) if isinstance(name, str))
        self._period_types = {
            column["field_name"]: column["numpy_type"]
            for column in metadata.get("columns", [])
            if "period[" in column["numpy_type"]
        }
        nested = [field.name for field in fields if pa.types.is_nested(field.type)]
        usable = [
            place
            for place, field in enumerate(fields)
            if field.name not in nested and not field.name.startswith("__index_level_")
        ]
        # Partition keys and indexes go first, so that neither is the default target.
        leading = {*batches.keys, *indexes}
        self._places = sorted(usable, key=lambda place: fields[place].name not in leading)
        if not self._places:
            raise UsageError(f"{batches.name} has no columns of numbers, dates or text.")
        super().__init__(
            batches.name, [fields[place].name for place in self._places], batches.row_count, options
        )
        self._types = [
            pa.timestamp("us") if name in self._period_types else fields[place].type
            for name, place in zip(self.header, self._places, strict=True)
        ]
        self.indexes = indexes
        if nested:
            self.notes = [*self.notes, f"left out the nested {listed(map(quoted, nested))}"]
        self._first_runs = self._read_head()

    def _read_head(self) -> list[ArrowRows]:
        runs = []
        wanted_rows = SAMPLE_ROWS
        for rows in self._runs(SAMPLE_ROWS, range(len(self.header))):
            length = min(len(rows), wanted_rows)
            runs.append(
                ArrowRows({position: array[:length] for position, array in rows.columns.items()}, length)
            )
            wanted_rows -= length
            if not wanted_rows:
                break
        return runs

    def _type(self, position: int) -> pa.DataType:
        return self._types[position]

    def _head(self, position: int) -> list[ArrowArray]:
        return [rows.column(position) for rows in self._first_runs]

    def describe(
        self, name: str, cells: Callable[[], Mapping[str, int]], like: Column | None = None
    ) -> Column:
        self._batches.check_column(self._places[self.positions[name]])
        return super().describe(name, cells, like)

    def _runs(self, size: int, positions: Sequence[int]) -> Iterator[ArrowRows]:
        if not self.size:
            yield ArrowRows({position: pa.nulls(0, self._types[position]) for position in positions}, 0)
            return
        for arrays in self._batches.read(size, [self._places[position] for position in positions]):
            columns = dict(zip(positions, arrays, strict=True))
            for position in positions if self._period_types else ():
                if self.header[position] in self._period_types:
                    columns[position] = _period_starts(
                        columns[position], self._period_types[self.header[position]]
                    )
            if len(arrays[0]):
                yield ArrowRows(columns, len(arrays[0]))


def _period_starts(ordinals: ArrowArray, period_type: str) -> ArrowArray:
    """Return the first moments of pandas' periods, whose numbering only pandas knows."""
    import pandas as pd

    dtype: Any = pd.api.types.pandas_dtype(period_type)
    return pa.array(pd.Series(dtype.__from_arrow__(ordinals)).dt.start_time)


@dataclass(frozen=True)
class TableBatches:
    """An Arrow table that is in memory."""

    name: str
    table: Any
    keys: Sequence[str] = ()

    @property
    def schema(self) -> Any:
        return self.table.schema

    @property
    def row_count(self) -> int:
        return int(self.table.num_rows)

    def check_column(self, place: int) -> None:
        """A table's columns each have one type."""

    def read(self, size: int, places: Sequence[int]) -> Iterator[list[ArrowArray]]:
        table = self.table.select(places)
        for start in range(0, table.num_rows, size):
            yield [arrow.whole(column) for column in table.slice(start, size).columns]


def table_reader(table: Any, options: ReadingOptions, name: str) -> ArrowReader:
    reader = ArrowReader(TableBatches(name, table), options)
    reader.is_in_memory = True
    return reader
