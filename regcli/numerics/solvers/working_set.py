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
        """Form the Hessian's rows and columns at these positions."""

    def times_each(self, chosen: Array, values: Array) -> Array:
        """Multiply by vectors that are 0 except at the chosen positions. `values` is (vectors, chosen)."""
        vectors = np.zeros((len(values), len(self)))
        vectors[:, chosen] = values
        return np.array([self @ vector for vector in vectors])

    @abstractmethod
    def __len__(self) -> int: ...


@dataclass(frozen=True)
class RootCurvature(Curvature):
    """The Hessian RᵀR, for a root R of few rows."""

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
    """Minimise ½wᵀHw − bᵀw + Σ l1·|w| + Σ l2·w²/2 for each (l1, l2). The result is (penalties, coefficients).

    A few penalties at a time are solved among the likeliest coefficients, and then checked against the rest.
    """
    minima = np.zeros((len(penalties), len(linear)))
    solved = 0
    w = start
    slope = linear - curvature @ w
    tried = np.empty(0, dtype=np.intp)
    while solved < len(penalties):
        group = penalties[solved : solved + _PENALTIES_AT_ONCE]
        first_l1, _ = group[0]
        excess = np.abs(slope) - first_l1
        chosen = _candidates(excess, is_active=(w != 0) | (first_l1 == 0), tried=tried)

        solver = ActiveSet(curvature.block(chosen), linear[chosen], w[chosen])
        values = np.array([solver.solve(l1[chosen], l2[chosen]) for l1, l2 in group])
        slopes = linear - curvature.times_each(chosen, values)
        optimal_count = _leading_optima(slopes, chosen, group)
        minima[solved : solved + optimal_count, chosen] = values[:optimal_count]
        solved += optimal_count

        reached = min(optimal_count, len(group) - 1)
        w = np.zeros(len(linear))
        w[chosen] = values[reached]
        slope = slopes[reached]
        # Without progress the set only grows, so the loop ends.
        tried = chosen[:0] if optimal_count else chosen
    return minima


def _leading_optima(slopes: Array, chosen: Array, penalties: Sequence[tuple[Array, Array]]) -> int:
    """Count the solutions before the first at which a coefficient that was left out should enter."""
    for position, (l1, _) in enumerate(penalties):
        is_optimal = np.abs(slopes[position]) <= l1 * (1 + _SLACK)
        is_optimal[chosen] = True
        if not is_optimal.all():
            return position
    return len(penalties)


def _candidates(excess: Array, is_active: Array, tried: Array) -> Array:
    """Choose the active and the tried coefficients, and as many more of those that are nearest to entering.

    `excess` is how far each slope passes its penalty.
    """
    active_count = np.count_nonzero(is_active)
    if active_count > limits.TERMS:
        raise DataError(
            f"Over {limits.TERMS:,} coefficients are not zero. Raise --lambda or --l1-ratio, or use a ridge."
        )
    is_chosen = is_active.copy()
    is_chosen[tried] = True
    newcomers = min(max(_FEWEST_CANDIDATES, int(active_count)), len(excess))
    distances = np.where(is_chosen, np.inf, -excess)
    is_chosen[np.argpartition(distances, newcomers - 1)[:newcomers]] = True
    return np.flatnonzero(is_chosen)
