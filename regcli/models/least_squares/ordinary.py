"""Ordinary least squares, with its tests."""

from collections.abc import Sequence
from dataclasses import replace
from operator import itemgetter

import numpy as np

from regcli.core.options.registry import is_iterative
from regcli.core.report import Notice
from regcli.design.design import Design
from regcli.models.estimator import Estimates, Estimator, GroupEstimates
from regcli.models.figures import ErrorKind
from regcli.models.least_squares.exact import (
    COMPARED_CONDITION,
    REPORTED_CONDITION,
    LeastSquares,
    least_squares,
    rounding_noise,
    with_intercept,
)
from regcli.models.least_squares.refinement import refine
from regcli.models.least_squares.squared_error import NEAR_PERFECT, SquaredError, f_metrics, inference_metrics
from regcli.models.linear.coefficients import Coefficients
from regcli.models.linear.coordinates import Coordinates
from regcli.models.linear.dependence import dependence_notices, undetermined_directions
from regcli.models.sandwich.scores import Scores, squared_error_derivatives
from regcli.models.solution import Solution
from regcli.numerics.arrays import Array
from regcli.numerics.solvers import direct

_FEW_CELLS, _FEW_CELLS_IN_A_GROUP = 400_000, 5_000
"""Up to here the most exact route costs nothing to speak of, unless groups are fitted by the hundred."""
_UNSOUND_NORMAL_EQUATIONS = 1e10


class Ordinary(SquaredError):
    @classmethod
    def for_design(cls, design: Design) -> type[Estimator]:
        if design.effects or design.instruments:
            from regcli.models.panel.estimators import PanelLine

            return PanelLine
        if not design.is_smoothed:
            return cls
        from regcli.models.smooth.line import SmoothedLine

        return SmoothedLine

    def seconds(self) -> float:
        return 0.0

    def solve(self) -> Solution:
        if is_iterative(self.spec):
            return self._iterate().solution
        return Coefficients.of_line(self._exact(self.spec.solving.solver, COMPARED_CONDITION).values)

    def fit(self) -> Estimates:
        data, spec, asked = self.data, self.spec, self.spec.solving.solver
        few = data.cells <= (_FEW_CELLS_IN_A_GROUP if spec.columns.by else _FEW_CELLS)
        solver = "auto" if is_iterative(spec) else asked
        exact = self._exact("qr" if solver == "auto" and few else solver, REPORTED_CONDITION)
        found = (
            self._iterate()
            if is_iterative(spec)
            else Estimates(Coefficients.of_line(exact.values), exact.solver)
        )
        found.kept = kept = exact.factorised.kept
        condition = exact.factorised.condition
        found.notices[:0] = dependence_notices(data, exact)
        solution, plain_values, sse = found.solution, None, None
        assert isinstance(solution, Coefficients)
        near_perfect = data.summary.sse(solution.values)[0] < NEAR_PERFECT * exact.problem.squares[-1]
        if asked in ("auto", "qr") and (few or near_perfect or condition > REPORTED_CONDITION):
            values, plain_values, sse = refine(data, exact.values, exact.inverse, condition)
            solution = Coefficients.of_line(values)
        elif asked == "normal" and condition > _UNSOUND_NORMAL_EQUATIONS and found.kept.all():
            found.notices.append(
                Notice("ill-conditioned", "The normal equations lose digits here. Drop --solver.")
            )
        found.metrics = self._metrics(solution, sse)
        solution = replace(solution, undetermined=undetermined_directions(data, exact))
        is_optimal = found.run is None or (found.run.converged and not spec.solving.early_stop)
        found = replace(found, solution=solution)
        if is_optimal and data.observations > exact.rank:
            found = self._with_inference(found, solution, exact)
        shown = found.solution
        assert isinstance(shown, Coefficients)
        if exact.rank < kept.sum() + data.design.intercept:
            # The least-norm coefficients of dependent terms estimate nothing, so they have no errors.
            shown = shown.without_inference()
            found = replace(found, errors=ErrorKind())
        return replace(found, coefficients=shown.table(data.design, spec.inference.level, kept, plain_values))

    def fit_groups(self, name: str, levels: Sequence[str]) -> dict[str, GroupEstimates]:
        from regcli.models.least_squares import grouped as grouped_squares

        asked = self.spec.inference
        is_usual = self.spec.solving.solver == "auto" and not asked.is_robust and not asked.diagnose
        if is_usual and grouped_squares.pays(self.data, len(levels)):
            return grouped_squares.fit_groups(self.data, name, levels, asked.level)
        return {}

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

    def _with_inference(self, found: Estimates, solution: Coefficients, exact: LeastSquares) -> Estimates:
        data = self.data
        metrics = found.metrics | inference_metrics(
            found.metrics["sse"],
            exact.problem.squares[-1],
            data.observations,
            exact.rank,
            data.design.intercept,
            exact.problem.log_weights,
        )
        scores = Scores(
            data if exact.is_ill_conditioned else data.compact,
            exact.inverse,
            squared_error_derivatives(solution.predict),
            is_least_squares=True,
        )
        residual_df = data.observations - exact.rank
        inference = self.infer(
            solution.evidence(
                data.design, scores=scores, residual_df=residual_df, dispersion=metrics["sse"] / residual_df
            )
        )
        if inference.covariance and self.spec.inference.is_robust:
            slopes = np.r_[False, exact.factorised.kept]
            metrics |= f_metrics(inference.covariance.of(itemgetter(slopes)).test(solution.values[slopes, 0]))
        solution = replace(solution, covariance=inference.covariance, sigma=metrics["sigma"])
        return replace(found.inferred(solution, inference), metrics=metrics)
