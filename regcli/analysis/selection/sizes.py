"""How many to keep. A strategy proposes one set of each size, and a criterion decides among them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from regcli.analysis.selection.choices import Choices, Chosen, Scorer
from regcli.analysis.selection.search import STRATEGIES
from regcli.analysis.validation.held_out import metric_of, negligible, scores_of, tested_on
from regcli.core import progress
from regcli.core.errors import DataError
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
    """The metric, or the information criterion."""
    criterion = estimator.spec.search.criterion
    return metric_of(estimator) if criterion == "cv" else criterion


def search(estimator: Estimator) -> tuple[list[Step], Step]:
    """The steps that were taken, and the best."""
    asked, steps = estimator.spec.search, list[Step]()
    if asked.strategy in ("forward", "backward") and asked.criterion != "cv":
        patience = 1.0  # as R's step()
    else:
        is_exhaustive = asked.strategy in ("backward", "best-subset") or asked.threshold is not None
        patience = math.inf if is_exhaustive else _PATIENCE
    with progress.task("Searching", len(Choices(estimator).names) + 1) as advance:
        for step in _by_validation(estimator) if asked.criterion == "cv" else _by_criterion(estimator):
            steps.append(step)
            advance(1)
            since_best = len(steps) - 1 - steps.index(_best_scoring(steps, estimator, "min"))
            if len(step.chosen) == asked.top or (not asked.top and since_best >= patience):
                break
    if asked.top and len(steps[-1].chosen) != asked.top:
        found = counted(len(steps[-1].chosen), "usable column")
        raise DataError(f"The {asked.strategy} search found only {found}. Lower --top.")
    if asked.top or asked.threshold is not None:
        return steps, steps[-1]
    return steps, _best_scoring(steps, estimator, estimator.spec.validation.rule)


def of_size(estimator: Estimator, size: int) -> Chosen:
    """The set of this size that the strategy finds."""
    strategy = estimator.spec.search.strategy
    for chosen in STRATEGIES[strategy](estimator):
        if len(chosen) == size or (len(chosen) > size and strategy != "backward"):
            break
    return chosen


def _best_scoring(steps: list[Step], estimator: Estimator, rule: str) -> Step:
    ordered, criterion = sorted(steps, key=lambda step: len(step.chosen)), criterion_of(estimator)
    losses, errors = (
        [as_loss(step.score, criterion) for step in ordered],
        [step.std_error for step in ordered],
    )
    return ordered[choose(losses, errors, rule, negligible(estimator.data, criterion))]


def _by_criterion(estimator: Estimator) -> Iterator[Step]:
    scorer = Scorer(estimator)
    for chosen in STRATEGIES[estimator.spec.search.strategy](estimator):
        scorer.move_to(chosen)
        yield Step(chosen, scorer.score(chosen))


def _by_validation(estimator: Estimator) -> Iterator[Step]:
    """The search is run afresh in each fold, so that a size's score is that of choosing, and then fitting."""
    strategy, metric = STRATEGIES[estimator.spec.search.strategy], metric_of(estimator)
    folds = [(estimator.on(train), test) for train, test in estimator.data.folds()[1]]
    searches, choices = [strategy(own) for own, _ in folds], [Choices(own) for own, _ in folds]
    latest: list[Chosen] = [()] * len(folds)
    for chosen in strategy(estimator):
        latest = [next(own, last) for own, last in zip(searches, latest, strict=True)]
        try:
            errors = [
                _held_out(own.estimator(found), test)
                for own, found, (_, test) in zip(choices, latest, folds, strict=True)
            ]
        except TooFewRowsError:
            yield Step(chosen, math.nan)
            continue
        metrics, std_error = scores_of(errors, metric)
        yield Step(chosen, metrics[metric], std_error)


def _held_out(estimator: Estimator, test: Dataset) -> Errors:
    try:
        return tested_on(test, estimator, detail=False)
    except SeparationError:
        return tested_on(test, estimator.using(penalty="ridge", lambda_=1.0), detail=False)
