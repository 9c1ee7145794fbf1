"""Training and held-out error by polynomial degree."""

import math
from dataclasses import replace
from typing import NamedTuple, Unpack

from regcli.analysis.final_fit import fit_finally
from regcli.analysis.results.comparison import Degree, SweepResult
from regcli.analysis.validation.fallback import despite_separation
from regcli.analysis.validation.held_out import (
    cross_validate,
    errors_on,
    negligible,
    scores_of,
    without_rounding,
)
from regcli.analysis.validation.tuning import fold_count, tune
from regcli.commands.job import Job, reproducing, run_command
from regcli.commands.model import Model, Result, model_of
from regcli.commands.score import errors_in
from regcli.commands.test_rows import TestRows
from regcli.core import progress
from regcli.core.errors import DataError, UsageError
from regcli.core.options.registry import Trait, penalty_of
from regcli.core.options.request import command_line, objection
from regcli.core.options.spec import Spec
from regcli.core.plot import Plot
from regcli.core.report import Notice
from regcli.design.training.checks import data_notices
from regcli.fitted.groups import GroupedPredictor
from regcli.fitted.predictor import Predictor
from regcli.keywords import PolySweepKeywords
from regcli.models.estimator import Estimator, on_all_rows
from regcli.models.least_squares.exact import TooFewRowsError, least_squares
from regcli.numerics.arrays import quiet
from regcli.numerics.metrics import as_loss, choose
from regcli.numerics.parallel import total
from regcli.reports.curve_plots import Along, overlaid_fits
from regcli.reports.poly_sweep import degree_plot, sweep_report
from regcli.tables.table import Data, Target

_DEFAULT_DEGREES = 10
_DEFAULT_TERMS, _DEFAULT_TERMS_IF_ITERATED = 300, 100


class _Fitted(NamedTuple):
    estimator: Estimator
    predictor: Predictor
    row: Degree
    notices: list[Notice]


@quiet
def poly_sweep(data: Data, target: Target = None, **options: Unpack[PolySweepKeywords]) -> Result:
    """Fit and validate each degree. The options are those of `regcli poly-sweep`."""
    return run_command("poly-sweep", data, target, options, _sweep)


def _sweep(job: Job) -> Result:
    (spec,) = job.specs()
    if reason := objection(spec, "diagnose"):  # which every method with terms takes
        raise UsageError(reason.replace("--diagnose", "poly-sweep"))
    numeric = sum(variable.levels is None for variable in job.roles.features.values())
    if not numeric:
        raise DataError("There is no numeric feature to raise to a power. Name one with -x.")
    specs = [spec.changed(degree=degree) for degree in _degrees(spec, numeric)]
    training, specs = job.read(specs, "rows", splits=True)
    asked = spec.validation
    notices = [*training.notices, *data_notices(training, shuffles=asked.test is None)]
    test_rows = TestRows.of_file(spec)
    test = test_rows.readers
    estimators = [on_all_rows(training, item) for item in specs]
    if not spec.search.degrees and not spec.search.max_degree and numeric > 1:
        estimators = estimators[:2] + list(filter(_is_worth_trying, estimators[2:]))
    how = f"on {test[0].name}" if test else f"by {training.split.described(fold_count(estimators[-1].data))}"
    metric = asked.metric or ("log_loss" if training.roles.classifies else "mse")
    rows, fits = _try_each(estimators, test, metric)
    best = _judge(fits, metric, asked.rule)
    notices += best.notices
    result = SweepResult(
        method=best.estimator.method.name,
        target=training.roles.target.name,
        n=best.estimator.data.observations,
        split=None if test else training.split.kind,
        metric=metric,
        results=rows,
        best=replace(best.row, command=command_line(reproducing(best.estimator), job.sources)),
        notices=notices,
    )
    report = sweep_report(result, how, lambda: _plots(fits, best, metric, test_rows))

    def refit() -> Model:
        final = fit_finally(best.estimator, forgiving=True, beat_others=len(fits) > 1)
        return model_of(final, notices, job.sources)

    return Result(report, refit)


def _degrees(spec: Spec, numeric: int) -> list[int]:
    fitting = sum(math.comb(numeric + d, d) <= _DEFAULT_TERMS for d in range(1, _DEFAULT_DEGREES + 1))
    return sorted(set(spec.search.degrees)) or list(range(1, (spec.search.max_degree or max(2, fitting)) + 1))


