"""Residuals, thresholds, grids, inverse prediction, slow pipes and --like."""

import os
import select
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from conftest import FEATURES, ROOT, make_table
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.metrics import precision_recall_fscore_support

import regcli


def test_residuals(table):
    model = regcli.fit(table, formula="log(y) ~ a")
    found = model.predict(table.assign(y=table.y.where(table.index > 0)), residuals=True)
    assert_allclose(found.residual[1:], (table.y - found.prediction)[1:])
    assert found.residual.isna().sum() == 1 and found.prediction.notna().all()
    found = regcli.fit(table, formula="event ~ a").predict(table, residuals=True)
    assert_allclose(found.residual, (table.event == "yes") - found.p_yes)


@pytest.mark.parametrize(("target", "threshold"), [("event", None), ("event", 0.3), ("kind", None)])
def test_precision_and_recall(table, target, threshold):
    model = regcli.fit(table, target, features=FEATURES, weights="w")
    found = model.predict(table, threshold=threshold)
    if target == "event":
        assert list(found.prediction == "yes") == list(found.p_yes >= (threshold or 0.5))
    average = {"average": "binary", "pos_label": "yes"} if target == "event" else {"average": "macro"}
    expected = precision_recall_fscore_support(
        table[target], found.prediction, sample_weight=table.w, zero_division=0, **average
    )
    for metrics in [
        model.score(table, threshold=threshold)["metrics"],
        *([] if threshold else [model.metrics]),
    ]:
        assert [metrics[name] for name in ("precision", "recall", "f1")] == pytest.approx(expected[:3])
        assert metrics["accuracy"] == pytest.approx(
            np.average(found.prediction == table[target], weights=table.w)
        )


def test_the_interval_of_a_probability(table):
    peer = smf.glm(
        "e ~ a + g", table.assign(e=1 * (table.event == "yes")), family=sm.families.Binomial()
    ).fit()
    found = regcli.fit(table, formula="event ~ a + g").predict(table, interval="confidence", level=0.8)
    assert_allclose(found[["lower", "upper"]], peer.get_prediction(table).conf_int(alpha=0.2), rtol=1e-5)


def test_ranges_make_a_grid_and_json_has_numbers(cli, frame):
    regcli.fit(frame, "y", features="a,g,day").save("m.json")
    rows = cli("predict", "m.json", "--at", "a=0.3:0:0.1,g=q,day=2024-01-30:2024-02-04:3", "--json").json
    assert [(row["a"], row["day"][5:]) for row in rows["predictions"]] == [
        (a, day) for a in (0.3, 0.2, 0.1, 0) for day in ("01-30", "02-02", "02-04")
    ]
    for text in ("0:1:0", "0:x", "0:1e9:1e-9"):
        assert cli("predict", "m.json", "--at", f"a={text},g=q,day=2024-01-01").code == 2
    text = 'zip;n;a;g;day\n007;3;"1,5";q;2024-01-01\n12;;NA;p;2024-01-01\n'
    rows = cli("predict", "m.json", "--json", stdin=text).json["predictions"]
    assert [(row["zip"], row["n"], row["a"]) for row in rows] == [("007", 3, 1.5), ("12", None, None)]
    assert list(regcli.fit(frame, "y", features="a").predict(at={"a": "0:1:0.5"}).a) == [0, 0.5, 1]


@pytest.mark.parametrize("interval", ["prediction", "confidence"])
def test_a_calibration_has_fiellers_interval(table, interval):
    peer = smf.ols("y ~ a", table).fit()
    (intercept, slope), covariance = peer.params, peer.cov_params().to_numpy()
    t_squared, gap = stats.t.isf(0.025, peer.df_resid) ** 2, intercept - 11
    noise = peer.scale * (interval == "prediction")
    variance = np.array([covariance[1, 1], 2 * covariance[0, 1], covariance[0, 0] + noise])
    ends = np.sort(np.roots([slope**2, 2 * slope * gap, gap**2] - t_squared * variance))
    found = regcli.fit(table, formula="y ~ a").predict(at={"y": 11}, solve_for="a", interval=interval)
    assert_allclose(found.iloc[0], [11, -gap / slope, *ends])


def test_solving_for_a_dose_a_logarithm_and_a_file(cli, table):
    model = regcli.fit(table, formula="event ~ a + g")
    values = model.coefficients.estimate
    found = model.predict(at="event=0.5,g=q", solve_for="a")
    assert found.prediction[0] == pytest.approx(-(values[0] + values[2]) / values[1])
    model = regcli.fit(table, formula="log(y) ~ log(size)")
    wanted = pd.DataFrame({"y": [*model.predict(table[:2]).prediction, 99, np.nan]})
    found = model.predict(wanted, solve_for="size")
    assert_allclose(found.prediction, [*table["size"][:2], np.nan, np.nan])
    assert "2 of 4 rows" in found.attrs["notices"][0]["message"]
    unbounded = regcli.fit(table, formula="y ~ w")
    y = unbounded.predict(table).prediction[0]
    assert unbounded.predict(at={"y": y}, solve_for="w", interval="prediction").lower.isna().all()


