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
        inference = spec.inference
        solving = spec.solving
        reads_residuals = inference.se or inference.cluster or inference.diagnose or solving.early_stop
        return not reads_residuals and solving.solver not in ("qr", "svd") and not is_stochastic(spec)

    def _metrics(self, solution: Coefficients, sse: float | None = None) -> Metrics:
        """Measure the line's errors on its rows. An `sse` that is given is more exact than any found here."""
        summary = self.data.summary
        total = summary.centred_if(self.data.design.intercept).squares[-1]
        measured_sse = float(summary.sse(solution.values)[0])
        mae = math.nan
        has_lost_digits = sse is None and measured_sse < NEAR_PERFECT * total
        if self.data.is_cheap or has_lost_digits:
            from_rows = self.training_errors(solution).metrics()
            measured_sse = from_rows["sse"]
            mae = from_rows["mae"]
        return error_metrics(measured_sse if sse is None else sse, mae, total, summary.weight)


class SquaredError(SummaryEstimator):
    """A least-squares line that the iterative solvers can fit too."""

    @abstractmethod
    def _optimum(self, coordinates: Coordinates) -> tuple[Array, Array]:
        """Find which of the coordinates are fitted, and their exact values."""

    def _coordinates(self, summary: Summary) -> Coordinates:
        return Coordinates(self.data.design, summary, not self.parameters.no_standardize)

    def _iterate(self) -> Estimates:
        """Run the iterative solver that was asked for, and compare its loss with the exact optimum."""
        spec = self.spec
        data, watched = stopping_split(self.data, spec)
        on_stepped_rows = type(self)(data, spec)
        coordinates = on_stepped_rows._coordinates(data.summary)
        is_free, best = on_stepped_rows._optimum(coordinates)
        basis = coordinates.basis[:, is_free]
        is_penalised = np.append(self.parameters.penalize_intercept, np.full(data.width, True))[is_free]
        l1, l2 = penalty_weights(spec, self.parameters.lambda_ or 0.0, data.summary)
        objective = Objective(
            SquaredLoss(data.summary, basis, best),
            np.where(is_penalised, l1, 0.0),
            np.where(is_penalised, l2, 0.0),
        )
        optimum = objective.at(best)
        run = descend(data, spec, replace(objective, optimum=optimum), GAUSSIAN, basis, watched)
        return Estimates(
            Coefficients.of_line(basis @ run.x),
            spec.solving.solver,
            run=run,
            optimum=optimum.value,
            notices=shortfall_notices(run, optimum.value),
        )


def line_of(estimates: Estimates) -> Coefficients:
    assert isinstance(estimates.solution, Coefficients)
    return estimates.solution


def error_metrics(sse: float, mae: float, total: float, weight: float) -> Metrics:
    """Measure the errors. `total` is the SSE without features, and `weight` that of all the rows."""
    mse = sse / weight
    r2 = 1 - sse / total if total else math.nan
    return {"sse": sse, "mse": mse, "rmse": math.sqrt(mse), "mae": mae, "r2": r2}


def f_metrics(test: JointTest) -> Metrics:
    """Name the figures of Wald's test that all the slopes are 0."""
    return {
        "f_statistic": test.statistic,
        "f_p_value": test.p_value,
        "f_df_residual": test.df_residual or math.nan,
    }


def inference_metrics(
    sse: float, total: float, count: int, rank: float, intercept: bool, log_weights: float
) -> Metrics:
    """Compute the figures of R's summary of an unpenalised fit."""
    residual_df = count - rank
    model_df = rank - 1 if intercept else rank
    total_df = count - 1 if intercept else count
    variance = np.float64(sse) / residual_df
    statistic = float((total - sse) / variance / model_df) if model_df else math.nan
    log_likelihood = float(distributions.gaussian_log_likelihood(sse, count, log_weights))
    return {
        "adj_r2": float(1 - variance * total_df / total) if total else math.nan,
        "sigma": math.sqrt(variance),
        "deviance": sse,
        "df_residual": residual_df,
        "f_statistic": statistic,
        "f_p_value": distributions.f_p(statistic, model_df, residual_df),
        **distributions.likelihood_metrics(log_likelihood, rank + 1, count),
    }
