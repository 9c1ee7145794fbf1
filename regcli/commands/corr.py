"""How columns relate to each other, and to a target."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from regcli.commands.result import Result, plain, quiet
from regcli.compute.arrays import Array
from regcli.core import limits
from regcli.core.errors import DataError, UsageError
from regcli.core.report import Either, Json, Notice, PValue, Report, Section, Table, Text
from regcli.core.text import counted, listed, match_name, match_names, quoted
from regcli.data.training import open_rows
from regcli.design.profile import Profile
from regcli.design.suspects import suspect_notices
from regcli.design.usable import usable_columns
from regcli.options.request import parse_request
from regcli.options.spec import Spec
from regcli.reading.block import Block
from regcli.reading.columns import Column
from regcli.reading.table import Data
from regcli.reading.table import Table as InputTable
from regcli.stats import dependence
from regcli.stats.dependence import REDUNDANT, Dependence, PairSums

T = TypeVar("T")

_FROM_SUMS = ("pearson", "covariance", "distance")
_FEW_LEVELS = 4
"""So few words at the top of a column may be marks that numbers follow."""
_SHOWN_PAIRS = 15
_SHOWN_RANKS = 30
_TITLES = {
    "pearson": "Pearson correlation",
    "spearman": "Spearman's rank correlation",
    "kendall": "Kendall's tau-b",
    "covariance": "Covariance",
    "distance": "Correlation distance, 1 − r",
    "mi": "Mutual information in nats",
}
_MI_ESTIMATOR = (
    "Estimated from n^(1/3) bins of equal count, less the bias that independent columns would show."
)


@quiet
def corr(data: Data, target: str | None = None, **options: object) -> Result:
    """Measure each pair of columns on its complete rows. The options are those of `regcli corr`."""
    spec, _ = parse_request("corr", {"target": target, **options})
    if spec.scheduler and spec.measure not in _FROM_SUMS:
        raise UsageError(f"--scheduler applies to --method {', '.join(_FROM_SUMS)}.")
    table = InputTable(data, spec)
    return table.settled(lambda: _corr(table, spec))


def _corr(table: InputTable, spec: Spec) -> Result:
    target = match_name(spec.target, table.names) if spec.target else None
    columns, notices = _columns(table, spec, target)
    names = [column.name for column in columns]
    rows = open_rows(table.scan(columns), _unchanged, spec, keep=False)
    numeric = [column.name for column in columns if not column.is_label]

    def look(block: Block) -> tuple[Profile, PairSums | list[Block]]:
        summed = spec.measure in _FROM_SUMS
        if not summed:
            way_out = "Choose fewer columns with -x, or use --method pearson."
            limits.require_memory(3 * len(columns) * int(block.index[-1]), "Ranking these rows", way_out)
        return Profile.of(block, numeric, [], None), PairSums.of(_numbers(block, columns)) if summed else [
            block
        ]

    profile, sums = _require_rows(rows.reduce(look), table)
    if spec.measure in _FROM_SUMS:
        found = sums.pearson()
        strength = found.values
        values = (
            sums.covariance()
            if spec.measure == "covariance"
            else 1 - strength
            if spec.measure == "distance"
            else strength
        )
    else:
        found, strength = _by_ranks(_gather(sums, columns), columns, spec.measure)
        values = found.values
    notices = [*table.notices(rows.tally, columns), *suspect_notices(table, columns, profile), *notices]
    pairs = _strongest_pairs(names, values, strength, found)
    constant = [name for name, own in zip(names, strength.diagonal(), strict=True) if not own > 0]
    redundant = [
        pair["columns"] for pair in pairs if pair["strength"] >= REDUNDANT and target not in pair["columns"]
    ]
    if constant:
        notices.append(
            Notice(
                "constant",
                f"{listed(map(quoted, constant))} {'is' if len(constant) == 1 else 'are'} constant, "
                "and can relate to nothing.",
            )
        )
    if redundant:
        notices.append(
            Notice(
                "redundant",
                f"Nearly redundant: {listed((' and '.join(map(quoted, pair)) for pair in redundant), 5)}.",
            )
        )
    fields = {
        "method": spec.measure,
        "estimator": _MI_ESTIMATOR if spec.measure == "mi" else None,
        "n": rows.count,
        "columns": names,
        "matrix": values,
        "p_values": found.p_values,
        "target": target,
        "ranking": target and _ranking(names, names.index(target), values, found),
        "strongest": pairs[:_SHOWN_PAIRS],
        "redundant": redundant,
        "constant": constant,
        "notices": notices,
    }
    return Result(_report(plain(fields), strength, notices))


def _unchanged(block: Block) -> Block:
    return block


def _require_rows(found: T | None, table: InputTable) -> T:
    if found is None:
        raise DataError(f"{table.name} has no rows.")
    return found


def _columns(table: InputTable, spec: Spec, target: str | None) -> tuple[list[Column], list[Notice]]:
    named, excluded, categorical = (
        match_names(x, table.names) for x in (spec.features, spec.exclude, spec.categorical)
    )
    if not named:  # the labels' levels are never counted here, so only a survey can confirm their kind
        others = [name for name in table.names if name not in excluded and table.may_hold(name, "label")]
        table.survey(
            [name for name in others if spec.measure == "mi" or len(table.cells(name)) < _FEW_LEVELS]
        )
    named, notices = (
        (named, [])
        if named
        else usable_columns(
            table, [n for n in table.names if n not in excluded], [*categorical, target or ""]
        )
    )
    names = list(dict.fromkeys([*(name for name in named if name not in excluded), *filter(None, [target])]))
    columns = table.columns(names, labels=categorical)
    columns = [replace(column, kind="number") if column.kind == "empty" else column for column in columns]
    text = [column.name for column in columns if column.kind in ("label", "code") and spec.measure != "mi"]
    if asked := [name for name in text if spec.features or name == target]:
        raise DataError(
            f"{quoted(asked[0])} holds labels, which have no {spec.measure} measure. Use --method mi."
        )
    if text:
        notices.append(
            Notice(
                "left-out",
                f"Left out the labels in {listed(map(quoted, text), 5)}. --method mi includes them.",
            )
        )
    columns = [column for column in columns if column.name not in text]
    if not 2 <= len(columns) <= limits.TERMS:
        raise DataError(
            f"corr takes 2 to {limits.TERMS:,} columns, "
            f"and the rows of {table.name} give {len(columns):,}. Choose some with -x."
        )
    return columns, notices


def _numbers(block: Block, columns: Sequence[Column], numbering: dict[str, int] | None = None) -> Array:
    """False and true are 0 and 1. Other labels get numbers from `numbering`, which grows."""
    values = block.columns([column.name for column in columns])
    for row, column in zip(values, columns, strict=True):
        if column.is_label:
            labels = block.levels[column.name].names
            known = dict(zip(column.spellings, (0, 1), strict=False))
            if numbering is not None:
                known = {label: numbering.setdefault(label, len(numbering) + 2) for label in labels} | known
            elif stray := [label for label in block.labels(column.name) if label not in known]:
                raise DataError(
                    f"{quoted(stray[0])} in column {quoted(column.name)} is neither true nor false. "
                    "Mend it, or use --method mi."
                )
            row[:] = np.array([*(known.get(label, np.nan) for label in labels), np.nan])[
                np.fmax(row, -1).astype(np.intp)
            ]
    return values


def _gather(blocks: list[Block], columns: Sequence[Column]) -> Array:
    numbering: dict[str, int] = {}
    return np.hstack([_numbers(blocks.pop(0), columns, numbering) for _ in range(len(blocks))])


def _by_ranks(values: Array, columns: Sequence[Column], measure: str) -> tuple[Dependence, Array]:
    """With each pair's strength, from -1 to 1."""
    if measure != "mi":
        found = dependence.spearman(values) if measure == "spearman" else dependence.kendall(values)
        return found, found.values
    found = dependence.mutual_information(values, [column.is_label for column in columns])
    own = found.values.diagonal()
    return found, found.values / np.maximum.outer(own, own)


