"""The mergeable reduction of rows that all least-squares work starts from."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations, pairwise

import numpy as np

from regcli.numerics.arrays import Array, or_one, root_of_rows

Keys = tuple[Hashable, ...]


def typical_values(columns: Array) -> Array:
    """Pick a middling value from each row of `columns`, so that a constant centres to exact zeros."""
    stride = max(1, columns.shape[1] // 16)
    sample = np.sort(columns[:, ::stride], axis=1)
    present = np.count_nonzero(~np.isnan(sample), axis=1)
    typical = sample[np.arange(len(sample)), present // 2]
    sampled_only_gaps = present == 0
    typical[sampled_only_gaps] = np.fmax.reduce(columns[sampled_only_gaps], axis=1)
    return np.asarray(np.nan_to_num(typical))


def variance_of(values: Array, weights: Array | None = None) -> np.float64:
    """Compute the variance of one column that is held whole, with the total weight as the divisor."""
    mean = np.average(values, weights=weights)
    variance: np.float64 = np.average((values - mean) ** 2, weights=weights)
    return variance


@dataclass(frozen=True, eq=False)
class Summary:
    """The count, means and centred cross-products of some columns. The target, if any, is the last."""

    keys: Keys
    count: int
    """The number of observations: a row counts as often as it is repeated."""
    weight: float
    """The sum of the rows' weights."""
    log_weights: float
    """The sum of the logarithms of the observations' precisions, which a Gaussian likelihood needs."""
    origin: Array
    offset: Array
    """The mean is origin + offset, kept apart so that huge means, such as timestamps', cost no digits."""
    matrix: Array
    """The centred cross-products, or a root of them."""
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
        rows = columns.shape[1]
        weight = float(rows if weights is None else weights.sum())
        origin = typical_values(columns)
        columns -= origin[:, None]
        offset = columns @ (np.ones(rows) if weights is None else weights) / weight
        if weights is None and not factored:  # centring the products spares a pass over the rows
            matrix = columns @ columns.T
            matrix -= np.outer(weight * offset, offset)
        else:
            columns -= offset[:, None]
            scaled = columns if weights is None else columns * np.sqrt(weights)
            matrix = root_of_rows(scaled.T) if factored else scaled @ scaled.T
        if categories:
            shares, matrix = _with_indicators(matrix, columns, weights, weight, categories)
            origin = np.r_[np.zeros(len(shares)), origin]
            offset = np.r_[shares, offset]
        count = rows if weights is None or repeats is None else int(repeats.sum())
        return Summary(
            keys, count, weight, _log_precisions(weights, repeats), origin, offset, matrix, factored
        )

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
        count = self.count + other.count
        log_weights = self.log_weights + other.log_weights
        return Summary(self.keys, count, weight, log_weights, self.origin, offset, matrix, factored)

    def select(self, keys: Keys) -> Summary:
        """Take these columns, in this order.

        An unknown key is a level that never occurred, and so a column of zeros.
        """
        if keys == self.keys:
            return self
        positions = {key: position for position, key in enumerate(self.keys)}
        chosen = np.array([positions.get(key, -1) for key in keys], dtype=np.intp)
        is_unknown = chosen < 0
        matrix = self.matrix.take(chosen, axis=1)
        matrix[:, is_unknown] = 0
        if not self.factored:
            matrix = matrix[chosen]
            matrix[is_unknown] = 0
        origin = np.where(is_unknown, 0.0, self.origin[chosen])
        offset = np.where(is_unknown, 0.0, self.offset[chosen])
        return replace(self, keys=keys, origin=origin, offset=offset, matrix=matrix)

    def rescaled(self, shift: Array | float, scale: Array) -> Summary:
        """Summarise (column − shift) / scale."""
        matrix = self.matrix / (scale if self.factored else np.outer(scale, scale))
        return replace(self, origin=(self.origin - shift) / scale, offset=self.offset / scale, matrix=matrix)

    def levelled(self, constant: Array) -> Summary:
        """Take away all the variation of the columns that `constant` marks."""
        factors = np.where(constant, 0.0, 1.0)
        return replace(self, matrix=self.matrix * (factors if self.factored else np.outer(factors, factors)))

    def mixed(self, mixing: Array) -> Summary:
        """Summarise columns @ mixing."""
        matrix = self.matrix @ mixing if self.factored else mixing.T @ self.matrix @ mixing
        return replace(self, origin=self.origin @ mixing, offset=self.offset @ mixing, matrix=matrix)

    def centred_if(self, has_intercept: bool) -> Summary:
        return self if has_intercept else self.uncentred()

    def uncentred(self) -> Summary:
        """Take the cross-products about zero, as a model with no free intercept needs."""
        row = self.mean * np.sqrt(self.weight)
        matrix = np.vstack([self.matrix, row]) if self.factored else self.matrix + np.outer(row, row)
        return replace(self, origin=0 * row, offset=0 * row, matrix=matrix)

    def with_ones(self) -> Summary:
        """Put a column of ones in front, and take the cross-products about zero."""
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
        """Whether it holds the rows themselves, as they are fewer than the columns."""
        return self.factored and len(self.matrix) < len(self.keys)

    def products_with(self, column: int) -> Array:
        """Compute one column of the cross-products."""
        return np.asarray(self.matrix[:, column] @ self.matrix if self.factored else self.matrix[column])

    @cached_property
    def squares(self) -> Array:
        """Each column's centred sum of squares."""
        squares = np.einsum("ij,ij->j", self.matrix, self.matrix) if self.factored else self.matrix.diagonal()
        return np.asarray(np.maximum(squares, 0.0))

    @property
    def deviation(self) -> Array:
        """Each column's SD, with the total weight as the divisor."""
        return np.asarray(np.sqrt(self.squares / self.weight))

    @cached_property
    def norms(self) -> Array:
        """Each centred column's length, or 1 for a constant."""
        return or_one(np.sqrt(self.squares))

    @cached_property
    def correlation(self) -> Array:
        return np.asarray(self.cross / np.outer(self.norms, self.norms))

    def correlations(self, first: Sequence[int], second: Sequence[int]) -> Array:
        """Compute a block of `correlation`, without the cost of the rest."""
        matrix = self.matrix
        cross = matrix[:, first].T @ matrix[:, second] if self.factored else matrix[np.ix_(first, second)]
        return np.asarray(cross / np.outer(self.norms[list(first)], self.norms[list(second)]))

    def sse(self, coefficients: Array) -> Array:
        """Compute the sum of squared errors of each column of coefficients. Intercepts come first."""
        contrast = np.vstack([coefficients[1:], -np.ones(coefficients.shape[1])])
        product = self.matrix @ contrast
        within = (product * (product if self.factored else contrast)).sum(axis=0)
        bias = (coefficients[0] + self.origin @ contrast) + self.offset @ contrast
        return np.asarray(np.maximum(within, 0) + self.weight * bias**2)


