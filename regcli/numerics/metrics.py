"""Errors of predictions, in a form that adds up over batches and folds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from regcli.numerics.arrays import Array, Batch, or_one
from regcli.numerics.parallel import combine, total
from regcli.numerics.summary import Summary

NUMBER_METRICS = ("rmse", "mse", "mae", "r2", "pinball")
CLASS_METRICS = ("log_loss", "accuracy", "auc")
HIGHER_IS_BETTER = ("r2", "accuracy", "auc")
LOSS_BEHIND = {
    **dict.fromkeys(("rmse", "mse", "r2"), "squared"),
    "mae": "absolute",
    "pinball": "pinball",
    "log_loss": "log",
    "auc": "log",
    "accuracy": "wrong",
}
AUC_ROWS = 4_000_000
"""The AUC needs every row's score at once, so past this it is null."""
_WORST = 5
_TIED_PROBABILITY = 1e-12
_TIED_LOSS = 1e-10
"""Losses within this share of each other differ only by rounding."""


def as_loss(value: float, metric: str) -> float:
    return -value if metric in HIGHER_IS_BETTER else value


def row_losses(loss: str, predictions: Array, y: Array, classes: bool, quantile: float | None) -> Array:
    """Rows run along the last axis of `predictions`, and classes along the one before."""
    if not classes:
        errors = y - predictions
        if loss == "pinball":
            assert quantile is not None
            return np.asarray(errors * (quantile - (errors < 0)))
        return np.asarray(errors**2 if loss == "squared" else np.abs(errors))
    if loss == "wrong":
        return np.asarray(likeliest(predictions) != y, dtype=float)
    truth = predictions[..., y.astype(np.intp), np.arange(len(y))]
    return np.asarray(-np.log(np.maximum(truth, np.finfo(float).eps)))


def likeliest(probabilities: Array, threshold: float | None = None) -> Array:
    """The first class that leads, ignoring differences that come from the order of a sum.

    With a `threshold`, the second of two classes wherever its probability reaches that.
    """
    if threshold is not None:
        return np.asarray(probabilities[..., 1, :] >= threshold - _TIED_PROBABILITY, dtype=np.intp)
    best = probabilities.max(axis=-2, keepdims=True)
    return np.asarray((probabilities >= best - _TIED_PROBABILITY).argmax(axis=-2))


@dataclass(frozen=True)
class Errors:
    count: int
    weight: float
    sums: dict[str, Array]
    """For each loss, its weighted sum and, where rows were seen, the sum of its square."""
    moments: Summary | None = None
    """The target's, after the predictions' where rows were seen."""
    confusion: Array | None = None
    """The weight of the rows, by actual and predicted class."""
    scored: list[tuple[Array, Batch]] = field(default_factory=list)
    worst: list[tuple[float, int]] = field(default_factory=list)
    """The largest squared errors, with their lines."""

    @staticmethod
    def of(
        predictions: Array,
        batch: Batch,
        keep_scores: bool = True,
        quantile: float | None = None,
        threshold: float | None = None,
    ) -> Errors:
        """With a `quantile`, the pinball loss is measured too."""
        classes, y = predictions.ndim == 2, batch.y
        weights = batch.weigh(np.ones(len(y)))
        names = ["log"] if classes else ["squared", "absolute"]
        names += ["pinball"] if quantile else []
        losses = {name: row_losses(name, predictions, y, classes, quantile) for name in names}
        if classes:
            called = likeliest(predictions, threshold)
            losses["wrong"] = 1.0 * (called != y)
        sums = {name: np.array([loss @ weights, loss**2 @ weights]) for name, loss in losses.items()}
        common = batch.observations, float(weights.sum()), sums
        if classes:
            size = len(predictions)
            pairs = y.astype(np.intp) * size + called
            confusion = np.bincount(pairs, batch.weights, size * size).reshape(size, size)
            if batch.weights is not None and not (batch.weights % 1).any():
                confusion = confusion.astype(np.int64)
            labels = Batch(np.empty((len(y), 0)), y, batch.weights, batch.lines)
            scores = predictions[1:].copy() if size == 2 else predictions
            return Errors(*common, confusion=confusion, scored=[(scores, labels)] if keep_scores else [])
        squared = batch.once().weigh(losses["squared"])
        top = np.argpartition(-squared, _WORST)[:_WORST] if len(y) > _WORST else np.arange(len(y))
        moments = Summary.of(("prediction", "y"), np.array([predictions, y]), batch.weights)
        return Errors(*common, moments, worst=[(float(squared[i]), int(batch.lines[i])) for i in top])

    @staticmethod
    def from_summary(summary: Summary, sse: float) -> Errors:
        sums = {"squared": np.array([sse, math.nan])}
        return Errors(summary.count, summary.weight, sums, summary.select(summary.keys[-1:]))

    def __add__(self, other: Errors) -> Errors:
        *parts, worst = combine(tuple(vars(self).values()), tuple(vars(other).values()))
        return Errors(*parts[:6], worst=sorted(worst, reverse=True)[:_WORST])  # type: ignore[misc]

    def mean_loss(self, loss: str) -> float:
        return float(self.sums[loss][0] / self.weight) if loss in self.sums else math.nan

    @property
    def variance(self) -> float:
        return float(self.moments.squares[-1] / self.weight) if self.moments else math.nan

    def metrics(self) -> dict[str, float]:
        if self.confusion is not None:
            accuracy = 1 - self.mean_loss("wrong")
            usual = {"accuracy": accuracy, "log_loss": self.mean_loss("log"), "auc": self._auc()}
            return usual | detection_metrics(self.confusion)
        mse = self.mean_loss("squared")
        return {
            "sse": float(self.sums["squared"][0]),
            "mse": mse,
            "rmse": math.sqrt(mse),
            "mae": self.mean_loss("absolute"),
            "r2": 1 - mse / self.variance if self.variance else math.nan,
            **({"pinball": self.mean_loss("pinball")} if "pinball" in self.sums else {}),
        }

    def _auc(self) -> float:
        """For more than two classes, the mean over each class against the rest."""
        if not self.scored:
            return math.nan
        scores = np.hstack([part for part, _ in self.scored])
        rows = Batch.join([batch for _, batch in self.scored])
        first = int(len(scores) == 1)
        areas = [area_under_curve(row, rows.y == first + k, rows.weights) for k, row in enumerate(scores)]
        defined = [area for area in areas if not math.isnan(area)]
        return sum(defined) / len(defined) if defined else math.nan


