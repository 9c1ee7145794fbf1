"""`anova` and `test`, against car, lmtest and statsmodels. reference/questions.R has the calls."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from conftest import ROOT, codes, make_table
from numpy.testing import assert_allclose
from statsmodels.miscmodels.ordinal_model import OrderedModel

import regcli

FIGURES = json.loads((ROOT / "tests/reference/questions.json").read_text())
TABLE = pd.read_csv(ROOT / "tests/reference/table.csv")


def fit(formula, table=TABLE, **options):
    return regcli.fit(table, formula=formula, **options)


def assert_matches(found, case, names):
    for name in names:
        assert_allclose(found[name], case[name], 1e-4 if name == "p_value" else 2e-6, err_msg=name)


@pytest.mark.parametrize("case", FIGURES["terms"], ids=lambda case: str(case["options"]))
def test_terms(case):
    anova = regcli.fit(TABLE, **case["options"]).anova().table
    assert_matches(anova, case, ["df", "statistic", "p_value", *(["sum_sq"] if case["sum_sq"] else [])])
    assert ("sum_sq" in anova) == bool(case["sum_sq"])


@pytest.mark.parametrize("case", FIGURES["nested"], ids=lambda case: str(case["models"][-1]))
def test_nested_models(case):
    first, *bigger = (regcli.fit(TABLE, **options) for options in case["models"])
    assert_matches(first.anova(*bigger).table, case, ["df", "statistic", "p_value"])


@pytest.mark.parametrize("case", FIGURES["hypotheses"], ids=lambda case: str(case["options"]))
def test_hypotheses(case):
    result = regcli.fit(TABLE, **case["options"]).test(case["text"])
    assert_matches(result, case, ["statistic", "p_value"])
    assert_matches(result.table, case, ["estimate", "std_error"])


def test_several_classes():
    y = TABLE.kind.map({"lo": 0, "mid": 1, "hi": 2})
    softmax = smf.mnlogit("y ~ g + a", TABLE.assign(y=y)).fit(disp=0)
    ordinal = OrderedModel.from_formula("y ~ g + a", TABLE.assign(y=y), distr="logit").fit(
        method="newton", disp=0
    )
    for method, peer, chosen in (("softmax", softmax, [1, 2, 5, 6]), ("ordinal", ordinal, [0, 1])):
        values = np.asarray(peer.params).T.ravel()[chosen]
        wald = values @ np.linalg.solve(np.asarray(peer.cov_params())[np.ix_(chosen, chosen)], values)
        row = fit("kind ~ g + a", method=method, classes="lo,mid,hi").anova()["tests"][0]
        assert (row["df"], row["statistic"]) == pytest.approx((len(chosen), wald), rel=1e-4)
    contrast = fit("kind ~ g + a", classes="lo,mid,hi").test("hi:a = mid:a")["contrasts"][0]
    assert contrast["estimate"] == pytest.approx(softmax.params[1].a - softmax.params[0].a)


@pytest.mark.parametrize("options", [{"cluster": "block"}, {"method": "huber"}, {"method": "quantile"}])
def test_a_restriction_is_the_same_however_it_is_written(options):
    big = fit("y ~ a + c + g", **options)
    for small, stated, more in (
        ("y ~ I(a + c) + g", "a = c", {"reference": "g=r"}),
        ("y ~ offset(2*a) + c", "a = 2, g[q] = 0, g[r] = 0", {}),
        ("y ~ 0 + a + c", "(Intercept) = g[q] = g[r] = 0", {}),
    ):
        (model_test,) = fit(small, **options, **more).anova(big)["tests"]
        expected = big.test(stated)
        assert (model_test["by"], model_test["df"]) == ("Wald", expected["df"])
        assert model_test["p_value"] == pytest.approx(expected["p_value"], rel=1e-6)


def test_a_polynomial_far_from_zero_keeps_its_digits():
    table = TABLE.assign(t=1.7e9 + 1e3 * TABLE.a)
    far_from_zero = fit("y ~ poly(t, 6) + g", table).anova().table
    expected = fit("y ~ poly(a, 6) + g").anova().table
    assert_allclose(far_from_zero.statistic, expected.statistic, rtol=1e-6)


def test_other_rows_are_told_even_with_the_same_counts_and_ranges():
    table = pd.DataFrame({"y": [0, 1, 0, 1] * 9, "x": [0, 0, 1, 1] * 9, "z": np.arange(36) % 5})
    small = fit("y ~ x", table.drop([0, 3]))
    big = fit("y ~ x + z", table.drop([1, 2]))
    with pytest.raises(regcli.DataError, match="different rows"):
        small.anova(big)
    assert small.anova(fit("y ~ x + z", table.drop([0, 3])[::-1]))["tests"][0]["df"] == 1


@pytest.mark.parametrize(
    ("small", "big", "words"),
    [
        ("y ~ a + b", "y ~ a + g", "not nested in model 2, which lacks 'b'"),
        ("y ~ a + g", "y ~ a", "smaller model first"),
        ("y ~ a", "y ~ a:b + b + c", "not nested"),
        ("y ~ a", "y ~ I(2*a)", "adds nothing"),
        ("y ~ a", "log(y) ~ a + b", "different targets"),
    ],
)
def test_models_that_are_not_nested(small, big, words):
    with pytest.raises(regcli.UsageError, match=words):
        fit(small).anova(fit(big))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("g = 0", "has the coefficients g"),
        ("aa = 0", "no term 'aa'"),
        ("a*b = 0", "linear"),
        ("a = 1, a = 2", "contradict"),
        ("1 = 1", "tests no term"),
        ("a = ", "Cannot read"),
        ("a/0", "tests no term"),
        ("__import__('os')", "no term"),
        ("`I(2*a)` = 0", "was dropped"),
    ],
)
def test_hypotheses_that_cannot_be_tested(text, words):
    with pytest.raises(regcli.UsageError, match=words):
        fit("y ~ a + b + g + I(2*a)").test(text)


def test_odd_names_and_repeated_equations():
    model = regcli.fit(TABLE.rename(columns={"a": "a-b", "b": "2020"}), "y", features=["a-b", "2020", "c"])
    result = model.test("a-b = `2020`, `2020` == c, a-b - c")
    peer = smf.ols("y ~ a + b + c", TABLE).fit().f_test("a = b, b = c")
    assert (result["df"], result["statistic"]) == pytest.approx((2, peer.fvalue))


@pytest.mark.parametrize(
    ("options", "words"),
    [({"method": "ridge"}, "no penalty"), ({"method": "knn"}, "explain"), ({"missing": "impute"}, "filled")],
)
def test_a_model_without_errors_says_why(options, words):
    with pytest.raises(regcli.UsageError, match=words):
        fit("y ~ a", TABLE.assign(a=TABLE.a.where(TABLE.index > 3)), **options).anova()


def test_terms_that_cannot_be_tested_are_empty():
    result = fit("y ~ a + I(2*a) + C(block)", cluster="site", se="hc1").anova()
    assert list(result.table.df) == [0, 0, TABLE.block.nunique() - 1] and result.table.statistic.isna().all()
    assert codes(result) == ["no-test", "no-test"]


def test_each_group_and_each_format(cli):
    statistics = fit("y ~ a + g", by="h").anova().table.set_index(["group", "term"]).statistic
    assert statistics["v", "g"] == pytest.approx(
        fit("y ~ a + g", TABLE[TABLE.h == "v"]).anova().table.statistic[1]
    )
    old = (ROOT / "tests/saved_models/v1/ols.json").read_bytes()
    rows = cli("anova", "-", "--json", stdin=old).json["tests"]
    slope = json.loads(old)["report"]["coefficients"][1]
    assert rows[0]["statistic"] == pytest.approx(slope["statistic"] ** 2)
    assert cli("test", "-", "a = 0", "--json", stdin=old).json["p_value"] == pytest.approx(slope["p_value"])


def test_a_true_hypothesis_is_rejected_as_often_as_the_level_says():
    tables = (make_table(40, seed).assign(idle=lambda t: np.resize(list("abcd"), 40)) for seed in range(80))
    p_values = [
        fit("size ~ a + idle", table, log_target=True).anova()["tests"][1]["p_value"] for table in tables
    ]
    assert 0.35 < np.mean(np.array(p_values) < 0.5) < 0.65


def test_an_empty_cell_and_a_sum_of_columns():
    table = TABLE[(TABLE.g != "r") | (TABLE.h == "u")].assign(twin=lambda t: 1.0 * (t.g == "q"))

    def sse(sides):
        return smf.ols(f"y ~ {sides}", table).fit().ssr

    anova = fit("y ~ g * h + a", table).anova().table
    assert_allclose(
        anova.sum_sq[[0, 3]], [sse("h + a") - sse("g + h + a"), sse("g + h + a") - sse("g * h + a")]
    )
    row = fit("y ~ g + twin", table).anova()["tests"][0]
    assert (row["df"], row["sum_sq"]) == pytest.approx((1, sse("twin") - sse("g")))


def test_other_spellings_and_orders():
    model = fit("y ~ a * g + I(a^2)")
    typed = model.test(["g[p] = g[q]:a", "I(a^2)"])
    printed = model.test("a:g[q] = 0, a^2")
    assert typed["statistic"] == pytest.approx(printed["statistic"])
    with pytest.raises(regcli.UsageError, match="orders of classes"):
        fit("kind ~ a", method="ordinal", classes="lo,mid,hi").anova(
            fit("kind ~ a + b", method="ordinal", classes="mid,lo,hi")
        )


def test_a_category_is_tested_with_its_smooths_in():
    model = fit("y ~ s(a):g + g")
    (row,) = (row for row in model.anova()["tests"] if row["term"] == "g")
    assert row["p_value"] == pytest.approx(model.test("g[q] = g[r] = 0")["p_value"])


def test_a_fit_that_needed_firths_correction_is_compared_by_walds_test():
    table = TABLE.assign(event=TABLE.event.where(TABLE.g != "r", "no"))
    small = fit("event ~ a", table)
    big = fit("event ~ a + g", table)
    (row,) = small.anova(big)["tests"]
    assert big.params["penalty"] == "firth" and row["by"] == "Wald"
    assert row["p_value"] == pytest.approx(big.test("g[q] = g[r] = 0")["p_value"])
