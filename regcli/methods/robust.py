"""Lines that outliers cannot drag: Huber's M-estimate and quantile regression.

No start or tolerance here rests on a mean or a largest value, since one wild row would set it.
"""

import math
from abc import abstractmethod
from dataclasses import replace
from functools import cached_property
from statistics import NormalDist

import numpy as np

from regcli.compute.arrays import Array, Batch
from regcli.core import progress
from regcli.core.report import Notice
from regcli.estimation.estimator import Estimator, Fit
from regcli.linear.coefficients import Coefficients, dependence_notices, estimates_table
from regcli.linear.covariance import Sandwich, wants_sandwich
from regcli.linear.least_squares import LeastSquares, least_squares, undetermined_directions
from regcli.solvers.pinball import minimise_pinball
from regcli.stats.quantiles import quantiles, typical_size
from regcli.stats.sandwich import root_of

_HUBER_K = 1.345
_MAD_PER_SD = 0.6745
_IQR_PER_SD = 1.34
_START_REACH = 100
"""For the start, targets are pulled in to this many typical distances from their median."""
_ROUNDING = 1e-12
"""Residuals below this share of the target's typical size are zero."""
_SETTLED = 1e-9
_MOST_REWEIGHTINGS = 500


class _Robust(Estimator):
    """Starts near least squares, and solves for a correction in orthogonal terms."""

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
    def _basis(self) -> Array:
        return np.asarray(self._least_squares.inverse * math.sqrt(self.data.summary.weight))

    @cached_property
    def _problem(self) -> tuple[Array, Batch, float]:
        """The starting values; the orthogonal terms and the residuals from there; and their rounding.

        Each row is scaled by `_row_scale`, and its only weight is its repeats.
        """
        rows = self.data.arrays()
        x = self._basis[1:].T @ rows.x.T
        x += self._basis[0][:, None]
        centre = quantiles(rows.y, [0.5])[0]
        reach = _START_REACH * typical_size(rows.y - centre)
        tamed = np.clip(rows.y, centre - reach, centre + reach)
        start = self._basis @ (x @ rows.weigh(tamed)) / self.data.summary.weight
        residuals, scale = rows.y - start[0] - rows.x @ start[1:], self._row_scale(rows)
        if rows.weights is not None:
            x, residuals = x * scale, residuals * scale
        rounding = _ROUNDING * typical_size(rows.y * scale)
        return start, replace(rows, x=x.T, y=residuals, weights=rows.repeats), rounding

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
    def _usual_covariance(self, rows: Batch, slope: Array, curvature: Array, bread: Array) -> Array: ...

    def solve(self) -> Coefficients:
        return self._solution(self._correction(*self._problem[1:]))

    def _solution(self, correction: Array) -> Coefficients:
        return Coefficients("gaussian", (self._problem[0] + self._basis @ correction)[:, None])

    def explain(self) -> Fit:
        data, exact, (_, rows, rounding) = self.data, self._least_squares, self._problem
        correction, kept = self._correction(rows, rounding), exact.factorised.kept
        solution = replace(self._solution(correction), undetermined=undetermined_directions(data, exact))
        notices = dependence_notices(data, exact.problem, exact.factorised)
        fit = Fit(solution, self.solver, kept=kept, notices=notices)
        residuals = rows.y - rows.x @ correction
        width = self._width(residuals, rows)
        if data.observations > exact.rank and width > rounding:
            self._add_errors(fit, solution, residuals, width)
        else:
            notices.append(
                Notice("no-errors", "Too many rows lie exactly on the fit to estimate standard errors.")
            )
        fit.coefficients = estimates_table(data.design, fit.solution, kept, self.spec.level)
        return self.scored(fit)

    def _add_errors(self, fit: Fit, solution: Coefficients, residuals: Array, width: float) -> None:
        rows = self._problem[1]
        slope, curvature = self._influence(residuals, width)
        values, vectors = np.linalg.eigh(rows.repeat(rows.x.T * curvature) @ rows.x)
        curved = values > _ROUNDING * values.max(initial=0)
        inverse = vectors[:, curved] / np.sqrt(values[curved])
        solution = replace(solution, freedom=self.data.observations - self._least_squares.rank)
        if not wants_sandwich(self.data):
            covariance = self._usual_covariance(rows, slope, curvature, inverse @ inverse.T)
            fit.solution = replace(solution, spread=self._basis @ root_of(covariance))
            fit.errors = {"standard_errors": "classical"}
            return

        def derivatives(batch: Batch) -> tuple[Array, Array]:
            scale = self._row_scale(batch)
            slope, curvature = self._influence(scale * (batch.y - solution.predict(batch.x)), width)
            return batch.repeat(scale * slope)[None], batch.repeat(scale**2 * curvature)[None, None]

        fit.solution = solution
        flat = self._basis @ vectors[:, ~curved] / math.sqrt(values.max())
        Sandwich(self.data, self._basis @ inverse, derivatives, flat=flat).apply(fit)


