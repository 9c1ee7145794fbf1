"""The penalties of smooth terms, and their stiffness as restricted maximum likelihood (REML) chooses it.

Every penalty is a weighted sum of squared coefficients, so each column has a ridge of its own: its roughness
times the stiffness of its group.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from regcli.core.errors import DataError
from regcli.core.report import Notice
from regcli.core.text import listed, quoted
from regcli.design.design import Design
from regcli.design.terms import Product
from regcli.design.training.dataset import Dataset
from regcli.models.estimator import Estimates
from regcli.models.figures import Smooth
from regcli.models.linear.coefficients import Coefficients
from regcli.numerics.arrays import Array, invert_upper
from regcli.numerics.solvers.direct import by_cholesky
from regcli.numerics.tolerances import TINY

_FIRST_SHARE = 0.01
_SOFTEST, _STIFFEST = 1e-10, 1e9
"""A group's least ridge, against its columns' information."""
_MOST_STEP = 3.0
"""In the logarithm of a stiffness."""
_BOLDEST = 4.0
_TESTED_SHARE = 1.25
"""A test needs somewhat more degrees of freedom than the fit spends, or it rejects too often."""


class Penalties(NamedTuple):
    """For the intercept and each column."""

    groups: Array
    """−1 for one that has no penalty."""
    roughness: Array


def penalties_of(design: Design) -> Penalties:
    def roughness(factors: Product) -> float:
        splines = ((design.variables[f.name].spline, f.level) for f in factors)
        return sum(own.roughness[n - 1] for own, n in splines if own and own.roughness and isinstance(n, int))

    groups, weights = [-1], [0.0]
    for number, (term, products) in enumerate(zip(design.terms, design.term_products, strict=True)):
        for own in map(roughness, products):
            groups.append(2 * number if own else 2 * number + 1 if term.is_shrunk else -1)
            weights.append(own or float(term.is_shrunk))
    return Penalties(np.array(groups), np.array(weights))


def determined_columns(data: Dataset, penalties: Penalties) -> Array:
    """A penalty determines any column. Those without one must not follow from each other."""
    kept, free = np.ones(data.width, dtype=bool), np.flatnonzero(penalties.groups[1:] < 0)
    if len(free):
        summary = data.summary.select(
            (*(data.summary.keys[column] for column in free), data.summary.keys[-1])
        )
        kept[free] = by_cholesky(summary.centred_if(data.design.intercept)).kept
    if kept[free].sum() + data.design.intercept >= data.observations:
        raise DataError(f"{data.observations:,} rows are too few for these smooths. Use fewer terms.")
    return kept


@dataclass(frozen=True)
class Posterior:
    values: Array
    root: Array
    """F, where F Fᵀ inverts the penalised information."""
    freedoms: Array
    """Each coefficient's share of a degree of freedom."""


