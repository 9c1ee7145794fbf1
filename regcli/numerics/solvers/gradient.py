"""Gradient descent, with a proximal step for an L1 penalty."""

from itertools import count

import numpy as np

from regcli.numerics.arrays import Array
from regcli.numerics.solvers.iteration import Proceed, Settings
from regcli.numerics.solvers.objective import Objective, Point
from regcli.numerics.tolerances import LAST_DIGITS

_ENOUGH_DESCENT = 1e-4
"""Armijo's share of the fall that the gradient promises."""


def descend(objective: Objective, start: Array, settings: Settings, proceed: Proceed) -> None:
    step = settings.learning_rate or 1 / (np.abs(np.linalg.eigvalsh(objective.curvature(start))).max() or 1)
    point = objective.at(start, 1)
    for iteration in count():
        if settings.policy == "adaptive":
            point, step = _search(objective, point, step, iteration)
        else:
            rate = step / np.sqrt(1 + iteration / 100) if settings.policy == "decay" else step
            point = _move(objective, point, rate)
        if not proceed(point):
            return


def _move(objective: Objective, point: Point, step: float) -> Point:
    return objective.at(objective.shrink(point.w - step * point.gradient, step), 1)


def _search(objective: Objective, point: Point, step: float, iteration: int) -> tuple[Point, float]:
    """Halve the step until the loss falls enough; propose the next from the curvature met on the way."""
    for _ in range(200):
        trial = _move(objective, point, step)
        moved = trial.w - point.w
        if trial.value <= point.value - _ENOUGH_DESCENT * (moved @ moved) / step + LAST_DIGITS * abs(
            point.value
        ):
            turned = trial.gradient - point.gradient
            bend = moved @ turned
            if bend <= 0:
                return trial, 2 * step if moved.any() else step
            # Barzilai and Borwein's two steps, in turn, cross narrow valleys that a fixed step crawls along.
            return trial, (moved @ moved) / bend if iteration % 2 else bend / (turned @ turned)
        step /= 2
    return point, step
