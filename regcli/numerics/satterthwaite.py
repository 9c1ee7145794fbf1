"""The degrees of freedom of robust errors that rest on a few clusters, or on a few rows.

A jackknife variance is a sum of squares, one for each cluster. It is as steady as a chi-squared variable
whose degrees of freedom follow from each cluster's expected share of that sum (Satterthwaite 1946). For a
joint test the same holds of a Wishart matrix (Tipton 2015). Where each coefficient compares groups of like
clusters, this is exact; elsewhere it errs a little on the safe side.

Contrasts are whitened, and have a length of 1: the information of all the rows is the identity.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from regcli.numerics.arrays import Array, slices

_MOST_OVERLAP = 2.0
"""Two clusters that fit a direction between them have mirrored residuals, which count as one."""
_CELLS_AT_ONCE = 1 << 20


@dataclass(frozen=True, eq=False)
class Shares:
    """The directions in which single clusters hold a notable share of the information.

    All other information is taken to be spread evenly over the clusters.
    """

    directions: Array
    """Columns, as (rank, directions). Those of one cluster are orthonormal, and stand together."""
    leverages: Array
    """The cluster's share of the information in each direction, which is below 1."""
    owners: Array
    """The number of each direction's cluster."""

    @staticmethod
    def of(spectra: Sequence[tuple[Array, Array]], rank: int) -> Shares:
        """Join the directions and the leverages of each cluster."""
        directions = np.hstack([np.empty((rank, 0)), *(vectors for vectors, _ in spectra)])
        leverages = np.concatenate([np.empty(0), *(values for _, values in spectra)])
        counts = [len(values) for _, values in spectra]
        owners = np.repeat(np.arange(len(spectra), dtype=float), counts)
        return Shares(directions, leverages, owners)

    @cached_property
    def _starts(self) -> Array:
        """The position of each cluster's first direction."""
        return np.flatnonzero(np.diff(self.owners, prepend=-1))

    @cached_property
    def _inflation(self) -> Array:
        """What each direction adds to the jackknife's expected variance."""
        return np.asarray(self.leverages / (1 - self.leverages))

    @cached_property
    def _overlap(self) -> Array:
        """How much less steady a cluster's square is, for being correlated with the others'."""
        return np.asarray(np.minimum(1 / (1 - self.leverages), _MOST_OVERLAP))

    def of_each(self, contrasts: Array, if_even: float) -> Array:
        """Compute the degrees of freedom of each row of `contrasts`: `if_even` if no cluster stands out."""
        degrees = np.full(len(contrasts), if_even, dtype=float)
        if not len(self.leverages):
            return degrees
        for rows in slices(len(contrasts), _CELLS_AT_ONCE // len(self.leverages)):
            squares = np.square(contrasts[rows] @ self.directions)
            even_share = np.maximum(1 - squares @ self.leverages, 0)
            squares *= self._inflation
            by_cluster = np.add.reduceat(squares, self._starts, axis=1)
            with_overlap = np.add.reduceat(squares * self._overlap, self._starts, axis=1)
            mean = by_cluster.sum(axis=1) + even_share
            half_variance = (by_cluster * with_overlap).sum(axis=1) + even_share**2 / if_even
            degrees[rows] = mean**2 / half_variance
        return degrees

    def of_all(self, contrasts: Array, if_even: float) -> float:
        """Compute the degrees of freedom of the covariance of some orthonormal contrasts."""
        count = len(contrasts)
        loadings = contrasts @ self.directions
        even_share = np.eye(count) - (loadings * self.leverages) @ loadings.T
        loadings = loadings * np.sqrt(self._inflation)
        # Restate the contrasts so that their expected covariance is the identity.
        whitening = np.linalg.inv(np.linalg.cholesky(loadings @ loadings.T + even_share))
        loadings = whitening @ loadings
        even_share = whitening @ even_share @ whitening.T
        variance = (np.square(even_share).sum() + even_share.trace() ** 2) / if_even
        for cluster in np.split(np.arange(len(self.leverages)), self._starts[1:]):
            products = loadings[:, cluster].T @ loadings[:, cluster]
            overlap = self._overlap[cluster]
            variance += (np.square(products) @ overlap).sum()
            variance += products.trace() * (products.diagonal() @ overlap)
        return float(count * (count + 1) / variance)
