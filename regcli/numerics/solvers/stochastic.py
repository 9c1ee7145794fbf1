"""Solvers that step on a few rows at a time. One iteration is an epoch: every row once, in random order."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import count

import numpy as np
from scipy.linalg.blas import dgemm, dgemv, dsyrk, dtrsv

from regcli.numerics.arrays import Array, Batch, slices
from regcli.numerics.families import Family, Gaussian
from regcli.numerics.solvers.active_set import soft_threshold
from regcli.numerics.solvers.iteration import Proceed, Settings
from regcli.numerics.solvers.objective import Examples, Objective, Point

_RUN_LENGTH = 96
"""The single steps of this many rows are found together."""
_ROWS_GATHERED_AT_ONCE = 16 * _RUN_LENGTH
_STRATA = 10
_SETTLED_SCORE = 1e-10


def per_row(objective: Objective, start: Array, settings: Settings, proceed: Proceed) -> None:
    """Run as `--solver sgd`."""
    _epochs(_Scheme(_by_row, rows_per_step=1), objective, start, settings, proceed)


def per_batch(objective: Objective, start: Array, settings: Settings, proceed: Proceed) -> None:
    """Run as `--solver minibatch`."""
    _epochs(_Scheme(_by_batch, rows_per_step=settings.batch_size), objective, start, settings, proceed)


def per_stratum(objective: Objective, start: Array, settings: Settings, proceed: Proceed) -> None:
    """Run as `--solver ssag`, the stratified average gradient."""
    examples = _examples_of(objective)
    strata = len(np.unique(_strata(examples.family, next(examples.windows()))))
    scheme = _Scheme(_by_stratum, rows_per_step=settings.batch_size * strata, delay=(strata + 1) // 2)
    _epochs(scheme, objective, start, settings, proceed)


@dataclass(frozen=True)
class _Scheme:
    """What sets one stochastic solver apart from the others."""

    sweep: Callable[[Walk, Batch], None]
    """It takes the steps for one window of rows."""
    rows_per_step: int
    delay: int = 1
    """How many steps old a gradient is, on average, when it is used."""

    def safe_rate(self, hessian: Array, longest_row: float) -> float:
        """A step is limited by the loss's sharpest direction, and by the length of the rows that it uses."""
        eigenvalues = np.linalg.eigvalsh(hessian)
        noise = 2 * longest_row * eigenvalues.sum() / self.rows_per_step
        sharpness = self.delay * (eigenvalues.max() + noise)
        return float(1 / (sharpness or 1))


@dataclass
class Walk:
    """The position during an epoch, as (coordinates, outputs), and the running sum of the positions."""

    objective: Objective
    family: Family
    w: Array
    rate: float
    random: np.random.Generator
    batch_size: int

    def __post_init__(self) -> None:
        self._l1 = self.objective.l1.reshape(-1, len(self.w)).T
        self._l2 = self.objective.l2.reshape(-1, len(self.w)).T
        self._is_penalised = bool(self._l1.any() or self._l2.any())
        self._position_sum = np.zeros_like(self.w)
        self._moves = 0

    @property
    def position(self) -> Array:
        """The position as the objective takes it, one output after another."""
        return self.w.T.ravel()

    @property
    def mean_position(self) -> Array:
        return np.asarray(self._position_sum.T.ravel() / self._moves)

    def move(self, descent: Array, steps: float = 1) -> None:
        """Go by `descent`, and then apply that many steps' worth of the penalty."""
        self.w = self.w + descent
        if self._is_penalised:
            rate = self.rate * steps
            self.w = soft_threshold(self.w, rate * self._l1) / (1 + rate * self._l2)
        self._position_sum += self.w
        self._moves += 1

    def downhill(self, window: Batch, rows: Array) -> Array:
        """Return minus the gradient of these rows' summed loss."""
        x = window.x.take(rows, axis=0)
        eta = x.dot(self.w).T
        if window.offset is not None:
            eta = eta + window.offset[rows]
        scores = self.family.score(window.y[rows], eta)
        if window.weights is not None:
            scores = scores * window.weights[rows]
        downhill: Array = scores.dot(x).T
        return downhill


# One row at a time.


