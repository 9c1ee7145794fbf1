"""Robust standard errors, for least squares and the generalised models alike."""

from collections.abc import Callable

import numpy as np

from regcli.compute.arrays import Array, Batch, with_ones
from regcli.core.errors import DataError
from regcli.data.dataset import Dataset
from regcli.stats import sandwich

Terms = Callable[[Batch], tuple[Array, Array]]
"""Each row's score by output, and its information by pair of outputs; both weighted."""


def wants_sandwich(data: Dataset) -> bool:
    return bool(data.spec.cluster) or data.spec.se not in (None, "classical")


def sandwich_spread(
    data: Dataset, inverse: Array, terms: Terms, least_squares: bool
) -> tuple[Array, int | None]:
    """A root of the covariance, given a root of the inverse information; and the clusters' degrees
    of freedom.
    """
    count, rank, size = data.count, inverse.shape[1], data.width + 1
    blocks, kind = inverse.reshape(-1, size, rank), data.spec.se

    def scores(batch: Batch) -> Array:
        score, information = terms(batch)
        whitened = with_ones(batch.x) @ blocks
        if kind == "hc3":
            hat = np.einsum("ikn,knr,jnr->nij", information, whitened, whitened, optimize=len(blocks) > 1)
            spare = np.eye(len(blocks)) - hat
            if len(blocks) == 1:  # a row that is fitted exactly tells nothing about the variance
                score = np.where(spare[:, 0, 0] > 1e-10, score / spare[:, 0, 0], 0)
            else:
                score = np.linalg.solve(spare, score.T[:, :, None])[:, :, 0].T
        return np.asarray(np.einsum("kn,knr->nr", score, whitened))

    freedom = None
    if data.spec.cluster:
        levels = len(data.training.profile.levels[data.training.roles.steering["cluster"].name])
        meat, clusters = sandwich.cluster_meat(data.map(lambda b: (scores(b), np.asarray(b.groups))), levels)
        if clusters < 2:
            raise DataError("--cluster needs at least two clusters. Choose a column with more values.")
        meat *= clusters / (clusters - 1) * ((count - 1) / max(count - rank, 1) if least_squares else 1)
        freedom = clusters - 1
    elif kind == "hac":
        meat = sandwich.serial_meat(data.map(scores), sandwich.newey_west_lags(count))
    else:
        meat = data.reduce(lambda batch: (part := scores(batch)).T @ part)
        meat *= count / max(count - rank, 1) if kind == "hc1" else 1
    return inverse @ sandwich.root_of(meat), freedom
