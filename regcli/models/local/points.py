"""What the models that work by distances share."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from regcli.models.estimator import Estimates, Estimator
from regcli.models.solution import Solution
from regcli.numerics.arrays import Array, Batch, or_one
from regcli.numerics.tolerances import TINY

_SQUARABLE = 1e150
_CHEAPER_SIZES = (50_000, 20_000, 10_000, 5000, 2000, 1000, 500, 200)
_FLAT = 1e-10
"""A direction with less than this share of the weighted rows' variance gets no slope."""


@dataclass(frozen=True, eq=False)
class Points(Solution):
    """Training rows, in the space where distances are measured."""

    centre: Array
    unit: Array
    points: Array

    @cached_property
    def lifted(self) -> Array:
        """[query 1] times this is −d²/2, but for the query's own term, which is the same for every row."""
        return np.vstack([self.points.T, -np.square(self.points).sum(axis=1) / 2])

    def predict(self, rows: Batch) -> Array:
        """Distances and kernels cannot take a value whose square overflows, so such a row gets NaN."""
        wild = ~np.asarray((np.abs(rows.x) < _SQUARABLE).all(axis=1))
        if not wild.any():
            return self._predict(rows.x)
        return np.where(wild, np.nan, self._predict(np.where(wild[:, None], 0, rows.x)))

    @abstractmethod
    def _predict(self, x: Array) -> Array: ...

    def placed(self, x: Array) -> Array:
        return np.asarray((x - self.centre) / self.unit)


class LocalEstimator(Estimator):
    tuning_rows = 1000

    @cached_property
    def scaling(self) -> tuple[Array, Array]:
        """The centre and unit of each term. A level's 0/1 column is left as it is."""
        design, summary = self.data.design, self.data.summary
        numeric = np.array(
            [any(factor.level is None for factor in term) for term in design.products], dtype=bool
        )
        units = np.array(
            [np.prod([design.variables[f.name].scale ** -f.power for f in term]) for term in design.products]
        )
        spread = summary.deviation[:-1]
        if not self.parameters.no_standardize:
            units = np.where(spread > 0, spread, units)
        return np.where(numeric, summary.mean[:-1], 0), np.where(numeric, units, 1)

    @cached_property
    def radius(self) -> float:
        """The root mean square distance of the rows from their centre."""
        return float(or_one(np.linalg.norm(self.data.summary.deviation[:-1] / self.scaling[1])))

    @property
    def stored_count(self) -> int:
        return min(self.data.count, self.parameters.landmarks or self.data.count)

    def stored_rows(self) -> Batch:
        return self.placed(self.data.thinned(self.stored_count).arrays())

    def cheaper_forms(self) -> list[Estimator]:
        sizes = [] if self.parameters.landmarks else _CHEAPER_SIZES
        return [self.using(landmarks=size) for size in sizes if size < self.data.count]

    def placed(self, rows: Batch) -> Batch:
        return replace(rows, x=np.ascontiguousarray((rows.x - self.scaling[0]) / self.scaling[1]))

    @abstractmethod
    def is_cheap_to_score(self) -> bool: ...

    def fit(self) -> Estimates:
        fit = super().fit() if self.is_cheap_to_score() else Estimates(self.solve(), "exact")
        design = self.data.design
        if self.parameters.tau and len(design.products) == len(design.numeric) == 1:
            fit.params["tau_original_units"] = (
                self.parameters.tau * float(self.scaling[1][0]) * design.numeric[0].scale
            )
        return fit


def line_at_origin(mean_x: Array, mean_y: Array, covariance: Array, cross: Array, noise: Array) -> Array:
    """For each query, the value of its weighted line where x is 0.

    Along directions in which the weighted rows vary less than `noise`, the line is flat.
    """
    values, vectors = np.linalg.eigh(covariance)
    values = np.where(values > noise[:, None], values, np.inf)
    along = np.einsum("qij,qi->qj", vectors, cross) / values
    return np.asarray(mean_y - np.einsum("qij,qi,qj->q", vectors, mean_x, along))


def weighted_lines(offsets: Array, y: Array, weights: Array) -> Array:
    """The same, from each query's rows: `offsets` is query × row × term, measured from the query."""
    weights = weights / weights.sum(axis=1, keepdims=True)
    mean_x, mean_y = (weights[:, None, :] @ offsets)[:, 0], (weights * y).sum(axis=1)
    centred = offsets - mean_x[:, None, :]
    weighted = (centred * weights[:, :, None]).transpose(0, 2, 1)
    covariance, cross = weighted @ centred, (weighted @ (y - mean_y[:, None])[:, :, None])[:, :, 0]
    noise = _FLAT * (np.einsum("qii->q", covariance) + 1e-2 * np.square(mean_x).sum(axis=1)) + TINY
    return line_at_origin(mean_x, mean_y, covariance, cross, noise)
