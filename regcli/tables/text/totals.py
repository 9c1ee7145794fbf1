"""Rows of totals. One leaves only if its label says so and its figures bear that out; doubt is an error."""

import re
import shlex
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from regcli.core.errors import DataError, row_error
from regcli.core.text import column_name, quoted
from regcli.numerics.arrays import Array
from regcli.numerics.parallel import ordered_map
from regcli.tables.block import Block
from regcli.tables.convert import Wanted
from regcli.tables.text.reader import TextReader, TotalLabel
from regcli.tables.where import excluding

_ONLY_TOTAL = re.compile(
    r"(?:(?:grand |sub-? ?)?tota(?:l[es]?|al)|(?:ins)?gesamt|итого|合计|总计|合計)(?: ?\(.*\))? ?:?"
)
_ENDS_AS_SUMMARY = re.compile(r"(?:.* )?(?:total|average|mean) ?:?")
_LEAST_SUPPORT = 0.5
"""This share of a row's figures must be sums. The rest may be rates, which do not add up."""
_MOST_SECTIONS = 200
"""A row may sum up the rows back to any of this many earlier totals."""
_MOST_FAILURES = 20
"""A label that has failed this often, and never passed, is a plain level."""
_FEW_ROWS = 10
"""Fewer rows than this below the last total may be more statistics."""


@dataclass(frozen=True)
class _Sums:
    """Each numeric column's sum over some rows, and the number of figures in that sum."""

    sums: Array
    counts: Array

    @classmethod
    def zero(cls, width: int) -> _Sums:
        return cls(np.zeros(width), np.zeros(width))

    @classmethod
    def of_figures(cls, values: Array) -> _Sums:
        return cls(np.nan_to_num(values), np.where(np.isnan(values), 0.0, 1.0))

    @classmethod
    def stacked(cls, spans: list[_Sums]) -> _Sums:
        """Put several spans of rows into arrays of shape (spans, columns)."""
        return cls(np.array([span.sums for span in spans]), np.array([span.counts for span in spans]))

    def __getitem__(self, rows: Any) -> _Sums:
        return _Sums(self.sums[rows].copy(), self.counts[rows].copy())

    def __add__(self, other: _Sums) -> _Sums:
        return _Sums(self.sums + other.sums, self.counts + other.counts)

    def __sub__(self, other: _Sums) -> _Sums:
        return _Sums(self.sums - other.sums, self.counts - other.counts)


@dataclass(frozen=True)
class _PossibleTotal:
    """A row whose label says total or mean."""

    line: int
    label: TotalLabel
    values: Array
    above: _Sums
    """The sums over all the rows above this one."""
    rows_above: int
    is_wanted: bool
    """Whether --where keeps the row."""


@dataclass(frozen=True)
class _Survey:
    """What a pass over the whole table shows of its possible totals."""

    candidates: list[_PossibleTotal]
    whole_table: _Sums
    rows: int
    wanted_rows: int


@dataclass(frozen=True)
class _SurveyedChunk:
    numbers: Block
    labels: dict[int, TotalLabel]
    wanted_lines: Array


def says_only_total(label: TotalLabel) -> bool:
    return _ONLY_TOTAL.fullmatch(label.text.lower()) is not None


def find_totals(reader: TextReader, wanted: Wanted) -> set[int]:
    """Return the lines that are proven to be totals, by a pass over the input.

    The sums take in every row, but a row that --where leaves out raises no doubt.
    """
    survey = _survey(reader, wanted)
    wanted_candidates = [row for row in survey.candidates if row.is_wanted]
    if wanted.where and survey.wanted_rows == len(wanted_candidates):
        return set()  # the totals are just what --where asks for
    totals, doubtful = _judge(survey)
    doubtful = [row for row in doubtful if row.is_wanted]
    if doubtful:
        raise _unproven_error(reader, doubtful, has_where=wanted.where is not None)
    _check_rows_below(reader, totals, survey.rows)
    return {row.line for row in totals}