def _is_worth_trying(estimator: Estimator) -> bool:
    """With several features the terms multiply fast, and fits that cannot win are the slowest."""
    data = estimator.data
    most = _DEFAULT_TERMS if estimator.method.has(Trait.CLOSED_FORM) else _DEFAULT_TERMS_IF_ITERATED
    return data.width * max(data.classes - 1, 1) <= min(data.count / 4, most)


def _try_each(
    estimators: list[Estimator], test: Data | None, metric: str
) -> tuple[list[Degree], list[_Fitted]]:
    """A row for each degree, and the fits of those that the rows determine."""
    _ = estimators[-1].data.summary  # the highest degree's summaries serve all the lower ones
    rows, fits = [], []
    for estimator in progress.track(estimators, "Trying degrees"):
        try:
            _check_determined(estimator)
            fit, noticed = despite_separation(
                estimator, lambda e: _evaluate(e, test, metric), in_folds=not test
            )
            fit.notices.extend(noticed)
            fits.append(fit)
            rows.append(fit.row)
        except TooFewRowsError:
            rows.append(Degree(degree=estimator.parameters.degree or 1, terms=estimator.data.width))
    if not fits:
        raise DataError(
            f"The rows cannot determine degree {rows[0].degree}. Try lower --degrees, or --method ridge."
        )
    return rows, fits


def _check_determined(estimator: Estimator) -> None:
    """A degree that adds no direction to the one below is just that one again."""
    degree, data = estimator.parameters.degree or 1, estimator.data
    if degree > 1 and not penalty_of(estimator.spec) and estimator.spec.solving.solver != "svd":
        is_highest = [sum(factor.power for factor in factors) == degree for factors in data.design.products]
        if not least_squares(data).factorised.kept[is_highest].any():
            raise TooFewRowsError


def _evaluate(estimator: Estimator, test: Data | None, metric: str) -> _Fitted:
    data, spec, tuned, notices = estimator.data, estimator.spec, tune(estimator).estimator, list[Notice]()
    predictor = Predictor(data.design, tuned.solve())
    if test is None:
        held_out = cross_validate(estimator)
    else:
        groups, _, notices = errors_in(
            GroupedPredictor.of_one(predictor, spec.validation.judged_quantile), test, spec
        )
        held_out = [total(groups.values())]
    tested, std_error = scores_of(held_out, metric)
    tested = without_rounding(tested | {"std_error": std_error}, data.design)
    trained = without_rounding(errors_on(data, predictor.solution, spec).metrics(), data.design)
    row = Degree(
        degree=spec.parameters.degree or 1,
        terms=data.width,
        params=tuned.params(tuned.spec),
        std_error=tested["std_error"],
    )
    for name in (metric, "accuracy" if data.classes else "mse"):
        row.errors |= {f"train_{name}": trained[name], f"test_{name}": tested[name]}
    return _Fitted(tuned, predictor, row, notices)


def _judge(fits: list[_Fitted], metric: str, rule: str) -> _Fitted:
    """Give each degree its verdict, and return the best."""
    losses = [as_loss(fit.row.errors[f"test_{metric}"], metric) for fit in fits]
    errors, slack = [fit.row.std_error or 0.0 for fit in fits], negligible(fits[0].estimator.data, metric)
    winner = choose(losses, errors, rule, slack)
    allowed = losses[winner] + max(slack, errors[winner])
    for position, (fit, loss) in enumerate(zip(fits, losses, strict=True)):
        side = "underfit" if position < winner else "overfit"
        fit.row.verdict = "best" if position == winner else "close" if loss <= allowed else side
    return fits[winner]


def _plots(fits: list[_Fitted], best: _Fitted, metric: str, test: TestRows) -> list[Plot]:
    found, data = [degree_plot([fit.row for fit in fits], metric)], best.estimator.data
    if along := Along.of(data.design):
        shown = {f"degree {fit.row.degree}": fit.predictor for fit in (fits[0], best, fits[-1])}
        title = "The lowest, best and highest degrees"
        found.append(overlaid_fits(along, data.sample(), shown, title, test.to_draw(data.design)))
    return found
