"""The first pass over the input. For plain linear terms it is often the only one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from regcli.core.errors import UsageError
from regcli.core.options.registry import degree_of_terms, method_of, takes_wide_tables
from regcli.core.options.spec import Spec
from regcli.core.report import Notice
from regcli.core.text import sorted_levels
from regcli.design.design import Design
from regcli.design.learn import learn_design
from regcli.design.levels import first_levels
from regcli.design.profile import Profile
from regcli.design.roles import Roles
from regcli.design.screening import confirm_labels, suspect_notices
from regcli.design.size import check_levels, check_size
from regcli.design.training import first_pass
from regcli.design.training.cleaning import Cleaner, check_enough_rows, dropped_notices
from regcli.design.training.copies import Repeats
from regcli.design.training.folds import Folds, Subset
from regcli.design.training.rows import MOST_PIECES, ParsedRows, Rows, in_pieces
from regcli.design.training.scaling import check_scaled_target, with_scales_learned
from regcli.design.training.split import Key, Split
from regcli.design.training.summaries import ByPart
from regcli.numerics.parallel import Mergeable
from regcli.tables.block import Block, ReadingTally
from regcli.tables.dates import is_sorted
from regcli.tables.scan import Scan
from regcli.tables.table import InputTable

_FEWEST_STEPS_IN_TIME = 5
_LEAST_SHARE_DATED = 0.9


@dataclass
class _Survey(Mergeable):
    """What a pass learns of some rows."""

    profile: Profile
    repeats: Repeats | None
    """It is None if the rows will not be split."""
    summaries: ByPart | None


class Training:
    """All the rows that a command fits, with what one pass learned of them."""

    def __init__(
        self,
        roles: Roles,
        rows: Rows,
        survey: _Survey,
        spec: Spec,
        dropped: int = 0,
        notices: Sequence[Notice] = (),
    ) -> None:
        self.roles = roles
        self.rows = rows
        self.profile = survey.profile
        self.spec = spec
        self.dropped = dropped
        self.notices = list(notices)
        self._repeats = survey.repeats
        self._designs: dict[tuple[int, bool], Design] = {}
        self._levels: dict[str, list[str]] = {}
        self.sorted_by = self._sorting_date()
        self.split = self._chosen_split()
        self.whole = Subset(self.folds(self.split, self._usable(survey.summaries)))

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
        """Pair a column's name with its sorted levels, if it holds labels."""
        if name in self.profile.levels and name not in self._levels:
            self._levels[name] = sorted_levels(self.profile.levels[name])
        return Key(name, self._levels.get(name))

    def of_rows(self, rows: Rows, dropped: int = 0) -> Training:
        """Learn afresh from some of these rows."""
        roles = self.roles
        if roles.scaled:
            roles, rows = with_scales_learned(roles, rows)
        survey = rows.reduce(_surveyor(roles, splits=self._repeats is not None))
        return Training(roles, rows, survey, self.spec, dropped)

    def _usable(self, summaries: ByPart | None) -> ByPart | None:
        """Restate the first pass's summaries, unless they are of other folds than those now chosen."""
        if summaries and (len(summaries) == 1 or self.split.is_scattered(self.profile.count)):
            return first_pass.restated(summaries, self.design())
        return None

    def _sorting_date(self) -> str | None:
        """Name the watched date column, if every row bears out the order that the first ones suggested."""
        name = self.roles.watched_date
        if name is None:
            return None
        days = self.rows.column(name)
        known = days[~np.isnan(days)]
        # A few dates among gaps, or a few long runs, are in order by chance, and make no windows.
        if len(known) < _LEAST_SHARE_DATED * len(days):
            return None
        if np.count_nonzero(np.diff(known)) < _FEWEST_STEPS_IN_TIME:
            return None
        return name if is_sorted(known) else None

    def _chosen_split(self) -> Split:
        profile = self.profile
        planned = Split.planned(self.spec, self.roles, profile.count, self.sorted_by)
        split = replace(
            planned,
            order=self._with_levels(planned.order),
            group=self._with_levels(planned.group),
            classes=self._with_levels(planned.classes),
        )
        if split.group and split.kind == "column":
            return replace(split, k=len(profile.levels[split.group.name]))
        if self._repeats and not split.ordered and not split.group:
            copies = self._repeats.beyond_chance(profile.count, profile.sample, self.roles.modelled)
            split = replace(split, copies=copies)
        asked = self.spec.validation
        if not asked.split and not asked.order_by:
            # A time split that nobody asked for must not fail for want of rows to start from.
            levels = profile.levels
            width = sum(len(levels[name]) - 1 if name in levels else 1 for name in self.roles.features)
            split = replace(split, first_window=width + 2)
        return split

    def _with_levels(self, key: Key | None) -> Key | None:
        return self.key(key.name) if key else None


