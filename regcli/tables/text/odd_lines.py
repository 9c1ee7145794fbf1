"""The few records of a chunk that are no plain rows. Their first bytes give them away."""

import csv
import io
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from regcli.core.errors import DataError, row_error
from regcli.core.text import quoted
from regcli.numerics.arrays import Array
from regcli.tables import arrow
from regcli.tables.text import chunks
from regcli.tables.text.chunks import Chunk
from regcli.tables.text.dialect import Record, is_among
from regcli.tables.text.margins import Margins

_TELLING_LENGTH = 40
"""So much of a heading is looked for."""
_MOST_RANGES = 200
"""Advice names this many ranges of lines at most."""


class MisfitError(DataError):
    """A line that is no row. Its advice is only complete once the whole input is searched for its like."""

    def __init__(self, error: DataError, complete: Callable[[], DataError]) -> None:
        super().__init__(str(error))
        self.complete = complete


def line_ranges(lines: Iterable[int]) -> str | None:
    """Spell line numbers as --ignore-lines takes them, such as 2-3,7. Too many ranges give None."""
    ranges: list[list[int]] = []
    for line in lines:
        if ranges and line == ranges[-1][1] + 1:
            ranges[-1][1] = line
        elif len(ranges) == _MOST_RANGES:
            return None
        else:
            ranges.append([line, line])
    return ",".join(f"{first}-{last}" if last > first else str(first) for first, last in ranges)


