"""Huber's M-estimate: least squares near the line, and least absolute errors far from it."""

import numpy as np

from regcli.core import progress
from regcli.models.robust.line import SETTLED, Robust
from regcli.numerics.arrays import Array, Batch
from regcli.numerics.matrix import solve_cross, weighted_cross
from regcli.numerics.quantiles import quantiles

_HUBER_K = 1.345
_MAD_PER_SD = 0.6745
_MOST_REWEIGHTINGS = 500


class Huber(Robust):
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
        w, residuals, products = np.zeros(x.shape[1]), y, weighted_cross(x, rows.repeats)
        with progress.task("Reweighting", None) as advance:
            for _ in range(_MOST_REWEIGHTINGS):
                width = self._width(residuals, rows)
                if width <= rounding / 100:
                    break
                # Only the outlying rows have weights below 1, so only their products need mending.
                far = np.flatnonzero(np.abs(residuals) > width)
                shortfall = 1 - width / np.abs(residuals[far])
                shortfall *= 1 if rows.repeats is None else rows.repeats[far]
                outlying = x.T.take(far, axis=1).T if isinstance(x, np.ndarray) else x[far]
                pull = rows.repeat(np.clip(residuals, -width, width)) @ x
                step = solve_cross(products - weighted_cross(outlying, shortfall), pull)
                w += step
                residuals = y - x @ w
                advance(1)
                if np.abs(step).max(initial=0) < SETTLED * width:
                    break
        return w

    def _usual_root(self, slope: Array, curvature: Array) -> Array:
        rows, count, rank = self._problem[1], self.data.observations, self._least_squares.rank
        inside = rows.repeat(curvature).sum() / count
        small_sample = 1 + rank * (1 - inside) / ((count - 1) * inside)  # Huber's correction
        variance = rows.repeat(slope) @ slope / (count - rank) * (small_sample / inside) ** 2
        return np.asarray(np.sqrt(variance / count) * np.eye(rank))
