"""A generalised model with smooth terms: Newton steps, and their stiffness, in turn."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from regcli.design.training.dataset import Dataset
from regcli.models.smooth.stiffness import Penalties, Posterior, Stiffness
from regcli.numerics.arrays import Array
from regcli.numerics.families import Family
from regcli.numerics.solvers import newton
from regcli.numerics.solvers.objective import Objective

_MOST_STEPS, _UPDATES_IN_A_STEP = 40, 3


class Smoothing(NamedTuple):
    ridges: Array
    posterior: Posterior
    family: Family


def _dispersion(family: Family, deviance: float, count: int, unit: float, found: Posterior) -> float:
    estimate = deviance / max(count - float(found.freedoms.sum()), 1)
    return {"fixed": unit, "estimated": estimate, "at least 1": max(estimate, unit)}[family.dispersion]


def smoothed(
    data: Dataset,
    penalties: Penalties,
    w: Array,
    family: Family,
    objective_of: Callable[[Family], Objective],
    family_at: Callable[[Family, Array], Family],
    least_dispersion: float,
) -> Smoothing:
    """From the start w. Between steps, the stiffness is chosen for the quadratic loss that they assume.

    `family_at` estimates any parameters of the family's own, for given coefficients. `least_dispersion` is
    that which the family takes for granted, on the scale of the weights.
    """
    count, tolerance, stiffness = data.observations, data.design.stiffness_tolerance, None
    for _ in range(_MOST_STEPS):
        objective = objective_of(family)
        point = objective.loss.at(w, 2)
        information, deviance = count * point.hessian, 2 * count * point.value
        pull = information @ w - count * point.gradient
        stiffness = stiffness or Stiffness(penalties, information.diagonal())
        dispersion = partial(_dispersion, family, deviance, count, least_dispersion)
        is_settled = stiffness.improve(information, pull, dispersion, _UPDATES_IN_A_STEP, tolerance)
        found = stiffness.posterior(information, pull)
        step = found.values - w
        if is_settled and step @ information @ step < tolerance * dispersion(found):
            break
        objective = replace(objective, l2=stiffness.ridges / count)
        w = newton.advanced(objective, w, point.value + objective.l2 @ w**2 / 2, step)
        family = family_at(family, w)
    assert stiffness is not None
    return Smoothing(stiffness.ridges, replace(found, values=w), family)
