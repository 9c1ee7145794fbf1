"""What one pass learns about each variable. Profiles of consecutive rows add up."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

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
    observations: int
    """The rows, each as often as its frequency says. Sums and counts of values are of these."""
    low: Array
    high: Array
    sums: Array
    present: Array
    sentinels: Array
    """How many values are a usual stand-in for a gap; NaN once some other negative value is seen."""
    levels: dict[str, dict[str, int]]
    candidates: list[tuple[Block, Array]]
    """Rows that may belong to the sample, indexed from this profile's first row, with their priorities."""

    @cached_property
    def sample(self) -> Block:
        """A bounded random sample, in order: the rows of least priority."""
        return _pruned(self.candidates, len(self.names))[0]

    @staticmethod
    def of(block: Block, names: Sequence[str], categories: Sequence[str], frequency: str | None) -> "Profile":
        values, order = block.values, [block.positions[name] for name in names]
        sums, present = values.sum(axis=1), np.full(len(values), len(block))
        for position in np.flatnonzero(np.isnan(sums)):
            known = values[position][~np.isnan(values[position])]
            sums[position], present[position] = known.sum(), len(known)
        repeats = block[frequency] if frequency else None
        if repeats is not None:
            sums, present = np.nan_to_num(values) @ repeats, ~np.isnan(values) @ repeats
        low, high = np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
        sentinels = np.where(low < 0, np.nan, 0)
        for position in np.flatnonzero(np.isin(low, SENTINELS)):
            negative = values[position][values[position] < 0]
            sentinels[position] = len(negative) if np.isin(negative, SENTINELS).all() else np.nan
        levels = {}
        for name in categories:
            labels, counts = block.levels[name].names, np.bincount(block[name].astype(np.intp), repeats)
            seen = np.flatnonzero(counts)
            levels[name] = dict(
                zip([labels[code] for code in seen.tolist()], counts[seen].astype(int).tolist(), strict=True)
            )
        priorities = scramble(block.index, seed=1)
        # A late row needs a low priority to stand any chance, so few have to be copied.
        chosen = np.flatnonzero(priorities * (block.index + 1.0) < 2.0**65 * _sample_size(len(names)))
        candidates = [(replace(block.take(chosen), index=chosen), priorities[chosen])]
        figures = low[order], high[order], sums[order], present[order], sentinels[order]
        observations = len(block) if repeats is None else int(repeats.sum())
        return Profile(names, len(block), observations, *figures, levels, candidates)

    def __add__(self, other: "Profile") -> "Profile":
        later = [(replace(rows, index=rows.index + self.count), order) for rows, order in other.candidates]
        candidates = self.candidates + later
        if sum(len(rows) + 100 for rows, _ in candidates) > 5 * _sample_size(len(self.names)):
            candidates = [_pruned(candidates, len(self.names))]
        return Profile(
            self.names,
            self.count + other.count,
            self.observations + other.observations,
            np.fmin(self.low, other.low),
            np.fmax(self.high, other.high),
            self.sums + other.sums,
            self.present + other.present,
            self.sentinels + other.sentinels,
            combine(self.levels, other.levels),
            candidates,
        )


def _sample_size(width: int) -> int:
    return max(400, min(4000, 100_000 // width))


def _pruned(candidates: list[tuple[Block, Array]], width: int) -> tuple[Block, Array]:
    priorities = np.concatenate([order for _, order in candidates])
    chosen = np.sort(np.argsort(priorities)[: _sample_size(width)])
    return Block.join([rows for rows, _ in candidates]).take(chosen), priorities[chosen]
