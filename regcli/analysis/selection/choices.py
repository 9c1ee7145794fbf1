"""What a search adds and drops, and how a set of those is scored."""

import math
from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np

from regcli.analysis.validation.held_out import cross_validate, metric_of
from regcli.analysis.validation.tuning import tune
from regcli.core import progress
from regcli.core.options.registry import BASELINE, Trait
from regcli.design.terms import Term
from regcli.models.estimator import Estimator, estimator_for
from regcli.numerics import distributions
from regcli.numerics.arrays import Array
from regcli.numerics.metrics import as_loss
from regcli.numerics.parallel import total
from regcli.numerics.subsets import sweep_of

Chosen = tuple[str, ...]

_SAME_SCORE = 1e-8
_REFITTED = 4


def toggled(chosen: Chosen, name: str) -> Chosen:
    return tuple(other for other in chosen if other != name) if name in chosen else (*chosen, name)


class Choices:
    """A formula's terms, each of which needs its margins. Without one, or for a filter, the features."""

    def __init__(self, estimator: Estimator) -> None:
        self._estimator, design = estimator, estimator.data.design
        self._terms = design.terms
        has_formula = estimator.data.training.roles.formula_terms is not None
        self.are_terms = has_formula and estimator.spec.search.strategy != "filter"
        self.noun = "term" if self.are_terms else "column"
        if self.are_terms:
            self.names = [term.label for term in design.terms]
            needs = [frozenset(o.label for o in design.terms if term.contains(o)) for term in design.terms]
        else:
            self.names = list(design.variables)
            needs = [frozenset(term.degrees) for term in design.terms]
        self._term_needs = needs
        self._margins = dict(zip(self.names, needs, strict=True)) if self.are_terms else {}
        self.column_needs = [need for need, own in zip(needs, design.term_products, strict=True) for _ in own]
        """For each column of the matrix, what must be chosen for it to be in the model."""

    def terms(self, chosen: Chosen) -> list[Term]:
        wanted = set(chosen)
        return [term for term, need in zip(self._terms, self._term_needs, strict=True) if need <= wanted]

    def columns(self, chosen: Sequence[str]) -> Array:
        """Which columns of the matrix are in the model."""
        wanted = set(chosen)
        return np.array([need <= wanted for need in self.column_needs], dtype=bool)

    def input_columns(self, chosen: Chosen) -> list[str]:
        design = self._estimator.data.design
        names = (name for term in self.terms(chosen) for name in term.degrees) if self.are_terms else chosen
        return list(dict.fromkeys(column for name in names for column in design.variables[name].columns))

    def in_order(self, names: Collection[str]) -> list[str]:
        """Each after its margins."""
        return sorted(names, key=lambda name: (len(self._margins.get(name, ())), self.names.index(name)))

    def is_whole(self, chosen: Chosen) -> bool:
        """Whether every term has its margins."""
        return all(self._margins[name] <= set(chosen) for name in self._margins.keys() & chosen)

    def addable(self, chosen: Chosen) -> list[str]:
        taken = set(chosen)
        others = [name for name in self.names if name not in taken]
        return [name for name in others if self.is_whole((*chosen, name))] if self.are_terms else others

    def droppable(self, chosen: Chosen) -> list[str]:
        return [name for name in chosen if self.is_whole(toggled(chosen, name))]

    def estimator(self, chosen: Chosen) -> Estimator:
        """Where a method would have nothing left to fit, the baseline stands in."""
        data, spec = self._estimator.data.restricted(self.terms(chosen)), self._estimator.spec
        method = self._estimator.method
        if not data.width and (method.has(Trait.LOCAL) or method.penalty or not data.design.intercept):
            spec = spec.changed(method=BASELINE.name, solver="auto")
        return estimator_for(data, spec)


class Scorer:
    """An information criterion for each set of choices, or held-out error where there is no likelihood."""

    def __init__(self, estimator: Estimator) -> None:
        self._largest, self._data, self.choices = estimator, estimator.data, Choices(estimator)
        self._criterion = "bic" if estimator.spec.search.criterion == "bic" else "aic"
        self.by_squares = estimator.method.has(Trait.SEARCHED_BY_SQUARES) and not self._data.classes
        needs = self.choices.column_needs
        uses = Counter(name for need in needs for name in need)
        self._only_column = {
            name: position
            for position, need in enumerate(needs)
            for name in need
            if len(need) == 1 == uses[name]
        }
        if self.by_squares:
            self.summary = self._data.summary.centred_if(self._data.design.intercept)
            self._sweep = sweep_of(self.summary)

    def of_squares(self, sse: Array, ranks: Array) -> Array:
        count, size = self._data.observations, ranks + self._data.design.intercept
        likelihood = distributions.gaussian_log_likelihood(sse, count, self.summary.log_weights)
        # With no residual freedom the likelihood is infinite, and tells nothing.
        return np.where(
            size < count - 1, distributions.criterion(self._criterion, likelihood, size + 1, count), np.inf
        )

    def score(self, chosen: Chosen) -> float:
        if not self.by_squares:
            return self._refit(chosen)
        return float(self.of_squares(*map(np.array, self._sweep.score(self.choices.columns(chosen)))))

    def move_to(self, chosen: Chosen) -> None:
        """Sets near these are then the quickest to score."""
        if self.by_squares:
            self._sweep.move_to(self.choices.columns(chosen))

    def toggles(self, current: Chosen, names: Sequence[str]) -> Array:
        """The score after adding each of `names` to the current set, or taking it out."""
        scores = np.full(len(names), np.nan)
        self.move_to(current)
        single = [position for position, name in enumerate(names) if name in self._only_column]
        if self.by_squares and single:
            columns = np.array([self._only_column[names[position]] for position in single])
            scores[single] = self.of_squares(*self._sweep.toggles(columns))
        else:
            scores[self._unpromising(current, names, single)] = np.inf
        for position in progress.track(np.flatnonzero(np.isnan(scores)).tolist(), "Trying features"):
            scores[position] = self.score(toggled(current, names[position]))
        return scores

    def _unpromising(self, current: Chosen, names: Sequence[str], single: list[int]) -> list[int]:
        """The additions that are not worth a refit. An information criterion tries them all, as R does."""
        single = [position for position in single if names[position] not in current]
        if self._largest.spec.search.criterion != "cv" or len(single) <= 2 * _REFITTED:
            return []
        tests = self.choices.estimator(current).score_tests(self._largest, self.choices.columns(current))
        if tests is None:
            return []
        return sorted(single, key=lambda position: -tests[self._only_column[names[position]]])[_REFITTED:]

    def unchanged(self, current: Chosen, scores: Array) -> Array:
        """Which toggles change nothing, because the other columns make up for that one."""
        return np.asarray(np.abs(scores - (self.score(current) if self.by_squares else np.nan)) < _SAME_SCORE)

    def _refit(self, chosen: Chosen) -> float:
        estimator = self.choices.estimator(chosen)
        if not estimator.data.width and not estimator.data.design.intercept:
            return math.inf
        if likelihood := estimator.likelihood(self._largest):
            return float(distributions.criterion(self._criterion, *likelihood, self._data.observations))
        if curve := tune(estimator).curve:
            return min(point["loss"] for point in curve.curve)
        metric = metric_of(estimator)
        return as_loss(total(cross_validate(estimator)).metrics()[metric], metric)
