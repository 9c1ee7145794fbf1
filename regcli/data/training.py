"""The first pass over the input. For plain linear terms it is often the only one."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from regcli.core import limits
from regcli.core.errors import DataError, UsageError
from regcli.core.registry import method_of
from regcli.core.report import Notice
from regcli.core.spec import Spec
from regcli.core.text import counted, quoted, shell_list, sorted_levels
from regcli.data.cleaning import Cleaner, dropped_notices, worst_gaps
from regcli.data.rows import ParsedRows, Rows
from regcli.data.subset import MOST_SUMMARISED_PARTS, Column, Partition, Split, Subset, summarise_parts
from regcli.design.design import Design, Factor
from regcli.design.learn import check_size, learn_design
from regcli.design.profile import Profile
from regcli.design.roles import Roles
from regcli.design.variables import MISSING_LEVEL
from regcli.files.block import Block
from regcli.files.numbers import is_number
from regcli.files.table import Scan, Table, skipped_notices
from regcli.stats.splits import dealt
from regcli.stats.summary import Summary

Need = Literal["summary", "fold summaries", "rows"]


@dataclass
class Training:
    roles: Roles
    rows: Rows
    profile: Profile
    spec: Spec
    dropped: int = 0
    notices: list[Notice] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._designs: dict[tuple[int, bool], Design] = {}
        self._levels: dict[str, list[str]] = {}
        self.whole = Subset(lambda: self.rows, self.profile.count, self._split(), lambda: self.profile.sample)

    def design(self, degree: int = 1, every_level: bool = False) -> Design:
        if (degree, every_level) not in self._designs:
            impute = self.spec.missing == "impute"
            self._designs[degree, every_level] = learn_design(
                self.roles, self.profile, degree, every_level, impute
            )
        return self._designs[degree, every_level]

    def column(self, name: str | None) -> Column | None:
        if name in self.profile.levels and name not in self._levels:
            self._levels[name] = sorted_levels(self.profile.levels[name])
        return None if name is None else (name, self._levels.get(name))

    def _split(self) -> Split:
        spec, roles = self.spec, self.roles
        order = roles.steered_by("order_by")
        group = self.column(roles.steered_by("fold_column") or roles.steered_by("group"))
        if spec.fold_column:
            return Split(
                "column", len(self.profile.levels[roles.steering["fold_column"].name]), spec.seed, group=group
            )
        dated = not group and spec.split in (None, "time") and roles.date_feature
        order = order or dated or None
        kind = spec.split or (
            "time" if order else "loo" if self.profile.count < 20 and not group else "kfold"
        )
        if spec.test_size and spec.command != "fit":
            kind = "holdout"
        classes = self.column(roles.target.name if roles.classifies else None)
        ordered = kind == "time" or order is not None
        return Split(
            kind, spec.k, spec.seed, spec.test_size or 0.3, ordered, self.column(order), group, classes
        )

    def of_rows(self, rows: Rows) -> "Training":
        """Some of these rows, learned from afresh."""
        return Training(self.roles, rows, rows.reduce(_profiler(self.roles)), self.spec)


def _profiler(roles: Roles) -> Callable[[Block], Profile]:
    names = [variable.name for variable in roles.variables]
    categories = [variable.name for variable in roles.variables if variable.levels is not None]
    return lambda block: Profile.of(block, names, categories)


def open_rows(scan: Scan, prepare: Callable[[Block], Block], spec: Spec, keep: bool) -> Any:
    if not spec.scheduler:
        return ParsedRows(scan, prepare, keep)
    from regcli.data.cluster import ClusterRows

    return ClusterRows(scan, prepare, spec.scheduler)


def read_training(table: Table, roles: Roles, specs: list[Spec], need: Need) -> Training:
    """`specs` are the models to be fitted. They differ in method and degree, not in their columns."""
    spec = specs[0]
    degree = max((item.degree or 1 for item in specs if not method_of(item).local), default=1)
    check_size(roles, degree, {})
    asked = {method_of(item).target: method_of(item).name for item in specs if "method" in item.given}
    cleaner = Cleaner(roles, spec.missing, asked)
    parts = _parts_in_first_pass(roles, spec, degree, need)
    rows = open_rows(table.scan(list(roles.columns.values())), cleaner, spec, keep=not parts)
    profile_of, summarise = _profiler(roles), _first_summariser(roles, parts, spec.seed)

    def look(block: Block) -> tuple[Profile, dict[int, Summary] | None]:
        _check_levels(roles, {name: len(levels.names) for name, levels in block.levels.items()})
        return profile_of(block), summarise(block) if parts else None

    seen, summaries = rows.reduce(look) or (None, None)
    profile = _checked_rows(table.name, seen, rows.tally, roles)
    _check_levels(roles, {name: len(levels) for name, levels in profile.levels.items()})
    _check_labels(roles, profile, spec)
    target = profile.names.index(roles.target.name)
    mean = None if roles.classifies else profile.sums[target] / profile.count
    notices = [
        *table.notices,
        *skipped_notices(rows.tally.get("skipped", {})),
        *roles.notices,
        *dropped_notices(rows.tally, profile.count, roles.target.name, mean),
    ]
    training = Training(roles, rows, profile, spec, rows.tally.get("dropped", 0), notices)
    if (
        training.dropped > profile.count
        and profile.count <= len(training.design().terms)
        and not spec.lambda_
    ):
        raise _too_few(profile.count, rows.tally)
    if summaries:
        _adopt(training, summaries, parts)
    return training


def _parts_in_first_pass(roles: Roles, spec: Spec, degree: int, need: Need) -> int:
    """How many summaries can be made while reading: none, one of all the rows, or one for each fold."""
    plain = degree == 1 and roles.formula_terms is None and spec.missing != "impute" and not roles.classifies
    if need == "rows" or not plain or spec.by or spec.test_size:
        return 0
    if need == "summary":
        return 1
    steered = spec.group or spec.fold_column or spec.order_by or spec.scheduler
    shuffled = spec.split == "kfold" or (spec.split is None and not roles.date_feature)
    return spec.k if shuffled and not steered and spec.k <= MOST_SUMMARISED_PARTS else 0


def _raw_design(roles: Roles, levels: dict[str, Any]) -> Design:
    """The variables as they are, with a term for each of the given levels."""
    variables = {
        n: replace(v, levels=tuple(levels[n])) if n in levels else v for n, v in roles.features.items()
    }
    terms = tuple(
        (Factor(name, 1, level),)
        for name, v in variables.items()
        for level in ((None,) if v.levels is None else v.levels)
    )
    return Design(
        roles.columns, variables, terms, roles.target, roles.log_target, weights=roles.steered_by("weights")
    )


def _first_summariser(roles: Roles, parts: int, seed: int) -> Callable[[Block], dict[int, Summary]]:
    categories = [name for name, variable in roles.features.items() if variable.levels is not None]
    fixed = None if categories else _raw_design(roles, {})

    def summarise(block: Block) -> dict[int, Summary]:
        # Each block brings the levels it has; merging pads the others with zeros.
        design = fixed or _raw_design(roles, {name: sorted(block.levels[name].names) for name in categories})
        if parts == 1:
            return {0: design.summary(block)}
        return summarise_parts(design, block, dealt(block.index[0], block.index[-1] + 1, parts, seed), False)

    return summarise


def _adopt(training: Training, summaries: dict[int, Summary], parts: int) -> None:
    """Restate the first pass's summaries in the design's own terms, and put them where they will be
    sought.
    """
    design, whole = training.design(), training.whole
    raw_keys = design.with_variables({name: {"shift": 0.0, "scale": 1.0} for name in design.variables}).keys
    shift, scale = design.affine
    restated = {
        part: replace(summary.select(raw_keys).rescaled(np.r_[shift, 0], np.r_[scale, 1]), keys=design.keys)
        for part, summary in summaries.items()
    }
    if parts == 1:
        whole.summaries.add(restated)
    elif whole.split.is_dealt and whole.count >= parts:
        whole.partition = Partition(whole, whole.split)
        whole.partition.summaries.add(restated)


def _too_few(count: int, tally: dict[str, Any]) -> DataError:
    return DataError(
        f"{f'Only {count:,}' if count else 'None'} of {count + tally['dropped']:,} rows have no gaps. "
        f"Most gaps are in {worst_gaps(tally)}. "
        "Leave those out with --exclude, or use --missing impute."
    )


def _checked_rows(source: str, profile: Profile | None, tally: dict[str, Any], roles: Roles) -> Profile:
    count = profile.count if profile else 0
    if count < 2 and tally.get("dropped"):
        raise _too_few(count, tally)
    if profile is None or count < 2:
        raise DataError(f"{source} has {counted(count, 'usable row')}, and a fit needs at least 2.")
    # In a long file, a totals row without a telling label shows as one row that is half of every column.
    numeric = np.array([name not in profile.levels for name in profile.names])
    halves = (
        numeric
        & (profile.low >= 0)
        & np.isclose(2 * profile.high, profile.sums, rtol=1e-6, atol=0)
        & (profile.high > 2)
    )
    if count > 8 and halves.sum() >= 2 and halves[profile.names.index(roles.target.name)]:
        largest = profile.high[profile.names.index(roles.target.name)]
        raise DataError(
            f"In {source}, the row where {quoted(roles.target.name)} is {largest:.10g} is the sum of "
            "all the others. "
            "Delete that totals row."
        )
    return profile


def _check_levels(roles: Roles, counts: dict[str, int]) -> None:
    check_size(roles, 1, counts)
    if counts.get(roles.target.name, 0) > limits.CLASSES:
        raise DataError(
            f"{quoted(roles.target.name)} has over {limits.CLASSES} different values, too many for classes. "
            "Choose another target with -y, or a method for numbers."
        )
    if counts.get(roles.steered_by("by") or "", 0) > limits.GROUPS:
        raise DataError(
            f"--by makes over {limits.GROUPS:,} groups, which is the limit. Group by a coarser column."
        )


def _check_labels(roles: Roles, profile: Profile, spec: Spec) -> None:
    """A column that starts with words and goes on with numbers must not pass for categories."""
    for name in roles.features:
        levels = profile.levels.get(name, {})
        if subtotal := next(
            (level for level in levels if level.lower().endswith(" total") and level[:-6] in levels), None
        ):
            raise DataError(
                f"The rows where {quoted(name)} is {quoted(subtotal)} look like subtotals. "
                "Delete or rename them."
            )
        words = [level for level in levels if not is_number(level) and level != MISSING_LEVEL]
        if len(levels) > 20 and 0 < len(words) <= 3 and name not in roles.declared_labels:
            raise DataError(
                f"Column {quoted(name)} holds {quoted(words[0])} among numbers. Mark it as a gap with "
                f"--na {shell_list(words)}, or fit labels with --categorical {shell_list([name])}."
            )
    if "k" in spec.given and spec.k > profile.count:
        raise UsageError(f"--k {spec.k} asks for more folds than there are rows ({profile.count}). Lower it.")
