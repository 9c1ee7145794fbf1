"""Newton's method with step halving. With an L1 penalty, each step solves a lasso on the local quadratic."""

import numpy as np

from regcli.compute.arrays import Array, or_one
from regcli.solvers.active_set import ActiveSet
from regcli.solvers.iteration import Proceed, Settings
from regcli.solvers.objective import Objective, Point


def direction(objective: Objective, point: Point) -> Array:
    hessian = point.hessian
    if objective.l1.any():
        solver = ActiveSet(hessian, hessian @ point.w - point.gradient, point.w)
        return np.asarray(solver.solve(objective.l1) - point.w)
    units = or_one(np.sqrt(np.abs(hessian.diagonal())))
    unit, gradient = hessian / np.outer(units, units), point.gradient / units
    try:
        if np.linalg.cholesky(unit).diagonal().min(initial=1) > 1e-7:
            return np.asarray(-np.linalg.solve(unit, gradient) / units)
    except np.linalg.LinAlgError:
        pass
    # Flat directions are left alone, and downward curvature is turned up so that the step still descends.
    values, vectors = np.linalg.eigh(unit)
    values = np.where(np.abs(values) > 1e-14 * np.abs(values).max(), np.abs(values), np.inf)
    return np.asarray(-(vectors @ (gradient @ vectors / values)) / units)


def advance(objective: Objective, point: Point, step: Array) -> Point:
    """The point at the largest halving of the step that does not raise the loss."""
    ceiling = point.value + 1e-14 * abs(point.value)
    trial = objective.at(point.w + step, 2)
    if trial.value <= ceiling:
        return trial
    for halvings in range(1, 200):
        w = point.w + step / 2**halvings
        if objective.at(w).value <= ceiling:
            return objective.at(w, 2)
    return point


def newton(objective: Objective, start: Array, settings: Settings, proceed: Proceed) -> None:
    point = objective.at(start, 2)
    while proceed(point := advance(objective, point, direction(objective, point))):
        pass
