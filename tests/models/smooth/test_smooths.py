"""Splines against R's, and penalised smooths against mgcv and in simulations."""

import json

import numpy as np
import pandas as pd
import pytest
from conftest import ROOT
from numpy.testing import assert_allclose

import regcli
from regcli.reports.render import charts

FIGURES = json.loads((ROOT / "tests/reference/curves.json").read_text())
NEW_ROWS = pd.DataFrame(FIGURES["new"])
TABLE = pd.read_csv(ROOT / "tests/reference/table.csv")
TABLE["wave"] = TABLE.y + 2 * np.sin(2 * TABLE.a)


@pytest.mark.parametrize("case", FIGURES["splines"], ids=lambda case: case["formula"])
def test_splines_against_r(case):
    model = regcli.fit(TABLE, formula=case["formula"])
    assert_allclose([model.metrics["sigma"], model.metrics["aic"]], [case["sigma"], case["aic"]])
    assert_allclose(model.predict(NEW_ROWS[1:4], interval="prediction"), case["bounds"])


@pytest.mark.parametrize("case", FIGURES["smooths"], ids=lambda case: case["method"])
def test_smooths_against_mgcv(case):
    """Its penalty is stiffer than mgcv's where rows are sparse, so there they differ by a standard error."""
    model = regcli.fit(TABLE, formula=f"{case['target']} ~ s(a) + g", method=case["method"])
    assert model["smooths"][0]["edf"] == pytest.approx(case["edf"], abs=0.6)
    predicted = model.predict(NEW_ROWS[1:4]).iloc[:, -1]
    assert (
        np.abs(predicted - case["prediction"]) < [0.6, 0.6, 1.2] * np.array(case["prediction_error"])
    ).all()
    if case["method"] == "ols":
        band = model.predict(NEW_ROWS[1:4], interval="confidence")
        assert_allclose((band.upper - band.lower) / 2 / 1.98, case["prediction_error"], 0.2)


@pytest.mark.parametrize("term", ["ns(a, 4)", "bs(a, 5)", "s(a)"])
def test_beyond_the_data_a_spline_is_its_tangent(term):
    model = regcli.fit(TABLE, formula=f"wave ~ {term}")
    x = TABLE.a.max() + np.array([-1e-6, 0, 3, 50])
    slopes = np.diff(model.predict(pd.DataFrame({"a": x})).prediction) / np.diff(x)
    assert_allclose(slopes, slopes[0], 1e-4)


@pytest.mark.parametrize("term", ["ns(a, 4)", "s(a)"])
def test_each_fold_learns_its_own_knots(term):
    table = TABLE.assign(fold=(TABLE.a.rank() // 8 % 3).astype(int))
    formula = f"wave ~ {term}"
    errors = [
        part.wave - regcli.fit(table.drop(part.index), formula=formula).predict(part).prediction.to_numpy()
        for _, part in table.groupby("fold")
    ]
    validation = regcli.cv(table, formula=formula, method="ols", fold_column="fold")
    assert validation["best"]["mse"] == pytest.approx(np.mean(np.square(np.concatenate(errors))))


def test_bands_cover_and_a_useless_smooth_is_seldom_significant():
    random = np.random.default_rng(0)
    covered = []
    p_values = []
    for _ in range(120):
        table = pd.DataFrame(random.uniform(-2, 2, (150, 2)), columns=["x", "idle"])
        truth = np.sin(2 * table.x)
        model = regcli.fit(table.assign(y=truth + random.normal(0, 0.5, 150)), formula="y ~ s(x) + s(idle)")
        band = model.predict(table, interval="confidence")
        covered.append(truth.between(band.lower, band.upper).mean())
        p_values.append([smooth["p_value"] for smooth in model["smooths"]])
    power, false_alarms = np.mean(np.array(p_values) < 0.05, axis=0)
    assert 0.93 < np.mean(covered) < 0.985
    assert power == 1
    assert 0.01 < false_alarms < 0.1


def test_a_smooths_plot_has_its_shape_and_its_band():
    model = regcli.fit(TABLE, formula="wave ~ s(a) + b")
    (panel,) = [plot for plot in model.report.plots() if plot.is_panel]
    (curve,) = panel.series
    predicted = model.predict(pd.DataFrame({"a": curve.x, "b": 500})).prediction
    assert_allclose(np.diff(curve.y), np.diff(predicted), atol=1e-9)
    assert np.less(curve.band[0], curve.y).all() and np.less(curve.y, curve.band[1]).all()
    assert charts.Charts(80, False, True).draw_panels([panel]).count(".") > 10
