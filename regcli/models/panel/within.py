"""The columns less their fit on the effects. It holds values by level, and remakes the rows in each pass."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from regcli.design.training.dataset import Dataset
from regcli.design.training.numbering import Numbering
from regcli.models.panel.projection import Projection
from regcli.numerics.arrays import Array, triangle_of
from regcli.tables.block import Block


def span_of(block: Block) -> slice:
    return slice(block.index[0], block.index[-1] + 1)


class Within:
    """Its columns are the design's and then the target. A plain intercept is an effect of one level."""

    def __init__(self, data: Dataset, effects: Sequence[Numbering], target: Array, weights: Array) -> None:
        self.data, self.effects, self.target, self.weights = data, effects, target, weights
        self.weight = float(weights.sum())
        self.centre = np.zeros(data.width + 1)
        if effects:  # any value near the mean saves the digits
            self.centre = data.design.maker.columns(data.training.profile.sample).mean(axis=1)
            self.centre[-1] = target @ weights / self.weight
        sums, self.lengths = self._level_sums()
        self.means = self.centre + (sums[0].sum(axis=1) / self.weight if effects else 0)
        self.projection = Projection(effects, weights) if effects else None
        solved = self.projection.solve(sums, self.lengths) if self.projection else []
        self.values = [np.ascontiguousarray(values.T) for values in solved]
        """Each effect's, as (levels, columns)."""

    def _centred(self, block: Block) -> Array:
        columns = self.data.design.maker.columns(block)
        columns[-1] = self.target[span_of(block)]
        columns -= self.centre[:, None]
        return columns

    def _level_sums(self) -> tuple[list[Array], Array]:
        """And the columns' lengths."""

        def weighted(block: Block) -> tuple[slice, Array, Array]:
            columns = self._centred(block)
            products = columns * self.weights[span_of(block)]
            return span_of(block), products, np.einsum("ij,ij->i", columns, products)

        sums, squares = (
            [np.zeros((len(self.centre), effect.size)) for effect in self.effects],
            0 * self.centre,
        )
        for rows, products, own in self.data.subset.rows.map(weighted, self.data.width):
            squares += own
            for effect, totals in zip(self.effects, sums, strict=True):
                codes = effect.codes[rows].astype(np.intp)
                for total, column in zip(totals, products, strict=True):
                    np.add.at(total, codes, column)
        return sums, np.sqrt(squares)

    def columns(self, block: Block) -> Array:
        """As (rows, columns)."""
        columns = self._centred(block).T
        for effect, values in zip(self.effects, self.values, strict=True):
            columns -= values.take(effect.codes[span_of(block)], axis=0)
        return columns

    @cached_property
    def triangle(self) -> Array:
        """A few rows with the same weighted cross-products as all."""

        def own(block: Block) -> Array:
            return triangle_of(self.columns(block) * np.sqrt(self.weights[span_of(block), None]))

        found = np.zeros((0, len(self.centre)))
        for part in self.data.subset.rows.map(own, self.data.width):
            found = triangle_of(np.vstack([found, part]))
        return found

    def column(self, position: int) -> Array:
        """One column alone, as a mix of them all."""
        mixing = np.zeros(len(self.centre))
        mixing[position] = 1
        return mixing

    def mixed(self, mixing: Array) -> Array:
        """One mix of the columns, in every row."""
        parts = self.data.subset.rows.map(lambda block: self.columns(block) @ mixing, self.data.width)
        return np.concatenate(list(parts))
