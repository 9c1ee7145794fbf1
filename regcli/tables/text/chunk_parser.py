"""One chunk of text to a Block: straight through pandas if it is clean, and else record by record."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import compress, takewhile
from typing import Any

import numpy as np
import pandas as pd

from regcli.core.errors import DataError, row_error
from regcli.core.text import quoted
from regcli.numerics.arrays import Array
from regcli.tables.columns import DoubtError
from regcli.tables.convert import Wanted
from regcli.tables.reader import Parsed
from regcli.tables.text import chunks
from regcli.tables.text.chunks import Chunk, decode, offset_of_line
from regcli.tables.text.dialect import GAPS, ONE_COLUMN, Dialect, Record
from regcli.tables.text.margins import Margins

_COMMENT = re.compile(rb"#(?<![^\r\n]#)[ #\r\n]")
_NUMBERS_PER_CONVERTER = 300
_NEAR_THE_TOP = 10
_CACHED_BYTES = 1 << 17


@dataclass
class ChunkParser:
    margins: Margins
    decimal: str
    nameless: list[int]
    """The columns that have no name, and so must stay empty."""
    totals: set[int] = field(default_factory=set)
    """The lines that are proven to be totals."""

    def __post_init__(self) -> None:
        self.layout, self.dialect = self.margins.layout, self.margins.layout.dialect

    def records(self, data: bytes, first_line: int) -> list[Record]:
        return [Record(first_line - 1 + line, cells) for line, cells in self.dialect.records(data.decode())]

    def parse(self, chunk: Chunk, wanted: Wanted) -> Parsed:
        if not chunk.data.isascii():
            decode(chunk.data, self.margins.source, chunk.first_line)
        chunk = self._without_footer(chunk) if chunk.last else chunk
        return self._parse_directly(chunk, wanted) or self._parse_records(chunk, wanted)

    def _without_footer(self, chunk: Chunk) -> Chunk:
        start = self.dialect.last_record_end(chunk.data, len(chunk.data) - chunks.TAIL_BYTES)
        tail = chunk.data[start:]
        first_line = chunk.first_line + chunk.line_count - len(tail.splitlines())
        records = self.records(tail, first_line)
        footer = records[self.margins.footer_start(records) :]
        if not footer:
            return chunk
        data = chunk.data[: start + offset_of_line(tail, footer[0].line + 1 - first_line)]
        skipped = chunk.skipped | {"footnote": sum(bool(record.filled) for record in footer)}
        return Chunk(data, chunk.first_line, footer[0].line + 1 - chunk.first_line, skipped=skipped)

    def _parse_directly(self, chunk: Chunk, wanted: Wanted) -> Parsed | None:
        """The fast path, or None if the chunk may hold anything but one row of data on each line."""
        data, width, header = chunk.data, self.layout.width, self.layout.header
        has_totals = any(0 <= line - chunk.first_line < chunk.line_count for line in self.totals)
        if self.dialect.sep == GAPS or has_totals or (b"#" in data and _COMMENT.search(data)):
            return None
        # A repeated header fails below if a figure is wanted of it, and else has to be looked for.
        no_figures = wanted.where or all(
            column.is_label or column.lenient for column in wanted.columns.values()
        )
        if no_figures and header and max(header, key=len).encode() in data:
            return None
        try:
            frame = self._frame(data, self.dialect, wanted)
            if len(frame) != chunk.line_count or not all(_blank(frame[i]).all() for i in self.nameless):
                return None
            short = _blank(frame[width - 1])
            if short.any() and (self.dialect.aligned or _any_empty_row(frame[short])):
                return None
            lines = chunk.first_line + np.arange(len(frame))
            parsed = self._parsed(frame, wanted, lines, chunk.skipped, lambda: self.records(data, 1))
        except ValueError, DataError:
            return None
        full = not short.any() or (b'"' not in data and data.count(b",") == len(frame) * (width - 1))
        commas = self.dialect.sep == "," or (self.dialect.sep == ONE_COLUMN and b"," not in data)
        verbatim = full and commas and not self.dialect.padded and not wanted.where
        return replace(parsed, verbatim=data) if verbatim else parsed

    def _parse_records(self, chunk: Chunk, wanted: Wanted) -> Parsed:
        """The careful path: look at each record, leave out what is not data, and parse the rest."""
        layout, margins, skipped = self.layout, self.margins, Counter(chunk.skipped)
        rows: list[Record] = []
        records = self.records(chunk.data, chunk.first_line)
        margins.check_for_second_table(records)
        for record in records:
            reason = "totals row" if record.line + 1 in self.totals else margins.reason_to_skip(record)
            if record.line + 1 in layout.ignored:
                reason = "ignored line"
            elif reason == "empty row" and (
                layout.width == 1 or (wanted.keep_empty and len(record.cells) > 1)
            ):
                reason = None
            if reason:
                skipped[reason] += 1
            else:
                self._check_shape(record)
                rows.append(record)
        text = io.StringIO()
        csv.writer(text, delimiter="\t").writerows(self._padded(rows))
        frame = self._frame(text.getvalue().encode(), Dialect("\t"), wanted)
        try:
            return self._parsed(
                frame, wanted, np.array([row.line + 1 for row in rows], int), skipped, lambda: rows
            )
        except DoubtError as error:
            raise self._explained(error, rows) from None

    def _check_shape(self, record: Record) -> None:
        cells, layout, problem = record.cells, self.layout, None
        if any(map(str.strip, cells[layout.width :])) or (
            self.dialect.aligned and 0 < len(cells) < layout.width
        ):
            advice = (
                "Mark gaps with NA" if len(cells) < layout.width else "Quote cells that hold the separator"
            )
            problem = (
                f"this row has {len(cells)} cells, and the table has {layout.width} columns. {advice}, check "
                f"--sep, or leave it out with {layout.ignoring(str(record.line + 1))}"
            )
        elif stray := [cells[i] for i in self.nameless if i < len(cells) and cells[i].strip()]:
            problem = f"{quoted(stray[0])} is in a column with no name. Quote cells that hold the separator."
        elif layout.numeric and len(lines := self.dialect.sep.join(cells).splitlines()) > 1:
            parts = (Record(0, line.split(self.dialect.sep)) for line in lines)
            if all(layout.is_row(part) and layout.figures(part) for part in parts):
                problem = "a stray quote joins this row to the next. Remove it."
        if problem:
            raise row_error(self.margins.source, record.line + 1, problem)

    def _explained(self, error: DoubtError, rows: list[Record]) -> DoubtError:
        """A row with no figures at all is more likely no row than a mistyped one."""
        layout, start = (
            self.layout,
            next((i for i, row in enumerate(rows) if row.line + 1 == error.line), None),
        )
        wordy = [] if start is None else list(takewhile(lambda row: not layout.figures(row), rows[start:]))
        if not wordy:
            return error
        first, last = error.line, wordy[-1].end
        advice = (
            f" If it is not a row, add {layout.ignoring(f'{first}-{last}' if last > first else str(first))}"
        )
        if first > layout.start + _NEAR_THE_TOP:
            advice += f"; if a second table starts here, {layout.ignoring(f'{first}-')}"
        elif len(wordy[-1].filled) == layout.width > 1:
            advice += f"; if line {wordy[-1].line + 1} is the header, --skip-rows {wordy[-1].line}"
        return DoubtError(f"{error}{advice}", error.names, error.line)

    def _padded(self, rows: list[Record]) -> list[list[str]]:
        width = self.layout.width
        return [cells if len(cells) == width else (cells + [""] * width)[:width] for _, cells in rows]

    def _frame(self, data: bytes, dialect: Dialect, wanted: Wanted) -> pd.DataFrame:
        # One byte is the cheapest way to ignore a column. Numbers get no type: naming one slows pandas.
        dtypes: dict[int, Any] = dict.fromkeys(range(self.layout.width), "S1")
        # Where semicolons separate and no mark has shown itself, 1.200 must not pass for 1.2.
        doubtful = self.dialect.sep == ";" and b"." in data
        padded = wanted.identifiers if wanted.identifiers and _has_padded_number(data) else ()
        as_text: dict[int, Any] = {}
        for position, column in [*wanted.tested.items(), *wanted.columns.items()]:
            native = column.kind == "number" and column.plain and column.decimal == self.decimal
            dtypes.pop(position, None)
            if not native or (doubtful and not column.settled) or column.name in padded:
                as_text[position] = "category" if column.is_label and column.plain else object
        numbers = [i for i in range(self.layout.width) if i not in dtypes and i not in as_text]
        # A first row of full width stops pandas from taking an overlong row's first cell as an index.
        cells = dict.fromkeys(range(self.layout.width), '""') | dict.fromkeys(numbers, "0e0")
        guard, gaps = dialect.sep.join(cells.values()), list(self.layout.marks.in_numbers)
        # Text must keep its marks of gaps. Marks for each column are slow to set up; a converter skips them.
        converted = (
            dict.fromkeys(as_text, str) if len(numbers) > _NUMBERS_PER_CONVERTER * len(as_text) else {}
        )
        if not converted:
            dtypes |= as_text
        frame: pd.DataFrame = pd.read_csv(
            _Prefixed(guard.encode() + b"\n", data),
            sep=r"\s+" if dialect.aligned else dialect.sep,
            skipinitialspace=dialect.padded,
            decimal=self.decimal,
            header=None,
            dtype=dtypes or None,
            low_memory=False,
            skip_blank_lines=False,
            keep_default_na=False,
            converters=converted,
            na_values=dict.fromkeys(numbers, gaps) if as_text and not converted else gaps,  # type: ignore[arg-type]
        )
        return frame.iloc[1:]

    def _parsed(
        self,
        frame: pd.DataFrame,
        wanted: Wanted,
        lines: Array,
        skipped: dict[str, int],
        rows: Callable[[], list[Record]],
    ) -> Parsed:
        block, kept = wanted.block(frame, self.layout.marks, self.margins.source, lines)
        block.tally.skipped = dict(skipped)
        return Parsed(block, lambda: self._padded(rows() if kept.all() else list(compress(rows(), kept))))


class _Prefixed(io.BytesIO):
    """One text and then another, without a copy of both."""

    def __init__(self, first: bytes, rest: bytes) -> None:
        super().__init__(rest)
        self._first = first

    def read(self, size: int | None = -1) -> bytes:
        first, self._first = self._first, b""
        return first or super().read(size)


def _has_padded_number(data: bytes) -> bool:
    """Whether a cell may start with 0 and another digit."""
    for start in range(0, len(data), _CACHED_BYTES):
        run = data[start - 1 : start + _CACHED_BYTES + 1] if start else b"\n" + data[: _CACHED_BYTES + 1]
        codes = np.frombuffer(run, np.uint8)
        starts = (codes[:-2] < ord("-")) | (codes[:-2] > ord(":"))  # not within a number, a date or a time
        if (starts & (codes[1:-1] == ord("0")) & (codes[2:] - ord("0") < 10)).any():
            return True
    return False


def _blank(series: pd.Series[Any]) -> Array:
    if series.dtype.kind == "S":
        return np.asarray(np.isin(series.to_numpy(), (b"", b" ")))
    return np.asarray(series.isna() if series.dtype.kind in "fiu" else series.isna() | series.isin(["", " "]))


def _any_empty_row(frame: pd.DataFrame) -> bool:
    """Or one with only a first cell, such as a line of spaces or a title."""
    empty = np.ones(len(frame), dtype=bool)
    return all((empty := empty & _blank(frame[position])).any() for position in list(frame.columns)[1:])
