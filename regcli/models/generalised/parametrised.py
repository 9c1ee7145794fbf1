"""A generalised model as a function to minimise: its coordinates, and how its rows are held."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from regcli.core import limits
from regcli.core.errors import DataError
from regcli.core.options.registry import Trait, is_iterative, penalty_of
from regcli.core.options.spec import Spec
from regcli.design.training.dataset import Dataset
from regcli.models.estimator import Estimator
from regcli.models.generalised.likelihood import mean_weight_of
from regcli.models.generalised.separation import SeparationError
from regcli.models.least_squares.exact import LeastSquares, TooFewRowsError, least_squares
from regcli.models.linear.coefficients import Coefficients
from regcli.models.linear.coordinates import Coordinates, penalty_weights
from regcli.models.smooth.stiffness import determined_columns, penalties_of
from regcli.numerics.arrays import Array, or_one
from regcli.numerics.families import Family, family_named
from regcli.numerics.matrix import with_ones
from regcli.numerics.solvers.firth import FirthLoss
from regcli.numerics.solvers.held_rows import HeldLoss, HeldRows
from regcli.numerics.solvers.objective import DevianceLoss, Loss, Objective, Reduce

_MOST_FORMED = 150
"""Past this many coefficients, products with a Hessian cost less than forming it."""
_MOST_HELD_CELLS = 20_000_000
_INTERCEPT_RIDGE = 1e-10


class Parametrised(Estimator):
    """Newton's method works on w: each output's coefficients in turn, in the coordinates of `_basis`."""

    solution_type = Coefficients

    def __init__(self, data: Dataset, spec: Spec) -> None:
        super().__init__(data, spec)
        self.shrinks, self.is_firth = penalty_of(spec) is not None, spec.parameters.penalty == "firth"
        is_only_searched = spec.command == "select" and data.is_wide
        self.is_smoothed = data.design.is_smoothed
        most = limits.WIDE_TERMS if self._is_held or is_only_searched else limits.TERMS
        if self._size > most + 1:
            raise DataError(
                f"{data.classes} classes of {data.width:,} terms pass the limit of {most:,} "
                "coefficients. Use fewer columns."
            )

    @property
    def family(self) -> Family:
        assert self.method.family is not None
        distribution, link = self.method.family
        is_grouped = self.data.training.roles.target_kind == "proportion"
        return family_named(f"grouped {distribution}" if is_grouped else distribution, link)

    @property
    def outputs(self) -> int:
        return 1

    @property
    def unit_weight(self) -> float:
        """The weight that stands for one observation, wherever that matters."""
        return mean_weight_of(self.data) or 1.0

    @property
    def _responses(self) -> int:
        """The free values in a row's target."""
        return self.outputs

    @property
    def _size(self) -> int:
        """The number of coefficients."""
        return self.outputs * (self.data.width + 1)

    @cached_property
    def _is_held(self) -> bool:
        """Whether the rows are held in memory, so that a large Hessian need not be formed."""
        data = self.data
        is_plain = data.design.degree <= 1 and self.method.has(Trait.DESCENDS) and not is_iterative(self.spec)
        if not (self.shrinks and is_plain and self._size > _MOST_FORMED):
            return False
        return data.is_wide or data.compact.cells <= _MOST_HELD_CELLS

    @property
    def _batches(self) -> Dataset:
        return self.data.compact if self._is_sparse else self.data

    @cached_property
    def _is_sparse(self) -> bool:
        """A change of basis needs every entry of a row."""
        needs_entries = self._is_orthogonalised or self.parameters.penalize_intercept
        return self.data.compact.is_sparse and not needs_entries

    @cached_property
    def _held_rows(self) -> HeldRows:
        rows = self._batches.arrays()
        x = with_ones(rows.x) @ self._basis
        return HeldRows(replace(rows, x=x if self._is_sparse else np.ascontiguousarray(x)))

    @cached_property
    def _rank(self) -> LeastSquares | None:
        try:
            return None if self.shrinks or self.is_smoothed else least_squares(self.data)
        except TooFewRowsError:
            raise SeparationError(
                "There are more terms than rows, so they fit any target.", ["ridge"]
            ) from None

    @cached_property
    def _coordinates(self) -> Coordinates:
        """Without a penalty or visible steps the choice changes nothing, so the better conditioned serves."""
        raw = self.parameters.no_standardize and (self.shrinks or is_iterative(self.spec))
        centre = not is_iterative(self.spec) and not self.parameters.penalize_intercept
        return Coordinates(self.data.design, self.data.summary, not raw, centre)

    @cached_property
    def _kept(self) -> Array:
        if self.is_smoothed:
            return determined_columns(self.data, penalties_of(self.data.design))
        return self._rank.factorised.kept if self._rank else np.ones(self.data.width, dtype=bool)

    @cached_property
    def _is_orthogonalised(self) -> bool:
        return self._rank is not None and self._rank.is_ill_conditioned and not is_iterative(self.spec)

    @cached_property
    def _basis(self) -> Any:
        """As (1 + columns, coordinates). With an intercept, that is the first coordinate."""
        if self._rank and self._is_orthogonalised:
            return np.asarray(self._rank.inverse * math.sqrt(self.data.summary.weight))
        free = np.flatnonzero(self._free)
        if self.is_smoothed:  # their penalties are those of the design's own columns
            from scipy.sparse import eye_array

            return eye_array(self.data.width + 1, format="csr")[:, free]
        if self._is_held or (
            self._is_sparse and self.data.design.degree <= 1 and not is_iterative(self.spec)
        ):
            return self._coordinates.sparse_basis(centred=not (self._is_held and self._is_sparse))[:, free]
        return self._coordinates.basis[:, free]

    @property
    def _free(self) -> Array:
        return np.asarray(np.r_[self.data.design.intercept, self._kept])

    def _like_w(self, values: Array) -> Array:
        """From a value for the intercept and each column, to one for each entry of w."""
        return np.tile(values[self._free], self.outputs)

    @cached_property
    def _is_penalised(self) -> Array:
        return self._like_w(np.r_[self.parameters.penalize_intercept, np.ones(self.data.width, dtype=bool)])

    def _to_design(self, directions: Array) -> Array:
        """From columns like w to columns of the design's coefficients, one output's after another's."""
        by_output = directions.reshape(self.outputs, self._basis.shape[1], directions.shape[1])
        return np.vstack([self._basis @ own for own in by_output])

    def _values(self, w: Array) -> Array:
        return self._to_design(w[:, None]).reshape(self.outputs, -1).T

    def _in_coordinates(self, reduce: Reduce) -> tuple[Reduce, Array]:
        """Products of nearly dependent terms would lose every digit, so then the rows change basis first."""
        if not self._is_orthogonalised:
            return reduce, self._basis
        identity = np.eye(self._basis.shape[1] + 1)[:, 1:]
        return lambda function: reduce(lambda rows: function(rows.in_basis(self._basis))), identity

    def _loss(
        self, family: Family, reduce: Reduce, count: int, kind: Callable[..., Loss] = DevianceLoss
    ) -> Loss:
        reduce, basis = self._in_coordinates(reduce)
        return kind(reduce, count, family, basis)

    def _objective(self, family: Family, strength: float) -> Objective:
        l1, l2 = penalty_weights(self.spec, strength, self.data.summary)
        if self._is_held:
            loss: Loss = HeldLoss(self._held_rows, family)
        else:
            kind = partial(FirthLoss, strength=self.unit_weight) if self.is_firth else DevianceLoss
            loss = self._loss(family, self._batches.reduce, self.data.observations, kind)
        return Objective(loss, l1 * self._is_penalised, np.where(self._is_penalised, l2, self._trace))

    @cached_property
    def _trace(self) -> float:
        """A trace of ridge pins the intercepts down when they can all shift, or a fold lacks a class.

        Terms far from zero make the intercept large, so then it is fainter still.
        """
        if not self.shrinks:
            return 0.0
        terms = self._coordinates.summary
        distances = terms.mean[:-1] / or_one(terms.deviation[:-1])
        return float(_INTERCEPT_RIDGE / (1 + distances @ distances))
