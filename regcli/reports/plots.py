"""The data behind plots, which the terminal and image files both draw."""

from collections.abc import Mapping, Sequence
from statistics import NormalDist

import numpy as np

from regcli.compute.arrays import Array, or_one
from regcli.core.report import Json, Plot, Series
from regcli.data.dataset import Dataset
from regcli.estimation.estimator import estimator_for
from regcli.linear.coefficients import CoefficientPath, Coefficients
from regcli.linear.diagnostics import pearson_residuals
from regcli.model.predictor import Predictor
from regcli.options.registry import method_of
from regcli.reading.block import Block
from regcli.validation.tuning import Tuning

_MOST_POINTS = 1500


def line(x: Sequence[float | None] | Array, y: Sequence[float | None] | Array, label: str = "") -> Series:
    points = np.array([x, y], dtype=float)
    points = points[:, np.isfinite(points).all(axis=0)]
    return Series(points[0].tolist(), points[1].tolist(), label, line=True)


def scatter(x: Array, y: Array, label: str = "") -> Series:
    """Many points are thinned to one in each cell of a fine grid, which keeps every outlier."""
    points = np.array([x, y])[:, np.isfinite(x) & np.isfinite(y)]
    if points.shape[1] > _MOST_POINTS:
        cells = (
            (points - points.min(axis=1, keepdims=True))
            / or_one(np.ptp(points, axis=1, keepdims=True))
            * [[150], [50]]
        ).round()
        points = points[:, np.unique(cells[0] * 100 + cells[1], return_index=True)[1]]
    return Series(points[0].tolist(), points[1].tolist(), label)


def _sample(data: Dataset) -> Block:
    block = data.sample()
    return block.take(slice(None, None, 1 + len(block) // 1000)) if method_of(data.spec).local else block


def has_one_feature(data: Dataset) -> bool:
    design = data.design
    return (
        len(design.feature_columns) == 1 and len(design.numeric) == len(design.variables) and data.classes < 3
    )


def curves_over_data(data: Dataset, predictors: Mapping[str, Predictor], title: str) -> Plot:
    design, block = data.design, data.sample()
    name, target = design.feature_columns[0], design.target
    x, y = block[name], design.response(block) if data.classes else block[target.name]
    series = [scatter(x, y)]
    for label, predictor in predictors.items():
        along, fitted = predictor.curve(np.nanmin(x), np.nanmax(x))
        visible = np.abs(fitted - (y.min() + y.max()) / 2) <= 1.5 * np.ptp(y) + 1e-9 * np.abs(y).max()
        series.append(line(along, np.where(visible, fitted, np.nan), label))
    y_label = f"P({target.levels[1]})" if target.levels else target.name
    return Plot(title, name, y_label, series, dates=design.columns[name].kind == "date")


def fit_plot(data: Dataset, predictor: Predictor) -> Plot:
    target = data.design.target
    if has_one_feature(data):
        return curves_over_data(data, {"": predictor}, f"{target.name} and the fit")
    block = _sample(data)
    predicted = predictor.predict(block).values
    if target.levels:
        y, shown = data.design.response(block), [1] if data.classes == 2 else range(min(data.classes, 6))
        series = [
            _roc(predicted[label], y == label, target.levels[label] * (data.classes > 2)) for label in shown
        ]
        return Plot("ROC curve", "false positive rate", "true positive rate", series)
    return agreement_plot(block[target.name], predicted[0], target.name)


def agreement_plot(actual: Array, predicted: Array, name: str) -> Plot:
    ends = np.array([actual.min(), actual.max()])
    return Plot(
        "Predicted against actual",
        f"actual {name}",
        "predicted",
        [scatter(actual, predicted), line(ends, ends)],
    )


def _roc(scores: Array, events: Array, label: str) -> Series:
    order = np.argsort(-scores, kind="stable")
    corners = np.flatnonzero(np.r_[np.diff(scores[order]) != 0, True])
    corners = np.r_[corners[:: 1 + len(corners) // 300], corners[-1]]
    false, true = (np.r_[0, hits[order].cumsum()[corners] / hits.sum()] for hits in (~events, events))
    return line(false, true, label)


def _spans_decades(series: Sequence[Series]) -> bool:
    values = [value for one in series for value in one.y]
    return bool(values) and min(values) > 0 and max(values) > 20 * min(values)


def loss_plot(convergence: Json, unit: str) -> Plot:
    steps, watched = convergence["loss_iterations"], convergence["validation_loss"]
    series = [line(steps, convergence["loss"], "training" if watched else "")]
    series += [line(steps, watched, "held out")] if watched else []
    return Plot("Loss", unit, "loss", series, log_y=_spans_decades(series))


def race_plot(runs: Sequence[Json]) -> Plot:
    series = []
    for run in runs:
        if run["loss"]:
            floor = 1e-14 * run["optimum"] + 1e-24 * run["loss"][0] + 1e-300
            gaps = np.maximum(np.array(run["loss"]) - run["optimum"], floor)
            series.append(line(np.array(run["loss_iterations"]) + 1, gaps, run["solver"]))
    return Plot("Loss above the optimum", "iteration + 1", "loss gap", series, log_x=True, log_y=True)


def error_plot(title: str, x_label: str, y_label: str, series: Sequence[Series], log_x: bool = False) -> Plot:
    return Plot(title, x_label, y_label, series, log_x=log_x, log_y=_spans_decades(series))


def tuning_plot(tuning: Tuning) -> Plot:
    """Along λ or the only tuned option, with any other at its chosen value."""
    *others, name = sorted(tuning.names, key=lambda name: name == "lambda_")
    chosen = [
        all(point[other] == getattr(tuning.data.spec, other) for other in others) for point in tuning.grid
    ]
    values, label = np.array([point[name] for point in tuning.grid])[chosen], name.rstrip("_")
    title = f"{tuning.data.spec.method}: held-out error by {label}"
    return error_plot(title, label, tuning.loss_name, [line(values, tuning.losses[chosen])], log_x=True)


def coefficient_path_plot(data: Dataset) -> list[Plot]:
    estimator = estimator_for(data)
    grid = estimator.grid()
    path = estimator.path(grid)
    if not isinstance(path, CoefficientPath):
        return []
    sizes = path.values[1:] * data.summary.deviation[:-1, None]
    largest = np.argsort(-np.abs(sizes).mean(axis=1), kind="stable")[:6]
    series = [line([point["lambda_"] for point in grid], sizes[i], data.design.names[i + 1]) for i in largest]
    which = " (the 6 largest)" if len(sizes) > 6 else ""
    return [Plot(f"{data.spec.method}: coefficient path{which}", "lambda", "per SD", series, log_x=True)]


def residual_plots(data: Dataset, solution: Coefficients) -> list[Plot]:
    if solution.values.shape[1] > 1:
        return []
    batch = data.design.batch(data.sample())
    residuals, fitted = pearson_residuals(solution, batch)[0], np.atleast_2d(solution.predict(batch.x))[-1]
    normal = np.array([NormalDist().inv_cdf((rank + 0.5) / len(batch)) for rank in range(len(batch))])
    standardised = np.sort((residuals - residuals.mean()) / or_one(residuals.std()))
    span = [fitted.min(), fitted.max()]
    return [
        Plot(
            "Residuals against fitted", "fitted", "residual", [scatter(fitted, residuals), line(span, [0, 0])]
        ),
        Plot(
            "Normal Q-Q",
            "normal quantile",
            "standardised residual",
            [scatter(normal, standardised), line(normal[[0, -1]], normal[[0, -1]])],
        ),
    ]
