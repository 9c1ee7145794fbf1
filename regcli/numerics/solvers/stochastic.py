"""Solvers that step on a few rows at a time. One iteration is an epoch: every row once, in random order."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import count

import numpy as np
from scipy.linalg.blas import dgemm, dgemv, dtrsv

from regcli.numerics.arrays import Array, Batch, slices
from regcli.numerics.families import Family, Gaussian
from regcli.numerics.parallel import ordered_map
from regcli.numerics.solvers.active_set import soft_threshold
from regcli.numerics.solvers.iteration import Proceed, Settings
from regcli.numerics.solvers.objective import Objective

RUN = 96
"""Rows whose single steps are found together."""
_STRATA = 10
_SETTLED_SCORE = 1e-10


@dataclass
class Walk:
    """The position during an epoch, with a column for each output, and the running sum of positions."""

    objective: Objective
    family: Family
    w: Array
    rate: float
    random: np.random.Generator
    batch_size: int

    def __post_init__(self) -> None:
        self.l1, self.l2 = (
            part.reshape(-1, len(self.w)).T for part in (self.objective.l1, self.objective.l2)
        )
        self.penalised = bool(self.l1.any() or self.l2.any())
        self.sum, self.steps = np.zeros_like(self.w), 0

    def move(self, descent: Array, steps: float = 1) -> None:
        """Go by `descent`, then apply that many steps' worth of the penalty."""
        self.w = self.w + descent
        if self.penalised:
            rate = self.rate * steps
            self.w = soft_threshold(self.w, rate * self.l1) / (1 + rate * self.l2)
        self.sum += self.w
        self.steps += 1

    def slope(self, window: Batch, rows: Array) -> Array:
        """Minus the gradient of these rows' summed loss."""
        x = window.x.take(rows, axis=0)
        eta = x.dot(self.w).T
        scores = self.family.score(
            window.y[rows], eta if window.offset is None else eta + window.offset[rows]
        )
        result: Array = (scores if window.weights is None else scores * window.weights[rows]).dot(x).T
        return result


def _by_row(walk: Walk, window: Batch) -> None:
    """A row's step changes a later row's prediction by their inner product times the step.

    So a run of single steps is one triangular system: linear for squared loss, and else solved by iterating.
    """
    order = walk.random.permutation(len(window))
    whole = len(window) // RUN * RUN
    parts = [order[:whole][part].reshape(-1, RUN) for part in slices(whole, 48 * RUN)]
    if whole < len(window):
        parts.append(order[None, whole:])

    def prepare(runs: Array) -> tuple[Array, Array, Array, Array, Array]:
        x = window.x.take(runs, axis=0)
        rates = walk.rate if window.weights is None else walk.rate * window.weights[runs][:, None, :]
        steps = np.multiply(x.transpose(0, 2, 1), rates, order="C")
        offsets = np.zeros((len(runs), 1)) if window.offset is None else window.offset[runs]
        return x, window.y[runs], offsets, steps, x @ steps

    for xs, ys, offsets, steps, effects in ordered_map(prepare, parts):
        if isinstance(walk.family, Gaussian):
            # scipy's wrappers keep the GIL, so these tiny calls never queue behind the threads that prepare.
            for x, y, step, effect in zip(xs.mT, ys - offsets, steps.mT, effects.mT, strict=True):
                residuals = dgemv(-1, x, walk.w, beta=1, y=y, trans=1)
                in_turn = dtrsv(effect, residuals, trans=1, diag=1)
                walk.move(dgemm(1, step, in_turn[:, None], trans_a=1), len(y))
        else:
            for x, y, offset, step, effect in zip(xs, ys, offsets, steps, np.tril(effects, -1), strict=True):
                walk.move(step @ _settle(walk.family, y, (x @ walk.w).T + offset, effect.T).T, len(y))


def _settle(family: Family, y: Array, eta: Array, effect: Array) -> Array:
    scores = family.score(y, eta)
    for _ in range(len(y)):  # each round makes at least one more row exact
        previous, scores = scores, family.score(y, eta + scores @ effect)
        if not np.abs(scores - previous).max() > _SETTLED_SCORE:
            break
    return scores


def _by_batch(walk: Walk, window: Batch) -> None:
    size = min(walk.batch_size, len(window))
    order = walk.random.permutation(len(window))
    for part in slices(len(window), size):
        rows = order[part]
        walk.move(walk.rate / size * walk.slope(window, rows), len(rows) / size)


