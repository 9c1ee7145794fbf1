"""The array type, and the rows that solvers and methods work on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from regcli.numerics.matrix import stacked

Array = NDArray[Any]

_FEWEST_ROWS_TO_HALVE = 32


@dataclass(frozen=True)
class Batch:
    """Some rows as numbers. Every field has an entry for each row."""

    x: Array
    """The design's matrix, as (rows, columns), without an intercept. It is sparse only if asked for so."""
    y: Array
    """The target, with classes numbered from 0; NaN in rows that are only to be predicted."""
    weights: Array | None
    """Each row's precision times its repeats."""
    lines: Array
    """Where each row stands in its file."""
    repeats: Array | None = None
    """How many observations each row stands for; None for one each."""
    groups: Array | None = None
    """The number of each row's cluster or stratum, or its moment in a time series."""
    offset: Array | None = None
    """What the linear predictor gains with no coefficient."""

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: Array | slice) -> Batch:
        parts: list[Any] = [None if part is None else part[rows] for part in vars(self).values()]
        return Batch(*parts)

    @staticmethod
    def join(batches: Sequence[Batch]) -> Batch:
        if len(batches) == 1:
            return batches[0]
        fields = zip(*(vars(batch).values() for batch in batches), strict=True)
        parts: list[Any] = [None if field[0] is None else stacked(field) for field in fields]
        return Batch(*parts)

    def in_basis(self, basis: Array) -> Batch:
        """Put [1 x] @ basis in place of x."""
        x = self.x @ basis[1:]
        x += basis[0]
        return replace(self, x=x)

    def weigh(self, values: Array) -> Array:
        """Multiply by the weights along the last axis."""
        return values if self.weights is None else values * self.weights

    def total(self, values: Array) -> float:
        """Sum a value for each row, with the rows' weights."""
        return float(self.weigh(values).sum())

    def less_offset(self) -> Batch:
        """Subtract the offset from the target, which under the identity link is the same model."""
        return self if self.offset is None else replace(self, y=self.y - self.offset, offset=None)

    def repeat(self, values: Array) -> Array:
        """Multiply by the repeats along the last axis."""
        return values if self.repeats is None else values * self.repeats

    def once(self) -> Batch:
        """Keep one observation of each row, so that its weight is only its precision."""
        if self.repeats is None:
            return self
        return replace(self, weights=self.weigh(1 / self.repeats), repeats=None)

    @property
    def observations(self) -> int:
        return len(self) if self.repeats is None else int(self.repeats.sum())


def quiet[F: Callable[..., Any]](function: F) -> F:
    """Silence numpy's warnings of overflow and 0/0, which become null figures or clear errors."""
    return np.errstate(all="ignore")(function)


def slices(count: int, size: int) -> list[slice]:
    """Cut the positions below `count` into runs of `size`."""
    size = max(size, 1)
    return [slice(start, start + size) for start in range(0, count, size)]


def triangle_of(matrix: Array) -> Array:
    """Compute R of the QR factorisation."""
    return np.asarray(np.linalg.qr(matrix, mode="r"))


def root_of_rows(matrix: Array) -> Array:
    """Find an R with RᵀR = MᵀM, and no more rows than columns."""
    return matrix if len(matrix) < matrix.shape[1] else triangle_of(matrix)


def invert_upper(triangle: Array) -> Array:
    """Invert an upper triangle by halves.

    scipy has a routine, but its BLAS threads and numpy's fight when calls alternate.
    """
    if len(triangle) < _FEWEST_ROWS_TO_HALVE:
        return np.linalg.inv(triangle)
    half = len(triangle) // 2
    first = invert_upper(triangle[:half, :half])
    second = invert_upper(triangle[half:, half:])
    inverse = np.zeros_like(triangle)
    inverse[:half, :half] = first
    inverse[half:, half:] = second
    inverse[:half, half:] = -first @ triangle[:half, half:] @ second
    return inverse


def or_one(scale: ArrayLike) -> Array:
    """Replace a scale of 0 by 1, so that dividing by it leaves a constant column alone."""
    return np.where(np.asarray(scale) > 0, scale, 1.0)
