"""Steps, waves and peaks: that they are found, and that the search does not flatter their tests."""

import numpy as np
import pandas as pd
import pytest
from conftest import codes, column
from numpy.testing import assert_allclose

import regcli

STEP = "y ~ a + b*(x > k)"


def with_noise(x, signal, seed=0):
    return pd.DataFrame({"x": x, "y": signal + np.random.default_rng(seed).normal(size=len(x))})


@pytest.mark.parametrize(
    ("curve", "terms"),
    [
        (STEP, lambda x, is_past: [x**0, is_past]),
        ("y ~ a*(x <= k) + b*(k < x)", lambda x, is_past: [x**0, is_past]),
        ("y ~ a*(1 + b*(x - k > 0))", lambda x, is_past: [x**0, is_past]),
        ("y ~ a + (x > k)*(b + c*(x - k))", lambda x, is_past: [x**0, is_past, is_past * x]),
    ],
)
def test_a_step_is_where_trying_every_place_puts_it(curve, terms, small_blocks):
    small_blocks()
    x = np.random.default_rng(1).integers(150, size=4500).astype(float)
    table = with_noise(x, 3 + 0.15 * (x > 90))
    root_weights = np.sqrt(1 + x % 3)
    places = np.unique(x)[:-2] + 0.5
    sse = [
        np.linalg.lstsq((np.array(terms(x, x > k)) * root_weights).T, table.y * root_weights)[1][0]
        for k in places
    ]
    model = regcli.fit(table.assign(w=root_weights**2), curve=curve, weights="w")
    assert model.metrics["sse"] == pytest.approx(min(sse), 1e-9)
    assert model.coefficients.set_index("term").estimate["k"] == places[np.argmin(sse)]


def test_a_step_keeps_to_its_bounds():
    x = np.arange(100.0)
    table = with_noise(x, 9 * (x > 20) - 18 * (x > 50) + 20 * (x > 80))
    assert column(regcli.fit(table, curve=STEP, bounds="k=:60,b=0:"), "estimate")[2] == 20.5


def test_a_step_that_cannot_be_swept_is_refused():
    with pytest.raises(regcli.UsageError, match="Cannot search for 'm'"):
        regcli.fit(with_noise(np.arange(20.0), 0), curve="y ~ a + b*(abs(x - m) < 3)")


def test_a_faint_sine_of_thousands_of_cycles_is_found():
    x = np.arange(80_000.0)
    model = regcli.fit(with_noise(x, 0.1 * np.sin(2 * np.pi * x / 24 + 1)), curve="sine")
    assert column(model, "estimate")[1] == pytest.approx(24, 1e-4)
    assert not codes(model)


X = np.arange(40.0)
SHAPES = {
    "sine": ({"curve": "sine"}, "amplitude", 1.7 * np.sin(X)),
    "step": ({"curve": STEP}, "b", 2.2 * (X > 15)),
    "peak": (
        {"curve": "peak", "bounds": "width=1:8,centre=0:39"},
        "height",
        4 * np.exp(-((X - 15) ** 2) / 18),
    ),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_noise_is_seldom_a_finding_and_a_real_effect_is(shape):
    options, height, signal = SHAPES[shape]

    def is_significant(signal, seed):
        model = regcli.fit(with_noise(X, signal, seed), **options)
        return model.coefficients.set_index("term").p_value[height] < 0.05

    assert np.mean([is_significant(0, seed) for seed in range(10)]) <= 0.1
    assert all(is_significant(signal, seed) for seed in range(2))


@pytest.mark.parametrize("errors", ["classical", "hc3"])
def test_only_what_rests_on_a_chance_wave_is_withheld(errors):
    x = np.arange(200.0)
    model = regcli.fit(with_noise(x, 4 * (x > 80)), curve=f"{STEP} + c*sin(w*x)", se=errors)
    assert codes(model) == ["searched", "step"]
    assert list(model.coefficients.term[model.coefficients.std_error.notna()]) == ["a", "b"]
    assert model.test("c = 0")["p_value"] is None
    assert model.predict(at={"x": 7}, interval="confidence").lower.isna().all()


def test_a_bend_that_lies_on_a_row_keeps_its_errors():
    x = np.arange(200.0)
    table = with_noise(x, 0.03 * (x - 100).clip(0))
    model = regcli.fit(table, curve="y ~ a + b*x + c*(x - k)*(x > k)")
    sse = [np.linalg.lstsq(np.c_[x**0, x, (x - k).clip(0)], table.y)[1][0] for k in np.arange(80, 120, 0.5)]
    assert model.metrics["sse"] == pytest.approx(min(sse))
    assert not codes(model) and model.coefficients.std_error.notna().all()


def test_a_real_step_has_the_errors_of_two_means():
    table = with_noise(X, 9 * (X > 15))
    variance = table.y.groupby(X > 15).var(ddof=0) @ [16, 24] / 38
    expected = np.sqrt([variance / 16, variance / 16 + variance / 24, np.nan])
    assert_allclose(column(regcli.fit(table, curve=STEP), "std_error"), expected)
