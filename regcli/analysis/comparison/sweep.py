"""Training and held-out error by polynomial degree, and the degree that is best."""

import math
from dataclasses import dataclass, replace

from regcli.analysis.comparison.attempts import Success, attempt_each
from regcli.analysis.final_fit import FinalFit, fit_finally
from regcli.analysis.job import Job
from regcli.analysis.results.comparison import Degree, SweepResult, unknown_errors
from regcli.analysis.validation.fallback import despite_separation
from regcli.analysis.validation.held_out import (
    cross_validate,
    errors_on,
    negligible,
    reported_scores,
    without_rounding,
)
from regcli.analysis.validation.testing_rows import TestRows
from regcli.analysis.validation.tuning import fold_count, tune
from regcli.core.errors import DataError, UsageError
from regcli.core.options.registry import Trait, penalty_of
from regcli.core.options.request import objection
from regcli.core.options.spec import Spec
from regcli.core.report import Notice
from regcli.design.training.checks import data_notices
from regcli.fitted.groups import GroupedPredictor
from regcli.fitted.predictor import Predictor
from regcli.models.estimator import Estimator, on_all_rows
from regcli.models.least_squares.exact import TooFewRowsError, least_squares
from regcli.numerics.metrics import as_loss, choose
from regcli.numerics.parallel import total

# These limit the degrees that are tried when the user names none.
_HIGHEST_DEGREE = 10
_MOST_TERMS = 300
_MOST_TERMS_IF_ITERATED = 100


@dataclass(frozen=True)
class DegreeFit:
    estimator: Estimator
    predictor: Predictor
    row: Degree
    notices: list[Notice]


@dataclass(frozen=True)
class Sweep:
    result: SweepResult
    fits: list[DegreeFit]
    """The fits of the degrees that the rows determine, lowest first."""
    best: DegreeFit
    test: TestRows
    tested_how: str

    def refit(self) -> FinalFit:
        return fit_finally(self.best.estimator, forgiving=True, beat_others=len(self.fits) > 1)


def compare_degrees(job: Job) -> Sweep:
    """Fit each degree, measure it on held-out rows, and judge it against the best."""
    (spec,) = job.specs()
    _check_has_terms(spec)
    numeric_features = sum(1 for variable in job.roles.features.values() if variable.levels is None)
    if not numeric_features:
        raise DataError("There is no numeric feature to raise to a power. Name one with -x.")

    specs = [spec.changed(degree=degree) for degree in _degrees(spec, numeric_features)]
    training, specs = job.read(specs, "rows", splits=True)
    notices = [*training.notices, *data_notices(training, shuffles=spec.validation.test is None)]
    test = TestRows.of_file(spec)
    estimators = [on_all_rows(training, candidate) for candidate in specs]
    if not spec.search.degrees and not spec.search.max_degree and numeric_features > 1:
        estimators = [*estimators[:2], *filter(_is_worth_trying, estimators[2:])]
    if test.readers:
        tested_how = f"on {test.readers[0].name}"
    else:
        tested_how = f"by {training.split.described(fold_count(estimators[-1].data))}"

    metric = spec.validation.metric or ("log_loss" if training.roles.classifies else "mse")
    fits, undetermined = _fit_each(estimators, test, metric)
    fits, best = _with_verdicts(fits, metric, spec.validation.rule)
    result = SweepResult(
        method=best.estimator.method.name,
        target=training.roles.target.name,
        n=best.estimator.data.observations,
        split=None if test.readers else training.split.kind,
        metric=metric,
        results=sorted([*(fit.row for fit in fits), *undetermined], key=lambda row: row.degree),
        best=replace(best.row, command=job.command_for(best.estimator)),
        notices=[*notices, *best.notices],
    )
    return Sweep(result, fits, best, test, tested_how)


def _check_has_terms(spec: Spec) -> None:
    # The methods that have terms are those that take --diagnose.
    reason = objection(spec, "diagnose")
    if reason:
        raise UsageError(reason.replace("--diagnose", "poly-sweep"))


def _degrees(spec: Spec, numeric_features: int) -> list[int]:
    if spec.search.degrees:
        return sorted(set(spec.search.degrees))
    affordable = [
        degree
        for degree in range(1, _HIGHEST_DEGREE + 1)
        if math.comb(numeric_features + degree, degree) <= _MOST_TERMS
    ]
    highest = spec.search.max_degree or max([2, *affordable])
    return list(range(1, highest + 1))


