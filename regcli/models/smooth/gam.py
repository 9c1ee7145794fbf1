"""An additive model that finds its own shape: a smooth of each number, and the pairs that interact."""

import math
from dataclasses import replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from regcli.core import progress
from regcli.core.options import registry
from regcli.design.design import Design
from regcli.design.terms import Basis, Encoding, Indicators, Powers, Term
from regcli.design.training.dataset import Dataset
from regcli.models.estimator import Estimates, Estimator, estimator_for
from regcli.models.linear.coefficients import Coefficients
from regcli.models.smooth.stiffness import SmoothFit
from regcli.models.solution import Solution
from regcli.numerics.arrays import Array, Batch
from regcli.numerics.distributions import chi_squared_p
from regcli.numerics.families import linear_predictor
from regcli.numerics.matrix import RowForms, with_ones
from regcli.numerics.splines import Spline
from regcli.numerics.tolerances import TINY
from regcli.tables.block import Block

_SEARCHED_ROWS = 20_000
_MAIN_COEFFICIENTS, _MOST_COEFFICIENTS = 360, 700
"""About how many the smooths may start with, and the model may end with, since a fit costs their cube."""
_NEGLIGIBLE_FREEDOM = 0.05
_FEWEST_COLUMNS, _MOST_COLUMNS = 3, 14
_SCREENED_COLUMNS, _PAIR_COLUMNS, _PAIR_LEVELS = 3, 5, 8
_MOST_PAIRED = 100
_ROUNDS, _PAIRS_IN_A_ROUND = 3, 6
_FALSE_PAIRS = 0.3
"""How many pairs may pass the screen by chance."""
_LEAST_GAIN = 0.002


class Additive(Estimator):
    solution_type = Coefficients
    budget_shares = 3.0  # it wins more often than any other

    @property
    def _outputs(self) -> int:
        return max(self.data.classes - 1, 1)

    def seconds(self) -> float:
        design, rows = self.data.design, self.data.count
        size = self._outputs * (self.data.width + len(design.numeric) * (self._columns_each - 1)) + 100
        passes = 12 if self.data.classes else 1
        searched = min(rows, _SEARCHED_ROWS)
        per_row = 1e-8 * size / self._outputs + 2e-11 * size**2
        return (_ROUNDS + 1) * 4e-10 * size**3 + (rows * passes + _ROUNDS * searched * (passes + 3)) * per_row

    @property
    def _columns_each(self) -> int:
        affordable = _MAIN_COEFFICIENTS // (self._outputs * max(len(self.data.design.numeric), 1))
        return int(
            np.clip(min(affordable, 2 + self.data.observations ** (1 / 3)), _FEWEST_COLUMNS, _MOST_COLUMNS)
        )

    def _fitter(self, data: Dataset) -> Any:
        """Least squares or a classifier, either of which chooses the stiffness of its terms."""
        method = {0: registry.FOR_NUMBERS, 2: registry.FOR_TWO_CLASSES}.get(
            data.classes, registry.FOR_CLASSES
        )
        return estimator_for(data, self.spec.changed(method=method.name))

    def solve(self) -> Solution:
        solution: Solution = self._fitter(self.data).solve()
        return solution

    def fit(self) -> Estimates:
        """The search would flatter any test."""
        found: Estimates = self._fitter(self.data).fit()
        return replace(found.without_inference(), run=None)

    def prepared(self) -> Estimator:
        searched = self.data.thinned(_SEARCHED_ROWS)
        block = Block.join(list(searched.subset.rows.map(lambda block: block)))
        best = self._tried(self._main_effects(block), searched, block)
        repeats = self.data.design.repeats(block)
        margins = [_margin(term, block, repeats) for term in best.leading_terms()[:_MOST_PAIRED]]
        margins = [margin for margin in margins if margin.variable not in self.data.trends]
        tried: set[Term] = set()
        for _ in progress.track(range(_ROUNDS), "Trying interactions"):
            design, added = best.pruned(), list[Term]()
            room = _MOST_COEFFICIENTS // self._outputs - len(design.products)
            for term in _promising(margins, best, block):
                size = math.prod(len(encoding.factors) for encoding in term.encodings)
                if term not in tried and size <= room and len(added) < _PAIRS_IN_A_ROUND:
                    added, room = [*added, term], room - size
            if not added:
                break
            tried.update(added)
            wider = self._tried(replace(design, terms=(*design.terms, *added)), searched, block)
            if not wider.loss < (1 - _LEAST_GAIN) * best.loss:
                break
            best = wider
        return self.on(replace(self.data, design=best.pruned()))

    def _tried(self, design: Design, data: Dataset, block: Block) -> _Trial:
        fit = self._fitter(replace(data, design=design)).smooth_fit
        return _Trial(design, fit, _left_out_loss(fit, design.batch(block)))

    def _main_effects(self, block: Block) -> Design:
        """A trend stays a straight line, since a forecast continues it."""
        design, features, terms, trends = self.data.design, [], [], self.data.trends
        for variable in design.features:
            name = variable.name
            if variable.levels is not None:
                levels = variable.levels[1:] if len(variable.levels) == 2 else variable.levels
                terms.append(Term((Indicators(name, levels),), is_shrunk=True))
            elif name in trends or np.isin(values := variable.filled(block[name]), (0, 1)).all():
                variable = variable if name in trends else replace(variable, shift=0.0, scale=1.0)
                terms.append(Term((Powers(name, (1,)),), is_shrunk=True))
            else:
                spline = Spline("s", self._columns_each).learned(values, design.repeats(block))
                variable = replace(variable, shift=0.0, scale=1.0, spline=spline)
                terms.append(Term((Basis(name, spline.width),), f"s({name})", is_shrunk=True))
            features.append(variable)
        return replace(design, features=tuple(features), terms=tuple(terms))


