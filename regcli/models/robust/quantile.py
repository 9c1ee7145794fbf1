"""Quantile regression.

For the quantile τ, the pinball loss of a residual r is τr above the line and (τ − 1)r below it.
"""

import math
from statistics import NormalDist

import numpy as np

from regcli.models.estimator import Estimator, Likelihood
from regcli.models.robust.line import SETTLED, CorrectionProblem, Influence, Robust
from regcli.numerics.arrays import Array, Batch
from regcli.numerics.matrix import scaled_rows
from regcli.numerics.quantiles import quantiles, typical_size
from regcli.numerics.sandwich import root_of
from regcli.numerics.solvers.pinball import minimise_pinball
from regcli.numerics.summary import variance_of

_IQR_PER_SD = 1.34
_NORMAL = NormalDist()


class Quantile(Robust):
    """Minimises the pinball loss as quantreg::rq does, with its kernel standard errors (se = "ker")."""

    solver = "linprog"

    def seconds(self) -> float:
        rows = self.data.count
        size = self.data.width + 1
        passes = rows * (5e-7 + 5e-8 * size)
        program = min(rows, 2000 + 20 * size) * (5e-6 * size + 1e-7 * size**2)
        return 0.01 + passes + program

    def likelihood(self, largest: Estimator) -> Likelihood:
        """Compute the likelihood of the asymmetric Laplace law, less its constants."""
        data = self.data
        loss = self.training_errors(self.solve()).mean_loss("pinball")
        parameters = data.width + 1 if data.design.intercept else data.width
        return Likelihood(-data.observations * np.log(loss), parameters)

    def _row_scale(self, rows: Batch) -> Array:
        """Return the weights themselves, not their roots, since the loss is linear in a row's scale."""
        return self._precisions(rows)

    def _correction(self, problem: CorrectionProblem) -> Array:
        rows = problem.rows
        if self.data.design.weights is None and rows.repeats is None:
            return minimise_pinball(rows.x, rows.y, self.parameters.quantile, problem.zero_residual)
        return self._weighted_correction(problem)

    def _weighted_correction(self, problem: CorrectionProblem) -> Array:
        """Solve for rows that have weights or repeats.

        The problem's rows are multiplied by their weights already, and here by their repeats too. The terms
        are then no longer of unit size, so they are rescaled for the solver.
        """
        rows = problem.rows
        x = scaled_rows(rows.x, rows.repeat(np.ones(len(rows))))
        y = rows.repeat(rows.y)
        weights = np.concatenate(list(self._terms.data.map(lambda batch: batch.weigh(np.ones(len(batch))))))
        lightest = weights.min() / typical_size(weights)

        def minimise(terms: Array) -> Array:
            return minimise_pinball(terms, y, self.parameters.quantile, problem.zero_residual, lightest)

        return self._terms.solve_rescaled(x, minimise)

    def _width(self, residuals: Array, rows: Batch) -> float:
        """Compute the kernel's bandwidth: Hall and Sheather's, converted to the residuals' units."""
        quantile = self.parameters.quantile
        bandwidth = _hall_sheather(quantile, rows.observations)
        count = rows.observations
        deviation = np.sqrt(variance_of(residuals, rows.repeats) * count / (count - 1))
        lower, upper = quantiles(residuals, [0.25, 0.75], rows.repeats)
        spread = min(deviation, (upper - lower) / _IQR_PER_SD)
        return float((_NORMAL.inv_cdf(quantile + bandwidth) - _NORMAL.inv_cdf(quantile - bandwidth)) * spread)

    def _influence(self, residuals: Array, width: float) -> Influence:
        """Give the loss's slope at each residual, and a normal kernel's density there for its curvature.

        The loss has only a kink, but its expected curvature is the residuals' density at 0.
        """
        quantile = self.parameters.quantile
        is_below = residuals < -SETTLED * width  # the rows on the line count as above, however they round
        density = np.exp(-((residuals / width) ** 2) / 2) / (width * math.sqrt(2 * math.pi))
        return Influence(np.where(is_below, quantile - 1, quantile), density)

    def _classical_root(self, influence: Influence) -> Array:
        """Compute a root of Powell's sandwich, τ(1 − τ) H⁻¹ XᵀX H⁻¹, where H = XᵀDX for the densities D."""
        quantile = self.parameters.quantile
        bread, _ = self._bread_and_flat_directions(influence.curvature)
        meat = quantile * (1 - quantile) * self._cross_products(np.ones(len(influence.slope)))
        return np.asarray(bread @ (bread.T @ root_of(meat)))


def _hall_sheather(quantile: float, count: int) -> float:
    """Compute Hall and Sheather's bandwidth, a probability, halved until it fits around the quantile."""
    z = _NORMAL.inv_cdf(quantile)
    cube = _NORMAL.inv_cdf(0.975) ** 2 * 1.5 * _NORMAL.pdf(z) ** 2 / (2 * z**2 + 1) / count
    bandwidth = math.pow(cube, 1 / 3)
    while not bandwidth < quantile < 1 - bandwidth:
        bandwidth /= 2
    return bandwidth
