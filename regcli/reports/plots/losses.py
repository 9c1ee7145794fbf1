"""How the loss and the coefficients move: along a tuned option, or along a solver's iterations."""

from collections.abc import Mapping, Sequence

import numpy as np

from regcli.core.options.registry import is_stochastic
from regcli.core.options.spec import Spec
from regcli.core.plot import Axis, Plot, Series
from regcli.design.design import Design
from regcli.fitted.result import TuningCurve
from regcli.models.estimator import Estimator
from regcli.models.figures import Params
from regcli.numerics.arrays import Array
from regcli.numerics.solvers.iteration import Run
from regcli.numerics.tolerances import SUM_ROUNDING, TINY
from regcli.reports.plots.parts import MOST_LINES, error_plot, guide, line, scatter, spans_decades

_HIGHEST_SHOWN = 100
"""The axis stops at this many times the first loss, so that a run that diverges flattens no other."""
_ROUNDING_OF_A_ZERO_LOSS = 1e-24
"""Where the optimum is 0, a loss under this share of the first is only rounding."""
_CONTOURS = (0.07, 0.25, 0.5, 0.75, 1)
"""Contours are drawn at these shares of the way from the optimum to the start."""
_CONTOUR_POINTS = 200
_FURTHEST = 1.1
"""The view follows a path this many times as far as the start's contour reaches."""
_MARGIN = 0.3
"""The view's margin is this share of that contour's reach."""


def tuning_plot(curve: TuningCurve, method: str, chosen: Params) -> Plot:
    """Plot held-out error along λ or the only tuned option, with any other at its chosen value."""
    varied = "lambda" if "lambda" in curve.tuned else curve.tuned[-1]
    held = [name for name in curve.tuned if name != varied]
    points = [point for point in curve.curve if all(point[name] == chosen[name] for name in held)]
    errors = line([point[varied] for point in points], [point["loss"] for point in points])
    return error_plot(f"{method}: held-out error by {varied}", varied, curve.loss, [errors], log_x=True)


def path_plot(estimator: Estimator, strengths: Sequence[float], slopes: Array) -> Plot:
    """Plot the largest standardised slopes along the penalty's strength. `slopes` is (terms, strengths)."""
    names = estimator.data.design.names[1:]
    standardised = slopes * estimator.data.summary.deviation[:-1, None]
    largest = np.argsort(-np.abs(standardised).mean(axis=1), kind="stable")[:MOST_LINES]
    series = [line(strengths, standardised[term], names[term]) for term in largest]
    title = f"{estimator.method.name}: coefficient path"
    if len(standardised) > MOST_LINES:
        title += f" (the {MOST_LINES} largest)"
    return Plot(title, Axis("lambda", log=True), Axis("per SD"), series)


def descent_plots(runs: Mapping[str, Run], spec: Spec, design: Design) -> list[Plot]:
    """Plot the losses and the paths of some runs on one problem. `runs` are by their labels."""
    return [loss_plot(runs, spec), *path_plots(runs, spec, design)]


def loss_plot(runs: Mapping[str, Run], spec: Spec) -> Plot:
    """Plot each run's loss by iteration. A lone run also shows its loss on any rows that it held out."""
    series = []
    for label, run in runs.items():
        steps = run.telling_steps()
        losses = np.array(run.loss)[steps]
        if run.validation_loss and len(runs) == 1:
            series.append(line(steps, losses, "training"))
            series.append(line(steps, np.array(run.validation_loss)[steps], "held out"))
        else:
            series.append(line(steps, losses, label))
    limits = _loss_limits(series, first_loss=max(one.y[0] for one in series))
    x_axis = Axis("epoch" if is_stochastic(spec) else "iteration")
    y_axis = Axis("loss", log=spans_decades(series), limits=limits)
    return Plot("Loss", x_axis, y_axis, series)


def gap_plot(runs: Mapping[str, Run], optimum: float) -> Plot:
    """Plot each run's loss above the optimum.

    Both axes are logarithmic, since solvers differ by orders of magnitude in their steps and in how near
    they come.
    """
    series = []
    for label, run in runs.items():
        steps = run.telling_steps()
        rounding = SUM_ROUNDING * optimum + _ROUNDING_OF_A_ZERO_LOSS * run.loss[0] + TINY
        gaps = np.maximum(np.array(run.loss)[steps] - optimum, rounding)
        series.append(line(steps + 1, gaps, label))
    y_axis = Axis("loss gap", log=True, limits=_loss_limits(series, first_loss=series[0].y[0]))
    return Plot("Loss above the optimum", Axis("iteration + 1", log=True), y_axis, series)


def _loss_limits(series: Sequence[Series], first_loss: float) -> tuple[float, float]:
    losses = [loss for one in series for loss in one.y]
    return np.nanmin(losses), min(np.nanmax(losses), _HIGHEST_SHOWN * first_loss)


def path_plots(runs: Mapping[str, Run], spec: Spec, design: Design) -> list[Plot]:
    """Plot the runs' paths across the contours of a squared loss, if the model is a straight line.

    The coordinates are those that the solvers step in.
    """
    first = next(iter(runs.values()))
    if first.bowl is None or not design.intercept or len(design.products) != 1:
        return []
    optimum = first.bowl.w
    hessian = first.bowl.hessian
    start = first.path[0]
    radius = np.sqrt((start - optimum) @ hessian @ (start - optimum))
    paths = {label: np.array(run.path)[run.telling_steps()] for label, run in runs.items()}

    series = _contours(optimum, hessian, radius)
    series += [line(path[:, 0], path[:, 1], label) for label, path in paths.items()]
    series.append(scatter(optimum[:1], optimum[1:], "optimum"))

    reach = radius / np.sqrt(hessian.diagonal())
    lows, highs = _view(np.vstack(list(paths.values())), start, optimum, reach)
    term = design.names[1] if spec.parameters.no_standardize else f"standardised {design.names[1]}"
    x_axis = Axis("intercept", limits=(lows[0], highs[0]))
    y_axis = Axis(f"slope of {term}", limits=(lows[1], highs[1]))
    return [Plot("Paths across the contours of the loss", x_axis, y_axis, series)]


def _contours(optimum: Array, hessian: Array, radius: float) -> list[Series]:
    """Return ellipses of equal loss. On the outermost, (w − optimum)ᵀ H (w − optimum) = radius²."""
    eigenvalues, eigenvectors = np.linalg.eigh(hessian)
    angles = np.linspace(0, 2 * np.pi, _CONTOUR_POINTS)
    circle = radius * np.array([np.cos(angles), np.sin(angles)])
    ellipse = eigenvectors @ (circle / np.sqrt(eigenvalues)[:, None])
    return [guide(*(optimum[:, None] + share * ellipse)) for share in _CONTOURS]


def _view(visited: Array, start: Array, optimum: Array, reach: Array) -> tuple[Array, Array]:
    """Return the corners of a view that holds the start, the optimum, and paths that stay near them."""
    inner_low = np.minimum(start, optimum)
    inner_high = np.maximum(start, optimum)
    outer_low = np.minimum(optimum - _FURTHEST * reach, inner_low)
    outer_high = np.maximum(optimum + _FURTHEST * reach, inner_high)
    lows = np.nanmin(visited, axis=0).clip(outer_low, inner_low)
    highs = np.nanmax(visited, axis=0).clip(inner_high, outer_high)
    return lows - _MARGIN * reach, highs + _MARGIN * reach
