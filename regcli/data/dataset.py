"""Rows seen through a design: all that a method needs in order to fit."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from regcli.compute.arrays import Array, Batch
from regcli.compute.parallel import total
from regcli.core import limits
from regcli.data.subset import Subset
from regcli.data.training import Training
from regcli.design.design import Design
from regcli.options.registry import method_of
from regcli.options.spec import Spec
from regcli.reading.block import Block
from regcli.stats.summary import ROUNDING, Summary

T = TypeVar("T")

CHEAP_CELLS = 4_000_000
"""Up to this, a pass over the rows is not worth avoiding."""


@dataclass(frozen=True, eq=False)
class Dataset:
    training: Training
    subset: Subset
    spec: Spec
    design: Design

    @staticmethod
    def of(training: Training, spec: Spec) -> "Dataset":
        local = method_of(spec).local
        design = training.design(1 if local else spec.degree or 1, every_level=local)
        if design.log_target and "log_target" not in method_of(spec).options:
            design = replace(design, log_target=False)
        return Dataset(training, training.whole, spec, design)

    def using(self, spec: Spec) -> "Dataset":
        """For a Spec with the same terms."""
        return replace(self, spec=spec)

    def restricted(self, names: Collection[str]) -> "Dataset":
        return replace(self, design=self.design.restricted(names))

    @property
    def count(self) -> int:
        return self.subset.count

    @property
    def observations(self) -> int:
        """The n of the statistics: a row counts as often as its frequency says."""
        return self.summary.count if self.design.frequency else self.count

    @property
    def width(self) -> int:
        return len(self.design.terms)

    @property
    def cells(self) -> int:
        return self.count * (self.width + 1)

    @property
    def is_cheap(self) -> bool:
        """Judged by all the rows, since a pass over some of them reads them all."""
        whole = self.training.whole.count * max(self.width + 1, len(self.training.roles.columns))
        return whole <= CHEAP_CELLS and not self.spec.scheduler

    @property
    def classes(self) -> int:
        """How many the target has; 0 if it is a number."""
        return len(self.design.target.levels or ())

    @cached_property
    def summary(self) -> Summary:
        """Cross-products, unless high powers call for a factor from the start."""
        return self._summarise(factored=self.design.degree > 2 and self.width <= 300)

    @cached_property
    def factored_summary(self) -> Summary:
        return self._summarise(factored=True)

    def _summarise(self, factored: bool) -> Summary:
        """Standardising would blow rounding up into a feature, so columns that vary by no more are level."""
        summary = self.subset.summary(self.design, factored)
        sizes = np.abs(summary.mean) + np.r_[self.design.origins, 0]
        constant = (summary.deviation <= ROUNDING * sizes) & (summary.deviation > 0)
        return summary.levelled(constant) if constant.any() else summary

    def batcher(self) -> Callable[[Block], Batch]:
        design, grouped_by = self.design, self.training.column(self.training.roles.grouping)
        if grouped_by is None:
            return design.batch
        name, levels = grouped_by
        return lambda block: replace(
            design.batch(block), groups=block[name] if levels is None else block.codes(name, levels)
        )

    @cached_property
    def _held(self) -> list[Batch] | None:
        few = self.cells <= 200_000 and not self.spec.by  # every group's would stay in memory
        return list(self.subset.rows.map(self.batcher(), self.width)) if few else None

    def map(self, function: Callable[[Batch], T]) -> Iterator[T]:
        if self._held is not None:
            return map(function, self._held)
        batch = self.batcher()
        return self.subset.rows.map(lambda block: function(batch(block)), self.width)

    def reduce(self, function: Callable[[Batch], T]) -> T:
        if self._held is not None:
            return total(map(function, self._held))
        batch = self.batcher()
        return self.subset.rows.reduce(lambda block: function(batch(block)), self.width)

    def arrays(self) -> Batch:
        """Every row at once."""
        method = method_of(self.spec).name
        limits.require_memory(
            3 * self.cells, f"{method} on these rows", "Use fewer rows or columns, or a linear method."
        )
        return Batch.join(list(self.map(lambda batch: batch)))

    def thinned(self, most: int) -> "Dataset":
        """At most so many random rows."""
        if self.count <= most:
            return self
        mask = np.zeros(self.count, dtype=bool)
        mask[np.random.default_rng(self.spec.seed).choice(self.count, most, replace=False)] = True
        return replace(self, subset=self.subset.where(lambda: mask, most, None))

    def refolded(self) -> "Dataset":
        """The same rows in five folds, whatever the split, with groups and time still respected."""
        return replace(
            self, subset=self.subset.where(lambda: np.ones(self.count, dtype=bool), self.count, None)
        )

    def sample(self) -> Block:
        """Some rows, at no cost: all of them if they are few."""
        if len(self.subset.sample) < self.count <= 25_000 and self.is_cheap:
            return Block.join(list(self.subset.rows.map(lambda block: block)))
        return self.subset.sample

    @cached_property
    def imputed(self) -> dict[str, int]:
        """How many gaps there are to fill in each numeric variable that has any."""
        profile = self.training.profile
        gaps = dict(zip(profile.names, (profile.observations - profile.present).tolist(), strict=True))
        return {v.name: int(gaps[v.name]) for v in self.design.numeric if gaps[v.name]}

    def folds(self) -> tuple[int, Iterator[tuple["Dataset", "Dataset"]]]:
        """How many (training, held-out) pairs there are, and the pairs."""
        count, pairs = self.subset.folds()
        return count, (self.fold(train, test) for train, test in pairs)

    def fold(self, train: Subset, test: Subset) -> tuple["Dataset", "Dataset"]:
        """Gaps on both sides are filled from the training side alone."""
        design = self.design
        if design.impute and (names := list(self.imputed)):
            frequency = design.frequency

            def sums(block: Block) -> Array:
                values, repeats = block.columns(names), block[frequency] if frequency else np.ones(len(block))
                return np.asarray(np.array([np.nan_to_num(values), ~np.isnan(values)]) @ repeats)

            totals, counts = train.rows.reduce(sums)
            means = (totals / np.maximum(counts, 1)).tolist()
            design = design.with_variables(
                {name: {"fill": mean} for name, mean in zip(names, means, strict=True)}
            )
        return replace(self, subset=train, design=design), replace(self, subset=test, design=design)