class Stiffness:
    """MacKay's update, which is Fellner and Schall's for penalties like these, applied in place."""

    def __init__(self, penalties: Penalties, information: Array) -> None:
        """`information` is that about each coefficient by itself."""
        self._penalised = np.flatnonzero(penalties.groups >= 0)
        self._groups = np.unique(penalties.groups[self._penalised], return_inverse=True)[1]
        self._roughness, self._size = penalties.roughness[self._penalised], len(penalties.groups)
        typical = self._by_group(information[self._penalised]) / self._by_group(np.ones(len(self._groups)))
        self._unit = np.log(np.maximum(typical, _SOFTEST * information.max() + TINY))
        self._logs = self._unit + math.log(_FIRST_SHARE)
        self._steps, self._boldness = 0 * typical, np.ones(len(typical))
        self._freedoms = np.full(len(typical), np.inf)

    def _by_group(self, values: Array) -> Array:
        return np.bincount(self._groups, values)

    @property
    def ridges(self) -> Array:
        ridges = np.zeros(self._size)
        ridges[self._penalised] = np.exp(self._logs)[self._groups] * self._roughness
        return ridges

    def posterior(self, information: Array, pull: Array) -> Posterior:
        """The minimum of ½wᵀ(information + ridges)w − pullᵀw."""
        ridges = self.ridges
        units = np.sqrt(information.diagonal() + ridges + TINY)
        unit = information / np.outer(units, units)
        np.fill_diagonal(unit, 1 + _SOFTEST / 100)
        root = invert_upper(np.linalg.cholesky(unit).T) / units[:, None]
        return Posterior(root @ (pull @ root), root, 1 - ridges * np.einsum("ij,ij->i", root, root))

    def improve(
        self,
        information: Array,
        pull: Array,
        dispersion: Callable[[Posterior], float],
        rounds: int,
        tolerance: float,
    ) -> bool:
        """Whether it has settled: no group's degrees of freedom moved by `tolerance`."""
        for _ in range(rounds):
            found = self.posterior(information, pull)
            freedoms = self._by_group(found.freedoms[self._penalised]).clip(0)
            moved, self._freedoms = np.abs(freedoms - self._freedoms).max(initial=0), freedoms
            if moved < tolerance:
                return True
            wiggles = self._by_group(self._roughness * found.values[self._penalised] ** 2)
            steps = np.log(dispersion(found) * freedoms + TINY) - np.log(wiggles + TINY) - self._logs
            # The plain update crawls towards infinity, so a stiffness that keeps its direction speeds up.
            self._boldness = np.where(steps * self._steps > 0, np.minimum(1.5 * self._boldness, _BOLDEST), 1)
            self._steps, limits = steps, self._unit + np.log([[_SOFTEST], [_STIFFEST]])
            self._logs = (self._logs + (steps * self._boldness).clip(-_MOST_STEP, _MOST_STEP)).clip(*limits)
        return False


class SmoothFit(NamedTuple):
    solution: Coefficients
    root: Array
    """F for the solution's values, where F Fᵀ is their covariance at a dispersion of 1."""
    freedoms: Array
    """Of the intercept and each column, summed over the outputs."""


def with_smooths(found: Estimates, design: Design, freedoms: Array, level: float) -> Estimates:
    """With its table of coefficients, in which each smooth's columns give way to one line about it."""
    solution, smooths = found.solution, []
    assert isinstance(solution, Coefficients) and found.kept is not None
    owners = np.repeat(
        ["", *(term.smooth or "" for term in design.terms)], [1, *map(len, design.term_products)]
    )
    places = solution.places(design)
    for label in dict.fromkeys(filter(None, owners.tolist())):
        own = [p.output * len(owners) + p.row for p in places if owners[p.row] == label]
        smooths.append(_tested(label, float(freedoms[owners == label].sum()), solution, own))
    table = zip(places, solution.table(design, level, found.kept), strict=True)
    if dropped := [
        quoted(name) for name, is_kept in zip(design.names[1:], found.kept, strict=True) if not is_kept
    ]:
        message = f"Dropped {listed(dropped, 4)}, as constant or following from earlier terms."
        found.notices.append(Notice("dependent", message))
    return replace(
        found, smooths=smooths, coefficients=[row for place, row in table if not owners[place.row]]
    )


def _tested(label: str, edf: float, solution: Coefficients, positions: list[int]) -> Smooth:
    """Wald's test along the few directions that the penalty has left free, after Wood (2013)."""
    covariance = solution.covariance
    if covariance is None:
        return Smooth(term=label, edf=edf)
    directions, sizes, _ = np.linalg.svd(covariance.root[positions], full_matrices=False)
    rank = max(1, min(math.ceil(_TESTED_SHARE * edf - 0.3), int(np.count_nonzero(sizes))))
    freest = directions[:, :rank].T
    test = covariance.of(lambda rows: freest @ rows[positions]).test(
        freest @ solution.values.T.ravel()[positions]
    )
    return Smooth(
        term=label,
        edf=edf,
        df=rank,
        df_residual=test.df_residual,
        statistic=test.statistic,
        p_value=test.p_value,
    )
