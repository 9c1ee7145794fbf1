"""How each column of a table is read, with its gaps, range and spread.

A column that the other commands would refuse is shown as text, with their reason.
"""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass, replace

import numpy as np

from regcli.analysis.results.columns import DescribedColumn, DescribeResult
from regcli.core import limits, progress
from regcli.core.errors import DataError
from regcli.core.options.spec import Spec
from regcli.core.report import Notice
from regcli.core.text import match_name, match_names, sorted_levels
from regcli.design.profile import Profile
from regcli.design.screening import confirm_labels, is_free_text, suspect_notices
from regcli.design.training.rows import ParsedRows, grouped_rows
from regcli.numerics.arrays import Array
from regcli.numerics.parallel import Mergeable
from regcli.tables.block import Block
from regcli.tables.columns import Column, DoubtError
from regcli.tables.dates import ISO, as_iso
from regcli.tables.table import InputTable

_MOST_DISTINCT = 10_000
"""Past this many numbers, `distinct` is null, so that memory stays flat."""


@dataclass(frozen=True)
class Description:
    result: DescribeResult
    profiles: Callable[[], Iterator[Profile]]
    """It gives what the plots are drawn from: a profile for each group, or else one for the whole table."""


@dataclass(frozen=True)
class _Spreads:
    """The figures of some columns of numbers, with an entry for each. Gaps are left out."""

    counts: Array
    means: Array
    sums_of_squares: Array
    """These are centred."""
    lows: Array
    highs: Array
    distinct: list[Array]
    """Each column's values in order, as far as one past the most that are counted."""

    @staticmethod
    def of(values: Array) -> _Spreads:
        """Measure the values, as (columns, rows). They are overwritten."""
        values.sort(axis=1)
        is_present = ~np.isnan(values)
        counts = is_present.sum(axis=1)
        lows = values[:, 0].copy()
        highs = values[np.arange(len(values)), counts - 1]
        is_new = is_present.copy()
        is_new[:, 1:] &= values[:, 1:] != values[:, :-1]
        distinct = [
            column[new][: _MOST_DISTINCT + 1].copy() for column, new in zip(values, is_new, strict=True)
        ]

        values[~is_present] = 0
        means = values.sum(axis=1) / np.maximum(counts, 1)
        values -= means[:, None]
        values *= is_present
        return _Spreads(counts, means, np.square(values, out=values).sum(axis=1), lows, highs, distinct)

    def __add__(self, other: _Spreads) -> _Spreads:
        counts = self.counts + other.counts
        shifts = other.means - self.means
        other_shares = other.counts / np.maximum(counts, 1)
        between = shifts**2 * self.counts * other_shares
        return _Spreads(
            counts=counts,
            means=self.means + shifts * other_shares,
            sums_of_squares=self.sums_of_squares + other.sums_of_squares + between,
            lows=np.fmin(self.lows, other.lows),
            highs=np.fmax(self.highs, other.highs),
            distinct=[
                first if len(first) > _MOST_DISTINCT else np.union1d(first, second)
                for first, second in zip(self.distinct, other.distinct, strict=True)
            ],
        )


@dataclass(frozen=True)
class _Measurements(Mergeable):
    count: int
    spreads: _Spreads
    """They are of the columns that are not labels, in their order."""
    missing_labels: dict[str, int]

    @staticmethod
    def of(block: Block, columns: Sequence[Column]) -> _Measurements:
        numbers = [column.name for column in columns if not column.is_label]
        labels = [column.name for column in columns if column.is_label]
        missing_labels = {name: int(np.count_nonzero(np.isnan(block[name]))) for name in labels}
        return _Measurements(len(block), _Spreads.of(block.columns(numbers)), missing_labels)


@dataclass(frozen=True)
class _Reading:
    """One complete pass over the table."""

    rows: ParsedRows
    columns: list[Column]
    """These are the columns to describe, which do not include the one that makes the groups."""
    wordy: list[str]
    """These labels looked like free text in the first rows."""
    uncounted: set[str]
    """These labels have too many levels to count."""
    profile: Profile
    measurements: _Measurements


def description_of(table: InputTable, spec: Spec) -> Description:
    """Describe the columns, again from the start if reading shows that the first rows were misleading."""
    unreadable: dict[str, Notice] = {}
    return table.settled(lambda: _Describer(table, spec, unreadable).describe())


