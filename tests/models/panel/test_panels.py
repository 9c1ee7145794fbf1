"""Absorbed effects and instruments: against fixest, and the same model with its levels written out."""

import json

import numpy as np
import pandas as pd
import pytest
from conftest import ROOT, TARGET_OF, codes, column, make_table
from numpy.testing import assert_allclose
from scipy import stats

import regcli
from regcli.core.options.registry import METHODS

PATH = ROOT / "tests/reference/panel.csv"
FITS = json.loads(PATH.with_name("panels.json").read_text())
PANEL = pd.read_csv(PATH)
SEVERAL = PANEL[PANEL.groupby("worker").y.transform("size") > 1].reset_index(drop=True)


@pytest.mark.parametrize("case", FITS, ids=lambda case: " ".join(map(str, case["options"].values())))
def test_against_fixest(case):
    model = regcli.fit(PANEL, **case["options"])
    assert (model["n"], model["n_dropped"]) == (case["n"], len(PANEL) - case["n"])
    assert [effect["levels"] for effect in model.to_dict().get("absorbed", [])] == case.get("levels", [])
    for name in case.keys() & {"estimate", "std_error", "p_value"}:
        assert_allclose(column(model, name), case[name], 1e-5, 1e-12, err_msg=name)
    expected = {name: value for name, value in case["metrics"].items() if value is not None}
    assert {name: model.metrics[name] for name in expected} == pytest.approx(expected)
    assert_allclose(model.predict(PANEL[:8]).prediction, np.array(case["prediction"], dtype=float), 1e-5)
    if len(case.get("first_stage", ())) == 1:  # fixest judges several endogenous terms one by one
        assert_allclose([stage["f_statistic"] for stage in model["first_stage"]], case["first_stage"], 1e-6)
    if "sargan" in case and case["options"]["se"] == "classical":
        expected = {"statistic": case["sargan"], "p_value": stats.chi2.sf(case["sargan"], 1)}
        assert model["overidentification"] == pytest.approx(expected)


ERRORS = [{"se": "classical"}, {"se": "hc3"}, {"cluster": "year"}]
ERRORS += [
    {"weights": "w", "se": "hc3"},
    {"frequency": "often", "se": "hc1"},
    {"frequency": "often", "se": "classical"},
]


@pytest.mark.parametrize("options", ERRORS, ids=str)
@pytest.mark.parametrize(("target", "method"), [("y", "ols"), ("count", "poisson")])
def test_absorbing_is_the_same_as_writing_the_levels_out(target, method, options, small_blocks, tmp_path):
    path = tmp_path / "d.csv"
    PANEL.assign(often=1 + PANEL.batch % 3).to_csv(path, index=False)
    start = f"{target} ~ x + d + offset(w/9)"
    options = options | {"method": method}
    written = regcli.fit(path, formula=f"{start} + C(region) + firm + C(shop)", **options)
    small_blocks(block=4000, sample=4000)
    absorbed = regcli.fit(path, formula=f"{start} | region + firm + shop", **options)
    figures = ["estimate", "std_error", *([] if "cluster" in options else ["p_value", "conf_low"])]
    assert_allclose(absorbed.coefficients[figures], written.coefficients[figures][1:3], 1e-5)
    shared = [
        name for name, value in written.metrics.items() if value is not None and not name.startswith("f_")
    ]
    assert_allclose(
        [absorbed.metrics[name] for name in shared], [written.metrics[name] for name in shared], 1e-6
    )
    assert_allclose(absorbed.predict(PANEL), written.predict(PANEL), 1e-6)


@pytest.mark.parametrize("formula", ["y ~ x | d ~ z1 + z2", "y ~ 0 + x | d ~ z1", "y ~ x | region | d ~ z1"])
def test_the_jackknife_of_two_stages_refits_both(formula):
    model = regcli.fit(PANEL, formula=formula, cluster="firm")
    left_out = [
        column(regcli.fit(PANEL[PANEL.firm != firm], formula=formula), "estimate") for firm in set(PANEL.firm)
    ]
    moves = np.array(left_out) - column(model, "estimate")
    assert_allclose(column(model, "std_error"), np.sqrt(8 / 9 * np.square(moves).sum(axis=0)))


