"""regcli's optimisers, for any function of a vector."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from regcli.core.errors import DataError, UsageError
from regcli.core.options.registry import SOLVERS
from regcli.numerics.arrays import Array
from regcli.numerics.solvers.iteration import Run, Settings, iterate
from regcli.numerics.solvers.objective import Loss, Objective, Point

__all__ = ["Run", "classify", "fixed_point", "gradient", "hessian", "minimize"]

Function = Callable[[Array], Any]
_GRADIENT_STEP = 6e-6
"""The cube root of the rounding unit, which balances it against the error of a central difference."""
_HESSIAN_STEP = 1e-4
"""Its fourth root."""
_FLAT = 1e-6


def _vector(x: ArrayLike) -> Array:
    return np.atleast_1d(np.asarray(x, dtype=float))


def _differences(function: Function, x: Array, step: float) -> Array:
    steps = np.diag(step * np.maximum(1, np.abs(x)))
    return np.array(
        [(np.squeeze(function(x + h)) - np.squeeze(function(x - h))) / (2 * h.sum()) for h in steps]
    )


def gradient(function: Function, x: ArrayLike) -> Array:
    """By central differences."""
    return _differences(function, _vector(x), _GRADIENT_STEP)


def hessian(function: Function, x: ArrayLike) -> Array:
    """By central differences."""
    point = _vector(x)
    matrix = _differences(lambda at: _differences(function, at, _HESSIAN_STEP), point, _HESSIAN_STEP).reshape(
        len(point), -1
    )
    return np.asarray((matrix + matrix.T) / 2)


def classify(function: Function, x: ArrayLike) -> Literal["minimum", "maximum", "saddle", "flat"]:
    """What a stationary point is. "flat" means that the Hessian is singular, and cannot tell."""
    values = np.linalg.eigvalsh(hessian(function, x))
    noise = _FLAT * max(1, np.abs(values).max(), abs(np.asarray(function(_vector(x))).item()))
    rising, falling = values > noise, values < -noise
    if rising.any() and falling.any():
        return "saddle"
    return "minimum" if rising.all() else "maximum" if falling.all() else "flat"


class _FunctionLoss(Loss):
    def __init__(self, function: Function, slope: Function | None) -> None:
        self.function = function
        self.slope = slope or (lambda x: gradient(function, x))

    def at(self, w: Array, order: int) -> Point:
        first = _vector(self.slope(w)) if order > 0 else None
        second = hessian(self.function, w) if order > 1 else None
        return Point(w, np.asarray(self.function(w), dtype=float).item(), first, second)


def minimize(
    function: Function,
    start: ArrayLike,
    solver: str = "lbfgs",
    *,
    gradient: Function | None = None,
    learning_rate: float | None = None,
    schedule: Literal["constant", "decay", "adaptive"] | None = None,
    max_iter: int = 10_000,
    tol: float = 1e-10,
) -> Run:
    """Descend from `start` until a step moves less than `tol`.

    Without `gradient`, it is found numerically.
    """
    usable = [name for name, entry in SOLVERS.items() if entry.iterative and not entry.stochastic]
    if solver not in usable:
        raise UsageError(f"A function with no rows can be minimised by {', '.join(usable)}, not {solver!r}.")
    if (learning_rate or schedule) and "schedule" not in SOLVERS[solver].options:
        raise UsageError("learning_rate and schedule apply to solver='gd'.")
    point = _vector(start)
    objective = Objective(_FunctionLoss(function, gradient), np.zeros_like(point), np.zeros_like(point))
    return iterate(SOLVERS[solver].load(), objective, point, Settings(max_iter, tol, learning_rate, schedule))


def fixed_point(function: Function, start: ArrayLike, *, max_iter: int = 10_000, tol: float = 1e-12) -> Run:
    """Repeat x ← function(x) until x settles. The run's loss is the size of each change."""
    run = Run(_vector(start), np.inf, loss=[np.inf])
    while run.iterations < max_iter and not run.converged:
        with np.errstate(all="ignore"):
            following = _vector(function(run.x))
        if not np.isfinite(following).all():
            raise DataError("The iteration diverged. Start nearer, or rearrange the equation.")
        run.x, run.value = following, float(np.abs(following - run.x).max())
        run.loss.append(run.value)
        run.converged = bool(run.value <= tol * max(1, np.abs(run.x).max()))
    return run
