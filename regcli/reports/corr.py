"""A matrix of relations, as a heat map or as its strongest pairs."""

from dataclasses import astuple, replace

import numpy as np

from regcli.compute.arrays import Array
from regcli.core.report import Either, PValue, Report, Section, Table, Text
from regcli.core.text import counted
from regcli.results.columns import CorrResult
from regcli.results.serialise import to_json

_SHOWN_RANKS = 30
_MOST_HEATED_COLUMNS = 40
_TITLES = {
    "pearson": "Pearson correlation",
    "spearman": "Spearman's rank correlation",
    "kendall": "Kendall's tau-b",
    "covariance": "Covariance",
    "distance": "Correlation distance, 1 − r",
    "mi": "Mutual information in nats",
}


def corr_report(result: CorrResult, strength: Array | None) -> Report:
    """`strength` shades each cell, from -1 to 1. Without it, only the target's relations were measured."""
    names, measure, fields = result.columns, result.method, to_json(result)
    matrix, figures = fields["matrix"], [measure, PValue("p"), "rows"]
    sections: list[Section] = [Text(f"{_TITLES[measure]} ({counted(result.n, 'row')})", "title")]
    if ranking := result.ranking:
        cut = f" (the first {_SHOWN_RANKS} of {len(ranking)})" if len(ranking) > _SHOWN_RANKS else ""
        ranks = [[entry.column, *astuple(entry.relation)] for entry in ranking[:_SHOWN_RANKS]]
        sections.append(Table(["column", *figures], ranks, f"Against {result.target}, strongest first{cut}"))
    if strength is None:
        every = [[entry.column, *astuple(entry.relation)] for entry in ranking or ()]
        return Report(fields, Table(["column", *figures], every), sections, result.notices)
    strongest = [[*pair.columns, *astuple(pair.relation)] for pair in result.strongest]
    pairs = Table(["column", "with", *figures], strongest, "Strongest pairs")
    if len(names) > _MOST_HEATED_COLUMNS:
        sections.append(pairs)
    else:
        heat = _heat_map(names, matrix, strength, decimals=None if measure == "covariance" else 2)
        sections.append(Either([heat] if ranking else [heat, replace(pairs, rows=strongest[:5])], pairs))
    if result.estimator:
        sections.append(Text(result.estimator))
    table = Table(["column", *names], [[name, *row] for name, row in zip(names, matrix, strict=True)])
    return Report(fields, table, sections, result.notices)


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
