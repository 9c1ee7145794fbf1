"""Each strategy as a sequence of sets of choices, one of each size, found from training rows alone."""

from collections.abc import Callable, Iterator
from itertools import combinations

import numpy as np

from regcli.analysis.selection.choices import Choices, Chosen, Scorer, toggled
from regcli.analysis.selection.filters import ranked_filter
from regcli.core import limits, progress
from regcli.core.errors import DataError
from regcli.core.options.registry import with_lasso
from regcli.models.estimator import Estimator, estimator_for
from regcli.numerics.subsets import every_subset

MOST_EXHAUSTIVE = 20
MOST_EXHAUSTIVE_BY_REFITTING = 10
_ACTIVE = 1e-10
"""A coefficient under this share of the largest is zero."""


def forward(estimator: Estimator) -> Iterator[Chosen]:
    scorer, chosen = Scorer(estimator), Chosen()
    yield chosen
    while names := scorer.choices.addable(chosen):
        scores = scorer.toggles(chosen, names)
        scores[scorer.unchanged(chosen, scores)] = np.inf
        if scores.min() == np.inf:
            return
        yield (chosen := (*chosen, names[scores.argmin()]))


def backward(estimator: Estimator) -> Iterator[Chosen]:
    data = estimator.data
    if data.width + 2 >= data.observations:
        raise DataError(
            f"A backward search starts from all {data.width:,} terms, "
            f"too many for {data.count:,} rows. Use --strategy forward."
        )
    scorer = Scorer(estimator)
    chosen = tuple(scorer.choices.names)
    yield chosen
    while names := scorer.choices.droppable(chosen):
        scores = scorer.toggles(chosen, names)
        # As in R's step(), a column that the others make up for leaves first.
        idle = np.flatnonzero(scorer.unchanged(chosen, scores))
        yield (chosen := toggled(chosen, names[idle[-1] if len(idle) else scores.argmin()]))


def best_subset(estimator: Estimator) -> Iterator[Chosen]:
    scorer = Scorer(estimator)
    choices, names = scorer.choices, scorer.choices.names
    is_swept = scorer.by_squares and all(len(need) == 1 for need in choices.column_needs)
    most = MOST_EXHAUSTIVE if is_swept else MOST_EXHAUSTIVE_BY_REFITTING
    if len(names) > most:
        raise DataError(
            f"best-subset takes at most {most} {choices.noun}s with this model, "
            f"and there are {len(names)}. Name fewer, or use --strategy forward."
        )
    yield ()
    if is_swept:
        yield from _by_sweeping(scorer)
        return
    for size in range(1, len(names) + 1):
        if sets := list(filter(choices.is_whole, combinations(names, size))):
            yield min(progress.track(sets, "Trying subsets"), key=scorer.score)


def _by_sweeping(scorer: Scorer) -> Iterator[Chosen]:
    choices, names = scorer.choices, scorer.choices.names
    widest = sorted(
        names, key=lambda name: -choices.columns([name]).sum()
    )  # wide groups leave the stack early
    groups = [np.flatnonzero(choices.columns([name])) for name in widest]
    left = np.cumsum([len(group) for group in groups][::-1])[::-1]
    cells = 4 * max(2.0**i * (size + 1) ** 2 for i, size in enumerate(left))
    limits.require_memory(cells, "best-subset", "Use --strategy forward.")
    scores = scorer.of_squares(*every_subset(scorer.summary, groups))
    sizes = np.bitwise_count(np.arange(len(scores)))
    for size in range(1, len(names) + 1):
        members = np.flatnonzero(sizes == size)
        best = members[scores[members].argmin()]
        if scores[best] == np.inf:
            return
        yield tuple(name for name in names if best >> widest.index(name) & 1)


def lasso(estimator: Estimator) -> Iterator[Chosen]:
    """In the order in which the columns enter the lasso's path, each after anything that it needs."""
    data, choices = estimator.data, Choices(estimator)
    shrunk = estimator_for(data, with_lasso(estimator.spec, bool(data.classes)))
    sizes = np.abs(shrunk.slopes_along(shrunk.grid())) * data.summary.deviation[:-1, None]
    active = sizes > _ACTIVE * sizes.max(initial=0)
    entry = active.argmax(axis=1)
    order = sorted(np.flatnonzero(active.any(axis=1)), key=lambda i: (entry[i], -sizes[i, entry[i]]))
    names = list(
        dict.fromkeys(name for column in order for name in choices.in_order(choices.column_needs[column]))
    )
    return (tuple(names[:size]) for size in range(len(names) + 1))


STRATEGIES: dict[str, Callable[[Estimator], Iterator[Chosen]]] = {
    "forward": forward,
    "backward": backward,
    "best-subset": best_subset,
    "lasso": lasso,
    "filter": ranked_filter,
}
