"""Finding a wave's frequency from all the rows. A sample hides a wave that is faint, or faster than it."""

import math

import numpy as np

from regcli.core.report import Expression
from regcli.models.curve.all_rows import AllRows
from regcli.models.curve.features import Feature, features_of
from regcli.models.curve.function import traced
from regcli.models.curve.search import Problem
from regcli.numerics.arrays import Array, Batch

_MOST_CYCLES = 1 << 19
_BINS_PER_CYCLE = 4
"""At the fastest frequency."""
_POINTS_PER_CYCLE = 4
"""Of the periodogram."""
_FEWEST_BINS = 1 << 12
_PEAKS = 3
_NEARLY_AS_HIGH = 0.7
"""The share of its power that a peak is sure to keep on that grid."""
_PHASES = np.arange(4) * math.pi / 4
"""Half a turn is enough, since the amplitude takes either sign."""
_TRIAL_STEPS = 6
"""They are enough for a real wave, whereas one in noise wanders on."""
_LEVEL_SLOPE = 1e-9


def _angles(sample: Problem, angle: Expression, values: Array) -> tuple[Array, dict[str, Array]]:
    """Give the angle in each row, and its derivatives by the parameters that are free to move."""
    names, (low, high) = sample.function.names, sample.bounds
    free = [name for name, is_free in zip(names, low < high, strict=True) if is_free]
    radians, slopes = traced(angle, sample.columns, dict(zip(names, values, strict=True)), free)
    return radians, {name: np.broadcast_to(slope, len(sample.y)) for name, slope in slopes.items()}


def frequency_parameters(sample: Problem, feature: Feature, values: Array) -> list[str]:
    """Name the free parameters that stretch a wave, as opposed to sliding it."""
    slopes = (item for angle in feature.angles for item in _angles(sample, angle, values)[1].items())
    return list({name: None for name, slope in slopes if np.ptp(slope) > _LEVEL_SLOPE * np.abs(slope).max()})


def with_waves_tuned(rows: AllRows, values: Array, is_open: Array) -> Array:
    """Try each wave at the peaks of the periodogram. `is_open` marks the parameters that have no start."""
    function = rows.function
    for feature in features_of(function.expression):
        stretching = frequency_parameters(rows.sample, feature, values)
        if len(stretching) != 1 or not is_open[place := function.names.index(stretching[0])]:
            continue
        values = _forwards(rows.sample, feature, values, place)
        for start in _retuned(rows, feature, values, place):
            moved, moved_sse = rows.settled(start, _TRIAL_STEPS)
            values, sse = rows.settled(values[None], _TRIAL_STEPS)
            if not rows.is_better(sse, moved_sse):  # in a tie, the old frequency was an alias of the new
                values = moved
    return values


def _forwards(sample: Problem, feature: Feature, values: Array, place: int) -> Array:
    """Make a negative frequency positive, if mirroring the wave with its phase gives the same curve."""
    if values[place] >= 0:
        return values
    mirrored = np.where(np.isin(sample.function.names, feature.parameters), -values, values)
    completed, sse = sample.completed(np.array([values, mirrored.clip(*sample.bounds)]))
    return values if sample.is_better(sse[0], sse[1]) else np.asarray(completed[1])


def _retuned(rows: AllRows, feature: Feature, values: Array, place: int) -> list[Array]:
    """Give a start for each peak, as (1, parameters); or none, if the wave is already at the only one."""
    names, angle = rows.function.names, feature.angles[0]
    radians, slopes = _angles(rows.sample, angle, values)
    first, last = radians.argmin(), radians.argmax()
    span = radians[last] - radians[first]
    if names[place] not in slopes or not 0 < span < math.inf:
        return []
    # The span goes as this power of the parameter: 1 for a frequency, and -1 for a period.
    exponent = values[place] * (slopes[names[place]][last] - slopes[names[place]][first]) / span
    cycles, power = _periodogram(rows, feature, values, radians[first], span)
    settings = values[place] * (math.tau * cycles / span) ** (1 / exponent)
    starts = []
    for peak in _peaks(np.where(settings == settings.clip(*rows.bounds[:, place]), power, 0)):
        if abs(cycles[peak] - span / math.tau) < 0.5:
            continue
        tried = np.tile(values, (len(_PHASES), 1))
        tried[:, place] = settings[peak]
        sliding = _angles(rows.sample, angle, tried[0])[1]
        for name in [name for name in sliding if name != names[place]][:1]:
            tried[:, names.index(name)] += _PHASES / sliding[name][0]
        completed, sse = rows.completed(tried.clip(*rows.bounds))
        starts.append(completed[[sse.argmin()]])
    return starts


def _periodogram(
    rows: AllRows, feature: Feature, values: Array, least_angle: float, span: float
) -> tuple[Array, Array]:
    """Give numbers of cycles over the rows' range, and their power in what the rest of the curve leaves."""
    rest = feature.levelled(rows.function)
    by_name = dict(zip(rest.names, values, strict=True))
    most = min(max(map(rows.distinct, feature.columns)) // 2, _MOST_CYCLES)
    bins = 1 << (max(_BINS_PER_CYCLE * most, _FEWEST_BINS) - 1).bit_length()

    def binned(batch: Batch) -> tuple[Array, Array, Array]:
        columns = rows.columns_of(batch)
        shares = (traced(feature.angles[0], columns, by_name)[0] - least_angle) / span
        residuals = batch.y - rest.at(columns, values[None])[0][0]
        positions = (np.nan_to_num(shares).clip(0, 1) * bins).round().astype(np.intp)
        return positions, batch.weigh(residuals), batch.weigh(np.ones(len(batch)))

    sums, weights = np.zeros((2, bins + 1))
    for positions, weighted_residuals, row_weights in rows.data.map(binned):
        np.add.at(sums, positions, weighted_residuals)
        np.add.at(weights, positions, row_weights)
    centred = sums - weights * sums.sum() / weights.sum()
    power = np.abs(np.fft.rfft(centred, _POINTS_PER_CYCLE * bins)[: _POINTS_PER_CYCLE * most + 1]) ** 2
    return np.arange(len(power)) / _POINTS_PER_CYCLE, power


def _peaks(power: Array) -> Array:
    """Give the positions of those that may be the highest."""
    is_peak = (power[1:-1] > power[:-2]) & (power[1:-1] >= power[2:])
    peaks = np.flatnonzero(is_peak & (power[1:-1] >= _NEARLY_AS_HIGH * power.max())) + 1
    return np.asarray(peaks[np.argsort(-power[peaks])[:_PEAKS]])
