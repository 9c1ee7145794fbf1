"""The tests of the instruments, against their textbook definitions."""

import numpy as np
import pandas as pd
import pytest
from conftest import ROOT, codes
from scipy import stats

import regcli

PANEL = pd.read_csv(ROOT / "tests/reference/panel.csv").assign(one=1.0)
INSTRUMENTS = PANEL[["one", "x", "z1", "z2", "z3"]].to_numpy()


def residuals_of(target, regressors):
    return target - regressors @ np.linalg.lstsq(regressors, target)[0]


def two_stage_residuals(target, regressors):
    stand_ins = regressors - residuals_of(regressors, INSTRUMENTS)
    return target - regressors @ np.linalg.lstsq(stand_ins, target)[0]


@pytest.mark.parametrize("options", [{"se": "hc1"}, {"se": "hc3"}, {"cluster": "batch"}], ids=str)
def test_hansens_j_is_the_least_value_of_two_step_gmm(options):
    regressors = PANEL[["one", "x", "d"]].to_numpy()
    y = PANEL.y.to_numpy()
    moments = pd.DataFrame(INSTRUMENTS * two_stage_residuals(y, regressors)[:, None])
    moments = moments.groupby(PANEL.batch if "cluster" in options else PANEL.index).sum().to_numpy()
    whitened = np.linalg.solve(np.linalg.cholesky(moments.T @ moments), INSTRUMENTS.T)
    expected = np.square(residuals_of(whitened @ y, whitened @ regressors)).sum()
    model = regcli.fit(PANEL, formula="y ~ x | d ~ z1 + z2 + z3", **options)
    assert model["overidentification"] == pytest.approx(
        {"statistic": expected, "p_value": stats.chi2.sf(expected, 2)}
    )
    assert "Hansen's J" in str(model)


def test_each_endogenous_term_is_judged_given_the_other():
    model = regcli.fit(PANEL, formula="y ~ x | d + d2 ~ z1 + z2 + z3")
    for stage, other in zip(model["first_stage"], ("d2", "d"), strict=True):
        left = two_stage_residuals(PANEL[stage["term"]].to_numpy(), PANEL[["one", "x", other]].to_numpy())
        unexplained = np.square(residuals_of(left, INSTRUMENTS)).sum()
        expected = (left @ left - unexplained) / 2 / (unexplained / (len(PANEL) - 5))
        assert stage["f_statistic"] == pytest.approx(expected)
        assert stage["p_value"] == pytest.approx(stats.f.sf(expected, 2, len(PANEL) - 5))


def test_instruments_that_move_two_terms_alike_are_weak():
    twin = PANEL.z1 + PANEL.z2 + np.random.default_rng(0).normal(size=len(PANEL))
    table = PANEL.assign(first=twin, second=PANEL.z1 + PANEL.z2 + PANEL.x[::-1].to_numpy())
    assert "weak-instruments" in codes(regcli.fit(table, formula="y ~ 1 | first + second ~ z1 + z2"))


def test_more_instruments_than_clusters_are_still_judged():
    model = regcli.fit(PANEL, formula="y ~ 1 | d ~ C(shop)", cluster="year")
    classical = regcli.fit(PANEL, formula="y ~ 1 | d ~ C(shop)")
    assert model["first_stage"] == classical["first_stage"] and "weak-instruments" in codes(model)
