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


@pytest.fixture
def wide_table():
    x = np.random.default_rng(0).normal(size=(20, 60))
    return pd.DataFrame(x).add_prefix("x").assign(y=x[:, 0] - 2 * x[:, 1])


@pytest.mark.parametrize(("method", "peer"), PENALISED)
def test_more_columns_than_rows(wide_table, method, peer):
    model = regcli.fit(wide_table, method=method, lambda_=peer.alpha)
    x = wide_table.drop(columns="y").to_numpy()
    scaler = StandardScaler().fit(x)
    expected = peer.fit(scaler.transform(x), wide_table.y).coef_ / scaler.scale_
    assert_allclose(column(model, "estimate")[1:], expected, atol=1e-8)


def test_more_columns_than_rows_need_a_penalty(wide_table):
    with pytest.raises(regcli.DataError, match="ridge"):
        regcli.fit(wide_table)


@pytest.mark.parametrize("seed", range(40))
def test_lasso_meets_its_optimality_conditions(seed):
    random = np.random.default_rng(seed)
    rows, width = random.integers(3, 40, size=2)
    x = random.normal(size=(rows, width)) + random.choice([0, 1, 30]) * random.normal(size=(rows, 1))
    x[:, -1] = x[:, 0] if seed % 2 else np.sign(x[:, 0])
    y = x[:, 0] + random.normal(size=rows)
    hessian = x.T @ x
    linear = x.T @ y
    solver = ActiveSet(hessian, linear)
    strongest = np.abs(linear).max()
    tolerance = 1e-8 * strongest
    for penalty in strongest * np.geomspace(1, 1e-6, 12):
        coefficients = solver.solve(np.full(width, penalty))
        descent = linear - hessian @ coefficients
        is_active = coefficients != 0
        assert np.abs(descent).max() <= penalty + tolerance
        assert_allclose(descent[is_active], penalty * np.sign(coefficients[is_active]), atol=tolerance)


@pytest.mark.parametrize(("method", "peer"), PENALISED)
def test_weighted_penalties(table, method, peer):
    options = {"method": method, "lambda_": peer.alpha, "weights": "w", "no_standardize": True}
    model = regcli.fit(table, "y", features=FEATURES, **options)
    assert_allclose(column(model, "estimate")[1:], peer.fit(matrix(table), table.y, table.w).coef_, atol=1e-9)
