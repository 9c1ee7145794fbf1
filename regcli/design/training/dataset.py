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
_MOST_HELD_CELLS, _MOST_HELD_SPLINE_CELLS = 200_000, 10_000_000
"""Smooths take longer to make again, and are fitted in more passes."""
_MOST_SAMPLED_ROWS = 25_000


@dataclass(frozen=True, eq=False)
class Dataset:
    training: Training
    subset: Subset
    design: Design
    is_sparse: bool = False
    groups: Array | None = None
    """Each row's, in place of those that the roles give."""
    batch_of: Callable[[Block], Batch] | None = None
    """In place of the design's own way."""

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
        """Judged by all the rows, since a pass over some of them reads them all."""
        whole = self.training.whole.count * max(self.width + 1, len(self.training.roles.columns))
        return whole <= CHEAP_CELLS and not self.training.spec.reading.scheduler

    @property
    def classes(self) -> int:
        """How many the target has; 0 if it is a number."""
        return len(self.design.classes)

    @cached_property
    def summary(self) -> Summary:
        """Cross-products, unless high powers call for a factor from the start, or the rows are fewer."""
        has_high_powers = self.design.degree > 2 and self.width <= _MOST_FACTORED_COLUMNS
        return self._summarise(factored=has_high_powers or self.is_wide)

    @property
    def is_wide(self) -> bool:
        """Judged by all the rows, so that the folds agree."""
        return self.width > self.training.whole.count and not self.design.is_smoothed

    @cached_property
    def compact(self) -> Dataset:
        """The same, with sparse batches if most columns are levels. They serve only for products."""
        return replace(self, is_sparse=True) if self.design.is_mostly_levels else self

    @property
    def _row_cells(self) -> int:
        return 2 * self.design.maker.entries_per_row if self.is_sparse else self.width

    @cached_property
    def factored_summary(self) -> Summary:
        return self._summarise(factored=True)

    def _summarise(self, factored: bool) -> Summary:
        """Standardising would blow rounding up into a feature, so columns that vary by no more are level."""
        fills_differ = self.design.impute and self.imputed and not self.is_cheap
        if (
            fills_differ
            and self.design.degree == 1
            and not self.design.has_splines
            and self.width <= _MOST_MIXED_COLUMNS
        ):
            summary = filled_summary(self.subset, self.design, list(self.imputed), factored)
        else:
            summary = self.subset.summary(self.design, factored)
        sizes = np.abs(summary.mean) + np.r_[self.design.origins, 0]
        constant = (summary.deviation <= ROUNDING * sizes) & (summary.deviation > 0)
        return summary.levelled(constant) if constant.any() else summary

    def batcher(self) -> Callable[[Block], Batch]:
        batch = self.batch_of or partial(self.design.batch, sparse=self.is_sparse)
        groups, grouping = self.groups, self.training.roles.grouping
        if groups is not None:
            return lambda block: replace(batch(block), groups=groups[block.index])
        if grouping is None:
            return batch
        name, levels = self.training.key(grouping)
        return lambda block: replace(
            batch(block), groups=block[name] if levels is None else block.codes(name, levels)
        )

    @cached_property
    def _held(self) -> list[Batch] | None:
        is_grouped = self.training.spec.columns.by  # every group's rows would stay in memory
        most = _MOST_HELD_SPLINE_CELLS if self.design.is_smoothed else _MOST_HELD_CELLS
        few = self.cells <= most and not is_grouped
        return list(self.subset.rows.map(self.batcher(), self._row_cells)) if few else None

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
        """Every row at once."""
        way_out = "Use fewer rows or columns, or a linear method."
        limits.require_memory(3 * self.cells, "This method holds all the rows, and", way_out)
        return Batch.join(list(self.map(lambda batch: batch)))

    def thinned(self, most: int) -> Dataset:
        """At most so many random rows."""
        if self.count <= most:
            return self
        mask = np.zeros(self.count, dtype=bool)
        random = np.random.default_rng(self.subset.split.seed)
        mask[random.choice(self.count, most, replace=False)] = True
        return replace(self, subset=self.subset.where(lambda: mask, most))

    def refolded(self) -> Dataset:
        """The same rows in five folds, whatever the split, with groups and time still respected."""
        return replace(self, subset=self.subset.where(lambda: np.ones(self.count, dtype=bool), self.count))

    def sample(self) -> Block:
        """Some rows, at no cost: all of them if they are few."""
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
        split, sample = self.training.split, self.training.profile.sample
        if not split.ordered:
            return []
        times = sample[split.order[0]] if split.order else sample.index
        order = np.argsort(times, kind="stable")[: np.count_nonzero(~np.isnan(times))]
        steps = {v.name: np.diff(sample[v.name][order]) for v in self.design.numeric}
        is_later = np.diff(times[order]) > 0
        return [
            name
            for name, own in steps.items()
            if ((own[is_later] >= 0).all() or (own[is_later] <= 0).all()) and np.count_nonzero(own) > 1
        ]

    def folds(self) -> tuple[int, Iterator[tuple[Dataset, Dataset]]]:
        """How many (training, held-out) pairs there are, and the pairs."""
        count, pairs = self.subset.pairs()
        return count, (self.fold(train, test) for train, test in pairs)

    def fold(self, train: Subset, test: Subset) -> tuple[Dataset, Dataset]:
        """Both sides take their fills and their knots from the training side alone."""
        design = self.design
        if design.impute and self.imputed:
            design = with_means_of(train, design, list(self.imputed))
        if design.has_splines:
            features = (
                with_knots(v, train.sample, train.rows.column, design.frequency) if v.spline else v
                for v in design.features
            )
            design = replace(design, features=tuple(features))
        return replace(self, subset=train, design=design), replace(self, subset=test, design=design)
