"""The search for a curve's best values, on a sample of rows.

The linear parameters are solved for exactly at every point (Golub and Pereyra's variable projection), so only
the others are guessed. The best guesses descend a little, the best of those all the way, and then each part
of a sum is guessed afresh in turn, which finds a second peak or period beside the first.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from regcli.models.curve.function import Columns, CurveFunction
from regcli.models.curve.guesses import Guesses
from regcli.models.curve.marquardt import Descent, Position
from regcli.numerics.arrays import Array, or_one, slices
from regcli.numerics.tolerances import TRACE_OF_RIDGE

_GUESSES, _PROMISING, _FINALISTS = 500, 12, 4
"""The first two are for each parameter that is guessed."""
_SCREENING_ROWS = 250
_FIRST_STEPS, _LAST_STEPS = 12, 300
_ROUGH, _FINE = 1e-6, 1e-12
_MOST_ROUNDS = 6
_SAME_SSE = 1e-7
_CELLS_AT_ONCE = 1 << 18


@dataclass(frozen=True)
class Squares(ABC):
    """A curve's squared error over some rows, and the descents that lower it."""

    function: CurveFunction
    bounds: Array
    """As (2, parameters)."""

    @abstractmethod
    def triangles(self, values: Array, wanted: Array) -> tuple[Array, Array]:
        """R of [J r], for the derivatives by some parameters; and the SSE, which is infinite if undefined."""

    @property
    @abstractmethod
    def size(self) -> float:
        """The length of the weighted target."""

    def completed(self, values: Array) -> tuple[Array, Array]:
        """With the best linear parameters that their bounds allow; and the SSE."""
        linear, values = np.flatnonzero(self.function.linear), values.copy()
        values[:, linear] = 0
        triangle, sse = self.triangles(values, linear)
        if not len(linear):
            return values, sse
        lengths = or_one(np.linalg.norm(triangle[:, :, :-1], axis=1))
        inverse = np.linalg.pinv(triangle[:, :, :-1] / lengths[:, None], TRACE_OF_RIDGE)
        values[:, linear] = (np.einsum("sij,sj->si", inverse, triangle[:, :, -1]) / lengths).clip(
            *self.bounds[:, linear]
        )
        left = triangle[:, :, -1] - np.einsum("sij,sj->si", triangle[:, :, :-1], values[:, linear])
        return values, np.where(np.isfinite(sse + left.sum(axis=1)), np.square(left).sum(axis=1), np.inf)

    @property
    def projected(self) -> Descent:
        """Only the nonlinear parameters step, by Kaufman's derivatives."""
        linear, moving = np.flatnonzero(self.function.linear), np.flatnonzero(~self.function.linear)

        def measure(values: Array) -> Position:
            values = self.completed(values)[0]
            triangle, sse = self.triangles(values, np.r_[linear, moving])
            return Position(values, triangle[:, len(linear) :, len(linear) :].copy(), sse)

        return Descent(measure, moving, self.bounds, self.size)

    @property
    def whole(self) -> Descent:
        every = np.arange(len(self.function.names))
        return Descent(lambda v: Position(v.copy(), *self.triangles(v, every)), every, self.bounds, self.size)

    def best_of(
        self, starts: Array, tolerance: float = _FINE, most_steps: int = _LAST_STEPS
    ) -> tuple[Array, float]:
        """Descend from each start, and give the best values with their SSE."""
        ends = self.projected.run(starts, tolerance, most_steps)
        if np.isfinite(self.bounds[:, self.function.linear]).any():  # the projection ignores those
            ends = self.whole.run(ends.values, tolerance, most_steps)
        return ends.values[ends.sse.argmin()], float(ends.sse.min())

    def is_better(self, sse: float, other: float) -> bool:
        """Whether one SSE is below another by more than a descent or rounding leaves open."""
        return bool(sse < other * (1 - _SAME_SSE) - self.whole.noise(np.array(sse)))


@dataclass(frozen=True)
class Problem(Squares):
    """The squared error over rows that are held in memory."""

    columns: Columns
    y: Array
    root_weights: Array

    def take(self, rows: Array) -> Problem:
        columns = {name: column[rows] for name, column in self.columns.items()}
        return replace(self, columns=columns, y=self.y[rows], root_weights=self.root_weights[rows])

    def triangles(self, values: Array, wanted: Array) -> tuple[Array, Array]:
        curve, slopes = self.function.at(self.columns, values, wanted.tolist())
        size = len(wanted) + 1
        matrix = np.zeros((len(values), size, max(len(self.y), size)))
        matrix[:, :-1, : len(self.y)] = slopes * self.root_weights
        matrix[:, -1, : len(self.y)] = (self.y - curve) * self.root_weights
        squares = np.einsum("sin,sin->si", matrix, matrix)
        is_defined = np.isfinite(squares.sum(axis=1))
        matrix[~is_defined] = 0
        return np.asarray(np.linalg.qr(matrix.mT, mode="r")), np.where(is_defined, squares[:, -1], np.inf)

    @property
    def size(self) -> float:
        return float(np.linalg.norm(self.y * self.root_weights))

    def residuals(self, values: Array) -> Array:
        return np.asarray(self.y - self.function.at(self.columns, values[None])[0][0])


