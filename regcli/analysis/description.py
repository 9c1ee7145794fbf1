"""How each column of a table is read, with its gaps, range and spread.

A column that the other commands would refuse is shown as text, with their reason.
"""

import math
from collections.abc import Collection, Sequence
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
from regcli.design.training.rows import ParsedRows, Rows, grouped_rows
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
    profiles: list[Profile]
    """The plots are drawn from these. There is one for each group, or else one for the whole table."""


@dataclass(frozen=True)
class _Spread:
    """The mean, the centred sum of squares and the distinct values of a number, which a Profile lacks."""

    count: int
    mean: float
    sum_of_squares: float
    distinct: Array

    @staticmethod
    def of(values: Array) -> _Spread:
        values = values[~np.isnan(values)]
        mean = values.mean() if len(values) else 0.0
        distinct = np.unique(values)[: _MOST_DISTINCT + 1]
        return _Spread(len(values), mean, np.square(values - mean).sum(), distinct)

    def __add__(self, other: _Spread) -> _Spread:
        count = self.count + other.count
        shift = other.mean - self.mean
        other_share = other.count / max(count, 1)
        sum_of_squares = self.sum_of_squares + other.sum_of_squares + shift**2 * self.count * other_share
        distinct = self.distinct if self.has_too_many_values else np.union1d(self.distinct, other.distinct)
        return _Spread(count, self.mean + shift * other_share, sum_of_squares, distinct)

    @property
    def has_too_many_values(self) -> bool:
        return len(self.distinct) > _MOST_DISTINCT

    @property
    def standard_deviation(self) -> float | None:
        return math.sqrt(self.sum_of_squares / (self.count - 1)) if self.count > 1 else None


@dataclass(frozen=True)
class _Measurements(Mergeable):
    profile: Profile
    spreads: dict[str, _Spread]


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
        profile = reading.measurements.profile
        texts = self._texts_in(reading)
        notices = [
            *table.notices(reading.rows.tally, reading.columns),
            *self._unreadable.values(),
            *suspect_notices(table, reading.columns, profile, reading.rows.tally),
        ]
        groups = None
        profiles = [profile]
        if self._by is not None:
            by_group = _measure_groups(reading, self._by)
            profiles = [measurements.profile for measurements in by_group.values()]
            groups = [
                DescribeResult(
                    group=group,
                    n=measurements.profile.count,
                    columns=_described(reading.columns, measurements, texts),
                )
                for group, measurements in by_group.items()
            ]
        columns = _described(reading.columns, reading.measurements, texts)
        result = DescribeResult(n=profile.count, columns=columns, by=self._by, groups=groups, notices=notices)
        return Description(result, profiles)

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
        try:
            measurements = _measure(rows, columns, uncounted)
        except DoubtError as error:
            name = error.names[0]
            if not table.is_whole(name) or name not in self._names or name in self._unreadable:
                raise
            self._unreadable[name] = Notice("unreadable", str(error))
            return None
        if measurements is None:
            raise DataError(f"{table.name} has no rows{' where --where holds' if self._is_filtered else ''}.")
        return _Reading(rows, columns[: len(self._names)], wordy, uncounted, measurements)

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
        confirm_labels(table, guessed, reading.measurements.profile.levels)
        wordy = [name for name in reading.wordy if name not in self._categorical]
        return {*(name for name in wordy if is_free_text(table.cells(name))), *self._unreadable}


def _measure(rows: Rows, columns: Sequence[Column], uncounted: Collection[str]) -> _Measurements | None:
    """Profile the columns in one pass. Return None if there are no rows."""
    names = [column.name for column in columns]
    numbers = [column.name for column in columns if not column.is_label]
    categories = [column.name for column in columns if column.is_label and column.name not in uncounted]

    def measure_block(block: Block) -> _Measurements:
        spreads = {name: _Spread.of(block[name]) for name in numbers}
        return _Measurements(Profile.of(block, names, categories), spreads)

    measurements: _Measurements | None = rows.reduce(measure_block)
    return measurements


def _measure_groups(reading: _Reading, by: str) -> dict[str, _Measurements]:
    levels = sorted_levels(reading.measurements.profile.levels[by])
    if len(levels) > limits.GROUPS:
        raise DataError(
            f"--by makes over {limits.GROUPS:,} groups, which is the limit. Use a coarser column."
        )
    has_group = ~np.isnan(reading.rows.column(by))
    groups = grouped_rows(reading.rows.where(has_group), by, levels)
    by_group = {}
    for level, members in zip(progress.track(levels, "Describing groups"), groups, strict=True):
        measurements = _measure(members, reading.columns, reading.uncounted)
        assert measurements is not None  # each level was seen in some row
        by_group[level] = measurements
    return by_group


def _described(
    columns: Sequence[Column], measurements: _Measurements, texts: Collection[str]
) -> list[DescribedColumn]:
    return [
        _described_label(column, position, measurements.profile, column.name in texts)
        if column.is_label
        else _described_number(column, position, measurements)
        for position, column in enumerate(columns)
    ]


def _described_label(column: Column, position: int, profile: Profile, is_text: bool) -> DescribedColumn:
    return DescribedColumn(
        name=column.name,
        kind="text" if is_text else "category",
        format=None,
        missing=int(profile.count - profile.present[position]),
        distinct=len(profile.levels[column.name]) if column.name in profile.levels else None,
    )


def _described_number(column: Column, position: int, measurements: _Measurements) -> DescribedColumn:
    profile = measurements.profile
    spread = measurements.spreads[column.name]

    def shown(value: float) -> float | str | None:
        if not spread.count:
            return None
        return as_iso(float(value)) if column.kind == "date" else float(value)

    return DescribedColumn(
        name=column.name,
        kind=column.kind,
        format=_format_of(column),
        missing=int(profile.count - profile.present[position]),
        distinct=None if spread.has_too_many_values else len(spread.distinct),
        mean=shown(spread.mean),
        sd=spread.standard_deviation,
        min=shown(profile.low[position]),
        max=shown(profile.high[position]),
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
