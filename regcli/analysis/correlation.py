"""How a table's columns relate to each other, and to a target.

Every pair of columns is measured on the rows in which it is complete. A table that is too wide for that has
each column measured against the target alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from regcli.analysis.results.columns import CorrResult, Pair, RankedColumn, Relation
from regcli.core import limits, progress
from regcli.core.errors import DataError
from regcli.core.options.spec import Spec
from regcli.core.report import Notice
from regcli.core.text import agreeing, listed, match_name, match_names, quoted
from regcli.design.profile import Profile
from regcli.design.screening import suspect_notices, usable_columns
from regcli.design.training.training import open_rows
from regcli.numerics import dependence
from regcli.numerics.arrays import Array, slices
from regcli.numerics.dependence import REDUNDANT, Dependence, PairSums
from regcli.numerics.parallel import Mergeable
from regcli.tables.block import Block
from regcli.tables.columns import Column
from regcli.tables.table import InputTable

SUMMED_MEASURES = ("pearson", "covariance", "distance")
"""These follow from sums over the rows. The others need the rows themselves, to rank or bin them."""
_FEW_LEVELS = 4
"""So few words at the top of a column may be marks that numbers follow."""
_SHOWN_PAIRS = 15
_MOST_REDUNDANT_PAIRS = 1000
_COLUMNS_BESIDE_TARGET = 16
_MI_ESTIMATOR = (
    "Estimated from n^(1/3) bins of equal count, less the bias that independent columns would show."
)


@dataclass(frozen=True)
class Correlations:
    """The result, with what its plots need."""

    result: CorrResult
    strengths: Array | None
    sample: Block
    dates: list[str]


@dataclass(frozen=True)
class _Reading(Mergeable):
    """What one pass keeps of some rows: their sums if those suffice, and otherwise the rows themselves."""

    profile: Profile
    sums: PairSums | None
    blocks: list[Block]


@dataclass(frozen=True)
class _Matrix:
    """A measure for every pair of some columns. Each array is (columns, columns)."""

    values: Array
    strengths: Array
    """They put the measure on a scale from -1 to 1."""
    tested: Dependence
    """It has the tests and counts. For covariance and distance, its values are the correlations."""

    def relation(self, first: int, second: int) -> Relation:
        return Relation(
            value=float(self.values[first, second]),
            p_value=float(self.tested.p_values[first, second]),
            n=int(self.tested.counts[first, second]),
        )


@dataclass(frozen=True)
class _Relations:
    """What is found of the columns. A table that is too wide has no matrix and no pairs."""

    matrix: _Matrix | None
    ranking: list[RankedColumn] | None
    pairs: list[Pair]
    constant: list[str]


@dataclass(frozen=True)
class _Contender:
    """A column's relation to the target, with the size by which it is ranked."""

    size: float
    ranked: RankedColumn


def correlations_of(table: InputTable, spec: Spec) -> Correlations:
    measure = spec.search.measure
    target = match_name(spec.columns.target, table.names) if spec.columns.target else None
    columns, choice_notices = _chosen_columns(table, spec, target)
    rows = open_rows(table.scan(columns), _unchanged, spec.reading.scheduler, keep=False)
    reading: _Reading | None = rows.reduce(partial(_read, columns=columns, measure=measure))
    if reading is None:
        raise DataError(f"{table.name} has no rows.")
    table_notices = [
        *table.notices(rows.tally, columns),
        *suspect_notices(table, columns, reading.profile, rows.tally),
    ]

    if target and _is_wide(columns):
        relations = _relations_to_target(reading, columns, measure, target)
    else:
        relations = _relations_of_all_pairs(reading, columns, measure, target)
    matrix = relations.matrix
    redundant = [
        pair.columns for pair in relations.pairs if pair.strength >= REDUNDANT and target not in pair.columns
    ]
    result = CorrResult(
        method=measure,
        estimator=_MI_ESTIMATOR if measure == "mi" else None,
        n=rows.count,
        columns=[column.name for column in columns],
        matrix=matrix.values if matrix else None,
        p_values=matrix.tested.p_values if matrix else None,
        target=target,
        ranking=relations.ranking,
        strongest=relations.pairs[:_SHOWN_PAIRS],
        redundant=redundant,
        constant=relations.constant,
        notices=[*table_notices, *choice_notices, *_useless_column_notices(relations.constant, redundant)],
    )
    dates = [column.name for column in columns if column.kind == "date"]
    return Correlations(result, matrix.strengths if matrix else None, reading.profile.sample, dates)


