"""L1 problems whose Hessian is too large to form. Few coefficients are non-zero, so a small block serves."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from regcli.core import limits
from regcli.core.errors import DataError
from regcli.numerics.arrays import Array
from regcli.numerics.solvers.active_set import ActiveSet

_PENALTIES_AT_ONCE = 6
_FEWEST_CANDIDATES = 100
_SLACK = 1e-9
"""A slope may pass its penalty by this share, which is rounding."""


class Curvature(ABC):
    """A Hessian that is known by its products."""

    @abstractmethod
    def __matmul__(self, w: Array) -> Array: ...

    @abstractmethod
    def block(self, chosen: Array) -> Array:
        """The rows and columns at these positions."""

    def times_each(self, chosen: Array, values: Array) -> Array:
        """The products with some vectors, given as (vectors, chosen), that are 0 at all other positions."""
        vectors = np.zeros((len(values), len(self)))
        vectors[:, chosen] = values
        return np.array([self @ vector for vector in vectors])

    @abstractmethod
    def __len__(self) -> int: ...


@dataclass(frozen=True)
class RootCurvature(Curvature):
    """RᵀR, for a root R of few rows."""

    root: Array

    def __len__(self) -> int:
        return int(self.root.shape[1])

    def __matmul__(self, w: Array) -> Array:
        return np.asarray((self.root @ w) @ self.root)

    def block(self, chosen: Array) -> Array:
        columns = self.root[:, chosen]
        return np.asarray(columns.T @ columns)

    def times_each(self, chosen: Array, values: Array) -> Array:
        return np.asarray((values @ self.root[:, chosen].T) @ self.root)


def l1_path(
    curvature: Curvature, linear: Array, penalties: Sequence[tuple[Array, Array]], start: Array
) -> Array:
    """The minimum of ½wᵀHw − bᵀw + Σ l1·|w| + Σ l2·w²/2 for each (l1, l2), as (penalties, coefficients).

    A few penalties at a time are solved among the likeliest coefficients, and then checked against the rest.
    """
    found, done, w = np.zeros((len(penalties), len(linear))), 0, start
    slope, chosen = linear - curvature @ w, np.empty(0, dtype=np.intp)
    while done < len(penalties):
        some = penalties[done : done + _PENALTIES_AT_ONCE]
        chosen = _candidates(np.abs(slope) - some[0][0], (w != 0) | (some[0][0] == 0), chosen)
        solver = ActiveSet(curvature.block(chosen), linear[chosen], w[chosen])
        values = np.array([solver.solve(l1[chosen], l2[chosen]) for l1, l2 in some])
        slopes = linear - curvature.times_each(chosen, values)
        slopes[:, chosen] = 0
        is_optimal = [
            (np.abs(own) <= l1 * (1 + _SLACK)).all() for own, (l1, _) in zip(slopes, some, strict=True)
        ]
        sound = len(some) if all(is_optimal) else is_optimal.index(False)
        found[done : done + sound, chosen] = values[:sound]
        latest, w = min(sound, len(some) - 1), np.zeros(len(linear))
        w[chosen], done = values[latest], done + sound
        slope = linear - curvature @ w
        chosen = chosen[:0] if sound else chosen  # without progress the set only grows, so the loop ends
    return found


def _candidates(excess: Array, is_active: Array, kept: Array) -> Array:
    """The active and the kept coefficients, and as many more of those that are nearest to entering."""
    is_chosen = is_active.copy()
    is_chosen[kept] = True
    if is_active.sum() > limits.TERMS:
        raise DataError(
            f"Over {limits.TERMS:,} coefficients are not zero. Raise --lambda or --l1-ratio, or use a ridge."
        )
    more = min(max(_FEWEST_CANDIDATES, int(is_active.sum())), len(excess))
    is_chosen[np.argpartition(np.where(is_chosen, np.inf, -excess), more - 1)[:more]] = True
    return np.flatnonzero(is_chosen)
