"""Firth's penalty: half the log determinant of the information, which keeps estimates finite."""

from collections import deque
from itertools import pairwise

import numpy as np

from regcli.numerics.arrays import Array, Batch, invert_upper
from regcli.numerics.families import Family, linear_predictor
from regcli.numerics.links import Logit
from regcli.numerics.matrix import RowForms, with_ones
from regcli.numerics.solvers.objective import DevianceLoss, Point, Reduce, weighted_products, weighted_sums

_REMEMBERED_POINTS = 8
_PLAUSIBLE_RATIO = 0.01
"""A step whose curvature is further than this factor from the approximation's is not learned from."""


class FirthLoss(DevianceLoss):
    """The deviance over 2n, less the penalty. Its gradient is exact, and its Hessian an approximation.

    The link must be canonical, so that the deviance's Hessian is the information. The penalty is then also
    the reduction of the mean bias.
    """

    def __init__(self, reduce: Reduce, count: int, family: Family, basis: Array, strength: float) -> None:
        """`strength` is the weight of one observation."""
        if not family.is_canonical:
            raise ValueError(f"Firth's penalty needs a canonical link, which {family.link.name} is not.")
        super().__init__(reduce, count, family, basis)
        self._strength = strength
        self._visited: deque[Point] = deque(maxlen=_REMEMBERED_POINTS)

    def at(self, w: Array, order: int) -> Point:
        unpenalised = super().at(w, 2)
        try:
            triangle = np.linalg.cholesky(unpenalised.hessian).T
        except np.linalg.LinAlgError:
            return Point(w, np.inf)
        half_log_determinant = float(np.log(triangle.diagonal() / np.sqrt(self._strength)).sum())
        value = unpenalised.value - self._strength * half_log_determinant / self._count
        if order == 0:
            return Point(w, value)
        penalty_gradient, penalty_hessian = self._penalty_derivatives(w, triangle)
        gradient = unpenalised.gradient + penalty_gradient
        self._visited.append(Point(w, value, gradient))
        return Point(w, value, gradient, self._corrected(unpenalised.hessian + penalty_hessian))

    def _penalty_derivatives(self, w: Array, triangle: Array) -> tuple[Array, Array]:
        """Return the penalty's gradient and approximate Hessian, given the information's Cholesky factor."""
        family = self._family
        coefficients = self.coefficients(w)
        outputs = coefficients.shape[1]
        roots = invert_upper(triangle).reshape(outputs, -1, len(w)) * np.sqrt(self._strength / self._count)
        eta_covariance = RowForms(np.array([self._basis @ of_output for of_output in roots]))
        # Exact for a level that has a parameter to itself, which is where the penalty matters most.
        hessian_share = (outputs + 1) / (2 * outputs) if isinstance(family.link, Logit) else 0.0

        def sums(rows: Batch) -> tuple[Array, Array]:
            eta = linear_predictor(rows, coefficients)
            covariance = rows.weigh(eta_covariance.of(with_ones(rows.x)))
            score = family.information_slope(eta, covariance) / 2
            information = family.curvature(rows.y, eta)
            leverage = np.einsum("kln,kln->n", information, covariance)
            curvature = information * leverage * hessian_share
            return weighted_sums(rows.x, score), weighted_products(rows.x, curvature)

        scores, products = self._reduce(sums)
        return self._gradient(scores), self._hessian(products)

    def _corrected(self, hessian: Array) -> Array:
        """Apply BFGS updates from the last steps, without which complete separation makes it crawl."""
        for before, after in pairwise(self._visited):
            step = after.w - before.w
            observed = after.gradient - before.gradient
            expected = hessian @ step
            observed_curvature = step @ observed
            expected_curvature = step @ expected
            if _PLAUSIBLE_RATIO < observed_curvature / expected_curvature < 1 / _PLAUSIBLE_RATIO:
                hessian = hessian + np.outer(observed, observed) / observed_curvature
                hessian -= np.outer(expected, expected) / expected_curvature
        return hessian