def detection_metrics(confusion: Array) -> dict[str, float]:
    """Of the second of two classes; of more, the mean over those that occur, in which 0/0 counts as 0."""
    hits, actual, called = confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0)
    totals = {"precision": called, "recall": actual, "f1": (actual + called) / 2}
    if len(confusion) == 2:
        return {name: float(hits[1] / total[1]) if total[1] else math.nan for name, total in totals.items()}
    occurs = actual + called > 0
    return {name: float((hits / or_one(total))[occurs].mean()) for name, total in totals.items()}


def area_under_curve(scores: Array, events: Array, weights: Array | None) -> float:
    """The chance that an event outscores a non-event, with ties counted as half."""
    if events.all() or not events.any():
        return math.nan
    others, hits = scores[~events], scores[events]
    if weights is None:
        others.sort()
        hits.sort()
        below, hit_weights = np.arange(len(others) + 1.0), None
    else:
        order = np.argsort(others)
        others, below, hit_weights = (
            others[order],
            np.r_[0, weights[~events][order].cumsum()],
            weights[events],
        )
    left = np.searchsorted(others, hits)
    right, tied = left.copy(), others[np.minimum(left, len(others) - 1)] == hits
    right[tied] = np.searchsorted(others, hits[tied], "right")
    beaten = below[left] + below[right]
    return float(np.average(beaten, weights=hit_weights) / (2 * below[-1]))


def fold_areas(folds: Sequence[Errors]) -> list[float]:
    """The AUC of each fold that has one. Scores from different folds' models cannot be ranked together."""
    return [area for fold in folds if not math.isnan(area := fold.metrics()["auc"])]


def standard_error(folds: Sequence[Errors], metric: str) -> float:
    """Of a held-out metric: from its spread over the folds or, with one fold, over the rows."""
    pooled, loss = total(folds), LOSS_BEHIND[metric]
    mean = pooled.mean_loss(loss)
    values = fold_areas(folds) if metric == "auc" else [fold.mean_loss(loss) for fold in folds]
    if len(values) > 1:
        error = float(np.std(values, ddof=1)) / math.sqrt(len(values))
    elif metric != "auc" and pooled.count > 1:
        error = math.sqrt(max(pooled.sums[loss][1] / pooled.weight - mean**2, 0) / (pooled.count - 1))
    else:
        return math.nan
    if metric == "rmse":
        return error / (2 * math.sqrt(mean)) if mean else 0.0
    return error / (pooled.variance or math.nan) if metric == "r2" else error


def within_noise(folds: Sequence[Errors], winners: Sequence[Errors], metric: str) -> bool:
    """Whether a model's held-out loss is within two standard errors of the winner's, fold by fold."""
    loss = LOSS_BEHIND[metric]
    if len(folds) < 2:  # then only their separate errors are known
        gap = abs(total(folds).metrics()[metric] - total(winners).metrics()[metric])
        return bool(gap <= standard_error(winners, metric))
    pairs = zip(folds, winners, strict=True)
    if metric == "auc":
        gaps = np.subtract(fold_areas(winners), fold_areas(folds))
    else:
        gaps = np.array([own.mean_loss(loss) - best.mean_loss(loss) for own, best in pairs])
    # One wild fold makes any gap's error as large as the gap, so the gap must also be small in itself.
    is_small = gaps.mean() <= 2 * standard_error(winners, "mse" if loss == "squared" else metric)
    return bool(is_small and gaps.mean() <= 2 * gaps.std(ddof=1) / math.sqrt(len(gaps)))


def choose(losses: Sequence[float], errors: Sequence[float], rule: str, negligible: float = 0.0) -> int:
    """The winner among candidates listed simplest first. Ties to within rounding go to the simpler."""
    values = np.nan_to_num(np.array(losses, dtype=float), nan=np.inf, posinf=np.inf)
    best = int(values.argmin())
    slack = errors[best] if rule == "1se" and math.isfinite(errors[best]) else 0.0
    return int(np.argmax(values <= values[best] + max(slack, negligible, _TIED_LOSS * abs(values[best]))))
