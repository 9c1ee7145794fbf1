import contextlib
import functools
import gc
import io
import json
import os
import sqlite3
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_limits

from regcli.cli.main import run

ROOT = Path(__file__).parent.parent
SAMPLES = ROOT / "sample_data"
os.environ["REGCLI_DEBUG"] = "1"  # a fault in regcli must fail a test, not pass for a clear error
# Without saved bytecode, each subprocess would compile regcli again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
# As in the program itself, garbage is seldom collected, since fits leave little of it.
gc.set_threshold(100_000)


def pytest_collection_finish():
    """Spare later garbage collections the libraries and the tests, which live until the end."""
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def one_blas_thread():
    """Each core already runs tests of its own."""
    import scipy.linalg  # noqa: F401 - it brings a second BLAS

    with threadpool_limits(1):
        yield


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out, parse_constant=pytest.fail)

    @property
    def frame(self):
        assert self.code == 0, self.err
        return pd.read_csv(io.StringIO(self.out), skip_blank_lines=False)


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Runs the command in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")

    def invoke(*arguments, stdin=b""):
        data = stdin.encode() if isinstance(stdin, str) else stdin
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(data)))
        out, err = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True), io.StringIO()
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            code = run(list(map(str, arguments)))
        return Outcome(code, out.buffer.getvalue().decode(), err.getvalue())

    return invoke


@pytest.fixture
def small_blocks(monkeypatch):
    """Sets the sizes that usually take megabytes to reach."""

    def shrink(block=700, sample=1500):
        monkeypatch.setattr("regcli.tables.text.chunks.BLOCK_BYTES", block)
        monkeypatch.setattr("regcli.tables.text.chunks.TAIL_BYTES", 300)
        monkeypatch.setattr("regcli.tables.text.reader.SAMPLE_BYTES", sample)
        monkeypatch.setattr("regcli.design.training.rows.MEMORY_BYTES", 4000)
        monkeypatch.setattr("regcli.design.training.rows.SPECULATIVE_BYTES", 2000)

    return shrink


def make_table(rows=150, seed=0):
    """Unlike scales, a correlation, a category, and a target of every kind."""
    random = np.random.default_rng(seed)
    a, noise = random.normal(size=(2, rows))
    b, c = 500 + 80 * (0.6 * a + random.normal(size=rows)), random.uniform(0, 0.02, rows)
    g = random.choice(["p", "q", "r"], rows)
    signal = 0.8 * a - 0.004 * (b - 500) + 30 * c + 0.6 * (g == "q")
    table = pd.DataFrame({"a": a, "b": b, "c": c, "g": g}).assign(
        w=random.uniform(0.5, 3, rows),
        site=random.integers(12, size=rows),
        y=10 + signal + noise * (0.5 + 0.2 * np.abs(a)),
        count=random.poisson(np.exp(1 + 0.5 * signal) * random.gamma(4, 1 / 4, rows)),
        size=random.gamma(6, np.exp(0.4 * signal)),
        event=np.where(signal + random.logistic(size=rows) > 0.5, "yes", "no"),
        kind=np.array(["hi", "lo", "mid"])[np.digitize(signal + random.logistic(size=rows), [0, 1.2])],
    )
    return table.assign(grade=table.kind.map({"lo": 1, "mid": 2, "hi": 3}))


@pytest.fixture
def table():
    return make_table()


FEATURES = "a,b,g,c"
FORMULA = "a + b + g + c"
TARGET_OF = {
    "number": "y",
    "any": "y",
    "count": "count",
    "positive": "size",
    "two classes": "event",
    "classes": "kind",
    "ordered classes": "grade",
}


CURVES = {"a,b,g": "k*exp(r*a) + m*b", "a,g": "k*exp(r*a)", "a,b,third": "k*exp(r*a) + m*b + t*third"}
CURVES["a,b,g,c"] = "k*exp(r*a) + m*b + t*c"


def modelling(method, features):
    """The options that fit a method to some features, of which a curve takes the numbers."""
    target = TARGET_OF[method.target]
    if method.name == "curve":
        return {"method": "curve", "curve": f"{target} ~ {CURVES[features]}"}
    return {"method": method.name, "target": target, "features": features}


def matrix(frame):
    return np.column_stack([frame.a, frame.b, frame.g == "q", frame.g == "r", frame.c]).astype(float)


def with_constant(frame):
    return np.column_stack([np.ones(len(frame)), matrix(frame)])


def column(model, name):
    return model.coefficients[name].to_numpy(dtype=float)


def codes(result):
    return [notice.code for notice in result.notices]


def in_sqlite(query, frame):
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        frame.to_sql("data", database, index=False)
        return pd.read_sql(query, database)


@functools.cache
def _duckdb():
    import duckdb

    return duckdb.connect(config={"threads": 1})


def in_duckdb(query, frame):
    database = _duckdb()
    database.register("data", frame)
    return database.sql(query).df()


ENGINES = {"SQLite": in_sqlite, "DuckDB": in_duckdb}


def assert_exports_agree(model, new, **reading):
    new = new.reset_index(drop=True)
    expected = model.predict(new, **reading)
    if model["classes"]:  # the exports give a class as its label
        expected["prediction"] = expected.prediction.map(
            lambda label: str(label).removesuffix(".0"), "ignore"
        )
    query = model.export("sql")
    for name, engine in ENGINES.items():
        from_sql = engine(query, new).iloc[:, -expected.shape[1] :]
        from_sql = from_sql.astype(expected.dtypes)
        pd.testing.assert_frame_equal(expected, from_sql, rtol=1e-9, atol=1e-12, obj=name)
    module = {}
    exec(model.export("python"), module)
    from_python = pd.Series([module["predict"](row) for row in new.to_dict("records")], name="prediction")
    pd.testing.assert_series_equal(from_python, expected.prediction, check_dtype=False, rtol=1e-9)
    if model["classes"]:
        shares = pd.DataFrame([module["probabilities"](row) or {} for row in new.to_dict("records")])
        np.testing.assert_allclose(shares, expected.iloc[:, 1:], 1e-9, 1e-14)


@pytest.fixture
def folded(table):
    return table.assign(fold=np.arange(len(table)) % 5)


def pooled_mse(estimator, x, y, splitter):
    x, y = np.asarray(x), np.asarray(y)
    errors = [
        y[test] - estimator.fit(x[train], y[train]).predict(x[test]) for train, test in splitter.split(x)
    ]
    return np.mean(np.concatenate(errors) ** 2)


@pytest.fixture
def frame():
    """Columns of every kind, with gaps."""
    table = make_table(200)[["a", "g", "site", "y"]].assign(
        day=pd.date_range("2024-01-01", periods=200).astype(str)
    )
    table.loc[:9, "a"], table.loc[5:14, "g"] = np.nan, None
    return table.assign(flag=table.site > 3, **{"odd name": table.site * 2})
