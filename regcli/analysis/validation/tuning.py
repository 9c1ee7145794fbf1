"""Choosing the options that were left to `auto`, from training rows alone."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from regcli.core import progress
from regcli.core.options.spec import OPTIONS, TUNABLE, public_name
from regcli.design.training.dataset import Dataset
from regcli.fitted.result import TuningCurve
from regcli.models.estimator import Estimator, Path
from regcli.models.figures import Params
from regcli.models.linear.coefficients import CoefficientPath
from regcli.numerics.arrays import Array, Batch, slices
from regcli.numerics.metrics import LOSS_BEHIND, choose, row_losses
from regcli.numerics.parallel import total

_LOSS_NAMES = {
    "squared": "mse",
    "absolute": "mae",
    "pinball": "pinball loss",
    "log": "log loss",
    "wrong": "error rate",
}
_LEVEL = 1e-4
"""A grid's edge whose loss is within this share of its neighbour's has nothing better beyond it."""
_MOST_EXTENSIONS = 12
_RUN = 4096
"""So many rows are predicted at every point of a grid at once."""


@dataclass(frozen=True)
class Tuning:
    estimator: Estimator
    """With the chosen values among its options."""
    curve: TuningCurve | None = None
    """None if there was nothing to tune."""

    @property
    def names(self) -> list[str]:
        return self.curve.tuned if self.curve else []


def flexibility(value_of: Callable[[str], Any]) -> tuple[float, ...]:
    """A key that sorts values of the tunable options from the simplest model up."""
    sharpness = [value_of(name) or 0 for name in TUNABLE if OPTIONS[name].tuned == "sharpens"]
    roughness = [-(value_of(name) or 0) for name in TUNABLE if OPTIONS[name].tuned == "smooths"]
    return *sharpness, *roughness


def tune(estimator: Estimator) -> Tuning:
    data, asked, names = estimator.data, estimator.spec.validation, estimator.tunable(estimator.spec)
    if not names:
        return Tuning(estimator)
    loss = LOSS_BEHIND[asked.metric or ("log_loss" if data.classes else "mse")]
    grid = estimator.grid()
    tally = _fold_losses(estimator, grid, loss)
    for _ in range(_MOST_EXTENSIONS):
        further = _past_the_edges(estimator, grid, tally[0])
        if not further:
            break
        grid, tally = grid + further, np.hstack([tally, _fold_losses(estimator, further, loss)])
    order = sorted(range(len(grid)), key=lambda position: flexibility(grid[position].get))
    grid, (sums, weights, folds, means, squares) = [grid[position] for position in order], tally[:, order]
    losses, used = sums / weights, int(folds[0])
    errors = np.sqrt((squares - means**2 / used).clip(0) / (max(used - 1, 1) * used))
    best = grid[choose(losses.tolist(), errors.tolist(), asked.rule)]
    count = fold_count(data)
    how = data.subset.split.described(count)
    curve = TuningCurve(
        tuned=list(map(public_name, names)),
        by=how if used == count else f"{used} of {how}",
        loss=_LOSS_NAMES[loss] + (" on the log scale" if data.design.log_target else ""),
        curve=[
            {public_name(name): point[name] for name in names} | {"loss": value}
            for point, value in zip(grid, losses.tolist(), strict=True)
        ],
    )
    return Tuning(estimator.using(**best), curve)


def _past_the_edges(estimator: Estimator, grid: list[Params], losses: Array) -> list[Params]:
    """New points along each option in which the best point is the last, and the loss is still falling."""
    losses = np.nan_to_num(losses, nan=np.inf)
    best, further = grid[losses.argmin()], []
    for name in estimator.tunable(estimator.spec):
        line = {p[name]: loss for p, loss in zip(grid, losses, strict=True) if p | {name: best[name]} == best}
        for direction in (1, -1):
            edge, *inside = sorted(line, reverse=direction > 0)
            if edge == best[name] and (not inside or line[inside[0]] > (1 + _LEVEL) * line[edge]):
                further += [best | {name: value} for value in estimator.beyond(name, edge, direction)]
    return further


def fold_count(data: Dataset) -> int:
    return data.count if data.subset.split.single_rows else data.folds()[0]


def leaves_rows_out(data: Dataset) -> bool:
    """Whether a fold differs from the whole by one row and nothing else, as a closed form needs."""
    is_relearned = data.design.has_splines or (data.design.impute and data.imputed)
    return data.subset.split.single_rows and not is_relearned


def _tally(sums: Array, weights: Array) -> Array:
    """From the weighted sums of losses, as (points, folds), and each fold's weight.

    For each point: the sum of losses, of weights, of folds, of the folds' mean losses, and of their squares.
    """
    means, ones = sums / weights, np.ones(len(sums))
    squares = np.einsum("ij,ij->i", means, means)
    return np.array([sums.sum(axis=1), weights.sum() * ones, len(weights) * ones, means.sum(axis=1), squares])


def _fold_losses(estimator: Estimator, grid: list[Params], loss: str) -> Array:
    """The `_tally` of the held-out losses."""
    data, quantile, rows = estimator.data, estimator.spec.validation.judged_quantile, []
    if leaves_rows_out(data) and (path := estimator.left_out_path(grid)):

        def tally(batch: Batch) -> Array:
            weights = batch.weigh(np.ones(len(batch)))
            return _tally(row_losses(loss, path(batch), batch.y, False, quantile) * weights, weights)

        return data.reduce(lambda batch: total(tally(batch[run]) for run in slices(len(batch), _RUN)))
    count, folds = data.folds()
    used = estimator.tuning_folds(count)
    with progress.task(f"Tuning {estimator.method.name}", used) as advance:
        for train, test in islice(folds, count - used, None):  # in time, the last are the most telling
            test = test.thinned(int(min(estimator.tuning_rows, test.count)))
            test = estimator.solution_type.batches_of(test)
            rows.append(_held_out_losses(estimator.on(train).path(grid), test, loss, quantile))
            advance(1)
    return _tally(np.array(rows)[:, :-1].T, np.array(rows)[:, -1])


def _held_out_losses(path: Path, test: Dataset, loss: str, quantile: float | None) -> Array:
    """The weighted sum of losses at each point of the grid, then the sum of the weights.

    A log target is judged on the log scale, where a few large values do not decide everything.
    """
    if isinstance(path, CoefficientPath) and loss == "squared":
        return np.append(test.summary.sse(path.values), test.summary.weight)
    classifies = bool(test.classes)

    def sums(rows: Batch) -> Array:
        weights = rows.weigh(np.ones(len(rows)))
        return np.append(row_losses(loss, path(rows), rows.y, classifies, quantile) @ weights, weights.sum())

    return test.reduce(lambda batch: total(sums(batch[rows]) for rows in slices(len(batch), _RUN)))