def _least(sse: Array, count: int) -> Array:
    """The positions of the best, with near copies left out."""
    order = np.argsort(sse, kind="stable")
    order = order[np.isfinite(sse[order])]
    return np.asarray(order[np.diff(sse[order], prepend=-np.inf) > _SAME_SSE * sse[order]][:count])


def _one_search(
    problem: Problem, known: Array, residuals: Array, random: np.random.Generator
) -> tuple[Array, float]:
    """Guess the parameters that are NaN in `known`, and descend from the best guesses."""
    function, (low, high) = problem.function, problem.bounds
    guessed = int(np.count_nonzero(np.isnan(known) & ~function.linear))
    guesses = Guesses(function, problem.columns, problem.y, residuals, random).draw(known, _GUESSES * guessed)
    inside = np.where(np.isfinite(high - low), low + (high - low) * random.random(guesses.shape), np.nan)
    mirrored = np.where(guesses < low, 2 * low - guesses, 2 * high - guesses)
    guesses = np.where(
        (guesses < low) | (guesses > high), np.where(np.isnan(inside), mirrored, inside), guesses
    )
    few = problem
    if len(problem.y) > _SCREENING_ROWS:  # a third go by their residuals, so that a narrow peak is among them
        outlying = np.argsort(-np.abs(residuals - np.median(residuals)))[: max(len(residuals) // 20, 1)]
        chosen = [
            random.permutation(rows)[: _SCREENING_ROWS * n // 3]
            for rows, n in ((len(residuals), 2), (outlying, 1))
        ]
        few = problem.take(np.concatenate(chosen))
    runs = slices(len(guesses), _CELLS_AT_ONCE // (len(few.y) * (1 + function.linear.sum())))
    promising = _least(np.concatenate([few.completed(guesses[run])[1] for run in runs]), _PROMISING * guessed)
    if not len(promising):
        return known, np.inf
    rough = few.projected.run(guesses[promising], _ROUGH, _FIRST_STEPS).values
    finalists = _least(problem.completed(rough)[1], _FINALISTS)
    return problem.best_of(rough[finalists]) if len(finalists) else (known, np.inf)


def _from_a_start(problem: Problem, start: Array) -> tuple[Array, float]:
    """A trust region keeps near the start, so that parameters keep their roles. The projection goes far."""
    leaping, sse = problem.best_of(np.nan_to_num(start)[None])
    start = np.where(np.isnan(start), problem.completed(np.nan_to_num(start)[None])[0][0], start)
    is_free = problem.bounds[0] < problem.bounds[1]
    if problem.function.linear.all() or not is_free.all() or not np.isfinite(problem.residuals(start)).all():
        return leaping, sse
    from scipy.optimize import least_squares

    def slopes(values: Array) -> Array:
        found = problem.function.at(problem.columns, values[None], range(len(values)))[1][0]
        return np.asarray(-(found * problem.root_weights).T)

    def residuals(values: Array) -> Array:
        return np.asarray(problem.residuals(values) * problem.root_weights)

    near = least_squares(residuals, start, slopes, tuple(problem.bounds), max_nfev=_LAST_STEPS).x
    careful, careful_sse = problem.best_of(near[None])
    return (leaping, sse) if problem.is_better(sse, careful_sse) else (careful, careful_sse)


def best_values(problem: Problem, start: Array, seed: int) -> tuple[Array, float]:
    """With their SSE, which is infinite if the curve is undefined. `start` is NaN where none is given."""
    function, random = problem.function, np.random.default_rng(seed)
    is_open = np.isnan(start) & ~function.linear
    if not is_open.any():
        return _from_a_start(problem, start)
    best, sse = _one_search(problem, start, problem.y, random)
    parts = [part & is_open for part in function.components if (part & is_open).any()]
    parts = [*(parts if len(parts) > 1 else []), *([is_open] if is_open.sum() > 1 else [])]
    for _ in range(_MOST_ROUNDS):
        before = sse
        for part in parts:
            is_afresh = part is is_open or not np.isfinite(sse)
            known, left = (
                (start, problem.y) if is_afresh else (np.where(part, np.nan, best), problem.residuals(best))
            )
            values, new_sse = _one_search(problem, known, left, random)
            if problem.is_better(new_sse, sse):
                best, sse = values, new_sse
        if sse == before:
            break
    return _with_positive_signs(problem, best, sse, is_open) if np.isfinite(sse) else best, sse


def _with_positive_signs(problem: Problem, best: Array, sse: float, is_open: Array) -> Array:
    """A width that is only ever squared has two equal solutions, and the positive one is meant."""
    for place in np.flatnonzero(is_open & (best < 0) & (-best <= problem.bounds[1])):
        values, mirrored_sse = problem.completed(np.where(np.arange(len(best)) == place, -best, best)[None])
        if not problem.is_better(sse, mirrored_sse[0]):
            best = values[0]
    return best
