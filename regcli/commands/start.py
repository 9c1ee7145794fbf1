"""The opening of every command that fits: from options and data to training rows and candidate Specs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from regcli.core.errors import DataError, UsageError
from regcli.core.text import listed, match_names, quoted
from regcli.data.first_pass import Need
from regcli.data.training import Training, read_training
from regcli.design.dates import with_series_date, with_watched_date
from regcli.design.learn import TooManyTermsError
from regcli.design.roles import Roles, assign_roles
from regcli.options.registry import METHODS, Method, method_of
from regcli.options.request import Lists, candidates, with_method
from regcli.options.spec import Spec
from regcli.reading.columns import DoubtError
from regcli.reading.numbers import parse_numbers
from regcli.reading.table import Data, Table, paths_of
from regcli.stats.metrics import CLASS_METRICS, NUMBER_METRICS

T = TypeVar("T")

_CLASSIFIERS = ("two classes", "classes")


def begin(spec: Spec, lists: Lists, data: Data, work: Callable[["Start"], T]) -> T:
    """Do a command's work, again from the start if reading shows that the first rows were misleading."""
    if named := _named(spec, lists):
        candidates(spec, lists, named)  # a wrong call fails before any input is read
    table = Table(data, spec)
    return table.settled(lambda: work(Start(spec, lists, table, paths_of(data))))


def _named(spec: Spec, lists: Lists) -> list[str]:
    return lists.get("method") or ([spec.method] if spec.method else [])


@dataclass
class Start:
    spec: Spec
    lists: Lists
    table: Table
    sources: list[str]

    def __post_init__(self) -> None:
        spec, self.named = self.spec, _named(self.spec, self.lists)
        self.methods = [method_of(with_method(spec, name)) for name in self.named]
        if "quantile" in spec.given or "pinball" in (spec.metric, *(m.metric for m in self.methods)):
            metric = spec.metric or (None if spec.command == "fit" else "pinball")
            self.spec = spec = replace(spec, metric=metric, judged_quantile=spec.quantile)
        self.roles = assign_roles(self.table, spec, any(m.target in _CLASSIFIERS for m in self.methods))
        self._zero_or_one = not self.named and self._target_is_zero_or_one()
        if self._zero_or_one:
            self.roles = assign_roles(self.table, spec, wants_classes=True)
        target, classifies = quoted(self.roles.target.name), self.roles.classifies
        for method in self.methods:
            if not self.suits(method):
                raise self._unsuited(method, target)
        metrics = CLASS_METRICS if classifies else NUMBER_METRICS
        if spec.metric not in (None, *metrics):
            raise self._wrong_call(
                f"--metric {spec.metric} does not suit {target}. Use {', '.join(metrics)}."
            )

    def _wrong_call(self, message: str) -> UsageError:
        why = " The target is all 0 and 1, and so is taken as classes; --method ols fits a line."
        return UsageError(message + why if self._zero_or_one else message)

    def _target_is_zero_or_one(self) -> bool:
        column = self.roles.columns.get(self.roles.target.name)
        if column is None or column.kind != "number" or self.roles.log_target:
            return False
        first_values = parse_numbers(list(self.table.cells(column.name)), column.decimal)
        if not np.isin(np.nan_to_num(first_values), (0, 1)).all():
            return False
        self.table.survey([column.name])
        values = parse_numbers(list(self.table.cells(column.name)), column.decimal)
        return set(values[~np.isnan(values)].tolist()) == {0, 1}

    def suits(self, method: Method) -> bool:
        """Whether it can take this kind of target, where the rows are."""
        if (
            self.spec.scheduler
            and method.family != "gaussian"
            and (method.name != "mean" or self.roles.classifies)
        ):
            return False
        if self.roles.log_target and not self.spec.log_target and "log_target" not in method.options:
            return False
        return method.target == "any" or (method.target in _CLASSIFIERS) == self.roles.classifies

    def _unsuited(self, method: Method, target: str) -> Exception:
        if self.spec.scheduler:
            linear = [name for name, other in METHODS.items() if other.family == "gaussian"]
            return UsageError(f"--scheduler applies to --method {', '.join(linear)}, with a numeric target.")
        if not self.roles.classifies:
            return UsageError(f"{method.name} needs the target itself on the formula's left.")
        takers = [name for name, other in METHODS.items() if self.suits(other) and name != "mean"]
        return DataError(
            f"{target} holds labels, and {method.name} needs numbers. Use --method {listed(takers)}, "
            "or another -y."
        )

    def specs(self, defaults: Sequence[str] = ()) -> list[Spec]:
        """One for each candidate. With no method named, `defaults`, or else the usual one for the target."""
        usual = METHODS["logistic" if self._zero_or_one else "softmax" if self.roles.classifies else "ols"]
        if not self.named and not self.suits(usual):
            raise self._unsuited(usual, "")
        try:
            return candidates(self.spec, self.lists, self.named or defaults or [usual.name])
        except UsageError as error:
            raise self._wrong_call(str(error)) from None

    def read(self, specs: list[Spec], need: Need, splits: bool) -> tuple[Training, list[Spec]]:
        """`splits` says whether any rows may be held out."""
        try:
            training = read_training(self.table, self._with_dates(splits), specs, need, splits)
        except TooManyTermsError as error:  # some column may turn out to be free text
            labels = [column.name for column in self.roles.columns.values() if column.kind == "label"]
            raise DoubtError(str(error), labels) from None
        return training, [for_classes(training, spec) for spec in specs]

    def _with_dates(self, splits: bool) -> Roles:
        spec, roles = self.spec, self.roles
        steered = spec.order_by or spec.group or spec.fold_column or spec.split not in (None, "time")
        if spec.se == "hac" and spec.order_by:
            return replace(roles, series=roles.steered_by("order_by"))
        if spec.se == "hac":
            return with_series_date(
                roles, self.table, match_names((*spec.exclude, *spec.categorical), self.table.names)
            )
        if (splits and not steered and not roles.date_feature) or spec.diagnose:
            return with_watched_date(roles, self.table)
        return roles


def for_classes(training: Training, spec: Spec) -> Spec:
    """Settle what has to wait until the classes are known."""
    name = training.roles.target.name
    classes = training.profile.levels.get(name)
    if classes is None:
        return spec
    if len(classes) < 2:
        raise DataError(
            f"{quoted(name)} has one class, {quoted(next(iter(classes)))}, so there is nothing to tell apart."
        )
    if "method" not in spec.given and method_of(spec).target in _CLASSIFIERS:
        return replace(spec, method="logistic" if len(classes) == 2 else "softmax")
    if method_of(spec).target == "two classes" and len(classes) > 2:
        raise DataError(
            f"{spec.method} needs two classes, and {quoted(name)} has {len(classes)}: "
            f"{listed(sorted(classes), 5)}. "
            "Use --method softmax."
        )
    return spec


def need_of(specs: Sequence[Spec], folds: bool) -> Need:
    """What the first pass should prepare. With `folds`, the rows will be split even if nothing is tuned."""
    estimators = [(method_of(spec).estimator(), spec) for spec in specs]
    if not all(estimator.works_from_summary(spec) for estimator, spec in estimators):
        return "rows"
    if not folds and not any(estimator.tunable(spec) for estimator, spec in estimators):
        return "summary"
    needs_rows = specs[0].log_target or specs[0].metric == "mae" or specs[0].judged_quantile
    return "rows" if needs_rows else "fold summaries"
