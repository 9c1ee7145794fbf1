"""One chunk of text to a Block: straight through pandas if it is clean, and else record by record."""

import csv
import io
import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from regcli.compute.arrays import Array
from regcli.compute.parallel import combine
from regcli.core.errors import DataError, row_error
from regcli.core.text import quoted
from regcli.files import chunks
from regcli.files.block import Block
from regcli.files.chunks import Chunk, decode, offset_of_line
from regcli.files.columns import Column
from regcli.files.convert import to_block
from regcli.files.dialect import GAPS, ONE_COLUMN, Dialect, Record
from regcli.files.layout import is_value
from regcli.files.margins import Margins
from regcli.files.reader import Parsed

_COMMENT = re.compile(rb"#(?<![^\r\n]#)[ #\r\n]")


class ChunkParser:
    def __init__(self, name: str, margins: Margins, decimal: str, nameless: list[int]) -> None:
        """`nameless` are the columns that have no name, and so must stay empty."""
        self.name, self._margins, self._decimal, self._nameless = name, margins, decimal, nameless
        self.layout, self.dialect, self.marks = margins.layout, margins.layout.dialect, margins.marks

    def _without_footer(self, chunk: Chunk) -> Chunk:
        start = (
            0
            if self._margins.whole
            else self.dialect.last_record_end(chunk.data, len(chunk.data) - chunks.TAIL_BYTES)
        )
        tail = chunk.data[start:]
        lines = chunk.line_count - tail.count(self.dialect.newline)
        before = chunk.first_line - 1 + lines
        records = [Record(before + line, cells) for line, cells in self.dialect.records(tail.decode())]
        rows, skipped = self._margins.footer(records)
        if rows == len(records):
            return chunk
        data = chunk.data[: start + offset_of_line(tail, records[rows].line - before)]
        count = records[rows].line - chunk.first_line + 1
        return Chunk(data, chunk.first_line, count, skipped=combine(chunk.skipped, skipped))

    def parse(self, chunk: Chunk, wanted: dict[int, Column], keep_empty: bool) -> Parsed:
        if not chunk.data.isascii():
            decode(chunk.data, self.name, chunk.first_line)
        chunk = self._without_footer(chunk) if chunk.last else chunk
        return self._parse_directly(chunk, wanted) or self._parse_records(chunk, wanted, keep_empty)

    def _parse_directly(self, chunk: Chunk, wanted: dict[int, Column]) -> Parsed | None:
        """The fast path, or None if the chunk may hold anything but one row of data on each line."""
        data, width = chunk.data, self.layout.width
        if (
            self.dialect.sep == GAPS
            or self._margins.subtotal_columns
            or (b"#" in data and _COMMENT.search(data))
        ):
            return None
        # A repeated header among numbers fails below, but among labels it has to be looked for.
        if all(column.is_label for column in wanted.values()) and self._may_repeat_header(data):
            return None
        try:
            frame = self._frame(data, self.dialect, wanted)
            if len(frame) != chunk.line_count:
                return None
            block = self._block(frame, wanted, chunk.first_line + np.arange(len(frame)), chunk.skipped)
        except (ValueError, DataError):
            return None
        if not all(_blank(frame[position]).all() for position in self._nameless):
            return None
        short = _blank(frame[width - 1])
        if short.any():
            if self.dialect.aligned or (width > 1 and _any_empty_row(frame[short])):
                return None
            full = b'"' not in data and data.count(b",") == len(frame) * (width - 1)
        else:
            full = True
        commas = self.dialect.sep == "," or (self.dialect.sep == ONE_COLUMN and b"," not in data)
        verbatim = data if full and commas and not self.dialect.padded else None
        return Parsed(
            block, lambda: self._padded([row.cells for row in self.dialect.records(data.decode())]), verbatim
        )

    def _may_repeat_header(self, data: bytes) -> bool:
        return self.layout.header is not None and max(self.layout.header, key=len).encode() in data

    def _parse_records(self, chunk: Chunk, wanted: dict[int, Column], keep_empty: bool) -> Parsed:
        """The careful path: look at each record, leave out what is not data, and parse the rest."""
        rows, lines, width = [], [], self.layout.width
        skipped = dict(chunk.skipped)
        for record in self.dialect.records(chunk.data.decode()):
            line, cells = chunk.first_line + record.line, record.cells
            reason = self._margins.reason_to_skip(record)
            if reason and not (reason == "empty row" and (width == 1 or (keep_empty and len(cells) > 1))):
                skipped[reason] = skipped.get(reason, 0) + 1
                continue
            if len(cells) != width and (
                any(map(str.strip, cells[width:])) or (cells and self.dialect.aligned)
            ):
                advice = "Mark gaps with NA" if len(cells) < width else "Quote cells that hold the separator"
                problem = f"this row has {len(cells)} cells, and the table has {width} columns."
                raise row_error(self.name, line, f"{problem} {advice}, or check --sep and --skip-rows.")
            if stray := [cells[i] for i in self._nameless if i < len(cells) and cells[i].strip()]:
                problem = (
                    f"{quoted(stray[0])} is in a column with no name. Quote cells that hold the separator."
                )
                raise row_error(self.name, line, problem)
            rows.append(cells)
            lines.append(line)
        rows = self._padded(rows)
        for row in np.flatnonzero(np.diff([*lines, chunk.first_line + chunk.line_count]) > 1).tolist():
            if self._has_swallowed_rows(rows[row]):
                raise row_error(self.name, lines[row], "a stray quote joins this row to the next. Remove it.")
        text = io.StringIO()
        csv.writer(text, delimiter="\t").writerows(rows)
        frame = self._frame(text.getvalue().encode(), Dialect("\t"), wanted)
        return Parsed(self._block(frame, wanted, np.array(lines, dtype=np.int64), skipped), lambda: rows)

    def _has_swallowed_rows(self, cells: list[str]) -> bool:
        """Whether a record of several lines would, without its quotes, be so many full rows of figures."""
        sep, layout = self.dialect.sep, self.layout
        lines = sep.join(cells).splitlines()
        if len(lines) < 2 or any(line.count(sep) != layout.width - 1 for line in lines):
            return False
        return bool(layout.numeric) and all(
            is_value(line.split(sep)[i]) for line in lines for i in layout.numeric
        )

    def _padded(self, rows: list[list[str]]) -> list[list[str]]:
        width = self.layout.width
        return [cells if len(cells) == width else (cells + [""] * width)[:width] for cells in rows]

    def _frame(self, data: bytes, dialect: Dialect, wanted: dict[int, Column]) -> pd.DataFrame:
        decimal, dotted = self._decimal, b"." in data
        dtypes: dict[int, Any] = dict.fromkeys(
            range(self.layout.width), "S1"
        )  # the cheapest way to ignore one
        for position, column in wanted.items():
            native = column.kind == "number" and column.plain and column.decimal == decimal
            # Where semicolons separate and no mark has shown itself, 1.200 must not pass for 1.2.
            native &= column.settled or self.dialect.sep != ";" or not dotted
            dtypes[position] = (
                np.float64 if native else "category" if column.is_label and column.plain else object
            )
        numbers = [position for position, dtype in dtypes.items() if dtype is np.float64]
        # A first row of full width stops pandas from taking an overlong row's first cell as an index.
        guard = dialect.sep.join("0" if dtype is np.float64 else '""' for dtype in dtypes.values())
        gaps = self.marks.spellings
        options: dict[str, Any] = {
            "sep": r"\s+" if dialect.aligned else dialect.sep,
            "skipinitialspace": dialect.padded,
            "decimal": decimal,
            "header": None,
            "low_memory": False,
            "skip_blank_lines": False,
            "keep_default_na": False,
            "na_values": gaps if len(numbers) == len(dtypes) else dict.fromkeys(numbers, gaps),
        }
        first = guard.encode() + b"\n"
        try:
            frame = pd.read_csv(
                _Prefixed(first, data), dtype=np.float64 if len(numbers) == len(dtypes) else dtypes, **options
            )
        except pd.errors.ParserError:
            raise
        except ValueError:  # some cell is not a plain number: take its column as text
            others = {position: dtype for position, dtype in dtypes.items() if dtype is not np.float64}
            frame = pd.read_csv(_Prefixed(first, data), dtype=others, **options)
        return frame.iloc[1:]  # type: ignore[no-any-return]

    def _block(
        self, frame: pd.DataFrame, wanted: dict[int, Column], lines: Array, skipped: dict[str, int]
    ) -> Block:
        block = to_block(frame, list(wanted), list(wanted.values()), self.marks, self.name, lines)
        return replace(block, tally={"skipped": skipped})


class _Prefixed(io.BytesIO):
    """One text and then another, without a copy of both."""

    def __init__(self, first: bytes, rest: bytes) -> None:
        super().__init__(rest)
        self._first = first

    def read(self, size: int | None = -1) -> bytes:
        first, self._first = self._first, b""
        return first or super().read(size)


def _blank(series: "pd.Series[Any]") -> Array:
    if series.dtype.kind == "S":
        return np.asarray(np.isin(series.to_numpy(), (b"", b" ")))
    return np.asarray(series.isna() if series.dtype.kind in "fiu" else series.isna() | series.isin(["", " "]))


def _any_empty_row(frame: pd.DataFrame) -> bool:
    empty = np.ones(len(frame), dtype=bool)
    for position in list(frame.columns)[1:]:  # a line of spaces puts them in the first cell
        empty &= _blank(frame[position])
        if not empty.any():
            return False
    first = frame[0][empty]
    return bool(_blank(first).any() or (first.dtype.kind == "O" and any(not str(c).strip() for c in first)))
