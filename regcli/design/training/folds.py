"""Rows numbered by part, and subsets of them. Summaries of parts are made once, and merged as needed."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from regcli.design.design import Design
from regcli.design.training.rows import Rows
from regcli.design.training.split import MOST_SUMMARISED_PARTS, Split
from regcli.design.training.summaries import ByPart, Summariser
from regcli.numerics.arrays import Array
from regcli.numerics.parallel import total
from regcli.numerics.summary import Summary
from regcli.tables.block import Block

Parts = tuple[int, ...] | None
"""The numbers of some parts. None stands for all of them."""

_MOST_SUMMARY_CELLS = 1e8


@dataclass(frozen=True)
class _Remembered:
    keys: frozenset[Hashable]
    is_factored: bool
    summaries: ByPart


class _Recent:
    """The last three sets of summaries, each of which serves any design whose columns it covers."""

    def __init__(self) -> None:
        self._entries: tuple[_Remembered, ...] = ()

    def add(self, summaries: ByPart) -> ByPart:
        any_part = next(iter(summaries.values()))
        newest = _Remembered(frozenset(any_part.keys), any_part.factored, summaries)
        self._entries = (newest, *self._entries[:2])
        return summaries

    def find(self, keys: Sequence[Hashable], factored: bool) -> ByPart | None:
        for entry in self._entries:
            is_exact_enough = entry.is_factored or not factored
            if is_exact_enough and entry.keys.issuperset(keys):
                return entry.summaries
        return None


class Folds:
    """Some rows with their split. It keeps each row's part, found on first use, and the summaries."""

    def __init__(
        self,
        rows: Callable[[], Rows],
        count: int,
        split: Split,
        sample: Callable[[], Block],
        known: ByPart | None = None,
    ) -> None:
        """`known` has any summaries made already: one of all the rows, or one for each part."""
        self._make_rows = rows
        self._make_sample = sample
        self.count = count
        self.split = split
        self._by_part = _Recent()
        self._merged: defaultdict[Parts, _Recent] = defaultdict(_Recent)
        self._inner: dict[Parts, Folds] = {}
        self._sums: dict[Hashable, Array] = {}
        if known and len(known) == 1:
            self._merged[None].add(known)
        elif known:
            self._by_part.add(known)

    @cached_property
    def rows(self) -> Rows:
        return self._make_rows()

    @cached_property
    def sample(self) -> Block:
        return self._make_sample()

    @cached_property
    def labels(self) -> Array:
        """Each row's part."""
        return self.split.labels(self.rows, self.count)

    @property
    def _is_split(self) -> bool:
        return "labels" in vars(self)

    @cached_property
    def sizes(self) -> Array:
        """How many rows each part has."""
        parts = int(self.labels.max()) + 1
        runs = np.array_split(self.labels, 1 + self.count // 10**6)  # counting widens the labels in memory
        return total(np.bincount(run, minlength=parts) for run in runs)

    @property
    def has_few_parts(self) -> bool:
        return len(self.sizes) <= MOST_SUMMARISED_PARTS

    def where(self, mask: Callable[[], Array], count: int) -> Folds:
        """Take the `count` rows that a mask marks, and split them afresh. The mask is made only if needed."""
        return Folds(
            rows=lambda: self.rows.where(mask()),
            count=count,
            split=self.split.inner(),
            sample=lambda: _sample_within(self.sample, mask()),
        )

    def restated(self, rows: Callable[[], Rows], sample: Callable[[], Block]) -> Folds:
        """Take the same rows with other values. Each keeps its part, and no summary carries over."""
        folds = Folds(rows, self.count, self.split, sample)
        if self._is_split:
            folds.labels = self.labels
        return folds

    def of_parts(self, parts: Parts) -> Folds:
        """Take the rows of some parts, and split them afresh."""
        if parts is None:
            return self
        if parts in self._inner:
            return self._inner[parts]
        is_chosen = np.zeros(len(self.sizes), dtype=bool)
        is_chosen[list(parts)] = True
        inner = self.where(lambda: is_chosen[self.labels], int(self.sizes[is_chosen].sum()))
        if self.has_few_parts:
            self._inner[parts] = inner
        return inner

    def sums(self, parts: Parts, key: Hashable, values: Callable[[Block], Array]) -> Array:
        """Sum some (values, rows) over the rows of some parts. One pass for each `key` serves any parts."""
        if parts is None:
            return np.asarray(self.rows.reduce(lambda block: values(block).sum(axis=1)))
        if key not in self._sums:
            labels = self.labels
            every_part = np.arange(len(self.sizes))

            def sums_by_part(block: Block) -> Array:
                indicators = labels[block.index, None] == every_part
                return np.asarray(values(block) @ indicators)

            self._sums[key] = self.rows.reduce(sums_by_part)
        return np.asarray(self._sums[key][:, list(parts)].sum(axis=1))

    def summary(self, parts: Parts, summariser: Summariser, factored: bool) -> Summary:
        recent = self._merged[parts]
        merged = recent.find(summariser.keys, factored)
        if merged is None:
            merged = recent.add({0: self._summarise(parts, summariser, factored)})
        return merged[0].select(summariser.keys)

    def _summarise(self, parts: Parts, summariser: Summariser, factored: bool) -> Summary:
        design = summariser.design
        keys = summariser.keys
        width = len(design.products if factored else design.maker.without_levels.products)
        by_part = self._by_part.find(keys, factored)
        if by_part is None and self._summarises_each_part(design, factored):
            labels = self.labels
            summaries = self.rows.reduce(
                lambda block: summariser.by_part(block, labels[block.index], factored), width
            )
            by_part = self._by_part.add({part: summary.select(keys) for part, summary in summaries.items()})
        if by_part is not None:
            return total(by_part[part] for part in parts or sorted(by_part))
        rows = self.of_parts(parts).rows
        return rows.reduce(lambda block: summariser.of(block, factored), width).select(keys)

    def _summarises_each_part(self, design: Design, factored: bool) -> bool:
        """Whether the rows have been split, and a summary of each part would fit in memory."""
        if not self._is_split or not self.has_few_parts:
            return False
        width = len(design.products)
        are_no_larger_than_rows = factored and width > self.count
        return are_no_larger_than_rows or len(self.sizes) * width**2 < _MOST_SUMMARY_CELLS


def _sample_within(sample: Block, mask: Array) -> Block:
    """Keep the sampled rows that a mask marks, indexed by their positions among all the marked rows."""
    block = sample.take(mask[sample.index])
    # Count the marked rows from each sampled row to the next, which needs no array as long as the mask.
    steps = np.add.reduceat(mask, np.r_[0, block.index], dtype=np.int64)[:-1]
    if len(block) and block.index[0] == 0:
        steps[0] = 0  # for an empty range, reduceat gives the first element
    return replace(block, index=steps.cumsum())


@dataclass(frozen=True, eq=False)
class Subset:
    """The rows of some parts."""

    folds: Folds
    parts: Parts = None

    @cached_property
    def _resplit(self) -> Folds:
        return self.folds.of_parts(self.parts)

    @property
    def rows(self) -> Rows:
        return self._resplit.rows

    @property
    def count(self) -> int:
        return self._resplit.count

    @property
    def sample(self) -> Block:
        return self._resplit.sample

    @property
    def split(self) -> Split:
        return self._resplit.split

    def summary(self, summariser: Summariser, factored: bool) -> Summary:
        return self.folds.summary(self.parts, summariser, factored)

    def sums(self, key: Hashable, values: Callable[[Block], Array]) -> Array:
        return self.folds.sums(self.parts, key, values)

    def where(self, mask: Callable[[], Array], count: int) -> Subset:
        return Subset(self._resplit.where(mask, count))

    def pairs(self) -> tuple[int, Iterator[tuple[Subset, Subset]]]:
        """Return how many (training, held-out) pairs there are, and the pairs."""
        folds, parts = self._parts_to_pair()
        # In time, or with a holdout, a part is tested on the parts before it, so the first is never tested.
        is_sequential = folds.split.ordered or folds.split.kind == "holdout"
        tested = range(1 if is_sequential else 0, len(parts))

        def subset(chosen: tuple[int, ...]) -> Subset:
            return Subset(folds, chosen) if folds.has_few_parts else Subset(folds.of_parts(chosen))

        def pair(position: int) -> tuple[Subset, Subset]:
            earlier = parts[:position]
            later = () if is_sequential else parts[position + 1 :]
            return subset(earlier + later), subset((parts[position],))

        return len(tested), map(pair, tested)

    def _parts_to_pair(self) -> tuple[Folds, tuple[int, ...]]:
        """Where enough parts are left, they serve as the inner folds too, whose summaries cost nothing."""
        split = self.folds.split
        fewest_to_nest = 4 if split.ordered else 3
        if self.parts and not split.single_rows and len(self.parts) >= fewest_to_nest:
            return self.folds, self.parts
        return self._resplit, tuple(range(len(self._resplit.sizes)))
