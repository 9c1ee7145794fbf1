"""Placing the steps of a curve, such as the k of `a + b*(x > k)`.

The error is level between one row and the next, so no descent can move a step. Instead k sweeps across the
sorted rows. Each row that it passes changes the cross-products of [J r], from which the least SSE there
follows: exactly if the other parameters are linear, and else for the curve's tangent plane.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from regcli.core.errors import UsageError
from regcli.core.report import Expression
from regcli.core.text import quoted
from regcli.design.curve_formula import parameters_in
from regcli.models.curve.all_rows import AllRows
from regcli.models.curve.function import degree_in, nodes, traced
from regcli.models.curve.search import Problem
from regcli.numerics.arrays import Array, or_one, slices, triangle_of
from regcli.tables.expression import COMPARISONS, spelt

_CUT = "(cut)"
"""The name that a step's parameter takes inside comparisons, so that it can move there alone."""
_SMALLEST_JUMP = 1e-6
"""As a share of the target's range. With less, the curve only bends, and a descent can move that."""
_UNSEEN_VARIANCE = 1e-11
_CELLS_AT_ONCE = 1 << 19
_TANGENT_CANDIDATES = 6
_MOST_ROUNDS = 20


def _comparisons_with(parameter: str, expression: Expression) -> list[Expression]:
    return [node for node in nodes(expression) if node[0] in COMPARISONS and parameter in parameters_in(node)]


