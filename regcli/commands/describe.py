"""How each column is read, with its gaps, range and shape."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np

from regcli.analysis.results.columns import DescribedColumn, DescribeResult
from regcli.commands.model import Result
from regcli.core import limits, progress
from regcli.core.errors import DataError
from regcli.core.options.request import parse_request
from regcli.core.options.spec import Spec
from regcli.core.report import Notice
from regcli.core.text import match_name, match_names, sorted_levels
from regcli.design.profile import Profile
from regcli.design.suspects import suspect_notices
from regcli.design.training.rows import ParsedRows, Rows, grouped_rows
from regcli.design.usable import confirm_labels, is_free_text
from regcli.keywords import DescribeKeywords
from regcli.numerics.arrays import Array, quiet
from regcli.reports.describe import describe_report
from regcli.tables.block import Block
from regcli.tables.columns import Column, DoubtError
from regcli.tables.dates import ISO, as_iso
from regcli.tables.table import Data, InputTable

_MOST_DISTINCT = 10_000
"""Past this many numbers, `distinct` is null, so that memory stays flat."""


@dataclass(frozen=True)
class _Spread:
    """What a Profile lacks, for one column."""

    count: int
    mean: float
    squares: float
    distinct: Array

    @staticmethod
    def of(values: Array) -> _Spread:
        values = values[~np.isnan(values)]
        mean, distinct = values.mean() if len(values) else 0.0, np.unique(values)
        return _Spread(len(values), mean, np.square(values - mean).sum(), distinct[: _MOST_DISTINCT + 1])

    def __add__(self, other: _Spread) -> _Spread:
        count, gap = self.count + other.count, other.mean - self.mean
        share = other.count / max(count, 1)
        squares = self.squares + other.squares + gap**2 * self.count * share
        full = len(self.distinct) > _MOST_DISTINCT
        distinct = self.distinct if full else np.union1d(self.distinct, other.distinct)
        return _Spread(count, self.mean + gap * share, squares, distinct)


@quiet
def describe(data: Data, **options: Unpack[DescribeKeywords]) -> Result:
    """Describe the columns as the other commands would read them. The options are `regcli describe`'s."""
    spec, _ = parse_request("describe", options)
    table = InputTable(data, spec.reading)
    unreadable: dict[str, Notice] = {}
    return table.settled(lambda: _describe(table, spec, unreadable))


def _describe(table: InputTable, spec: Spec, unreadable: dict[str, Notice]) -> Result:
    """A column that the other commands would refuse is shown as text, with their reason."""
    named, excluded, labels = (
        match_names(x, table.names)
        for x in (spec.columns.features, spec.columns.exclude, spec.columns.categorical)
    )
    by = [match_name(spec.columns.by, table.names)] if spec.columns.by else []
    names = [name for name in named or table.names if name not in (*excluded, *by)]
    if not names:
        raise DataError(f"{table.name} has no column left to describe.")
    while True:
        columns = [_column(table, name, [*labels, *by], unreadable) for name in (*names, *by)]
        wordy = [c.name for c in columns if c.kind == "label" and is_free_text(table.cells(c.name))]
        table.survey(wordy)
        uncounted = {name for name in wordy if len(table.cells(name)) > limits.LABELS and name not in by}
        rows = ParsedRows(table.scan(columns), lambda block: block, keep=bool(by))
        try:
            measured = _measure(rows, columns, uncounted)
            break
        except DoubtError as error:
            name = error.names[0]
            if not table.is_whole(name) or name not in names or name in unreadable:
                raise
            unreadable[name] = Notice("unreadable", str(error))
    if measured is None:
        raise DataError(f"{table.name} has no rows{' where --where holds' if spec.reading.where else ''}.")
    (profile, spreads), described = measured, columns[: len(names)]
    confirm_labels(table, [c for c in described if c.name not in (*labels, *unreadable)], profile.levels)
    wordy = [name for name in wordy if name not in labels and is_free_text(table.cells(name))]
    texts = {*wordy, *unreadable}
    notices = [
        *table.notices(rows.tally, described),
        *unreadable.values(),
        *suspect_notices(table, described, profile),
    ]
    result, profiles = replace(_result(described, profile, spreads, texts), notices=notices), [profile]
    if by:
        levels, profiles, result.by, result.groups = sorted_levels(profile.levels[by[0]]), [], by[0], []
        if len(levels) > limits.GROUPS:
            raise DataError(
                f"--by makes over {limits.GROUPS:,} groups, which is the limit. Use a coarser column."
            )
        grouped = grouped_rows(rows.where(~np.isnan(rows.column(by[0]))), by[0], levels)
        for level, members in zip(progress.track(levels, "Describing groups"), grouped, strict=True):
            own, spreads = _measure(members, described, uncounted)
            result.groups.append(replace(_result(described, own, spreads, texts), group=level))
            profiles.append(own)
    return Result(describe_report(result, table.name, profiles))


def _column(table: InputTable, name: str, labels: Sequence[str], unreadable: dict[str, Notice]) -> Column:
    try:
        (column,) = table.columns([name], labels)
    except DataError as error:
        unreadable[name] = Notice("unreadable", str(error))
    if name in unreadable:
        return Column(name, "label", plain=False)
    return replace(column, kind="number") if column.kind == "empty" else column


def _measure(rows: Rows, columns: Sequence[Column], uncounted: set[str]) -> Any:
    """A Profile and each number's _Spread; None if there are no rows."""
    names = [column.name for column in columns]
    categories = [column.name for column in columns if column.is_label and column.name not in uncounted]

    def look(block: Block) -> tuple[Profile, dict[str, _Spread]]:
        spreads = {column.name: _Spread.of(block[column.name]) for column in columns if not column.is_label}
        return Profile.of(block, names, categories), spreads

    return rows.reduce(look)


def _result(
    columns: Sequence[Column], profile: Profile, spreads: dict[str, _Spread], texts: set[str]
) -> DescribeResult:
    described = []
    for position, column in enumerate(columns):
        name, missing = column.name, int(profile.count - profile.present[position])
        kind = column.kind if not column.is_label else "text" if name in texts else "category"
        own = DescribedColumn(name=name, kind=kind, format=_format(column), missing=missing)
        if name in profile.levels:
            own.distinct = len(profile.levels[name])
        elif name in spreads:
            spread = spreads[name]
            own.distinct = len(spread.distinct) if len(spread.distinct) <= _MOST_DISTINCT else None
            own.sd = math.sqrt(spread.squares / (spread.count - 1)) if spread.count > 1 else None
            if spread.count:
                figures = [float(x) for x in (spread.mean, profile.low[position], profile.high[position])]
                own.mean, own.min, own.max = map(as_iso, figures) if column.kind == "date" else figures
        described.append(own)
    return DescribeResult(n=profile.count, columns=described)


def _format(column: Column) -> str | None:
    if column.kind == "date":
        return "ISO" if column.date_format == ISO else column.date_format
    marks = ["1,5" if column.decimal == "," else "", column.unit] if column.kind == "number" else []
    return " ".join(filter(None, marks)) or None
