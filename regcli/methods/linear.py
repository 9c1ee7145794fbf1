"""Least squares, alone or with a ridge, lasso or elastic-net penalty."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from regcli.compute.arrays import Array, Batch
from regcli.core.registry import SOLVERS, is_iterative, penalty_of
from regcli.core.report import Json, Notice
from regcli.core.spec import Spec
from regcli.data.dataset import Dataset
from regcli.methods.base import Estimator, Fit, Params, Path
from regcli.methods.coefficients import (
    CoefficientPath,
    Coefficients,
    dependence_notices,
    estimates_table,
    rounding_noise,
)
from regcli.methods.coordinates import Coordinates, penalty_grid, penalty_weights
from regcli.methods.covariance import Terms, sandwich_spread, wants_sandwich
from regcli.methods.descent import descend, shortfall_notices, stopping_split
from regcli.methods.least_squares import (
    COMPARED_CONDITION,
    REPORTED_CONDITION,
    LeastSquares,
    least_squares,
    with_intercept,
)
from regcli.methods.refinement import refine
from regcli.solvers import direct
from regcli.solvers.active_set import ActiveSet
from regcli.solvers.iteration import Run
from regcli.solvers.objective import Objective, SquaredLoss
from regcli.stats import inference
from regcli.stats.families import FAMILIES, linear_predictor
from regcli.stats.metrics import Errors
from regcli.stats.summary import Summary

_NEAR_PERFECT = 1e-5
"""With less of the variance left than this, an SSE from cross-products has lost too many digits."""


class Linear(Estimator):
    solution_type = Coefficients

    @classmethod
    def works_from_summary(cls, spec: Spec) -> bool:
        rows = spec.se or spec.cluster or spec.diagnose or spec.early_stop or spec.solver in ("qr", "svd")
        return not rows and not (is_iterative(spec) and SOLVERS[spec.solver].stochastic)

    def seconds(self) -> float:
        return 1e-9 * self.data.width**3 if penalty_of(self.spec) else 0.0

    def solve(self) -> Coefficients:
        if is_iterative(self.spec):
            values = self._iterate()[0]
        elif penalty_of(self.spec):
            values = self._penalised(COMPARED_CONDITION)[0]
        else:
            values = self._unpenalised(COMPARED_CONDITION).values
        return Coefficients("gaussian", values[:, None])

    def grid(self) -> list[Params]:
        problem, count = self._problem(self._coordinates(self.data.summary)), self.data.count
        steepest = np.abs(problem.cross[:-1, -1]).max(initial=0) / count
        curvature = problem.squares[:-1].mean() / count if self.data.width else 1
        values = penalty_grid(self.spec, steepest, curvature or 1, self.data.summary, 60)
        return [{"lambda_": value} for value in values]

    def path(self, grid: Sequence[Params]) -> Path:
        coordinates = self._coordinates(self.data.summary)
        slopes = self._shrunk(self._problem(coordinates), [point["lambda_"] for point in grid])
        return CoefficientPath(coordinates.to_design(self._completed(coordinates, slopes)))

    def explain(self) -> Fit:
        if penalty_of(self.spec):
            return self._explain_penalised()
        data, spec = self.data, self.spec
        exact = self._unpenalised(REPORTED_CONDITION)
        values, estimates, kept = exact.values, None, exact.factorised.kept
        fit = Fit(Coefficients("gaussian", values[:, None]), exact.solver, kept=kept)
        fit.notices = dependence_notices(data, exact.problem, exact.factorised)
        sse = None
        if is_iterative(spec):
            values, fit.run, fit.optimum = self._iterate()
            fit.solver, fit.notices = spec.solver, fit.notices + shortfall_notices(fit.run, fit.optimum)
        elif spec.solver in ("auto", "qr") and self._needs_refining(exact):
            values, estimates, sse = refine(data, values, exact.inverse, exact.factorised.condition)
        elif exact.factorised.condition > 1e10 and spec.solver == "normal" and kept.all():
            fit.notices.append(
                Notice("ill-conditioned", "The normal equations lose digits here. Drop --solver.")
            )
        solution = Coefficients("gaussian", values[:, None])
        fit.metrics = self._metrics(solution, sse)
        if fit.run is None or (fit.run.converged and not spec.early_stop):
            solution = self._with_inference(solution, exact, fit.metrics)
        # The least-norm coefficients of dependent terms estimate nothing, so they have no errors.
        identified = exact.rank == kept.sum() + data.design.intercept
        shown = solution if identified else replace(solution, spread=None)
        fit.coefficients = estimates_table(
            data.design, shown, kept, spec.level, None if estimates is None else estimates[:, None]
        )
        fit.solution = solution
        return fit

    @property
    def _is_small(self) -> bool:
        """Whether the most exact route costs nothing to speak of. Groups are fitted by the hundred."""
        return self.data.cells <= (5_000 if self.spec.by else 400_000)

    def _needs_refining(self, exact: LeastSquares) -> bool:
        sse = self.data.summary.sse(exact.values[:, None])[0]
        small = self._is_small
        return (
            small
            or exact.factorised.condition > REPORTED_CONDITION
            or sse < _NEAR_PERFECT * exact.problem.squares[-1]
        )

    def _unpenalised(self, condition: float) -> LeastSquares:
        data, solver = self.data, self.spec.solver
        if solver != "svd":
            if solver == "auto" and condition == REPORTED_CONDITION and self._is_small:
                solver = "qr"
            return least_squares(data, solver if solver in ("qr", "normal") else "auto", condition)
        coordinates = self._coordinates(data.factored_summary)
        problem = self._problem(coordinates)
        noise = rounding_noise(data.design, data.factored_summary)
        units = np.nan_to_num(np.sqrt(problem.squares / data.factored_summary.squares)[:-1], posinf=0)
        factorised = direct.by_svd(problem, 0.0, noise * units)
        values, inverse = with_intercept(coordinates.summary, factorised, data.design.intercept)
        return LeastSquares(
            "svd",
            problem,
            factorised,
            coordinates.to_design(values[:, None])[:, 0],
            coordinates.to_design(inverse),
        )

    def _coordinates(self, summary: Summary) -> Coordinates:
        return Coordinates(self.data.design, summary, not self.spec.no_standardize)

    def _problem(self, coordinates: Coordinates) -> Summary:
        """A free intercept is taken out by centring; a penalised one becomes a term like the others."""
        summary = coordinates.summary
        if not coordinates.intercept:
            return summary.uncentred()
        return summary.with_ones() if self.spec.penalize_intercept else summary

    def _completed(self, coordinates: Coordinates, slopes: Array) -> Array:
        if len(slopes) > self.data.width:
            return slopes
        mean = coordinates.summary.mean * coordinates.intercept
        return np.vstack([mean[-1] - mean[:-1] @ slopes, slopes])

    def _shrunk(self, problem: Summary, strengths: Sequence[float]) -> Array:
        count, size = self.data.count, len(problem.keys) - 1
        weights = (
            np.array([penalty_weights(self.spec, strength, self.data.summary) for strength in strengths])
            * count
        )
        if not weights[:, 0].any():
            return direct.ridge_path(problem, weights[:, 1])
        solver = ActiveSet(problem.cross[:-1, :-1], problem.cross[:-1, -1])
        return np.column_stack([solver.solve(np.full(size, l1), np.full(size, l2)) for l1, l2 in weights])

    def _penalised(self, condition: float) -> tuple[Array, Array, str]:
        """The values for the design, the same in the penalty's coordinates, and the solver used."""
        data, strength = self.data, self.spec.lambda_ or 0.0
        l1, l2 = penalty_weights(self.spec, strength, data.summary)
        solver = self.spec.solver if self.spec.solver in ("qr", "normal", "svd") else "auto"
        coordinates = self._coordinates(data.factored_summary if solver in ("qr", "svd") else data.summary)
        if l1:
            slopes, solver = self._shrunk(self._problem(coordinates), [strength])[:, 0], "cd"
        else:
            chosen = "normal" if solver == "auto" else solver
            found = SOLVERS[chosen].load()(self._problem(coordinates), l2 * data.count)
            if solver == "auto" and found.condition > condition:
                coordinates, chosen = self._coordinates(data.factored_summary), "qr"
                found = direct.by_qr(self._problem(coordinates), l2 * data.count)
            slopes, solver = found.coefficients, chosen
        values = self._completed(coordinates, slopes[:, None])
        return coordinates.to_design(values)[:, 0], values[:, 0], solver

    def _explain_penalised(self) -> Fit:
        run, optimum = None, None
        if is_iterative(self.spec):
            (values, run, optimum), solver = self._iterate(), self.spec.solver
        else:
            values, _, solver = self._penalised(REPORTED_CONDITION)
        solution = Coefficients("gaussian", values[:, None])
        table = estimates_table(self.data.design, solution, np.ones(self.data.width, bool), self.spec.level)
        notices = shortfall_notices(run, optimum or 0) if run else []
        return Fit(
            solution, solver, self._metrics(solution, None), table, run=run, optimum=optimum, notices=notices
        )

    def _iterate(self) -> tuple[Array, Run, float]:
        data, watched = stopping_split(self.data)
        stepper, spec = Linear(data), self.spec
        coordinates = stepper._coordinates(data.summary)
        if penalty_of(spec):
            free = coordinates.free()
            best = stepper._penalised(COMPARED_CONDITION)[1][free]
        else:
            exact = least_squares(data)
            free = coordinates.free(exact.factorised.kept)
            best = np.linalg.solve(coordinates.basis[np.ix_(free, free)], exact.values[free])
        basis = coordinates.basis[:, free]
        charged = np.r_[spec.penalize_intercept, np.ones(data.width)][free]
        l1, l2 = penalty_weights(spec, spec.lambda_ or 0.0, data.summary)
        objective = Objective(SquaredLoss(data.summary, basis, best), l1 * charged, l2 * charged).knowing(
            best
        )
        run = descend(data, objective, FAMILIES["gaussian"], basis, watched)
        return basis @ run.x, run, objective.at(best).value

    def _metrics(self, solution: Coefficients, sse: float | None) -> Json:
        data, summary = self.data, self.data.summary
        errors = Errors.from_summary(summary, solution.values)
        total = (summary if data.design.intercept else summary.uncentred()).squares[-1]
        if data.is_cheap or (sse is None and errors.sums["squared"][0] < _NEAR_PERFECT * total):
            errors = self.training_errors(solution)
        sse = errors.metrics()["sse"] if sse is None else sse
        mse, r2 = sse / summary.weight, 1 - sse / total if total else math.nan
        return {"sse": sse, "mse": mse, "rmse": math.sqrt(mse), "mae": errors.mean_loss("absolute"), "r2": r2}

    def _with_inference(self, solution: Coefficients, exact: LeastSquares, metrics: Json) -> Coefficients:
        """Adds the model's tests to `metrics`."""
        data, sse = self.data, metrics["sse"]
        freedom, terms = data.count - exact.rank, exact.rank - data.design.intercept
        if freedom <= 0:
            return solution
        sigma = math.sqrt(sse / freedom)
        spread, tested_freedom = sigma * exact.inverse, freedom
        statistic = np.float64(exact.problem.squares[-1] - sse) / terms / sigma**2 if terms else np.nan
        if wants_sandwich(data):
            spread, clusters = sandwich_spread(data, exact.inverse, _residual_terms(solution), True)
            tested_freedom = clusters or freedom
            statistic = _wald(solution, spread, exact, data) if 0 < terms <= tested_freedom else np.nan
        likelihood = float(inference.gaussian_log_likelihood(sse, data.count, exact.problem.log_weights))
        metrics |= {
            "adj_r2": 1 - (1 - metrics["r2"]) * (data.count - data.design.intercept) / freedom,
            "sigma": sigma,
            "deviance": sse,
            "df_residual": freedom,
            **inference.f_test(float(statistic), terms, tested_freedom),
            **inference.criteria(likelihood, exact.rank + 1, data.count),
        }
        return replace(solution, spread=spread, freedom=tested_freedom, sigma=sigma)


def _residual_terms(solution: Coefficients) -> Terms:
    def terms(batch: Batch) -> tuple[Array, Array]:
        residuals = batch.y - linear_predictor(batch.x, solution.values)
        return batch.weigh(residuals), batch.weigh(np.ones((1, 1, len(batch))))

    return terms


def _wald(solution: Coefficients, spread: Array, exact: LeastSquares, data: Dataset) -> float:
    """The F statistic for all the slopes, under a robust covariance."""
    slopes = np.r_[False, exact.factorised.kept]
    whitened = np.linalg.lstsq(spread[slopes], solution.values[slopes, 0])[0]
    return float(whitened @ whitened / (exact.rank - data.design.intercept))
