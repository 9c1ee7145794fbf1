"""The middle of a sandwich covariance for clusters: the usual sum, or the jackknife where they are few."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from regcli.core import limits
from regcli.core.errors import DataError
from regcli.design.training.numbering import Numbering
from regcli.models.figures import ErrorKind
from regcli.models.sandwich.meat import GroupSums, Meat, groups_of, notable_leverage
from regcli.models.sandwich.row_scores import RowScores
from regcli.models.sandwich.scores import Scores
from regcli.numerics import sandwich
from regcli.numerics.arrays import Array, Batch, or_one, slices
from regcli.numerics.sandwich import FULL_LEVERAGE, Spectrum
from regcli.numerics.satterthwaite import Shares

FEW_CLUSTERS = 30
"""If fewer inform a term, the usual clustered errors are much too small, and the jackknife's are not."""
_NOTABLE_DIRECTION = 0.005
_NOTABLE_SHARE = 0.02
"""Leaving out a cluster with less of every term's information hardly changes the information."""
_CHEAP_CELLS = 5_000_000
_CELLS_AT_ONCE = 1 << 21


def clustered(scores: Scores, numberings: Mapping[str, Numbering], se: str | None, contrasts: Array) -> Meat:
    """Compute the meat for one or two ways of clustering, with the degrees of freedom of its tests.

    A way's meat is Σ sₖsₖᵀ over its G clusters' summed scores, times G/(G − 1), and for least squares also
    (n − 1)/(n − p). That is `se` = "hc1", and "hc3" is the jackknife. Two ways add up, less the meat of their
    intersections (Cameron, Gelbach and Miller).

    `contrasts` are the reported coefficients, whitened, as rows. Unless `se` decides, they judge whether the
    clusters are few.
    """
    fewest = min(numbering.size for numbering in numberings.values())
    if fewest < 2:
        raise DataError("--cluster needs at least two clusters. Choose a column with more values.")
    correction = fewest / (fewest - 1)
    if scores.is_least_squares:
        count = scores.data.observations
        correction *= (count - 1) / max(count - scores.parameter_count(list(numberings.values())), 1)
    ways = [_Clusters(scores, numbering, contrasts) for numbering in numberings.values()]
    jackknifed = [se == "hc3" or (se is None and way.are_few) for way in ways]
    parts = [
        way.jackknife(is_requested=se == "hc3") if is_jackknifed else way.summed(correction)
        for way, is_jackknifed in zip(ways, jackknifed, strict=True)
    ]
    matrix = np.sum([part.matrix for part in parts], axis=0)
    name = ",".join(numberings)
    kind = ErrorKind(
        "jackknife" if any(jackknifed) else "cluster",
        clusters=fewest,
        cluster=name,
        cluster_counts=[numbering.size for numbering in numberings.values()] if len(ways) == 2 else None,
    )
    if len(ways) == 2:
        first, second = numberings.values()
        shared = _Clusters(scores, first.crossed(second), contrasts).sums.scores
        matrix -= correction * shared.T @ shared
        if scores.absorbed:  # the constant's variance may then be negative, and must not reach the slopes
            matrix[0, 1:] = 0
            matrix[1:, 0] = 0
    blind = np.hstack([part.blind for part in parts])
    culprit = f"a single {name if len(ways) == 1 else 'cluster'}"
    if se == "hc1":
        return Meat(kind, matrix, blind, culprit, correction, fewest - 1)
    informative = min(way.informative_count for way in ways)
    if informative < 2:
        blind = np.eye(scores.rank)
    return Meat(
        kind,
        matrix,
        blind,
        culprit,
        degrees_of_freedom=max(informative - 1, 1),
        shares=tuple(part.shares for part in parts),
    )


@dataclass(frozen=True)
class _Part:
    """What one way of clustering adds to the meat."""

    matrix: Array
    blind: Array
    shares: Shares


