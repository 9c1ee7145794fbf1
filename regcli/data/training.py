"""The first pass over the input. For plain linear terms it is often the only one."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from regcli.core.errors import UsageError
from regcli.core.registry import method_of
from regcli.core.report import Notice
from regcli.core.spec import Spec
from regcli.core.text import sorted_levels
from regcli.data import first_pass, refusals
from regcli.data.cleaning import Cleaner, dropped_notices
from regcli.data.rows import ParsedRows, Rows
from regcli.data.subset import Column, Split, Subset
from regcli.design.design import Design
from regcli.design.learn import check_size, learn_design
from regcli.design.profile import Profile
from regcli.design.roles import Roles
from regcli.files.block import Block
from regcli.files.table import Scan, Table, skipped_notices
from regcli.stats.summary import Summary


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


def read_training(table: Table, roles: Roles, specs: list[Spec], need: first_pass.Need) -> Training:
    """`specs` are the models to be fitted. They differ in method and degree, not in their columns."""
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
    profile_of, summarise = _profiler(roles), first_pass.summariser(roles, parts, spec.seed)

    def look(block: Block) -> tuple[Profile, dict[int, Summary] | None]:
        refusals.check_levels(roles, {name: len(levels.names) for name, levels in block.levels.items()})
        return profile_of(block), summarise(block) if parts else None

    seen, summaries = rows.reduce(look) or (None, None)
    profile = refusals.checked_rows(table.name, seen, rows.tally, roles)
    refusals.check_levels(roles, {name: len(levels) for name, levels in profile.levels.items()})
    refusals.check_labels(roles, profile, spec)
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
        raise refusals.too_few(profile.count, rows.tally)
    if summaries:
        first_pass.adopt(training.design(), training.whole, summaries, parts)
    return training
