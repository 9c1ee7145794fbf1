"""Comparisons with labels and quoted codes inside a curve."""

import numpy as np
import pytest
from conftest import assert_exports_agree, column
from scipy.optimize import curve_fit

import regcli


@pytest.mark.parametrize(
    ("comparison", "options", "holds"),
    [
        ('g == "q"', {}, "g == 'q'"),
        ('"q" != g', {}, "g != 'q'"),
        ('site == "2"', {}, "site == 2"),
        ("site == 2", {"categorical": "site"}, "site == 2"),
    ],
)
def test_a_curve_compares_a_label(table, tmp_path, comparison, options, holds):
    def curve(a, top, shift, rate):
        return (top + shift * table.eval(holds).to_numpy()) * np.exp(rate * a)

    expected, _ = curve_fit(curve, table.a, table.y, [10, 0, 0], xtol=1e-14, ftol=1e-14)
    fitted = regcli.fit(table, curve=f"y ~ (top + shift*({comparison}))*exp(rate*a)", **options)
    fitted.save(tmp_path / "m.json")
    model = regcli.load(tmp_path / "m.json")
    np.testing.assert_allclose(column(model, "estimate"), expected, 1e-5)
    np.testing.assert_allclose(model.predict(table).prediction, curve(table.a, *expected), 1e-6)
    assert_exports_agree(model, table.assign(g=table.g.where(table.index > 0)))


@pytest.mark.parametrize(
    "model", [{"curve": 'y ~ u + v*(code == "3.10")'}, {"formula": 'y ~ I(code == "3.10")'}]
)
def test_a_quoted_code_goes_by_its_spelling(tmp_path, model):
    (tmp_path / "t.csv").write_text("code,y\n3.1,1\n3.1,3\n3.10,6\n3.10,8\n4,2\n")
    np.testing.assert_allclose(column(regcli.fit(tmp_path / "t.csv", **model), "estimate"), [2, 5])


@pytest.mark.parametrize(
    ("curve", "advice"), [("y ~ k*(g == q)", "in quotes"), ('y ~ k*a + (m == "q")', "compared with a column")]
)
def test_labels_and_text_are_for_comparing(table, curve, advice):
    with pytest.raises(regcli.RegcliError, match=advice):
        regcli.fit(table, curve=curve)
