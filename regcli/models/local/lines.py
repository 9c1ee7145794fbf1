"""A weighted least-squares line for each of many queries, and its value at that query.

Terms are measured from the query, so the value is the intercept, ȳ − x̄·β, where β solves
cov(x, x) β = cov(x, y) under the query's own weights.

The levels of one category may be kept out of the terms. Each level then has its own intercept ȳₗ − x̄ₗ·β, and
the covariances are those within levels. That is the same line, from a far smaller system.
"""

from dataclasses import dataclass

import numpy as np

from regcli.numerics.arrays import Array
from regcli.numerics.tolerances import TINY

_FLAT_SHARE = 1e-10
"""A direction with less than this share of the weighted rows' variance gets no slope."""
_DISTANCE_SHARE = 1e-2
"""Rounding grows with the rows' distance from the query, so this share of its square joins that variance."""


@dataclass(frozen=True, eq=False)
class LocalMoments:
    """The weighted means and covariances of the rows around each query. With no category, levels is 1."""

    mean_x: Array
    """It is measured from the query, as (queries, levels, terms)."""
    mean_y: Array
    """It is (queries, levels)."""
    is_present: Array
    """It tells which levels have weight enough for an intercept of their own, as (queries, levels)."""
    covariance_xx: Array
    """It is (queries, terms, terms)."""
    covariance_xy: Array
    """It is (queries, terms)."""
    negligible_variance: Array
    """For each query, a variance up to this is only rounding."""

    def values_at(self, indicators: Array) -> Array:
        """Return the value of each query's line at the query, whose levels are marked in `indicators`.

        Where the rows leave the line open, its coefficients are the shortest that fit. So a query near only
        one point gets that point's target, and an absent level gets the mean of the others' intercepts.
        """
        intercepts = self._intercepts(self._slopes())
        typical = intercepts.mean(axis=1, where=self.is_present)
        effects = np.where(self.is_present, intercepts - typical[:, None], 0)
        return np.asarray(typical + np.vecdot(indicators, effects))

    def _intercepts(self, slopes: Array) -> Array:
        return np.asarray(self.mean_y - np.matvec(self.mean_x, slopes))

    def _slopes(self) -> Array:
        variances, directions = np.linalg.eigh(self.covariance_xx)
        is_flat = variances <= self.negligible_variance[:, None]
        along_directions = np.vecmat(self.covariance_xy, directions) / np.where(is_flat, np.inf, variances)
        slopes = np.matvec(directions, along_directions)
        if is_flat.any() and self.mean_y.shape[1] > 1:
            slopes += self._slopes_between_levels(slopes, directions * is_flat[:, None, :])
        return np.asarray(slopes)

    def _slopes_between_levels(self, slopes: Array, flat_directions: Array) -> Array:
        """Find the slopes along directions in which the rows vary only from level to level.

        A slope there fits as well as the levels' effects do. Making the sum of the squares of both least is a
        ridge regression of the levels' intercepts on their means.
        """
        is_present = self.is_present[:, :, None]
        positions = self.mean_x @ flat_directions
        positions -= positions.mean(axis=1, where=is_present, keepdims=True)
        positions *= is_present
        system = positions.mT @ positions + np.eye(slopes.shape[1])
        with_intercepts = np.vecmat(self._intercepts(slopes), positions)
        along_directions = np.linalg.solve(system, with_intercepts[:, :, None])[:, :, 0]
        return np.asarray(np.matvec(flat_directions, along_directions))


def weighted_lines(offsets: Array, y: Array, weights: Array) -> Array:
    """Fit a line to each query's rows, and return its value at the query.

    `offsets` holds the rows less their query, as (queries, rows, terms). `y` and `weights` are
    (queries, rows).
    """
    shares = weights / weights.sum(axis=1, keepdims=True)
    mean_x = shares[:, None, :] @ offsets
    mean_y = (shares * y).sum(axis=1, keepdims=True)
    centred_x = offsets - mean_x
    centred_y = y - mean_y
    weighted_x = (centred_x * shares[:, :, None]).transpose(0, 2, 1)
    covariance_xx = weighted_x @ centred_x
    covariance_xy = (weighted_x @ centred_y[:, :, None])[:, :, 0]

    total_variance = np.einsum("qii->q", covariance_xx)
    squared_distance = np.square(mean_x).sum(axis=(1, 2))
    negligible_variance = _FLAT_SHARE * (total_variance + _DISTANCE_SHARE * squared_distance) + TINY
    only_level = np.ones(mean_y.shape, dtype=bool)
    moments = LocalMoments(mean_x, mean_y, only_level, covariance_xx, covariance_xy, negligible_variance)
    return moments.values_at(only_level)
