"""Quantile regression as a linear program, solved on only the rows near the fitted plane.

In the dual program each row has a variable between quantile − 1 and quantile. It is the slope of the pinball
loss at the row's residual, so it is known for any row that stays on one side of the plane.

From the outside in:

1. `minimise_pinball` cuts wild residuals down to size, which changes no fit while they keep their sides.
2. `_exact_minimum` solves that problem. On many rows, `_smoothed_minima` first comes close by Newton's method
   on a loss whose corner is rounded.
3. `_by_near_rows` fixes the far rows' dual variables, and solves for the near rows'. It stops when no far row
   has crossed the plane, which proves the optimum. `_onto_ties` serves where too many rows lie on the plane.
4. `_solve_dual` hands each small program to scipy's HiGHS.

Each level fits the residuals of the one above, which it calls `y`, and returns a step to add to `w`, the
coefficients.
"""

from collections.abc import Iterator

import numpy as np

from regcli.core.errors import DataError
from regcli.numerics.arrays import Array
from regcli.numerics.matrix import row_lengths, solve_cross, weighted_cross
from regcli.numerics.quantiles import typical_size
from regcli.numerics.tolerances import TINY

_DIRECT_ROWS = 2000
"""The linear program takes about this many rows at once."""
_DIRECT_ROWS_PER_COLUMN = 20
_REACH = 1e3
"""Residuals are cut at this many typical ones, since the solver's tolerances follow the largest."""
_MOST_CUTS = 60
_MOST_NEWTON_STEPS = 60
_ON_THE_PLANE = 1e-12
"""A residual this small, against the mean size, is on neither side."""
_SHORTEST_STEP = 1e-6
"""A Newton step is halved no further than this share of itself."""
_SHARPEST_CORNER = 1e-7
"""The rounded corner is narrowed no further than this width, against the residuals' mean size."""
_TIED_WIDTHS = 100
"""A row within this many of the corner's widths is taken to lie on the plane."""
_BALANCED = 50
"""A few of the near rows can make up for a gradient of this size."""


def minimise_pinball(x: Array, y: Array, quantile: float, rounding: float, lightest: float = 1.0) -> Array:
    """Return the coefficients of x that minimise the pinball loss.

    `x` has columns of unit size, orthogonal unless it is sparse. `y` holds the residuals of a rough fit.
    Residuals below `rounding` are zero. `lightest` is the least weight in the rows against a typical one.
    """
    w = np.zeros(x.shape[1])
    reach = _REACH * typical_size(y)
    has_widened = False
    for _ in range(_MOST_CUTS):
        residuals = y - x @ w
        cut_residuals = np.clip(residuals, -reach, reach)
        step = _exact_minimum(x, cut_residuals, quantile)
        w += step

        # Only a row's side matters, so the cut changed nothing if those rows stayed well on theirs.
        was_cut = np.abs(residuals) > reach
        share_of_the_way = (x[was_cut] @ step) / cut_residuals[was_cut]
        if (share_of_the_way > 0.5).any():
            reach *= _REACH
            has_widened = True
            continue

        # If the residuals are now far smaller than the cut, the solver could not tell them from 0, and it
        # runs again with a finer cut. Light rows have smaller residuals still. A cut that had to be widened
        # is never narrowed, or the two could alternate.
        sizes = np.abs(y - x @ w)
        nonzero_sizes = sizes[sizes > rounding]
        finest_reach = max(_REACH * typical_size(nonzero_sizes) * min(1, _REACH * lightest), rounding)
        if has_widened or reach < 10 * finest_reach or not len(nonzero_sizes):
            break
        reach = max(finest_reach, reach / _REACH**2)
    return w


def _exact_minimum(x: Array, y: Array, quantile: float) -> Array:
    """Find the exact minimum. On many rows, a smoothed loss first shows which of them are near the plane."""
    unit = _mean_size(y)
    y = y / unit
    near_count = _DIRECT_ROWS + _DIRECT_ROWS_PER_COLUMN * x.shape[1]
    w = np.zeros(x.shape[1])
    if len(y) > near_count:
        for w, width in _smoothed_minima(x, y, quantile):
            step = _finishing_step(x, y - x @ w, quantile, width, near_count)
            if step is not None:
                return np.asarray((w + step) * unit)
    step = _by_near_rows(x, y - x @ w, quantile, near_count, most_rows=len(y))
    if step is None:
        raise DataError("The quantile fit failed on these rows. Try --method huber.")
    return np.asarray((w + step) * unit)


def _finishing_step(
    x: Array, residuals: Array, quantile: float, width: float, near_count: int
) -> Array | None:
    """Return the step from a smoothed fit to the exact minimum, if a small program can find it."""
    rows_in_corner = np.count_nonzero(np.abs(residuals) < width)
    if rows_in_corner < _DIRECT_ROWS + x.shape[1]:
        return _by_near_rows(x, residuals, quantile, near_count, most_rows=4 * near_count)
    if width < _SHARPEST_CORNER:
        return _onto_ties(x, residuals, quantile, width, near_count)
    return None


