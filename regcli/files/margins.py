"""Rows that sit among a table's data but are not data: totals and footnotes."""

import re
from collections.abc import Sequence

import numpy as np

from regcli.files.columns import Marks
from regcli.files.dialect import Record
from regcli.files.layout import Layout, is_value
from regcli.files.numbers import parse_numbers

_TOTAL = r"(?:grand |sub-? ?)?totals?|sum|summe|(?:ins)?gesamt|totaal|totale|summa|suma|итого|合计|总计|合計"
SAYS_TOTAL = re.compile(rf"\b(?:{_TOTAL})\b", re.IGNORECASE)
_IS_TOTAL = re.compile(rf"(?:{_TOTAL})(?: ?\(.*\))? ?:?", re.IGNORECASE)
_IS_STATISTIC = re.compile(
    r"(?:average|avg|mean|median|overall|all|min|max|count|std|sd)\.?:?", re.IGNORECASE
)
_IS_NOTE = re.compile(r"(?:sources?|notes?|footnotes?)\b|[*†©#]|.*[:：]\s*\S", re.IGNORECASE)


def _labels(row: Record) -> list[str]:
    return [cell for cell in row.filled if not is_value(cell)]


def _sums_up(row: Record, others: Sequence[Record], layout: Layout, labelled: bool) -> bool:
    """Whether a row's figures are the others' sums or, under a fitting label, their means."""
    if len(others) < (2 if labelled else 4):
        return False
    matches = misses = 0
    for column in layout.numeric:
        cells = [record.cells[column] if column < len(record.cells) else "" for record in (row, *others)]
        if not is_value(cells[0]):
            continue
        if any(_is_sum(cells, decimal, labelled) for decimal in ".,"):
            matches += 1
        elif not labelled:
            return False
        else:
            misses += 1
    return matches >= max(misses, 1) if labelled else matches >= 2


def _is_sum(cells: list[str], decimal: str, or_mean: bool) -> bool:
    if not or_mean and decimal == "," and "," not in "".join(cells):
        return False
    numbers = parse_numbers(cells, decimal)
    stated, parts = numbers[0], numbers[1:][~np.isnan(numbers[1:])]
    if np.count_nonzero(parts) < 2 or not stated:
        return False
    places = len(found[1]) if (found := re.search(rf"[{decimal}]([0-9]+)", cells[0])) else 0
    rounding = min(10.0**-places * len(parts) ** 0.5, abs(stated) * (1e-2 if or_mean else 1e-4))
    targets = [parts.sum(), parts.mean()] if or_mean else [parts.sum()]
    return any(abs(stated - target) <= rounding + 1e-9 * abs(stated) for target in targets)


def has_subtotals(rows: Sequence[Record], layout: Layout) -> bool:
    """Whether rows that say "total" add up the rows above or below them, rather than name a level."""
    places = {0, *(set(range(layout.width)) - set(layout.numeric))}
    texts = {row.cells[i] for row in rows for i in places if i < len(row.cells)}
    if not SAYS_TOTAL.search("\n".join(text for text in texts if not text[-1:].isdigit() or " " in text)):
        return False
    marked = [i for i, row in enumerate(rows) if SAYS_TOTAL.search("\n".join(row.cells))]
    edges = [-1, *marked, len(rows)]
    return any(
        _sums_up(rows[here], rows[before + 1 : here], layout, labelled=True)
        or _sums_up(rows[here], rows[here + 1 : after], layout, labelled=True)
        for before, here, after in zip(edges[:4], edges[1:], edges[2:], strict=False)
    )


def _is_footnote(row: Record, after_gap: bool, layout: Layout, marks: Marks) -> bool:
    cells = [row.cells[i] for i in layout.numeric if i < len(row.cells)]
    figures = marks.present(cells, numeric=True)
    first = row.cells[0].strip()
    if layout.width == 1 or not first or is_value(first) or marks.is_missing(first, numeric=True):
        return False
    if any(map(is_value, figures)):
        # A note may hold a separator and a year: "Source: Census, 2020".
        return re.match(r"(?i)(?:sources?|notes?) ?[:：]", first) is not None
    if not layout.numeric:
        return len(row.cells) < layout.width and bool(after_gap or _IS_NOTE.match(first))
    alone = len(row.filled) == 1 and (
        len(row.cells) < layout.width or 0 in layout.numeric or first.count(" ") > 2
    )
    return bool(alone or after_gap or _IS_NOTE.match(first))


def footer(
    tail: Sequence[Record], sample: Sequence[Record], whole: bool, layout: Layout, marks: Marks
) -> tuple[int, dict[str, int]]:
    """How many of the last records are data, and what the others are.

    `sample` holds the first rows of the table or, if `whole`, all of them.
    """
    end, skipped = len(tail), {"totals row": 0, "footnote": 0}
    known = {cell.strip() for row in sample[:-3] for cell in row.cells[:3]}
    for position in reversed(range(len(tail))):
        row = tail[position]
        if not row.filled:
            # Empty rows with separators are left for the parser, unless a footer stands above them.
            end = position if len(row.cells) <= 1 and end == position + 1 else end
            continue
        after_gap = position > 1 and not tail[position - 1].filled and bool(tail[position - 2].cells)
        above = [other for other in sample if other.line < row.line and other.filled] if whole else []
        if _is_footnote(row, after_gap, layout, marks):
            skipped["footnote"] += 1
        elif layout.width > 1 and _is_totals(row, above, known, after_gap, layout):
            skipped["totals row"] += 1
        else:
            break
        end = position
    return end, skipped


def _is_totals(row: Record, above: list[Record], known: set[str], after_gap: bool, layout: Layout) -> bool:
    label = next(iter(_labels(row)), "")
    labelled = bool(SAYS_TOTAL.search(label) or _IS_STATISTIC.fullmatch(label))
    if labelled and label not in known:
        under_numbers = any(row.cells[i].strip() == label for i in layout.numeric if i < len(row.cells))
        if _IS_TOTAL.fullmatch(label) or under_numbers or after_gap:
            return True
    while (
        labelled
        and above
        and any(SAYS_TOTAL.search(w) or _IS_STATISTIC.fullmatch(w) for w in _labels(above[-1]))
    ):
        above = above[:-1]
    return _sums_up(row, above, layout, labelled)
