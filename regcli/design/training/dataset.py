"""Rows seen through a design: all that a method needs in order to fit."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from regcli.core import limits
from regcli.design.design import Design
from regcli.design.learn import with_knots
from regcli.design.terms import Term
from regcli.design.training.filling import filled_summary, with_means_of
from regcli.design.training.folds import Subset
from regcli.design.training.scaling import rescaled, with_scales_of
from regcli.design.training.summaries import Summariser
from regcli.design.training.training import Training
from regcli.numerics.arrays import Array, Batch
from regcli.numerics.parallel import total
from regcli.numerics.summary import Summary
from regcli.numerics.tolerances import ROUNDING
from regcli.tables.block import Block

CHEAP_CELLS = 4_000_000
"""Up to this, a pass over the rows is not worth avoiding."""
_MOST_FACTORED_COLUMNS = 300
_MOST_MIXED_COLUMNS = 500
_MOST_HELD_CELLS = 200_000
"""Up to this, the batches stay in memory between passes."""
_MOST_HELD_SPLINE_CELLS = 10_000_000
"""Smooths take longer to make again, and are fitted in more passes."""
_MOST_SAMPLED_ROWS = 25_000


@dataclass(frozen=True, eq=False)
class Dataset:
    training: Training
    subset: Subset
    design: Design
    is_sparse: bool = False
    groups: Array | None = None
    """Each row's group, in place of the one that the roles give."""
    batch_of: Callable[[Block], Batch] | None = None
    """How to make a batch, in place of `Design.batch`."""

    def restricted(self, terms: Sequence[Term]) -> Dataset:
        return replace(self, design=self.design.restricted(terms))

    @property
    def count(self) -> int:
        return self.subset.count

    @property
    def observations(self) -> int:
        """The n of the statistics: a row counts as often as its frequency says."""
        return self.summary.count if self.design.frequency else self.count

    @property
    def width(self) -> int:
        return len(self.design.products)

    @property
    def cells(self) -> int:
        return self.count * (self._row_cells + 1)

    @property
    def is_cheap(self) -> bool:
        """Whether a pass costs little. All the rows count, since a pass over some of them reads them all."""
        cells = self.training.whole.count * max(self.width + 1, len(self.training.roles.columns))
        return cells <= CHEAP_CELLS and not self.training.spec.reading.scheduler

    @property
    def classes(self) -> int:
        """How many classes the target has, or 0 if it is a number."""
        return len(self.design.classes)

    @cached_property
    def summary(self) -> Summary:
        """The cross-products, or a QR factor if powers are high or the rows are fewer than the columns."""
        has_high_powers = self.design.degree > 2 and self.width <= _MOST_FACTORED_COLUMNS
        return self._summarise(factored=has_high_powers or self.is_wide)

    @property
    def is_wide(self) -> bool:
        """Whether the columns outnumber the rows. All the rows count, so that the folds agree."""
        return self.width > self.training.whole.count and not self.design.is_smoothed

    @cached_property
    def compact(self) -> Dataset:
        """The same rows, in sparse batches if most columns are levels. Those serve only for products."""
        return replace(self, is_sparse=True) if self.design.is_mostly_levels else self

    @property
    def _row_cells(self) -> int:
        return 2 * self.design.maker.entries_per_row if self.is_sparse else self.width

    @cached_property
    def factored_summary(self) -> Summary:
        return self._summarise(factored=True)

    def _summarise(self, factored: bool) -> Summary:
        if self._fills_by_algebra:
            summary = filled_summary(self.subset, self.design, list(self.imputed), factored)
        else:
            summary = self.subset.summary(Summariser(self.design), factored)
        # Standardising would blow rounding up into a feature, so a column that varies by no more is levelled.
        sizes = np.abs(summary.mean) + np.r_[self.design.origins, 0]
        is_only_rounding = (summary.deviation > 0) & (summary.deviation <= ROUNDING * sizes)
        return summary.levelled(is_only_rounding) if is_only_rounding.any() else summary

    @property
    def _fills_by_algebra(self) -> bool:
        """Whether one summary can serve every fold's fills, and another pass for each would be slow."""
        design = self.design
        if not design.impute or not self.imputed or self.is_cheap:
            return False
        return design.degree == 1 and not design.has_splines and self.width <= _MOST_MIXED_COLUMNS

    def batcher(self) -> Callable[[Block], Batch]:
        """Return the function that makes a block into a batch, with its rows' groups if there are any."""
        batch_of = self.batch_of or partial(self.design.batch, sparse=self.is_sparse)
        groups_of = self._group_finder()
        if groups_of is None:
            return batch_of
        return lambda block: replace(batch_of(block), groups=groups_of(block))

    def _group_finder(self) -> Callable[[Block], Array] | None:
        groups = self.groups
        if groups is not None:
            return lambda block: groups[block.index]
        grouping = self.training.roles.grouping
        if grouping is None:
            return None
        name, levels = self.training.key(grouping)
        if levels is None:
            return lambda block: block[name]
        return lambda block: block.codes(name, levels)

    @cached_property
    def _held(self) -> list[Batch] | None:
        """The batches, if they are small enough to keep."""
        if self.training.spec.columns.by:  # every group's rows would stay in memory
            return None
        most = _MOST_HELD_SPLINE_CELLS if self.design.is_smoothed else _MOST_HELD_CELLS
        if self.cells > most:
            return None
        return list(self.subset.rows.map(self.batcher(), self._row_cells))

    def map[T](self, function: Callable[[Batch], T]) -> Iterator[T]:
        if self._held is not None:
            return map(function, self._held)
        batch = self.batcher()
        return self.subset.rows.map(lambda block: function(batch(block)), self._row_cells)

    def reduce[T](self, function: Callable[[Batch], T]) -> T:
        if self._held is not None:
            return total(map(function, self._held))
        batch = self.batcher()
        return self.subset.rows.reduce(lambda block: function(batch(block)), self._row_cells)

    def arrays(self) -> Batch:
        """Return every row in one batch."""
        way_out = "Use fewer rows or columns, or a linear method."
        limits.require_memory(3 * self.cells, "This method holds all the rows, and", way_out)
        return Batch.join(list(self.map(lambda batch: batch)))

    def thinned(self, most: int) -> Dataset:
        """Keep at most so many random rows. They are drawn by position, so this takes no pass."""
        if self.count <= most:
            return self
        mask = np.zeros(self.count, dtype=bool)
        random = np.random.default_rng(self.subset.split.seed)
        mask[random.choice(self.count, most, replace=False)] = True
        return replace(self, subset=self.subset.where(lambda: mask, most))

    def refolded(self) -> Dataset:
        """Put the same rows in five folds, whatever the split, with groups and time still respected."""
        return replace(self, subset=self.subset.where(lambda: np.ones(self.count, dtype=bool), self.count))

    def sample(self) -> Block:
        """Return some rows at little or no cost: all of them if they are few."""
        if len(self.subset.sample) < self.count <= _MOST_SAMPLED_ROWS and self.is_cheap:
            return Block.join(list(self.subset.rows.map(lambda block: block)))
        return self.subset.sample

    @cached_property
    def imputed(self) -> dict[str, int]:
        """How many gaps there are to fill in each numeric variable that has any."""
        profile = self.training.profile
        gaps = dict(zip(profile.names, (profile.observations - profile.present).tolist(), strict=True))
        return {v.name: int(gaps[v.name]) for v in self.design.numeric if gaps[v.name]}

    @cached_property
    def trends(self) -> list[str]:
        """The features that count time, if the rows are split by it. A forecast lies beyond their range."""
        split = self.training.split
        if not split.ordered:
            return []
        sample = self.training.profile.sample
        times = sample[split.order.name] if split.order else sample.index
        order = np.argsort(times, kind="stable")[: np.count_nonzero(~np.isnan(times))]  # gaps sort last
        is_later = np.diff(times[order]) > 0

        def is_monotonic(values: Array) -> bool:
            steps = np.diff(values[order])
            goes_one_way = (steps[is_later] >= 0).all() or (steps[is_later] <= 0).all()
            return bool(goes_one_way and np.count_nonzero(steps) > 1)

        return [variable.name for variable in self.design.numeric if is_monotonic(sample[variable.name])]

    def folds(self) -> tuple[int, Iterator[tuple[Dataset, Dataset]]]:
        """Return how many (training, held-out) pairs there are, and the pairs."""
        count, pairs = self.subset.pairs()
        return count, (self.fold(train, test) for train, test in pairs)

    def fold(self, train: Subset, test: Subset) -> tuple[Dataset, Dataset]:
        """Make a pair whose two sides take their scales, fills and knots from the training side alone."""
        design = self.design
        if design.scaled:
            design = with_scales_of(train.rows, design)
            train = rescaled(train, design)
            test = rescaled(test, design)
        if design.impute and self.imputed:
            design = with_means_of(train, design, list(self.imputed))
        if design.has_splines:
            features = (
                with_knots(v, train.sample, train.rows.column, design.frequency) if v.spline else v
                for v in design.features
            )
            design = replace(design, features=tuple(features))
        return replace(self, subset=train, design=design), replace(self, subset=test, design=design)
