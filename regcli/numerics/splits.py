"""Ways to number each row with the part that it belongs to."""

import numpy as np

from regcli.numerics.arrays import Array


def scramble(index: Array, seed: int) -> Array:
    """A fixed pseudo-random number for each index (the SplitMix64 finaliser)."""
    mixed = (index.astype(np.uint64) + np.uint64((seed << 32) % 2**64 + 1)) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed ^= mixed >> np.uint64(shift)
        mixed *= np.uint64(factor)
    return np.asarray(mixed ^ (mixed >> np.uint64(31)))


def _smallest(labels: Array, parts: int) -> Array:
    return labels.astype(np.min_scalar_type(-parts - 1))


def scattered(start: int, stop: int, parts: int, seed: int) -> Array:
    """A random fold for each of rows start to stop, without knowing how many rows will follow."""
    return _smallest(scramble(np.arange(start, stop), seed) % np.uint64(parts), parts)


def shuffled(count: int, parts: int, seed: int) -> Array:
    """Random folds of equal size."""
    labels = np.resize(_smallest(np.arange(parts), parts), count)
    np.random.default_rng(seed).shuffle(labels)
    return labels


def _shuffled_within(classes: Array, seed: int) -> Array:
    order = np.random.default_rng(seed).permutation(len(classes))
    return np.asarray(order[np.argsort(classes[order], kind="stable")])


def stratified(classes: Array, parts: int, seed: int) -> Array:
    labels = _smallest(np.zeros(len(classes)), parts)
    order = _shuffled_within(classes, seed)
    for part in range(parts):
        labels[order[part::parts]] = part
    return labels


def held_out(count: int, held: int, seed: int, classes: Array | None = None) -> Array:
    """1 for each of `held` random rows, drawn evenly from the classes if there are any."""
    labels = np.zeros(count, dtype=np.int8)
    if classes is None:
        labels[:held] = 1
        np.random.default_rng(seed).shuffle(labels)
    else:
        labels[_shuffled_within(classes, seed)[((np.arange(held) + 0.5) * count / held).astype(np.intp)]] = 1
    return labels


def in_order(sizes: list[int], times: Array | None) -> Array:
    """Consecutive parts of the given sizes, in the order of `times` or else of the rows."""
    if times is None:
        return np.repeat(_smallest(np.arange(len(sizes)), len(sizes)), sizes)
    if (gaps := np.isnan(times)).any():  # a row without a time goes with the row above
        times = times[np.maximum.accumulate(np.where(gaps, gaps.argmin(), np.arange(len(times))))]
    # Rows of one moment stay together, or the training rows would hold the very period that is tested.
    firsts = np.sort(times)[np.cumsum(sizes)[:-1]]
    return _smallest(np.searchsorted(np.unique(firsts[firsts > times.min()]), times, "right"), len(sizes))


def grouped(groups: Array, shares: Array, seed: int) -> Array:
    """Whole groups, largest first, each to the part that is furthest below its share of the rows."""
    sizes = np.bincount(groups)
    order = _shuffled_within(-sizes, seed)
    part_of, filled, wanted = np.zeros(len(sizes), dtype=np.intp), [0.0] * len(shares), shares.tolist()
    for group, size in zip(order.tolist(), sizes[order].tolist(), strict=True):
        part_of[group] = part = filled.index(min(filled))
        filled[part] += size / wanted[part]
    return np.asarray(_smallest(part_of, len(shares))[groups])
