"""A deviance on rows that are held in memory, for so many coefficients that their Hessian is never formed."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from regcli.numerics.arrays import Array, Batch
from regcli.numerics.families import Family
from regcli.numerics.matrix import dense
from regcli.numerics.solvers.objective import Loss, Point
from regcli.numerics.solvers.working_set import Curvature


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

    def diagonal(self) -> Array:
        weights = self.separate if self.shared is None else self.separate - self.shared**2
        return np.asarray((weights @ self.held.squares).ravel() + self.ridge)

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
