"""Choosing the options that were left to `auto`, from training rows alone."""

from dataclasses import dataclass, replace

import numpy as np

from regcli.compute.arrays import Array, Batch, slices
from regcli.compute.parallel import total
from regcli.core import progress
from regcli.core.registry import method_of
from regcli.core.report import Json
from regcli.core.request import objection
from regcli.core.spec import Spec
from regcli.data.dataset import Dataset
from regcli.data.subset import Split
from regcli.methods.base import Params, Path, estimator_for
from regcli.methods.coefficients import CoefficientPath
from regcli.stats.metrics import LOSS_BEHIND, choose, row_losses

_PARAMS = "lambda_ penalty l1_ratio degree quantile tau neighbors distance aggregate kernel gamma coef0"
_LOSS_NAMES = {"squared": "mse", "absolute": "mae", "log": "log loss", "wrong": "error rate"}


@dataclass(frozen=True)
class Tuning:
    data: Dataset
    """With the chosen values in its Spec."""
    names: list[str]
    grid: list[Params]
    losses: Array
    loss_name: str = ""
    folds: int = 0

    def to_json(self) -> Json | None:
        if not self.names:
            return None
        curve = [
            {name.rstrip("_"): point[name] for name in self.names} | {"loss": loss}
            for point, loss in zip(self.grid, self.losses.tolist(), strict=True)
        ]
        split = describe_split(self.data.subset.split, self.folds)
        return {
            "tuned": [name.rstrip("_") for name in self.names],
            "by": split,
            "loss": self.loss_name,
            "curve": curve,
        }


def params_of(spec: Spec) -> Params:
    """The options that define the model."""
    values = {name: getattr(spec, name) for name in _PARAMS.split() if objection(spec, name) is None}
    if "degree" in values:
        values["degree"] = spec.degree or (3 if method_of(spec).local else 1)
    return {name.rstrip("_"): value for name, value in values.items() if value is not None}


def describe_split(split: Split, folds: int) -> str:
    order = f" of {split.order[0]}" if split.order else ""
    within = f", keeping each {split.group[0]} whole" if split.group else ""
    return {
        "kfold": f"{folds} shuffled folds{within}",
        "column": f"the {folds} folds in {split.group[0] if split.group else ''}",
        "loo": f"leaving out one {split.group[0] if split.group else 'row'} at a time",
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
    count, folds = data.folds()
    grid, loss = estimator.grid(), _loss_to_tune(data)
    sums = []
    with progress.task(f"Tuning {data.spec.method}", count) as advance:
        for train, test in folds:
            test = test.thinned(int(min(estimator.tuning_rows, test.count)))
            sums.append(_held_out_losses(estimator_for(train).path(grid), test, loss))
            advance(1)
    totals, weights = np.array(sums)[:, :-1], np.array(sums)[:, -1:]
    losses = totals.sum(axis=0) / weights.sum()
    errors = (totals / weights).std(axis=0, ddof=1) / np.sqrt(count) if count > 1 else 0 * losses
    best = grid[choose(losses.tolist(), errors.tolist(), data.spec.rule)]
    name = "Brier score" if data.classes and loss == "squared" else _LOSS_NAMES[loss]
    return Tuning(data.using(replace(data.spec, **best)), names, grid, losses, name, count)


def _loss_to_tune(data: Dataset) -> str:
    if data.spec.metric:
        return LOSS_BEHIND[data.spec.metric]
    # Votes give some classes no probability at all, which log loss cannot weigh.
    return "log" if data.classes and not method_of(data.spec).local else "squared"


def _held_out_losses(path: Path, test: Dataset, loss: str) -> Array:
    """The weighted sum of losses at each point of the grid, then the sum of the weights."""
    logged, classes = test.design.log_target, bool(test.classes)
    if isinstance(path, CoefficientPath) and loss == "squared" and not logged:
        return np.append(test.summary.sse(path.values), test.summary.weight)

    def sums(batch: Batch) -> Array:
        predictions, y = (np.exp(path(batch.x)), np.exp(batch.y)) if logged else (path(batch.x), batch.y)
        weights = batch.weigh(np.ones(len(y)))
        return np.append(row_losses(loss, predictions, y, classes) @ weights, weights.sum())

    return test.reduce(lambda batch: total(sums(batch[rows]) for rows in slices(len(batch), 4096)))
