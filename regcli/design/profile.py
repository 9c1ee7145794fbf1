"""What one pass learns about each variable. Profiles of consecutive rows add up."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from regcli.numerics.arrays import Array
from regcli.numerics.parallel import combine
from regcli.numerics.splits import scramble
from regcli.tables.block import Block

_SINGLE_PRECISION = 1e-7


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
    with_target: dict[str, float]
    """For some variables, the sum of their products with the target, in which labels count by a hash."""
    at_low: Array
    at_high: Array
    """How many rows hold each extreme, if it is round enough to be a stand-in for a gap."""
    levels: dict[str, dict[str, int]]
    candidates: list[tuple[Block, Array]]
    """Rows that may belong to the sample, indexed from this profile's first row, with their priorities."""

    @cached_property
    def sample(self) -> Block:
        """A bounded random sample, in order: the rows of least priority."""
        return _pruned(self.candidates, len(self.names))[0]

    @staticmethod
    def of(
        block: Block,
        names: Sequence[str],
        categories: Sequence[str],
        frequency: str | None = None,
        checked: Sequence[str] = (),
    ) -> Profile:
        """The last of the `checked` variables is the target."""
        values, order = block.values, [block.positions[name] for name in names]
        sums, present = values.sum(axis=1), np.full(len(values), len(block))
        for position in np.flatnonzero(np.isnan(sums)):
            known = values[position][~np.isnan(values[position])]
            sums[position], present[position] = known.sum(), len(known)
        repeats = block[frequency] if frequency else None
        if repeats is not None:
            sums, present = np.nan_to_num(values) @ repeats, ~np.isnan(values) @ repeats
        low, high = np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
        at_low, at_high = (_round_repeats(values, extreme)[order] for extreme in (low, high))
        levels = {}
        for name in categories:
            shifted = np.nan_to_num(block[name] + 1).astype(np.intp)  # gaps fall in the first bin
            labels, counts = block.levels[name].names, np.bincount(shifted, repeats)[1:]
            seen = np.flatnonzero(counts)
            levels[name] = dict(
                zip([labels[code] for code in seen.tolist()], counts[seen].astype(int).tolist(), strict=True)
            )
        priorities = scramble(block.index, seed=1)
        # A late row needs a low priority to stand any chance, so few have to be copied.
        chosen = np.flatnonzero(priorities * (block.index + 1.0) < 2.0**65 * _sample_size(len(names)))
        candidates = [(replace(block.take(chosen), index=chosen), priorities[chosen])]
        figures = low[order], high[order], sums[order], present[order]
        products = _with_target(block, checked, repeats) if checked else {}
        observations = len(block) if repeats is None else int(repeats.sum())
        return Profile(
            names, len(block), observations, *figures, products, at_low, at_high, levels, candidates
        )

    def __add__(self, other: Profile) -> Profile:
        later = [(replace(rows, index=rows.index + self.count), order) for rows, order in other.candidates]
        candidates = self.candidates + later
        if sum(len(rows) + 100 for rows, _ in candidates) > 5 * _sample_size(len(self.names)):
            candidates = [_pruned(candidates, len(self.names))]
        low, high = np.fmin(self.low, other.low), np.fmax(self.high, other.high)
        return Profile(
            self.names,
            self.count + other.count,
            self.observations + other.observations,
            low,
            high,
            self.sums + other.sums,
            self.present + other.present,
            combine(self.with_target, other.with_target),
            self.at_low * (self.low == low) + other.at_low * (other.low == low),
            self.at_high * (self.high == high) + other.at_high * (other.high == high),
            {name: _added(counts, other.levels[name]) for name, counts in self.levels.items()},
            candidates,
        )


def _added(first: dict[str, int], second: dict[str, int]) -> dict[str, int]:
    """As `combine` does, at a third of its cost, since identifiers can be many."""
    return first | {label: first.get(label, 0) + count for label, count in second.items()}


def _with_target(block: Block, names: Sequence[str], repeats: Array | None) -> dict[str, float]:
    target = block.as_numbers(names[-1]) if repeats is None else block.as_numbers(names[-1]) * repeats
    products = (block.values @ target).tolist()
    return {
        name: float(block.as_numbers(name) @ target)
        if name in block.levels
        else products[block.positions[name]]
        for name in names
    }


def _round_repeats(values: Array, extremes: Array) -> Array:
    counts = np.zeros(len(values), dtype=np.int64)
    for position in np.flatnonzero(
        (extremes != 0) & np.isclose(extremes.round(2), extremes, _SINGLE_PRECISION, 0)
    ):
        counts[position] = np.count_nonzero(values[position] == extremes[position])
    return counts


def _sample_size(width: int) -> int:
    return max(400, min(4000, 100_000 // width))


def _pruned(candidates: list[tuple[Block, Array]], width: int) -> tuple[Block, Array]:
    priorities = np.concatenate([order for _, order in candidates])
    chosen = np.sort(np.argsort(priorities)[: _sample_size(width)])
    return Block.join([rows for rows, _ in candidates]).take(chosen), priorities[chosen]