def open_rows(scan: Scan, prepare: Callable[[Block], Block], scheduler: str | None, keep: bool) -> Any:
    """Return rows that are read here, or on a cluster if there is a scheduler. Both have a `tally`."""
    if not scheduler:
        return ParsedRows(scan, prepare, keep)
    from regcli.design.training.cluster import ClusterRows

    return ClusterRows(scan, prepare, scheduler)


def read_training(
    table: InputTable, roles: Roles, spec: Spec, specs: list[Spec], need: first_pass.Need, splits: bool
) -> Training:
    """Read and clean the rows, and check that they can be fitted.

    `spec` is all that was asked, and `specs` are the models to be fitted. `splits` says whether any rows
    may be held out.
    """
    degree = max(map(degree_of_terms, specs))
    if degree > 1 and roles.formula_terms is not None:
        raise UsageError(
            "A formula with powers or interactions fixes its own degree. Write it as a plain sum."
        )
    roles = replace(roles, may_be_wide=any(map(takes_wide_tables, specs)))
    check_size(roles, degree, {}, rows=0)

    expected_rows = sum(reader.expected_rows for reader in table.readers)
    parts = first_pass.part_count(roles, spec, degree, need, expected_rows)
    methods = [method_of(model) for model in specs if "method" in model.given]
    check_scaled_target(roles, any(method.target in ("count", "positive") for method in methods))
    cleaner = Cleaner(roles, spec.columns.missing, {method.target: method.name for method in methods})
    scan = table.scan(list(roles.columns.values()))
    rows = open_rows(scan, cleaner, spec.reading.scheduler, keep=parts == 0)
    survey = _first_survey(rows, roles, splits, parts, spec.validation.seed)
    tally = rows.tally
    check_enough_rows(table.name, survey.profile.observations if survey else 0, tally, spec)
    assert survey is not None

    if roles.scaled:
        roles, rows = with_scales_learned(roles, rows)
        survey = rows.reduce(_surveyor(roles, splits))
    frequency = roles.steered_by("frequency")
    if splits and frequency and survey.profile.count < MOST_PIECES:
        rows = in_pieces(rows, frequency)
        survey = rows.reduce(_surveyor(roles, splits))
    _check_profile(table, roles, survey.profile, spec)
    roles = replace(roles, first_levels=first_levels(roles, spec.columns, survey.profile.levels, table.first))
    notices = _reading_notices(table, roles, survey.profile, tally)
    return Training(roles, rows, survey, spec, tally.dropped, notices)


def _surveyor(
    roles: Roles, splits: bool, summarise: Callable[[Block], ByPart] | None = None
) -> Callable[[Block], _Survey]:
    names = list(dict.fromkeys([*(variable.name for variable in roles.variables), *roles.computed_from]))
    categories = [variable.name for variable in roles.variables if variable.levels is not None]
    frequency = roles.steered_by("frequency")
    weights = roles.steered_by("weights")
    checked = (weights, *roles.modelled) if weights else roles.modelled

    def survey(block: Block) -> _Survey:
        return _Survey(
            profile=Profile.of(block, names, categories, frequency, checked),
            repeats=Repeats.of(block, roles.modelled) if splits else None,
            summaries=summarise(block) if summarise else None,
        )

    return survey


def _first_survey(rows: Rows, roles: Roles, splits: bool, parts: int, seed: int) -> _Survey | None:
    """Make the first pass, with summaries of so many parts. There is no survey if there are no rows."""
    survey_of = _surveyor(roles, splits, first_pass.summariser(roles, parts, seed) if parts else None)

    def checked_survey(block: Block) -> _Survey:
        level_counts = {name: len(levels) for name, levels in block.levels.items()}
        check_levels(roles, level_counts, rows=int(block.index[-1]))  # before a huge summary is made
        return survey_of(block)

    survey: _Survey | None = rows.reduce(checked_survey)
    if survey and survey.summaries and len(survey.summaries) < parts:  # few rows may leave a fold empty
        return replace(survey, summaries=None)
    return survey


def _check_profile(table: InputTable, roles: Roles, profile: Profile, spec: Spec) -> None:
    """Make the checks that need every row to have been seen."""
    check_levels(roles, {name: len(levels) for name, levels in profile.levels.items()}, profile.count)
    if "k" in spec.given and spec.validation.k > profile.count:
        raise UsageError(
            f"--k {spec.validation.k} asks for more folds than there are rows ({profile.count}). Lower it."
        )
    undeclared = [column for column in roles.columns.values() if column.name not in roles.declared_labels]
    confirm_labels(table, undeclared, profile.levels)


def _reading_notices(table: InputTable, roles: Roles, profile: Profile, tally: ReadingTally) -> list[Notice]:
    columns = list(roles.columns.values())
    modelled = set(roles.modelled)
    target = roles.target.name
    mean = None if roles.classifies else profile.sums[profile.names.index(target)] / profile.observations
    return [
        *table.notices(tally, columns),
        *suspect_notices(table, [column for column in columns if column.name in modelled], profile, tally),
        *roles.notices,
        *dropped_notices(tally, profile.observations, target, mean),
    ]
