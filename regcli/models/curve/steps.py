"""Placing the steps of a curve, such as the k of `a + b*(x > k)`.

The SSE is level between one row and the next, so no descent can move a step. Instead k sweeps across the
sorted rows. Each row that it passes changes the cross-products of [J r], from which the least SSE there
follows: exactly if the other parameters are linear, and otherwise for the curve's tangent plane.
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
from regcli.models.curve.function import degree_in, evaluate, with_operands
from regcli.models.curve.marquardt import Bounds
from regcli.models.curve.squares import AllRows, HeldRows
from regcli.numerics.arrays import Array, or_one, slices, triangle_of
from regcli.tables.expression import COMPARISONS, nodes, spelt

_CUT = "(cut)"
"""A step's parameter takes this name inside comparisons, so that it can move there alone."""
_SMALLEST_JUMP = 1e-6
"""A curve that jumps by less than this share of the target's range only bends, which a descent can fit."""
_NUDGE = 1e-9
"""This share of a cut's size takes it just past a row."""
_NEGLIGIBLE = 1e-11
"""Among columns of unit length, so small a singular value is none, and so small a ridge changes no fit."""
_CELLS_AT_ONCE = 1 << 19
_TANGENT_CANDIDATES = 6
"""So many places get a real descent, where the sweep's SSEs are only those of the tangent plane."""
_MOST_ROUNDS = 20


def step_parameters(sample: HeldRows, values: Array) -> tuple[str, ...]:
    """Name the parameters at which the curve jumps, but for any that its bounds fix."""
    function = sample.function
    steps = []
    for name in function.names_in(sample.bounds.is_free):
        comparisons = _comparisons_with(name, function.expression)
        if not comparisons:
            continue
        cut = _Cut(sample, values, name)
        if cut.is_only_compared and not cut.can_sweep:
            raise UsageError(
                f"Cannot search for {quoted(name)} in {quoted(spelt(comparisons[0]))}. Write each edge as a "
                "comparison with a parameter of its own, as in (x > low)*(x < high)."
            )
        if cut.is_only_compared or (cut.can_sweep and cut.makes_jump()):
            steps.append(name)
    return tuple(steps)


def with_steps_placed(rows: AllRows, values: Array) -> Array:
    """Move each of the function's pinned parameters to its best place, in turn, until none moves."""
    function = rows.function
    if not function.pinned:
        return values
    held_rows = rows.held(rows.data.arrays())
    is_sweep_exact = (function.is_linear | function.is_pinned).all()
    candidates = 1 if is_sweep_exact else _TANGENT_CANDIDATES
    is_one_round_enough = is_sweep_exact and len(function.pinned) == 1

    best = rows.settled(values[None])
    for _ in range(_MOST_ROUNDS):
        previous_sse = best.sse
        for name in function.pinned:
            starts = _Sweep(_Cut(held_rows, best.values, name)).best_starts(candidates)
            if len(starts):
                moved = rows.settled(starts)
                if not rows.is_clearly_lower(best.sse, moved.sse):
                    best = moved
        if is_one_round_enough or not rows.is_clearly_lower(best.sse, previous_sse):
            break
    return best.values


def _comparisons_with(parameter: str, expression: Expression) -> list[Expression]:
    return [node for node in nodes(expression) if node[0] in COMPARISONS and parameter in parameters_in(node)]


