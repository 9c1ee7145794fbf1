"""Residuals, thresholds, intervals, grids and slow pipes."""

import os
import select
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from conftest import FEATURES
from numpy.testing import assert_allclose
from sklearn.metrics import precision_recall_fscore_support

import regcli


def test_residuals(table):
    model = regcli.fit(table, formula="log(y) ~ a")
    predicted = model.predict(table.assign(y=table.y.where(table.index > 0)), residuals=True)
    assert_allclose(predicted.residual[1:], (table.y - predicted.prediction)[1:])
    assert predicted.residual.isna().sum() == 1 and predicted.prediction.notna().all()
    predicted = regcli.fit(table, formula="event ~ a").predict(table, residuals=True)
    assert_allclose(predicted.residual, (table.event == "yes") - predicted.p_yes)


@pytest.mark.parametrize(("target", "threshold"), [("event", None), ("event", 0.3), ("kind", None)])
def test_precision_and_recall(table, target, threshold):
    model = regcli.fit(table, target, features=FEATURES, weights="w")
    predicted = model.predict(table, threshold=threshold)
    if target == "event":
        assert list(predicted.prediction == "yes") == list(predicted.p_yes >= (threshold or 0.5))
    average = {"average": "binary", "pos_label": "yes"} if target == "event" else {"average": "macro"}
    expected = precision_recall_fscore_support(
        table[target], predicted.prediction, sample_weight=table.w, zero_division=0, **average
    )
    for metrics in [
        model.score(table, threshold=threshold)["metrics"],
        *([] if threshold else [model.metrics]),
    ]:
        assert [metrics[name] for name in ("precision", "recall", "f1")] == pytest.approx(expected[:3])
        assert metrics["accuracy"] == pytest.approx(
            np.average(predicted.prediction == table[target], weights=table.w)
        )


def test_the_interval_of_a_probability(table):
    peer = smf.glm(
        "e ~ a + g", table.assign(e=1 * (table.event == "yes")), family=sm.families.Binomial()
    ).fit()
    predicted = regcli.fit(table, formula="event ~ a + g").predict(table, interval="confidence", level=0.8)
    assert_allclose(predicted[["lower", "upper"]], peer.get_prediction(table).conf_int(alpha=0.2), rtol=1e-5)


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