@dataclass(frozen=True)
class _Sweep:
    """One parameter's way across the rows, while the others keep their values."""

    problem: Problem
    values: Array
    name: str

    @cached_property
    def _by_name(self) -> dict[str, Any]:
        return dict(zip(self.problem.function.names, self.values, strict=True))

    @cached_property
    def _place(self) -> int:
        return self.problem.function.names.index(self.name)

    @cached_property
    def _expression(self) -> Expression:
        def renamed(node: Expression, is_compared: bool) -> Expression:
            if is_compared and node == ["parameter", self.name]:
                return ["parameter", _CUT]
            is_compared = is_compared or node[0] in COMPARISONS
            return [renamed(part, is_compared) if isinstance(part, list) else part for part in node]

        return renamed(self.problem.function.expression, False)

    @cached_property
    def _comparisons(self) -> list[Expression]:
        return _comparisons_with(_CUT, self._expression)

    @property
    def is_only_compared(self) -> bool:
        return self.name not in parameters_in(self._expression)

    @property
    def is_possible(self) -> bool:
        """Whether each comparison flips just once in each row."""
        return all(
            head not in ("==", "!=") and degree_in(["-", *sides], [_CUT]) == 1
            for head, *sides in self._comparisons
        )

    @cached_property
    def _flips(self) -> Array:
        """The values at which each row's comparisons flip, in order, as (comparisons, rows)."""
        flips = np.empty((len(self._comparisons), len(self.problem.y)))
        for row, (_, *sides) in zip(flips, self._comparisons, strict=True):
            gap, slopes = traced(["-", *sides], self.problem.columns, self._by_name | {_CUT: 0.0}, [_CUT])
            row[:] = -gap / slopes[_CUT]
        is_finite = np.isfinite(flips)
        return np.sort(np.where(is_finite, flips, flips[is_finite].max(initial=0)), axis=0)

    @cached_property
    def _sides(self) -> Array:
        """For each row, values before, between and after its flips, as (comparisons + 1, rows)."""
        flips = self._flips
        margin = or_one(np.abs(flips).max())
        return np.vstack([flips[0] - margin, (flips[1:] + flips[:-1]) / 2, flips[-1] + margin])

    def jumps(self) -> bool:
        """Whether the curve is broken where the parameter meets a row."""
        flips, columns = self._flips, self.problem.columns
        nudge = 1e-9 * or_one(np.abs(flips).max())
        before, after = (
            traced(self._expression, columns, self._by_name | {self.name: flips, _CUT: flips + shift})[0]
            for shift in (-nudge, nudge)
        )
        return bool((np.abs(after - before) > _SMALLEST_JUMP * np.ptp(self.problem.y)).any())

    @cached_property
    def _refitted(self) -> Array:
        """The positions of the parameters that are fitted again at each place."""
        function, (low, high) = self.problem.function, self.problem.bounds
        return np.flatnonzero((low < high) & ~np.isin(function.names, function.pinned))

    def _linearised(self, rows: Array, cuts: Array) -> Array:
        """Give the weighted [J r] of some rows, each with its own value of the cut, as (rows, columns)."""
        problem = self.problem.take(rows)
        names = [problem.function.names[place] for place in self._refitted]
        curve, slopes = traced(self._expression, problem.columns, self._by_name | {_CUT: cuts}, names)
        matrix = np.column_stack(np.broadcast_arrays(*(slopes.get(n, 0.0) for n in names), problem.y - curve))
        return np.where(np.isfinite(matrix), matrix, 0) * problem.root_weights[:, None]

    def _runs(self, count: int) -> list[slice]:
        return slices(count, _CELLS_AT_ONCE // (len(self._refitted) + 1) ** 2)

    def _on_side(self, side: int) -> Iterator[Array]:
        rows = np.arange(len(self.problem.y))
        return (self._linearised(rows[run], self._sides[side, run]) for run in self._runs(len(rows)))

    @cached_property
    def _basis(self) -> Array:
        """Mixes of the columns of [J r] that make J orthonormal, so that cross-products lose no digits."""
        parts = [
            triangle_of(part[:, :-1]) for side in range(len(self._sides)) for part in self._on_side(side)
        ]
        lengths = or_one(np.linalg.norm(np.vstack(parts), axis=0))
        _, sizes, right = np.linalg.svd(np.vstack(parts) / lengths, full_matrices=False)
        is_seen = sizes > _UNSEEN_VARIANCE
        basis = np.zeros((len(lengths) + 1, np.count_nonzero(is_seen) + 1))
        basis[:-1, :-1] = right[is_seen].T / sizes[is_seen] / lengths[:, None]
        basis[-1, -1] = 1
        return basis

    def _least_sse(self, products: Array) -> Array:
        """Solve each of a stack of cross-products, keeping the linear parameters within their bounds."""
        gram, pull = products[:, :-1, :-1], products[:, :-1, -1]
        moves = np.linalg.solve(gram + _UNSEEN_VARIANCE * np.eye(gram.shape[1]), pull[:, :, None])[:, :, 0]
        room = np.where(
            self.problem.function.linear, self.problem.bounds - self.values, [[-np.inf], [np.inf]]
        )
        if np.isfinite(room[:, self._refitted]).any():
            basis = self._basis[:-1, :-1]
            moves = (moves @ basis.T).clip(*room[:, self._refitted]) @ np.linalg.pinv(basis).T
        gains = np.einsum("si,si->s", moves, 2 * pull - np.einsum("sij,sj->si", gram, moves))
        return np.asarray(products[:, -1, -1] - gains)

    def best_places(self, count: int) -> Array:
        """Give sets of values with the parameter in its best places, each midway between two rows."""
        order = np.argsort(self._flips, axis=None, kind="stable")
        sides, rows = np.unravel_index(order, self._flips.shape)
        products = sum((part @ self._basis).T @ (part @ self._basis) for part in self._on_side(0))
        sse = np.empty(len(order))
        for run in self._runs(len(order)):
            before, after = (
                self._linearised(rows[run], self._sides[sides[run] + passed, rows[run]]) @ self._basis
                for passed in (0, 1)
            )
            changes = after[:, :, None] * after[:, None] - before[:, :, None] * before[:, None]
            running = products + changes.cumsum(axis=0)
            sse[run] = self._least_sse(running)
            products = running[-1]
        flips = self._flips.ravel()[order]
        places = ((flips[:-1] + flips[1:]) / 2).clip(*self.problem.bounds[:, self._place])
        usable = np.flatnonzero((flips[:-1] < flips[1:]) & (places == places.clip(flips[:-1], flips[1:])))
        best = usable[np.argsort(sse[usable], kind="stable")[:count]]
        starts = np.tile(self.values, (len(best), 1))
        starts[:, self._place] = places[best]
        return starts


def step_parameters(sample: Problem, values: Array) -> tuple[str, ...]:
    """Name the parameters at which the curve jumps, but for any that its bounds fix."""
    function, (low, high) = sample.function, sample.bounds
    steps = []
    for name, is_free in zip(function.names, low < high, strict=True):
        holding = _comparisons_with(name, function.expression)
        if not (holding and is_free):
            continue
        sweep = _Sweep(sample, values, name)
        if sweep.is_only_compared and not sweep.is_possible:
            raise UsageError(
                f"Cannot search for {quoted(name)} in {quoted(spelt(holding[0]))}. Write each edge as a "
                "comparison with a parameter of its own, as in (x > low)*(x < high)."
            )
        if sweep.is_only_compared or (sweep.is_possible and sweep.jumps()):
            steps.append(name)
    return tuple(steps)


def with_steps_placed(rows: AllRows, values: Array) -> Array:
    """Move each of the function's pinned parameters to its best place, in turn, until none moves."""
    function = rows.function
    if not function.pinned:
        return values
    problem = rows.problem(rows.data.arrays())
    is_exact = (function.linear | np.isin(function.names, function.pinned)).all()
    values, sse = rows.settled(values[None])
    for _ in range(_MOST_ROUNDS):
        before = sse
        for name in function.pinned:
            starts = _Sweep(problem, values, name).best_places(1 if is_exact else _TANGENT_CANDIDATES)
            if len(starts):
                moved, moved_sse = rows.settled(starts)
                if not rows.is_better(sse, moved_sse):
                    values, sse = moved, moved_sse
        if not rows.is_better(sse, before) or (is_exact and len(function.pinned) == 1):
            break
    return values
