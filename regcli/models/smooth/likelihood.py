"""A generalised model with smooth terms: Newton steps, and the choice of their stiffness, in turn."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from regcli.design.training.dataset import Dataset
from regcli.models.smooth.penalties import Penalties
from regcli.models.smooth.stiffness import Posterior, Stiffness
from regcli.numerics.arrays import Array
from regcli.numerics.families import Family
from regcli.numerics.solvers import newton
from regcli.numerics.solvers.objective import Objective, Point

_MOST_STEPS = 40
_UPDATES_IN_A_STEP = 3


@dataclass(frozen=True)
class Smoothing:
    ridges: Array
    """The penalty on each entry of w, on the scale of the summed deviance."""
    posterior: Posterior
    family: Family


@dataclass
class SmoothingProblem(newton.Problem):
    """Before each step, the stiffness is chosen for the quadratic loss that the step assumes.

    So the penalised loss changes from step to step, and a step is halved against the loss that it was for.
    """

    data: Dataset
    penalties: Penalties
    family: Family
    objective_of: Callable[[Family], Objective]
    """It gives the loss without any penalty."""
    family_at: Callable[[Family, Array], Family]
    """It estimates any parameters that the family has, for given coefficients."""
    least_dispersion: float
    """The dispersion that the family takes for granted, on the scale of the weights."""

    def __post_init__(self) -> None:
        self._stiffness: Stiffness | None = None

    def solve(self, start: Array) -> Smoothing:
        unevaluated = Point(start, value=float("nan"))
        outcome = newton.minimise(self, unevaluated, lambda _: self._has_settled, _MOST_STEPS)
        w = outcome.point.w
        if outcome.last_step is None:
            self.family = self.family_at(self.family, w)
        assert self._stiffness is not None
        return Smoothing(self._stiffness.ridges, replace(self._posterior, values=w), self.family)

    def step_from(self, point: Point) -> newton.Step:
        w = point.w
        observations = self.data.observations
        tolerance = self.data.design.stiffness_tolerance
        is_first_step = self._stiffness is None
        if not is_first_step:
            self.family = self.family_at(self.family, w)

        # Near w, half the deviance is ½wᵀ·information·w − pullᵀw, plus a constant.
        objective = self.objective_of(self.family)
        unpenalised = objective.loss.at(w, 2)
        information = observations * unpenalised.hessian
        pull = information @ w - observations * unpenalised.gradient
        dispersion = partial(self._dispersion, 2 * observations * unpenalised.value)

        if self._stiffness is None:
            self._stiffness = Stiffness(self.penalties, information.diagonal())
        is_stiffness_settled = self._stiffness.improve(
            information, pull, dispersion, _UPDATES_IN_A_STEP, tolerance
        )
        self._posterior = self._stiffness.posterior(information, pull)
        self._penalised = replace(objective, l2=self._stiffness.ridges / observations)

        change = self._posterior.values - w
        is_step_small = change @ information @ change < tolerance * dispersion(self._posterior)
        self._has_settled = bool(is_stiffness_settled and is_step_small)
        return newton.Step(Point(w, unpenalised.value + self._penalised.l2 @ w**2 / 2), change)

    def trial(self, w: Array, is_full_step: bool) -> Point:
        """Derivatives would be wasted here, since the family may change before the next step."""
        return self._penalised.at(w)

    def _dispersion(self, deviance: float, posterior: Posterior) -> float:
        residual_df = self.data.observations - float(posterior.edf.sum())
        estimate = deviance / max(residual_df, 1)
        match self.family.dispersion:
            case "fixed":
                return self.least_dispersion
            case "estimated":
                return estimate
            case "at least 1":
                return max(estimate, self.least_dispersion)
