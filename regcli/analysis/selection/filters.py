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
    """By score, passing over a feature that all but repeats a stronger one."""
    data, chosen = estimator.data, Chosen()
    own = _own_columns(data)
    yield chosen
    for name, score in filter_scores(estimator).items():
        earlier = [column for other in chosen for column in own[other]]
        likeness = np.abs(data.summary.correlations(own[name], earlier)).max(axis=1, initial=0)
        is_redundant = len(likeness) > 0 and likeness.min() >= dependence.REDUNDANT
        if not is_redundant and score >= (estimator.spec.search.threshold or 0):
            yield (chosen := (*chosen, name))


def filter_scores(estimator: Estimator) -> dict[str, float]:
    """Each feature's score against the target, strongest first."""
    data = estimator.data
    scores = _shared_information(data) if estimator.spec.search.filter_by == "mi" else _correlations(data)
    return dict(sorted(zip(data.design.variables, scores, strict=True), key=lambda item: -item[1]))


def _shared_information(data: Dataset) -> Iterator[float]:
    design, rows = data.design, data.subset.rows
    target = dependence.binned(np.concatenate(list(rows.map(design.response))), bool(data.classes))
    for variable in design.features:
        codes = dependence.binned(
            rows.column(variable.name, variable.levels) * 1.0, variable.levels is not None
        )
        yield dependence.shared_information(codes[codes >= 0], target[codes >= 0])[0]


def _own_columns(data: Dataset) -> dict[str, list[int]]:
    own: dict[str, list[int]] = {name: [] for name in data.design.variables}
    for position, factors in enumerate(data.design.products):
        if len(factors) == 1 == factors[0].power:
            own[factors[0].name].append(position)
    return own


def _correlations(data: Dataset) -> Iterator[float]:
    """|r|; for a category or classes, the largest correlation of any mix of their levels."""
    summary, classes = data.summary, data.classes
    with_target = (summary.products_with(-1) / summary.norms / summary.norms[-1])[:-1, None]
    if classes:
        mean = summary.mean[:-1]

        def class_sums(rows: Batch) -> tuple[Array, Array]:
            members = rows.weigh(rows.y == np.arange(classes)[:, None]) * 1.0
            return members @ (rows.x - mean), members.sum(axis=1)

        sums, sizes = data.reduce(class_sums)
        with_target = (sums / or_one(np.sqrt(sizes))[:, None] / summary.norms[:-1]).T
    for own in _own_columns(data).values():
        if len(own) == 1:
            yield math.hypot(*with_target[own[0]])
            continue
        inverse = np.linalg.pinv(summary.correlations(own, own), DEPENDENT_VARIANCE)
        yield math.sqrt(max(np.linalg.eigvalsh(with_target[own].T @ inverse @ with_target[own]).max(), 0))
