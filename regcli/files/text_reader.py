"""Delimited text. The layout is settled from the first lines; pandas then parses each chunk."""

import codecs
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest

from regcli.core import limits
from regcli.core.errors import DataError
from regcli.core.spec import Spec
from regcli.files import chunks
from regcli.files.chunk_parser import ChunkParser
from regcli.files.chunks import Chunk, decode, offset_of_line
from regcli.files.columns import Column, Conventions, Marks, describe
from regcli.files.dialect import Record
from regcli.files.layout import find_layout
from regcli.files.margins import Margins
from regcli.files.numbers import decimal_of
from regcli.files.reader import Parsed, Reader
from regcli.files.source import Source, encoding_error

SAMPLE_BYTES = 1 << 17
_SAMPLE_LINES = 30


class TextReader(Reader):
    def __init__(self, source: Source, spec: Spec) -> None:
        self.source, self.name, self.size = source, source.name, source.size
        self.shareable = not source.is_pipe
        self.marks = Marks.of(spec.na)
        head, self.whole = self._read_head(spec.skip_rows or 0)
        mark = len(codecs.BOM_UTF8) * head.startswith(codecs.BOM_UTF8)
        head = head[mark:]
        text = decode(head, self.name, 1)
        if text.count("\0", 0, 4096) > min(len(text), 4096) / 8:  # UTF-16 without its mark
            raise encoding_error(self.name, source.encoding)
        layout = find_layout(text, spec, self.marks)
        if layout is None:
            raise DataError(f"{self.name} has no rows. Check that it is the right file, and is complete.")
        self.layout, self.dialect = layout, layout.dialect
        start = offset_of_line(head, layout.start)
        self._skip = mark + start
        if self.whole:
            chunks.check_quotes(head[start:], self.dialect, self.name, layout.start + 1)
        records = self.dialect.records(head[start:].decode())
        rows = [Record(line + layout.start, cells) for line, cells in records]
        margins = Margins(layout, self.marks, rows, self.whole)
        self._sample = self._sample_columns(margins)
        self.header = layout.header or [f"V{position + 1}" for position in range(layout.width)]
        if layout.header is None and not spec.no_header:
            self.notes = [
                "the first row looks like data, so the columns are called V1, V2 and so on; "
                "--skip-rows 0 makes it the header"
            ]
        self._name_columns(lambda position: not any(map(str.strip, self._sample[position])))
        hint = spec.decimal or self._hinted_decimal()
        self.conventions = Conventions(self.marks, spec.decimal, spec.date_format, hint, self.dialect.sep)
        nameless = sorted(set(range(layout.width)) - set(self.positions.values()))
        self._parser = ChunkParser(self.name, margins, hint or ".", nameless)

    def _read_head(self, skipped_lines: int) -> tuple[bytes, bool]:
        """Whole lines from the start, as many from a pipe as from a file; and whether that is everything."""
        head, wanted = b"", SAMPLE_BYTES
        with self.source.open() as read:
            while True:
                head += chunks.read_fully(read, wanted + 1 - len(head))
                if len(head) <= wanted:
                    return head, True
                lines = head[:wanted].splitlines(keepends=True)[:-1]
                rows = sum(not line.startswith(b"#") for line in lines[skipped_lines:])
                if rows >= _SAMPLE_LINES or (rows > 1 and wanted >= limits.LINE_BYTES):
                    return b"".join(lines), False
                if wanted - sum(map(len, lines)) > limits.LINE_BYTES:
                    raise chunks.too_long(self.name, len(lines) + 1)
                wanted *= 2

    def _sample_columns(self, margins: Margins) -> list[Sequence[str]]:
        rows = margins.sample
        rows = rows[: margins.footer(rows)[0]] if self.whole else rows[:-1]
        data = [row.cells for row in rows if margins.reason_to_skip(row) is None]
        columns: list[Sequence[str]] = list(zip_longest(*data, fillvalue=""))
        return columns + [()] * (self.layout.width - len(columns))

    def _hinted_decimal(self) -> str | None:
        """The decimal mark that the file's unambiguous numbers agree on."""
        columns = [self._sample[position] for position in self.layout.numeric if position < len(self._sample)]
        commas = any("," in "".join(cells) for cells in columns)
        if not commas and self.dialect.sep == ",":
            return None
        marks = (decimal_of(self.marks.present(cells, numeric=True)) for cells in columns)
        found = set(marks) - {None} if commas else {next(filter(None, marks), None)}
        return found.pop() if len(found) == 1 else None

    def sample(self, name: str) -> Sequence[str]:
        return self._sample[self.positions[name]]

    def describe(self, name: str, like: Column | None = None, cells: Sequence[str] | None = None) -> Column:
        return describe(name, self.sample(name) if cells is None else cells, self.conventions, like)

    def chunks(self, again: bool) -> Iterator[tuple[Chunk, int]]:
        skipped, step = self.layout.skipped, chunks.step_for(self.size, self.layout.width)
        with self.source.open(again) as read:
            for chunk in chunks.cut(read, self._skip, self.layout.start + 1, self.dialect, self.name, step):
                yield replace(chunk, skipped=skipped), len(chunk.data)
                skipped = {}

    def parse(self, chunk: Chunk, columns: dict[str, Column], keep_empty: bool) -> Parsed:
        return self._parser.parse(
            chunk, {self.positions[name]: column for name, column in columns.items()}, keep_empty
        )