def test_a_long_chain_of_firms_converges():
    """Each firm shares one worker with the next, so every difference between two rows is fitted exactly."""
    random = np.random.default_rng(0)
    firms = 3500
    worker = np.arange(firms).repeat(4)
    firm = worker + np.tile([0, 0, 1, 1], firms)
    table = pd.DataFrame({"worker": worker, "firm": firm, "x": random.normal(size=len(firm)) + firm / 10})
    table["y"] = 2 * table.x + random.normal(size=firms + 1).cumsum()[firm] + random.normal(size=len(firm))
    x, y = (table[name][::2].to_numpy() - table[name][1::2].to_numpy() for name in "xy")
    model = regcli.fit(table, formula="y ~ x | worker + firm")
    assert column(model, "estimate")[0] == pytest.approx(x @ y / (x @ x), 1e-10)
    assert model.metrics["df_residual"] == 2 * firms - 1


def test_what_the_effects_absorb_is_named_and_has_no_coefficient():
    model = regcli.fit(SEVERAL, formula="y ~ x * region + I(2*x) | worker + firm")
    plain = regcli.fit(SEVERAL, formula="y ~ x + x:region | worker + firm")
    assert "'region', which the effects absorb; 'I(2*x)', as constant" in model.notices[0].message
    pd.testing.assert_frame_equal(model.coefficients, plain.coefficients)
    assert_allclose(model.predict(SEVERAL), plain.predict(SEVERAL))


def test_an_event_study_leaves_out_its_reference():
    table = PANEL.assign(treated=PANEL.region % 2)
    bare, full = (
        regcli.fit(table, formula=f"y ~ treated{mark}C(year) | region + year", reference="year=2002")
        for mark in ":*"
    )
    pd.testing.assert_frame_equal(bare.coefficients[1:].reset_index(drop=True), full.coefficients)


def test_rows_that_say_nothing_are_counted():
    table = PANEL.assign(flag=(PANEL["count"] == 0) & (PANEL.batch < 4))
    model = regcli.fit(table, formula="count ~ x + flag | worker", method="poisson")
    assert {"singletons", "all-zero", "separated", "dependent"} <= set(codes(model))
    plain = regcli.fit(table[~table.flag], formula="count ~ x | worker", method="poisson")
    pd.testing.assert_frame_equal(model.coefficients, plain.coefficients)


def test_a_saved_model_predicts_only_what_training_determines(tmp_path):
    regcli.fit(PANEL, formula="y ~ x | worker + shop + firm:year").save(tmp_path / "m.json")
    model = regcli.load(tmp_path / "m.json")
    new = pd.concat([SEVERAL[:1]] * 5, ignore_index=True)
    new.loc[1, "worker"] = 999
    new.loc[2, "firm"] = "new"
    new.loc[3, "year"] = None
    new.loc[4, "shop"] = (new.shop[0] + 10) % 30
    assert list(model.predict(new).prediction.notna()) == [True, False, False, False, False]
    assert model.score(PANEL)["metrics"]["rmse"] == pytest.approx(model.metrics["rmse"])
    filling = regcli.fit(PANEL, formula="y ~ x | worker", missing="impute")
    assert filling.predict(new).prediction.notna().all()


def test_codes_keep_their_spelling_and_their_digits():
    expected = regcli.fit(PANEL, formula="y ~ x | worker").coefficients
    for spelt in (PANEL.worker + 10**17, PANEL.worker.map(lambda n: f"{'0' * (n % 5)}{1 + n // 5}")):
        model = regcli.fit(PANEL.assign(worker=spelt), formula="y ~ x | worker")
        pd.testing.assert_frame_equal(model.coefficients, expected)


