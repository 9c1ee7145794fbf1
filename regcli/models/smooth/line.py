"""Least squares with smooth terms, from the rows' summary alone."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from regcli.models.estimator import Estimates
from regcli.models.least_squares.exact import with_intercept
from regcli.models.least_squares.squared_error import SummaryEstimator, inference_metrics
from regcli.models.linear.coefficients import Coefficients
from regcli.models.sandwich.scores import Scores, squared_error_derivatives
from regcli.models.smooth.stiffness import (
    Penalties,
    Posterior,
    SmoothFit,
    Stiffness,
    determined_columns,
    penalties_of,
    with_smooths,
)
from regcli.numerics.arrays import Array
from regcli.numerics.solvers.direct import Factorised
from regcli.numerics.tolerances import EXACT_FIT

_MOST_ROUNDS = 200


class SmoothedLine(SummaryEstimator):
    def seconds(self) -> float:
        return 3e-9 * self.data.width**3

    @cached_property
    def _kept(self) -> Array:
        return determined_columns(self.data, penalties_of(self.data.design))

    @cached_property
    def smooth_fit(self) -> SmoothFit:
        data, kept, intercept = self.data, self._kept, self.data.design.intercept
        problem = data.summary.centred_if(intercept)
        information, pull, total = (
            problem.cross[:-1, :-1][np.ix_(kept, kept)],
            problem.cross[-1, :-1][kept],
            problem.squares[-1],
        )

        def variance(found: Posterior) -> float:
            sse = total + found.values @ (information @ found.values - 2 * pull)
            return float(
                max(sse, EXACT_FIT * total) / max(data.observations - intercept - found.freedoms.sum(), 0.5)
            )

        penalties = penalties_of(data.design)
        stiffness = Stiffness(Penalties(*(own[1:][kept] for own in penalties)), information.diagonal())
        stiffness.improve(information, pull, variance, _MOST_ROUNDS, data.design.stiffness_tolerance)
        found, slopes = stiffness.posterior(information, pull), np.zeros(data.width)
        inverse, freedoms = np.zeros((data.width, len(pull))), np.zeros(data.width)
        slopes[kept], inverse[kept], freedoms[kept] = found.values, found.root, found.freedoms
        values, root = with_intercept(data.summary, Factorised(slopes, kept, inverse, math.nan), intercept)
        return SmoothFit(Coefficients.of_line(values), root, np.r_[intercept, freedoms])

    def solve(self) -> Coefficients:
        return self.smooth_fit.solution

    def fit(self) -> Estimates:
        data, (solution, root, freedoms) = self.data, self.smooth_fit
        found, edf = (
            Estimates(solution, "reml", self._metrics(solution), kept=self._kept),
            float(freedoms.sum()),
        )
        if data.observations > edf + 0.5:
            summary = data.summary.centred_if(data.design.intercept)
            figures = found.metrics["sse"], summary.squares[-1], data.observations, edf, data.design.intercept
            found.metrics |= inference_metrics(*figures, summary.log_weights)
            found.metrics |= {"f_statistic": math.nan, "f_p_value": math.nan}
            sigma = found.metrics["sigma"]
            whitened_information = root.T @ data.summary.with_ones().cross[:-1, :-1] @ root
            evidence = solution.evidence(
                data.design,
                scores=Scores(data, root, squared_error_derivatives(solution.predict), is_least_squares=True),
                residual_df=data.observations - edf,
                dispersion=sigma**2,
                roughness=np.eye(root.shape[1]) - whitened_information,
            )
            inference = self.infer(evidence)
            found = found.inferred(replace(solution, covariance=inference.covariance, sigma=sigma), inference)
        return with_smooths(found, data.design, freedoms, self.spec.inference.level)
