"""Finding the points that are nearest to each query, in a k-d tree or by a scan of them all."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from regcli.models.local.points import closeness_factors, with_final_ones
from regcli.numerics.arrays import Array

_NORMS = {"euclidean": 2, "manhattan": 1, "chebyshev": np.inf}
_TREE_DIMENSIONS = 14
"""With more terms than this, a tree rules out too few points to beat a scan."""
_BUNDLE_SIZE = 32
_CELLS_AT_ONCE = 1 << 19
_FEWEST_QUERIES_AT_ONCE = 32


@dataclass(frozen=True, eq=False)
class Nearest:
    """Some points near each query, nearest first. Both fields are (queries, neighbours)."""

    distances: Array
    positions: Array

    def of_queries(self, is_wanted: Array) -> Nearest:
        return Nearest(self.distances[is_wanted], self.positions[is_wanted])

    def first(self, count: int) -> Nearest:
        return Nearest(self.distances[:, :count], self.positions[:, :count])


@dataclass(frozen=True, eq=False)
class NeighbourSearch:
    points: Array
    distance: str

    def nearest(self, queries: Array, count: int) -> Nearest:
        """Find so many points for each query."""
        if self._uses_tree(count):
            return self._by_tree(queries, count)
        return self._by_scan(queries, count)

    def prepare(self, queries: Array, count: int) -> Array:
        """Build any tree before the threads each build one, and return the best order for the queries."""
        if not self._uses_tree(count):
            return np.arange(len(queries))
        _ = self._tree
        return np.asarray(_tree_of(queries).indices)  # neighbouring queries then share what the cache holds

    def queries_at_once(self, count: int) -> int:
        """Say how many queries to search for together, so that their working arrays stay small."""
        point_count, width = self.points.shape
        cells_per_query = count * (width + 1)
        if not self._uses_tree(count):
            cells_per_query += point_count
        if cells_per_query >= _CELLS_AT_ONCE:
            return 1
        return max(_FEWEST_QUERIES_AT_ONCE, int(_CELLS_AT_ONCE // cells_per_query))

    def _uses_tree(self, count: int) -> bool:
        """Choose the faster route. A tree wins with many points, few terms and few neighbours."""
        point_count, width = self.points.shape
        return _tree_seconds(point_count, width, count) < _scan_seconds(point_count, width, self.distance)

    @cached_property
    def _tree(self) -> Any:
        return _tree_of(self.points)

    def _by_tree(self, queries: Array, count: int) -> Nearest:
        distances, positions = self._tree.query(queries, count, p=_NORMS[self.distance])
        shape = (len(queries), count)  # scipy drops the last axis for one neighbour
        return Nearest(distances.reshape(shape), positions.reshape(shape))

    def _by_scan(self, queries: Array, count: int) -> Nearest:
        """Shortlist the points by a fast measure, then sort them by the exact distances that ties need."""
        positions = _positions_of_least(self._remoteness(queries), count)
        if queries.shape[1]:
            offsets = self.points[positions] - queries[:, None, :]
            distances = np.linalg.norm(offsets, _NORMS[self.distance], axis=2)
        else:
            distances = np.zeros(positions.shape)
        order = distances.argsort(axis=1)
        return Nearest(np.take_along_axis(distances, order, 1), np.take_along_axis(positions, order, 1))

    @cached_property
    def _closeness_factors(self) -> Array:
        return closeness_factors(self.points)

    def _remoteness(self, queries: Array) -> Array:
        """Return values, as (queries, points), that rank the points as their distances do."""
        if self.distance == "euclidean":
            return np.asarray(-with_final_ones(queries) @ self._closeness_factors)
        from scipy.spatial.distance import cdist

        return cdist(queries, self.points, "cityblock" if self.distance == "manhattan" else "chebyshev")


def _tree_of(points: Array) -> Any:
    from scipy.spatial import KDTree

    return KDTree(points, leafsize=24, balanced_tree=False, compact_nodes=False)


def search_seconds(point_count: int, width: int, neighbours: int, distance: str) -> float:
    """Estimate the time for one query by the faster route. The constants were measured on normal points."""
    return min(_tree_seconds(point_count, width, neighbours), _scan_seconds(point_count, width, distance))


def _tree_seconds(point_count: int, width: int, neighbours: int) -> float:
    if not 0 < width <= _TREE_DIMENSIONS:
        return math.inf
    return float(1.5e-7 * 1.6**width * max(1, point_count / 10_000) ** (width / 16) * math.sqrt(neighbours))


def _scan_seconds(point_count: int, width: int, distance: str) -> float:
    seconds_per_term = 3e-11 if distance == "euclidean" else 1e-9
    return point_count * (4e-9 + seconds_per_term * width)


def _positions_of_least(values: Array, count: int) -> Array:
    """Return the positions of each row's `count` least values, in no order.

    Taking minima is much faster than partitioning. So a long row is dealt into bundles, and only the `count`
    bundles with the least minima are partitioned, along with the values that were left over in dealing.
    """
    row_count, length = values.shape
    bundle_count = length // _BUNDLE_SIZE
    if bundle_count < 4 * count:
        return np.argpartition(values, count - 1, axis=1)[:, :count]

    # Bundle b holds the positions b, b + bundle_count, b + 2 bundle_count and so on.
    dealt = bundle_count * _BUNDLE_SIZE
    minima = values[:, :dealt].reshape(row_count, _BUNDLE_SIZE, bundle_count).min(axis=1)
    best_bundles = _positions_of_least(minima, count)
    members = best_bundles[:, :, None] + bundle_count * np.arange(_BUNDLE_SIZE)
    left_over = np.tile(np.arange(dealt, length), (row_count, 1))
    candidates = np.hstack([members.reshape(row_count, -1), left_over])

    best = np.argpartition(np.take_along_axis(values, candidates, 1), count - 1, axis=1)[:, :count]
    return np.take_along_axis(candidates, best, 1)
