"""Robust standard errors, for least squares, the generalised and the robust models alike."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from regcli.compute.arrays import Array, Batch, dense, or_one, with_ones
from regcli.compute.products import RowForms, weighted_cross
from regcli.core import limits
from regcli.core.errors import DataError, UsageError
from regcli.core.report import Notice
from regcli.core.text import listed, quoted, shell_list
from regcli.data.dataset import Dataset
from regcli.data.numbering import Numbering, number_rows
from regcli.estimation.covariance import Covariance
from regcli.estimation.estimator import Estimates
from regcli.estimation.row_scores import RowScores, SparseRowScores
from regcli.linear.coefficients import Coefficients
from regcli.options.groups import InferenceOptions
from regcli.reading.dates import is_sorted
from regcli.results.fit import ErrorKind
from regcli.stats import sandwich
from regcli.stats.sandwich import FULL_LEVERAGE
from regcli.stats.splits import scramble

Derivatives = Callable[[Batch], tuple[Array, Array]]
"""Each row's score (outputs × rows) and information (outputs × outputs × rows), both weighted."""

FEW_CLUSTERS = 30
"""With fewer, the usual clustered errors are much too small, and the jackknife's are not."""


@dataclass(frozen=True)
class Meat:
    kind: ErrorKind
    matrix: Array
    blind: Array
    """As columns, the directions whose variance the residuals say nothing of."""
    culprit: str = "a single row"
    """What determines those directions."""
    degrees_of_freedom: int | None = None


