"""Delimited text. The layout is settled from the first lines; pandas then parses each chunk."""

import codecs
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest

import numpy as np

from regcli.core import limits
from regcli.core.errors import DataError, row_error
from regcli.core.options.groups import ReadingOptions
from regcli.core.text import column_name, find_name, quoted
from regcli.tables.columns import Conventions, Marks
from regcli.tables.convert import Wanted
from regcli.tables.numbers import decimal_of, is_number
from regcli.tables.reader import Parsed, Reader
from regcli.tables.source import Source, encoding_error
from regcli.tables.text import chunks
from regcli.tables.text.chunk_parser import ChunkParser
from regcli.tables.text.chunks import Chunk, decode, offset_of_line
from regcli.tables.text.layout import find_layout
from regcli.tables.text.margins import Margins
from regcli.tables.text.totals import places_of_words

SAMPLE_BYTES = 1 << 17
_SAMPLE_LINES = 30
_LONG_SAMPLE_BYTES, _FEWEST_LONG_LINES = 1 << 18, 8
_ROWS_OF_A_STREAM = 1000


def _starts_a_table(head: bytes, options: ReadingOptions, names: Sequence[str]) -> bool:
    """Whether these lines have a header with these columns, and a whole row."""
    try:
        text = head.decode("utf-8-sig")
        layout = find_layout(text, options, Marks.of(options.na))
    except UnicodeError, DataError:
        return False
    if layout is None or len(text.splitlines()) <= layout.start:
        return False
    header = list(map(column_name, layout.header or (f"V{n + 1}" for n in range(layout.width))))
    is_closed = layout.dialect.balanced_length(head, len(head)) == len(head)
    return is_closed and all(find_name(name, header) for name in names)


