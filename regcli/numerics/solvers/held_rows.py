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
    """In the solver's coordinates, with the intercept's column. `x` may be sparse."""

    @cached_property
    def squares(self) -> Any:
        return self.rows.x**2

    def predictors(self, w: Array) -> Array:
        """As (outputs, rows)."""
        return np.asarray(w.reshape(-1, self.rows.x.shape[1]) @ self.rows.x.T)


@dataclass(frozen=True)
class RowCurvature(Curvature):
    """Each row adds (diag(own) − shared·sharedᵀ) ⊗ x·xᵀ. Both are (outputs, rows), and weighted."""

    held: HeldRows
    own: Array
    shared: Array | None
    ridge: Array | float = 0.0

    def __len__(self) -> int:
        return len(self.own) * int(self.held.rows.x.shape[1])

    def with_ridge(self, ridge: Array) -> RowCurvature:
        return replace(self, ridge=ridge)

    def __matmul__(self, w: Array) -> Array:
        change = self.held.predictors(w)
        pull = self.own * change
        if self.shared is not None:
            pull -= self.shared * np.einsum("kn,kn->n", self.shared, change)
        return np.asarray((pull @ self.held.rows.x).ravel() + self.ridge * w)

    def diagonal(self) -> Array:
        weights = self.own if self.shared is None else self.own - self.shared**2
        return np.asarray((weights @ self.held.squares).ravel() + self.ridge)

    def block(self, chosen: Array) -> Array:
        outputs, columns = np.divmod(chosen, self.held.rows.x.shape[1])
        x, block = dense(self.held.rows.x[:, columns]).T, np.zeros((len(chosen), len(chosen)))
        for output in np.unique(outputs):
            own = np.flatnonzero(outputs == output)
            block[np.ix_(own, own)] = (x[own] * self.own[output]) @ x[own].T
        if self.shared is not None:
            scaled = x * self.shared[outputs]
            block -= scaled @ scaled.T
        return np.asarray(block + np.diag(np.broadcast_to(self.ridge, len(self))[chosen]))


@dataclass(frozen=True)
class HeldLoss(Loss):
    """D/2n. w holds one output's coefficients after another's."""

    held: HeldRows
    family: Family

    def at(self, w: Array, order: int) -> Point:
        rows, eta, count = self.held.rows, self.held.predictors(w), self.held.rows.observations
        eta = eta if rows.offset is None else eta + rows.offset
        value = rows.total(self.family.deviance(rows.y, eta)) / (2 * count)
        if order == 0:
            return Point(w, value)
        weights = rows.weigh(np.full(len(rows), 1 / count))
        gradient = -((self.family.score(rows.y, eta) * weights) @ rows.x).ravel()
        own, shared = self.family.curvature_parts(rows.y, eta)
        curvature = RowCurvature(
            self.held, own * weights, None if shared is None else shared * np.sqrt(weights)
        )
        return Point(w, value, gradient, curvature)