def _useless_column_notices(constant: list[str], redundant: list[list[str]]) -> list[Notice]:
    notices = []
    if constant:
        subject = f"{listed(map(quoted, constant))} {agreeing(len(constant), 'is', 'are')}"
        notices.append(Notice("constant", f"{subject} constant, and can relate to nothing."))
    if redundant:
        twins = listed((" and ".join(map(quoted, pair)) for pair in redundant), 5)
        notices.append(Notice("redundant", f"Nearly redundant: {twins}."))
    return notices


def _chosen_columns(table: InputTable, spec: Spec, target: str | None) -> tuple[list[Column], list[Notice]]:
    """Choose the columns to measure, and tell which were left out."""
    names = match_names(spec.columns.features, table.names)
    excluded = match_names(spec.columns.exclude, table.names)
    categorical = match_names(spec.columns.categorical, table.names)
    notices: list[Notice] = []
    if not names:
        names = [name for name in table.names if name not in excluded]
        _confirm_labels(table, names, spec.search.measure)
        names, notices = usable_columns(table, names, [*categorical, target or ""])
    names = [name for name in names if name not in excluded]
    if target:
        names.append(target)
    columns = [
        replace(column, kind="number") if column.kind == "empty" else column
        for column in table.columns(list(dict.fromkeys(names)), labels=categorical)
    ]

    if unmeasurable := _unmeasurable_labels(columns, spec, target):
        columns = [column for column in columns if column.name not in unmeasurable]
        message = f"Left out the labels in {listed(map(quoted, unmeasurable), 5)}. --method mi includes them."
        notices.append(Notice("left-out", message))
    most_columns = limits.WIDE_TERMS + 1 if target else limits.TERMS
    if not 2 <= len(columns) <= most_columns:
        raise DataError(
            f"corr takes 2 to {limits.TERMS:,} columns, or {limits.WIDE_TERMS:,} against one in -y, "
            f"and the rows of {table.name} give {len(columns):,}. Choose some with -x."
        )
    return columns, notices


def _confirm_labels(table: InputTable, names: Sequence[str], measure: str) -> None:
    """Survey the columns that seem to be labels. Their levels are never counted here, to confirm it later."""
    labels = [name for name in names if table.may_hold(name, "label")]
    table.survey([name for name in labels if measure == "mi" or len(table.cells(name)) < _FEW_LEVELS])


def _unmeasurable_labels(columns: Sequence[Column], spec: Spec, target: str | None) -> list[str]:
    """Name the labels that the measure cannot take. It is an error if one was asked for by name."""
    measure = spec.search.measure
    if measure == "mi":
        return []
    labels = [column.name for column in columns if column.kind in ("label", "code")]
    if asked_for := [name for name in labels if spec.columns.features or name == target]:
        raise DataError(
            f"{quoted(asked_for[0])} holds labels, which have no {measure} measure. Use --method mi."
        )
    return labels


def _is_wide(columns: Sequence[Column]) -> bool:
    return len(columns) > limits.TERMS


def _unchanged(block: Block) -> Block:
    return block


def _numeric_names(columns: Sequence[Column]) -> list[str]:
    return [column.name for column in columns if not column.is_label]


def _read(block: Block, columns: Sequence[Column], measure: str) -> _Reading:
    """Sum a block if the measure allows it and the sums would not be larger than the rows; else keep it."""
    profile = Profile.of(block, _numeric_names(columns), [])
    if measure in SUMMED_MEASURES and not _is_wide(columns):
        return _Reading(profile, PairSums.of(_as_numbers(block, columns)), [])
    way_out = f"Choose fewer columns with -x{'' if _is_wide(columns) else ', or use --method pearson'}."
    limits.require_memory(3 * len(columns) * int(block.index[-1]), "Ranking these rows", way_out)
    return _Reading(profile, None, [block])


def _as_numbers(block: Block, columns: Sequence[Column], numbering: dict[str, int] | None = None) -> Array:
    """Give the columns as (columns, rows), with false and true as 0 and 1.

    Other labels get their numbers from `numbering`, which grows. Without it they are refused.
    """
    values = block.columns([column.name for column in columns])
    for cells, column in zip(values, columns, strict=True):
        if not column.is_label:
            continue
        labels = block.levels[column.name].names
        numbers = dict(zip(column.spellings, (0, 1), strict=False))
        if numbering is not None:
            numbers = {label: numbering.setdefault(label, len(numbering) + 2) for label in labels} | numbers
        elif strays := [label for label in block.labels(column.name) if label not in numbers]:
            raise DataError(
                f"{quoted(strays[0])} in column {quoted(column.name)} is neither true nor false. "
                "Mend it, or use --method mi."
            )
        number_of_code = np.array([*(numbers.get(label, np.nan) for label in labels), np.nan])
        codes = np.fmax(cells, -1).astype(np.intp)  # a gap gets -1, which is the last entry
        cells[:] = number_of_code[codes]
    return values


