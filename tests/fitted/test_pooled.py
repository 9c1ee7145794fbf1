"""Groups that are predicted together get what each would get alone."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import regcli
from regcli.fitted.pooled import shared_form


def _shops(count, seed, reach=1.0):
    """Make six shops whose prices lie far apart. The last has no large size, so its design differs."""
    random = np.random.default_rng(seed)
    shop = random.integers(6, size=count)
    spread = reach * random.uniform(-1, 1, count)
    size = np.where(shop == 5, random.choice(["m", "s"], count), random.choice(["l", "m", "s"], count))
    signal = spread * (shop - 2) / 2 + random.normal(size=count)
    return pd.DataFrame(
        {
            "shop": [f"shop {number}" for number in shop],
            "price": 10.0**shop * (3 + spread),
            "size": size,
            "hours": random.uniform(1, 2, count),
            "y": signal,
            "visits": random.poisson(np.exp(1 + signal / 3)),
            "mood": np.array(["bad", "fair", "good"])[np.digitize(signal, [-0.5, 0.5])],
        }
    )


def _new_rows():
    rows = _shops(300, seed=1, reach=1.2)
    rows.loc[::17, "price"] = np.nan
    rows.loc[::41, "size"] = "xl"
    return rows


MODELS = [
    ({"formula": "y ~ price * size"}, "prediction"),
    ({"formula": "y ~ poly(price, 3)", "weights": "hours"}, "prediction"),
    ({"formula": "y ~ log(price) + size", "missing": "impute"}, None),
    ({"formula": "y ~ price + size", "method": "ridge", "lambda_": 1}, "prediction"),
    ({"formula": "visits ~ price + hours + offset(hours)", "method": "poisson"}, "confidence"),
    ({"formula": "mood ~ price + size", "method": "softmax"}, None),
]


@pytest.mark.parametrize(("options", "interval"), MODELS)
def test_each_row_gets_its_own_groups_prediction(options, interval):
    model = regcli.fit(_shops(900, seed=0), by="shop", **options)
    rows = _new_rows()
    together = model.predict(rows, interval=interval).select_dtypes(float)
    for shop, fitted in model.fitted.of_each_group().items():
        alone = regcli.Model(fitted).predict(rows[rows.shop == shop], interval=interval)
        assert_allclose(together.loc[alone.index], alone[together.columns], rtol=1e-10)


def test_a_loaded_models_groups_share_a_form_unless_their_levels_differ(tmp_path):
    regcli.fit(_shops(900, seed=0), formula="y ~ price + size", by="shop").save(tmp_path / "model.json")
    predictors = regcli.load(tmp_path / "model.json").fitted.predictor.groups.values()
    assert len({shared_form(predictor, None) for predictor in predictors}) == 2


def test_each_row_is_held_to_its_own_groups_range():
    training = _shops(900, seed=0)
    rows = _shops(300, seed=1, reach=1.2)
    prices = training.groupby("shop").price
    is_inside = rows.price.between(rows.shop.map(prices.min()), rows.shop.map(prices.max()))
    model = regcli.fit(training, formula="y ~ price", by="shop")
    (notice,) = model.predict(rows).attrs["notices"]
    assert f"{np.count_nonzero(~is_inside)} " in notice["message"]
    assert not model.predict(rows[is_inside]).attrs["notices"]


def test_scores_do_not_depend_on_how_many_rows_wait(monkeypatch, small_blocks, tmp_path):
    model = regcli.fit(_shops(900, seed=0), formula="y ~ price", by="shop", weights="hours")
    _new_rows().to_csv(tmp_path / "new.csv", index=False)
    at_once = model.score(tmp_path / "new.csv").table
    small_blocks()
    monkeypatch.setattr("regcli.fitted.groups._ROWS_FOR_A_GROUP", 5)
    pd.testing.assert_frame_equal(model.score(tmp_path / "new.csv").table, at_once)
