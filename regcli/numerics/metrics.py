"""Errors of predictions, in a form that adds up over batches and folds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from regcli.numerics.arrays import Array, Batch, or_one
from regcli.numerics.parallel import combine, total
from regcli.numerics.summary import Summary

NUMBER_METRICS = ("rmse", "mse", "mae", "r2", "pinball")
CLASS_METRICS = ("log_loss", "accuracy", "auc")
HIGHER_IS_BETTER = ("r2", "accuracy", "auc")
LOSS_BEHIND = {
    "rmse": "squared",
    "mse": "squared",
    "r2": "squared",
    "mae": "absolute",
    "pinball": "pinball",
    "log_loss": "log",
    "auc": "log",
    "accuracy": "wrong",
}
AUC_ROWS = 4_000_000
"""The AUC needs every row's score at once, so past this it is null."""
_WORST_ROWS_KEPT = 5
_TIED_PROBABILITY = 1e-12
"""Probabilities this close differ only by the order of a sum."""
_TIED_LOSS = 1e-10
"""Losses within this share of each other differ only by rounding."""


def as_loss(value: float, metric: str) -> float:
    return -value if metric in HIGHER_IS_BETTER else value


def row_losses(loss: str, predictions: Array, y: Array, classes: bool, quantile: float | None) -> Array:
    """Compute each row's loss. Rows are the last axis of `predictions`, and classes the one before."""
    if classes:
        return _class_losses(loss, predictions, y)
    residuals = y - predictions
    if loss == "pinball":
        assert quantile is not None
        return np.asarray(residuals * np.where(residuals < 0, quantile - 1, quantile))
    return np.asarray(residuals**2 if loss == "squared" else np.abs(residuals))


def _class_losses(loss: str, probabilities: Array, y: Array) -> Array:
    if loss == "wrong":
        return np.where(likeliest(probabilities) == y, 0.0, 1.0)
    of_actual_class = probabilities[..., y.astype(np.intp), np.arange(len(y))]
    return np.asarray(-np.log(np.maximum(of_actual_class, np.finfo(float).eps)))


def likeliest(probabilities: Array, threshold: float | None = None) -> Array:
    """Find the first class that leads, ignoring differences that come from the order of a sum.

    With a `threshold`, it is the second of two classes wherever its probability reaches that.
    """
    if threshold is not None:
        return np.asarray(probabilities[..., 1, :] >= threshold - _TIED_PROBABILITY, dtype=np.intp)
    best = probabilities.max(axis=-2, keepdims=True)
    return np.asarray((probabilities >= best - _TIED_PROBABILITY).argmax(axis=-2))


class LossSums(NamedTuple):
    """The weighted sums of a loss and of its square."""

    total: float
    squares: float
    """NaN if the rows were not seen."""

    @staticmethod
    def of(losses: Array, weights: Array) -> LossSums:
        return LossSums(losses @ weights, losses**2 @ weights)

    def plus(self, other: LossSums) -> LossSums:
        return LossSums(self.total + other.total, self.squares + other.squares)


class WorstRow(NamedTuple):
    squared_error: float
    line: int


class ScoredRows(NamedTuple):
    """What the AUC needs of some rows."""

    scores: Array
    """The probability of each class or, of two, only the second's, as (classes, rows)."""
    labels: Batch


