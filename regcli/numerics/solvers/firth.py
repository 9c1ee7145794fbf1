"""Firth's penalty: half the log determinant of the information, which keeps estimates finite."""

from collections import deque
from functools import cached_property
from itertools import pairwise

import numpy as np

from regcli.numerics.arrays import Array, Batch, invert_upper
from regcli.numerics.families import Family, linear_predictor
from regcli.numerics.links import Logit
from regcli.numerics.matrix import RowForms, with_ones
from regcli.numerics.solvers.objective import DevianceLoss, Point, Reduce, weighted_products

_REMEMBERED = 8
_PLAUSIBLE = 0.01
"""A step whose curvature is further than this factor from the approximation's is not learned from."""


class FirthLoss(DevianceLoss):
    """For canonical links, where it is also the mean bias reduction. The Hessian is an approximation."""

    def __init__(self, reduce: Reduce, count: int, family: Family, basis: Array, strength: float) -> None:
        """`strength` is the weight of one observation."""
        super().__init__(reduce, count, family, basis)
        self._strength = strength

    @cached_property
    def _visited(self) -> deque[tuple[Array, Array]]:
        """The last few positions, with their gradients."""
        return deque(maxlen=_REMEMBERED)

    def at(self, w: Array, order: int) -> Point:
        plain, count, family = super().at(w, 2), self._count, self._family
        try:
            triangle = np.linalg.cholesky(plain.hessian).T
        except np.linalg.LinAlgError:
            return Point(w, np.inf)
        value = (
            plain.value
            - self._strength * float(np.log(triangle.diagonal() / np.sqrt(self._strength)).sum()) / count
        )
        if order == 0:
            return Point(w, value)
        coefficients, outputs = self.coefficients(w), len(w) // self._basis.shape[1]
        inverse = invert_upper(triangle).reshape(outputs, -1, len(w)) * np.sqrt(self._strength / count)
        blocks = np.array([self._basis @ own for own in inverse])
        forms = RowForms(blocks)
        # Exact for a level that has a parameter to itself, which is where the penalty matters most.
        bend = (outputs + 1) / (2 * outputs) if isinstance(family.link, Logit) else 0.0

        def sums(batch: Batch) -> tuple[Array, Array]:
            eta, variance = linear_predictor(batch, coefficients), batch.weigh(forms.of(with_ones(batch.x)))
            score, information = family.information_slope(eta, variance) / 2, family.curvature(batch.y, eta)
            leverage = np.einsum("kln,kln->n", information, variance)
            gradient = np.column_stack([score.sum(axis=1), score @ batch.x])
            return gradient, weighted_products(batch.x, information * leverage * bend)

        gradient, hessian = self._in_basis(*self._reduce(sums))
        self._visited.append((w, plain.gradient + gradient))
        return Point(w, value, plain.gradient + gradient, self._corrected(plain.hessian + hessian))

    def _corrected(self, hessian: Array) -> Array:
        """BFGS updates from the last steps. Under complete separation, the approximation alone crawls."""
        for (before, old_gradient), (after, new_gradient) in pairwise(self._visited):
            step, turn = after - before, new_gradient - old_gradient
            expected = hessian @ step
            if _PLAUSIBLE < (step @ turn) / (step @ expected) < 1 / _PLAUSIBLE:
                hessian = (
                    hessian
                    + np.outer(turn, turn) / (step @ turn)
                    - np.outer(expected, expected) / (step @ expected)
                )
        return hessian
