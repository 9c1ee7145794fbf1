"""Held-out error against scikit-learn's loops, and for leaks."""

import numpy as np
import pandas as pd
import pytest
from conftest import FEATURES, make_table, matrix, pooled_mse
from sklearn.impute import SimpleImputer
from sklearn.linear_model import (
    Lasso,
    LinearRegression,
    LogisticRegression,
    QuantileRegressor,
    Ridge,
    RidgeCV,
)
from sklearn.metrics import log_loss, mean_pinball_loss, roc_auc_score
from sklearn.model_selection import (
    LeaveOneOut,
    PredefinedSplit,
    TimeSeriesSplit,
    cross_val_predict,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

import regcli


def noise(rows, columns, seed=0):
    return pd.DataFrame(np.random.default_rng(seed).normal(size=(rows, columns))).add_prefix("x")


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
    monkeypatch.setattr("regcli.design.training.dataset.CHEAP_CELLS", cheap)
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


def test_classes(folded):
    best = regcli.cv(folded, "kind", features=FEATURES, method="softmax", fold_column="fold")["best"]
    peer = make_pipeline(StandardScaler(), LogisticRegression(alpha=0, solver="newton-cg", tol=1e-10))
    shares = cross_val_predict(
        peer, matrix(folded), folded.kind, cv=PredefinedSplit(folded.fold), method="predict_proba"
    )
    assert best["log_loss"] == pytest.approx(log_loss(folded.kind, shares))


@pytest.mark.parametrize("seed", range(3))
def test_nothing_beats_the_baseline_on_noise(seed):
    results = regcli.cv(noise(60, 41, seed), method="mean,ridge,lasso,knn,kernel-ridge").table.set_index(
        "method"
    )
    assert results.rmse.min() > results.rmse["mean"] - results.std_error["mean"]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("strategy", ["forward", "filter", "lasso"])
def test_no_search_beats_the_baseline_on_noise(strategy, seed):
    steps = regcli.select(noise(60, 41, seed), strategy=strategy)["steps"]
    assert min(step["score"] for step in steps) > steps[0]["score"] - steps[0]["std_error"]


@pytest.mark.parametrize("split", ["kfold", "loo", "time", "holdout"])
def test_a_level_missing_from_a_training_fold(table, split):
    table.loc[0, "g"] = "a lone first"
    table.loc[149, "g"] = "z lone last"
    result = regcli.cv(table, "y", features=FEATURES, method="ols,ridge", lambda_=1e-6, split=split)
    assert len(result["results"]) == 2 and result["best"]["rmse"] < 1


@pytest.mark.parametrize("metric", ["rmse", "mae", "r2"])
def test_a_metrics_standard_error_is_its_spread_over_the_folds(metric):
    frame = noise(200, 2).assign(fold=np.arange(200) % 4)
    errors = frame.x1 - frame.fold.map(lambda fold: frame.x1[frame.fold != fold].mean())
    absolute, squared = (loss.groupby(frame.fold).mean() for loss in (errors.abs(), errors**2))
    expected = {
        "mae": absolute.sem(),
        "rmse": squared.sem() / (2 * np.sqrt(squared.mean())),
        "r2": squared.sem() / frame.x1.var(ddof=0),
    }
    board = regcli.cv(frame, "x1", method="mean", fold_column="fold", metric=metric)
    assert board["best"]["std_error"] == pytest.approx(expected[metric])


def fanning_out(rows=300):
    """Make rows in which x0 moves the target's mean, and x1 its spread."""
    frame = noise(rows, 3)
    errors = np.exp(frame.x1) * frame.pop("x2")
    return frame.assign(y=0.3 * frame.x0 + errors, fold=np.arange(rows) % 3)


def test_a_quantile_is_judged_by_the_pinball_loss():
    frame = fanning_out()
    board = regcli.cv(frame, "y", fold_column="fold", method="ols,quantile", quantile=0.9)
    predicted = pd.Series(0.0, frame.index)
    for _, test in frame.groupby("fold"):
        train = frame.drop(test.index)
        peer = QuantileRegressor(quantile=0.9, alpha=0).fit(train[["x0", "x1"]], train.y)
        predicted[test.index] = peer.predict(test[["x0", "x1"]])
    assert (board["metric"], board["best"]["method"]) == ("pinball", "quantile")
    assert board["best"]["pinball"] == pytest.approx(mean_pinball_loss(frame.y, predicted, alpha=0.9))
    expected = mean_pinball_loss(frame.y, board.model.predict(frame).prediction, alpha=0.9)
    assert board.model.score(frame)["metrics"]["pinball"] == pytest.approx(expected)


def test_a_search_for_a_high_quantile_takes_the_column_that_sets_the_spread():
    selection = regcli.select(fanning_out(), "y", features="x0,x1", top=1, method="quantile", quantile=0.9)
    assert selection["selected"] == ["x1"]


def test_the_auc_ranks_rows_within_a_fold():
    table = make_table(120).assign(fold=np.arange(120) % 4)
    areas = []
    for _, test in table.groupby("fold"):
        train = table.drop(test.index)
        peer = LogisticRegression(alpha=0).fit(train[["a"]], train.event)
        areas.append(roc_auc_score(test.event, peer.decision_function(test[["a"]])))
    board = regcli.cv(table, "event", features="a", method="logistic,mean", fold_column="fold", metric="auc")
    assert list(board.table.auc) == pytest.approx([np.mean(areas), 0.5])
    assert board["best"]["std_error"] == pytest.approx(np.std(areas, ddof=1) / 2)


def test_one_held_out_row_has_no_auc():
    table = make_table(120)
    assert regcli.cv(table[:15], "event", features="a", method="logistic")["best"]["auc"] is None
    assert regcli.cv(table[:15], "event", features="a", method="logistic", metric="auc")["split"] == "kfold"
    with pytest.raises(regcli.UsageError, match="no AUC"):
        regcli.cv(table, "event", split="loo", metric="auc")


def test_no_classifier_beats_the_baseline_on_noise():
    boards = []
    for seed in range(8):
        frame = noise(60, 5, seed)
        boards.append(
            regcli.cv(frame.assign(x4=frame.x4 > 0), "x4").table.set_index("method")[["auc", "log_loss"]]
        )
    mean = sum(boards) / len(boards)
    assert mean.auc.between(0.42, 0.58).all() and mean.log_loss.idxmin() == "mean"


@pytest.mark.parametrize("weighted", [False, True])
def test_a_ridge_leaves_many_rows_out_in_closed_form(weighted):
    table = make_table(1200).assign(w=np.linspace(0.5, 3, 1200) if weighted else 1.0)
    options = {"features": "a,b", "method": "ridge", "split": "loo", "weights": "w"}
    z = StandardScaler().fit(table[["a", "b"]], sample_weight=table.w).transform(table[["a", "b"]])

    def held_out_errors(strength):
        peer = RidgeCV([strength], store_cv_results=True).fit(z, table.y, sample_weight=table.w)
        return peer.cv_results_[:, 0]  # each row's weighted squared error

    best = regcli.cv(table, "y", lambda_=50, **options)["best"]
    assert best["mse"] == pytest.approx(held_out_errors(50).sum() / table.w.sum(), rel=1e-9)
    model = regcli.fit(table, "y", rule="1se", **options)
    curve = {point["lambda"]: point["loss"] for point in model["tuning"]["curve"]}
    for strength in list(curve)[::12]:
        assert curve[strength] == pytest.approx(held_out_errors(strength).sum() / table.w.sum(), rel=1e-9)
    lowest = min(curve, key=curve.get)
    ceiling = curve[lowest] + (held_out_errors(lowest) / table.w).sem()
    assert model["params"]["lambda"] == max(strength for strength in curve if curve[strength] <= ceiling)
