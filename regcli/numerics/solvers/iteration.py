"""The frame of every solver that a user can choose: it records each point, and decides when to stop."""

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
"""A loss below this share of the first is a perfect fit."""
_EXPLODED = 1e12
"""A run is stopped once its loss has grown by this factor."""
_RISEN = 1e-9
"""A rise in the loss by less than this share is rounding."""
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
    """For early stopping, how many iterations may pass without a lower validation loss."""

    @property
    def policy(self) -> str:
        """The schedule in force. A learning rate that the user gave is kept constant."""
        if self.schedule:
            return self.schedule
        return "constant" if self.learning_rate else "adaptive"


Proceed = Callable[[Point], bool]
Algorithm = Callable[[Objective, Array, Settings, Proceed], None]
"""It moves from a start, and reports each new point until it is told to stop or cannot improve."""


@dataclass(frozen=True)
class Run:
    """Where an iterative solver ended, and how it came there."""

    x: Array
    value: float
    converged: bool = False
    loss: list[float] = field(default_factory=list)
    """The loss at the start, and after each iteration."""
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
        """Choose a few hundred iterations to show. The early ones matter most, so they lie closer."""
        if self.iterations < _MOST_STEPS_SHOWN:
            return np.arange(self.iterations + 1)
        even = np.linspace(0, self.iterations, _MOST_STEPS_SHOWN // 2)
        early = np.geomspace(1, self.iterations, _MOST_STEPS_SHOWN // 2)
        return np.unique(np.r_[even, early].round().astype(int))


class DivergenceError(DataError):
    def __init__(self, settings: Settings, run: Run) -> None:
        self.run = run
        rate = settings.learning_rate
        advice = f"below {rate:g}, or none" if rate else "of your own, or --schedule adaptive"
        super().__init__(f"The fit diverged by iteration {run.iterations:,}. Use a --learning-rate {advice}.")


def iterate(
    algorithm: Algorithm,
    objective: Objective,
    start: Array,
    settings: Settings,
    validate: Callable[[Array], float] | None = None,
) -> Run:
    """Run an algorithm from the start. With `validate`, end at the point of the lowest validation loss."""
    began = time.perf_counter()
    with progress.task("Iterating", None) as advance, np.errstate(all="ignore"):
        recorder = _Recorder(objective, start, settings, validate)

        def proceed(point: Point) -> bool:
            recorder.record(point)
            advance(1)
            return not recorder.should_stop()

        if len(start):
            algorithm(objective, start, settings, proceed)
    run = recorder.finished(seconds=time.perf_counter() - began)
    first_loss = run.loss[0]
    if run.value > first_loss + _RISEN * abs(first_loss) and run.value >= 2 * min(run.loss):
        raise DivergenceError(settings, run)
    return run


class _Recorder:
    """The history of a run while it goes on."""

    def __init__(
        self,
        objective: Objective,
        start: Array,
        settings: Settings,
        validate: Callable[[Array], float] | None,
    ) -> None:
        self._optimum = objective.optimum
        self._settings = settings
        self._validate = validate
        self._bowl = _bowl_of(objective, start)
        self._first = objective.at(start)
        self._latest = self._first
        self._best = self._first
        self._best_iteration = 0
        self._losses = [self._first.value]
        self._validation_losses = [validate(start)] if validate else []
        self._path = [start] if self._bowl else []
        self._has_converged = self._is_near_optimum(self._first)

    @property
    def _iterations(self) -> int:
        return len(self._losses) - 1

    @property
    def _tolerance(self) -> float:
        return self._settings.tol or _NEAR_WITHOUT_TOL

    def record(self, point: Point) -> None:
        """Add an iteration. It has converged if it is near a known optimum, or else if it hardly moved."""
        self._losses.append(point.value)
        if self._bowl:
            self._path.append(point.w.copy())
        if self._has_exploded(point):
            run = self._run(Point(self._latest.w, point.value), converged=False)
            raise DivergenceError(self._settings, replace(run, validation_loss=[]))
        self._has_converged = self._is_near_optimum(point) if self._optimum else self._has_settled(point)
        self._latest = point
        if self._validate:
            validation_loss = self._validate(point.w)
            self._validation_losses.append(validation_loss)
            if validation_loss < self._validation_losses[self._best_iteration]:
                self._best = point
                self._best_iteration = self._iterations

    def should_stop(self) -> bool:
        settings = self._settings
        since_best = self._iterations - self._best_iteration
        if self._validate and settings.patience and since_best >= settings.patience:
            return True
        if self._has_converged and settings.tol:  # a tolerance of 0 asks for every iteration
            return True
        return self._iterations >= settings.max_iter

    def finished(self, seconds: float) -> Run:
        if self._validate:
            return self._run(self._best, self._is_near_optimum(self._best), seconds)
        return self._run(self._latest, self._has_converged, seconds)

    def _run(self, end: Point, converged: bool, seconds: float = 0.0) -> Run:
        return Run(
            x=end.w,
            value=end.value,
            converged=converged,
            loss=self._losses,
            validation_loss=self._validation_losses,
            best_iteration=self._best_iteration if self._validate else None,
            seconds=seconds,
            bowl=self._bowl,
            path=self._path,
        )

    def _has_exploded(self, point: Point) -> bool:
        ceiling = _EXPLODED * (abs(self._first.value) + TINY) + _EXPLODED
        return not math.isfinite(point.value) or point.value > ceiling

    def _is_near_optimum(self, point: Point) -> bool:
        if self._optimum is None:
            return False
        least = self._optimum.value
        scale = least + _NO_LOSS * self._first.value  # a perfect fit has no loss to be relative to
        return bool(point.value - least <= self._tolerance * scale + LAST_DIGITS * least)

    def _has_settled(self, point: Point) -> bool:
        largest_move = np.abs(point.w - self._latest.w).max()
        return bool(largest_move <= self._tolerance * max(1, np.abs(point.w).max()))


def _bowl_of(objective: Objective, start: Array) -> Point | None:
    """Return the optimum with its Hessian, if the objective is a quadratic in two coordinates."""
    is_quadratic = isinstance(objective.loss, SquaredLoss) and not objective.l1.any()
    if len(start) == 2 and is_quadratic and objective.optimum:
        return objective.at(objective.optimum.w, 2)
    return None
