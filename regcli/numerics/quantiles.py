"""Measures of position and size that a few wild values cannot move."""

from collections.abc import Sequence

import numpy as np

from regcli.numerics.arrays import Array


def quantiles(values: Array, shares: Sequence[float] | Array, repeats: Array | None = None) -> Array:
    """Compute R's default quantiles, with each value taken `repeats` times."""
    if repeats is None:
        return np.asarray(np.quantile(values, shares))
    order = np.argsort(values)
    ends = repeats[order].cumsum()
    places = np.asarray(shares) * (ends[-1] - 1)
    below = values[order[np.searchsorted(ends, np.floor(places), "right")]]
    above = values[order[np.searchsorted(ends, np.ceil(places), "right")]]
    return np.asarray(below + (above - below) * (places % 1))


def typical_size(values: Array) -> float:
    """Find the median size of the values that are not zero, or 1 if all are."""
    sizes = np.abs(values[values != 0])
    middle = (len(sizes) - 1) // 2
    return float(np.partition(sizes, middle)[middle]) if len(sizes) else 1.0
