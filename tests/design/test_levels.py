"""The order of levels and classes."""

import pytest
from conftest import column
from numpy.testing import assert_allclose

import regcli


def test_a_reference_changes_the_contrasts_and_no_prediction(table):
    formula = "y ~ g + C(site)"
    model = regcli.fit(table, formula=formula, reference={"g": "Q", "site": 3.0})
    usual = regcli.fit(table, formula=formula)
    assert list(model.coefficients.term[1:6]) == ["g[p]", "g[r]", "site[0]", "site[1]", "site[2]"]
    assert column(model, "estimate")[1] == pytest.approx(-column(usual, "estimate")[1])
    assert_allclose(model.predict(table), usual.predict(table))


def test_a_lowest_band_is_the_reference(table):
    table["g"] = table.g.map({"p": "25-29", "q": "<25", "r": ">29"})
    assert list(regcli.fit(table, "y", features="g").coefficients.term[1:]) == ["g[25-29]", "g[>29]"]


def test_classes_set_the_event_and_the_order_of_the_columns(table):
    table["event"] = table.event.map({"yes": "yes, paid", "no": "no"})
    model = regcli.fit(table, "event", features="a", classes="yes, paid,no")
    usual = regcli.fit(table, "event", features="a")
    assert_allclose(column(model, "estimate"), -column(usual, "estimate"))
    assert list(model.predict(table)) == ["prediction", "p_yes, paid", "p_no"]


def test_a_group_that_lacks_the_reference_says_so(table):
    table = table[(table.g != "q") | (table.event == "yes")]
    (notice,) = regcli.fit(table, "y", features="g", by="event", reference="g=q").notices
    assert notice.message == "For 'no': 'g' is never 'q', so its reference is 'p'."


def test_a_group_that_lacks_a_class_keeps_the_order(table):
    table.loc[(table.g == "p") & (table.kind == "mid"), "kind"] = "lo"
    model = regcli.fit(table, "kind", features="a", by="g", classes="mid,lo,hi")
    predicted = model.predict(table)
    assert list(predicted)[1:] == ["p_mid", "p_lo", "p_hi"]
    assert not predicted.p_mid[table.g == "p"].any()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"reference": "g=z"}, "Its levels are: p, q, r"),
        ({"reference": "a=1"}, "--categorical a"),
        ({"reference": "w=1"}, "Its categories are: g"),
        ({"reference": "kind=lo"}, "--classes"),
        ({"reference": "q"}, "a column and a level"),
        ({"reference": ["g=q", "g=r"]}, "twice"),
        ({"classes": "lo,hi"}, "lacks 'mid'"),
        ({"classes": "lo,mid,high"}, "Did you mean 'hi'"),
        ({"classes": "lo,lo,mid,hi"}, "twice"),
    ],
)
def test_refusals(table, options, words):
    with pytest.raises(regcli.UsageError, match=words):
        regcli.fit(table, "kind", features="a,g", **options)
