"""Each row's group, as a number from 0 with none unused."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from regcli.design.training.dataset import Dataset
from regcli.numerics.arrays import Array
from regcli.tables import arrow


class Numbering(NamedTuple):
    codes: Array
    """Each row's group."""
    cells: Array
    """What each code stands for, as (columns, groups): a number, or a label's position."""

    @property
    def size(self) -> int:
        return int(self.cells.shape[1])

    def crossed(self, other: Numbering) -> Numbering:
        """Number the combinations of these groups and the other's that occur."""
        codes, pairs = _factorised(self.codes.astype(np.int64) * other.size + other.codes)
        first, second = np.divmod(pairs, other.size)
        return Numbering(codes, np.vstack([self.cells[:, first], other.cells[:, second]]))

    def where(self, rows: Array) -> Numbering:
        codes, used = _factorised(self.codes[rows])
        return Numbering(codes, self.cells[:, used])

    def is_nested_in(self, other: Numbering) -> bool:
        """Whether each of these groups lies within one of the other's."""
        parents = np.empty(self.size, other.codes.dtype)
        parents[self.codes] = other.codes
        return bool((parents[self.codes] == other.codes).all())


def _factorised(values: Array) -> tuple[Array, Array]:
    """Return a code for each value, and the distinct values that the codes stand for."""
    if values.min() >= 0 and values.max() <= len(values):
        integers = values.astype(np.int32)
        if (integers == values).all():  # a table is then several times faster than hashing
            is_used = np.zeros(int(integers.max()) + 1, dtype=bool)
            is_used[integers] = True
            code_of = is_used.cumsum(dtype=np.int32) - 1
            return code_of[integers], np.flatnonzero(is_used)
    codes, distinct = arrow.distinct(arrow.from_numpy(values + 0))  # adding 0 turns −0 into 0
    return codes.astype(np.int32), arrow.stored_numbers(distinct)


def number_rows(data: Dataset, names: Sequence[str]) -> Numbering:
    """Number the rows by the combination of these columns."""

    def by_column(name: str) -> Numbering:
        codes, distinct = _factorised(data.subset.rows.column(*data.training.key(name)))
        return Numbering(codes, distinct[None].astype(float))

    return reduce(Numbering.crossed, map(by_column, names))
