"""Quantile regression."""

import math
from statistics import NormalDist

import numpy as np

from regcli.compute.arrays import Array, Batch
from regcli.estimation.estimator import Estimator, Likelihood
from regcli.linear.robust import SETTLED, Robust
from regcli.solvers.pinball import minimise_pinball
from regcli.stats.quantiles import quantiles, typical_size

_IQR_PER_SD = 1.34


class Quantile(Robust):
    """As quantreg::rq, with its kernel standard errors (se = "ker")."""

    solver = "linprog"

    def seconds(self) -> float:
        rows, size = self.data.count, self.data.width + 1
        return (
            0.01 + rows * (5e-7 + 5e-8 * size) + min(rows, 2000 + 20 * size) * (5e-6 * size + 1e-7 * size**2)
        )

    def likelihood(self, largest: Estimator) -> Likelihood:
        """That of the asymmetric Laplace law, less its constants."""
        data, loss = self.data, self.training_errors(self.solve()).mean_loss("pinball")
        return Likelihood(-data.observations * np.log(loss), data.width + data.design.intercept)

    def _row_scale(self, rows: Batch) -> Array:
        return self._precisions(rows)

    def _correction(self, rows: Batch, rounding: float) -> Array:
        if self.data.design.weights is None and rows.repeats is None:
            return minimise_pinball(rows.x, rows.y, self.parameters.quantile, rounding)
        weighted = rows.repeat(rows.x.T).T
        x, triangle = np.linalg.qr(weighted)  # the weights have bent the terms
        unit, weights = math.sqrt(len(rows)), self.data.arrays().weigh(np.ones(len(rows)))
        lightest = weights.min() / typical_size(weights)
        w = minimise_pinball(x * unit, rows.repeat(rows.y), self.parameters.quantile, rounding, lightest)
        return np.linalg.solve(triangle / unit, w)

    def _width(self, residuals: Array, rows: Batch) -> float:
        """Hall and Sheather's bandwidth, in the residuals' units."""
        normal, quantile, count = NormalDist(), self.parameters.quantile, rows.observations
        z = normal.inv_cdf(quantile)
        span = (normal.inv_cdf(0.975) ** 2 * 1.5 * normal.pdf(z) ** 2 / (2 * z**2 + 1) / count) ** (1 / 3)
        while not span < quantile < 1 - span:
            span /= 2
        centred = residuals - np.average(residuals, weights=rows.repeats)
        deviation = np.sqrt(rows.repeat(centred) @ centred / (count - 1))
        lower, upper = quantiles(residuals, [0.25, 0.75], rows.repeats)
        spread = min(deviation, (upper - lower) / _IQR_PER_SD)
        return float((normal.inv_cdf(quantile + span) - normal.inv_cdf(quantile - span)) * spread)

    def _influence(self, residuals: Array, width: float) -> tuple[Array, Array]:
        density = np.exp(-((residuals / width) ** 2) / 2) / (width * math.sqrt(2 * math.pi))
        return self.parameters.quantile - (residuals < -SETTLED * width), density

    def _usual_covariance(self, rows: Batch, slope: Array, curvature: Array, bread: Array) -> Array:
        quantile = self.parameters.quantile
        return np.asarray(quantile * (1 - quantile) * bread @ (rows.repeat(rows.x.T) @ rows.x) @ bread)
