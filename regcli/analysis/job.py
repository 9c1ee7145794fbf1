"""The opening of every command that fits: from options and data to training rows and candidate Specs."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from regcli.core.errors import DataError, RegcliError, UsageError
from regcli.core.options import registry
from regcli.core.options.registry import METHODS, Method, Trait, method_of
from regcli.core.options.request import Lists, candidates, command_line, with_method
from regcli.core.options.rules import FORMULA_RULES, METHOD_RULES, Case, enforce, first_broken
from regcli.core.options.spec import VALIDATION_OPTIONS, Spec, names_its_columns
from regcli.core.text import listed, match_names, quoted
from regcli.design.conflicts import check_roles
from regcli.design.dates import with_series_date, with_watched_date
from regcli.design.roles import Roles, assign_roles
from regcli.design.size import TooManyTermsError
from regcli.design.target import Wish
from regcli.design.training.first_pass import Need
from regcli.design.training.training import Training, read_training
from regcli.models.estimator import Estimator
from regcli.numerics.metrics import CLASS_METRICS, NUMBER_METRICS
from regcli.tables.columns import DoubtError
from regcli.tables.table import Data, InputTable, paths_of


def run_job[T](spec: Spec, lists: Lists, data: Data, work: Callable[[Job], T]) -> T:
    """Do a command's work, again from the start if reading shows that the first rows were misleading."""
    named = _named_methods(spec, lists)
    if named:
        candidates(spec, lists, named)  # a wrong call fails before any input is read
    table = InputTable(data, spec.reading, among_others=spec.validation.test is not None, may_join=True)
    return table.settled(lambda: work(Job(spec, lists, table, paths_of(data))))


class Job:
    """A request and the table that it is about, with each column given its role and the rules checked."""

    def __init__(self, spec: Spec, lists: Lists, table: InputTable, sources: list[str]) -> None:
        self.lists = lists
        self.table = table
        self.sources = sources
        self.named = _named_methods(spec, lists)
        methods = [method_of(with_method(spec, name)) for name in self.named]
        self.spec = _with_judged_quantile(spec, methods)
        self.roles = assign_roles(table, self.spec, _wished_target(self.spec, methods))

        check_roles(self.roles, self.spec)
        for method in methods:
            self._check_suits(method)
        enforce(FORMULA_RULES, self.case(self.spec))
        self._check_metric()

    def case(self, spec: Spec) -> Case:
        """Gather what the rules need to know about a candidate on this table."""
        roles = self.roles
        return Case(
            spec=spec,
            target=roles.target.name,
            classifies=roles.classifies,
            is_proportion=roles.target_kind == "proportion",
            log_target=roles.log_target,
            offset=roles.offsets[-1].name if roles.offsets else None,
            has_features=bool(roles.features),
            has_effects=bool(roles.effects),
            has_instruments=bool(roles.instruments),
            has_smooths=roles.has_smooths,
            is_plain_sum=roles.formula_terms is None,
        )

    def _mismatch(self, method: Method) -> RegcliError | None:
        return first_broken(METHOD_RULES, self.case(self.spec.changed(method=method.name)))

    def _suitable_methods(self) -> list[Method]:
        return [method for method in METHODS.values() if self._mismatch(method) is None]

    def _check_suits(self, method: Method) -> None:
        """Refuse a method that does not suit the target or the formula, and name those that do."""
        mismatch = self._mismatch(method)
        if mismatch is None:
            return
        others = [
            other.name
            for other in self._suitable_methods()
            if not other.has(Trait.BASELINE) and not other.has(Trait.NONLINEAR)
        ]
        if not others:
            way_out = "Choose another -y."
        elif isinstance(mismatch, DataError):
            way_out = f"Use --method {listed(others, 20)}, or another -y."
        else:
            way_out = f"Use --method {listed(others, 20)}."
        raise type(mismatch)(f"{mismatch} {way_out}")

    def _check_metric(self) -> None:
        metric = self.spec.validation.metric
        suitable = CLASS_METRICS if self.roles.classifies else NUMBER_METRICS
        if metric is not None and metric not in suitable:
            target = quoted(self.roles.target.name)
            raise self._wrong_call(f"--metric {metric} does not suit {target}. Use {', '.join(suitable)}.")

    def _wrong_call(self, message: str) -> UsageError:
        if self.roles.target_kind == "zero or one":
            message += " The target is all 0 and 1, and so is taken as classes; --method ols fits a line."
        return UsageError(message)

    def _usual_method(self) -> Method:
        roles = self.roles
        if roles.target_kind in ("proportion", "zero or one"):
            return registry.FOR_TWO_CLASSES
        if roles.classifies:
            return registry.FOR_TWO_CLASSES if roles.offsets else registry.FOR_CLASSES
        return registry.FOR_RATES if self.spec.columns.exposure else registry.FOR_NUMBERS

    def contenders(self) -> list[str]:
        """Name every method that suits, with only one of the two that `for_classes` chooses between."""
        twins = {registry.FOR_TWO_CLASSES.name, registry.FOR_CLASSES.name}
        left_out = twins - {self._usual_method().name}
        return [
            method.name
            for method in self._suitable_methods()
            if not method.has(Trait.ON_REQUEST) and method.name not in left_out
        ]

    def specs(self, defaults: Sequence[str] = ()) -> list[Spec]:
        """Make a Spec for each candidate: of the named methods, or `defaults`, or else the usual method."""
        usual = self._usual_method()
        if not self.named:
            self._check_suits(usual)
        try:
            return candidates(self.spec, self.lists, self.named or defaults or [usual.name])
        except UsageError as error:
            raise self._wrong_call(str(error)) from None

    def read(self, specs: list[Spec], need: Need, splits: bool) -> tuple[Training, list[Spec]]:
        """Make the first pass over the rows, and settle the Specs. With `splits`, rows may be held out."""
        try:
            training = read_training(self.table, self._with_dates(splits), self.spec, specs, need, splits)
        except TooManyTermsError as error:  # some column may turn out to be free text
            labels = [column.name for column in self.roles.columns.values() if column.kind == "label"]
            raise DoubtError(str(error), labels) from None
        return training, [for_classes(training, spec) for spec in specs]

    def _with_dates(self, splits: bool) -> Roles:
        """Add the column that orders the rows, where the errors, the folds or the diagnostics need one."""
        roles = self.roles
        asked = self.spec.validation
        if self.spec.inference.se == "hac":
            if asked.order_by:
                return replace(roles, series=roles.steered_by("order_by"))
            columns = self.spec.columns
            ruled_out = match_names((*columns.exclude, *columns.categorical), self.table.names)
            return with_series_date(roles, self.table, ruled_out)
        is_steered = asked.order_by or asked.group or asked.fold_column or asked.split not in (None, "time")
        may_split_by_time = splits and not is_steered and not roles.date_feature
        if may_split_by_time or self.spec.inference.diagnose:
            return with_watched_date(roles, self.table)
        return roles

    def command_for(self, estimator: Estimator) -> str:
        """Write the `regcli fit` command that makes this model."""
        return command_line(reproducing(estimator), self.sources)


