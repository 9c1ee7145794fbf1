"""The fit that is reported and saved, as opposed to the many that validation makes."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from regcli.commands.model import Model
from regcli.commands.result import plain
from regcli.compute.arrays import Array
from regcli.core.errors import DataError
from regcli.core.report import Json, Notice, Plot
from regcli.data.cleaning import worst_gaps
from regcli.data.dataset import Dataset
from regcli.data.training import Training
from regcli.design.design import shiftable
from regcli.estimation.estimator import Fit, estimator_for
from regcli.linear.coefficients import INFERENCE, Coefficients
from regcli.linear.findings import with_findings
from regcli.model.predictor import Predictor
from regcli.model.predictors import Predictors
from regcli.options.registry import METHODS, SOLVERS, is_iterative, method_of, penalty_of
from regcli.options.request import settings
from regcli.options.spec import Spec
from regcli.reports import plots
from regcli.validation.held_out import despite_separation, held_out_residuals
from regcli.validation.tuning import Tuning, params_of, tune

METRICS = (
    "sse mse rmse mae r2 adj_r2 sigma f_statistic f_p_value log_likelihood aic bic deviance dispersion "
    "accuracy log_loss auc"
)
_CURVE_POINTS = 200


@dataclass
class Final:
    data: Dataset
    predictor: Predictor
    fields: Json
    notices: list[Notice]
    seconds: float | None
    """The solver's own, if it iterated. Kept out of the fields, which must repeat exactly."""

    def plots(self) -> list[Plot]:
        spec, solution = self.data.spec, self.predictor.solution
        found = [plots.fit_plot(self.data, self.predictor)]
        if (convergence := plain(self.fields["convergence"])) and convergence["iterations"]:
            epochs = is_iterative(spec) and SOLVERS[spec.solver].stochastic
            found.append(plots.loss_plot(convergence, "epoch" if epochs else "iteration"))
        if spec.diagnose and isinstance(solution, Coefficients):
            found += plots.residual_plots(self.data, solution)
        return found

    def model(
        self, notices: list[Notice], sources: list[str], drawn: Callable[[], list[Plot]] | None = None
    ) -> Model:
        fields = plain(self.fields | {"notices": [*notices, *self.notices]})
        return Model(
            Predictors({None: self.predictor}),
            fields,
            settings(self.data.spec, "fit"),
            drawn or self.plots,
            sources,
        )


@dataclass(frozen=True)
class Search:
    """How a model's features were chosen: from which rows, and by what from any part of them."""

    data: Dataset
    choose: Callable[[Dataset], Dataset]


def fit_finally(data: Dataset, forgiving: bool, search: Search | None = None) -> Final:
    """If `forgiving`, separation is met with a penalty rather than an error."""
    (tuning, fit), notices = despite_separation(data, _explain) if forgiving else (_explain(data), [])
    data, spec, design = tuning.data, tuning.data.spec, tuning.data.design
    tested = bool(fit.errors)
    if data.imputed:
        cause = (
            " Filled values would make standard errors and tests wrong, so there are none." if tested else ""
        )
        notices.append(Notice("imputed", f"Filled gaps with the mean of {worst_gaps(data.imputed)}.{cause}"))
    if search and tested:
        message = "The model has no standard errors or tests, since the search would flatter them."
        notices.append(Notice("selected", message))
    if data.imputed or search:
        _withhold_inference(fit)
    fields = {
        "method": spec.method,
        "solver": fit.solver,
        "target": design.target.name,
        "n": data.observations,
        "n_dropped": data.training.dropped,
        "params": params_of(spec) | fit.params,
        "coefficients": fit.coefficients,
        "metrics": dict.fromkeys(METRICS.split()) | fit.metrics,
        "test_metrics": None,
        "convergence": convergence_of(fit),
        "diagnostics": with_findings(data, fit.solution)
        if spec.diagnose and isinstance(fit.solution, Coefficients)
        else None,
        "features": list(design.variables),
        "classes": design.target.levels,
        "confusion": fit.confusion,
        "objective": _objective(spec),
        "standardized": not spec.no_standardize,
        "weights": design.weights,
        "standard_errors": None,
        **fit.errors,
        "level": spec.level,
        "tuning": tuning.to_json(),
    }

    def calibrate() -> Array | None:
        try:
            with np.errstate(all="ignore"):
                return held_out_residuals(search.data, search.choose) if search else held_out_residuals(data)
        except DataError:  # too few rows to hold any out: the model then has no intervals
            return None

    return Final(
        data,
        Predictor(design, fit.solution, calibrate),
        fields,
        [*notices, *fit.notices],
        fit.run.seconds or None if fit.run else None,
    )


def _withhold_inference(fit: Fit) -> None:
    """Without a sigma, prediction intervals come from held-out errors."""
    if isinstance(fit.solution, Coefficients):
        fit.solution = replace(fit.solution, spread=None, blind=None, freedom=None, sigma=None)
    fit.coefficients = [row | dict.fromkeys(INFERENCE) for row in fit.coefficients]
    fit.metrics |= dict.fromkeys(("f_statistic", "f_p_value"))
    fit.errors = {}
    fit.notices = [notice for notice in fit.notices if notice.code not in ("no-errors", "overdispersed")]


def _explain(data: Dataset) -> tuple[Tuning, Fit]:
    tuning = tune(data)
    fit, design = estimator_for(tuning.data).explain(), tuning.data.design
    if fit.kept is not None and not fit.kept.all():
        # Undoing a shift would give a coefficient to a dropped term that a kept one rests on.
        kept = [term for term, keep in zip(design.terms, fit.kept, strict=True) if keep]
        used = {factor.name for term in kept for factor in term}
        stuck = [
            v.name for v in design.numeric if v.shift and v.name in used - shiftable(kept, design.intercept)
        ]
        if stuck:
            return _explain(
                replace(data, design=design.with_variables({name: {"shift": 0.0} for name in stuck}))
            )
    return tuning, fit


def _objective(spec: Spec) -> str:
    method = method_of(spec)
    if spec.penalty == "firth":
        return f"{method.objective} less the log determinant of the information"
    if method.penalty or not penalty_of(spec):
        return method.objective
    return f"{METHODS[spec.penalty or ''].objective.replace('SSE', 'D')}, where D is the {method.objective}"


def convergence_of(fit: Fit) -> Json | None:
    run = fit.run
    if run is None:
        return None
    steps = np.arange(run.iterations + 1)
    if len(steps) > _CURVE_POINTS:  # the early steps matter most, and the rest must still show
        spaced = (
            np.linspace(0, run.iterations, _CURVE_POINTS // 2),
            np.geomspace(1, run.iterations, _CURVE_POINTS // 2),
        )
        steps = np.unique(np.concatenate(spaced).round().astype(int))
    return {
        "converged": bool(run.converged),
        "iterations": run.iterations,
        "loss": np.array(run.loss)[steps],
        "loss_iterations": steps,
        "validation_loss": np.array(run.validation_loss)[steps] if run.validation_loss else None,
        "best_iteration": run.best_iteration,
        "final_loss": run.value,
        "optimum": fit.optimum,
    }


def fit_as_asked(training: Training, spec: Spec) -> Final:
    """A method that the user named is never swapped for a penalised one."""
    return fit_finally(Dataset.of(training, spec), forgiving="method" not in spec.given and not spec.penalty)
