"""Huber's M-estimate: least squares near the line, and least absolute errors far from it."""

import numpy as np

from regcli.core import progress
from regcli.models.robust.line import SETTLED, CorrectionProblem, Influence, Robust
from regcli.numerics.arrays import Array, Batch
from regcli.numerics.matrix import solve_cross, take_rows, weighted_cross
from regcli.numerics.quantiles import quantiles

_HUBER_K = 1.345
"""The loss turns straight at so many SDs, which keeps 95% of the efficiency under normal errors."""
_MAD_PER_SD = 0.6745
_MOST_REWEIGHTINGS = 500


class Huber(Robust):
    """Reweights least squares as MASS::rlm does, rescaling by the residuals' MAD at each step."""

    solver = "irls"

    def seconds(self) -> float:
        return self.data.count * (4e-7 + 3e-8 * self.data.width + 1e-10 * self.data.width**2)

    def _row_scale(self, rows: Batch) -> Array:
        return np.sqrt(self._precisions(rows))

    def _width(self, residuals: Array, rows: Batch) -> float:
        mad = float(quantiles(np.abs(residuals), [0.5], rows.repeats)[0])
        return _HUBER_K * mad / _MAD_PER_SD

    def _influence(self, residuals: Array, width: float) -> Influence:
        return Influence(np.clip(residuals, -width, width), np.where(np.abs(residuals) <= width, 1.0, 0.0))

    def _correction(self, problem: CorrectionProblem) -> Array:
        rows = problem.rows
        cross = weighted_cross(rows.x, rows.repeats)
        correction = np.zeros(rows.x.shape[1])
        residuals = rows.y
        with progress.task("Reweighting", None) as advance:
            for _ in range(_MOST_REWEIGHTINGS):
                width = self._width(residuals, rows)
                if width <= problem.zero_residual / 100:  # most rows lie on the line
                    break
                step = _reweighted_step(rows, cross, residuals, width)
                correction += step
                residuals = rows.y - rows.x @ correction
                advance(1)
                if np.abs(step).max(initial=0) < SETTLED * width:
                    break
        return correction

    def _classical_root(self, influence: Influence) -> Array:
        rows = self._problem.rows
        count = self.data.observations
        rank = self._least_squares.rank
        share_inside = rows.repeat(influence.curvature).sum() / count
        small_sample = 1 + rank * (1 - share_inside) / ((count - 1) * share_inside)  # Huber's correction
        mean_square = rows.repeat(influence.slope) @ influence.slope / (count - rank)
        variance = mean_square * (small_sample / share_inside) ** 2
        return np.asarray(np.sqrt(variance / count) * np.eye(rank))


def _reweighted_step(rows: Batch, cross: Array, residuals: Array, width: float) -> Array:
    """Regress the residuals on the terms, with weights of min(1, width / |residual|).

    Only the outlying rows have weights below 1, so only their part of the cross-products needs mending.
    """
    outlying = np.flatnonzero(np.abs(residuals) > width)
    lost_weight = 1 - width / np.abs(residuals[outlying])
    if rows.repeats is not None:
        lost_weight *= rows.repeats[outlying]
    reweighted_cross = cross - weighted_cross(take_rows(rows.x, outlying), lost_weight)
    score = rows.repeat(np.clip(residuals, -width, width)) @ rows.x
    return solve_cross(reweighted_cross, score)
