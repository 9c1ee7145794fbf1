"""Ridge, lasso and elastic net."""

from collections.abc import Sequence

import numpy as np

from regcli.core import limits
from regcli.core.options.registry import SOLVERS, is_iterative, penalty_of
from regcli.models.estimator import Estimates, Path
from regcli.models.figures import Params
from regcli.models.least_squares.exact import COMPARED_CONDITION, REPORTED_CONDITION
from regcli.models.least_squares.squared_error import SquaredError
from regcli.models.linear.coefficients import CoefficientPath, Coefficients
from regcli.models.linear.coordinates import Coordinates, penalty_grid, penalty_weights
from regcli.models.solution import Solution
from regcli.numerics.arrays import Array, Batch
from regcli.numerics.solvers import direct
from regcli.numerics.solvers.active_set import ActiveSet
from regcli.numerics.solvers.working_set import RootCurvature, l1_path
from regcli.numerics.summary import Summary

_MOST_REFITS = 1000
"""With more rows, leaving one out hardly changes the terms' scales."""


class Penalised(SquaredError):
    grid_step, steps_at_once = 1.4, 14

    def seconds(self) -> float:
        return 1e-9 * self.data.width * min(self.data.width, self.data.count) ** 2

    def solve(self) -> Solution:
        return self._fit(COMPARED_CONDITION).solution

    def fit(self) -> Estimates:
        fit, data = self._fit(REPORTED_CONDITION), self.data
        assert isinstance(fit.solution, Coefficients)
        fit.metrics = self._metrics(fit.solution)
        fit.coefficients = fit.solution.table(data.design, self.spec.inference.level)
        return fit

    def grid(self) -> list[Params]:
        problem, count = self._problem(self._coordinates(self.data.summary)), self.data.observations
        steepest = np.abs(problem.products_with(-1)[:-1]).max(initial=0) / count
        curvature = problem.squares[:-1].mean() / count if self.data.width else 1
        values = penalty_grid(self.spec, steepest, curvature or 1, self.data.summary, 60)
        return [{"lambda_": value} for value in values]

    def path(self, grid: Sequence[Params]) -> CoefficientPath:
        coordinates = self._coordinates(self.data.summary)
        slopes = self._shrunk(self._problem(coordinates), [point["lambda_"] for point in grid])
        return CoefficientPath(coordinates.to_design(self._completed(coordinates, slopes)))

    def left_out_path(self, grid: Sequence[Params]) -> Path | None:
        """A ridge's held-out residual is its residual over 1 − leverage, if the terms keep their scale."""
        data, ridges = self.data, np.array([point["lambda_"] for point in grid])
        is_ridge = penalty_of(self.spec) == "ridge" and ridges.all() and not is_iterative(self.spec)
        is_usual = data.design.intercept and not self.parameters.penalize_intercept
        if not is_ridge or not is_usual or data.is_wide or data.count <= _MOST_REFITS:
            return None
        coordinates, path = self._coordinates(data.summary), self.path(grid)
        values, vectors = np.linalg.eigh(coordinates.problem.cross[:-1, :-1])
        directions, shrinkage = coordinates.basis[1:, 1:] @ vectors, 1 / (values.clip(0) + ridges[:, None])

        def left_out(rows: Batch) -> Array:
            distances = shrinkage @ np.square((rows.x - data.summary.mean[:-1]) @ directions).T
            spare = 1 - rows.weigh(distances + 1 / data.summary.weight)
            return np.asarray(rows.y - (rows.y - path(rows)) / spare)

        return left_out

    def slopes_along(self, grid: Sequence[Params]) -> Array:
        return self.path(grid).values[1:]

    def _fit(self, condition: float) -> Estimates:
        if is_iterative(self.spec):
            return self._iterate()
        coordinates, values, solver = self._exact(condition)
        return Estimates(Coefficients.of_line(coordinates.to_design(values)), solver)

    def _optimum(self, coordinates: Coordinates) -> tuple[Array, Array]:
        return coordinates.free(), self._exact(COMPARED_CONDITION)[1][coordinates.free(), 0]

    def _exact(self, condition: float) -> tuple[Coordinates, Array, str]:
        """The coordinates, a column of values in them, and the solver used."""
        data, strength = self.data, self.parameters.lambda_ or 0.0
        l1, l2 = penalty_weights(self.spec, strength, data.summary)
        asked, automatic = self.spec.solving.solver, ["cd"] if l1 else ["normal", "qr"]
        is_dual = data.is_wide and not l1 and (l2 > 0 or data.width > limits.TERMS)
        if is_dual and asked not in ("qr", "normal"):
            coordinates, ridge = self._coordinates(data.summary), np.array([l2 * data.observations])
            slopes = direct.ridge_path(self._problem(coordinates), ridge, condition)
            return coordinates, self._completed(coordinates, slopes), "svd"
        for solver in [asked] if asked in ("qr", "normal", "svd") else automatic:
            coordinates = self._coordinates(
                data.factored_summary if solver in ("qr", "svd") else data.summary
            )
            if solver == "cd":
                slopes = self._shrunk(self._problem(coordinates), [strength])
                break
            found = SOLVERS[solver].load()(self._problem(coordinates), l2 * data.observations)
            slopes = found.coefficients[:, None]
            if found.condition <= condition:
                break
        return coordinates, self._completed(coordinates, slopes), solver

    def _problem(self, coordinates: Coordinates) -> Summary:
        """A penalised intercept becomes a term like the others."""
        return coordinates.summary.with_ones() if self.parameters.penalize_intercept else coordinates.problem

    def _completed(self, coordinates: Coordinates, slopes: Array) -> Array:
        """With the intercept, if centring took it out."""
        if self.parameters.penalize_intercept:
            return slopes
        mean = coordinates.summary.mean * coordinates.intercept
        return np.vstack([mean[-1] - mean[:-1] @ slopes, slopes])

    def _shrunk(self, problem: Summary, strengths: Sequence[float]) -> Array:
        summary, ones = self.data.summary, np.ones(len(problem.keys) - 1)
        weights = summary.count * np.array(
            [penalty_weights(self.spec, value, summary) for value in strengths]
        )
        if not weights[:, 0].any():
            return direct.ridge_path(problem, weights[:, 1])
        if problem.is_wide:
            penalties = [(l1 * ones, l2 * ones) for l1, l2 in weights]
            curvature = RootCurvature(np.ascontiguousarray(problem.matrix[:, :-1]))
            return l1_path(curvature, problem.products_with(-1)[:-1], penalties, 0 * ones).T
        solver = ActiveSet(problem.cross[:-1, :-1], problem.cross[:-1, -1])
        return np.column_stack([solver.solve(l1 * ones, l2 * ones) for l1, l2 in weights])
