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
from regcli.models.local.level_sums import LevelSums
from regcli.models.local.lines import weighted_lines
from regcli.models.local.points import LocalEstimator, Points, closeness_factors, exponentiate_in_place
from regcli.numerics.arrays import Array, slices
from regcli.numerics.parallel import ordered_map

_MOST_QUERIES_AT_ONCE = 256
_FEWEST_QUERIES_AT_ONCE = 32
_PAIRS_AT_ONCE = 1 << 22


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
        queries_at_once = int(
            np.clip(_PAIRS_AT_ONCE // len(self.y), _FEWEST_QUERIES_AT_ONCE, _MOST_QUERIES_AT_ONCE)
        )
        predict = self._one_by_one
        if self._sums.fits_in_memory:
            predict = self._sums.predict
            queries_at_once = min(queries_at_once, self._sums.queries_at_once(len(taus)))

        runs = slices(len(queries), queries_at_once)
        parts = ordered_map(lambda run: predict(queries[run], sharpnesses), runs)
        tracked = zip(progress.track(runs, "Fitting local lines"), parts, strict=True)
        return np.hstack([part for _, part in tracked])

    @cached_property
    def _sums(self) -> LevelSums:
        return LevelSums(self.points, self.y, self.weights)

    @cached_property
    def _closeness_factors(self) -> Array:
        return closeness_factors(self.points)

    def _one_by_one(self, queries: Array, sharpnesses: Array) -> Array:
        """Follow the definition: weigh the rows for each query, and fit its line."""
        predictions = np.empty((len(sharpnesses), len(queries)))
        for number, query in enumerate(queries):
            closeness = np.append(query, 1) @ self._closeness_factors
            weights = exponentiate_in_place(np.outer(sharpnesses, closeness - closeness.max()))
            if self.weights is not None:
                weights *= self.weights
            offsets = self.points - query
            for output, row_weights in zip(predictions, weights, strict=True):
                output[number] = weighted_lines(offsets[None], self.y[None], row_weights[None])[0]
        return predictions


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

    @property
    def _level_count(self) -> int:
        """Count the levels of the largest category, which cost far less than other terms."""
        return max(map(len, self.data.design.maker.categories.values()), default=0)

    @property
    def _term_count(self) -> int:
        return max(self.data.width - self._level_count, 0)

    def _pair_seconds(self) -> float:
        """Estimate the time to weigh one row for one query."""
        return 1e-9 + 2e-11 * self._term_count**2

    def seconds(self) -> float:
        queries = self.data.count / 5
        if self.tunable(self.spec):
            queries += 14 * min(self.data.count, 5 * self.tuning_rows)
        line_seconds = 3e-7 * self._term_count**2 + 4e-7 * self._level_count
        return queries * (self.stored_count * self._pair_seconds() + line_seconds)

    def is_cheap_to_score(self) -> bool:
        return self.data.count * self.stored_count * self._pair_seconds() < 0.05
