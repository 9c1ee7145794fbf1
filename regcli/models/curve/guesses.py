"""Random starting values, at the scales that the data and the curve's structure suggest.

A rate may be 1e-9 or 1e9, depending on the units, so no fixed range of guesses would do. Instead the whole
curve should be about as large as the target, and that size is handed down the expression to the parameters:

- A product divides the size by the factor that is already known, and hands on the rest.
- A term of a sum takes its neighbour's size, or cancels its neighbour in some row, which places a centre.
- What goes into exp or log is of order 1.
- What goes into sin makes as many cycles as the periodogram finds.

So in `a*exp(-k*(x - m))`, m is the x of a random row, and k is near ±1 over the size of x − m. Each rule is
blurred by random factors, and only a few guesses in hundreds need be good. The linear parameters, such as a,
stand at 1, since the search solves for them.
"""

import math
from typing import Any

import numpy as np

from regcli.core.report import Expression
from regcli.design.curve_formula import parameters_in
from regcli.models.curve.function import PERIODIC_FUNCTIONS, Columns, evaluate
from regcli.models.curve.periodogram import Periodogram, bin_of
from regcli.models.curve.squares import HeldRows
from regcli.numerics.arrays import Array, or_one
from regcli.numerics.tolerances import TINY
from regcli.tables.expression import COMPARISONS, columns_in

_CHANCE_OF_POSITIVE = 0.75
_CHANCE_OF_ORDER_ONE = 0.7
_CHANCE_OF_PEAK_FREQUENCY = 0.7
_CHANCE_OF_CENTRE = {"+": 0.4, "-": 0.85} | dict.fromkeys(COMPARISONS, 1.0)
"""This is how often the m of `x + m`, `x - m` or `x > m` is put at a row, rather than only given x's size."""
_PROBE_ROWS = 48

_MOST_CYCLES = 1 << 14
_BINS_PER_CYCLE = 8
_POINTS_PER_CYCLE = 8
_PEAKS = 12


def draw_guesses(
    sample: HeldRows, known: Array, residuals: Array, count: int, random: np.random.Generator
) -> Array:
    """Draw `count` sets of values within the bounds, as (count, parameters).

    The nonlinear parameters that are NaN in `known` are drawn. `residuals` has what is still to be explained,
    which attracts the centres and the periods.
    """
    guesses = _Guesser(sample, known, residuals, count, random).draw()
    low = sample.bounds.low
    high = sample.bounds.high
    # A stray guess is drawn again between two bounds, or mirrored in a single one.
    redrawn = low + (high - low) * random.random(guesses.shape)
    mirrored = np.where(guesses < low, 2 * low - guesses, 2 * high - guesses)
    replacements = np.where(np.isfinite(high - low), redrawn, mirrored)
    return np.where(sample.bounds.excludes(guesses), replacements, guesses)


def _probe_rows(sample: HeldRows, residuals: Array, random: np.random.Generator) -> Columns:
    """Pick the few rows in which sizes are judged and centres are put.

    They are each column's extremes, some rows at random, and as many again by their squared residuals.
    """
    extremes = [row for column in sample.columns.values() for row in (column.argmin(), column.argmax())]
    squares = np.square(residuals - np.median(residuals)) + TINY
    at_random = random.choice(len(residuals), _PROBE_ROWS)
    ill_fitted = random.choice(len(residuals), _PROBE_ROWS, p=squares / squares.sum())
    return sample.take(np.r_[extremes, at_random, ill_fitted]).columns


