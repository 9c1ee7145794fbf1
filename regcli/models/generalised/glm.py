"""Generalised linear models. The registry gives each its family, and a few methods build on this.

`objective.py` says what is minimised, and `optimiser.py` how. This file makes the fit into estimates with
standard errors, and answers the questions of tuning and selection.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from regcli.core.options.registry import Trait, is_iterative
from regcli.design.design import Design
from regcli.models.estimator import Estimates, Estimator, Likelihood, Path
from regcli.models.figures import Metrics, Params
from regcli.models.generalised.likelihood import (
    Deviance,
    deviance_of,
    family_evidence,
    mean_weight_of,
    score_statistics,
)
from regcli.models.generalised.optimiser import GeneralisedOptimiser, Optimum
from regcli.models.generalised.separation import SeparationError
from regcli.models.linear.coefficients import Coefficients
from regcli.models.linear.coordinates import penalty_grid, penalty_weights
from regcli.models.linear.dependence import dependence_notices, undetermined_directions
from regcli.models.linear.descent import descend, shortfall_notices, stopping_split
from regcli.models.sandwich.scores import Scores
from regcli.models.smooth.significance import with_smooths
from regcli.models.smooth.stiffness import SmoothFit
from regcli.numerics.arrays import Array, Batch
from regcli.numerics.families import Family, linear_predictor
from regcli.numerics.solvers.objective import InformationLoss, Point

_LIGHT_RIDGE = 0.01
_CRUSHING_PENALTY = 1e12
"""For each observation. It leaves only the intercepts."""
_GRID_POINTS = 19


class Generalised(GeneralisedOptimiser):
    """The last of three layers, and the estimator that the registry names."""

    _scores_type = Scores

    @classmethod
    def for_design(cls, design: Design) -> type[Estimator]:
        if not design.effects:
            return cls
        from regcli.models.panel.estimators import PanelCounts

        return PanelCounts

    def seconds(self) -> float:
        is_tuned = bool(self.tunable(self.spec))
        if self._avoids_hessian:
            per_product = 1e-4 + 1e-9 * self.outputs * self.data.compact.cells
            return per_product * (1500 if is_tuned else 100)
        size = self._coefficient_count
        per_row = 6e-8 * self.outputs + 1e-9 * size + 2e-11 * size**2
        per_step = self.data.count * per_row + 3e-11 * size**3
        return per_step * (300 if is_tuned else 7)

    # The fit.

    def solve(self) -> Coefficients:
        if self.is_smoothed and all(term.is_shrunk for term in self.data.design.terms):
            return self.smooth_fit.solution  # it cannot be separated, so it needs no final check
        solution, _ = self._solution_and_optimum()
        return solution

    def _solution_and_optimum(self) -> tuple[Coefficients, Optimum]:
        """Find the exact optimum. With an iterative solver, the solution and the run are that solver's."""
        data, watched = stopping_split(self.data, self.spec)
        model = type(self)(data, self.spec) if watched else self
        strength = self.parameters.lambda_ or 0.0
        optimum = model._optimum(self.family, strength, model._start(self.family, strength))
        if is_iterative(self.spec):
            objective = replace(optimum.objective, optimum=optimum.point)
            run = descend(data, self.spec, objective, optimum.family, model._route.basis, watched)
            optimum = replace(optimum, run=run)
        return Coefficients(optimum.family, model._coefficients(optimum.run.x)), optimum

    @property
    def smooth_fit(self) -> SmoothFit:
        """A fit with smooth terms that is near enough to the optimum to be judged."""
        posterior = self._smoothing.posterior
        size = self.data.width + 1
        edf_by_column = np.bincount(self._like_w(np.arange(size)), posterior.edf, size)
        solution = Coefficients(self._smoothing.family, self._coefficients(posterior.values))
        return SmoothFit(solution, self._to_design(posterior.root), edf_by_column)

    def fit(self) -> Estimates:
        data = self.data
        level = self.spec.inference.level
        solution, optimum = self._solution_and_optimum()
        deviance = self._deviance(solution)
        estimates = self.scored(
            Estimates(
                solution,
                self._solver_name(),
                self._metrics(deviance, solution.family),
                kept=self._kept,
                run=optimum.run,
                optimum=optimum.point.value,
                notices=shortfall_notices(optimum.run, optimum.point.value),
            )
        )
        if self.is_smoothed:
            estimates = self._with_errors(estimates, solution, optimum.point, deviance)
            estimates = replace(estimates, solver="reml", run=None)
            return with_smooths(estimates, data.design, self.smooth_fit.edf, level)
        if not self.shrinks:  # shrunk coefficients are biased, so they get no standard errors
            assert self._least_squares is not None
            notices = [*estimates.notices, *dependence_notices(data, self._least_squares)]
            solution = replace(solution, undetermined=undetermined_directions(data, self._least_squares))
            estimates = replace(estimates, solution=solution, notices=notices)
            if optimum.run.converged and not self.spec.solving.early_stop:
                estimates = self._with_errors(estimates, solution, optimum.point, deviance)
        assert isinstance(estimates.solution, Coefficients)
        return replace(estimates, coefficients=estimates.solution.table(data.design, level, self._kept))

    def _solver_name(self) -> str:
        if is_iterative(self.spec):
            return self.spec.solving.solver
        l1, _ = penalty_weights(self.spec, 1.0, self.data.summary)
        return "cd" if l1 > 0 else "newton"

    def _deviance(self, solution: Coefficients) -> Deviance:
        rank: float = len(self._is_penalised)
        if self.is_smoothed:
            rank = float(self._smoothing.posterior.edf.sum())
        return deviance_of(self.data, solution, rank, self._responses)

    def _metrics(self, deviance: Deviance, family: Family) -> Metrics:
        if self.shrinks:
            return {"deviance": deviance.value}
        return deviance.metrics(self.data.observations) | self._null_metrics(family)

    def _null_metrics(self, family: Family) -> Metrics:
        """Fit the intercepts and any offset alone. As in R, the family keeps its parameters."""
        null = type(self)(self.data.restricted(()), self.spec.changed(solver="auto", penalty=None))
        observations = self.data.observations
        intercept_count = len(null._null_start)
        if intercept_count:
            optimum = null._optimum_at_fixed_family(family, 0.0, null._null_start)
            deviance = 2 * observations * optimum.point.value
        else:
            zeros = Coefficients(family, np.zeros((1, self.outputs)))
            deviance = deviance_of(null.data, zeros, rank=0, responses=1).value
        return {"null_deviance": deviance, "df_null": observations * self._responses - intercept_count}

    # Standard errors.

    def _with_errors(
        self, estimates: Estimates, solution: Coefficients, optimum: Point, deviance: Deviance
    ) -> Estimates:
        """Add the standard errors that `models/inference.py` makes from the rows' scores and information."""
        family = solution.family

        def derivatives(rows: Batch) -> tuple[Array, Array]:
            eta = linear_predictor(rows, solution.values)
            return rows.weigh(family.score(rows.y, eta)), rows.weigh(family.information(rows.y, eta))

        root = self._root_of_inverse_information(family, optimum)
        batches = self._route.batches if self.outputs == 1 else self.data
        scores = self._scores_type(batches, self._to_design(root), derivatives)
        evidence = replace(
            family_evidence(solution, self.data.design, scores, deviance, mean_weight_of(self.data)),
            roughness=(root.T * self._smoothing.ridges) @ root if self.is_smoothed else None,
            may_be_separated=self.is_firth,
        )
        inference = self.infer(evidence)
        return estimates.inferred(replace(solution, covariance=inference.covariance), inference)

    def _information(self, family: Family, optimum: Point) -> Array:
        """Return the information about w, for each observation.

        The Hessian is that only under a canonical link, and without Firth's penalty.
        """
        if family.is_canonical and not self.is_firth:
            return np.asarray(optimum.hessian)
        observations = self.data.observations
        loss = self._loss(family, self._route.batches.reduce, observations, InformationLoss)
        information: Array = loss.at(optimum.w, 2).hessian
        if self.is_smoothed:
            information = information + np.diag(self._smoothing.ridges / observations)
        return information

    def _root_of_inverse_information(self, family: Family, optimum: Point) -> Array:
        """Return F, where F Fᵀ inverts the information about w in all the rows."""
        information = self._information(family, optimum)
        units = np.sqrt(information.diagonal())
        eigenvalues, eigenvectors = np.linalg.eigh(information / np.outer(units, units))
        eigenvalues = np.maximum(eigenvalues, np.finfo(float).eps) * self.data.observations
        return np.asarray(eigenvectors / np.sqrt(eigenvalues) / units[:, None])

    # Tuning the penalty.

    def grid(self) -> list[Params]:
        """Scale the penalties to the loss's slope and curvature at the model of the intercepts alone."""
        null = self._optimum(self.family, _CRUSHING_PENALTY * self.data.observations, self._null_start)
        point = null.objective.loss.at(null.point.w, 2)
        steepest = np.abs(point.gradient[self._is_penalised]).max(initial=0)
        curvatures = point.hessian.diagonal()[self._is_penalised]
        typical_curvature = curvatures.mean() if curvatures.any() else 1
        strengths = penalty_grid(self.spec, steepest, typical_curvature, self.data.summary, _GRID_POINTS)
        return [{"lambda_": strength} for strength in strengths]

    def path(self, grid: Sequence[Params]) -> Path:
        solutions = list(self._solutions_along(grid))
        return lambda rows: np.array([solution.predict(rows) for solution in solutions])

    def slopes_along(self, grid: Sequence[Params]) -> Array:
        sizes = [np.abs(solution.values[1:]).sum(axis=1) for solution in self._solutions_along(grid)]
        return np.array(sizes).T

    # Comparing sets of terms.

    def likelihood(self, largest: Estimator) -> Likelihood:
        assert isinstance(largest, Generalised)
        deviance = self._unpenalised_deviance
        log_likelihood, parameters = deviance.likelihood
        if self.family.dispersion == "at least 1" and largest._overdispersion != 1:
            return Likelihood(-deviance.value / (2 * largest._overdispersion), parameters)
        return Likelihood(log_likelihood / self.unit_weight, parameters)

    def score_tests(self, largest: Estimator, is_included: Array) -> Array | None:
        if not self.method.has(Trait.DESCENDS) or not self.data.design.intercept:
            return None
        return score_statistics(largest.data, self._unpenalised, is_included)

    def _with_options(self, **options: Any) -> Generalised:
        return type(self)(self.data, self.spec.changed(solver="auto", **options))

    @cached_property
    def _unpenalised(self) -> Coefficients:
        try:
            return self._with_options(penalty=None, lambda_=None).solve()
        except SeparationError:  # a light ridge comes near the fit that it tends to
            return self._with_options(penalty="ridge", lambda_=_LIGHT_RIDGE).solve()

    @property
    def _has_residual_df(self) -> bool:
        return self.data.observations > self.data.width + 1

    @cached_property
    def _unpenalised_deviance(self) -> Deviance:
        # This model only counts the coefficients. With too few rows for a rank, a ridge's counts them all.
        counter = self._with_options(penalty=None if self._has_residual_df else "ridge", lambda_=None)
        return counter._deviance(self._unpenalised)

    @cached_property
    def _overdispersion(self) -> float:
        """Counts or shares that vary more than their family allows would let every useless column in."""
        model = self if self._has_residual_df else type(self)(self.data.restricted(()), self.spec)
        return float(np.fmax(model._unpenalised_deviance.dispersion, self._least_dispersion))