def _survey(reader: TextReader, wanted: Wanted) -> _Survey:
    numeric = {
        position: replace(column, lenient=True)
        for position, column in wanted.columns.items()
        if column.kind == "number"
    }
    names = [column.name for column in numeric.values()]
    tested = {position: replace(column, lenient=True) for position, column in wanted.tested.items()}

    def read(chunk_and_size: tuple[Any, int]) -> _SurveyedChunk:
        chunk, _ = chunk_and_size
        numbers = reader.parse(chunk, Wanted(numeric)).block
        kept = reader.parse(chunk, Wanted({}, wanted.where, tested)).block if wanted.where else numbers
        return _SurveyedChunk(numbers, reader.total_labels(chunk), kept.lines)

    candidates = []
    so_far = _Sums.zero(len(numeric))
    rows = 0
    wanted_rows = 0
    for chunk in ordered_map(read, reader.chunks(again=True, wanted=wanted)):
        lines = chunk.numbers.lines
        values = chunk.numbers.columns(names).T
        running = _running_sums(so_far, values)
        is_wanted = np.isin(lines, chunk.wanted_lines)
        for row in np.flatnonzero(np.isin(lines, list(chunk.labels))).tolist():
            line = int(lines[row])
            candidate = _PossibleTotal(
                line=line,
                label=chunk.labels[line],
                values=values[row].copy(),
                above=running[row],
                rows_above=rows + row,
                is_wanted=bool(is_wanted[row]),
            )
            candidates.append(candidate)
        so_far = running[-1]
        rows += len(lines)
        wanted_rows += len(chunk.wanted_lines)
    return _Survey(candidates, so_far, rows, wanted_rows)


def _running_sums(start: _Sums, values: Array) -> _Sums:
    """Return the sums above each row of `values`, and then those after the last: (rows + 1, columns)."""
    added = _Sums.of_figures(values)
    sums = np.vstack([start.sums, added.sums]).cumsum(axis=0)
    counts = np.vstack([start.counts, added.counts]).cumsum(axis=0)
    return _Sums(sums, counts)


def _judge(survey: _Survey) -> tuple[list[_PossibleTotal], list[_PossibleTotal]]:
    """Return the totals, and the rows in doubt. The other candidates are data.

    A label's rows share one verdict, since among many some would add up by chance.
    """
    support_of_line = _supported_lines(survey.candidates, survey.whole_table)
    by_label = defaultdict(list)
    for row in survey.candidates:
        by_label[row.label.heading, row.label.text.lower()].append(row)
    totals = []
    doubtful = []
    for (_, label), rows in by_label.items():
        share_supported = np.mean([row.line in support_of_line for row in rows])
        is_only_total = says_only_total(rows[0].label)
        ends_as_summary = _ENDS_AS_SUMMARY.fullmatch(label)
        is_single = len(rows) == 1
        closes_table = is_single and rows[0].rows_above == survey.rows - 1
        may_be_a_name = is_single and not is_only_total and not ends_as_summary
        is_barely_supported = support_of_line.get(rows[0].line) == _LEAST_SUPPORT
        if share_supported == 1 and not (may_be_a_name and is_barely_supported):
            totals += rows
        elif share_supported > 0.5 or is_only_total or (closes_table and ends_as_summary):
            doubtful += rows
    return totals, doubtful


def _supported_lines(candidates: list[_PossibleTotal], whole_table: _Sums) -> dict[int, float]:
    """Return the support, by line, of each candidate that sums up some span of rows.

    A span runs back to the top or to an earlier total; or on to the next candidate, or to the next
    with the same label.
    """
    support_of_line = {}
    zero = _Sums.zero(len(whole_table.sums))
    earlier_totals = zero
    section_starts = _Sums.stacked([zero])
    failures = Counter[str]()
    passed = set()
    for row, ends in zip(candidates, _ends_below(candidates, whole_table), strict=True):
        label = row.label.text
        if failures[label] >= _MOST_FAILURES and label not in passed:
            continue
        this_row = _Sums.of_figures(row.values)
        data_above = row.above - earlier_totals
        support_above = _support(row.values, data_above - section_starts)
        support_below = _support(row.values, _Sums.stacked(ends) - row.above - this_row)
        support = max(support_above, support_below)
        if support >= _LEAST_SUPPORT:
            support_of_line[row.line] = support
            passed.add(label)
            earlier_totals += this_row
            section_starts = _with_section(section_starts, data_above)
        else:
            failures[label] += 1
    return support_of_line


