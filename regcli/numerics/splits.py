"""Ways to number each row with the part that it belongs to."""

import numpy as np

from regcli.numerics.arrays import Array


def scramble(index: Array, seed: int) -> Array:
    """Give each index a fixed pseudo-random number, by the SplitMix64 finaliser."""
    start = np.uint64((seed << 32) % 2**64 + 1)
    mixed = (index.astype(np.uint64) + start) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed ^= mixed >> np.uint64(shift)
        mixed *= np.uint64(factor)
    return np.asarray(mixed ^ (mixed >> np.uint64(31)))


def _smallest(labels: Array, parts: int) -> Array:
    """Store the labels in the narrowest signed type that holds them."""
    return labels.astype(np.min_scalar_type(-parts - 1))


def scattered(start: int, stop: int, parts: int, seed: int) -> Array:
    """Give each of rows start to stop a random fold, without knowing how many rows will follow."""
    return _smallest(scramble(np.arange(start, stop), seed) % np.uint64(parts), parts)


def shuffled(count: int, parts: int, seed: int) -> Array:
    """Deal the rows into random folds of equal size."""
    labels = np.resize(_smallest(np.arange(parts), parts), count)
    np.random.default_rng(seed).shuffle(labels)
    return labels


def _shuffled_within(classes: Array, seed: int) -> Array:
    """Order the rows by class, and at random within each."""
    order = np.random.default_rng(seed).permutation(len(classes))
    return np.asarray(order[np.argsort(classes[order], kind="stable")])


def stratified(classes: Array, parts: int, seed: int) -> Array:
    """Deal the rows into random folds that each have their share of every class."""
    labels = _smallest(np.zeros(len(classes)), parts)
    order = _shuffled_within(classes, seed)
    for part in range(parts):
        labels[order[part::parts]] = part
    return labels


def held_out(count: int, held: int, seed: int, classes: Array | None = None) -> Array:
    """Mark `held` random rows with a 1, drawn evenly from the classes if there are any."""
    labels = np.zeros(count, dtype=np.int8)
    if classes is None:
        labels[:held] = 1
        np.random.default_rng(seed).shuffle(labels)
    else:
        evenly_spaced = ((np.arange(held) + 0.5) * count / held).astype(np.intp)
        labels[_shuffled_within(classes, seed)[evenly_spaced]] = 1
    return labels


def in_order(sizes: list[int], times: Array | None) -> Array:
    """Cut the rows into consecutive parts of the given sizes, in the order of `times` or else of the rows."""
    if times is None:
        return np.repeat(_smallest(np.arange(len(sizes)), len(sizes)), sizes)
    times = _filled_from_above(times)
    # Rows of one moment stay together, or the training rows would hold the very period that is tested.
    starts = np.sort(times)[np.cumsum(sizes)[:-1]]
    cuts = np.unique(starts[starts > times.min()])
    return _smallest(np.searchsorted(cuts, times, "right"), len(sizes))


def _filled_from_above(times: Array) -> Array:
    """Give a row without a time that of the row above or, at the top, the first time that there is."""
    is_missing = np.isnan(times)
    if not is_missing.any():
        return times
    first_present = is_missing.argmin()
    sources = np.maximum.accumulate(np.where(is_missing, first_present, np.arange(len(times))))
    return np.asarray(times[sources])


def grouped(groups: Array, shares: Array, seed: int) -> Array:
    """Give whole groups, largest first, each to the part that is furthest below its share of the rows."""
    sizes = np.bincount(groups)
    order = _shuffled_within(-sizes, seed)
    part_of_group = np.zeros(len(sizes), dtype=np.intp)
    wanted_shares = shares.tolist()  # lists are faster than arrays, one number at a time
    fullness = [0.0] * len(shares)
    for group, size in zip(order.tolist(), sizes[order].tolist(), strict=True):
        part = fullness.index(min(fullness))
        part_of_group[group] = part
        fullness[part] += size / wanted_shares[part]
    return np.asarray(_smallest(part_of_group, len(shares))[groups])
