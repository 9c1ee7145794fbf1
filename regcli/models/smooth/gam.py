"""An additive model that finds its own shape: a smooth of each number, and the pairs that interact.

`Additive.prepared` chooses the terms, on a sample of the rows:

1. It fits a main effect of every feature. All terms are shrunk, so REML can take a useless one down to 0.
2. It screens the pairs of features against that fit's residuals, and adds the best few as interactions.
3. It keeps them if the leave-one-out deviance falls, and goes back to step 2, for up to three rounds.

The chosen terms are then fitted to all the rows, just as if the user had written them in a formula.
"""

import math
from dataclasses import dataclass, replace
from typing import Protocol, cast

import numpy as np

from regcli.core import progress
from regcli.core.options import registry
from regcli.design.design import Design
from regcli.design.terms import Basis, Encoding, Indicators, Powers, Term
from regcli.design.training.dataset import Dataset
from regcli.design.variables import Variable
from regcli.models.estimator import Estimates, Estimator, estimator_for
from regcli.models.linear.coefficients import Coefficients
from regcli.models.smooth.interactions import margin_of, promising_interactions
from regcli.models.smooth.stiffness import SmoothFit
from regcli.models.solution import Solution
from regcli.numerics.arrays import Array, Batch
from regcli.numerics.families import linear_predictor
from regcli.numerics.matrix import RowForms, with_ones
from regcli.numerics.splines import Spline
from regcli.tables.block import Block

_SEARCHED_ROWS = 20_000

# A fit costs the cube of its coefficients, so there is a budget for the smooths, and one for the whole model.
_MAIN_COEFFICIENTS = 360
_MOST_COEFFICIENTS = 700
_FEWEST_SPLINE_COLUMNS = 3
_MOST_SPLINE_COLUMNS = 14
_NEGLIGIBLE_EDF = 0.05

_MOST_PAIRED_FEATURES = 100
_ROUNDS = 3
_PAIRS_IN_A_ROUND = 6
_LEAST_GAIN = 0.002
"""A round's interactions must lower the leave-one-out deviance by this share."""


class _FitsSmooths(Protocol):
    """Least squares and the classifiers are like this, when their terms have penalties."""

    @property
    def smooth_fit(self) -> SmoothFit: ...


class Additive(Estimator):
    solution_type = Coefficients
    budget_shares = 3.0  # it wins more often than any other

    def solve(self) -> Solution:
        return self._fitter(self.data).solve()

    def fit(self) -> Estimates:
        """Fit the chosen terms, but give no errors or tests, which the search for them would flatter."""
        return replace(self._fitter(self.data).fit().without_inference(), run=None)

    def prepared(self) -> Estimator:
        """Choose the terms, and give this estimator with them as its design."""
        sample = self.data.thinned(_SEARCHED_ROWS)
        block = Block.join(list(sample.subset.rows.map(lambda block: block)))
        best = self._trial(self._main_effects(block), sample, block)
        margins = self._margins(best, block)

        tried: set[Term] = set()
        for _ in progress.track(range(_ROUNDS), "Trying interactions"):
            design = best.pruned_design()
            promising = promising_interactions(margins, best.design, best.fit.solution, block)
            added = self._affordable([term for term in promising if term not in tried], design)
            if not added:
                break
            tried.update(added)
            wider = self._trial(replace(design, terms=(*design.terms, *added)), sample, block)
            is_better = wider.left_out_deviance < (1 - _LEAST_GAIN) * best.left_out_deviance
            if not is_better:
                break
            best = wider
        return self.on(replace(self.data, design=best.pruned_design()))

    def _fitter(self, data: Dataset) -> Estimator:
        """Give least squares or a classifier, either of which chooses the stiffness of its terms."""
        if data.classes == 0:
            method = registry.FOR_NUMBERS
        elif data.classes == 2:
            method = registry.FOR_TWO_CLASSES
        else:
            method = registry.FOR_CLASSES
        return estimator_for(data, self.spec.changed(method=method.name))

    def _trial(self, design: Design, sample: Dataset, block: Block) -> _Trial:
        """Fit and judge some terms. `block` has the sample's rows."""
        fit = cast(_FitsSmooths, self._fitter(replace(sample, design=design))).smooth_fit
        return _Trial(design, fit, _left_out_deviance(fit, design.batch(block)))

    def _main_effects(self, block: Block) -> Design:
        """Make the design that has one shrunk term for each feature."""
        design = self.data.design
        trends = self.data.trends
        features = []
        terms = []
        for feature in design.features:
            variable, term = self._main_effect(feature, block, is_trend=feature.name in trends)
            features.append(variable)
            terms.append(term)
        return replace(design, features=tuple(features), terms=tuple(terms))

    def _main_effect(self, variable: Variable, block: Block, is_trend: bool) -> tuple[Variable, Term]:
        """Give a feature's term, and the feature with the scale and the spline that the term needs."""
        name = variable.name
        if variable.levels is not None:
            # The ridge determines every level, so none need be a baseline. With two, one column says it all.
            levels = variable.levels[1:] if len(variable.levels) == 2 else variable.levels
            return variable, Term((Indicators(name, levels),), is_shrunk=True)

        straight_line = Term((Powers(name, (1,)),), is_shrunk=True)
        if is_trend:  # a forecast continues it beyond the rows, where a smooth's last bend would mislead
            return variable, straight_line
        unscaled = replace(variable, shift=0.0, scale=1.0)
        values = variable.filled(block[name])
        if np.isin(values, (0, 1)).all():
            return unscaled, straight_line
        spline = Spline("s", self._spline_columns).learned(values, self.data.design.repeats(block))
        return replace(unscaled, spline=spline), Term(
            (Basis(name, spline.width),), f"s({name})", is_shrunk=True
        )

    def _margins(self, main_effects: _Trial, block: Block) -> list[Encoding]:
        """Give the features that may interact: those whose main effects spend the most edf, but no trend."""
        repeats = self.data.design.repeats(block)
        leading = main_effects.terms_by_edf()[:_MOST_PAIRED_FEATURES]
        margins = [margin_of(term, block, repeats) for term in leading]
        return [margin for margin in margins if margin.variable not in self.data.trends]

    def _affordable(self, interactions: list[Term], design: Design) -> list[Term]:
        """Take the first few interactions for whose columns the design has room."""
        room = _MOST_COEFFICIENTS // self._outputs - len(design.products)
        taken: list[Term] = []
        for term in interactions:
            columns = math.prod(len(encoding.factors) for encoding in term.encodings)
            if columns <= room and len(taken) < _PAIRS_IN_A_ROUND:
                taken.append(term)
                room -= columns
        return taken

    @property
    def _outputs(self) -> int:
        """Count the linear predictors: one for a number, and one for each class but the first."""
        return max(self.data.classes - 1, 1)

    @property
    def _spline_columns(self) -> int:
        """Give each smooth as many columns as the rows can support and the budget can afford."""
        supported = 2 + self.data.observations ** (1 / 3)
        affordable = _MAIN_COEFFICIENTS // (self._outputs * max(len(self.data.design.numeric), 1))
        return int(np.clip(min(supported, affordable), _FEWEST_SPLINE_COLUMNS, _MOST_SPLINE_COLUMNS))

    def seconds(self) -> float:
        data = self.data
        main_columns = data.width + len(data.design.numeric) * (self._spline_columns - 1)
        coefficients = self._outputs * main_columns + 100  # with some for the interactions
        solving = (_ROUNDS + 1) * 4e-10 * coefficients**3

        passes = 12 if data.classes else 1
        rows_read = data.count * passes + _ROUNDS * min(data.count, _SEARCHED_ROWS) * (passes + 3)
        per_row = 1e-8 * coefficients / self._outputs + 2e-11 * coefficients**2
        return solving + rows_read * per_row