@dataclass(frozen=True)
class Errors:
    """How far some rows' predictions are from their targets."""

    count: int
    weight: float
    sums: dict[str, LossSums]
    """The sums of each loss, by its name."""
    moments: Summary | None = None
    """The summary of a numeric target, which comes after the predictions if the rows were seen."""
    confusion: Array | None = None
    """The weight of the rows, by actual and predicted class."""
    scored: list[ScoredRows] = field(default_factory=list)
    worst: list[WorstRow] = field(default_factory=list)

    @staticmethod
    def of(
        predictions: Array,
        batch: Batch,
        keep_scores: bool = True,
        quantile: float | None = None,
        threshold: float | None = None,
    ) -> Errors:
        """Measure predictions of numbers, as (rows,), or of classes, as (classes, rows).

        With a `quantile`, the pinball loss is measured too.
        """
        if predictions.ndim == 2:
            return _class_errors(predictions, batch, keep_scores, threshold)
        return _number_errors(predictions, batch, quantile)

    @staticmethod
    def from_summary(summary: Summary, sse: float) -> Errors:
        sums = {"squared": LossSums(np.float64(sse), math.nan)}
        return Errors(summary.count, summary.weight, sums, summary.select(summary.keys[-1:]))

    def __add__(self, other: Errors) -> Errors:
        in_both = {loss: self.sums[loss].plus(other.sums[loss]) for loss in self.sums.keys() & other.sums}
        return Errors(
            count=self.count + other.count,
            weight=self.weight + other.weight,
            sums=self.sums | other.sums | in_both,
            moments=combine(self.moments, other.moments),
            confusion=combine(self.confusion, other.confusion),
            scored=self.scored + other.scored,
            worst=sorted(self.worst + other.worst, reverse=True)[:_WORST_ROWS_KEPT],
        )

    def mean_loss(self, loss: str) -> float:
        return float(self.sums[loss].total / self.weight) if loss in self.sums else math.nan

    @property
    def variance(self) -> float:
        """The variance of a numeric target."""
        return float(self.moments.squares[-1] / self.weight) if self.moments else math.nan

    def metrics(self) -> dict[str, float]:
        if self.confusion is not None:
            return {
                "accuracy": 1 - self.mean_loss("wrong"),
                "log_loss": self.mean_loss("log"),
                "auc": self._auc(),
                **_detection_metrics(self.confusion),
            }
        mse = self.mean_loss("squared")
        metrics = {
            "sse": float(self.sums["squared"].total),
            "mse": mse,
            "rmse": math.sqrt(mse),
            "mae": self.mean_loss("absolute"),
            "r2": 1 - mse / self.variance if self.variance else math.nan,
        }
        if "pinball" in self.sums:
            metrics["pinball"] = self.mean_loss("pinball")
        return metrics

    def _auc(self) -> float:
        """Compute the AUC or, for more than two classes, its mean over each class against the rest."""
        if not self.scored:
            return math.nan
        scores = np.hstack([part.scores for part in self.scored])
        labels = Batch.join([part.labels for part in self.scored])
        first_class = 1 if len(scores) == 1 else 0
        areas = [
            _area_under_curve(class_scores, labels.y == label, labels.weights)
            for label, class_scores in enumerate(scores, start=first_class)
        ]
        defined = [area for area in areas if not math.isnan(area)]
        return sum(defined) / len(defined) if defined else math.nan


def _number_errors(predictions: Array, batch: Batch, quantile: float | None) -> Errors:
    weights = batch.weigh(np.ones(len(batch)))
    names = ("squared", "absolute", "pinball") if quantile else ("squared", "absolute")
    losses = {name: row_losses(name, predictions, batch.y, False, quantile) for name in names}
    return Errors(
        count=batch.observations,
        weight=float(weights.sum()),
        sums={name: LossSums.of(loss, weights) for name, loss in losses.items()},
        moments=Summary.of(("prediction", "y"), np.array([predictions, batch.y]), batch.weights),
        worst=_worst_rows(batch.once().weigh(losses["squared"]), batch.lines),
    )


def _worst_rows(squared_errors: Array, lines: Array) -> list[WorstRow]:
    if len(lines) > _WORST_ROWS_KEPT:
        rows = np.argpartition(-squared_errors, _WORST_ROWS_KEPT)[:_WORST_ROWS_KEPT]
    else:
        rows = np.arange(len(lines))
    return [WorstRow(float(squared_errors[row]), int(lines[row])) for row in rows]


def _class_errors(probabilities: Array, batch: Batch, keep_scores: bool, threshold: float | None) -> Errors:
    classes = len(probabilities)
    weights = batch.weigh(np.ones(len(batch)))
    predicted = likeliest(probabilities, threshold)
    sums = {
        "log": LossSums.of(_class_losses("log", probabilities, batch.y), weights),
        "wrong": LossSums.of(np.where(predicted == batch.y, 0.0, 1.0), weights),
    }
    scored = []
    if keep_scores:
        scores = probabilities[1:].copy() if classes == 2 else probabilities
        labels = Batch(np.empty((len(batch), 0)), batch.y, batch.weights, batch.lines)
        scored = [ScoredRows(scores, labels)]
    confusion = _confusion(batch, predicted, classes)
    return Errors(batch.observations, float(weights.sum()), sums, confusion=confusion, scored=scored)


def _confusion(batch: Batch, predicted: Array, classes: int) -> Array:
    """Sum the weights by actual and predicted class. Whole weights give whole counts."""
    cells = batch.y.astype(np.intp) * classes + predicted
    confusion = np.bincount(cells, batch.weights, classes * classes).reshape(classes, classes)
    has_whole_weights = batch.weights is not None and not (batch.weights % 1).any()
    return confusion.astype(np.int64) if has_whole_weights else confusion


