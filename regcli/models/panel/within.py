"""The columns less their fit on the effects.

One pass over the rows sums each column by level, and `Projection` turns the sums into a value for each level.
Only those values are kept. Each later pass makes the rows again and subtracts their levels' values.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from regcli.design.training.dataset import Dataset
from regcli.design.training.numbering import Numbering
from regcli.models.panel.projection import Projection
from regcli.numerics.arrays import Array, triangle_of
from regcli.tables.block import Block


def span_of(block: Block) -> slice:
    """Return the block's place in an array that has an entry for every row."""
    return slice(block.index[0], block.index[-1] + 1)


@dataclass(frozen=True, eq=False)
class _WeightedBlock:
    """What a block of rows adds to the sums."""

    rows: slice
    columns: Array
    """They are centred and multiplied by the weights, as (columns, rows)."""
    squares: Array
    """Each centred column's weighted sum of squares."""


class Within:
    """The design's columns, and then the target, with the effects taken out.

    A plain intercept is an effect of one level. With no effects at all, the columns stay as they are.
    """

    def __init__(self, data: Dataset, effects: Sequence[Numbering], target: Array, weights: Array) -> None:
        self.data = data
        self.effects = effects
        self.target = target
        self.weights = weights
        self.total_weight = float(weights.sum())
        self.centre = self._rough_means() if effects else np.zeros(data.width + 1)
        """Subtracting it first saves digits and changes no fit, since the effects absorb a constant."""

        level_sums, squares = self._sums()
        self.lengths = np.sqrt(squares)
        """The columns' weighted lengths about the centre, before the effects are taken out."""
        self.means = self.centre
        """The columns' weighted means, or 0 if there are no effects."""
        self.projection: Projection | None = None
        self.level_values: list[Array] = []
        """Each effect's fit to the centred columns, as (levels, columns)."""
        if effects:
            self.means = self.centre + level_sums[0].sum(axis=1) / self.total_weight
            self.projection = Projection(effects, weights)
            solved = self.projection.solve(level_sums, self.lengths)
            self.level_values = [np.ascontiguousarray(values.T) for values in solved]

    def _rough_means(self) -> Array:
        """Return the columns' means in a sample, which needs no pass, and the target's exact mean."""
        means: Array = self.data.design.maker.columns(self.data.training.profile.sample).mean(axis=1)
        means[-1] = self.target @ self.weights / self.total_weight
        return means

    def _centred(self, block: Block) -> Array:
        """Return the block's columns less the centre, as (columns, rows)."""
        columns = self.data.design.maker.columns(block)
        columns[-1] = self.target[span_of(block)]
        columns -= self.centre[:, None]
        return columns

    def _weighted(self, block: Block) -> _WeightedBlock:
        rows = span_of(block)
        columns = self._centred(block)
        weighted = columns * self.weights[rows]
        return _WeightedBlock(rows, weighted, np.einsum("ij,ij->i", columns, weighted))

    def _sums(self) -> tuple[list[Array], Array]:
        """Return each effect's weighted sums, as (columns, levels), and the columns' sums of squares."""
        width = len(self.centre)
        level_sums = [np.zeros((width, effect.size)) for effect in self.effects]
        squares = np.zeros(width)
        for block in self.data.subset.rows.map(self._weighted, self.data.width):
            squares += block.squares
            for effect, sums in zip(self.effects, level_sums, strict=True):
                codes = effect.codes[block.rows].astype(np.intp)
                for column_sums, column in zip(sums, block.columns, strict=True):
                    np.add.at(column_sums, codes, column)
        return level_sums, squares

    def columns(self, block: Block) -> Array:
        """Return the block's rows with the effects taken out, as (rows, columns)."""
        columns = self._centred(block).T
        for effect, values in zip(self.effects, self.level_values, strict=True):
            columns -= values.take(effect.codes[span_of(block)], axis=0)
        return columns

    @cached_property
    def triangle(self) -> Array:
        """Give R of the QR factorisation of all the weighted rows.

        Its few rows have the same cross-products as they do, so any least squares among the columns can use
        it.
        """

        def of_block(block: Block) -> Array:
            return triangle_of(self.columns(block) * np.sqrt(self.weights[span_of(block), None]))

        triangle = np.zeros((0, len(self.centre)))
        for part in self.data.subset.rows.map(of_block, self.data.width):
            triangle = triangle_of(np.vstack([triangle, part]))
        return triangle

    def mix_of(self, position: int) -> Array:
        """Return the mix that is one column alone."""
        mix = np.zeros(len(self.centre))
        mix[position] = 1
        return mix

    def in_rows(self, mix: Array) -> Array:
        """Return the value of a mix of the columns in every row."""
        parts = self.data.subset.rows.map(lambda block: self.columns(block) @ mix, self.data.width)
        return np.concatenate(list(parts))
