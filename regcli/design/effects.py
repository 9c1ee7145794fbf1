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
    """Plain columns. Whole numbers stay numbers, since millions of labels would be slow."""
    cells: Array = field(default_factory=lambda: np.empty((0, 0)))
    """As (variables, levels): a number, or a label's position. This and the rest are empty until the fit."""
    values: Array = field(default_factory=lambda: np.empty(0))
    networks: dict[str, Array] = field(default_factory=dict)
    """Where rows link its levels with another effect's in several separate networks, each level's network."""

    @property
    def label(self) -> str:
        return ":".join(variable.name for variable in self.variables)

    @cached_property
    def _sorted(self) -> tuple[Array, Array]:
        keys = _keys(self.cells)
        order = np.argsort(keys)
        return keys[order], order

    def positions(self, block: Block) -> Array:
        """Of each row's level; -1 for a gap, or for one that training did not have."""
        own = [block[v.name] if v.levels is None else block.codes(v.name, v.levels) for v in self.variables]
        wanted, (keys, order) = _keys(np.array(own, dtype=float)), self._sorted
        nearest = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
        return np.where(keys[nearest] == wanted, order[nearest], -1)

    def of(self, block: Block) -> Array:
        """An unknown level gets 0, which is the training rows' mean."""
        positions = self.positions(block)
        return np.where(positions < 0, 0, self.values[positions])


def _keys(cells: Array) -> Array:
    """One value for each combination, that can be sorted and compared."""
    if len(cells) == 1:
        return np.asarray(cells[0])
    return np.ascontiguousarray(cells.T + 0.0).view(f"S{8 * len(cells)}")[:, 0]


def across_networks(effects: Sequence[AbsorbedEffect], positions: Sequence[Array]) -> dict[str, Array]:
    """The rows that pair levels which no chain of training rows links, so that their sum is unknown."""
    by_label = {effect.label: (effect, own) for effect, own in zip(effects, positions, strict=True)}
    found = {}
    for label, (effect, own) in by_label.items():
        for name, networks in effect.networks.items():
            other, theirs = by_label[name]
            if label < name:
                is_apart = networks[own] != other.networks[label][theirs]
                found[f"{label} with {name}"] = is_apart & (own >= 0) & (theirs >= 0)
    return found
