"""The first pass over the input. For plain linear terms it is often the only one."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from regcli.core.errors import UsageError
from regcli.core.report import Notice
from regcli.core.text import sorted_levels
from regcli.data import first_pass, refusals
from regcli.data.cleaning import Cleaner, dropped_notices
from regcli.data.copies import Repeats
from regcli.data.rows import MOST_PIECES, ParsedRows, Rows, in_pieces
from regcli.data.subset import Column, Split, Subset
from regcli.design.design import Design
from regcli.design.learn import check_size, learn_design
from regcli.design.profile import Profile
from regcli.design.roles import Roles
from regcli.design.suspects import suspect_notices
from regcli.design.usable import confirm_labels
from regcli.options.registry import method_of
from regcli.options.spec import Spec
from regcli.reading.block import Block
from regcli.reading.dates import is_sorted
from regcli.reading.scan import Scan
from regcli.reading.table import Table
from regcli.stats.summary import Summary

_FEWEST_ROWS_FOR_FOLDS = 20
_FEWEST_STEPS_IN_TIME = 5


@dataclass
class Training:
    roles: Roles
    rows: Rows
    profile: Profile
    repeats: Repeats | None
    """None if the rows will not be split."""
    spec: Spec
    dropped: int = 0
    notices: list[Notice] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._designs: dict[tuple[int, bool], Design] = {}
        self._levels: dict[str, list[str]] = {}
        self.sorted_by = self._sorting_date()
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

    def _sorting_date(self) -> str | None:
        """The watched date column, if every row bears out what the first ones suggested."""
        name = self.roles.watched_date
        if name is None:
            return None
        days = self.rows.column(name)
        known = days[~np.isnan(days)]
        # A few dates among gaps, or a few long runs, are in order by chance, and make no windows.
        telling = len(known) >= 0.9 * len(days) and np.count_nonzero(np.diff(known)) >= _FEWEST_STEPS_IN_TIME
        return name if telling and is_sorted(known) else None

    def _split(self) -> Split:
        spec, roles, profile = self.spec, self.roles, self.profile
        order = roles.steered_by("order_by")
        group = self.column(roles.steered_by("fold_column") or roles.steered_by("group"))
        if spec.fold_column:
            folds = len(profile.levels[roles.steering["fold_column"].name])
            return Split("column", folds, spec.seed, group=group)
        if not group and spec.split in (None, "time"):
            order = order or roles.date_feature or self.sorted_by
        few = profile.count < _FEWEST_ROWS_FOR_FOLDS and not group and spec.metric != "auc"
        kind = spec.split or ("time" if order else "loo" if few else "kfold")
        if spec.test_size and spec.command != "fit":
            kind = "holdout"
        classes = self.column(roles.target.name if roles.classifies else None)
        ordered = kind == "time" or order is not None
        copies = None
        if self.repeats and not ordered and not group:
            copies = self.repeats.beyond_chance(profile.count, profile.sample, roles.modelled)
        # A time split that nobody asked for must not fail for want of rows to start from.
        terms = sum(len(profile.levels[name]) - 1 if name in profile.levels else 1 for name in roles.features)
        first_window = 0 if spec.split or spec.order_by else terms + 2
        share, times = spec.test_size or 0.3, self.column(order)
        return Split(kind, spec.k, spec.seed, share, ordered, times, group, classes, copies, first_window)

    def of_rows(self, rows: Rows) -> "Training":
        """Some of these rows, learned from afresh."""
        profile, repeats = rows.reduce(_profiler(self.roles, splits=self.repeats is not None))
        return Training(self.roles, rows, profile, repeats, self.spec)


def _profiler(roles: Roles, splits: bool) -> Callable[[Block], tuple[Profile, Repeats | None]]:
    names = [variable.name for variable in roles.variables]
    categories = [variable.name for variable in roles.variables if variable.levels is not None]

    def profile(block: Block) -> tuple[Profile, Repeats | None]:
        repeats = Repeats.of(block, roles.modelled) if splits else None
        return Profile.of(block, names, categories, roles.steered_by("frequency")), repeats

    return profile


def open_rows(scan: Scan, prepare: Callable[[Block], Block], spec: Spec, keep: bool) -> Any:
    if not spec.scheduler:
        return ParsedRows(scan, prepare, keep)
    from regcli.data.cluster import ClusterRows

    return ClusterRows(scan, prepare, spec.scheduler)


def read_training(
    table: Table, roles: Roles, specs: list[Spec], need: first_pass.Need, splits: bool
) -> Training:
    """`specs` are the models to be fitted. They differ in method and degree, not in their columns.

    `splits` says whether any rows may be held out.
    """
    spec = specs[0]
    degree = max((item.degree or 1 for item in specs if not method_of(item).local), default=1)
    if degree > 1 and roles.formula_terms is not None:
        raise UsageError(
            "A formula with powers or interactions fixes its own degree. Write it as a plain sum."
        )
    check_size(roles, degree, {})
    asked = {method_of(item).target: method_of(item).name for item in specs if "method" in item.given}
    cleaner = Cleaner(roles, spec.missing, asked)
    parts = first_pass.part_count(roles, spec, degree, need)
    rows = open_rows(table.scan(list(roles.columns.values())), cleaner, spec, keep=not parts)
    profile_of, summarise = _profiler(roles, splits), first_pass.summariser(roles, parts, spec.seed)

    def look(block: Block) -> tuple[Profile, Repeats | None, dict[int, Summary] | None]:
        refusals.check_levels(roles, {name: len(levels.names) for name, levels in block.levels.items()})
        return *profile_of(block), summarise(block) if parts else None

    seen, repeats, summaries = rows.reduce(look) or (None, None, None)
    tally = rows.tally
    profile = refusals.checked_rows(table.name, seen, tally, spec)
    if splits and (frequency := roles.steered_by("frequency")) and profile.count < MOST_PIECES:
        rows = in_pieces(rows, frequency)
        profile, repeats = rows.reduce(profile_of)
    refusals.check_levels(roles, {name: len(levels) for name, levels in profile.levels.items()})
    refusals.check_folds(profile, spec)
    confirm_labels(
        table, [c for c in roles.columns.values() if c.name not in roles.declared_labels], profile.levels
    )
    target = profile.names.index(roles.target.name)
    mean = None if roles.classifies else profile.sums[target] / profile.observations
    notices = [
        *table.notices(tally, list(roles.columns.values())),
        *suspect_notices(table, [c for c in roles.columns.values() if c.name in roles.modelled], profile),
        *roles.notices,
        *dropped_notices(tally, profile.observations, roles.target.name, mean),
    ]
    training = Training(roles, rows, profile, repeats, spec, tally.get("dropped", 0), notices)
    if summaries:
        first_pass.adopt(training.design(), training.whole, summaries, parts)
    return training
