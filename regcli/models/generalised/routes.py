"""The ways in which a generalised model's loss is computed from its rows.

`GeneralisedObjective._route` chooses one, and says why.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from regcli.design.training.dataset import Dataset
from regcli.numerics.matrix import with_ones
from regcli.numerics.solvers.held_rows import HeldRows
from regcli.numerics.solvers.objective import Reduce


class Pass(NamedTuple):
    """A pass over some rows, with the basis that leads from w to the coefficients of their columns."""

    reduce: Reduce
    basis: Any


@dataclass(frozen=True)
class Route:
    """Each pass sums the gradient and Hessian in the design's columns, and then changes their basis."""

    batches: Dataset
    """The rows, dense or sparse."""
    basis: Any
    """It turns one output's part of w into its intercept and slopes, and is (1 + columns, coordinates).

    With an intercept, that is the first coordinate.
    """

    def pass_over(self, reduce: Reduce) -> Pass:
        return Pass(reduce, self.basis)


class OrthogonalRoute(Route):
    """The rows change basis before any product is formed."""

    def pass_over(self, reduce: Reduce) -> Pass:
        def reduce_in_basis(function: Any) -> Any:
            return reduce(lambda rows: function(rows.in_basis(self.basis)))

        # The new columns include the constant, so no coordinate leads to a separate intercept.
        identity = np.eye(self.basis.shape[1] + 1)[:, 1:]
        return Pass(reduce_in_basis, identity)


@dataclass(frozen=True)
class HeldRoute(Route):
    """The rows stay in memory, in the basis, and the Hessian is known only by its products."""

    is_sparse: bool

    @cached_property
    def rows(self) -> HeldRows:
        rows = self.batches.arrays()
        x = with_ones(rows.x) @ self.basis
        return HeldRows(replace(rows, x=x if self.is_sparse else np.ascontiguousarray(x)))
