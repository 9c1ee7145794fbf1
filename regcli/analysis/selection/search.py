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
    """Start from nothing, and add whatever improves the score most."""
    scorer = Scorer(estimator)
    chosen: Chosen = ()
    yield chosen
    while names := scorer.choices.addable(chosen):
        scores = scorer.toggles(chosen, names)
        scores[scorer.unchanged(chosen, scores)] = np.inf
        if scores.min() == np.inf:
            return
        chosen = (*chosen, names[scores.argmin()])
        yield chosen


def backward(estimator: Estimator) -> Iterator[Chosen]:
    """Start from everything, and drop whatever is missed least."""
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
        leaving = idle[-1] if len(idle) else scores.argmin()
        chosen = toggled(chosen, names[leaving])
        yield chosen


def best_subset(estimator: Estimator) -> Iterator[Chosen]:
    """Try every subset, and yield the best of each size."""
    scorer = Scorer(estimator)
    choices = scorer.choices
    names = choices.names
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
        subsets = [subset for subset in combinations(names, size) if choices.is_whole(subset)]
        if subsets:
            yield min(progress.track(subsets, "Trying subsets"), key=scorer.score)


def _by_sweeping(scorer: Scorer) -> Iterator[Chosen]:
    choices = scorer.choices
    names = choices.names
    # Wide groups go first, so that they leave the stack of matrices early.
    widest_first = sorted(names, key=lambda name: -choices.columns([name]).sum())
    groups = [np.flatnonzero(choices.columns([name])) for name in widest_first]
    _require_memory_to_sweep([len(group) for group in groups])
    scores = scorer.of_squares(*every_subset(scorer.summary, groups))
    # The bits of a subset's position say which groups it has.
    bit_of = {name: 1 << place for place, name in enumerate(widest_first)}
    sizes = np.bitwise_count(np.arange(len(scores)))
    for size in range(1, len(names) + 1):
        of_this_size = np.flatnonzero(sizes == size)
        best = of_this_size[scores[of_this_size].argmin()]
        if scores[best] == np.inf:
            return
        yield tuple(name for name in names if best & bit_of[name])


def _require_memory_to_sweep(widths: list[int]) -> None:
    """After i groups there are 2^i matrices, each of the columns that are left and the target."""
    largest_stack = max(2.0**done * (sum(widths[done:]) + 1) ** 2 for done in range(len(widths)))
    limits.require_memory(4 * largest_stack, "best-subset", "Use --strategy forward.")


def lasso(estimator: Estimator) -> Iterator[Chosen]:
    """Add columns in the order in which they enter the lasso's path, each after anything that it needs."""
    data = estimator.data
    choices = Choices(estimator)
    shrunk = estimator_for(data, with_lasso(estimator.spec, bool(data.classes)))
    # These are the sizes of the standardised coefficients, as (columns, points of the path).
    sizes = np.abs(shrunk.slopes_along(shrunk.grid())) * data.summary.deviation[:-1, None]
    is_active = sizes > _ACTIVE * sizes.max(initial=0)
    entry = is_active.argmax(axis=1)
    entering = np.flatnonzero(is_active.any(axis=1))
    order = sorted(entering, key=lambda column: (entry[column], -sizes[column, entry[column]]))
    needed = [name for column in order for name in choices.in_order(choices.column_needs[column])]
    names = tuple(dict.fromkeys(needed))
    return (names[:size] for size in range(len(names) + 1))


STRATEGIES: dict[str, Callable[[Estimator], Iterator[Chosen]]] = {
    "forward": forward,
    "backward": backward,
    "best-subset": best_subset,
    "lasso": lasso,
    "filter": ranked_filter,
}
