"""The frame of every iterative solver: record each point, and decide when to stop."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from regcli.core import progress
from regcli.core.errors import DataError
from regcli.numerics.arrays import Array
from regcli.numerics.solvers.objective import Objective, Point, SquaredLoss
from regcli.numerics.tolerances import LAST_DIGITS, TINY

_NEAR_WITHOUT_TOL = 1e-8
"""What counts as converged when a run is told to go on to its limit."""
_NO_LOSS = 1e-12
"""Of the first loss."""
_EXPLODED = 1e12
_RISEN = 1e-9
_MOST_STEPS_SHOWN = 200


@dataclass(frozen=True)
class Settings:
    max_iter: int
    tol: float
    learning_rate: float | None = None
    schedule: str | None = None
    batch_size: int = 32
    seed: int = 0
    patience: int | None = None

    @property
    def policy(self) -> str:
        return self.schedule or ("constant" if self.learning_rate else "adaptive")


Proceed = Callable[[Point], bool]
Algorithm = Callable[[Objective, Array, Settings, Proceed], None]
"""Moves from a start, and reports each new point until told to stop or unable to improve."""


@dataclass
class Run:
    x: Array
    value: float
    converged: bool = False
    loss: list[float] = field(default_factory=list)
    """At the start, and after each iteration."""
    validation_loss: list[float] = field(default_factory=list)
    best_iteration: int | None = None
    seconds: float = 0.0
    bowl: Point | None = None
    """The optimum and Hessian of a quadratic loss in two coordinates, which can be drawn."""
    path: list[Array] = field(default_factory=list)
    """Where there is a bowl, the position behind each loss."""

    @property
    def iterations(self) -> int:
        return len(self.loss) - 1

    def telling_steps(self) -> Array:
        """A few hundred at most. The early ones matter most, and the rest must still show."""
        if self.iterations < _MOST_STEPS_SHOWN:
            return np.arange(self.iterations + 1)
        even = np.linspace(0, self.iterations, _MOST_STEPS_SHOWN // 2)
        early = np.geomspace(1, self.iterations, _MOST_STEPS_SHOWN // 2)
        return np.unique(np.r_[even, early].round().astype(int))


class DivergenceError(DataError):
    def __init__(self, settings: Settings, run: Run) -> None:
        self.run, rate = run, settings.learning_rate
        advice = f"below {rate:g}, or none" if rate else "of your own, or --schedule adaptive"
        super().__init__(f"The fit diverged by iteration {run.iterations:,}. Use a --learning-rate {advice}.")


def iterate(
    algorithm: Algorithm,
    objective: Objective,
    start: Array,
    settings: Settings,
    validate: Callable[[Array], float] | None = None,
) -> Run:
    """Converged means near the optimal loss where that is known, and else that the position has settled."""
    began, first = time.perf_counter(), objective.at(start)
    run = Run(start, first.value, loss=[first.value])
    best = first
    if (
        len(start) == 2
        and isinstance(objective.loss, SquaredLoss)
        and objective.optimum
        and not objective.l1.any()
    ):
        run.bowl, run.path = objective.at(objective.optimum.w, 2), [start]
    if validate:
        run.validation_loss, run.best_iteration = [validate(start)], 0

    def is_near(point: Point) -> bool:
        tolerance = settings.tol or _NEAR_WITHOUT_TOL
        if objective.optimum is None:
            return bool(np.abs(point.w - run.x).max() <= tolerance * max(1, np.abs(point.w).max()))
        least = objective.optimum.value
        # A perfect fit has no loss to be relative to.
        return point.value - least <= tolerance * (least + _NO_LOSS * first.value) + LAST_DIGITS * least

    def proceed(point: Point) -> bool:
        nonlocal best
        run.loss.append(point.value)
        run.path += [point.w.copy()] if run.bowl else []
        if not math.isfinite(point.value) or point.value > _EXPLODED * (abs(first.value) + TINY) + _EXPLODED:
            raise DivergenceError(
                settings, replace(run, converged=False, validation_loss=[], value=point.value)
            )
        run.converged = is_near(point)
        run.x, run.value = point.w, point.value
        advance(1)
        if validate and run.best_iteration is not None:
            run.validation_loss.append(validate(point.w))
            if run.validation_loss[-1] < run.validation_loss[run.best_iteration]:
                best, run.best_iteration = point, run.iterations
            if run.iterations - run.best_iteration >= (settings.patience or math.inf):
                return False
        return run.iterations < settings.max_iter and not (run.converged and settings.tol)

    with progress.task("Iterating", None) as advance, np.errstate(all="ignore"):
        run.converged = objective.optimum is not None and is_near(first)
        if len(start):
            algorithm(objective, start, settings, proceed)
    run.seconds = time.perf_counter() - began
    if validate:
        run.converged = objective.optimum is not None and is_near(best)
        run.x, run.value = best.w, best.value
    if run.value > first.value + _RISEN * abs(first.value) and run.value >= 2 * min(run.loss):
        raise DivergenceError(settings, run)
    return run
