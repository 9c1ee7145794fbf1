"""Lines that outliers cannot drag: Huber's M-estimate and quantile regression."""

import math
from abc import abstractmethod
from dataclasses import replace
from functools import cached_property
from statistics import NormalDist

import numpy as np

from regcli.compute.arrays import Array, Batch
from regcli.core import progress
from regcli.core.report import Notice
from regcli.methods.base import Estimator, Fit
from regcli.methods.coefficients import Coefficients, dependence_notices, estimates_table
from regcli.methods.covariance import sandwich_spread, wants_sandwich
from regcli.methods.least_squares import LeastSquares, least_squares
from regcli.solvers.pinball import minimise_pinball
from regcli.stats.sandwich import root_of

_HUBER_K = 1.345
_MAD_PER_SD = 0.6745


class _Robust(Estimator):
    """Starts from least squares, and solves for a correction in orthogonal terms."""

    solution_type = Coefficients
    solver = ""

    @cached_property
    def _start(self) -> LeastSquares:
        return least_squares(self.data)

    @cached_property
    def _basis(self) -> Array:
        return np.asarray(self._start.inverse * math.sqrt(self.data.count))

    @cached_property
    def _rows(self) -> Batch:
        """The orthogonal terms and the least-squares residuals, each row scaled by `_row_scale`."""
        rows, values = self.data.arrays(), self._start.values
        x = self._basis[1:].T @ rows.x.T
        x += self._basis[0][:, None]
        y = rows.y - values[0] - rows.x @ values[1:]
        if rows.weights is not None:
            x, y = x * self._row_scale(rows), y * self._row_scale(rows)
        return replace(rows, x=x.T, y=y)

    @abstractmethod
    def _row_scale(self, rows: Batch) -> Array: ...

    @abstractmethod
    def _correction(self) -> Array: ...

    @abstractmethod
    def _width(self, residuals: Array) -> float:
        """The scale of residuals that `_influence` needs; 0 if they have none."""

    @abstractmethod
    def _influence(self, residuals: Array, width: float) -> tuple[Array, Array]:
        """The loss's slope and curvature at each residual."""

    @abstractmethod
    def _usual_covariance(self, slope: Array, curvature: Array, bread: Array) -> Array: ...

    def solve(self) -> Coefficients:
        return self._solution(self._correction())

    def _solution(self, correction: Array) -> Coefficients:
        return Coefficients("gaussian", (self._start.values + self._basis @ correction)[:, None])

    def explain(self) -> Fit:
        data, start, correction = self.data, self._start, self._correction()
        solution, kept = self._solution(correction), start.factorised.kept
        notices = dependence_notices(data, start.problem, start.factorised)
        residuals = self._rows.y - self._rows.x @ correction
        width = self._width(residuals)
        if data.count > start.rank and width > 1e-9 * np.abs(self._rows.y).max():
            solution = self._with_errors(solution, residuals, width)
        else:
            notices.append(
                Notice("no-errors", "Too many rows lie exactly on the fit to estimate standard errors.")
            )
        table = estimates_table(data.design, solution, kept, self.spec.level)
        return self.scored(Fit(solution, self.solver, coefficients=table, kept=kept, notices=notices))

    def _with_errors(self, solution: Coefficients, residuals: Array, width: float) -> Coefficients:
        x, freedom = self._rows.x, self.data.count - self._start.rank
        slope, curvature = self._influence(residuals, width)
        bread = np.linalg.pinv((x.T * curvature) @ x, hermitian=True)
        if not wants_sandwich(self.data):
            spread = self._basis @ root_of(self._usual_covariance(slope, curvature, bread))
            return replace(solution, spread=spread, freedom=freedom)

        def terms(batch: Batch) -> tuple[Array, Array]:
            scale = self._row_scale(batch)
            slope, curvature = self._influence(scale * (batch.y - solution.predict(batch.x)), width)
            return (scale * slope)[None], (scale**2 * curvature)[None, None]

        spread, clusters = sandwich_spread(
            self.data, self._basis @ root_of(bread), terms, least_squares=False
        )
        return replace(solution, spread=spread, freedom=clusters or freedom)


