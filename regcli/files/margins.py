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

_TOTAL = r"(?:grand |sub-? ?)?totals?|(?:ins)?gesamt|totaal|totale|итого|合计|总计|合計"
_SAYS_TOTAL = re.compile(rf"\b(?:{_TOTAL}|sum|summe|summa|suma)\b", re.IGNORECASE)
_IS_TOTAL = re.compile(rf"(?:{_TOTAL})(?: ?\(.*\))? ?:?", re.IGNORECASE)
_STATISTICS: dict[str, Callable[[Array], Any]] = {
    "mean|average|avg|overall|all": np.mean,
    "median": np.median,
    "sd|std|st(d|andard)?[. ]*dev(iation)?": lambda values: np.std(values, ddof=min(1, len(values) - 1)),
    "variance": lambda values: np.var(values, ddof=min(1, len(values) - 1)),
    "count": len,
    "min(imum)?": np.min,
    "max(imum)?": np.max,
}
_IS_NOTE = re.compile(r"(?:sources?|notes?|footnotes?)(?: \d+)? ?[:：]", re.IGNORECASE)
_IS_PROSE = re.compile(r"[*†©]+ ?\w|.*[:：]\D|\S+ \S+ \S|.{24}")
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
        for end in range(start, len(tail)):
            if tail[end].filled and self._opens_footer(tail, end):
                rows = [row for row in tail[end:] if row.filled]
                totals = sum(self._has_figures(row) and not _IS_NOTE.match(row.filled[0]) for row in rows)
                return _before_blanks(tail, end, True), {"totals row": totals, "footnote": len(rows) - totals}
        return _before_blanks(tail, len(tail), False), {}

    def _figures(self, row: Record) -> list[str]:
        return self.marks.present([row.cells[i] for i in self.layout.numeric if i < len(row.cells)], True)

    def _has_figures(self, row: Record) -> bool:
        return any(map(is_value, self._figures(row)))

    def _could_be_footer(self, row: Record) -> bool:
        if not row.filled or self.layout.width == 1:
            return not row.filled
        first = row.filled[0]
        if not self._has_figures(row):
            return not is_value(first) and not self.marks.is_missing(first, numeric=True)
        return bool(_statistic(first) or _IS_NOTE.match(first) or any(map(_SAYS_TOTAL.search, row.filled)))

    def _opens_footer(self, tail: Sequence[Record], position: int) -> bool:
        row, label = tail[position], tail[position].filled[0]
        if self._is_bare_total(row):
            return True
        place = [cell.strip() for cell in row.cells].index(label)
        # The sample's end may overlap the tail.
        others = *self.sample[: 3 * len(self.sample) // 4], *tail[:position], *tail[position + 1 :]
        peers = (other for other in others if other.line != row.line and place < len(other.cells))
        if not self._could_be_footer(row) or (
            not is_value(label) and any(o.cells[place].strip() == label for o in peers)
        ):
            return False
        after_gap = position > 1 and not tail[position - 1].filled and bool(tail[position - 2].filled)
        misplaced = place in self.layout.numeric and label in self._figures(row) and not is_value(label)
        if _IS_NOTE.match(label) or (after_gap and self.layout.numeric):
            return True
        if not self._has_figures(row):
            short = len(row.cells) < self.layout.width
            return (short and after_gap) or ((short or misplaced) and bool(_IS_PROSE.match(label)))
        above = [other for other in self.sample if other.line < row.line and other.filled]
        alone = len(self.marks.present(row.cells, True)) == len(self._figures(row)) + (not misplaced)
        if len(above) > 1 and alone and (_IS_TOTAL.fullmatch(label) or misplaced):
            return True
        if rule := _statistic(label):
            if self.whole:
                return len(above) > 2 and self._matches(row, above, rule, telling=False, share=1)
            return len(label) > 3 or any(
                _statistic(other.filled[0]) for other in tail[position + 1 :] if other.filled
            )
        return len(above) > 1 and self._matches(row, above, np.sum if self.whole else None)

    def _is_bare_total(self, row: Record) -> bool:
        """With no telling label, every figure must be a sum, in two columns that are not multiples."""
        above = [other for other in self.sample if other.line < row.line] if self.whole else []
        shapes = set()
        for stated, parts, rounding in self._columns(row, above) if len(above) >= 4 else ():
            if abs(stated - parts.sum()) > min(rounding, 1e-4 * abs(stated)) + 1e-9 * abs(stated):
                return False
            if _is_telling(stated) and np.count_nonzero(parts) > 1:
                shapes.add((parts / stated).round(6).tobytes())
        return len(shapes) >= 2

    def _matches(
        self,
        row: Record,
        others: Sequence[Record],
        rule: Callable[[Array], Any] | None,
        telling: bool = True,
        share: float = 0.5,
    ) -> bool:
        """Whether a share of the figures follow from the others' by a rule or, with none, dwarf them."""
        found, told = [], not telling
        for stated, parts, rounding in self._columns(row, others):
            if rule is None:
                found.append(abs(stated) > 5 * np.abs(parts).max())
            else:
                found.append(
                    abs(stated - rule(parts)) <= min(rounding, 0.05 * abs(stated)) + 1e-9 * abs(stated)
                )
            told |= found[-1] and _is_telling(stated)
        return told and any(found) and sum(found) >= share * len(found)

    def _columns(self, row: Record, others: Sequence[Record]) -> Iterator[tuple[float, Array, float]]:
        """Each of a row's figures, with the others' in that column, and the room to allow for rounding."""
        for column in self.layout.numeric:
            cells = [record.cells[column] if column < len(record.cells) else "" for record in (row, *others)]
            decimal = decimal_of(cells[:200]) or "."
            numbers = parse_numbers(cells, decimal)
            parts = numbers[1:][~np.isnan(numbers[1:])]
            if len(parts) and not np.isnan(numbers[0]):
                places = len(found[1]) if (found := re.search(rf"[{decimal}]([0-9]+)", cells[0])) else 0
                yield numbers[0], parts, 10.0**-places * len(parts) ** 0.5 / 2


def _statistic(label: str) -> Callable[[Array], Any] | None:
    named = (
        rule for words, rule in _STATISTICS.items() if re.fullmatch(f"({words})[.:]*", label, re.IGNORECASE)
    )
    return next(named, None)


def _is_telling(figure: float) -> bool:
    """Small whole numbers add up by chance too often to be evidence."""
    return abs(figure) >= 10 or figure != round(figure)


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
