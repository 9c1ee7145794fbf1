"""The opening of every command that fits: from options and data to training rows and candidate Specs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from regcli.core.errors import DataError, UsageError
from regcli.core.registry import METHODS, Method, method_of
from regcli.core.request import Lists, candidates, with_method
from regcli.core.spec import Spec
from regcli.core.text import listed, quoted
from regcli.data.first_pass import Need
from regcli.data.training import Training, read_training
from regcli.design.dates import with_series_date, with_watched_date
from regcli.design.learn import TooManyTermsError
from regcli.design.roles import Roles, assign_roles
from regcli.design.usable import is_free_text
from regcli.files.table import Data, Table
from regcli.stats.metrics import CLASS_METRICS, NUMBER_METRICS

_CLASSIFIERS = ("two classes", "classes")


@dataclass
class Start:
    spec: Spec
    lists: Lists
    data: Data

    def __post_init__(self) -> None:
        spec = self.spec
        self.named: list[str] = self.lists.get("method") or ([spec.method] if spec.method else [])
        self.methods = [method_of(with_method(spec, name)) for name in self.named]
        if self.named:
            candidates(spec, self.lists, self.named)  # a wrong call fails before any input is read
        if "quantile" in spec.given or "pinball" in (spec.metric, *(m.metric for m in self.methods)):
            metric = spec.metric or (None if spec.command == "fit" else "pinball")
            self.spec = spec = replace(spec, metric=metric, judged_quantile=spec.quantile)
        self.table = Table(self.data, spec)
        self.roles = assign_roles(self.table, spec, any(m.target in _CLASSIFIERS for m in self.methods))
        if not self.named and self._target_is_zero_or_one():
            self.roles = assign_roles(self.table, spec, wants_classes=True)
        target, classifies = quoted(self.roles.target.name), self.roles.classifies
        for method in self.methods:
            if not self.suits(method):
                raise self._unsuited(method, target)
        metrics = CLASS_METRICS if classifies else NUMBER_METRICS
        if spec.metric not in (None, *metrics):
            kind = "classes" if classifies else "numbers"
            raise UsageError(
                f"--metric {spec.metric} does not suit {target}, taken as {kind}. Use {', '.join(metrics)}."
            )

    def _target_is_zero_or_one(self) -> bool:
        column = self.roles.columns.get(self.roles.target.name)
        if column is None or column.kind != "number" or self.roles.log_target:
            return False
        return self.table.is_zero_or_one(column)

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
        usual = METHODS["softmax" if self.roles.classifies else "ols"]
        if not self.named and not self.suits(usual):
            raise self._unsuited(usual, "")
        return candidates(self.spec, self.lists, self.named or defaults or [usual.name])

    def read(self, specs: list[Spec], need: Need, splits: bool) -> tuple[Training, list[Spec]]:
        """`splits` says whether any rows may be held out."""
        try:
            training = read_training(self.table, self._with_dates(splits), specs, need, splits)
        except TooManyTermsError:
            if self._leaves_out_free_text(list(self.roles.features)):
                return self.read(specs, need, splits)
            raise
        levels = training.profile.levels
        wordy = [name for name, counts in levels.items() if is_free_text(len(counts), sum(counts.values()))]
        if self._leaves_out_free_text(wordy):
            return self.read(specs, need, splits)
        return training, [for_classes(training, spec) for spec in specs]

    def _with_dates(self, splits: bool) -> Roles:
        spec, roles = self.spec, self.roles
        if spec.se == "hac" and spec.order_by:
            return replace(roles, steering=roles.steering | {"lags": roles.steering["order_by"]})
        steered = spec.order_by or spec.group or spec.fold_column or spec.split not in (None, "time")
        if spec.se == "hac":
            roles = with_series_date(roles, self.table)
        if (splits and not steered and not roles.date_feature) or spec.diagnose:
            roles = with_watched_date(roles, self.table)
        return roles

    def _leaves_out_free_text(self, names: list[str]) -> bool:
        """Judge again, by all their rows, columns that the first rows passed for categories."""
        roles = self.roles
        labels = [c.name for c in roles.columns.values() if c.kind == "label" and c.name in roles.features]
        suspects = [name for name in names if name in labels]
        if self.spec.features or not suspects:
            return False
        self.table.count_labels(suspects)
        self.roles = assign_roles(self.table, self.spec, roles.classifies)
        return self.roles.features.keys() != roles.features.keys()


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
