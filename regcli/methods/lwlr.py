"""Locally weighted linear regression."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from regcli.compute.arrays import Array, slices
from regcli.compute.parallel import ordered_map
from regcli.core import progress
from regcli.methods.base import Params, Path
from regcli.methods.local import LocalEstimator, Points, line_at_origin, weighted_lines

_MOST_MOMENT_CELLS = 1 << 25
_LEAST_LOG_WEIGHT = -80.0
"""Smaller weights change nothing, and exponentials that underflow are slow."""


@dataclass(frozen=True, eq=False)
class WeightedRows(Points):
    y: Array
    weights: Array | None
    tau: float

    def predict(self, x: Array) -> Array:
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

    def predict_each(self, x: Array, taus: Sequence[float]) -> Array:
        queries, moments = self.placed(x), self._moments
        # −d²/2 without the query's own term, which the weights' normalisation cancels.
        lifted = np.vstack([self.points.T, -np.square(self.points).sum(axis=1) / 2])
        run = 1 if moments is None else max(4, (1 << 17) // len(self.y), moments.shape[1] // 8)

        def predict_part(part: slice) -> Array:
            found: list[list[Array]] = [[] for _ in taus]
            chosen = queries[part]
            for rows in slices(len(chosen), run):
                closeness = np.column_stack([chosen[rows], np.ones(len(chosen[rows]))]) @ lifted
                closeness -= closeness.max(
                    axis=1, keepdims=True
                )  # the nearest row has weight 1, so none is lost
                weights = closeness if len(taus) == 1 else np.empty_like(closeness)
                for results, tau in zip(found, taus, strict=True):
                    np.multiply(closeness, min(1 / tau / tau, 1e300), out=weights)
                    np.exp(np.maximum(weights, _LEAST_LOG_WEIGHT, out=weights), out=weights)
                    results.append(
                        self._directly(chosen[rows], weights) if moments is None else weights @ moments
                    )
            joined = [np.concatenate(results) for results in found]
            return np.array(joined if moments is None else [self._from_sums(chosen, sums) for sums in joined])

        parts = slices(
            len(queries), max(run, min(1024, (1 << 23) // len(self.y), (1 << 20) // lifted.shape[0] ** 2))
        )
        done = ordered_map(predict_part, parts)
        return np.hstack(
            [part for _, part in zip(progress.track(parts, "Fitting local lines"), done, strict=True)]
        )

    def _directly(self, queries: Array, weights: Array) -> Array:
        weights = weights if self.weights is None else weights * self.weights
        return weighted_lines(self.points - queries[:, None, :], self.y[None], weights)

    def _from_sums(self, queries: Array, sums: Array) -> Array:
        size = queries.shape[1] + 1
        sums = sums[:, 1:] / sums[:, :1]
        mean, products = sums[:, :size], np.empty((len(sums), size, size))
        first, second = np.triu_indices(size)
        products[:, first, second] = products[:, second, first] = sums[:, size:]
        noise = 1e-11 * np.einsum("qii->q", products[:, :-1, :-1]) + 1e-22 * self.points.var(axis=0).sum()
        products -= mean[:, :, None] * mean[:, None, :]
        lines = line_at_origin(
            mean[:, :-1] - queries, mean[:, -1], products[:, :-1, :-1], products[:, :-1, -1], noise
        )
        return np.asarray(lines + self.y.mean())


class LocalLines(LocalEstimator):
    solution_type = WeightedRows
    tuning_rows = 500

    def _pair_seconds(self) -> float:
        return 1e-9 + 2e-11 * self.data.width**2

    def seconds(self) -> float:
        count, width = self.data.count, self.data.width
        queries = count / 5 + (14 * min(count, 5 * self.tuning_rows) if self.tunable(self.spec) else 0)
        return queries * (count * self._pair_seconds() + 1e-7 * width**2)

    def is_cheap_to_score(self) -> bool:
        return self.data.count**2 * self._pair_seconds() < 0.05

    def solve(self) -> WeightedRows:
        rows = self.placed(self.data.arrays())
        return WeightedRows(*self.scaling, rows.x, rows.y, rows.weights, self.spec.tau or 1.0)

    def grid(self) -> list[Params]:
        smallest = min(0.1, max(0.002, self.data.count ** (-1 / max(self.data.width, 1)) / 2))
        return [{"tau": float(f"{tau:.2g}")} for tau in self.radius * np.geomspace(4, smallest, 14)]

    def path(self, grid: Sequence[Params]) -> Path:
        solution = self.solve()
        return lambda x: solution.predict_each(x, [point["tau"] for point in grid])
