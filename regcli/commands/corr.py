"""How columns relate to each other, and to a target."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Unpack

import numpy as np

from regcli.analysis.results.columns import CorrResult, Pair, RankedColumn, Relation
from regcli.commands.model import Result
from regcli.core import limits, progress
from regcli.core.errors import DataError, UsageError
from regcli.core.options.request import parse_request
from regcli.core.options.spec import Spec
from regcli.core.report import Notice
from regcli.core.text import agreeing, listed, match_name, match_names, quoted
from regcli.design.profile import Profile
from regcli.design.suspects import suspect_notices
from regcli.design.training.training import open_rows
from regcli.design.usable import usable_columns
from regcli.keywords import CorrKeywords
from regcli.numerics import dependence
from regcli.numerics.arrays import Array, quiet, slices
from regcli.numerics.dependence import REDUNDANT, Dependence, PairSums
from regcli.reports.corr import corr_report
from regcli.tables.block import Block
from regcli.tables.columns import Column
from regcli.tables.foreign import with_target
from regcli.tables.table import Data, InputTable, Target

_FROM_SUMS = ("pearson", "covariance", "distance")
_FEW_LEVELS = 4
"""So few words at the top of a column may be marks that numbers follow."""
_SHOWN_PAIRS = 15
_MI_ESTIMATOR = (
    "Estimated from n^(1/3) bins of equal count, less the bias that independent columns would show."
)


class _Measured(NamedTuple):
    values: Array
    strength: Array
    """From -1 to 1."""
    found: Dependence

    def relation(self, i: int, j: int) -> Relation:
        found = self.found
        return Relation(float(self.values[i, j]), float(found.p_values[i, j]), int(found.counts[i, j]))


@quiet
def corr(data: Data, target: Target = None, **options: Unpack[CorrKeywords]) -> Result:
    """Measure each pair of columns on its complete rows. The options are those of `regcli corr`."""
    data, target = with_target(data, target)
    spec, _ = parse_request("corr", {"target": target, **options})
    if spec.reading.scheduler and spec.search.measure not in _FROM_SUMS:
        raise UsageError(f"--scheduler applies to --method {', '.join(_FROM_SUMS)}.")
    table = InputTable(data, spec.reading)
    return table.settled(lambda: _corr(table, spec))


def _corr(table: InputTable, spec: Spec) -> Result:
    target = match_name(spec.columns.target, table.names) if spec.columns.target else None
    columns, notices = _columns(table, spec, target)
    names = [column.name for column in columns]
    rows = open_rows(table.scan(columns), _unchanged, spec.reading.scheduler, keep=False)
    numeric = [column.name for column in columns if not column.is_label]

    measure, is_wide = spec.search.measure, len(columns) > limits.TERMS

    def look(block: Block) -> tuple[Profile, PairSums | list[Block]]:
        profile = Profile.of(block, numeric, [])
        if measure in _FROM_SUMS and not is_wide:
            return profile, PairSums.of(_numbers(block, columns))
        way_out = f"Choose fewer columns with -x{'' if is_wide else ', or use --method pearson'}."
        limits.require_memory(3 * len(columns) * int(block.index[-1]), "Ranking these rows", way_out)
        return profile, [block]

    if (measured := rows.reduce(look)) is None:
        raise DataError(f"{table.name} has no rows.")
    profile, sums = measured
    notices = [*table.notices(rows.tally, columns), *suspect_notices(table, columns, profile), *notices]
    ranking: list[RankedColumn] | None
    if is_wide:
        whole, ranking, pairs = None, _ranking_alone(_gather(sums, columns), columns, target, measure), []
        constant = [name for name, a, b in zip(numeric, profile.low, profile.high, strict=True) if not a < b]
    else:
        whole = _measured(sums if measure in _FROM_SUMS else _gather(sums, columns), columns, measure)
        ranking = _strongest_first(_against(names, names.index(target), whole)) if target else None
        pairs = _strongest_pairs(names, whole)
        constant = [name for name, own in zip(names, whole.strength.diagonal(), strict=True) if not own > 0]
    redundant = [pair.columns for pair in pairs if pair.strength >= REDUNDANT and target not in pair.columns]
    if constant:
        subject = f"{listed(map(quoted, constant))} {agreeing(len(constant), 'is', 'are')}"
        notices.append(Notice("constant", f"{subject} constant, and can relate to nothing."))
    if redundant:
        twins = listed((" and ".join(map(quoted, pair)) for pair in redundant), 5)
        notices.append(Notice("redundant", f"Nearly redundant: {twins}."))
    result = CorrResult(
        method=measure,
        estimator=_MI_ESTIMATOR if measure == "mi" else None,
        n=rows.count,
        columns=names,
        matrix=whole.values if whole else None,
        p_values=whole.found.p_values if whole else None,
        target=target,
        ranking=ranking,
        strongest=pairs[:_SHOWN_PAIRS],
        redundant=redundant,
        constant=constant,
        notices=notices,
    )
    dates = [column.name for column in columns if column.kind == "date"]
    return Result(corr_report(result, whole.strength if whole else None, profile.sample, dates))


def _unchanged(block: Block) -> Block:
    return block


def _columns(table: InputTable, spec: Spec, target: str | None) -> tuple[list[Column], list[Notice]]:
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
    if not 2 <= len(columns) <= (limits.WIDE_TERMS + 1 if target else limits.TERMS):
        raise DataError(
            f"corr takes 2 to {limits.TERMS:,} columns, or {limits.WIDE_TERMS:,} against one in -y, "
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


def _measured(data: PairSums | Array, columns: Sequence[Column], measure: str) -> _Measured:
    if measure in _FROM_SUMS:
        sums = data if isinstance(data, PairSums) else PairSums.of(data)
        found = sums.pearson()
        values = 1 - found.values if measure == "distance" else found.values
        return _Measured(sums.covariance() if measure == "covariance" else values, found.values, found)
    assert not isinstance(data, PairSums)
    if measure != "mi":
        found = dependence.spearman(data) if measure == "spearman" else dependence.kendall(data)
        return _Measured(found.values, found.values, found)
    found = dependence.mutual_information(data, [column.is_label for column in columns])
    own = found.values.diagonal()
    return _Measured(found.values, found.values / np.maximum.outer(own, own), found)


def _strongest_pairs(names: list[str], measured: _Measured) -> list[Pair]:
    first, second = np.triu_indices(len(names), 1)
    sizes = np.nan_to_num(np.abs(measured.strength[first, second]), nan=-1)
    order = np.argsort(-sizes, kind="stable")[
        : max(_SHOWN_PAIRS, min(1000, np.count_nonzero(sizes >= REDUNDANT)))
    ]
    return [
        Pair(
            columns=[names[first[k]], names[second[k]]],
            relation=measured.relation(first[k], second[k]),
            strength=sizes[k],
        )
        for k in order
        if sizes[k] >= 0
    ]


def _against(names: list[str], target: int, measured: _Measured) -> list[tuple[float, RankedColumn]]:
    """Each other column, with the size that ranks it: for covariance and distance, the correlation's."""
    sizes = np.nan_to_num(np.abs(measured.found.values[target]), nan=-1).tolist()
    return [
        (sizes[i], RankedColumn(column=name, relation=measured.relation(target, i)))
        for i, name in enumerate(names)
        if i != target
    ]


def _strongest_first(sized: list[tuple[float, RankedColumn]]) -> list[RankedColumn]:
    return [ranked for _, ranked in sorted(sized, key=lambda item: -item[0])]


def _ranking_alone(
    values: Array, columns: Sequence[Column], target: str | None, measure: str
) -> list[RankedColumn]:
    """A few columns at a time stand beside the target, so that the cost grows in step with the columns."""
    others = [position for position, column in enumerate(columns) if column.name != target]
    own, sized = [column.name for column in columns].index(target or ""), []
    for run in progress.track(slices(len(others), 1 if measure in ("kendall", "mi") else 16), "Comparing"):
        chosen = [own, *others[run]]
        few = [columns[position] for position in chosen]
        sized += _against([column.name for column in few], 0, _measured(values[chosen], few, measure))
    return _strongest_first(sized)