@dataclass(frozen=True)
class _Cut:
    """One parameter as it acts inside comparisons, while everything else keeps its value.

    A comparison flips, in a row, at the value of the cut that makes its two sides equal.
    """

    rows: HeldRows
    values: Array
    name: str

    @cached_property
    def parameters(self) -> dict[str, Any]:
        return self.rows.function.by_name(self.values)

    @cached_property
    def expression(self) -> Expression:
        """Give the curve with this parameter renamed wherever it is compared."""

        def renamed(node: Expression, is_compared: bool) -> Expression:
            if is_compared and node == ["parameter", self.name]:
                return ["parameter", _CUT]
            return with_operands(
                node, lambda operand: renamed(operand, is_compared or node[0] in COMPARISONS)
            )

        return renamed(self.rows.function.expression, is_compared=False)

    @cached_property
    def _comparisons(self) -> list[Expression]:
        return _comparisons_with(_CUT, self.expression)

    @property
    def is_only_compared(self) -> bool:
        """Tell whether the parameter acts nowhere else, unlike the k of `(x - k)*(x > k)`."""
        return self.name not in parameters_in(self.expression)

    @property
    def can_sweep(self) -> bool:
        """Tell whether each comparison flips just once in each row."""
        return all(
            operator not in ("==", "!=") and degree_in(["-", left, right], [_CUT]) == 1
            for operator, left, right in self._comparisons
        )

    @cached_property
    def flips(self) -> Array:
        """Give the values at which each row's comparisons flip, in rising order, as (comparisons, rows)."""
        flips = np.empty((len(self._comparisons), len(self.rows.y)))
        for number, (_, left, right) in enumerate(self._comparisons):
            # The gap between the sides is linear in the cut, so its value and slope at 0 give its root.
            gap = evaluate(["-", left, right], self.rows.columns, self.parameters | {_CUT: 0.0}, [_CUT])
            flips[number] = -gap.value / gap.derivatives[_CUT]
        is_finite = np.isfinite(flips)
        return np.sort(np.where(is_finite, flips, flips[is_finite].max(initial=0)), axis=0)

    @cached_property
    def between_flips(self) -> Array:
        """Give each row a value before, between and after its flips, as (comparisons + 1, rows)."""
        flips = self.flips
        margin = or_one(np.abs(flips).max())
        return np.vstack([flips[0] - margin, (flips[1:] + flips[:-1]) / 2, flips[-1] + margin])

    def makes_jump(self) -> bool:
        """Tell whether the curve is broken, and not just bent, where the parameter meets a row."""

        def curve_with(cuts: Array) -> Any:
            parameters = self.parameters | {self.name: self.flips, _CUT: cuts}
            return evaluate(self.expression, self.rows.columns, parameters).value

        nudge = _NUDGE * or_one(np.abs(self.flips).max())
        jumps = np.abs(curve_with(self.flips + nudge) - curve_with(self.flips - nudge))
        return bool((jumps > _SMALLEST_JUMP * np.ptp(self.rows.y)).any())