def _entry(i: int, j: int, values: Array, found: Dependence) -> Json:
    return {"value": values[i, j], "p_value": found.p_values[i, j], "n": int(found.counts[i, j])}


def _strongest_pairs(names: list[str], values: Array, strength: Array, found: Dependence) -> list[Json]:
    first, second = np.triu_indices(len(names), 1)
    sizes = np.nan_to_num(np.abs(strength[first, second]), nan=-1)
    order = np.argsort(-sizes, kind="stable")[
        : max(_SHOWN_PAIRS, min(1000, np.count_nonzero(sizes >= REDUNDANT)))
    ]
    return [
        {
            "columns": [names[first[k]], names[second[k]]],
            **_entry(first[k], second[k], values, found),
            "strength": sizes[k],
        }
        for k in order
        if sizes[k] >= 0
    ]


def _ranking(names: list[str], target: int, values: Array, found: Dependence) -> list[Json]:
    # Covariance and distance rank by the size of the correlation behind them.
    order = np.argsort(-np.nan_to_num(np.abs(found.values[target]), nan=-1), kind="stable")
    return [{"column": names[i], **_entry(target, i, values, found)} for i in order if i != target]


def _report(fields: Json, strength: Array, notices: list[Notice]) -> Report:
    names, measure = fields["columns"], fields["method"]
    rows = [[name, *row] for name, row in zip(names, fields["matrix"], strict=True)]
    sections: list[Section] = [Text(f"{_TITLES[measure]} ({counted(fields['n'], 'row')})", "title")]
    if ranking := fields["ranking"]:
        cut = f" (the first {_SHOWN_RANKS} of {len(ranking)})" if len(ranking) > _SHOWN_RANKS else ""
        ranks = [list(entry.values()) for entry in ranking[:_SHOWN_RANKS]]
        sections.append(
            Table(
                ["column", measure, PValue("p"), "rows"],
                ranks,
                f"Against {fields['target']}, strongest first{cut}",
            )
        )
    strongest = [
        [*pair["columns"], pair["value"], pair["p_value"], pair["n"]] for pair in fields["strongest"]
    ]
    pairs = Table(["column", "with", measure, PValue("p"), "rows"], strongest, "Strongest pairs")
    if len(names) > 40:
        sections.append(pairs)
    else:
        short = max(map(len, names)) <= 6 or len(names) <= 4
        heading = names if short else [str(number + 1) for number in range(len(names))]
        labels = (
            names
            if short
            else [f"{number:>{len(heading[-1])}} {name}" for number, name in zip(heading, names, strict=True)]
        )
        cells = [[label, *row[1:]] for label, row in zip(labels, rows, strict=True)]
        places = None if measure == "covariance" else 2
        heat = Table(["", *heading], cells, heat=np.nan_to_num(strength).tolist(), decimals=places)
        sections.append(Either([heat] if ranking else [heat, replace(pairs, rows=strongest[:5])], pairs))
    sections += [Text(fields["estimator"])] if fields["estimator"] else []
    return Report(fields, Table(["column", *names], rows), sections, notices)
