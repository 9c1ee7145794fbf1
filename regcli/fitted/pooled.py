"""Many groups' predictors as one, where only their numbers differ.

A call to a predictor has a fixed cost, which is most of the work if it gets only a few rows of each block.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import cast

import numpy as np

from regcli.design.training.rows import positions_by_code
from regcli.fitted.predictor import Predictor
from regcli.fitted.serialise import to_json
from regcli.models.covariance import Interval
from regcli.models.linear.coefficients import Coefficients
from regcli.numerics.arrays import Array, Batch
from regcli.tables.block import Block


def shared_form(predictor: Predictor, interval: Interval | None) -> Hashable:
    """Give all that predictors must have in common to be pooled. One that cannot be is its own form."""
    design = predictor.design
    solution = predictor.solution
    if not isinstance(solution, Coefficients) or solution.undetermined is not None or design.effects:
        return predictor
    if interval and not solution.has_interval(interval):
        return predictor
    features = tuple((variable.name, variable.levels, variable.spline) for variable in design.features)
    computed = repr(
        [variable.expression for variable in (*design.features, *design.offsets)]
    )  # scale() learns
    family = repr(to_json(solution.family))  # links compare by identity
    return design.terms, features, computed, design.classes, design.accepts_new_levels, family


def pooled(members: Sequence[Predictor], member_of: Callable[[Block], Array]) -> Predictor:
    """Join predictors of one form. `member_of` gives the position among them of each row's own."""
    first = members[0]
    if len(members) == 1:
        return first
    figures = _Figures.of(members)
    # Rows within this range are within every member's.
    lows = figures.low.max(axis=1).tolist()
    highs = figures.high.min(axis=1).tolist()
    changes = {
        variable.name: {"low": low, "high": high, "shift": 0.0, "scale": 1.0}
        for variable, low, high in zip(first.design.numeric, lows, highs, strict=True)
    }
    design = first.design.with_variables(changes)
    solutions = [cast(Coefficients, member.solution) for member in members]
    return _Pool(design, first.solution, figures=figures, solutions=solutions, member_of=member_of)


@dataclass(frozen=True)
class _Figures:
    """These fields of the members' numeric variables, each as (variables, members). None becomes NaN."""

    low: Array
    high: Array
    shift: Array
    scale: Array
    fill: Array

    @staticmethod
    def of(members: Sequence[Predictor]) -> _Figures:
        def gathered(name: str) -> Array:
            by_member = [
                [getattr(variable, name) for variable in member.design.numeric] for member in members
            ]
            return np.array(by_member, dtype=float).T.copy()

        return _Figures(*(gathered(declared.name) for declared in fields(_Figures)))


@dataclass(frozen=True, eq=False, kw_only=True)
class _Pool(Predictor):
    """Its design and its solution give the form, and each row's member gives the numbers."""

    figures: _Figures
    solutions: Sequence[Coefficients]
    member_of: Callable[[Block], Array]

    @cached_property
    def _coefficients(self) -> Array:
        """These have the shape (1 + columns, outputs, members)."""
        return np.stack([solution.values for solution in self.solutions], axis=-1)

    def _training_ranges(self, block: Block) -> tuple[Array, Array]:
        members = self.member_of(block)
        return self.figures.low.take(members, axis=1), self.figures.high.take(members, axis=1)

    def _new_rows(self, block: Block) -> Batch:
        members = self.member_of(block)
        rows = self.design.new_rows(self._standardised(block, members))
        return replace(rows, groups=members, offset=self.design.offset(block))

    def _standardised(self, block: Block, members: Array) -> Block:
        """Fill, shift and scale each row's numbers as its member's design would."""
        values = block.values.copy()
        for place, variable in enumerate(self.design.numeric):
            column = values[block.positions[variable.name]]
            is_gap = np.isnan(column)
            column[is_gap] = self.figures.fill[place, members[is_gap]]
            column -= self.figures.shift[place].take(members)
            column /= self.figures.scale[place].take(members)
        return replace(block, values=values)

    def _predictions(self, rows: Batch) -> Array:
        assert rows.groups is not None
        by_row = self._coefficients.take(rows.groups, axis=-1)
        eta = by_row[0] + np.einsum("cor,rc->or", by_row[1:], rows.x)
        if rows.offset is not None:
            eta += rows.offset
        return self.solutions[0].family.predict(eta)

    def _ends(self, rows: Batch, centre: Array, noise: Array, interval: Interval, level: float) -> Array:
        assert rows.groups is not None
        ends = np.empty((2, len(rows)))
        for member, chosen in positions_by_code(rows.groups).items():
            ends[:, chosen] = self.solutions[member].interval(rows[chosen], interval, level, noise[chosen])
        return ends
