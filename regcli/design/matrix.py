"""From a block of rows to the columns of a matrix."""

from collections.abc import Mapping
from functools import cached_property, lru_cache, reduce
from typing import Any

import numpy as np

from regcli.core import limits
from regcli.design.terms import Factor, Product, is_indicator, lowered
from regcli.design.variables import Variable
from regcli.numerics import extended
from regcli.numerics.arrays import Array
from regcli.tables.block import Block


class MatrixMaker:
    """Makes a column for each product, from the variables once they are filled, shifted and scaled."""

    def __init__(self, variables: Mapping[str, Variable], products: tuple[Product, ...]) -> None:
        self._variables = variables
        self.products = products
        self.categories = {name: v.levels for name, v in variables.items() if v.levels is not None}
        numeric = [variable for variable in variables.values() if variable.levels is None]
        self._numeric_names = [variable.name for variable in numeric]
        self._plain_products = tuple((Factor(name),) for name in self._numeric_names)
        self._fills_gaps = any(variable.fill is not None for variable in numeric)
        # These have the shape (numeric variables, 1), so that they apply to every row.
        self._shift = np.array([variable.shift for variable in numeric])[:, None]
        self._scale = np.array([variable.scale for variable in numeric])[:, None]
        self._fill = np.array([np.nan if v.fill is None else v.fill for v in numeric])[:, None]

    @cached_property
    def without_levels(self) -> MatrixMaker:
        """The maker of the columns that are not simply levels. Levels can be counted instead."""
        if not self.categories:
            return self
        others = tuple(factors for factors in self.products if not is_indicator(factors))
        return MatrixMaker(self._variables, others)

    @property
    def entries_per_row(self) -> int:
        """The most entries of a row that are not zero."""
        return len(self.without_levels.products) + len(self.categories)

    @cached_property
    def level_numbers(self) -> dict[Factor, int]:
        """The code of each level within its category."""
        return {
            Factor(name, 1, level): number
            for name, levels in self.categories.items()
            for number, level in enumerate(levels)
        }

    def codes(self, block: Block) -> dict[str, Array]:
        """Find each row's level of each category. It is -1 if the level is unknown."""
        return {name: block.codes(name, levels) for name, levels in self.categories.items()}

    def columns(self, block: Block) -> Array:
        """Make the dense matrix as (products + 1, rows). A summary puts the target in the spare place."""
        values = self._filled(block, less=self._shift)
        if (self._scale != 1).any():
            values[:-1] *= 1 / self._scale
        if self.products == self._plain_products:
            return values
        codes = self.codes(block)
        columns = np.zeros((len(self.products) + 1, len(block)))
        ready: dict[Product, Array] = dict(zip(self._plain_products, values, strict=False))
        ready |= self._spline_columns(values)
        for column, factors in zip(columns, self.products, strict=False):
            if factors in ready:
                column[:] = ready[factors]
            elif not is_indicator(factors):
                ready[factors] = self._multiplied(factors, ready, codes, out=column)
        for name, positions in self._indicator_positions.items():
            if positions.min() < len(self.products):
                columns[positions[codes[name]], np.arange(len(block))] = 1
        return columns

    def sparse_matrix(self, block: Block) -> Any:
        """Make the matrix as (rows, columns), compressed by row, with as many entries in every row."""
        from scipy.sparse import csr_array

        width = len(self.products)
        values = np.empty((len(block), self.entries_per_row))
        positions = np.empty(values.shape, dtype=np.int32)
        dense_count = len(self._dense_positions)
        values[:, :dense_count] = self.without_levels.columns(block)[:-1].T
        positions[:, :dense_count] = self._dense_positions
        for entry, (name, codes) in enumerate(self.codes(block).items(), start=dense_count):
            level_positions = self._indicator_positions[name][codes]
            # A reference level has no column, so it adds a 0 to the last one.
            values[:, entry] = level_positions < width
            positions[:, entry] = np.minimum(level_positions, width - 1)
        row_starts = np.arange(0, values.size + 1, values.shape[1], dtype=np.int32)
        return csr_array((values.ravel(), positions.ravel(), row_starts), shape=(len(block), width))

    def exact_matrix(self, block: Block) -> extended.Pair:
        """Make the matrix with the intercept's column, as (rows, columns), and what rounding took from it."""
        shifted, shift_errors = extended.exact_sum(self._filled(block)[:-1], -self._shift)
        values = shifted / self._scale
        errors = shift_errors / self._scale
        codes = self.codes(block)
        splines = self._spline_columns(values)
        no_errors = np.zeros(len(block))
        powers = {Factor(name): (values[i], errors[i]) for i, name in enumerate(self._numeric_names)}

        def exact_factor(factor: Factor) -> extended.Pair:
            if isinstance(factor.level, int):
                return splines[(factor,)], no_errors
            if factor.level is not None:
                return self._has_level(factor, codes).astype(float), no_errors
            if factor not in powers:
                one_lower = exact_factor(Factor(factor.name, factor.power - 1))
                powers[factor] = extended.multiply(one_lower, powers[Factor(factor.name)])
            return powers[factor]

        pairs = [(np.ones(len(block)), no_errors)]
        pairs += [reduce(extended.multiply, map(exact_factor, factors)) for factors in self.products]
        return np.array([column for column, _ in pairs]).T, np.array([error for _, error in pairs]).T

    @cached_property
    def _dense_positions(self) -> Array:
        """Where the columns are that are not simply levels."""
        return np.flatnonzero([not is_indicator(factors) for factors in self.products])

    @cached_property
    def _indicator_positions(self) -> dict[str, Array]:
        """The column of each code, by category. A code without one, such as -1, gets the spare place."""
        spare = len(self.products)
        positions = {name: np.full(len(levels) + 1, spare) for name, levels in self.categories.items()}
        for position, factors in enumerate(self.products):
            if is_indicator(factors):
                level = factors[0]
                positions[level.name][self.level_numbers[level]] = position
        return positions

    def _filled(self, block: Block, less: Array | float = 0.0) -> Array:
        """Fill the numeric variables' gaps and subtract, as (variables + 1, rows). The last is spare."""
        count = len(self._numeric_names)
        values = np.empty((count + 1, len(block)))
        positions = [block.positions[name] for name in self._numeric_names]
        are_first = positions == list(range(count))  # a slice then spares a copy
        np.subtract(block.values[:count] if are_first else block.values[positions], less, out=values[:count])
        if self._fills_gaps:
            np.copyto(values[:count], self._fill - less, where=np.isnan(values[:count]))
        return values

    def _spline_columns(self, values: Array) -> dict[Product, Array]:
        columns: dict[Product, Array] = {}
        for name, x in zip(self._numeric_names, values, strict=False):
            if spline := self._variables[name].spline:
                for number, column in enumerate(spline.columns(x), start=1):
                    columns[(Factor(name, 1, number),)] = column
        return columns

    def _has_level(self, level: Factor, codes: Mapping[str, Array]) -> Array:
        return np.asarray(codes[level.name] == self.level_numbers[level])

    def _column(self, factors: Product, ready: Mapping[Product, Array], codes: Mapping[str, Array]) -> Array:
        if factors in ready:
            return ready[factors]
        if is_indicator(factors):
            return self._has_level(factors[0], codes)
        return self._multiplied(factors, ready, codes)

    def _multiplied(
        self,
        factors: Product,
        ready: Mapping[Product, Array],
        codes: Mapping[str, Array],
        out: Array | None = None,
    ) -> Array:
        """Multiply out a product, which is usually one multiplication away from a column already made."""
        rest, last = _last_factor_apart(factors)
        return np.asarray(
            np.multiply(self._column(rest, ready, codes), self._column(last, ready, codes), out=out)
        )


@lru_cache(maxsize=limits.TERMS)
def _last_factor_apart(factors: Product) -> tuple[Product, Product]:
    """Split a·b³ into a·b² and b."""
    last = factors[-1]
    return lowered(factors, last.name), (last._replace(power=1),)