def _by_near_rows(x: Array, y: Array, quantile: float, near_count: int, most_rows: int) -> Array | None:
    """Solve on the `near_count` nearest rows, and add any that cross the plane. Give up past `most_rows`."""
    lengths = row_lengths(x) + TINY
    w = np.zeros(x.shape[1])
    is_near = np.zeros(len(y), dtype=bool)
    while True:
        residuals = y - x @ w
        distances = np.abs(residuals) / lengths
        is_near[np.argpartition(distances, min(near_count, len(y)) - 1)[:near_count]] = True
        if np.count_nonzero(is_near) > most_rows:
            return None
        # A far row is assumed to stay on its side, which fixes its dual variable (Portnoy and Koenker).
        far_duals = np.where(is_near, 0, _pinball_slope(residuals, quantile))
        step = _solve_dual(x[is_near], residuals[is_near], -far_duals @ x, quantile)
        if step is None:  # the near rows are too few to balance the far ones
            if is_near.all():
                return None
            near_count *= 2
            continue
        w = w + step
        has_crossed = (y - x @ w) * far_duals < -_ON_THE_PLANE
        if not has_crossed.any():
            return w
        is_near |= has_crossed


def _onto_ties(x: Array, y: Array, quantile: float, width: float, near_count: int) -> Array | None:
    """Return the step to a plane through very many rows, if that is the optimum.

    Such rows have no side to stay on. Most keep the rounded loss's slope as their dual variable, which is
    right if they end on the plane.
    """
    is_tied = np.abs(y) < _TIED_WIDTHS * width
    tied = np.flatnonzero(is_tied)
    if not len(tied):
        return None
    free = tied[:: max(1, len(tied) // near_count)]
    duals = np.where(is_tied, _rounded_slope(y, width, quantile), _pinball_slope(y, quantile))
    duals[free] = 0
    step = _solve_dual(x[free], y[free], -duals @ x, quantile)
    if step is None:
        return None
    residuals = y - x @ step
    duality_gaps = residuals * (_pinball_slope(residuals, quantile) - duals)
    duality_gaps[free] = 0
    return step if duality_gaps.max() < _ON_THE_PLANE else None


def _solve_dual(x: Array, y: Array, balance: Array, quantile: float) -> Array | None:
    """Maximise yᵀd subject to xᵀd = balance. Return the multipliers, which are the coefficients."""
    from scipy.optimize import linprog

    unit = _mean_size(y)
    bounds = (quantile - 1, quantile)
    result = linprog(-y / unit, A_eq=x.T, b_eq=balance, bounds=bounds, options={"presolve": False})
    if not result.success:
        return None
    return np.asarray(-np.asarray(result.eqlin.marginals) * unit)


def _smoothed_minima(x: Array, y: Array, quantile: float) -> Iterator[tuple[Array, float]]:
    """Follow the minimum of the loss by Newton's method, as its corner is rounded ever more tightly.

    Each full step sharpens the corner, and first yields the coefficients with the corner's width.
    """
    w = np.zeros(x.shape[1])
    residuals = y
    width = 1.0
    for _ in range(_MOST_NEWTON_STEPS):
        hessian = weighted_cross(x, width**2 / (2 * np.hypot(residuals, width) ** 3))
        downhill = _rounded_slope(residuals, width, quantile) @ x
        step = solve_cross(hessian, downhill)
        change = x @ step

        loss = _rounded_loss(residuals, width, quantile)
        share = 1.0
        while share > _SHORTEST_STEP and _rounded_loss(residuals - share * change, width, quantile) > loss:
            share /= 2
        w = w + share * step
        residuals = residuals - share * change

        if width < _SHARPEST_CORNER and np.abs(downhill).max() < _BALANCED:
            break
        if share == 1 and width >= _SHARPEST_CORNER:
            yield w, width
            width /= 4
    yield w, width


def _pinball_slope(residuals: Array, quantile: float) -> Array:
    return np.where(residuals < 0, quantile - 1, quantile)


def _rounded_loss(residuals: Array, width: float, quantile: float) -> float:
    """Sum the pinball loss with a hyperbola of this width in place of its corner."""
    return float((np.hypot(residuals, width) / 2 + (quantile - 0.5) * residuals).sum())


def _rounded_slope(residuals: Array, width: float, quantile: float) -> Array:
    return np.asarray(residuals / (2 * np.hypot(residuals, width)) + quantile - 0.5)


def _mean_size(y: Array) -> float:
    return float(np.abs(y).mean()) or 1.0
