"""The middle of a sandwich covariance, for independent rows and for a series.

Scores are whitened: in their coordinates, the information of all the rows is the identity.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from regcli.core import limits
from regcli.core.errors import DataError, UsageError
from regcli.core.text import quoted, shell_list
from regcli.models.figures import ErrorKind
from regcli.models.sandwich.row_scores import RowScores
from regcli.models.sandwich.scores import Scores
from regcli.numerics import sandwich
from regcli.numerics.arrays import Array, Batch
from regcli.numerics.matrix import add_by_group, dense, weighted_cross
from regcli.numerics.sandwich import FULL_LEVERAGE, Spectrum
from regcli.numerics.satterthwaite import Shares
from regcli.numerics.splits import scramble
from regcli.tables.dates import is_sorted

_NOTABLE_ROW = 0.1
"""The leverage from which a row lowers the degrees of freedom of the terms that rest on it."""
_MOST_SHARED_CELLS = 4e6
_ALWAYS_NOTABLE = 0.45


@dataclass(frozen=True)
class Meat:
    kind: ErrorKind
    matrix: Array
    blind: Array
    """Its columns are the directions whose variance the residuals say nothing of."""
    culprit: str = "a single row"
    """It names what determines those directions."""
    correction: float = 1.0
    """The factor for small samples, which the matrix includes."""
    degrees_of_freedom: int | None = None
    """None leaves the fit's own."""
    shares: tuple[Shares, ...] | None = None
    """With them, each test is judged by the clusters or the rows that inform it."""


def notable_leverage(least: float, rank: int) -> float:
    """A model keeps each direction above this, so it rises for one of very many terms."""
    return float(np.clip(rank**2 / _MOST_SHARED_CELLS, least, _ALWAYS_NOTABLE))


class _Observations(NamedTuple):
    """One observation of each row."""

    rows: RowScores
    scores: Any
    """The scores are (rows, coordinates)."""
    leverages: Array
    lone_directions: Array
    """Its columns are the directions that one row fits alone."""


def _observations(scores: Scores, batch: Batch, is_hc3: bool = False) -> _Observations:
    rows = scores.of(batch.once())
    score = rows.score
    hat = np.einsum("ikn,kjn->nij", rows.information, rows.forms())
    leverages = np.einsum("nii->n", hat).copy()
    if is_hc3:
        hat = scores.with_absorbed_leverage(hat, batch, rows)
    is_alone = np.einsum("nii->n", hat) > FULL_LEVERAGE
    is_alone[is_alone] = np.linalg.eigvals(hat[is_alone]).real.max(axis=1, initial=0) > FULL_LEVERAGE
    if is_hc3:
        hat[is_alone] = 0
        if len(score) == 1:  # far faster than solving
            score = score / (1 - hat[:, 0, 0])
        else:
            score = np.linalg.solve(np.eye(len(score)) - hat, score.T[:, :, None])[:, :, 0].T
    lone_rows = rows.whitened_terms(is_alone)
    lone_directions = lone_rows.T / np.linalg.norm(lone_rows, axis=1)
    return _Observations(rows, rows.by_coordinate(score), leverages, lone_directions)


def by_row(scores: Scores, kind: str, is_judged: bool = False) -> Meat:
    """Make White's hc1 or hc3. If `is_judged`, note the rows on which some term mostly rests."""
    notable = notable_leverage(_NOTABLE_ROW, scores.rank)

    def sums(batch: Batch) -> tuple[Array, list[Array], list[Spectrum]]:
        seen = _observations(scores, batch, is_hc3=kind == "hc3")
        spectra = []
        if is_judged:
            for position in np.flatnonzero(seen.leverages > notable):
                row = slice(position, position + 1)
                spectrum = Spectrum.of_root(seen.rows.information_root(row)).between(notable, FULL_LEVERAGE)
                spectra += [spectrum] * batch[row].observations
        return weighted_cross(seen.scores, batch.repeats), [seen.lone_directions], spectra

    products, lone_directions, spectra = scores.data.reduce(sums)
    count = scores.data.observations
    correction = count / max(count - scores.parameter_count(), 1) if kind == "hc1" else 1
    return Meat(
        ErrorKind(kind),
        correction * scores.whitened_products(dense(products)),
        np.hstack(lone_directions),
        correction=correction,
        shares=(Shares.of(spectra, scores.rank),) if is_judged else None,
    )


