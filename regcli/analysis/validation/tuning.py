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
from regcli.numerics.parallel import Mergeable, total

_LOSS_NAMES = {
    "squared": "mse",
    "absolute": "mae",
    "pinball": "pinball loss",
    "log": "log loss",
    "wrong": "error rate",
}
_FLAT_SHARE = 1e-4
"""A grid's edge whose loss is within this share of its neighbour's has nothing better beyond it."""
_MOST_EXTENSIONS = 12
_ROWS_AT_ONCE = 4096
"""So many rows are predicted at every point of a grid at once."""


@dataclass(frozen=True)
class Tuning:
    estimator: Estimator
    """Its options include the values that were chosen."""
    curve: TuningCurve | None = None
    """The loss at each point that was tried, or None if there was nothing to tune."""

    @property
    def names(self) -> list[str]:
        return self.curve.tuned if self.curve else []


@dataclass(frozen=True)
class GridLosses(Mergeable):
    """The held-out losses of a grid, summed over folds. Each field has one entry for each point."""

    loss_sum: Array
    """The weighted sum of the rows' losses."""
    weight_sum: Array
    fold_count: Array
    fold_mean_sum: Array
    """The sum of the folds' mean losses."""
    fold_mean_squares: Array
    """The sum of the squares of the folds' mean losses."""

    @staticmethod
    def of_folds(loss_sums: Array, weights: Array) -> GridLosses:
        """`loss_sums` has the shape (points, folds), and `weights` has each fold's total weight."""
        points = len(loss_sums)
        fold_means = loss_sums / weights
        return GridLosses(
            loss_sum=loss_sums.sum(axis=1),
            weight_sum=np.full(points, weights.sum()),
            fold_count=np.full(points, len(weights)),
            fold_mean_sum=fold_means.sum(axis=1),
            fold_mean_squares=np.einsum("ij,ij->i", fold_means, fold_means),
        )

    def followed_by(self, more_points: GridLosses) -> GridLosses:
        fields = zip(vars(self).values(), vars(more_points).values(), strict=True)
        return GridLosses(*(np.concatenate(both) for both in fields))

    @property
    def mean(self) -> Array:
        return np.asarray(self.loss_sum / self.weight_sum)

    @property
    def std_error(self) -> Array:
        """The standard error of the mean loss, from the spread of the folds' means."""
        squared_deviations = self.fold_mean_squares - self.fold_mean_sum**2 / self.fold_count
        df = np.maximum(self.fold_count - 1, 1)
        return np.asarray(np.sqrt(squared_deviations.clip(0) / (df * self.fold_count)))


def flexibility(value_of: Callable[[str], Any]) -> tuple[float, ...]:
    """Return a key that sorts values of the tunable options from the simplest model up."""
    sharpness = [value_of(name) or 0 for name in TUNABLE if OPTIONS[name].tuned == "sharpens"]
    roughness = [-(value_of(name) or 0) for name in TUNABLE if OPTIONS[name].tuned == "smooths"]
    return *sharpness, *roughness


def tune(estimator: Estimator) -> Tuning:
    """Cross-validate a grid of values for the options that were left open, and take the best point."""
    names = estimator.tunable(estimator.spec)
    if not names:
        return Tuning(estimator)
    data = estimator.data
    asked = estimator.spec.validation
    loss = LOSS_BEHIND[asked.metric or ("log_loss" if data.classes else "mse")]
    grid, losses = _search_grid(estimator, loss)

    simplest_first = sorted(range(len(grid)), key=lambda position: flexibility(grid[position].get))
    grid = [grid[position] for position in simplest_first]
    mean_losses = losses.mean[simplest_first].tolist()
    std_errors = losses.std_error[simplest_first].tolist()
    best = grid[choose(mean_losses, std_errors, asked.rule)]

    curve = TuningCurve(
        tuned=[public_name(name) for name in names],
        by=_described_folds(data, used=int(losses.fold_count[simplest_first[0]])),
        loss=_LOSS_NAMES[loss] + (" on the log scale" if data.design.log_target else ""),
        curve=[
            {public_name(name): point[name] for name in names} | {"loss": mean_loss}
            for point, mean_loss in zip(grid, mean_losses, strict=True)
        ],
    )
    return Tuning(estimator.using(**best), curve)


def _described_folds(data: Dataset, used: int) -> str:
    count = fold_count(data)
    described = data.subset.split.described(count)
    return described if used == count else f"{used} of {described}"


