"""Ridge, lasso and elastic net against scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from conftest import FEATURES, column, matrix
from numpy.testing import assert_allclose
from sklearn.linear_model import ElasticNet, Lasso, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

import regcli
from regcli.numerics.solvers.active_set import ActiveSet

PENALISED = [
    ("ridge", Ridge(3.0)),
    ("lasso", Lasso(0.05, tol=1e-13, max_iter=10**6)),
    ("elastic-net", ElasticNet(0.05, tol=1e-13, max_iter=10**6)),
]


@pytest.mark.parametrize(("method", "peer"), PENALISED)
@pytest.mark.parametrize("raw", [False, True])
def test_penalties(table, method, peer, raw):
    model = regcli.fit(table, "y", features=FEATURES, method=method, lambda_=peer.alpha, no_standardize=raw)
    pipeline = make_pipeline(StandardScaler(with_std=not raw), peer).fit(matrix(table), table.y)
    assert_allclose(model.predict(table).prediction, pipeline.predict(matrix(table)), rtol=1e-8)
    assert model.coefficients.p_value.isna().all()


@pytest.mark.parametrize(("method", "peer"), PENALISED)
def test_penalised_powers_are_of_centred_features(table, method, peer):
    model = regcli.fit(table, "y", features="a,b", method=method, lambda_=peer.alpha, degree=3)
    steps = StandardScaler(with_std=False), PolynomialFeatures(3, include_bias=False), StandardScaler(), peer
    expected = make_pipeline(*steps).fit(table[["a", "b"]], table.y).predict(table[["a", "b"]])
    assert_allclose(model.predict(table).prediction, expected, rtol=1e-8)


@pytest.mark.parametrize(("method", "peer"), PENALISED)
def test_more_columns_than_rows(method, peer):
    x = np.random.default_rng(0).normal(size=(20, 60))
    frame = pd.DataFrame(x).add_prefix("x").assign(y=x[:, 0] - 2 * x[:, 1])
    model = regcli.fit(frame, method=method, lambda_=peer.alpha)
    scaler = StandardScaler().fit(x)
    assert_allclose(
        column(model, "estimate")[1:], peer.fit(scaler.transform(x), frame.y).coef_ / scaler.scale_, atol=1e-8
    )
    with pytest.raises(regcli.DataError, match="ridge"):
        regcli.fit(frame)


@pytest.mark.parametrize("seed", range(40))
def test_lasso_meets_its_optimality_conditions(seed):
    random = np.random.default_rng(seed)
    rows, width = random.integers(3, 40, size=2)
    x = random.normal(size=(rows, width)) + random.choice([0, 1, 30]) * random.normal(size=(rows, 1))
    x[:, -1] = x[:, 0] if seed % 2 else np.sign(x[:, 0])
    hessian, linear = x.T @ x, x.T @ (x[:, 0] + random.normal(size=rows))
    solver, top = ActiveSet(hessian, linear), np.abs(linear).max()
    for penalty in top * np.geomspace(1, 1e-6, 12):
        w = solver.solve(np.full(width, penalty))
        slope = linear - hessian @ w
        assert np.abs(slope).max() <= penalty + 1e-8 * top
        assert_allclose(slope[w != 0], penalty * np.sign(w[w != 0]), atol=1e-8 * top)


@pytest.mark.parametrize(("method", "peer"), PENALISED)
def test_weighted_penalties(table, method, peer):
    options = {"method": method, "lambda_": peer.alpha, "weights": "w", "no_standardize": True}
    model = regcli.fit(table, "y", features=FEATURES, **options)
    assert_allclose(column(model, "estimate")[1:], peer.fit(matrix(table), table.y, table.w).coef_, atol=1e-9)
