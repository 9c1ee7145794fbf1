"""Gradient descent, with a proximal step for an L1 penalty."""

from itertools import count

import numpy as np

from regcli.numerics.arrays import Array
from regcli.numerics.solvers.iteration import Proceed, Settings
from regcli.numerics.solvers.objective import Objective, Point
from regcli.numerics.tolerances import LAST_DIGITS

_ENOUGH_DESCENT = 1e-4
"""Armijo's share of the fall that the gradient promises."""
_MOST_HALVINGS = 200
_DECAY_ITERATIONS = 100


def descend(objective: Objective, start: Array, settings: Settings, proceed: Proceed) -> None:
    """Run as `--solver gd`."""
    rate = settings.learning_rate or _safe_rate(objective, start)
    point = objective.at(start, 1)
    for iteration in count():
        if settings.policy == "adaptive":
            point, rate = _search(objective, point, rate, iteration)
        elif settings.policy == "decay":
            point = _move(objective, point, rate / np.sqrt(1 + iteration / _DECAY_ITERATIONS))
        else:
            point = _move(objective, point, rate)
        if not proceed(point):
            return


def _safe_rate(objective: Objective, start: Array) -> float:
    """Return the rate that goes straight to the bottom of the loss's sharpest direction."""
    sharpest = np.abs(np.linalg.eigvalsh(objective.curvature(start))).max()
    return float(1 / (sharpest or 1))


def _move(objective: Objective, point: Point, rate: float) -> Point:
    return objective.at(objective.shrink(point.w - rate * point.gradient, rate), 1)


def _search(objective: Objective, point: Point, rate: float, iteration: int) -> tuple[Point, float]:
    """Halve the rate until the loss falls enough. Return the new point, and the rate to try next."""
    rounding = LAST_DIGITS * abs(point.value)
    for _ in range(_MOST_HALVINGS):
        trial = _move(objective, point, rate)
        step = trial.w - point.w
        if trial.value <= point.value - _ENOUGH_DESCENT * (step @ step) / rate + rounding:
            return trial, _next_rate(step, trial.gradient - point.gradient, rate, iteration)
        rate /= 2
    return point, rate


def _next_rate(step: Array, gradient_change: Array, rate: float, iteration: int) -> float:
    """Propose a rate from the curvature that the last step met.

    Barzilai and Borwein's two rates, taken in turn, cross narrow valleys that a fixed rate crawls along.
    """
    curvature = step @ gradient_change
    if curvature <= 0:
        return 2 * rate if step.any() else rate
    long_rate: float = (step @ step) / curvature
    short_rate: float = curvature / (gradient_change @ gradient_change)
    return long_rate if iteration % 2 == 1 else short_rate
