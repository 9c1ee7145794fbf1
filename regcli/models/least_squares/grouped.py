"""Least squares for many groups at once, where a whole fit for each would cost more than its arithmetic.

Every array has the groups along its first axis. A group that needs any care is left for a fit of its own.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from regcli.design.design import Design
from regcli.design.training.dataset import Dataset
from regcli.models.covariance import Covariance
from regcli.models.estimator import Estimates, GroupEstimates
from regcli.models.figures import ErrorKind
from regcli.models.least_squares.exact import REPORTED_CONDITION
from regcli.models.least_squares.squared_error import NEAR_PERFECT, error_metrics, inference_metrics
from regcli.models.linear.coefficients import Coefficients, coefficient_rows
from regcli.numerics.arrays import Array, Batch, or_one
from regcli.numerics.families import GAUSSIAN
from regcli.tables.block import Block

_FEWEST_GROUPS = 50
_MOST_COLUMNS, _MOST_CELLS = 40, 5_000_000
_LEAST_VARIATION = 1e-4
"""Against a column's distance from zero. Centring would cost one that varies less too many digits."""


def pays(data: Dataset, groups: int) -> bool:
    is_small = data.width <= _MOST_COLUMNS and groups * (data.width + 1) ** 2 <= _MOST_CELLS
    is_plain = data.design.intercept and not data.design.frequency and not data.design.impute
    is_plain &= not data.design.has_splines
    return groups >= _FEWEST_GROUPS and data.width > 0 and is_small and is_plain


@dataclass(frozen=True)
class _GroupedRows:
    data: Dataset
    name: str
    levels: Sequence[str]

    def sums(self, values: Callable[[Batch, Array], Iterator[Array]]) -> Array:
        """Of each of the values that some rows and their groups give, as (groups, values)."""

        def summed(block: Block) -> Array:
            rows, codes = self.data.design.batch(block).less_offset(), block.codes(self.name, self.levels)
            return np.array([np.bincount(codes, own, len(self.levels)) for own in values(rows, codes)])

        return self.data.subset.rows.reduce(summed, self.data.width).T

    def designs(self) -> Iterator[Design]:
        """The shared design, with each group's own ranges."""
        design = self.data.design
        names = [*design.ranges, *(variable.name for variable in (*design.numeric, design.target))]
        lows, highs = (np.full((len(names), len(self.levels)), end) for end in (np.inf, -np.inf))
        for block in self.data.subset.rows.map(lambda block: block):
            codes = block.codes(self.name, self.levels)
            for name, low, high in zip(names, lows, highs, strict=True):
                np.minimum.at(low, codes, block[name])
                np.maximum.at(high, codes, block[name])
        for low, high in zip(lows.T.tolist(), highs.T.tolist(), strict=True):
            ranges = {name: {"low": a, "high": b} for name, a, b in zip(names, low, high, strict=True)}
            yield replace(
                design.with_variables(ranges),
                target=replace(design.target, **ranges[names[-1]]),
                ranges={name: list(ranges[name].values()) for name in design.ranges},
                checksums={},
            )


def _totals(rows: Batch, codes: Array) -> Iterator[Array]:
    weights = rows.weigh(np.ones(len(rows)))
    yield from (np.ones(len(rows)), weights, np.log(weights))
    yield from map(rows.weigh, (*rows.x.T, rows.y))


def _cross_products(grouped: _GroupedRows, means: Array) -> Array:
    first, second = np.triu_indices(means.shape[1])

    def products(rows: Batch, codes: Array) -> Iterator[Array]:
        centred = np.vstack([rows.x.T, rows.y]) - means.T.take(codes, axis=1)
        weighted = rows.weigh(centred)
        return (weighted[i] * centred[j] for i, j in zip(first, second, strict=True))

    cross = np.empty((len(means), means.shape[1], means.shape[1]))
    cross[:, first, second] = cross[:, second, first] = grouped.sums(products)
    return cross


def _solved(cross: Array, means: Array, weights: Array) -> tuple[Array, Array, Array]:
    """The coefficients; F, where F Fᵀ inverts the cross-products; and the condition numbers."""
    lengths = or_one(np.sqrt(np.einsum("gii->gi", cross)[:, :-1]))[:, :, None]
    values, vectors = np.linalg.eigh(cross[:, :-1, :-1] / lengths / lengths.mT)
    conditions = np.where(values[:, 0] > 0, values[:, -1] / values[:, 0], np.inf)
    centred = vectors / lengths / np.sqrt(or_one(values))[:, None]
    slopes = (centred @ (centred.mT @ cross[:, :-1, -1:]))[:, :, 0]
    inverse = np.zeros_like(cross)
    inverse[:, 0, 0], inverse[:, 1:, 1:] = weights**-0.5, centred
    inverse[:, 0, 1:] = -np.einsum("gi,gij->gj", means[:, :-1], centred)
    intercepts = means[:, -1] - np.einsum("gi,gi->g", means[:, :-1], slopes)
    return np.column_stack([intercepts, slopes]), inverse, conditions


def fit_groups(data: Dataset, name: str, levels: Sequence[str], level: float) -> dict[str, GroupEstimates]:
    """With classical errors. `level` is the coverage of the intervals."""
    grouped, design, rank = _GroupedRows(data, name, levels), data.design, data.width + 1
    totals = grouped.sums(_totals)
    counts, weights, log_weights = totals[:, :3].T
    means = totals[:, 3:] / weights[:, None]
    cross = _cross_products(grouped, means)
    values, inverse, conditions = _solved(cross, means, weights)

    def errors(rows: Batch, codes: Array) -> Iterator[Array]:
        own = values.T.take(codes, axis=1)
        residuals = rows.y - own[0] - np.einsum("in,in->n", own[1:], rows.x.T)
        yield from (rows.weigh(residuals**2), rows.weigh(np.abs(residuals)))

    (sse, absolute), squares = grouped.sums(errors).T, np.einsum("gii->gi", cross)
    distances = np.abs(means) + np.r_[design.origins, 0]
    varies = (np.sqrt(squares / weights[:, None]) > _LEAST_VARIATION * distances).all(axis=1)
    is_sound = varies & (counts > rank) & (conditions < REPORTED_CONDITION)
    is_sound &= sse > NEAR_PERFECT * squares[:, -1]
    freedom = np.maximum(counts - rank, 1)
    roots = inverse * np.sqrt(sse / freedom)[:, None, None]
    table = coefficient_rows(
        list(GAUSSIAN.places(design.names, ())) * len(levels),
        design.in_plain_terms(values.T).T.ravel(),
        np.linalg.norm(design.in_plain_terms(roots.transpose(1, 0, 2)), axis=2).T.ravel(),
        freedom.repeat(rank),
        level,
        has_ratios=False,
    )
    found = {}
    for group, own in enumerate(grouped.designs()):
        if is_sound[group]:
            count, total = int(counts[group]), squares[group, -1]
            metrics = error_metrics(sse[group], absolute[group] / weights[group], total, weights[group])
            metrics |= inference_metrics(sse[group], total, count, rank, True, log_weights[group])
            covariance = Covariance(roots[group], count - rank)
            solution = Coefficients(GAUSSIAN, values[group, :, None], covariance, metrics["sigma"])
            rows = table[group * rank : (group + 1) * rank]
            estimates = Estimates(solution, "normal", metrics, rows, errors=ErrorKind("classical"))
            found[levels[group]] = GroupEstimates(own, count, estimates)
    return found
