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
"""The names of the terms or features that are in a model."""

_SAME_SCORE = 1e-8
"""Two information criteria that differ by less than this are equal."""
_REFITTED = 4
"""So many of the additions that a score test ranks highest are refitted."""


def toggled(chosen: Chosen, name: str) -> Chosen:
    """Drop the name if it is among the chosen, and otherwise add it."""
    if name in chosen:
        return tuple(other for other in chosen if other != name)
    return *chosen, name


class Choices:
    """What a search chooses among: a formula's terms or, with no formula or for a filter, the features.

    A term can be chosen only with its margins, as a:b needs a and b.
    """

    def __init__(self, estimator: Estimator) -> None:
        design = estimator.data.design
        has_formula = estimator.data.training.roles.formula_terms is not None
        self._estimator = estimator
        self._terms = design.terms
        self.are_terms = has_formula and estimator.spec.search.strategy != "filter"
        self.noun = "term" if self.are_terms else "column"
        if self.are_terms:
            self.names = [term.label for term in design.terms]
            self._term_needs = [
                frozenset(other.label for other in design.terms if term.contains(other))
                for term in design.terms
            ]
            self._margins = dict(zip(self.names, self._term_needs, strict=True))
        else:
            self.names = list(design.variables)
            self._term_needs = [frozenset(term.degrees) for term in design.terms]
            self._margins = {}
        self.column_needs: list[frozenset[str]] = []
        """For each column of the matrix, it names what must be chosen for that column to be in the model."""
        for needs, columns in zip(self._term_needs, design.term_products, strict=True):
            self.column_needs += [needs] * len(columns)

    def terms(self, chosen: Chosen) -> list[Term]:
        wanted = set(chosen)
        return [term for term, needs in zip(self._terms, self._term_needs, strict=True) if needs <= wanted]

    def columns(self, chosen: Sequence[str]) -> Array:
        """Return a mask of the matrix's columns that are in the model."""
        wanted = set(chosen)
        return np.array([needs <= wanted for needs in self.column_needs], dtype=bool)

    def input_columns(self, chosen: Chosen) -> list[str]:
        """Name the table's columns that the chosen are made of."""
        design = self._estimator.data.design
        names = (name for term in self.terms(chosen) for name in term.degrees) if self.are_terms else chosen
        return list(dict.fromkeys(column for name in names for column in design.variables[name].columns))

    def in_order(self, names: Collection[str]) -> list[str]:
        """Sort the names so that each comes after its margins."""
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
        """Return the model of the chosen. The baseline stands in for a method with nothing to fit."""
        data = self._estimator.data.restricted(self.terms(chosen))
        spec = self._estimator.spec
        method = self._estimator.method
        if not data.width and (method.has(Trait.LOCAL) or method.penalty or not data.design.intercept):
            spec = spec.changed(method=BASELINE.name, solver="auto")
        return estimator_for(data, spec)


class Scorer:
    """It scores a set of choices by an information criterion or, with no likelihood, by held-out error.

    Where least squares can stand in for the method, it sweeps the rows' summary and refits nothing.
    """

    def __init__(self, estimator: Estimator) -> None:
        self._largest = estimator
        self._data = estimator.data
        self._criterion = "bic" if estimator.spec.search.criterion == "bic" else "aic"
        self.choices = Choices(estimator)
        self._only_column = _only_columns(self.choices)
        self.by_squares = estimator.method.has(Trait.SEARCHED_BY_SQUARES) and not self._data.classes
        if self.by_squares:
            self.summary = self._data.summary.centred_if(self._data.design.intercept)
            self._sweep = sweep_of(self.summary)

    def of_squares(self, sse: Array, ranks: Array) -> Array:
        """Return the criterion of least-squares fits with these SSEs and numbers of independent columns."""
        count = self._data.observations
        coefficients = ranks + 1 if self._data.design.intercept else ranks
        parameters = coefficients + 1  # the variance is one too
        log_likelihood = distributions.gaussian_log_likelihood(sse, count, self.summary.log_weights)
        criterion = distributions.criterion(self._criterion, log_likelihood, parameters, count)
        # With no residual degrees of freedom the likelihood is infinite, and tells nothing.
        return np.where(parameters < count, criterion, np.inf)

    def score(self, chosen: Chosen) -> float:
        if not self.by_squares:
            return self._refit(chosen)
        sse, rank = self._sweep.score(self.choices.columns(chosen))
        return float(self.of_squares(np.array(sse), np.array(rank)))

    def move_to(self, chosen: Chosen) -> None:
        """Sweep to this set, so that the sets near it are the quickest to score."""
        if self.by_squares:
            self._sweep.move_to(self.choices.columns(chosen))

    def toggles(self, current: Chosen, names: Sequence[str]) -> Array:
        """Return the score after adding each of `names` to the current set, or taking it out."""
        self.move_to(current)
        scores = np.full(len(names), np.nan)
        one_column = [position for position, name in enumerate(names) if name in self._only_column]
        if self.by_squares and one_column:
            columns = np.array([self._only_column[names[position]] for position in one_column])
            scores[one_column] = self.of_squares(*self._sweep.toggles(columns))
        else:
            additions = [position for position in one_column if names[position] not in current]
            scores[self._unpromising(current, names, additions)] = np.inf
        unscored = np.flatnonzero(np.isnan(scores)).tolist()
        for position in progress.track(unscored, "Trying features"):
            scores[position] = self.score(toggled(current, names[position]))
        return scores

    def _unpromising(self, current: Chosen, names: Sequence[str], additions: list[int]) -> list[int]:
        """Return the additions that are not worth a refit. AIC and BIC try them all, as R does."""
        if self._largest.spec.search.criterion != "cv" or len(additions) <= 2 * _REFITTED:
            return []
        gains = self.choices.estimator(current).score_tests(self._largest, self.choices.columns(current))
        if gains is None:
            return []
        best_first = sorted(additions, key=lambda position: -gains[self._only_column[names[position]]])
        return best_first[_REFITTED:]

    def unchanged(self, current: Chosen, scores: Array) -> Array:
        """Return a mask of the toggles that change nothing, because other columns make up for that one."""
        if not self.by_squares:
            return np.zeros(len(scores), dtype=bool)
        return np.asarray(np.abs(scores - self.score(current)) < _SAME_SCORE)

    def _refit(self, chosen: Chosen) -> float:
        estimator = self.choices.estimator(chosen)
        if not estimator.data.width and not estimator.data.design.intercept:
            return math.inf
        likelihood = estimator.likelihood(self._largest)
        if likelihood:
            return float(distributions.criterion(self._criterion, *likelihood, self._data.observations))
        curve = tune(estimator).curve
        if curve:
            return min(point["loss"] for point in curve.curve)
        metric = metric_of(estimator)
        return as_loss(total(cross_validate(estimator)).metrics()[metric], metric)


def _only_columns(choices: Choices) -> dict[str, int]:
    """Map each choice that stands for just one column of the matrix to the position of that column."""
    uses = Counter(name for needs in choices.column_needs for name in needs)
    positions = {}
    for position, needs in enumerate(choices.column_needs):
        if len(needs) == 1:
            (name,) = needs
            if uses[name] == 1:
                positions[name] = position
    return positions
