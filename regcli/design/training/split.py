"""How rows are held out: the choice of a split, the part that each row falls in, and the words for it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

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

Key = tuple[str, Sequence[str] | None]
"""A column's name, with its levels if it holds labels."""


@dataclass(frozen=True)
class Split:
    kind: str
    """kfold, holdout, loo, time, or column for given folds."""
    k: int
    seed: int
    share: float = _USUAL_SHARE
    ordered: bool = False
    order: Key | None = None
    group: Key | None = None
    classes: Key | None = None
    copies: Copies | None = None
    """These stay together."""
    first_window: int = 0
    """In time, the fewest rows to train on, unless that is over half of them."""

    @staticmethod
    def planned(spec: Spec, roles: Roles, count: int, sorted_by: str | None) -> Split:
        """For so many rows, sorted by that date column. Its keys have no levels yet."""
        asked = spec.validation
        group = roles.steered_by("fold_column") or roles.steered_by("group")
        if group and asked.fold_column:
            return Split("column", asked.k, asked.seed, group=(group, None))
        order = roles.steered_by("order_by")
        if not group and asked.split in (None, "time"):
            order = order or roles.date_feature or sorted_by
        few = count < _FEWEST_ROWS_FOR_FOLDS and not group and asked.metric != "auc"
        kind = asked.split or ("time" if order else "loo" if few else "kfold")
        if asked.test_size and spec.command != "fit":
            kind = "holdout"
        classes = roles.target.name if roles.classifies else None
        keys = [(name, None) if name else None for name in (order, group, classes)]
        is_ordered = kind == "time" or order is not None
        return Split(kind, asked.k, asked.seed, asked.test_size or _USUAL_SHARE, is_ordered, *keys)  # type: ignore[arg-type]

    def is_scattered(self, count: int) -> bool:
        """Whether a row's fold follows from its position alone, as the first pass needs."""
        plain = self.kind == "kfold" and not (self.group or self.classes or self.copies)
        return plain and count >= FEWEST_SCATTERED_ROWS and self.k <= MOST_SUMMARISED_PARTS

    @property
    def single_rows(self) -> bool:
        """Whether each fold holds out one row."""
        return self.kind == "loo" and not self.group and not self.copies

    def inner(self) -> Split:
        """For training rows that have too few folds left of their own."""
        group = None if self.kind == "column" and self.k <= _INNER_FOLDS else self.group
        return replace(self, kind="time" if self.ordered else "kfold", k=_INNER_FOLDS, group=group)

    def labels(self, rows: Rows, count: int) -> Array:
        """Each row's part. Parts in time are numbered in order; a holdout's part 1 is held out."""
        if count < 2:
            raise DataError(
                f"{counted(count, 'row')} cannot be split for validation. Use more rows or fewer folds."
            )
        if self.group:
            return self._by_group(rows.column(*self.group), self.group[0])
        if self.ordered:
            return self._in_order(count, rows.column(*self.order) if self.order else None)
        classes = rows.column(*self.classes) if self.classes else None
        if self.copies:
            distinct, which = np.unique(self.copies.originals(rows), return_inverse=True)
            return self._at_random(len(distinct), None if classes is None else classes[distinct])[which]
        return self._at_random(count, classes)

    def _by_group(self, groups: Array, name: str) -> Array:
        groups = (np.bincount(groups) > 0).cumsum().astype(groups.dtype)[groups] - 1
        found = int(groups.max()) + 1
        if found < 2:
            raise DataError(f"The rows have one value of '{name}', so it cannot split them.")
        if self.kind in ("column", "loo"):
            return np.asarray(groups)
        shares = [1 - self.share, self.share] if self.kind == "holdout" else [1] * min(self.k, found)
        return splits.grouped(groups, np.array(shares), self.seed)

    def _in_order(self, count: int, times: Array | None) -> Array:
        k, held = min(self.k, count - 1), self._held_out(count)
        size = max(1, min(count // (k + 1), (count - min(self.first_window, count // 2)) // k))
        sizes = [count - held, held] if self.kind == "holdout" else [count - k * size, *[size] * k]
        labels = splits.in_order(sizes, times)
        # Rows of a single moment have no order to respect but the file's.
        return labels if labels.any() else splits.in_order(sizes, None)

    def _held_out(self, count: int) -> int:
        return min(max(math.ceil(round(self.share * count, 9)), 1), count - 1)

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
        runs = slices(count, 1 << 18)
        return np.concatenate([splits.scattered(*run.indices(count)[:2], k, self.seed) for run in runs])

    def described(self, folds: int) -> str:
        order = f" of {self.order[0]}" if self.order else ""
        within, unit = "", "row"
        if self.group:
            within, unit = f", keeping each {self.group[0]} whole", self.group[0]
        elif self.copies:
            within, unit = ", keeping copies of a row together", "row and its copies"
        which = "the last" if self.ordered else "a random"
        return {
            "kfold": f"{folds} shuffled folds{within}",
            "column": f"the {folds} folds in {unit}",
            "loo": f"leaving out one {unit} at a time",
            "time": f"{folds} expanding windows in the order{order or ' of the rows'}",
            "holdout": f"holding out {which} {self.share:.0%}{order}{within}",
        }[self.kind]
