"""Which rows the effects leave informative, and how many parameters the effects amount to."""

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


def without_singletons(
    effects: Sequence[Numbering], used: Array, repeats: Array | None, counts: Array | None
) -> tuple[Array, int, int]:
    """The rows that are left; how many observations were alone in a level; how many were in one of zeros.

    A level's own value fits those exactly. Removing some can make others, so this repeats.
    """
    used, removed = used.copy(), [0, 0]
    observations = np.ones(len(used)) if repeats is None else repeats
    checks = [(1, counts, 0)] if counts is not None else []
    while True:
        before = sum(removed)
        for cause, values, most in [*checks, (0, observations, 1)]:
            for effect in effects:
                sums = np.bincount(effect.codes, values * used, effect.size)
                if (sums <= most).any():
                    lost = used & (sums <= most)[effect.codes]
                    removed[cause] += int(observations[lost].sum())
                    used &= ~lost
        if sum(removed) == before:
            return used, removed[0], removed[1]


@dataclass(frozen=True, eq=False)
class Structure:
    effects: Sequence[Numbering]
    """That with the most levels is first."""

    @cached_property
    def networks(self) -> dict[tuple[int, int], list[Array]]:
        """For each pair of effects, the connected network that each level of either is in."""
        found = {}
        for (i, first), (j, second) in combinations(enumerate(self.effects), 2):
            size, ends = first.size + second.size, (first.codes, second.codes + first.size)
            links = sparse.csr_array((np.ones(len(first.codes)), ends), shape=(size, size))
            found[i, j] = np.split(connected_components(links, directed=False)[1], [first.size])
        return found

    @cached_property
    def rank(self) -> int:
        """Exact for two effects. For more that are large, it counts only the dependence between pairs."""
        if len(self.effects) > 2:
            projection = Projection(self.effects, np.ones(len(self.effects[0].codes)))
            if projection.is_small:
                return projection.rank
        return sum(
            effect.size - max((int(self.networks[i, j][0].max()) + 1 for i in range(j)), default=0)
            for j, effect in enumerate(self.effects)
        )

    def rank_outside(self, clusters: Sequence[Numbering]) -> int:
        """An effect that is nested in the clusters costs them no degrees of freedom, but for the constant."""
        outside = [effect for effect in self.effects if not any(map(effect.is_nested_in, clusters))]
        return self.rank if len(outside) == len(self.effects) else max(Structure(outside).rank, 1)
