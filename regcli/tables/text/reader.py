"""Delimited text. The layout is settled from the first lines; Arrow then parses each chunk."""

import codecs
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, zip_longest

import numpy as np

from regcli.core import limits
from regcli.core.errors import DataError, row_error
from regcli.core.options.groups import ReadingOptions
from regcli.core.text import column_name, find_name, quoted
from regcli.tables import arrow
from regcli.tables.columns import Conventions, Marks
from regcli.tables.convert import Wanted
from regcli.tables.numbers import are_plain, decimal_of, is_number
from regcli.tables.reader import Parsed, Reader
from regcli.tables.source import Source, encoding_error
from regcli.tables.text import chunks
from regcli.tables.text.chunk_parser import ChunkParser
from regcli.tables.text.chunks import Chunk, decode, offset_of_line
from regcli.tables.text.dialect import Record
from regcli.tables.text.layout import Layout, find_layout
from regcli.tables.text.margins import TOTAL_WORD, Margins, may_say_total
from regcli.tables.text.odd_lines import OddLines
from regcli.tables.text.top import Top

SAMPLE_BYTES = 1 << 17
_SAMPLE_LINES = 30
_LONG_SAMPLE_BYTES = 1 << 18
_FEWEST_LONG_LINES = 8
_ROWS_OF_A_STREAM = 1000
"""The number of rows to expect where the size is unknown."""


@dataclass(frozen=True)
class TotalLabel:
    """A cell that says total or mean."""

    heading: str
    text: str


def _header_of(layout: Layout) -> list[str]:
    return layout.header or [f"V{position + 1}" for position in range(layout.width)]


def _starts_a_table(head: bytes, options: ReadingOptions, names: Sequence[str]) -> bool:
    """Tell whether these lines have a header with these columns, and a whole row."""
    try:
        text = head.decode("utf-8-sig")
        layout = find_layout(text, options, Marks.of(options.na))
    except UnicodeError, DataError:
        return False
    if layout is None or len(text.splitlines()) <= layout.start:
        return False
    header = list(map(column_name, _header_of(layout)))
    is_closed = len(layout.dialect.quotes(head).edges) % 2 == 0
    return is_closed and all(find_name(name, header) for name in names)


def _as_columns(rows: Sequence[Record], width: int) -> list[tuple[str, ...]]:
    """Turn rows into at least `width` columns of cells. What a short row lacks is empty."""
    columns = list(zip_longest(*(row.cells for row in rows), fillvalue=""))
    empty_column = ("",) * len(columns[0]) if columns else ()
    return columns + [empty_column] * (width - len(columns))