def _named_methods(spec: Spec, lists: Lists) -> list[str]:
    """Return the methods that the user named. --curve implies its own."""
    if lists.get("method"):
        return lists["method"]
    if spec.method:
        return [spec.method]
    return [registry.FOR_CURVES.name] if spec.parameters.curve else []


def _with_judged_quantile(spec: Spec, methods: Sequence[Method]) -> Spec:
    """Where a quantile is the aim, measure every candidate's pinball loss there, and compare them by it."""
    metric = spec.validation.metric
    judging_metrics = [metric, *(method.metric for method in methods)]
    if "quantile" not in spec.given and "pinball" not in judging_metrics:
        return spec
    if metric is None and spec.command != "fit":
        metric = "pinball"
    return spec.changed(metric=metric, judged_quantile=spec.parameters.quantile)


def _wished_target(spec: Spec, methods: Sequence[Method]) -> Wish:
    """Say how these methods would have the target read, where it can be read in several ways."""
    classifiers = [method for method in methods if method.classifies]
    if spec.columns.classes or not all(method.has(Trait.PROPORTIONS) for method in classifiers):
        return "classes"
    if classifiers:
        return "binomial"
    takes_any = all(method.has(Trait.ADDITIVE) for method in methods)
    return "any" if takes_any and not spec.columns.exposure else "number"


def for_classes(training: Training, spec: Spec) -> Spec:
    """Check the number of classes, and choose the usual classifier by it if none was named."""
    classes = training.profile.levels.get(training.roles.target.name)
    if classes is None:
        return spec
    target = quoted(training.roles.target.name)
    method = method_of(spec)
    if len(classes) < 2:
        only_class = quoted(next(iter(classes)))
        raise DataError(f"{target} has one class, {only_class}, so there is nothing to tell apart.")
    if "method" not in spec.given and method is registry.FOR_CLASSES and len(classes) == 2:
        return spec.changed(method=registry.FOR_TWO_CLASSES.name)
    if method.target == "two classes" and len(classes) > 2:
        names = listed(sorted(classes), 5)
        raise DataError(
            f"{method.name} needs two classes, and {target} has {len(classes)}: {names}. "
            "Use --method softmax, or ordinal if they have an order."
        )
    return spec


def works_from_summary(spec: Spec) -> bool:
    return bool(method_of(spec).estimator().works_from_summary(spec))


def is_tuned(spec: Spec) -> bool:
    return bool(method_of(spec).estimator().tunable(spec))


def need_of(specs: Sequence[Spec], folds: bool) -> Need:
    """Say what the first pass should prepare. With `folds`, the rows are split even if nothing is tuned."""
    if not all(map(works_from_summary, specs)):
        return "rows"
    if not folds and not any(map(is_tuned, specs)):
        return "summary"
    if specs[0].columns.log_target or specs[0].validation.metric_needs_rows:
        return "rows"
    return "fold summaries"


def reproducing(estimator: Estimator) -> Spec:
    """Return the Spec with which `fit` makes this model from the same rows."""
    spec = estimator.spec
    asked = spec.columns
    roles = estimator.data.training.roles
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
        exclude=asked.exclude if asked.features else (*asked.exclude, *_only_for_folds(roles)),
    )


def _only_for_folds(roles: Roles) -> list[str]:
    """Name the columns that only made the folds, which a plain `fit` would take for features."""
    names: list[str] = []
    for option in ("fold_column", "group", "order_by"):
        if option in roles.steering:
            names += roles.steering[option].columns
    return [name for name in names if name not in roles.modelled]
