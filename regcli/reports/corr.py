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
from regcli.reports.plots import scatter
from regcli.tables.block import Block

_SHOWN_RANKS = 30
_MOST_HEATED_COLUMNS = 40
_COMPACT_NAME = 17
_TITLES = {
    "pearson": "Pearson correlation",
    "spearman": "Spearman's rank correlation",
    "kendall": "Kendall's tau-b",
    "covariance": "Covariance",
    "distance": "Correlation distance, 1 − r",
    "mi": "Mutual information in nats",
}
_HEAT_TITLES = dict.fromkeys(("covariance", "distance"), _TITLES["pearson"])
_HEAT_TITLES["mi"] = "Mutual information, as a share of the greater entropy"
_MOST_PANELS = 6


def corr_report(result: CorrResult, strength: Array | None, sample: Block, dates: Collection[str]) -> Report:
    """`strength` shades each cell, from -1 to 1. Without it, only the target's relations were measured."""

    def drawn() -> list[Plot]:
        if result.target or strength is None:
            return _scatter_panels(result, sample, dates)
        axis, title = Axis("", names=result.columns), _HEAT_TITLES.get(result.method, _TITLES[result.method])
        return [Plot(title, axis, axis, (), heat=np.nan_to_num(strength).tolist())]

    names, measure, fields = result.columns, result.method, to_json(result)
    matrix, figures = fields["matrix"], [measure, PValue("p"), "rows"]
    sections: list[Section] = [Text(f"{_TITLES[measure]} ({counted(result.n, 'row')})", "title")]
    if ranking := result.ranking:
        cut = f" (the first {_SHOWN_RANKS} of {len(ranking)})" if len(ranking) > _SHOWN_RANKS else ""
        ranks = [[entry.column, *astuple(entry.relation)] for entry in ranking[:_SHOWN_RANKS]]
        sections.append(Table(["column", *figures], ranks, f"Against {result.target}, strongest first{cut}"))
    if strength is None:
        every = [[entry.column, *astuple(entry.relation)] for entry in ranking or ()]
        return Report(fields, Table(["column", *figures], every), sections, result.notices, drawn)
    strongest = [[*pair.columns, *astuple(pair.relation)] for pair in result.strongest]
    pairs = Table(["column", "with", *figures], strongest, "Strongest pairs")
    if len(names) > _MOST_HEATED_COLUMNS:
        sections.append(pairs)
    else:
        maps = [_heat_map(names, matrix, strength, decimals=None if measure == "covariance" else 2)]
        maps += [] if measure == "covariance" else [_compact(maps[0], names)]
        beside = [] if ranking else [replace(pairs, rows=strongest[:5])]
        sections.append(Either([*([heat, *beside] for heat in maps), [pairs]]))
    if result.estimator:
        sections.append(Text(result.estimator))
    table = Table(["column", *names], [[name, *row] for name, row in zip(names, matrix, strict=True)])
    return Report(fields, table, sections, result.notices, drawn)


def _scatter_panels(result: CorrResult, sample: Block, dates: Collection[str]) -> list[Plot]:
    """The target against its leading numbers, since one figure can miss a bend."""
    target = result.target or ""
    if target in sample.levels:
        return []
    leading = [entry for entry in result.ranking or () if entry.column not in sample.levels][:_MOST_PANELS]
    symbol = "r" if result.method == "pearson" else result.method
    return [
        Plot(
            f"{target} against each column",
            Axis(f"{entry.column} ({symbol} {entry.relation.value:.2g})", dates=entry.column in dates),
            Axis(target),
            [scatter(sample[entry.column], sample[target])],
            is_panel=True,
        )
        for entry in leading
        if not np.isnan(entry.relation.value)
    ]


def _heat_map(names: list[str], matrix: list[list[float]], strength: Array, decimals: int | None) -> Table:
    """Long names are numbered, to keep the columns narrow."""
    headings = labels = names
    if max(map(len, names)) > 6 and len(names) > 4:
        headings = [str(number + 1) for number in range(len(names))]
        labels = [
            f"{number:>{len(headings[-1])}} {name}" for number, name in zip(headings, names, strict=True)
        ]
    cells = [[label, *row] for label, row in zip(labels, matrix, strict=True)]
    return Table(["", *headings], cells, heat=np.nan_to_num(strength).tolist(), decimals=decimals)


def _compact(heat: Table, names: list[str]) -> Table:
    """With numbered columns, short names and no leading zeros, 12 columns fit in 80."""

    def label(number: int, name: str) -> str:
        half = _COMPACT_NAME // 2
        return f"{number:>2} {name if len(name) <= _COMPACT_NAME else f'{name[:half]}…{name[-half:]}'}"

    def figure(value: object) -> str:
        return f"{round(value, 2) + 0.0:.2f}".replace("0.", ".") if isinstance(value, float) else ""

    rows = [[label(n + 1, names[n]), *map(figure, row[1:])] for n, row in enumerate(heat.rows)]
    return replace(heat, columns=["", *(Figures(n + 1) for n in range(len(names)))], rows=rows, gap=1)