class TextReader(Reader):
    def __init__(self, source: Source, options: ReadingOptions, awaited: Sequence[str] | None = None) -> None:
        """With the names of some `awaited` columns, a slow pipe is read as soon as it has shown them."""
        if awaited is not None:
            source.allow_pauses()
        self.source = source
        self.name = source.name
        self.size = source.size
        self.shareable = not source.is_pipe

        marked_head, self.whole = self._read_head(options, awaited or ())
        head = marked_head.removeprefix(codecs.BOM_UTF8)
        self.layout = self._find_layout(head, options)
        self.totals_known = self.layout.ignored.complete
        """Whether it is settled which lines are totals rather than data."""
        body = head[offset_of_line(head, self.layout.start) :]
        self.above_rows = marked_head[: len(marked_head) - len(body)]

        margins = Margins(self.name, self.layout, asks=not self.layout.ignored.complete)
        records = self._first_records(body, margins)
        self.expected_rows = len(records) * self.size / len(head) if self.size else _ROWS_OF_A_STREAM
        self._rows = [record for record in records if margins.reason_to_skip(record) is None]
        self._sample = _as_columns(self._rows, self.layout.width)

        self.header = _header_of(self.layout)
        self.notes = [] if options.no_header or options.skip_rows is not None else self._header_notes()
        self._name_columns(is_empty=lambda position: not any(map(str.strip, self._sample[position])))

        marks = replace(self.layout.marks, seen=self._marks_in_sample())
        self.layout = replace(self.layout, marks=marks)
        decimal = options.decimal or self._hinted_decimal()
        self.conventions = Conventions(
            marks, options.decimal, options.date_format, hinted_decimal=decimal, sep=self.layout.dialect.sep
        )
        nameless = sorted(set(range(self.layout.width)) - set(self.positions.values()))
        self._odd_lines = OddLines(replace(margins, layout=self.layout))
        top = Top.of(self.layout, self._rows, self._sample)
        self._refuse_wide_header(top)
        self._parser = ChunkParser(self._odd_lines, decimal or ".", nameless, top, self._all_chunks)

    @property
    def is_plain_file(self) -> bool:
        """Whether this is a file read as it is stored, with a header on its first line and figures below."""
        layout = self.layout
        is_as_stored = self.shareable and self.source.is_as_stored and layout.dialect.newline == b"\n"
        has_plain_top = layout.start == 1 and layout.header and not self.notes and not self._parser.top.lines
        return bool(is_as_stored and has_plain_top and layout.numeric)

    def _find_layout(self, head: bytes, options: ReadingOptions) -> Layout:
        text = decode(head, self.name, first_line=1)
        opening = text[:4096]
        if opening.count("\0") > len(opening) / 8:  # UTF-16 without its mark
            raise encoding_error(self.name, self.source.encoding)
        layout = find_layout(text, options, Marks.of(options.na))
        if layout is None:
            raise DataError(f"{self.name} has no rows. Check that it is the right file, and is complete.")
        return layout

    def _first_records(self, body: bytes, margins: Margins) -> list[Record]:
        """Return the records below the header, without a footer or a last one that may be cut short."""
        dialect = self.layout.dialect
        start = self.layout.start
        if self.whole and b'"' in body:
            chunks.whole_records(body, dialect, self.name, start + 1, is_all=True)  # every quote must close
        records = [Record(start + line, cells) for line, cells in dialect.records(body.decode())]
        if self.whole:
            return records[: margins.footer_start(records)]
        return records if self.source.is_paused else records[:-1]

    def _marks_in_sample(self) -> tuple[str, ...]:
        """Return the marks for a gap that the first rows use."""
        wordy_columns = (cells for cells in self._sample if not are_plain(cells, "."))
        cells = set(map(str.strip, chain.from_iterable(wordy_columns)))
        return tuple(sorted(cell for cell in cells if self.layout.marks.is_missing(cell, numeric=True)))

    def _read_head(self, options: ReadingOptions, awaited: Sequence[str]) -> tuple[bytes, bool]:
        """Return whole lines from the start, as many from a pipe as from a file, and whether that is all."""
        head = b""
        size = SAMPLE_BYTES
        with self.source.open() as read:
            while True:
                head += chunks.read_fully(read, size + 1 - len(head))
                if self.source.is_paused:
                    whole_lines = head[: head.rfind(b"\n") + 1]
                    if _starts_a_table(whole_lines, options, awaited):
                        return whole_lines, False
                    self.source.resume(is_idle=True)
                    continue
                if len(head) <= size:
                    return head, True
                lines = head[:size].splitlines(keepends=True)[:-1]
                unskipped = lines[options.skip_rows or 0 :]
                rows = [line for line in unskipped if not line.startswith((b"#", b"\n", b"\r"))]
                enough = _SAMPLE_LINES if size < _LONG_SAMPLE_BYTES else _FEWEST_LONG_LINES
                if len(rows) >= enough or (len(lines) > 1 and size >= limits.LINE_BYTES):
                    return b"".join(lines), False
                if size - sum(map(len, lines)) > limits.LINE_BYTES:
                    raise chunks.too_long(self.name, len(lines) + 1)
                size *= 2

    def _header_notes(self) -> list[str]:
        """Say where the header was a guess. One that is too doubtful to guess is an error."""
        layout = self.layout
        if layout.header is None:
            names = "the columns are called V1, V2 and so on"
            return [
                f"the first row looks like data, so {names}; --skip-rows {layout.start} makes it the header"
            ]
        line = layout.preamble[-1]
        if line.is_comment and len(layout.preamble) > 1 and (layout.dialect.aligned or line.cells[0] != "#"):
            problem = f"the comment {quoted(', '.join(line.filled))} may be the header."
            raise row_error(
                self.name, line.line + 1, f"{problem} If so, add --skip-rows {line.line}; if not, --no-header"
            )
        if layout.has_figures(line) and all(is_number(name) for name in line.filled):
            return ["the header is made of numbers; if it is a row of data, add --no-header"]
        return []

    def _refuse_wide_header(self, top: Top) -> None:
        """Refuse an aligned table whose header has more words than any row of figures has cells."""
        layout = self.layout
        rows = self._rows[len(top.lines) :]
        if layout.dialect.aligned and rows and all(len(row.cells) < layout.width for row in rows):
            header = layout.preamble[-1]
            problem = f"{quoted(' '.join(header.filled))} has more words than the rows have cells."
            advice = f"If it is the header, join each name's words with _{top.other_starts}"
            raise row_error(self.name, header.line + 1, f"{problem} {advice}")

    def _hinted_decimal(self) -> str | None:
        """Return the decimal mark that the file's unambiguous numbers agree on, if they do."""
        columns = [self._sample[position] for position in self.layout.numeric if position < len(self._sample)]
        has_commas = any("," in "".join(cells) for cells in columns)
        if not has_commas and self.layout.dialect.sep == ",":
            return None
        decimals = (decimal_of(self.layout.marks.present(cells, numeric=True)) for cells in columns)
        if not has_commas:  # the first column that shows a mark is then taken for all
            return next(filter(None, decimals), None)
        shown = set(decimals) - {None}
        return shown.pop() if len(shown) == 1 else None

    def sample(self, name: str) -> Sequence[str]:
        return self._sample[self.positions[name]]

    def leave_out(self, totals: set[int]) -> None:
        """Settle that just these lines are totals, and drop them from the sample and from every pass."""
        self._odd_lines.totals = totals
        self.totals_known = True
        rows = [row for row in self._rows if row.line + 1 not in totals]
        self._sample = _as_columns(rows, self.layout.width)

    def total_labels(self, chunk: Chunk) -> dict[int, TotalLabel]:
        """Return the cells of a chunk that say total or mean, by their line."""
        if not may_say_total(chunk.data):
            return {}
        labels = {}
        for row in np.flatnonzero(arrow.matches(chunk.texts(), TOTAL_WORD)).tolist():
            record = chunk.record(row, self.layout.dialect)
            for heading, cell in zip(self.header, map(str.strip, record.cells), strict=False):
                if re.search(TOTAL_WORD, cell):
                    labels[record.line + 1] = TotalLabel(heading, cell)
                    break
        return labels

    def _all_chunks(self) -> Iterator[Chunk]:
        return (chunk for chunk, _ in self.chunks(again=True, wanted=Wanted({})) if chunk is not None)

    def chunks(self, again: bool, wanted: Wanted) -> Iterator[tuple[Chunk | None, int]]:
        layout = self.layout
        step = chunks.step_for(self.size, layout.width)
        header_lines = 0 if layout.header is None else 1
        skipped = {"line above the table": len(layout.preamble) - header_lines}
        first_line = layout.start + 1
        with self.source.open(again) as read:
            for chunk in chunks.cut(
                read, len(self.above_rows), first_line, layout.dialect, self.source, step
            ):
                if chunk is None:
                    yield None, 0
                else:
                    yield replace(chunk, skipped=skipped), len(chunk.data)
                    skipped = {}  # only the first chunk counts them

    def parse(self, chunk: Chunk, wanted: Wanted) -> Parsed:
        return self._parser.parse(chunk, wanted)
