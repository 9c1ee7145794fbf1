"""Fits for each of several values of an option, compared."""

from collections.abc import Callable
from dataclasses import dataclass

from regcli.analysis.comparison.attempts import Failure, attempt_each
from regcli.analysis.final_fit import FinalFit, convergence_of, fit_as_asked, fitted_model
from regcli.analysis.fit.plan import FitPlan
from regcli.analysis.results.comparison import FitRun, RunsResult
from regcli.core.errors import DataError
from regcli.core.options.registry import is_iterative
from regcli.core.options.spec import Spec, public_name
from regcli.core.report import Notice
from regcli.fitted.result import every_metric
from regcli.models.figures import Params
from regcli.numerics.solvers.iteration import DivergenceError, Run


@dataclass(frozen=True)
class ValueComparison:
    plan: FitPlan
    result: RunsResult
    finals: dict[str, FinalFit]
    """The fits that succeeded, by their labels."""
    descents: dict[str, Run]
    """The course of each iterative solver, converged or not, by its fit's label."""


@dataclass(frozen=True)
class _Outcome:
    row: FitRun
    notices: list[Notice]
    descent: Run | None


def compare_values(plan: FitPlan, label_of: Callable[[Params], str]) -> ValueComparison:
    """Fit each combination of the listed values. `label_of` names one, for notices and plots."""
    attempts = attempt_each(
        plan.specs, lambda spec: fit_as_asked(plan.training, spec), tolerated=(DataError,), task="Fitting"
    )
    rows = []
    notices: list[Notice] = []
    finals = {}
    descents = {}
    for attempt in attempts:
        spec = attempt.candidate
        values = {public_name(name): spec.value(name) for name in plan.varied}
        label = label_of(values)
        if isinstance(attempt, Failure):
            outcome = _of_failure(spec, values, attempt.error)
        else:
            outcome = _of_fit(plan, spec, values, attempt.result)
            finals[label] = attempt.result
        rows.append(outcome.row)
        notices += [Notice(notice.code, f"{label}: {notice.message}") for notice in outcome.notices]
        if outcome.descent is not None:
            descents[label] = outcome.descent
    if not finals:
        raise DataError(f"Every fit failed. With {notices[0].message}")
    result = RunsResult(
        method=next(iter(finals.values())).result.method,
        target=plan.training.design().target.name,
        n=plan.training.profile.observations,
        runs=rows,
        notices=[*plan.notices, *notices],
    )
    return ValueComparison(plan, result, finals, descents)


def _of_failure(spec: Spec, values: Params, error: Exception) -> _Outcome:
    descent = error.run if isinstance(error, DivergenceError) else None
    row = FitRun(
        solver=spec.solving.solver,
        params=values,
        metrics=every_metric({}),
        convergence=convergence_of(descent) if descent else None,
    )
    return _Outcome(row, [Notice("diverged" if descent else "not-fitted", str(error))], descent)


def _of_fit(plan: FitPlan, spec: Spec, values: Params, final: FinalFit) -> _Outcome:
    result = plan.test.measured(fitted_model(final, [])).result
    metrics = result.metrics
    if final.predictor.design.is_rounding(metrics["rmse"]):
        metrics = metrics | dict.fromkeys(("sse", "mse", "rmse", "mae"), 0.0)
    descent = final.run if is_iterative(spec) else None
    row = FitRun(
        solver=result.solver,
        params=values | result.params,
        metrics=metrics,
        test_metrics=result.test_metrics,
        coefficients=result.coefficients,
        convergence=result.convergence if descent else None,
    )
    # The table says which fits did not converge.
    notices = [notice for notice in result.notices if notice.code != "not-converged"]
    return _Outcome(row, notices, descent)
