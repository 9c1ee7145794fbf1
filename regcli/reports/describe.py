"""A line for each column."""

from collections.abc import Sequence

import numpy as np

from regcli.analysis.results.columns import DescribedColumn, DescribeResult
from regcli.core.report import Figures, Report, Section, Table, Text
from regcli.core.text import counted
from regcli.design.profile import Profile
from regcli.fitted.serialise import to_json
from regcli.reports.words import short

_BARS = " ▁▂▃▄▅▆▇█"
_BINS = 8


def describe_report(result: DescribeResult, source: str, profiles: Sequence[Profile]) -> Report:
    """`profiles` has that of each group, or of all the rows."""
    sections: list[Section] = []
    records = []
    for part, profile in zip(result.groups or [result], profiles, strict=True):
        title = f"{result.by} = {part.group}" if result.by else source
        headings = [
            "column",
            "kind",
            "gaps",
            "distinct",
            *map(Figures, ("min", "mean", "max", "sd")),
            "shape",
        ]
        rows = [_row(column, profile) for column in part.columns]
        sections.append(Text(f"{title} ({counted(part.n, 'row')})", "title"))
        sections.append(Table(headings, rows, optional=[["sd"], ["distinct"], ["mean"]]))
        label = {"group": part.group} if result.by else {}
        records += [label | column for column in to_json(part.columns)]
    return Report(to_json(result), Table.of(records), sections, result.notices or ())


def _row(column: DescribedColumn, profile: Profile) -> list[object]:
    kind = column.kind if column.format in (None, "ISO") else f"{column.kind} {column.format}"
    mean, sd = (None, None) if column.kind == "date" else (column.mean, column.sd)
    figures = map(_figure, (column.min, mean, column.max, sd))
    return [column.name, kind, column.missing, column.distinct, *figures, _shape(column, profile)]


def _figure(value: float | str | None) -> str:
    """Short, since each row has its own scale."""
    if not isinstance(value, float):
        return str(value or "")[:10]
    return short(value)


def _shape(column: DescribedColumn, profile: Profile) -> str:
    """The sample's histogram, or the commonest levels' counts."""
    name, position = column.name, profile.names.index(column.name)
    if column.kind == "text" or column.missing == profile.count:
        return ""
    if name in profile.levels:
        counts = np.sort(list(profile.levels[name].values()))[::-1][:_BINS]
    else:
        low, high = profile.low[position], profile.high[position]
        values = np.r_[profile.sample[name], [low, high] if len(profile.sample) < profile.count else []]
        bins = (values[~np.isnan(values)] - low) / (high - low or 1) * _BINS
        counts = np.bincount(np.minimum(bins.astype(np.intp), _BINS - 1))
    return "".join(_BARS[height] for height in np.ceil((len(_BARS) - 1) * counts / counts.max()).astype(int))
