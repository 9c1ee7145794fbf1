"""Solvers that step on a few rows at a time. One iteration is an epoch: every row once, in random order."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count

import numpy as np

from regcli.compute.arrays import Array, Batch, slices
from regcli.solvers.active_set import soft_threshold
from regcli.solvers.iteration import Proceed, Settings
from regcli.solvers.objective import Objective
from regcli.stats.families import Family, Gaussian

RUN = 64
"""Rows whose single steps are found together."""
_STRATA = 10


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

    def slope(self, rows: Batch) -> Array:
        """Minus the gradient of the rows' summed loss."""
        return np.asarray((rows.weigh(self.family.score(rows.y, (rows.x @ self.w).T)) @ rows.x).T)

    def shuffled(self, rows: Batch, size: int) -> Iterator[Batch]:
        order = self.random.permutation(len(rows))
        for part in slices(len(rows), size):
            chosen = order[part]
            weights = None if rows.weights is None else rows.weights[chosen]
            yield Batch(rows.x.take(chosen, axis=0), rows.y[chosen], weights, chosen)


def _by_row(walk: Walk, window: Batch) -> None:
    """A row's step changes a later row's prediction by their inner product times the step.

    So a run of single steps is one triangular system: linear for squared loss, and else solved by iterating.
    """
    from scipy.linalg.blas import dtrsv

    earlier = np.tri(RUN, k=-1)
    for rows in walk.shuffled(window, 64 * RUN):
        whole = len(rows) // RUN * RUN
        for part, length in ((rows[:whole], RUN), (rows[whole:], len(rows) - whole)):
            if not len(part):
                continue
            x = part.x.reshape(-1, length, part.x.shape[1])
            stepped = part.weigh(walk.rate * part.x.T).T.reshape(x.shape).transpose(0, 2, 1)
            for run, y, step, effect in zip(x, part.y.reshape(-1, length), stepped, x @ stepped, strict=True):
                eta = run @ walk.w
                if isinstance(walk.family, Gaussian):
                    scores = dtrsv(effect.T, y - eta[:, 0], 1, 0, 0, 1, 1)[:, None]  # lower, unit diagonal
                else:
                    scores = _settle(walk.family, y, eta.T, (effect * earlier[:length, :length]).T).T
                walk.move(step @ scores, length)


def _settle(family: Family, y: Array, eta: Array, effect: Array) -> Array:
    scores = family.score(y, eta)
    for _ in range(len(y)):  # each round makes at least one more row exact
        previous, scores = scores, family.score(y, eta + scores @ effect)
        if not np.abs(scores - previous).max() > 1e-10:
            break
    return scores


def _by_batch(walk: Walk, window: Batch) -> None:
    size = min(walk.batch_size, len(window))
    for rows in walk.shuffled(window, size):
        walk.move(walk.rate / size * walk.slope(rows), len(rows) / size)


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
            slope = walk.slope(window[rows[turn * len(rows) // rounds : (turn + 1) * len(rows) // rounds]])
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
    ceiling = rate = settings.learning_rate or _default_rate(objective, start, rows_per_step, delay, adaptive)
    point = objective.at(start)
    for epoch in count():
        w = point.w.reshape(-1, next(examples.windows()).x.shape[1]).T
        step = rate / (1 + epoch) ** 0.5 if settings.policy == "decay" else rate
        walk = Walk(objective, examples.family, w, step, random, settings.batch_size)
        for window in examples.windows():
            sweep(walk, window)
        last = objective.at(walk.w.T.ravel())
        if adaptive:
            # The mean position has far less noise. An epoch that fails to help is undone, and the step cut.
            mean = objective.at(walk.sum.T.ravel() / walk.steps)
            better = [trial for trial in (last, mean) if trial.value < point.value]
            point = min(better, key=lambda trial: trial.value, default=point)
            rate = min(rate * 1.2, ceiling) if better else rate / (2 if last.value < 10 * point.value else 10)
        else:
            point = last
        if not proceed(point):
            return


def _default_rate(objective: Objective, start: Array, rows_per_step: int, delay: int, bold: bool) -> float:
    """A step is limited by the loss's sharpest direction and by the length of the rows that it uses."""
    assert objective.examples is not None
    values = np.linalg.eigvalsh(objective.curvature(start))
    row_curvature = values.sum()
    if not bold:  # with no second chance, allow for the longest row
        rows = next(objective.examples.windows())
        lengths = rows.weigh(np.einsum("ij,ij->i", rows.x, rows.x))
        row_curvature *= lengths.max() / lengths.mean()
    return float(1 / (delay * (values.max() + 2 * row_curvature / rows_per_step) or 1))


def per_row(objective: Objective, start: Array, settings: Settings, proceed: Proceed) -> None:
    _epochs(_by_row, 1, 1, objective, start, settings, proceed)


def per_batch(objective: Objective, start: Array, settings: Settings, proceed: Proceed) -> None:
    _epochs(_by_batch, settings.batch_size, 1, objective, start, settings, proceed)


def per_stratum(objective: Objective, start: Array, settings: Settings, proceed: Proceed) -> None:
    assert objective.examples is not None
    strata = len(np.unique(_strata(objective.examples.family, next(objective.examples.windows()))))
    _epochs(_by_stratum, settings.batch_size * strata, (strata + 1) // 2, objective, start, settings, proceed)