def _gathered(blocks: list[Block], columns: Sequence[Column]) -> Array:
    """Join the blocks' numbers. The list is emptied on the way, so that the rows are not held thrice."""
    numbering: dict[str, int] = {}
    parts = []
    while blocks:
        parts.append(_as_numbers(blocks.pop(0), columns, numbering))
    return np.hstack(parts)


def _matrix_of_sums(sums: PairSums, measure: str) -> _Matrix:
    pearson = sums.pearson()
    if measure == "covariance":
        return _Matrix(sums.covariance(), pearson.values, pearson)
    if measure == "distance":
        return _Matrix(1 - pearson.values, pearson.values, pearson)
    return _Matrix(pearson.values, pearson.values, pearson)


def _matrix_of_rows(values: Array, columns: Sequence[Column], measure: str) -> _Matrix:
    if measure in SUMMED_MEASURES:
        return _matrix_of_sums(PairSums.of(values), measure)
    if measure == "mi":
        information = dependence.mutual_information(values, [column.is_label for column in columns])
        entropies = information.values.diagonal()
        strengths = information.values / np.maximum.outer(entropies, entropies)
        return _Matrix(information.values, strengths, information)
    of_ranks = dependence.spearman(values) if measure == "spearman" else dependence.kendall(values)
    return _Matrix(of_ranks.values, of_ranks.values, of_ranks)


def _relations_of_all_pairs(
    reading: _Reading, columns: Sequence[Column], measure: str, target: str | None
) -> _Relations:
    names = [column.name for column in columns]
    if reading.sums is None:
        matrix = _matrix_of_rows(_gathered(reading.blocks, columns), columns, measure)
    else:
        matrix = _matrix_of_sums(reading.sums, measure)
    ranking = _strongest_first(_contenders(names, names.index(target), matrix)) if target else None
    varies = matrix.strengths.diagonal() > 0
    constant = [names[position] for position in np.flatnonzero(~varies)]
    return _Relations(matrix, ranking, _strongest_pairs(names, matrix), constant)


def _relations_to_target(
    reading: _Reading, columns: Sequence[Column], measure: str, target: str
) -> _Relations:
    """Measure a few columns at a time beside the target, so that the cost grows in step with the columns."""
    values = _gathered(reading.blocks, columns)
    target_position = [column.name for column in columns].index(target)
    others = [position for position in range(len(columns)) if position != target_position]
    at_once = 1 if measure in ("kendall", "mi") else _COLUMNS_BESIDE_TARGET  # those two go pair by pair
    contenders = []
    for run in progress.track(slices(len(others), at_once), "Comparing"):
        positions = [target_position, *others[run]]
        few_columns = [columns[position] for position in positions]
        matrix = _matrix_of_rows(values[positions], few_columns, measure)
        contenders += _contenders([column.name for column in few_columns], 0, matrix)
    ranges = zip(_numeric_names(columns), reading.profile.low, reading.profile.high, strict=True)
    constant = [name for name, low, high in ranges if not low < high]
    return _Relations(None, _strongest_first(contenders), [], constant)


def _sizes(strengths: Array) -> Array:
    """Take absolute values, with -1 for what could not be measured, so that it comes last."""
    return np.asarray(np.nan_to_num(np.abs(strengths), nan=-1))


def _strongest_pairs(names: list[str], matrix: _Matrix) -> list[Pair]:
    """List the strongest pairs in order: enough to show, and also all that are redundant."""
    firsts, seconds = np.triu_indices(len(names), 1)
    sizes = _sizes(matrix.strengths[firsts, seconds])
    redundant_count = min(int(np.count_nonzero(sizes >= REDUNDANT)), _MOST_REDUNDANT_PAIRS)
    strongest = np.argsort(-sizes, kind="stable")[: max(_SHOWN_PAIRS, redundant_count)]
    return [
        Pair(columns=[names[first], names[second]], relation=matrix.relation(first, second), strength=size)
        for first, second, size in zip(firsts[strongest], seconds[strongest], sizes[strongest], strict=True)
        if size >= 0
    ]


def _contenders(names: list[str], target_position: int, matrix: _Matrix) -> list[_Contender]:
    sizes = _sizes(matrix.tested.values[target_position]).tolist()
    return [
        _Contender(sizes[other], RankedColumn(column=name, relation=matrix.relation(target_position, other)))
        for other, name in enumerate(names)
        if other != target_position
    ]


def _strongest_first(contenders: list[_Contender]) -> list[RankedColumn]:
    return [contender.ranked for contender in sorted(contenders, key=lambda contender: -contender.size)]
