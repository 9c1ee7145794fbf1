"""How strongly columns relate. Arrays hold a column in each row, with NaN for gaps."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np

from regcli.core import progress
from regcli.numerics.arrays import Array
from regcli.numerics.distributions import chi_squared_p, two_sided_p
from regcli.numerics.parallel import combine, ordered_map
from regcli.numerics.summary import typical_values
from regcli.numerics.tolerances import ROUNDING

REDUNDANT = 0.95
"""Columns related this strongly say nearly the same thing."""
_MOST_EXACT_ROWS, _MOST_SIGNED_ROWS = 33, 4000
"""Up to the first, scipy's test of Kendall's tau is exact. Past the second, sorting beats comparing rows."""


@dataclass(frozen=True)
class Dependence:
    values: Array
    p_values: Array
    counts: Array


@dataclass(frozen=True)
class PairSums:
    """Entry i, j sums over the rows where both columns are present. Without gaps, entries broadcast."""

    origin: Array
    """What each column is measured from, so that a large mean costs no digits."""
    count: Array
    sums: Array
    squares: Array
    products: Array

    @staticmethod
    def of(columns: Array) -> PairSums:
        """`columns` is overwritten."""
        origin = typical_values(columns)[:, None]
        columns -= origin
        gaps = np.isnan(columns)
        if not gaps.any():
            products = columns @ columns.T
            sums = columns.sum(axis=1, keepdims=True)
            return PairSums(
                origin, np.array([[columns.shape[1]]]), sums, products.diagonal()[:, None], products
            )
        columns[gaps] = 0
        present = (~gaps).astype(float)
        return PairSums(
            origin, present @ present.T, columns @ present.T, columns**2 @ present.T, columns @ columns.T
        )

    def __add__(self, other: PairSums) -> PairSums:
        origin = np.where(self.count.diagonal()[:, None] > 0, self.origin, other.origin)
        return PairSums(origin, *combine(self._about(origin), other._about(origin)))

    def _about(self, origin: Array) -> tuple[Array, Array, Array, Array]:
        gap = self.origin - origin
        sums = self.sums + gap * self.count
        products = self.products + gap * sums.T + self.sums * gap.T if gap.any() else self.products
        return self.count, sums, self.squares + gap * (sums + self.sums), products

    def _centred(self) -> Array:
        return np.asarray(self.products - self.sums * self.sums.T / self.count)

    def correlation(self) -> Array:
        spread = self.squares - self.sums**2 / self.count
        rounding = 1e-13 * self.squares + self.count * (ROUNDING * self.origin) ** 2
        spread = np.sqrt(np.where(spread > rounding, spread, np.nan))
        values = np.clip(self._centred() / (spread * spread.T), -1, 1)
        np.fill_diagonal(values, np.round(values.diagonal()))
        return np.asarray(values)

    def pearson(self) -> Dependence:
        return _tested(self.correlation(), self.count)

    def covariance(self) -> Array:
        return np.asarray(self._centred() / np.where(self.count > 1, self.count - 1, np.nan))


def _tested(values: Array, count: Array) -> Dependence:
    counts = np.broadcast_to(count, values.shape)
    upper = np.triu_indices(len(values))
    r, freedom = values[upper], counts[upper] - 2.0
    p_values = np.empty_like(values)
    p_values[upper] = p_values.T[upper] = two_sided_p(r * np.sqrt(freedom / (1 - r**2)), freedom)
    return Dependence(values, p_values, counts)


def _ranks(column: Array) -> Array:
    """Centred ranks; ties share their mean."""
    _, inverse, counts = np.unique(column, return_inverse=True, return_counts=True)
    return np.asarray((counts.cumsum() - (counts + len(column)) / 2)[inverse])


def spearman(columns: Array) -> Dependence:
    """Columns with the same gaps are ranked together, so complete data is ranked once."""
    present = ~np.isnan(columns)
    patterns: dict[bytes, list[int]] = {}
    for position, mask in enumerate(present):
        patterns.setdefault(np.packbits(mask).tobytes(), []).append(position)
    values, counts = np.full((len(columns),) * 2, np.nan), np.zeros((len(columns),) * 2)
    for first, second in progress.track(list(combinations_with_replacement(patterns.values(), 2)), "Ranking"):
        rows = present[first[0]] & present[second[0]]
        chosen = first if first is second else first + second
        if not rows.any():
            continue
        ranks = np.array(list(ordered_map(_ranks, (columns[position][rows] for position in chosen))))
        cross = PairSums.of(ranks).correlation()[: len(first), -len(second) :]
        for matrix, entries in ((values, cross), (counts, rows.sum())):
            matrix[np.ix_(first, second)] = matrix.T[np.ix_(first, second)] = entries
    return _tested(values, counts)


def _pairwise(columns: Array, measure: Callable[[Array, Array], tuple[float, float]]) -> Dependence:
    present = ~np.isnan(columns) if columns.dtype.kind == "f" else columns >= 0
    complete = np.asarray(present.all(axis=1))
    pairs = list(combinations_with_replacement(range(len(columns)), 2))

    def one(pair: tuple[int, int]) -> tuple[float, float, int]:
        i, j = pair
        rows = slice(None) if complete[i] and complete[j] else present[i] & present[j]
        a, b = columns[i][rows], columns[j][rows]
        return *(measure(a, b) if len(a) > 1 else (np.nan, np.nan)), len(a)

    tables = np.empty((3, len(columns), len(columns)))
    results = ordered_map(one, pairs) if columns.shape[1] > 50_000 else map(one, pairs)
    for (i, j), result in zip(progress.track(pairs, "Comparing pairs"), results, strict=True):
        tables[:, i, j] = tables[:, j, i] = result
    return Dependence(*tables)


def kendall(columns: Array) -> Dependence:
    from scipy.stats import kendalltau

    def tau_b(a: Array, b: Array) -> tuple[float, float]:
        result = kendalltau(a, b)
        return float(result.statistic), float(result.pvalue)

    width, count = columns.shape
    is_short = _MOST_EXACT_ROWS < count <= _MOST_SIGNED_ROWS and count**2 < 2e5 * (width - 2)
    if not is_short or np.isnan(columns).any():
        return _pairwise(columns, tau_b)
    found = _kendall_by_signs(columns)
    for i, j in np.argwhere(np.abs(found.values) > 1 - 5 / (count * (count - 1))):  # these have exact tests
        found.values[i, j], found.p_values[i, j] = tau_b(columns[i], columns[j])
    return found


def _kendall_by_signs(columns: Array) -> Dependence:
    """Concordant less discordant pairs are products of the differences' signs, for all columns at once."""
    ranks, n = np.array([_ranks(column) for column in columns], dtype=np.float32), columns.shape[1]
    excess = np.zeros((len(columns),) * 2)
    for lag in progress.track(range(1, n), "Comparing rows"):
        signs = np.sign(ranks[:, lag:] - ranks[:, :-lag])
        excess += signs @ signs.T
    ties = [np.unique(column, return_counts=True)[1] for column in ranks]
    pairs, triples = (
        np.array([(t * (t - 1) * (t - 2) ** power).sum() for t in ties]) * 1.0 for power in (0, 1)
    )
    # The variance under independence, given the ties.
    untied_pairs, untied_triples = n * (n - 1) - pairs, n * (n - 1) * (n - 2) - triples
    variance = np.outer(untied_pairs, untied_pairs) / (2 * n * (n - 1))
    variance += np.outer(untied_triples, untied_triples) / (9 * n * (n - 1) * (n - 2))
    values = 2 * excess / np.sqrt(np.outer(untied_pairs, untied_pairs))
    p_values = two_sided_p((excess / np.sqrt(variance)).ravel(), np.inf).reshape(values.shape)
    return Dependence(values, p_values, np.full(values.shape, n))


