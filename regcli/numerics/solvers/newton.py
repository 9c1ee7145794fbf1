"""Newton's method with step halving. With an L1 penalty, each step solves a lasso on the local quadratic."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from regcli.numerics.arrays import Array, or_one
from regcli.numerics.matrix import is_definite
from regcli.numerics.solvers.active_set import ActiveSet
from regcli.numerics.solvers.iteration import Proceed, Settings
from regcli.numerics.solvers.objective import Objective, Point
from regcli.numerics.solvers.working_set import Curvature, l1_path

_FLAT = 1e-14
"""A curvature or a change in the loss below this share of the largest is rounding."""
_MOST_HALVINGS = 200
_MOST_PRODUCTS = 500
_STEP_TOLERANCES = 1e-3, 0.1


def steps(objective: Objective, point: Point) -> Iterator[tuple[Point, Array]]:
    """Each point from the given one on, with the full step from it. The caller decides when to stop."""
    while True:
        step = _direction(objective, point)
        yield point, step
        point = _advance(objective, point, step)


def newton(objective: Objective, start: Array, settings: Settings, proceed: Proceed) -> None:
    for point, _ in islice(steps(objective, objective.at(start, 2)), 1, None):
        if not proceed(point):
            return


def _direction(objective: Objective, point: Point) -> Array:
    hessian = point.hessian
    if isinstance(hessian, Curvature):
        return _direction_by_products(objective, point)
    if objective.l1.any():
        solver = ActiveSet(hessian, hessian @ point.w - point.gradient, point.w)
        return np.asarray(solver.solve(objective.l1) - point.w)
    units = or_one(np.sqrt(np.abs(hessian.diagonal())))
    unit, gradient = hessian / np.outer(units, units), point.gradient / units
    if is_definite(unit):
        return np.asarray(-np.linalg.solve(unit, gradient) / units)
    # Flat directions are left alone, and downward curvature is turned up so that the step still descends.
    values, vectors = np.linalg.eigh(unit)
    values = np.where(np.abs(values) > _FLAT * np.abs(values).max(), np.abs(values), np.inf)
    return np.asarray(-(vectors @ (gradient @ vectors / values)) / units)


def _direction_by_products(objective: Objective, point: Point) -> Array:
    """The step need only be as exact as the gradient is small, which keeps the convergence fast."""
    curvature, size = point.hessian, len(point.w)
    if objective.l1.any():
        linear = curvature @ point.w - point.gradient
        return np.asarray(l1_path(curvature, linear, [(objective.l1, np.zeros(size))], point.w)[0] - point.w)
    from scipy.sparse.linalg import LinearOperator, cg

    diagonal = or_one(curvature.diagonal())
    tolerance = np.clip(np.sqrt(np.linalg.norm(point.gradient / np.sqrt(diagonal))), *_STEP_TOLERANCES)
    hessian = LinearOperator((size, size), curvature.__matmul__, dtype=float)
    scaling = LinearOperator((size, size), lambda vector: vector / diagonal, dtype=float)
    return np.asarray(cg(hessian, -point.gradient, rtol=tolerance, maxiter=_MOST_PRODUCTS, M=scaling)[0])


def _advance(objective: Objective, point: Point, step: Array) -> Point:
    """The full step usually serves, so its derivatives are found in the same pass."""
    ceiling = point.value + _FLAT * abs(point.value)
    trial = objective.at(point.w + step, 2)
    if trial.value <= ceiling:
        return trial
    w = advanced(objective, point.w, point.value, step / 2)
    return point if w is point.w else objective.at(w, 2)


def advanced(objective: Objective, w: Array, value: float, step: Array) -> Array:
    """By the largest halving of the step that does not raise the loss from this value; else not at all."""
    for halvings in range(_MOST_HALVINGS):
        if objective.at(moved := w + step / 2**halvings).value <= value + _FLAT * abs(value):
            return np.asarray(moved)
    return w
