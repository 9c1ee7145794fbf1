"""Whether each whole term matters: type II tests, as car::Anova."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from regcli.analysis.questions.wald import Tested
from regcli.analysis.results.questions import TermTest
from regcli.models.covariance import joint_test
from regcli.models.figures import Smooth


def term_tests(tested: Tested, variance: float | None, smooths: Sequence[Smooth]) -> list[TermTest]:
    """Each term is tested beside all the others, but for the interactions that hold it.

    Smooths stay in, as in mgcv: those of a category's levels are centred, and so leave it its own meaning.

    With the `variance` of a classical least-squares fit, each also gets its sum of squares.
    """
    design, tests = tested.design, []
    owners = np.repeat(np.arange(-1, len(design.terms)), [1, *map(len, design.term_products)])
    holders = defaultdict(set)
    for number, term in enumerate(design.terms):
        for encoding in term.encodings if not term.smooth else ():
            holders[encoding.label].add(number)
    for number, term in enumerate(design.terms):
        if term.smooth:
            continue
        interactions = set.intersection(*(holders[encoding.label] for encoding in term.encodings)) - {number}
        above = np.isin(owners, list(interactions))
        joint = tested.of_columns(above | (owners == number)).apart_from(tested.of_columns(above)).test()
        sum_sq = None if variance is None else joint.statistic * joint.df * variance
        tests.append(TermTest(term=term.label, sum_sq=sum_sq, joint=joint))
    for smooth in smooths:  # they were tested with the fit
        joint = joint_test(
            math.nan, smooth.df or 0, smooth.df_residual or tested.covariance.degrees_of_freedom
        )
        tests.append(
            TermTest(
                term=smooth.term, joint=replace(joint, statistic=smooth.statistic, p_value=smooth.p_value)
            )
        )
    return tests
