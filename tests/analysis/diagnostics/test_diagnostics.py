"""Diagnostics against statsmodels, and the advice that they give."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from conftest import FEATURES, SAMPLES, with_constant
from numpy.testing import assert_allclose
from statsmodels.stats import diagnostic, outliers_influence, stattools

import regcli


def test_diagnostics(table, small_blocks, tmp_path):
    small_blocks()
    table.to_csv(tmp_path / "d.csv", index=False)
    diagnostics = regcli.fit(tmp_path / "d.csv", "y", features=FEATURES, diagnose=True)["diagnostics"]
    x = with_constant(table)
    peer = sm.OLS(table.y.to_numpy(), x).fit()
    assert_allclose(
        list(diagnostics["vif"].values()),
        [outliers_influence.variance_inflation_factor(x, i) for i in range(1, 6)],
    )
    assert diagnostics["durbin_watson"] == pytest.approx(stattools.durbin_watson(peer.resid))
    assert_allclose(
        list(diagnostics["breusch_pagan"].values()), diagnostic.het_breuschpagan(peer.resid, x)[:2]
    )
    assert_allclose(list(diagnostics["jarque_bera"].values()), stattools.jarque_bera(peer.resid))
    assert diagnostics["condition_number"] == pytest.approx(np.linalg.cond(np.corrcoef(x[:, 1:].T)) ** 0.5)
    cooks = peer.get_influence().cooks_distance[0]
    assert [row["line"] for row in diagnostics["influential"]] == list(np.argsort(-cooks)[:5] + 2)
    assert diagnostics["influential"][0]["cooks_distance"] == pytest.approx(cooks.max())


def test_findings_name_their_remedies(table):
    table["y"] += 3 * (table.site % 2) + np.exp(2 * table.a) * np.random.default_rng(1).normal(size=150) / 5
    findings = " ".join(regcli.fit(table, "y", features="a,site", diagnose=True)["diagnostics"]["findings"])
    assert "--se hc3" in findings and "--categorical site" in findings


def findings(*arguments, **options):
    return " ".join(regcli.fit(*arguments, diagnose=True, **options)["diagnostics"]["findings"])


def test_hac_is_advised_only_for_what_may_be_a_series(table):
    for target in ("y", "event"):
        assert "hac" not in findings(table.sort_values(target), target, features="b")
    series = table.assign(y=table.w.cumsum(), day=pd.date_range("2024-01-01", periods=150))
    assert "--se hac" in findings(series, "y", features="b")
    assert "--se" not in findings(series, "y", features="b", method="ridge")


def test_advice_makes_the_fit_better(table):
    advice = findings(SAMPLES / "houses.csv")
    assert "--log-target" in advice and "--categorical" not in advice
    added = table.assign(y=50 + 8 * table.a + np.exp(-table.a) * np.random.default_rng(1).normal(size=150))
    assert "--se hc3" in (advice := findings(added, "y", features="a")) and "--log-target" not in advice
