"""Least squares on the levels of some effects, from sums by level alone.

The effect with the most levels is eliminated exactly, since each row has just one of them. That leaves a
system in the other effects' levels (a Schur complement), which conjugate gradients solve.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph, linalg

from regcli.core.errors import DataError
from regcli.design.training.numbering import Numbering
from regcli.numerics.arrays import Array, or_one, slices
from regcli.numerics.matrix import sparse_factors
from regcli.numerics.parallel import ordered_map
from regcli.numerics.tolerances import TRACE_OF_RIDGE

DENSE_LEVELS = 3000
"""Up to so many levels beside the largest effect's, their system can be decomposed outright."""
_TOLERANCE = 1e-11
"""Of a column's length. It is tight because a poorly connected panel magnifies what is left."""
_PLAIN_STEPS, _MOST_STEPS = 300, 20_000
_MOST_FILL = 1e8
_NO_EIGENVALUE = 1e-10


class Projection:
    def __init__(self, effects: Sequence[Numbering], weights: Array) -> None:
        """The first effect must have the most levels."""
        self._first, self._others = effects[0], effects[1:]
        self._starts = np.cumsum([0, *(effect.size for effect in self._others)])
        self._first_weights = or_one(np.bincount(self._first.codes, weights, self._first.size))
        if not self._others:
            return
        levels = self._indicators(slice(None))
        self._within = sparse.csr_array(
            (levels.T * weights) @ levels if len(effects) > 2 else _own(levels, weights)
        )
        self._units = np.sqrt(or_one(self._within.diagonal()))
        width = len(self._others)
        entries = weights.repeat(width), (self._first.codes.repeat(width), levels.indices)
        self._cross = sparse.csr_array(entries, shape=(self._first.size, levels.shape[1]))

    def _indicators(self, rows: Array | slice) -> Any:
        """Of the other effects, as (rows, levels)."""
        places = np.column_stack(
            [e.codes[rows] + int(s) for e, s in zip(self._others, self._starts, strict=False)]
        )
        starts = np.arange(0, places.size + 1, places.shape[1], dtype=np.int32)
        return sparse.csr_array(
            (np.ones(places.size), places.ravel(), starts), (len(places), self._starts[-1])
        )

    def _times(self, scaled: Array) -> Array:
        """The product with the reduced system, in units that give its levels equal weight."""
        values = scaled / self._units
        through_first = (self._cross @ values / self._first_weights) @ self._cross
        return np.asarray((self._within @ values - through_first) / self._units)

    @cached_property
    def _means(self) -> Any:
        """Each of the first effect's levels' shares of the other levels."""
        return sparse.diags_array(1 / self._first_weights) @ self._cross

    @cached_property
    def _reduced(self) -> Any:
        units = sparse.diags_array(1 / self._units)
        return sparse.csr_array(units @ (self._within - self._cross.T @ self._means) @ units)

    def solve(self, sums: Sequence[Array], lengths: Array) -> list[Array]:
        """Each effect's values from its weighted sums, both as (columns, levels)."""
        first = sums[0] / self._first_weights
        if not self._others:
            return [first]
        wanted = (np.hstack(sums[1:]) - first @ self._cross) / self._units
        allowed, found = _TOLERANCE * or_one(lengths), np.zeros_like(wanted)
        found, is_solved = self._improved(found, wanted, allowed, _PLAIN_STEPS, None)
        if not is_solved:
            found, is_solved = self._improved(found, wanted, allowed, _MOST_STEPS, self._factorised())
        if not is_solved:
            raise DataError(
                "The effects did not converge, since too few rows link their levels. "
                "Absorb fewer effects, or coarser ones."
            )
        found /= self._units
        return [first - found @ self._cross.T / self._first_weights, *np.hsplit(found, self._starts[1:-1])]

    def _improved(
        self, start: Array, wanted: Array, allowed: Array, steps: int, preconditioner: Any
    ) -> tuple[Array, bool]:
        """Convergence is judged on the answer, since the solver's own residual drifts from it."""
        system = linalg.LinearOperator((len(self._units),) * 2, self._times, dtype=float)

        def checked(n: int) -> tuple[Array, bool]:
            stop = {"rtol": 0, "atol": allowed[n], "maxiter": steps}
            found = linalg.cg(system, wanted[n], start[n], M=preconditioner, **stop)[0]
            return found, bool(np.linalg.norm(self._times(found) - wanted[n]) <= 10 * allowed[n])

        columns = range(len(wanted))
        answers = list(map(checked, columns) if preconditioner else ordered_map(checked, columns))
        return np.array([found for found, _ in answers]), all(is_solved for _, is_solved in answers)

    def _factorised(self) -> Any:
        """Long chains of levels stall conjugate gradients, but have sparse factors. None if these are not."""
        reduced = sparse.csc_array(self._reduced + TRACE_OF_RIDGE * sparse.eye_array(len(self._units)))
        places, entries = np.argsort(csgraph.reverse_cuthill_mckee(reduced, True)), reduced.tocoo()
        reach = np.zeros(len(places), dtype=places.dtype)
        np.maximum.at(reach, entries.row, places[entries.row] - places[entries.col])
        if reach.sum() > _MOST_FILL:
            return None
        return linalg.LinearOperator(reduced.shape, sparse_factors(reduced).solve, dtype=float)

    @property
    def is_small(self) -> bool:
        return bool(self._starts[-1] <= DENSE_LEVELS)

    @cached_property
    def _inverse_root(self) -> Array:
        sizes, directions = np.linalg.eigh(self._reduced.toarray())
        is_seen = sizes > _NO_EIGENVALUE
        return np.asarray(directions[:, is_seen] / np.sqrt(sizes[is_seen]) / self._units[:, None])

    @property
    def rank(self) -> int:
        """This and `leverages` need it to be small."""
        return self._first.size + int((np.linalg.eigvalsh(self._reduced.toarray()) > _NO_EIGENVALUE).sum())

    def leverages(self) -> Array:
        """Of each row, for a weight of 1."""
        found = 1 / self._first_weights[self._first.codes]
        for rows in slices(len(found), (1 << 21) // self._starts[-1]) if self._others else ():
            left = (self._indicators(rows) - self._means[self._first.codes[rows]]) @ self._inverse_root
            found[rows] += np.einsum("ij,ij->i", left, left)
        return np.asarray(found)


def _own(levels: Any, weights: Array) -> Any:
    """The levels of one effect share no row."""
    return sparse.diags_array(weights @ levels)
