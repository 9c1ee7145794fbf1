"""The opening of every command that fits: from options and data to training rows and candidate Specs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from regcli.core.errors import DataError, RegcliError, UsageError
from regcli.core.options import registry
from regcli.core.options.registry import METHODS, Method, Trait, method_of
from regcli.core.options.request import Lists, candidates, names_its_columns, parse_request, with_method
from regcli.core.options.spec import VALIDATION_OPTIONS, Spec, flag_of
from regcli.core.text import listed, match_names, quoted
from regcli.design.conflicts import check_roles
from regcli.design.dates import with_series_date, with_watched_date
from regcli.design.learn import TooManyTermsError
from regcli.design.roles import Roles, assign_roles
from regcli.design.target import Wish
from regcli.design.training.first_pass import Need
from regcli.design.training.training import Training, read_training
from regcli.models.estimator import Estimator
from regcli.numerics.metrics import CLASS_METRICS, NUMBER_METRICS
from regcli.tables.columns import DoubtError
from regcli.tables.foreign import as_arguments
from regcli.tables.table import Data, InputTable, Target, paths_of


def run_job[T](spec: Spec, lists: Lists, data: Data, work: Callable[[Job], T]) -> T:
    """Do a command's work, again from the start if reading shows that the first rows were misleading."""
    if named := _named(spec, lists):
        candidates(spec, lists, named)  # a wrong call fails before any input is read
    table = InputTable(data, spec.reading, among_others=spec.validation.test is not None)
    return table.settled(lambda: work(Job(spec, lists, table, paths_of(data))))


def run_command[T](
    command: str, data: Data, target: Target, options: Mapping[str, Any], work: Callable[[Job], T]
) -> T:
    """The same, from the arguments of the Python API."""
    data, options = as_arguments(data, target, options)
    return run_job(*parse_request(command, options), data, work)


def _named(spec: Spec, lists: Lists) -> list[str]:
    implied = registry.FOR_CURVES.name if spec.parameters.curve else None
    return lists.get("method") or list(filter(None, [spec.method or implied]))


def _wish(spec: Spec, methods: Sequence[Method]) -> Wish:
    classifiers = [method for method in methods if method.classifies]
    if spec.columns.classes or not all(method.has(Trait.PROPORTIONS) for method in classifiers):
        return "classes"
    if classifiers:
        return "binomial"
    takes_any = all(method.has(Trait.ADDITIVE) for method in methods)
    return "any" if takes_any and not spec.columns.exposure else "number"


def _check_smoothing(spec: Spec) -> None:
    if spec.command in ("select", "poly-sweep"):
        raise UsageError(f"{spec.command} does not take s(). Use ns(), or fit --method gam.")
    if name := min(spec.given & {"penalty", "solver", "scheduler"}, default=None):
        raise UsageError(f"{flag_of(name)} does not apply to a formula with s(). Use ns() in its place.")


def _check_bars(spec: Spec, roles: Roles) -> None:
    what = "absorbed effects" if roles.effects else "instruments"
    if spec.command != "fit":
        raise UsageError(
            f"{spec.command} does not take {what}. Use fit, with --test-size for a held-out error."
        )
    if roles.has_smooths:
        raise UsageError(f"s() does not go with {what}. Use ns() in its place.")
    if name := min(spec.given & {"penalty", "solver", "scheduler", "diagnose", "degree"}, default=None):
        raise UsageError(f"{flag_of(name)} does not apply to a formula with {what}. Drop it.")


