"""Held-out error: from summaries or in closed form where that is exact, and otherwise by refitting."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import numpy as np

from regcli.compute.arrays import Array, Batch, with_ones
from regcli.compute.parallel import total
from regcli.core import progress
from regcli.core.registry import is_iterative, method_of, penalty_of
from regcli.core.report import Json, Notice
from regcli.data.dataset import Dataset
from regcli.files.block import Block
from regcli.methods.base import Solution, estimator_for
from regcli.methods.coefficients import Coefficients
from regcli.methods.least_squares import least_squares
from regcli.methods.separation import SeparationError
from regcli.stats.metrics import AUC_ROWS, HIGHER_IS_BETTER, Errors, standard_error
from regcli.workflows.tuning import tune

T = TypeVar("T")

_ENOUGH_RESIDUALS = 2000


def metric_of(data: Dataset) -> str:
    return data.spec.metric or ("log_loss" if data.classes else "rmse")


def as_loss(value: float, metric: str) -> float:
    return -value if metric in HIGHER_IS_BETTER else value


def negligible(data: Dataset, metric: str) -> float:
    """A difference in a metric that rounding alone could make, between fits that are both exact."""
    size = 1e-9 * (data.design.target.high - data.design.target.low)
    return {"rmse": size, "mae": size, "mse": size**2}.get(metric, 0.0)


def fitted(data: Dataset) -> Solution:
    """The whole procedure, tuning included."""
    return estimator_for(tune(data).data).solve()


def _errors(predictions: Array, batch: Batch, logged: bool, scores: bool = True) -> Errors:
    if logged:
        predictions, batch = np.exp(predictions), replace(batch, y=np.exp(batch.y))
    return Errors.of(predictions, batch, scores)


def errors_on(data: Dataset, solution: Solution, detail: bool = True) -> Errors:
    """In the target's own units. Without `detail`, figures that need the rows may be left out."""
    logged = data.design.log_target
    linear = isinstance(solution, Coefficients) and solution.family == "gaussian"
    if linear and not logged and data.spec.metric != "mae" and not (detail and data.is_cheap):
        assert isinstance(solution, Coefficients)
        errors = Errors.from_summary(data.summary, solution.values)
        if errors.mean_loss("squared") > 1e-7 * errors.variance:  # else rounding could swamp it
            return errors
    scores = data.training.whole.count * max(data.classes - 1, 1) <= AUC_ROWS
    return data.reduce(lambda batch: _errors(solution.predict(batch.x), batch, logged, scores))


def cross_validate(data: Dataset) -> list[Errors]:
    """For each fold; or pooled as one, when each fold is a single row."""
    single_rows, spec = data.subset.split.single_rows, data.spec
    if single_rows and has_closed_form(data):
        return [_leave_one_out(data)]
    count, folds = data.folds()
    errors = []
    with progress.task(f"Validating {spec.method}", count) as advance:
        for train, test in folds:
            errors.append(errors_on(test, fitted(train)))
            advance(1)
    return [total(errors)] if single_rows else errors


def has_closed_form(data: Dataset) -> bool:
    spec = data.spec
    plain = method_of(spec).family == "gaussian" and not penalty_of(spec) and not is_iterative(spec)
    return plain and not (data.design.impute and data.imputed) and data.count > data.width + 1


def _leave_one_out(data: Dataset) -> Errors:
    """A row's held-out residual is its residual over 1 − leverage."""
    fit, design = least_squares(data, "qr"), data.design

    def score(block: Block) -> tuple[Errors | None, list[int]]:
        batch = design.batch(block)
        x = with_ones(batch.x)
        spare = 1 - batch.weigh(np.square(x @ fit.inverse).sum(axis=1))
        usual = spare > 1e-6
        predictions = batch.y - (batch.y - x @ fit.values) / spare
        errors = _errors(predictions[usual], batch[usual], design.log_target) if usual.any() else None
        return errors, block.index[~usual].tolist()

    def refitted(row: int) -> Errors:  # such as the only row of a level
        train = data.subset.where(lambda: np.arange(data.count) != row, data.count - 1, None)
        test = data.subset.where(lambda: np.arange(data.count) == row, 1, None)
        training, held_out = data.fold(train, test)
        return errors_on(held_out, fitted(training))

    errors, lone = data.subset.rows.reduce(score, data.width)
    return total(filter(None, [errors, *map(refitted, progress.track(lone, "Refitting"))]))


def scores_of(folds: list[Errors], metric: str) -> Json:
    metrics = total(folds).metrics()
    metrics.pop("sse", None)
    return metrics | {"std_error": standard_error(folds, metric)}


def despite_separation(
    data: Dataset, work: Callable[[Dataset], T], folds: bool = False
) -> tuple[T, list[Notice]]:
    """Where there is no finite optimum, do the work with a tuned ridge penalty instead."""
    try:
        return work(data), []
    except SeparationError as error:
        if data.spec.penalty:
            raise
        spec = replace(data.spec, penalty="ridge", lambda_=None)
        cause = str(error).rpartition(" Add --penalty")[0]
        cause = f"In at least one fold, {cause[0].lower()}{cause[1:]}" if folds else cause
        notice = Notice("separation", f"{cause} Used {spec.method} with --penalty ridge, tuned, instead.")
        return work(data.using(spec)), [notice]


def held_out_residuals(data: Dataset) -> Array:
    """Their sizes, sorted, for conformal intervals. On many rows, a sample is enough."""
    data = data.refolded() if data.subset.split.kind == "loo" and data.count >= 20 else data
    summarised = estimator_for(data).works_from_summary(data.spec)
    sizes: list[Array] = []
    for train, test in data.folds()[1]:
        if summarised and not len(test.sample()):
            continue
        solution = estimator_for(train).solve()
        batch = test.design.batch(test.sample()) if summarised else test.thinned(_ENOUGH_RESIDUALS).arrays()
        predictions = solution.predict(batch.x)
        sizes.append(np.sqrt(batch.weigh((batch.y - predictions) ** 2)) / solution.error_scale(predictions))
        if sum(map(len, sizes)) >= _ENOUGH_RESIDUALS and not data.subset.split.ordered:
            break
    residuals = np.concatenate(sizes)
    return np.sort(np.nan_to_num(residuals[:: 1 + len(residuals) // (2 * _ENOUGH_RESIDUALS + 1)], nan=1e300))


def fold_count(data: Dataset) -> int:
    return data.count if data.subset.split.single_rows else data.folds()[0]