def _by_row(walk: Walk, window: Batch) -> None:
    """Step on each row in turn.

    A row's step changes a later row's prediction by their inner product times the step. So a run of single
    steps is one triangular system, which is linear for the squared loss and is otherwise solved by iterating.
    """
    is_linear = isinstance(walk.family, Gaussian)
    order = walk.random.permutation(len(window))
    for part in slices(len(window), _ROWS_GATHERED_AT_ONCE):
        rows = order[part]
        x = window.x.take(rows, axis=0)
        y = window.y[rows]
        offsets = np.zeros(len(rows)) if window.offset is None else window.offset[rows]
        weights = None if window.weights is None else window.weights[rows]
        for run in slices(len(rows), _RUN_LENGTH):
            columns = x[run].T
            # This is what a score of 1 adds to each later row's eta, as (affected rows, stepping rows).
            effects = dsyrk(walk.rate, columns, trans=1, lower=1)
            if weights is not None:
                effects *= weights[run]
            if is_linear:
                first_residuals = dgemv(-1, columns, walk.w, beta=1, y=y[run] - offsets[run], trans=1)
                scores = dtrsv(effects, first_residuals, lower=1, diag=1)[:, None]
            else:
                np.fill_diagonal(effects, 0)
                first_eta = walk.w.T @ columns + offsets[run]
                scores = _scores_in_turn(walk.family, y[run], first_eta, effects.T).T
            if weights is not None:
                scores = scores * weights[run, None]
            walk.move(dgemm(walk.rate, columns, scores), len(scores))


def _scores_in_turn(family: Family, y: Array, first_eta: Array, effects: Array) -> Array:
    """Find the score that each row has once the rows before it have taken their steps."""
    scores = family.score(y, first_eta)
    for _ in range(len(y)):  # each round makes at least one more row exact
        previous = scores
        scores = family.score(y, first_eta + previous @ effects)
        is_changing = np.abs(scores - previous).max() > _SETTLED_SCORE  # NaN is not, and ends the loop
        if not is_changing:
            break
    return scores


# Several rows at a time.


def _by_batch(walk: Walk, window: Batch) -> None:
    """Step along the mean gradient of each batch in turn."""
    size = min(walk.batch_size, len(window))
    order = walk.random.permutation(len(window))
    for part in slices(len(window), size):
        rows = order[part]
        walk.move(walk.rate / size * walk.downhill(window, rows), len(rows) / size)


