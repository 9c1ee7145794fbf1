"""One chunk of text to a Block: its odd lines are taken out, and Arrow parses the rest."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from regcli.core.errors import DataError, row_error
from regcli.core.text import quoted
from regcli.numerics.arrays import Array
from regcli.tables import arrow
from regcli.tables.arrow import ArrowArray
from regcli.tables.block import Block
from regcli.tables.columns import Column, DoubtError
from regcli.tables.convert import ZERO_PADDED_CELL, RawRows, Wanted
from regcli.tables.reader import Parsed
from regcli.tables.text.chunks import Chunk
from regcli.tables.text.dialect import ONE_COLUMN, Record, is_among
from regcli.tables.text.odd_lines import MisfitError, OddLines, line_ranges
from regcli.tables.text.top import Top

_NUMBER = pa.float64()
_REPEATED_TEXT = pa.dictionary(pa.int32(), arrow.TEXT)
_CACHED_BYTES = 1 << 17
_MANY_COLUMNS = 1000
_ROWS_TO_GLANCE_AT = 32


@dataclass
class ChunkParser:
    odd_lines: OddLines
    decimal: str
    nameless: list[int]
    """The columns that have no name, and so must stay empty."""
    top: Top
    all_chunks: Callable[[], Iterator[Chunk]]
    """A fresh pass over the input, so that advice can name every line that it applies to."""

    def __post_init__(self) -> None:
        self._source = self.odd_lines.margins.source
        self._layout = self.odd_lines.margins.layout
        self._dialect = self._layout.dialect.regular
        self._names = [str(position) for position in range(self._layout.width)]

    def parse(self, chunk: Chunk, wanted: Wanted) -> Parsed:
        rows = self.odd_lines.rows_of(chunk, wanted.keep_empty)
        raw, rows = self._raw_rows(rows, wanted)
        try:
            block, kept = wanted.block(raw, self._layout.marks)
        except DoubtError as error:
            raise self._explained(error, rows) from None
        block.tally.skipped = rows.skipped
        self._count_padded(rows, kept, wanted, raw, block)
        wanted.check_identifiers(block)
        self._refuse_extra_headers(block, wanted)

        def cells(positions: Sequence[int]) -> list[ArrowArray]:
            texts = self._texts(rows.take(kept), positions)
            return [texts[position] for position in positions]

        return Parsed(block, cells, verbatim=lambda: self._verbatim(rows.take(kept)))

    def _raw_rows(self, rows: Chunk, wanted: Wanted) -> tuple[RawRows, Chunk]:
        """Parse the wanted columns. Return them, and the rows, any of uneven width among them rewritten."""
        types = self._types(rows, wanted) | dict.fromkeys(self.nameless, _REPEATED_TEXT)
        try:
            raw, uneven = self._read(rows, types)
        except pa.ArrowInvalid:  # some cell is no plain number, so the rules for text must judge its column
            raw, uneven = self._read(rows, types | dict.fromkeys(self._odd_columns(rows, types), arrow.TEXT))
        if uneven:
            return self._raw_rows(self._evened(rows, uneven), wanted)
        for position in self.nameless:
            self._refuse_filled(raw.others[position], rows)
        return raw, rows

    def _types(self, rows: Chunk, wanted: Wanted) -> dict[int, pa.DataType]:
        """Choose the type that Arrow gives each column: a double where its own conversion serves."""
        # Where semicolons separate and no mark has shown itself, 1.200 must not pass for 1.2.
        has_doubtful_points = self._dialect.sep == ";" and b"." in rows.data

        def type_of(column: Column) -> pa.DataType:
            if not column.plain:
                return arrow.TEXT
            if column.is_label:
                return _REPEATED_TEXT
            is_in_doubt = has_doubtful_points and not column.settled
            is_native = column.kind == "number" and column.decimal == self.decimal and not is_in_doubt
            return _NUMBER if is_native else arrow.TEXT

        types: dict[int, pa.DataType] = {}
        for position, column in wanted.uses:
            column_type = type_of(column)
            is_agreed = types.get(position, column_type) is column_type
            types[position] = column_type if is_agreed else arrow.TEXT
        return types

    def _read(self, rows: Chunk, types: Mapping[int, pa.DataType]) -> tuple[RawRows, list[int]]:
        """Parse some columns, the doubles into one matrix. Also return the positions of uneven records."""
        numeric = [position for position, column_type in types.items() if column_type is _NUMBER]
        textual = [position for position, column_type in types.items() if column_type is not _NUMBER]
        places = {position: place for place, position in enumerate(numeric)}
        if not len(rows):
            nothing = dict.fromkeys(textual, arrow.from_texts([]))
            return RawRows(self._source, rows.lines, np.empty((len(numeric), 0)), places, nothing), []
        table, uneven = self._table(rows, {position: types[position] for position in (*numeric, *textual)})
        numbers = np.empty((0, len(rows)))
        if numeric and not uneven:
            (batch,) = table.select(range(len(numeric))).combine_chunks().to_batches()
            numbers = arrow.to_matrix(batch)
            gaps = np.count_nonzero(np.isnan(numbers))
            if gaps and gaps > sum(column.null_count for column in batch.columns):
                raise pa.ArrowInvalid("A cell says nan, which is not one of the marks for a gap.")
        others = {position: arrow.whole(table[self._names[position]]) for position in textual}
        return RawRows(self._source, rows.lines, numbers, places, others), uneven

    def _odd_columns(self, rows: Chunk, types: Mapping[int, pa.DataType]) -> Iterator[int]:
        """Yield the columns that were to be doubles, but hold something besides plain numbers and gaps."""
        numeric = [position for position, column_type in types.items() if column_type is _NUMBER]
        table, _ = self._table(rows, dict.fromkeys(numeric, arrow.TEXT), has_nulls_in_text=True)
        for position, column in zip(numeric, table.columns, strict=True):
            cells = arrow.whole(column)
            if self.decimal == ",":
                cells = arrow.kernels().replace_substring(cells, ".", "?")
                cells = arrow.kernels().replace_substring(cells, ",", ".")
            try:
                gaps = np.count_nonzero(np.isnan(arrow.to_floats(cells.cast(_NUMBER))))
            except pa.ArrowInvalid:
                yield position
            else:
                if gaps > cells.null_count:
                    yield position

    def _table(
        self, rows: Chunk, types: Mapping[int, pa.DataType], has_nulls_in_text: bool = False
    ) -> tuple[pa.Table, list[int]]:
        """Return these columns in this order, and the positions of the records that Arrow finds uneven."""
        type_of_name = {self._names[position]: column_type for position, column_type in types.items()}
        type_of_name = type_of_name or {self._names[0]: arrow.TEXT}  # no columns would mean all of them
        uneven = []

        def note(row: Any) -> str:
            uneven.append(row.number - 1)
            return "skip"

        table = arrow_csv.read_csv(
            pa.BufferReader(rows.data),
            arrow_csv.ReadOptions(use_threads=False, block_size=len(rows.data) + 1, column_names=self._names),
            arrow_csv.ParseOptions(
                delimiter=self._dialect.sep,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=note,
                pad_short_rows=not self._layout.dialect.aligned,
            ),
            arrow_csv.ConvertOptions(
                check_utf8=False,
                include_columns=list(type_of_name),
                column_types=type_of_name,
                null_values=self._marks_for(rows, len(types)),
                strings_can_be_null=has_nulls_in_text,
                decimal_point=self.decimal,
            ),
        )
        return table, uneven

    def _marks_for(self, rows: Chunk, columns: int) -> list[str]:
        """List the marks for a gap. Arrow indexes them for each column, so a wide table gets just its own."""
        marks = self._layout.marks.in_numbers
        return [mark for mark in marks if columns < _MANY_COLUMNS or mark.encode() in rows.data]

    def _texts(self, rows: Chunk, positions: Iterable[int]) -> dict[int, ArrowArray]:
        raw, _ = self._read(rows, dict.fromkeys(positions, arrow.TEXT))
        return {position: arrow.as_text(cells) for position, cells in raw.others.items()}

    def _evened(self, rows: Chunk, uneven: list[int]) -> Chunk:
        """Cut the empty cells off records that have too many. Any other uneven record is an error."""
        new_texts = {}
        for row in uneven:
            record = rows.record(row, self._dialect)
            if self.odd_lines.is_misshapen(record):
                raise self._misshapen_error(record)
            new_texts[row] = self.odd_lines.at_full_width(record)
        return rows.with_texts(new_texts)

    def _misshapen_error(self, record: Record) -> DataError:
        if self.top.has_line(record.line + 1):
            return DataError(
                f"{self.odd_lines.misshapen_error(record, self._top_ranges)}{self.top.other_starts}"
            )

        def complete() -> DataError:
            lines = self._lines_of(lambda rows: self._read(rows, {})[1], self.odd_lines.is_misshapen)
            return self.odd_lines.misshapen_error(record, line_ranges(lines))

        return MisfitError(self.odd_lines.misshapen_error(record, str(record.line + 1)), complete)

    def _lines_of(
        self, suspects: Callable[[Chunk], Iterable[int]], is_meant: Callable[[Record], bool]
    ) -> Iterator[int]:
        """Yield the lines of the whole input's records that are among the `suspects`, and are meant."""
        with suppress(DataError):  # a later fault of another kind has its own message
            for chunk in self.all_chunks():
                rows = self.odd_lines.rows_of(chunk, keep_empty=False)
                for record in (rows.record(row, self._dialect) for row in suspects(rows)):
                    if is_meant(record):
                        yield from range(record.line + 1, record.end + 1)

    def _refuse_filled(self, cells: ArrowArray, rows: Chunk) -> None:
        cell_of_row, values = arrow.distinct(cells)
        for position, cell in enumerate(values.to_pylist()):
            if cell.strip():
                raise self.odd_lines.nameless_error(int(rows.lines[np.argmax(cell_of_row == position)]), cell)

    def _explained(self, error: DoubtError, rows: Chunk) -> DataError:
        """Add advice if the row has no figures at all, and so is more likely no row than a mistyped one."""
        start = int(np.searchsorted(rows.lines, error.line)) if error.line else len(rows)
        records = (rows.record(row, self._dialect) for row in range(start, len(rows)))
        wordy = list(takewhile(lambda record: not self._layout.has_figures(record), records))
        if self.top.has_line(error.line) and (wordy or len(self.top.lines) > 1):
            wordy = self.top.lines
            other_ways = self.top.other_starts
        elif wordy:
            other_ways = f"; if a second table starts here, {self._layout.ignoring(f'{error.line}-')}"
        else:
            return error
        adjacent = range(wordy[0].line + 1, wordy[-1].end + 1)

        def advised(lines: Iterable[int]) -> DoubtError:
            leave_out = self._layout.ignoring(line_ranges(lines) or line_ranges(adjacent) or "")
            return DoubtError(
                f"{error} If it is not a row, add {leave_out}{other_ways}", error.names, error.line
            )

        def complete() -> DataError:
            return advised(sorted({*adjacent, *self._lines_of(self._without_digits, self._is_wordy)}))

        return MisfitError(advised(adjacent), complete)

    def _is_wordy(self, record: Record) -> bool:
        return bool(self._layout.words(record)) and not self._layout.has_figures(record)

    def _without_digits(self, rows: Chunk) -> list[int]:
        """Return the positions of the records in which no numeric column starts with a figure."""
        raw, uneven = self._read(rows, dict.fromkeys(self._layout.numeric, arrow.TEXT))
        has_figure = np.zeros(len(rows) - len(uneven), bool)
        for cells in raw.others.values():
            has_figure |= arrow.matches(cells, r"^\W*[0-9][^ ]*\s*$")
        return list(np.delete(np.arange(len(rows)), uneven)[~has_figure])

    @property
    def _top_ranges(self) -> str:
        return line_ranges(range(self.top.lines[0].line + 1, self.top.lines[-1].end + 1)) or ""

    def _refuse_extra_headers(self, block: Block, wanted: Wanted) -> None:
        """Ask about lines under the header, unless a column in use shows that they hold no figures."""
        if not self.top.is_unlike_the_rows or not self.odd_lines.margins.asks or wanted.keep_empty:
            return
        first = self.top.lines[0]
        cells = [first.cells[position].strip() for position in wanted.columns if position < len(first.cells)]
        is_shown = not set(cells).isdisjoint(self._layout.words(first))
        if is_shown or not cells or first.line + 1 not in block.lines[:1]:
            return
        problem = f"{quoted(', '.join(first.filled))} has words above figures, and may belong to the header."
        leave_out = f"If it is not a row, add {self._layout.ignoring(self._top_ranges)}"
        advice = f"{leave_out}; if it is, {self._layout.ignoring('none')}{self.top.other_starts}"
        raise row_error(self._source, first.line + 1, f"{problem} {advice}")

    def _count_padded(self, rows: Chunk, kept: Array, wanted: Wanted, raw: RawRows, block: Block) -> None:
        """Count cells such as 042 in the columns that Arrow read as numbers, and that hold whole ones."""
        glance = raw.numbers[:, :_ROWS_TO_GLANCE_AT]
        may_be_whole = (~(glance > np.floor(glance)).any(axis=1)).tolist()
        if wanted.keep_empty or not any(may_be_whole):
            return
        names = {
            position: column.name
            for position, column in wanted.columns.items()
            if position in raw.places and may_be_whole[raw.places[position]]
        }
        if not names or not _may_have_padded_number(rows.data, self._dialect.sep):
            return
        for position, cells in self._texts(rows, names).items():
            count = np.count_nonzero(arrow.matches(cells, ZERO_PADDED_CELL) & kept)
            if count:
                block.tally.padded[names[position]] = int(count)

    def _verbatim(self, rows: Chunk) -> ArrowArray | None:
        """Return the rows without their line ends, if they are CSV with a cell for every column."""
        dialect = self._layout.dialect
        if dialect.sep not in (",", ONE_COLUMN) or dialect.padded:
            return None
        is_comma = np.frombuffer(rows.data, np.uint8) == ord(",")
        separators = np.count_nonzero(is_comma)
        if dialect.sep == "," and b'"' in rows.data:
            separators -= np.count_nonzero(dialect.quotes(rows.data).enclose(np.flatnonzero(is_comma)))
        if separators != len(rows) * (self._layout.width - 1):
            return None
        return arrow.kernels().ascii_rtrim(rows.texts(), "\r\n")


def _may_have_padded_number(data: bytes, sep: str) -> bool:
    """Tell whether some cell starts with 0 and another digit."""
    for start in range(0, len(data), _CACHED_BYTES):
        run = data[start - 1 : start + _CACHED_BYTES + 1] if start else b"\n" + data[: _CACHED_BYTES + 1]
        codes = np.frombuffer(run, np.uint8)
        follows_no_figure = (codes[:-2] < ord("-")) | (codes[:-2] > ord(":")) | (codes[:-2] == ord(sep))
        is_padded = follows_no_figure & (codes[1:-1] == ord("0")) & (codes[2:] - ord("0") < 10)
        if is_padded.any() and is_among(codes[:-2][is_padded], f'{sep}\r\n" '.encode()).any():
            return True
    return False
