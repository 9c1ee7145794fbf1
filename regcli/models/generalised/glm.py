"""Generalised linear models. The registry gives each its family, and a few methods build on this."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from regcli.core.errors import DataError
from regcli.core.options.registry import Trait, is_iterative
from regcli.design.design import Design
from regcli.models.estimator import Estimates, Estimator, Likelihood, Path
from regcli.models.figures import Metrics, Params
from regcli.models.generalised.likelihood import (
    Deviance,
    are_whole_counts,
    deviance_of,
    family_evidence,
    mean_weight_of,
    score_statistics,
)
from regcli.models.generalised.parametrised import Parametrised
from regcli.models.generalised.separation import SeparationError, separation_error
from regcli.models.linear.coefficients import Coefficients
from regcli.models.linear.coordinates import penalty_grid, penalty_weights
from regcli.models.linear.dependence import dependence_notices, undetermined_directions
from regcli.models.linear.descent import descend, shortfall_notices, stopping_split
from regcli.models.sandwich.scores import Scores
from regcli.models.smooth.likelihood import Smoothing, smoothed
from regcli.models.smooth.stiffness import Penalties, SmoothFit, penalties_of, with_smooths
from regcli.numerics.arrays import Array, Batch, or_one
from regcli.numerics.families import Family, linear_predictor
from regcli.numerics.solvers import newton
from regcli.numerics.solvers.iteration import Run
from regcli.numerics.solvers.objective import InformationLoss, Objective, Point

_WARM_START_ROWS = 100_000
_WARM_START_STEPS = 6
_MOST_STEPS = 500
_MOST_PATH_STEPS = 30
# What a Newton step would gain, against the loss.
_ENOUGH_TO_TUNE = 1e-5
_LEVELLED = 1e-11
_AT_ROUNDING = 1e-18
_DRIFT = 0.1
"""A step that gains nothing, yet moves the linear predictors this far, is on its way to infinity."""
_LIGHT_RIDGE = 0.01
_CRUSHING_PENALTY = 1e12
_GRID_POINTS = 19


class Optimum(NamedTuple):
    family: Family
    objective: Objective
    point: Point
    run: Run


def _gain(objective: Objective, point: Point, step: Array) -> float:
    """Twice what a Newton step would take off a quadratic loss."""
    return float(step @ (point.hessian @ step) if objective.l1.any() else -point.gradient @ step)


class Generalised(Parametrised):
    @classmethod
    def for_design(cls, design: Design) -> type[Estimator]:
        if not design.effects:
            return cls
        from regcli.models.panel.estimators import PanelCounts

        return PanelCounts

    def seconds(self) -> float:
        size = self._size
        if self._is_held:
            product = 1e-4 + 1e-9 * self.outputs * self.data.compact.cells
            return product * (1500 if self.tunable(self.spec) else 100)
        step = self.data.count * (6e-8 * self.outputs + 1e-9 * size + 2e-11 * size**2) + 3e-11 * size**3
        return step * (300 if self.tunable(self.spec) else 7)

    @cached_property
    def _null_start(self) -> Array:
        """Near the model of the intercept alone."""
        start, (mean, offset) = np.zeros(len(self._is_penalised)), self._mean_target_and_offset()
        most = 1 if self.family.classifies else self.family.bounds[1]
        if self.data.design.intercept and self.outputs == 1 and 0 < mean < most:
            start[0] = (self.family.link.of(mean) - offset) / self._basis[0, 0]
        return start

    def _mean_target_and_offset(self) -> tuple[float, float]:
        summary = self.data.summary
        if not self.data.design.offsets:
            return summary.mean[-1], 0.0
        sums = self.data.reduce(
            lambda rows: np.array([rows.total(rows.y), rows.total(rows.y - rows.less_offset().y)])
        )
        mean, offset = sums / summary.weight
        return mean, offset

    def _start(self, family: Family, strength: float) -> Array:
        """On many rows, a fit to a sample saves most of the passes."""
        if self.is_smoothed:
            return self._smoothing.posterior.values
        data, start = self.data, self._null_start
        if self._is_held or data.count < _WARM_START_ROWS or len(data.subset.sample) < 20 * len(start):
            return start
        rows, full = data.design.batch(data.subset.sample), self._objective(family, strength)
        loss = self._loss(family, lambda function: function(rows), rows.observations)
        rough = Objective(
            loss, full.l1, full.l2 + 0.1 * self._loss_unit / len(rows)
        )  # a sample may be separated
        point, _ = next(islice(newton.steps(rough, rough.at(start, 2)), _WARM_START_STEPS, None))
        return point.w

    def _optimum(self, family: Family, strength: float, start: Array) -> Optimum:
        """With any parameters of the family's own estimated too."""
        return self._at_fixed_family(family, strength, start)

    def _at_fixed_family(self, family: Family, strength: float, start: Array) -> Optimum:
        """By Newton's method, to rounding."""
        objective, data = self._objective(family, strength), self.data
        if self.is_smoothed:
            objective = replace(objective, l2=self._smoothing.ridges / data.observations)
        first = objective.at(start, 2)
        if not math.isfinite(first.value):
            first = objective.at(self._null_start, 2)
        may_diverge = not strength and not self.is_firth
        losses, drifting = [], 0
        for point, step in islice(newton.steps(objective, first), _MOST_STEPS):
            losses.append(point.value)
            gain = _gain(objective, point, step) / (self._loss_unit + abs(point.value))
            if gain >= _LEVELLED:
                continue
            # Under separation the loss levels off while the coefficients march on.
            drifting = drifting + 1 if may_diverge and self._movement(step) > _DRIFT else 0
            if drifting == 2:
                raise separation_error(data, self.spec)
            if not drifting and (gain < _AT_ROUNDING or losses[-2:] == [point.value] * 2):
                return Optimum(family, objective, point, Run(point.w, point.value, True, losses))
        if self.is_firth:
            raise SeparationError("Firth's fit did not converge.", ["ridge"])
        raise DataError(f"{self.method.name} did not converge. Add --penalty ridge, or a larger --lambda.")

    @cached_property
    def _least_dispersion(self) -> float:
        """Counts that are not whole have units of their own, so their variance may be of any size."""
        if self.family.dispersion == "at least 1" and not are_whole_counts(
            self.family, self.data.design.response(self.data.subset.sample)
        ):
            return 0.0
        return self.unit_weight

    @cached_property
    def _loss_unit(self) -> float:
        """About the deviance of one row in a poor fit, which tolerances are relative to."""
        summary = self.data.summary
        mean_weight = summary.weight / self.data.observations
        if not self.family.is_for_counts:
            return mean_weight
        return mean_weight * min(1.0, float(or_one(self._mean_target_and_offset()[0])))

    @cached_property
    def _smoothing(self) -> Smoothing:
        penalties = Penalties(*map(self._like_w, penalties_of(self.data.design)))
        unpenalised = partial(self._objective, strength=0.0)
        return smoothed(
            self.data,
            penalties,
            self._null_start,
            self.family,
            unpenalised,
            self._family_at,
            self._least_dispersion,
        )

    @property
    def smooth_fit(self) -> SmoothFit:
        """Near enough to the optimum to be judged."""
        _, found, family = self._smoothing
        columns = self._like_w(np.arange(self.data.width + 1))
        freedoms = np.bincount(columns, found.freedoms, self.data.width + 1)
        return SmoothFit(
            Coefficients(family, self._values(found.values)), self._to_design(found.root), freedoms
        )

    def _movement(self, step: Array) -> float:
        """The sum over the rows of the squared change in the linear predictors."""
        summary = self.data.summary
        without_target = summary.select((*summary.keys[:-1], None))
        change = self._values(step) - self._values(0 * step)
        return float(without_target.sse(change).sum() * summary.count / summary.weight)

    def _fit(self) -> tuple[Coefficients, Optimum]:
        """With an iterative solver, the solution and the run are that solver's."""
        data, watched = stopping_split(self.data, self.spec)
        stepper, strength = type(self)(data, self.spec) if watched else self, self.parameters.lambda_ or 0.0
        best = stepper._optimum(self.family, strength, stepper._start(self.family, strength))
        if is_iterative(self.spec):
            objective = replace(best.objective, optimum=best.point)
            best = best._replace(
                run=descend(data, self.spec, objective, best.family, stepper._basis, watched)
            )
        return Coefficients(best.family, stepper._values(best.run.x)), best

    def solve(self) -> Coefficients:
        is_all_shrunk = self.is_smoothed and all(term.is_shrunk for term in self.data.design.terms)
        return self.smooth_fit.solution if is_all_shrunk else self._fit()[0]  # then it cannot be separated

    def grid(self) -> list[Params]:
        data, penalised = self.data, self._is_penalised
        null = self._optimum(self.family, _CRUSHING_PENALTY * data.observations, self._null_start)
        point = null.objective.loss.at(null.point.w, 2)
        steepest, curvature = (
            np.abs(point.gradient[penalised]).max(initial=0),
            point.hessian.diagonal()[penalised],
        )
        typical = curvature.mean() if curvature.any() else 1
        return [
            {"lambda_": x} for x in penalty_grid(self.spec, steepest, typical, data.summary, _GRID_POINTS)
        ]

    def path(self, grid: Sequence[Params]) -> Path:
        solutions = list(self._solutions(grid))
        return lambda rows: np.array([solution.predict(rows) for solution in solutions])

    def slopes_along(self, grid: Sequence[Params]) -> Array:
        return np.array([np.abs(solution.values[1:]).sum(axis=1) for solution in self._solutions(grid)]).T

    def _solutions(self, grid: Sequence[Params]) -> Iterator[Coefficients]:
        """With warm starts and a loose stop, since tuning needs few digits."""
        w, family = self._null_start, self.family
        for params in grid:
            family = self._family_at(family, w)
            objective = self._objective(family, params["lambda_"])
            for point, step in islice(newton.steps(objective, objective.at(w, 2)), _MOST_PATH_STEPS):
                w = point.w
                if _gain(objective, point, step) < _ENOUGH_TO_TUNE * point.value:
                    w = w + step
                    break
            yield Coefficients(family, self._values(w))

    def _family_at(self, family: Family, w: Array) -> Family:
        """With any parameters of its own estimated for these coefficients."""
        return family

    def _deviance(self, solution: Coefficients) -> Deviance:
        rank = (
            float(self._smoothing.posterior.freedoms.sum()) if self.is_smoothed else len(self._is_penalised)
        )
        return deviance_of(self.data, solution, rank, self._responses)

    def _refitted(self, **options: Any) -> Generalised:
        return type(self)(self.data, self.spec.changed(solver="auto", **options))

    @cached_property
    def _unpenalised(self) -> Coefficients:
        try:
            return self._refitted(penalty=None, lambda_=None).solve()
        except SeparationError:  # a light ridge comes near the fit that it tends to
            return self._refitted(penalty="ridge", lambda_=_LIGHT_RIDGE).solve()

    @cached_property
    def _unpenalised_deviance(self) -> Deviance:
        has_rank = self.data.observations > self.data.width + 1
        counter = self._refitted(penalty=None if has_rank else "ridge", lambda_=None)
        return counter._deviance(self._unpenalised)

    @cached_property
    def _overdispersion(self) -> float:
        """Counts or shares that vary more than their family allows would let every useless column in."""
        has_room = self.data.observations > self.data.width + 1
        judge = self if has_room else type(self)(self.data.restricted(()), self.spec)
        return float(np.fmax(judge._unpenalised_deviance.dispersion, self._least_dispersion))

    def likelihood(self, largest: Estimator) -> Likelihood:
        assert isinstance(largest, Generalised)
        deviance = self._unpenalised_deviance
        if self.family.dispersion == "at least 1" and largest._overdispersion != 1:
            return deviance.likelihood._replace(log_value=-deviance.value / (2 * largest._overdispersion))
        return deviance.likelihood._replace(log_value=deviance.likelihood.log_value / self.unit_weight)

    def score_tests(self, largest: Estimator, own: Array) -> Array | None:
        if not self.method.has(Trait.DESCENDS) or not self.data.design.intercept:
            return None
        return score_statistics(largest.data, self._unpenalised, own)

    def fit(self) -> Estimates:
        data, spec = self.data, self.spec
        solution, best = self._fit()
        solver = spec.solving.solver if is_iterative(spec) else "cd" if self._is_l1 else "newton"
        deviance, optimum = self._deviance(solution), best.point.value
        metrics = {"deviance": deviance.value} if self.shrinks else deviance.metrics(data.observations)
        metrics |= {} if self.shrinks else self._null_metrics(solution.family)
        found = Estimates(solution, solver, metrics, kept=self._kept, run=best.run, optimum=optimum)
        found = self.scored(replace(found, notices=shortfall_notices(best.run, optimum)))
        if self.is_smoothed:
            found = self._with_errors(found, solution, best.point, deviance)
            return with_smooths(
                replace(found, solver="reml", run=None),
                data.design,
                self.smooth_fit.freedoms,
                spec.inference.level,
            )
        if self._rank:
            found.notices += dependence_notices(data, self._rank)
            solution = replace(solution, undetermined=undetermined_directions(data, self._rank))
            found = replace(found, solution=solution)
            if best.run.converged and not spec.solving.early_stop:
                found = self._with_errors(found, solution, best.point, deviance)
        assert isinstance(found.solution, Coefficients)
        return replace(
            found, coefficients=found.solution.table(data.design, spec.inference.level, self._kept)
        )

    def _null_metrics(self, family: Family) -> Metrics:
        """Of the intercepts and any offset alone. As in R, the family keeps any parameter of its own."""
        null = type(self)(self.data.restricted(()), self.spec.changed(solver="auto", penalty=None))
        start, count = null._null_start, self.data.observations
        if len(start):
            deviance = 2 * count * null._at_fixed_family(family, 0.0, start).point.value
        else:
            deviance = deviance_of(null.data, Coefficients(family, np.zeros((1, self.outputs))), 0, 1).value
        return {"null_deviance": deviance, "df_null": count * self._responses - len(start)}

    @property
    def _is_l1(self) -> bool:
        return penalty_weights(self.spec, 1.0, self.data.summary)[0] > 0

    def _with_errors(
        self, found: Estimates, solution: Coefficients, best: Point, deviance: Deviance
    ) -> Estimates:
        family = solution.family

        def derivatives(rows: Batch) -> tuple[Array, Array]:
            eta = linear_predictor(rows, solution.values)
            return rows.weigh(family.score(rows.y, eta)), rows.weigh(family.information(rows.y, eta))

        root = self._inverse_information(family, best)
        batches = self._batches if self.outputs == 1 else self.data
        evidence = solution.evidence(
            self.data.design,
            scores=self._scores_type(batches, self._to_design(root), derivatives),
            roughness=(root.T * self._smoothing.ridges) @ root if self.is_smoothed else None,
            may_be_separated=self.is_firth,
            **family_evidence(family, deviance, mean_weight_of(self.data)),
        )
        inference = self.infer(evidence)
        return found.inferred(replace(solution, covariance=inference.covariance), inference)

    _scores_type = Scores

    def _information(self, family: Family, best: Point) -> Array:
        """About w, for each observation. The Hessian is that only for a canonical link with no penalty."""
        if family.is_canonical and not self.is_firth:
            return np.asarray(best.hessian)
        loss = self._loss(family, self._batches.reduce, self.data.observations, InformationLoss)
        ridges = np.diag(self._smoothing.ridges / self.data.observations) if self.is_smoothed else 0
        return np.asarray(loss.at(best.w, 2).hessian + ridges)

    def _inverse_information(self, family: Family, best: Point) -> Array:
        """F, where F Fᵀ inverts the information about w."""
        information = self._information(family, best)
        units = np.sqrt(information.diagonal())
        values, vectors = np.linalg.eigh(information / np.outer(units, units))
        values = np.maximum(values, np.finfo(float).eps) * self.data.observations
        return np.asarray(vectors / np.sqrt(values) / units[:, None])