@dataclass(frozen=True)
class Sandwich:
    data: Dataset
    """It may be sparse only for a model of one output."""
    asked: InferenceOptions
    inverse: Array
    """F, where F Fᵀ inverts the information about the values."""
    derivatives: Derivatives
    least_squares: bool = False
    flat: Array | None = None
    """As columns, any directions of the values that F leaves out, for want of information."""

    def covariance(self, degrees_of_freedom: int | None) -> tuple[Covariance, ErrorKind, str]:
        """Of the kind that was asked for; and what determines any direction that has no error."""
        asked = self.asked
        meat = self._clustered() if asked.cluster else self._serial() if asked.se == "hac" else self._by_row()
        blind = self.inverse @ meat.blind
        blind = blind if self.flat is None else np.hstack([blind, self.flat])
        typical_score = or_one(np.sqrt(meat.matrix.trace() / max(len(meat.matrix), 1)))
        covariance = Covariance(
            self.inverse @ sandwich.root_of(meat.matrix),
            meat.degrees_of_freedom or degrees_of_freedom,
            blind * typical_score if blind.size else None,
        )
        return covariance, meat.kind, meat.culprit

    def applied(
        self, solution: Coefficients, degrees_of_freedom: int | None, found: Estimates
    ) -> Coefficients:
        """The solution with the errors that were asked for. Their kind and any notice go in `found`."""
        design, (covariance, found.errors, culprit) = self.data.design, self.covariance(degrees_of_freedom)
        solution = replace(solution, covariance=covariance)
        if covariance.blind is not None:
            errors, places = (
                solution.term_errors(design),
                solution.family.places(design.names, design.classes),
            )
            unknown = dict.fromkeys(p.term for p in places if np.isnan(errors[p.row, p.output]))
            reason = f"the estimate rests on {culprit}, whose error cannot be seen"
            message = f"No standard error for {listed(map(quoted, unknown), 4)}: {reason}."
            found.notices.append(Notice("no-errors", message))
        return solution

    @property
    def _rank(self) -> int:
        return int(self.inverse.shape[1])

    def _terms(self, batch: Batch, blocks: Array) -> Array:
        """What each linear predictor is made of, as (outputs, rows, rank). `blocks` is F, by output."""
        return np.asarray(with_ones(batch.x) @ blocks)

    @cached_property
    def _whitening(self) -> RowForms:
        return RowForms(self.inverse.reshape(-1, self.data.width + 1, self._rank))

    @property
    def _coordinates(self) -> int:
        return self.data.width + 1 if self.data.is_sparse else self._rank

    def _rows(self, batch: Batch) -> RowScores:
        if self.data.is_sparse:
            return SparseRowScores(with_ones(batch.x), *self.derivatives(batch), self._whitening)
        return RowScores(self._terms(batch, self._whitening.roots), *self.derivatives(batch))

    def _whitened_scores(self, sums: Array) -> Array:
        return np.asarray(sums @ self.inverse) if self.data.is_sparse else sums

    def _whitened_products(self, sums: Array) -> Array:
        return np.asarray(self.inverse.T @ sums @ self.inverse) if self.data.is_sparse else sums

    def _hat(self, batch: Batch, rows: RowScores) -> Array:
        """Each row's leverage, as (rows, outputs, outputs)."""
        return np.asarray(np.einsum("ikn,kjn->nij", rows.information, rows.forms()))

    def _parameters(self, clusters: Sequence[Numbering]) -> int:
        """How many the corrections for small samples count."""
        return self._rank

    def _row_scores(self, batch: Batch) -> tuple[Any, Array]:
        """One observation's score for each row, and the directions that one row fits alone."""
        rows = self._rows(batch.once())
        score, outputs = rows.score, len(rows.score)
        hat = self._hat(batch, rows)
        alone = np.einsum("nii->n", hat) > FULL_LEVERAGE
        alone[alone] = np.linalg.eigvals(hat[alone]).real.max(axis=1, initial=0) > FULL_LEVERAGE
        if self.asked.se == "hc3":
            hat[alone] = 0
            if outputs == 1:  # far faster than solving
                score = score / (1 - hat[:, 0, 0])
            else:
                score = np.linalg.solve(np.eye(outputs) - hat, score.T[:, :, None])[:, :, 0].T
        lone_rows = rows.whitened_terms(alone)
        return rows.by_coordinate(score), lone_rows.T / np.linalg.norm(lone_rows, axis=1)

    def _by_row(self) -> Meat:
        def products(batch: Batch) -> tuple[Array, list[Array]]:
            scores, blind = self._row_scores(batch)
            return weighted_cross(scores, batch.repeats), [blind]

        matrix, blind = self.data.reduce(products)
        kind, count = self.asked.se or "", self.data.observations
        correction = count / max(count - self._parameters(()), 1) if kind == "hc1" else 1
        return Meat(ErrorKind(kind), self._whitened_products(dense(matrix)) * correction, np.hstack(blind))

    def _serial(self) -> Meat:
        data = self.data
        name = data.training.roles.series
        times = data.subset.rows.column(name) if name else np.empty(0)
        if name and np.isnan(times).any():
            if not is_sorted(times):
                raise DataError(
                    f"--se hac follows {quoted(name)}, and some rows have no date there. Drop them with "
                    f"--order-by {shell_list([name])}, or keep the file's order with "
                    f"--exclude {shell_list([name])}"
                )
            times = times[:0]
        moments = np.unique(times)
        timed = len(moments) > 1
        periods = len(moments) if timed else data.count
        lags = sandwich.newey_west_lags(periods) if self.asked.lags is None else self.asked.lags
        if self.asked.lags is not None and lags >= periods:
            raise UsageError(f"--lags {lags} reaches past the {periods:,} periods of the series. Lower it.")
        kind = ErrorKind("hac", lags=lags, order=name if timed else None)
        if not timed or (periods == data.count and is_sorted(times)):
            blind: list[Array] = []

            def kept(scores: Array, lone: Array) -> Array:
                blind.append(lone)
                return scores

            in_full = replace(self, data=replace(data, is_sparse=False))  # moving sums are dense anyway
            parts = in_full.data.map(in_full._row_scores)
            matrix = sandwich.serial_meat((kept(*part) for part in parts), lags)
            return Meat(kind, matrix, np.hstack(blind))
        # Rows of one moment have no order among them, so their scores are added (Driscoll and Kraay).
        sums, lone = self._sums_by_group(periods, lambda batch: np.searchsorted(moments, _groups(batch)))
        freedom = periods - 1 if periods < data.count else None
        return Meat(kind, sandwich.serial_meat([sums], lags), lone, f"a single {name}", freedom)

    def _clustered(self) -> Meat:
        """Two ways add up, less what they share (Cameron, Gelbach and Miller)."""
        asked, count = self.asked, self.data.observations
        ways = list(map(self._numbered, self.data.training.roles.clusters))
        if (fewest := min(way.size for way in ways)) < 2:
            raise DataError("--cluster needs at least two clusters. Choose a column with more values.")
        correction = fewest / (fewest - 1)
        if self.least_squares:
            correction *= (count - 1) / max(count - self._parameters(ways), 1)

        def summed(way: Numbering) -> tuple[Array, Array]:
            sums, blind = self._grouped(way)._sums_by_group(way.size, _groups)
            return correction * sums.T @ sums, blind

        jackknifed = [asked.se == "hc3" or (asked.se is None and way.size < FEW_CLUSTERS) for way in ways]
        parts = [
            self._jackknife(way) if own else summed(way) for way, own in zip(ways, jackknifed, strict=True)
        ]
        matrix, blind = np.sum([part[0] for part in parts], axis=0), np.hstack([part[1] for part in parts])
        kind = ErrorKind("jackknife" if any(jackknifed) else "cluster", fewest, asked.cluster)
        if len(ways) == 2:
            matrix = self._less_overlap(matrix, summed(ways[0].crossed(ways[1]))[0])
            kind.cluster_counts = [way.size for way in ways]
        return Meat(
            kind, matrix, blind, f"a single {asked.cluster if len(ways) == 1 else 'cluster'}", fewest - 1
        )

    def _numbered(self, name: str) -> Numbering:
        return number_rows(self.data, [name])

    def _grouped(self, clusters: Numbering) -> Sandwich:
        return replace(self, data=replace(self.data, groups=clusters.codes))

    def _less_overlap(self, matrix: Array, overlap: Array) -> Array:
        return np.asarray(matrix - overlap)

    def _jackknife(self, clusters: Numbering) -> tuple[Array, Array]:
        scores, information = self._grouped(clusters)._blocks_by_cluster(clusters.size)
        return sandwich.jackknife_meat(scores, information.sum(axis=0) - information)

    def _sums_by_group(self, count: int, groups_of: Callable[[Batch], Array]) -> tuple[Array, Array]:
        """Each group's summed scores (groups × rank), and the directions that one group fits alone."""
        limits.require_memory(2 * count * self._rank, "Summing by group", "Use fewer groups or terms.")

        def scores_and_leverage(batch: Batch) -> tuple[Array, Any, Array]:
            rows = self._rows(batch)
            leverage = np.einsum("kln,kln->n", rows.information, rows.forms())
            return groups_of(batch), rows.by_coordinate(rows.score), leverage

        sums, leverages = np.zeros((count, self._coordinates)), np.zeros(count)
        for groups, scores, leverage in self.data.map(scores_and_leverage):
            _add_by_group(sums, groups, scores)
            np.add.at(leverages, groups, leverage)

        def tag_moments(batch: Batch) -> Array:
            rows, tags = self._rows(batch), scramble(groups_of(batch), seed=0) / 2.0**64
            return np.array([rows.summed_information(slice(None), tags**power) for power in range(3)])

        if leverages.max() < 0.99:  # fitting a direction alone takes a leverage of 1
            return self._whitened_scores(sums), np.empty((self._rank, 0))
        moments = self._whitened_products(self.data.reduce(tag_moments))
        return self._whitened_scores(sums), sandwich.directions_within_one_group(moments)

    def _blocks_by_cluster(self, clusters: int) -> tuple[Array, Array]:
        """Each cluster's summed scores and information."""
        size = self._coordinates
        limits.require_memory(3 * clusters * size**2, "The jackknife", "Add --se hc1.")
        scores, blocks = np.zeros((clusters, size)), np.zeros((clusters, size, size))

        def sorted_by_cluster(batch: Batch) -> tuple[Array, RowScores]:
            batch = batch[np.argsort(_groups(batch), kind="stable")]
            return _groups(batch), self._rows(batch)

        for groups, rows in self.data.map(sorted_by_cluster):
            _add_by_group(scores, groups, rows.by_coordinate(rows.score))
            found, starts = np.unique(groups, return_index=True)
            for cluster, start, stop in zip(found, starts, [*starts[1:], len(groups)], strict=True):
                blocks[cluster] += rows.summed_information(slice(start, stop))
        return self._whitened_scores(scores), self._whitened_products(blocks)


def _groups(batch: Batch) -> Array:
    assert batch.groups is not None
    return batch.groups


def _add_by_group(sums: Array, groups: Array, scores: Any) -> None:
    if isinstance(scores, np.ndarray):
        for total, column in zip(sums.T, scores.T, strict=True):
            np.add.at(total, groups, column)
    else:
        np.add.at(sums, (np.repeat(groups, np.diff(scores.indptr)), scores.indices), scores.data)
