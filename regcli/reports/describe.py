"""The report of `describe`, which has a line for each column."""

from collections.abc import Callable, Iterator

import numpy as np

from regcli.analysis.results.columns import DescribedColumn, DescribeResult
from regcli.core.report import Figures, Json, Report, Section, Table, Text
from regcli.core.text import counted
from regcli.design.profile import Profile
from regcli.fitted.serialise import to_json
from regcli.numerics.arrays import Array
from regcli.reports.deferred import Deferred, deferred_table
from regcli.reports.words import short

_HEADINGS = ["column", "kind", "gaps", "distinct", *map(Figures, ("min", "mean", "max", "sd")), "shape"]
_BARS = " ▁▂▃▄▅▆▇█"
_BINS = 8
_DATE_LENGTH = len("2024-01-31")


def describe_report(result: DescribeResult, source: str, profiles: Callable[[], Iterator[Profile]]) -> Report:
    """Tabulate the columns. `profiles` gives one profile for each group, or one of all the rows."""
    fields = to_json(result)
    sections = Deferred(lambda: _sections(result, source, profiles()))
    return Report(fields, deferred_table(lambda: _records(fields)), sections, result.notices or ())


def _records(fields: Json) -> Iterator[Json]:
    for part in fields.get("groups") or [fields]:
        label = {"group": part["group"]} if "group" in part else {}
        for column in part["columns"]:
            yield label | column


def _sections(result: DescribeResult, source: str, profiles: Iterator[Profile]) -> Iterator[Section]:
    for part, profile in zip(result.groups or [result], profiles, strict=True):
        title = f"{result.by} = {part.group}" if result.by else source
        rows = [_row(column, profile) for column in part.columns]
        yield Text(f"{title} ({counted(part.n, 'row')})", "title")
        yield Table(_HEADINGS, rows, optional=[["sd"], ["distinct"], ["mean"]])


def _row(column: DescribedColumn, profile: Profile) -> list[object]:
    kind = column.kind if column.format in (None, "ISO") else f"{column.kind} {column.format}"
    if column.kind == "date":
        figures = [column.min, None, column.max, None]
    else:
        figures = [column.min, column.mean, column.max, column.sd]
    shape = _shape(column, profile)
    return [column.name, kind, column.missing, column.distinct, *map(_figure, figures), shape]


def _figure(value: float | str | None) -> str:
    """Write a number or a date briefly, since each row has its own scale."""
    if isinstance(value, float):
        return short(value)
    return str(value or "")[:_DATE_LENGTH]


def _shape(column: DescribedColumn, profile: Profile) -> str:
    """Draw the commonest levels' counts, or the sample's histogram, with a character for each bar."""
    if column.kind == "text" or column.missing == profile.count:
        return ""
    counts: Array
    if column.name in profile.levels:
        counts = np.array(sorted(profile.levels[column.name].values(), reverse=True)[:_BINS])
    else:
        counts = _histogram(column.name, profile)
    heights = np.ceil((len(_BARS) - 1) * counts / counts.max()).astype(int)
    return "".join(_BARS[height] for height in heights)


def _histogram(name: str, profile: Profile) -> Array:
    """Count the sample in equal bins across the range of all the rows."""
    position = profile.names.index(name)
    low = profile.low[position]
    high = profile.high[position]
    values = profile.sample[name]
    if len(profile.sample) < profile.count:  # the sample may have missed the extremes
        values = np.append(values, [low, high])
    shares = (values[~np.isnan(values)] - low) / (high - low or 1)
    bins = np.minimum((shares * _BINS).astype(np.intp), _BINS - 1)
    return np.bincount(bins)