def serial(scores: Scores, lags: int | None) -> Meat:
    """Make Newey and West's meat. Rows of one moment have no order, so they add up (Driscoll and Kraay)."""
    data = scores.data
    name = data.training.roles.series
    times = _times(scores, name) if name else np.empty(0)
    moments = np.unique(times)
    is_timed = len(moments) > 1
    periods = len(moments) if is_timed else data.count
    if lags is None:
        lags = sandwich.newey_west_lags(periods)
    elif lags >= periods:
        raise UsageError(f"--lags {lags} reaches past the {periods:,} periods of the series. Lower it.")
    if not is_timed or (periods == data.count and is_sorted(times)):
        matrix, blind = _in_the_rows_order(scores, lags)
        culprit = "a single row"
    else:
        groups = GroupSums.of(scores, periods, lambda batch: np.searchsorted(moments, groups_of(batch)))
        matrix = sandwich.serial_meat([groups.scores], lags)
        blind = groups.lone_directions()
        culprit = f"a single {name}"
    correction = scores.serial_correction(periods)
    return Meat(
        ErrorKind("hac", lags=lags, order=name if is_timed else None),
        correction * matrix,
        blind,
        culprit,
        correction,
        degrees_of_freedom=periods - 1 if periods < data.count else None,
    )


def _times(scores: Scores, name: str) -> Array:
    """Give each row's time; or nothing, if some lack one and the file's order serves."""
    times = scores.data.subset.rows.column(name)
    if not np.isnan(times).any():
        return times
    if not is_sorted(times):
        raise DataError(
            f"--se hac follows {quoted(name)}, and some rows have no date there. Drop them with "
            f"--order-by {shell_list([name])}, or keep the file's order with --exclude {shell_list([name])}"
        )
    return np.empty(0)


def _in_the_rows_order(scores: Scores, lags: int) -> tuple[Array, Array]:
    scores = replace(scores, data=replace(scores.data, is_sparse=False))  # moving sums are dense anyway
    lone_directions = []

    def row_scores() -> Iterator[Array]:
        for seen in scores.data.map(lambda batch: _observations(scores, batch)):
            lone_directions.append(seen.lone_directions)
            yield seen.scores

    matrix = sandwich.serial_meat(row_scores(), lags)
    return matrix, np.hstack(lone_directions)


@dataclass(frozen=True)
class GroupSums:
    source: Scores
    group_of: Callable[[Batch], Array]
    scores: Array
    """The summed scores are (groups, rank)."""
    leverages: Array

    @staticmethod
    def of(source: Scores, count: int, group_of: Callable[[Batch], Array]) -> GroupSums:
        limits.require_memory(2 * count * source.rank, "Summing by group", "Use fewer groups or terms.")

        def by_row(batch: Batch) -> tuple[Array, Any, Array]:
            rows = source.of(batch)
            leverages = np.einsum("kln,kln->n", rows.information, rows.forms())
            return group_of(batch), rows.by_coordinate(rows.score), leverages

        sums = np.zeros((count, source.coordinates))
        leverages = np.zeros(count)
        for groups, row_scores, row_leverages in source.data.map(by_row):
            add_by_group(sums, groups, row_scores)
            np.add.at(leverages, groups, row_leverages)
        return GroupSums(source, group_of, source.whitened_sums(sums), leverages)

    def lone_directions(self) -> Array:
        """Find, as columns, the directions that one group fits alone."""
        source = self.source
        if self.leverages.max() < 0.99:  # that takes a leverage of 1
            return np.empty((source.rank, 0))

        def tag_moments(batch: Batch) -> Array:
            rows = source.of(batch)
            tags = scramble(self.group_of(batch), seed=0) / 2.0**64
            return np.array([rows.summed_information(slice(None), tags**power) for power in range(3)])

        return sandwich.directions_within_one_group(source.whitened_products(source.data.reduce(tag_moments)))


def groups_of(batch: Batch) -> Array:
    assert batch.groups is not None
    return batch.groups
