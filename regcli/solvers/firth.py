"""Firth's penalty: half the log determinant of the information, which keeps estimates finite."""

import numpy as np

from regcli.compute.arrays import Array, Batch, invert_upper, with_ones
from regcli.solvers.objective import DevianceLoss, Point, weighted_products
from regcli.stats.families import linear_predictor


class FirthLoss(DevianceLoss):
    """For canonical links, where it is also the mean bias reduction. The Hessian is an approximation."""

    def at(self, w: Array, order: int) -> Point:
        plain, count, family = super().at(w, 2), self._count, self._family
        try:
            triangle = np.linalg.cholesky(plain.hessian).T
        except np.linalg.LinAlgError:
            return Point(w, np.inf)
        value = plain.value - float(np.log(triangle.diagonal()).sum()) / count
        if order == 0:
            return Point(w, value)
        coefficients, outputs = self.coefficients(w), len(w) // self._basis.shape[1]
        blocks = self._basis @ invert_upper(triangle).reshape(outputs, -1, len(w)) / np.sqrt(count)
        # Exact for a level that has a parameter to itself, which is where the penalty matters most.
        bend = (outputs + 1) / (2 * outputs) if family.classifies else 0.0

        def sums(batch: Batch) -> tuple[Array, Array]:
            eta, whitened = linear_predictor(batch.x, coefficients), with_ones(batch.x) @ blocks
            by_row = whitened.transpose(1, 0, 2)
            variance = batch.weigh((by_row @ by_row.mT).transpose(1, 2, 0))
            score, information = family.information_slope(eta, variance) / 2, family.information(eta)
            leverage = np.einsum("kln,kln->n", information, variance)
            gradient = np.column_stack([score.sum(axis=1), score @ batch.x])
            return gradient, weighted_products(batch.x, information * leverage * bend)

        gradient, hessian = self._in_basis(*self._reduce(sums))
        return Point(w, value, plain.gradient + gradient, plain.hessian + hessian)
