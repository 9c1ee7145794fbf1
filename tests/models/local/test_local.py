"""Local and kernel models against scikit-learn and their definitions."""

import numpy as np
import pandas as pd
import pytest
from conftest import SAMPLES, codes, make_table
from numpy.testing import assert_allclose
from sklearn.kernel_ridge import KernelRidge
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

import regcli


def scaled(frame, train):
    """Standardise the numbers as training does, and add a 0/1 column for each level."""
    numbers = (frame[["a", "b"]] - train[["a", "b"]].mean()) / train[["a", "b"]].std(ddof=0)
    return np.column_stack([numbers, *(frame.g == level for level in "pqr")]).astype(float)


def local_line(x, y, weights, query):
    root = np.sqrt(weights)[:, None]
    return np.linalg.lstsq(np.column_stack([np.ones(len(x)), x - query]) * root, y * root[:, 0])[0][0]


@pytest.fixture
def new():
    return make_table(25, seed=1)


@pytest.mark.parametrize("most_cells", [1 << 25, 0], ids=["by sums", "one by one"])
def test_lwlr(table, new, most_cells, monkeypatch):
    monkeypatch.setattr("regcli.models.local.level_sums._MOST_PRODUCT_CELLS", most_cells)
    monkeypatch.setattr("regcli.models.local.level_sums._TILE_ROWS", 40)
    tau = 0.8
    model = regcli.fit(table, "y", features="a,b,g", method="lwlr", tau=tau)
    x = scaled(table, table)
    expected = []
    for query in scaled(new, table):
        weights = np.exp(-np.square(x - query).sum(axis=1) / (2 * tau**2))
        expected.append(local_line(x, table.y, weights, query))
    assert_allclose(model.predict(new).prediction, expected)


@pytest.mark.parametrize(
    "options", [{"method": "lwlr", "tau": 0.5}, {"method": "kernel-ridge", "gamma": 1, "lambda_": 1}]
)
def test_a_weight_of_two_is_the_row_twice(table, new, options):
    weighted = regcli.fit(
        table.assign(w=np.where(table.index < 50, 2, 1)), "y", features="a,b", weights="w", **options
    )
    repeated = regcli.fit(pd.concat([table, table[:50]]), "y", features="a,b", **options)
    assert_allclose(weighted.predict(new), repeated.predict(new))


def test_lwlr_stays_sensible_where_weights_underflow_and_x_repeats():
    cubic = pd.read_csv(SAMPLES / "cubic.csv")
    model = regcli.fit(pd.concat([cubic, cubic]), method="lwlr", tau=0.05, no_standardize=True)
    predicted = model.predict(pd.DataFrame({"x": [0.5, 1, 40, -1e9]})).prediction
    assert_allclose(predicted, [cubic.y[3:5].mean(), cubic.y[4], cubic.y[6], cubic.y[0]])


@pytest.mark.parametrize("dimensions", [10, 0], ids=["tree", "scan"])
@pytest.mark.parametrize("distance", ["euclidean", "manhattan"])
@pytest.mark.parametrize(("aggregate", "weights"), [("mean", "uniform"), ("distance", "distance")])
def test_knn(table, new, distance, aggregate, weights, dimensions, monkeypatch):
    monkeypatch.setattr("regcli.models.local.neighbour_search._TREE_DIMENSIONS", dimensions)
    monkeypatch.setattr("regcli.models.local.neighbour_search._BUNDLE_SIZE", 4)
    options = {
        "features": "a,b,g",
        "method": "knn",
        "neighbors": 7,
        "distance": distance,
        "aggregate": aggregate,
    }
    x = scaled(table, table)
    queries = scaled(new, table)
    peer = KNeighborsRegressor(7, weights=weights, metric=distance).fit(x, table.y)
    assert_allclose(regcli.fit(table, "y", **options).predict(new).prediction, peer.predict(queries))
    voter = KNeighborsClassifier(7, weights=weights, metric=distance).fit(x, table.kind)
    with_a_spare_vote = (7 * voter.predict_proba(queries) + 1 / 3) / 8
    assert_allclose(regcli.fit(table, "kind", **options).predict(new).iloc[:, 1:], with_a_spare_vote)


