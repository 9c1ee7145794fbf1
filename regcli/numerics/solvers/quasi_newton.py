"""L-BFGS and conjugate gradient, from scipy."""

from typing import Any

import numpy as np
from scipy.optimize import minimize

from regcli.numerics.arrays import Array
from regcli.numerics.solvers.iteration import Proceed, Settings
from regcli.numerics.solvers.objective import Objective, Point

_OUT_OF_BOUNDS = 1e10
"""scipy's line searches back off from a large loss, but not from an infinite one."""


def lbfgs(objective: Objective, start: Array, settings: Settings, proceed: Proceed) -> None:
    """Run as `--solver lbfgs`."""
    options = {
        "maxiter": settings.max_iter,
        "gtol": 0.0,
        "ftol": 0.0,
        "maxcor": 20,
        "maxls": 50,
        "maxfun": 10**9,
    }
    _run_scipy("L-BFGS-B", options, objective, start, proceed)


def conjugate_gradient(objective: Objective, start: Array, settings: Settings, proceed: Proceed) -> None:
    """Run as `--solver cg`."""
    options = {"maxiter": settings.max_iter, "gtol": 0.0, "c2": 0.1}
    _run_scipy("CG", options, objective, start, proceed)


def _run_scipy(method: Any, options: Any, objective: Objective, start: Array, proceed: Proceed) -> None:
    """Minimise in units that make the first step and the first loss about 1.

    scipy's first step has length 1, which would be far off for a target in millions.
    """
    first = objective.at(start, 1)
    curvature = first.gradient @ objective.curvature(start) @ first.gradient
    step_unit = np.linalg.norm(first.gradient) ** 3 / curvature if curvature > 0 else 1.0
    loss_unit = abs(first.value) or 1.0
    should_continue = True

    def evaluate(scaled: Array) -> tuple[float, Array]:
        point = objective.at(scaled * step_unit, 1)
        if not np.isfinite(point.value):
            return _OUT_OF_BOUNDS, np.zeros_like(scaled)
        return point.value / loss_unit, point.gradient * step_unit / loss_unit

    def report(intermediate_result: Any) -> None:  # scipy looks for this parameter's name
        nonlocal should_continue
        point = Point(intermediate_result.x * step_unit, intermediate_result.fun * loss_unit)
        should_continue = proceed(point)
        if not should_continue:
            raise StopIteration

    # A failed line search ends scipy's run, so start afresh for as long as that helps.
    position = start / step_unit
    while should_continue:
        result = minimize(evaluate, position, jac=True, method=method, callback=report, options=options)
        is_stuck = result.nit == 0 or np.array_equal(result.x, position)
        if should_continue and is_stuck:
            proceed(objective.at(position * step_unit))
            return
        position = result.x