def _log_precisions(weights: Array | None, repeats: Array | None) -> float:
    """Sum the logarithm of each observation's precision. `weights` include any `repeats`."""
    if weights is None:
        return 0.0
    if repeats is None:
        return float(np.log(weights).sum())
    return float(np.log(weights / repeats) @ repeats)


def _with_indicators(
    cross: Array,
    columns: Array,
    weights: Array | None,
    weight: float,
    categories: Sequence[tuple[Array, int]],
) -> tuple[Array, Array]:
    """Compute the levels' shares of the weight, and the cross-products with their indicators in front.

    Counting levels is far faster than multiplying columns of mostly zeros.
    """
    edges = np.cumsum([0, *(size for _, size in categories)])
    spans = [slice(start, stop) for start, stop in pairwise(edges)]
    levels = edges[-1]
    counts = np.concatenate([np.bincount(codes, weights, size) for codes, size in categories])
    shares = counts / weight
    for (codes, _), span in zip(categories, spans, strict=True):
        if codes.min() == codes.max():  # a share of exactly 1 keeps a constant's variance at zero
            shares[span] = np.where(counts[span] > 0, 1.0, 0.0)
            counts[span] = shares[span] * weight
    matrix = np.empty((levels + len(cross), levels + len(cross)))

    # Levels with levels: the weight of the rows that have both, less what centring takes.
    np.multiply(counts[:, None], -shares, out=matrix[:levels, :levels])
    matrix[np.diag_indices(levels)] += counts
    for first, second in combinations(range(len(spans)), 2):
        first_codes, first_size = categories[first]
        second_codes, second_size = categories[second]
        cells = second_codes * first_size + first_codes
        joint = np.bincount(cells, weights, first_size * second_size).reshape(second_size, first_size)
        matrix[spans[second], spans[first]] += joint
        matrix[spans[first], spans[second]] += joint.T

    # Columns with levels: each column's sum within the level, less the level's share of its whole sum.
    weighted = columns if weights is None else columns * weights
    for (codes, size), span in zip(categories, spans, strict=True):
        sums = np.array([np.bincount(codes, column, size) for column in weighted])
        matrix[levels:, span] = sums - np.outer(sums.sum(axis=1), shares[span])
    matrix[:levels, levels:] = matrix[levels:, :levels].T

    matrix[levels:, levels:] = cross
    return shares, matrix