@dataclass(frozen=True)
class _Sweep:
    """A cut's way across all the rows, with the other parameters fitted again at each place."""

    cut: _Cut

    def best_starts(self, count: int) -> Array:
        """Give the values with the cut in each of its best places, as (at most count, parameters).

        A place is midway between two flips, or as near to that as the bounds allow.
        """
        cut = self.cut
        position = cut.rows.function.names.index(cut.name)
        order = np.argsort(cut.flips, axis=None, kind="stable")
        sse = self._sse_after_each_flip(order)

        flips = cut.flips.ravel()[order]
        below = flips[:-1]
        above = flips[1:]
        places = cut.rows.bounds[position].clip((below + above) / 2)
        usable = np.flatnonzero((below < above) & (below <= places) & (places <= above))
        best = usable[np.argsort(sse[usable], kind="stable")[:count]]
        starts = np.tile(cut.values, (len(best), 1))
        starts[:, position] = places[best]
        return starts

    def _sse_after_each_flip(self, order: Array) -> Array:
        """Give the least SSE once the cut has passed each flip. `order` sorts the flattened flips."""
        flips_before, flipping_rows = np.unravel_index(order, self.cut.flips.shape)
        whitened_runs = (matrix @ self._basis for matrix in self._every_row(flips_passed=0))
        cross_products = sum(whitened.T @ whitened for whitened in whitened_runs)
        sse = np.empty(len(order))
        for run in self._runs(len(order)):
            rows = flipping_rows[run]
            before = self._linearised(rows, flips_before[run]) @ self._basis
            after = self._linearised(rows, flips_before[run] + 1) @ self._basis
            # Each flip takes a row's old outer product out of the cross-products, and puts its new one in.
            changes = after[:, :, None] * after[:, None] - before[:, :, None] * before[:, None]
            running_products = cross_products + changes.cumsum(axis=0)
            sse[run] = self._least_sse(running_products)
            cross_products = running_products[-1]
        return sse

    def _least_sse(self, cross_products: Array) -> Array:
        """Regress r on J for each of a stack of their cross-products, and give the SSEs that are left."""
        gram = cross_products[:, :-1, :-1]
        right_sides = cross_products[:, :-1, -1]
        ridge = _NEGLIGIBLE * np.eye(gram.shape[1])
        moves = np.linalg.solve(gram + ridge, right_sides[:, :, None])[:, :, 0]
        if self._room.has_finite_end:
            to_parameters = self._basis[:-1, :-1]
            moves = self._room.clip(moves @ to_parameters.T) @ np.linalg.pinv(to_parameters).T
        gains = np.einsum("si,si->s", moves, 2 * right_sides - np.einsum("sij,sj->si", gram, moves))
        return np.asarray(cross_products[:, -1, -1] - gains)

    @cached_property
    def _is_refitted(self) -> Array:
        rows = self.cut.rows
        return np.asarray(rows.bounds.is_free & ~rows.function.is_pinned)

    @cached_property
    def _room(self) -> Bounds:
        """Give how far each refitted parameter may move. Only linear ones' moves are exact, and bounded."""
        rows = self.cut.rows
        is_linear = rows.function.is_linear
        down = np.where(is_linear, rows.bounds.low - self.cut.values, -np.inf)
        up = np.where(is_linear, rows.bounds.high - self.cut.values, np.inf)
        return Bounds(down, up)[self._is_refitted]

    @cached_property
    def _basis(self) -> Array:
        """Give mixes of the columns of [J r] that make J orthonormal, so that cross-products lose no digits.

        J is stacked for every side of the flips, so that one basis serves wherever the cut is.
        """
        triangles = [
            triangle_of(matrix[:, :-1])
            for flips_passed in range(len(self.cut.between_flips))
            for matrix in self._every_row(flips_passed)
        ]
        stacked = np.vstack(triangles)
        lengths = or_one(np.linalg.norm(stacked, axis=0))
        _, singular_values, right = np.linalg.svd(stacked / lengths, full_matrices=False)
        is_kept = singular_values > _NEGLIGIBLE
        basis = np.zeros((len(lengths) + 1, np.count_nonzero(is_kept) + 1))
        basis[:-1, :-1] = right[is_kept].T / singular_values[is_kept] / lengths[:, None]
        basis[-1, -1] = 1  # r stays as it is
        return basis

    def _linearised(self, row_numbers: Array, flips_passed: Array | int) -> Array:
        """Give [J r] for some rows, as (rows, refitted + 1), with the cut past so many of their flips."""
        cut = self.cut
        rows = cut.rows.take(row_numbers)
        names = rows.function.names_in(self._is_refitted)
        parameters = cut.parameters | {_CUT: cut.between_flips[flips_passed, row_numbers]}
        curve = evaluate(cut.expression, rows.columns, parameters, names)
        derivatives = [curve.derivatives.get(name, 0.0) for name in names]
        matrix = np.column_stack(np.broadcast_arrays(*derivatives, rows.y - curve.value))
        return np.where(np.isfinite(matrix), matrix, 0) * rows.root_weights[:, None]

    def _every_row(self, flips_passed: int) -> Iterator[Array]:
        """Yield [J r] for all the rows, a run of them at a time."""
        row_numbers = np.arange(len(self.cut.rows.y))
        for run in self._runs(len(row_numbers)):
            yield self._linearised(row_numbers[run], flips_passed)

    def _runs(self, count: int) -> list[slice]:
        """Cut so many rows into runs that are short enough to hold each row's cross-products."""
        width = int(np.count_nonzero(self._is_refitted)) + 1
        return slices(count, _CELLS_AT_ONCE // width**2)
