"""The mergeable reduction of rows that all least-squares work starts from."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations, pairwise

import numpy as np

from regcli.numerics.arrays import Array, or_one, root_of_rows

Keys = tuple[Hashable, ...]


def typical_values(columns: Array) -> Array:
    """For each row of `columns`, one of its own middling values: a constant then centres to exact zeros."""
    sample = np.sort(columns[:, :: max(1, columns.shape[1] // 16)], axis=1)
    present = np.count_nonzero(~np.isnan(sample), axis=1)
    typical = sample[np.arange(len(sample)), present // 2]
    typical[present == 0] = np.fmax.reduce(columns[present == 0], axis=1)
    return np.asarray(np.nan_to_num(typical))


@dataclass(frozen=True, eq=False)
class Summary:
    """The count, means and centred cross-products of some columns. The target, if any, is the last."""

    keys: Keys
    count: int
    """Of observations: a row counts as often as it is repeated."""
    weight: float
    log_weights: float
    origin: Array
    offset: Array
    """The mean is origin + offset, kept apart so that huge means, such as timestamps', cost no digits."""
    matrix: Array
    factored: bool = False
    """Whether `matrix` is a root R of the cross-products RᵀR.

    That is slower, but loses half as many digits. With fewer rows than columns it is just the rows.
    """

    @staticmethod
    def of(
        keys: Keys,
        columns: Array,
        weights: Array | None = None,
        categories: Sequence[tuple[Array, int]] = (),
        factored: bool = False,
        repeats: Array | None = None,
    ) -> Summary:
        """Summarise an indicator for each level of each (codes, level count), then the rows of `columns`.

        `columns` is overwritten. `weights` include any `repeats`.
        """
        count = columns.shape[1]
        weight = float(count if weights is None else weights.sum())
        origin = typical_values(columns)
        columns -= origin[:, None]
        offset = columns @ (np.ones(count) if weights is None else weights) / weight
        if factored or weights is not None:
            columns -= offset[:, None]
        scaled = columns if weights is None else columns * np.sqrt(weights)
        if factored:
            matrix = root_of_rows(scaled.T)
        else:
            matrix = scaled @ scaled.T
            if weights is None:
                matrix -= np.outer(weight * offset, offset)
        if categories:
            shares, matrix = _with_indicators(matrix, columns, weights, weight, categories)
            origin, offset = np.r_[np.zeros(len(shares)), origin], np.r_[shares, offset]
        if weights is None:
            log_weights = 0.0
        elif repeats is None:
            log_weights = float(np.log(weights).sum())
        else:
            count, log_weights = int(repeats.sum()), float(np.log(weights / repeats) @ repeats)
        return Summary(keys, count, weight, log_weights, origin, offset, matrix, factored)

    def __add__(self, other: Summary) -> Summary:
        if self.keys != other.keys:
            keys = tuple(dict.fromkeys(self.keys + other.keys))
            return self.select(keys) + other.select(keys)
        weight = self.weight + other.weight
        gap = (other.origin - self.origin) + (other.offset - self.offset)
        between = gap * np.sqrt(self.weight * other.weight / weight)
        factored = self.factored and other.factored
        if factored:
            matrix = root_of_rows(np.vstack([self.matrix, other.matrix, between]))
        else:
            matrix = np.outer(between, between)
            matrix += self.cross
            matrix += other.cross
        offset = self.offset + gap * (other.weight / weight)
        count, log_weights = self.count + other.count, self.log_weights + other.log_weights
        return Summary(self.keys, count, weight, log_weights, self.origin, offset, matrix, factored)

    def select(self, keys: Keys) -> Summary:
        """These columns, in this order. An unknown key is a level that never occurred: a column of zeros."""
        if keys == self.keys:
            return self
        positions = {key: position for position, key in enumerate(self.keys)}
        chosen = np.array([positions.get(key, -1) for key in keys], dtype=np.intp)
        known = chosen >= 0
        matrix = self.matrix.take(chosen, axis=1) * known
        if not self.factored:
            matrix = matrix[chosen] * known[:, None]
        origin, offset = self.origin[chosen] * known, self.offset[chosen] * known
        return replace(self, keys=keys, origin=origin, offset=offset, matrix=matrix)

    def rescaled(self, shift: Array | float, scale: Array) -> Summary:
        """The summary of (column − shift) / scale."""
        matrix = self.matrix / (scale if self.factored else np.outer(scale, scale))
        return replace(self, origin=(self.origin - shift) / scale, offset=self.offset / scale, matrix=matrix)

    def levelled(self, constant: Array) -> Summary:
        """With these columns' variation taken away."""
        varies = ~constant
        return replace(self, matrix=self.matrix * (varies if self.factored else np.outer(varies, varies)))

    def mixed(self, mixing: Array) -> Summary:
        """The summary of columns @ mixing."""
        matrix = self.matrix @ mixing if self.factored else mixing.T @ self.matrix @ mixing
        return replace(self, origin=self.origin @ mixing, offset=self.offset @ mixing, matrix=matrix)

    def centred_if(self, has_intercept: bool) -> Summary:
        return self if has_intercept else self.uncentred()

    def uncentred(self) -> Summary:
        """Cross-products about zero, as a model with no free intercept needs."""
        row = self.mean * np.sqrt(self.weight)
        matrix = np.vstack([self.matrix, row]) if self.factored else self.matrix + np.outer(row, row)
        return replace(self, origin=0 * row, offset=0 * row, matrix=matrix)

    def with_ones(self) -> Summary:
        """Uncentred, with a column of ones in front."""
        padded = self.select((None, *self.keys))
        return replace(padded, origin=np.r_[1.0, self.origin]).uncentred()

    @cached_property
    def mean(self) -> Array:
        return self.origin + self.offset

    @cached_property
    def cross(self) -> Array:
        return self.matrix.T @ self.matrix if self.factored else self.matrix

    @property
    def is_wide(self) -> bool:
        return self.factored and len(self.matrix) < len(self.keys)

    def products_with(self, column: int) -> Array:
        """One column of the cross-products."""
        return np.asarray(self.matrix[:, column] @ self.matrix if self.factored else self.matrix[column])

    @cached_property
    def squares(self) -> Array:
        """Each column's centred sum of squares."""
        squares = np.einsum("ij,ij->j", self.matrix, self.matrix) if self.factored else self.matrix.diagonal()
        return np.asarray(np.maximum(squares, 0.0))

    @property
    def deviation(self) -> Array:
        return np.asarray(np.sqrt(self.squares / self.weight))

    @cached_property
    def norms(self) -> Array:
        return or_one(np.sqrt(self.squares))

    @cached_property
    def correlation(self) -> Array:
        return np.asarray(self.cross / np.outer(self.norms, self.norms))

    def correlations(self, first: Sequence[int], second: Sequence[int]) -> Array:
        """A block of `correlation`, without the cost of the rest."""
        matrix = self.matrix
        cross = matrix[:, first].T @ matrix[:, second] if self.factored else matrix[np.ix_(first, second)]
        return np.asarray(cross / np.outer(self.norms[list(first)], self.norms[list(second)]))

    def sse(self, coefficients: Array) -> Array:
        """The sum of squared errors for each column of coefficients, whose first row is the intercept."""
        contrast = np.vstack([coefficients[1:], -np.ones(coefficients.shape[1])])
        product = self.matrix @ contrast
        within = (product * (product if self.factored else contrast)).sum(axis=0)
        bias = (coefficients[0] + self.origin @ contrast) + self.offset @ contrast
        return np.asarray(np.maximum(within, 0) + self.weight * bias**2)


