"""Whether each whole term matters: type II tests, as car::Anova."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from regcli.analysis.questions.wald import TestableModel
from regcli.analysis.results.questions import TermTest
from regcli.design.terms import Term
from regcli.models.covariance import joint_test
from regcli.models.figures import Smooth


def term_tests(model: TestableModel, variance: float | None, smooths: Sequence[Smooth]) -> list[TermTest]:
    """Test each term beside all the others, but for the interactions that hold it.

    Smooths stay in, as in mgcv: those of a category's levels are centred, and so leave it its meaning.

    With the residual `variance` of a classical least-squares fit, each term also gets its sum of squares.
    """
    design = model.design
    widths = [1, *map(len, design.term_products)]
    term_of_column = np.repeat(np.arange(-1, len(design.terms)), widths)  # the intercept's is -1
    tests = []
    for number, interactions in _interactions_holding(design.terms).items():
        in_interactions = np.isin(term_of_column, list(interactions))
        with_interactions = model.of_columns(in_interactions | (term_of_column == number))
        joint = with_interactions.apart_from(model.of_columns(in_interactions)).test()
        sum_sq = None if variance is None else joint.statistic * joint.df * variance
        tests.append(TermTest(term=design.terms[number].label, sum_sq=sum_sq, joint=joint))
    return [*tests, *(_smooth_test(smooth, model) for smooth in smooths)]


def _interactions_holding(terms: Sequence[Term]) -> dict[int, set[int]]:
    """Map each term's number to those of the other terms that have all its factors. Smooths are left out."""
    parametric = {number: term for number, term in enumerate(terms) if not term.smooth}
    terms_with: dict[str, set[int]] = defaultdict(set)
    for number, term in parametric.items():
        for encoding in term.encodings:
            terms_with[encoding.label].add(number)
    return {
        number: set.intersection(*(terms_with[encoding.label] for encoding in term.encodings)) - {number}
        for number, term in parametric.items()
    }


def _smooth_test(smooth: Smooth, model: TestableModel) -> TermTest:
    """Restate the test that a smooth was given with the fit."""
    residual_df = smooth.df_residual or model.covariance.degrees_of_freedom
    blank = joint_test(math.nan, smooth.df or 0, residual_df)
    joint = replace(blank, statistic=smooth.statistic, p_value=smooth.p_value)
    return TermTest(term=smooth.term, joint=joint)
