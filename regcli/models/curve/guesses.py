"""Random starting values at the scales that the data and the curve's structure suggest.

A size is handed down the expression. A product divides it by the factor that is already known; a term of a
sum takes its neighbour's size, or cancels it at some row, which places a centre or a midpoint; what goes into
exp is of order 1; and what goes into sin makes as many cycles as the periodogram finds.
"""

import math
from functools import cached_property
from typing import Any

import numpy as np

from regcli.core.report import Expression
from regcli.design.curve_formula import parameters_in
from regcli.models.curve.function import Columns, CurveFunction, traced
from regcli.numerics.arrays import Array, or_one
from regcli.tables.expression import COMPARISONS, columns_in

_POSITIVE_SHARE = 0.75
_SIZED_ROWS = 48
_MOST_CYCLES, _POINTS_PER_CYCLE = 1 << 14, 8
_PEAKS = 12


class Guesses:
    def __init__(
        self,
        function: CurveFunction,
        columns: Columns,
        y: Array,
        residuals: Array,
        random: np.random.Generator,
    ) -> None:
        """`residuals` has what is still to be explained, which draws centres and periods to it."""
        self._function, self._all_columns, self._residuals, self._random = (
            function,
            columns,
            residuals,
            random,
        )
        self._size = float(or_one(np.abs(y).max()))
        weights = np.square(residuals - np.median(residuals)) + 1e-300
        ends = [end for column in columns.values() for end in (column.argmin(), column.argmax())]
        even, weighted = (random.choice(len(y), _SIZED_ROWS, p=p) for p in (None, weights / weights.sum()))
        self._columns = {name: column[np.r_[ends, even, weighted]] for name, column in columns.items()}

    def draw(self, known: Array, count: int) -> Array:
        """As (count, parameters). Those that are NaN in `known` are drawn."""
        function, self._count = self._function, count
        self._values = {
            name: np.ones((count, 1)) * (1.0 if is_linear else value)
            for name, value, is_linear in zip(function.names, known, function.linear, strict=True)
            if is_linear or not np.isnan(value)
        }
        self._assign(function.expression, self._size * self._decades(-0.5, 0.5))
        return np.hstack([self._values[name] for name in function.names])

    @cached_property
    def _linear(self) -> set[str]:
        return set(np.array(self._function.names)[self._function.linear].tolist())

    def _decades(self, low: float, high: float) -> Array:
        return np.asarray(10 ** self._random.uniform(low, high, (self._count, 1)))

    def _either(self, share: float, first: Any, second: Any) -> Array:
        return np.asarray(np.where(self._random.random((self._count, 1)) < share, first, second))

    def _is_open(self, expression: Expression) -> bool:
        return any(name not in self._values for name in parameters_in(expression))

    def _rows(self, expression: Expression) -> Array:
        rows = len(next(iter(self._columns.values())))
        values: Array = traced(expression, self._columns, self._values)[0]
        return np.broadcast_to(values, (self._count, rows))

    def _at_a_row(self, rows: Array) -> Array:
        return np.take_along_axis(rows, self._random.integers(rows.shape[1], size=(self._count, 1)), 1)

    def _size_of(self, expression: Expression, by_span: bool = False) -> Array:
        """Its span over the rows or, as suits values that cover decades or lie far from 0, one of them."""
        rows = self._rows(expression)
        one, span = np.abs(self._at_a_row(rows)), np.ptp(rows, axis=1, keepdims=True)
        size = self._either(1 if by_span else 0.5, np.where(span > 0, span, one), one)
        return np.where(np.isfinite(size) & (size > 0), size, 1.0)

    def _assign(self, expression: Expression, size: Array, is_angle: bool = False) -> None:
        """Give values to its open parameters, so that it comes to about this size."""
        if not self._is_open(expression):
            return
        head, *parts = expression
        if head == "parameter":
            self._values[parts[0]] = size * self._either(_POSITIVE_SHARE, 1, -1)
        elif head in ("*", "/"):
            self._assign_product(head, parts, size, is_angle)
        elif head in ("+", "-") or head in COMPARISONS:
            self._assign_sum(head, parts, size, is_angle)
        elif head == "^":
            self._assign_power(parts[0], parts[1], size)
        elif head in ("sin", "cos", "tan"):
            self._assign(parts[0], 2 * math.pi * self._cycles(parts[0]), is_angle=True)
        elif head in ("abs", "sqrt"):
            self._assign(parts[0], size if head == "abs" else size**2)
        else:  # most often of order 1, but a narrow peak or a steep step needs far more
            self._assign(parts[0], self._either(0.7, self._decades(-1, 1.5), self._decades(1.5, 5)))

    def _leading(self, parts: list[Expression]) -> int:
        """Which of two operands is settled first: one that is already known, or else one that has data."""
        ranks = [(self._is_open(part), not columns_in(part)) for part in parts]
        return int(ranks[1] < ranks[0])

    def _assign_product(self, head: str, parts: list[Expression], size: Array, is_angle: bool) -> None:
        first = self._leading(parts)
        self._assign(parts[first], self._decades(-1, 1))
        if self._linear & set(parameters_in(parts[first])):  # it will take whatever scale is needed
            size = self._decades(-1, 1) * self._either(0.5, 1, self._size_of(parts[first]))
        known = self._size_of(parts[first], by_span=is_angle)
        wanted = size / known if head == "*" else size * known if first else known / size
        self._assign(parts[1 - first], wanted, is_angle and bool(columns_in(parts[1 - first])))

    def _assign_sum(self, head: str, parts: list[Expression], size: Array, is_angle: bool) -> None:
        first = self._leading(parts)
        self._assign(parts[first], size, is_angle)
        other, is_phase = parts[1 - first], is_angle and bool(parameters_in(parts[first]))
        if not self._is_open(other):
            return
        if is_angle and columns_in(other):
            self._assign(other, size, is_angle)
        elif self._linear & set(parameters_in(parts[first])):
            self._assign(other, size)
        elif other[0] == "parameter" and is_phase:
            self._values[other[1]] = self._random.uniform(-math.pi, math.pi, (self._count, 1))
        else:
            self._assign(other, self._size_of(parts[first]) * self._decades(-2, 2))
            if other[0] == "parameter" and columns_in(parts[first]):
                cancelling = self._at_a_row(self._rows(parts[first])) * (-1 if head == "+" else 1)
                share = 0.4 if head == "+" else 1.0 if head in COMPARISONS else 0.85
                self._values[other[1]] = self._either(share, cancelling, self._values[other[1]])

    def _assign_power(self, base: Expression, exponent: Expression, size: Array) -> None:
        if not parameters_in(exponent) and not columns_in(exponent):
            self._assign(base, size ** (1 / (traced(exponent, {}, {})[0] or 1)))
            return
        self._assign(exponent, self._decades(-0.8, 0.8))
        self._assign(
            base,
            10 ** (np.log10(self._decades(-1, 1)) / (1 if columns_in(base) else self._size_of(exponent))),
        )

    def _cycles(self, angle: Expression) -> Array:
        """Over the range of the angle's column: mostly the periodogram's peaks, by their power."""
        names = columns_in(angle)
        if not names:
            return self._decades(-1, 0)
        x = self._all_columns[names[0]]
        most = max(2, min(len(np.unique(x)) // 2, _MOST_CYCLES))
        shares, bins = (x - x.min()) / or_one(np.ptp(x)), 8 * most
        line = np.vander(shares, 2)
        level = self._residuals - line @ np.linalg.lstsq(line, self._residuals)[0]
        binned = np.bincount((shares * bins).round().astype(np.intp), level)
        power = np.abs(np.fft.rfft(binned, _POINTS_PER_CYCLE * bins)[: _POINTS_PER_CYCLE * most + 1]) ** 2
        peaks = np.flatnonzero((power[1:-1] > power[:-2]) & (power[1:-1] >= power[2:])) + 1
        peaks, others = peaks[np.argsort(-power[peaks])[:_PEAKS]], self._decades(-0.7, math.log10(most))
        if not len(peaks):
            return others
        chosen = self._random.choice(peaks, (self._count, 1), p=power[peaks] / power[peaks].sum())
        return self._either(0.7, chosen / _POINTS_PER_CYCLE, others)
