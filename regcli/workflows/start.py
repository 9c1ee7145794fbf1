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
from regcli.design.roles import assign_roles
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
        self.table = Table(self.data, spec)
        self.roles = assign_roles(
            self.table, spec, any(method.target in _CLASSIFIERS for method in self.methods)
        )
        target, classifies = quoted(self.roles.target.name), self.roles.classifies
        for method in self.methods:
            if not self.suits(method):
                raise self._unsuited(method, target)
        metrics = CLASS_METRICS if classifies else NUMBER_METRICS
        if spec.metric not in (None, *metrics):
            raise UsageError(f"--metric {spec.metric} does not suit {target}. Use {', '.join(metrics)}.")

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

    def read(self, specs: list[Spec], need: Need) -> tuple[Training, list[Spec]]:
        training = read_training(self.table, self.roles, specs, need)
        return training, [for_classes(training, spec) for spec in specs]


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
    return "rows" if specs[0].log_target or specs[0].metric == "mae" else "fold summaries"