def _is_worth_trying(estimator: Estimator) -> bool:
    """With several features the terms multiply fast, and fits that cannot win are the slowest."""
    data = estimator.data
    coefficients = data.width * max(data.classes - 1, 1)
    most = _MOST_TERMS if estimator.method.has(Trait.CLOSED_FORM) else _MOST_TERMS_IF_ITERATED
    return coefficients <= min(data.count / 4, most)


def _fit_each(
    estimators: list[Estimator], test: TestRows, metric: str
) -> tuple[list[DegreeFit], list[Degree]]:
    """Return the fits of the degrees that the rows determine, and a bare row for each of the others."""

    def fit(estimator: Estimator) -> DegreeFit:
        _check_determined(estimator)
        fitted, notices = despite_separation(
            estimator, lambda tried: _evaluate(tried, test, metric), in_folds=not test.readers
        )
        return replace(fitted, notices=[*fitted.notices, *notices])

    _ = estimators[-1].data.summary  # the highest degree's summaries serve all the lower ones
    fits = []
    undetermined = []
    for attempt in attempt_each(estimators, fit, tolerated=(TooFewRowsError,), task="Trying degrees"):
        if isinstance(attempt, Success):
            fits.append(attempt.result)
        else:
            estimator = attempt.candidate
            undetermined.append(Degree(degree=estimator.parameters.degree or 1, terms=estimator.data.width))
    if not fits:
        lowest = undetermined[0].degree
        raise DataError(f"The rows cannot determine degree {lowest}. Try lower --degrees, or --method ridge.")
    return fits, undetermined


def _check_determined(estimator: Estimator) -> None:
    """Refuse a degree that adds no direction to the one below, since it is just that one again."""
    degree = estimator.parameters.degree or 1
    if degree == 1 or penalty_of(estimator.spec) or estimator.spec.solving.solver == "svd":
        return
    data = estimator.data
    is_highest = [sum(factor.power for factor in factors) == degree for factors in data.design.products]
    if not least_squares(data).factorised.kept[is_highest].any():
        raise TooFewRowsError


def _evaluate(estimator: Estimator, test: TestRows, metric: str) -> DegreeFit:
    data = estimator.data
    spec = estimator.spec
    tuned = tune(estimator).estimator
    predictor = Predictor(data.design, tuned.solve())
    notices: list[Notice] = []
    if test.readers:
        by_group, notices = test.errors(GroupedPredictor.of_one(predictor, spec.validation.judged_quantile))
        held_out = [total(by_group.values())]
    else:
        held_out = cross_validate(estimator)
    test_metrics, std_error = reported_scores(held_out, metric, data.design)
    train_metrics = without_rounding(errors_on(data, predictor.solution, spec).metrics(), data.design)
    errors = unknown_errors()
    for name in (metric, "accuracy" if data.classes else "mse"):
        errors[f"train_{name}"] = train_metrics[name]
        errors[f"test_{name}"] = test_metrics[name]
    row = Degree(
        degree=spec.parameters.degree or 1,
        terms=data.width,
        errors=errors,
        params=tuned.params(tuned.spec),
        std_error=std_error,
    )
    return DegreeFit(tuned, predictor, row, notices)


def _with_verdicts(fits: list[DegreeFit], metric: str, rule: str) -> tuple[list[DegreeFit], DegreeFit]:
    """Return the fits, each with its verdict, and the best of them."""
    losses = [as_loss(fit.row.errors[f"test_{metric}"], metric) for fit in fits]
    std_errors = [fit.row.std_error or 0.0 for fit in fits]
    rounding = negligible(fits[0].estimator.data, metric)
    winner = choose(losses, std_errors, rule, rounding)
    highest_close_loss = losses[winner] + max(rounding, std_errors[winner])
    judged = []
    for position, fit in enumerate(fits):
        if position == winner:
            verdict = "best"
        elif losses[position] <= highest_close_loss:
            verdict = "close"
        elif position < winner:
            verdict = "underfit"
        else:
            verdict = "overfit"
        judged.append(replace(fit, row=replace(fit.row, verdict=verdict)))
    return judged, judged[winner]
