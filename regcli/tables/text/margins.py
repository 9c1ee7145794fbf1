"""Lines in and below a table that are not rows of it. None of those that are skipped has a row's figures."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from regcli.core.errors import DataError, row_error
from regcli.core.text import quoted
from regcli.tables.text.dialect import Record
from regcli.tables.text.layout import Layout

_NOTE = re.compile(r"(?:sources?|notes?|footnotes?)(?: \d+)? ?[:：]", re.IGNORECASE)
_ONE_WORD = re.compile(r"[^\W_]+")


@dataclass(frozen=True)
class Margins:
    source: str
    layout: Layout
    asks: bool
    """Whether doubt about a full row is an error."""

    @cached_property
    def _preamble(self) -> set[tuple[str, ...]]:
        return {_identity(record) for record in self.layout.preamble}

    def reason_to_skip(self, record: Record) -> str | None:
        cells, layout = record.cells, self.layout
        if not record.filled:
            return "empty row"
        if _identity(record) in self._preamble:
            return "repeated header"
        if cells[0].startswith("#") and record.is_comment:
            spaced = cells[0].startswith(("# ", "##")) or cells[0] == "#"
            if len(cells) == 1 < layout.width or (spaced and not layout.is_row(record)):
                return "comment"
        return None

    def check_for_second_table(self, records: Sequence[Record]) -> None:
        """It starts with the same header under a new title, or with another header after a blank line."""
        layout, first_name = self.layout, (self.layout.header or [""])[0].strip()
        filled = [record for record in records if record.filled]
        for above, record in pairwise(filled) if self.asks and layout.width > 1 else ():
            repeats = _identity(record) in self._preamble
            is_title = not layout.figures(above) and (len(above.filled) == 1 or self.is_prose(above))
            if repeats and is_title and self.reason_to_skip(above) is None:
                raise self.doubt(above, "starts a second table", f"{above.line + 1}-", may_be_data=True)
            if not repeats and record.line > above.end and first_name == record.cells[0].strip() != "":
                raise self.doubt(record, "starts a second table", f"{record.line + 1}-", may_be_data=True)

    def is_prose(self, record: Record) -> bool:
        """Whether it is a title or a note, rather than a row whose figures are all missing."""
        filled, layout = record.filled, self.layout
        if not filled or layout.width == 1 or layout.figures(record):
            return False
        misfit = len(record.cells) < layout.width or (len(filled) == 1 and bool(layout.words(record)))
        return bool(_NOTE.match(filled[0])) or (misfit and not _ONE_WORD.fullmatch(" ".join(filled)))

    def footer_start(self, tail: Sequence[Record]) -> int:
        """How many of a file's last records come before its footnotes and closing blank lines."""
        end = position = len(tail)
        while position and not self.layout.figures(record := tail[position - 1]):
            position -= 1
            after_blank = position > 0 and not tail[position - 1].filled and bool(self.layout.numeric)
            # A row whose figures are all missing is still a row, unless it is a lone phrase.
            is_phrase = len(record.filled) == 1 and len(record.filled[0].split()) > 2
            set_apart = after_blank and (is_phrase or not self.layout.is_row(record))
            if self.is_prose(record) or (set_apart and record.filled and self.layout.width > 1):
                end = position
        if position and self.asks and _NOTE.match((last := tail[position - 1]).cells[0]):
            raise self.doubt(last, "may be a note or a row", f"{last.line + 1}-", may_be_data=True)
        # Empty rows with separators are rows to `predict`, unless they only set a footer apart.
        footed = end < len(tail)
        while end and not tail[end - 1].filled and (footed or len(tail[end - 1].cells) <= 1):
            end -= 1
        return end

    def doubt(self, record: Record, problem: str, lines: str, may_be_data: bool = False) -> DataError:
        keep = f"; to fit it, {self.layout.ignoring('none')}" if may_be_data else ""
        advice = f"To leave it out, add {self.layout.ignoring(lines)}{keep}."
        return row_error(
            self.source, record.line + 1, f"{quoted(', '.join(record.filled))} {problem}. {advice}"
        )


def _identity(record: Record) -> tuple[str, ...]:
    """What a record has in common with its repeats, which `cat` may start with a byte-order mark."""
    return tuple(cell.strip('\ufeff "') for cell in record.filled)
