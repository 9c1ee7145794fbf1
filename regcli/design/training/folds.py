"""Rows numbered by part, and subsets of them. Summaries of parts are made once, and merged as needed."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from regcli.design.design import Design
from regcli.design.training.rows import Rows
from regcli.design.training.split import MOST_SUMMARISED_PARTS, Split
from regcli.numerics.arrays import Array
from regcli.numerics.parallel import total
from regcli.numerics.summary import Summary
from regcli.tables.block import Block

Parts = tuple[int, ...] | None
"""None is all of them."""
ByPart = dict[int, Summary]

_MOST_SUMMARY_CELLS = 1e8


class _Recent:
    """The last few summaries, each of which also serves any design whose columns it covers."""

    def __init__(self) -> None:
        self._entries: list[tuple[frozenset[object], ByPart]] = []

    def add(self, parts: ByPart) -> ByPart:
        self._entries = [(frozenset(next(iter(parts.values())).keys), parts), *self._entries[:2]]
        return parts

    def find(self, design: Design, factored: bool) -> ByPart | None:
        for keys, parts in self._entries:
            is_exact_enough = next(iter(parts.values())).factored or not factored
            if is_exact_enough and keys.issuperset(design.keys):
                return parts
        return None


def summarise_parts(design: Design, block: Block, labels: Array, factored: bool) -> ByPart:
    parts = np.flatnonzero(np.bincount(labels)).tolist()
    return {part: design.summary(block.take(labels == part), factored) for part in parts}


class Folds:
    """Some rows with their split. It owns the rows' labels, made on first use, and the summaries."""

    def __init__(
        self,
        rows: Callable[[], Rows],
        count: int,
        split: Split,
        sample: Callable[[], Block],
        known: ByPart | None = None,
    ) -> None:
        """`known` has any summaries made already: one of all the rows, or one for each part."""
        self._rows, self.count, self.split, self._sample = rows, count, split, sample
        self._by_part, self._merged = _Recent(), defaultdict[Parts, _Recent](_Recent)
        self._inner: dict[Parts, Folds] = {}
        self._sums: dict[Hashable, Array] = {}
        if known:
            (self._merged[None] if len(known) == 1 else self._by_part).add(known)

    @cached_property
    def rows(self) -> Rows:
        return self._rows()

    @cached_property
    def sample(self) -> Block:
        return self._sample()

    @cached_property
    def labels(self) -> Array:
        return self.split.labels(self.rows, self.count)

    @cached_property
    def sizes(self) -> Array:
        """Of the parts. Counting goes by runs, since it widens the labels."""
        parts, runs = int(self.labels.max()) + 1, np.array_split(self.labels, 1 + self.count // 10**6)
        return total(np.bincount(run, minlength=parts) for run in runs)

    @property
    def has_few_parts(self) -> bool:
        return len(self.sizes) <= MOST_SUMMARISED_PARTS

    def where(self, mask: Callable[[], Array], count: int) -> Folds:
        """Some of the rows, split afresh."""

        def sample() -> Block:
            chosen = mask()
            block = self.sample.take(chosen[self.sample.index])
            steps = np.add.reduceat(chosen, np.r_[0, block.index], dtype=np.int64)[:-1]
            steps[:1] *= block.index[:1] > 0
            return replace(block, index=steps.cumsum())

        return Folds(lambda: self.rows.where(mask()), count, self.split.inner(), sample)

    def of_parts(self, parts: Parts) -> Folds:
        """The rows of some parts, split afresh."""
        if parts is None:
            return self
        if parts in self._inner:
            return self._inner[parts]
        chosen = np.zeros(len(self.sizes), dtype=bool)
        chosen[list(parts)] = True
        inner = self.where(lambda: chosen[self.labels], int(self.sizes[chosen].sum()))
        if self.has_few_parts:
            self._inner[parts] = inner
        return inner

    def sums(self, parts: Parts, key: Hashable, values: Callable[[Block], Array]) -> Array:
        """Of some (values, rows), which are known by `key`. One pass serves any parts."""
        if parts is None:
            return np.asarray(self.rows.reduce(lambda block: values(block).sum(axis=1)))
        if key not in self._sums:
            labels, numbers = self.labels, np.arange(len(self.sizes))
            self._sums[key] = self.rows.reduce(lambda b: values(b) @ (labels[b.index, None] == numbers))
        return np.asarray(self._sums[key][:, list(parts)].sum(axis=1))

    def summary(self, parts: Parts, design: Design, factored: bool) -> Summary:
        recent = self._merged[parts]
        found = recent.find(design, factored) or recent.add({0: self._summarise(parts, design, factored)})
        return found[0].select(design.keys)

    def _summarise(self, parts: Parts, design: Design, factored: bool) -> Summary:
        width = len(design.products if factored else design.maker.without_levels.products)
        by_part = self._by_part.find(design, factored)
        is_split = "labels" in vars(self) and self.has_few_parts
        is_rows = factored and width > self.count  # then the summaries are no larger than the rows
        if (
            not by_part
            and is_split
            and (is_rows or len(self.sizes) * len(design.products) ** 2 < _MOST_SUMMARY_CELLS)
        ):
            labels = self.labels
            made = self.rows.reduce(lambda b: summarise_parts(design, b, labels[b.index], factored), width)
            by_part = self._by_part.add({part: summary.select(design.keys) for part, summary in made.items()})
        if by_part:
            return total(by_part[part] for part in parts or sorted(by_part))
        rows = self.of_parts(parts).rows
        return rows.reduce(lambda block: design.summary(block, factored), width).select(design.keys)


@dataclass(frozen=True, eq=False)
class Subset:
    """The rows of some parts."""

    folds: Folds
    parts: Parts = None

    @cached_property
    def _own(self) -> Folds:
        return self.folds.of_parts(self.parts)

    @property
    def rows(self) -> Rows:
        return self._own.rows

    @property
    def count(self) -> int:
        return self._own.count

    @property
    def sample(self) -> Block:
        return self._own.sample

    @property
    def split(self) -> Split:
        return self._own.split

    def summary(self, design: Design, factored: bool) -> Summary:
        return self.folds.summary(self.parts, design, factored)

    def sums(self, key: Hashable, values: Callable[[Block], Array]) -> Array:
        return self.folds.sums(self.parts, key, values)

    def where(self, mask: Callable[[], Array], count: int) -> Subset:
        return Subset(self._own.where(mask, count))

    def pairs(self) -> tuple[int, Iterator[tuple[Subset, Subset]]]:
        """How many (training, held-out) pairs there are, and the pairs.

        Where enough parts are left, they serve as the inner folds too, whose summaries then cost nothing.
        """
        split = self.folds.split
        fewest_to_nest = 4 if split.ordered else 3
        if self.parts and not split.single_rows and len(self.parts) >= fewest_to_nest:
            folds, parts = self.folds, self.parts
        else:
            folds, parts = self._own, tuple(range(len(self._own.sizes)))
        is_sequential = folds.split.ordered or folds.split.kind == "holdout"
        tested = range(1 if is_sequential else 0, len(parts))

        def subset(chosen: tuple[int, ...]) -> Subset:
            return Subset(folds, chosen) if folds.has_few_parts else Subset(folds.of_parts(chosen))

        def pair(position: int) -> tuple[Subset, Subset]:
            later = () if is_sequential else parts[position + 1 :]
            return subset(parts[:position] + later), subset(parts[position : position + 1])

        return len(tested), map(pair, tested)
