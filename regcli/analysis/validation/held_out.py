"""Held-out error: from summaries or in closed form where that is exact, and otherwise by refitting."""

import math
from dataclasses import replace

import numpy as np

from regcli.analysis.validation.tuning import leaves_rows_out, tune
from regcli.core import progress
from regcli.core.errors import DataError
from regcli.core.options.registry import Trait, is_iterative
from regcli.core.options.spec import Spec
from regcli.design.design import Design
from regcli.design.training.dataset import Dataset
from regcli.models.estimator import Estimator, Path
from regcli.models.figures import Metrics
from regcli.models.least_squares.exact import TooFewRowsError, least_squares
from regcli.models.linear.coefficients import Coefficients
from regcli.models.solution import Solution
from regcli.numerics.arrays import Array, Batch
from regcli.numerics.matrix import with_ones
from regcli.numerics.metrics import (
    AUC_ROWS,
    CLASS_METRICS,
    NUMBER_METRICS,
    Errors,
    fold_areas,
    standard_error,
)
from regcli.numerics.parallel import total
from regcli.tables.block import Block

_ROUNDED_RANGE = 1e-9
"""An error under this share of the target's range is rounding."""
_SWAMPED = 1e-7
"""An error from a summary that is under this share of the variance may be mostly rounding."""
_LEAST_SPARE_LEVERAGE = 1e-6
"""A row whose leverage is this near 1 is refitted, since its closed form divides by almost nothing."""


def metric_of(estimator: Estimator) -> str:
    return estimator.spec.validation.metric or ("log_loss" if estimator.data.classes else "rmse")


def negligible(data: Dataset, metric: str) -> float:
    """Return the difference in a metric that rounding alone could make, between two exact fits."""
    size = _ROUNDED_RANGE * (data.design.target.high - data.design.target.low)
    return {"rmse": size, "mae": size, "pinball": size, "mse": size**2}.get(metric, 0.0)


def tested_on(test: Dataset, estimator: Estimator, detail: bool = True) -> Errors:
    """Measure on `test` the errors of the whole procedure: any choice of terms, the tuning and the fit."""
    tuned = tune(estimator.prepared()).estimator
    return errors_on(replace(test, design=tuned.data.design), tuned.solve(), estimator.spec, detail)


def _errors(predictions: Array, rows: Batch, data: Dataset, spec: Spec) -> Errors:
    if data.design.log_target:
        predictions = np.exp(predictions)
        rows = replace(rows, y=np.exp(rows.y))
    keep_scores = data.training.whole.count * max(data.classes - 1, 1) <= AUC_ROWS
    return Errors.of(predictions, rows, keep_scores, spec.validation.judged_quantile)


def errors_on(data: Dataset, solution: Solution, spec: Spec, detail: bool = True) -> Errors:
    """Measure a solution's errors, in the target's own units.

    Without `detail`, figures that need the rows may be left out.
    """
    is_transformed = data.design.log_target or data.design.offsets
    needs_rows = is_transformed or spec.validation.metric_needs_rows or (detail and data.is_cheap)
    if not needs_rows and isinstance(solution, Coefficients) and solution.is_line:
        errors = Errors.from_summary(data.summary, float(data.summary.sse(solution.values)[0]))
        if errors.mean_loss("squared") > _SWAMPED * errors.variance:
            return errors
    return solution.batches_of(data).reduce(lambda rows: _errors(solution.predict(rows), rows, data, spec))


def cross_validate(estimator: Estimator) -> list[Errors]:
    """Return the held-out errors of each fold; or pooled as one, when each fold is a single row."""
    data = estimator.data
    if _is_projection(estimator):
        return [_leave_one_out(estimator)]
    path = _left_out_path(estimator)
    if path:
        return [data.reduce(lambda rows: _errors(path(rows)[0], rows, data, estimator.spec))]
    count, folds = data.folds()
    errors = []
    with progress.task(f"Validating {estimator.method.name}", count) as advance:
        for train, test in folds:
            try:
                errors.append(tested_on(test, estimator.on(train)))
            except TooFewRowsError as error:
                raise TooFewRowsError(f"In one fold, {error}") from None
            advance(1)
    if data.subset.split.single_rows:
        # Each row has a model of its own, which leans away from that row's class, so they cannot be ranked.
        return [replace(total(errors), scored=[])]
    return errors


