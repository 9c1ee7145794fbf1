"""Proportional odds against statsmodels, and with rare or separated classes."""

import numpy as np
import pandas as pd
import pytest
from conftest import codes, column
from numpy.testing import assert_allclose
from sklearn.metrics import log_loss
from statsmodels.miscmodels.ordinal_model import OrderedModel

import regcli


def ratings(size, classes, seed=0):
    random = np.random.default_rng(seed)
    x, z = random.normal(size=(2, size))
    cuts = np.linspace(-2, 2, classes - 1)
    return pd.DataFrame({"x": x, "z": z, "y": np.digitize(x - z / 2 + random.logistic(size=size), cuts)})


def peer_of(frame):
    return OrderedModel(frame.y, frame[["x", "z"]], distr="logit").fit(method="newton", disp=0)


def test_many_numbered_classes_go_by_value():
    frame = ratings(600, 12)
    model, peer = regcli.fit(frame, method="ordinal"), peer_of(frame)
    assert list(model.coefficients.term[-2:]) == ["9|10", "10|11"]
    thresholds = peer.model.transform_threshold_params(peer.params)[1:-1]
    assert_allclose(column(model, "estimate"), np.r_[peer.params[:2], thresholds], 1e-5)
    assert_allclose(column(model, "std_error")[:3], peer.bse[:3], 1e-4)
    assert_allclose(model.predict(frame).iloc[:, 1:], peer.predict(), 1e-5)


@pytest.mark.parametrize("rare", [-1, 1.5, 9])
def test_a_fold_that_lacks_a_class_fits_the_others(rare):
    frame = ratings(120, 4).assign(fold=np.arange(120) % 3).astype({"y": float})
    frame.loc[0, "y"] = rare
    losses = []
    for fold in range(3):
        train, test = frame[frame.fold != fold], frame[frame.fold == fold]
        shares = pd.DataFrame(peer_of(train).predict(test[["x", "z"]]).to_numpy(), columns=np.unique(train.y))
        classes = np.unique(frame.y)
        shares = shares.reindex(columns=classes, fill_value=0.0)
        losses.append(log_loss(np.searchsorted(classes, test.y), shares, labels=range(len(classes))))
    found = regcli.cv(frame, "y", method="ordinal", fold_column="fold")["best"]
    assert found["log_loss"] == pytest.approx(np.mean(losses), 1e-5)


def test_only_a_level_at_one_end_separates():
    frame = ratings(200, 4).assign(g=["a"] * 190 + ["b"] * 10)
    frame.loc[190:, "y"] = 1
    assert np.isfinite(column(regcli.fit(frame, "y", method="ordinal"), "std_error")).all()
    frame.loc[190:, "y"] = 3
    with pytest.raises(
        regcli.DataError, match=r"^'g\[b\]' \(10 rows, all '3'\) separates.*Add --penalty ridge"
    ):
        regcli.fit(frame, "y", method="ordinal")
    assert "separation" in codes(regcli.cv(frame, "y", method="ordinal"))


def test_it_joins_the_leaderboard_once_the_order_is_known(table):
    asked = {"target": "kind", "features": "a,g"}
    assert "ordinal" not in list(regcli.cv(table, **asked).table.method)
    assert "ordinal" in list(regcli.cv(table, **asked, classes="lo,mid,hi").table.method)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"formula": "kind ~ a"}, "--classes hi,lo,mid"),
        ({"formula": "event ~ a"}, "logistic"),
        ({"formula": "grade ~ 0 + a"}, "intercept"),
        ({"formula": "grade ~ a", "solver": "sgd"}, "These can: auto."),
        ({"formula": "grade ~ a", "penalty": "firth"}, "only as ridge"),
    ],
)
def test_refusals(table, options, words):
    with pytest.raises(regcli.RegcliError, match=words):
        regcli.fit(table, method="ordinal", **options)
