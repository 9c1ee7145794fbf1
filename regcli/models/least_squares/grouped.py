"""Least squares for many groups at once, where a whole fit for each would cost more than its arithmetic.

Every array has the groups along its first axis. A group that needs any care is left for a fit of its own.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from regcli.design.design import Design
from regcli.design.training.dataset import Dataset
from regcli.design.variables import Variable
from regcli.models.covariance import Covariance
from regcli.models.estimator import Estimates, GroupEstimates
from regcli.models.figures import Coefficient, ErrorKind
from regcli.models.least_squares.routes import REPORTED_CONDITION
from regcli.models.least_squares.squared_error import NEAR_PERFECT, error_metrics, inference_metrics
from regcli.models.linear.coefficients import Coefficients, coefficient_rows
from regcli.numerics.arrays import Array, Batch, or_one
from regcli.numerics.families import GAUSSIAN
from regcli.tables.block import Block

_FEWEST_GROUPS = 50
_MOST_COLUMNS = 40
_MOST_CELLS = 5_000_000
_LEAST_VARIATION = 1e-4
"""Centring costs too many digits if a column's SD is under this share of its distance from zero."""


def pays(data: Dataset, groups: int) -> bool:
    """Whether the groups are many enough, and their model plain enough, to be fitted together."""
    design = data.design
    is_small = data.width <= _MOST_COLUMNS and groups * (data.width + 1) ** 2 <= _MOST_CELLS
    is_plain = design.intercept and not (design.frequency or design.impute or design.has_splines)
    return groups >= _FEWEST_GROUPS and data.width > 0 and is_small and is_plain


def fit_groups(data: Dataset, name: str, levels: Sequence[str], level: float) -> dict[str, GroupEstimates]:
    """Fit each level of the named column, with classical errors. `level` is the coverage of the intervals."""
    grouped = _GroupedRows(data, name, levels)
    rank = data.width + 1
    moments = _moments(grouped)
    lines = _solve(moments)
    sse, absolute_errors = _error_sums(grouped, lines.values)
    is_sound = _is_sound(data.design, moments, lines, sse)
    residual_df = np.maximum(moments.counts - rank, 1)
    covariance_roots = lines.inverse * np.sqrt(sse / residual_df)[:, None, None]
    table = _table(data.design, lines.values, covariance_roots, residual_df, level)
    totals = moments.squares[:, -1]

    def estimates_of(group: int, count: int) -> Estimates:
        weight = moments.weights[group]
        metrics = error_metrics(sse[group], absolute_errors[group] / weight, totals[group], weight)
        metrics |= inference_metrics(sse[group], totals[group], count, rank, True, moments.log_weights[group])
        covariance = Covariance(covariance_roots[group], count - rank)
        solution = Coefficients(GAUSSIAN, lines.values[group, :, None], covariance, metrics["sigma"])
        coefficients = table[group * rank : (group + 1) * rank]
        return Estimates(solution, "normal", metrics, coefficients, errors=ErrorKind("classical"))

    fits = {}
    for group, design in enumerate(grouped.designs()):
        if is_sound[group]:
            count = int(moments.counts[group])
            fits[levels[group]] = GroupEstimates(design, count, estimates_of(group, count))
    return fits


@dataclass(frozen=True)
class _GroupedRows:
    data: Dataset
    name: str
    levels: Sequence[str]

    def sums(self, columns_of: Callable[[Batch, Array], Iterator[Array]]) -> Array:
        """Sum by group each column that is made from some rows and their groups, as (groups, columns)."""

        def summed(block: Block) -> Array:
            rows = self.data.design.batch(block).less_offset()
            groups = block.codes(self.name, self.levels)
            return np.array(
                [np.bincount(groups, column, len(self.levels)) for column in columns_of(rows, groups)]
            )

        return self.data.subset.rows.reduce(summed, self.data.width).T

    def designs(self) -> Iterator[Design]:
        """Give the shared design for each group, with that group's ranges."""
        design = self.data.design
        names = [*design.ranges, *(variable.name for variable in design.numeric), design.target.name]
        all_lows, all_highs = self._extremes(names)
        for lows, highs in zip(all_lows.tolist(), all_highs.tolist(), strict=True):
            ranges = {name: [low, high] for name, low, high in zip(names, lows, highs, strict=True)}
            yield replace(
                design,
                features=tuple(_with_range(variable, ranges) for variable in design.features),
                target=_with_range(design.target, ranges),
                ranges={name: ranges[name] for name in design.ranges},
                checksums={},
            )

    def _extremes(self, names: Sequence[str]) -> tuple[Array, Array]:
        """Find the least and the greatest value of these columns, each as (groups, columns)."""
        lows = np.full((len(names), len(self.levels)), np.inf)
        highs = np.full((len(names), len(self.levels)), -np.inf)
        for block in self.data.subset.rows.map(lambda block: block):
            groups = block.codes(self.name, self.levels)
            for name, low, high in zip(names, lows, highs, strict=True):
                np.minimum.at(low, groups, block[name])
                np.maximum.at(high, groups, block[name])
        return lows.T, highs.T


