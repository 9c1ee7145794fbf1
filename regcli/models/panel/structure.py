"""How many parameters some effects amount to.

It is fewer than their levels. Join two effects' levels wherever a row has both: in each connected network
that results, a constant can be added to one effect and taken from the other, so one parameter is lost.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from regcli.design.training.numbering import Numbering
from regcli.models.panel.projection import Projection
from regcli.numerics.arrays import Array


@dataclass(frozen=True, eq=False)
class Networks:
    """The connected networks into which the rows link the levels of two effects."""

    count: int
    of_first: Array
    """The number of the network that each level of the first effect is in."""
    of_second: Array

    @staticmethod
    def between(first: Numbering, second: Numbering) -> Networks:
        size = first.size + second.size
        ends = (first.codes, second.codes + first.size)
        links = sparse.csr_array((np.ones(len(first.codes)), ends), shape=(size, size))
        count, numbers = connected_components(links, directed=False)
        return Networks(int(count), numbers[: first.size], numbers[first.size :])


@dataclass(frozen=True, eq=False)
class Structure:
    effects: Sequence[Numbering]
    """The effect with the most levels is first."""

    @cached_property
    def networks(self) -> dict[tuple[int, int], Networks]:
        """Give the networks of each pair of effects, by their positions, of which the lower is first."""
        return {
            (first, second): Networks.between(self.effects[first], self.effects[second])
            for first, second in combinations(range(len(self.effects)), 2)
        }

    @cached_property
    def rank(self) -> int:
        """Count the effects' free parameters.

        Networks give the exact count for two effects. More need a decomposition; where that is too large,
        only the dependence between pairs is allowed for, so the count may be too high.
        """
        if len(self.effects) > 2:
            projection = Projection(self.effects, np.ones(len(self.effects[0].codes)))
            if projection.is_small:
                return projection.rank
        rank = 0
        for position, effect in enumerate(self.effects):
            lost = max((self.networks[earlier, position].count for earlier in range(position)), default=0)
            rank += effect.size - lost
        return rank

    def rank_outside(self, clusters: Sequence[Numbering]) -> int:
        """Count the parameters that cost clustered errors a degree of freedom.

        An effect that is nested in the clusters costs none, but for the constant.
        """
        outside = [effect for effect in self.effects if not any(map(effect.is_nested_in, clusters))]
        if len(outside) == len(self.effects):
            return self.rank
        return max(Structure(outside).rank, 1)
