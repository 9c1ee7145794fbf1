"""Least squares with smooth terms. It needs only the rows' cross-products, however many rounds REML takes."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from regcli.models.estimator import Estimates
from regcli.models.least_squares.exact import with_intercept
from regcli.models.least_squares.squared_error import SummaryEstimator, inference_metrics
from regcli.models.linear.coefficients import Coefficients
from regcli.models.sandwich.scores import Scores, squared_error_derivatives
from regcli.models.smooth.penalties import Penalties, determined_columns, penalties_of
from regcli.models.smooth.significance import with_smooths
from regcli.models.smooth.stiffness import Posterior, SmoothFit, Stiffness
from regcli.numerics.arrays import Array
from regcli.numerics.solvers.direct import Factorised
from regcli.numerics.tolerances import EXACT_FIT

_MOST_ROUNDS = 200
_LEAST_RESIDUAL_DF = 0.5
"""With no more than this the fit passes through the rows, and says nothing of their variance."""


class SmoothedLine(SummaryEstimator):
    def seconds(self) -> float:
        return 3e-9 * self.data.width**3

    def solve(self) -> Coefficients:
        return self.smooth_fit.solution

    @cached_property
    def smooth_fit(self) -> SmoothFit:
        """Fit the slopes, put 0 for any dropped columns, and recover the intercept from the means."""
        data = self.data
        posterior = self._posterior_of_slopes()
        slopes = self._with_dropped(posterior.values)
        root_of_slopes = self._with_dropped(posterior.root)
        factorised = Factorised(slopes, self._kept, root_of_slopes, condition=math.nan)
        values, root = with_intercept(data.summary, factorised, data.design.intercept)
        edf = np.r_[self._intercept_df, self._with_dropped(posterior.edf)]
        return SmoothFit(Coefficients.of_line(values), root, edf)

    def _posterior_of_slopes(self) -> Posterior:
        """Choose the stiffness, and solve for the kept columns. Centring takes the intercept out of both."""
        data = self.data
        kept = self._kept
        summary = data.summary.centred_if(data.design.intercept)
        information = summary.cross[:-1, :-1][np.ix_(kept, kept)]  # XᵀX
        right_side = summary.cross[-1, :-1][kept]  # Xᵀy
        total_squares = summary.squares[-1]  # yᵀy

        def residual_variance(posterior: Posterior) -> float:
            sse = total_squares + posterior.values @ (information @ posterior.values - 2 * right_side)
            residual_df = data.observations - self._intercept_df - posterior.edf.sum()
            return float(max(sse, EXACT_FIT * total_squares) / max(residual_df, _LEAST_RESIDUAL_DF))

        penalties = penalties_of(data.design)
        slope_penalties = Penalties(penalties.groups[1:][kept], penalties.roughness[1:][kept])
        stiffness = Stiffness(slope_penalties, information.diagonal())
        tolerance = data.design.stiffness_tolerance
        stiffness.improve(information, right_side, residual_variance, _MOST_ROUNDS, tolerance)
        return stiffness.posterior(information, right_side)

    @cached_property
    def _kept(self) -> Array:
        return determined_columns(self.data, penalties_of(self.data.design))

    @property
    def _intercept_df(self) -> int:
        return 1 if self.data.design.intercept else 0

    def _with_dropped(self, of_kept: Array) -> Array:
        """Lengthen the first axis from the kept columns to all of them, with 0 for those dropped."""
        of_all = np.zeros((self.data.width, *of_kept.shape[1:]))
        of_all[self._kept] = of_kept
        return of_all

    def fit(self) -> Estimates:
        solution = self.smooth_fit.solution
        column_edf = self.smooth_fit.edf
        edf = float(column_edf.sum())
        estimates = Estimates(solution, "reml", self._metrics(solution), kept=self._kept)
        if self.data.observations > edf + _LEAST_RESIDUAL_DF:
            estimates = self._with_errors(estimates, edf)
        return with_smooths(estimates, self.data.design, column_edf, self.spec.inference.level)

    def _with_errors(self, estimates: Estimates, edf: float) -> Estimates:
        """Add the Bayesian covariance, σ²(XᵀX + ridges)⁻¹, whose bands allow for the penalty's bias."""
        data = self.data
        solution = self.smooth_fit.solution
        root = self.smooth_fit.root
        intercept = data.design.intercept
        summary = data.summary.centred_if(intercept)
        metrics = estimates.metrics | inference_metrics(
            estimates.metrics["sse"],
            summary.squares[-1],
            data.observations,
            edf,
            intercept,
            summary.log_weights,
        )
        # Under a penalty, the overall statistic has no F distribution.
        metrics |= {"f_statistic": math.nan, "f_p_value": math.nan}
        sigma = metrics["sigma"]

        # Fᵀ(XᵀX + ridges)F is the identity, so what the rows leave of that is the ridges' part.
        whitened_information = root.T @ data.summary.with_ones().cross[:-1, :-1] @ root
        evidence = solution.evidence(
            data.design,
            scores=Scores(data, root, squared_error_derivatives(solution.predict), is_least_squares=True),
            residual_df=data.observations - edf,
            dispersion=sigma**2,
            roughness=np.eye(root.shape[1]) - whitened_information,
        )
        inference = self.infer(evidence)
        solution = replace(solution, covariance=inference.covariance, sigma=sigma)
        return replace(estimates, metrics=metrics).inferred(solution, inference)
