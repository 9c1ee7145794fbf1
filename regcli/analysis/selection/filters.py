"""Ranking the features one at a time, without a model."""

import math
from collections.abc import Iterator

import numpy as np

from regcli.analysis.selection.choices import Chosen
from regcli.design.training.dataset import Dataset
from regcli.models.estimator import Estimator
from regcli.numerics import dependence
from regcli.numerics.arrays import Array, Batch, or_one
from regcli.numerics.tolerances import DEPENDENT_VARIANCE


def ranked_filter(estimator: Estimator) -> Iterator[Chosen]:
    """Add the features by their scores, passing over one that all but repeats a stronger one."""
    data = estimator.data
    columns_of = _linear_columns(data)
    threshold = estimator.spec.search.threshold or 0
    chosen: Chosen = ()
    yield chosen
    for name, score in filter_scores(estimator).items():
        earlier = [column for other in chosen for column in columns_of[other]]
        closest = np.abs(data.summary.correlations(columns_of[name], earlier)).max(axis=1, initial=0)
        is_redundant = len(closest) > 0 and closest.min() >= dependence.REDUNDANT
        if not is_redundant and score >= threshold:
            chosen = (*chosen, name)
            yield chosen


def filter_scores(estimator: Estimator) -> dict[str, float]:
    """Return each feature's score against the target, strongest first."""
    data = estimator.data
    scores = _shared_information(data) if estimator.spec.search.filter_by == "mi" else _correlations(data)
    by_name = dict(zip(data.design.variables, scores, strict=True))
    return {name: by_name[name] for name in sorted(by_name, key=lambda name: -by_name[name])}


def _shared_information(data: Dataset) -> Iterator[float]:
    rows = data.subset.rows
    target = np.concatenate(list(rows.map(data.design.response)))
    target_bins = dependence.binned(target, bool(data.classes))
    for variable in data.design.features:
        values = np.array(rows.column(variable.name, variable.levels), dtype=float)
        bins = dependence.binned(values, variable.levels is not None)
        is_present = bins >= 0
        yield dependence.shared_information(bins[is_present], target_bins[is_present])[0]


def _linear_columns(data: Dataset) -> dict[str, list[int]]:
    """Map each feature to its columns of the matrix, leaving out powers and interactions."""
    columns_of: dict[str, list[int]] = {name: [] for name in data.design.variables}
    for position, factors in enumerate(data.design.products):
        if len(factors) == 1 and factors[0].power == 1:
            columns_of[factors[0].name].append(position)
    return columns_of


def _correlations(data: Dataset) -> Iterator[float]:
    """Yield each feature's |r| with the target.

    For a category or for classes it is the canonical correlation: the largest of any mix of their levels.
    """
    with_target = _correlations_with_classes(data) if data.classes else _correlations_with_number(data)
    for columns in _linear_columns(data).values():
        between = with_target[columns]
        if len(columns) == 1:
            yield math.hypot(*between[0])
        else:
            within_inverse = np.linalg.pinv(data.summary.correlations(columns, columns), DEPENDENT_VARIANCE)
            largest_square = np.linalg.eigvalsh(between.T @ within_inverse @ between).max()
            yield math.sqrt(max(largest_square, 0))


def _correlations_with_number(data: Dataset) -> Array:
    """Return each column's correlation with the target, as (columns, 1)."""
    summary = data.summary
    correlations = summary.products_with(-1) / summary.norms / summary.norms[-1]
    return np.asarray(correlations[:-1, None])


def _correlations_with_classes(data: Dataset) -> Array:
    """Return the cosine of each centred column with each class's indicator, as (columns, classes)."""
    means = data.summary.mean[:-1]
    norms = data.summary.norms[:-1]
    classes = np.arange(data.classes)[:, None]

    def class_sums(rows: Batch) -> tuple[Array, Array]:
        indicators = rows.weigh((rows.y == classes).astype(float))
        return indicators @ (rows.x - means), indicators.sum(axis=1)

    sums, class_weights = data.reduce(class_sums)
    return np.asarray((sums / or_one(np.sqrt(class_weights))[:, None] / norms).T)
