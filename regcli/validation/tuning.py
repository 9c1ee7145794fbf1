"""Choosing the options that were left to `auto`, from training rows alone."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np

from regcli.compute.arrays import Array, Batch, slices
from regcli.compute.parallel import total
from regcli.core import progress
from regcli.core.report import Json
from regcli.data.dataset import Dataset
from regcli.data.subset import Split
from regcli.estimation.estimator import Estimator, Params, Path, estimator_for
from regcli.linear.coefficients import CoefficientPath
from regcli.options.registry import method_of
from regcli.options.request import objection
from regcli.options.spec import Spec
from regcli.stats.metrics import LOSS_BEHIND, choose, row_losses

_PARAMS = "lambda_ penalty l1_ratio degree quantile tau neighbors distance aggregate kernel gamma coef0"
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


@dataclass(frozen=True)
class Tuning:
    data: Dataset
    """With the chosen values in its Spec."""
    names: list[str]
    grid: list[Params]
    losses: Array
    loss_name: str = ""
    how: str = ""

    def to_json(self) -> Json | None:
        if not self.names:
            return None
        curve = [
            {name.rstrip("_"): point[name] for name in self.names} | {"loss": loss}
            for point, loss in zip(self.grid, self.losses.tolist(), strict=True)
        ]
        return {
            "tuned": [name.rstrip("_") for name in self.names],
            "by": self.how,
            "loss": self.loss_name,
            "curve": curve,
        }


def params_of(spec: Spec) -> Params:
    """The options that define the model."""
    values = {name: getattr(spec, name) for name in _PARAMS.split() if objection(spec, name) is None}
    if "degree" in values:
        values["degree"] = spec.degree or (3 if method_of(spec).local else 1)
    return {name.rstrip("_"): value for name, value in values.items() if value is not None}


def flexibility(options: Mapping[str, Any]) -> tuple[float, ...]:
    """A key that sorts values of the tunable options from the simplest model up."""
    smoothing = (-(options.get(name) or 0) for name in ("lambda_", "tau", "neighbors"))
    return options.get("gamma") or 0, *smoothing


def describe_split(split: Split, folds: int) -> str:
    order = f" of {split.order[0]}" if split.order else ""
    within = f", keeping each {split.group[0]} whole" if split.group else ""
    within = ", keeping copies of a row together" if split.copies else within
    unit = split.group[0] if split.group else "row and its copies" if split.copies else "row"
    return {
        "kfold": f"{folds} shuffled folds{within}",
        "column": f"the {folds} folds in {unit}",
        "loo": f"leaving out one {unit} at a time",
        "time": f"{folds} expanding windows in the order{order or ' of the rows'}",
        "holdout": (
            f"holding out {'the last' if split.ordered else 'a random'} {split.share:.0%}{order}{within}"
        ),
    }[split.kind]


def tune(data: Dataset) -> Tuning:
    estimator = estimator_for(data)
    names = estimator.tunable(data.spec)
    if not names:
        return Tuning(data, [], [], np.empty(0))
    loss = LOSS_BEHIND[data.spec.metric or ("log_loss" if data.classes else "mse")]
    grid = estimator.grid()
    sums, weights = _fold_losses(estimator, grid, loss)
    for _ in range(_MOST_EXTENSIONS):
        further = _past_the_edges(estimator, grid, sums.sum(axis=0))
        if not further:
            break
        grid, sums = grid + further, np.hstack([sums, _fold_losses(estimator, further, loss)[0]])
    order = sorted(range(len(grid)), key=lambda position: flexibility(grid[position]))
    grid, sums, used = [grid[position] for position in order], sums[:, order], len(sums)
    losses = sums.sum(axis=0) / weights.sum()
    errors = (sums / weights).std(axis=0, ddof=1) / np.sqrt(used) if used > 1 else 0 * losses
    best = grid[choose(losses.tolist(), errors.tolist(), data.spec.rule)]
    count = data.folds()[0]
    how = describe_split(data.subset.split, count)
    return Tuning(
        data.using(replace(data.spec, **best)),
        names,
        grid,
        losses,
        _LOSS_NAMES[loss] + (" on the log scale" if data.design.log_target else ""),
        how if used == count else f"{used} of {how}",
    )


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


def _fold_losses(estimator: Estimator, grid: list[Params], loss: str) -> tuple[Array, Array]:
    """The weighted sums of held-out losses (folds × points), and of the weights (folds × 1)."""
    count, folds = estimator.data.folds()
    used, rows = estimator.tuning_folds(count), []
    with progress.task(f"Tuning {estimator.spec.method}", used) as advance:
        for train, test in islice(folds, count - used, None):  # in time, the last are the most telling
            test = test.thinned(int(min(estimator.tuning_rows, test.count)))
            rows.append(_held_out_losses(estimator_for(train).path(grid), test, loss))
            advance(1)
    return np.array(rows)[:, :-1], np.array(rows)[:, -1:]


def _held_out_losses(path: Path, test: Dataset, loss: str) -> Array:
    """The weighted sum of losses at each point of the grid, then the sum of the weights.

    A log target is judged on the log scale, where a few large values do not decide everything.
    """
    if isinstance(path, CoefficientPath) and loss == "squared":
        return np.append(test.summary.sse(path.values), test.summary.weight)
    classes, quantile = bool(test.classes), test.spec.judged_quantile

    def sums(batch: Batch) -> Array:
        weights = batch.weigh(np.ones(len(batch)))
        return np.append(row_losses(loss, path(batch.x), batch.y, classes, quantile) @ weights, weights.sum())

    return test.reduce(lambda batch: total(sums(batch[rows]) for rows in slices(len(batch), 4096)))