def _with_indicators(
    cross: Array,
    columns: Array,
    weights: Array | None,
    weight: float,
    categories: Sequence[tuple[Array, int]],
) -> tuple[Array, Array]:
    """Extend cross-products by counting levels, rather than multiplying columns of mostly zeros."""
    edges = np.cumsum([0, *(size for _, size in categories)])
    spans = [slice(start, stop) for start, stop in pairwise(edges)]
    levels = edges[-1]
    counts = np.concatenate([np.bincount(codes, weights, size) for codes, size in categories])
    shares = counts / weight
    for (codes, _), span in zip(categories, spans, strict=True):
        if codes.min() == codes.max():  # a share of exactly 1 keeps a constant's variance at zero
            shares[span] = counts[span] > 0
            counts[span] = shares[span] * weight
    matrix = np.empty((levels + len(cross),) * 2)
    np.multiply(counts[:, None], -shares, out=matrix[:levels, :levels])
    matrix[np.diag_indices(levels)] += counts
    weighted = columns if weights is None else columns * weights
    for (codes, size), span in zip(categories, spans, strict=True):
        sums = np.array([np.bincount(codes, column, size) for column in weighted])
        matrix[levels:, span] = sums - np.outer(sums.sum(axis=1), shares[span])
    matrix[:levels, levels:] = matrix[levels:, :levels].T
    for first, second in combinations(range(len(spans)), 2):
        (a, a_size), (b, b_size) = categories[first], categories[second]
        joint = np.bincount(b * a_size + a, weights, a_size * b_size).reshape(b_size, a_size)
        matrix[spans[second], spans[first]] += joint
        matrix[spans[first], spans[second]] += joint.T
    matrix[levels:, levels:] = cross
    return shares, matrix