class _Describer:
    def __init__(self, table: InputTable, spec: Spec, unreadable: dict[str, Notice]) -> None:
        """`unreadable` gathers the reason why each refused column is refused, over all the attempts."""
        self._table = table
        self._is_filtered = bool(spec.reading.where)
        self._unreadable = unreadable
        named = match_names(spec.columns.features, table.names)
        excluded = match_names(spec.columns.exclude, table.names)
        self._categorical = match_names(spec.columns.categorical, table.names)
        self._by = match_name(spec.columns.by, table.names) if spec.columns.by else None
        self._names = [name for name in named or table.names if name not in excluded and name != self._by]
        if not self._names:
            raise DataError(f"{table.name} has no column left to describe.")

    def describe(self) -> Description:
        table = self._table
        reading = self._read_past_refusals()
        profile = reading.profile
        texts = self._texts_in(reading)
        notices = [
            *table.notices(reading.rows.tally, reading.columns),
            *self._unreadable.values(),
            *suspect_notices(table, reading.columns, profile, reading.rows.tally),
        ]
        columns = _described(reading.columns, reading.measurements, profile.levels, texts)
        result = DescribeResult(n=profile.count, columns=columns, notices=notices)
        if self._by is None:
            return Description(result, lambda: iter([profile]))
        return _by_group(result, reading, self._by, texts)

    def _read_past_refusals(self) -> _Reading:
        """Read the table. Whenever a column is refused for good, read again with that column as text."""
        reading = None
        while reading is None:
            reading = self._read()
        return reading

    def _read(self) -> _Reading | None:
        """Make one pass. Return None if it ended by finding a column to be unreadable."""
        table = self._table
        grouping = [] if self._by is None else [self._by]
        columns = [self._column(name, [*self._categorical, *grouping]) for name in (*self._names, *grouping)]
        labels = [column.name for column in columns if column.kind == "label"]
        wordy = [name for name in labels if is_free_text(table.cells(name))]
        table.survey(wordy)
        uncounted = {name for name in wordy if len(table.cells(name)) > limits.LABELS and name != self._by}
        rows = ParsedRows(table.scan(columns), lambda block: block, keep=bool(grouping))
        described = columns[: len(self._names)]

        def measure(block: Block) -> tuple[Profile, _Measurements]:
            return _profile_of(block, columns, uncounted), _Measurements.of(block, described)

        try:
            measured: tuple[Profile, _Measurements] | None = rows.reduce(measure)
        except DoubtError as error:
            name = error.names[0]
            if not table.is_whole(name) or name not in self._names or name in self._unreadable:
                raise
            self._unreadable[name] = Notice("unreadable", str(error))
            return None
        if measured is None:
            raise DataError(f"{table.name} has no rows{' where --where holds' if self._is_filtered else ''}.")
        return _Reading(rows, described, wordy, uncounted, *measured)

    def _column(self, name: str, labels: Sequence[str]) -> Column:
        try:
            (column,) = self._table.columns([name], labels)
        except DataError as error:
            self._unreadable[name] = Notice("unreadable", str(error))
        if name in self._unreadable:
            return Column(name, "label", plain=False)
        return replace(column, kind="number") if column.kind == "empty" else column

    def _texts_in(self, reading: _Reading) -> set[str]:
        """Name the labels that are text rather than categories, now that all their cells have been seen."""
        table = self._table
        settled = {*self._categorical, *self._unreadable}
        guessed = [column for column in reading.columns if column.name not in settled]
        confirm_labels(table, guessed, reading.profile.levels)
        wordy = [name for name in reading.wordy if name not in self._categorical]
        return {*(name for name in wordy if is_free_text(table.cells(name))), *self._unreadable}


def _categories(columns: Sequence[Column], uncounted: Collection[str]) -> list[str]:
    return [column.name for column in columns if column.is_label and column.name not in uncounted]


def _profile_of(block: Block, columns: Sequence[Column], uncounted: Collection[str]) -> Profile:
    return Profile.of(block, [column.name for column in columns], _categories(columns, uncounted))


def _by_group(whole: DescribeResult, reading: _Reading, by: str, texts: Collection[str]) -> Description:
    """Add each group's figures to the whole table's. Its profile waits until a plot needs it."""
    levels = sorted_levels(reading.profile.levels[by])
    if len(levels) > limits.GROUPS:
        raise DataError(
            f"--by makes over {limits.GROUPS:,} groups, which is the limit. Use a coarser column."
        )
    columns = reading.columns
    categories = _categories(columns, reading.uncounted)
    rows_of_each = grouped_rows(reading.rows, by, levels)

    def measure(block: Block) -> tuple[_Measurements, dict[str, dict[str, None]]]:
        labels = {name: dict.fromkeys(block.labels(name)) for name in categories}
        return _Measurements.of(block, columns), labels

    def profile_of(block: Block) -> Profile:
        return _profile_of(block, columns, reading.uncounted)

    groups = []
    for level, rows in zip(progress.track(levels, "Describing groups"), rows_of_each, strict=True):
        measurements, labels = rows.reduce(measure)
        described = _described(columns, measurements, labels, texts)
        groups.append(DescribeResult(group=level, n=measurements.count, columns=described))
    result = replace(whole, by=by, groups=groups)
    return Description(result, lambda: (rows.reduce(profile_of) for rows in rows_of_each))


def _described(
    columns: Sequence[Column],
    measurements: _Measurements,
    levels: Mapping[str, Sized],
    texts: Collection[str],
) -> list[DescribedColumn]:
    """`levels` has those that occur, for each column whose levels are counted."""
    numbers = [column for column in columns if not column.is_label]
    described = {
        column.name: _described_number(column, place, measurements) for place, column in enumerate(numbers)
    }
    for name, missing in measurements.missing_labels.items():
        described[name] = DescribedColumn(
            name=name,
            kind="text" if name in texts else "category",
            format=None,
            missing=missing,
            distinct=len(levels[name]) if name in levels else None,
        )
    return [described[column.name] for column in columns]


def _described_number(column: Column, place: int, measurements: _Measurements) -> DescribedColumn:
    spreads = measurements.spreads
    count = spreads.counts.item(place)
    distinct = len(spreads.distinct[place])

    def shown(figures: Array) -> float | str | None:
        if not count:
            return None
        value: float = figures.item(place)
        return as_iso(value) if column.kind == "date" else value

    return DescribedColumn(
        name=column.name,
        kind=column.kind,
        format=_format_of(column),
        missing=measurements.count - count,
        distinct=None if distinct > _MOST_DISTINCT else distinct,
        mean=shown(spreads.means),
        sd=math.sqrt(spreads.sums_of_squares.item(place) / (count - 1)) if count > 1 else None,
        min=shown(spreads.lows),
        max=shown(spreads.highs),
    )


def _format_of(column: Column) -> str | None:
    """Say how a date or a number is written, unless it is a plain number."""
    if column.kind == "date":
        return "ISO" if column.date_format == ISO else column.date_format
    marks = []
    if column.decimal == ",":
        marks.append("1,5")
    if column.unit:
        marks.append(column.unit)
    return " ".join(marks) or None
