"""How often each level of a category occurs, added up over blocks. There may be millions of levels."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from regcli.numerics.arrays import Array
from regcli.tables import arrow
from regcli.tables.block import Block, Levels

_SPARE_FACTOR = 8
"""Merging looks at every level again, so blocks' counts pile up to this many times the merged ones first."""
_LEAST_PILE = 10_000
_LEVELS_PER_PART = 100
"""In that pile, the fixed cost of a block counts as this many levels."""


@dataclass(frozen=True)
class _Part:
    levels: Levels
    counts: Array


class LevelCounts(Mapping[str, int]):
    """The levels that occur, in order of appearance, with their counts."""

    def __init__(self, parts: list[_Part]) -> None:
        self._parts = parts

    @staticmethod
    def of(block: Block, name: str, repeats: Array | None) -> LevelCounts:
        levels = block.levels[name]
        counts = np.bincount(block.integer_codes(name) + 1, repeats, len(levels) + 1)[1:]  # gaps come first
        return LevelCounts([_Part(levels, counts)])

    def __add__(self, other: LevelCounts) -> LevelCounts:
        parts = [*self._parts, *other._parts]
        pile = sum(len(part.levels) + _LEVELS_PER_PART for part in parts)
        is_due = pile > max(_LEAST_PILE, _SPARE_FACTOR * len(parts[0].levels))
        return LevelCounts([_merged(parts)] if is_due else parts)

    @cached_property
    def _by_label(self) -> dict[str, int]:
        whole = _merged(self._parts)
        seen = np.flatnonzero(whole.counts)
        return dict(zip(whole.levels.pick(seen), whole.counts[seen].astype(int).tolist(), strict=True))

    def __getitem__(self, label: str) -> int:
        return self._by_label[label]

    def __iter__(self) -> Iterator[str]:
        return iter(self._by_label)

    def __len__(self) -> int:
        return len(self._by_label)


def _merged(parts: list[_Part]) -> _Part:
    if len(parts) == 1:
        return parts[0]
    codes, labels = arrow.distinct(pa.concat_arrays([part.levels.texts for part in parts]))
    return _Part(Levels(labels), np.bincount(codes, np.concatenate([part.counts for part in parts])))
