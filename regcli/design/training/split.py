"""How rows are held out: the choice of a split, the part that each row falls in, and the words for it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from regcli.core.errors import DataError
from regcli.core.options.spec import Spec
from regcli.core.text import counted
from regcli.design.roles import Roles
from regcli.design.training.copies import Copies
from regcli.design.training.rows import Rows
from regcli.numerics import splits
from regcli.numerics.arrays import Array, slices

MOST_SUMMARISED_PARTS = 24
FEWEST_SCATTERED_ROWS = 2000
"""From here, folds drawn row by row come out nearly equal."""
_FEWEST_ROWS_FOR_FOLDS = 20
_USUAL_SHARE = 0.3
_INNER_FOLDS = 5


class Key(NamedTuple):
    """A column that sorts or groups the rows."""

    name: str
    levels: Sequence[str] | None = None
    """Its levels, if it holds labels."""


@dataclass(frozen=True)
class Split:
    kind: str
    """It is kfold, holdout, loo, time, or column for folds that a column gives."""
    k: int
    seed: int
    share: float = _USUAL_SHARE
    """The share of the rows that a holdout takes."""
    ordered: bool = False
    """Whether only later rows are held out."""
    order: Key | None = None
    """The column that says which rows are later. Without one, the order is the file's."""
    group: Key | None = None
    """The rows of each of its values stay together."""
    classes: Key | None = None
    """Each part gets its share of each of these classes."""
    copies: Copies | None = None
    """Copies of a row stay together."""
    first_window: int = 0
    """In time, the fewest rows to train on, unless that is over half of them."""

    @staticmethod
    def planned(spec: Spec, roles: Roles, count: int, sorted_by: str | None) -> Split:
        """Choose the split for so many rows, which may be sorted by a date. Its keys have no levels yet."""
        asked = spec.validation
        group = roles.steered_by("fold_column") or roles.steered_by("group")
        if group and asked.fold_column:
            return Split("column", asked.k, asked.seed, group=Key(group))
        order = roles.steered_by("order_by")
        if not group and asked.split in (None, "time"):
            order = order or roles.date_feature or sorted_by

        kind: str
        if asked.test_size and spec.command != "fit":
            kind = "holdout"
        elif asked.split:
            kind = asked.split
        elif order:
            kind = "time"
        elif count < _FEWEST_ROWS_FOR_FOLDS and not group and asked.metric != "auc":
            kind = "loo"
        else:
            kind = "kfold"
        return Split(
            kind=kind,
            k=asked.k,
            seed=asked.seed,
            share=asked.test_size or _USUAL_SHARE,
            ordered=kind == "time" or order is not None,
            order=Key(order) if order else None,
            group=Key(group) if group else None,
            classes=Key(roles.target.name) if roles.classifies else None,
        )

    def is_scattered(self, count: int) -> bool:
        """Whether a row's fold follows from its position alone, as the first pass needs."""
        is_plain = self.kind == "kfold" and not (self.group or self.classes or self.copies)
        return is_plain and count >= FEWEST_SCATTERED_ROWS and self.k <= MOST_SUMMARISED_PARTS

    @property
    def single_rows(self) -> bool:
        """Whether each fold holds out one row."""
        return self.kind == "loo" and not self.group and not self.copies

    def inner(self) -> Split:
        """Choose a split for training rows that have too few of these folds left."""
        are_groups_too_few = self.kind == "column" and self.k <= _INNER_FOLDS
        return replace(
            self,
            kind="time" if self.ordered else "kfold",
            k=_INNER_FOLDS,
            group=None if are_groups_too_few else self.group,
        )

    def labels(self, rows: Rows, count: int) -> Array:
        """Find each row's part. Parts in time are numbered in order, and a holdout's part 1 is held out."""
        if count < 2:
            raise DataError(
                f"{counted(count, 'row')} cannot be split for validation. Use more rows or fewer folds."
            )
        if self.group:
            return self._by_group(rows.column(*self.group), self.group.name)
        if self.ordered:
            return self._in_order(count, rows.column(*self.order) if self.order else None)
        classes = rows.column(*self.classes) if self.classes else None
        if not self.copies:
            return self._at_random(count, classes)
        originals, original_of_row = np.unique(self.copies.originals(rows), return_inverse=True)
        labels = self._at_random(len(originals), None if classes is None else classes[originals])
        return labels[original_of_row]

    def _by_group(self, codes: Array, name: str) -> Array:
        is_used = np.bincount(codes) > 0
        groups = is_used.cumsum().astype(codes.dtype)[codes] - 1  # numbered from 0, with none unused
        group_count = int(groups.max()) + 1
        if group_count < 2:
            raise DataError(f"The rows have one value of '{name}', so it cannot split them.")
        if self.kind in ("column", "loo"):
            return np.asarray(groups)
        shares = [1 - self.share, self.share] if self.kind == "holdout" else [1] * min(self.k, group_count)
        return splits.grouped(groups, np.array(shares), self.seed)

    def _in_order(self, count: int, times: Array | None) -> Array:
        if self.kind == "holdout":
            held_out = self._held_out(count)
            sizes = [count - held_out, held_out]
        else:
            sizes = self._window_sizes(count)
        labels = splits.in_order(sizes, times)
        # Rows of a single moment have no order to respect but the file's.
        return labels if labels.any() else splits.in_order(sizes, None)

    def _window_sizes(self, count: int) -> list[int]:
        """Size the first training window, and then the k equal windows that are tested."""
        k = min(self.k, count - 1)
        testable = count - min(self.first_window, count // 2)
        size = max(1, min(count // (k + 1), testable // k))
        return [count - k * size] + [size] * k

    def _held_out(self, count: int) -> int:
        """Count the rows that a holdout takes, so that each side has at least one."""
        wanted = math.ceil(round(self.share * count, 9))  # 0.07 * 100 is a little over 7
        return min(max(wanted, 1), count - 1)

    def _at_random(self, count: int, classes: Array | None) -> Array:
        k = min(self.k, count)
        if self.kind == "loo":
            return np.arange(count)
        if self.kind == "holdout":
            return splits.held_out(count, self._held_out(count), self.seed, classes)
        if classes is not None:
            return splits.stratified(classes, k, self.seed)
        if not self.is_scattered(count):
            return splits.shuffled(count, k, self.seed)
        runs = (range(count)[run] for run in slices(count, 1 << 18))  # runs keep the hashes' memory small
        return np.concatenate([splits.scattered(run.start, run.stop, k, self.seed) for run in runs])

    def described(self, folds: int) -> str:
        if self.group:
            unit = self.group.name
            keeping = f", keeping each {unit} whole"
        elif self.copies:
            unit = "row and its copies"
            keeping = ", keeping copies of a row together"
        else:
            unit = "row"
            keeping = ""
        of_order = f" of {self.order.name}" if self.order else ""
        which = "the last" if self.ordered else "a random"
        return {
            "kfold": f"{folds} shuffled folds{keeping}",
            "column": f"the {folds} folds in {unit}",
            "loo": f"leaving out one {unit} at a time",
            "time": f"{folds} expanding windows in the order{of_order or ' of the rows'}",
            "holdout": f"holding out {which} {self.share:.0%}{of_order}{keeping}",
        }[self.kind]
