"""Subsets of the training rows and their folds. Summaries of parts are made once, and merged as needed."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from regcli.compute.arrays import Array, slices
from regcli.compute.parallel import total
from regcli.core.errors import DataError
from regcli.core.text import counted
from regcli.data.copies import Copies
from regcli.data.rows import Rows
from regcli.design.design import Design
from regcli.reading.block import Block
from regcli.stats import splits
from regcli.stats.summary import Summary

MOST_SUMMARISED_PARTS = 24
_FEWEST_SCATTERED_ROWS = 2000
"""From here, folds drawn row by row come out nearly equal."""
Column = tuple[str, Sequence[str] | None]
"""A name, with its levels if it holds labels."""


@dataclass(frozen=True)
class Split:
    kind: str
    """kfold, holdout, loo, time, or column for given folds."""
    k: int = 5
    seed: int = 0
    share: float = 0.3
    ordered: bool = False
    order: Column | None = None
    group: Column | None = None
    classes: Column | None = None
    copies: Copies | None = None
    """These stay together."""
    first_window: int = 0
    """In time, the fewest rows to train on, unless that is over half of them."""

    def is_scattered(self, count: int) -> bool:
        """Whether a row's fold follows from its position alone, as the first pass needs."""
        plain = self.kind == "kfold" and not (self.group or self.classes or self.copies)
        return plain and count >= _FEWEST_SCATTERED_ROWS and self.k <= MOST_SUMMARISED_PARTS

    @property
    def single_rows(self) -> bool:
        """Whether each fold holds out one row."""
        return self.kind == "loo" and not self.group and not self.copies

    def inner(self) -> "Split":
        """For training rows that have too few folds left of their own."""
        group = None if self.kind == "column" and self.k < 6 else self.group
        return replace(self, kind="time" if self.ordered else "kfold", k=5, group=group)


class _Summaries:
    """The last few results, each of which also serves any design whose terms it covers."""

    def __init__(self) -> None:
        self._entries: list[tuple[frozenset[object], dict[int, Summary]]] = []

    def add(self, parts: dict[int, Summary]) -> dict[int, Summary]:
        self._entries = [(frozenset(next(iter(parts.values())).keys), parts), *self._entries[:2]]
        return parts

    def find(self, design: Design, factored: bool) -> dict[int, Summary] | None:
        for keys, parts in self._entries:
            if next(iter(parts.values())).factored >= factored and keys.issuperset(design.keys):
                return parts
        return None


def summarise_parts(design: Design, block: Block, labels: Array, factored: bool) -> dict[int, Summary]:
    parts = np.flatnonzero(np.bincount(labels)).tolist()
    return {part: design.summary(block.take(labels == part), factored) for part in parts}


class Subset:
    def __init__(
        self,
        rows: Callable[[], Rows],
        count: int,
        split: Split,
        sample: Callable[[], Block],
        home: "tuple[Partition, tuple[int, ...]] | None" = None,
    ) -> None:
        """`home` is the partition whose parts these rows are, if they are few enough to be summarised."""
        self._rows, self.count, self.split, self._sample, self._home = rows, count, split, sample, home
        self.summaries = _Summaries()
        self.partition: Partition | None = None
        self._folds: list[tuple[Subset, Subset]] | None = None

    @cached_property
    def rows(self) -> Rows:
        return self._rows()

    @cached_property
    def sample(self) -> Block:
        return self._sample()

    def where(
        self, mask: Callable[[], Array], count: int, home: "tuple[Partition, tuple[int, ...]] | None"
    ) -> "Subset":
        def sample() -> Block:
            chosen = mask()
            block = self.sample.take(chosen[self.sample.index])
            steps = np.add.reduceat(chosen, np.r_[0, block.index], dtype=np.int64)[:-1]
            steps[:1] *= block.index[:1] > 0
            return replace(block, index=steps.cumsum())

        return Subset(lambda: self.rows.where(mask()), count, self.split.inner(), sample, home)

    def summary(self, design: Design, factored: bool) -> Summary:
        found = self.summaries.find(design, factored) or self.summaries.add(
            {0: self._summarise(design, factored)}
        )
        return found[0].select(design.keys)

    def _summarise(self, design: Design, factored: bool) -> Summary:
        homes = [self._home] if self._home else []
        if self.partition and self.partition.is_small:
            homes.insert(0, (self.partition, tuple(range(self.partition.parts))))
        for partition, parts in homes:
            if known := partition.summaries.find(design, factored):
                return total(known[part] for part in parts)
        width = len(design.terms if factored else design.dense_terms)
        if homes and homes[0][0].parts * len(design.terms) ** 2 < 1e8:
            partition, parts = homes[0]
            known = partition.summarise(design, factored, width)
            return total(known[part] for part in parts)
        return self.rows.reduce(lambda block: design.summary(block, factored), width).select(design.keys)

    def folds(self) -> "tuple[int, Iterator[tuple[Subset, Subset]]]":
        """How many (training, held-out) pairs there are, and the pairs."""
        if self._folds is None:
            if self._home and self._home[0].can_nest(self._home[1]):
                partition, parts = self._home
            else:
                partition = self.partition = self.partition or Partition(self, self.split)
                parts = tuple(range(partition.parts))
            count, pairs = partition.folds(parts)
            if not partition.is_small:
                return count, pairs
            self._folds = list(pairs)
        return len(self._folds), iter(self._folds)


