"""The first pass over the input. For plain linear terms it is often the only one."""

from collections.abc import Callable
from dataclasses import InitVar, dataclass, field, replace
from typing import Any

import numpy as np

from regcli.core.errors import UsageError
from regcli.core.options.registry import degree_of_terms, method_of, takes_wide_tables
from regcli.core.options.spec import Spec
from regcli.core.report import Notice
from regcli.core.text import sorted_levels
from regcli.design.design import Design
from regcli.design.learn import check_size, learn_design
from regcli.design.levels import first_levels
from regcli.design.profile import Profile
from regcli.design.roles import Roles
from regcli.design.suspects import suspect_notices
from regcli.design.training import first_pass, refusals
from regcli.design.training.cleaning import Cleaner, dropped_notices
from regcli.design.training.copies import Repeats
from regcli.design.training.folds import ByPart, Folds, Subset
from regcli.design.training.rows import MOST_PIECES, ParsedRows, Rows, in_pieces
from regcli.design.training.split import Key, Split
from regcli.design.usable import confirm_labels
from regcli.tables.block import Block
from regcli.tables.dates import is_sorted
from regcli.tables.scan import Scan
from regcli.tables.table import InputTable

_FEWEST_STEPS_IN_TIME = 5
_MOSTLY = 0.9


@dataclass
class Training:
    """All the rows that a command fits, with what one pass learned of them."""

    roles: Roles
    rows: Rows
    profile: Profile
    repeats: Repeats | None
    """None if the rows will not be split."""
    spec: Spec
    dropped: int = 0
    notices: list[Notice] = field(default_factory=list)
    first_summaries: InitVar[ByPart | None] = None

    def __post_init__(self, first_summaries: ByPart | None) -> None:
        self._designs: dict[tuple[int, bool], Design] = {}
        self._levels: dict[str, list[str]] = {}
        self.sorted_by = self._sorting_date()
        self.split, known = self._split(), None
        if first_summaries and (len(first_summaries) == 1 or self.split.is_scattered(self.profile.count)):
            known = first_pass.restated(first_summaries, self.design())
        self.whole = Subset(self.folds(self.split, known))

    def folds(self, split: Split, known: ByPart | None = None) -> Folds:
        return Folds(lambda: self.rows, self.profile.count, split, lambda: self.profile.sample, known)

    def design(self, degree: int = 1, every_level: bool = False) -> Design:
        if (degree, every_level) not in self._designs:
            impute = self.spec.columns.missing == "impute"
            self._designs[degree, every_level] = learn_design(
                self.roles, self.profile, self.rows.column, degree, every_level, impute
            )
        return self._designs[degree, every_level]

    def key(self, name: str) -> Key:
        if name in self.profile.levels and name not in self._levels:
            self._levels[name] = sorted_levels(self.profile.levels[name])
        return name, self._levels.get(name)

    def _sorting_date(self) -> str | None:
        """The watched date column, if every row bears out what the first ones suggested."""
        name = self.roles.watched_date
        if name is None:
            return None
        days = self.rows.column(name)
        known = days[~np.isnan(days)]
        # A few dates among gaps, or a few long runs, are in order by chance, and make no windows.
        telling = (
            len(known) >= _MOSTLY * len(days) and np.count_nonzero(np.diff(known)) >= _FEWEST_STEPS_IN_TIME
        )
        return name if telling and is_sorted(known) else None

    def _split(self) -> Split:
        roles, profile, asked = self.roles, self.profile, self.spec.validation
        split = Split.planned(self.spec, roles, profile.count, self.sorted_by)
        order, group, classes = (
            key and self.key(key[0]) for key in (split.order, split.group, split.classes)
        )
        split = replace(split, order=order, group=group, classes=classes)
        if group and split.kind == "column":
            return replace(split, k=len(profile.levels[group[0]]))
        if self.repeats and not split.ordered and not group:
            split = replace(
                split, copies=self.repeats.beyond_chance(profile.count, profile.sample, roles.modelled)
            )
        if not asked.split and not asked.order_by:
            # A time split that nobody asked for must not fail for want of rows to start from.
            width = sum(
                len(profile.levels[name]) - 1 if name in profile.levels else 1 for name in roles.features
            )
            split = replace(split, first_window=width + 2)
        return split

    def of_rows(self, rows: Rows) -> Training:
        """Some of these rows, learned from afresh."""
        profile, repeats = rows.reduce(_profiler(self.roles, splits=self.repeats is not None))
        return Training(self.roles, rows, profile, repeats, self.spec)