def has_closed_form(estimator: Estimator) -> bool:
    return _is_projection(estimator) or _left_out_path(estimator) is not None


def _is_projection(estimator: Estimator) -> bool:
    """Whether the leverages of one fit give every leave-one-out error."""
    data = estimator.data
    is_projection = estimator.method.has(Trait.PROJECTION) and not is_iterative(estimator.spec)
    return leaves_rows_out(data) and is_projection and data.count > data.width + 1


def _left_out_path(estimator: Estimator) -> Path | None:
    if not leaves_rows_out(estimator.data) or estimator.tunable(estimator.spec):
        return None
    return estimator.left_out_path([{"lambda_": estimator.parameters.lambda_}])


def _leave_one_out(estimator: Estimator) -> Errors:
    """A row's held-out residual is its residual over 1 − leverage."""
    data = estimator.data
    fit = least_squares(data, "qr")
    line = Coefficients.of_line(fit.values)

    def by_leverage(block: Block) -> tuple[Errors | None, list[int]]:
        """Return the errors of the rows that the formula serves, and the numbers of the other rows."""
        rows = data.design.batch(block)
        leverage = rows.weigh(np.square(with_ones(rows.x) @ fit.inverse).sum(axis=1))
        is_served = 1 - leverage > _LEAST_SPARE_LEVERAGE
        residuals = rows.y - line.predict(rows)
        predictions = rows.y - residuals / (1 - leverage)
        errors = None
        if is_served.any():
            errors = _errors(predictions[is_served], rows[is_served], data, estimator.spec)
        return errors, block.index[~is_served].tolist()

    def by_refitting(row: int) -> Errors:  # such as the only row of a level
        train = data.subset.where(lambda: np.arange(data.count) != row, data.count - 1)
        test = data.subset.where(lambda: np.arange(data.count) == row, 1)
        training, held_out = data.fold(train, test)
        return tested_on(held_out, estimator.on(training))

    errors, lone_rows = data.subset.rows.reduce(by_leverage, data.width)
    refitted = [by_refitting(row) for row in progress.track(lone_rows, "Refitting")]
    return total(refitted if errors is None else [errors, *refitted])


def without_rounding(metrics: Metrics, design: Design) -> Metrics:
    """Set the errors of an exact fit to 0. They must be in the target's own units."""
    is_exact = replace(design, log_target=False).is_rounding(metrics.get("rmse", math.inf))
    if not is_exact:
        return metrics
    return {name: 0.0 if name != "r2" and value > 0 else value for name, value in metrics.items()}


def scores_of(folds: list[Errors], metric: str) -> tuple[Metrics, float]:
    """Return the held-out metrics, and the standard error of the one that judges."""
    pooled = replace(total(folds), scored=[]).metrics()
    metrics = {name: value for name, value in pooled.items() if name in (*NUMBER_METRICS, *CLASS_METRICS)}
    if "auc" in metrics:
        areas = fold_areas(folds)
        if metric == "auc" and not areas:
            raise DataError(
                "No fold has an AUC, which needs two classes in a fold and at most 4 million scores. "
                "Use another --metric."
            )
        metrics["auc"] = float(np.mean(areas)) if areas else math.nan
    return metrics, standard_error(folds, metric)


def reported_scores(folds: list[Errors], metric: str, design: Design) -> tuple[Metrics, float]:
    """Return `scores_of` the folds, with 0 for whatever is only the rounding of an exact fit."""
    metrics, std_error = scores_of(folds, metric)
    figures = without_rounding(metrics | {"std_error": std_error}, design)
    return {name: figures[name] for name in metrics}, figures["std_error"]
