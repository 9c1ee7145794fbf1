"""cv and poly-sweep against scikit-learn's loops, and for leaks."""

import shlex

import numpy as np
import pandas as pd
import pytest
from conftest import FEATURES, SAMPLES, codes, make_table, matrix
from numpy.testing import assert_allclose
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Lasso, LinearRegression, LogisticRegression, Ridge
from sklearn.metrics import log_loss
from sklearn.model_selection import (
    GridSearchCV,
    LeaveOneOut,
    PredefinedSplit,
    TimeSeriesSplit,
    cross_val_predict,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

import regcli
from regcli.stats import splits


@pytest.fixture
def folded(table):
    return table.assign(fold=np.arange(len(table)) % 5)


def pooled_mse(estimator, x, y, splitter):
    x, y = np.asarray(x), np.asarray(y)
    errors = [
        y[test] - estimator.fit(x[train], y[train]).predict(x[test]) for train, test in splitter.split(x)
    ]
    return np.mean(np.concatenate(errors) ** 2)


@pytest.mark.parametrize("cheap", [4_000_000, 0])
@pytest.mark.parametrize(
    ("options", "peer"),
    [
        ({"method": "ols"}, LinearRegression()),
        ({"method": "ridge", "lambda_": 9}, Ridge(9)),
        ({"method": "lasso", "lambda_": 0.05}, Lasso(0.05, tol=1e-12)),
    ],
)
def test_given_folds(folded, options, peer, cheap, monkeypatch):
    monkeypatch.setattr("regcli.data.dataset.CHEAP_CELLS", cheap)
    best = regcli.cv(folded, "y", features=FEATURES, fold_column="fold", **options)["best"]
    pipeline = make_pipeline(StandardScaler(), peer)
    assert best["mse"] == pytest.approx(
        pooled_mse(pipeline, matrix(folded), folded.y, PredefinedSplit(folded.fold))
    )
    assert (best["mae"] is not None) == bool(cheap)


@pytest.mark.parametrize(
    ("options", "peer"),
    [({"method": "ols"}, LinearRegression()), ({"method": "ridge", "lambda_": 5}, Ridge(5))],
)
@pytest.mark.parametrize(("split", "splitter"), [("loo", LeaveOneOut()), ("time", TimeSeriesSplit(5))])
def test_loo_and_time(split, splitter, options, peer):
    table = make_table(64)
    best = regcli.cv(table, "y", features="a,b", split=split, **options)["best"]
    assert best["mse"] == pytest.approx(
        pooled_mse(make_pipeline(StandardScaler(), peer), table[["a", "b"]], table.y, splitter)
    )


def test_dates_order_the_split_whatever_the_rows_order():
    rentals = pd.read_csv(SAMPLES / "rentals.csv")
    ordered, shuffled = (
        regcli.cv(frame, method="ridge") for frame in (rentals, rentals.sample(frac=1, random_state=0))
    )
    assert ordered["split"] == "time"
    assert ordered["best"]["mse"] == pytest.approx(shuffled["best"]["mse"])


def test_imputing_and_centring_use_only_training_rows(folded):
    folded.loc[folded.a > 0.8, "b"] = np.nan
    options = {"features": "a,b", "missing": "impute", "degree": 2, "method": "ridge", "lambda_": 20}
    steps = (
        SimpleImputer(),
        StandardScaler(with_std=False),
        PolynomialFeatures(2),
        StandardScaler(),
        Ridge(20),
    )
    expected = pooled_mse(make_pipeline(*steps), folded[["a", "b"]], folded.y, PredefinedSplit(folded.fold))
    assert regcli.cv(folded, "y", fold_column="fold", **options)["best"]["mse"] == pytest.approx(expected)


def test_tuning_is_nested_in_the_remaining_folds(folded):
    options = {"features": FEATURES, "method": "ridge", "fold_column": "fold"}
    grid = [
        point["lambda"] for point in regcli.fit(folded[folded.fold > 0], "y", **options)["tuning"]["curve"]
    ]
    x, y, errors = matrix(folded), folded.y.to_numpy(), []
    for fold in range(5):
        train = (folded.fold != fold).to_numpy()
        pipeline, inner = make_pipeline(StandardScaler(), Ridge()), PredefinedSplit(folded.fold[train])
        search = GridSearchCV(
            pipeline, {"ridge__alpha": grid[10:45]}, cv=inner, scoring="neg_mean_squared_error"
        )
        errors += list(y[~train] - search.fit(x[train], y[train]).predict(x[~train]))
    assert regcli.cv(folded, "y", **options)["best"]["mse"] == pytest.approx(np.mean(np.square(errors)))


def test_classes(folded):
    best = regcli.cv(folded, "kind", features=FEATURES, method="softmax", fold_column="fold")["best"]
    peer = make_pipeline(StandardScaler(), LogisticRegression(C=np.inf, solver="newton-cg", tol=1e-10))
    shares = cross_val_predict(
        peer, matrix(folded), folded.kind, cv=PredefinedSplit(folded.fold), method="predict_proba"
    )
    assert best["log_loss"] == pytest.approx(log_loss(folded.kind, shares))


@pytest.mark.parametrize("seed", range(3))
def test_nothing_beats_the_baseline_on_noise(seed):
    noise = pd.DataFrame(np.random.default_rng(seed).normal(size=(60, 41))).add_prefix("x")
    results = regcli.cv(noise, method="mean,ridge,lasso,knn,kernel-ridge").table.set_index("method")
    assert results.rmse.min() > results.rmse["mean"] - results.std_error["mean"]
    for strategy in ("forward", "filter", "lasso"):
        steps = regcli.select(noise, strategy=strategy)["steps"]
        assert min(step["score"] for step in steps) > steps[0]["score"] - steps[0]["std_error"]


def test_groups_never_straddle_folds():
    random = np.random.default_rng(0)
    twins = pd.DataFrame({"x": random.normal(size=40), "person": range(40), "y": random.normal(size=40)})
    frame = pd.concat([twins.assign(x=twins.x + 1e-6 * visit) for visit in range(4)])
    assert regcli.cv(frame, features="x", method="knn", neighbors=1)["best"]["r2"] > 0.9
    for options in ({}, {"k": 2}, {"split": "holdout"}, {"split": "loo"}):
        assert regcli.cv(frame, method="knn", group="person", **options)["best"]["r2"] < 0.2


@pytest.mark.parametrize("split", ["kfold", "loo", "time", "holdout"])
def test_a_level_missing_from_a_training_fold(table, split):
    table.loc[0, "g"], table.loc[149, "g"] = "a lone first", "z lone last"
    result = regcli.cv(table, "y", features=FEATURES, method="ols,ridge", lambda_=1e-6, split=split)
    assert len(result["results"]) == 2 and result["best"]["rmse"] < 1


@pytest.mark.parametrize("seed", range(10))
def test_folds_are_balanced(seed):
    random = np.random.default_rng(seed)
    rows, k = int(random.integers(20, 300)), int(random.integers(2, 11))
    classes, shuffled = random.integers(3, size=rows), splits.shuffled(rows, k, seed)
    assert np.ptp(np.bincount(shuffled)) <= 1
    assert (shuffled != splits.shuffled(rows, k, seed + 1)).any()
    stratified = splits.stratified(classes, k, seed)
    assert all(np.ptp(np.bincount(stratified[classes == c], minlength=k)) <= 1 for c in range(3))


def test_the_leaderboards_command_reproduces_its_winner(cli, table, tmp_path):
    table[["a", "b", "g", "site", "y"]].to_csv(tmp_path / "my data.csv", index=False)
    found = cli("cv", "my data.csv", "--group", "site", "--json", "-o", "winner.json").json
    assert {"mean", "ols", "lasso", "huber", "gamma", "knn"} <= {
        result["method"] for result in found["results"]
    }
    assert cli(*shlex.split(found["best"]["command"])[1:], "-o", "again.json").code == 0
    assert_allclose(*(regcli.load(name).predict(table) for name in ("winner.json", "again.json")))


def test_the_one_standard_error_rule_prefers_the_simpler(table):
    chosen = [
        regcli.cv(table, "y", features=FEATURES, method="ridge", lambda_=[0.1, 10, 1e4], rule=rule)
        for rule in ("min", "1se")
    ]
    assert [result["best"]["params"]["lambda"] for result in chosen] == [0.1, 10]


def test_costly_methods_and_dominant_rows_are_named(table, monkeypatch):
    monkeypatch.setattr("regcli.commands.cv._BUDGET_SECONDS", 0.002)
    table.loc[40, "y"] = 500
    result = regcli.cv(table, "y", features=FEATURES)
    assert "kernel-ridge" in [item["method"] for item in result["skipped"]]
    assert "Line 42 makes" in result.notices[codes(result).index("dominated")].message


def test_the_textbook_sweep():
    result = regcli.poly_sweep(SAMPLES / "cubic.csv", degrees=[1, 3, 5, 9], test=SAMPLES / "cubic_test.csv")
    assert list(result.table.verdict) == ["underfit", "best", "overfit", "undetermined"]
    assert_allclose(result.table.train_mse[:3], [2019.64, 534.19, 209.57], atol=0.01)
    assert_allclose(result.table.test_mse[:3], [578.99, 247.21, 1232.63], atol=0.01)
    assert result.model.params["degree"] == 3


def test_a_sweep_of_several_features(folded):
    found = regcli.poly_sweep(folded, "y", features="a,b", max_degree=4, fold_column="fold").table
    peers = [make_pipeline(StandardScaler(), PolynomialFeatures(d), LinearRegression()) for d in range(1, 5)]
    assert_allclose(
        found.test_mse,
        [pooled_mse(p, folded[["a", "b"]], folded.y, PredefinedSplit(folded.fold)) for p in peers],
    )
    few = regcli.poly_sweep(folded.assign(a=folded.a.round().clip(-1, 1)), "y", features="a", max_degree=3)
    assert few.table.verdict[2] == "undetermined"


def test_rows_of_one_moment_stay_together():
    random, period = np.random.default_rng(0), np.repeat(np.arange(7), 23)
    frame = pd.DataFrame({"t": period, "y": 10 * (period % 2) + random.normal(size=len(period))})
    assert regcli.cv(frame, features="t", order_by="t", method="knn", neighbors=3)["best"]["rmse"] > 8


@pytest.mark.parametrize("seed", range(4))
def test_among_exact_fits_the_simplest_wins(seed):
    x, idle = np.random.default_rng(seed).normal(size=(2, 30))
    assert regcli.poly_sweep(pd.DataFrame({"x": x, "y": 1 + x + 3 * x**2}))["best"]["degree"] == 2
    line = pd.DataFrame({"x": x, "idle": idle, "y": 1 + 3 * x})
    assert regcli.select(line)["selected"] == ["x"]
    assert regcli.cv(line, method="ols,huber,quantile")["results"][0]["method"] == "ols"
    assert "exact" in regcli.fit(line, diagnose=True)["diagnostics"]["findings"][0]


def test_solvers_in_cv_are_told_apart_and_say_when_they_stop_short(table):
    result = regcli.cv(table, "y", features=FEATURES, method="ols,gd", max_iter=1)
    assert list(result.table.solver) == ["auto", "gd"] and "not-converged" in codes(result)