def _detection_metrics(confusion: Array) -> dict[str, float]:
    """Compute the precision, recall and F1 of the second of two classes.

    For more classes, each is the mean over those that occur, in which 0/0 counts as 0.
    """
    hits = confusion.diagonal()
    actual = confusion.sum(axis=1)
    predicted = confusion.sum(axis=0)
    divisors = {"precision": predicted, "recall": actual, "f1": (actual + predicted) / 2}
    if len(confusion) == 2:
        return {name: float(hits[1] / by[1]) if by[1] else math.nan for name, by in divisors.items()}
    occurs = actual + predicted > 0
    return {name: float((hits / or_one(by))[occurs].mean()) for name, by in divisors.items()}


def _area_under_curve(scores: Array, is_event: Array, weights: Array | None) -> float:
    """Compute the chance that an event outscores a non-event, with ties counted as half."""
    if is_event.all() or not is_event.any():
        return math.nan
    events = scores[is_event]
    others = scores[~is_event]
    if weights is None:
        others.sort()
        events.sort()  # sorted keys are found faster
        weight_below = np.arange(len(others) + 1.0)
        event_weights = None
    else:
        order = np.argsort(others)
        others = others[order]
        weight_below = np.r_[0, weights[~is_event][order].cumsum()]
        event_weights = weights[is_event]
    beaten = np.searchsorted(others, events)
    has_tie = others[np.minimum(beaten, len(others) - 1)] == events
    beaten_or_tied = beaten.copy()
    beaten_or_tied[has_tie] = np.searchsorted(others, events[has_tie], "right")
    twice_the_wins = weight_below[beaten] + weight_below[beaten_or_tied]
    return float(np.average(twice_the_wins, weights=event_weights) / (2 * weight_below[-1]))


def fold_areas(folds: Sequence[Errors]) -> list[float]:
    """List the AUC of each fold that has one. Different folds' scores cannot be ranked together."""
    areas = [fold.metrics()["auc"] for fold in folds]
    return [area for area in areas if not math.isnan(area)]


def standard_error(folds: Sequence[Errors], metric: str) -> float:
    """Estimate a held-out metric's error from its spread over the folds or, with one fold, over the rows."""
    pooled = total(folds)
    loss = LOSS_BEHIND[metric]
    mean = pooled.mean_loss(loss)
    by_fold = fold_areas(folds) if metric == "auc" else [fold.mean_loss(loss) for fold in folds]
    if len(by_fold) > 1:
        error = float(np.std(by_fold, ddof=1)) / math.sqrt(len(by_fold))
    elif metric != "auc" and pooled.count > 1:
        variance = max(pooled.sums[loss].squares / pooled.weight - mean**2, 0)
        error = math.sqrt(variance / (pooled.count - 1))
    else:
        return math.nan
    # The delta method carries the error of the MSE over to the metrics that are made from it.
    if metric == "rmse":
        return error / (2 * math.sqrt(mean)) if mean else 0.0
    if metric == "r2":
        return error / (pooled.variance or math.nan)
    return error


def within_noise(folds: Sequence[Errors], winners: Sequence[Errors], metric: str) -> bool:
    """Whether a model's held-out loss is within two standard errors of the winner's, fold by fold."""
    loss = LOSS_BEHIND[metric]
    if len(folds) < 2:  # then only their separate errors are known
        gap = abs(total(folds).metrics()[metric] - total(winners).metrics()[metric])
        return bool(gap <= standard_error(winners, metric))
    if metric == "auc":
        gaps = np.subtract(fold_areas(winners), fold_areas(folds))
    else:
        pairs = zip(folds, winners, strict=True)
        gaps = np.array([fold.mean_loss(loss) - winner.mean_loss(loss) for fold, winner in pairs])
    # One wild fold makes any gap's error as large as the gap, so the gap must also be small in itself.
    is_small = gaps.mean() <= 2 * standard_error(winners, "mse" if loss == "squared" else metric)
    return bool(is_small and gaps.mean() <= 2 * gaps.std(ddof=1) / math.sqrt(len(gaps)))


def choose(losses: Sequence[float], errors: Sequence[float], rule: str, negligible: float = 0.0) -> int:
    """Pick the winner among candidates listed simplest first. Ties to within rounding go to the simpler."""
    values = np.nan_to_num(np.array(losses, dtype=float), nan=np.inf, posinf=np.inf)
    best = int(values.argmin())
    one_error = errors[best] if rule == "1se" and math.isfinite(errors[best]) else 0.0
    slack = max(one_error, negligible, _TIED_LOSS * abs(values[best]))
    is_good_enough = values <= values[best] + slack
    return int(is_good_enough.argmax())
