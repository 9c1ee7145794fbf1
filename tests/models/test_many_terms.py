"""More columns than rows, and categories of many levels, against scikit-learn and statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from conftest import column
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.linear_model import (
    ElasticNet,
    Lasso,
    LinearRegression,
    LogisticRegression,
    PoissonRegressor,
    Ridge,
)
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from statsmodels.api import MNLogit, families

import regcli
from regcli.core import limits

EXACT = {"tol": 1e-12, "max_iter": 10**5}


def wide_table(rows=40, columns=300):
    random = np.random.default_rng(5)
    x = random.normal(size=(rows, columns)) * random.uniform(0.1, 10, columns) + random.normal(size=columns)
    x = pd.DataFrame(x).add_prefix("x")
    z = (x - x.mean()) / x.std()
    return x, 3 * z.x7 - 2 * z.x100 + z.x33 + random.normal(size=rows) / 3


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize(
    ("method", "peer"),
    [("ridge", Ridge(3.0)), ("lasso", Lasso(0.1, **EXACT)), ("elastic-net", ElasticNet(0.1, **EXACT))],
)
def test_a_wide_penalised_line(method, peer, raw):
    x, y = wide_table()
    weights = np.random.default_rng(1).uniform(0.5, 2, len(x))
    scaler = StandardScaler(with_std=not raw).fit(x, sample_weight=weights)
    peer.fit(scaler.transform(x), y, sample_weight=weights)
    options = {"method": method, "lambda_": peer.alpha, "no_standardize": raw, "weights": "w"}
    model = regcli.fit(x.assign(y=y, w=weights), "y", **options)
    assert_allclose(column(model, "estimate")[1:], peer.coef_ / (1 if raw else scaler.scale_), atol=1e-8)
    assert_allclose(model.predict(x).prediction, peer.predict(scaler.transform(x)), atol=1e-7)


@pytest.mark.parametrize(("method", "peer"), [("ridge", Ridge()), ("lasso", Lasso(**EXACT))])
def test_a_wide_tuning_curve(method, peer):
    x, y = wide_table()
    folds = np.arange(len(x)) % 4
    curve = regcli.fit(x.assign(y=y, fold=folds), "y", method=method, fold_column="fold")["tuning"]["curve"]
    for point in curve[5::15]:
        pipeline = make_pipeline(StandardScaler(), peer.set_params(alpha=point["lambda"]))
        held_out = cross_val_predict(pipeline, x.to_numpy(), y, cv=PredefinedSplit(folds))
        assert point["loss"] == pytest.approx(np.mean((y - held_out) ** 2), rel=1e-6)


@pytest.mark.parametrize(("penalty", "classes"), [("ridge", 2), ("ridge", 3), ("lasso", 2)])
def test_a_wide_classifier(penalty, classes):
    x, y = wide_table()
    labels, z = (
        pd.qcut(y, classes, labels=list("abc")[:classes]).astype(str),
        StandardScaler().fit_transform(x),
    )
    if penalty == "ridge":
        strength, peer = 2.0, LogisticRegression(alpha=2, solver="newton-cg", **EXACT)
    else:
        strength, peer = 0.1, LogisticRegression(alpha=4, l1_ratio=1, solver="saga", **EXACT)
    model = regcli.fit(x.assign(y=labels), "y", penalty=penalty, lambda_=strength)
    found = model.predict(x).select_dtypes(float)
    assert_allclose(found.iloc[:, -1], peer.fit(z, labels).predict_proba(z)[:, -1], atol=1e-6)


def test_a_wide_forward_search_takes_the_best_column_at_each_step():
    x, y = wide_table(columns=120)
    chosen = []
    for _ in range(3):
        fits = {c: LinearRegression().fit(x[[*chosen, c]].values, y) for c in x if c not in chosen}
        chosen.append(max(fits, key=lambda c: fits[c].score(x[[*chosen, c]].values, y)))
    result = regcli.select(x.assign(y=y), "y", top=3, criterion="aic")
    assert result["selected"] == chosen
    aic = smf.ols("y ~ " + "+".join(chosen), x.assign(y=y)).fit().aic + 2  # the variance counts too
    assert result["steps"][-1]["score"] == pytest.approx(aic)


@pytest.mark.parametrize(
    ("measure", "peer"),
    [("pearson", stats.pearsonr), ("spearman", stats.spearmanr), ("kendall", stats.kendalltau)],
)
def test_past_the_limit_corr_gives_the_ranking_alone(monkeypatch, measure, peer):
    monkeypatch.setattr(limits, "TERMS", 50)
    x, y = wide_table(columns=110)
    x.iloc[::7, 3], x["x5"] = np.nan, 1.0
    result = regcli.corr(x.assign(y=y), "y", method=measure)
    assert (result["matrix"], result["constant"], len(result["ranking"])) == (None, ["x5"], 110)
    for entry in result["ranking"][:-1]:
        rows = x[entry["column"]].notna()
        assert (entry["value"], entry["p_value"]) == pytest.approx(
            tuple(peer(x[entry["column"]][rows], y[rows]))
        )
    sizes = [abs(entry["value"]) for entry in result["ranking"][:-1]]
    assert sizes == sorted(sizes, reverse=True)
    with pytest.raises(regcli.DataError, match="against one in -y"):
        regcli.corr(x)


def test_only_a_penalty_or_a_search_passes_the_limit_on_terms(monkeypatch):
    monkeypatch.setattr(limits, "TERMS", 200)
    x, y = wide_table()
    assert len(regcli.fit(x.assign(y=y), "y", method="ridge").coefficients) == 301
    assert regcli.select(x.assign(y=y), "y", strategy="filter", top=1)["selected"] == ["x7"]
    assert regcli.select(x.assign(y=1 * (y > 0)), "y", top=1, k=2)["selected"] == ["x7"]
    with pytest.raises(regcli.DataError, match="a ridge or lasso penalty takes"):
        regcli.fit(x.assign(y=y), "y")
    x, y = wide_table(rows=250)
    with pytest.raises(regcli.DataError, match="the limit is 200"):
        regcli.fit(x.assign(y=y), "y", method="ridge")


@pytest.fixture(scope="module")
def levels():
    random, rows = np.random.default_rng(2), 4000
    codes, x = np.arange(rows) % 160, random.normal(50, 3, rows)
    count = random.poisson(np.exp(1 + random.normal(size=160)[codes] / 3 + (x - 50) / 10))
    return pd.DataFrame(
        {"g": [f"g{code:03}" for code in codes], "x": x, "count": count, "event": 1 * (count > 2)}
    )


def test_many_levels_without_a_penalty(levels):
    model = regcli.fit(levels, formula="count ~ g + x", method="poisson", se="classical")
    peer = smf.glm("count ~ g + x", levels, family=families.Poisson()).fit(tol=1e-12)
    assert_allclose(column(model, "estimate"), peer.params, atol=1e-9)
    assert_allclose(column(model, "std_error"), peer.bse, rtol=1e-6)
    assert model["metrics"]["deviance"] == pytest.approx(peer.deviance)


@pytest.mark.parametrize(
    ("target", "method", "peer"),
    [
        ("event", "logistic", LogisticRegression(alpha=30, solver="newton-cholesky", **EXACT)),
        ("count", "poisson", PoissonRegressor(alpha=30 / 4000, solver="newton-cholesky", **EXACT)),
    ],
)
def test_many_levels_with_a_ridge(levels, target, method, peer):
    model = regcli.fit(levels, target, features="g,x", method=method, penalty="ridge", lambda_=30)
    x = pd.get_dummies(levels.g, drop_first=True, dtype=float).assign(x=levels.x)
    scaler = StandardScaler().fit(x)
    slopes = peer.fit(scaler.transform(x), levels[target]).coef_.ravel() / scaler.scale_
    assert_allclose(
        column(model, "estimate"), [*(peer.intercept_ - [slopes @ scaler.mean_]), *slopes], atol=1e-7
    )


@pytest.mark.parametrize("classes", [2, 3])
def test_a_screened_search_of_a_classifier_adds_what_refitting_would(classes):
    x, y = wide_table(rows=300, columns=110)
    x = x.iloc[:, [7, 100, 33, *range(40, 50)]].assign(twin=x.x7 + np.random.default_rng(0).normal(size=300))
    labels = pd.qcut(y + np.random.default_rng(1).logistic(size=300), classes, labels=False)
    chosen = []
    for _ in range(4):
        fits = {c: MNLogit(labels, x[[*chosen, c]].assign(one=1)).fit(disp=0) for c in x if c not in chosen}
        chosen.append(max(fits, key=lambda c: fits[c].llf))
    assert regcli.select(x.assign(y="c" + labels.astype(str)), "y", top=4, k=2)["selected"] == chosen


@pytest.fixture(scope="module")
def noisy_levels(levels):
    random = np.random.default_rng(3)
    y = levels.x / 3 + np.sin(np.arange(len(levels)) % 160) + random.standard_t(3, len(levels))
    table = levels.assign(y=y, w=random.uniform(0.5, 2, len(y)), site=random.integers(40, size=len(y)))
    return table.assign(region=table.site % 5, grade=np.digitize(y, [16, 17.5]), day=table.index // 8)


@pytest.mark.parametrize(
    ("options", "kind"),
    [
        ({"se": "hc1"}, {"cov_type": "HC1"}),
        ({"se": "hc3"}, {"cov_type": "HC3"}),
        ({"cluster": "site", "se": "hc1"}, None),
    ],
)
def test_robust_errors_with_many_levels(noisy_levels, options, kind):
    kind = kind or {"cov_type": "cluster", "cov_kwds": {"groups": noisy_levels.site}}
    model = regcli.fit(noisy_levels, formula="y ~ g + x", weights="w", **options)
    peer = smf.wls("y ~ g + x", noisy_levels, weights=noisy_levels.w).fit(**kind)
    assert_allclose(column(model, "std_error"), peer.bse, rtol=1e-8)


@pytest.mark.parametrize(
    ("target", "options"),
    [
        ("y", {"method": "huber"}),
        ("y", {"method": "huber", "weights": "w", "se": "hc3"}),
        ("y", {"method": "quantile", "quantile": 0.3}),
        ("y", {"method": "quantile", "weights": "w", "cluster": "site"}),
        ("y", {"cluster": "region"}),
        ("y", {"cluster": "g"}),
        ("y", {"se": "hac"}),
        ("y", {"se": "hac", "order_by": "day"}),
        ("event", {"penalty": "firth", "se": "hc1"}),
        ("count", {"method": "poisson", "se": "hc3"}),
        ("grade", {"method": "ordinal", "penalty": "ridge", "lambda_": 1}),
    ],
)
def test_sparse_levels_give_the_figures_of_dense_ones(noisy_levels, monkeypatch, target, options):
    """The dense route is the one that is compared with R."""
    table = noisy_levels[noisy_levels.g < "g105"]
    with monkeypatch.context() as patch:
        patch.setattr("regcli.design.design._FEWEST_SPARSE_COLUMNS", 10**6)
        expected = regcli.fit(table, target, features="g,x", **options).coefficients
    found = regcli.fit(table, target, features="g,x", **options).coefficients
    pd.testing.assert_frame_equal(found, expected, rtol=1e-5, atol=1e-7)
