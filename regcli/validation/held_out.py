"""Held-out error: from summaries or in closed form where that is exact, and otherwise by refitting."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

import numpy as np

from regcli.compute.arrays import Array, Batch, with_ones
from regcli.compute.parallel import total
from regcli.core import progress
from regcli.core.errors import DataError
from regcli.core.report import Json, Notice
from regcli.data.dataset import Dataset
from regcli.estimation.estimator import Solution, estimator_for
from regcli.linear.coefficients import Coefficients
from regcli.linear.least_squares import TooFewRowsError, least_squares
from regcli.linear.separation import SeparationError
from regcli.options.registry import is_iterative, method_of, penalty_of
from regcli.reading.block import Block
from regcli.stats.metrics import AUC_ROWS, HIGHER_IS_BETTER, Errors, fold_areas, standard_error
from regcli.validation.tuning import tune

T = TypeVar("T")

_ENOUGH_RESIDUALS = 2000


def metric_of(data: Dataset) -> str:
    return data.spec.metric or ("log_loss" if data.classes else "rmse")


def as_loss(value: float, metric: str) -> float:
    return -value if metric in HIGHER_IS_BETTER else value


def negligible(data: Dataset, metric: str) -> float:
    """A difference in a metric that rounding alone could make, between fits that are both exact."""
    size = 1e-9 * (data.design.target.high - data.design.target.low)
    return {"rmse": size, "mae": size, "pinball": size, "mse": size**2}.get(metric, 0.0)


def fitted(data: Dataset) -> Solution:
    """The whole procedure, tuning included."""
    return estimator_for(tune(data).data).solve()


def _errors(predictions: Array, batch: Batch, data: Dataset, scores: bool = True) -> Errors:
    if data.design.log_target:
        predictions, batch = np.exp(predictions), replace(batch, y=np.exp(batch.y))
    return Errors.of(predictions, batch, scores, data.spec.judged_quantile)


def errors_on(data: Dataset, solution: Solution, detail: bool = True) -> Errors:
    """In the target's own units. Without `detail`, figures that need the rows may be left out."""
    spec = data.spec
    linear = isinstance(solution, Coefficients) and solution.family == "gaussian"
    needs_rows = data.design.log_target or spec.metric == "mae" or spec.judged_quantile
    if linear and not needs_rows and not (detail and data.is_cheap):
        assert isinstance(solution, Coefficients)
        errors = Errors.from_summary(data.summary, solution.values)
        if errors.mean_loss("squared") > 1e-7 * errors.variance:  # else rounding could swamp it
            return errors
    scores = data.training.whole.count * max(data.classes - 1, 1) <= AUC_ROWS
    return data.reduce(lambda batch: _errors(solution.predict(batch.x), batch, data, scores))


def cross_validate(data: Dataset) -> list[Errors]:
    """For each fold; or pooled as one, when each fold is a single row."""
    single_rows, spec = data.subset.split.single_rows, data.spec
    if single_rows and has_closed_form(data):
        return [_leave_one_out(data)]
    count, folds = data.folds()
    errors = []
    with progress.task(f"Validating {spec.method}", count) as advance:
        for train, test in folds:
            try:
                errors.append(errors_on(test, fitted(train)))
            except TooFewRowsError as error:
                raise TooFewRowsError(f"In one fold, {error}") from None
            advance(1)
    # Each row has a model of its own, which leans away from that row's class, so they cannot be ranked.
    return [replace(total(errors), scored=[])] if single_rows else errors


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
        errors = _errors(predictions[usual], batch[usual], data) if usual.any() else None
        return errors, block.index[~usual].tolist()

    def refitted(row: int) -> Errors:  # such as the only row of a level
        train = data.subset.where(lambda: np.arange(data.count) != row, data.count - 1, None)
        test = data.subset.where(lambda: np.arange(data.count) == row, 1, None)
        training, held_out = data.fold(train, test)
        return errors_on(held_out, fitted(training))

    errors, lone = data.subset.rows.reduce(score, data.width)
    return total(filter(None, [errors, *map(refitted, progress.track(lone, "Refitting"))]))


def scores_of(folds: list[Errors], metric: str) -> Json:
    metrics = replace(total(folds), scored=[]).metrics()
    metrics.pop("sse", None)
    if "auc" in metrics:
        areas = fold_areas(folds)
        if metric == "auc" and not areas:
            raise DataError(
                "No fold has an AUC, which needs two classes in a fold and at most 4 million scores. "
                "Use another --metric."
            )
        metrics["auc"] = float(np.mean(areas)) if areas else np.nan
    return metrics | {"std_error": standard_error(folds, metric)}


def despite_separation(
    data: Dataset, work: Callable[[Dataset], T], folds: bool = False
) -> tuple[T, list[Notice]]:
    """Where there is no finite optimum, do the work with Firth's penalty or, failing that, a tuned ridge."""
    try:
        return work(data), []
    except SeparationError as error:
        if data.spec.penalty:
            raise
        cause, firth_serves = error.cause, "firth" in error.penalties and data.spec.solver == "auto"
    cause = f"In at least one fold, {cause[0].lower()}{cause[1:]}" if folds else cause
    if firth_serves:
        with suppress(SeparationError):
            notice = Notice(
                "separation", f"{cause} Used Firth's correction (--penalty firth), which keeps them finite."
            )
            return work(data.using(replace(data.spec, penalty="firth"))), [notice]
    notice = Notice("separation", f"{cause} Used {data.spec.method} with --penalty ridge, tuned, instead.")
    return work(data.using(replace(data.spec, penalty="ridge", lambda_=None))), [notice]


def held_out_residuals(data: Dataset, search: Callable[[Dataset], Dataset] | None = None) -> Array | None:
    """Their sizes, sorted, for conformal intervals. On many rows, a sample is enough.

    `search` chooses the features from a fold's training rows.
    """
    data = data.refolded() if data.subset.split.kind == "loo" and data.count >= 20 else data
    summarised = estimator_for(data).works_from_summary(data.spec)
    sizes: list[Array] = []
    repeats: list[Array] = []
    for train, test in data.folds()[1]:
        if summarised and not len(test.sample()):
            continue
        try:
            train = search(train) if search else train
            solution = estimator_for(train).solve()
        except DataError:  # such as an early window with too few rows
            continue
        test = replace(test, design=train.design)
        batch = test.design.batch(test.sample()) if summarised else test.thinned(_ENOUGH_RESIDUALS).arrays()
        predictions = solution.predict(batch.x)
        sizes.append(
            np.sqrt(batch.once().weigh((batch.y - predictions) ** 2)) / solution.error_scale(predictions)
        )
        repeats.append(batch.repeat(np.ones(len(batch))))
        if sum(map(len, sizes)) >= _ENOUGH_RESIDUALS and not data.subset.split.ordered:
            break
    if not sizes:
        return None
    residuals, counts = np.nan_to_num(np.concatenate(sizes), nan=1e300, posinf=1e300), np.concatenate(repeats)
    order = np.argsort(residuals)
    places = np.linspace(0, counts.sum() - 1, int(min(counts.sum(), 2 * _ENOUGH_RESIDUALS))).round()
    return np.asarray(residuals[order[np.searchsorted(counts[order].cumsum(), places, "right")]])


def fold_count(data: Dataset) -> int:
    return data.count if data.subset.split.single_rows else data.folds()[0]
