"""Quantile regression as a linear program, solved on only the rows near the fitted plane."""

from collections.abc import Iterator

import numpy as np

from regcli.core.errors import DataError
from regcli.numerics.arrays import Array
from regcli.numerics.matrix import row_lengths, solve_cross, weighted_cross
from regcli.numerics.quantiles import typical_size
from regcli.numerics.tolerances import TINY

_DIRECT_ROWS = 2000
_REACH = 1e3
"""Residuals are cut at this many typical ones, since the solver's tolerances follow the largest."""
_MOST_ROUNDS = 60
_ON_THE_PLANE = 1e-12
"""A residual this small, against the mean size, is on neither side."""
_SHORTEST_STEP = 1e-6
_SHARPEST_CORNER = 1e-7
_TIED_WIDTHS = 100
_BALANCED = 50
"""A slope that a few of the near rows can make up for."""


def minimise_pinball(x: Array, y: Array, quantile: float, rounding: float, lightest: float = 1.0) -> Array:
    """`x` has columns of unit size, orthogonal unless it is sparse. `y` holds the residuals of a rough fit.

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
    y, size, w = y / unit, _DIRECT_ROWS + 20 * x.shape[1], np.zeros(x.shape[1])
    for w, width in _approach(x, y, quantile) if len(y) > size else ():
        residuals = y - x @ w
        if np.count_nonzero(np.abs(residuals) < width) < _DIRECT_ROWS + x.shape[1]:
            step = _by_near_rows(x, residuals, quantile, size, most=4 * size)
        else:
            step = _onto_ties(x, residuals, quantile, width, size) if width < _SHARPEST_CORNER else None
        if step is not None:
            return np.asarray((w + step) * unit)
    if (step := _by_near_rows(x, y - x @ w, quantile, size, most=len(y))) is None:
        raise DataError("The quantile fit failed on these rows. Try --method huber.")
    return np.asarray((w + step) * unit)


def _by_near_rows(x: Array, y: Array, quantile: float, size: int, most: int) -> Array | None:
    """Starts from `size` rows, and gives up when it needs more than `most`."""
    lengths = row_lengths(x) + TINY
    w, near = np.zeros(x.shape[1]), np.zeros(len(y), dtype=bool)
    while True:
        residuals = y - x @ w
        near[np.argpartition(np.abs(residuals) / lengths, min(size, len(y)) - 1)[:size]] = True
        if near.sum() > most:
            return None
        # A far row is assumed to stay on its side, which fixes its dual variable (Portnoy and Koenker).
        sides = np.where(near, 0, quantile - (residuals < 0))
        step = _solve_dual(x[near], residuals[near], -sides @ x, quantile)
        if step is not None:
            w = w + step
            crossed = (y - x @ w) * sides < -_ON_THE_PLANE
            if not crossed.any():
                return w
            near |= crossed
        elif near.all():
            return None
        else:
            size *= 2


def _onto_ties(x: Array, y: Array, quantile: float, width: float, size: int) -> Array | None:
    """The step to a plane through very many rows, if that is the optimum. Its rows have no side to stay on.

    Most keep the rounded loss's slope as their dual variable, which is right if they end on the plane.
    """
    is_tied = np.abs(y) < _TIED_WIDTHS * width
    duals = np.where(is_tied, _rounded_slope(y, width, quantile), quantile - (y < 0))
    free = np.flatnonzero(is_tied)[:: max(1, is_tied.sum() // size)]
    duals[free] = 0
    step = _solve_dual(x[free], y[free], -duals @ x, quantile) if len(free) else None
    if step is None:
        return None
    residuals = y - x @ step
    gaps = residuals * (quantile - (residuals < 0) - duals)
    gaps[free] = 0
    return step if gaps.max() < _ON_THE_PLANE else None


def _rounded_slope(residuals: Array, width: float, quantile: float) -> Array:
    return np.asarray(residuals / (2 * np.hypot(residuals, width)) + quantile - 0.5)


def _solve_dual(x: Array, y: Array, balance: Array, quantile: float) -> Array | None:
    from scipy.optimize import linprog

    unit = float(np.abs(y).mean()) or 1.0
    bounds = quantile - 1, quantile
    result = linprog(-y / unit, A_eq=x.T, b_eq=balance, bounds=bounds, options={"presolve": False})
    return -np.asarray(result.eqlin.marginals) * unit if result.success else None


def _approach(x: Array, y: Array, quantile: float) -> Iterator[tuple[Array, float]]:
    """Newton steps on the loss with its corner rounded, ever more tightly. Yields with the corner's width."""

    def rounded(residuals: Array, width: float) -> float:
        return float((np.hypot(residuals, width) / 2 + (quantile - 0.5) * residuals).sum())

    w, residuals, width = np.zeros(x.shape[1]), y, 1.0
    for _ in range(_MOST_ROUNDS):
        curvature = weighted_cross(x, width**2 / (2 * np.hypot(residuals, width) ** 3))
        slope = _rounded_slope(residuals, width, quantile) @ x
        step = solve_cross(curvature, slope)
        change, before, share = x @ step, rounded(residuals, width), 1.0
        while share > _SHORTEST_STEP and rounded(residuals - share * change, width) > before:
            share /= 2
        w, residuals = w + share * step, residuals - share * change
        if width < _SHARPEST_CORNER and np.abs(slope).max() < _BALANCED:
            break
        if share == 1 and width >= _SHARPEST_CORNER:
            yield w, width
            width /= 4
    yield w, width
