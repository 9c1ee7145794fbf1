"""A generalised model as a function to minimise: its coordinates, its loss and its penalty.

The solvers work on a vector w, which holds each output's coefficients in turn, in the basis of the route.
"""

import math
from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from regcli.core import limits
from regcli.core.errors import DataError
from regcli.core.options.registry import Trait, is_iterative, penalty_of
from regcli.core.options.spec import Spec
from regcli.design.training.dataset import Dataset
from regcli.models.estimator import Estimator
from regcli.models.generalised.likelihood import mean_weight_of
from regcli.models.generalised.routes import HeldRoute, OrthogonalRoute, Route
from regcli.models.generalised.separation import SeparationError
from regcli.models.least_squares.exact import LeastSquares, TooFewRowsError, least_squares
from regcli.models.linear.coefficients import Coefficients
from regcli.models.linear.coordinates import Coordinates, penalty_weights
from regcli.models.smooth.penalties import determined_columns, penalties_of
from regcli.numerics.arrays import Array, or_one
from regcli.numerics.families import Family, family_named
from regcli.numerics.solvers.firth import FirthLoss
from regcli.numerics.solvers.held_rows import HeldLoss
from regcli.numerics.solvers.objective import DevianceLoss, Loss, Objective, Reduce

_MOST_FORMED_COEFFICIENTS = 150
"""Past this many, products with a Hessian cost less than forming it."""
_MOST_HELD_CELLS = 20_000_000
_INTERCEPT_RIDGE = 1e-10


