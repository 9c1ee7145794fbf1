"""What the iterative solvers minimise: a smooth loss plus a penalty.

The solvers work on a vector w. A `basis`, of the shape (1 + columns, coordinates), turns it into an intercept
and slopes. Where a row has several linear predictors, w holds one output's coordinates after another's.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from regcli.numerics.arrays import Array, Batch
from regcli.numerics.families import Family, linear_predictor
from regcli.numerics.matrix import Matrix, weighted_cross_with_ones
from regcli.numerics.solvers.active_set import soft_threshold
from regcli.numerics.summary import Summary

Reduce = Callable[[Callable[[Batch], Any]], Any]
"""It adds up a function's results over all the rows."""


@dataclass(frozen=True)
class Point:
    """A position, with the value there and the derivatives that were asked for."""

    w: Array
    value: float
    gradient: Any = None
    hessian: Any = None
    """It is an array, or a `Curvature` where it is too large to form."""


class Loss(ABC):
    @abstractmethod
    def at(self, w: Array, order: int) -> Point:
        """Compute the value, with the gradient if `order` is 1, and the Hessian too if it is 2."""


class SquaredLoss(Loss):
    """The SSE over 2n. It comes from a summary, so an iteration's cost does not grow with the rows."""

    def __init__(self, summary: Summary, basis: Array, anchor: Array) -> None:
        """Values are measured from `anchor`, so that near it their differences are not lost to rounding."""
        moments = summary.with_ones().cross / summary.count
        hessian = basis.T @ moments[:-1, :-1] @ basis
        gradient = hessian @ anchor - moments[:-1, -1] @ basis
        value = summary.sse((basis @ anchor)[:, None])[0] / (2 * summary.count)
        self._anchor = Point(anchor, value, gradient, hessian)

    def at(self, w: Array, order: int) -> Point:
        anchor = self._anchor
        step = w - anchor.w
        gradient_change = anchor.hessian @ step
        value = anchor.value + (anchor.gradient + gradient_change / 2) @ step
        return Point(w, max(value, 0.0), anchor.gradient + gradient_change, anchor.hessian)


class DevianceLoss(Loss):
    """The deviance over 2n, by a pass over the rows."""

    def __init__(self, reduce: Reduce, count: int, family: Family, basis: Array) -> None:
        self._reduce = reduce
        self._count = count
        self._family = family
        self._basis = basis

    def coefficients(self, w: Array) -> Array:
        """Return the intercepts and slopes that w stands for, as (1 + columns, outputs)."""
        return np.asarray(self._basis @ w.reshape(-1, self._basis.shape[1]).T)

    def at(self, w: Array, order: int) -> Point:
        coefficients = self.coefficients(w)
        family = self._family

        def sums(rows: Batch) -> tuple[float, Array | None, Array | None]:
            eta = linear_predictor(rows, coefficients)
            deviance = rows.total(family.deviance(rows.y, eta))
            if order == 0:
                return deviance, None, None
            scores = weighted_sums(rows.x, rows.weigh(family.score(rows.y, eta)))
            if order == 1:
                return deviance, scores, None
            curvature = rows.weigh(self._second_derivative(rows.y, eta))
            return deviance, scores, weighted_products(rows.x, curvature)

        deviance, scores, products = self._reduce(sums)
        return Point(
            w,
            deviance / (2 * self._count),
            gradient=None if scores is None else self._gradient(scores),
            hessian=None if products is None else self._hessian(products),
        )

    def _second_derivative(self, y: Array, eta: Array) -> Array:
        return self._family.curvature(y, eta)

    def _gradient(self, scores: Array) -> Array:
        """Turn `weighted_sums` of the scores into the mean loss's gradient by w."""
        return np.asarray(-(scores @ self._basis).ravel() / self._count)

    def _hessian(self, products: Array) -> Array:
        """Turn `weighted_products` of the curvature into the mean loss's Hessian by w."""
        basis = self._basis
        blocks = [[basis.T @ of_pair @ basis for of_pair in of_output] for of_output in products]
        return np.asarray(np.block(blocks) / self._count)


class InformationLoss(DevianceLoss):
    """The same loss, with the family's information in place of the Hessian."""

    def _second_derivative(self, y: Array, eta: Array) -> Array:
        return self._family.information(y, eta)


def weighted_sums(x: Matrix, weights: Array) -> Array:
    """Compute weights · [1 x] for each output, as (outputs, 1 + columns)."""
    return np.column_stack([weights.sum(axis=1), weights @ x])


def weighted_products(x: Matrix, curvature: Array) -> Array:
    """Compute [1 x]ᵀ diag(curvature) [1 x] for each pair of outputs.

    `curvature` is (outputs, outputs, rows), and the result (outputs, outputs, 1 + columns, 1 + columns).
    The curvature must never be negative for an output with itself, and never positive between two.
    """
    outputs = len(curvature)
    size = x.shape[1] + 1
    products = np.empty((outputs, outputs, size, size))
    for first in range(outputs):
        for second in range(first + 1):
            block = weighted_cross_with_ones(x, np.abs(curvature[first, second]))
            products[first, second] = block if first == second else -block
            products[second, first] = products[first, second]
    return products


@dataclass(frozen=True)
class Examples:
    """The rows themselves, which the stochastic solvers need."""

    family: Family
    windows: Callable[[], Iterator[Batch]]
    """Each is an even sample of the rows, in the solver's coordinates, with the intercept's column."""


@dataclass(frozen=True)
class Objective:
    """loss(w) + Σ l2·w²/2 + Σ l1·|w|. Derivatives leave out the L1 part, which `shrink` applies."""

    loss: Loss
    l1: Array
    l2: Array
    examples: Examples | None = None
    optimum: Point | None = None
    """The exact minimum, where it is known."""

    def at(self, w: Array, order: int = 0) -> Point:
        """Compute the value and the derivatives up to `order`. Outside the loss's domain there are none."""
        point = self.loss.at(w, order)
        if order > 0 and point.gradient is None:
            return point
        ridge_gradient = self.l2 * w
        value = float(point.value + ridge_gradient @ w / 2 + self.l1 @ np.abs(w))
        gradient = point.gradient + ridge_gradient if order > 0 else None
        hessian = self._with_ridge(point.hessian) if order > 1 else None
        return Point(w, value, gradient, hessian)

    def _with_ridge(self, hessian: Any) -> Any:
        if isinstance(hessian, np.ndarray):
            return hessian + np.diag(self.l2)
        return hessian.with_ridge(self.l2)

    def shrink(self, w: Array, step: float) -> Array:
        """Apply the L1 penalty for a gradient step of this length."""
        return soft_threshold(w, step * self.l1) if self.l1.any() else w

    def curvature(self, start: Array) -> Array:
        """Return the Hessian that default steps are derived from: the optimum's, if that is known."""
        w = self.optimum.w if self.optimum else start
        hessian: Array = self.at(w, 2).hessian
        return hessian
