"""The middles of covariances that survive unequal variances, serial correlation and clusters.

Scores are whitened: in their coordinates, the information of all the rows is the identity.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from regcli.numerics.arrays import Array

FULL_LEVERAGE = 1 - 1e-9
"""Rows with this share of the information in some direction fit it alone, and leave no residual there."""
_NO_VARIANCE = 1e-12


def newey_west_lags(count: int) -> int:
    """Choose the lags for a series of this length, by Newey and West's rule of thumb."""
    return int(4 * (count / 100) ** (2 / 9))


def serial_meat(scores: Iterable[Array], lags: int) -> Array:
    """Compute Newey and West's estimate from the rows' scores, in order.

    Bartlett's weights are the overlaps of a sliding window, so it is one product of moving sums.
    """
    meat = np.zeros(())
    last_rows = None
    for part in scores:
        if last_rows is None:
            last_rows = np.zeros((lags, part.shape[1]))
        rows = np.vstack([last_rows, part])
        meat = meat + _window_products(rows, lags)
        last_rows = rows[len(rows) - lags :]
    assert last_rows is not None
    past_the_end = np.vstack([last_rows, np.zeros_like(last_rows)])
    return np.asarray((meat + _window_products(past_the_end, lags)) / (lags + 1))


def _window_products(rows: Array, lags: int) -> Array:
    """Compute the cross-products of the sums of each `lags` + 1 rows in a row."""
    running = np.vstack([np.zeros(rows.shape[1]), rows.cumsum(axis=0)])
    windows = running[lags + 1 :] - running[: len(rows) - lags]
    return np.asarray(windows.T @ windows)


class Spectrum(NamedTuple):
    """One cluster's information, as its share of all the information in each of some directions."""

    directions: Array
    """Orthonormal columns, as (rank, directions)."""
    leverages: Array

    @staticmethod
    def of(information: Array) -> Spectrum:
        leverages, directions = np.linalg.eigh(information)
        return Spectrum(directions, leverages)

    @staticmethod
    def of_root(root: Array) -> Spectrum:
        """Decompose the information RᵀR, given R."""
        _, singular_values, directions = np.linalg.svd(root, full_matrices=False)
        return Spectrum(directions.T, singular_values**2)

    def between(self, least: float, most: float) -> Spectrum:
        """Keep the directions whose leverage is above `least` and at most `most`."""
        is_kept = (least < self.leverages) & (self.leverages <= most)
        return Spectrum(self.directions[:, is_kept], self.leverages[is_kept])

    def step_without(self, score: Array) -> Array:
        """Compute how far the fit moves when the cluster, which has this score, is left out."""
        others_share = np.where(self.leverages > FULL_LEVERAGE, np.inf, 1 - self.leverages)
        return np.asarray(score + self.directions @ ((score @ self.directions) * (1 / others_share - 1)))


def spread_of(moves: Array) -> Array:
    """Compute the jackknife's covariance, from how far the fit moves without each cluster."""
    clusters = len(moves)
    return np.asarray((clusters - 1) / clusters * moves.T @ moves)


def jackknife_meat(scores: Array, information: Array) -> tuple[Array, Array]:
    """Compute the jackknife's covariance, and the directions (as columns) that one cluster alone determines.

    `scores` holds each cluster's sum, as (clusters, rank), and `information` that of all the others, as
    (clusters, rank, rank). Leaving a cluster out moves the fit by one Newton step, which for least squares
    is exact.
    """
    eigenvalues, eigenvectors = np.linalg.eigh(information)
    is_lost = eigenvalues < 1 - FULL_LEVERAGE
    steps = np.einsum("gij,gi->gj", eigenvectors, scores) / np.where(is_lost, np.inf, eigenvalues)
    moves = np.einsum("gij,gj->gi", eigenvectors, steps)
    return spread_of(moves), eigenvectors.transpose(1, 0, 2)[:, is_lost]


def directions_within_one_group(moments: Array) -> Array:
    """Find the directions, as columns, whose information all comes from one group.

    Each group has a random tag t, and moments[k] sums t^k times each row's information. The tag has no
    variance along exactly those directions, so they are found without a matrix for each group.
    """
    eigenvalues, eigenvectors = np.linalg.eigh(moments[0])
    whitening = eigenvectors / np.sqrt(np.maximum(eigenvalues, _NO_VARIANCE))
    means, rotation = np.linalg.eigh(whitening.T @ moments[1] @ whitening)
    directions = whitening @ rotation
    variances = np.einsum("ij,ij->j", directions, moments[2] @ directions) - means**2
    return np.asarray(directions[:, variances < _NO_VARIANCE])


def root_of(matrix: Array) -> Array:
    """Find an F with F Fᵀ = matrix, for a matrix that is positive semi-definite up to rounding."""
    try:
        return np.asarray(np.linalg.cholesky(matrix))
    except np.linalg.LinAlgError:  # it is singular
        eigenvalues, eigenvectors = np.linalg.eigh(matrix)
        return np.asarray(eigenvectors * np.sqrt(np.maximum(eigenvalues, 0)))
