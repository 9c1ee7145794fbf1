"""Ordinary least squares, with its tests.

`routes.py` chooses how to solve it, `exact.py` solves it, and `refinement.py` wins back the last digits.
"""

from collections.abc import Sequence
from dataclasses import replace
from operator import itemgetter

import numpy as np

from regcli.core.options.registry import is_iterative
from regcli.core.report import Notice
from regcli.design.design import Design
from regcli.models.estimator import Estimates, Estimator, GroupEstimates
from regcli.models.figures import ErrorKind
from regcli.models.least_squares.exact import LeastSquares, by_route, least_squares
from regcli.models.least_squares.refinement import Refined, refine
from regcli.models.least_squares.routes import COMPARED_CONDITION, REPORTED_CONDITION, choose_route
from regcli.models.least_squares.squared_error import (
    NEAR_PERFECT,
    SquaredError,
    f_metrics,
    inference_metrics,
    line_of,
)
from regcli.models.linear.coefficients import Coefficients
from regcli.models.linear.coordinates import Coordinates
from regcli.models.linear.dependence import dependence_notices, undetermined_directions
from regcli.models.sandwich.scores import Scores, squared_error_derivatives
from regcli.models.solution import Solution
from regcli.numerics.arrays import Array

_FEW_CELLS = 400_000
"""Up to here the most exact route costs nothing to speak of."""
_FEW_CELLS_IN_A_GROUP = 5_000
"""Groups may be fitted by the hundred, so each must be smaller."""
_UNSOUND_NORMAL_EQUATIONS = 1e10
"""Past this condition number, a user who asks for the normal equations is warned."""


class Ordinary(SquaredError):
    @classmethod
    def for_design(cls, design: Design) -> type[Estimator]:
        if design.effects or design.instruments:
            from regcli.models.panel.estimators import PanelLine

            return PanelLine
        if design.is_smoothed:
            from regcli.models.smooth.line import SmoothedLine

            return SmoothedLine
        return cls

    def seconds(self) -> float:
        return 0.0

    def solve(self) -> Solution:
        if is_iterative(self.spec):
            return self._iterate().solution
        return Coefficients.of_line(self._exact(COMPARED_CONDITION).values)

    def fit(self) -> Estimates:
        # An iterative solver needs the exact fit too, for the rank and the standard errors.
        exact = self._exact(REPORTED_CONDITION, self._is_small)
        refined = refine(self.data, exact) if self._needs_refining(exact) else None
        estimates = self._point_estimates(exact, refined)
        if self._reached_optimum(estimates) and self.data.observations > exact.rank:
            estimates = self._with_inference(estimates, exact)
        return self._with_table(estimates, exact, refined)

    def fit_groups(self, name: str, levels: Sequence[str]) -> dict[str, GroupEstimates]:
        from regcli.models.least_squares import grouped

        asked = self.spec.inference
        is_usual = self.spec.solving.solver == "auto" and not asked.is_robust and not asked.diagnose
        if is_usual and grouped.pays(self.data, len(levels)):
            return grouped.fit_groups(self.data, name, levels, asked.level)
        return {}

    @property
    def _is_small(self) -> bool:
        return self.data.cells <= (_FEW_CELLS_IN_A_GROUP if self.spec.columns.by else _FEW_CELLS)

    def _exact(self, condition: float, is_small: bool = False) -> LeastSquares:
        route = choose_route(self.data, self.spec.solving.solver, is_small=is_small)
        return by_route(self.data, route, condition, standardize=not self.parameters.no_standardize)

    def _needs_refining(self, exact: LeastSquares) -> bool:
        """Whether to spend more passes on the last digits: if that is cheap, or many may have been lost."""
        if self.spec.solving.solver not in ("auto", "qr"):
            return False
        sse = self.data.summary.sse(exact.values[:, None])[0]
        is_near_perfect = sse < NEAR_PERFECT * exact.problem.squares[-1]
        return self._is_small or is_near_perfect or exact.factorised.condition > REPORTED_CONDITION

    def _point_estimates(self, exact: LeastSquares, refined: Refined | None) -> Estimates:
        """Gather the line, how well it fits, and the terms that it had to drop."""
        if is_iterative(self.spec):
            estimates = self._iterate()
        else:
            values = refined.values if refined else exact.values
            estimates = Estimates(Coefficients.of_line(values), exact.solver)
        line = line_of(estimates)
        return replace(
            estimates,
            solution=replace(line, undetermined=undetermined_directions(self.data, exact)),
            metrics=self._metrics(line, refined.sse if refined else None),
            kept=exact.factorised.kept,
            notices=[*dependence_notices(self.data, exact), *estimates.notices, *self._digit_notices(exact)],
        )

    def _digit_notices(self, exact: LeastSquares) -> list[Notice]:
        is_unsound = exact.factorised.condition > _UNSOUND_NORMAL_EQUATIONS and exact.factorised.kept.all()
        if self.spec.solving.solver == "normal" and is_unsound:
            return [Notice("ill-conditioned", "The normal equations lose digits here. Drop --solver.")]
        return []

    def _reached_optimum(self, estimates: Estimates) -> bool:
        if estimates.run is None:
            return True
        return estimates.run.converged and not self.spec.solving.early_stop

    def _with_inference(self, estimates: Estimates, exact: LeastSquares) -> Estimates:
        """Add the covariance, σ, the F test and the likelihood."""
        data = self.data
        line = line_of(estimates)
        sse = estimates.metrics["sse"]
        residual_df = data.observations - exact.rank
        metrics = estimates.metrics | inference_metrics(
            sse,
            total=exact.problem.squares[-1],
            count=data.observations,
            rank=exact.rank,
            intercept=data.design.intercept,
            log_weights=exact.problem.log_weights,
        )
        scores = Scores(
            data if exact.is_ill_conditioned else data.compact,
            exact.inverse,
            squared_error_derivatives(line.predict),
            is_least_squares=True,
        )
        evidence = line.evidence(
            data.design, scores=scores, residual_df=residual_df, dispersion=sse / residual_df
        )
        inference = self.infer(evidence)
        if inference.covariance and self.spec.inference.is_robust:  # the F from sums of squares does not hold
            is_slope = np.r_[False, exact.factorised.kept]
            slopes_covariance = inference.covariance.of(itemgetter(is_slope))
            metrics |= f_metrics(slopes_covariance.test(line.values[is_slope, 0]))
        line = replace(line, covariance=inference.covariance, sigma=metrics["sigma"])
        return replace(estimates.inferred(line, inference), metrics=metrics)

    def _with_table(self, estimates: Estimates, exact: LeastSquares, refined: Refined | None) -> Estimates:
        design = self.data.design
        kept = exact.factorised.kept
        line = line_of(estimates)
        errors = estimates.errors
        if exact.factorised.inverse.shape[1] < np.count_nonzero(kept):
            # The least-norm coefficients of dependent terms estimate nothing, so they have no errors.
            line = line.without_inference()
            errors = ErrorKind()
        table = line.table(design, self.spec.inference.level, kept, refined.plain_values if refined else None)
        return replace(estimates, coefficients=table, errors=errors)

    def _optimum(self, coordinates: Coordinates) -> tuple[Array, Array]:
        exact = least_squares(self.data)
        is_free = coordinates.free(exact.factorised.kept)
        return is_free, np.linalg.solve(coordinates.basis[np.ix_(is_free, is_free)], exact.values[is_free])
