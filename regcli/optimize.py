"""regcli's optimisers, for any function of a vector."""

from collections.abc import Callable
from functools import partial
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
"""The fourth root of the rounding unit, which does the same for a second difference."""
_FLAT_CURVATURE = 1e-6
"""Differences cannot tell an eigenvalue below this share of the function's scale from zero."""


def _vector(x: ArrayLike) -> Array:
    return np.atleast_1d(np.asarray(x, dtype=float))


def _central_differences(function: Function, x: Array, relative_step: float) -> Array:
    """Estimate the function's derivative by each coordinate. The coordinates are the result's first axis."""
    sizes = relative_step * np.maximum(1, np.abs(x))
    derivatives = []
    for size, step in zip(sizes, np.diag(sizes), strict=True):
        rise = np.squeeze(function(x + step)) - np.squeeze(function(x - step))
        derivatives.append(rise / (2 * size))
    return np.array(derivatives)


def gradient(function: Function, x: ArrayLike) -> Array:
    """Estimate the function's gradient at x by central differences."""
    return _central_differences(function, _vector(x), _GRADIENT_STEP)


def hessian(function: Function, x: ArrayLike) -> Array:
    """Estimate the function's Hessian at x by central differences."""
    point = _vector(x)

    def gradient_at(position: Array) -> Array:
        return _central_differences(function, position, _HESSIAN_STEP)

    matrix = _central_differences(gradient_at, point, _HESSIAN_STEP).reshape(len(point), -1)
    return np.asarray((matrix + matrix.T) / 2)


def classify(function: Function, x: ArrayLike) -> Literal["minimum", "maximum", "saddle", "flat"]:
    """Say what a stationary point is. "flat" means that the Hessian is singular, and cannot tell."""
    eigenvalues = np.linalg.eigvalsh(hessian(function, x))
    value = np.asarray(function(_vector(x))).item()
    noise = _FLAT_CURVATURE * max(1, np.abs(eigenvalues).max(), abs(value))
    is_rising = eigenvalues > noise
    is_falling = eigenvalues < -noise
    if is_rising.any() and is_falling.any():
        return "saddle"
    if is_rising.all():
        return "minimum"
    if is_falling.all():
        return "maximum"
    return "flat"


class _FunctionLoss(Loss):
    """A user's function as a loss. Any derivative that the user did not give is found by differences."""

    def __init__(self, function: Function, gradient_function: Function | None) -> None:
        self._function = function
        self._gradient_function = gradient_function or partial(gradient, function)

    def at(self, w: Array, order: int) -> Point:
        return Point(
            w,
            np.asarray(self._function(w), dtype=float).item(),
            gradient=_vector(self._gradient_function(w)) if order > 0 else None,
            hessian=hessian(self._function, w) if order > 1 else None,
        )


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
    no_penalty = np.zeros_like(point)
    objective = Objective(_FunctionLoss(function, gradient), l1=no_penalty, l2=no_penalty)
    settings = Settings(max_iter, tol, learning_rate, schedule)
    return iterate(SOLVERS[solver].load(), objective, point, settings)


def fixed_point(function: Function, start: ArrayLike, *, max_iter: int = 10_000, tol: float = 1e-12) -> Run:
    """Repeat x ← function(x) until x settles. The run's loss is the size of each change."""
    x = _vector(start)
    changes = [np.inf]
    for _ in range(max_iter):
        with np.errstate(all="ignore"):
            following = _vector(function(x))
        if not np.isfinite(following).all():
            raise DataError("The iteration diverged. Start nearer, or rearrange the equation.")
        change = float(np.abs(following - x).max())
        changes.append(change)
        x = following
        if change <= tol * max(1, np.abs(x).max()):
            return Run(x, change, converged=True, loss=changes)
    return Run(x, changes[-1], converged=False, loss=changes)
