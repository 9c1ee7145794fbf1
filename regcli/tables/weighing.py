"""Rows of weight 0 or frequency 0, which are left out before any of their other cells is looked at."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from regcli.core.report import Expression
from regcli.numerics.arrays import Array
from regcli.tables.block import Block
from regcli.tables.columns import Column
from regcli.tables.expression import evaluate


@dataclass(frozen=True, eq=False)
class Weighing:
    weights: Expression | None
    frequency: Expression | None
    columns: Mapping[str, Column]
    """The columns that the two expressions use."""

    def weightless(self, block: Block) -> Array:
        """Return a mask of the rows whose weight is 0."""
        return _is_zero(self.weights, block)

    def counted(self, block: Block) -> Array:
        """Return a mask of the rows in which neither the weight nor the frequency is 0."""
        return np.asarray(~self.weightless(block) & ~_is_zero(self.frequency, block))


def _is_zero(expression: Expression | None, block: Block) -> Array:
    if expression is None:
        return np.zeros(len(block), dtype=bool)
    return np.broadcast_to(evaluate(expression, block) == 0, len(block))
