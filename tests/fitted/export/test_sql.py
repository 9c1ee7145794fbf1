"""One query gives predict's answers in every database, however the table's columns are typed."""

import duckdb
import numpy as np
import pandas as pd
import pytest
from conftest import ENGINES, assert_exports_agree, make_table
from numpy.testing import assert_allclose

import regcli

EXTREMES = pd.DataFrame({"x": [0, -1, -2.5, 1, 3, 8, 1e-9, 900, -900, 1e6, -1e6, None]})
MOMENTS = pd.to_datetime(
    ["1950-01-01 00:00:00", "1999-12-31 12:05:09", "2000-02-29 00:30:00", "2024-09-13 23:59:59"]
)


def assert_every_engine_gives(expected, model, frame):
    for name, engine in ENGINES.items():
        answers = engine(model.export("sql"), frame).iloc[:, -1].astype(float)
        assert_allclose(answers, expected, rtol=1e-10, atol=1e-7, err_msg=name)


def as_precise_as(form):
    """Return the moments without the parts that a format leaves out."""
    for directive, unit in {"%S": "s", "%M": "min", "%d": "D", "%j": "D"}.items():
        if directive in form:
            return MOMENTS.floor(unit)
    return MOMENTS.to_period("M").start_time


@pytest.fixture
def doses():
    x = np.linspace(0.5, 8, 40)
    y = 2 + 5 / (1 + (x / 3) ** -2) + np.random.default_rng(0).normal(0, 0.05, 40)
    return pd.DataFrame({"x": x, "y": y})


@pytest.mark.parametrize(
    "options",
    [
        {"formula": "y ~ log(x) + sqrt(x) + I(1/x) + I(x^0.3) + log1p(x) + log2(x)"},
        {"formula": "y ~ exp(-1/x) + I(log(x) > 1) + sin(1/x)"},
        {"formula": "log(y) ~ x"},
        {"formula": "y ~ s(log(x))"},
        {"curve": "y ~ low + rise/(1 + (x/middle)^hill)", "start": "low=2,rise=5,middle=3,hill=-2"},
        {"curve": "y ~ top/(1 + exp(rate*(log(x) - middle)))", "start": "top=7,rate=-1,middle=1"},
        {"curve": "y ~ a*exp(-(x - 8)^2/w)*exp(b*x)", "start": "a=7,w=50,b=0.01"},
    ],
)
def test_a_value_outside_a_domain_stops_no_query(doses, options):
    assert_exports_agree(regcli.fit(doses, **options), EXTREMES)


@pytest.mark.parametrize(
    ("target", "method"),
    [("event", "logistic"), ("event", "probit"), ("kind", "softmax"), ("grade", "ordinal")],
)
def test_probabilities_far_from_the_training_rows(table, target, method):
    model = regcli.fit(table.assign(x=table.a), target, features="x", method=method)
    assert_exports_agree(model, EXTREMES)


def test_whole_numbers_are_not_divided_or_multiplied_as_such(table):
    model = regcli.fit(table.assign(n=table.site + 1), formula="y ~ I(count / n) + count:n + I(1/2 * n)")
    assert_exports_agree(
        model, pd.DataFrame({"count": [1, 7, 2**31 - 1], "n": [2, 0, 2**31 - 1]}, dtype="int32")
    )


def test_curves_by_group_take_no_more_columns_than_one(doses):
    groups = pd.concat(doses.assign(g=f"g{n}", y=doses.y * n) for n in range(1, 5))
    model = regcli.fit(groups, "y", features="x", curve="dose-response", by="g")
    new = pd.DataFrame({"x": [0, 2, 3, 1], "g": ["g1", "g4", "unseen", None]})
    assert_exports_agree(model, new)
    assert model.export("sql").count(" AS regcli_") < 10


def test_more_terms_than_an_expression_may_be_deep():
    levels = np.repeat([f"level {n}" for n in range(1050)], 2)
    frame = pd.DataFrame({"g": levels, "y": np.random.default_rng(0).normal(size=len(levels))})
    model = regcli.fit(frame, formula="y ~ g", method="ridge", lambda_=1)
    assert_exports_agree(model, frame[::700])


