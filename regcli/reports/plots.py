"""The data behind plots, which the terminal and image files both draw."""

from collections.abc import Mapping, Sequence
from statistics import NormalDist

import numpy as np

from regcli.compute.arrays import Array, or_one
from regcli.core.report import Plot, Series
from regcli.data.dataset import Dataset
from regcli.estimation.estimator import Estimator
from regcli.linear.coefficients import Coefficients
from regcli.model.final import FinalFit
from regcli.model.groups import GroupedPredictor
from regcli.model.predictor import Predictor
from regcli.options.registry import Trait, is_stochastic
from regcli.results.fit import Convergence, Params, SolverRun, TuningCurve

_MOST_POINTS = 1500
_MOST_LOCAL_POINTS = 1000
MOST_LINES = 6


Values = Sequence[float | None] | Array


def line(
    x: Values, y: Values, label: str = "", lower: Values | None = None, upper: Values | None = None
) -> Series:
    points = np.array([x, y] if lower is None else [x, y, lower, upper], dtype=float)
    x, y, *band = points[:, np.isfinite(points[:2]).all(axis=0)].tolist()
    return Series(x, y, label, line=True, band=band if np.isfinite(band).all() else ())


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


def final_plots(final: FinalFit) -> list[Plot]:
    estimator, solution, run = final.estimator, final.predictor.solution, final.result.convergence
    found = [_fit_plot(estimator, final.predictor)]
    if run and run.iterations:
        found.append(_loss_plot(run, "epoch" if is_stochastic(estimator.spec) else "iteration"))
    if estimator.spec.inference.diagnose and isinstance(solution, Coefficients) and solution.outputs == 1:
        found += _residual_plots(estimator.data, solution)
    return found


def group_plots(data: Dataset, predictor: GroupedPredictor) -> list[Plot]:
    assert predictor.by is not None
    name, block = data.design.target.name, data.subset.sample
    if has_one_feature(data) and len(predictor.groups) <= MOST_LINES:
        return [curves_over_data(data, predictor.groups, f"{name} by {predictor.by.variable.name}")]
    return [] if data.classes else [_agreement_plot(block[name], predictor.predict(block).values[0], name)]


def has_one_feature(data: Dataset) -> bool:
    design = data.design
    if len(design.needed_columns) != 1 or design.columns[design.needed_columns[0]].is_label:
        return False
    return bool(design.numeric) and data.classes < 3


def curves_over_data(data: Dataset, predictors: Mapping[str, Predictor], title: str) -> Plot:
    design, block = data.design, data.sample()
    name, target = design.needed_columns[0], design.target
    x, y = block[name], design.response(block) if data.classes else block[target.name]
    series = [scatter(x, y)]
    for label, predictor in predictors.items():
        along, fitted = predictor.curve(np.nanmin(x), np.nanmax(x))
        visible = np.abs(fitted - (y.min() + y.max()) / 2) <= 1.5 * np.ptp(y) + 1e-9 * np.abs(y).max()
        series.append(line(along, np.where(visible, fitted, np.nan), label))
    y_label = f"P({target.levels[1]})" if target.levels else target.name
    return Plot(title, name, y_label, series, dates=design.columns[name].kind == "date")


def _fit_plot(estimator: Estimator, predictor: Predictor) -> Plot:
    data, target = estimator.data, estimator.data.design.target
    if has_one_feature(data):
        return curves_over_data(data, {"": predictor}, f"{target.name} and the fit")
    block = data.sample()
    if estimator.method.has(Trait.LOCAL):
        block = block.take(slice(None, None, 1 + len(block) // _MOST_LOCAL_POINTS))
    predicted = predictor.predict(block).values
    if target.levels:
        y, shown = data.design.response(block), dict(enumerate(target.levels[:MOST_LINES]))
        shown = {1: ""} if data.classes == 2 else shown
        series = [_roc(predicted[number], y == number, label) for number, label in shown.items()]
        return Plot("ROC curve", "false positive rate", "true positive rate", series)
    return _agreement_plot(block[target.name], predicted[0], target.name)


def _agreement_plot(actual: Array, predicted: Array, name: str) -> Plot:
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


def _loss_plot(run: Convergence, unit: str) -> Plot:
    steps, watched = run.loss_iterations or [], run.validation_loss
    series = [line(steps, run.loss or [], "training" if watched else "")]
    series += [line(steps, watched, "held out")] if watched else []
    return Plot("Loss", unit, "loss", series, log_y=_spans_decades(series))


def solvers_plot(runs: Sequence[SolverRun]) -> Plot:
    series = []
    for solver, run in ((item.solver, item.convergence) for item in runs):
        if run.loss:
            rounding = 1e-14 * run.optimum + 1e-24 * run.loss[0] + 1e-300  # a log axis needs a floor
            gaps = np.maximum(np.array(run.loss) - run.optimum, rounding)
            series.append(line(np.array(run.loss_iterations) + 1, gaps, solver))
    return Plot("Loss above the optimum", "iteration + 1", "loss gap", series, log_x=True, log_y=True)


def error_plot(title: str, x_label: str, y_label: str, series: Sequence[Series], log_x: bool = False) -> Plot:
    return Plot(title, x_label, y_label, series, log_x=log_x, log_y=_spans_decades(series))


def tuning_plot(curve: TuningCurve, method: str, chosen: Params) -> Plot:
    """Along λ or the only tuned option, with any other at its chosen value."""
    *others, name = sorted(curve.tuned, key=lambda name: name == "lambda")
    points = [point for point in curve.curve if all(point[other] == chosen[other] for other in others)]
    series = [line([point[name] for point in points], [point["loss"] for point in points])]
    return error_plot(f"{method}: held-out error by {name}", name, curve.loss, series, log_x=True)


def path_plot(estimator: Estimator, strengths: Sequence[float], slopes: Array) -> Plot:
    """`slopes` has a column for each strength."""
    sizes, names = slopes * estimator.data.summary.deviation[:-1, None], estimator.data.design.names[1:]
    largest = np.argsort(-np.abs(sizes).mean(axis=1), kind="stable")[:MOST_LINES]
    series = [line(strengths, sizes[column], names[column]) for column in largest]
    which = f" (the {MOST_LINES} largest)" if len(sizes) > MOST_LINES else ""
    return Plot(f"{estimator.method.name}: coefficient path{which}", "lambda", "per SD", series, log_x=True)


def _residual_plots(data: Dataset, solution: Coefficients) -> list[Plot]:
    from regcli.linear.diagnostics import pearson_residuals

    batch = data.design.batch(data.sample())
    residuals, fitted = pearson_residuals(solution, batch)[0], np.atleast_2d(solution.predict(batch))[-1]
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
