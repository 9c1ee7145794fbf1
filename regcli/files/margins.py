"""Rows that sit among a table's data but are not data: totals, footnotes, comments and repeated headers.

A word alone is weak evidence ("Total loss", "Max"), so most rules also want the figures to bear it out.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from regcli.compute.arrays import Array
from regcli.files.columns import Marks
from regcli.files.dialect import Record
from regcli.files.layout import Layout, is_value
from regcli.files.numbers import decimal_of, parse_numbers

_TOTAL = r"(?:grand |sub-? ?)?totals?|sum|summe|(?:ins)?gesamt|totaal|totale|summa|suma|итого|合计|总计|合計"
_SURE = r"mean|median|count|sd|std\.?|st(?:d|andard)?\.? ?dev(?:iation)?\.?|variance"
_SAYS_TOTAL = re.compile(rf"\b(?:{_TOTAL})\b", re.IGNORECASE)
_IS_SUMMARY = re.compile(rf"(?:{_TOTAL}|{_SURE})(?: ?\(.*\))? ?:?", re.IGNORECASE)
_MAY_BE_SUMMARY = re.compile(r"(average|avg\.?|overall|all)|min(?:imum)?|max(?:imum)?", re.IGNORECASE)
_IS_NOTE = re.compile(r"(?:sources?|notes?|footnotes?)(?: \d+)? ?[:：]|[*†©]+ ?\w", re.IGNORECASE)
_LONGEST_FOOTER = 40
_DECORATION = '\ufeff "'


@dataclass(frozen=True)
class Margins:
    layout: Layout
    marks: Marks
    sample: Sequence[Record]
    whole: bool
    """Whether the sample holds every row."""

    @cached_property
    def _preamble(self) -> dict[str, set[tuple[str, ...]]]:
        """The header and what stands above it, by first cell."""
        identities = [_identity(record) for record in self.layout.preamble]
        return {first: {other for other in identities if other[0] == first} for first, *_ in identities}

    def reason_to_skip(self, record: Record) -> str | None:
        cells = record.cells
        first = cells[0] if cells else ""
        if not first.strip() and not record.filled:
            return "empty row"
        if (alike := self._preamble.get(first.strip(_DECORATION))) and _identity(record) in alike:
            return "repeated header"
        if first.startswith("#") and record.is_comment:
            figures = [is_value(cells[i]) for i in self.layout.numeric if i < len(cells)]
            spaced = first.startswith(("# ", "##")) or first == "#"
            if len(cells) == 1 < self.layout.width or (
                spaced and (len(cells) != self.layout.width or not all(figures))
            ):
                return "comment"
        return "totals row" if self.subtotal_columns and _says_total(record, self.subtotal_columns) else None

    @cached_property
    def subtotal_columns(self) -> set[int]:
        """Where the word "total" marks rows that add up others. All such rows must, or it is just a level."""
        rows, layout = [row for row in self.sample if row.filled], self.layout
        places = {0, *(set(range(layout.width)) - set(layout.numeric))}
        texts = {(i, row.cells[i]) for row in rows for i in places if i < len(row.cells)}
        worded = {(i, text) for i, text in texts if not text[-1:].isdigit() or " " in text}
        columns = {i for i, text in worded if _SAYS_TOTAL.search(text)}
        if not columns:
            return set()
        marked = [position for position, row in enumerate(rows) if _says_total(row, columns)]
        edges = [-1, *marked, len(rows)]
        others, proven = [row for row in rows if not _says_total(row, columns)], False
        for before, here, after in zip(edges[:20], edges[1:], edges[2:], strict=False):
            spans = rows[before + 1 : here], rows[here + 1 : after], others
            span = next((span for span in spans if self._matches(rows[here], span, np.sum)), None)
            if span is None and (self.whole or after < len(rows)):
                return set()
            proven |= span is not None and len(span) > 1 and len(span) * len(layout.numeric) > 2
        return columns if proven else set()

    def footer(self, tail: Sequence[Record]) -> tuple[int, dict[str, int]]:
        """How many of the last records are data, and what the others are."""
        start = len(tail)
        while start > max(len(tail) - _LONGEST_FOOTER, 0) and self._could_be_footer(tail[start - 1]):
            start -= 1
        start -= start > 0 and self._is_bare_total(tail[start - 1])
        body = [row for row in (*self.sample, *tail) if start == len(tail) or row.line < tail[start].line]
        known = {cell.strip() for row in body for cell in row.cells[:3]} if start < len(tail) else set()
        for end in range(start, len(tail)):
            if tail[end].filled and self._opens_footer(tail, end, known):
                rows = [row for row in tail[end:] if row.filled]
                totals = sum(
                    any(map(is_value, self._figures(row))) and not _IS_NOTE.match(row.filled[0])
                    for row in rows
                )
                return _before_blanks(tail, end, True), {"totals row": totals, "footnote": len(rows) - totals}
        return _before_blanks(tail, len(tail), False), {}

    def _figures(self, row: Record) -> list[str]:
        return self.marks.present([row.cells[i] for i in self.layout.numeric if i < len(row.cells)], True)

    def _label(self, row: Record) -> str:
        return next((cell for cell in self.marks.present(row.cells, True) if not is_value(cell)), "")

    def _could_be_footer(self, row: Record) -> bool:
        if not row.filled or self.layout.width == 1:
            return not row.filled
        label = self._label(row)
        if not any(map(is_value, self._figures(row))):
            return label == row.filled[0]
        patterns = _SAYS_TOTAL.search, _IS_SUMMARY.fullmatch, _MAY_BE_SUMMARY.fullmatch, _IS_NOTE.match
        return any(pattern(label) for pattern in patterns)

    def _opens_footer(self, tail: Sequence[Record], position: int, known: set[str]) -> bool:
        row, label = tail[position], self._label(tail[position])
        if self._is_bare_total(row):
            return True
        if not self._could_be_footer(row) or label in known:
            return False
        after_gap = position > 1 and not tail[position - 1].filled and bool(tail[position - 2].filled)
        if label in self._figures(row) or _IS_NOTE.match(label) or (after_gap and self.layout.numeric):
            return True
        if not any(map(is_value, self._figures(row))):
            return len(row.cells) < self.layout.width and (
                after_gap or bool(re.search(r"[:：]\D| .* ", label))
            )
        if _IS_SUMMARY.fullmatch(label):
            return True
        doubtful = _MAY_BE_SUMMARY.fullmatch(label)
        later = [other for other in tail[position + 1 :] if any(map(is_value, self._figures(other)))]
        if doubtful and any(self._label(other) != label for other in later):
            return True  # one of several, as in Min and Max
        if doubtful and not doubtful[1]:
            return False
        if not self.whole:
            return bool(doubtful) or self._matches(row, self.sample, None)
        above = [other for other in self.sample if other.line < row.line and other.filled]
        return len(above) > 1 and any(self._matches(row, above, rule) for rule in (np.sum, np.mean))

    def _is_bare_total(self, row: Record) -> bool:
        """With no telling label, every figure must be a sum, in two columns that are not multiples."""
        above = [other for other in self.sample if other.line < row.line] if self.whole else []
        shapes = set()
        for stated, parts, rounding in self._columns(row, above) if len(above) >= 4 else ():
            if abs(stated - parts.sum()) > min(rounding, 1e-4 * abs(stated)) + 1e-9 * abs(stated):
                return False
            shapes |= (
                {(parts / stated).round(6).tobytes()} if stated and np.count_nonzero(parts) > 1 else set()
            )
        return len(shapes) >= 2

    def _matches(self, row: Record, others: Sequence[Record], rule: Callable[[Array], Any] | None) -> bool:
        """Whether most figures follow from the others' by a rule or, with none, dwarf them."""
        found = [
            abs(stated) > 5 * np.abs(parts).max()
            if rule is None
            else abs(stated - rule(parts)) <= min(rounding, 1e-2 * abs(stated)) + 1e-9 * abs(stated)
            for stated, parts, rounding in self._columns(row, others)
        ]
        return any(found) and 2 * sum(found) >= len(found)

    def _columns(self, row: Record, others: Sequence[Record]) -> Iterator[tuple[float, Array, float]]:
        """Each of a row's figures, with the others' in that column, and the room to allow for rounding."""
        for column in self.layout.numeric:
            cells = [record.cells[column] if column < len(record.cells) else "" for record in (row, *others)]
            decimal = decimal_of(cells[:200]) or "."
            numbers = parse_numbers(cells, decimal)
            parts = numbers[1:][~np.isnan(numbers[1:])]
            if len(parts) and not np.isnan(numbers[0]):
                places = len(found[1]) if (found := re.search(rf"[{decimal}]([0-9]+)", cells[0])) else 0
                yield numbers[0], parts, 10.0**-places * len(parts) ** 0.5


def _identity(record: Record) -> tuple[str, ...]:
    """What a record has in common with its repeats, which `cat` may start with a byte-order mark."""
    return tuple("\0".join(cell.strip(_DECORATION) for cell in record.cells).rstrip("\0").split("\0"))


def _says_total(row: Record, columns: set[int]) -> bool:
    return any(i < len(row.cells) and _SAYS_TOTAL.search(row.cells[i]) for i in columns)


def _before_blanks(tail: Sequence[Record], end: int, separators_too: bool) -> int:
    """Empty rows with separators are rows to `predict`, unless they only set a footer apart."""
    while end and not tail[end - 1].filled and (separators_too or len(tail[end - 1].cells) <= 1):
        end -= 1
    return end