@pytest.mark.parametrize(
    "form",
    [
        "%Y/%m/%d",
        "%Y%m%dT%H%M%S",
        "%d.%m.%y %H:%M",
        "%m/%d/%Y, %I:%M:%S %p",
        "%A, %B %d, %Y",
        "%d%b%Y",
        "%m/%Y",
        "%Y年%m月%d日",
        "%Y%j",
    ],
)
def test_dates_as_the_training_file_spelt_them(form):
    frame = pd.DataFrame({"day": MOMENTS.strftime(form)})
    moments = as_precise_as(form)
    days = (moments - pd.Timestamp(0)) / pd.Timedelta(days=1)
    model = regcli.fit(frame.assign(y=days), date_format=form if form.startswith("%Y%") else None)
    assert_exports_agree(model, frame)
    assert_every_engine_gives(days, model, pd.DataFrame({"day": moments}))


def test_text_that_is_no_date_or_no_number_gives_null():
    dated = regcli.fit(pd.DataFrame({"x": MOMENTS, "y": [1, 2, 4, 3]}))
    counted = regcli.fit(pd.DataFrame({"x": [1, 2, 3, 4], "y": [1, 2, 4, 3]}))
    cells = pd.DataFrame(
        {"x": ["", "NA", "-", ".", "E5", "10-20", "1.2.3", "2023-02-29", "2024-13-01", None]}
    )
    for model in (dated, counted):
        assert_every_engine_gives(np.full(len(cells), np.nan), model, cells)


def test_a_format_that_sql_cannot_read_is_refused():
    frame = pd.DataFrame({"week": ["2024-W05-1", "2024-W09-1", "2024-W20-3"], "y": [1, 2, 4]})
    with pytest.raises(regcli.UsageError, match="cannot read the %W"):
        regcli.fit(frame, date_format="%Y-W%W-%w").export("sql")


@pytest.mark.parametrize(
    "cells", [["$1,200.50", "$3.125", "-$7", "$1,234"], ["1.200,50", "3,125", "-7", "1.234"]]
)
def test_numbers_as_the_training_file_wrote_them(cells):
    values = [1200.5, 3.125, -7, 1234]
    model = regcli.fit(pd.DataFrame({"x": cells, "y": values}))
    assert_exports_agree(model, pd.DataFrame({"x": cells}))
    assert_every_engine_gives(values, model, pd.DataFrame({"x": values}))


def test_a_table_as_duckdb_loads_it(table, tmp_path):
    """It makes booleans of yes and no, and dates of their text."""
    table["day"] = pd.date_range("2024-01-01", periods=len(table)).strftime("%d/%m/%Y")
    path = tmp_path / "rows.csv"
    table.to_csv(path, index=False)
    model = regcli.fit(path, "y", features="a,event,day,site")
    with duckdb.connect() as database:
        database.read_csv(str(path)).create("data")
        answers = database.sql(model.export("sql")).df()
    assert_allclose(answers.prediction, model.predict(path).prediction, rtol=1e-10)


def test_the_answers_have_names_of_their_own():
    frame = make_table().rename(columns={"a": "Prediction", "b": "p_no", "c": "regcli_1"})
    frame = frame[["Prediction", "p_no", "regcli_1", "event"]]
    model = regcli.fit(frame, "event")
    for engine in ENGINES.values():
        answers = engine(model.export("sql"), frame)
        assert list(answers.columns[-3:]) == ["prediction_1", "p_no_1", "p_yes"]
        assert_allclose(answers.p_yes.astype(float), model.predict(frame).p_yes)


def test_a_plain_model_adds_one_column(table):
    model = regcli.fit(table, "y", features="a,b,g", missing="impute")
    assert list(ENGINES["SQLite"](model.export("sql"), table).columns) == [*table.columns, "prediction"]
