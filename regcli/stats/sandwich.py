"""Covariances that survive unequal variances, serial correlation and clusters."""

from collections.abc import Iterable

import numpy as np

from regcli.compute.arrays import Array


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


def cluster_meat(parts: Iterable[tuple[Array, Array]], clusters: int) -> tuple[Array, int]:
    """The products of the clusters' summed scores, and how many clusters have rows."""
    sums, seen = None, np.zeros(clusters, dtype=bool)
    for scores, groups in parts:
        sums = np.zeros((scores.shape[1], clusters)) if sums is None else sums
        for column, values in zip(sums, scores.T, strict=True):
            np.add.at(column, groups, values)
        seen[groups] = True
    assert sums is not None
    return sums @ sums.T, int(seen.sum())


def root_of(matrix: Array) -> Array:
    """F with F Fᵀ = matrix, for a matrix that is positive semi-definite up to rounding."""
    values, vectors = np.linalg.eigh(matrix)
    return np.asarray(vectors * np.sqrt(np.maximum(values, 0)))
