"""How strongly columns relate. Arrays hold a column in each row, with NaN for gaps."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np

from regcli.core import progress
from regcli.numerics.arrays import Array
from regcli.numerics.distributions import chi_squared_p, two_sided_p
from regcli.numerics.parallel import ordered_map
from regcli.numerics.summary import typical_values
from regcli.numerics.tolerances import ROUNDING

REDUNDANT = 0.95
"""Columns related this strongly say nearly the same thing."""
_MOST_EXACT_ROWS = 33
"""Up to here, scipy's test of Kendall's tau is exact."""
_MOST_SIGNED_ROWS = 4000
"""Past this, sorting each pair of columns beats comparing every pair of rows."""
_FEWEST_ROWS_FOR_THREADS = 50_000
_CANCELLED_SQUARES = 1e-13
"""A centred sum of squares under this share of the uncentred one is only rounding."""


@dataclass(frozen=True)
class Dependence:
    """A measure for each pair of columns, with its test and the number of rows that have both."""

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
        """Sum some columns, which are overwritten."""
        origin = typical_values(columns)[:, None]
        columns -= origin
        gaps = np.isnan(columns)
        if gaps.any():
            columns[gaps] = 0
            present = np.where(gaps, 0.0, 1.0)
            products = columns @ columns.T
            count = present @ present.T
            sums = columns @ present.T
            squares = columns**2 @ present.T
        else:
            products = columns @ columns.T
            count = np.array([[columns.shape[1]]])
            sums = columns.sum(axis=1, keepdims=True)
            squares = products.diagonal()[:, None]
        return PairSums(origin, count, sums, squares, products)

    def __add__(self, other: PairSums) -> PairSums:
        origin = np.where(self.count.diagonal()[:, None] > 0, self.origin, other.origin)
        first = self._about(origin)
        second = other._about(origin)
        return PairSums(
            origin,
            first.count + second.count,
            first.sums + second.sums,
            first.squares + second.squares,
            first.products + second.products,
        )

    def _about(self, origin: Array) -> PairSums:
        """Measure the columns from another origin."""
        shift = self.origin - origin
        sums = self.sums + shift * self.count
        squares = self.squares + shift * (sums + self.sums)
        products = self.products
        if shift.any():
            products = products + shift * sums.T + self.sums * shift.T
        return PairSums(origin, self.count, sums, squares, products)

    def _centred_products(self) -> Array:
        return np.asarray(self.products - self.sums * self.sums.T / self.count)

    def correlation(self) -> Array:
        """Compute Pearson's r, which is NaN where a column varies only by rounding."""
        squares = self.squares - self.sums**2 / self.count
        rounding = _CANCELLED_SQUARES * self.squares + self.count * (ROUNDING * self.origin) ** 2
        lengths = np.sqrt(np.where(squares > rounding, squares, np.nan))
        values = np.clip(self._centred_products() / (lengths * lengths.T), -1, 1)
        np.fill_diagonal(values, np.round(values.diagonal()))
        return np.asarray(values)

    def pearson(self) -> Dependence:
        return _with_t_tests(self.correlation(), self.count)

    def covariance(self) -> Array:
        return np.asarray(self._centred_products() / np.where(self.count > 1, self.count - 1, np.nan))


def _with_t_tests(correlations: Array, count: Array) -> Dependence:
    counts = np.broadcast_to(count, correlations.shape)
    upper = np.triu_indices(len(correlations))
    r = correlations[upper]
    df = counts[upper] - 2.0
    p_values = np.empty_like(correlations)
    p_values[upper] = p_values.T[upper] = two_sided_p(r * np.sqrt(df / (1 - r**2)), df)
    return Dependence(correlations, p_values, counts)


def _ranks(column: Array) -> Array:
    """Rank the values, about a mean of 0. Ties share their mean rank."""
    _, codes, counts = np.unique(column, return_inverse=True, return_counts=True)
    return np.asarray((counts.cumsum() - (counts + len(column)) / 2)[codes])


def spearman(columns: Array) -> Dependence:
    """Correlate the ranks of each pair of columns, among the rows that have both.

    Columns with the same gaps are ranked together, so complete data is ranked once.
    """
    present = ~np.isnan(columns)
    by_gaps: dict[bytes, list[int]] = {}
    for position, mask in enumerate(present):
        by_gaps.setdefault(np.packbits(mask).tobytes(), []).append(position)
    values = np.full((len(columns), len(columns)), np.nan)
    counts = np.zeros_like(values)
    for first, second in progress.track(list(combinations_with_replacement(by_gaps.values(), 2)), "Ranking"):
        rows = present[first[0]] & present[second[0]]
        if not rows.any():
            continue
        chosen = first if first is second else first + second
        ranks = np.array(list(ordered_map(_ranks, (columns[position][rows] for position in chosen))))
        correlations = PairSums.of(ranks).correlation()[: len(first), -len(second) :]
        block = np.ix_(first, second)
        values[block] = values.T[block] = correlations
        counts[block] = counts.T[block] = np.count_nonzero(rows)
    return _with_t_tests(values, counts)


