"""The fit that is reported and saved, as opposed to the many that validation makes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from regcli.analysis.validation.conformal import held_out_residuals
from regcli.analysis.validation.fallback import despite_separation
from regcli.analysis.validation.tuning import Tuning, tune
from regcli.core.errors import DataError
from regcli.core.options.registry import METHODS, Trait, penalty_of
from regcli.core.options.spec import Spec
from regcli.core.report import Notice
from regcli.design.training.cleaning import worst_gaps
from regcli.design.training.training import Training
from regcli.fitted.predictor import Predictor
from regcli.fitted.result import Convergence, FitResult, every_metric
from regcli.models.estimator import Estimates, Estimator, on_all_rows
from regcli.models.linear.coefficients import Coefficients
from regcli.numerics.arrays import Array
from regcli.numerics.solvers.iteration import Run


@dataclass
class FinalFit:
    estimator: Estimator
    predictor: Predictor
    result: FitResult
    run: Run | None = None
    """Kept out of the result, since its seconds would not repeat."""


class TermSearch(NamedTuple):
    """How a model's terms were chosen: from all of these, by a search that a fold can repeat."""

    among: Estimator
    choose: Callable[[Estimator], Estimator]


def fit_as_asked(training: Training, spec: Spec) -> FinalFit:
    """A method that the user named is never swapped for a penalised one."""
    return fit_finally(on_all_rows(training, spec), forgiving="method" not in spec.given)


def fit_finally(
    asked: Estimator, forgiving: bool, search: TermSearch | None = None, beat_others: bool = False
) -> FinalFit:
    """If `forgiving`, separation is met with a penalty rather than an error.

    A model that `beat_others` on these rows, or whose terms come from a `search`, gets no tests.
    """
    was_chosen = beat_others or search is not None
    asked = asked.prepared()
    (tuning, found), notices = despite_separation(asked, _explain) if forgiving else (_explain(asked), [])
    estimator = tuning.estimator
    data, spec, design = estimator.data, estimator.spec, found.design or estimator.data.design
    was_tested = found.errors.standard_errors is not None
    if data.imputed:
        cause = (
            " Filled values would make standard errors and tests wrong, so there are none."
            if was_tested
            else ""
        )
        notices.append(Notice("imputed", f"Filled gaps with the mean of {worst_gaps(data.imputed)}.{cause}"))
    if was_chosen and was_tested:
        message = (
            "The model has no standard errors or tests, since choosing it from several would flatter them."
        )
        notices.append(Notice("selected", message))
    if data.imputed or was_chosen:
        found = found.without_inference()
    solution, result = found.solution, _result(estimator, found, data.observations)
    result.tuning, result.notices = tuning.curve, [*notices, *found.notices]
    if spec.inference.diagnose and isinstance(solution, Coefficients):
        from regcli.analysis.diagnostics.findings import with_findings

        result.diagnostics = with_findings(data, spec, solution)

    def calibrate() -> Array | None:
        try:
            with np.errstate(all="ignore"):
                return held_out_residuals(*search) if search else held_out_residuals(estimator)
        except DataError:  # too few rows to hold any out: the model then has no intervals
            return None

    return FinalFit(estimator, Predictor(design, solution, calibrate), result, found.run)


def fit_groups_together(estimator: Estimator, name: str, levels: Sequence[str]) -> dict[str, FinalFit]:
    """Those of the groups that the method can fit so."""
    finals, shared = {}, None
    for level, (design, count, found) in estimator.fit_groups(name, levels).items():
        shared = shared or _result(estimator, found, count)
        metrics = every_metric(found.metrics)
        result = replace(shared, n=count, coefficients=found.coefficients, metrics=metrics, notices=[])
        finals[level] = FinalFit(estimator, Predictor(design, found.solution), result)
    return finals


def _result(estimator: Estimator, found: Estimates, count: int) -> FitResult:
    spec, design = estimator.spec, found.design or estimator.data.design
    return FitResult(
        method=estimator.method.name,
        solver=found.solver,
        target=design.target.name,
        n=count - found.left_out,
        n_dropped=estimator.data.training.dropped + found.left_out,
        params=estimator.params(spec) | found.params,
        coefficients=found.coefficients,
        smooths=found.smooths,
        absorbed=found.absorbed,
        first_stage=found.first_stage,
        overidentification=found.overidentification,
        metrics=every_metric(found.metrics),
        convergence=convergence_of(found.run, found.optimum) if found.run else None,
        features=list(design.variables),
        classes=list(design.classes) or None,
        confusion=None if found.confusion is None else found.confusion.tolist(),
        objective=_objective(estimator),
        standardized=not spec.parameters.no_standardize,
        weights=design.weights.name if design.weights else None,
        errors=found.errors,
        level=spec.inference.level,
    )


def _explain(estimator: Estimator) -> tuple[Tuning, Estimates]:
    tuning = tune(estimator)
    found, design = tuning.estimator.fit(), estimator.data.design
    if found.kept is not None and not found.design and (unshifted := design.unshifted_for(found.kept)):
        return _explain(estimator.on(replace(estimator.data, design=unshifted)))
    return tuning, found


def _objective(estimator: Estimator) -> str:
    method, penalty = estimator.method, penalty_of(estimator.spec)
    if estimator.parameters.penalty == "firth":
        return f"{method.objective} less the log determinant of the information"
    if estimator.data.design.instruments:
        return f"the part of the {method.objective} that the instruments explain (two-stage least squares)"
    if estimator.data.design.is_smoothed and method.has(Trait.SMOOTHS):
        return f"{method.objective}, plus the smooths' roughness at the stiffness that REML chose"
    if method.penalty or not penalty:
        return method.objective
    return f"{METHODS[penalty].objective.replace('SSE', 'D')}, where D is the {method.objective}"


def convergence_of(run: Run, optimum: float = math.nan) -> Convergence:
    steps = run.telling_steps()
    return Convergence(
        converged=bool(run.converged),
        iterations=run.iterations,
        loss=np.array(run.loss)[steps].tolist(),
        loss_iterations=steps.tolist(),
        validation_loss=np.array(run.validation_loss)[steps].tolist() if run.validation_loss else None,
        best_iteration=run.best_iteration,
        final_loss=run.value,
        optimum=optimum,
    )
