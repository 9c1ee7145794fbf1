"""Runs an iterative solver on a linear model's objective."""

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
_TOLERANCE, _STOCHASTIC_TOLERANCE = 1e-12, 1e-4
_NO_LOSS = 1e-9
"""An optimum under this share of the first loss is a perfect fit, to which nothing is relative."""


def stopping_split(data: Dataset, spec: Spec) -> tuple[Dataset, Dataset | None]:
    """The rows to step on and, for early stopping, those to watch."""
    if not spec.solving.early_stop:
        return data, None
    *_, (train, test) = data.refolded().folds()[1]
    return replace(train, design=data.design), replace(test, design=data.design)


def descend(
    data: Dataset, spec: Spec, objective: Objective, family: Family, basis: Array, watched: Dataset | None
) -> Run:
    """From zero, with the solver and settings that the Spec asks for."""
    asked, solver = spec.solving, SOLVERS[spec.solving.solver]
    if solver.stochastic:
        objective = replace(objective, examples=Examples(family, _windows(data, basis)))
        most, tol = max(50, min(50_000, 20_000_000 // data.count)), _STOCHASTIC_TOLERANCE
        most = most if spec.command == "fit" else min(most, 2_000)  # validation makes dozens of fits
    else:
        most, tol = 200 if solver.name == "newton" else 100_000 if data.is_cheap else 2_000, _TOLERANCE
    settings = Settings(
        asked.max_iter or most,
        tol if asked.tol is None else asked.tol,
        asked.learning_rate,
        asked.schedule,
        asked.batch_size,
        spec.validation.seed,
        asked.early_stop,
    )
    validate = None
    if watched is not None:
        loss = DevianceLoss(watched.reduce, watched.observations, family, basis)
        validate = lambda w: loss.at(w, 0).value  # noqa: E731
    return iterate(solver.load(), objective, np.zeros(len(objective.l1)), settings, validate)


def _windows(data: Dataset, basis: Array) -> Callable[[], Iterator[Batch]]:
    """Deal the rows out like cards, so that every window looks like the whole file, however it is sorted."""
    count = -(-data.cells // _WINDOW_CELLS)

    def restated(batch: Batch) -> Batch:
        """A step on a row must be a step on the mean loss, however many observations the rows stand for."""
        if batch.repeats is not None:
            batch = replace(batch, weights=batch.weigh(np.array([data.count / data.observations])))
        return batch.in_basis(basis)

    if count == 1:
        x, batcher = np.empty((data.count, basis.shape[1])), data.batcher()

        def place(block: Block) -> Batch:
            batch = restated(batcher(block))
            x[block.index[0] : block.index[-1] + 1] = batch.x
            return replace(batch, x=np.empty((len(batch), 0)))

        whole = replace(Batch.join(list(data.subset.rows.map(place, data.width))), x=x)
        return lambda: iter([whole])
    store: Store[Batch] = Store(0)
    start = 0
    for batch in data.map(restated):
        for window in range(count):
            store.append(batch[(window - start) % count :: count], 1)
        start += len(batch)
    return lambda: (
        Batch.join([store[i] for i in range(window, len(store), count)]) for window in range(count)
    )


def shortfall_notices(run: Run, optimum: float) -> list[Notice]:
    if run.converged or run.best_iteration is not None:
        return []
    gap = (
        f"{(run.value - optimum) / optimum:.2%}"
        if optimum > _NO_LOSS * run.loss[0]
        else f"{run.value - optimum:.3g}"
    )
    gap = f"{(run.value - optimum) / optimum:.1e} (relatively)" if gap == "0.00%" else gap
    return [
        Notice(
            "not-converged",
            f"Stopped after {run.iterations:,} iterations with the loss {gap} above its minimum, so these "
            "coefficients are not the optimum. Raise --max-iter, or drop --solver for the exact answer.",
        )
    ]