def _by_stratum(walk: Walk, window: Batch) -> None:
    """Refresh one stratum's stored gradient from a batch of it, and move along the sum of those stored."""
    strata = _strata(walk.family, window)
    order = walk.random.permutation(len(window))
    order = order[np.argsort(strata[order], kind="stable")]
    members = [rows for rows in np.split(order, np.bincount(strata).cumsum()[:-1]) if len(rows)]
    # Batches in proportion to the strata weight each stratum by its size.
    rounds = max(1, len(window) // (walk.batch_size * len(members)))
    stored, rate = np.zeros((len(members), *walk.w.shape)), walk.rate * rounds / len(window)
    pull = np.zeros_like(walk.w)
    for turn in range(rounds + 1):  # a last round lets every stored gradient serve as long as the others
        for stratum in walk.random.permutation(len(members)):
            rows = members[stratum]
            slope = walk.slope(window, rows[turn * len(rows) // rounds : (turn + 1) * len(rows) // rounds])
            pull += slope - stored[stratum]
            stored[stratum] = slope
            walk.move(rate * pull, rounds / (rounds + 1))


def _strata(family: Family, rows: Batch) -> Array:
    if rows.groups is not None:
        return rows.groups
    if family.classifies:
        return rows.y.astype(np.intp)
    return np.searchsorted(np.quantile(rows.y, np.arange(1, _STRATA) / _STRATA), rows.y)


def _epochs(
    sweep: Callable[[Walk, Batch], None],
    rows_per_step: int,
    delay: int,
    objective: Objective,
    start: Array,
    settings: Settings,
    proceed: Proceed,
) -> None:
    examples = objective.examples
    assert examples is not None
    adaptive, random = settings.policy == "adaptive", np.random.default_rng(settings.seed)
    ceiling = rate = settings.learning_rate or 0.0
    if not rate:
        limits = rows_per_step, delay, 1.0 if adaptive else _longest_row(next(examples.windows()))
        ceiling = _safe_rate(objective.curvature(start), *limits)
        rate = min(ceiling, _safe_rate(objective.at(start, 2).hessian, *limits))
    first = best = objective.at(start)
    width, position, average = next(examples.windows()).x.shape[1], start, start
    history = [first.value]
    for epoch in count():
        step = rate / (1 + epoch) ** 0.5 if settings.policy == "decay" else rate
        walk = Walk(
            objective, examples.family, position.reshape(-1, width).T, step, random, settings.batch_size
        )
        for window in examples.windows():
            sweep(walk, window)
        last = objective.at(walk.w.T.ravel())
        if not adaptive:
            best, position = last, last.w
        elif last.value < min(first.value, 100 * best.value + 0.01 * first.value):
            # The walk stays noisy, but its average, leaning to the recent epochs, closes in on the minimum.
            average = average + (walk.sum.T.ravel() / walk.steps - average) * 5 / (epoch + 5)
            best = min(best, last, objective.at(average), key=lambda point: point.value)
            # The step shrinks only while its noise outweighs the progress that it buys.
            if last.value - best.value > 1.5 * (history[len(history) // 2] - best.value):
                ceiling *= 1 - 2 / (epoch + 5)
            position, rate = last.w, min(2 * rate, ceiling)
        else:  # the step was too long: undo the epoch
            position, rate = best.w, rate / 5
        history.append(best.value)
        if not proceed(best):
            return


def _safe_rate(hessian: Array, rows_per_step: int, delay: int, length: float) -> float:
    """A step is limited by the loss's sharpest direction, and by the length of the rows that it uses."""
    values = np.linalg.eigvalsh(hessian)
    return float(1 / (delay * (values.max() + 2 * length * values.sum() / rows_per_step) or 1))


def _longest_row(rows: Batch) -> float:
    """Against the mean. A schedule that never undoes an epoch must allow for it."""
    lengths = rows.weigh(np.einsum("ij,ij->i", rows.x, rows.x))
    return float(lengths.max() / lengths.mean())


def per_row(objective: Objective, start: Array, settings: Settings, proceed: Proceed) -> None:
    _epochs(_by_row, 1, 1, objective, start, settings, proceed)


def per_batch(objective: Objective, start: Array, settings: Settings, proceed: Proceed) -> None:
    _epochs(_by_batch, settings.batch_size, 1, objective, start, settings, proceed)


def per_stratum(objective: Objective, start: Array, settings: Settings, proceed: Proceed) -> None:
    assert objective.examples is not None
    strata = len(np.unique(_strata(objective.examples.family, next(objective.examples.windows()))))
    _epochs(_by_stratum, settings.batch_size * strata, (strata + 1) // 2, objective, start, settings, proceed)
