"""Finding a wave's frequency from all the rows, since a sample hides a wave that is faint or fast.

Along a frequency the SSE has a local minimum at about every whole number of cycles, so a descent cannot
travel far. Instead the wave is taken out of the curve, and tried again at each high peak in the periodogram
of the residuals that are left.
"""

import math

import numpy as np

from regcli.core.report import Expression
from regcli.models.curve.features import Feature, features_of
from regcli.models.curve.function import Evaluated, evaluate
from regcli.models.curve.periodogram import Periodogram, bin_of
from regcli.models.curve.squares import AllRows, HeldRows
from regcli.numerics.arrays import Array, Batch

_MOST_CYCLES = 1 << 19
_BINS_PER_FASTEST_CYCLE = 4
_FEWEST_BINS = 1 << 12
_POINTS_PER_CYCLE = 4
_PEAKS = 3
_NEARLY_AS_HIGH = 0.7
"""A peak keeps at least this share of its power on the periodogram's grid, so a lower one cannot be best."""
_TRIAL_PHASES = np.arange(4) * math.pi / 4
"""Half a turn is enough, since the amplitude takes either sign."""
_TRIAL_STEPS = 6
"""They are enough for a real wave, whereas one in noise wanders on."""
_CONSTANT_DERIVATIVE = 1e-9
"""A derivative whose range over the rows is under this share of its size is the same in every row."""


def with_waves_tuned(rows: AllRows, values: Array, lacks_start: Array) -> Array:
    """Move each wave to the frequency that fits all the rows best, unless the user gave that a start."""
    function = rows.function
    for feature in features_of(function.expression):
        stretching = frequency_parameters(rows.sample, feature, values)
        if len(stretching) != 1:
            continue
        frequency = function.names.index(stretching[0])
        if lacks_start[frequency]:
            values = _tuned(rows, feature, values, frequency)
    return values


def frequency_parameters(sample: HeldRows, feature: Feature, values: Array) -> list[str]:
    """Name the free parameters that stretch a wave. A phase only slides it, turning all rows alike."""
    names = []
    for angle in feature.angles:
        for name, derivative in _angle_at(sample, angle, values).derivatives.items():
            if np.ptp(derivative) > _CONSTANT_DERIVATIVE * np.abs(derivative).max():
                names.append(name)
    return list(dict.fromkeys(names))


def _angle_at(sample: HeldRows, angle: Expression, values: Array) -> Evaluated:
    """Compute an angle in each row, with each row's derivatives by the free parameters."""
    function = sample.function
    free_names = function.names_in(sample.bounds.is_free)
    radians, derivatives = evaluate(angle, sample.columns, function.by_name(values), free_names)
    by_row = {name: np.broadcast_to(derivative, len(sample.y)) for name, derivative in derivatives.items()}
    return Evaluated(radians, by_row)


def _tuned(rows: AllRows, wave: Feature, values: Array, frequency: int) -> Array:
    """Try one wave at each peak. `frequency` is the position of its frequency or period in the values."""
    values = _with_positive_frequency(rows.sample, wave, values, frequency)
    for start in _starts_at_peaks(rows, wave, values, frequency):
        moved = rows.settled(start[None], _TRIAL_STEPS)
        unmoved = rows.settled(values[None], _TRIAL_STEPS)
        # In a tie the old frequency was an alias of the new one, so the new one wins.
        values = unmoved.values if rows.is_clearly_lower(unmoved.sse, moved.sse) else moved.values
    return values


def _with_positive_frequency(sample: HeldRows, wave: Feature, values: Array, frequency: int) -> Array:
    """Make a negative frequency positive, if mirroring the wave with its phase gives the same curve."""
    if values[frequency] >= 0:
        return values
    mirrored = np.where(sample.function.mask_of(wave.parameters), -values, values)
    both = sample.profiled(np.array([values, sample.bounds.clip(mirrored)]))
    sse, mirrored_sse = both.sse
    return values if sample.is_clearly_lower(sse, mirrored_sse) else np.asarray(both.values[1])


