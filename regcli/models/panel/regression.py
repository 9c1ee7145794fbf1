"""One or two stages of least squares among the columns of a `Within`, from its triangle."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from regcli.models.panel.within import Within
from regcli.numerics.arrays import Array, invert_upper, triangle_of
from regcli.numerics.tolerances import DEPENDENT_LENGTH


def independent(matrix: Array, columns: Sequence[int], lengths: Array) -> list[int]:
    """Those of the columns that do not follow from earlier ones."""
    basis, kept = np.empty((len(columns), len(matrix))), list[int]()
    for column in columns:
        left, known = matrix[:, column], basis[: len(kept)]
        for _ in range(2):  # the second round removes the first's rounding
            left = left - (known @ left) @ known
        if (length := np.linalg.norm(left)) > DEPENDENT_LENGTH * lengths[column]:
            basis[len(kept)] = left / length
            kept.append(column)
    return kept


@dataclass(frozen=True, eq=False)
class Regression:
    within: Within
    target: Array
    """As a mix of the columns."""
    regressors: list[int]
    instruments: list[int] | None = None
    """With the exogenous regressors. None if the regressors are their own."""

    @cached_property
    def stand_ins(self) -> Array:
        """The mixes of the columns that the second stage regresses on, as (columns, regressors)."""
        triangle = self.within.triangle
        mixing = np.zeros((triangle.shape[1], len(self.regressors)))
        if self.instruments is None:
            mixing[self.regressors] = np.eye(len(self.regressors))
        else:
            used = independent(triangle, self.instruments, self.within.lengths)
            basis, factor = np.linalg.qr(triangle[:, used])
            mixing[used] = np.linalg.solve(factor, basis.T @ triangle[:, self.regressors])
        return mixing

    @property
    def is_identified(self) -> bool:
        fitted, lengths = self.within.triangle @ self.stand_ins, self.within.lengths[self.regressors]
        return len(independent(fitted, range(len(lengths)), lengths)) == len(lengths)

    @cached_property
    def _factor(self) -> Array:
        triangle = self.within.triangle
        return triangle_of(np.column_stack([triangle @ self.stand_ins, triangle @ self.target]))

    @cached_property
    def inverse(self) -> Array:
        """F, where F Fᵀ inverts the stand-ins' cross-products."""
        return invert_upper(self._factor[: len(self.regressors), :-1])

    @cached_property
    def slopes(self) -> Array:
        return np.asarray(self.inverse @ self._factor[: len(self.regressors), -1])

    @cached_property
    def residual(self) -> Array:
        """As a mix of the columns."""
        mixing = self.target.copy()
        mixing[self.regressors] -= self.slopes
        return mixing

    @property
    def sse(self) -> float:
        return float(np.square(self.within.triangle @ self.residual).sum())

    @property
    def spare_instruments(self) -> Array:
        """Orthonormal mixes of the instruments that the stand-ins do not use, as (columns, mixes)."""
        triangle = self.within.triangle
        used = independent(triangle, self.instruments or [], self.within.lengths)
        basis, factor = np.linalg.qr(triangle[:, used])
        directions = np.linalg.qr(basis.T @ triangle @ self.stand_ins, mode="complete")[0]
        mixing = np.zeros((triangle.shape[1], len(used) - len(self.regressors)))
        mixing[used] = np.linalg.solve(factor, directions[:, len(self.regressors) :])
        return mixing
