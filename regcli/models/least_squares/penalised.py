"""Ridge, lasso and elastic net."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from regcli.core.options.registry import is_iterative, penalty_of
from regcli.models.estimator import Estimates, Path
from regcli.models.figures import Params
from regcli.models.least_squares.routes import COMPARED_CONDITION, REPORTED_CONDITION, Route, choose_route
from regcli.models.least_squares.squared_error import SquaredError, line_of
from regcli.models.linear.coefficients import CoefficientPath, Coefficients
from regcli.models.linear.coordinates import Coordinates, PenaltyWeights, penalty_grid, penalty_weights
from regcli.models.solution import Solution
from regcli.numerics.arrays import Array, Batch
from regcli.numerics.solvers import direct
from regcli.numerics.solvers.active_set import ActiveSet
from regcli.numerics.solvers.working_set import RootCurvature, l1_path
from regcli.numerics.summary import Summary

_MOST_REFITS = 1000
"""With more rows, leaving one out hardly changes the terms' scales."""
_GRID_POINTS = 60


@dataclass(frozen=True)
class _ExactFit:
    solver: str
    coordinates: Coordinates
    values: Array
    """The intercept and slopes in those coordinates, as one column."""
    condition: float = 1.0
    """The condition number, if the solver measures it."""


class Penalised(SquaredError):
    grid_step = 1.4
    steps_at_once = 14

    def seconds(self) -> float:
        return 1e-9 * self.data.width * min(self.data.width, self.data.count) ** 2

    def solve(self) -> Solution:
        return self._point_estimates(COMPARED_CONDITION).solution

    def fit(self) -> Estimates:
        estimates = self._point_estimates(REPORTED_CONDITION)
        line = line_of(estimates)
        table = line.table(self.data.design, self.spec.inference.level)
        return replace(estimates, metrics=self._metrics(line), coefficients=table)

    def grid(self) -> list[Params]:
        data = self.data
        problem = self._problem(self._coordinates(data.summary))
        steepest = np.abs(problem.products_with(-1)[:-1]).max(initial=0) / data.observations
        curvature = problem.squares[:-1].mean() / data.observations if data.width else 1
        strengths = penalty_grid(self.spec, steepest, curvature or 1, data.summary, _GRID_POINTS)
        return [{"lambda_": strength} for strength in strengths]

    def path(self, grid: Sequence[Params]) -> CoefficientPath:
        coordinates = self._coordinates(self.data.summary)
        slopes = self._slopes_at(self._problem(coordinates), [point["lambda_"] for point in grid])
        return CoefficientPath(coordinates.to_design(self._with_intercept(coordinates, slopes)))

    def left_out_path(self, grid: Sequence[Params]) -> Path | None:
        """Predict each row as a ridge on the others would.

        Its held-out residual is its residual over 1 − leverage, if the terms keep their scale.
        """
        data = self.data
        ridges = np.array([point["lambda_"] for point in grid])
        is_ridge = penalty_of(self.spec) == "ridge" and ridges.all() and not is_iterative(self.spec)
        has_free_intercept = data.design.intercept and not self.parameters.penalize_intercept
        if not is_ridge or not has_free_intercept or data.is_wide or data.count <= _MOST_REFITS:
            return None
        coordinates = self._coordinates(data.summary)
        path = self.path(grid)
        eigenvalues, eigenvectors = np.linalg.eigh(coordinates.problem.cross[:-1, :-1])
        directions = coordinates.basis[1:, 1:] @ eigenvectors
        shrinkage = 1 / (eigenvalues.clip(0) + ridges[:, None])

        def left_out(rows: Batch) -> Array:
            distances = shrinkage @ np.square((rows.x - data.summary.mean[:-1]) @ directions).T
            leverage = rows.weigh(distances + 1 / data.summary.weight)
            residuals = rows.y - path(rows)
            return np.asarray(rows.y - residuals / (1 - leverage))

        return left_out

    def slopes_along(self, grid: Sequence[Params]) -> Array:
        return self.path(grid).values[1:]

    def _point_estimates(self, condition: float) -> Estimates:
        if is_iterative(self.spec):
            return self._iterate()
        exact = self._exact(condition)
        return Estimates(Coefficients.of_line(exact.coordinates.to_design(exact.values)), exact.solver)

    def _optimum(self, coordinates: Coordinates) -> tuple[Array, Array]:
        is_free = coordinates.free()
        return is_free, self._exact(COMPARED_CONDITION).values[is_free, 0]

    @property
    def _strength(self) -> float:
        return self.parameters.lambda_ or 0.0

    @property
    def _penalty(self) -> PenaltyWeights:
        return penalty_weights(self.spec, self._strength, self.data.summary)

    @property
    def _ridge(self) -> float:
        """The weight of ‖β‖² beside the SSE."""
        return self._penalty.l2 * self.data.observations

    def _exact(self, condition: float) -> _ExactFit:
        """Solve without gradient steps. Cross-products are trusted up to the given condition number."""
        match choose_route(self.data, self.spec.solving.solver, self._penalty):
            case Route.ACTIVE_SET:
                return self._by_active_set()
            case Route.DUAL:
                return self._by_dual(condition)
            case Route.SVD:
                return self._factorised("svd", direct.by_svd, self.data.factored_summary)
            case Route.QR:
                return self._by_qr()
            case Route.GRAM:
                return self._by_gram()
            case Route.GRAM_THEN_QR:
                fit = self._by_gram()
                return fit if fit.condition <= condition else self._by_qr()

    def _by_gram(self) -> _ExactFit:
        return self._factorised("normal", direct.by_cholesky, self.data.summary)

    def _by_qr(self) -> _ExactFit:
        return self._factorised("qr", direct.by_qr, self.data.factored_summary)

    def _factorised(
        self, name: str, solver: Callable[[Summary, float], direct.Factorised], summary: Summary
    ) -> _ExactFit:
        coordinates = self._coordinates(summary)
        factorised = solver(self._problem(coordinates), self._ridge)
        values = self._with_intercept(coordinates, factorised.coefficients[:, None])
        return _ExactFit(name, coordinates, values, factorised.condition)

    def _by_dual(self, condition: float) -> _ExactFit:
        coordinates = self._coordinates(self.data.summary)
        slopes = direct.ridge_path(self._problem(coordinates), np.array([self._ridge]), condition)
        return _ExactFit("svd", coordinates, self._with_intercept(coordinates, slopes))

    def _by_active_set(self) -> _ExactFit:
        coordinates = self._coordinates(self.data.summary)
        slopes = self._slopes_at(self._problem(coordinates), [self._strength])
        return _ExactFit("cd", coordinates, self._with_intercept(coordinates, slopes))

    def _problem(self, coordinates: Coordinates) -> Summary:
        """Give the summary to solve, in which a penalised intercept is a term like the others."""
        return coordinates.summary.with_ones() if self.parameters.penalize_intercept else coordinates.problem

    def _with_intercept(self, coordinates: Coordinates, slopes: Array) -> Array:
        """Put the intercepts above some columns of slopes, unless they were solved for as a term."""
        if self.parameters.penalize_intercept:
            return slopes
        if not coordinates.intercept:
            return np.vstack([np.zeros(slopes.shape[1]), slopes])
        mean = coordinates.summary.mean
        return np.vstack([mean[-1] - mean[:-1] @ slopes, slopes])

    def _slopes_at(self, problem: Summary, strengths: Sequence[float]) -> Array:
        """Solve at each strength of the penalty, sharing work between them, as (terms, strengths)."""
        summary = self.data.summary
        weights = np.array([penalty_weights(self.spec, strength, summary) for strength in strengths])
        l1_weights, l2_weights = summary.count * weights.T
        if not l1_weights.any():
            return direct.ridge_path(problem, l2_weights)
        terms = len(problem.keys) - 1
        penalties = [
            (np.broadcast_to(l1, terms), np.broadcast_to(l2, terms))
            for l1, l2 in zip(l1_weights, l2_weights, strict=True)
        ]
        if problem.is_wide:
            curvature = RootCurvature(problem.matrix[:, :-1])
            return l1_path(curvature, problem.products_with(-1)[:-1], penalties, np.zeros(terms)).T
        solver = ActiveSet(problem.cross[:-1, :-1], problem.cross[:-1, -1])
        return np.column_stack([solver.solve(l1, l2) for l1, l2 in penalties])
