"""The array type, and the rows that solvers and methods work on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]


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
        parts: list[Any] = [None if field[0] is None else _stacked(field) for field in fields]
        return Batch(*parts)

    def in_basis(self, basis: Array) -> Batch:
        """With [1 x] @ basis in place of x."""
        x = self.x @ basis[1:]
        x += basis[0]
        return replace(self, x=x)

    def weigh(self, values: Array) -> Array:
        """Multiply by the weights along the last axis."""
        return values if self.weights is None else values * self.weights

    def total(self, values: Array) -> float:
        """The weighted sum of a value for each row."""
        return float(self.weigh(values).sum())

    def less_offset(self) -> Batch:
        """Under the identity link, an offset is the same as a smaller target."""
        return self if self.offset is None else replace(self, y=self.y - self.offset, offset=None)

    def repeat(self, values: Array) -> Array:
        """Multiply by the repeats along the last axis."""
        return values if self.repeats is None else values * self.repeats

    def once(self) -> Batch:
        """One observation of each row."""
        if self.repeats is None:
            return self
        return replace(self, weights=self.weigh(1 / self.repeats), repeats=None)

    @property
    def observations(self) -> int:
        return len(self) if self.repeats is None else int(self.repeats.sum())


def _stacked(parts: Sequence[Any]) -> Any:
    if isinstance(parts[0], np.ndarray):
        return np.concatenate(parts)
    from scipy.sparse import vstack

    return vstack(parts, format="csr")


def quiet[F: Callable[..., Any]](function: F) -> F:
    """Overflow and 0/0 become null figures or clear errors, so numpy need not warn of them."""
    return np.errstate(all="ignore")(function)


def slices(count: int, size: int) -> list[slice]:
    size = max(size, 1)
    return [slice(start, start + size) for start in range(0, count, size)]


def triangle_of(matrix: Array) -> Array:
    """R of the QR factorisation."""
    return np.asarray(np.linalg.qr(matrix, mode="r"))


def root_of_rows(matrix: Array) -> Array:
    """An R with RᵀR = MᵀM, and no more rows than columns."""
    return matrix if len(matrix) < matrix.shape[1] else triangle_of(matrix)


def invert_upper(triangle: Array) -> Array:
    """By halves. scipy has a routine, but its BLAS threads and numpy's fight when calls alternate."""
    half = len(triangle) // 2
    if half < 16:
        return np.linalg.inv(triangle)
    inverse = np.zeros_like(triangle)
    first = inverse[:half, :half] = invert_upper(triangle[:half, :half])
    second = inverse[half:, half:] = invert_upper(triangle[half:, half:])
    inverse[:half, half:] = -first @ triangle[:half, half:] @ second
    return inverse


def or_one(scale: ArrayLike) -> Array:
    """A divisor that leaves constant columns alone."""
    return np.where(np.asarray(scale) > 0, scale, 1.0)