class _Guesser:
    """One walk down the expression, which makes all the guesses at once.

    Every size and value is an array of (guesses, 1). A parameter is open until the walk gives it a value.
    """

    def __init__(
        self, sample: HeldRows, known: Array, residuals: Array, count: int, random: np.random.Generator
    ) -> None:
        function = sample.function
        self._sample = sample
        self._residuals = residuals
        self._shape = (count, 1)
        self._random = random
        self._probes = _probe_rows(sample, residuals, random)
        self._linear = set(function.names_in(function.is_linear))
        settled = function.by_name(np.where(function.is_linear, 1.0, known))
        self._values: dict[str, Array] = {
            name: np.full(self._shape, value) for name, value in settled.items() if not np.isnan(value)
        }

    def draw(self) -> Array:
        function = self._sample.function
        target_size = float(or_one(np.abs(self._sample.y).max()))
        self._assign(function.expression, target_size * self._power_of_ten(-0.5, 0.5))
        return np.hstack([self._values[name] for name in function.names])

    # The rules

    def _assign(self, expression: Expression, size: Array, is_angle: bool = False) -> None:
        """Give values to an expression's open parameters, so that it comes to about this size.

        The size of an angle is how far it turns over the rows.
        """
        if not self._is_open(expression):
            return
        head, *operands = expression
        if head == "parameter":
            self._values[operands[0]] = size * self._either(_CHANCE_OF_POSITIVE, 1, -1)
        elif head in ("*", "/"):
            self._assign_product(expression, size, is_angle)
        elif head in ("+", "-") or head in COMPARISONS:
            self._assign_sum(expression, size, is_angle)
        elif head == "^":
            self._assign_power(expression, size)
        elif head in PERIODIC_FUNCTIONS:
            self._assign(operands[0], math.tau * self._cycles(operands[0]), is_angle=True)
        elif head == "abs":
            self._assign(operands[0], size)
        elif head == "sqrt":
            self._assign(operands[0], size**2)
        else:
            order_one = self._power_of_ten(-1, 1.5)
            far_more = self._power_of_ten(1.5, 5)  # as a narrow peak or a steep step needs
            self._assign(operands[0], self._either(_CHANCE_OF_ORDER_ONE, order_one, far_more))

    def _assign_product(self, product: Expression, size: Array, is_angle: bool) -> None:
        """Settle one factor, and give the other the size that is then needed."""
        head, left, right = product
        is_right_first = self._goes_before(right, left)
        first, second = (right, left) if is_right_first else (left, right)
        self._assign(first, self._power_of_ten(-1, 1))
        if self._has_linear_parameter(first):  # it will take up any scale, so the size asked for says nothing
            size = self._power_of_ten(-1, 1) * self._either(0.5, 1, self._size_of(first))
        first_size = self._size_of(first, by_span=is_angle)
        if head == "*":
            second_size = size / first_size
        elif is_right_first:  # the second is the numerator
            second_size = size * first_size
        else:
            second_size = first_size / size
        self._assign(second, second_size, is_angle and bool(columns_in(second)))

    def _assign_sum(self, total: Expression, size: Array, is_angle: bool) -> None:
        """Give one side of a sum or a comparison the size, and make the other side a match for it."""
        head, left, right = total
        first, second = (right, left) if self._goes_before(right, left) else (left, right)
        self._assign(first, size, is_angle)
        if not self._is_open(second):
            return
        is_lone_parameter = second[0] == "parameter"
        if is_angle and columns_in(second):
            self._assign(second, size, is_angle)
        elif self._has_linear_parameter(first):  # its present size says nothing
            self._assign(second, size)
        elif is_lone_parameter and is_angle and parameters_in(first):  # it is the phase of `w*x + phase`
            self._values[second[1]] = self._random.uniform(-math.pi, math.pi, self._shape)
        else:
            self._assign(second, self._size_of(first) * self._power_of_ten(-2, 2))
            if is_lone_parameter and columns_in(first):
                self._make_centre(second[1], head, first)

    def _make_centre(self, name: str, operator: str, neighbour: Expression) -> None:
        """In some of the guesses, make a parameter cancel its neighbour in a random row."""
        in_one_row = self._in_random_row(self._in_probe_rows(neighbour))
        cancelling = -in_one_row if operator == "+" else in_one_row
        self._values[name] = self._either(_CHANCE_OF_CENTRE[operator], cancelling, self._values[name])

    def _assign_power(self, power: Expression, size: Array) -> None:
        """Take the root of the size if the exponent is a constant, and otherwise aim at a power near 1."""
        _, base, exponent = power
        if not parameters_in(exponent) and not columns_in(exponent):
            constant = evaluate(exponent, {}, {}).value
            self._assign(base, size ** (1 / (constant or 1)))
            return
        self._assign(exponent, self._power_of_ten(-0.8, 0.8))
        log_base = np.log10(self._power_of_ten(-1, 1))
        if not columns_in(base):  # in k^x, the larger x is, the nearer k must be to 1
            log_base = log_base / self._size_of(exponent)
        self._assign(base, 10**log_base)

    def _cycles(self, angle: Expression) -> Array:
        """Draw how many cycles a wave makes over its column: mostly the periodogram's peaks, by power."""
        names = columns_in(angle)
        if not names:
            return self._power_of_ten(-1, 0)
        x = self._sample.columns[names[0]]
        most_cycles = max(2, min(len(np.unique(x)) // 2, _MOST_CYCLES))  # a cycle needs two values to show
        any_cycles = self._power_of_ten(-0.7, math.log10(most_cycles))
        periodogram = _detrended_periodogram(x, self._residuals, most_cycles)
        peaks = periodogram.peaks(_PEAKS)
        if not len(peaks):
            return any_cycles
        power = periodogram.power[peaks]
        chosen = self._random.choice(peaks, self._shape, p=power / power.sum())
        return self._either(_CHANCE_OF_PEAK_FREQUENCY, periodogram.cycles[chosen], any_cycles)

    # What is known of an expression so far

    def _is_open(self, expression: Expression) -> bool:
        return any(name not in self._values for name in parameters_in(expression))

    def _has_linear_parameter(self, expression: Expression) -> bool:
        return not self._linear.isdisjoint(parameters_in(expression))

    def _goes_before(self, operand: Expression, other: Expression) -> bool:
        """Tell whether an operand is settled before the other: as the known one, or as the one with data."""
        if self._is_open(operand) != self._is_open(other):
            return self._is_open(other)
        return bool(columns_in(operand)) and not columns_in(other)

    def _in_probe_rows(self, expression: Expression) -> Array:
        """Compute an expression that has no open parameter, as (guesses, probe rows)."""
        row_count = len(next(iter(self._probes.values())))
        computed: Array = evaluate(expression, self._probes, self._values).value
        return np.broadcast_to(computed, (self._shape[0], row_count))

    def _size_of(self, expression: Expression, by_span: bool = False) -> Array:
        """Measure an expression by its span over the rows or, half the time, by its value in one row.

        The second suits values that cover decades, or lie far from 0.
        """
        computed = self._in_probe_rows(expression)
        in_one_row = np.abs(self._in_random_row(computed))
        span = np.ptp(computed, axis=1, keepdims=True)
        chance_of_span = 1 if by_span else 0.5
        size = self._either(chance_of_span, np.where(span > 0, span, in_one_row), in_one_row)
        return np.where(np.isfinite(size) & (size > 0), size, 1.0)

    # Random draws, with one for each guess

    def _power_of_ten(self, low: float, high: float) -> Array:
        """Draw 10 to a power that is uniform between these."""
        return np.asarray(10 ** self._random.uniform(low, high, self._shape))

    def _either(self, chance: float, first: Any, second: Any) -> Array:
        """Take the first with this chance, and otherwise the second."""
        return np.asarray(np.where(self._random.random(self._shape) < chance, first, second))

    def _in_random_row(self, computed: Array) -> Array:
        rows = self._random.integers(computed.shape[1], size=self._shape)
        return np.take_along_axis(computed, rows, axis=1)


def _detrended_periodogram(x: Array, residuals: Array, most_cycles: int) -> Periodogram:
    """Take a straight line out of the residuals first, since a trend would pass for a slow wave."""
    shares = (x - x.min()) / or_one(np.ptp(x))
    line = np.vander(shares, 2)
    detrended = residuals - line @ np.linalg.lstsq(line, residuals)[0]
    bins = _BINS_PER_CYCLE * most_cycles
    return Periodogram.of(np.bincount(bin_of(shares, bins), detrended), bins, most_cycles, _POINTS_PER_CYCLE)
