"""Rows of totals. One leaves only if its label says so and its figures bear that out; doubt is an error."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from regcli.numerics.arrays import Array

_WORDS = {
    "tota": "(?:l[es]?|al)",
    "sum": "(?<![a-z]sum)(?:me|m?a)?",
    "mean": "(?<![a-z]mean)",
    "average": "",
    "gesamt": "",
    **dict.fromkeys(("того", "合计", "总计", "合計"), ""),
}
_STEMS = {stem.encode(): re.compile(f"{stem}{rest}(?![a-z])".encode()) for stem, rest in _WORDS.items()}
_ONLY_TOTAL = re.compile(
    r"(?:(?:grand |sub-? ?)?tota(?:l[es]?|al)|(?:ins)?gesamt|итого|合计|总计|合計)(?: ?\(.*\))? ?:?"
)
_ENDS_AS_SUMMARY = re.compile(r"(?:.* )?(?:total|average|mean) ?:?")
_MOST_SECTIONS = 200
_MOST_FAILURES = 20
"""A label that has failed this often, and never passed, is a plain level."""


def places_of_words(text: bytes) -> list[int]:
    """Where a text says total or mean."""
    if np.frombuffer(text, np.uint8).max(initial=0) < ord("A"):
        return []
    # Looking for one byte is far quicker than for a word, and rules out most stems.
    text = text.lower()
    words = [word for stem, word in _STEMS.items() if all(byte in text for byte in stem) and stem in text]
    return [found.start() for word in words for found in word.finditer(text)]


@dataclass(frozen=True)
class PossibleTotal:
    """A row whose label says total or mean."""

    line: int
    column: str
    label: str
    values: Array
    above: Array
    """The sums (first row) and counts (second) of each column in use, over all the rows above."""
    rows_above: int


def sums_and_counts(values: Array) -> Array:
    return np.array([np.nan_to_num(values), ~np.isnan(values)])


def _support(values: Array, spans: Array) -> float:
    """Over the best of the spans, the share of the figures that are sums; or 1 if all are means."""
    sums, counts = spans[:, 0], spans[:, 1]
    decimals = [len(f"{value:.10f}".rstrip("0").partition(".")[2]) for value in values]
    rounding = np.minimum(0.5 * 10.0 ** -np.array(decimals), 0.05 * np.abs(values)) + 1e-9 * np.abs(values)
    is_sum = np.abs(sums - values) <= rounding * np.sqrt(counts)
    is_mean = (np.abs(sums / np.maximum(counts, 1) - values) <= rounding) & (counts > 0)
    # Small whole numbers agree by chance too often to be evidence.
    telling, given = (np.abs(values) >= 10) | (values % 1 > 0), np.sum(~np.isnan(values))
    summed = (is_sum & telling & (counts > 1)).any(axis=1) * is_sum.sum(axis=1) / max(given, 1)
    averaged = (is_mean & telling).any(axis=1) & (is_mean.sum(axis=1) == given)
    return float(np.maximum(summed, averaged).max())


def _proven(candidates: list[PossibleTotal], end: Array) -> Iterator[tuple[int, float]]:
    """The line and support of each that sums up the rows back to an earlier total, or on to its like."""
    next_alike, stops = dict[str, Array](), []
    for row in reversed(candidates):
        stops.append(next_alike.get(row.label, end))
        next_alike[row.label] = row.above
    removed, starts, failures = 0 * end, [0 * end], Counter[str]()
    for row, following, stop in zip(candidates, [*candidates[1:], None], reversed(stops), strict=False):
        if failures[row.label] >= _MOST_FAILURES:
            continue
        own, here = sums_and_counts(row.values), row.above - removed
        below = np.array([stop, following.above if following else end]) - row.above - own
        above = here - np.array([starts[0], *starts[-_MOST_SECTIONS:]])
        if (support := _support(row.values, np.vstack([above, below]))) >= 0.5:  # the rest may be rates
            removed, failures[row.label] = removed + own, -len(candidates)
            starts.append(here)
            yield row.line, support
        else:
            failures[row.label] += 1


def judge(
    candidates: list[PossibleTotal], end: Array, rows: int
) -> tuple[list[PossibleTotal], list[PossibleTotal]]:
    """The totals, and the rows in doubt. The rest are data. `end` is `above` for the end of the table.

    A label's rows share one verdict, since among many some would add up by chance.
    """
    proven, by_label = dict(_proven(candidates, end)), defaultdict(list)
    for row in candidates:
        by_label[row.column, row.label.lower()].append(row)
    totals, doubtful = [], []
    for (_, label), alike in by_label.items():
        share = np.mean([row.line in proven for row in alike])
        closes_table = len(alike) == 1 and alike[0].rows_above == rows - 1
        only_total, ends_as_summary = _ONLY_TOTAL.fullmatch(label), _ENDS_AS_SUMMARY.fullmatch(label)
        may_be_a_name = len(alike) == 1 and not only_total and not ends_as_summary
        if share == 1 and not (may_be_a_name and proven[alike[0].line] == 0.5):
            totals += alike
        elif share > 0.5 or only_total or (closes_table and ends_as_summary):
            doubtful += alike
    return totals, doubtful
