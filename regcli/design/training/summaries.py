"""Summaries of a design's columns and its target, from which least squares needs no more passes."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from regcli.design.design import Design
from regcli.design.matrix import MatrixMaker
from regcli.numerics.arrays import Array
from regcli.numerics.summary import Summary
from regcli.tables.block import Block

_MOST_DENSE_COLUMNS = 500
"""Past this, a run of rows as a dense matrix takes too much memory to be worth its speed."""

ByPart = dict[int, Summary]
"""A summary for each part of a split."""


@dataclass(frozen=True, eq=False)
class Summariser:
    design: Design
    gapped: Sequence[str] = ()
    """The variables whose gaps get indicator columns, which stand just before the target."""

    @cached_property
    def keys(self) -> tuple[Hashable, ...]:
        """The keys of the summary's columns."""
        *columns, target = self.design.keys
        return *columns, *(("gap", name) for name in self.gapped), target

    def of(self, block: Block, factored: bool = False) -> Summary:
        """Summarise a block. Its columns may be too many and in any order, so select `keys` at the end."""
        maker = self.design.maker
        weights = self.design.row_weights(block)
        repeats = self.design.repeats(block)
        if factored or not self._counting_pays(len(block)):
            return Summary.of(
                self.keys, self._columns(maker, block), weights, factored=factored, repeats=repeats
            )
        columns = self._columns(maker.without_levels, block)
        categories = [(codes, len(maker.categories[name])) for name, codes in maker.codes(block).items()]
        return Summary.of(self._counted_keys, columns, weights, categories, repeats=repeats)

    def by_part(self, block: Block, labels: Array, factored: bool = False) -> ByPart:
        """Summarise the rows of each part. `labels` has each row's part."""
        parts = np.flatnonzero(np.bincount(labels)).tolist()
        return {part: self.of(block.take(labels == part), factored) for part in parts}

    def _columns(self, maker: MatrixMaker, block: Block) -> Array:
        columns = maker.columns(block)
        columns[-1] = self.design.response_less_offset(block)
        if not self.gapped:
            return columns
        return np.vstack([columns[:-1], np.isnan(block.columns(self.gapped)), columns[-1]])

    def _counting_pays(self, rows: int) -> bool:
        """Whether to sum by level, in place of multiplying indicator columns.

        Counting costs a pass for each pair of columns, so many small categories are faster multiplied.
        """
        maker = self.design.maker
        categories = len(maker.categories)
        width = len(maker.products)
        if not categories:
            return False
        if width > _MOST_DENSE_COLUMNS:
            return True
        passes = categories * (categories / 2 + len(maker.without_levels.products) + 1)
        seconds_to_count = passes * (5e-6 + 2e-9 * rows)
        seconds_to_multiply = rows * (1e-9 * width + 1e-11 * width**2)
        return seconds_to_count < seconds_to_multiply

    @cached_property
    def _counted_keys(self) -> tuple[Hashable, ...]:
        """The keys where levels are counted: every level first, even a reference, and then the rest."""
        maker = self.design.maker
        key_of = dict(zip(maker.products, self.keys, strict=False))
        levels = [key_of.get((factor,), factor) for factor in maker.level_numbers]
        others = [key_of[factors] for factors in maker.without_levels.products]
        return *levels, *others, *self.keys[len(maker.products) :]