class Job:
    def __init__(self, spec: Spec, lists: Lists, table: InputTable, sources: list[str]) -> None:
        self.lists, self.table, self.sources, self.named = lists, table, sources, _named(spec, lists)
        methods, metric = [method_of(with_method(spec, name)) for name in self.named], spec.validation.metric
        if "quantile" in spec.given or "pinball" in (metric, *(method.metric for method in methods)):
            metric = metric or (None if spec.command == "fit" else "pinball")
            spec = spec.changed(metric=metric, judged_quantile=spec.parameters.quantile)
        self.spec, self.roles = spec, assign_roles(table, spec, _wish(spec, methods))
        check_roles(self.roles, spec)
        for method in methods:
            if error := self._objection(method):
                raise error
        if self.roles.has_bars:
            _check_bars(spec, self.roles)
        if self.roles.has_smooths:
            _check_smoothing(spec)
        metrics = CLASS_METRICS if self.roles.classifies else NUMBER_METRICS
        if metric not in (None, *metrics):
            target = quoted(self.roles.target.name)
            raise self._wrong_call(f"--metric {metric} does not suit {target}. Use {', '.join(metrics)}.")

    def _wrong_call(self, message: str) -> UsageError:
        why = " The target is all 0 and 1, and so is taken as classes; --method ols fits a line."
        return UsageError(message + why if self.roles.target_kind == "zero or one" else message)

    def suits(self, method: Method) -> bool:
        return self._mismatch(method) is None

    def _mismatch(self, method: Method) -> tuple[type[RegcliError], str] | None:
        """Why a method cannot take this kind of target, where the rows are."""
        roles, asked, target = self.roles, self.spec.columns, quoted(self.roles.target.name)
        is_summarised = method.has(Trait.LEAST_SQUARES) or (
            method.has(Trait.BASELINE) and not roles.classifies
        )
        if self.spec.reading.scheduler and not is_summarised:
            return UsageError, "--scheduler applies to least squares, with a numeric target."
        if roles.log_target and not asked.log_target and "log_target" not in method.options:
            return UsageError, f"{method.name} needs the target itself on the formula's left."
        if roles.offsets and not (
            "exposure" in method.options if asked.exposure else method.has(Trait.OFFSETS)
        ):
            return UsageError, f"{method.name} has no linear predictor to add {roles.offsets[-1].name} to."
        if roles.effects and not method.has(Trait.ABSORBS):
            return UsageError, f"{method.name} cannot absorb effects."
        if roles.instruments and not (method.has(Trait.ABSORBS) and method.has(Trait.LEAST_SQUARES)):
            return UsageError, f"{method.name} takes no instruments."
        if roles.has_smooths and not method.has(Trait.SMOOTHS) and not method.has(Trait.BASELINE):
            return UsageError, f"{method.name} cannot choose the stiffness of s(), though it takes ns()."
        if roles.formula_terms is not None and method.has(Trait.ADDITIVE):
            return UsageError, f"{method.name} makes its own terms, so it takes a plain sum of columns."
        if roles.target_kind == "proportion":
            return (
                None
                if method.has(Trait.PROPORTIONS)
                else (UsageError, f"{method.name} takes no proportions.")
            )
        if method.target == "any" or method.classifies == roles.classifies:
            return None
        if roles.classifies:
            return DataError, f"{target} holds labels, and {method.name} needs numbers."
        return UsageError, f"{method.name} needs classes, and {target} is a computed number."

    def _objection(self, method: Method) -> RegcliError | None:
        if (mismatch := self._mismatch(method)) is None:
            return None
        kind, cause = mismatch
        takers = [
            name
            for name, other in METHODS.items()
            if self.suits(other) and not other.has(Trait.BASELINE) and not other.has(Trait.NONLINEAR)
        ]
        way_out = f"Use --method {listed(takers, 20)}, or" if takers else "Choose"
        return kind(
            f"{cause} {way_out} another -y."
            if kind is DataError or not takers
            else f"{cause} Use --method {listed(takers, 20)}."
        )

    @property
    def _usual(self) -> Method:
        if self.roles.target_kind in ("proportion", "zero or one") or (
            self.roles.classifies and self.roles.offsets
        ):
            return registry.FOR_TWO_CLASSES
        if self.roles.classifies:
            return registry.FOR_CLASSES
        return registry.FOR_RATES if self.spec.columns.exposure else registry.FOR_NUMBERS

    def contenders(self) -> list[str]:
        """Every method that suits, with one of the classifiers that `for_classes` chooses between."""
        return [
            name
            for name, method in METHODS.items()
            if self.suits(method) and not method.has(Trait.ON_REQUEST)
            if method is self._usual or method not in (registry.FOR_TWO_CLASSES, registry.FOR_CLASSES)
        ]

    def specs(self, defaults: Sequence[str] = ()) -> list[Spec]:
        """One for each candidate. With no method named, `defaults`, or else the usual one for the target."""
        if not self.named and (error := self._objection(self._usual)):
            raise error
        try:
            return candidates(self.spec, self.lists, self.named or defaults or [self._usual.name])
        except UsageError as error:
            raise self._wrong_call(str(error)) from None

    def read(self, specs: list[Spec], need: Need, splits: bool) -> tuple[Training, list[Spec]]:
        """`splits` says whether any rows may be held out."""
        try:
            training = read_training(self.table, self._with_dates(splits), self.spec, specs, need, splits)
        except TooManyTermsError as error:  # some column may turn out to be free text
            labels = [column.name for column in self.roles.columns.values() if column.kind == "label"]
            raise DoubtError(str(error), labels) from None
        return training, [for_classes(training, spec) for spec in specs]

    def _with_dates(self, splits: bool) -> Roles:
        roles, asked, is_serial = self.roles, self.spec.validation, self.spec.inference.se == "hac"
        if is_serial and asked.order_by:
            return replace(roles, series=roles.steered_by("order_by"))
        if is_serial:
            columns = self.spec.columns
            return with_series_date(
                roles, self.table, match_names((*columns.exclude, *columns.categorical), self.table.names)
            )
        is_steered = asked.order_by or asked.group or asked.fold_column or asked.split not in (None, "time")
        if (splits and not is_steered and not roles.date_feature) or self.spec.inference.diagnose:
            return with_watched_date(roles, self.table)
        return roles