class Partition:
    """Rows numbered by part. Parts in time are numbered in order; a holdout's part 1 is held out."""

    def __init__(self, whole: Subset, split: Split) -> None:
        self.whole, self.split = whole, split
        self.summaries = _Summaries()
        if whole.count < 2:
            raise DataError(
                f"{counted(whole.count, 'row')} cannot be split for validation. Use more rows or fewer folds."
            )
        self.labels = self._label(whole.rows, whole.count)
        self.parts = int(self.labels.max()) + 1
        self.sizes = total(
            np.bincount(part, minlength=self.parts)
            for part in np.array_split(self.labels, 1 + whole.count // 10**6)
        )

    @property
    def is_small(self) -> bool:
        return self.parts <= MOST_SUMMARISED_PARTS

    def _label(self, rows: Rows, count: int) -> Array:
        split = self.split
        if split.group:
            groups = rows.column(*split.group)
            groups = (np.bincount(groups) > 0).cumsum().astype(groups.dtype)[groups] - 1
            found = int(groups.max()) + 1
            if found < 2:
                raise DataError(f"The rows have one value of '{split.group[0]}', so it cannot split them.")
            if split.kind in ("column", "loo"):
                return np.asarray(groups)
            shares = [1 - split.share, split.share] if split.kind == "holdout" else [1] * min(split.k, found)
            return splits.grouped(groups, np.array(shares), split.seed)
        if split.ordered:
            k, held = min(split.k, count - 1), self._held_out(count)
            size = max(1, min(count // (k + 1), (count - min(split.first_window, count // 2)) // k))
            sizes = [count - held, held] if split.kind == "holdout" else [count - k * size, *[size] * k]
            labels = splits.in_order(sizes, rows.column(*split.order) if split.order else None)
            # Rows of a single moment have no order to respect but the file's.
            return labels if labels.any() else splits.in_order(sizes, None)
        classes = rows.column(*split.classes) if split.classes else None
        if split.copies:
            distinct, which = np.unique(split.copies.originals(rows), return_inverse=True)
            return np.asarray(
                self._at_random(len(distinct), None if classes is None else classes[distinct])[which]
            )
        return self._at_random(count, classes)

    def _held_out(self, count: int) -> int:
        return min(max(math.ceil(self.split.share * count - 1e-9), 1), count - 1)

    def _at_random(self, count: int, classes: Array | None) -> Array:
        split, k = self.split, min(self.split.k, count)
        if split.kind == "loo":
            return np.arange(count)
        if split.kind == "holdout":
            return splits.held_out(count, self._held_out(count), split.seed, classes)
        if classes is not None:
            return splits.stratified(classes, k, split.seed)
        if not split.is_scattered(count):
            return splits.shuffled(count, k, split.seed)
        runs = slices(count, 1 << 18)
        return np.concatenate([splits.scattered(*run.indices(count)[:2], k, split.seed) for run in runs])

    def can_nest(self, parts: tuple[int, ...]) -> bool:
        """Whether these parts are enough to serve as the inner folds."""
        return not self.split.single_rows and len(parts) >= (4 if self.split.ordered else 3)

    def folds(self, parts: tuple[int, ...]) -> tuple[int, Iterator[tuple[Subset, Subset]]]:
        sequential = self.split.ordered or self.split.kind == "holdout"
        tested = range(int(sequential), len(parts))
        pairs = (
            (self.subset(parts[:i] + (() if sequential else parts[i + 1 :])), self.subset(parts[i : i + 1]))
            for i in tested
        )
        return len(tested), pairs

    def subset(self, parts: tuple[int, ...]) -> Subset:
        chosen = np.zeros(self.parts, dtype=bool)
        chosen[list(parts)] = True
        count = int(self.sizes[chosen].sum())
        return self.whole.where(lambda: chosen[self.labels], count, (self, parts) if self.is_small else None)

    def summarise(self, design: Design, factored: bool, width: int) -> dict[int, Summary]:
        labels = self.labels
        parts = self.whole.rows.reduce(
            lambda block: summarise_parts(design, block, labels[block.index], factored), width
        )
        return self.summaries.add({part: summary.select(design.keys) for part, summary in parts.items()})
