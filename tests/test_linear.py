"""Least squares and its penalties against statsmodels, scikit-learn and the textbook."""

import gc
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from conftest import FEATURES, SAMPLES, codes, column, make_table, matrix, with_constant
from numpy.testing import assert_allclose
from sklearn.linear_model import ElasticNet, Lasso, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

import regcli
from regcli.solvers.active_set import ActiveSet
from regcli.stats.summary import Summary


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("solver", ["auto", "qr", "normal", "svd"])
def test_inference(table, solver, weighted):
    model = regcli.fit(table, "y", features=FEATURES, solver=solver, weights="w" if weighted else None)
    peer = sm.WLS(table.y.to_numpy(), with_constant(table), table.w if weighted else 1).fit()
    ours = model.coefficients[["estimate", "std_error", "statistic", "p_value", "conf_low", "conf_high"]]
    assert_allclose(
        ours, np.column_stack([peer.params, peer.bse, peer.tvalues, peer.pvalues, peer.conf_int()])
    )
    names = ["sse", "r2", "adj_r2", "f_statistic", "f_p_value", "log_likelihood", "aic"]
    figures = peer.ssr, peer.rsquared, peer.rsquared_adj, peer.fvalue, peer.f_pvalue, peer.llf, peer.aic + 2
    assert_allclose([model.metrics[name] for name in names], figures)  # R's AIC counts sigma too


@pytest.mark.parametrize("interval", ["prediction", "confidence"])
def test_exact_intervals(table, interval):
    new = make_table(10, seed=1)
    model = regcli.fit(table, "y", features=FEATURES, weights="w")
    peer = sm.WLS(table.y.to_numpy(), with_constant(table), table.w).fit()
    expected = peer.get_prediction(with_constant(new), weights=new.w).conf_int(interval == "prediction", 0.1)
    assert_allclose(model.predict(new, interval=interval, level=0.9)[["lower", "upper"]], expected)


def test_no_intercept_gives_every_level_and_an_uncentred_r2(table):
    model = regcli.fit(table, "y", features="a,g", no_intercept=True)
    peer = sm.OLS(table.y.to_numpy(), np.column_stack([table.a, pd.get_dummies(table.g)])).fit()
    assert_allclose(column(model, "estimate"), peer.params)
    model = regcli.fit(table, "y", features="a,b", no_intercept=True)
    assert model.metrics["r2"] == pytest.approx(sm.OLS(table.y, table[["a", "b"]]).fit().rsquared)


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


def test_textbook_examples():
    flowers = regcli.fit(SAMPLES / "flowers.csv")
    assert_allclose(column(flowers, "estimate"), [114.39047619, 1.43428571])
    humid = regcli.fit(SAMPLES / "humidity.csv")
    assert humid["coefficients"][2]["estimate"] is None
    assert codes(humid) == ["dependent"]
    options = {"method": "ridge", "lambda_": 0.1, "no_standardize": True, "penalize_intercept": True}
    ridge = regcli.fit(SAMPLES / "humidity.csv", **options)
    assert_allclose(column(ridge, "estimate"), [95.97627991, 2.13220123, -4.75616997])
    options = {"degree": 9, "solver": "svd", "no_standardize": True, "test": SAMPLES / "cubic_test.csv"}
    assert regcli.fit(SAMPLES / "cubic.csv", **options)["test_metrics"]["mse"] == pytest.approx(
        38492.14, 1e-6
    )


def test_log_target_reports_on_the_log_scale_and_predicts_in_units(table):
    model = regcli.fit(table, "size", features="a", log_target=True, test=table)
    peer = sm.OLS(np.log(table["size"]), sm.add_constant(table.a)).fit()
    assert model.metrics["sse"] == pytest.approx(peer.ssr)
    assert model["test_metrics"]["sse"] == pytest.approx(
        ((np.exp(peer.fittedvalues) - table["size"]) ** 2).sum()
    )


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


@pytest.mark.parametrize("factored", [False, True])
@pytest.mark.parametrize("seed", range(5))
def test_summaries_merge_to_the_whole(seed, factored):
    random = np.random.default_rng(seed)
    x, weights = random.normal(size=(3, 60)) + np.array([[1e9], [0], [-5]]), random.uniform(1, 2, 60)
    parts = np.split(np.arange(60), np.sort(random.choice(np.arange(1, 60), 4, replace=False)))
    first, *rest = (Summary.of((0, 1, 2), x[:, part], weights[part], factored=factored) for part in parts)
    expected = np.cov(x - x[:, :1], aweights=weights, ddof=0) * weights.sum()
    assert_allclose(sum(rest, first).cross, expected, atol=1e-11)


@pytest.mark.parametrize("options", [{}, {"degree": 3}, {"method": "lasso"}, {"weights": "w", "se": "hac"}])
def test_results_do_not_depend_on_blocks_threads_or_pipes(cli, small_blocks, monkeypatch, options):
    text = make_table(400).sort_values("g", ascending=False).to_csv(index=False)
    flags = [word for name, value in options.items() for word in (f"--{name}", value)]

    def figures():
        found = cli("fit", "-y", "y", "-x", FEATURES, *flags, "--json", stdin=text).json
        return pd.DataFrame(found["coefficients"])[["estimate", "std_error"]].astype(float)

    whole = figures()
    small_blocks()
    assert_allclose(figures(), whole, rtol=1e-9)
    monkeypatch.setattr("regcli.compute.parallel.WORKERS", 1)
    assert_allclose(figures(), whole, rtol=1e-9)


def test_counted_categories_equal_dense_ones():
    frame = make_table(30_000).assign(one="only")
    model = regcli.fit(frame, "y", features="a,g,site,one", categorical="site", weights="w")
    x = sm.add_constant(pd.get_dummies(frame[["a", "g", "site"]], columns=["g", "site"], drop_first=True))
    peer = sm.WLS(frame.y, x.astype(float), frame.w).fit()
    assert model["solver"] == "normal"
    assert_allclose(model.coefficients[["estimate", "std_error"]], np.column_stack([peer.params, peer.bse]))


@pytest.mark.parametrize(("method", "peer"), PENALISED)
def test_weighted_penalties(table, method, peer):
    options = {"method": method, "lambda_": peer.alpha, "weights": "w", "no_standardize": True}
    model = regcli.fit(table, "y", features=FEATURES, **options)
    assert_allclose(column(model, "estimate")[1:], peer.fit(matrix(table), table.y, table.w).coef_, atol=1e-9)


def test_a_factor_merges_with_cross_products():
    x = np.random.default_rng(0).normal(size=(2, 20))
    merged = Summary.of((0, 1), x[:, :8].copy(), factored=True) + Summary.of((0, 1), x[:, 8:].copy())
    assert_allclose(merged.cross, 19 * np.cov(x))


def test_blocks_are_freed_without_the_garbage_collector():
    frame = make_table(20_000)
    gc.collect()
    gc.disable()
    tracemalloc.start()
    try:
        model = regcli.fit(frame, "y", features=FEATURES, degree=3, solver="qr", se="hc1")
        held = tracemalloc.get_traced_memory()[0]
        gc.collect()
        assert held - tracemalloc.get_traced_memory()[0] < 500_000
        assert model["n"] == len(frame)
    finally:
        tracemalloc.stop()
        gc.enable()