class Huber(_Robust):
    """As MASS::rlm, which rescales by the residuals' MAD at each step."""

    solver = "irls"

    def seconds(self) -> float:
        return self.data.count * (4e-7 + 3e-8 * self.data.width + 1e-10 * self.data.width**2)

    def _row_scale(self, rows: Batch) -> Array:
        return np.sqrt(self._precisions(rows))

    def _width(self, residuals: Array, rows: Batch) -> float:
        return _HUBER_K * float(quantiles(np.abs(residuals), [0.5], rows.repeats)[0]) / _MAD_PER_SD

    def _influence(self, residuals: Array, width: float) -> tuple[Array, Array]:
        return np.clip(residuals, -width, width), (np.abs(residuals) <= width) * 1.0

    def _correction(self, rows: Batch, rounding: float) -> Array:
        x, y = rows.x, rows.y
        w, residuals, products = np.zeros(x.shape[1]), y, rows.repeat(x.T) @ x
        with progress.task("Reweighting", None) as advance:
            for _ in range(_MOST_REWEIGHTINGS):
                width = self._width(residuals, rows)
                if width <= rounding / 100:
                    break
                # Only the outlying rows have weights below 1, so only their products need mending.
                far = np.flatnonzero(np.abs(residuals) > width)
                shortfall = (1 - width / np.abs(residuals[far])) * (
                    1 if rows.repeats is None else rows.repeats[far]
                )
                lost = x.T.take(far, axis=1) * np.sqrt(shortfall)
                pull = rows.repeat(np.clip(residuals, -width, width)) @ x
                step = np.linalg.lstsq(products - lost @ lost.T, pull)[0]
                w += step
                residuals = y - x @ w
                advance(1)
                if np.abs(step).max(initial=0) < _SETTLED * width:
                    break
        return w

    def _usual_covariance(self, rows: Batch, slope: Array, curvature: Array, bread: Array) -> Array:
        count, rank = rows.observations, len(bread)
        inside = rows.repeat(curvature).sum() / count
        small_sample = 1 + rank * (1 - inside) / ((count - 1) * inside)  # Huber's correction
        variance = rows.repeat(slope) @ slope / (count - rank) * (small_sample / inside) ** 2
        return np.asarray(variance / count * np.eye(rank))


class Quantile(_Robust):
    """As quantreg::rq, with its kernel standard errors (se = "ker")."""

    solver = "linprog"

    def seconds(self) -> float:
        rows, size = self.data.count, self.data.width + 1
        return (
            0.01 + rows * (5e-7 + 5e-8 * size) + min(rows, 2000 + 20 * size) * (5e-6 * size + 1e-7 * size**2)
        )

    def _row_scale(self, rows: Batch) -> Array:
        return self._precisions(rows)

    def _correction(self, rows: Batch, rounding: float) -> Array:
        if self.data.design.weights is None and rows.repeats is None:
            return minimise_pinball(rows.x, rows.y, self.spec.quantile, rounding)
        weighted = rows.repeat(rows.x.T).T
        x, triangle = np.linalg.qr(weighted)  # the weights have bent the terms
        unit, weights = math.sqrt(len(rows)), self.data.arrays().weigh(np.ones(len(rows)))
        lightest = weights.min() / typical_size(weights)
        w = minimise_pinball(x * unit, rows.repeat(rows.y), self.spec.quantile, rounding, lightest)
        return np.linalg.solve(triangle / unit, w)

    def _width(self, residuals: Array, rows: Batch) -> float:
        """Hall and Sheather's bandwidth, in the residuals' units."""
        normal, quantile, count = NormalDist(), self.spec.quantile, rows.observations
        z = normal.inv_cdf(quantile)
        span = (normal.inv_cdf(0.975) ** 2 * 1.5 * normal.pdf(z) ** 2 / (2 * z**2 + 1) / count) ** (1 / 3)
        while not span < quantile < 1 - span:
            span /= 2
        centred = residuals - np.average(residuals, weights=rows.repeats)
        deviation = np.sqrt(rows.repeat(centred) @ centred / (count - 1))
        lower, upper = quantiles(residuals, [0.25, 0.75], rows.repeats)
        spread = min(deviation, (upper - lower) / _IQR_PER_SD)
        return float((normal.inv_cdf(quantile + span) - normal.inv_cdf(quantile - span)) * spread)

    def _influence(self, residuals: Array, width: float) -> tuple[Array, Array]:
        density = np.exp(-((residuals / width) ** 2) / 2) / (width * math.sqrt(2 * math.pi))
        return self.spec.quantile - (residuals < -_SETTLED * width), density

    def _usual_covariance(self, rows: Batch, slope: Array, curvature: Array, bread: Array) -> Array:
        quantile = self.spec.quantile
        return np.asarray(quantile * (1 - quantile) * bread @ (rows.repeat(rows.x.T) @ rows.x) @ bread)
