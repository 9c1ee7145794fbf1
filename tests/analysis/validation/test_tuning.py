"""Tuning finds the best values, from training rows alone."""

import numpy as np
import pandas as pd
import pytest
from conftest import FEATURES, matrix
from sklearn.linear_model import Ridge
from sklearn.model_selection import (
    GridSearchCV,
    PredefinedSplit,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import regcli


def test_tuning_is_nested_in_the_remaining_folds(folded):
    options = {"features": FEATURES, "method": "ridge", "fold_column": "fold"}
    grid = [
        point["lambda"] for point in regcli.fit(folded[folded.fold > 0], "y", **options)["tuning"]["curve"]
    ]
    x = matrix(folded)
    y = folded.y.to_numpy()
    errors = []
    for fold in range(5):
        train = (folded.fold != fold).to_numpy()
        pipeline = make_pipeline(StandardScaler(), Ridge())
        inner = PredefinedSplit(folded.fold[train])
        search = GridSearchCV(
            pipeline, {"ridge__alpha": grid[10:45]}, cv=inner, scoring="neg_mean_squared_error"
        )
        errors += list(y[~train] - search.fit(x[train], y[train]).predict(x[~train]))
    assert regcli.cv(folded, "y", **options)["best"]["mse"] == pytest.approx(np.mean(np.square(errors)))


def noise(rows, columns, seed=0):
    return pd.DataFrame(np.random.default_rng(seed).normal(size=(rows, columns))).add_prefix("x")


def test_knn_beats_the_baseline_where_it_should():
    frame = noise(400, 3)
    frame["y"] = np.where((frame.x0 * frame.x1 > 0) ^ (frame.x2 > 1.5), "same", "not")
    assert regcli.cv(frame, "y", features="x0,x1", method="mean,logistic,knn")["best"]["method"] == "knn"


def spectra(rows=150):
    """The signal lies in directions a ten-thousandth as wide as the baseline's drift."""
    hidden = noise(rows, 4).to_numpy()
    random = np.random.default_rng(1)
    x = (
        hidden[:, :1]
        + 1e-4 * hidden[:, 1:3] @ random.normal(size=(2, 12))
        + 1e-6 * random.normal(size=(rows, 12))
    )
    return pd.DataFrame(x).add_prefix("x").assign(y=hidden[:, 0] + hidden[:, 1] + 0.02 * hidden[:, 3])


@pytest.mark.parametrize("method", ["ridge", "lasso", "elastic-net"])
def test_tuning_goes_past_the_grids_edge(method):
    model = regcli.fit(spectra(), method=method, test_size=0.3)
    assert model["test_metrics"]["r2"] > 0.99


def test_a_penalised_classifiers_grid_is_extended():
    labelled = spectra(300).assign(y=lambda rows: rows.y > 0)
    model = regcli.fit(labelled, "y", method="logistic", penalty="ridge", test_size=0.2)
    assert model["test_metrics"]["accuracy"] > 0.9


def test_a_kernels_grid_is_extended():
    ripples = pd.DataFrame(np.random.default_rng(0).uniform(size=(500, 2)), columns=["a", "b"])
    ripples["y"] = np.sin(28 * ripples.a) * np.sin(28 * ripples.b)
    model = regcli.fit(ripples, "y", method="kernel-ridge", test_size=0.2)
    assert model["test_metrics"]["r2"] > 0.9


def test_a_kernels_width_is_chosen_for_all_the_rows(monkeypatch):
    monkeypatch.setattr("regcli.models.local.kernel._TUNING_LANDMARKS", 80)
    random = np.random.default_rng(0)
    x = random.uniform(size=3000)
    frame = pd.DataFrame({"x": x, "y": np.sin(120 * x) + 1.5 * random.normal(size=3000)})
    predicted = regcli.fit(frame, method="kernel-ridge").predict(frame).prediction
    assert np.corrcoef(predicted, np.sin(120 * x))[0, 1] > 0.9


def test_a_log_target_is_tuned_on_the_log_scale(table):
    options = {"features": "a,b,c,g,w", "method": "ridge"}
    logged = regcli.fit(table, "size", log_target=True, **options)
    by_hand = regcli.fit(table.assign(size=np.log(table["size"])), "size", **options)
    assert logged.params == by_hand.params