@dataclass(frozen=True)
class _Trial:
    """One set of terms, fitted to the sample."""

    design: Design
    fit: SmoothFit
    left_out_deviance: float

    def terms_by_edf(self) -> list[Term]:
        """Sort the terms by their effective degrees of freedom, most first."""
        order = np.argsort([-edf.sum() for edf in self._column_edf_by_term()], kind="stable")
        return [self.design.terms[number] for number in order]

    def pruned_design(self) -> Design:
        """Drop the rough columns and the interactions that were shrunk away, which only cost time."""
        terms = []
        for term, edf in zip(self.design.terms, self._column_edf_by_term(), strict=True):
            if len(term.encodings) == 1:
                terms.append(_without_idle_columns(term, edf))
            elif edf.sum() > _NEGLIGIBLE_EDF:
                terms.append(term)
        return replace(self.design, terms=tuple(terms))

    def _column_edf_by_term(self) -> list[Array]:
        ends = np.cumsum([len(columns) for columns in self.design.term_products])
        return np.split(self.fit.edf[1:], ends[:-1])


def _without_idle_columns(main_effect: Term, edf: Array) -> Term:
    """Drop as many of a smooth's roughest columns as together have negligible edf, but keep its line."""
    (encoding,) = main_effect.encodings
    if not isinstance(encoding, Basis):
        return main_effect
    edf_of_tails = edf[::-1].cumsum()
    columns = max(int(np.count_nonzero(edf_of_tails > _NEGLIGIBLE_EDF)), 1)
    return replace(main_effect, encodings=(replace(encoding, columns=columns),))


def _left_out_deviance(fit: SmoothFit, rows: Batch) -> float:
    """Add up each row's deviance under a fit to the other rows, at the same stiffness, without refitting.

    One Newton step leaves a row out. It moves the row's linear predictor by −variance·score / (1 − leverage),
    where the leverage is that predictor's variance times the row's information. For least squares this is
    exact, and turns a residual r into r / (1 − leverage). With several outputs these are small matrices.
    """
    family = fit.solution.family
    values = fit.solution.values
    eta = linear_predictor(rows, values)  # (outputs, rows)
    outputs = len(eta)
    single = rows.once()  # of a row that stands for many observations, only one is left out

    # Each of these three has a small matrix for each row.
    root_by_output = fit.root.reshape(outputs, len(values), -1)
    variances = RowForms(root_by_output).of(with_ones(rows.x)).transpose(2, 0, 1)
    information = single.weigh(family.information(rows.y, eta)).transpose(2, 0, 1)
    scores = single.weigh(family.score(rows.y, eta)).T[:, :, None]

    leverages = information @ variances
    moves = variances @ np.linalg.solve(np.eye(outputs) - leverages, scores)
    return rows.total(family.deviance(rows.y, eta - moves[:, :, 0].T))