def test_a_calibration_reads_back_its_end_standards():
    standards = pd.DataFrame({"conc": [2, 4, 6, 8, 10, 12], "area": [0.9, 2.1, 3.1, 4.0, 4.9, 6.1]})
    slope, intercept = np.polyfit(standards.conc, standards.area, 1)
    read = regcli.fit(standards).predict(standards, solve_for="conc")
    assert_allclose(read.prediction, (standards.area - intercept) / slope)
    assert read.prediction[0] < 2 and read.prediction[5] > 12
    assert "training range" in read.attrs["notices"][0]["message"]


def test_a_saturating_calibration_is_followed_only_as_far_as_its_standards():
    standards = pd.DataFrame({"x": [0.02, 0.06, 0.11, 0.22, 0.56, 1.1], "y": [61, 102, 131, 155, 190, 204]})
    model = regcli.fit(standards, curve="michaelis-menten")
    vmax, km = model.coefficients.estimate
    read = model.predict(pd.DataFrame({"y": [204, 206, 500]}), solve_for="x")
    assert_allclose(read.prediction, [km * 204 / (vmax - 204), np.nan, np.nan])


@pytest.mark.parametrize(
    ("y", "words"), [(1, "Several values of a"), (-5, "No a in or near the training range")]
)
def test_no_single_solution(table, y, words):
    with pytest.raises(regcli.DataError, match=words):
        regcli.fit(table.assign(y=table.a**2), formula="y ~ a^2").predict(at={"y": y}, solve_for="a")


@pytest.mark.skipif(os.name != "posix", reason="pipes cannot be polled")
def test_a_slow_pipe_is_answered_row_by_row(tmp_path):
    regcli.fit(pd.DataFrame({"x": [0, 1, 2], "y": [1, 3, 5]})).save(tmp_path / "m.json")
    command = [sys.executable, "-m", "regcli", "predict", tmp_path / "m.json", "--keep", "x"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
        exchanges = [
            (b"A title\n\n", None),
            (b'x,note\n1,a\n2,"b\n', None),
            (b'c"\n0.', b"x,prediction\n1,3.0\n2,5.0\n"),
            (b"5,d\n", b"0.5,2.0\n"),
        ]
        for sent, answer in exchanges:
            process.stdin.write(sent)
            is_answered = select.select([process.stdout], [], [], 30 if answer else 0.2)[0]
            assert (process.stdout.read(999) if is_answered else None) == answer
        assert process.communicate(b"0,e")[0] == b"0,1.0\n"


def test_like_retrains_with_the_same_columns(table):
    old, new = table[["a", "b", "g", "y"]], make_table(seed=1)
    model = regcli.fit(old, method="ridge", log_target=True, k=3)
    expected = regcli.fit(new, "y", features="a,b,g", method="ridge", log_target=True, k=3)
    assert model.refit(new).to_dict() == expected.to_dict() != model.to_dict()
    line = model.refit(new, method="ols", exclude="b")
    assert line.to_dict() == regcli.fit(new, formula="log(y) ~ a + g").to_dict()
    assert list(model.refit(new, formula="y ~ c")["features"]) == ["c"]
    clustered = regcli.fit(table, formula="y ~ a + g", cluster="site", reference="g=r", weights="w")
    plain = clustered.refit(new, se="classical", weights="", formula="y ~ a")
    assert plain.to_dict() == regcli.fit(new, formula="y ~ a").to_dict()
    with pytest.raises(regcli.UsageError, match="formula uses 'g'"):
        clustered.refit(new, exclude="g")
    chosen = regcli.select(table, formula="y ~ a * w + site", criterion="bic")
    assert chosen.model.refit(new).anova().table.term.tolist() == chosen["terms"] == ["a"]


@pytest.mark.parametrize("name", ["ols_cluster", "knn_classes", "ols_formula", "ols_by"])
def test_like_reads_an_early_models_options(name):
    model = regcli.load(ROOT / "tests/saved_models/v1" / f"{name}.json")
    rows = pd.concat([pd.read_csv(ROOT / "tests/saved_models/rows.csv")] * 5, ignore_index=True)
    again = model.refit(rows.assign(y=rows.y + np.arange(30) / 100, a=rows.a + np.arange(30) / 100))
    assert [again[field] for field in ("method", "target", "features")] == [
        model[field] for field in ("method", "target", "features")
    ]
