"""One or two stages of least squares among the columns of a `Within`, from its triangle."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from regcli.models.panel.within import Within
from regcli.numerics.arrays import Array, invert_upper, triangle_of
from regcli.numerics.solvers.direct import independent


@dataclass(frozen=True, eq=False)
class Regression:
    """A target regressed on some of the columns.

    Every variable here is a mix of the columns, so `triangle @ mix` stands for its rows in any product.
    """

    within: Within
    target: Array
    """The target, as a mix of the columns."""
    regressors: list[int]
    instruments: list[int] | None = None
    """The instruments, which include the exogenous regressors. None makes it ordinary least squares."""

    @cached_property
    def stand_ins(self) -> Array:
        """The first-stage fits X̂ that the second stage regresses on, as mixes: (columns, regressors).

        Without instruments, each regressor stands for itself.
        """
        triangle = self.within.triangle
        mixes = np.zeros((triangle.shape[1], len(self.regressors)))
        if self.instruments is None:
            mixes[self.regressors] = np.eye(len(self.regressors))
        else:  # the first stage fits each regressor from the instruments
            basis, factor = np.linalg.qr(triangle[:, self._used_instruments])
            mixes[self._used_instruments] = np.linalg.solve(factor, basis.T @ triangle[:, self.regressors])
        return mixes

    @cached_property
    def _used_instruments(self) -> list[int]:
        return independent(self.within.triangle, self.instruments or [], self.within.lengths)

    @property
    def is_identified(self) -> bool:
        """Whether no stand-in follows from the others."""
        count = len(self.regressors)
        fitted = self.within.triangle @ self.stand_ins
        return len(independent(fitted, range(count), self.within.lengths[self.regressors])) == count

    @cached_property
    def _factor(self) -> Array:
        """R of the QR factorisation of the stand-ins and the target."""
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
    def residual_mix(self) -> Array:
        """The residual, as a mix of the columns. It uses the regressors, not their stand-ins."""
        mix = self.target.copy()
        mix[self.regressors] -= self.slopes
        return mix

    @property
    def sse(self) -> float:
        return float(np.square(self.within.triangle @ self.residual_mix).sum())

    @property
    def spare_instruments(self) -> Array:
        """Orthonormal mixes of the instruments that the stand-ins do not use, as (columns, mixes)."""
        triangle = self.within.triangle
        used = self._used_instruments
        basis, factor = np.linalg.qr(triangle[:, used])
        directions, _ = np.linalg.qr(basis.T @ triangle @ self.stand_ins, mode="complete")
        mixes = np.zeros((triangle.shape[1], len(used) - len(self.regressors)))
        mixes[used] = np.linalg.solve(factor, directions[:, len(self.regressors) :])
        return mixes
