"""What the lines that outliers cannot drag have in common.

No start or tolerance here rests on a mean or a largest value, since one wild row would set it.
"""

import math
from abc import abstractmethod
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from regcli.core.report import Notice
from regcli.design.training.dataset import Dataset
from regcli.models.estimator import Estimates, Estimator
from regcli.models.inference import Evidence
from regcli.models.least_squares.exact import LeastSquares, least_squares
from regcli.models.linear.coefficients import Coefficients
from regcli.models.linear.dependence import dependence_notices, undetermined_directions
from regcli.models.sandwich.scores import Scores
from regcli.numerics.arrays import Array, Batch, or_one
from regcli.numerics.matrix import scaled_rows, weighted_cross, with_ones
from regcli.numerics.quantiles import quantiles, typical_size

_START_REACH = 100
"""For the start, targets are pulled in to this many typical distances from their median."""
_ZERO_RESIDUAL = 1e-12
"""Residuals below this share of the target's typical size are zero."""
SETTLED = 1e-9
"""A change or a residual below this share of the residuals' scale is none."""


class Robust(Estimator):
    """Starts near least squares, and solves for a correction in terms of unit size.

    Those are orthogonal too, unless that would fill in a sparse matrix.
    """

    solution_type = Coefficients
    solver = ""

    @cached_property
    def _least_squares(self) -> LeastSquares:
        return least_squares(self.data)

    @cached_property
    def _mean_precision(self) -> float:
        return self.data.summary.weight / self.data.observations

    def _precisions(self, rows: Batch) -> Array:
        """Rescaled to average 1, which changes no fit."""
        return rows.once().weigh(np.full(len(rows), 1 / self._mean_precision))

    @cached_property
    def _batches(self) -> Dataset:
        return self.data if self._least_squares.is_ill_conditioned else self.data.compact

    @cached_property
    def _orthogonal_basis(self) -> Array:
        return np.asarray(self._least_squares.inverse * math.sqrt(self.data.summary.weight))

    @cached_property
    def _basis(self) -> Any:
        """As (1 + columns, terms)."""
        if not self._batches.is_sparse:
            return self._orthogonal_basis
        from scipy.sparse import diags_array

        summary = self.data.summary
        sizes = np.r_[1.0, np.hypot(summary.mean, summary.deviation)[:-1]]
        free = np.flatnonzero(np.r_[self.data.design.intercept, self._least_squares.factorised.kept])
        return diags_array(1 / or_one(sizes), format="csr")[:, free]

    @cached_property
    def _problem(self) -> tuple[Array, Batch, float]:
        """The starting values; the terms and the residuals from there; and their rounding.

        Each row is scaled by `_row_scale`, and its only weight is its repeats.
        """
        rows, inverse = self._batches.arrays().less_offset(), self._least_squares.inverse
        if self._batches.is_sparse:
            x = with_ones(rows.x) @ self._basis
        else:  # by columns, which the solvers' products run along
            x = (self._basis[1:].T @ rows.x.T).T
            x += self._basis[0]
        centre = quantiles(rows.y, [0.5])[0]
        reach = _START_REACH * typical_size(rows.y - centre)
        tamed = rows.weigh(np.clip(rows.y, centre - reach, centre + reach))
        start = inverse @ (np.r_[tamed.sum(), tamed @ rows.x] @ inverse)
        residuals, scale = rows.y - start[0] - rows.x @ start[1:], self._row_scale(rows)
        if rows.weights is not None:
            x, residuals = scaled_rows(x, scale), residuals * scale
        rounding = _ZERO_RESIDUAL * typical_size(rows.y * scale)
        return start, replace(rows, x=x, y=residuals, weights=rows.repeats), rounding

    def _products(self, weights: Array) -> Array:
        """The weighted cross-products of the problem's rows, in orthogonal terms."""
        rows = self._problem[1]
        products = weighted_cross(rows.x, rows.repeat(weights))
        if not self._batches.is_sparse:
            return np.asarray(products)
        restated = self._basis.power(-1).T @ self._orthogonal_basis
        return np.asarray(restated.T @ (products @ restated))

    @abstractmethod
    def _row_scale(self, rows: Batch) -> Array: ...

    @abstractmethod
    def _correction(self, rows: Batch, rounding: float) -> Array: ...

    @abstractmethod
    def _width(self, residuals: Array, rows: Batch) -> float:
        """The scale of residuals that `_influence` needs; 0 if they have none."""

    @abstractmethod
    def _influence(self, residuals: Array, width: float) -> tuple[Array, Array]:
        """The loss's slope and curvature at each residual."""

    @abstractmethod
    def _usual_root(self, slope: Array, curvature: Array) -> Array:
        """Of the classical covariance, in orthogonal terms."""

    def _curved_and_flat(self, curvature: Array) -> tuple[Array, Array]:
        """F, where F Fᵀ inverts the loss's curvature; and the directions in which it has none."""
        values, vectors = np.linalg.eigh(self._products(curvature))
        curved = values > _ZERO_RESIDUAL * values.max(initial=0)
        return vectors[:, curved] / np.sqrt(values[curved]), vectors[:, ~curved] / math.sqrt(values.max())

    def solve(self) -> Coefficients:
        return self._solution(self._correction(*self._problem[1:]))

    def _solution(self, correction: Array) -> Coefficients:
        return Coefficients.of_line(self._problem[0] + self._basis @ correction)

    def fit(self) -> Estimates:
        data, exact, (_, rows, rounding) = self.data, self._least_squares, self._problem
        correction, kept = self._correction(rows, rounding), exact.factorised.kept
        solution = replace(self._solution(correction), undetermined=undetermined_directions(data, exact))
        found = Estimates(solution, self.solver, kept=kept, notices=dependence_notices(data, exact))
        residuals = rows.y - rows.x @ correction
        width = self._width(residuals, rows)
        if data.observations > exact.rank and width > rounding:
            inference = self.infer(self._evidence(solution, residuals, width))
            solution = replace(solution, covariance=inference.covariance)
            found = found.inferred(solution, inference)
        else:
            message = "Too many rows lie exactly on the fit to estimate standard errors."
            found.notices.append(Notice("no-errors", message))
        found.coefficients = solution.table(data.design, self.spec.inference.level, kept)
        return self.scored(found)

    def _evidence(self, solution: Coefficients, residuals: Array, width: float) -> Evidence:
        def derivatives(batch: Batch) -> tuple[Array, Array]:
            scale = self._row_scale(batch)
            slope, curvature = self._influence(scale * (batch.y - solution.predict(batch)), width)
            return batch.repeat(scale * slope)[None], batch.repeat(scale**2 * curvature)[None, None]

        slope, curvature = self._influence(residuals, width)
        basis = self._orthogonal_basis
        bread, flat = self._curved_and_flat(curvature)
        return solution.evidence(
            self.data.design,
            scores=Scores(self._batches, basis @ bread, derivatives),
            residual_df=self.data.observations - self._least_squares.rank,
            dispersion=math.nan,
            classical_root=basis @ self._usual_root(slope, curvature),
            flat=basis @ flat,
        )
