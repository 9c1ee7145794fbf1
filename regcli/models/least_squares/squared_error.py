"""What least squares has in common with and without a penalty."""

import math
from abc import abstractmethod
from dataclasses import replace

import numpy as np

from regcli.core.options.registry import is_stochastic
from regcli.core.options.spec import Spec
from regcli.models.estimator import Estimates, Estimator
from regcli.models.figures import JointTest, Metrics
from regcli.models.linear.coefficients import Coefficients
from regcli.models.linear.coordinates import Coordinates, penalty_weights
from regcli.models.linear.descent import descend, shortfall_notices, stopping_split
from regcli.numerics import distributions
from regcli.numerics.arrays import Array
from regcli.numerics.families import GAUSSIAN
from regcli.numerics.solvers.objective import Objective, SquaredLoss
from regcli.numerics.summary import Summary

NEAR_PERFECT = 1e-5
"""With less of the variance left than this, an SSE from cross-products has lost too many digits."""


class SummaryEstimator(Estimator):
    """A line that is fitted and scored from the rows' summary."""

    solution_type = Coefficients

    @classmethod
    def works_from_summary(cls, spec: Spec) -> bool:
        inference, solving = spec.inference, spec.solving
        reads_residuals = inference.se or inference.cluster or inference.diagnose or solving.early_stop
        return not reads_residuals and solving.solver not in ("qr", "svd") and not is_stochastic(spec)

    def _metrics(self, solution: Coefficients, sse: float | None = None) -> Metrics:
        """An `sse` that is given is more exact than any found here."""
        data, summary = self.data, self.data.summary
        total = summary.centred_if(data.design.intercept).squares[-1]
        summed, mae = float(summary.sse(solution.values)[0]), math.nan
        if data.is_cheap or (sse is None and summed < NEAR_PERFECT * total):
            by_row = self.training_errors(solution).metrics()
            summed, mae = by_row["sse"], by_row["mae"]
        return error_metrics(summed if sse is None else sse, mae, total, summary.weight)


class SquaredError(SummaryEstimator):
    """One that the iterative solvers can fit too."""

    @abstractmethod
    def _optimum(self, coordinates: Coordinates) -> tuple[Array, Array]:
        """Which of the coordinates are fitted, and their exact values."""

    def _coordinates(self, summary: Summary) -> Coordinates:
        return Coordinates(self.data.design, summary, not self.parameters.no_standardize)

    def _iterate(self) -> Estimates:
        (data, watched), spec = stopping_split(self.data, self.spec), self.spec
        stepper = type(self)(data, spec)
        coordinates = stepper._coordinates(data.summary)
        free, best = stepper._optimum(coordinates)
        basis = coordinates.basis[:, free]
        is_penalised = np.r_[self.parameters.penalize_intercept, np.ones(data.width)][free]
        l1, l2 = penalty_weights(spec, self.parameters.lambda_ or 0.0, data.summary)
        objective = Objective(SquaredLoss(data.summary, basis, best), l1 * is_penalised, l2 * is_penalised)
        optimum = objective.at(best)
        run = descend(data, spec, replace(objective, optimum=optimum), GAUSSIAN, basis, watched)
        solution, notices = Coefficients.of_line(basis @ run.x), shortfall_notices(run, optimum.value)
        return Estimates(solution, spec.solving.solver, run=run, optimum=optimum.value, notices=notices)


def error_metrics(sse: float, mae: float, total: float, weight: float) -> Metrics:
    """`total` is the SSE of the model without features, and `weight` that of all the rows."""
    mse, r2 = sse / weight, 1 - sse / total if total else math.nan
    return {"sse": sse, "mse": mse, "rmse": math.sqrt(mse), "mae": mae, "r2": r2}


def f_metrics(test: JointTest) -> Metrics:
    """The test that all the slopes are 0, where it is Wald's."""
    return {
        "f_statistic": test.statistic,
        "f_p_value": test.p_value,
        "f_df_residual": test.df_residual or math.nan,
    }


def inference_metrics(
    sse: float, total: float, count: int, rank: float, intercept: bool, log_weights: float
) -> Metrics:
    """The figures of R's summary of an unpenalised fit."""
    freedom, slopes = count - rank, rank - intercept
    variance = np.float64(sse) / freedom
    statistic = float((total - sse) / variance / slopes) if slopes else math.nan
    log_likelihood = float(distributions.gaussian_log_likelihood(sse, count, log_weights))
    return {
        "adj_r2": float(1 - variance * (count - intercept) / total) if total else math.nan,
        "sigma": math.sqrt(variance),
        "deviance": sse,
        "df_residual": freedom,
        "f_statistic": statistic,
        "f_p_value": distributions.f_p(statistic, slopes, freedom),
        **distributions.likelihood_metrics(log_likelihood, rank + 1, count),
    }
