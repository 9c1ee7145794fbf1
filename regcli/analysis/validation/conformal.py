"""The held-out errors that prediction intervals come from, where a model has no formula for them."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from regcli.core.errors import DataError
from regcli.models.estimator import Estimator
from regcli.numerics.arrays import Array

_ENOUGH_RESIDUALS = 2000
_FEWEST_ROWS_FOR_FOLDS = 20
_HUGE = 1e300


def held_out_residuals(
    estimator: Estimator, search: Callable[[Estimator], Estimator] | None = None
) -> Array | None:
    """Their sizes, sorted. On many rows a sample is enough. `search` chooses the terms within each fold."""
    data, is_summarised = estimator.data, estimator.works_from_summary(estimator.spec)
    if data.subset.split.kind == "loo" and data.count >= _FEWEST_ROWS_FOR_FOLDS:
        data = data.refolded()
    sizes: list[Array] = []
    repeats: list[Array] = []
    for train, test in data.folds()[1]:
        if is_summarised and not len(test.sample()):
            continue
        try:
            trained = search(estimator.on(train)) if search else estimator.on(train)
            solution = trained.solve()
        except DataError:  # such as an early window with too few rows
            continue
        test = replace(test, design=trained.data.design)
        rows = test.design.batch(test.sample()) if is_summarised else test.thinned(_ENOUGH_RESIDUALS).arrays()
        predictions = solution.predict(rows)
        sizes.append(
            np.sqrt(rows.once().weigh((rows.y - predictions) ** 2)) / solution.error_scale(predictions)
        )
        repeats.append(rows.repeat(np.ones(len(rows))))
        if sum(map(len, sizes)) >= _ENOUGH_RESIDUALS and not data.subset.split.ordered:
            break
    if not sizes:
        return None
    residuals, counts = np.nan_to_num(np.concatenate(sizes), nan=_HUGE, posinf=_HUGE), np.concatenate(repeats)
    order = np.argsort(residuals)
    places = np.linspace(0, counts.sum() - 1, int(min(counts.sum(), 2 * _ENOUGH_RESIDUALS))).round()
    return np.asarray(residuals[order[np.searchsorted(counts[order].cumsum(), places, "right")]])
