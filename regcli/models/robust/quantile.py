"""Quantile regression."""

import math
from statistics import NormalDist

import numpy as np

from regcli.models.estimator import Estimator, Likelihood
from regcli.models.robust.line import SETTLED, Robust
from regcli.numerics.arrays import Array, Batch
from regcli.numerics.matrix import row_lengths, scaled_rows
from regcli.numerics.quantiles import quantiles, typical_size
from regcli.numerics.sandwich import root_of
from regcli.numerics.solvers.pinball import minimise_pinball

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
        quantile = self.parameters.quantile
        if self.data.design.weights is None and rows.repeats is None:
            return minimise_pinball(rows.x, rows.y, quantile, rounding)
        x, y = scaled_rows(rows.x, rows.repeat(np.ones(len(rows)))), rows.repeat(rows.y)
        unit = math.sqrt(len(rows))
        weights = np.concatenate(list(self._batches.map(lambda batch: batch.weigh(np.ones(len(batch))))))
        lightest = weights.min() / typical_size(weights)
        # The weights have bent the terms, so they are made of unit size again.
        if self._batches.is_sparse:
            sizes = row_lengths(x.T) / unit
            scaled = scaled_rows(x.T, 1 / sizes).T.tocsr()
            return np.asarray(minimise_pinball(scaled, y, quantile, rounding, lightest) / sizes)
        x, triangle = np.linalg.qr(x)
        return np.linalg.solve(triangle / unit, minimise_pinball(x * unit, y, quantile, rounding, lightest))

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

    def _usual_root(self, slope: Array, curvature: Array) -> Array:
        quantile, (inverse, _) = self.parameters.quantile, self._curved_and_flat(curvature)
        meat = quantile * (1 - quantile) * self._products(np.ones(len(slope)))
        return np.asarray(inverse @ (inverse.T @ root_of(meat)))
