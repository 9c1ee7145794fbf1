"""Runs an iterative solver on a linear model's objective."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from regcli.core.options.registry import SOLVERS
from regcli.core.options.spec import Spec
from regcli.core.report import Notice
from regcli.design.training.dataset import Dataset
from regcli.numerics.arrays import Array, Batch
from regcli.numerics.families import Family
from regcli.numerics.solvers.iteration import Run, Settings, iterate
from regcli.numerics.solvers.objective import DevianceLoss, Examples, Objective
from regcli.numerics.store import Store
from regcli.tables.block import Block

_WINDOW_CELLS = 1 << 25
"""A stochastic solver holds at most about so many cells at once."""
_TOLERANCE = 1e-12
_STOCHASTIC_TOLERANCE = 1e-4
_PERFECT_FIT = 1e-9
"""An optimum under this share of the first loss is a perfect fit, to which nothing is relative."""


def stopping_split(data: Dataset, spec: Spec) -> tuple[Dataset, Dataset | None]:
    """Split off the rows to step on and, for early stopping, those to watch."""
    if not spec.solving.early_stop:
        return data, None
    _, folds = data.refolded().folds()
    *_, (train, test) = folds
    return replace(train, design=data.design), replace(test, design=data.design)


def descend(
    data: Dataset, spec: Spec, objective: Objective, family: Family, basis: Array, watched: Dataset | None
) -> Run:
    """Minimise the objective from zero, with the solver and settings that the Spec asks for."""
    solver = SOLVERS[spec.solving.solver]
    if solver.stochastic:
        objective = replace(objective, examples=Examples(family, _windows(data, basis)))
    validate = None if watched is None else _watched_loss(watched, family, basis)
    return iterate(solver.load(), objective, np.zeros(len(objective.l1)), _settings(data, spec), validate)


def _settings(data: Dataset, spec: Spec) -> Settings:
    asked = spec.solving
    usual_tolerance = _STOCHASTIC_TOLERANCE if SOLVERS[asked.solver].stochastic else _TOLERANCE
    return Settings(
        asked.max_iter or _usual_iterations(data, spec),
        usual_tolerance if asked.tol is None else asked.tol,
        asked.learning_rate,
        asked.schedule,
        asked.batch_size,
        spec.validation.seed,
        asked.early_stop,
    )


def _usual_iterations(data: Dataset, spec: Spec) -> int:
    """Choose the most iterations to allow: fewer where each costs more."""
    solver = SOLVERS[spec.solving.solver]
    if solver.stochastic:
        epochs = max(50, min(50_000, 20_000_000 // data.count))
        return epochs if spec.command == "fit" else min(epochs, 2_000)  # validation makes dozens of fits
    if solver.name == "newton":
        return 200
    return 100_000 if data.is_cheap else 2_000


def _watched_loss(watched: Dataset, family: Family, basis: Array) -> Callable[[Array], float]:
    loss = DevianceLoss(watched.reduce, watched.observations, family, basis)
    return lambda coefficients: loss.at(coefficients, 0).value


def _windows(data: Dataset, basis: Array) -> Callable[[], Iterator[Batch]]:
    """Make the function that gives all the rows, in windows that each fit in memory."""
    count = math.ceil(data.cells / _WINDOW_CELLS)
    if count == 1:
        whole = _in_one_window(data, basis)
        return lambda: iter([whole])
    store = _dealt(data, basis, count)

    def windows() -> Iterator[Batch]:
        for window in range(count):
            yield Batch.join([store[position] for position in range(window, len(store), count)])

    return windows


def _restated(batch: Batch, data: Dataset, basis: Array) -> Batch:
    """Put some rows in the solver's terms.

    A step on a row must be a step on the mean loss, however many observations the rows stand for.
    """
    if batch.repeats is not None:
        batch = replace(batch, weights=batch.weigh(np.array([data.count / data.observations])))
    return batch.in_basis(basis)


def _in_one_window(data: Dataset, basis: Array) -> Batch:
    """Write each block straight into one matrix, since joining them would hold the rows twice."""
    x = np.empty((data.count, basis.shape[1]))
    batcher = data.batcher()

    def place(block: Block) -> Batch:
        batch = _restated(batcher(block), data, basis)
        x[block.index[0] : block.index[-1] + 1] = batch.x
        return replace(batch, x=np.empty((len(batch), 0)))

    return replace(Batch.join(list(data.subset.rows.map(place, data.width))), x=x)


def _dealt(data: Dataset, basis: Array, windows: int) -> Store[Batch]:
    """Deal the rows out like cards, so that every window looks like the whole file, however it is sorted."""
    store: Store[Batch] = Store(0)
    rows_dealt = 0
    for batch in data.map(lambda batch: _restated(batch, data, basis)):
        for window in range(windows):
            first_row = (window - rows_dealt) % windows
            store.append(batch[first_row::windows], 1)
        rows_dealt += len(batch)
    return store


def shortfall_notices(run: Run, optimum: float) -> list[Notice]:
    """Warn of a run that ran out of iterations before it reached the least loss, `optimum`."""
    if run.converged or run.best_iteration is not None:
        return []
    message = (
        f"Stopped after {run.iterations:,} iterations with the loss {_shortfall(run, optimum)} above its "
        "minimum, so these coefficients are not the optimum. "
        "Raise --max-iter, or drop --solver for the exact answer."
    )
    return [Notice("not-converged", message)]


def _shortfall(run: Run, optimum: float) -> str:
    gap = run.value - optimum
    if optimum > _PERFECT_FIT * run.loss[0]:
        percentage = f"{gap / optimum:.2%}"
        return f"{gap / optimum:.1e} (relatively)" if percentage == "0.00%" else percentage
    return f"{gap:.3g}"