def _starts_at_peaks(rows: AllRows, wave: Feature, values: Array, frequency: int) -> list[Array]:
    """Give a set of values for each high peak of the periodogram, but for one that the wave is already at."""
    angle = _angle_at(rows.sample, wave.angles[0], values)
    least_row = angle.value.argmin()
    greatest_row = angle.value.argmax()
    span = angle.value[greatest_row] - angle.value[least_row]
    derivative = angle.derivatives.get(rows.function.names[frequency])
    if derivative is None or not 0 < span < math.inf:
        return []

    periodogram = _periodogram(rows, wave, values, angle.value[least_row], span)
    # The span goes as this power of the parameter: 1 for a frequency, and -1 for a period.
    exponent = values[frequency] * (derivative[greatest_row] - derivative[least_row]) / span
    settings = values[frequency] * (math.tau * periodogram.cycles / span) ** (1 / exponent)
    allowed_power = np.where(rows.bounds[frequency].contains(settings), periodogram.power, 0)
    peaks = Periodogram(periodogram.cycles, allowed_power).peaks(
        _PEAKS, _NEARLY_AS_HIGH * allowed_power.max()
    )

    present_cycles = span / math.tau
    starts = []
    for peak in peaks:
        if abs(periodogram.cycles[peak] - present_cycles) >= 0.5:
            retuned = values.copy()
            retuned[frequency] = settings[peak]
            starts.append(_with_best_phase(rows, wave, retuned, frequency))
    return starts


def _with_best_phase(rows: AllRows, wave: Feature, values: Array, frequency: int) -> Array:
    """Try a wave at a few phases, by moving the first other parameter of its angle, and keep the best."""
    names = rows.function.names
    derivatives = _angle_at(rows.sample, wave.angles[0], values).derivatives
    phase_name = next((name for name in derivatives if name != names[frequency]), None)
    trials = np.tile(values, (len(_TRIAL_PHASES), 1))
    if phase_name is not None:
        radians_per_unit = derivatives[phase_name][0]
        trials[:, names.index(phase_name)] += _TRIAL_PHASES / radians_per_unit
    profiled = rows.profiled(rows.bounds.clip(trials))
    return np.asarray(profiled.values[profiled.sse.argmin()])


def _periodogram(rows: AllRows, wave: Feature, values: Array, least_angle: float, span: float) -> Periodogram:
    """Compute the periodogram of what the rest of the curve leaves, along the wave's angle, in one pass."""
    rest = wave.removed_from(rows.function)
    parameters = rest.by_name(values)
    most_cycles = min(max(map(rows.distinct_values, wave.columns)) // 2, _MOST_CYCLES)
    needed_bins = max(_BINS_PER_FASTEST_CYCLE * most_cycles, _FEWEST_BINS)
    bins = 1 << (needed_bins - 1).bit_length()  # the FFT is fastest on a power of 2

    def binned(batch: Batch) -> tuple[Array, Array, Array]:
        columns = rows.columns_of(batch)
        shares = (evaluate(wave.angles[0], columns, parameters).value - least_angle) / span
        residuals = batch.y - rest.at(columns, values)
        row_bins = bin_of(np.nan_to_num(shares).clip(0, 1), bins)
        return row_bins, batch.weigh(residuals), batch.weigh(np.ones(len(batch)))

    bin_sums = np.zeros(bins + 1)
    bin_weights = np.zeros(bins + 1)
    for row_bins, weighted_residuals, weights in rows.data.map(binned):
        np.add.at(bin_sums, row_bins, weighted_residuals)
        np.add.at(bin_weights, row_bins, weights)
    centred_sums = bin_sums - bin_weights * bin_sums.sum() / bin_weights.sum()
    return Periodogram.of(centred_sums, bins, most_cycles, _POINTS_PER_CYCLE)