def _by_stratum(walk: Walk, window: Batch) -> None:
    """Refresh one stratum's stored gradient from a batch of it, and move along the sum of those stored."""
    members = _shuffled_strata(walk, window)
    # Batches in proportion to the strata weight each stratum by its size.
    rounds = max(1, len(window) // (walk.batch_size * len(members)))
    rate = walk.rate * rounds / len(window)
    stored = np.zeros((len(members), *walk.w.shape))
    stored_sum = np.zeros_like(walk.w)
    for turn in range(rounds + 1):  # a last round lets every stored gradient serve as long as the others
        for stratum in walk.random.permutation(len(members)):
            rows = members[stratum]
            batch = rows[turn * len(rows) // rounds : (turn + 1) * len(rows) // rounds]
            downhill = walk.downhill(window, batch)
            stored_sum += downhill - stored[stratum]
            stored[stratum] = downhill
            walk.move(rate * stored_sum, rounds / (rounds + 1))


def _shuffled_strata(walk: Walk, window: Batch) -> list[Array]:
    """List the rows of each stratum that has any, in random order."""
    strata = _strata(walk.family, window)
    shuffled = walk.random.permutation(len(window))
    by_stratum = shuffled[np.argsort(strata[shuffled], kind="stable")]
    ends = np.bincount(strata).cumsum()
    return [rows for rows in np.split(by_stratum, ends[:-1]) if len(rows)]


def _strata(family: Family, rows: Batch) -> Array:
    """Number each row's stratum: the one that the user gave, or its class, or its target's decile."""
    if rows.groups is not None:
        return rows.groups
    if family.classifies:
        return rows.y.astype(np.intp)
    return np.searchsorted(np.quantile(rows.y, np.arange(1, _STRATA) / _STRATA), rows.y)


# Epochs and their rates.


def _epochs(
    scheme: _Scheme, objective: Objective, start: Array, settings: Settings, proceed: Proceed
) -> None:
    """Sweep over the rows again and again, and report a point after each sweep."""
    examples = _examples_of(objective)
    random = np.random.default_rng(settings.seed)
    width = next(examples.windows()).x.shape[1]
    schedule = _schedule(scheme, objective, start, settings)
    for epoch in count():
        w = schedule.position.reshape(-1, width).T
        walk = Walk(objective, examples.family, w, schedule.rate_in(epoch), random, settings.batch_size)
        for window in examples.windows():
            scheme.sweep(walk, window)
        if not proceed(schedule.after(walk, epoch)):
            return


def _schedule(
    scheme: _Scheme, objective: Objective, start: Array, settings: Settings
) -> _FixedSchedule | _AdaptiveSchedule:
    """Choose the schedule. Without a learning rate, it starts at one that is safe at both ends of the run."""
    is_adaptive = settings.policy == "adaptive"
    if settings.learning_rate:
        ceiling = settings.learning_rate
        rate = ceiling
    else:
        # A schedule that never undoes an epoch must allow for the longest row.
        longest_row = 1.0 if is_adaptive else _longest_row(next(_examples_of(objective).windows()))
        ceiling = scheme.safe_rate(objective.curvature(start), longest_row)
        rate = min(ceiling, scheme.safe_rate(objective.at(start, 2).hessian, longest_row))
    if is_adaptive:
        return _AdaptiveSchedule(objective, start, rate, ceiling)
    return _FixedSchedule(objective, start, rate, decays=settings.policy == "decay")


@dataclass
class _FixedSchedule:
    """Rates that are set beforehand. Each epoch starts where the last one ended."""

    objective: Objective
    position: Array
    rate: float
    decays: bool

    def rate_in(self, epoch: int) -> float:
        return float(self.rate / (1 + epoch) ** 0.5) if self.decays else self.rate

    def after(self, walk: Walk, epoch: int) -> Point:
        self.position = walk.position
        return self.objective.at(self.position)


class _AdaptiveSchedule:
    """A rate that doubles up to a ceiling, and falls when an epoch goes wrong."""

    def __init__(self, objective: Objective, start: Array, rate: float, ceiling: float) -> None:
        self.position = start
        self._objective = objective
        self._rate = rate
        self._ceiling = ceiling
        self._average = start
        self._best = objective.at(start)
        self._best_losses = [self._best.value]

    def rate_in(self, epoch: int) -> float:
        return self._rate

    def after(self, walk: Walk, epoch: int) -> Point:
        """Set the next epoch's start and rate, and return the best point so far."""
        last = self._objective.at(walk.position)
        first_loss = self._best_losses[0]
        if last.value < min(first_loss, 100 * self._best.value + 0.01 * first_loss):
            self._accept(last, walk.mean_position, epoch)
        else:  # the rate was too high, so the epoch is undone
            self.position = self._best.w
            self._rate /= 5
        self._best_losses.append(self._best.value)
        return self._best

    def _accept(self, last: Point, mean_position: Array, epoch: int) -> None:
        # The walk stays noisy, but its average, leaning to the recent epochs, closes in on the minimum.
        self._average = self._average + (mean_position - self._average) * 5 / (epoch + 5)
        at_average = self._objective.at(self._average)
        self._best = min(self._best, last, at_average, key=lambda point: point.value)

        # The rate shrinks only while its noise outweighs the progress that it buys.
        noise = last.value - self._best.value
        recent_progress = self._best_losses[len(self._best_losses) // 2] - self._best.value
        if noise > 1.5 * recent_progress:
            self._ceiling *= 1 - 2 / (epoch + 5)
        self.position = last.w
        self._rate = min(2 * self._rate, self._ceiling)


def _longest_row(rows: Batch) -> float:
    """Return the largest squared length of a row, against the mean one."""
    lengths = rows.weigh(np.einsum("ij,ij->i", rows.x, rows.x))
    return float(lengths.max() / lengths.mean())


def _examples_of(objective: Objective) -> Examples:
    assert objective.examples is not None
    return objective.examples
