"""Exports are run, and compared with predict."""

import sqlite3

import numpy as np
import pandas as pd
import pytest
from conftest import assert_exports_agree, make_table
from numpy.testing import assert_allclose

import regcli

NAMES = {"a": 'say "a"; --', "b": "it's {b}\\", "g": "größe %s"}


CASES = [
    ("y", {"degree": 2}),
    ("y", {"method": "lasso", "lambda_": 0.1, "missing": "impute"}),
    ("size", {"log_target": True, "categorical": "site"}),
    ("count", {"method": "poisson"}),
    ("event", {}),
    ("kind", {"penalty": "ridge", "lambda_": 1}),
    ("y", {"by": "event"}),
    (None, {"formula": f"y ~ log(`{NAMES['b']}`) * `{NAMES['g']}` + I(site / w) + day"}),
]


def awkward(rows, seed):
    frame = make_table(rows, seed)
    frame["g"] = frame.g.map({"p": "o'neil", "q": "'); DROP TABLE data; --", "r": 'r"\\'})
    frame["day"] = (
        pd.Timestamp("2024-01-01") + pd.to_timedelta(frame["count"] * 3 + frame.index, "D")
    ).astype(str)
    frame["flag"] = frame.w > 2
    frame.loc[3, "a"] = frame.loc[4, "g"] = None
    return frame.rename(columns=NAMES)


@pytest.mark.parametrize(("target", "options"), CASES)
def test_sql_and_python_predict_the_same(target, options):
    features = [*NAMES.values(), "site", "day", "flag"] if target else None
    model = regcli.fit(awkward(200, 0), target, features=features, **options)
    new = awkward(30, 1)
    new.loc[5, NAMES["g"]] = "unseen"
    assert_exports_agree(model, new)


@pytest.mark.parametrize("missing", [None, "impute"])
@pytest.mark.parametrize(
    ("cells", "options"),
    [
        (["\uff21\uff11", "A1", "東京　本社", "a\u00a0b", "a b"], {}),
        (["é", "e\u0301", "\u00a0pad\t", "pad", "\u3000x\u200b"], {}),
        (["(missing)", "b", None, "c"], {}),
        (
            ["12345678901234567", "12345678901234568", "123456789012345678901", "0", "other"],
            {"categorical": True},
        ),
        ([12345678901234567, 12345678901234568, 7], {"categorical": True}),
        (["2024-01", "2024-02", "2025-11"], {}),
        (
            [
                "2024-01-01T10:00+0530",
                "2024-01-02 03:00:00-08",
                "2024-01-03T04:00:00.5+01:00",
                "2024-01-04T00:00Z",
            ],
            {},
        ),
    ],
)
def test_cells_and_names_as_they_are_typed(table, cells, options, missing):
    name = " two\nlines é"
    frame = pd.DataFrame({name: np.resize(np.array(cells, dtype=object), 150), "y": table.y})
    model = regcli.fit(frame, categorical="two lines é" if options else None, missing=missing)
    assert model.predict(frame.dropna()).notna().all(axis=None)
    assert_exports_agree(model, frame)


def test_exports_withhold_what_predict_withholds(table):
    empty = (table.g == "p") & (table.event == "no")
    assert_exports_agree(regcli.fit(table[~empty], formula="y ~ g * event + b + I(2 * b)"), table)
    model = regcli.fit(table, formula="y ~ log(b) + g", missing="impute")
    assert_exports_agree(model, pd.DataFrame({"b": [0, None, 400, 400], "g": ["p", "p", None, "new"]}))


def test_a_word_among_numbers_is_not_zero_in_sql(table):
    with sqlite3.connect(":memory:") as database:
        pd.DataFrame({"a": ["NA", " 1.5", "0"]}).to_sql("data", database)
        answers = pd.read_sql(regcli.fit(table, "y", features="a").export("sql"), database)
    assert list(answers.prediction.isna()) == [True, False, False]


@pytest.mark.parametrize("origin", [0, 300, 1.7e9])
def test_the_equation_has_enough_digits(origin):
    x = origin + np.arange(20.0)
    frame = pd.DataFrame({"x": x, "y": np.sin(x / 4)})
    model = regcli.fit(frame, degree=4)
    right = model.export("equation").partition("=")[2].replace("^", "**")
    assert_allclose(eval(right.strip(), {"x": x}), model.predict(frame).prediction, atol=1e-6)


@pytest.mark.parametrize("missing", [None, "impute"])
def test_functions_and_comparisons(table, missing):
    table.loc[10, "g"] = None
    table["day"] = (pd.Timestamp("2024-01-01") + pd.to_timedelta(table.index, "D")).astype(str)
    terms = (
        "sin(2*pi*w) + cos(a) + tan(c) + atan(b) + abs(a) + log2(w) + log10(b) + log1p(c / 1e9)"
        "+ log1p(count) "
        '+ I((a > 0) / (w >= 0.6)) + I(g != "q") + I(day < "2024-03-01") + I(site == 3)'
        '+ g + I(w * (g == "p")) + I(sqrt(count) > 1)'
    )
    model = regcli.fit(table, formula=f"y ~ {terms}", where="w >= 0.6", missing=missing)
    table.loc[0, "g"] = None
    table.loc[1, "site"] = None
    table.loc[2, "count"] = -1
    assert_exports_agree(model, table)


def test_a_probits_tails_keep_their_digits_in_sql(table):
    model = regcli.fit(table, "event", features="a", method="probit")
    new = pd.DataFrame({"a": np.arange(-40, 40.0)})
    with sqlite3.connect(":memory:") as database:
        new.to_sql("data", database)
        answers = pd.read_sql(model.export("sql"), database)
    assert_allclose(answers[["p_no", "p_yes"]], model.predict(new)[["p_no", "p_yes"]], 1e-10)
