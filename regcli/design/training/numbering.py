"""Each row's group, as a number from 0 with none unused."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from regcli.design.training.dataset import Dataset
from regcli.numerics.arrays import Array


class Numbering(NamedTuple):
    codes: Array
    cells: Array
    """What each code stands for, as (columns, groups): a number, or a label's position."""

    @property
    def size(self) -> int:
        return int(self.cells.shape[1])

    def crossed(self, other: Numbering) -> Numbering:
        codes, pairs = _factorised(self.codes.astype(np.int64) * other.size + other.codes)
        own, theirs = np.divmod(pairs, other.size)
        return Numbering(codes, np.vstack([self.cells[:, own], other.cells[:, theirs]]))

    def where(self, rows: Array) -> Numbering:
        codes, used = _factorised(self.codes[rows])
        return Numbering(codes, self.cells[:, used])

    def is_nested_in(self, other: Numbering) -> bool:
        parents = np.empty(self.size, other.codes.dtype)
        parents[self.codes] = other.codes
        return bool((parents[self.codes] == other.codes).all())


def _factorised(values: Array) -> tuple[Array, Array]:
    if (
        values.min() >= 0
        and values.max() <= len(values)
        and ((whole := values.astype(np.int32)) == values).all()
    ):
        is_used = np.zeros(int(whole.max()) + 1, dtype=bool)  # a table is several times faster than hashing
        is_used[whole] = True
        return (is_used.cumsum(dtype=np.int32) - 1)[whole], np.flatnonzero(is_used)
    codes, distinct = pd.factorize(values)
    return codes.astype(np.int32), distinct


def number_rows(data: Dataset, names: Sequence[str]) -> Numbering:
    """By the combination of these columns."""
    *others, name = names
    codes, distinct = _factorised(data.subset.rows.column(*data.training.key(name)))
    own = Numbering(codes, distinct[None].astype(float))
    return number_rows(data, others).crossed(own) if others else own