@pytest.mark.parametrize(("target", "method"), [("y", "ols"), ("count", "poisson")])
def test_questions_get_the_answers_of_the_written_out_model(target, method):
    answers = []
    for levels in ("| region + firm", "+ C(region) + firm"):
        small, big = (
            regcli.fit(PANEL, formula=f"{target} ~ {terms} {levels}", method=method, se="classical")
            for terms in ("I(x + d)", "x + d + z1")
        )
        slope = next(row for row in big.explain(PANEL)["effects"] if row["column"] == "d")
        tests = small.anova(big)["tests"][0], big.anova()["tests"][1], big.test("x = 2*d")
        answers.append([slope["estimate"], slope["std_error"], *(test["p_value"] for test in tests)])
    assert_allclose(*answers, 1e-5)


def test_explain_leaves_out_the_absorbed_columns():
    explanation = regcli.fit(PANEL, formula="y ~ x + x:firm | firm + year").explain(PANEL)
    assert {row["column"] for row in (*explanation["effects"], *explanation["importance"])} == {"x"}


def test_weak_instruments_and_many_levels_are_pointed_out():
    assert codes(regcli.fit(PANEL, formula="y ~ x | d ~ z3")) == ["weak-instruments"]
    assert not codes(regcli.fit(PANEL, formula="y ~ x | d ~ z1"))
    plain = regcli.fit(PANEL.assign(shop=PANEL.index % 120), formula="y ~ x + C(shop)")
    assert "'y ~ ... | shop'" in plain.notices[0].message


@pytest.mark.parametrize(
    ("command", "formula", "options", "words"),
    [
        ("fit", "y ~ x | d + d2 ~ z1", {}, "Too few instruments"),
        ("fit", "y ~ x | worker | d ~ region", {}, "Too few instruments"),
        ("fit", "y ~ x + d | d ~ z1", {}, "'d' is endogenous"),
        ("fit", "y ~ x + x:d | d ~ z1", {}, "'d' is endogenous"),
        ("fit", "y ~ x | d ~ z1 + I(d*z2)", {}, "'d' is endogenous"),
        ("fit", "y ~ i(year, ref=2002) | firm", {}, "--reference"),
        ("fit", "y ~ x | worker | firm", {}, "Write 'y ~ x"),
        ("fit", "y ~ x | log(w)", {}, "is a column"),
        ("fit", "y ~ x | w + y", {}, "nothing is left"),
        ("fit", "y ~ x | firm", {"method": "ridge"}, "Use --method ols, poisson"),
        ("fit", "count ~ x | d ~ z1", {"method": "poisson"}, "no instruments"),
        ("fit", "y ~ x | firm", {"cluster": "firm,year,shop"}, "or two"),
        ("cv", "y ~ x | firm", {}, "cv does not take absorbed effects"),
        ("select", "y ~ x | d ~ z1", {}, "select does not take instruments"),
    ],
)
def test_what_cannot_be_done_is_said(command, formula, options, words):
    with pytest.raises(regcli.RegcliError, match=words):
        getattr(regcli, command)(PANEL, formula=formula, **options)


@pytest.mark.parametrize(
    "method", [m for m in METHODS.values() if {"cluster", "reference"} <= m.options], ids=lambda m: m.name
)
def test_two_ways_are_each_way_less_their_overlap(method):
    table = make_table(900).assign(row=lambda t: t.index % 31, block=lambda t: t.index // 29 % 31)
    table["cell"] = table.row * 100 + table.block

    def variance(cluster):
        model = regcli.fit(
            table, TARGET_OF[method.target], features="a", method=method.name, cluster=cluster, se="hc1"
        )
        return column(model, "std_error") ** 2 * (1 - 1 / model["clusters"])

    assert_allclose(variance("row,block"), variance("row") + variance("block") - variance("cell"), 1e-6)


def test_groups_may_lose_a_category_to_the_effects():
    table = SEVERAL.assign(side=SEVERAL.worker % 2, zone=[f"z{region}" for region in SEVERAL.region])
    grouped = regcli.fit(table, formula="y ~ x + zone | worker", by="side")
    alone = regcli.fit(table, formula="y ~ x | worker", where="side == 0")
    assert grouped["groups"][0]["coefficients"][0] == pytest.approx(alone["coefficients"][0])
