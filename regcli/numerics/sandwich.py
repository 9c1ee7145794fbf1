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
    return int(4 * (count / 100) ** (2 / 9))


def serial_meat(scores: Iterable[Array], lags: int) -> Array:
    """Newey and West's estimate from the rows' scores in order.

    Bartlett's weights are the overlaps of a sliding window, so it is one product of moving sums.
    """
    meat, carried = np.zeros(()), None
    for part in scores:
        carried = np.zeros((lags, part.shape[1])) if carried is None else carried
        meat, carried = _add_windows(meat, np.vstack([carried, part]), lags)
    assert carried is not None
    meat, _ = _add_windows(meat, np.vstack([carried, 0 * carried]), lags)
    return meat / (lags + 1)


def _add_windows(meat: Array, rows: Array, lags: int) -> tuple[Array, Array]:
    running = np.vstack([np.zeros(rows.shape[1]), rows.cumsum(axis=0)])
    windows = running[lags + 1 :] - running[: len(rows) - lags]
    return meat + windows.T @ windows, rows[len(rows) - lags :]


class Spectrum(NamedTuple):
    """One cluster's information, as its share of all the information in each of some directions."""

    directions: Array
    """As orthonormal columns."""
    leverages: Array

    @staticmethod
    def of(information: Array) -> Spectrum:
        leverages, directions = np.linalg.eigh(information)
        return Spectrum(directions, leverages)

    @staticmethod
    def of_root(root: Array) -> Spectrum:
        _, sizes, directions = np.linalg.svd(root, full_matrices=False)
        return Spectrum(directions.T, sizes**2)

    def between(self, least: float, most: float) -> Spectrum:
        is_kept = (least < self.leverages) & (self.leverages <= most)
        return Spectrum(self.directions[:, is_kept], self.leverages[is_kept])

    def step_without(self, score: Array) -> Array:
        """How far the fit moves when the cluster, which has this score, is left out."""
        spare = np.where(self.leverages > FULL_LEVERAGE, np.inf, 1 - self.leverages)
        return np.asarray(score + self.directions @ ((score @ self.directions) * (1 / spare - 1)))


def spread_of(moves: Array) -> Array:
    """The jackknife's covariance, from how far the fit moves without each cluster."""
    clusters = len(moves)
    return np.asarray((clusters - 1) / clusters * moves.T @ moves)


def jackknife_meat(scores: Array, information: Array) -> tuple[Array, Array]:
    """From each cluster's summed scores (G × rank), and the information of the others (G × rank × rank).

    Leaving a cluster out moves the fit by one Newton step, which for least squares is exact. Also returns,
    as columns, the directions that the other clusters cannot determine.
    """
    values, vectors = np.linalg.eigh(information)
    lost = values < 1 - FULL_LEVERAGE
    along = np.einsum("gij,gi->gj", vectors, scores) / np.where(lost, np.inf, values)
    moves = np.einsum("gij,gj->gi", vectors, along)
    return spread_of(moves), vectors.transpose(1, 0, 2)[:, lost]


def directions_within_one_group(moments: Array) -> Array:
    """The directions, as columns, whose information all comes from one group.

    Each group has a random tag t, and moments[k] sums t^k times each row's information. The tag has no
    variance along exactly those directions, so they are found without a matrix for each group.
    """
    values, vectors = np.linalg.eigh(moments[0])
    whiten = vectors / np.sqrt(np.maximum(values, _NO_VARIANCE))
    means, vectors = np.linalg.eigh(whiten.T @ moments[1] @ whiten)
    directions = whiten @ vectors
    variances = np.einsum("ij,ij->j", directions, moments[2] @ directions) - means**2
    return np.asarray(directions[:, variances < _NO_VARIANCE])


def root_of(matrix: Array) -> Array:
    """F with F Fᵀ = matrix, for a matrix that is positive semi-definite up to rounding."""
    try:
        return np.asarray(np.linalg.cholesky(matrix))
    except np.linalg.LinAlgError:  # it is singular
        values, vectors = np.linalg.eigh(matrix)
        return np.asarray(vectors * np.sqrt(np.maximum(values, 0)))
