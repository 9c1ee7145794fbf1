"""Splines against R's, smooths against mgcv and in simulations, and the additive model."""

import json

import numpy as np
import pandas as pd
import pytest
from conftest import ROOT, assert_exports_agree, codes
from numpy.testing import assert_allclose

import regcli
from regcli.reports.render import charts

FIGURES = json.loads((ROOT / "tests/reference/curves.json").read_text())
TABLE, NEW = pd.read_csv(ROOT / "tests/reference/table.csv"), pd.DataFrame(FIGURES["new"])
TABLE["wave"] = TABLE.y + 2 * np.sin(2 * TABLE.a)


@pytest.mark.parametrize("case", FIGURES["splines"], ids=lambda case: case["formula"])
def test_splines_against_r(case):
    model = regcli.fit(TABLE, formula=case["formula"])
    assert_allclose([model.metrics["sigma"], model.metrics["aic"]], [case["sigma"], case["aic"]])
    assert_allclose(model.predict(NEW[1:4], interval="prediction"), case["bounds"])


@pytest.mark.parametrize("case", FIGURES["smooths"], ids=lambda case: case["method"])
def test_smooths_against_mgcv(case):
    """Its penalty is stiffer than mgcv's where rows are sparse, so there they differ by a standard error."""
    model = regcli.fit(TABLE, formula=f"{case['target']} ~ s(a) + g", method=case["method"])
    assert model["smooths"][0]["edf"] == pytest.approx(case["edf"], abs=0.6)
    found = model.predict(NEW[1:4]).iloc[:, -1]
    assert (np.abs(found - case["prediction"]) < [0.6, 0.6, 1.2] * np.array(case["prediction_error"])).all()
    if case["method"] == "ols":
        band = model.predict(NEW[1:4], interval="confidence")
        assert_allclose((band.upper - band.lower) / 2 / 1.98, case["prediction_error"], 0.2)


@pytest.mark.parametrize("term", ["ns(a, 4)", "bs(a, 5)", "s(a)"])
def test_beyond_the_data_a_spline_is_its_tangent(term):
    model, edge = regcli.fit(TABLE, formula=f"wave ~ {term}"), TABLE.a.max()
    x = edge + np.array([-1e-6, 0, 3, 50])
    slopes = np.diff(model.predict(pd.DataFrame({"a": x})).prediction) / np.diff(x)
    assert_allclose(slopes, slopes[0], 1e-4)


@pytest.mark.parametrize("term", ["ns(a, 4)", "s(a)"])
def test_each_fold_learns_its_own_knots(term):
    table, formula = TABLE.assign(fold=(TABLE.a.rank() // 8 % 3).astype(int)), f"wave ~ {term}"
    errors = [
        part.wave - regcli.fit(table.drop(part.index), formula=formula).predict(part).prediction.to_numpy()
        for _, part in table.groupby("fold")
    ]
    found = regcli.cv(table, formula=formula, method="ols", fold_column="fold")
    assert found["best"]["mse"] == pytest.approx(np.mean(np.square(np.concatenate(errors))))


def test_bands_cover_and_a_useless_smooth_is_seldom_significant():
    random, covered, p_values = np.random.default_rng(0), [], []
    for _ in range(120):
        table = pd.DataFrame(random.uniform(-2, 2, (150, 2)), columns=["x", "idle"])
        truth = np.sin(2 * table.x)
        model = regcli.fit(table.assign(y=truth + random.normal(0, 0.5, 150)), formula="y ~ s(x) + s(idle)")
        band = model.predict(table, interval="confidence")
        covered.append(truth.between(band.lower, band.upper).mean())
        p_values.append([smooth["p_value"] for smooth in model["smooths"]])
    real, idle = np.mean(np.array(p_values) < 0.05, axis=0)
    assert 0.93 < np.mean(covered) < 0.985 and real == 1 and 0.01 < idle < 0.1


def test_a_smooths_plot_has_its_shape_and_its_band():
    model = regcli.fit(TABLE, formula="wave ~ s(a) + b")
    (panel,) = [plot for plot in model.report.plots() if plot.is_panel]
    (curve,) = panel.series
    predicted = model.predict(pd.DataFrame({"a": curve.x, "b": 500})).prediction
    assert_allclose(np.diff(curve.y), np.diff(predicted), atol=1e-9)
    assert np.less(curve.band[0], curve.y).all() and np.less(curve.y, curve.band[1]).all()
    assert charts.Charts(80, False, True).draw_panels([panel]).count(".") > 10


def interacting(rows, seed):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.normal(size=(rows, 4)), columns=["u", "v", "w", "idle"])
    signal = np.sin(2 * table.w) + 1.5 * table.u * table.v
    return table.assign(y=signal + random.normal(0, 0.3, rows), won=signal + random.logistic(size=rows) > 0)


@pytest.mark.parametrize("target", ["y", "won"])
def test_gam_finds_the_interaction_and_drops_the_idle_column(target):
    model = regcli.fit(interacting(1500, 0), target, features="u,v,w,idle", method="gam")
    freedoms = {smooth["term"]: smooth["edf"] for smooth in model["smooths"]}
    assert freedoms.keys() & {"s(u, v)", "s(v, u)"} and freedoms["s(idle)"] < 1.5 < freedoms["s(w)"]
    assert model.coefficients.p_value.isna().all()
    assert_exports_agree(model, interacting(5, 1))
    if target == "y":
        assert model.score(interacting(1000, 1))["metrics"]["rmse"] < 0.36


def test_the_leaderboard_tries_a_log_for_a_target_that_multiplies():
    table = interacting(300, 0)
    table = table[["u", "v"]].assign(price=np.exp(5 + table.u + 0.5 * table.v + 0.1 * table.idle))
    found = regcli.cv(table)
    assert found["best"]["log_target"] and "--log-target" in found["best"]["command"]
    assert not regcli.cv(table.assign(price=np.log(table.price))).table.log_target.any()


def test_with_a_time_split_the_winner_can_forecast():
    days, random = pd.date_range("2020-01-01", periods=400), np.random.default_rng(0)
    table = pd.DataFrame({"day": days.strftime("%Y-%m-%d"), "heat": random.normal(size=400)})
    table["sales"] = 0.05 * np.arange(400) + table.heat**2 + random.normal(size=400)
    model = regcli.cv(table).model
    later = model.predict(pd.DataFrame({"day": ["2022-01-01"], "heat": [0]})).prediction[0]
    assert later == pytest.approx(0.05 * 731, rel=0.1)


def test_runners_up_within_noise_are_marked():
    table = interacting(300, 0).drop(columns=["won", "y"])
    found = regcli.cv(table.assign(y=table.u + table.pop("idle")), method="mean,ols,ridge,huber")
    close = found.table.set_index("method").close
    assert not close["mean"] and close.drop(["mean", found["best"]["method"]]).all()


def test_a_few_rows_that_decide_the_ranking_are_named():
    table = interacting(400, 0)
    table = table[["u"]].assign(y=np.sin(2 * table.u) + 0.2 * table.idle)
    table.loc[17] = [40, 0]
    assert "fragile" in codes(regcli.cv(table, method="gam,mean"))
