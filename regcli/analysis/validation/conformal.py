"""The held-out errors that prediction intervals come from, where a model has no formula for them."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from regcli.core.errors import DataError
from regcli.design.training.dataset import Dataset
from regcli.models.estimator import Estimator
from regcli.numerics.arrays import Array, Batch

_ENOUGH_RESIDUALS = 2000
_FEWEST_ROWS_FOR_FOLDS = 20
_MOST_KEPT = 2 * _ENOUGH_RESIDUALS
_HUGE = 1e300
"""It stands for the error of a prediction that failed, since a model file holds only finite numbers."""


def held_out_residuals(
    estimator: Estimator, search: Callable[[Estimator], Estimator] | None = None
) -> Array | None:
    """Return the sizes of the held-out residuals, sorted, or None if no fold can be fitted.

    On many rows a sample is enough. `search` chooses the terms within each fold.
    """
    data = estimator.data
    is_summarised = estimator.works_from_summary(estimator.spec)
    if data.subset.split.kind == "loo" and data.count >= _FEWEST_ROWS_FOR_FOLDS:
        data = data.refolded()
    sizes: list[Array] = []
    frequencies: list[Array] = []
    _, folds = data.folds()
    for train, test in folds:
        if is_summarised and not len(test.sample()):
            continue
        try:
            trained = search(estimator.on(train)) if search else estimator.on(train)
            solution = trained.solve()
        except DataError:  # such as an early window with too few rows
            continue
        rows = _some_rows(replace(test, design=trained.data.design), is_summarised)
        predictions = solution.predict(rows)
        weighted_squares = rows.once().weigh((rows.y - predictions) ** 2)
        sizes.append(np.sqrt(weighted_squares) / solution.error_scale(predictions))
        frequencies.append(rows.repeat(np.ones(len(rows))))
        if sum(map(len, sizes)) >= _ENOUGH_RESIDUALS and not data.subset.split.ordered:
            break
    if not sizes:
        return None
    return _order_statistics(np.concatenate(sizes), np.concatenate(frequencies))


def _some_rows(test: Dataset, is_summarised: bool) -> Batch:
    """A fit from summaries uses the sample that the first pass kept, so that no row is read again."""
    if is_summarised:
        return test.design.batch(test.sample())
    return test.thinned(_ENOUGH_RESIDUALS).arrays()


def _order_statistics(sizes: Array, frequencies: Array) -> Array:
    """Sort the sizes, each repeated by its frequency. If they are many, keep those at evenly spaced ranks."""
    sizes = np.nan_to_num(sizes, nan=_HUGE, posinf=_HUGE)
    order = np.argsort(sizes)
    count = frequencies.sum()
    ranks = np.linspace(0, count - 1, int(min(count, _MOST_KEPT))).round()
    positions = np.searchsorted(frequencies[order].cumsum(), ranks, "right")
    return np.asarray(sizes[order[positions]])