def _with_section(starts: _Sums, start: _Sums) -> _Sums:
    """Add a section's start to the stack of them. The oldest gives way, but the table's top stays."""
    starts = _Sums(np.vstack([starts.sums, start.sums]), np.vstack([starts.counts, start.counts]))
    if len(starts.sums) <= 1 + _MOST_SECTIONS:
        return starts
    return _Sums(np.delete(starts.sums, 1, axis=0), np.delete(starts.counts, 1, axis=0))


def _ends_below(candidates: list[_PossibleTotal], whole_table: _Sums) -> list[list[_Sums]]:
    """Return for each candidate the sums down to the next with its label, and down to the next of any."""
    next_with_label: dict[str, _Sums] = {}
    next_of_any = whole_table
    ends = []
    for row in reversed(candidates):
        ends.append([next_with_label.get(row.label.text, whole_table), next_of_any])
        next_with_label[row.label.text] = row.above
        next_of_any = row.above
    return ends[::-1]


def _support(values: Array, spans: _Sums) -> float:
    """Return the share of a row's figures that are sums of the best span, or 1 if all are its means.

    `values` has shape (columns,), and the arrays in `spans` have shape (spans, columns).
    """
    sums = spans.sums
    counts = spans.counts
    filled_cells = np.count_nonzero(~np.isnan(values))
    if filled_cells == 0:
        return 0.0
    rounding = _rounding_of(values)
    # Small whole numbers agree by chance too often to be evidence.
    is_distinctive = (np.abs(values) >= 10) | (values % 1 > 0)

    means = sums / np.maximum(counts, 1)
    matches_mean = (np.abs(means - values) <= rounding) & (counts > 0)
    are_all_means = matches_mean.sum(axis=1) == filled_cells
    if (are_all_means & (matches_mean & is_distinctive).any(axis=1)).any():
        return 1.0

    # Each figure in a sum was rounded too, and those errors grow as the root of their number.
    matches_sum = np.abs(sums - values) <= rounding * np.sqrt(counts)
    has_evidence = (matches_sum & is_distinctive & (counts > 1)).any(axis=1)
    share_matching = matches_sum.sum(axis=1) / filled_cells
    support = np.where(has_evidence, share_matching, 0)
    return float(support.max())


def _rounding_of(values: Array) -> Array:
    """Return how far each figure may be from its true value: half its last digit, but at most 5% of it."""
    decimals = np.array([len(f"{value:.10f}".rstrip("0").partition(".")[2]) for value in values])
    half_last_digit = 0.5 * 10.0**-decimals
    return np.asarray(np.minimum(half_last_digit, 0.05 * np.abs(values)) + 1e-9 * np.abs(values))


def _unproven_error(reader: TextReader, doubtful: list[_PossibleTotal], has_where: bool) -> DataError:
    layout = reader.layout
    first = doubtful[0]
    heading = first.label.heading
    is_named_text = reader.header.index(heading) not in layout.numeric and heading.strip()
    if is_named_text and not has_where:
        labels = dict.fromkeys(row.label.text for row in doubtful if row.label.heading == heading)
        leave_out = f"--where {shlex.quote(excluding(column_name(heading), list(labels)))}"
    else:
        leave_out = layout.ignoring(",".join(map(str, sorted(row.line for row in doubtful))))
    problem = f"{quoted(first.label.text)} may mark a summary of other rows, but its figures do not prove it."
    advice = f"To leave such rows out, add {leave_out}; to fit them, {layout.ignoring('none')}"
    return row_error(reader.name, first.line, f"{problem} {advice}")


def _check_rows_below(reader: TextReader, totals: list[_PossibleTotal], rows: int) -> None:
    """Refuse a few rows below a table's one or two totals, since they may be more statistics."""
    if not 1 <= len(totals) <= 2:
        return
    last = max(totals, key=lambda row: row.line)
    rows_below = rows - 1 - last.rows_above
    if not 0 < rows_below < min(_FEW_ROWS, last.rows_above):
        return
    leave_out = reader.layout.ignoring(f"{last.line}-")
    only_totals = reader.layout.ignoring(",".join(str(row.line) for row in totals))
    problem = f"a few rows follow {quoted(last.label.text)}, and may be more statistics."
    advice = f"To leave them all out, add {leave_out}; to fit them, {only_totals}"
    raise row_error(reader.name, last.line, f"{problem} {advice}")
