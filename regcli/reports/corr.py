"""A matrix of relations, as a heat map or as its strongest pairs."""

from collections.abc import Collection
from dataclasses import astuple, replace

import numpy as np

from regcli.analysis.results.columns import CorrResult
from regcli.core.plot import Axis, Plot
from regcli.core.report import Either, Figures, PValue, Report, Section, Table, Text
from regcli.core.text import counted
from regcli.fitted.serialise import to_json
from regcli.numerics.arrays import Array
from regcli.reports.plots.parts import scatter
from regcli.tables.block import Block

_SHOWN_RANKS = 30
_PAIRS_BESIDE_A_MAP = 5
_MOST_HEATED_COLUMNS = 40
_LONGEST_HEADING = 6
_MOST_LONG_HEADINGS = 4
"""A heat map with more columns than this numbers them, if any name is too long for a heading."""
_LONGEST_COMPACT_NAME = 17
_MOST_PANELS = 6
_TITLES = {
    "pearson": "Pearson correlation",
    "spearman": "Spearman's rank correlation",
    "kendall": "Kendall's tau-b",
    "covariance": "Covariance",
    "distance": "Correlation distance, 1 − r",
    "mi": "Mutual information in nats",
}
_HEAT_TITLES = _TITLES | {
    "covariance": _TITLES["pearson"],
    "distance": _TITLES["pearson"],
    "mi": "Mutual information, as a share of the greater entropy",
}
"""These name the strength that shades each measure, which runs from -1 to 1."""


def corr_report(result: CorrResult, strength: Array | None, sample: Block, dates: Collection[str]) -> Report:
    """Report the relations between columns.

    `strength` shades each cell, from -1 to 1. It is None if only the target's relations were measured.
    """
    fields = to_json(result)
    sections: list[Section] = [Text(f"{_TITLES[result.method]} ({counted(result.n, 'row')})", "title")]
    if result.ranking:
        sections.append(_top_of_ranking(result))
    if strength is None:
        table = _ranking_table(result)
    else:
        rows = [[name, *row] for name, row in zip(result.columns, fields["matrix"], strict=True)]
        table = Table(["column", *result.columns], rows)
        sections.append(_matrix_section(result, fields["matrix"], strength))
        if result.estimator:
            sections.append(Text(result.estimator))

    def plots() -> list[Plot]:
        if result.target or strength is None:
            return _scatter_panels(result, sample, dates)
        axis = Axis("", names=result.columns)
        return [Plot(_HEAT_TITLES[result.method], axis, axis, (), heat=np.nan_to_num(strength).tolist())]

    return Report(fields, table, sections, result.notices, plots)


def _relation_headings(result: CorrResult) -> list[str]:
    return [result.method, PValue("p"), "rows"]


def _ranking_table(result: CorrResult, most: int | None = None, title: str = "") -> Table:
    ranking = result.ranking or []
    rows = [[entry.column, *astuple(entry.relation)] for entry in ranking[:most]]
    return Table(["column", *_relation_headings(result)], rows, title)


def _top_of_ranking(result: CorrResult) -> Table:
    count = len(result.ranking or [])
    title = f"Against {result.target}, strongest first"
    if count > _SHOWN_RANKS:
        title += f" (the first {_SHOWN_RANKS} of {count})"
    return _ranking_table(result, _SHOWN_RANKS, title)


def _matrix_section(result: CorrResult, matrix: list[list[float]], strength: Array) -> Table | Either:
    """Show the widest heat map that fits the terminal, or else only the strongest pairs."""
    names = result.columns
    rows = [[*pair.columns, *astuple(pair.relation)] for pair in result.strongest]
    pairs = Table(["column", "with", *_relation_headings(result)], rows, "Strongest pairs")
    if len(names) > _MOST_HEATED_COLUMNS:
        return pairs
    if result.method == "covariance":  # it has units, so two decimals may show nothing
        heat_maps = [_heat_map(names, matrix, strength, decimals=None)]
    else:
        full = _heat_map(names, matrix, strength, decimals=2)
        heat_maps = [full, _compact(full, names)]
    beside = [] if result.ranking else [replace(pairs, rows=rows[:_PAIRS_BESIDE_A_MAP])]
    choices = [[heat_map, *beside] for heat_map in heat_maps]
    return Either([*choices, [pairs]])


def _heat_map(names: list[str], matrix: list[list[float]], strength: Array, decimals: int | None) -> Table:
    """Shade the matrix. Long names are numbered, to keep the columns narrow."""
    if max(map(len, names)) > _LONGEST_HEADING and len(names) > _MOST_LONG_HEADINGS:
        headings = [str(number) for number in range(1, len(names) + 1)]
        width = len(headings[-1])
        labels = [f"{number:>{width}} {name}" for number, name in zip(headings, names, strict=True)]
    else:
        headings = names
        labels = names
    rows = [[label, *row] for label, row in zip(labels, matrix, strict=True)]
    return Table(["", *headings], rows, heat=np.nan_to_num(strength).tolist(), decimals=decimals)


def _compact(heat_map: Table, names: list[str]) -> Table:
    """Number the columns, shorten the names and drop leading zeros, so that 12 columns fit in 80."""

    def shortened(name: str) -> str:
        half = _LONGEST_COMPACT_NAME // 2
        return name if len(name) <= _LONGEST_COMPACT_NAME else f"{name[:half]}…{name[-half:]}"

    def figure(value: object) -> str:
        return f"{value:z.2f}".replace("0.", ".") if isinstance(value, float) else ""

    headings = [""]
    rows = []
    for number, (name, row) in enumerate(zip(names, heat_map.rows, strict=True), start=1):
        headings.append(Figures(number))
        rows.append([f"{number:>2} {shortened(name)}", *map(figure, row[1:])])
    return replace(heat_map, columns=headings, rows=rows, gap=1)


def _scatter_panels(result: CorrResult, sample: Block, dates: Collection[str]) -> list[Plot]:
    """Plot the target against its leading numeric columns, since one figure can miss a bend."""
    target = result.target or ""
    if target in sample.levels:
        return []
    numeric = [entry for entry in result.ranking or () if entry.column not in sample.levels]
    symbol = "r" if result.method == "pearson" else result.method
    return [
        Plot(
            f"{target} against each column",
            Axis(f"{entry.column} ({symbol} {entry.relation.value:.2g})", dates=entry.column in dates),
            Axis(target),
            [scatter(sample[entry.column], sample[target])],
            is_panel=True,
        )
        for entry in numeric[:_MOST_PANELS]
        if not np.isnan(entry.relation.value)
    ]
