"""Logistic, softmax, Poisson and gamma regression: one frame, with a family for each."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from regcli.compute.arrays import Array, Batch
from regcli.core import limits
from regcli.core.errors import DataError
from regcli.core.report import Json, Notice
from regcli.core.text import quoted
from regcli.data.dataset import Dataset
from regcli.estimation.estimator import Estimator, Fit, Params, Path
from regcli.linear.coefficients import Coefficients, dependence_notices, estimates_table
from regcli.linear.coordinates import Coordinates, penalty_grid, penalty_weights
from regcli.linear.covariance import Sandwich, wants_sandwich
from regcli.linear.descent import descend, shortfall_notices, stopping_split
from regcli.linear.least_squares import LeastSquares, TooFewRowsError, least_squares, undetermined_directions
from regcli.linear.separation import SeparationError, separation_error
from regcli.options.registry import is_iterative, method_of, penalty_of
from regcli.solvers import newton
from regcli.solvers.firth import FirthLoss
from regcli.solvers.iteration import Run
from regcli.solvers.objective import DevianceLoss, Objective, Point
from regcli.stats import inference
from regcli.stats.families import FAMILIES, linear_predictor

_WARM_START_ROWS = 100_000
_MOST_STEPS = 500
_NOTABLE_DISPERSION = 1.5


class Generalised(Estimator):
    solution_type = Coefficients

    def __init__(self, data: Dataset) -> None:
        super().__init__(data)
        name = method_of(data.spec).family or ""
        self.shrinks, self.is_firth = penalty_of(data.spec) is not None, data.spec.penalty == "firth"
        self.family_name, self.outputs = name, 1
        if name == "multinomial":  # shrinking treats all classes alike, so then none is the reference
            self.family_name = f"symmetric {name}" if self.shrinks else name
            self.outputs = data.classes if self.shrinks else data.classes - 1
        self.family = FAMILIES[self.family_name]
        if self.outputs * (data.width + 1) > limits.TERMS + 1:
            raise DataError(
                f"{data.classes} classes of {data.width:,} terms pass the limit of {limits.TERMS:,} "
                "coefficients. Use fewer columns."
            )

    def seconds(self) -> float:
        size = self.outputs * (self.data.width + 1)
        step = self.data.count * (6e-8 * self.outputs + 1e-9 * size + 2e-11 * size**2) + 3e-11 * size**3
        return step * (300 if self.tunable(self.spec) else 7)

    @cached_property
    def _rank(self) -> LeastSquares | None:
        try:
            return None if self.shrinks else least_squares(self.data)
        except TooFewRowsError:
            raise SeparationError(
                "There are more terms than rows, so they fit any target.", ("ridge",)
            ) from None

    @cached_property
    def _coordinates(self) -> Coordinates:
        """Without a penalty or visible steps, the choice changes nothing, so the better conditioned
        serves.
        """
        raw = self.spec.no_standardize and (self.shrinks or is_iterative(self.spec))
        return Coordinates(self.data.design, self.data.summary, not raw)

    @cached_property
    def _kept(self) -> Array:
        return self._rank.factorised.kept if self._rank else np.ones(self.data.width, dtype=bool)

    @cached_property
    def _is_orthogonalised(self) -> bool:
        ill_conditioned = self._rank is not None and self._rank.factorised.condition > 1e6
        return ill_conditioned and not is_iterative(self.spec)

    @cached_property
    def _basis(self) -> Array:
        if self._rank and self._is_orthogonalised:
            return np.asarray(self._rank.inverse * math.sqrt(self.data.summary.weight))
        return self._coordinates.basis[:, self._coordinates.free(self._kept)]

    def _loss(
        self, reduce: Callable[..., Any], count: int, expected: bool = False, firth: bool = False
    ) -> DevianceLoss:
        basis, loss = self._basis, FirthLoss if firth else DevianceLoss
        if not self._is_orthogonalised:
            return loss(reduce, count, self.family, basis, expected)

        def transformed(function: Callable[[Batch], Any]) -> Any:
            """Products of nearly dependent terms would lose every digit, so the rows change basis first."""
            return reduce(lambda batch: function(batch.in_basis(basis)))

        identity = np.eye(basis.shape[1] + 1)[:, 1:]
        return loss(transformed, count, self.family, identity, expected)

    def _objective(self, strength: float) -> Objective:
        data = self.data
        charged = np.r_[self.spec.penalize_intercept, np.ones(data.width)][self._coordinates.free(self._kept)]
        charged = np.tile(charged, self.outputs)
        l1, l2 = penalty_weights(self.spec, strength, data.summary)
        # A trace of ridge pins the intercepts down when they can all shift, or a fold lacks a class.
        trace = 1e-10 * (charged == 0) * self.shrinks
        loss = self._loss(data.reduce, data.observations, firth=self.is_firth)
        return Objective(loss, l1 * charged, l2 * charged + trace)

    def _null_start(self) -> Array:
        start, mean = np.zeros((self.outputs, self._basis.shape[1])), self.data.summary.mean[-1]
        if self.data.design.intercept and self.outputs == 1 and mean > 0:
            odds = mean / max(1 - mean, 1e-9) if self.family.classifies else mean
            start[0, 0] = math.log(odds) / self._basis[0, 0]
        return start.ravel()

    def _start(self, objective: Objective) -> Array:
        """On many rows, a fit to a sample saves most of the passes."""
        start = self._null_start()
        if self.data.count < _WARM_START_ROWS or len(self.data.subset.sample) < 20 * len(start):
            return start
        batch = self.data.design.batch(self.data.subset.sample)
        rough = Objective(
            self._loss(lambda function: function(batch), batch.observations),
            objective.l1,
            objective.l2 + 0.1 / len(batch),
        )
        point = rough.at(start, 2)
        for _ in range(6):
            point = newton.advance(rough, point, newton.direction(rough, point))
        return point.w

    def _optimise(self, objective: Objective, start: Array) -> tuple[Point, Run]:
        """Newton's method, to rounding."""
        point, drifting = objective.at(start, 2), 0
        if not math.isfinite(point.value):
            point = objective.at(self._null_start(), 2)
        run, unit = (
            Run(start, point.value, True, [point.value]),
            self.data.summary.weight / self.data.observations,
        )
        unbounded = not self.spec.lambda_ and not self.is_firth
        for _ in range(_MOST_STEPS):
            step = newton.direction(objective, point)
            gain = step @ point.hessian @ step / (unit + abs(point.value))
            if gain < 1e-11:
                # Under separation the loss levels off while the coefficients march on.
                drifting = drifting + 1 if unbounded and self._movement(step) > 0.1 else 0
                if drifting == 2:
                    raise separation_error(self.data)
                if not drifting and (gain < 1e-18 or run.loss[-2:] == [point.value] * 2):
                    run.x, run.value = point.w, point.value
                    return point, run
            point = newton.advance(objective, point, step)
            run.loss.append(point.value)
        if self.is_firth:
            raise SeparationError("Firth's fit did not converge.", ("ridge",))
        raise DataError(f"{self.spec.method} did not converge. Add --penalty ridge, or a larger --lambda.")

    def _movement(self, step: Array) -> float:
        """The sum over the rows of the squared change in the linear predictor."""
        summary, change = self.data.summary, self._values(step)
        without_target = summary.select((*summary.keys[:-1], None))
        return float(without_target.sse(change).sum() * summary.count / summary.weight)

    def _values(self, w: Array) -> Array:
        values = self._basis @ w.reshape(self.outputs, -1).T
        if self.family_name.startswith("symmetric") and not self.spec.penalize_intercept:
            values -= np.outer(
                self._basis[:, 0], self.data.design.intercept * w.reshape(self.outputs, -1)[:, 0].mean()
            )
        return np.asarray(values)

    def _fit(self) -> tuple[Array, Point, Run]:
        """The values, the exact optimum, and the way to the values."""
        data, watched = stopping_split(self.data)
        stepper = Generalised(data) if watched else self
        objective = stepper._objective(self.spec.lambda_ or 0.0)
        best, run = stepper._optimise(objective, stepper._start(objective))
        if is_iterative(self.spec):
            run = descend(data, replace(objective, optimum=best), self.family, stepper._basis, watched)
        return stepper._values(run.x), best, run

    def solve(self) -> Coefficients:
        return Coefficients(self.family_name, self._fit()[0])

    def grid(self) -> list[Params]:
        objective, data = self._objective(1.0), self.data
        charged = (objective.l1 + objective.l2) > 1e-9 / data.observations + 1e-10
        null = self._objective(1e12 * data.observations)
        point = objective.loss.at(self._optimise(null, self._null_start())[0].w, 2)
        steepest, curvature = (
            np.abs(point.gradient[charged]).max(initial=0),
            point.hessian.diagonal()[charged],
        )
        values = penalty_grid(
            self.spec, steepest, curvature.mean() if curvature.any() else 1, data.summary, 19
        )
        return [{"lambda_": value} for value in values]

    def path(self, grid: Sequence[Params]) -> Path:
        solutions = self.solutions(grid)
        return lambda x: np.array([solution.predict(x) for solution in solutions])

    def solutions(self, grid: Sequence[Params]) -> list[Coefficients]:
        w, solutions = self._null_start(), []
        for point in grid:
            objective = self._objective(point["lambda_"])
            at = objective.at(w, 2)
            for _ in range(30):  # warm starts and a loose stop: tuning needs few digits
                step = newton.direction(objective, at)
                if step @ at.hessian @ step < 1e-5 * at.value:
                    break
                at = newton.advance(objective, at, step)
            w = at.w + step
            solutions.append(Coefficients(self.family_name, self._values(w)))
        return solutions

    def explain(self) -> Fit:
        data, spec = self.data, self.spec
        values, best, run = self._fit()
        solution = Coefficients(self.family_name, values)
        solver = spec.solver if is_iterative(spec) else "cd" if self._objective(1).l1.any() else "newton"
        fit = Fit(
            solution,
            solver,
            kept=self._kept,
            run=run,
            optimum=best.value,
            notices=shortfall_notices(run, best.value),
        )
        fit = self.scored(replace(fit, metrics=self.likelihood(solution)))
        if self._rank:
            fit.notices += dependence_notices(data, self._rank.problem, self._rank.factorised)
            fit.solution = solution = replace(
                solution, undetermined=undetermined_directions(data, self._rank)
            )
            if run.converged and not spec.early_stop:
                self._add_errors(fit, solution, best)
        fit.coefficients = estimates_table(data.design, fit.solution, self._kept, spec.level)
        return fit

    def likelihood(self, solution: Coefficients) -> Json:
        """The deviance and, without a penalty, the dispersion and the information criteria."""
        data, family, values = self.data, FAMILIES[solution.family], solution.values

        def sums(batch: Batch) -> Array:
            eta = linear_predictor(batch.x, values)
            pearson = (
                0 * batch.y
                if family.classifies
                else (batch.y - (mean := family.predict(eta))) ** 2 / family.variance(mean)
            )
            return np.array([batch.weigh(part).sum() for part in (family.deviance(batch.y, eta), pearson)])

        deviance, pearson = data.reduce(sums).tolist()
        if self.shrinks:
            return {"deviance": deviance}
        rank = self.outputs * self._basis.shape[1]
        scale = np.float64(deviance / data.summary.weight if family.estimates_scale else 1.0)
        saturated = (
            0 if family.classifies else data.reduce(lambda b: b.weigh(family.saturated(b.y, scale)).sum())
        )
        freedom = data.observations * (self.outputs if family.classifies else 1) - rank
        return {
            "deviance": deviance,
            "dispersion": pearson / freedom if freedom > 0 and not family.classifies else math.nan,
            "df_residual": freedom,
            **inference.criteria(
                float(saturated - deviance / (2 * scale)), rank + family.estimates_scale, data.observations
            ),
        }

    def _inverse_information(self, best: Point) -> Array:
        """F, where F Fᵀ inverts Fisher's information about the values."""
        basis, hessian, count = self._basis, best.hessian, self.data.observations
        # The Hessian is the information only for a canonical link with no penalty.
        if self.family.estimates_scale or self.is_firth:
            hessian = self._loss(self.data.reduce, count, expected=True).at(best.w, 2).hessian
        units = np.sqrt(hessian.diagonal())
        values, vectors = np.linalg.eigh(hessian / np.outer(units, units))
        root = vectors / np.sqrt(np.maximum(values, 1e-16) * count) / units[:, None]
        return np.asarray((basis @ root.reshape(self.outputs, basis.shape[1], -1)).reshape(-1, len(root)))

    def _add_errors(self, fit: Fit, solution: Coefficients, best: Point) -> None:
        family, inverse = self.family, self._inverse_information(best)
        dispersion, freedom = fit.metrics["dispersion"], fit.metrics["df_residual"]
        if wants_sandwich(self.data):

            def derivatives(batch: Batch) -> tuple[Array, Array]:
                eta = linear_predictor(batch.x, solution.values)
                return batch.weigh(family.score(batch.y, eta)), batch.weigh(family.information(eta))

            fit.solution = replace(solution, freedom=freedom if family.estimates_scale else None)
            Sandwich(self.data, inverse, derivatives).apply(fit)
            return
        widened = not family.estimates_scale and self.spec.se is None and dispersion > 1
        if not widened and not family.estimates_scale:
            fit.solution, fit.errors = replace(solution, spread=inverse), {"standard_errors": "classical"}
        elif math.isfinite(dispersion):
            fit.solution = replace(solution, spread=inverse * math.sqrt(dispersion), freedom=freedom)
            fit.errors = {"standard_errors": "quasi-poisson" if widened else "classical"}
        if widened and dispersion > _NOTABLE_DISPERSION:
            design = self.data.design
            tallied = (
                f" If {quoted(design.weights)} counts rows, use --frequency, not --weights."
                if design.weights
                else ""
            )
            message = (
                f"The counts in {quoted(design.target.name)} vary {dispersion:.3g} times as much as "
                f"Poisson's, so the standard errors are widened. --se classical does not.{tallied}"
            )
            fit.notices.append(Notice("overdispersed", message))
