"""Finds a generalised model's coefficients by Newton's method: where to start, and when to stop."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from regcli.core.errors import DataError
from regcli.models.figures import Params
from regcli.models.generalised.likelihood import are_whole_counts
from regcli.models.generalised.objective import GeneralisedObjective
from regcli.models.generalised.separation import SeparationError, refuse_dwarfed_columns, separation_error
from regcli.models.linear.coefficients import Coefficients
from regcli.models.smooth.likelihood import Smoothing, SmoothingProblem
from regcli.models.smooth.penalties import Penalties, penalties_of
from regcli.numerics.arrays import Array, Batch, or_one
from regcli.numerics.families import Family
from regcli.numerics.matrix import is_definite
from regcli.numerics.solvers import newton
from regcli.numerics.solvers.iteration import Run
from regcli.numerics.solvers.newton import ObjectiveProblem, Step
from regcli.numerics.solvers.objective import Objective, Point

_MOST_STEPS = 500
_MOST_PATH_STEPS = 30

_WARM_START_ROWS = 100_000
_WARM_START_STEPS = 6
_SAMPLED_ROWS_PER_COEFFICIENT = 20
_SAMPLE_RIDGE = 0.1
"""A sample may be separated where all the rows are not."""

# These three are what a Newton step would gain, as a share of the loss.
_GAIN_ENOUGH_TO_TUNE = 1e-5
_GAIN_LEVELLED = 1e-11
_GAIN_AT_ROUNDING = 1e-18

_DRIFT = 0.1
"""A step that gains nothing, yet moves the linear predictors this far, is on its way to infinity.

