"""What a column's values suggest: that it is no feature, or that its numbers stand for gaps or labels."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from regcli.core import limits
from regcli.core.report import Notice
from regcli.core.text import counted, listed, quoted, shell_list
from regcli.design.profile import Profile
from regcli.numerics.arrays import Array
from regcli.tables.block import ReadingTally
from regcli.tables.columns import Column, DoubtError, Marks, kind_of, number_label
from regcli.tables.dates import parse_dates
from regcli.tables.numbers import parse_numbers
from regcli.tables.table import InputTable

_ROW_NAME = re.compile(
    r"id|#|row[._ ]?(names?|id|num(ber)?|no|index)|unnamed: ?\d+|\.\.\.1|__index_level_0__"
)
_MAY_COUNT_ROWS = ("index", "idx", "no.", "obs", "row")
"""A column with one of these names is a row index only if it counts up."""
_GAPS = Marks().in_text

_USUAL_SENTINELS = (-1, -9, -99, -999, -9999, -99999, -0.99, -9.99, -99.9, -99.99, -999.9, -999.99, -9999.9)
_SENTINEL_DIGITS = re.compile(r"99+[78]?(\.9+)?|9\.99+|88+|77+")
"""Codes for a gap are written so, and doses are not."""
_FEWEST_OTHER_VALUES = 5
_EARLIEST_COMPACT_DATE = 1800_01_01
_LATEST_COMPACT_DATE = 2100_12_31
_WIDEST_USUAL_STEP = 10
"""One dose is seldom more than this many times the one before."""
_ROUNDED_STEP = 1.05
"""Rounding the doses may widen a step by this factor."""


def usable_columns(
    table: InputTable, names: Sequence[str], forced: Sequence[str]
) -> tuple[list[str], list[Notice]]:
    """Leave out row indexes, free text and empty columns, which nobody means to use, unless `forced`."""
    judged = [name for name in names if name not in forced]
    labels = [column.name for column in table.columns(judged) if column.kind == "label"]
    table.survey([name for name in labels if is_free_text(table.cells(name))])
    names_by_reason: dict[str, list[str]] = {"a row index": [], "free text": [], "empty": []}
    for column in table.columns(judged):
        if reason := _reason_to_leave_out(table, column):
            names_by_reason[reason].append(column.name)
    left_out = {name for group in names_by_reason.values() for name in group}
    usable = [name for name in names if name not in left_out]
    if not left_out:
        return usable, []
    parts = [f"{listed(map(quoted, group), 5)} ({why})" for why, group in names_by_reason.items() if group]
    return usable, [Notice("left-out", f"Left out {' and '.join(parts)}. Name a column in -x to use it.")]


def _reason_to_leave_out(table: InputTable, column: Column) -> str | None:
    if column.kind == "empty":
        return "empty"
    if column.kind == "label" and is_free_text(table.cells(column.name)):
        return "free text"
    if column.kind == "number" and _is_row_index(table, column):
        return "a row index"
    return None


def _is_row_index(table: InputTable, column: Column) -> bool:
    name = column.name
    must_count_up = name.lower() in _MAY_COUNT_ROWS
    if not (must_count_up or name in table.first.indexes or _ROW_NAME.fullmatch(name.lower())):
        return False
    values = parse_numbers(table.first.sample(name), column.decimal)
    if (values % 1 > 0).any():
        return False
    if not must_count_up:
        return True
    # Files joined by `cat` each count from the start again, so most steps are enough.
    return bool(np.count_nonzero(np.diff(values) == 1) > 0.9 * (len(values) - 1))


def is_free_text(cells: Mapping[str, int]) -> bool:
    """Whether labels with these counts repeat too seldom to be the levels of a category."""
    counts = [count for cell, count in cells.items() if cell not in _GAPS]
    distinct = len(counts)
    rows = sum(counts)
    are_mostly_distinct = distinct > max(rows / 2, 10)
    are_all_distinct = distinct == rows and rows > 2
    return are_mostly_distinct or are_all_distinct or distinct > limits.LABELS


def confirm_labels(
    table: InputTable, columns: Sequence[Column], levels: Mapping[str, Mapping[str, int]]
) -> None:
    """Once a pass has counted the levels, have any column judged again whose first rows were not typical."""
    doubtful = []
    for column in columns:
        if column.name not in levels or column.kind == "code" or table.is_whole(column.name):
            continue
        counts = levels[column.name]
        if is_free_text(counts) or kind_of(counts, table.first.conventions) != column.kind:
            doubtful.append(column.name)
    if doubtful:
        raise DoubtError("The first rows were not typical.", doubtful)


def suspect_notices(
    table: InputTable, columns: Sequence[Column], profile: Profile, tally: ReadingTally
) -> list[Notice]:
    """Point out numbers that are read as they stand, but may mean a gap or a label."""
    names = [column.name for column in columns if column.kind == "number"]
    return [
        *_sentinel_notices(table, names, profile),
        *_padding_notices(names, tally),
        *_compact_date_notices(table, names, profile),
    ]


def _compact_date_notices(table: InputTable, names: Sequence[str], profile: Profile) -> Iterator[Notice]:
    """Point out numbers such as 20211005, which jump at the end of each month."""
    in_range = (profile.low >= _EARLIEST_COMPACT_DATE) & (profile.high <= _LATEST_COMPACT_DATE)
    for name in filter(names.__contains__, compress(profile.names, in_range)):
        values = np.unique(profile.sample[name])
        cells = [number_label(value) for value in values[~np.isnan(values)].tolist()]
        if not table.first.conventions.date_format and not np.isnan(parse_dates(cells, "%Y%m%d")).any():
            message = f"Read cells such as {cells[0]} in {quoted(name)} as numbers."
            yield Notice("compact-dates", f"{message} If they are dates, add --date-format %Y%m%d")


def _padding_notices(names: Sequence[str], tally: ReadingTally) -> Iterator[Notice]:
    padded = [name for name in names if name in tally.padded]
    if padded:
        message = f"Read the zero-padded cells of {listed(map(quoted, padded), 5)} as numbers."
        yield Notice("padded", f"{message} If they are codes, add --categorical {shell_list(padded)}")


@dataclass(frozen=True)
class _Sentinel:
    """A number such as -999 that seems to stand for a gap."""

    column: str
    value: float
    rows: int


def _sentinel_notices(table: InputTable, names: Sequence[str], profile: Profile) -> Iterator[Notice]:
    sentinels = list(_sentinels(set(names), profile))
    if not sentinels:
        return
    parts = [f"{quoted(s.column)} holds {s.value:.7g} in {counted(s.rows, 'row')}" for s in sentinels]
    advice = table.first.conventions.marks.option_with(f"{sentinel.value:.7g}" for sentinel in sentinels)
    message = f"{listed(parts, 3)}, apart from all the other values. If that means missing, add {advice}"
    yield Notice("sentinel", message)


def _sentinels(names: set[str], profile: Profile) -> Iterator[_Sentinel]:
    """Find repeated extremes that lie further from the other values than those do from each other."""
    for extremes, counts in ((profile.low, profile.at_low), (profile.high, profile.at_high)):
        for position in np.flatnonzero(counts > 1).tolist():
            name = profile.names[position]
            value = float(extremes[position])
            if name in names and _is_sentinel(value, profile.sample[name]):
                yield _Sentinel(name, value, int(counts[position]))


def _is_sentinel(value: float, sample: Array) -> bool:
    others = np.unique(sample[(sample != value) & ~np.isnan(sample)])
    if len(others) < _FEWEST_OTHER_VALUES:
        return False
    is_far = np.abs(others - value).min() > np.ptp(others)
    if is_far:
        return bool(_SENTINEL_DIGITS.fullmatch(f"{abs(value):.7g}")) or not _ends_a_series(value, others)
    return value in _USUAL_SENTINELS and others[0] >= 0 and not _is_even_design(sample)


def _ends_a_series(value: float, others: Array) -> bool:
    """Whether a value is near the others on a scale of ratios, as the top dose of a dilution series is."""
    sizes = np.sort(others[others != 0] * np.sign(value))
    if sizes[0] < 0 or abs(value) < sizes[-1]:
        return False
    step = abs(value) / sizes[-1]
    widest_step = max(_WIDEST_USUAL_STEP, sizes[-1] / sizes[-2])
    return bool(step <= min(sizes[-1] / sizes[0], _ROUNDED_STEP * widest_step))


def _is_even_design(sample: Array) -> bool:
    """Whether the values are evenly spaced and equally repeated, as log doses of -1, 0, 1, ... are."""
    values, counts = np.unique(sample[~np.isnan(sample)], return_counts=True)
    return bool(np.ptp(counts) == 0 and np.allclose(np.diff(values), values[1] - values[0]))
