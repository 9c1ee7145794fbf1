"""What one pass learns about each variable. Profiles of consecutive rows add up."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from regcli.design.level_counts import LevelCounts
from regcli.design.sampling import Sample
from regcli.numerics.arrays import Array
from regcli.numerics.parallel import combine
from regcli.tables.block import Block

_SINGLE_PRECISION = 1e-7


@dataclass(frozen=True, kw_only=True)
class Profile:
    """Each array has one entry for each of `names`."""

    names: Sequence[str]
    count: int
    observations: int
    """The number of rows, each counted as often as its frequency says. Sums and counts are of these."""
    low: Array
    high: Array
    sums: Array
    present: Array
    """How many observations have no gap."""
    with_target: dict[str, float]
    """For some variables, the sum of their products with the target, in which labels count by a hash."""
    at_low: Array
    """How many rows hold the least value, if it is round enough to be a stand-in for a gap."""
    at_high: Array
    """How many rows hold the greatest value, on the same condition."""
    levels: dict[str, LevelCounts]
    """How many observations have each level of each category."""
    drawn: Sample

    @cached_property
    def sample(self) -> Block:
        """A bounded random sample of the rows, in their order."""
        return self.drawn.in_order()

    @staticmethod
    def of(
        block: Block,
        names: Sequence[str],
        categories: Sequence[str],
        frequency: str | None = None,
        checked: Sequence[str] = (),
    ) -> Profile:
        """The `checked` variables get their products with the last of them, which is the target."""
        values = block.values
        named = [block.positions[name] for name in names]
        repeats = block[frequency] if frequency else None
        sums, present = _sums_and_counts(values, repeats)
        low = np.fmin.reduce(values, axis=1)
        high = np.fmax.reduce(values, axis=1)
        sample_size = max(400, min(4000, 100_000 // len(names)))
        return Profile(
            names=names,
            count=len(block),
            observations=len(block) if repeats is None else int(repeats.sum()),
            low=low[named],
            high=high[named],
            sums=sums[named],
            present=present[named],
            with_target=_products_with_target(block, checked, repeats) if checked else {},
            at_low=_rows_at_round_extreme(values, low)[named],
            at_high=_rows_at_round_extreme(values, high)[named],
            levels={name: LevelCounts.of(block, name, repeats) for name in categories},
            drawn=Sample.of(block, None, sample_size, seed=1, margin=2),
        )

    def __add__(self, other: Profile) -> Profile:
        low = np.fmin(self.low, other.low)
        high = np.fmax(self.high, other.high)
        return Profile(
            names=self.names,
            count=self.count + other.count,
            observations=self.observations + other.observations,
            low=low,
            high=high,
            sums=self.sums + other.sums,
            present=self.present + other.present,
            with_target=combine(self.with_target, other.with_target),
            at_low=np.where(self.low == low, self.at_low, 0) + np.where(other.low == low, other.at_low, 0),
            at_high=np.where(self.high == high, self.at_high, 0)
            + np.where(other.high == high, other.at_high, 0),
            levels=combine(self.levels, other.levels),
            drawn=self.drawn + other.drawn,
        )


def _sums_and_counts(values: Array, repeats: Array | None) -> tuple[Array, Array]:
    """Sum and count the values that are no gaps, for each variable of (variables, rows)."""
    if repeats is not None:
        return np.nan_to_num(values) @ repeats, ~np.isnan(values) @ repeats
    sums = values.sum(axis=1)
    counts = np.full(len(values), values.shape[1])
    for position in np.flatnonzero(np.isnan(sums)):
        known = values[position][~np.isnan(values[position])]
        sums[position] = known.sum()
        counts[position] = len(known)
    return sums, counts


def _products_with_target(block: Block, names: Sequence[str], repeats: Array | None) -> dict[str, float]:
    target = block.as_numbers(names[-1])
    if repeats is not None:
        target = target * repeats
    of_values = (block.values @ target).tolist()
    products = {}
    for name in names:
        if name in block.levels:
            products[name] = float(block.as_numbers(name) @ target)
        else:
            products[name] = of_values[block.positions[name]]
    return products


def _rows_at_round_extreme(values: Array, extremes: Array) -> Array:
    """Count the rows at each variable's extreme, if that is not 0 and has at most two decimals."""
    is_round = (extremes != 0) & np.isclose(extremes.round(2), extremes, rtol=_SINGLE_PRECISION, atol=0)
    counts = np.zeros(len(values), dtype=np.int64)
    for position in np.flatnonzero(is_round):
        counts[position] = np.count_nonzero(values[position] == extremes[position])
    return counts