class _Clusters:
    """One way of clustering the rows."""

    def __init__(self, scores: Scores, numbering: Numbering, contrasts: Array) -> None:
        self._ungrouped = scores
        self._scores = scores.grouped_by(numbering.codes)
        self._numbering = numbering
        self._contrasts = contrasts / or_one(np.linalg.norm(contrasts, axis=1, keepdims=True))

    @cached_property
    def sums(self) -> GroupSums:
        return GroupSums.of(self._scores, self._numbering.size, groups_of)

    @cached_property
    def informative_count(self) -> int:
        """Count the clusters, less those that hold only the target's usual value, such as no event.

        One such cluster says as much as they all do, so only others show how the outcome varies.
        """
        data = self._scores.data
        codes = self._numbering.codes
        targets = data.subset.rows.column(*data.training.key(data.design.target.name))
        one_of_each = np.empty(self._numbering.size, targets.dtype)
        one_of_each[codes] = targets
        is_constant = np.ones(self._numbering.size, dtype=bool)
        is_constant[codes[targets != one_of_each[codes]]] = False
        alike = int(np.unique(one_of_each[is_constant], return_counts=True)[1].max(initial=0))
        return self._numbering.size - alike if alike > 1 else self._numbering.size

    @property
    def are_few(self) -> bool:
        """Tell whether some term rests on few clusters. Unequal shares s count as 1/Σs² equal ones."""
        if self.informative_count < FEW_CLUSTERS:
            return True
        if self.sums.leverages.max() < 1 / FEW_CLUSTERS:  # no share of a cluster's can exceed its leverage
            return False
        return bool(np.square(self._term_shares).sum(axis=0).max(initial=0) > 1 / (FEW_CLUSTERS - 0.5))

    @cached_property
    def _term_shares(self) -> Array:
        """Give each cluster's share of the information about each term, as (clusters, terms)."""
        scores = self._scores
        directions = scores.bread @ self._contrasts.T if scores.data.is_sparse else self._contrasts.T

        def by_cluster(batch: Batch) -> list[tuple[Array, Array]]:
            batch = _sorted_by_cluster(batch)
            parts = []
            for run in slices(len(batch), _CELLS_AT_ONCE // max(len(self._contrasts), 1)):
                rows = batch[run]
                clusters, starts = np.unique(groups_of(rows), return_index=True)
                parts.append(
                    (clusters, np.add.reduceat(scores.of(rows).information_along(directions), starts))
                )
            return parts

        shares = np.zeros((self._numbering.size, len(self._contrasts)))
        for parts in scores.data.map(by_cluster):
            for clusters, sums in parts:
                shares[clusters] += sums
        return shares

    def summed(self, correction: float) -> _Part:
        sums = self.sums.scores
        return _Part(
            correction * sums.T @ sums, self.sums.lone_directions(), Shares.of([], self._scores.rank)
        )

    def jackknife(self, is_requested: bool) -> _Part:
        """Compute the meat from how far the fit moves when each cluster is left out.

        The move is one Newton step, which for least squares is exact. A panel may refit instead. Unless the
        user asked for the jackknife, a cluster with little information moves the fit by just its score.
        """
        rank = self._scores.rank
        count = self._numbering.size
        if is_requested or count < FEW_CLUSTERS or count * rank**2 <= _CHEAP_CELLS:
            is_notable = np.ones(count, dtype=bool)
        else:
            is_notable = self._term_shares.max(axis=1) > _NOTABLE_SHARE
        moves = self.sums.scores.copy()
        least = notable_leverage(_NOTABLE_DIRECTION, rank)
        lone_directions = [np.empty((rank, 0))]
        spectra = []
        for cluster, spectrum in self._spectra(is_notable):
            moves[cluster] = spectrum.step_without(moves[cluster])
            lone_directions.append(spectrum.between(FULL_LEVERAGE, np.inf).directions)
            spectra.append(spectrum.between(least, FULL_LEVERAGE))
        shares = Shares.of(spectra, rank)
        if refitted := self._ungrouped.refitted_jackknife(self._numbering, is_requested):
            return _Part(*refitted, shares)
        return _Part(sandwich.spread_of(moves), np.hstack(lone_directions), shares)

    def _spectra(self, is_wanted: Array) -> Iterator[tuple[int, Spectrum]]:
        """Give the information of some clusters. A small one's is held as its rows, which take less room."""
        scores = self._scores
        sizes = np.bincount(self._numbering.codes)
        cells = int(np.minimum(sizes, scores.coordinates)[is_wanted].sum()) * scores.coordinates
        limits.require_memory(3 * cells, "The jackknife", "Add --se hc1.")

        def wanted_rows(batch: Batch) -> tuple[Array, RowScores]:
            batch = _sorted_by_cluster(batch[is_wanted[groups_of(batch)]])
            return groups_of(batch), scores.of(batch)

        roots: dict[int, list[Array]] = {}
        products: dict[int, Array] = {}
        for groups, rows in scores.data.map(wanted_rows):
            clusters, starts = np.unique(groups, return_index=True)
            for cluster, ends in zip(clusters.tolist(), pairwise([*starts, len(groups)]), strict=True):
                if sizes[cluster] < scores.rank:
                    roots.setdefault(cluster, []).append(rows.information_root(slice(*ends)))
                else:
                    products[cluster] = products.get(cluster, 0) + rows.summed_information(slice(*ends))
        for cluster, parts in roots.items():
            yield cluster, Spectrum.of_root(np.vstack(parts))
        for cluster, information in products.items():
            yield cluster, Spectrum.of(scores.whitened_products(information))


def _sorted_by_cluster(batch: Batch) -> Batch:
    return batch[np.argsort(groups_of(batch), kind="stable")]