@dataclass
class OddLines:
    margins: Margins
    totals: set[int] = field(default_factory=set)
    """The lines that are proven to be totals."""

    def __post_init__(self) -> None:
        self._layout = self.margins.layout
        self._dialect = self._layout.dialect.regular

    def rows_of(self, chunk: Chunk, keep_empty: bool) -> Chunk:
        """Return a chunk in its regular dialect, without the records that are not rows."""
        source = self.margins.source
        first_line = int(chunk.lines[0]) if len(chunk) else chunk.next_line
        if not chunk.data.isascii():
            chunks.decode(chunk.data, source, first_line)
        if self._layout.dialect != self._dialect:
            data = self._layout.dialect.regularised(chunk.data)
            regular = chunks.whole_records(data, self._dialect, source, first_line, is_all=True)
            chunk = replace(regular, last=chunk.last, skipped=chunk.skipped)
        if chunk.last:
            chunk = self._without_footer(chunk)
        reasons = self._reasons_to_skip(chunk, keep_empty)
        is_row = np.ones(len(chunk), bool)
        skipped = Counter(chunk.skipped)
        for reason, rows in reasons.items():
            is_row[rows] = False
            skipped[reason] += len(rows)
        chunk = replace(chunk.take(is_row), skipped=dict(skipped))
        self._refuse_joined_rows(chunk)
        return chunk

    def _without_footer(self, chunk: Chunk) -> Chunk:
        """Judge the last records, back to one that has figures."""
        tail_start = (
            int(np.searchsorted(chunk.offsets, len(chunk.data) - chunks.TAIL_BYTES, side="right")) - 1
        )
        tail: list[Record] = []
        for row in reversed(range(max(tail_start, 0), len(chunk))):
            tail.append(chunk.record(row, self._dialect))
            if self._layout.has_figures(tail[-1]):
                break
        tail.reverse()
        footer = tail[self.margins.footer_start(tail) :]
        if not footer:
            return chunk
        skipped = chunk.skipped | {"footnote": len([record for record in footer if record.filled])}
        return replace(chunk.head(len(chunk) - len(footer)), skipped=skipped)

    def _reasons_to_skip(self, chunk: Chunk, keep_empty: bool) -> dict[str, list[int]]:
        """Return the positions of the records that are not rows, by their kind in order of appearance."""
        is_blank, is_suspect = self._first_look(chunk)
        reasons: dict[str, list[int]] = {}
        for row in np.flatnonzero(is_blank).tolist():
            if chunk.lines[row] in self._layout.ignored:
                reasons.setdefault("ignored line", []).append(row)
            elif self._layout.width > 1 and not (
                keep_empty and self._dialect.sep.encode() in chunk.text(row)
            ):
                reasons.setdefault("empty row", []).append(row)
        filled_rows = np.flatnonzero(~is_blank)
        for row in np.flatnonzero(is_suspect & ~is_blank).tolist():
            record = chunk.record(row, self._dialect)
            above = np.searchsorted(filled_rows, row) - 1
            if above >= 0:
                self.margins.check_for_second_table(
                    chunk.record(int(filled_rows[above]), self._dialect), record
                )
            reason = "totals row" if record.line + 1 in self.totals else self.margins.reason_to_skip(record)
            if reason:
                reasons.setdefault(reason, []).append(row)
        return dict(sorted(reasons.items(), key=lambda item: item[1][0]))

    def _first_look(self, chunk: Chunk) -> tuple[Array, Array]:
        """Return masks of the blank records, and of those that start as a comment or a header does."""
        is_blank = np.zeros(len(chunk), bool)
        is_suspect = np.isin(chunk.lines, list(self.totals)) if self.totals else is_blank.copy()
        first_bytes = np.frombuffer(chunk.data, np.uint8)[chunk.offsets[:-1]]
        if not is_among(first_bytes, self._odd_first_bytes).any():
            return is_blank, is_suspect
        texts = chunk.texts()
        is_odd = arrow.matches(texts, f"^{self._filler}*(?:$|{self._odd_starts})")
        if not is_odd.any():
            return is_blank, is_suspect
        is_blank = arrow.matches(texts, f"^{self._filler}*$")
        follows_blank = np.append(False, is_blank[:-1])
        if self._layout.header and follows_blank.any():
            first_name = _start_of(self._layout.header[0].strip())
            is_odd |= follows_blank & arrow.matches(texts, f"^{self._filler}*{first_name}")
        return is_blank, is_suspect | is_odd

    @cached_property
    def _filler(self) -> str:
        """The pattern of a character that may stand between a record's filled cells."""
        return rf'[\s\p{{Z}}\x{{feff}}"{arrow.literal(self._dialect.sep)}]'

    @cached_property
    def _headings(self) -> list[list[str]]:
        """The first two filled cells of each line above the table, comments aside."""
        return [record.filled[:2] for record in self._layout.preamble if not record.is_comment]

    @cached_property
    def _odd_starts(self) -> str:
        """The pattern with which a comment starts, or a repeat of a line above the table."""
        starts = ["#", "//"]
        for first, *second in self._headings:
            is_spelt_whole = _start_of(first) == arrow.literal(first)
            cells = [first, *second] if is_spelt_whole else [first]
            starts.append(f"{self._filler}+".join(map(_start_of, cells)))
        return "|".join(starts)

    @cached_property
    def _odd_first_bytes(self) -> bytes:
        initials = b"".join(cells[0].encode()[:1] for cells in self._headings)
        return b' \t\f\r\n"#/\xc2\xe2\xe3\xef' + self._dialect.sep.encode() + initials

    def _refuse_joined_rows(self, chunk: Chunk) -> None:
        """Refuse a record of several lines, each of which would be a row but for a stray quote."""
        layout = self._layout
        sep = self._dialect.sep
        if not layout.numeric or not len(chunk.multiline):
            return
        for row in np.flatnonzero(np.isin(chunk.lines, chunk.multiline)).tolist():
            if chunk.text(row).count(sep.encode()) < 2 * (layout.width - 1):
                continue
            record = chunk.record(row, self._dialect)
            lines = sep.join(record.cells).splitlines()
            parts = (Record(0, line.split(sep)) for line in lines)
            if len(lines) > 1 and all(layout.is_row(part) and layout.has_figures(part) for part in parts):
                problem = "a stray quote joins this row to the next. Remove it."
                raise row_error(self.margins.source, record.line + 1, problem)

    def is_misshapen(self, record: Record) -> bool:
        """Tell whether a record has cells beyond the table's, or lacks some in an aligned table."""
        is_short = self._layout.dialect.aligned and 0 < len(record.cells) < self._layout.width
        return is_short or any(map(str.strip, record.cells[self._layout.width :]))

    def misshapen_error(self, record: Record, lines_alike: str | None) -> DataError:
        layout = self._layout
        problem = f"this row has {len(record.cells)} cells, and the table has {layout.width} columns."
        mend = (
            "Mark gaps with NA" if len(record.cells) < layout.width else "Quote cells that hold the separator"
        )
        if lines_alike is None:
            advice = f"So have many others. {mend}, or check --sep."
        else:
            which = "it" if lines_alike.isdigit() else "such lines"
            advice = f"{mend}, check --sep, or leave {which} out with {layout.ignoring(lines_alike)}"
        return row_error(self.margins.source, record.line + 1, f"{problem} {advice}")

    def at_full_width(self, record: Record) -> bytes:
        """Rewrite a record that has too few cells, or empty ones too many."""
        width = self._layout.width
        text = io.StringIO()
        csv.writer(text, delimiter=self._dialect.sep).writerow((record.cells + [""] * width)[:width])
        return text.getvalue().encode()

    def nameless_error(self, line: int, cell: str) -> DataError:
        problem = f"{quoted(cell)} is in a column with no name. Quote cells that hold the separator."
        return row_error(self.margins.source, line, problem)


def _start_of(cell: str) -> str:
    """Return the pattern of a cell's start, up to any quote, which the file may have doubled."""
    return arrow.literal(cell.partition('"')[0][:_TELLING_LENGTH])