@pytest.mark.parametrize("aggregate", ["linear", "lwlr"])
def test_knn_lines(table, new, aggregate):
    options = {"method": "knn", "neighbors": 20, "aggregate": aggregate, "distance": "chebyshev"}
    x = scaled(table, table)[:, :2]
    expected = []
    for query in scaled(new, table)[:, :2]:
        distances = np.abs(x - query).max(axis=1)
        near = np.argsort(distances)[:20]
        gaussian_weights = np.exp(-((distances[near] / distances[near].max()) ** 2) / 2)
        weights = gaussian_weights if aggregate == "lwlr" else np.ones(20)
        expected.append(local_line(x[near], table.y.to_numpy()[near], weights, query))
    assert_allclose(regcli.fit(table, "y", features="a,b", **options).predict(new).prediction, expected)


@pytest.mark.parametrize("seed", range(8))
def test_tied_neighbours_share_the_last_place(seed):
    random = np.random.default_rng(seed)
    x = random.integers(5, size=(60, 2))
    y = random.normal(size=60)
    k = int(random.integers(1, 30))
    queries = random.integers(10, size=(20, 2)) / 2
    expected = []
    for query in queries:
        distances = np.abs(x - query).max(axis=1)
        kth_distance = np.sort(distances)[k - 1]
        closer = distances < kth_distance
        tied = distances == kth_distance
        expected.append((y[closer].sum() + y[tied].mean() * (k - closer.sum())) / k)
    frame = pd.DataFrame(x / 10, columns=["a", "b"]).assign(y=y).sample(frac=1, random_state=seed)
    model = regcli.fit(frame, method="knn", neighbors=k, distance="chebyshev", no_standardize=True)
    assert_allclose(model.predict(pd.DataFrame(queries / 10, columns=["a", "b"])).prediction, expected)


@pytest.mark.filterwarnings("ignore:Singular matrix")
@pytest.mark.parametrize(
    ("kernel", "options"),
    [
        ("rbf", {"gamma": 0.4}),
        ("linear", {}),
        ("poly", {"gamma": 0.5, "degree": 2}),
        ("tanh", {"gamma": 0.3}),
    ],
)
def test_kernel_ridge(table, new, kernel, options, monkeypatch):
    def predictions():
        model = regcli.fit(
            table, "y", features="a,b,g", method="kernel-ridge", kernel=kernel, lambda_=0.5, **options
        )
        return model, model.predict(new).prediction

    peer = KernelRidge(0.5, kernel=kernel.replace("tanh", "sigmoid"), **options)
    expected = (
        peer.fit(scaled(table, table), table.y - table.y.mean()).predict(scaled(new, table)) + table.y.mean()
    )
    assert_allclose(predictions()[1], expected)
    monkeypatch.setattr("regcli.models.local.kernel.EXACT_ROWS", 100)
    model, approximate = predictions()
    assert codes(model) == ["approximate"]
    assert_allclose(approximate, expected, rtol=1e-4)


@pytest.mark.parametrize("method", ["lwlr", "knn", "kernel-ridge"])
def test_tuning_finds_a_curve_and_saving_warns_of_the_rows(cli, method):
    random = np.random.default_rng(0)
    x = random.uniform(-3, 3, 300)
    text = pd.DataFrame({"x": x, "y": np.sin(3 * x) + 0.1 * random.normal(size=300)}).to_csv(index=False)
    outcome = cli("fit", "--method", method, "--test-size", 0.3, "--json", "-o", "m.json", stdin=text)
    assert outcome.json["test_metrics"]["r2"] > 0.95
    assert "210 training rows" in outcome.err


def test_a_job_beyond_memory_is_refused(table, monkeypatch):
    monkeypatch.setattr("os.sysconf", lambda name: 100)
    with pytest.raises(regcli.DataError, match="Use fewer rows"):
        regcli.fit(table, "y", features="a", method="kernel-ridge", lambda_=1, gamma=1)


@pytest.mark.parametrize("options", [{"method": "knn", "neighbors": 1}, {"method": "lwlr", "tau": 1e-6}])
def test_only_the_landmarks_are_remembered(table, options):
    model = regcli.fit(table, "y", features="a,b", landmarks=40, **options)
    assert np.isclose(model.predict(table).prediction, table.y, rtol=1e-12).sum() == 40
