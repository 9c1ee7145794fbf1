"""How far to nudge a column each way, so that a difference gives a slope."""

from collections.abc import Callable

import numpy as np

from regcli.numerics.arrays import Array
from regcli.numerics.tolerances import SUM_ROUNDING

NUDGE = 1e-5
"""The usual step, as a share of a column's range. It balances rounding and curvature, leaving ten digits."""
_SHRINKING = 16
_MOST_SHRINKINGS = 12
_SLIGHT_BEND = 1e-4
"""A function is straight if its second difference is under this share of its rise across the nudge."""
_FLAT_BEND = 1e-9
"""Where it has no rise, the second difference may be this share of the function's range."""
_WIDE_NUDGE = 0.25
"""The step for a model that moves in jumps, as a share of a variable's SD."""


def steps_within_domain(function: Callable[[Array, Array], Array], values: Array, step: float) -> Array:
    """Find, for each row, a step across which the function is defined and all but straight.

    `function` takes some rows' positions and their new values, and gives (quantities, rows). The step shrinks
    near the edge of a domain, wherever that is. It is NaN where there is no slope, as for sqrt(x) at 0.
    """
    steps = np.full(len(values), np.nan)
    rows = np.flatnonzero(~np.isnan(values))
    if not len(rows):
        return steps
    centre = function(rows, values[rows])
    ranges = np.fmax.reduce(centre, axis=1) - np.fmin.reduce(centre, axis=1)
    for _ in range(_MOST_SHRINKINGS):
        middle = values[rows]
        exact_step = (middle + step) - middle  # the step that floating point can really take
        below = function(rows, middle - exact_step)
        above = function(rows, middle + exact_step)
        allowed_bend = _SLIGHT_BEND * np.abs(above - below) + SUM_ROUNDING * np.abs(centre)
        is_straight = np.abs(above + below - 2 * centre) <= allowed_bend + _FLAT_BEND * ranges[:, None]
        # A quantity that a gap in another column leaves unknown is filled in, and does not move.
        all_straight = (is_straight | np.isnan(centre)).all(axis=0)
        has_slope = np.isfinite(above - below).any(axis=0) & (exact_step > 0)
        is_settled = all_straight & has_slope
        steps[rows[is_settled]] = exact_step[is_settled]
        if is_settled.all():
            break
        rows = rows[~is_settled]
        centre = centre[:, ~is_settled]
        step /= _SHRINKING
    return steps


def widening(half_moves: Array, deviations: Array) -> Array:
    """Find each row's factor by which a nudge moves some variable a quarter of its SD, and none more.

    `half_moves` is (variables, rows). A model that moves in steps shows its slope only over such a distance.
    """
    largest = np.fmax.reduce(np.abs(half_moves) / deviations[:, None], axis=0, initial=0)
    return np.asarray(_WIDE_NUDGE / np.where(largest > 0, largest, _WIDE_NUDGE))