def binned(column: Array, category: bool) -> Array:
    """Number a column's levels, or its ∛n bins of equal count. Equal values share a bin; a gap is -1."""
    present = ~np.isnan(column)
    _, inverse, counts = np.unique(column[present], return_inverse=True, return_counts=True)
    bins = max(2, round(len(inverse) ** (1 / 3)))
    if not category and len(counts) > bins:
        middles = (counts.cumsum() - counts / 2) / len(inverse)
        inverse = np.unique((middles * bins).astype(np.intp), return_inverse=True)[1][inverse]
    codes = np.full(len(column), -1)
    codes[present] = inverse
    return codes


def shared_information(a: Array, b: Array) -> tuple[float, float]:
    """Mutual information in nats, less the bias that independent columns show, and the G-test's p-value."""
    width = b.max() + 1
    joint = np.bincount(a * width + b, minlength=(a.max() + 1) * width).reshape(-1, width)
    rows, columns = joint.sum(axis=1), joint.sum(axis=0)

    def log_sum(counts: Array) -> float:
        counts = counts[counts > 0]
        return float(counts @ np.log(counts / len(a)))

    statistic = max(2 * (log_sum(joint) - log_sum(rows) - log_sum(columns)), 0.0)
    freedom = int((np.count_nonzero(rows) - 1) * (np.count_nonzero(columns) - 1))
    if not freedom:
        return 0.0, np.nan
    return max(statistic - freedom, 0.0) / (2 * len(a)), chi_squared_p(statistic, freedom)


def mutual_information(columns: Array, categories: list[bool]) -> Dependence:
    codes = ordered_map(lambda position: binned(columns[position], categories[position]), range(len(columns)))
    return _pairwise(np.array(list(codes)), shared_information)
