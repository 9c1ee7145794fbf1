"""The search for a curve's best values, on a sample of the rows.

A curve's SSE can have many local minima, so one descent is not enough. A search is a tournament:

1. Hundreds of random guesses are scored, on a few hundred rows.
2. The best dozens descend a few steps on those rows.
3. The best four of those descend all the way, on the whole sample.

Then each part of a sum is searched for again while the others keep their values, which finds a second peak or
period beside the first. The linear parameters are never guessed, since they are solved for at every point.
"""

from dataclasses import replace

import numpy as np

from regcli.models.curve.guesses import draw_guesses
from regcli.models.curve.squares import SAME_SSE, HeldRows, Minimum
from regcli.numerics.arrays import Array, slices

_GUESSES_PER_PARAMETER = 500
_PROMISING_PER_PARAMETER = 12
_FINALISTS = 4
_SCREENING_ROWS = 250
_ROUGH_STEPS = 12
_ROUGH_TOLERANCE = 1e-6
_FINE_STEPS = 300
_FINE_TOLERANCE = 1e-12
_MOST_ROUNDS = 6
_CELLS_AT_ONCE = 1 << 18


def search(sample: HeldRows, start: Array, seed: int) -> Minimum:
    """Find the values with the least SSE in the sample. `start` is NaN where the user gave no value."""
    is_guessed = np.isnan(start) & ~sample.function.is_linear
    if not is_guessed.any():
        return _from_given_start(sample, start)

    random = np.random.default_rng(seed)
    best = _tournament(sample, start, sample.y, random)
    for _ in range(_MOST_ROUNDS):
        previous_sse = best.sse
        best = _searched_again(sample, start, is_guessed, best, random)
        if best.sse == previous_sse:
            break
    if not np.isfinite(best.sse):
        return best
    return _with_positive_signs(sample, best, is_guessed)


def _searched_again(
    sample: HeldRows, start: Array, is_guessed: Array, best: Minimum, random: np.random.Generator
) -> Minimum:
    """Try to beat the best values: by guessing each part of a sum in turn, and then everything afresh."""

    def better_of(holder: Minimum, challenger: Minimum) -> Minimum:
        return challenger if sample.is_clearly_lower(challenger.sse, holder.sse) else holder

    parts = [part & is_guessed for part in sample.function.components if (part & is_guessed).any()]
    if len(parts) > 1:
        for is_in_part in parts:
            if np.isfinite(best.sse):
                other_parts = np.where(is_in_part, np.nan, best.values)
                challenger = _tournament(sample, other_parts, sample.residuals(best.values), random)
            else:
                challenger = _tournament(sample, start, sample.y, random)
            best = better_of(best, challenger)
    if np.count_nonzero(is_guessed) > 1:  # one tournament is enough for a single parameter
        best = better_of(best, _tournament(sample, start, sample.y, random))
    return best


def _tournament(sample: HeldRows, known: Array, residuals: Array, random: np.random.Generator) -> Minimum:
    """Guess the parameters that are NaN in `known`, and descend from the best guesses.

    The known values are only starts, and move in the descents. `residuals` has what is still to be explained.
    """
    guessed_count = int(np.count_nonzero(np.isnan(known) & ~sample.function.is_linear))
    guesses = draw_guesses(sample, known, residuals, _GUESSES_PER_PARAMETER * guessed_count, random)
    screen = _screening_rows(sample, residuals, random)

    promising = _lowest_distinct(_profiled_sse(screen, guesses), _PROMISING_PER_PARAMETER * guessed_count)
    if not len(promising):
        return Minimum(known, np.inf)
    rough = screen.profiled_descent.run(guesses[promising], _ROUGH_TOLERANCE, _ROUGH_STEPS).values

    finalists = _lowest_distinct(sample.profiled(rough).sse, _FINALISTS)
    if not len(finalists):
        return Minimum(known, np.inf)
    return _fine_minimum(sample, rough[finalists])


def _screening_rows(sample: HeldRows, residuals: Array, random: np.random.Generator) -> HeldRows:
    """Pick a few rows to score guesses on.

    A third come from the twentieth of the rows that are fitted worst, so that a narrow peak is among them.
    """
    row_count = len(residuals)
    if row_count <= _SCREENING_ROWS:
        return sample
    worst_first = np.argsort(-np.abs(residuals - np.median(residuals)))
    at_random = random.permutation(row_count)[: 2 * _SCREENING_ROWS // 3]
    ill_fitted = random.permutation(worst_first[: row_count // 20])[: _SCREENING_ROWS // 3]
    return sample.take(np.concatenate([at_random, ill_fitted]))


def _profiled_sse(rows: HeldRows, guesses: Array) -> Array:
    """Score each guess with its best linear parameters, a run of guesses at a time to bound the memory."""
    cells_per_guess = len(rows.y) * (1 + int(np.count_nonzero(rows.function.is_linear)))
    runs = slices(len(guesses), _CELLS_AT_ONCE // cells_per_guess)
    return np.concatenate([rows.profiled(guesses[run]).sse for run in runs])


def _lowest_distinct(sse: Array, count: int) -> Array:
    """Give the positions of the lowest finite SSEs, leaving out any that is a near copy of the one before."""
    order = np.argsort(sse, kind="stable")
    order = order[np.isfinite(sse[order])]
    is_distinct = np.diff(sse[order], prepend=-np.inf) > SAME_SSE * sse[order]
    return np.asarray(order[is_distinct][:count])


def _fine_minimum(sample: HeldRows, starts: Array) -> Minimum:
    return sample.minimum_from(starts, _FINE_TOLERANCE, _FINE_STEPS)


def _with_positive_signs(sample: HeldRows, best: Minimum, is_guessed: Array) -> Minimum:
    """Make each guessed value positive if that fits as well, as it does for a width that is only squared."""
    values = best.values
    for position in np.flatnonzero(is_guessed & (values < 0) & (-values <= sample.bounds.high)):
        flipped = values.copy()
        flipped[position] = -values[position]
        profiled = sample.profiled(flipped[None])
        if not sample.is_clearly_lower(best.sse, profiled.sse[0]):
            values = profiled.values[0]
    return replace(best, values=values)


def _from_given_start(sample: HeldRows, start: Array) -> Minimum:
    """Descend from the user's start, which has a value for every nonlinear parameter, in two ways.

    The profiled descent can leap far, and so may swap the roles that the user meant for two parameters. A
    trust region keeps near the start, so its end is preferred unless the other is clearly lower.
    """
    zero_filled = np.nan_to_num(start)[None]
    leaping = _fine_minimum(sample, zero_filled)
    full_start = np.where(np.isnan(start), sample.profiled(zero_filled).values[0], start)
    if sample.function.is_linear.all():  # there is only one minimum
        return leaping
    if not sample.bounds.is_free.all() or not np.isfinite(sample.residuals(full_start)).all():
        return leaping  # scipy refuses both of these
    careful = _fine_minimum(sample, _by_trust_region(sample, full_start)[None])
    return leaping if sample.is_clearly_lower(leaping.sse, careful.sse) else careful


def _by_trust_region(sample: HeldRows, start: Array) -> Array:
    from scipy.optimize import least_squares

    def residuals(values: Array) -> Array:
        return np.asarray(sample.residuals(values) * sample.root_weights)

    def residuals_jacobian(values: Array) -> Array:
        return np.asarray(-sample.function.jacobian(sample.columns, values) * sample.root_weights[:, None])

    bounds = (sample.bounds.low, sample.bounds.high)
    return np.asarray(least_squares(residuals, start, residuals_jacobian, bounds, max_nfev=_FINE_STEPS).x)
