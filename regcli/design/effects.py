"""Absorbed effects: a value for each level of a column, or for each combination of several."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from regcli.design.variables import Variable
from regcli.numerics.arrays import Array
from regcli.tables.block import Block


@dataclass(frozen=True, eq=False)
class AbsorbedEffect:
    variables: tuple[Variable, ...]
    """These are plain columns. Whole numbers stay numbers, since millions of labels would be slow."""
    cells: Array = field(default_factory=lambda: np.empty((0, 0)))
    """What each level stands for, as (variables, levels): a number, or a label's position.

    This and the fields below are empty until the fit.
    """
    values: Array = field(default_factory=lambda: np.empty(0))
    """The fitted effect of each level."""
    networks: dict[str, Array] = field(default_factory=dict)
    """Each level's network, for any other effect whose levels the rows link with these only in part."""

    @property
    def label(self) -> str:
        return ":".join(variable.name for variable in self.variables)

    @cached_property
    def _keys_and_levels(self) -> tuple[Array, Array]:
        """The levels' keys in sorted order, and the level that each belongs to."""
        keys = _keys(self.cells)
        order = np.argsort(keys)
        return keys[order], order

    def positions(self, block: Block) -> Array:
        """Find each row's level. It is -1 for a gap, or for a level that training did not have."""
        cells = [block[v.name] if v.levels is None else block.codes(v.name, v.levels) for v in self.variables]
        row_keys = _keys(np.array(cells, dtype=float))
        keys, levels = self._keys_and_levels
        nearest = np.searchsorted(keys, row_keys).clip(max=len(keys) - 1)
        return np.where(keys[nearest] == row_keys, levels[nearest], -1)

    def of(self, block: Block) -> Array:
        """Look up each row's effect. An unknown level gets 0, which is the training rows' mean."""
        positions = self.positions(block)
        return np.where(positions < 0, 0, self.values[positions])


def _keys(cells: Array) -> Array:
    """Make one value that can be sorted and compared from each column of (variables, combinations)."""
    if len(cells) == 1:
        return np.asarray(cells[0])
    combinations = np.ascontiguousarray(cells.T + 0.0)  # adding 0 gives -0 the bytes of 0
    return combinations.view(f"S{8 * len(cells)}")[:, 0]


def across_networks(effects: Sequence[AbsorbedEffect], positions: Sequence[Array]) -> dict[str, Array]:
    """For each pair of effects, mark the rows whose two levels no chain of training rows links.

    The sum of such levels' effects is unknown. `positions` has each row's level, for each effect.
    """
    by_label = {effect.label: effect for effect in effects}
    levels = dict(zip([effect.label for effect in effects], positions, strict=True))
    unlinked = {}
    for first, effect in by_label.items():
        for second, networks in effect.networks.items():
            if first < second:  # each pair comes twice
                other_networks = by_label[second].networks[first]
                is_apart = networks[levels[first]] != other_networks[levels[second]]
                are_known = (levels[first] >= 0) & (levels[second] >= 0)
                unlinked[f"{first} with {second}"] = is_apart & are_known
    return unlinked