def _pairwise(columns: Array, measure: Callable[[Array, Array], tuple[float, float]]) -> Dependence:
    """Find a measure and its p-value for one pair at a time. In columns of codes, a gap is negative."""
    present = ~np.isnan(columns) if columns.dtype.kind == "f" else columns >= 0
    is_complete = np.asarray(present.all(axis=1))
    pairs = list(combinations_with_replacement(range(len(columns)), 2))

    def measured(pair: tuple[int, int]) -> tuple[float, float, int]:
        i, j = pair
        rows = slice(None) if is_complete[i] and is_complete[j] else present[i] & present[j]
        first = columns[i][rows]
        if len(first) < 2:
            return np.nan, np.nan, len(first)
        value, p_value = measure(first, columns[j][rows])
        return value, p_value, len(first)

    is_long = columns.shape[1] > _FEWEST_ROWS_FOR_THREADS
    results = ordered_map(measured, pairs) if is_long else map(measured, pairs)
    values, p_values, counts = np.empty((3, len(columns), len(columns)))
    for (i, j), (value, p_value, count) in zip(
        progress.track(pairs, "Comparing pairs"), results, strict=True
    ):
        values[i, j] = values[j, i] = value
        p_values[i, j] = p_values[j, i] = p_value
        counts[i, j] = counts[j, i] = count
    return Dependence(values, p_values, counts)


def kendall(columns: Array) -> Dependence:
    """Compute Kendall's tau-b for each pair of columns, with scipy's test."""
    from scipy.stats import kendalltau

    def tau_b(first: Array, second: Array) -> tuple[float, float]:
        result = kendalltau(first, second)
        return float(result.statistic), float(result.pvalue)

    width, count = columns.shape
    signs_are_faster = count <= _MOST_SIGNED_ROWS and count**2 < 2e5 * (width - 2)
    if count <= _MOST_EXACT_ROWS or not signs_are_faster or np.isnan(columns).any():
        return _pairwise(columns, tau_b)
    values, p_values = _kendall_by_signs(columns)
    has_exact_test = np.abs(values) > 1 - 5 / (count * (count - 1))  # at most one pair is out of order
    for i, j in np.argwhere(has_exact_test):
        values[i, j], p_values[i, j] = tau_b(columns[i], columns[j])
    return Dependence(values, p_values, np.full(values.shape, count))


def _kendall_by_signs(columns: Array) -> tuple[Array, Array]:
    """Compute tau-b and its normal p-value for all pairs of columns at once.

    Concordant less discordant pairs of rows is a sum of products of the signs of their differences.
    """
    n = columns.shape[1]
    ranks = np.array([_ranks(column) for column in columns], dtype=np.float32)
    concordance = np.zeros((len(columns), len(columns)))
    for lag in progress.track(range(1, n), "Comparing rows"):
        signs = np.sign(ranks[:, lag:] - ranks[:, :-lag])
        concordance += signs @ signs.T
    ties = [np.unique(column, return_counts=True)[1] for column in ranks]
    tied_pairs = np.array([(t * (t - 1)).sum() for t in ties], dtype=float)
    tied_triples = np.array([(t * (t - 1) * (t - 2)).sum() for t in ties], dtype=float)
    untied_pairs = n * (n - 1) - tied_pairs
    untied_triples = n * (n - 1) * (n - 2) - tied_triples
    # The variance under independence, given the ties.
    variance = np.outer(untied_pairs, untied_pairs) / (2 * n * (n - 1))
    variance += np.outer(untied_triples, untied_triples) / (9 * n * (n - 1) * (n - 2))
    values = 2 * concordance / np.sqrt(np.outer(untied_pairs, untied_pairs))
    p_values = two_sided_p((concordance / np.sqrt(variance)).ravel(), np.inf).reshape(values.shape)
    return values, p_values


def binned(column: Array, category: bool) -> Array:
    """Number a column's levels, or its ∛n bins of equal count. Equal values share a bin; a gap is -1."""
    present = ~np.isnan(column)
    _, present_codes, counts = np.unique(column[present], return_inverse=True, return_counts=True)
    bins = max(2, round(len(present_codes) ** (1 / 3)))
    if not category and len(counts) > bins:
        middles = (counts.cumsum() - counts / 2) / len(present_codes)
        _, bin_of_value = np.unique((middles * bins).astype(np.intp), return_inverse=True)
        present_codes = bin_of_value[present_codes]
    codes = np.full(len(column), -1)
    codes[present] = present_codes
    return codes


def shared_information(first: Array, second: Array) -> tuple[float, float]:
    """Compute the mutual information of two columns of codes, and the G-test's p-value.

    It is in nats, less the bias that independent columns show.
    """
    count = len(first)
    width = second.max() + 1
    table = np.bincount(first * width + second, minlength=(first.max() + 1) * width).reshape(-1, width)
    row_totals = table.sum(axis=1)
    column_totals = table.sum(axis=0)

    def log_likelihood(counts: Array) -> float:
        counts = counts[counts > 0]
        return float(counts @ np.log(counts / count))

    statistic = max(
        2 * (log_likelihood(table) - log_likelihood(row_totals) - log_likelihood(column_totals)), 0.0
    )
    df = int((np.count_nonzero(row_totals) - 1) * (np.count_nonzero(column_totals) - 1))
    if not df:
        return 0.0, np.nan
    return max(statistic - df, 0.0) / (2 * count), chi_squared_p(statistic, df)


def mutual_information(columns: Array, categories: list[bool]) -> Dependence:
    codes = ordered_map(lambda position: binned(columns[position], categories[position]), range(len(columns)))
    return _pairwise(np.array(list(codes)), shared_information)
