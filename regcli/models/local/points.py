"""What the models that work by distances share: the scaling of the terms, and the stored rows."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from regcli.models.estimator import Estimates, Estimator
from regcli.models.solution import Solution
from regcli.numerics.arrays import Array, Batch, or_one

_LARGEST_SQUARABLE = 1e150
_LEAST_LOG_WEIGHT = -80.0
"""Smaller weights change nothing, and exponentials that underflow are slow."""
_CHEAPER_SIZES = (50_000, 20_000, 10_000, 5000, 2000, 1000, 500, 200)
"""A leaderboard that cannot afford all the rows tries samples of these sizes."""


@dataclass(frozen=True, eq=False)
class Scaling:
    """The map from the design's columns to the space in which distances are measured."""

    centre: Array
    unit: Array

    def of(self, x: Array) -> Array:
        return np.asarray((x - self.centre) / self.unit)

    def of_batch(self, rows: Batch) -> Batch:
        return replace(rows, x=np.ascontiguousarray(self.of(rows.x)))


@dataclass(frozen=True, eq=False)
class Points(Solution):
    """A solution that keeps training rows. A row to be predicted is called a query."""

    centre: Array
    unit: Array
    points: Array
    """The training rows, already scaled, as (points, terms)."""

    @property
    def scaling(self) -> Scaling:
        return Scaling(self.centre, self.unit)

    def predict(self, rows: Batch) -> Array:
        """Predict the rows. One with a value whose square overflows has no distances, and gets NaN."""
        is_usable = np.asarray((np.abs(rows.x) < _LARGEST_SQUARABLE).all(axis=1))
        if is_usable.all():
            return self._predict(rows.x)
        harmless_x = np.where(is_usable[:, None], rows.x, 0)
        return np.where(is_usable, self._predict(harmless_x), np.nan)

    @abstractmethod
    def _predict(self, x: Array) -> Array:
        """Predict from the design's columns, which are not yet scaled."""


def closeness_factors(points: Array) -> Array:
    """Return the matrix, as (terms + 1, points), that turns [query 1] into its closeness to each point.

    The closeness of q to p is q·p − ‖p‖²/2, which is −‖q − p‖²/2 + ‖q‖²/2. The last part is the same for
    every point, so one matrix product ranks the points by distance, and gives their Gaussian weights' ratios.
    """
    return np.vstack([points.T, -np.square(points).sum(axis=1) / 2])


def with_final_ones(queries: Array) -> Array:
    """Return [queries 1], which `closeness_factors` multiplies."""
    return np.column_stack([queries, np.ones(len(queries))])


def exponentiate_in_place(log_weights: Array) -> Array:
    np.maximum(log_weights, _LEAST_LOG_WEIGHT, out=log_weights)
    return np.asarray(np.exp(log_weights, out=log_weights))


class LocalEstimator(Estimator):
    """A method whose solution is `Points`."""

    tuning_rows = 1000

    @cached_property
    def scaling(self) -> Scaling:
        """Centre each numeric term, and measure it in SDs or, with --no-standardize, in the user's units.

        A level's 0/1 column is left as it is.
        """
        summary = self.data.summary
        is_numeric = np.array(
            [any(factor.level is None for factor in product) for product in self.data.design.products],
            dtype=bool,
        )
        units = self._original_units()
        if not self.parameters.no_standardize:
            deviations = summary.deviation[:-1]
            units = np.where(deviations > 0, deviations, units)
        return Scaling(np.where(is_numeric, summary.mean[:-1], 0), np.where(is_numeric, units, 1))

    def _original_units(self) -> Array:
        """Return the size of the user's unit in each column, since the design has scaled the variables."""
        design = self.data.design
        return np.array(
            [
                np.prod([design.variables[factor.name].scale ** -factor.power for factor in product])
                for product in design.products
            ]
        )

    @cached_property
    def radius(self) -> float:
        """Give the root mean square distance of the scaled rows from their mean."""
        deviations = self.data.summary.deviation[:-1] / self.scaling.unit
        return float(or_one(np.linalg.norm(deviations)))

    @property
    def stored_count(self) -> int:
        return min(self.data.count, self.parameters.landmarks or self.data.count)

    def scaled_rows(self, most: int) -> Batch:
        """Return the training rows, scaled, or a random sample if there are more than `most`."""
        return self.scaling.of_batch(self.data.thinned(most).arrays())

    def cheaper_forms(self) -> list[Estimator]:
        if self.parameters.landmarks:
            return []
        return [self.using(landmarks=size) for size in _CHEAPER_SIZES if size < self.data.count]

    @abstractmethod
    def is_cheap_to_score(self) -> bool:
        """Tell whether the report can afford to predict every training row."""

    def fit(self) -> Estimates:
        estimates = super().fit() if self.is_cheap_to_score() else Estimates(self.solve(), "exact")
        design = self.data.design
        has_one_number = len(design.products) == len(design.numeric) == 1
        if not (self.parameters.tau and has_one_number):
            return estimates
        tau = self.parameters.tau * float(self.scaling.unit[0]) * design.numeric[0].scale
        return replace(estimates, params=estimates.params | {"tau_original_units": tau})
