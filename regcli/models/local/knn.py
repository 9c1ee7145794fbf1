"""k nearest neighbours: a query gets the mean, the vote or the line of the k observations nearest to it.

Think of k places, which are filled in order of distance. The observations that tie for the last place share
the places that are left, so the order of the rows never matters.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from regcli.core import progress
from regcli.core.errors import DataError, UsageError
from regcli.core.options.spec import Spec
from regcli.design.training.copies import row_hashes
from regcli.models.estimator import Path
from regcli.models.figures import Params
from regcli.models.local.lines import weighted_lines
from regcli.models.local.neighbour_search import Nearest, NeighbourSearch, search_seconds
from regcli.models.local.points import LocalEstimator, Points
from regcli.numerics.arrays import Array, Batch, slices
from regcli.numerics.parallel import ordered_map

_LINE_AGGREGATES = ("linear", "lwlr")
_MOST_TUNED_NEIGHBOURS = 2000
_TIE = 1e-9
"""Distances that differ by less than this share differ only by the rounding of standardisation."""


@dataclass(frozen=True, eq=False)
class NearestRows(Points):
    """The training rows of knn. Rows at the same point are stored once, which also keeps ties cheap."""

    counts: Array
    """The number of observations at each point, which is how many places it fills."""
    weights: Array
    """The total weight of each point's observations."""
    targets: Array
    """Each point's mean target or, as (classes, points), each class's share of its weight."""
    neighbors: int
    distance: str
    aggregate: str
    tau: float | None
    spare_votes: float
    """These votes are shared evenly among the classes, so that no class is called impossible."""

    @cached_property
    def _search(self) -> NeighbourSearch:
        return NeighbourSearch(self.points, self.distance)

    def _predict(self, x: Array) -> Array:
        return np.asarray(self.predict_each(x, [int(self.neighbors)])[0])

    def predict_each(self, x: Array, ks: Sequence[int]) -> Array:
        """Predict for several values of k from one search, as (ks, queries) or (ks, classes, queries).

        The search asks for one point more than the largest k needs. If that point too ties for the last
        place, others may, so that query is searched again for four times as many.
        """
        queries = self.scaling.of(x)
        ks = [min(k, int(self.counts.sum())) for k in ks]
        predictions = np.empty((len(ks), *self.targets.shape[:-1], len(queries)))
        point_count = min(max(ks) + 1, len(self.points))

        def settle(numbers: Array) -> Array:
            """Predict those of the numbered queries whose ties all came into view, and return the others."""
            nearest = self._search.nearest(queries[numbers], point_count)
            is_settled = self._sees_every_tie(nearest, max(ks))
            settled = numbers[is_settled]
            nearest = nearest.of_queries(is_settled)
            for output, k in zip(predictions, ks, strict=True):
                output[..., settled] = self._aggregated(queries[settled], nearest, k)
            return np.asarray(numbers[~is_settled])

        pending = self._search.prepare(queries, point_count)
        while len(pending):
            runs = [pending[run] for run in slices(len(pending), self._search.queries_at_once(point_count))]
            outcomes = zip(progress.track(runs, "Finding neighbours"), ordered_map(settle, runs), strict=True)
            pending = np.concatenate([unsettled for _, unsettled in outcomes])
            point_count = min(4 * point_count, len(self.points))
        return predictions

    def _kth_distance(self, nearest: Nearest, k: int) -> Array:
        """Return the distance of the point that fills the last place, as (queries, 1)."""
        places_filled = self.counts[nearest.positions].cumsum(axis=1)
        last = (places_filled >= k).argmax(axis=1)
        return np.take_along_axis(nearest.distances, last[:, None], 1)

    def _sees_every_tie(self, nearest: Nearest, k: int) -> Array:
        """Tell for each query whether the search went past all the points that tie for its last place."""
        query_count, point_count = nearest.distances.shape
        if point_count == len(self.points):
            return np.ones(query_count, dtype=bool)
        return np.asarray(nearest.distances[:, -1] > self._kth_distance(nearest, k)[:, 0] * (1 + 2 * _TIE))

    def _aggregated(self, queries: Array, nearest: Nearest, k: int) -> Array:
        """Weigh each query's neighbours, and return their line's value, their mean or their votes."""
        kth_distance = self._kth_distance(nearest, k)
        has_place = nearest.distances <= kth_distance * (1 + _TIE)
        nearest = nearest.first(int(np.count_nonzero(has_place.any(axis=0))) or 1)
        positions = nearest.positions

        weights = self._shares_in_places(nearest, kth_distance, k) * self.weights[positions]
        if self.aggregate == "distance":
            weights *= _inverse_distances(nearest.distances)
        elif self.aggregate == "lwlr":
            bandwidth = self.tau or np.where(kth_distance > 0, kth_distance, 1)
            weights *= _gaussian_weights(nearest.distances, bandwidth)

        if self.aggregate in _LINE_AGGREGATES:
            offsets = self.points[positions] - queries[:, None, :]
            return weighted_lines(offsets, self.targets[positions], weights)
        means = (self.targets[..., positions] * weights).sum(axis=-1) / weights.sum(axis=1)
        if not self.spare_votes:
            return np.asarray(means)
        votes = k * means + self.spare_votes / len(means)
        return np.asarray(votes / (k + self.spare_votes))

    def _shares_in_places(self, nearest: Nearest, kth_distance: Array, k: int) -> Array:
        """Return how much of each neighbour counts: all if closer than the last place, and part if tied."""
        counts = self.counts[nearest.positions]
        is_closer = nearest.distances < kth_distance * (1 - _TIE)
        is_tied = ~is_closer & (nearest.distances <= kth_distance * (1 + _TIE))
        places_left = k - np.where(is_closer, counts, 0).sum(axis=1, keepdims=True)
        tied_observations = np.where(is_tied, counts, 0).sum(axis=1, keepdims=True)
        shares: Array = np.where(is_tied, places_left / tied_observations, 0.0)
        shares[is_closer] = 1
        return shares


