"""What least squares has in common with and without a penalty."""

import math
from abc import abstractmethod
from dataclasses import replace

import numpy as np

from regcli.compute.arrays import Array
from regcli.core.report import Json
from regcli.estimation.estimator import Estimator, Fit
from regcli.linear.coefficients import Coefficients
from regcli.linear.coordinates import Coordinates, penalty_weights
from regcli.linear.descent import descend, shortfall_notices, stopping_split
from regcli.options.registry import SOLVERS, is_iterative
from regcli.options.spec import Spec
from regcli.solvers.objective import Objective, SquaredLoss
from regcli.stats.families import FAMILIES
from regcli.stats.metrics import Errors
from regcli.stats.summary import Summary

NEAR_PERFECT = 1e-5
"""With less of the variance left than this, an SSE from cross-products has lost too many digits."""


def line_of(values: Array) -> Coefficients:
    return Coefficients("gaussian", values.reshape(-1, 1))


class SquaredError(Estimator):
    solution_type = Coefficients

    @classmethod
    def works_from_summary(cls, spec: Spec) -> bool:
        rows = spec.se or spec.cluster or spec.diagnose or spec.early_stop or spec.solver in ("qr", "svd")
        return not rows and not (is_iterative(spec) and SOLVERS[spec.solver].stochastic)

    @abstractmethod
    def _optimum(self, coordinates: Coordinates) -> tuple[Array, Array]:
        """Which of the coordinates are fitted, and their exact values."""

    def _coordinates(self, summary: Summary) -> Coordinates:
        return Coordinates(self.data.design, summary, not self.spec.no_standardize)

    def _iterate(self) -> Fit:
        (data, watched), spec = stopping_split(self.data), self.spec
        stepper = type(self)(data)
        coordinates = stepper._coordinates(data.summary)
        free, best = stepper._optimum(coordinates)
        basis, charged = coordinates.basis[:, free], np.r_[spec.penalize_intercept, np.ones(data.width)][free]
        l1, l2 = penalty_weights(spec, spec.lambda_ or 0.0, data.summary)
        objective = Objective(SquaredLoss(data.summary, basis, best), l1 * charged, l2 * charged)
        optimum = objective.at(best)
        run = descend(data, replace(objective, optimum=optimum), FAMILIES["gaussian"], basis, watched)
        notices = shortfall_notices(run, optimum.value)
        return Fit(line_of(basis @ run.x), spec.solver, run=run, optimum=optimum.value, notices=notices)

    def _metrics(self, solution: Coefficients, sse: float | None = None) -> Json:
        data, summary = self.data, self.data.summary
        errors = Errors.from_summary(summary, solution.values)
        total = (summary if data.design.intercept else summary.uncentred()).squares[-1]
        if data.is_cheap or (sse is None and errors.sums["squared"][0] < NEAR_PERFECT * total):
            errors = self.training_errors(solution)
        sse = errors.metrics()["sse"] if sse is None else sse
        mse, r2 = sse / summary.weight, 1 - sse / total if total else math.nan
        return {"sse": sse, "mse": mse, "rmse": math.sqrt(mse), "mae": errors.mean_loss("absolute"), "r2": r2}