def for_classes(training: Training, spec: Spec) -> Spec:
    """Settle what has to wait until the classes are known."""
    name, method = quoted(training.roles.target.name), method_of(spec)
    classes = training.profile.levels.get(training.roles.target.name)
    if classes is None:
        return spec
    if len(classes) < 2:
        raise DataError(
            f"{name} has one class, {quoted(next(iter(classes)))}, so there is nothing to tell apart."
        )
    if "method" not in spec.given and method is registry.FOR_CLASSES and len(classes) == 2:
        return spec.changed(method=registry.FOR_TWO_CLASSES.name)
    if method.target == "two classes" and len(classes) > 2:
        raise DataError(
            f"{method.name} needs two classes, and {name} has {len(classes)}: {listed(sorted(classes), 5)}. "
            "Use --method softmax, or ordinal if they have an order."
        )
    return spec


def need_of(specs: Sequence[Spec], folds: bool) -> Need:
    """What the first pass should prepare. With `folds`, the rows will be split even if nothing is tuned."""
    estimators = [(method_of(spec).estimator(), spec) for spec in specs]
    if not all(estimator.works_from_summary(spec) for estimator, spec in estimators):
        return "rows"
    if not folds and not any(estimator.tunable(spec) for estimator, spec in estimators):
        return "summary"
    return (
        "rows" if specs[0].columns.log_target or specs[0].validation.metric_needs_rows else "fold summaries"
    )


def reproducing(estimator: Estimator) -> Spec:
    """The Spec with which `fit` makes this model from the same rows."""
    spec, asked, roles = estimator.spec, estimator.spec.columns, estimator.data.training.roles
    steering = (
        roles.steering[option] for option in ("fold_column", "group", "order_by") if option in roles.steering
    )
    unused = [name for variable in steering for name in variable.columns if name not in roles.modelled]
    if roles.curve and not names_its_columns(spec):
        spec = spec.changed(features=tuple(roles.features))
    # A method that takes any target would read numbered classes as numbers.
    if roles.classifies and estimator.method.target == "any":
        if roles.target.expression:
            spec = spec.changed(classes=estimator.data.design.classes)
        elif roles.columns[roles.target.name].kind == "code":
            spec = spec.changed(categorical=(*asked.categorical, roles.target.name))
    return spec.without(*VALIDATION_OPTIONS).changed(
        target=None if names_its_columns(spec) else roles.target.name,
        exclude=asked.exclude if asked.features else (*asked.exclude, *unused),
    )
