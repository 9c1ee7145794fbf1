"""Every query's line from weighted sums of the rows' products, which a matrix product gives at once.

The products grow with the square of the terms. So the rows are sorted by the levels of their largest category
and summed level by level, and that category's columns take no part in the products.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from regcli.models.local.lines import LocalMoments
from regcli.models.local.points import closeness_factors, exponentiate_in_place, with_final_ones
from regcli.numerics.arrays import Array, slices

_MOST_PRODUCT_CELLS = 1 << 25
_MOST_SUM_CELLS = 1 << 22
_TILE_ROWS = 2048
_TILE_WEIGHTS = 1 << 16
"""So many weights stay in the processor's cache."""
_SUBTRACTION_NOISE = 1e-11
"""A variance found as E[x²] − E[x]² is only rounding if it is under this share of E[x²]."""
_NO_SPREAD = 1e-22
"""A local variance under this share of all the rows' variance is none."""
_LEAST_LEVEL_SHARE = 1e-11
"""A level with less than this share of a query's weight is as good as absent."""


def largest_category(points: Array) -> slice:
    """Find the longest run of 0/1 columns in which each row has a single 1. It is empty if there is none."""
    is_indicator = ((points == 0) | (points == 1)).all(axis=0)
    largest = slice(0, 0)
    start = 0
    ones = np.zeros(len(points))
    for column in range(points.shape[1]):
        ones += points[:, column]
        if is_indicator[column] and ones.max() > 1:  # another category has begun
            start = column
            ones = points[:, column].copy()
        if not is_indicator[column]:
            start = column + 1
            ones[:] = 0
        elif ones.all() and column + 1 - start > largest.stop - largest.start:
            largest = slice(start, column + 1)
    return largest


