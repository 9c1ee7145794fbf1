"""Newton's method with step halving.

`minimise` is the one loop. Its caller brings a `Problem`, which finds each step, and a rule for stopping.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from regcli.numerics.arrays import Array, or_one
from regcli.numerics.matrix import is_definite
from regcli.numerics.solvers.active_set import ActiveSet
from regcli.numerics.solvers.iteration import Proceed, Settings
from regcli.numerics.solvers.objective import Objective, Point
from regcli.numerics.solvers.working_set import Curvature, l1_path
from regcli.numerics.tolerances import SUM_ROUNDING

_MOST_HALVINGS = 200
_FLAT_CURVATURE = 1e-14
"""An eigenvalue below this share of the largest is rounding."""
_MOST_PRODUCTS = 500
_TIGHTEST_STEP_TOLERANCE = 1e-3
_LOOSEST_STEP_TOLERANCE = 0.1


@dataclass(frozen=True)
class Step:
    """A full Newton step, before any halving."""

    origin: Point
    change: Array


class Problem(ABC):
    """A loss, with a way to find its Newton steps."""

    rounding = SUM_ROUNDING
    """A rise in the loss by less than this share is no reason to halve a step."""

    @abstractmethod
    def step_from(self, point: Point) -> Step:
        """Find the full step. Its origin is the point, with any derivatives or new value that this took."""

    @abstractmethod
    def trial(self, w: Array, is_full_step: bool) -> Point:
        """Evaluate the loss where a step would end."""


@dataclass(frozen=True)
class Outcome:
    point: Point
    """Where the method ended."""
    last_step: Step | None
    """The step from there, at which the rule said to stop. It is None if the steps ran out first."""


def minimise(problem: Problem, start: Point, should_stop: Callable[[Step], bool], most_steps: int) -> Outcome:
    """Take Newton steps until `should_stop`, which sees each step before it is taken."""
    point = start
    for _ in range(most_steps):
        step = problem.step_from(point)
        if should_stop(step):
            return Outcome(step.origin, step)
        point = _take(problem, step)
    return Outcome(point, None)


def _take(problem: Problem, step: Step) -> Point:
    """Move by the largest halving of the step that does not raise the loss, or else stay."""
    origin = step.origin
    ceiling = origin.value + problem.rounding * abs(origin.value)
    for halvings in range(_MOST_HALVINGS):
        trial = problem.trial(origin.w + step.change / 2**halvings, is_full_step=halvings == 0)
        if trial.value <= ceiling:
            return trial
    return origin


@dataclass(frozen=True)
class ObjectiveProblem(Problem):
    """A loss that has a Hessian. With an L1 penalty, each step solves a lasso on the local quadratic."""

    objective: Objective

    def trial(self, w: Array, is_full_step: bool) -> Point:
        """The full step usually serves, so its derivatives are found in the same pass."""
        return self.objective.at(w, 2 if is_full_step else 0)

    def step_from(self, point: Point) -> Step:
        if point.hessian is None:
            point = self.objective.at(point.w, 2)
        l1 = self.objective.l1
        if l1.any():
            return Step(point, _lasso_minimum(point, l1) - point.w)
        if isinstance(point.hessian, Curvature):
            return Step(point, _by_conjugate_gradients(point))
        return Step(point, _by_factorising(point))

    def gain(self, step: Step) -> float:
        """Return twice what the step would take off a quadratic loss: Newton's decrement, squared."""
        if self.objective.l1.any():
            return float(step.change @ (step.origin.hessian @ step.change))
        return float(-step.origin.gradient @ step.change)


def _lasso_minimum(point: Point, l1: Array) -> Array:
    """Minimise the quadratic that touches the loss at this point, plus the L1 penalty."""
    linear = point.hessian @ point.w - point.gradient
    if isinstance(point.hessian, Curvature):
        no_ridge = np.zeros(len(l1))
        return np.asarray(l1_path(point.hessian, linear, [(l1, no_ridge)], point.w)[0])
    return ActiveSet(point.hessian, linear, point.w).solve(l1)


def _by_factorising(point: Point) -> Array:
    """Solve Hessian · step = −gradient, in units that give the Hessian a diagonal of ones."""
    units = or_one(np.sqrt(np.abs(point.hessian.diagonal())))
    hessian = point.hessian / np.outer(units, units)
    gradient = point.gradient / units
    if is_definite(hessian):
        return np.asarray(-np.linalg.solve(hessian, gradient) / units)
    # Flat directions are left alone, and downward curvature is turned up so that the step still descends.
    eigenvalues, eigenvectors = np.linalg.eigh(hessian)
    sizes = np.abs(eigenvalues)
    curvatures = np.where(sizes > _FLAT_CURVATURE * sizes.max(), sizes, np.inf)
    return np.asarray(-(eigenvectors @ (gradient @ eigenvectors / curvatures)) / units)


def _by_conjugate_gradients(point: Point) -> Array:
    """Solve Hessian · step = −gradient, for a Hessian that is known by its products.

    The step need only be as exact as the gradient is small, which keeps the convergence fast.
    """
    from scipy.sparse.linalg import LinearOperator, cg

    rough_inverse = point.hessian.rough_inverse()
    steepness = np.sqrt(point.gradient @ rough_inverse(point.gradient))
    tolerance = np.clip(np.sqrt(steepness), _TIGHTEST_STEP_TOLERANCE, _LOOSEST_STEP_TOLERANCE)
    shape = (len(point.w), len(point.w))
    hessian = LinearOperator(shape, point.hessian.__matmul__, dtype=float)
    preconditioner = LinearOperator(shape, rough_inverse, dtype=float)
    change, _ = cg(hessian, -point.gradient, rtol=tolerance, maxiter=_MOST_PRODUCTS, M=preconditioner)
    return np.asarray(change)


def newton(objective: Objective, start: Array, settings: Settings, proceed: Proceed) -> None:
    """Run as `--solver newton`, which reports every point after the start."""
    has_moved = False

    def should_stop(step: Step) -> bool:
        nonlocal has_moved
        if has_moved:
            return not proceed(step.origin)
        has_moved = True
        return False

    minimise(ObjectiveProblem(objective), objective.at(start, 2), should_stop, max(settings.max_iter, 1) + 1)
