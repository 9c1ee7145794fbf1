"""Whether the instruments are strong, and whether they agree."""

import math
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
    """For each endogenous column, the test that the instruments do not move it apart from the others.

    It is Sanderson and Windmeijer's F, which for one endogenous column is the usual first stage's.
    """
    results = []
    unjudged = []
    for column in stages.endogenous:
        term = stages.within.data.design.names[1 + column]
        test = _strength(rows, stages, column, choice)
        if math.isnan(test.statistic):
            test = _strength(rows, stages, column, Choice("classical", {}))
            unjudged.append(quoted(term))
        results.append(FirstStage(term, test.statistic, test.p_value))
    notices = []
    if weak := [f"{quoted(s.term)} ({s.f_statistic:.3g})" for s in results if s.f_statistic < _WEAK_F]:
        message = (
            f"The instruments are weak: the first stage's F is under {_WEAK_F} for {listed(weak, 4)}. "
            "The estimates lean towards those of least squares, and their tests are unreliable."
        )
        notices.append(Notice("weak-instruments", message))
    if unjudged:
        message = (
            f"Too few clusters or rows stand behind the instruments for a robust F, so that of "
            f"{listed(unjudged, 4)} is the classical one, which may be far too large. Use fewer instruments."
        )
        notices.append(Notice("weak-instruments", message))
    return results, notices


def _strength(rows: PanelRows, stages: Stages, column: int, choice: Choice) -> JointTest:
    within = stages.within
    instruments = stages.exogenous + stages.excluded
    others = [other for other in stages.endogenous if other != column]
    target = within.column(column)
    if others:
        target = Regression(within, target, others + stages.exogenous, instruments).residual
    fit = Regression(within, target, instruments)
    residual_df = rows.observations - len(instruments) - rows.structure.rank
    if residual_df <= 0:
        raise TooFewRowsError(f"{rows.observations:,} rows are too few for so many instruments. Use fewer.")
    excluded = slice(len(stages.exogenous), None)

    def of_excluded(whitened: Array) -> Array:
        return np.asarray(fit.inverse[excluded] @ whitened[1:])

    evidence = Evidence(
        scores=panel_scores(rows, fit),
        terms=[within.data.design.names[1 + position] for position in stages.excluded],
        reported=of_excluded,
        residual_df=residual_df,
        dispersion=fit.sse / residual_df,
    )
    covariance = infer(evidence, choice).covariance
    assert covariance is not None
    test = covariance.of(of_excluded).test(fit.slopes[excluded])
    return joint_test(test.statistic * test.df, test.df - len(others), test.df_residual)


def overidentification(rows: PanelRows, stages: Stages, fit: Regression, choice: Choice) -> Test | None:
    """Whether the residuals follow the instruments: Sargan's test or, with robust errors, Hansen's J."""
    spare = len(stages.excluded) - len(stages.endogenous)
    if not spare:
        return None
    mixes = fit.spare_instruments
    triangle = fit.within.triangle
    moments = (triangle @ fit.residual) @ (triangle @ mixes)
    if choice.is_robust:
        scores = panel_scores(rows, fit, mixes)
        plain = choice if choice.se == "hac" else replace(choice, se="hc1")
        meat = meat_of(scores, plain, np.empty((0, scores.rank)))
        variance = meat.matrix[1:, 1:] / meat.correction
    else:
        variance = fit.sse / rows.observations * np.eye(spare)
    statistic = Covariance(root_of(variance)).test(moments).statistic
    return Test(statistic, chi_squared_p(statistic, spare))
