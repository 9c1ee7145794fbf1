"""Quantile regression as a linear program, solved on only the rows near the fitted plane."""

import numpy as np

from regcli.compute.arrays import TINY, Array
from regcli.core.errors import DataError
from regcli.stats.quantiles import typical_size

_DIRECT_ROWS = 2000
_REACH = 1e3
"""Residuals are cut at this many typical ones, since the solver's tolerances follow the largest."""
_MOST_ROUNDS = 60
_ON_THE_PLANE = 1e-12
"""A residual this small, against the mean size, is on neither side."""
_SHORTEST_STEP = 1e-6
_SHARPEST_CORNER = 1e-7


def minimise_pinball(x: Array, y: Array, quantile: float, rounding: float, lightest: float = 1.0) -> Array:
    """`x` should have orthogonal columns of unit variance, and `y` be the residuals of a rough fit.

    Residuals below `rounding` are zero. `lightest` is the least weight in the rows against a typical one.
    """
    w, reach, widened = np.zeros(x.shape[1]), _REACH * typical_size(y), False
    for _ in range(_MOST_ROUNDS):
        residuals = y - x @ w
        cut = np.clip(residuals, -reach, reach)
        step = _minimise(x, cut, quantile)
        w += step
        # Only a row's side matters, so the cut changed nothing if those rows stayed well on theirs.
        far = np.abs(residuals) > reach
        if ((x[far] @ step) / cut[far] > 0.5).any():
            reach, widened = reach * _REACH, True
            continue
        left = np.abs(y - x @ w)
        finest = max(_REACH * typical_size(left[left > rounding]) * min(1, _REACH * lightest), rounding)
        if widened or reach < 10 * finest or not (left > rounding).any():
            break
        reach = max(finest, reach / _REACH**2)  # the cut was too coarse for the finer residuals to count
    return w


def _minimise(x: Array, y: Array, quantile: float) -> Array:
    unit = float(np.abs(y).mean()) or 1.0
    y = y / unit
    size = _DIRECT_ROWS + 20 * x.shape[1]
    w = _approach(x, y, quantile) if len(y) > size else np.zeros(x.shape[1])
    lengths = np.sqrt(np.einsum("ij,ij->i", x, x)) + TINY
    near = np.zeros(len(y), dtype=bool)
    while True:
        residuals = y - x @ w
        near[np.argpartition(np.abs(residuals) / lengths, min(size, len(y)) - 1)[:size]] = True
        # A far row is assumed to stay on its side, which fixes its dual variable (Portnoy and Koenker).
        sides = np.where(near, 0, quantile - (residuals < 0))
        step = _solve_dual(x[near], residuals[near], -sides @ x, quantile)
        if step is not None:
            w = w + step
            crossed = (y - x @ w) * sides < -_ON_THE_PLANE
            if not crossed.any():
                return w * unit
            near |= crossed
        elif near.all():
            raise DataError("The quantile fit failed on these rows. Try --method huber.")
        else:
            size *= 2


def _solve_dual(x: Array, y: Array, balance: Array, quantile: float) -> Array | None:
    from scipy.optimize import linprog

    unit = float(np.abs(y).mean()) or 1.0
    bounds = quantile - 1, quantile
    result = linprog(-y / unit, A_eq=x.T, b_eq=balance, bounds=bounds, options={"presolve": False})
    return -np.asarray(result.eqlin.marginals) * unit if result.success else None


def _approach(x: Array, y: Array, quantile: float) -> Array:
    """Newton steps on the loss with its corner rounded, ever more tightly."""

    def rounded(residuals: Array, width: float) -> float:
        return float((np.hypot(residuals, width) / 2 + (quantile - 0.5) * residuals).sum())

    w, residuals, width = np.zeros(x.shape[1]), y, 1.0
    for _ in range(40):
        radius = np.hypot(residuals, width)
        scaled = x.T * (width / np.sqrt(2 * radius**3))
        slope = (residuals / (2 * radius) + quantile - 0.5) @ x
        step = np.linalg.lstsq(scaled @ scaled.T, slope)[0]
        change, before, share = x @ step, rounded(residuals, width), 1.0
        while share > _SHORTEST_STEP and rounded(residuals - share * change, width) > before:
            share /= 2
        w, residuals = w + share * step, residuals - share * change
        if share == 1:
            if np.count_nonzero(np.abs(residuals) < width) < _DIRECT_ROWS or width < _SHARPEST_CORNER:
                break
            width /= 4
    return w
