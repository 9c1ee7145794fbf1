"""What the lines that outliers cannot drag have in common.

No start or tolerance here rests on a mean or a largest value, since one wild row would set it.
"""

import math
from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from regcli.core.report import Notice
from regcli.models.estimator import Estimates, Estimator
from regcli.models.inference import Evidence
from regcli.models.least_squares.exact import LeastSquares, least_squares
from regcli.models.linear.coefficients import Coefficients
from regcli.models.linear.dependence import dependence_notices, undetermined_directions
from regcli.models.robust.terms import UnitTerms, choose_terms
from regcli.models.sandwich.scores import Scores
from regcli.numerics.arrays import Array, Batch
from regcli.numerics.matrix import scaled_rows, weighted_cross
from regcli.numerics.quantiles import quantiles, typical_size

_START_REACH = 100
"""For the start, targets are pulled in to this many typical distances from their median."""
_ZERO_RESIDUAL = 1e-12
"""Residuals below this share of the target's typical size are zero."""
_NO_CURVATURE = 1e-12
"""The loss is flat in a direction that has less than this share of its greatest curvature."""
SETTLED = 1e-9
"""A change or a residual below this share of the residuals' scale is none."""


@dataclass(frozen=True)
class CorrectionProblem:
    """What is left to fit, once a starting line is taken from the target."""

    start: Array
    """The starting line's intercept and slopes."""
    rows: Batch
    """The terms of unit size, and the start's residuals. Each row is scaled, and weighs only its repeats."""
    zero_residual: float
    """A residual below this is zero."""


class Influence(NamedTuple):
    """The loss's first two derivatives at each residual."""

    slope: Array
    curvature: Array


class Robust(Estimator):
    """Starts near least squares, and solves for a correction in terms of unit size."""

    solution_type = Coefficients
    solver = ""

    def solve(self) -> Coefficients:
        return self._solution(self._correction(self._problem))

    def fit(self) -> Estimates:
        data = self.data
        exact = self._least_squares
        problem = self._problem
        correction = self._correction(problem)
        solution = replace(self._solution(correction), undetermined=undetermined_directions(data, exact))
        kept = exact.factorised.kept
        estimates = Estimates(solution, self.solver, kept=kept, notices=dependence_notices(data, exact))
        residuals = problem.rows.y - problem.rows.x @ correction
        width = self._width(residuals, problem.rows)
        if data.observations > exact.rank and width > problem.zero_residual:
            inference = self.infer(self._evidence(solution, residuals, width))
            solution = replace(solution, covariance=inference.covariance)
            estimates = estimates.inferred(solution, inference)
        else:
            notice = Notice("no-errors", "Too many rows lie exactly on the fit to estimate standard errors.")
            estimates = replace(estimates, notices=[*estimates.notices, notice])
        table = solution.table(data.design, self.spec.inference.level, kept)
        return self.scored(replace(estimates, coefficients=table))

    # What each loss supplies.

    @abstractmethod
    def _row_scale(self, rows: Batch) -> Array:
        """Compute the factor on each row's terms and target that gives it its weight in the loss."""

    @abstractmethod
    def _correction(self, problem: CorrectionProblem) -> Array:
        """Find the coefficients of the problem's terms that minimise the loss."""

    @abstractmethod
    def _width(self, residuals: Array, rows: Batch) -> float:
        """Measure the scale of the residuals that `_influence` needs, which is 0 if they have none."""

    @abstractmethod
    def _influence(self, residuals: Array, width: float) -> Influence:
        """Differentiate the loss at each residual."""

    @abstractmethod
    def _classical_root(self, influence: Influence) -> Array:
        """Compute F, where F Fᵀ is the classical covariance, in orthogonal terms."""

    # The problem that the solvers see.

    @cached_property
    def _least_squares(self) -> LeastSquares:
        return least_squares(self.data)

    def _precisions(self, rows: Batch) -> Array:
        """Rescale the rows' precisions to average 1, which changes no fit."""
        mean_precision = self.data.summary.weight / self.data.observations
        return rows.once().weigh(np.full(len(rows), 1 / mean_precision))

    @cached_property
    def _terms(self) -> UnitTerms:
        return choose_terms(self.data, self._least_squares)

    @cached_property
    def _problem(self) -> CorrectionProblem:
        rows = self._terms.data.arrays().less_offset()
        terms = self._terms.of(rows.x)
        start = self._start(rows)
        residuals = rows.y - start[0] - rows.x @ start[1:]
        scale = self._row_scale(rows)
        if rows.weights is not None:
            terms = scaled_rows(terms, scale)
            residuals = residuals * scale
        zero_residual = _ZERO_RESIDUAL * typical_size(rows.y * scale)
        scaled = replace(rows, x=terms, y=residuals, weights=rows.repeats)
        return CorrectionProblem(start, scaled, zero_residual)

    def _start(self, rows: Batch) -> Array:
        """Fit least squares to the target, with its wild values pulled in."""
        median = quantiles(rows.y, [0.5])[0]
        reach = _START_REACH * typical_size(rows.y - median)
        tamed = rows.weigh(np.clip(rows.y, median - reach, median + reach))
        products_with_target = np.r_[tamed.sum(), tamed @ rows.x]  # [1 x]ᵀWy
        inverse = self._least_squares.inverse  # F, where F Fᵀ inverts [1 x]ᵀW[1 x]
        return np.asarray(inverse @ (products_with_target @ inverse))

    def _solution(self, correction: Array) -> Coefficients:
        return Coefficients.of_line(self._problem.start + self._terms.to_design(correction))

    # Standard errors.

    def _cross_products(self, weights: Array) -> Array:
        """Compute the weighted cross-products of the problem's rows, in orthogonal terms."""
        rows = self._problem.rows
        return self._terms.to_orthogonal(weighted_cross(rows.x, rows.repeat(weights)))

    def _bread_and_flat_directions(self, curvature: Array) -> tuple[Array, Array]:
        """Find F, where F Fᵀ inverts the loss's curvature, and the directions in which it has none."""
        eigenvalues, eigenvectors = np.linalg.eigh(self._cross_products(curvature))
        is_curved = eigenvalues > _NO_CURVATURE * eigenvalues.max(initial=0)
        bread = eigenvectors[:, is_curved] / np.sqrt(eigenvalues[is_curved])
        flat = eigenvectors[:, ~is_curved] / math.sqrt(eigenvalues.max())
        return bread, flat

    def _evidence(self, solution: Coefficients, residuals: Array, width: float) -> Evidence:
        """Gather what the inference step needs, with the loss in place of minus a log likelihood."""

        def derivatives(batch: Batch) -> tuple[Array, Array]:
            scale = self._row_scale(batch)
            slope, curvature = self._influence(scale * (batch.y - solution.predict(batch)), width)
            return batch.repeat(scale * slope)[None], batch.repeat(scale**2 * curvature)[None, None]

        influence = self._influence(residuals, width)
        basis = self._terms.orthogonal_basis
        bread, flat = self._bread_and_flat_directions(influence.curvature)
        return solution.evidence(
            self.data.design,
            scores=Scores(self._terms.data, basis @ bread, derivatives),
            residual_df=self.data.observations - self._least_squares.rank,
            dispersion=math.nan,
            classical_root=basis @ self._classical_root(influence),
            flat=basis @ flat,
        )