def _search_grid(estimator: Estimator, loss: str) -> tuple[list[Params], GridLosses]:
    """Score the method's grid, and extend it for as long as the best point lies on an edge."""
    grid = estimator.grid()
    losses = _grid_losses(estimator, grid, loss)
    for _ in range(_MOST_EXTENSIONS):
        further = _past_the_edges(estimator, grid, losses.loss_sum)
        if not further:
            break
        grid = grid + further
        losses = losses.followed_by(_grid_losses(estimator, further, loss))
    return grid, losses


def _past_the_edges(estimator: Estimator, grid: list[Params], losses: Array) -> list[Params]:
    """Return new points along each option whose best value is on an edge, with the loss still falling."""
    losses = np.nan_to_num(losses, nan=np.inf)
    best = grid[losses.argmin()]
    further = []
    for name in estimator.tunable(estimator.spec):
        # The loss along this option, with the others held at their best.
        loss_at = {
            point[name]: loss
            for point, loss in zip(grid, losses, strict=True)
            if point | {name: best[name]} == best
        }
        for direction in (1, -1):
            edge, *inside = sorted(loss_at, reverse=direction > 0)
            is_falling = not inside or loss_at[inside[0]] > (1 + _FLAT_SHARE) * loss_at[edge]
            if edge == best[name] and is_falling:
                further += [best | {name: value} for value in estimator.beyond(name, edge, direction)]
    return further


def fold_count(data: Dataset) -> int:
    return data.count if data.subset.split.single_rows else data.folds()[0]


def leaves_rows_out(data: Dataset) -> bool:
    """Whether a fold differs from the whole by one row and nothing else, as a closed form needs."""
    design = data.design
    is_relearned = design.has_splines or design.scaled or (design.impute and data.imputed)
    return data.subset.split.single_rows and not is_relearned


def _grid_losses(estimator: Estimator, grid: list[Params], loss: str) -> GridLosses:
    """Score a grid by refitting, unless each fold is one row and the method has a closed form for that."""
    left_out_path = estimator.left_out_path(grid) if leaves_rows_out(estimator.data) else None
    if left_out_path:
        return _losses_leaving_one_out(estimator, left_out_path, loss)
    return _losses_by_refitting(estimator, grid, loss)


def _losses_leaving_one_out(estimator: Estimator, path: Path, loss: str) -> GridLosses:
    quantile = estimator.spec.validation.judged_quantile

    def as_folds(rows: Batch) -> GridLosses:
        weights = rows.weigh(np.ones(len(rows)))
        losses = row_losses(loss, path(rows), rows.y, False, quantile)
        return GridLosses.of_folds(losses * weights, weights)

    return _total_over_rows(estimator.data, as_folds)


def _losses_by_refitting(estimator: Estimator, grid: list[Params], loss: str) -> GridLosses:
    quantile = estimator.spec.validation.judged_quantile
    count, folds = estimator.data.folds()
    used = estimator.tuning_folds(count)
    loss_sums = []
    weights = []
    with progress.task(f"Tuning {estimator.method.name}", used) as advance:
        for train, test in islice(folds, count - used, None):  # in time, the last are the most telling
            test = test.thinned(int(min(estimator.tuning_rows, test.count)))
            test = estimator.solution_type.batches_of(test)
            loss_sum, weight = _fold_loss(estimator.on(train).path(grid), test, loss, quantile)
            loss_sums.append(loss_sum)
            weights.append(weight)
            advance(1)
    return GridLosses.of_folds(np.array(loss_sums).T, np.array(weights))


def _fold_loss(path: Path, test: Dataset, loss: str, quantile: float | None) -> tuple[Array, float]:
    """Return the weighted sum of a fold's losses at each point of the grid, and the sum of the weights.

    A log target is judged on the log scale, where a few large values do not decide everything.
    """
    if isinstance(path, CoefficientPath) and loss == "squared":
        return test.summary.sse(path.values), test.summary.weight
    classifies = bool(test.classes)

    def sums(rows: Batch) -> tuple[Array, float]:
        weights = rows.weigh(np.ones(len(rows)))
        return row_losses(loss, path(rows), rows.y, classifies, quantile) @ weights, weights.sum()

    return _total_over_rows(test, sums)


def _total_over_rows[T](data: Dataset, measure: Callable[[Batch], T]) -> T:
    """Add up a measure over short runs of rows, so that the predictions of a whole grid fit in memory."""
    return data.reduce(lambda batch: total(measure(batch[run]) for run in slices(len(batch), _ROWS_AT_ONCE)))