class _Trial(NamedTuple):
    design: Design
    fit: SmoothFit
    loss: float

    def _freedoms(self) -> list[Array]:
        """Of each term's columns."""
        return np.split(self.fit.freedoms[1:], np.cumsum(list(map(len, self.design.term_products)))[:-1])

    def leading_terms(self) -> list[Term]:
        order = np.argsort([-own.sum() for own in self._freedoms()], kind="stable")
        return [self.design.terms[number] for number in order]

    def pruned(self) -> Design:
        """Without the rough columns and the interactions that were shrunk away, which only cost time."""
        terms = []
        for term, freedoms in zip(self.design.terms, self._freedoms(), strict=True):
            first, *others = term.encodings
            if not others and isinstance(first, Basis):
                columns = max(int((freedoms[::-1].cumsum() > _NEGLIGIBLE_FREEDOM).sum()), 1)
                terms.append(replace(term, encodings=(replace(first, columns=columns),)))
            elif not others or freedoms.sum() > _NEGLIGIBLE_FREEDOM:
                terms.append(term)
        return replace(self.design, terms=tuple(terms))


def _margin(term: Term, block: Block, repeats: Array | None) -> Encoding:
    """What an interaction takes from a main effect: its smoothest columns, or its commonest levels."""
    (encoding,) = term.encodings
    if isinstance(encoding, Basis):
        return replace(encoding, columns=min(encoding.columns, _PAIR_COLUMNS))
    if isinstance(encoding, Indicators) and len(encoding.levels) > _PAIR_LEVELS:
        counts = np.bincount(
            block.codes(encoding.variable, encoding.levels) + 1, repeats, minlength=len(encoding.levels) + 1
        )
        commonest = sorted(np.argsort(-counts[1:], kind="stable")[:_PAIR_LEVELS])
        return replace(encoding, levels=tuple(encoding.levels[place] for place in commonest))
    return encoding


def _promising(margins: list[Encoding], trial: _Trial, block: Block) -> list[Term]:
    """The pairs whose products follow the residuals by more than chance would, best first."""
    if len(margins) < 2:
        return []
    design, solution = trial.design, trial.fit.solution
    rows = design.batch(block)
    scores = rows.weigh(solution.family.score(rows.y, linear_predictor(rows, solution.values)))
    cut = [
        replace(m, columns=min(m.columns, _SCREENED_COLUMNS)) if isinstance(m, Basis) else m for m in margins
    ]
    x = design.restricted([Term((margin,)) for margin in cut]).batch(block).x
    x = x - np.average(x, axis=0, weights=rows.repeats)
    repeats = rows.repeat(np.ones(len(rows)))
    statistics = sum(((x.T * own) @ x) ** 2 / ((x.T**2 * own**2 / repeats) @ x**2 + TINY) for own in scores)
    starts = np.cumsum([0, *(len(margin.factors) for margin in cut)])
    found = []
    for first, second in combinations(range(len(margins)), 2):
        own = np.asarray(statistics)[starts[first] : starts[first + 1], starts[second] : starts[second + 1]]
        pair = margins[first], margins[second]
        if own.size:
            # Either the products all have a little, or one has much.
            outputs = len(scores)
            chance = min(
                chi_squared_p(own.sum(), own.size * outputs), own.size * chi_squared_p(own.max(), outputs)
            )
            found.append((chance, -own.sum(), pair))
    found.sort(key=lambda item: item[:2])
    return [_interaction(pair) for chance, _, pair in found if chance < _FALSE_PAIRS / len(found)]


def _interaction(pair: tuple[Encoding, Encoding]) -> Term:
    first, second = sorted(pair, key=lambda margin: not isinstance(margin, Basis))
    if isinstance(second, Basis):
        return Term((first, second), f"s({first.variable}, {second.variable})", is_shrunk=True)
    label = f"s({first.variable}):{second.variable}" if isinstance(first, Basis) else None
    return Term((first, second), label, is_shrunk=True)


def _left_out_loss(fit: SmoothFit, rows: Batch) -> float:
    """The deviance of each row in a fit to the others, by one Newton step; for least squares, exactly."""
    family, values = fit.solution.family, fit.solution.values
    eta, once = linear_predictor(rows, values), rows.once()
    forms = RowForms(fit.root.reshape(len(eta), len(values), -1)).of(with_ones(rows.x)).transpose(2, 0, 1)
    information = once.weigh(family.information(rows.y, eta)).transpose(2, 0, 1)
    scores = once.weigh(family.score(rows.y, eta)).T[:, :, None]
    moves = forms @ np.linalg.solve(np.eye(len(eta)) - information @ forms, scores)
    return rows.total(family.deviance(rows.y, eta - moves[:, :, 0].T))
