"""L-BFGS and conjugate gradient, from scipy."""

from typing import Any

import numpy as np
from scipy.optimize import minimize

from regcli.numerics.arrays import Array
from regcli.numerics.solvers.iteration import Algorithm, Proceed, Settings
from regcli.numerics.solvers.objective import Objective, Point


def _from_scipy(method: Any, **options: float) -> Algorithm:
    def algorithm(objective: Objective, start: Array, settings: Settings, proceed: Proceed) -> None:
        # scipy's first step has length 1, which is far off when the target is in millions.
        first = objective.at(start, 1)
        bend = first.gradient @ objective.curvature(start) @ first.gradient
        length = np.linalg.norm(first.gradient) ** 3 / bend if bend > 0 else 1.0
        height = abs(first.value) or 1.0
        position, wanted = start / length, True

        def evaluate(scaled: Array) -> tuple[float, Array]:
            point = objective.at(scaled * length, 1)
            if not np.isfinite(point.value):  # the line searches back off from a large value, not from inf
                return 1e10, np.zeros_like(scaled)
            return point.value / height, point.gradient * length / height

        def report(intermediate_result: Any) -> None:
            nonlocal wanted
            wanted = proceed(Point(intermediate_result.x * length, intermediate_result.fun * height))
            if not wanted:
                raise StopIteration

        # A failed line search ends scipy's run, so start afresh for as long as that helps.
        while wanted:
            settled: Any = {"maxiter": settings.max_iter, "gtol": 0.0, **options}
            result = minimize(evaluate, position, jac=True, method=method, callback=report, options=settled)
            if wanted and (not result.nit or np.array_equal(result.x, position)):
                proceed(objective.at(position * length))
                return
            position = result.x

    return algorithm


lbfgs = _from_scipy("L-BFGS-B", ftol=0.0, maxcor=20, maxls=50, maxfun=10**9)
conjugate_gradient = _from_scipy("CG", c2=0.1)
