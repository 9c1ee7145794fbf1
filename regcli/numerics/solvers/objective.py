"""What the iterative solvers minimise: a smooth loss plus a penalty."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from regcli.numerics.arrays import Array, Batch
from regcli.numerics.families import Family, linear_predictor
from regcli.numerics.matrix import dense, scaled_rows
from regcli.numerics.solvers.active_set import soft_threshold
from regcli.numerics.summary import Summary

Reduce = Callable[[Callable[[Batch], Any]], Any]
"""Adds up a function's results over all the rows."""


@dataclass(frozen=True)
class Point:
    """A position, with the value there and the derivatives that were asked for."""

    w: Array
    value: float
    gradient: Any = None
    hessian: Any = None
    """An array, or a `Curvature`."""


class Loss(ABC):
    @abstractmethod
    def at(self, w: Array, order: int) -> Point:
        """The value and the derivatives up to `order`."""


class SquaredLoss(Loss):
    """SSE/2n from a summary, so that an iteration's cost does not grow with the rows."""

    def __init__(self, summary: Summary, basis: Array, anchor: Array) -> None:
        """`basis` turns w into an intercept and coefficients of the summary's terms.

        Values are measured from `anchor`, so that near it their differences are not lost to rounding.
        """
        moments = summary.with_ones().cross / summary.count
        hessian = basis.T @ moments[:-1, :-1] @ basis
        value = summary.sse((basis @ anchor)[:, None])[0] / (2 * summary.count)
        self._anchor = Point(anchor, value, hessian @ anchor - moments[:-1, -1] @ basis, hessian)

    def at(self, w: Array, order: int) -> Point:
        anchor = self._anchor
        turn = anchor.hessian @ (w - anchor.w)
        value = anchor.value + (anchor.gradient + turn / 2) @ (w - anchor.w)
        return Point(w, max(value, 0.0), anchor.gradient + turn, anchor.hessian)


class DevianceLoss(Loss):
    """D/2n by a pass over the rows. w holds one output's coefficients after another's."""

    def __init__(self, reduce: Reduce, count: int, family: Family, basis: Array) -> None:
        self._reduce, self._count, self._family, self._basis = reduce, count, family, basis

    def _second_derivative(self, y: Array, eta: Array) -> Array:
        return self._family.curvature(y, eta)

    def coefficients(self, w: Array) -> Array:
        return np.asarray(self._basis @ w.reshape(-1, self._basis.shape[1]).T)

    def at(self, w: Array, order: int) -> Point:
        coefficients, family = self.coefficients(w), self._family

        def sums(batch: Batch) -> tuple[float, Array | None, Array | None]:
            eta = linear_predictor(batch, coefficients)
            deviance, gradient, hessian = batch.total(family.deviance(batch.y, eta)), None, None
            if order > 0:
                score = batch.weigh(family.score(batch.y, eta))
                gradient = np.column_stack([score.sum(axis=1), score @ batch.x])
            if order > 1:
                hessian = weighted_products(batch.x, batch.weigh(self._second_derivative(batch.y, eta)))
            return deviance, gradient, hessian

        deviance, gradient, hessian = self._reduce(sums)
        return Point(w, deviance / (2 * self._count), *self._in_basis(gradient, hessian))

    def _in_basis(self, score: Array | None, curvature: Array | None) -> tuple[Any, Any]:
        """Sums over the rows, by output and term, as the mean loss's gradient and Hessian in w."""
        basis, gradient, hessian = self._basis, None, None
        if score is not None:
            gradient = -(score @ basis).ravel() / self._count
        if curvature is not None:
            hessian = np.block([[basis.T @ pair @ basis for pair in row] for row in curvature]) / self._count
        return gradient, hessian


class InformationLoss(DevianceLoss):
    """The same, with the information in place of the Hessian."""

    def _second_derivative(self, y: Array, eta: Array) -> Array:
        return self._family.information(y, eta)


def weighted_products(x: Any, curvature: Array) -> Array:
    """[1 x]ᵀ diag(c) [1 x] for each pair of outputs. Between different outputs, c is never positive."""
    outputs, size = len(curvature), x.shape[1] + 1
    products = np.empty((outputs, outputs, size, size))
    scaled = np.empty((size, len(x))) if isinstance(x, np.ndarray) else None
    for first in range(outputs):
        for second in range(first + 1):
            weights, own = curvature[first, second], products[first, second]
            if scaled is None:  # x is sparse
                own[1:, 1:] = dense(x.T @ scaled_rows(x, weights))
                own[0] = own[:, 0] = np.r_[weights.sum(), weights @ x]
            else:
                np.sqrt(np.abs(weights), out=scaled[0])
                np.multiply(x.T, scaled[0], out=scaled[1:])
                own[:] = scaled @ scaled.T if first == second else -(scaled @ scaled.T)
            products[second, first] = own
    return products


@dataclass(frozen=True)
class Examples:
    """The rows themselves, for the stochastic solvers."""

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
        point, decay = self.loss.at(w, order), self.l2 * w
        if point.gradient is None and order > 0:  # outside the loss's domain
            return point
        value = float(point.value + decay @ w / 2 + self.l1 @ np.abs(w))
        gradient = point.gradient + decay if order > 0 else None
        return Point(w, value, gradient, self._with_ridge(point.hessian) if order > 1 else None)

    def _with_ridge(self, hessian: Any) -> Any:
        return hessian + np.diag(self.l2) if isinstance(hessian, np.ndarray) else hessian.with_ridge(self.l2)

    def shrink(self, w: Array, step: float) -> Array:
        return soft_threshold(w, step * self.l1) if self.l1.any() else w

    def curvature(self, start: Array) -> Array:
        """The Hessian that default steps are derived from."""
        hessian: Array = self.at(self.optimum.w if self.optimum else start, 2).hessian
        return hessian