def _inverse_distances(distances: Array) -> Array:
    """Return weights of 1/d. Where a query lies on a point, that point takes all the weight."""
    is_on_a_point = distances[:, :1] == 0
    return np.where(is_on_a_point, distances == 0, 1 / np.where(distances > 0, distances, 1))


def _gaussian_weights(distances: Array, bandwidth: Array | float) -> Array:
    """Return exp(−d²/2τ²) over its value at the nearest point, so that the weights cannot all underflow."""
    return np.asarray(np.exp((distances[:, :1] ** 2 - distances**2) / bandwidth / bandwidth / 2))


class Neighbours(LocalEstimator):
    """The knn method. Fitting only stores the rows."""

    solution_type = NearestRows
    grid_step = 1.4
    steps_at_once = 2

    def solve(self) -> NearestRows:
        self._check_options()
        rows = self.scaled_rows(self.stored_count)
        points, point_of_row = _distinct_rows(rows.x)
        weights = np.bincount(point_of_row, rows.weights).astype(float)
        return NearestRows(
            centre=self.scaling.centre,
            unit=self.scaling.unit,
            points=points,
            counts=np.bincount(point_of_row, rows.repeats).astype(float),
            weights=weights,
            targets=self._target_sums(rows, point_of_row) / weights,
            neighbors=self.parameters.neighbors or 1,
            distance=self.parameters.distance,
            aggregate=self.parameters.aggregate,
            tau=self.parameters.tau,
            spare_votes=1.0 if self.data.classes else 0.0,
        )

    def _check_options(self) -> None:
        k = self.parameters.neighbors or 0
        observations = self.data.training.profile.observations  # a fold with fewer uses all that it has
        if k > observations:
            raise DataError(f"--neighbors {k} is more than the {observations:,} training rows. Lower it.")
        if self.data.classes and self.parameters.aggregate in _LINE_AGGREGATES:
            raise UsageError("For classes, neighbours vote: use --aggregate mean or distance.")

    def _target_sums(self, rows: Batch, point_of_row: Array) -> Array:
        """Return the target's weighted sum at each point, or each class's weight as (classes, points)."""
        if not self.data.classes:
            return np.bincount(point_of_row, rows.weigh(rows.y))
        labels = range(self.data.classes)
        return np.array([np.bincount(point_of_row, rows.weigh(rows.y == label)) for label in labels])

    # The rest serves tuning and the leaderboard.

    @classmethod
    def tunable(cls, spec: Spec) -> list[str]:
        """Leave --tau untuned. Without it, the Gaussian weights are as wide as the last neighbour is far."""
        return [name for name in super().tunable(spec) if name != "tau"]

    def grid(self) -> list[Params]:
        """Offer up to 16 values of k, evenly spaced on a log scale. A line needs more rows than terms."""
        observations = self.data.observations * self.stored_count // self.data.count
        if self.parameters.aggregate in _LINE_AGGREGATES:
            smallest = self.data.width + 2
            largest = 400
        else:
            smallest = 1
            largest = max(50, min(300, round(observations**0.5)))
        largest = max(1, min(observations // 2, largest))
        ks = np.unique(np.geomspace(min(smallest, largest), largest, 16).round())
        return [{"neighbors": int(k)} for k in ks[::-1]]

    def beyond(self, name: str, edge: float, direction: int) -> list[int]:
        largest = min(self.data.observations, _MOST_TUNED_NEIGHBOURS)
        ks = {min(round(k), largest) for k in super().beyond(name, edge, direction)}
        return sorted(k for k in ks if k > edge)

    def path(self, grid: Sequence[Params]) -> Path:
        solution = self.solve()
        ks = [point["neighbors"] for point in grid]
        return lambda rows: solution.predict_each(rows.x, ks)

    def _query_seconds(self, k: int) -> float:
        return search_seconds(self.stored_count, self.data.width, k, self.parameters.distance) + 1e-7 * k

    def seconds(self) -> float:
        count = self.data.count
        seconds = 5e-7 * count + count / 5 * self._query_seconds(30)
        if self.tunable(self.spec):
            seconds += 5 * 5e-7 * count + min(count, 5 * self.tuning_rows) * self._query_seconds(400)
        return seconds

    def is_cheap_to_score(self) -> bool:
        return self.data.count * self._query_seconds(self.parameters.neighbors or 1) < 0.1


def _distinct_rows(x: Array) -> tuple[Array, Array]:
    """Return the distinct rows, and each row's position among them.

    Sorting whole rows is slow, so their hashes are sorted instead.
    """
    hashes = row_hashes((x + 0.0).T, len(x))  # adding 0 turns −0 into 0
    if np.diff(np.sort(hashes)).all():
        return x, np.arange(len(x))
    _, first_rows, positions = np.unique(hashes, return_index=True, return_inverse=True)
    if not np.array_equal(x[first_rows][positions], x):  # two different rows have the same hash
        _, first_rows, positions = np.unique(x, axis=0, return_index=True, return_inverse=True)
    return x[first_rows], positions
