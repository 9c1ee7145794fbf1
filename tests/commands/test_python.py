"""The Python API among its neighbours: arrays, polars, Arrow, notebooks and scikit-learn."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import parametrize_with_checks

import regcli
from regcli.sklearn import Classifier, Regressor

FORMS = {
    "polars": pl.from_pandas,
    "lazy": lambda frame: pl.from_pandas(frame).lazy(),
    "arrow": pa.Table.from_pandas,
    "dict": lambda frame: frame.to_dict("list"),
    "records": lambda frame: frame.to_dict("records"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_table_gives_the_same(frame, form):
    days = [datetime.date(2024, 1, 1) + datetime.timedelta(n * 7 % 200) for n in range(200)]
    frame = frame.drop(columns="odd name").assign(
        day=days, site=frame.site.where(frame.index > 3).astype("Int64")
    )
    expected, from_form = (regcli.fit(data, "y") for data in (frame, FORMS[form](frame)))
    pd.testing.assert_frame_equal(from_form.coefficients, expected.coefficients)
    assert_allclose(from_form.predict(FORMS[form](frame)), expected.predict(frame))


@pytest.mark.parametrize("given", [np.asarray, np.ndarray.tolist, pd.DataFrame, pl.DataFrame])
def test_features_and_a_target(table, given):
    x = table[["a", "b"]].to_numpy()
    y = table.y.to_numpy()
    model = regcli.fit(given(x), y)
    theirs = LinearRegression().fit(x, y)
    assert_allclose(model.predict(given(x)).prediction, theirs.predict(x))
    assert model.score(given(x), list(y))["metrics"]["r2"] == pytest.approx(theirs.score(x, y))
    assert regcli.cv(given(x), pl.Series("y", y), method="ols")["n"] == len(y)


def test_a_target_is_never_its_own_feature_nor_misaligned(table):
    rows = table[["a", "y"]]
    assert regcli.fit(rows, rows.y)["features"] == regcli.fit(rows, rows.y.to_numpy())["features"] == ["a"]
    assert regcli.fit(rows, table.b.to_numpy())["features"] == ["a", "y"]
    for target, said in ((rows.y[::-1], "index differs"), (rows.y.to_numpy()[1:], "one value for each")):
        with pytest.raises(regcli.UsageError, match=said):
            regcli.fit(rows[["a"]], target)


def test_a_target_made_from_a_column_does_not_leave_it_as_a_feature(table):
    rows = table[["a", "y"]]
    with pytest.raises(regcli.UsageError, match="give it away"):
        regcli.cv(rows, np.exp(rows.y))
    assert regcli.fit(rows, np.exp(rows.y).rename("e"))["features"] == ["a", "y"]
    with pytest.raises(regcli.UsageError, match="index differs"):
        regcli.fit({"a": rows.a}, rows.y[::-1])


def test_a_target_of_any_array_type_or_with_a_formula(table):
    x = table[["a", "b"]].to_numpy()
    expected = regcli.fit(x, table.kind.tolist()).coefficients
    for labels in (table.kind.array, pd.Categorical(table.kind), pd.Index(table.kind)):
        pd.testing.assert_frame_equal(regcli.fit(x, labels).coefficients, expected)
    estimates = regcli.fit(x, table.y.to_numpy(), formula="y ~ x1").coefficients.estimate
    assert_allclose(estimates, np.polyfit(table.a, table.y, 1)[::-1])


def test_an_array_with_a_column_too_many_is_refused(table):
    x = table[["a", "b"]].to_numpy()
    y = table.y.to_numpy()
    model = regcli.fit(x, y)
    wider = np.c_[np.ones(len(x)), x]
    for call in (lambda: model.predict(wider), lambda: model.score(wider, y)):
        with pytest.raises(regcli.UsageError, match="has 3 columns, and the model was fitted to 2"):
            call()
    assert len(regcli.fit(x, y, features="x1").predict(x)) == len(x)


def test_estimators_refuse_what_would_mislead(table):
    x = table[["a", "b"]]
    gappy = table[["a", "b"]].where(table.a > 0)
    for said, call in {
        "formula's left": lambda: Regressor(formula="a ~ b").fit(x, table.y),
        "called 'y_1'": lambda: Regressor(formula="y ~ a").fit(x.rename(columns={"b": "y"}), table.y),
        "lowest to highest": lambda: Classifier(method="ordinal").fit(x, table.kind),
        "not both": lambda: Regressor(weights="b").fit(x, table.y, table.w),
        'missing="impute"': lambda: Regressor().fit(x, table.y).predict(gappy),
        "no one model": lambda: Regressor(method="ridge", lambda_=[1, 2]).fit(x, table.y),
    }.items():
        with pytest.raises(ValueError, match=said):
            call()


def test_a_later_change_to_an_array_does_not_reach_the_model(table):
    x = table[["a", "b"]].to_numpy(copy=True)
    model, twin = (
        regcli.fit(array, table.y.to_numpy(), method="ridge", lambda_=1) for array in (x, x.copy())
    )
    x[:] = 0
    assert model.to_bytes() == twin.to_bytes()


def test_residuals_do_not_broadcast(table):
    model = regcli.fit(table, "y", features="a")
    predicted = model.predict(table)
    expected = model.predict(table, residuals=True).residual
    for residuals in (table.y - predicted, table.y.to_numpy() - predicted, -(predicted - table.y)):
        assert residuals.shape == (len(table),)
        assert_allclose(residuals, expected)
    assert_allclose(table.y - np.log(np.exp(predicted)).round(12), expected, atol=1e-9)
    assert list(table.y > predicted) == list(expected > 0)
    with pytest.raises(regcli.UsageError, match="index differs"):
        table.y[::-1] - predicted
    assert (predicted - predicted.mean()).shape == (2 * predicted).shape == (len(table), 1)
    with pytest.raises(regcli.UsageError, match=r"\.prediction"):
        table.y - model.predict(table, interval="confidence")


def test_a_model_prints_its_report_and_a_notebook_gets_tables(cli, table):
    rows = table[["a", "y"]].rename(columns={"a": "<b>a"})
    model = regcli.fit(rows)
    assert f"{model}\n" == cli("fit", "--no-plot", stdin=rows.to_csv(index=False)).out
    page = model._repr_html_()
    assert page.count("<table>") == 2 and "&lt;b&gt;a" in page and "<b>a" not in page


@parametrize_with_checks([Regressor(), Classifier(penalty="ridge", lambda_=1.0), Classifier()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_the_estimators_agree_with_scikit_learns(table):
    x = table[["a", "b"]]
    grid = [0.1, 300]
    ours = GridSearchCV(Regressor(method="ridge", no_standardize=True), {"lambda_": grid}).fit(x, table.y)
    theirs = GridSearchCV(Ridge(), {"alpha": grid}).fit(x, table.y)
    assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])
    labels = table.kind.replace({"lo": "NA"})
    ours = Classifier().fit(x, labels, table.w)
    theirs = LogisticRegression(alpha=0, solver="newton-cholesky", tol=1e-10).fit(x, labels, table.w)
    assert_allclose(ours.predict_proba(x), theirs.predict_proba(x), atol=1e-6)
    assert list(ours.predict(x)) == list(theirs.predict(x))
    ordered = Classifier(method="ordinal", classes=["NA", "mid", "hi"]).fit(table[["a", "g"]], labels)
    expected = regcli.fit(table, "grade", features="a,g", method="ordinal").predict(table)
    assert_allclose(ordered.predict_proba(table[["a", "g"]]), expected[["p_1", "p_3", "p_2"]])
