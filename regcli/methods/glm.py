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
from regcli.core.registry import is_iterative, method_of
from regcli.core.report import Json, Notice
from regcli.core.text import quoted
from regcli.data.dataset import Dataset
from regcli.methods.base import Estimator, Fit, Params, Path
from regcli.methods.coefficients import Coefficients, dependence_notices, estimates_table
from regcli.methods.coordinates import Coordinates, penalty_grid, penalty_weights
from regcli.methods.covariance import sandwich_spread, wants_sandwich
from regcli.methods.descent import descend, shortfall_notices, stopping_split
from regcli.methods.least_squares import LeastSquares, TooFewRowsError, least_squares
from regcli.methods.separation import SeparationError, separation_error
from regcli.solvers import newton
from regcli.solvers.iteration import Run
from regcli.solvers.objective import DevianceLoss, Objective, Point
from regcli.stats import inference
from regcli.stats.families import FAMILIES, linear_predictor

_WARM_START_ROWS = 100_000


class Generalised(Estimator):
    solution_type = Coefficients

    def __init__(self, data: Dataset) -> None:
        super().__init__(data)
        name = method_of(data.spec).family or ""
        # A penalty treats all classes alike, so none is the reference.
        self.family_name = f"symmetric {name}" if name == "multinomial" and data.spec.penalty else name
        self.family = FAMILIES[self.family_name]
        self.outputs = data.classes - (not data.spec.penalty) if name == "multinomial" else 1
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
            return None if self.spec.penalty else least_squares(self.data)
        except TooFewRowsError:
            raise SeparationError(
                "There are more terms than rows, so they fit any target. Add --penalty ridge."
            ) from None

    @cached_property
    def _coordinates(self) -> Coordinates:
        """Without a penalty or visible steps, the choice changes nothing, so the better conditioned
        serves.
        """
        raw = self.spec.no_standardize and (self.spec.penalty or is_iterative(self.spec))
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

    def _loss(self, reduce: Callable[..., Any], count: int, expected: bool = False) -> DevianceLoss:
        basis = self._basis
        if not self._is_orthogonalised:
            return DevianceLoss(reduce, count, self.family, basis, expected)

        def transformed(function: Callable[[Batch], Any]) -> Any:
            """Products of nearly dependent terms would lose every digit, so the rows change basis first."""
            return reduce(lambda batch: function(batch.in_basis(basis)))

        identity = np.eye(basis.shape[1] + 1)[:, 1:]
        return DevianceLoss(transformed, count, self.family, identity, expected)

    def _objective(self, strength: float) -> Objective:
        data = self.data
        charged = np.r_[self.spec.penalize_intercept, np.ones(data.width)][self._coordinates.free(self._kept)]
        charged = np.tile(charged, self.outputs)
        l1, l2 = penalty_weights(self.spec, strength, data.summary)
        # A trace of ridge pins the intercepts down when they can all shift, or a fold lacks a class.
        trace = 1e-10 * (charged == 0) * bool(self.spec.penalty)
        return Objective(self._loss(data.reduce, data.count), l1 * charged, l2 * charged + trace)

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
            self._loss(lambda function: function(batch), len(batch)),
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
        run, unit = Run(start, point.value, True, [point.value]), self.data.summary.weight / self.data.count
        for _ in range(200):
            step = newton.direction(objective, point)
            gain = step @ point.hessian @ step / (unit + point.value)
            if gain < 1e-11:
                # Under separation the loss levels off while the coefficients march on.
                drifting = drifting + 1 if not self.spec.lambda_ and self._movement(step) > 0.1 else 0
                if drifting == 2:
                    raise separation_error(self.data)
                if not drifting and (gain < 1e-18 or run.loss[-2:] == [point.value] * 2):
                    run.x, run.value = point.w, point.value
                    return point, run
            point = newton.advance(objective, point, step)
            run.loss.append(point.value)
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
        charged = (objective.l1 + objective.l2) > 1e-9 / data.count + 1e-10
        null = self._objective(1e12 * data.count)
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
            if run.converged and not spec.early_stop:
                fit.solution = solution = self._with_inference(solution, best, fit)
        fit.coefficients = estimates_table(data.design, solution, self._kept, spec.level)
        return fit

    def likelihood(self, solution: Coefficients) -> Json:
        """The deviance and, without a penalty, the dispersion and the information criteria."""
        data, family, values = self.data, self.family, solution.values

        def sums(batch: Batch) -> Array:
            eta = linear_predictor(batch.x, values)
            pearson = (
                0 * batch.y
                if family.classifies
                else (batch.y - (mean := family.predict(eta))) ** 2 / family.variance(mean)
            )
            return np.array([batch.weigh(part).sum() for part in (family.deviance(batch.y, eta), pearson)])

        deviance, pearson = data.reduce(sums).tolist()
        if self.spec.penalty:
            return {"deviance": deviance}
        rank = self.outputs * self._basis.shape[1]
        scale = np.float64(deviance / data.summary.weight if family.estimates_scale else 1.0)
        saturated = (
            0 if family.classifies else data.reduce(lambda b: b.weigh(family.saturated(b.y, scale)).sum())
        )
        freedom = data.count * (self.outputs if family.classifies else 1) - rank
        return {
            "deviance": deviance,
            "dispersion": pearson / freedom if freedom > 0 and not family.classifies else math.nan,
            "df_residual": freedom,
            **inference.criteria(
                float(saturated - deviance / (2 * scale)), rank + family.estimates_scale, data.count
            ),
        }

    def _inverse_information(self, best: Point) -> Array:
        """F, where F Fᵀ inverts Fisher's information about the values."""
        basis, hessian = self._basis, best.hessian
        if self.family.estimates_scale:  # its link is not canonical, so the Hessian is not the information
            hessian = self._loss(self.data.reduce, self.data.count, expected=True).at(best.w, 2).hessian
        units = np.sqrt(hessian.diagonal())
        values, vectors = np.linalg.eigh(hessian / np.outer(units, units))
        root = vectors / np.sqrt(np.maximum(values, 1e-16) * self.data.count) / units[:, None]
        return np.asarray((basis @ root.reshape(self.outputs, basis.shape[1], -1)).reshape(-1, len(root)))

    def _with_inference(self, solution: Coefficients, best: Point, fit: Fit) -> Coefficients:
        family, metrics = self.family, fit.metrics
        inverse = self._inverse_information(best)
        dispersion, freedom = (
            metrics["dispersion"],
            metrics["df_residual"] if family.estimates_scale else None,
        )
        if wants_sandwich(self.data):

            def terms(batch: Batch) -> tuple[Array, Array]:
                eta = linear_predictor(batch.x, solution.values)
                return batch.weigh(family.score(batch.y, eta)), batch.weigh(family.information(eta))

            spread, clusters = sandwich_spread(self.data, inverse, terms, least_squares=False)
            return replace(solution, spread=spread, freedom=clusters or freedom)
        widened = not family.estimates_scale and self.spec.se is None and dispersion > 1
        if widened and dispersion > 1.5:
            message = (
                f"The counts in {quoted(self.data.design.target.name)} vary {dispersion:.3g} times as "
                "much as Poisson's"
            )
            fit.notices.append(
                Notice(
                    "overdispersed",
                    f"{message}, so the standard errors are widened. --se classical does not.",
                )
            )
        if not (widened or family.estimates_scale):
            return replace(solution, spread=inverse)
        if not math.isfinite(dispersion):
            return solution
        return replace(solution, spread=inverse * math.sqrt(dispersion), freedom=metrics["df_residual"])
