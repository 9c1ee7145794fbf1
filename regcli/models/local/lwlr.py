"""Locally weighted linear regression: each query gets its own least-squares line through all the rows.

A row at distance d from the query has the weight exp(−d²/2τ²), times any weight of its own. A line depends
only on the ratios of the weights, so the code takes them relative to the nearest row's. They then cannot all
underflow, however far off the query is. Here 1/τ² is called the sharpness, and a weight is
exp(sharpness × (closeness − the greatest closeness)); `closeness_factors` defines closeness.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from regcli.core import progress
from regcli.models.estimator import Path
from regcli.models.figures import Params
from regcli.models.local.lines import LocalMoments, weighted_lines
from regcli.models.local.points import LocalEstimator, Points, closeness_factors, with_final_ones
from regcli.numerics.arrays import Array, slices
from regcli.numerics.parallel import ordered_map

_MOST_PRODUCT_CELLS = 1 << 25
_TILE_QUERIES = 32
_TILE_ROWS = 2048
"""The weights of a tile of so many queries and rows stay in the processor's cache."""
_LEAST_LOG_WEIGHT = -80.0
"""Smaller weights change nothing, and exponentials that underflow are slow."""
_SUBTRACTION_NOISE = 1e-11
"""A variance found as E[x²] − E[x]² is only rounding if it is under this share of E[x²]."""
_NO_SPREAD = 1e-22
"""A local variance under this share of all the rows' variance is none."""


