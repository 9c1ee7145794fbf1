"""Lines in and below a table that are not rows of it. None of those that are skipped has a row's figures."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from regcli.core.errors import DataError, row_error
from regcli.core.text import quoted
from regcli.tables.text.dialect import Record
from regcli.tables.text.layout import Layout

_NOTE = re.compile(r"(?:sources?|notes?|footnotes?)(?: \d+)? ?[:：]", re.IGNORECASE)
_JUNK = '\ufeff \t"'
_ONE_WORD = re.compile(r"[^\W_]+")
TOTAL_WORD = (
    "(?i)(?:tota(?:l[es]?|al)|(?:^|[^a-z])(?:sum(?:me|m?a)?|mean)|average|gesamt|того|合计|总计|合計)"
    "(?:$|[^a-z])"
)
"""A word for a total or a mean, as Python's engine and Arrow's both take it."""
_TOTAL_STEMS = [
    stem.encode()
    for stem in ["tota", "sum", "mean", "average", "gesamt", "того", "ТОГО", "合计", "总计", "合計"]
]


def may_say_total(text: bytes) -> bool:
    """Rule out most text quickly, by looking for the words' stems among its letters alone."""
    codes = np.frombuffer(text, np.uint8)
    if codes.max(initial=0) < ord("A"):
        return False
    letters = codes[codes >= ord("A")].tobytes().lower()
    return any(stem in letters for stem in _TOTAL_STEMS)


def is_note(record: Record) -> bool:
    """Tell whether a record opens as a footnote does, with Source: or Note:."""
    return bool(record.cells) and _NOTE.match(record.cells[0]) is not None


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
        """Return the kind of line that a record is, or None if it is a row."""
        if not record.filled:
            return "empty row"
        if _identity(record) in self._preamble:
            return "repeated header"
        first_cell = record.cells[0]
        if first_cell.startswith("#") and record.is_comment:
            is_lone_cell = len(record.cells) == 1 and self.layout.width > 1
            is_spaced = first_cell.startswith(("# ", "##")) or first_cell == "#"
            if is_lone_cell or (is_spaced and not self.layout.is_row(record)):
                return "comment"
        return None

    def check_for_second_table(self, above: Record, record: Record) -> None:
        """Refuse the same header under a new title, or another header after a blank line.

        `above` is the nearest filled record above this one.
        """
        if not self.asks or self.layout.width <= 1:
            return
        first_name = self.layout.header[0].strip() if self.layout.header else ""
        if _identity(record) in self._preamble:
            if self._is_title(above) and self.reason_to_skip(above) is None:
                raise self._doubt(above, "starts a second table")
        elif record.line > above.end and first_name and record.cells[0].strip() == first_name:
            raise self._doubt(record, "starts a second table")

    def _is_title(self, record: Record) -> bool:
        return not self.layout.has_figures(record) and (len(record.filled) == 1 or self._is_prose(record))

    def _is_prose(self, record: Record) -> bool:
        """Tell whether a record is a title or a note, rather than a row whose figures are all missing."""
        filled = record.filled
        layout = self.layout
        if not filled or layout.width == 1 or layout.has_figures(record):
            return False
        if _NOTE.match(filled[0]):
            return True
        is_short = len(record.cells) < layout.width
        is_lone_text = len(filled) == 1 and bool(layout.words(record))
        return (is_short or is_lone_text) and not _ONE_WORD.fullmatch(" ".join(filled))

    def footer_start(self, tail: Sequence[Record]) -> int:
        """Return how many of a file's last records come before its footnotes and closing blank lines."""
        end = len(tail)
        for position in reversed(range(len(tail))):
            record = tail[position]
            if self.layout.has_figures(record):
                if self.asks and is_note(record):
                    raise self._doubt(record, "may be a note or a row")
                break
            is_after_blank = position > 0 and not tail[position - 1].filled
            if self._is_prose(record) or (is_after_blank and self._is_note_if_set_apart(record)):
                end = position
        # Empty rows with separators are rows to `predict`, unless they only set a footer apart.
        has_footer = end < len(tail)
        while end and not tail[end - 1].filled and (has_footer or len(tail[end - 1].cells) <= 1):
            end -= 1
        return end

    def _is_note_if_set_apart(self, record: Record) -> bool:
        """Tell whether a record without figures is a note, given a blank line above it.

        A row whose figures are all missing is still a row, unless it is a lone phrase.
        """
        filled = record.filled
        if not filled or not self.layout.numeric or self.layout.width <= 1:
            return False
        is_phrase = len(filled) == 1 and len(filled[0].split()) > 2
        return is_phrase or not self.layout.is_row(record)

    def _doubt(self, record: Record, problem: str) -> DataError:
        """Return the error that asks whether the table ends above this record."""
        line = record.line + 1
        leave_out = self.layout.ignoring(f"{line}-")
        advice = f"To leave it out, add {leave_out}; to fit it, {self.layout.ignoring('none')}."
        return row_error(self.source, line, f"{quoted(', '.join(record.filled))} {problem}. {advice}")


def _identity(record: Record) -> tuple[str, ...]:
    """Return what a record has in common with its repeats, which `cat` may start with a byte-order mark."""
    return tuple(cell.strip(_JUNK) for cell in record.filled)