class GeneralisedObjective(Estimator):
    """The first of three layers. `GeneralisedOptimiser` minimises this, and `Generalised` reports the fit."""

    solution_type = Coefficients

    def __init__(self, data: Dataset, spec: Spec) -> None:
        super().__init__(data, spec)
        self.shrinks = penalty_of(spec) is not None
        self.is_firth = spec.parameters.penalty == "firth"
        self.is_smoothed = data.design.is_smoothed
        is_only_searched = spec.command == "select" and data.is_wide
        limit = limits.WIDE_TERMS if self._avoids_hessian or is_only_searched else limits.TERMS
        if self._coefficient_count > limit + 1:
            raise DataError(
                f"{data.classes} classes of {data.width:,} terms pass the limit of {limit:,} "
                "coefficients. Use fewer columns."
            )

    @property
    def family(self) -> Family:
        assert self.method.family is not None
        distribution, link = self.method.family
        if self.data.training.roles.target_kind == "proportion":
            distribution = f"grouped {distribution}"
        return family_named(distribution, link)

    @property
    def outputs(self) -> int:
        """How many linear predictors a row has."""
        return 1

    @property
    def unit_weight(self) -> float:
        """The weight that stands for one observation, wherever that matters."""
        return mean_weight_of(self.data) or 1.0

    @property
    def _responses(self) -> int:
        """How many free values a row's target has."""
        return self.outputs

    @property
    def _coefficient_count(self) -> int:
        return self.outputs * (self.data.width + 1)

    @cached_property
    def _avoids_hessian(self) -> bool:
        """Whether a penalised model is so large, and its rows so few, that holding them beats a Hessian.

        The limit on terms and the estimate of the cost need this before any route is built.
        """
        data = self.data
        if not self.shrinks or self._coefficient_count <= _MOST_FORMED_COEFFICIENTS:
            return False
        if data.design.degree > 1 or is_iterative(self.spec) or not self.method.has(Trait.DESCENDS):
            return False
        return data.is_wide or data.compact.cells <= _MOST_HELD_CELLS

    @cached_property
    def _route(self) -> Route:
        """Choose how the rows are read, and the basis in which w is measured."""
        data = self.data
        # The steps of a solver that the user chose can be seen, so they stay in the documented coordinates.
        has_visible_steps = is_iterative(self.spec)

        factored = self._least_squares
        if factored is not None and factored.is_ill_conditioned and not has_visible_steps:
            # Products of nearly dependent terms would lose every digit. Changing basis needs dense rows.
            return OrthogonalRoute(data, np.asarray(factored.inverse * math.sqrt(data.summary.weight)))

        # A penalised intercept is that of the centred terms, and centring needs every entry of a row.
        is_sparse = data.compact.is_sparse and not self.parameters.penalize_intercept
        batches = data.compact if is_sparse else data
        free = np.flatnonzero(self._is_free)

        if self.is_smoothed:
            # The penalties of smooths are those of the design's columns as they stand.
            from scipy.sparse import eye_array

            return Route(batches, eye_array(data.width + 1, format="csr")[:, free])

        if self._avoids_hessian:
            # The held rows are multiplied by the basis, so sparse ones are only scaled, and not centred.
            basis = self._coordinates.sparse_basis(centred=not is_sparse)
            return HeldRoute(batches, basis[:, free], is_sparse)

        if is_sparse and data.design.degree <= 1 and not has_visible_steps:
            # Many levels would make a dense basis large. It meets only the sums, so it may centre.
            return Route(batches, self._coordinates.sparse_basis(centred=True)[:, free])

        return Route(batches, self._coordinates.basis[:, free])

    @cached_property
    def _least_squares(self) -> LeastSquares | None:
        """The least squares fit, which tells which columns are dependent. A penalised model needs none."""
        if self.shrinks or self.is_smoothed:
            return None
        try:
            return least_squares(self.data)
        except TooFewRowsError:
            cause = "There are more terms than rows, so they fit any target."
            raise SeparationError(cause, ["ridge"]) from None

    @cached_property
    def _coordinates(self) -> Coordinates:
        """Without a penalty or visible steps the choice changes nothing, so the better conditioned serves."""
        has_visible_steps = is_iterative(self.spec)
        stays_raw = self.parameters.no_standardize and (self.shrinks or has_visible_steps)
        may_centre = not has_visible_steps and not self.parameters.penalize_intercept
        return Coordinates(self.data.design, self.data.summary, not stays_raw, may_centre)

    @cached_property
    def _kept(self) -> Array:
        """Which of the design's columns are not dropped as dependent."""
        if self.is_smoothed:
            return determined_columns(self.data, penalties_of(self.data.design))
        if self._least_squares is None:
            return np.ones(self.data.width, dtype=bool)
        return self._least_squares.factorised.kept

    @property
    def _is_free(self) -> Array:
        """Which of the intercept and the columns are estimated."""
        return np.asarray(np.r_[self.data.design.intercept, self._kept])

    def _like_w(self, values: Array) -> Array:
        """Turn a value for the intercept and each column into a value for each entry of w."""
        return np.tile(values[self._is_free], self.outputs)

    @cached_property
    def _is_penalised(self) -> Array:
        """Which entries of w a penalty would shrink."""
        every_column = np.ones(self.data.width, dtype=bool)
        return self._like_w(np.r_[self.parameters.penalize_intercept, every_column])

    def _to_design(self, directions: Array) -> Array:
        """Turn columns like w into columns of the design's coefficients, one output's after another's."""
        basis = self._route.basis
        by_output = directions.reshape(self.outputs, basis.shape[1], directions.shape[1])
        return np.vstack([basis @ of_output for of_output in by_output])

    def _coefficients(self, w: Array) -> Array:
        """Return the intercepts and slopes that w stands for, as (1 + columns, outputs)."""
        return self._to_design(w[:, None]).reshape(self.outputs, -1).T

    def _loss(
        self, family: Family, reduce: Reduce, count: int, kind: Callable[..., Loss] = DevianceLoss
    ) -> Loss:
        """Return the loss on the rows that `reduce` passes over, which stand for `count` observations."""
        reduce, basis = self._route.pass_over(reduce)
        return kind(reduce, count, family, basis)

    def _loss_on_all_rows(self, family: Family) -> Loss:
        route = self._route
        if isinstance(route, HeldRoute):
            return HeldLoss(route.rows, family)
        kind = partial(FirthLoss, strength=self.unit_weight) if self.is_firth else DevianceLoss
        return self._loss(family, route.batches.reduce, self.data.observations, kind)

    def _objective(self, family: Family, strength: float) -> Objective:
        """Return the deviance over 2n, plus the penalty at λ = `strength`."""
        l1, l2 = penalty_weights(self.spec, strength, self.data.summary)
        return Objective(
            self._loss_on_all_rows(family),
            l1=np.where(self._is_penalised, l1, 0.0),
            l2=np.where(self._is_penalised, l2, self._intercept_ridge),
        )

    @cached_property
    def _intercept_ridge(self) -> float:
        """A trace of ridge pins the intercepts down when they can all shift, or a fold lacks a class.

        Terms far from zero make the intercept large, so then it is fainter still.
        """
        if not self.shrinks:
            return 0.0
        terms = self._coordinates.summary
        distances = terms.mean[:-1] / or_one(terms.deviation[:-1])
        return float(_INTERCEPT_RIDGE / (1 + distances @ distances))
