"""The periodogram of residuals that need not be evenly spaced, and its peaks.

The residuals are first summed in narrow, even bins along x, so that one FFT gives every frequency.
"""

from dataclasses import dataclass

import numpy as np

from regcli.numerics.arrays import Array


@dataclass(frozen=True)
class Periodogram:
    cycles: Array
    """These are the frequencies, as numbers of cycles over the range of x."""
    power: Array

    @staticmethod
    def of(bin_sums: Array, bins: int, most_cycles: int, points_per_cycle: int) -> Periodogram:
        """Compute it from the residuals' sums in bins, of which `bins` widths span the range of x."""
        # Padding with zeros gives the frequencies between whole numbers of cycles.
        transform = np.fft.rfft(bin_sums, points_per_cycle * bins)
        power = np.abs(transform[: points_per_cycle * most_cycles + 1]) ** 2
        return Periodogram(np.arange(len(power)) / points_per_cycle, power)

    def peaks(self, count: int, least_power: float = 0.0) -> Array:
        """Give the positions of at most `count` local maxima, highest first."""
        inner = self.power[1:-1]
        is_peak = (inner > self.power[:-2]) & (inner >= self.power[2:])
        peaks = np.flatnonzero(is_peak & (inner >= least_power)) + 1
        return np.asarray(peaks[np.argsort(-self.power[peaks])[:count]])


def bin_of(shares: Array, bins: int) -> Array:
    """Give the bin, from 0 to `bins`, of each position that is given as a share of the range."""
    return np.asarray((shares * bins).round().astype(np.intp))