It is a sum of squares over the rows, in units of the link's `tail_step`.
"""
_DRIFTS_OF_SEPARATION = 2
_LEAST_SOUND_PIVOT = 1e-6

# A column is blamed for a failed fit if huge values drag its mean this many IQRs from its median.
_FAR_ENOUGH_TO_SEEM_SEPARATED = 1e3
_FAR_ENOUGH_TO_STOP_SHORT = 1e5


@dataclass(frozen=True)
class Optimum:
    """Where the objective is least, with the family that it was built from and the steps that led there."""

    family: Family
    objective: Objective
    point: Point
    run: Run


class _Means(NamedTuple):
    target: float
    offset: float


@dataclass
class _Convergence:
    """The stopping rule of a final fit: go on to rounding, unless the coefficients run off to infinity."""

    problem: ObjectiveProblem
    loss_unit: float
    is_drift: Callable[[Array], bool]
    losses: list[float] = field(default_factory=list)
    drifts_in_a_row: int = 0

    @property
    def is_separated(self) -> bool:
        return self.drifts_in_a_row == _DRIFTS_OF_SEPARATION

    def should_stop(self, step: Step) -> bool:
        """Stop once a step would gain only rounding, or the loss has levelled off and no longer falls."""
        loss = step.origin.value
        is_stuck = bool(self.losses) and self.losses[-1] == loss
        self.losses.append(loss)
        gain = self.problem.gain(step) / (self.loss_unit + abs(loss))
        if gain >= _GAIN_LEVELLED:
            return False
        # Under separation the loss levels off while the coefficients march on.
        if self.is_drift(step.change):
            self.drifts_in_a_row += 1
            return self.is_separated
        self.drifts_in_a_row = 0
        return gain < _GAIN_AT_ROUNDING or is_stuck


class GeneralisedOptimiser(GeneralisedObjective):
    """The second of three layers, which minimises the objective.

    A model whose family has parameters of its own, such as θ, overrides `_optimum` and `_family_at`.
    """

    def _optimum(self, family: Family, strength: float, start: Array) -> Optimum:
        """Estimate the coefficients, and any parameters that the family has."""
        return self._optimum_at_fixed_family(family, strength, start)

    def _family_at(self, family: Family, w: Array) -> Family:
        """Estimate any parameters that the family has, for these coefficients."""
        return family

    def _optimum_at_fixed_family(self, family: Family, strength: float, start: Array) -> Optimum:
        """Estimate the coefficients by Newton's method, to rounding."""
        objective = self._objective(family, strength)
        if self.is_smoothed:
            objective = replace(objective, l2=self._smoothing.ridges / self.data.observations)
        first = objective.at(start, 2)
        if not math.isfinite(first.value):
            first = objective.at(self._null_start, 2)

        may_diverge = not strength and not self.is_firth
        least_drift = _DRIFT * family.link.tail_step**2

        def is_drift(change: Array) -> bool:
            return may_diverge and self._movement(change) > least_drift

        problem = ObjectiveProblem(objective)
        convergence = _Convergence(problem, self._loss_unit, is_drift)
        outcome = newton.minimise(problem, first, convergence.should_stop, _MOST_STEPS)
        if convergence.is_separated:
            refuse_dwarfed_columns(self.data, _FAR_ENOUGH_TO_SEEM_SEPARATED)
            raise separation_error(self.data, self.spec)
        if may_diverge and _is_ill_conditioned(outcome.point):
            refuse_dwarfed_columns(self.data, _FAR_ENOUGH_TO_STOP_SHORT)
        if outcome.last_step is None:
            if self.is_firth:
                raise SeparationError("Firth's fit did not converge.", ["ridge"])
            raise DataError(
                f"{self.method.name} did not converge. Add --penalty ridge, or a larger --lambda."
            )
        point = outcome.point
        return Optimum(family, objective, point, Run(point.w, point.value, True, convergence.losses))

    def _movement(self, change: Array) -> float:
        """Sum over the rows the squared change in the linear predictors that this change in w makes."""
        summary = self.data.summary
        without_target = summary.select((*summary.keys[:-1], None))
        in_coefficients = self._coefficients(change) - self._coefficients(np.zeros_like(change))
        return float(without_target.sse(in_coefficients).sum() * summary.count / summary.weight)

    @cached_property
    def _loss_unit(self) -> float:
        """About the deviance of one row in a poor fit, which tolerances are relative to."""
        mean_weight = self.data.summary.weight / self.data.observations
        if not self.family.is_for_counts:
            return mean_weight
        return mean_weight * min(1.0, float(or_one(self._means.target)))

    def _start(self, family: Family, strength: float) -> Array:
        """Return the w from which the final fit begins."""
        if self.is_smoothed:
            return self._smoothing.posterior.values
        data = self.data
        if self._avoids_hessian or data.count < _WARM_START_ROWS:
            return self._null_start
        if len(data.subset.sample) < _SAMPLED_ROWS_PER_COEFFICIENT * len(self._null_start):
            return self._null_start
        return self._warm_start(family, strength)

    def _warm_start(self, family: Family, strength: float) -> Array:
        """Take a few steps on a sample, which on many rows saves most of the passes."""
        sample = self.data.design.batch(self.data.subset.sample)
        on_all_rows = self._objective(family, strength)
        on_sample = Objective(
            self._loss(family, lambda function: function(sample), sample.observations),
            on_all_rows.l1,
            on_all_rows.l2 + _SAMPLE_RIDGE * self._loss_unit / len(sample),
        )
        first = on_sample.at(self._null_start, 2)
        return newton.minimise(ObjectiveProblem(on_sample), first, lambda _: False, _WARM_START_STEPS).point.w

    @cached_property
    def _null_start(self) -> Array:
        """A w near the model of the intercept alone."""
        start = np.zeros(len(self._is_penalised))
        means = self._means
        highest = 1 if self.family.classifies else self.family.bounds[1]
        if self.data.design.intercept and self.outputs == 1 and 0 < means.target < highest:
            start[0] = (self.family.link.of(means.target) - means.offset) / self._route.basis[0, 0]
        return start

    @cached_property
    def _means(self) -> _Means:
        summary = self.data.summary
        if not self.data.design.offsets:
            return _Means(summary.mean[-1], 0.0)

        def totals(rows: Batch) -> Array:
            offset = rows.y - rows.less_offset().y
            return np.array([rows.total(rows.y), rows.total(offset)])

        return _Means(*self.data.reduce(totals) / summary.weight)

    def _solutions_along(self, grid: Sequence[Params]) -> Iterator[Coefficients]:
        """Fit at each penalty of the grid, starting from the fit before."""
        w = self._null_start
        family = self.family
        for params in grid:
            family = self._family_at(family, w)
            w = _rough_minimum(self._objective(family, params["lambda_"]), w)
            yield Coefficients(family, self._coefficients(w))

    @cached_property
    def _smoothing(self) -> Smoothing:
        """The stiffness of the smooth terms, with a fit that is near the optimum."""
        by_column = penalties_of(self.data.design)
        problem = SmoothingProblem(
            self.data,
            Penalties(self._like_w(by_column.groups), self._like_w(by_column.roughness)),
            self.family,
            objective_of=partial(self._objective, strength=0.0),
            family_at=self._family_at,
            least_dispersion=self._least_dispersion,
        )
        return problem.solve(self._null_start)

    @cached_property
    def _least_dispersion(self) -> float:
        """The dispersion that the family takes for granted, on the scale of the weights.

        Counts that are not whole have arbitrary units, so their variance may be of any size.
        """
        if self.family.dispersion == "at least 1":
            sampled_target = self.data.design.response(self.data.subset.sample)
            if not are_whole_counts(self.family, sampled_target):
                return 0.0
        return self.unit_weight


def _is_ill_conditioned(point: Point) -> bool:
    """Tell whether the Hessian, in units that give it a diagonal of ones, is nearly singular or unknown."""
    if not isinstance(point.hessian, np.ndarray):
        return True
    units = or_one(np.sqrt(np.abs(point.hessian.diagonal())))
    return not is_definite(point.hessian / np.outer(units, units), least_pivot=_LEAST_SOUND_PIVOT)


def _rough_minimum(objective: Objective, start: Array) -> Array:
    """Minimise with a loose stop, since tuning needs few digits. The last step is taken unchecked."""
    problem = ObjectiveProblem(objective)

    def is_near_enough(step: Step) -> bool:
        return problem.gain(step) < _GAIN_ENOUGH_TO_TUNE * step.origin.value

    outcome = newton.minimise(problem, objective.at(start, 2), is_near_enough, _MOST_PATH_STEPS)
    if outcome.last_step is None:
        return outcome.point.w
    return np.asarray(outcome.point.w + outcome.last_step.change)