class TextReader(Reader):
    def __init__(self, source: Source, options: ReadingOptions, awaited: Sequence[str] | None = None) -> None:
        """With the names of some `awaited` columns, a slow pipe is read as soon as it has shown them."""
        if awaited is not None:
            source.allow_pauses()
        self.source, self.name, self.size = source, source.name, source.size
        self.shareable = not source.is_pipe
        head, self.whole = self._read_head(options, awaited or ())
        mark = len(codecs.BOM_UTF8) * head.startswith(codecs.BOM_UTF8)
        text = decode(head := head[mark:], self.name, 1)
        if text.count("\0", 0, 4096) > min(len(text), 4096) / 8:  # UTF-16 without its mark
            raise encoding_error(self.name, source.encoding)
        layout = find_layout(text, options, Marks.of(options.na))
        if layout is None:
            raise DataError(f"{self.name} has no rows. Check that it is the right file, and is complete.")
        self.layout, start = layout, offset_of_line(head, layout.start)
        self._skip, self.totals_known = mark + start, layout.ignored.complete
        if self.whole:
            chunks.check_quotes(head[start:], layout.dialect, self.name, layout.start + 1)
        margins = Margins(self.name, layout, asks=not layout.ignored.complete)
        self._parser = ChunkParser(margins, ".", [])
        rows = self._parser.records(head[start:], layout.start + 1)
        if self.whole or not source.is_paused:
            rows = rows[: margins.footer_start(rows)] if self.whole else rows[:-1]
        self._rows = [row for row in rows if margins.reason_to_skip(row) is None]
        self.leave_out(set())
        self.expected_rows = len(rows) * self.size / len(head) if self.size else _ROWS_OF_A_STREAM
        self.header = layout.header or [f"V{position + 1}" for position in range(layout.width)]
        self.notes = [] if options.no_header or options.skip_rows is not None else self._header_notes()
        self._name_columns(lambda position: not any(map(str.strip, self._sample[position])))
        cells = {cell.strip() for column in self._sample for cell in set(column) if len(cell) < 9}
        layout.marks = replace(
            layout.marks, seen=tuple(sorted(c for c in cells if layout.marks.is_missing(c, True)))
        )
        hint = options.decimal or self._hinted_decimal()
        self.conventions = Conventions(
            layout.marks, options.decimal, options.date_format, hint, layout.dialect.sep
        )
        self._parser.decimal = hint or "."
        self._parser.nameless = sorted(set(range(layout.width)) - set(self.positions.values()))

    def _read_head(self, options: ReadingOptions, awaited: Sequence[str]) -> tuple[bytes, bool]:
        """Whole lines from the start, as many from a pipe as from a file; and whether that is everything."""
        head, wanted, skipped_lines = b"", SAMPLE_BYTES, options.skip_rows or 0
        with self.source.open() as read:
            while True:
                head += chunks.read_fully(read, wanted + 1 - len(head))
                if self.source.is_paused:
                    whole_lines = head[: head.rfind(b"\n") + 1]
                    if _starts_a_table(whole_lines, options, awaited):
                        return whole_lines, False
                    self.source.resume(is_idle=True)
                    continue
                if len(head) <= wanted:
                    return head, True
                lines = head[:wanted].splitlines(keepends=True)[:-1]
                rows = sum(not line.startswith((b"#", b"\n", b"\r")) for line in lines[skipped_lines:])
                enough = _SAMPLE_LINES if wanted < _LONG_SAMPLE_BYTES else _FEWEST_LONG_LINES
                if rows >= enough or (len(lines) > 1 and wanted >= limits.LINE_BYTES):
                    return b"".join(lines), False
                if wanted - sum(map(len, lines)) > limits.LINE_BYTES:
                    raise chunks.too_long(self.name, len(lines) + 1)
                wanted *= 2

    def _header_notes(self) -> list[str]:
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
        if layout.figures(line) and all(is_number(name) for name in line.filled):
            return ["the header is made of numbers; if it is a row of data, add --no-header"]
        return []

    def _hinted_decimal(self) -> str | None:
        """The decimal mark that the file's unambiguous numbers agree on."""
        columns = [self._sample[position] for position in self.layout.numeric if position < len(self._sample)]
        commas = any("," in "".join(cells) for cells in columns)
        if not commas and self.layout.dialect.sep == ",":
            return None
        marks = (decimal_of(self.layout.marks.present(cells, numeric=True)) for cells in columns)
        found = set(marks) - {None} if commas else {next(filter(None, marks), None)}
        return found.pop() if len(found) == 1 else None

    def sample(self, name: str) -> Sequence[str]:
        return self._sample[self.positions[name]]

    def leave_out(self, totals: set[int]) -> None:
        self._parser.totals = totals
        columns = list(
            zip_longest(*(row.cells for row in self._rows if row.line + 1 not in totals), fillvalue="")
        )
        self._sample = columns + [("",) * len(columns[0]) if columns else ()] * (
            self.layout.width - len(columns)
        )

    def total_labels(self, chunk: Chunk) -> dict[int, tuple[str, str]]:
        places, found = places_of_words(chunk.data), {}
        if not places:
            return {}
        ends = np.flatnonzero(chunks.line_ends(chunk.data))
        for row in np.unique(np.searchsorted(ends, places)).tolist():
            text = chunk.data[ends[row - 1] + 1 if row else 0 : ends[row]].decode(errors="replace")
            cells = zip(self.header, next(self.layout.dialect.records(text)).cells, strict=False)
            labels = [(name, cell.strip()) for name, cell in cells if not is_number(cell)]
            if label := next((pair for pair in labels if places_of_words(pair[1].encode())), None):
                found[chunk.first_line + row] = label
        return found

    def chunks(self, again: bool, wanted: Wanted) -> Iterator[tuple[Chunk | None, int]]:
        layout, step = self.layout, chunks.step_for(self.size, self.layout.width)
        skipped = {"line above the table": len(layout.preamble) - (layout.header is not None)}
        with self.source.open(again) as read:
            for chunk in chunks.cut(read, self._skip, layout.start + 1, layout.dialect, self.source, step):
                yield (replace(chunk, skipped=skipped), len(chunk.data)) if chunk else (None, 0)
                skipped = {} if chunk else skipped

    def parse(self, chunk: Chunk, wanted: Wanted) -> Parsed:
        return self._parser.parse(chunk, wanted)
