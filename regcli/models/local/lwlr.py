"""Locally weighted linear regression."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from regcli.core import progress
from regcli.models.estimator import Path
from regcli.models.figures import Params
from regcli.models.local.points import LocalEstimator, Points, line_at_origin, weighted_lines
from regcli.numerics.arrays import Array, slices
from regcli.numerics.parallel import ordered_map

_MOST_MOMENT_CELLS = 1 << 25
_LEAST_LOG_WEIGHT = -80.0
"""Smaller weights change nothing, and exponentials that underflow are slow."""
_RUN, _TILE = 32, 2048
_FLAT = 1e-11
"""Of the weighted rows' second moments, from which the variances are found by subtraction."""
_NO_SPREAD = 1e-22
"""Of all the rows' variance."""


def _exponential(logs: Array) -> Array:
    """In place."""
    return np.asarray(np.exp(np.maximum(logs, _LEAST_LOG_WEIGHT, out=logs), out=logs))


@dataclass(frozen=True, eq=False)
class WeightedRows(Points):
    y: Array
    weights: Array | None
    tau: float

    def _predict(self, x: Array) -> Array:
        return np.asarray(self.predict_each(x, [self.tau])[0])

    @cached_property
    def _moments(self) -> Array | None:
        """1, z and the products of z's parts for each row, where z is [x y].

        Weighted sums then give each line.
        """
        z = np.column_stack([self.points, self.y - self.y.mean()])
        first, second = np.triu_indices(z.shape[1])
        if len(z) * len(first) > _MOST_MOMENT_CELLS:
            return None
        moments = np.column_stack([np.ones(len(z)), z, z[:, first] * z[:, second]])
        return moments if self.weights is None else moments * self.weights[:, None]

    @cached_property
    def _spread(self) -> float:
        return float(self.points.var(axis=0).sum())

    def predict_each(self, x: Array, taus: Sequence[float]) -> Array:
        queries, sharpness = self.placed(x), np.minimum(np.maximum(1 / np.square(taus), 1e-300), 1e300)
        predict = self._one_by_one if self._moments is None else self._by_moments
        size = min(1024, (1 << 23) // len(self.y), (1 << 20) // len(self.lifted) ** 2)
        parts = slices(len(queries), max(size, 1 if self._moments is None else _RUN))
        done = ordered_map(lambda part: predict(queries[part], sharpness), parts)
        return np.hstack(
            [part for _, part in zip(progress.track(parts, "Fitting local lines"), done, strict=True)]
        )

    def _one_by_one(self, queries: Array, sharpness: Array) -> Array:
        lines = []
        for query in queries:
            closeness = np.append(query, 1) @ self.lifted
            weights = _exponential(np.outer(sharpness, closeness - closeness.max()))
            weights *= 1 if self.weights is None else self.weights
            lines.append(
                [weighted_lines((self.points - query)[None], self.y[None], row[None])[0] for row in weights]
            )
        return np.array(lines).T

    def _by_moments(self, queries: Array, sharpness: Array) -> Array:
        """In tiles that stay in the cache.

        Weights are relative to the nearest row so far, so none is lost.
        """
        assert self._moments is not None
        lifted = np.column_stack([queries, np.ones(len(queries))])
        sums = np.zeros((len(sharpness), len(queries), self._moments.shape[1]))
        nearest = np.full((len(queries), 1), -np.inf)
        for rows in slices(len(self.y), _TILE):
            for run in slices(len(queries), max(_RUN, _RUN * _TILE // len(self.y))):
                closeness = lifted[run] @ self.lifted[:, rows]
                best = np.maximum(nearest[run], closeness.max(axis=1, keepdims=True))
                sums[:, run] *= np.exp(sharpness[:, None, None] * (nearest[run] - best))
                closeness -= best
                nearest[run], scratch = best, np.empty_like(closeness)
                for total, factor in zip(sums, sharpness, strict=True):
                    total[run] += (
                        _exponential(np.multiply(closeness, factor, out=scratch)) @ self._moments[rows]
                    )
        return np.array([self._from_sums(queries, total) for total in sums])

    def _from_sums(self, queries: Array, sums: Array) -> Array:
        size = queries.shape[1] + 1
        sums = sums[:, 1:] / sums[:, :1]
        mean, products = sums[:, :size], np.empty((len(sums), size, size))
        first, second = np.triu_indices(size)
        products[:, first, second] = products[:, second, first] = sums[:, size:]
        noise = _FLAT * np.einsum("qii->q", products[:, :-1, :-1]) + _NO_SPREAD * self._spread
        products -= mean[:, :, None] * mean[:, None, :]
        lines = line_at_origin(
            mean[:, :-1] - queries, mean[:, -1], products[:, :-1, :-1], products[:, :-1, -1], noise
        )
        return np.asarray(lines + self.y.mean())


class LocalLines(LocalEstimator):
    solution_type = WeightedRows
    tuning_rows = 500
    grid_step, steps_at_once = 1.5, 3

    def _pair_seconds(self) -> float:
        return 1e-9 + 2e-11 * self.data.width**2

    def seconds(self) -> float:
        count, width = self.data.count, self.data.width
        queries = count / 5 + (14 * min(count, 5 * self.tuning_rows) if self.tunable(self.spec) else 0)
        return queries * (self.stored_count * self._pair_seconds() + 1e-7 * width**2)

    def is_cheap_to_score(self) -> bool:
        return self.data.count * self.stored_count * self._pair_seconds() < 0.05

    def solve(self) -> WeightedRows:
        rows = self.stored_rows()
        return WeightedRows(*self.scaling, rows.x, rows.y, rows.weights, self.parameters.tau or 1.0)

    def grid(self) -> list[Params]:
        smallest = min(0.1, max(0.002, self.stored_count ** (-1 / max(self.data.width, 1)) / 2))
        return [{"tau": float(f"{tau:.2g}")} for tau in self.radius * np.geomspace(4, smallest, 14)]

    def path(self, grid: Sequence[Params]) -> Path:
        solution = self.solve()
        return lambda rows: solution.predict_each(rows.x, [point["tau"] for point in grid])