def _profiler(roles: Roles, splits: bool) -> Callable[[Block], tuple[Profile, Repeats | None]]:
    names = list(dict.fromkeys([*(variable.name for variable in roles.variables), *roles.computed_from]))
    checked = [*filter(None, [roles.steered_by("weights")]), *roles.modelled]
    categories = [variable.name for variable in roles.variables if variable.levels is not None]

    def profile(block: Block) -> tuple[Profile, Repeats | None]:
        repeats = Repeats.of(block, roles.modelled) if splits else None
        return Profile.of(block, names, categories, roles.steered_by("frequency"), checked), repeats

    return profile


def open_rows(scan: Scan, prepare: Callable[[Block], Block], scheduler: str | None, keep: bool) -> Any:
    if not scheduler:
        return ParsedRows(scan, prepare, keep)
    from regcli.design.training.cluster import ClusterRows

    return ClusterRows(scan, prepare, scheduler)


def read_training(
    table: InputTable, roles: Roles, spec: Spec, specs: list[Spec], need: first_pass.Need, splits: bool
) -> Training:
    """`spec` is all that was asked, and `specs` are the models to be fitted.

    `splits` says whether any rows may be held out.
    """
    degree = max(map(degree_of_terms, specs))
    if degree > 1 and roles.formula_terms is not None:
        raise UsageError(
            "A formula with powers or interactions fixes its own degree. Write it as a plain sum."
        )
    roles = replace(roles, may_be_wide=any(map(takes_wide_tables, specs)))
    check_size(roles, degree, {}, rows=0)
    asked = {method_of(item).target: method_of(item).name for item in specs if "method" in item.given}
    cleaner = Cleaner(roles, spec.columns.missing, asked)
    parts = first_pass.part_count(
        roles, spec, degree, need, sum(reader.expected_rows for reader in table.readers)
    )
    rows = open_rows(
        table.scan(list(roles.columns.values())), cleaner, spec.reading.scheduler, keep=not parts
    )
    profile_of = _profiler(roles, splits)
    summarise = first_pass.summariser(roles, parts, spec.validation.seed) if parts else None

    def look(block: Block) -> tuple[Profile, Repeats | None, ByPart | None]:
        refusals.check_levels(
            roles, {name: len(levels.names) for name, levels in block.levels.items()}, int(block.index[-1])
        )
        return *profile_of(block), summarise(block) if summarise else None

    seen, repeats, summaries = rows.reduce(look) or (None, None, None)
    tally = rows.tally
    profile = refusals.checked_rows(table.name, seen, tally, spec)
    if splits and (frequency := roles.steered_by("frequency")) and profile.count < MOST_PIECES:
        rows = in_pieces(rows, frequency)
        profile, repeats = rows.reduce(profile_of)
    refusals.check_levels(
        roles, {name: len(levels) for name, levels in profile.levels.items()}, profile.count
    )
    refusals.check_folds(profile, spec)
    confirm_labels(
        table, [c for c in roles.columns.values() if c.name not in roles.declared_labels], profile.levels
    )
    roles = replace(roles, first_levels=first_levels(roles, spec.columns, profile.levels))
    target = profile.names.index(roles.target.name)
    mean = None if roles.classifies else profile.sums[target] / profile.observations
    modelled = set(roles.modelled)
    notices = [
        *table.notices(tally, list(roles.columns.values())),
        *suspect_notices(table, [c for c in roles.columns.values() if c.name in modelled], profile),
        *roles.notices,
        *dropped_notices(tally, profile.observations, roles.target.name, mean),
    ]
    is_complete = summaries is not None and len(summaries) == parts  # few rows may leave a fold empty
    return Training(
        roles, rows, profile, repeats, spec, tally.dropped, notices, summaries if is_complete else None
    )
