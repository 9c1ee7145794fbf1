"""A weighted least-squares line for each of many queries, and its value at that query.

Terms are measured from the query, so the value is the intercept, ȳ − x̄·β, where β solves
cov(x, x) β = cov(x, y) under the query's own weights.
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
    """The weighted means and covariances of the rows around each query."""

    mean_x: Array
    """It is measured from the query, as (queries, terms)."""
    mean_y: Array
    covariance_xx: Array
    """It is (queries, terms, terms)."""
    covariance_xy: Array
    """It is (queries, terms)."""
    negligible_variance: Array
    """For each query, a variance up to this is only rounding."""

    def intercepts(self) -> Array:
        """Return the value of each query's line at the query.

        The line is flat along directions in which the weighted rows hardly vary, so a query that is near only
        one point gets that point's target.
        """
        variances, directions = np.linalg.eigh(self.covariance_xx)
        variances = np.where(variances > self.negligible_variance[:, None], variances, np.inf)
        slopes = np.einsum("qij,qi->qj", directions, self.covariance_xy) / variances  # along the directions
        return np.asarray(self.mean_y - np.einsum("qij,qi,qj->q", directions, self.mean_x, slopes))


def weighted_lines(offsets: Array, y: Array, weights: Array) -> Array:
    """Fit a line to each query's rows, and return its value at the query.

    `offsets` holds the rows less their query, as (queries, rows, terms). `y` and `weights` are
    (queries, rows).
    """
    shares = weights / weights.sum(axis=1, keepdims=True)
    mean_x = (shares[:, None, :] @ offsets)[:, 0]
    mean_y = (shares * y).sum(axis=1)
    centred_x = offsets - mean_x[:, None, :]
    centred_y = y - mean_y[:, None]
    weighted_x = (centred_x * shares[:, :, None]).transpose(0, 2, 1)
    covariance_xx = weighted_x @ centred_x
    covariance_xy = (weighted_x @ centred_y[:, :, None])[:, :, 0]

    total_variance = np.einsum("qii->q", covariance_xx)
    squared_distance = np.square(mean_x).sum(axis=1)
    negligible_variance = _FLAT_SHARE * (total_variance + _DISTANCE_SHARE * squared_distance) + TINY
    return LocalMoments(mean_x, mean_y, covariance_xx, covariance_xy, negligible_variance).intercepts()
