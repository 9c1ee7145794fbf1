"""From a block of rows to the columns of a matrix."""

from collections.abc import Mapping
from functools import cached_property, lru_cache, reduce
from typing import Any

import numpy as np

from regcli.core import limits
from regcli.design.shifts import lowered
from regcli.design.terms import Factor, Product, is_indicator
from regcli.design.variables import Variable
from regcli.numerics import extended
from regcli.numerics.arrays import Array
from regcli.tables.block import Block


@lru_cache(maxsize=limits.TERMS)
def _last_factor_apart(factors: Product) -> tuple[Product, Product]:
    return lowered(factors, factors[-1].name), (factors[-1]._replace(power=1),)


class MatrixMaker:
    def __init__(self, variables: Mapping[str, Variable], products: tuple[Product, ...]) -> None:
        self._variables, self.products = variables, products
        self.categories = {name: v.levels for name, v in variables.items() if v.levels is not None}
        numeric = [variable for variable in variables.values() if variable.levels is None]
        self._names = [variable.name for variable in numeric]
        self._plain = tuple((Factor(name),) for name in self._names)
        self._fills_gaps = any(variable.fill is not None for variable in numeric)
        figures = [[v.shift, v.scale, np.nan if v.fill is None else v.fill] for v in numeric]
        self._shift, self._scale, self._fill = np.array(figures).reshape(-1, 3).T[:, :, None]

    @cached_property
    def without_levels(self) -> MatrixMaker:
        """Of the columns that are not simply levels, which can be counted."""
        others = tuple(factors for factors in self.products if not is_indicator(factors))
        return MatrixMaker(self._variables, others) if self.categories else self

    @property
    def entries_per_row(self) -> int:
        """The most that are not zero."""
        return len(self.without_levels.products) + len(self.categories)

    @cached_property
    def _places_without_levels(self) -> Array:
        return np.flatnonzero([not is_indicator(factors) for factors in self.products])

    def sparse_matrix(self, block: Block) -> Any:
        """As (rows, columns), compressed by row."""
        from scipy.sparse import csr_array

        others, width = self._places_without_levels, len(self.products)
        values = np.empty((len(block), self.entries_per_row))
        places = np.empty(values.shape, dtype=np.int32)
        values[:, : len(others)], places[:, : len(others)] = self.without_levels.columns(block)[:-1].T, others
        for entry, (name, codes) in enumerate(self.codes(block).items(), start=len(others)):
            own = self._indicator_rows[name][codes]
            values[:, entry], places[:, entry] = (
                own < width,
                np.minimum(own, width - 1),
            )  # a reference adds a 0
        starts = np.arange(0, values.size + 1, values.shape[1], dtype=np.int32)
        return csr_array((values.ravel(), places.ravel(), starts), shape=(len(block), width))

    @cached_property
    def level_numbers(self) -> dict[Factor, int]:
        return {
            Factor(name, 1, level): number
            for name, levels in self.categories.items()
            for number, level in enumerate(levels)
        }

    @cached_property
    def _indicator_rows(self) -> dict[str, Array]:
        """For each category, where each level's own column is; the spare row takes levels without one."""
        rows = {
            name: np.full(len(levels) + 1, len(self.products)) for name, levels in self.categories.items()
        }
        for position, factors in enumerate(self.products):
            if is_indicator(factors):
                rows[factors[0].name][self.level_numbers[factors[0]]] = position
        return rows

    def codes(self, block: Block) -> dict[str, Array]:
        return {name: block.codes(name, levels) for name, levels in self.categories.items()}

    def _filled(self, block: Block) -> Array:
        """A row for each numeric variable, and a spare one."""
        count = len(self._names)
        values = np.empty((count + 1, len(block)))
        wanted = [block.positions[name] for name in self._names]
        values[:count] = block.values[:count] if wanted == list(range(count)) else block.values[wanted]
        if self._fills_gaps:
            np.copyto(values[:count], self._fill, where=np.isnan(values[:count]))
        return values

    def columns(self, block: Block) -> Array:
        """A row for each product, and a spare last row, which a summary fills with the target."""
        values = self._filled(block)
        if self._shift.any():
            values[:-1] -= self._shift
        if (self._scale != 1).any():
            values[:-1] *= 1 / self._scale
        if self.products == self._plain:
            return values
        codes, result = self.codes(block), np.zeros((len(self.products) + 1, len(block)))
        made: dict[Product, Array] = dict(zip(self._plain, values, strict=False))
        made |= self._spline_columns(values)
        for row, factors in zip(result, self.products, strict=False):
            if factors in made:
                row[:] = made[factors]
            elif not is_indicator(factors):
                rest, last = (self._column(part, made, codes) for part in _last_factor_apart(factors))
                made[factors] = np.multiply(rest, last, out=row)
        for name, rows in self._indicator_rows.items():
            if rows.min() < len(self.products):
                result[rows[codes[name]], np.arange(len(block))] = 1
        return result

    def _spline_columns(self, values: Array) -> dict[Product, Array]:
        splines = (
            (name, self._variables[name].spline, x) for name, x in zip(self._names, values, strict=False)
        )
        return {
            (Factor(name, 1, number),): column
            for name, spline, x in splines
            if spline
            for number, column in enumerate(spline.columns(x), start=1)
        }

    def _column(self, factors: Product, made: Mapping[Product, Array], codes: Mapping[str, Array]) -> Array:
        """Each power is one multiplication away from a column already made."""
        if factors in made:
            return made[factors]
        if is_indicator(factors):
            return np.asarray(codes[factors[0].name] == self.level_numbers[factors[0]])
        rest, last = _last_factor_apart(factors)
        return np.asarray(self._column(rest, made, codes) * self._column(last, made, codes))

    def exact_matrix(self, block: Block) -> extended.Pair:
        """The matrix with the intercept's column, as (rows, columns), and what rounding took from it."""
        high, low = (
            part / self._scale for part in extended.exact_sum(self._filled(block)[:-1], -self._shift)
        )
        codes, zeros = self.codes(block), np.zeros(len(block))
        splines = self._spline_columns(high)
        made = {Factor(name): (high[row], low[row]) for row, name in enumerate(self._names)}

        def column(factor: Factor) -> extended.Pair:
            if isinstance(factor.level, int):
                return splines[(factor,)], zeros
            if factor.level is not None:
                return (codes[factor.name] == self.level_numbers[factor]) * 1.0, zeros
            for power in range(2, factor.power + 1):
                if Factor(factor.name, power) not in made:
                    lower, first = made[Factor(factor.name, power - 1)], made[Factor(factor.name)]
                    made[Factor(factor.name, power)] = extended.multiply(lower, first)
            return made[factor]

        pairs = [(zeros + 1, zeros), *(reduce(extended.multiply, map(column, p)) for p in self.products)]
        return np.array([pair[0] for pair in pairs]).T, np.array([pair[1] for pair in pairs]).T
