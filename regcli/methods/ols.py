"""Ordinary least squares, with its tests."""

import math
from dataclasses import replace

import numpy as np

from regcli.compute.arrays import Array, Batch
from regcli.core.report import Notice
from regcli.data.dataset import Dataset
from regcli.estimation.estimator import Fit, Solution
from regcli.linear.coefficients import Coefficients, dependence_notices, estimates_table, rounding_noise
from regcli.linear.coordinates import Coordinates
from regcli.linear.covariance import Derivatives, Sandwich, wants_sandwich
from regcli.linear.least_squares import (
    COMPARED_CONDITION,
    REPORTED_CONDITION,
    LeastSquares,
    least_squares,
    undetermined_directions,
    with_intercept,
)
from regcli.linear.refinement import refine
from regcli.linear.squares import NEAR_PERFECT, SquaredError, line_of
from regcli.options.registry import is_iterative
from regcli.solvers import direct
from regcli.stats import inference
from regcli.stats.families import linear_predictor


class Ordinary(SquaredError):
    def seconds(self) -> float:
        return 0.0

    def solve(self) -> Solution:
        if is_iterative(self.spec):
            return self._iterate().solution
        return line_of(self._exact(self.spec.solver, COMPARED_CONDITION).values)

    def explain(self) -> Fit:
        data, spec = self.data, self.spec
        # On few rows the most exact route costs nothing to speak of, unless groups are fitted by the hundred.
        few = data.cells <= (5_000 if spec.by else 400_000)
        solver = "auto" if is_iterative(spec) else spec.solver
        exact = self._exact("qr" if solver == "auto" and few else solver, REPORTED_CONDITION)
        fit = self._iterate() if is_iterative(spec) else Fit(line_of(exact.values), exact.solver)
        fit.kept, condition = exact.factorised.kept, exact.factorised.condition
        fit.notices[:0] = dependence_notices(data, exact.problem, exact.factorised)
        solution, estimates, sse = fit.solution, None, None
        assert isinstance(solution, Coefficients)
        near_perfect = data.summary.sse(solution.values)[0] < NEAR_PERFECT * exact.problem.squares[-1]
        if spec.solver in ("auto", "qr") and (few or near_perfect or condition > REPORTED_CONDITION):
            values, estimates, sse = refine(data, exact.values, exact.inverse, condition)
            solution = line_of(values)
        elif spec.solver == "normal" and condition > 1e10 and fit.kept.all():
            fit.notices.append(
                Notice("ill-conditioned", "The normal equations lose digits here. Drop --solver.")
            )
        fit.metrics = self._metrics(solution, sse)
        fit.solution = solution = replace(solution, undetermined=undetermined_directions(data, exact))
        if fit.run is None or (fit.run.converged and not spec.early_stop):
            self._add_inference(fit, solution, exact)
        shown = fit.solution
        if exact.rank < fit.kept.sum() + data.design.intercept:
            # The least-norm coefficients of dependent terms estimate nothing, so they have no errors.
            shown, fit.errors = solution, {}
        fit.coefficients = estimates_table(data.design, shown, fit.kept, spec.level, estimates)
        return fit

    def _optimum(self, coordinates: Coordinates) -> tuple[Array, Array]:
        exact = least_squares(self.data)
        free = coordinates.free(exact.factorised.kept)
        return free, np.linalg.solve(coordinates.basis[np.ix_(free, free)], exact.values[free])

    def _exact(self, solver: str, condition: float) -> LeastSquares:
        if solver != "svd":
            return least_squares(self.data, solver, condition)
        # The least norm, like a penalty, depends on the terms' units.
        summary = self.data.factored_summary
        coordinates = self._coordinates(summary)
        units = np.nan_to_num(np.sqrt(coordinates.summary.squares / summary.squares)[:-1], posinf=0)
        factorised = direct.by_svd(
            coordinates.problem, 0.0, rounding_noise(self.data.design, summary) * units
        )
        values, inverse = with_intercept(coordinates.summary, factorised, coordinates.intercept)
        values, inverse = coordinates.to_design(values[:, None])[:, 0], coordinates.to_design(inverse)
        return LeastSquares(solver, coordinates.problem, factorised, values, inverse)

    def _add_inference(self, fit: Fit, solution: Coefficients, exact: LeastSquares) -> None:
        data, count, sse = self.data, self.data.observations, fit.metrics["sse"]
        freedom, terms = count - exact.rank, exact.rank - data.design.intercept
        if freedom <= 0:
            return
        sigma = math.sqrt(sse / freedom)
        fit.solution = tested = replace(solution, spread=sigma * exact.inverse, freedom=freedom, sigma=sigma)
        fit.errors = {"standard_errors": "classical"}
        statistic = np.float64(exact.problem.squares[-1] - sse) / terms / sigma**2 if terms else np.nan
        if wants_sandwich(data):
            Sandwich(data, exact.inverse, _derivatives(solution), least_squares=True).apply(fit)
            tested = fit.solution
            statistic = _wald(tested, exact, data) if 0 < terms <= (tested.freedom or 0) else np.nan
        likelihood = float(inference.gaussian_log_likelihood(sse, count, exact.problem.log_weights))
        fit.metrics |= {
            "adj_r2": 1 - (1 - fit.metrics["r2"]) * (count - data.design.intercept) / freedom,
            "sigma": sigma,
            "deviance": sse,
            "df_residual": freedom,
            **inference.f_test(float(statistic), terms, tested.freedom or freedom),
            **inference.criteria(likelihood, exact.rank + 1, count),
        }


def _derivatives(solution: Coefficients) -> Derivatives:
    def derivatives(batch: Batch) -> tuple[Array, Array]:
        residuals = batch.y - linear_predictor(batch.x, solution.values)
        return batch.weigh(residuals), batch.weigh(np.ones((1, 1, len(batch))))

    return derivatives


def _wald(solution: Coefficients, exact: LeastSquares, data: Dataset) -> float:
    """The F statistic for all the slopes, under a robust covariance."""
    assert solution.spread is not None
    slopes = np.r_[False, exact.factorised.kept]
    if solution.blind is not None:
        return math.nan
    whitened = np.linalg.lstsq(solution.spread[slopes], solution.values[slopes, 0])[0]
    return float(whitened @ whitened / (exact.rank - data.design.intercept))
