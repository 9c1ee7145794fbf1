"""Choosing the stiffness of each smooth by restricted maximum likelihood (REML).

The loss of the coefficients w is taken to be quadratic, ½wᵀ·information·w − right_sideᵀ·w. For least squares
the information is XᵀX and the right side is Xᵀy. A ridge on w is the same as a normal prior, and REML picks
the priors' variances under which the data are likeliest. At its optimum each group of coefficients has

    stiffness = dispersion · edf / Σ roughness · w²

That formula depends on the stiffness too, so the two are computed in turn until they agree. This is
MacKay's update, which for such penalties is also Fellner and Schall's.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from regcli.models.linear.coefficients import Coefficients
from regcli.models.smooth.penalties import UNPENALISED, Penalties
from regcli.numerics.arrays import Array, invert_upper
from regcli.numerics.tolerances import TINY

# These are a group's stiffness as a multiple of the mean information about its coefficients.
_FIRST_STIFFNESS = 0.01
_LEAST_STIFFNESS = 1e-10
_GREATEST_STIFFNESS = 1e9

_JITTER = _LEAST_STIFFNESS / 100
"""Added to a unit diagonal, it keeps rounding from stopping Cholesky's method, and is below any ridge."""
_LONGEST_LOG_STEP = 3.0
_ACCELERATION = 1.5
_MOST_SPEED = 4.0


@dataclass(frozen=True)
class Posterior:
    """The coefficients that minimise the penalised loss, and their uncertainty."""

    values: Array
    root: Array
    """This is F, where F Fᵀ inverts the penalised information."""
    edf: Array
    """Each coefficient's effective degrees of freedom run from 1 with no ridge to 0 with an infinite one."""


class SmoothFit(NamedTuple):
    """A model with smooth terms, once their stiffness is chosen."""

    solution: Coefficients
    root: Array
    """This is F, where F Fᵀ is the covariance of the solution's values at a dispersion of 1."""
    edf: Array
    """These are the effective degrees of freedom of the intercept and each column, summed over outputs."""


class Stiffness:
    """The stiffness of each group of coefficients, which `improve` changes in place."""

    def __init__(self, penalties: Penalties, information: Array) -> None:
        """Start with light penalties. Here `information` is only the diagonal of that matrix."""
        self._coefficient_count = len(penalties.groups)
        self._penalised = np.flatnonzero(penalties.groups != UNPENALISED)
        self._roughness = penalties.roughness[self._penalised]
        _, self._groups, group_sizes = np.unique(
            penalties.groups[self._penalised], return_inverse=True, return_counts=True
        )

        mean_information = self._sum_by_group(information[self._penalised]) / group_sizes
        log_unit = np.log(np.maximum(mean_information, _LEAST_STIFFNESS * information.max() + TINY))
        self._log_stiffness = log_unit + math.log(_FIRST_STIFFNESS)
        self._least_log = log_unit + math.log(_LEAST_STIFFNESS)
        self._greatest_log = log_unit + math.log(_GREATEST_STIFFNESS)

        self._last_edf = np.full(len(group_sizes), np.inf)
        self._last_steps = np.zeros(len(group_sizes))
        self._speeds = np.ones(len(group_sizes))

    @property
    def ridges(self) -> Array:
        """Give each coefficient's ridge, which is its group's stiffness times its own roughness."""
        ridges = np.zeros(self._coefficient_count)
        ridges[self._penalised] = np.exp(self._log_stiffness)[self._groups] * self._roughness
        return ridges

    def posterior(self, information: Array, right_side: Array) -> Posterior:
        """Solve (information + ridges) · w = right_side, at the present stiffness."""
        ridges = self.ridges
        scales = np.sqrt(information.diagonal() + ridges + TINY)
        # On these scales the diagonal, with the ridges added, is 1.
        scaled = information / np.outer(scales, scales)
        np.fill_diagonal(scaled, 1 + _JITTER)
        root = invert_upper(np.linalg.cholesky(scaled).T) / scales[:, None]
        variances = np.einsum("ij,ij->i", root, root)
        edf = 1 - ridges * variances  # the diagonal of (information + ridges)⁻¹ · information
        return Posterior(root @ (right_side @ root), root, edf)

    def improve(
        self,
        information: Array,
        right_side: Array,
        dispersion: Callable[[Posterior], float],
        rounds: int,
        tolerance: float,
    ) -> bool:
        """Update the stiffness at most `rounds` times, and tell whether it has settled.

        It has settled when no group's effective degrees of freedom move by `tolerance`.
        """
        for _ in range(rounds):
            posterior = self.posterior(information, right_side)
            edf = self._sum_by_group(posterior.edf[self._penalised]).clip(0)
            largest_change = np.abs(edf - self._last_edf).max(initial=0)
            self._last_edf = edf
            if largest_change < tolerance:
                return True
            wiggliness = self._sum_by_group(self._roughness * posterior.values[self._penalised] ** 2)
            self._step_towards(np.log(dispersion(posterior) * edf + TINY) - np.log(wiggliness + TINY))
        return False

    def _step_towards(self, log_stiffness: Array) -> None:
        """Move towards the update, and faster for a stiffness that keeps its direction.

        That of a useless term should be infinite, and the plain update only crawls there.
        """
        steps = log_stiffness - self._log_stiffness
        keeps_direction = steps * self._last_steps > 0
        self._speeds = np.where(keeps_direction, np.minimum(_ACCELERATION * self._speeds, _MOST_SPEED), 1)
        self._last_steps = steps
        moved = self._log_stiffness + (steps * self._speeds).clip(-_LONGEST_LOG_STEP, _LONGEST_LOG_STEP)
        self._log_stiffness = moved.clip(self._least_log, self._greatest_log)

    def _sum_by_group(self, values: Array) -> Array:
        """Add up a value for each penalised coefficient within each group."""
        return np.bincount(self._groups, values)