@dataclass(frozen=True, eq=False)
class WeightedRows(Points):
    """The training rows of lwlr."""

    y: Array
    weights: Array | None
    tau: float

    def _predict(self, x: Array) -> Array:
        return np.asarray(self.predict_each(x, [self.tau])[0])

    def predict_each(self, x: Array, taus: Sequence[float]) -> Array:
        """Predict for several bandwidths from one set of distances, as (taus, queries).

        Both routes give the same lines. That by sums is far faster, but needs memory for the rows' products.
        """
        queries = self.scaling.of(x)
        sharpnesses = np.clip(1 / np.square(taus), 1e-300, 1e300)
        row_count, width = self.points.shape
        queries_at_once = min(1024, (1 << 23) // row_count, (1 << 20) // (width + 1) ** 2)
        if self._row_products is None:
            predict = self._one_by_one
        else:
            predict = self._by_sums
            queries_at_once = max(queries_at_once, _TILE_QUERIES)

        runs = slices(len(queries), queries_at_once)
        parts = ordered_map(lambda run: predict(queries[run], sharpnesses), runs)
        tracked = zip(progress.track(runs, "Fitting local lines"), parts, strict=True)
        return np.hstack([part for _, part in tracked])

    @cached_property
    def _closeness_factors(self) -> Array:
        return closeness_factors(self.points)

    def _one_by_one(self, queries: Array, sharpnesses: Array) -> Array:
        """Follow the definition: weigh the rows for each query, and fit its line."""
        predictions = np.empty((len(sharpnesses), len(queries)))
        for number, query in enumerate(queries):
            closeness = np.append(query, 1) @ self._closeness_factors
            weights = _exponentiate_in_place(np.outer(sharpnesses, closeness - closeness.max()))
            if self.weights is not None:
                weights *= self.weights
            offsets = self.points - query
            for output, row_weights in zip(predictions, weights, strict=True):
                output[number] = weighted_lines(offsets[None], self.y[None], row_weights[None])[0]
        return predictions

    def _by_sums(self, queries: Array, sharpnesses: Array) -> Array:
        """Get every line from weighted sums of the rows' products, which a matrix product gives at once."""
        sums = self._weighted_sums(queries, sharpnesses)
        centred_predictions = np.array([self._moments(queries, of_tau).intercepts() for of_tau in sums])
        return np.asarray(centred_predictions + self.y.mean())

    @cached_property
    def _row_products(self) -> Array | None:
        """Give each row's 1, z and upper triangle of z zᵀ, times the row's own weight, where z is [x, y − ȳ].

        It is None if they would take too much memory.
        """
        z = np.column_stack([self.points, self.y - self.y.mean()])
        first, second = np.triu_indices(z.shape[1])
        if len(z) * len(first) > _MOST_PRODUCT_CELLS:
            return None
        products = np.column_stack([np.ones(len(z)), z, z[:, first] * z[:, second]])
        return products if self.weights is None else products * self.weights[:, None]

    def _weighted_sums(self, queries: Array, sharpnesses: Array) -> Array:
        """Sum the rows' products under each query's weights, as (sharpnesses, queries, products).

        The rows come a tile at a time, so weights are relative to the nearest row so far. When a nearer one
        turns up, the sums so far are scaled down to match.
        """
        products = self._row_products
        assert products is not None
        extended_queries = with_final_ones(queries)
        queries_at_once = max(_TILE_QUERIES, _TILE_QUERIES * _TILE_ROWS // len(self.y))
        sums = np.zeros((len(sharpnesses), len(queries), products.shape[1]))
        greatest_so_far = np.full((len(queries), 1), -np.inf)
        for rows in slices(len(self.y), _TILE_ROWS):
            for run in slices(len(queries), queries_at_once):
                closeness = extended_queries[run] @ self._closeness_factors[:, rows]
                greatest = np.maximum(greatest_so_far[run], closeness.max(axis=1, keepdims=True))
                sums[:, run] *= np.exp(sharpnesses[:, None, None] * (greatest_so_far[run] - greatest))
                greatest_so_far[run] = greatest

                closeness -= greatest
                log_weights = np.empty_like(closeness)
                for of_tau, sharpness in zip(sums, sharpnesses, strict=True):
                    np.multiply(closeness, sharpness, out=log_weights)
                    of_tau[run] += _exponentiate_in_place(log_weights) @ products[rows]
        return sums

    def _moments(self, queries: Array, sums: Array) -> LocalMoments:
        """Turn the sums for one bandwidth, which are (queries, products), into means and covariances."""
        z_width = queries.shape[1] + 1
        averages = sums[:, 1:] / sums[:, :1]
        means = averages[:, :z_width]
        first, second = np.triu_indices(z_width)
        second_moments = np.empty((len(queries), z_width, z_width))
        second_moments[:, first, second] = averages[:, z_width:]
        second_moments[:, second, first] = averages[:, z_width:]
        mean_squares = np.einsum("qii->q", second_moments[:, :-1, :-1])

        covariance = second_moments  # it is made in place
        covariance -= means[:, :, None] * means[:, None, :]
        return LocalMoments(
            mean_x=means[:, :-1] - queries,
            mean_y=means[:, -1],
            covariance_xx=covariance[:, :-1, :-1],
            covariance_xy=covariance[:, :-1, -1],
            negligible_variance=_SUBTRACTION_NOISE * mean_squares + _NO_SPREAD * self._total_variance,
        )

    @cached_property
    def _total_variance(self) -> float:
        return float(self.points.var(axis=0).sum())


def _exponentiate_in_place(log_weights: Array) -> Array:
    np.maximum(log_weights, _LEAST_LOG_WEIGHT, out=log_weights)
    return np.asarray(np.exp(log_weights, out=log_weights))


class LocalLines(LocalEstimator):
    """The lwlr method. Fitting only stores the rows."""

    solution_type = WeightedRows
    tuning_rows = 500
    grid_step = 1.5
    steps_at_once = 3

    def solve(self) -> WeightedRows:
        rows = self.scaled_rows(self.stored_count)
        return WeightedRows(
            centre=self.scaling.centre,
            unit=self.scaling.unit,
            points=rows.x,
            y=rows.y,
            weights=rows.weights,
            tau=self.parameters.tau or 1.0,
        )

    # The rest serves tuning and the leaderboard.

    def grid(self) -> list[Params]:
        """Offer bandwidths from four radii, which gives nearly one line, down to about the rows' spacing."""
        spacing = self.stored_count ** (-1 / max(self.data.width, 1))
        narrowest = min(0.1, max(0.002, spacing / 2))
        return [{"tau": float(f"{tau:.2g}")} for tau in self.radius * np.geomspace(4, narrowest, 14)]

    def path(self, grid: Sequence[Params]) -> Path:
        solution = self.solve()
        taus = [point["tau"] for point in grid]
        return lambda rows: solution.predict_each(rows.x, taus)

    def _pair_seconds(self) -> float:
        """Estimate the time to weigh one row for one query."""
        return 1e-9 + 2e-11 * self.data.width**2

    def seconds(self) -> float:
        queries = self.data.count / 5
        if self.tunable(self.spec):
            queries += 14 * min(self.data.count, 5 * self.tuning_rows)
        return queries * (self.stored_count * self._pair_seconds() + 1e-7 * self.data.width**2)

    def is_cheap_to_score(self) -> bool:
        return self.data.count * self.stored_count * self._pair_seconds() < 0.05
