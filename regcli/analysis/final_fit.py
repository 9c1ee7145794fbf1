"""The fit that is reported and saved, as opposed to the many that validation makes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from regcli.analysis.validation.conformal import held_out_residuals
from regcli.analysis.validation.fallback import despite_separation
from regcli.analysis.validation.tuning import Tuning, tune
from regcli.core.errors import DataError
from regcli.core.options.registry import METHODS, Trait, penalty_of
from regcli.core.options.request import fit_settings
from regcli.core.options.spec import Spec
from regcli.core.report import Notice
from regcli.design.training.cleaning import worst_gaps
from regcli.design.training.training import Training
from regcli.fitted.groups import GroupedPredictor
from regcli.fitted.model import FittedModel
from regcli.fitted.predictor import Predictor
from regcli.fitted.result import Convergence, Diagnostics, FitResult, every_metric
from regcli.models.estimator import Estimates, Estimator, on_all_rows
from regcli.models.linear.coefficients import Coefficients
from regcli.numerics.arrays import Array
from regcli.numerics.solvers.iteration import Run


@dataclass(frozen=True)
class FinalFit:
    estimator: Estimator
    predictor: Predictor
    result: FitResult
    run: Run | None = None
    """The course of an iterative solver. It is kept out of the result, since its seconds would not repeat."""


@dataclass(frozen=True)
class TermSearch:
    """How a model's terms were chosen: from all of these, by a search that a fold can repeat."""

    among: Estimator
    choose: Callable[[Estimator], Estimator]


def fit_as_asked(training: Training, spec: Spec) -> FinalFit:
    """Fit all the rows. A method that the user named is never swapped for a penalised one."""
    return fit_finally(on_all_rows(training, spec), forgiving="method" not in spec.given)


def fit_finally(
    asked: Estimator, forgiving: bool, search: TermSearch | None = None, beat_others: bool = False
) -> FinalFit:
    """Tune and fit, with all that a report shows. If `forgiving`, separation is met with a penalty.

    A model that `beat_others` on these rows, or whose terms come from a `search`, gets no tests.
    """
    asked = asked.prepared()
    notices: list[Notice] = []
    if forgiving:
        (tuning, estimates), notices = despite_separation(asked, _tune_and_fit)
    else:
        tuning, estimates = _tune_and_fit(asked)
    estimator = tuning.estimator
    data = estimator.data

    was_chosen = beat_others or search is not None
    notices = [*notices, *_caveats(estimator, estimates, was_chosen)]
    if data.imputed or was_chosen:
        estimates = estimates.without_inference()
    result = replace(
        _result(estimator, estimates, data.observations),
        tuning=tuning.curve,
        notices=[*notices, *estimates.notices],
        diagnostics=_diagnostics(estimator, estimates),
    )
    design = estimates.design or data.design
    predictor = Predictor(design, estimates.solution, lambda: _interval_residuals(estimator, search))
    return FinalFit(estimator, predictor, result, estimates.run)


def fitted_model(final: FinalFit, data_notices: Sequence[Notice]) -> FittedModel:
    """Make the model that is saved. The notices about the data come before the fit's."""
    result = replace(final.result, notices=[*data_notices, *final.result.notices])
    predictor = GroupedPredictor.of_one(final.predictor, result.params.get("quantile"))
    header = final.estimator.data.training.roles.header
    return FittedModel(predictor, result, fit_settings(final.estimator.spec), header)


def fit_groups_together(estimator: Estimator, name: str, levels: Sequence[str]) -> dict[str, FinalFit]:
    """Fit those groups of the rows that the method can fit all at once, and leave out the others."""
    finals = {}
    template = None
    for level, group in estimator.fit_groups(name, levels).items():
        estimates = group.estimates
        if template is None:  # most of a result is the same for every group, and there may be thousands
            template = _result(estimator, estimates, group.observations)
        result = replace(
            template,
            n=group.observations,
            coefficients=estimates.coefficients,
            metrics=every_metric(estimates.metrics),
            notices=[],
        )
        finals[level] = FinalFit(estimator, Predictor(group.design, estimates.solution), result)
    return finals


def _tune_and_fit(estimator: Estimator) -> tuple[Tuning, Estimates]:
    """Tune and fit; and do so again if the columns that were dropped as dependent rule out a shift."""
    tuning = tune(estimator)
    estimates = tuning.estimator.fit()
    if estimates.kept is not None and not estimates.design:
        unshifted = estimator.data.design.unshifted_for(estimates.kept)
        if unshifted:
            return _tune_and_fit(estimator.on(replace(estimator.data, design=unshifted)))
    return tuning, estimates


def _caveats(estimator: Estimator, estimates: Estimates, was_chosen: bool) -> list[Notice]:
    """Say that gaps were filled, and why standard errors that the method gave are withheld."""
    has_tests = estimates.errors.standard_errors is not None
    notices = []
    if estimator.data.imputed:
        message = f"Filled gaps with the mean of {worst_gaps(estimator.data.imputed)}."
        if has_tests:
            message += " Filled values would make standard errors and tests wrong, so there are none."
        notices.append(Notice("imputed", message))
    if was_chosen and has_tests:
        message = (
            "The model has no standard errors or tests, since choosing it from several would flatter them."
        )
        notices.append(Notice("selected", message))
    return notices


def _diagnostics(estimator: Estimator, estimates: Estimates) -> Diagnostics | None:
    if not estimator.spec.inference.diagnose or not isinstance(estimates.solution, Coefficients):
        return None
    from regcli.analysis.diagnostics.findings import diagnostics_of

    return diagnostics_of(estimator.data, estimator.spec, estimates.solution)


def _interval_residuals(estimator: Estimator, search: TermSearch | None) -> Array | None:
    try:
        with np.errstate(all="ignore"):
            if search:
                return held_out_residuals(search.among, search.choose)
            return held_out_residuals(estimator)
    except DataError:  # too few rows to hold any out: the model then has no intervals
        return None


def _result(estimator: Estimator, estimates: Estimates, count: int) -> FitResult:
    spec = estimator.spec
    design = estimates.design or estimator.data.design
    return FitResult(
        method=estimator.method.name,
        solver=estimates.solver,
        target=design.target.name,
        n=count - estimates.left_out,
        n_dropped=estimator.data.training.dropped + estimates.left_out,
        params=estimator.params(spec) | estimates.params,
        coefficients=estimates.coefficients,
        smooths=estimates.smooths,
        absorbed=estimates.absorbed,
        first_stage=estimates.first_stage,
        overidentification=estimates.overidentification,
        metrics=every_metric(estimates.metrics),
        convergence=convergence_of(estimates.run, estimates.optimum) if estimates.run else None,
        features=list(design.variables),
        classes=list(design.classes) or None,
        confusion=None if estimates.confusion is None else estimates.confusion.tolist(),
        objective=_objective(estimator),
        standardized=not spec.parameters.no_standardize,
        weights=design.weights.name if design.weights else None,
        errors=estimates.errors,
        level=spec.inference.level,
    )


def _objective(estimator: Estimator) -> str:
    """Say in words what the fit minimised."""
    method = estimator.method
    penalty = penalty_of(estimator.spec)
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
