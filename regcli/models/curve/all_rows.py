"""A curve's squared error over all the rows, which are read again for each set of values."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from regcli.design.training.dataset import Dataset
from regcli.models.curve.function import Columns
from regcli.models.curve.search import Problem, Squares
from regcli.numerics.arrays import Array, Batch, triangle_of

_MOST_STEPS = 50
_NEGLIGIBLE_GAIN = 1e-6
"""As a share of the residual variance."""


@dataclass(frozen=True)
class _Triangles:
    """The triangle of [J r] for some rows. Those of consecutive rows add up."""

    triangle: Array
    sse: Array

    def __add__(self, other: _Triangles) -> _Triangles:
        stacked = np.concatenate([self.triangle, other.triangle], axis=1)
        return _Triangles(triangle_of(stacked), self.sse + other.sse)


@dataclass(frozen=True)
class AllRows(Squares):
    data: Dataset
    columns_of: Callable[[Batch], Columns]

    def problem(self, rows: Batch) -> Problem:
        root_weights = np.sqrt(rows.weigh(np.ones(len(rows))))
        return Problem(self.function, self.bounds, self.columns_of(rows), rows.y, root_weights)

    def triangles(self, values: Array, wanted: Array) -> tuple[Array, Array]:
        total = self.data.reduce(lambda rows: _Triangles(*self.problem(rows).triangles(values, wanted)))
        return total.triangle, total.sse

    @property
    def size(self) -> float:
        return math.sqrt(self.data.summary.uncentred().squares[-1])

    def settled(self, starts: Array, most_steps: int = _MOST_STEPS) -> tuple[Array, float]:
        """Descend from each start, far enough to compare fits. Gives the best values and their SSE."""
        return self.best_of(starts, _NEGLIGIBLE_GAIN / self.data.observations, most_steps)

    @cached_property
    def sample(self) -> Problem:
        """Some rows, with each column's extremes, since the curve must be defined there too."""
        data = self.data
        is_enough = len(data.subset.sample) > len(self.function.names)
        rows = data.design.batch(data.subset.sample if is_enough else data.sample())
        if len(rows) < data.count:
            rows = Batch.join([rows, *_extremes(Batch.join(data.reduce(_extremes)))])
        return self.problem(_merged(rows))

    def distinct(self, column: str) -> int:
        """How many values a column takes. Where the sample seldom repeats one, it is scaled up."""
        values = self.columns_of(self.data.design.batch(self.data.subset.sample))[column]
        counts = np.unique(values, return_counts=True)[1]
        seen_once = np.count_nonzero(counts == 1)
        return len(counts) + round(seen_once * (self.data.count / max(len(values), 1) - 1))


def _extremes(rows: Batch) -> list[Batch]:
    values = np.column_stack([rows.x, rows.y])
    return [replace(rows[np.unique([values.argmin(axis=0), values.argmax(axis=0)])], groups=None)]


def _merged(rows: Batch) -> Batch:
    """Sort the rows and merge their copies, so that a search sees the same however they were written."""
    values = np.column_stack([rows.x, rows.y])
    _, firsts, copies = np.unique(values, axis=0, return_index=True, return_inverse=True)
    return replace(rows[firsts], weights=np.bincount(copies, rows.weigh(np.ones(len(rows)))))