class Huber(_Robust):
    """As MASS::rlm, which rescales by the residuals' MAD at each step."""

    solver = "irls"

    def seconds(self) -> float:
        return self.data.count * (4e-7 + 3e-8 * self.data.width + 1e-10 * self.data.width**2)

    def _row_scale(self, rows: Batch) -> Array:
        return np.sqrt(rows.weigh(np.ones(len(rows))))

    def _width(self, residuals: Array) -> float:
        return _HUBER_K * float(np.median(np.abs(residuals))) / _MAD_PER_SD

    def _influence(self, residuals: Array, width: float) -> tuple[Array, Array]:
        return np.clip(residuals, -width, width), (np.abs(residuals) <= width) * 1.0

    def _correction(self) -> Array:
        x, y = self._rows.x, self._rows.y
        w, residuals, products = np.zeros(x.shape[1]), y, x.T @ x
        with progress.task("Reweighting", None) as advance:
            for _ in range(500):
                width = self._width(residuals)
                if width <= 1e-14 * np.abs(y).max():
                    break
                # Only the outlying rows have weights below 1, so only their products need mending.
                far = np.flatnonzero(np.abs(residuals) > width)
                lost = x.T.take(far, axis=1) * np.sqrt(1 - width / np.abs(residuals[far]))
                step = np.linalg.lstsq(products - lost @ lost.T, np.clip(residuals, -width, width) @ x)[0]
                w += step
                residuals = y - x @ w
                advance(1)
                if np.abs(step).max(initial=0) < 1e-9 * width:
                    break
        return w

    def _usual_covariance(self, slope: Array, curvature: Array, bread: Array) -> Array:
        count, rank, inside = len(slope), len(bread), curvature.mean()
        small_sample = 1 + rank * curvature.var(ddof=1) / (count * inside**2)  # Huber's correction
        return np.asarray(
            slope @ slope / (count - rank) * (small_sample / inside) ** 2 / count * np.eye(rank)
        )


class Quantile(_Robust):
    """As quantreg::rq, with its kernel standard errors (se = "ker")."""

    solver = "linprog"

    def seconds(self) -> float:
        rows, size = self.data.count, self.data.width + 1
        return (
            0.01 + rows * (5e-7 + 5e-8 * size) + min(rows, 2000 + 20 * size) * (5e-6 * size + 1e-7 * size**2)
        )

    def _row_scale(self, rows: Batch) -> Array:
        return rows.weigh(np.ones(len(rows)))

    def _correction(self) -> Array:
        return minimise_pinball(self._rows.x, self._rows.y, self.spec.quantile)

    def _width(self, residuals: Array) -> float:
        """Hall and Sheather's bandwidth, in the residuals' units."""
        normal, quantile = NormalDist(), self.spec.quantile
        z = normal.inv_cdf(quantile)
        span = (normal.inv_cdf(0.975) ** 2 * 1.5 * normal.pdf(z) ** 2 / (2 * z**2 + 1) / len(residuals)) ** (
            1 / 3
        )
        while not span < quantile < 1 - span:
            span /= 2
        spread = min(residuals.std(ddof=1), np.diff(np.quantile(residuals, [0.25, 0.75]))[0] / 1.34)
        return float((normal.inv_cdf(quantile + span) - normal.inv_cdf(quantile - span)) * spread)

    def _influence(self, residuals: Array, width: float) -> tuple[Array, Array]:
        density = np.exp(-((residuals / width) ** 2) / 2) / (width * math.sqrt(2 * math.pi))
        return self.spec.quantile - (residuals < -1e-9 * width), density

    def _usual_covariance(self, slope: Array, curvature: Array, bread: Array) -> Array:
        x, quantile = self._rows.x, self.spec.quantile
        return np.asarray(quantile * (1 - quantile) * bread @ (x.T @ x) @ bread)
