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
from regcli.design.terms import (
    INTERCEPT,
    Factor,
    Product,
    Term,
    product_name,
    products_by_term,
    shiftable,
    substitution,
)
from regcli.design.variables import Variable
from regcli.numerics.arrays import Array, Batch
from regcli.tables.block import Block
from regcli.tables.columns import Column

_FEWEST_SPARSE_COLUMNS = 100
_SPARSE_GAIN = 8
"""A sparse matrix pays only if its columns are over this many times its entries in a row."""
_EXACT_SHARE_OF_SIZE = 2e-14
_EXACT_SHARE_OF_RANGE = 1e-9
"""A fit is exact if its error is within both these shares: of the target's size, and of its range."""


@dataclass(frozen=True, eq=False)
class Design:
    """A model file holds these fields under their names."""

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
    """Once the absorbed effects are fitted, they add to the offset."""
    instruments: tuple[Term, ...] | None = optional()
    endogenous: int | None = optional()
    """How many of the first terms the instruments stand in for. A fitted design has neither."""

    def range_of(self, column: str) -> tuple[float, float] | None:
        """Return a column's least and greatest value in the training rows.

        Models of earlier formats know them only for a column that is a feature.
        """
        if column in self.variables:
            return self.variables[column].low, self.variables[column].high
        if column in self.ranges:
            low, high = self.ranges[column]
            return low, high
        return None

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
        """The target's classes. There are none if it is a number."""
        return self.target.levels or ()

    @property
    def fitted_target(self) -> str:
        return f"log({self.target.name})" if self.log_target else self.target.name

    @cached_property
    def needed_columns(self) -> list[str]:
        """The columns that a prediction needs."""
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
        return tuple(factors for products in self.term_products for factors in products)

    @cached_property
    def has_splines(self) -> bool:
        return any(variable.spline for variable in self.features)

    @cached_property
    def scaled(self) -> list[Variable]:
        """The features and the offsets that hold a scale()."""
        return [variable for variable in (*self.features, *self.offsets) if variable.is_scaled]

    @cached_property
    def is_smoothed(self) -> bool:
        """Whether some terms have penalties of their own."""
        return any(term.smooth or term.is_shrunk for term in self.terms)

    @property
    def stiffness_tolerance(self) -> float:
        """How closely to choose the smooths' degrees of freedom.

        Where every term is shrunk, only predictions matter, which need less precision.
        """
        return 0.03 if all(term.is_shrunk for term in self.terms) else 0.001

    @cached_property
    def positions(self) -> dict[frozenset[Factor], int]:
        """The position of each column of the matrix, whatever the order of its factors."""
        return {frozenset(factors): position for position, factors in enumerate(self.products)}

    @cached_property
    def names(self) -> list[str]:
        """The coefficients' names, from the intercept on."""
        return [INTERCEPT, *map(product_name, self.products)]

    @cached_property
    def keys(self) -> tuple[Hashable, ...]:
        """A key for each column and the target. Equal keys mean equal values, so summaries are shared."""
        bases = {v.name: (v.shift, v.scale, v.fill, v.spline) for v in self.features}
        column_keys = [(factors, *(bases[factor.name] for factor in factors)) for factors in self.products]
        target_key = ("target", self.log_target, *(offset.name for offset in self.offsets))
        return *column_keys, target_key

    @cached_property
    def degree(self) -> int:
        return max((sum(term.degrees.values()) for term in self.terms), default=0)

    @cached_property
    def affine(self) -> tuple[Array, Array]:
        """Each column's shift and scale. They are 0 and 1, unless the column is a variable by itself."""
        shifts = np.zeros(len(self.products))
        scales = np.ones(len(self.products))
        for position, factors in enumerate(self.products):
            if len(factors) == 1 and factors[0].power == 1:
                variable = self.variables[factors[0].name]
                shifts[position] = variable.shift
                scales[position] = variable.scale
        return shifts, scales

    @cached_property
    def origins(self) -> Array:
        """For each column, how far its variables were shifted, in their scales. Rounding grows with it."""
        distances = {v.name: abs(v.shift) / v.scale for v in self.features}
        totals = [sum(distances[factor.name] for factor in factors) for factors in self.products]
        return np.array(totals, dtype=float)

    def spans(self) -> list[float]:
        """Estimate how far the intercept's column and each other ranges, in the variables' units."""

        def span(factor: Factor) -> float:
            variable = self.variables[factor.name]
            if factor.level is not None:
                return 1.0
            size = variable.high - variable.low if factor.power == 1 else max(-variable.low, variable.high)
            return float(np.float64(size) ** factor.power)  # a Python float would raise on overflow

        return [1.0, *(math.prod(map(span, factors)) for factors in self.products)]

    def is_rounding(self, error: float) -> bool:
        """Whether an error of the fitted target is so small that the fit is exact."""
        if self.classes:
            return False
        ends = [self.target.low, self.target.high]
        low, high = np.log(ends) if self.log_target else ends
        size = max(-low, high)
        if self.log_target:  # a logarithm near 0 still carries the rounding of a number near 1
            size = max(size, 1.0)
        spread = (high - low) or size
        return bool(error <= min(_EXACT_SHARE_OF_SIZE * size, _EXACT_SHARE_OF_RANGE * spread))

    def restricted(self, terms: Sequence[Term]) -> Design:
        """Keep only these terms, and the variables that they use."""
        used = {name for term in terms for name in term.degrees}
        return replace(self, terms=tuple(terms), features=tuple(v for v in self.features if v.name in used))

    def with_variables(self, changes: Mapping[str, Mapping[str, Any]]) -> Design:
        """Change some fields of some features, as in {"age": {"shift": 0.0}}."""
        features = (replace(v, **changes[v.name]) if v.name in changes else v for v in self.features)
        return replace(self, features=tuple(features))

    def unshifted_for(self, kept: Array) -> Design | None:
        """Remove the shifts that the `kept` columns cannot undo, or return None if there are none.

        Undoing such a shift would give a coefficient to a column that was dropped.
        """
        if kept.all():
            return None
        products = [factors for factors, keep in zip(self.products, kept, strict=True) if keep]
        used = {factor.name for factors in products for factor in factors}
        unshiftable = used - shiftable(products, self.intercept)
        changes = {v.name: {"shift": 0.0} for v in self.numeric if v.shift and v.name in unshiftable}
        return self.with_variables(changes) if changes else None

    def trimmed(self) -> Design:
        """Drop the inputs that only steered the fit."""
        for_scoring = [variable for variable in (self.target, self.weights, self.frequency) if variable]
        used = dict.fromkeys([*self.needed_columns, *(name for v in for_scoring for name in v.columns)])
        checked = [variable.name for variable in (self.target, self.weights, *self.offsets) if variable]
        kept = {*used, *self.variables, *checked}
        return replace(
            self,
            inputs=tuple(self.columns[name] for name in used),
            ranges={name: ends for name, ends in self.ranges.items() if name in kept},
            checksums={name: sums for name, sums in self.checksums.items() if name in kept},
        )

    def in_plain_terms(self, coefficients: Array, number: Any = float) -> Array:
        """Restate coefficients for the variables as they are, with no shifts or scales.

        The first axis runs over the intercept and the columns. `number` is float, or Fraction to be exact.
        """
        if self.degree <= 1 and number is float:  # no column is made of another, so no expansion is needed
            shift, scale = self.affine
            slopes = (coefficients[1:].T / scale).T
            intercept = coefficients[0] - np.tensordot(shift, slopes, 1)
            return np.concatenate([[intercept], slopes])
        lines = {v.name: (1 / number(v.scale), -number(v.shift) / number(v.scale)) for v in self.numeric}
        restated = coefficients * 0
        for column, original, multiplier in substitution(self.products, lines):
            restated[column] += multiplier * coefficients[original]
        return restated

    @cached_property
    def maker(self) -> MatrixMaker:
        return MatrixMaker(self.variables, self.products)

    def response(self, block: Block) -> Array:
        """Return the target as it is fitted: a number, its logarithm, or the position of a class."""
        if self.target.levels is not None:
            return block.codes(self.target.name, self.target.levels).astype(float)
        return np.log(block[self.target.name]) if self.log_target else block[self.target.name]

    def offset(self, block: Block) -> Array | None:
        parts = [block[variable.name] for variable in self.offsets]
        parts += [effect.of(block) for effect in self.effects or () if len(effect.values)]
        return np.sum(parts, axis=0) if parts else None

    def response_less_offset(self, block: Block) -> Array:
        """Return what least squares has to explain."""
        offset = self.offset(block)
        return self.response(block) if offset is None else self.response(block) - offset

    def precisions(self, block: Block) -> Array | None:
        return _if_read(self.weights, block)

    def repeats(self, block: Block) -> Array | None:
        return _if_read(self.frequency, block)

    def row_weights(self, block: Block) -> Array | None:
        """Multiply each row's weight by its frequency, as far as there are any."""
        precisions = self.precisions(block)
        repeats = self.repeats(block)
        if precisions is None:
            return repeats
        if repeats is None:
            return precisions
        return np.asarray(precisions * repeats)

    @cached_property
    def is_mostly_levels(self) -> bool:
        return len(self.products) > max(_FEWEST_SPARSE_COLUMNS, _SPARSE_GAIN * self.maker.entries_per_row)

    def batch(self, block: Block, sparse: bool = False) -> Batch:
        """Make rows to fit or to score."""
        return replace(
            self.new_rows(block, sparse),
            y=self.response(block),
            weights=self.row_weights(block),
            repeats=self.repeats(block),
        )

    def new_rows(self, block: Block, sparse: bool = False) -> Batch:
        """Make rows to predict, which need no target."""
        x = self.maker.sparse_matrix(block) if sparse else self.maker.columns(block)[:-1].T
        unknown_target = np.broadcast_to(np.nan, len(block))
        return Batch(x, unknown_target, None, block.lines, offset=self.offset(block))


def _if_read(variable: Variable | None, block: Block) -> Array | None:
    return block[variable.name] if variable and variable.name in block.positions else None
