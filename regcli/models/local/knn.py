"""k nearest neighbours. Rows tied for the last place share it, so their order never matters."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from regcli.core import progress
from regcli.core.errors import DataError, UsageError
from regcli.core.options.spec import Spec
from regcli.models.estimator import Path
from regcli.models.figures import Params
from regcli.models.local.points import LocalEstimator, Points, weighted_lines
from regcli.numerics.arrays import Array, slices
from regcli.numerics.parallel import ordered_map

_NORMS = {"euclidean": 2, "manhattan": 1, "chebyshev": np.inf}
_TREE_DIMENSIONS = 14
_BUNDLE = 32
_MOST_TUNED_NEIGHBOURS = 2000
_TIE = 1e-9
"""Distances this close, relatively, differ only by the rounding of standardisation."""


@dataclass(frozen=True, eq=False)
class NearestRows(Points):
    """Rows at the same point are stored once, which also keeps ties cheap."""

    counts: Array
    weights: Array
    targets: Array
    """Each point's mean target or, in a row for each class, that class's share."""
    neighbors: int
    distance: str
    aggregate: str
    tau: float | None
    spare_votes: float
    """Shared evenly among the classes, so that no class is called impossible."""

    def _predict(self, x: Array) -> Array:
        return np.asarray(self.predict_each(x, [int(self.neighbors)])[0])

    @cached_property
    def _tree(self) -> Any:
        from scipy.spatial import KDTree

        return KDTree(self.points, leafsize=24, balanced_tree=False, compact_nodes=False)

    def _uses_tree(self, count: int) -> bool:
        rows, width = self.points.shape
        return _tree_seconds(rows, width, count) < _scan_seconds(rows, width, self.distance)

    def _nearest(self, queries: Array, count: int) -> tuple[Array, Array]:
        """Distances and positions, nearest first."""
        norm = _NORMS[self.distance]
        if self._uses_tree(count):
            return tuple(
                part.reshape(len(queries), count) for part in self._tree.query(queries, count, p=norm)
            )
        if self.distance == "euclidean":
            rough = -np.column_stack([queries, np.ones(len(queries))]) @ self.lifted
        else:
            from scipy.spatial.distance import cdist

            rough = cdist(queries, self.points, "cityblock" if norm == 1 else "chebyshev")
        found = _least(rough, count)
        # The products only shortlist; ties are judged on exact distances.
        offsets = self.points[found] - queries[:, None, :]
        distances = np.linalg.norm(offsets, norm, axis=2) if queries.shape[1] else np.zeros(found.shape)
        order = distances.argsort(axis=1)
        return np.take_along_axis(distances, order, 1), np.take_along_axis(found, order, 1)

    def predict_each(self, x: Array, sizes: Sequence[int]) -> Array:
        queries, stored = self.placed(x), len(self.points)
        sizes = [min(size, int(self.counts.sum())) for size in sizes]
        result = np.empty((len(sizes), *self.targets.shape[:-1], len(queries)))
        pending, count = np.arange(len(queries)), min(max(sizes) + 1, stored)
        if self._uses_tree(count):
            _ = self._tree  # before the threads each build one
            pending = np.argsort(queries[:, 0])  # neighbouring queries then share what the cache holds

        def settle(rows: Array) -> Array:
            """Predict the rows whose ties all came into view, and return the others."""
            distances, found = self._nearest(queries[rows], count)
            clear = (distances[:, -1] > self._edge(distances, found, max(sizes))[:, 0] * (1 + 2 * _TIE)) | (
                count == stored
            )
            for output, size in zip(result, sizes, strict=True):
                output[..., rows[clear]] = self._combine(
                    queries[rows[clear]], distances[clear], found[clear], size
                )
            return np.asarray(rows[~clear])

        while len(pending):
            cost = count * (queries.shape[1] + 1) + (0 if self._uses_tree(count) else stored)
            parts = [
                pending[part] for part in slices(len(pending), max(32 * (cost < 1 << 19), (1 << 19) // cost))
            ]
            left = zip(progress.track(parts, "Finding neighbours"), ordered_map(settle, parts), strict=True)
            pending, count = np.concatenate([rows for _, rows in left]), min(4 * count, stored)
        return result

    def _edge(self, distances: Array, found: Array, size: int) -> Array:
        """The distance of the last place."""
        last = (self.counts[found].cumsum(axis=1) >= size).argmax(axis=1)
        return np.take_along_axis(distances, last[:, None], 1)

    def _combine(self, queries: Array, distances: Array, found: Array, size: int) -> Array:
        edge = self._edge(distances, found, size)
        used = int(np.count_nonzero((distances <= edge * (1 + _TIE)).any(axis=0))) or 1
        distances, found = distances[:, :used], found[:, :used]
        counts, closer = self.counts[found], distances < edge * (1 - _TIE)
        tied = ~closer & (distances <= edge * (1 + _TIE))
        share = (size - (counts * closer).sum(axis=1)) / (counts * tied).sum(axis=1)
        weights = (closer + tied * share[:, None]) * self.weights[found]
        if self.aggregate == "distance":
            weights *= np.where(
                distances[:, :1] == 0, distances == 0, 1 / np.where(distances > 0, distances, 1)
            )
        elif self.aggregate == "lwlr":
            width = self.tau or np.where(edge > 0, edge, 1)
            weights *= np.exp((distances[:, :1] ** 2 - distances**2) / width / width / 2)
        if self.aggregate in ("linear", "lwlr"):
            return weighted_lines(self.points[found] - queries[:, None, :], self.targets[found], weights)
        means = (self.targets[..., found] * weights).sum(axis=-1) / weights.sum(axis=1)
        if self.spare_votes:
            means = (size * means + self.spare_votes / len(means)) / (size + self.spare_votes)
        return np.asarray(means)


class Neighbours(LocalEstimator):
    solution_type = NearestRows
    grid_step, steps_at_once = 1.4, 2

    @classmethod
    def tunable(cls, spec: Spec) -> list[str]:
        """Without --tau, the Gaussian weights are as wide as the last neighbour is far."""
        return [name for name in super().tunable(spec) if name != "tau"]

    def _query_seconds(self, size: int) -> float:
        rows, width = self.stored_count, self.data.width
        search = min(_tree_seconds(rows, width, size), _scan_seconds(rows, width, self.parameters.distance))
        return search + 1e-7 * size

    def seconds(self) -> float:
        count = self.data.count
        tuning = 5 * 5e-7 * count + min(count, 5 * self.tuning_rows) * self._query_seconds(400)
        return 5e-7 * count + count / 5 * self._query_seconds(30) + tuning * bool(self.tunable(self.spec))

    def is_cheap_to_score(self) -> bool:
        return self.data.count * self._query_seconds(self.parameters.neighbors or 1) < 0.1

    def solve(self) -> NearestRows:
        asked, classes = self.parameters, self.data.classes
        # A fold with fewer rows than that uses all that it has.
        if (asked.neighbors or 0) > (rows_in_all := self.data.training.profile.observations):
            raise DataError(
                f"--neighbors {asked.neighbors} is more than the {rows_in_all:,} training rows. Lower it."
            )
        if classes and asked.aggregate in ("linear", "lwlr"):
            raise UsageError("For classes, neighbours vote: use --aggregate mean or distance.")
        rows = self.stored_rows()
        points, point_of = _distinct(rows.x)
        counts, weights = np.bincount(point_of, rows.repeats) * 1.0, np.bincount(point_of, rows.weights) * 1.0
        values = [rows.y == label for label in range(classes)] or [rows.y]
        targets = np.array([np.bincount(point_of, rows.weigh(value)) for value in values]) / weights
        targets, size = targets if classes else targets[0], asked.neighbors or 1
        return NearestRows(
            *self.scaling,
            points,
            counts,
            weights,
            targets,
            size,
            asked.distance,
            asked.aggregate,
            asked.tau,
            spare_votes=1.0 if classes else 0.0,
        )

    def grid(self) -> list[Params]:
        lines = self.parameters.aggregate in ("linear", "lwlr")
        count = self.data.observations * self.stored_count // self.data.count
        most = max(1, min(count // 2, 400 if lines else max(50, min(300, round(count**0.5)))))
        least = min(self.data.width + 2, most) if lines else 1
        return [{"neighbors": int(size)} for size in np.unique(np.geomspace(least, most, 16).round())[::-1]]

    def beyond(self, name: str, edge: float, direction: int) -> list[int]:
        most = min(self.data.observations, _MOST_TUNED_NEIGHBOURS)
        sizes = {min(round(size), most) for size in super().beyond(name, edge, direction)}
        return sorted(size for size in sizes if size > edge)

    def path(self, grid: Sequence[Params]) -> Path:
        solution = self.solve()
        return lambda rows: solution.predict_each(rows.x, [point["neighbors"] for point in grid])


def _tree_seconds(rows: int, width: int, neighbours: int) -> float:
    """For one query, as measured on normal points."""
    if not 0 < width <= _TREE_DIMENSIONS:
        return math.inf
    return float(1.5e-7 * 1.6**width * max(1, rows / 10_000) ** (width / 16) * math.sqrt(neighbours))


def _scan_seconds(rows: int, width: int, distance: str) -> float:
    return rows * (4e-9 + (3e-11 if distance == "euclidean" else 1e-9) * width)


def _least(values: Array, count: int) -> Array:
    """The positions of each row's least values. They lie in the bundles whose minima are least."""
    bundles = values.shape[1] // _BUNDLE
    if bundles < 4 * count:
        return np.argpartition(values, count - 1, axis=1)[:, :count]
    minima = values[:, : bundles * _BUNDLE].reshape(len(values), _BUNDLE, bundles).min(axis=1)
    members = (_least(minima, count)[:, :, None] + bundles * np.arange(_BUNDLE)).reshape(len(values), -1)
    members = np.hstack([members, np.tile(np.arange(bundles * _BUNDLE, values.shape[1]), (len(values), 1))])
    order = np.argpartition(np.take_along_axis(values, members, 1), count - 1, axis=1)[:, :count]
    return np.take_along_axis(members, order, 1)


def _distinct(x: Array) -> tuple[Array, Array]:
    """The distinct rows, and each row's position among them."""
    # Equal rows have equal hashes, so a sort of one column usually shows that there are none.
    hashes = np.zeros(len(x), dtype=np.uint64)
    for column in (x + 0.0).view(np.uint64).T:
        hashes = (hashes ^ column ^ (column >> np.uint64(29))) * np.uint64(0x9E3779B97F4A7C15)
    if np.diff(np.sort(hashes)).all():
        return x, np.arange(len(x))
    _, first, inverse = np.unique(hashes, return_index=True, return_inverse=True)
    if not np.array_equal(x[first][inverse], x):
        _, first, inverse = np.unique(x, axis=0, return_index=True, return_inverse=True)
    return x[first], inverse
