"""What must not change a curve's fit or its errors."""

import numpy as np
import pandas as pd
import pytest
from conftest import column
from numpy.testing import assert_allclose

import regcli

X = np.linspace(0, 12, 40)
CURVES = {  # the signal, and which parameters are in the target's units
    "y ~ a*exp(-k*x) + c": (9 * np.exp(-X / 3) + 2, [True, False, True]),
    "y ~ a + b*(x > k)": (2 + 3 * (X > 5), [True, True, False]),
    "sine": (2 + 3 * np.sin(2 * X + 1), [True, False, False, True]),
}


@pytest.mark.parametrize(("curve", "errors"), list(zip(CURVES, ["hc3", "hc1", "classical"], strict=True)))
def test_order_scale_units_and_frequencies(curve, errors):
    signal, has_units = CURVES[curve]
    random = np.random.default_rng(0)
    table = pd.DataFrame({"x": X, "y": signal + 0.3 * random.normal(size=40), "w": random.uniform(1, 3, 40)})
    counts = random.integers(1, 4, 40)
    repeated = table.loc[table.index.repeat(counts)]

    def figures(rows, **options):
        options |= {"features": "x", "target": "y"} if curve == "sine" else {}
        model = regcli.fit(rows, curve=curve, weights="w", se=errors, **options)
        return np.array([column(model, "estimate"), column(model, "std_error")])

    expected = figures(repeated)
    assert np.isfinite(expected[:, :2]).all()
    assert_allclose(figures(repeated.sample(frac=1, random_state=0)), expected, 1e-7)
    assert_allclose(figures(table.assign(n=counts), frequency="n"), expected, 1e-7)
    for factor in (1e-12, 1e12):
        assert_allclose(figures(repeated.assign(w=repeated.w * factor)), expected, 1e-7)
        assert_allclose(
            figures(repeated.assign(y=repeated.y * factor)), expected * np.where(has_units, factor, 1), 1e-7
        )
