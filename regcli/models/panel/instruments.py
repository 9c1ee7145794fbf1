"""Whether the instruments are strong, and whether they agree."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from regcli.core.report import Notice
from regcli.core.text import listed, quoted
from regcli.models.covariance import Covariance, joint_test
from regcli.models.figures import FirstStage, JointTest, Test
from regcli.models.inference import Choice, Evidence, infer, meat_of
from regcli.models.least_squares.exact import TooFewRowsError
from regcli.models.panel.regression import Regression
from regcli.models.panel.rows import PanelRows
from regcli.models.panel.scores import panel_scores
from regcli.models.panel.stages import Stages
from regcli.numerics.arrays import Array
from regcli.numerics.distributions import chi_squared_p
from regcli.numerics.sandwich import root_of

_WEAK_F = 10


def first_stages(rows: PanelRows, stages: Stages, choice: Choice) -> tuple[list[FirstStage], list[Notice]]:
    """Test how strongly the instruments move each endogenous column, and warn where they are weak.

    The tests use the model's kind of errors, or the classical kind where that gives no statistic.
    """
    tests = []
    classical_terms = []
    for column in stages.endogenous:
        term = stages.name_of(column)
        test = _conditional_f_test(rows, stages, column, choice)
        if math.isnan(test.statistic):
            test = _conditional_f_test(rows, stages, column, Choice("classical", {}))
            classical_terms.append(term)
        tests.append(FirstStage(term, test.statistic, test.p_value))
    return tests, _weakness_notices(tests, classical_terms)


def _weakness_notices(tests: Sequence[FirstStage], classical_terms: Sequence[str]) -> list[Notice]:
    notices = []
    weak = [f"{quoted(test.term)} ({test.f_statistic:.3g})" for test in tests if test.f_statistic < _WEAK_F]
    if weak:
        message = (
            f"The instruments are weak: the first stage's F is under {_WEAK_F} for {listed(weak, 4)}. "
            "The estimates lean towards those of least squares, and their tests are unreliable."
        )
        notices.append(Notice("weak-instruments", message))
    if classical_terms:
        names = listed([quoted(term) for term in classical_terms], 4)
        message = (
            "Too few clusters or rows stand behind the instruments for a robust F, so that of "
            f"{names} is the classical one, which may be far too large. Use fewer instruments."
        )
        notices.append(Notice("weak-instruments", message))
    return notices


def _conditional_f_test(rows: PanelRows, stages: Stages, column: int, choice: Choice) -> JointTest:
    """Test that the instruments do not move an endogenous column apart from the other endogenous columns.

    This is Sanderson and Windmeijer's F. The column's two-stage fit on the others is taken out of it, what is
    left is regressed on all the instruments, and the excluded ones' slopes are tested. Each other column
    costs the test a degree of freedom. With no others, it is the usual F of the first stage.
    """
    within = stages.within
    others = [other for other in stages.endogenous if other != column]
    target = within.mix_of(column)
    if others:
        target = Regression(within, target, others + stages.exogenous, stages.instruments).residual_mix
    fit = Regression(within, target, stages.instruments)
    residual_df = rows.observations - len(stages.instruments) - rows.structure.rank
    if residual_df <= 0:
        raise TooFewRowsError(f"{rows.observations:,} rows are too few for so many instruments. Use fewer.")
    excluded = slice(len(stages.exogenous), None)

    def excluded_slopes(whitened: Array) -> Array:
        return np.asarray(fit.inverse[excluded] @ whitened[1:])  # the first coordinate is the mean

    evidence = Evidence(
        scores=panel_scores(rows, fit),
        terms=[stages.name_of(instrument) for instrument in stages.excluded],
        reported=excluded_slopes,
        residual_df=residual_df,
        dispersion=fit.sse / residual_df,
    )
    covariance = infer(evidence, choice).covariance
    assert covariance is not None
    test = covariance.of(excluded_slopes).test(fit.slopes[excluded])
    chi_squared = test.statistic * test.df
    return joint_test(chi_squared, test.df - len(others), test.df_residual)


def overidentification(rows: PanelRows, stages: Stages, fit: Regression, choice: Choice) -> Test | None:
    """Test that the residuals are uncorrelated with the instruments, if there are instruments to spare.

    The fit makes its residuals orthogonal to one mix of the instruments for each regressor. Their products
    with the spare mixes, the moments m, should then be near 0 too, and mᵀ var(m)⁻¹ m is chi-squared. This is
    Sargan's test with the classical variance, and Hansen's J with a robust one.
    """
    spare_count = len(stages.excluded) - len(stages.endogenous)
    if not spare_count:
        return None
    spare_mixes = fit.spare_instruments
    triangle = fit.within.triangle
    moments = (triangle @ fit.residual_mix) @ (triangle @ spare_mixes)
    if choice.is_robust:
        variance = _robust_variance(rows, fit, spare_mixes, choice)
    else:
        variance = fit.sse / rows.observations * np.eye(spare_count)  # the mixes are orthonormal
    statistic = Covariance(root_of(variance)).test(moments).statistic
    return Test(statistic, chi_squared_p(statistic, spare_count))


def _robust_variance(rows: PanelRows, fit: Regression, mixes: Array, choice: Choice) -> Array:
    """Return the variance of the residuals' products with some mixes, uncorrected for small samples."""
    scores = panel_scores(rows, fit, mixes)
    without_leverages = choice if choice.se == "hac" else replace(choice, se="hc1")
    no_contrasts = np.empty((0, scores.rank))
    meat = meat_of(scores, without_leverages, no_contrasts)
    return np.asarray(meat.matrix[1:, 1:] / meat.correction)
