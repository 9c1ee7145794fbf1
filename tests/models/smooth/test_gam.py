"""The additive model, and the leaderboards in which it competes."""

import numpy as np
import pandas as pd
import pytest
from conftest import assert_exports_agree, codes

import regcli


def interacting(rows, seed):
    """Make a table in which w bends, u and v interact, and idle does nothing."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.normal(size=(rows, 4)), columns=["u", "v", "w", "idle"])
    signal = np.sin(2 * table.w) + 1.5 * table.u * table.v
    return table.assign(y=signal + random.normal(0, 0.3, rows), won=signal + random.logistic(size=rows) > 0)


@pytest.mark.parametrize("target", ["y", "won"])
def test_gam_finds_the_interaction_and_drops_the_idle_column(target):
    model = regcli.fit(interacting(1500, 0), target, features="u,v,w,idle", method="gam")
    edf = {smooth["term"]: smooth["edf"] for smooth in model["smooths"]}
    assert edf.keys() & {"s(u, v)", "s(v, u)"}
    assert edf["s(idle)"] < 1.5 < edf["s(w)"]
    assert model.coefficients.p_value.isna().all()
    assert_exports_agree(model, interacting(5, 1))
    if target == "y":
        assert model.score(interacting(1000, 1))["metrics"]["rmse"] < 0.36


def test_the_leaderboard_tries_a_log_for_a_target_that_multiplies():
    table = interacting(300, 0)
    table = table[["u", "v"]].assign(price=np.exp(5 + table.u + 0.5 * table.v + 0.1 * table.idle))
    validation = regcli.cv(table)
    assert validation["best"]["log_target"] and "--log-target" in validation["best"]["command"]
    assert not regcli.cv(table.assign(price=np.log(table.price))).table.log_target.any()


def test_with_a_time_split_the_winner_can_forecast():
    days = pd.date_range("2020-01-01", periods=400)
    random = np.random.default_rng(0)
    table = pd.DataFrame({"day": days.strftime("%Y-%m-%d"), "heat": random.normal(size=400)})
    table["sales"] = 0.05 * np.arange(400) + table.heat**2 + random.normal(size=400)
    model = regcli.cv(table).model
    later = model.predict(pd.DataFrame({"day": ["2022-01-01"], "heat": [0]})).prediction[0]
    assert later == pytest.approx(0.05 * 731, rel=0.1)


def test_runners_up_within_noise_are_marked():
    table = interacting(300, 0).drop(columns=["won", "y"])
    validation = regcli.cv(table.assign(y=table.u + table.pop("idle")), method="mean,ols,ridge,huber")
    close = validation.table.set_index("method").close
    assert not close["mean"] and close.drop(["mean", validation["best"]["method"]]).all()


def test_a_few_rows_that_decide_the_ranking_are_named():
    table = interacting(400, 0)
    table = table[["u"]].assign(y=np.sin(2 * table.u) + 0.2 * table.idle)
    table.loc[17] = [40, 0]
    assert "fragile" in codes(regcli.cv(table, method="gam,mean"))