@dataclass(frozen=True, eq=False)
class LevelSums:
    """The training rows, ready to be summed under any query's weights."""

    points: Array
    y: Array
    weights: Array | None

    @property
    def fits_in_memory(self) -> bool:
        return len(self.y) * self._product_count <= _MOST_PRODUCT_CELLS

    def queries_at_once(self, bandwidths: int) -> int:
        """Say how many queries' sums fit in memory."""
        return _MOST_SUM_CELLS // (bandwidths * len(self._level_sizes) * self._product_count)

    def predict(self, queries: Array, sharpnesses: Array) -> Array:
        """Return the value of each query's line, as (sharpnesses, queries)."""
        terms, indicators = self._split(queries)
        sums = self._weighted_sums(terms, indicators, sharpnesses)
        centred = [self._moments(terms, of_tau).values_at(indicators) for of_tau in sums]
        return np.asarray(np.array(centred) + self.y.mean())

    @cached_property
    def _category(self) -> slice:
        return largest_category(self.points)

    def _split(self, points: Array) -> tuple[Array, Array]:
        """Part the other terms from the category's indicators. With no category, all rows share one level."""
        indicators = points[:, self._category]
        if not indicators.size:
            return points, np.ones((len(points), 1))
        return np.delete(points, self._category, axis=1), indicators

    @cached_property
    def _levels(self) -> Array:
        _, indicators = self._split(self.points)
        return np.asarray(indicators.argmax(axis=1))

    @cached_property
    def _level_sizes(self) -> Array:
        return np.bincount(self._levels, minlength=self._category.stop - self._category.start)

    @cached_property
    def _order(self) -> Array:
        return np.argsort(self._levels, kind="stable")

    @cached_property
    def _terms(self) -> Array:
        """The other terms of the rows, sorted by level."""
        terms, _ = self._split(self.points)
        return np.asarray(terms[self._order])

    @cached_property
    def _closeness_factors(self) -> Array:
        return closeness_factors(self._terms)

    @cached_property
    def _total_variance(self) -> float:
        return float(self._terms.var(axis=0).sum())

    @property
    def _product_count(self) -> int:
        z_width = self._terms.shape[1] + 1
        return int((z_width + 1) * (z_width + 2) // 2)

    @cached_property
    def _products(self) -> Array:
        """Each row's 1, z and upper triangle of z zᵀ, times the row's own weight, where z is [x, y − ȳ]."""
        z = np.column_stack([self._terms, self.y[self._order] - self.y.mean()])
        first, second = np.triu_indices(z.shape[1])
        products = np.column_stack([np.ones(len(z)), z, z[:, first] * z[:, second]])
        return products if self.weights is None else products * self.weights[self._order, None]

    def _tiles(self) -> Iterator[tuple[int, slice]]:
        """Cut the sorted rows into runs that each lie in one level."""
        for level, (start, stop) in enumerate(pairwise([0, *self._level_sizes.cumsum()])):
            for first in range(start, stop, _TILE_ROWS):
                yield level, slice(first, min(first + _TILE_ROWS, stop))

    def _weighted_sums(self, terms: Array, indicators: Array, sharpnesses: Array) -> Array:
        """Sum the rows' products under each query's weights, as (sharpnesses, levels, queries, products).

        The rows come a tile at a time, so weights are relative to the level's nearest row so far. When a
        nearer one turns up, the sums so far are scaled down to match.
        """
        extended_queries = with_final_ones(terms)
        sharpnesses = sharpnesses[:, None, None]
        level_count = len(self._level_sizes)
        sums = np.zeros((len(sharpnesses), level_count, len(terms), self._product_count))
        greatest_so_far = np.full((level_count, len(terms), 1), -np.inf)
        for level, rows in self._tiles():
            products = self._products[rows]
            for run in slices(len(terms), _TILE_WEIGHTS // (len(sharpnesses) * len(products))):
                closeness = extended_queries[run] @ self._closeness_factors[:, rows]
                earlier = greatest_so_far[level, run]
                greatest = np.maximum(earlier, closeness.max(axis=1, keepdims=True))
                closeness -= greatest
                weights = exponentiate_in_place(sharpnesses * closeness)
                tile_sums = weights.reshape(-1, len(products)) @ products

                level_sums = sums[:, level, run]
                level_sums *= np.exp(sharpnesses * (earlier - greatest))
                level_sums += tile_sums.reshape(level_sums.shape)
                earlier[:] = greatest

        # The category adds the query's indicator of a row's level to their closeness.
        level_closeness = greatest_so_far + indicators.T[:, :, None]
        sums *= exponentiate_in_place(sharpnesses[:, None] * (level_closeness - level_closeness.max(axis=0)))
        return sums

    def _moments(self, terms: Array, sums: Array) -> LocalMoments:
        """Turn one bandwidth's sums, which are (levels, queries, products), into means and covariances."""
        z_width = terms.shape[1] + 1
        totals = sums.sum(axis=0)
        averages = totals[:, 1 + z_width :] / totals[:, :1]
        first, second = np.triu_indices(z_width)
        second_moments = np.empty((len(terms), z_width, z_width))
        second_moments[:, first, second] = averages
        second_moments[:, second, first] = averages
        mean_squares = np.einsum("qii->q", second_moments[:, :-1, :-1])

        by_query = sums.transpose(1, 0, 2)
        level_weights = by_query[:, :, :1]
        means = by_query[:, :, 1 : 1 + z_width] / np.where(level_weights > 0, level_weights, 1)
        shares = level_weights / totals[:, None, :1]
        covariance = second_moments - (shares * means).mT @ means
        return LocalMoments(
            mean_x=means[:, :, :-1] - terms[:, None, :],
            mean_y=means[:, :, -1],
            is_present=shares[:, :, 0] > _LEAST_LEVEL_SHARE,
            covariance_xx=covariance[:, :-1, :-1],
            covariance_xy=covariance[:, :-1, -1],
            negligible_variance=_SUBTRACTION_NOISE * mean_squares + _NO_SPREAD * self._total_variance,
        )