def _with_range(variable: Variable, ranges: dict[str, list[float]]) -> Variable:
    if variable.name not in ranges:
        return variable
    low, high = ranges[variable.name]
    return replace(variable, low=low, high=high)


@dataclass(frozen=True)
class _Moments:
    """What a `Summary` would hold for each group. The target is the last column."""

    counts: Array
    weights: Array
    log_weights: Array
    means: Array
    cross: Array

    @property
    def squares(self) -> Array:
        return np.asarray(np.einsum("gii->gi", self.cross))


@dataclass(frozen=True)
class _Lines:
    values: Array
    """The intercept and then the slopes."""
    inverse: Array
    """F, where F Fᵀ inverts the cross-products of [1 x]."""
    conditions: Array


def _moments(grouped: _GroupedRows) -> _Moments:
    def totalled(rows: Batch, groups: Array) -> Iterator[Array]:
        weights = rows.weigh(np.ones(len(rows)))
        yield np.ones(len(rows))
        yield weights
        yield np.log(weights)
        for column in (*rows.x.T, rows.y):
            yield rows.weigh(column)

    totals = grouped.sums(totalled)
    counts, weights, log_weights = totals[:, :3].T
    means = totals[:, 3:] / weights[:, None]
    return _Moments(counts, weights, log_weights, means, _cross_products(grouped, means))


def _cross_products(grouped: _GroupedRows, means: Array) -> Array:
    size = means.shape[1]
    first, second = np.triu_indices(size)

    def products(rows: Batch, groups: Array) -> Iterator[Array]:
        centred = np.vstack([rows.x.T, rows.y]) - means.T.take(groups, axis=1)
        weighted = rows.weigh(centred)
        return (weighted[i] * centred[j] for i, j in zip(first, second, strict=True))

    cross = np.empty((len(means), size, size))
    cross[:, first, second] = cross[:, second, first] = grouped.sums(products)
    return cross


def _solve(moments: _Moments) -> _Lines:
    """Solve every group's normal equations, from the eigenvectors of its correlations."""
    cross = moments.cross
    x_means = moments.means[:, :-1]
    lengths = or_one(np.sqrt(moments.squares[:, :-1]))[:, :, None]
    eigenvalues, eigenvectors = np.linalg.eigh(cross[:, :-1, :-1] / lengths / lengths.mT)
    conditions = np.where(eigenvalues[:, 0] > 0, eigenvalues[:, -1] / eigenvalues[:, 0], np.inf)
    centred_inverse = eigenvectors / lengths / np.sqrt(or_one(eigenvalues))[:, None]
    slopes = (centred_inverse @ (centred_inverse.mT @ cross[:, :-1, -1:]))[:, :, 0]
    intercepts = moments.means[:, -1] - np.einsum("gi,gi->g", x_means, slopes)
    inverse = np.zeros_like(cross)
    inverse[:, 0, 0] = moments.weights**-0.5
    inverse[:, 0, 1:] = -np.einsum("gi,gij->gj", x_means, centred_inverse)
    inverse[:, 1:, 1:] = centred_inverse
    return _Lines(np.column_stack([intercepts, slopes]), inverse, conditions)


def _error_sums(grouped: _GroupedRows, values: Array) -> tuple[Array, Array]:
    """Sum each group's squared residuals, and its absolute ones."""

    def errors(rows: Batch, groups: Array) -> Iterator[Array]:
        by_row = values.T.take(groups, axis=1)
        residuals = rows.y - by_row[0] - np.einsum("in,in->n", by_row[1:], rows.x.T)
        yield rows.weigh(residuals**2)
        yield rows.weigh(np.abs(residuals))

    squared, absolute = grouped.sums(errors).T
    return squared, absolute


def _is_sound(design: Design, moments: _Moments, lines: _Lines, sse: Array) -> Array:
    """Mark the groups that have rows to spare, and whose figures have kept their digits."""
    distances = np.abs(moments.means) + np.r_[design.origins, 0]
    deviations = np.sqrt(moments.squares / moments.weights[:, None])
    varies = (deviations > _LEAST_VARIATION * distances).all(axis=1)
    has_spare_rows = moments.counts > lines.values.shape[1]
    is_well_conditioned = lines.conditions < REPORTED_CONDITION
    has_residuals = sse > NEAR_PERFECT * moments.squares[:, -1]
    return np.asarray(varies & has_spare_rows & is_well_conditioned & has_residuals)


def _table(
    design: Design, values: Array, covariance_roots: Array, residual_df: Array, level: float
) -> list[Coefficient]:
    """Make the lines of every group's table of estimates, one group's after another's."""
    groups, rank = values.shape
    places = list(GAUSSIAN.places(design.names, ())) * groups
    estimates = design.in_plain_terms(values.T).T
    errors = np.linalg.norm(design.in_plain_terms(covariance_roots.transpose(1, 0, 2)), axis=2).T
    return coefficient_rows(
        places, estimates.ravel(), errors.ravel(), residual_df.repeat(rank), level, has_ratios=False
    )
