"""What one pass learns about each variable. Profiles of consecutive rows add up."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from regcli.compute.arrays import Array
from regcli.compute.parallel import combine
from regcli.files.block import Block
from regcli.stats.splits import scramble

SENTINELS = (-1, -9, -99, -999, -9999, -99999, -0.99, -9.99, -99.9, -99.99, -999.9, -999.99, -9999.9)


@dataclass(frozen=True)
class Profile:
    names: Sequence[str]
    count: int
    low: Array
    high: Array
    sums: Array
    present: Array
    sentinels: Array
    """How many values are a usual stand-in for a gap; NaN once some other negative value is seen."""
    levels: dict[str, dict[str, int]]
    sample: Block
    """A bounded random sample, in order, indexed from this profile's first row."""
    priorities: Array

    @staticmethod
    def of(block: Block, names: Sequence[str], categories: Sequence[str]) -> "Profile":
        values, order = block.values, [block.positions[name] for name in names]
        sums, present = values.sum(axis=1), np.full(len(values), len(block))
        for position in np.flatnonzero(np.isnan(sums)):
            known = values[position][~np.isnan(values[position])]
            sums[position], present[position] = known.sum(), len(known)
        low, high = np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
        sentinels = np.where(low < 0, np.nan, 0)
        for position in np.flatnonzero(np.isin(low, SENTINELS)):
            negative = values[position][values[position] < 0]
            sentinels[position] = len(negative) if np.isin(negative, SENTINELS).all() else np.nan
        levels = {}
        for name in categories:
            labels, counts = block.levels[name].names, np.bincount(block[name].astype(np.intp))
            seen = np.flatnonzero(counts)
            levels[name] = dict(
                zip([labels[code] for code in seen.tolist()], counts[seen].tolist(), strict=True)
            )
        priorities = scramble(block.index, seed=1)
        chosen = _first(priorities, len(names))
        sample = replace(block.take(chosen), index=chosen)
        figures = low[order], high[order], sums[order], present[order], sentinels[order]
        return Profile(names, len(block), *figures, levels, sample, priorities[chosen])

    def __add__(self, other: "Profile") -> "Profile":
        priorities = np.r_[self.priorities, other.priorities]
        chosen, size = _first(priorities, len(self.names)), len(self.priorities)
        later = replace(other.sample, index=other.sample.index + self.count)
        sample = Block.join(
            [self.sample.take(chosen[chosen < size]), later.take(chosen[chosen >= size] - size)]
        )
        return Profile(
            self.names,
            self.count + other.count,
            np.fmin(self.low, other.low),
            np.fmax(self.high, other.high),
            self.sums + other.sums,
            self.present + other.present,
            self.sentinels + other.sentinels,
            combine(self.levels, other.levels),
            sample,
            priorities[chosen],
        )


def _first(priorities: Array, width: int) -> Array:
    size = max(400, min(4000, 100_000 // width))
    return (
        np.sort(np.argpartition(priorities, size)[:size])
        if len(priorities) > size
        else np.arange(len(priorities))
    )
