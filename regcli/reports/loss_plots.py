"""How iterative solvers went: their losses, and for a line their paths."""

from collections.abc import Mapping

import numpy as np

from regcli.core.options.registry import is_stochastic
from regcli.core.options.spec import Spec
from regcli.core.plot import Axis, Plot
from regcli.design.design import Design
from regcli.numerics.solvers.iteration import Run
from regcli.reports.plots import guide, line, scatter, spans_decades

_HIGHEST_SHOWN = 100
"""Times the first loss. A run that diverges leaves by the top, and must not flatten the others."""
_CONTOURS = (0.07, 0.25, 0.5, 0.75, 1)
"""Their distances from the optimum, against the start's."""
_MARGIN, _FURTHEST = 0.3, 1.1
"""Against the reach of the start's contour."""


def descent_plots(runs: Mapping[str, Run], spec: Spec, design: Design) -> list[Plot]:
    """`runs` are by their labels, and all of one problem."""
    return [loss_plot(runs, spec), *path_plots(runs, spec, design)]


def loss_plot(runs: Mapping[str, Run], spec: Spec) -> Plot:
    series = []
    for label, run in runs.items():
        steps = run.telling_steps()
        is_watched = bool(run.validation_loss) and len(runs) == 1
        series.append(line(steps, np.array(run.loss)[steps], "training" if is_watched else label))
        series += [line(steps, np.array(run.validation_loss)[steps], "held out")] if is_watched else []
    losses, first = [value for one in series for value in one.y], max(one.y[0] for one in series)
    limits = np.nanmin(losses), min(np.nanmax(losses), _HIGHEST_SHOWN * first)
    unit = "epoch" if is_stochastic(spec) else "iteration"
    return Plot("Loss", Axis(unit), Axis("loss", spans_decades(series), limits=limits), series)


def gap_plot(runs: Mapping[str, Run], optimum: float) -> Plot:
    """Solvers differ by orders of magnitude, both in their steps and in how near they come."""
    series = []
    for label, run in runs.items():
        steps, rounding = run.telling_steps(), 1e-14 * optimum + 1e-24 * run.loss[0] + 1e-300
        series.append(line(steps + 1, np.maximum(np.array(run.loss)[steps] - optimum, rounding), label))
    gaps = [value for one in series for value in one.y]
    limits = np.nanmin(gaps), min(np.nanmax(gaps), _HIGHEST_SHOWN * series[0].y[0])
    return Plot(
        "Loss above the optimum", Axis("iteration + 1", True), Axis("loss gap", True, limits=limits), series
    )


def path_plots(runs: Mapping[str, Run], spec: Spec, design: Design) -> list[Plot]:
    """Across the contours of a squared loss, in the coordinates that the solvers step in."""
    first = next(iter(runs.values()))
    if first.bowl is None or not design.intercept or len(design.products) != 1:
        return []
    best, hessian, start = first.bowl.w, first.bowl.hessian, first.path[0]
    radius = np.sqrt((start - best) @ hessian @ (start - best))
    sizes, directions = np.linalg.eigh(hessian)
    angles = np.linspace(0, 2 * np.pi, 200)
    ellipse = directions @ (radius * np.array([np.cos(angles), np.sin(angles)]) / np.sqrt(sizes)[:, None])
    contours = [guide(*(best[:, None] + share * ellipse)) for share in _CONTOURS]
    paths = {label: np.array(run.path)[run.telling_steps()] for label, run in runs.items()}
    reach, visited = radius / np.sqrt(hessian.diagonal()), np.vstack(list(paths.values()))
    lows, highs = np.minimum(start, best), np.maximum(start, best)
    lows = np.nanmin(visited, axis=0).clip(np.minimum(best - _FURTHEST * reach, lows), lows) - _MARGIN * reach
    highs = (
        np.nanmax(visited, axis=0).clip(highs, np.maximum(best + _FURTHEST * reach, highs)) + _MARGIN * reach
    )
    slope = design.names[1] if spec.parameters.no_standardize else f"standardised {design.names[1]}"
    x, y = (
        Axis("intercept", limits=(lows[0], highs[0])),
        Axis(f"slope of {slope}", limits=(lows[1], highs[1])),
    )
    series = [
        *contours,
        *(line(path[:, 0], path[:, 1], label) for label, path in paths.items()),
        scatter(best[:1], best[1:], "optimum"),
    ]
    return [Plot("Paths across the contours of the loss", x, y, series)]
