"""How many to keep. A strategy proposes one set of each size, and a criterion decides among them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from regcli.analysis.selection.choices import Choices, Chosen, Scorer
from regcli.analysis.selection.search import STRATEGIES
from regcli.analysis.validation.held_out import metric_of, negligible, scores_of, tested_on
from regcli.core import progress
from regcli.core.errors import DataError
from regcli.core.options.groups import SearchOptions
from regcli.core.text import counted
from regcli.design.training.dataset import Dataset
from regcli.models.estimator import Estimator
from regcli.models.generalised.separation import SeparationError
from regcli.models.least_squares.exact import TooFewRowsError
from regcli.numerics.metrics import Errors, as_loss, choose

_PATIENCE = 8
"""A growing search ends after this many sizes without a better score."""


@dataclass(frozen=True, eq=False)
class Step:
    chosen: Chosen
    score: float
    std_error: float = math.nan


def criterion_of(estimator: Estimator) -> str:
    """Name what scores a step: the metric, or the information criterion."""
    criterion = estimator.spec.search.criterion
    return metric_of(estimator) if criterion == "cv" else criterion


def search(estimator: Estimator) -> tuple[list[Step], Step]:
    """Run the search, and return the steps that it took and the best of them."""
    asked = estimator.spec.search
    patience = _patience(asked)
    scored_steps = _by_validation if asked.criterion == "cv" else _by_criterion
    steps: list[Step] = []
    with progress.task("Searching", len(Choices(estimator).names) + 1) as advance:
        for step in scored_steps(estimator):
            steps.append(step)
            advance(1)
            steps_since_best = len(steps) - 1 - steps.index(_best_scoring(steps, estimator, "min"))
            if len(step.chosen) == asked.top or steps_since_best >= patience:
                break
    if asked.top and len(steps[-1].chosen) != asked.top:
        usable = counted(len(steps[-1].chosen), "usable column")
        raise DataError(f"The {asked.strategy} search found only {usable}. Lower --top.")
    if asked.top or asked.threshold is not None:
        return steps, steps[-1]
    return steps, _best_scoring(steps, estimator, estimator.spec.validation.rule)


def _patience(asked: SearchOptions) -> float:
    """Return the number of steps without a better score that ends the search."""
    if asked.top:
        return math.inf
    if asked.strategy in ("forward", "backward") and asked.criterion != "cv":
        return 1  # as R's step()
    if asked.strategy in ("backward", "best-subset") or asked.threshold is not None:
        return math.inf
    return _PATIENCE


def of_size(estimator: Estimator, size: int) -> Chosen:
    """Return the set of this size that the strategy finds, or its last if it stops short."""
    strategy = estimator.spec.search.strategy
    for chosen in STRATEGIES[strategy](estimator):
        if len(chosen) == size or (len(chosen) > size and strategy != "backward"):
            break
    return chosen


def _best_scoring(steps: list[Step], estimator: Estimator, rule: str) -> Step:
    criterion = criterion_of(estimator)
    smallest_first = sorted(steps, key=lambda step: len(step.chosen))
    losses = [as_loss(step.score, criterion) for step in smallest_first]
    std_errors = [step.std_error for step in smallest_first]
    return smallest_first[choose(losses, std_errors, rule, negligible(estimator.data, criterion))]


def _by_criterion(estimator: Estimator) -> Iterator[Step]:
    scorer = Scorer(estimator)
    for chosen in STRATEGIES[estimator.spec.search.strategy](estimator):
        scorer.move_to(chosen)
        yield Step(chosen, scorer.score(chosen))


class _FoldSearch:
    """The search within one fold's training rows, which keeps step with the search on all the rows."""

    def __init__(self, estimator: Estimator, test: Dataset) -> None:
        self._sets = STRATEGIES[estimator.spec.search.strategy](estimator)
        self._choices = Choices(estimator)
        self._test = test
        self._chosen: Chosen = ()

    def advance(self) -> None:
        """Take one step. A search that has ended stays at its last set."""
        self._chosen = next(self._sets, self._chosen)

    def held_out_errors(self) -> Errors:
        estimator = self._choices.estimator(self._chosen)
        try:
            return tested_on(self._test, estimator, detail=False)
        except SeparationError:
            return tested_on(self._test, estimator.using(penalty="ridge", lambda_=1.0), detail=False)


def _by_validation(estimator: Estimator) -> Iterator[Step]:
    """The search is run afresh in each fold, so that a size's score is that of choosing, and then fitting."""
    metric = metric_of(estimator)
    _, folds = estimator.data.folds()
    fold_searches = [_FoldSearch(estimator.on(train), test) for train, test in folds]
    for chosen in STRATEGIES[estimator.spec.search.strategy](estimator):
        for fold in fold_searches:
            fold.advance()
        try:
            errors = [fold.held_out_errors() for fold in fold_searches]
        except TooFewRowsError:
            yield Step(chosen, math.nan)
            continue
        metrics, std_error = scores_of(errors, metric)
        yield Step(chosen, metrics[metric], std_error)
