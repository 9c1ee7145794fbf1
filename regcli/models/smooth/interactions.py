"""Screening pairs of variables for an interaction, without fitting any of them.

An interaction's columns are products of its two margins' columns. If the model needs one, those products are
correlated with the residuals. A score test measures that, and two matrix products give it for every pair.
"""

from dataclasses import dataclass, replace
from itertools import combinations, pairwise

import numpy as np

from regcli.design.design import Design
from regcli.design.terms import Basis, Encoding, Indicators, Term
from regcli.models.linear.coefficients import Coefficients
from regcli.numerics.arrays import Array
from regcli.numerics.distributions import chi_squared_p
from regcli.numerics.families import linear_predictor
from regcli.numerics.tolerances import TINY
from regcli.tables.block import Block

_MARGIN_COLUMNS = 5
_MARGIN_LEVELS = 8
_SCREENED_COLUMNS = 3
"""The screen looks at only so many of a spline's smoothest columns."""
_FALSE_PAIRS = 0.3
"""On average, at most so many pairs pass the screen by chance."""


@dataclass(frozen=True)
class _PairTest:
    first: Encoding
    second: Encoding
    p_value: float
    statistic: float
    """It ranks pairs whose p-values are equal, as they are when both round to 0."""


def margin_of(main_effect: Term, block: Block, repeats: Array | None) -> Encoding:
    """Give what an interaction takes from a main effect: its smoothest columns, or its commonest levels."""
    (encoding,) = main_effect.encodings
    if isinstance(encoding, Indicators) and len(encoding.levels) > _MARGIN_LEVELS:
        codes = block.codes(encoding.variable, encoding.levels)  # any other level has −1
        counts = np.bincount(codes + 1, repeats, minlength=len(encoding.levels) + 1)[1:]
        commonest = sorted(np.argsort(-counts, kind="stable")[:_MARGIN_LEVELS])
        return replace(encoding, levels=tuple(encoding.levels[position] for position in commonest))
    return _smoothest(encoding, _MARGIN_COLUMNS)


def promising_interactions(
    margins: list[Encoding], design: Design, solution: Coefficients, block: Block
) -> list[Term]:
    """Give the interactions whose columns follow a fit's residuals by more than chance would, best first."""
    if len(margins) < 2:
        return []
    tests = _pair_tests(margins, design, solution, block)
    passed = [test for test in tests if test.p_value < _FALSE_PAIRS / len(tests)]
    passed.sort(key=lambda test: (test.p_value, -test.statistic))
    return [_interaction(test.first, test.second) for test in passed]


def _pair_tests(
    margins: list[Encoding], design: Design, solution: Coefficients, block: Block
) -> list[_PairTest]:
    """Test each pair of margins, by the statistics of all the products of their columns."""
    screened = [_smoothest(margin, _SCREENED_COLUMNS) for margin in margins]
    rows = design.batch(block)
    # A score is the log-likelihood's derivative by a row's linear predictor: for least squares, the residual.
    scores = rows.weigh(solution.family.score(rows.y, linear_predictor(rows, solution.values)))
    x = design.restricted([Term((margin,)) for margin in screened]).batch(block).x
    centred = x - np.average(x, axis=0, weights=rows.repeats)
    statistics = _product_statistics(centred, scores, repeats=rows.repeat(np.ones(len(rows))))

    edges = np.cumsum([0, *(len(margin.factors) for margin in screened)])
    columns = [slice(start, end) for start, end in pairwise(edges)]
    tests = []
    for first, second in combinations(range(len(margins)), 2):
        of_pair = statistics[columns[first], columns[second]]
        if of_pair.size:
            p_value = _pair_p_value(of_pair, outputs=len(scores))
            tests.append(_PairTest(margins[first], margins[second], p_value, of_pair.sum()))
    return tests


def _product_statistics(x: Array, scores: Array, repeats: Array) -> Array:
    """Compute the score statistic for adding the product of any two columns of x, as (columns, columns).

    For a product z it is (Σ z·score)² / Σ (z·score)², summed over the outputs. That is roughly chi-squared,
    with a degree of freedom for each output. `scores` is (outputs, rows), already multiplied by `repeats`.
    """
    statistics = np.zeros((x.shape[1], x.shape[1]))
    for output_scores in scores:
        totals = (x.T * output_scores) @ x
        variances = (x.T**2 * output_scores**2 / repeats) @ x**2
        statistics += totals**2 / (variances + TINY)
    return statistics


def _pair_p_value(statistics: Array, outputs: int) -> float:
    """Test both whether a pair's products all explain a little, and whether one of them explains much."""
    of_sum = chi_squared_p(statistics.sum(), statistics.size * outputs)
    of_largest = statistics.size * chi_squared_p(statistics.max(), outputs)  # Bonferroni's bound
    return min(of_sum, of_largest)


def _smoothest(encoding: Encoding, most_columns: int) -> Encoding:
    """Cut a spline down to its first columns, and leave any other encoding as it is."""
    if isinstance(encoding, Basis):
        return replace(encoding, columns=min(encoding.columns, most_columns))
    return encoding


def _interaction(first: Encoding, second: Encoding) -> Term:
    """Make the term for a pair. A spline comes first, and makes the term count as a smooth in reports."""
    if isinstance(first, Basis) and isinstance(second, Basis):
        return Term((first, second), f"s({first.variable}, {second.variable})", is_shrunk=True)
    if isinstance(first, Basis):
        return Term((first, second), f"s({first.variable}):{second.variable}", is_shrunk=True)
    if isinstance(second, Basis):
        return _interaction(second, first)
    return Term((first, second), is_shrunk=True)
