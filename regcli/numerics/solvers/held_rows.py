"""A deviance on rows that are held in memory, for so many coefficients that their Hessian is never formed."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from regcli.numerics.arrays import Array, Batch, or_one
from regcli.numerics.families import Family
from regcli.numerics.matrix import dense
from regcli.numerics.solvers.objective import Loss, Point
from regcli.numerics.solvers.working_set import Curvature

_MOST_ROTATED_COLUMNS = 500


@dataclass(frozen=True)
class Axes:
    directions: Array
    """They are orthonormal, as (columns, axes)."""
    squares: Array
    """The squares of the rows' positions along them, as (rows, axes)."""


@dataclass(frozen=True)
class HeldRows:
    rows: Batch
    """They are in the solver's coordinates, with the intercept's column. `x` may be sparse."""

    @property
    def width(self) -> int:
        return int(self.rows.x.shape[1])

    @cached_property
    def squares(self) -> Any:
        return self.rows.x**2

    @cached_property
    def axes(self) -> Axes | None:
        """The columns' principal axes, unless finding or using them would cost as much as the rows do."""
        x = self.rows.x
        if not isinstance(x, np.ndarray) or self.width > min(_MOST_ROTATED_COLUMNS, len(x)):
            return None
        _, directions = np.linalg.eigh(x.T @ x)
        return Axes(directions, np.square(x @ directions))

    def predictors(self, w: Array) -> Array:
        """Compute the linear predictors without any offset, as (outputs, rows)."""
        return np.asarray(w.reshape(-1, self.width) @ self.rows.x.T)


@dataclass(frozen=True)
class RowCurvature(Curvature):
    """A Hessian to which each row adds (diag(separate) − shared·sharedᵀ) ⊗ x·xᵀ.

    Both parts are (outputs, rows), and include the rows' weights.
    """

    held: HeldRows
    separate: Array
    shared: Array | None
    ridge: Array | float = 0.0

    def __len__(self) -> int:
        return len(self.separate) * self.held.width

    def with_ridge(self, ridge: Array) -> RowCurvature:
        return replace(self, ridge=ridge)

    def __matmul__(self, w: Array) -> Array:
        eta = self.held.predictors(w)
        by_row = self.separate * eta
        if self.shared is not None:
            by_row -= self.shared * np.einsum("kn,kn->n", self.shared, eta)
        return np.asarray((by_row @ self.held.rows.x).ravel() + self.ridge * w)

    @property
    def _diagonal_weights(self) -> Array:
        return self.separate if self.shared is None else self.separate - self.shared**2

    def diagonal(self) -> Array:
        return np.asarray((self._diagonal_weights @ self.held.squares).ravel() + self.ridge)

    def rough_inverse(self) -> Callable[[Array], Array]:
        """Return a function that nearly divides by this Hessian, to guide conjugate gradients.

        It divides by the diagonal. Along the principal axes, that allows for correlated columns too.
        """
        axes = self.held.axes
        if axes is None:
            diagonal = or_one(self.diagonal())
            return lambda vector: vector / diagonal
        shape = (len(self.separate), self.held.width)
        ridges = np.broadcast_to(self.ridge, len(self)).reshape(shape) @ axes.directions**2
        curvatures = or_one(self._diagonal_weights @ axes.squares + ridges)
        return lambda vector: (
            vector.reshape(shape) @ axes.directions / curvatures @ axes.directions.T
        ).ravel()

    def block(self, chosen: Array) -> Array:
        outputs, columns = np.divmod(chosen, self.held.width)
        x = dense(self.held.rows.x[:, columns]).T
        block = np.zeros((len(chosen), len(chosen)))
        for output in np.unique(outputs):
            members = np.flatnonzero(outputs == output)
            block[np.ix_(members, members)] = (x[members] * self.separate[output]) @ x[members].T
        if self.shared is not None:
            scaled = x * self.shared[outputs]
            block -= scaled @ scaled.T
        ridge = np.broadcast_to(self.ridge, len(self))[chosen]
        return np.asarray(block + np.diag(ridge))


@dataclass(frozen=True)
class HeldLoss(Loss):
    """The deviance over 2n. w holds one output's coefficients after another's."""

    held: HeldRows
    family: Family

    def at(self, w: Array, order: int) -> Point:
        rows = self.held.rows
        count = rows.observations
        eta = self.held.predictors(w)
        if rows.offset is not None:
            eta = eta + rows.offset
        value = rows.total(self.family.deviance(rows.y, eta)) / (2 * count)
        if order == 0:
            return Point(w, value)

        weights = rows.weigh(np.full(len(rows), 1 / count))
        gradient = -((self.family.score(rows.y, eta) * weights) @ rows.x).ravel()
        parts = self.family.curvature_parts(rows.y, eta)
        shared = None if parts.shared is None else parts.shared * np.sqrt(weights)
        return Point(w, value, gradient, RowCurvature(self.held, parts.separate * weights, shared))
