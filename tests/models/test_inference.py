"""Which errors a fit gets unasked, what is withheld, and the degrees of freedom of few clusters."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from conftest import ROOT, codes, column, make_table
from numpy.testing import assert_allclose
from scipy import stats

import regcli

SITES = pd.read_csv(ROOT / "tests/reference/clusters.csv")
CLUB_SANDWICH = json.loads((ROOT / "tests/reference/clusters.json").read_text())


def test_groups_of_clusters_get_clubsandwichs_degrees_of_freedom(tmp_path):
    regcli.fit(SITES, formula="y ~ arm", cluster="site").save(tmp_path / "m.json")
    model = regcli.load(tmp_path / "m.json")
    expected = CLUB_SANDWICH["arms"]
    assert model["standard_errors"] == "jackknife"
    assert_allclose(column(model, "std_error"), expected["std_error"])
    assert_allclose(column(model, "df"), expected["df"])
    assert_allclose(column(model, "p_value"), 2 * stats.t.sf(abs(column(model, "statistic")), expected["df"]))
    for test in (model.anova()["tests"][0], model.test("arm[b] = arm[c] = arm[d] = 0")):
        assert (test["statistic"], test["df_residual"]) == pytest.approx(
            (expected["arm_f"], expected["arm_df"])
        )
    assert model.metrics["f_p_value"] == pytest.approx(stats.f.sf(expected["arm_f"], 3, expected["arm_df"]))


def test_a_slope_gets_a_little_fewer_than_clubsandwichs():
    model = regcli.fit(SITES, formula="y ~ arm + x", cluster="site")
    expected = CLUB_SANDWICH["slope"]
    assert_allclose(column(model, "std_error"), expected["std_error"])
    ratios = column(model, "df") / expected["df"]
    assert ((ratios > 0.85) & (ratios <= 1)).all()


def test_every_question_uses_a_terms_own_degrees_of_freedom():
    model = regcli.fit(SITES, formula="y ~ arm + x", cluster="site")
    intercept, _, arm_c, *_ = model["coefficients"]
    (effect,) = (row for row in model.explain(SITES)["effects"] if row["level"] == "c")
    assert effect["p_value"] == pytest.approx(arm_c["p_value"])
    assert model.test("arm[c]")["p_value"] == pytest.approx(arm_c["p_value"])
    at_the_intercept = model.predict(at={"arm": "a", "x": 0}, interval="confidence")
    assert at_the_intercept.lower[0] == pytest.approx(intercept["conf_low"])


def test_clusters_that_all_inform_every_term_get_the_usual_errors():
    table = make_table(1200).assign(site=np.arange(1200) % 60)
    unasked, usual = (regcli.fit(table, "y", features="a,b", cluster="site", se=se) for se in (None, "hc1"))
    assert unasked["standard_errors"] == "cluster"
    pd.testing.assert_frame_equal(unasked.coefficients, usual.coefficients)


def test_sparse_rows_and_many_small_clusters_get_the_jackknife_of_a_rare_level():
    random = np.random.default_rng(0)
    site = np.arange(800).repeat(3)
    table = pd.DataFrame(
        {"site": site, "g": [f"g{n // 4 % 200:03}" for n in site], "y": random.normal(size=2400)}
    )
    model = regcli.fit(table, formula="y ~ g", cluster="site")
    means = table.groupby("site").y.mean().to_numpy().reshape(200, 4)
    variances = 799 / 800 * means.var(axis=1, ddof=1) / 3
    assert_allclose(column(model, "std_error")[1:], np.sqrt(variances[0] + variances[1:]))
    assert_allclose(column(model, "df")[1:], 6)


def test_one_treated_unit_in_a_panel_has_no_test_and_spares_the_other_terms():
    table = make_table(400).assign(unit=np.arange(400) // 8, period=np.arange(400) % 8)
    table["treated"] = ((table.unit == 0) & (table.period > 3)).astype(int)
    model = regcli.fit(table, formula="y ~ treated + a | unit + period")
    treated, slope = model["coefficients"]
    assert treated["p_value"] is None and "'treated'" in model.notices[-1].message
    assert slope["df"] > 20 and slope["p_value"] < 1e-6


@pytest.mark.parametrize("method", ["logistic", "poisson", "ols"])
def test_events_in_one_cluster_give_no_tests(method):
    table = make_table(400).assign(site=np.arange(400) // 10)
    table["y"] = ((table.site == 0) & (table.index % 2 == 0)).astype(int)
    model = regcli.fit(table, "y", features="a", cluster="site", method=method)
    assert model.coefficients.p_value.isna().all() and "no-errors" in codes(model)


@pytest.mark.parametrize(("levels", "expected"), [(19, "classical"), (20, "jackknife"), (100, "cluster")])
def test_a_panel_is_clustered_by_its_first_effect(levels, expected):
    table = make_table(1000).assign(unit=np.arange(1000) % levels)
    model = regcli.fit(table, formula="y ~ a | unit + site")
    asked = {"cluster": "unit"} if levels >= 20 else {"se": "classical"}
    assert model["standard_errors"] == expected
    assert model["coefficients"] == regcli.fit(table, formula="y ~ a | unit + site", **asked)["coefficients"]


def test_a_level_of_one_row_falls_back_on_the_dispersion(table):
    table.loc[0, ["g", "count"]] = "z", 7
    model = regcli.fit(table, formula="count ~ 0 + g", method="poisson")
    hc3 = regcli.fit(table, formula="count ~ 0 + g", method="poisson", se="hc3")
    assert_allclose(column(model, "std_error")[:3], column(hc3, "std_error")[:3])
    assert column(model, "std_error")[3] == pytest.approx(np.sqrt(model.metrics["dispersion"] / 7))


@pytest.mark.parametrize("options", [{"weights": "w"}, {"cluster": "site"}], ids=str)
def test_a_level_without_events_is_not_certain_for_lack_of_residuals(table, options):
    table.loc[table.g == "r", "event"] = "no"
    robust = regcli.fit(table, formula="event ~ g", **options)
    assert robust.params["penalty"] == "firth"
    assert column(robust, "std_error")[2] > 1.3  # half an event, whose log has an error of √2


def test_sampling_weights_get_hc3_and_say_so(table):
    model = regcli.fit(table.assign(w=1000 * table.w), "event", features="a", weights="w")
    x = sm.add_constant(table.a.to_numpy())
    peer = sm.GLM(table.event == "yes", x, sm.families.Binomial(), var_weights=table.w).fit(tol=1e-13)
    bread = peer.cov_params().to_numpy()
    leverages = table.w * peer.mu * (1 - peer.mu) * np.einsum("ij,jk,ik->i", x, bread, x)
    scores = x * (table.w * peer.resid_response / (1 - leverages)).to_numpy()[:, None]
    assert_allclose(column(model, "std_error"), np.linalg.norm(scores @ bread, axis=0), 1e-6)
    assert codes(model) == ["weighted"]


def test_counts_that_vary_less_than_poissons_keep_classical_errors(table):
    model = regcli.fit(table.assign(n=3 + table.site % 2), "n", features="a", method="poisson")
    assert model["standard_errors"] == "classical"


def test_robust_errors_of_a_smooth_are_near_the_classical_ones_when_those_hold():
    table = make_table(3000)
    table["y"] = np.sin(2 * table.a) + np.random.default_rng(1).choice([-1, 1], 3000)
    at = {"a": [-1, 0, 1]}
    classical, robust = (
        regcli.fit(table, formula="y ~ s(a)", se=se).predict(at=at, interval="confidence")
        for se in ("classical", "hc3")
    )
    assert_allclose(robust.upper - robust.lower, classical.upper - classical.lower, 0.02)


def test_smoothing_allows_for_overdispersed_trials():
    random = np.random.default_rng(0)
    x = random.uniform(size=200)
    successes = random.binomial(500, random.beta(5, 5, 200))
    model = regcli.fit(pd.DataFrame({"x": x, "k": successes}), formula="cbind(k, 500 - k) ~ s(x)")
    assert model["smooths"][0]["edf"] < 3


def test_smoothing_allows_for_overdispersed_counts():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"x": random.uniform(size=200), "y": random.poisson(random.gamma(3, 100, 200))})
    assert regcli.fit(table, formula="y ~ s(x)", method="poisson")["smooths"][0]["edf"] < 3


@pytest.mark.parametrize("options", [{"target": "y"}, {"target": "event"}], ids=str)
def test_quasi_is_refused_where_there_is_nothing_to_scale(table, options):
    with pytest.raises(regcli.UsageError, match="--se quasi applies"):
        regcli.fit(table, features="a", se="quasi", **options)


def test_a_winner_that_was_chosen_from_several_has_no_tests(table):
    for result in (
        regcli.cv(table, "y", features="a", method="ols,mean"),
        regcli.poly_sweep(table, "y", features="a", max_degree=3),
    ):
        assert result.model.coefficients.p_value.isna().all() and "selected" in codes(result.model)
        with pytest.raises(regcli.UsageError, match="chosen from several"):
            result.model.anova()
    assert regcli.cv(table, "y", features="a", method="ols").model.coefficients.p_value.notna().all()


def test_a_new_rows_interval_is_not_as_unsteady_as_its_mean():
    model = regcli.fit(SITES, formula="y ~ arm", cluster="site")
    error = CLUB_SANDWICH["arms"]["std_error"][0]
    variance = error**2 + model.metrics["sigma"] ** 2
    welch = min(variance**2 / (error**4 / CLUB_SANDWICH["arms"]["df"][0]), 35)
    ends = model.predict(at={"arm": "a"}, interval="prediction")
    assert ends.upper[0] - ends.prediction[0] == pytest.approx(stats.t.ppf(0.975, welch) * np.sqrt(variance))


def test_a_rare_levels_degrees_of_freedom_count_its_frequencies():
    table = make_table(2500).assign(often=2)  # a shorter table's repeats would be split into rows
    table.loc[:1, "g"] = "z"
    model = regcli.fit(table, formula="count ~ 0 + g", method="poisson", frequency="often")
    assert column(model, "df")[-1] == pytest.approx(4 - 1)


def test_a_search_by_likelihood_ignores_the_weights_scale(table):
    usual, scaled = (
        regcli.select(
            table.assign(w=scale * table.w), "event", features="a,b,c,g", weights="w", criterion="bic"
        )
        for scale in (1, 1000)
    )
    assert scaled["selected"] == usual["selected"]


def test_a_weighted_curve_that_is_a_line_has_the_lines_intervals(table):
    curve = regcli.fit(table, curve="y ~ level + slope*a", weights="w")
    line = regcli.fit(table, formula="y ~ a", weights="w")
    for interval in ("confidence", "prediction"):
        assert_allclose(curve.predict(table, interval=interval), line.predict(table, interval=interval), 1e-7)


def test_a_large_panels_jackknife_is_near_the_one_that_refits(monkeypatch):
    table = make_table(500).assign(unit=np.arange(500) % 25)

    def errors(**options):
        return column(regcli.fit(table, formula="y ~ a + b | unit + g", **options), "std_error")

    refitted = errors(cluster="unit", se="hc3")
    assert_allclose(errors(), refitted)
    monkeypatch.setattr("regcli.models.panel.scores._CHEAP_REFITTED_ROWS", 0)
    assert_allclose(errors(), refitted, 0.02)
