"""What training learned about the columns: the only way from rows to a matrix."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from regcli.core.fields import optional
from regcli.design.effects import AbsorbedEffect
from regcli.design.matrix import MatrixMaker
from regcli.design.shifts import shiftable, substitution
from regcli.design.terms import INTERCEPT, Factor, Product, Term, product_name, products_by_term
from regcli.design.variables import Variable
from regcli.numerics.arrays import Array, Batch
from regcli.numerics.summary import Summary
from regcli.tables.block import Block
from regcli.tables.columns import Column

_FEWEST_SPARSE_COLUMNS, _SPARSE_GAIN = 100, 8
"""A sparse matrix pays from so many columns, if they are this many times its entries in a row."""
_ROUNDED_SIZE, _ROUNDED_RANGE = 2e-14, 1e-9
_MOST_DENSE_COLUMNS = 500
"""Past this, a run of rows as a dense matrix takes too much memory to be worth its speed."""


@dataclass(frozen=True, eq=False)
class Design:
    inputs: tuple[Column, ...]
    """How the columns that it uses are read."""
    features: tuple[Variable, ...]
    terms: tuple[Term, ...]
    target: Variable
    log_target: bool = False
    intercept: bool = True
    impute: bool = False
    weights: Variable | None = None
    frequency: Variable | None = None
    offsets: tuple[Variable, ...] = ()
    accepts_new_levels: bool = False
    """Whether a level that training never saw is predicted, with no effect of its own."""
    ranges: dict[str, list[float]] = field(default_factory=dict)
    """The least and the greatest of each column that a variable is computed from."""
    checksums: dict[str, list[float]] = field(default_factory=dict)
    """Sums over the training rows, by variable, which tell whether two models share their rows."""
    effects: tuple[AbsorbedEffect, ...] | None = optional()
    """Once they are fitted, they add to the offset."""
    instruments: tuple[Term, ...] | None = optional()
    endogenous: int | None = optional()
    """How many of the first terms the instruments stand in for. A fitted design has neither."""

    def range_of(self, column: str) -> tuple[float, float] | None:
        """In the training rows. Models of earlier formats know it only for a column that is a feature."""
        if column in self.variables:
            return self.variables[column].low, self.variables[column].high
        return (self.ranges[column][0], self.ranges[column][1]) if column in self.ranges else None

    @cached_property
    def columns(self) -> dict[str, Column]:
        return {column.name: column for column in self.inputs}

    @cached_property
    def variables(self) -> dict[str, Variable]:
        return {variable.name: variable for variable in self.features}

    @cached_property
    def numeric(self) -> list[Variable]:
        return [variable for variable in self.features if variable.levels is None]

    @property
    def classes(self) -> tuple[str, ...]:
        """Empty if the target is a number."""
        return self.target.levels or ()

    @property
    def fitted_target(self) -> str:
        return f"log({self.target.name})" if self.log_target else self.target.name

    @cached_property
    def needed_columns(self) -> list[str]:
        """Those that a prediction needs."""
        used = (name for variable in (*self.features, *self.offsets) for name in variable.columns)
        return list(dict.fromkeys([*used, *self.absorbed_columns]))

    @cached_property
    def absorbed_columns(self) -> list[str]:
        return [variable.name for effect in self.effects or () for variable in effect.variables]

    @cached_property
    def term_products(self) -> list[list[Product]]:
        return products_by_term(self.terms)

    @cached_property
    def products(self) -> tuple[Product, ...]:
        """The columns of the matrix, which has none for the intercept."""
        return tuple(factors for own in self.term_products for factors in own)

    @cached_property
    def has_splines(self) -> bool:
        return any(variable.spline for variable in self.features)

    @cached_property
    def is_smoothed(self) -> bool:
        """Whether some terms have penalties of their own."""
        return any(term.smooth or term.is_shrunk for term in self.terms)

    @property
    def stiffness_tolerance(self) -> float:
        """In degrees of freedom. Where every term is shrunk, only predictions matter, which need less."""
        return 0.03 if all(term.is_shrunk for term in self.terms) else 0.001

    @cached_property
    def positions(self) -> dict[frozenset[Factor], int]:
        """Of each column of the matrix, whatever the order of its factors."""
        return {frozenset(factors): position for position, factors in enumerate(self.products)}

    @cached_property
    def names(self) -> list[str]:
        """Of the coefficients, from the intercept on."""
        return [INTERCEPT, *map(product_name, self.products)]

    @cached_property
    def keys(self) -> tuple[Hashable, ...]:
        """One for each column and the target. Equal keys mean equal values, so summaries are shared."""
        bases = {v.name: (v.shift, v.scale, v.fill, v.spline) for v in self.features}
        own = ((factors, *(bases[factor.name] for factor in factors)) for factors in self.products)
        return *own, ("target", self.log_target, *(offset.name for offset in self.offsets))

    @cached_property
    def degree(self) -> int:
        return max((sum(term.degrees.values()) for term in self.terms), default=0)

    @cached_property
    def affine(self) -> tuple[Array, Array]:
        """Each column's shift and scale, where it is a variable by itself; else 0 and 1."""
        plain = [
            self.variables[p[0].name] if len(p) == 1 == p[0].power else Variable("") for p in self.products
        ]
        return np.array([v.shift for v in plain]), np.array([v.scale for v in plain])

    @cached_property
    def origins(self) -> Array:
        """For each column, how far its variables were shifted, in their scales. Rounding grows with it."""
        distances = {v.name: abs(v.shift) / v.scale for v in self.features}
        return np.array([sum(distances[factor.name] for factor in p) for p in self.products], dtype=float)

    def spans(self) -> list[float]:
        """For the intercept and each column, about how far it ranges in the variables' own units."""

        def span(factor: Factor) -> float:
            variable = self.variables[factor.name]
            if factor.level is not None:
                return 1.0
            size = variable.high - variable.low if factor.power == 1 else max(-variable.low, variable.high)
            return float(np.float64(size) ** factor.power)

        return [1.0, *(math.prod(map(span, factors)) for factors in self.products)]

    def is_rounding(self, error: float) -> bool:
        """Whether an error of the fitted target is so small that the fit is exact."""
        ends = [self.target.low, self.target.high]
        low, high = np.log(ends) if self.log_target else ends
        size = max(-low, high, float(self.log_target))
        return not self.classes and bool(
            error <= min(_ROUNDED_SIZE * size, _ROUNDED_RANGE * (high - low or size))
        )

    def restricted(self, terms: Sequence[Term]) -> Design:
        """With only these terms, and the variables that they use."""
        used = {name for term in terms for name in term.degrees}
        return replace(self, terms=tuple(terms), features=tuple(v for v in self.features if v.name in used))

    def with_variables(self, changes: Mapping[str, Mapping[str, Any]]) -> Design:
        features = (replace(v, **changes[v.name]) if v.name in changes else v for v in self.features)
        return replace(self, features=tuple(features))

    def unshifted_for(self, kept: Array) -> Design | None:
        """If undoing some shift would give a coefficient to a dropped column that a kept one rests on."""
        if kept.all():
            return None
        products = [factors for factors, keep in zip(self.products, kept, strict=True) if keep]
        fixed = {factor.name for factors in products for factor in factors} - shiftable(
            products, self.intercept
        )
        stuck = {v.name: {"shift": 0.0} for v in self.numeric if v.shift and v.name in fixed}
        return self.with_variables(stuck) if stuck else None

    def trimmed(self) -> Design:
        """Without the inputs that only steered the fit."""
        others = filter(None, [self.target, self.weights, self.frequency])
        used = dict.fromkeys([*self.needed_columns, *(name for v in others for name in v.columns)])
        kept = {*used, *self.variables, *(v.name for v in [self.target, self.weights, *self.offsets] if v)}
        return replace(
            self,
            inputs=tuple(self.columns[name] for name in used),
            ranges={name: ends for name, ends in self.ranges.items() if name in kept},
            checksums={name: sums for name, sums in self.checksums.items() if name in kept},
        )

    def in_plain_terms(self, coefficients: Array, number: Any = float) -> Array:
        """Rows of coefficients for the matrix's columns, restated for powers of the variables as they are."""
        if self.degree <= 1 and number is float:  # no column is made of another, so no expansion is needed
            shift, scale = self.affine
            slopes = (coefficients[1:].T / scale).T
            return np.concatenate([[coefficients[0] - np.tensordot(shift, slopes, 1)], slopes])
        lines = {v.name: (1 / number(v.scale), -number(v.shift) / number(v.scale)) for v in self.numeric}
        result = coefficients * 0
        for made, original, multiplier in substitution(self.products, lines):
            result[made] += multiplier * coefficients[original]
        return result

    @cached_property
    def maker(self) -> MatrixMaker:
        return MatrixMaker(self.variables, self.products)

    def response(self, block: Block) -> Array:
        if self.target.levels is not None:
            return block.codes(self.target.name, self.target.levels).astype(float)
        return np.log(block[self.target.name]) if self.log_target else block[self.target.name]

    def offset(self, block: Block) -> Array | None:
        parts = [block[variable.name] for variable in self.offsets]
        parts += [effect.of(block) for effect in self.effects or () if len(effect.values)]
        return np.sum(parts, axis=0) if parts else None

    def response_less_offset(self, block: Block) -> Array:
        """What least squares has to explain."""
        offset = self.offset(block)
        return self.response(block) if offset is None else self.response(block) - offset

    def precisions(self, block: Block) -> Array | None:
        return _if_read(self.weights, block)

    def repeats(self, block: Block) -> Array | None:
        return _if_read(self.frequency, block)

    def row_weights(self, block: Block) -> Array | None:
        precisions, repeats = self.precisions(block), self.repeats(block)
        if precisions is None or repeats is None:
            return repeats if precisions is None else precisions
        return np.asarray(precisions * repeats)

    @cached_property
    def is_mostly_levels(self) -> bool:
        return len(self.products) > max(_FEWEST_SPARSE_COLUMNS, _SPARSE_GAIN * self.maker.entries_per_row)

    def batch(self, block: Block, sparse: bool = False) -> Batch:
        weights, repeats = self.row_weights(block), self.repeats(block)
        return replace(self.new_rows(block, sparse), y=self.response(block), weights=weights, repeats=repeats)

    def new_rows(self, block: Block, sparse: bool = False) -> Batch:
        """Rows to predict, which need no target."""
        x = self.maker.sparse_matrix(block) if sparse else self.maker.columns(block)[:-1].T
        return Batch(x, np.broadcast_to(np.nan, len(block)), None, block.lines, offset=self.offset(block))

    @cached_property
    def _counted_keys(self) -> tuple[Hashable, ...]:
        key_of = dict(zip(self.products, self.keys, strict=False))
        levels = [key_of.get((factor,), factor) for factor in self.maker.level_numbers]
        others = (key_of[factors] for factors in self.maker.without_levels.products)
        return *levels, *others, *self.keys[len(self.products) :]

    def _counting_pays(self, rows: int) -> bool:
        """Counting costs a pass for each pair of columns, so many small categories are multiplied."""
        categories, width = len(self.maker.categories), len(self.products)
        if not categories or width > _MOST_DENSE_COLUMNS:
            return categories > 0
        passes = categories * (categories / 2 + len(self.maker.without_levels.products) + 1)
        seconds_to_count = passes * (5e-6 + 2e-9 * rows)
        seconds_to_multiply = rows * (1e-9 * width + 1e-11 * width**2)
        return seconds_to_count < seconds_to_multiply

    def _summarised_columns(self, maker: MatrixMaker, block: Block) -> Array:
        columns = maker.columns(block)
        columns[-1] = self.response_less_offset(block)
        return columns

    def summary(self, block: Block, factored: bool = False) -> Summary:
        """Its columns come in any order, and may be too many: select `keys` once all are merged."""
        counts = not factored and self._counting_pays(len(block))
        columns = self._summarised_columns(self.maker.without_levels if counts else self.maker, block)
        weights, repeats = self.row_weights(block), self.repeats(block)
        if not counts:
            return Summary.of(self.keys, columns, weights, factored=factored, repeats=repeats)
        categories = [
            (codes, len(self.maker.categories[name])) for name, codes in self.maker.codes(block).items()
        ]
        return Summary.of(self._counted_keys, columns, weights, categories, repeats=repeats)


def _if_read(variable: Variable | None, block: Block) -> Array | None:
    return block[variable.name] if variable and variable.name in block.positions else None
