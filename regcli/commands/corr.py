"""How columns relate to each other, and to a target."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from regcli.commands.model import Result
from regcli.compute.arrays import Array, quiet
from regcli.core import limits
from regcli.core.errors import DataError, UsageError
from regcli.core.report import Notice
from regcli.core.text import agreeing, listed, match_name, match_names, quoted
from regcli.data.training import open_rows
from regcli.design.profile import Profile
from regcli.design.suspects import suspect_notices
from regcli.design.usable import usable_columns
from regcli.options.request import parse_request
from regcli.options.spec import Spec
from regcli.reading.block import Block
from regcli.reading.columns import Column
from regcli.reading.table import Data, Table
from regcli.reports.corr import corr_report
from regcli.results.columns import CorrResult, Pair, RankedColumn, Relation
from regcli.stats import dependence
from regcli.stats.dependence import REDUNDANT, Dependence, PairSums

_FROM_SUMS = ("pearson", "covariance", "distance")
_FEW_LEVELS = 4
"""So few words at the top of a column may be marks that numbers follow."""
_SHOWN_PAIRS = 15
_MI_ESTIMATOR = (
    "Estimated from n^(1/3) bins of equal count, less the bias that independent columns would show."
)


@quiet
def corr(data: Data, target: str | None = None, **options: object) -> Result:
    """Measure each pair of columns on its complete rows. The options are those of `regcli corr`."""
    spec, _ = parse_request("corr", {"target": target, **options})
    if spec.reading.scheduler and spec.search.measure not in _FROM_SUMS:
        raise UsageError(f"--scheduler applies to --method {', '.join(_FROM_SUMS)}.")
    table = Table(data, spec.reading)
    return table.settled(lambda: _corr(table, spec))


def _corr(table: Table, spec: Spec) -> Result:
    target = match_name(spec.columns.target, table.names) if spec.columns.target else None
    columns, notices = _columns(table, spec, target)
    names = [column.name for column in columns]
    rows = open_rows(table.scan(columns), _unchanged, spec.reading.scheduler, keep=False)
    numeric = [column.name for column in columns if not column.is_label]

    def look(block: Block) -> tuple[Profile, PairSums | list[Block]]:
        profile = Profile.of(block, numeric, [], None)
        if spec.search.measure in _FROM_SUMS:
            return profile, PairSums.of(_numbers(block, columns))
        way_out = "Choose fewer columns with -x, or use --method pearson."
        limits.require_memory(3 * len(columns) * int(block.index[-1]), "Ranking these rows", way_out)
        return profile, [block]

    if (measured := rows.reduce(look)) is None:
        raise DataError(f"{table.name} has no rows.")
    profile, sums = measured
    if spec.search.measure in _FROM_SUMS:
        found = sums.pearson()
        strength = found.values
        values = 1 - strength if spec.search.measure == "distance" else strength
        values = sums.covariance() if spec.search.measure == "covariance" else values
    else:
        found, strength = _by_ranks(_gather(sums, columns), columns, spec.search.measure)
        values = found.values
    notices = [*table.notices(rows.tally, columns), *suspect_notices(table, columns, profile), *notices]
    pairs = _strongest_pairs(names, values, strength, found)
    constant = [name for name, own in zip(names, strength.diagonal(), strict=True) if not own > 0]
    redundant = [pair.columns for pair in pairs if pair.strength >= REDUNDANT and target not in pair.columns]
    if constant:
        subject = f"{listed(map(quoted, constant))} {agreeing(len(constant), 'is', 'are')}"
        notices.append(Notice("constant", f"{subject} constant, and can relate to nothing."))
    if redundant:
        twins = listed((" and ".join(map(quoted, pair)) for pair in redundant), 5)
        notices.append(Notice("redundant", f"Nearly redundant: {twins}."))
    result = CorrResult(
        method=spec.search.measure,
        estimator=_MI_ESTIMATOR if spec.search.measure == "mi" else None,
        n=rows.count,
        columns=names,
        matrix=values,
        p_values=found.p_values,
        target=target,
        ranking=_ranking(names, names.index(target), values, found) if target else None,
        strongest=pairs[:_SHOWN_PAIRS],
        redundant=redundant,
        constant=constant,
        notices=notices,
    )
    return Result(corr_report(result, strength))


def _unchanged(block: Block) -> Block:
    return block


def _columns(table: Table, spec: Spec, target: str | None) -> tuple[list[Column], list[Notice]]:
    named, excluded, categorical = (
        match_names(x, table.names)
        for x in (spec.columns.features, spec.columns.exclude, spec.columns.categorical)
    )
    if not named:  # the labels' levels are never counted here, so only a survey can confirm their kind
        others = [name for name in table.names if name not in excluded and table.may_hold(name, "label")]
        table.survey(
            [name for name in others if spec.search.measure == "mi" or len(table.cells(name)) < _FEW_LEVELS]
        )
    notices: list[Notice] = []
    if not named:
        free = [name for name in table.names if name not in excluded]
        named, notices = usable_columns(table, free, [*categorical, target or ""])
    names = list(dict.fromkeys([*(name for name in named if name not in excluded), *filter(None, [target])]))
    columns = table.columns(names, labels=categorical)
    columns = [replace(column, kind="number") if column.kind == "empty" else column for column in columns]
    text = [
        column.name for column in columns if column.kind in ("label", "code") and spec.search.measure != "mi"
    ]
    if asked := [name for name in text if spec.columns.features or name == target]:
        raise DataError(
            f"{quoted(asked[0])} holds labels, which have no {spec.search.measure} measure. Use --method mi."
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


def _relation(i: int, j: int, values: Array, found: Dependence) -> Relation:
    return Relation(float(values[i, j]), float(found.p_values[i, j]), int(found.counts[i, j]))


def _strongest_pairs(names: list[str], values: Array, strength: Array, found: Dependence) -> list[Pair]:
    first, second = np.triu_indices(len(names), 1)
    sizes = np.nan_to_num(np.abs(strength[first, second]), nan=-1)
    order = np.argsort(-sizes, kind="stable")[
        : max(_SHOWN_PAIRS, min(1000, np.count_nonzero(sizes >= REDUNDANT)))
    ]
    return [
        Pair(
            columns=[names[first[k]], names[second[k]]],
            relation=_relation(first[k], second[k], values, found),
            strength=sizes[k],
        )
        for k in order
        if sizes[k] >= 0
    ]


def _ranking(names: list[str], target: int, values: Array, found: Dependence) -> list[RankedColumn]:
    # Covariance and distance rank by the size of the correlation behind them.
    order = np.argsort(-np.nan_to_num(np.abs(found.values[target]), nan=-1), kind="stable")
    return [
        RankedColumn(column=names[i], relation=_relation(target, i, values, found))
        for i in order
        if i != target
    ]
