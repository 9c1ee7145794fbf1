"""select against searches written out in full."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from conftest import codes, column, make_table
from numpy.testing import assert_allclose

import regcli

COLUMNS = ["a", "b", "c", "g", "w", "site"]


def bic(table, names):
    return smf.ols(f"y ~ {' + '.join(['1', *names])}", table).fit().bic


@pytest.mark.parametrize("seed", range(3))
def test_searches_by_bic(seed):
    table = make_table(60, seed)

    def selected(strategy):
        return set(
            regcli.select(table, "y", features=COLUMNS, strategy=strategy, criterion="bic")["selected"]
        )

    def stepwise(current, moves):
        while neighbours := moves(current):
            best = min(neighbours, key=lambda names: bic(table, names))
            if bic(table, best) >= bic(table, current):
                break
            current = best
        return current

    everything = [set(names) for size in range(7) for names in combinations(COLUMNS, size)]
    assert selected("best-subset") == min(everything, key=lambda names: bic(table, names))
    assert selected("forward") == stepwise(set(), lambda s: [s | {name} for name in set(COLUMNS) - s])
    assert selected("backward") == stepwise(set(COLUMNS), lambda s: [s - {name} for name in s])


@pytest.mark.parametrize("strategy", ["filter", "forward", "backward", "best-subset", "lasso"])
@pytest.mark.parametrize(
    ("target", "method"), [("y", None), ("event", None), ("count", "poisson"), ("y", "ridge")]
)
def test_every_strategy_finds_the_signal(strategy, target, method):
    table = make_table(900)
    result = regcli.select(table, target, features="w,a,g,site", method=method, strategy=strategy, top=2)
    assert set(result["selected"]) == {"a", "g"}
    assert len(result.model.coefficients) == 4


def test_a_filter_drops_one_of_a_redundant_pair_and_mi_sees_a_curve(table):
    frame = table[["a", "w", "c"]].assign(twin=table.a + table.c, y=table.y + 3 * (table.w - 1.75) ** 2)
    result = regcli.select(frame, strategy="filter", filter_by="mi", top=2)
    assert "w" in result["selected"] and len({"a", "twin"} & set(result["selected"])) == 1
    assert "redundant" in codes(regcli.select(frame, strategy="filter", threshold=0))


def test_the_saved_model_regains_rows_lost_to_unchosen_columns(table):
    table.loc[:9, "w"] = np.nan
    result = regcli.select(table, "y", features="a,w", top=1)
    assert (result["n"], result.model["n"]) == (140, 150)
    assert_allclose(
        column(result.model, "estimate"), column(regcli.fit(table, "y", features="a"), "estimate")
    )


def test_best_subset_states_its_limit():
    with pytest.raises(regcli.DataError, match="at most 20 columns"):
        regcli.select(pd.DataFrame(np.random.default_rng(0).normal(size=(50, 23))), strategy="best-subset")


def test_a_search_without_an_intercept(table):
    assert regcli.select(table, "event", features="a,w", no_intercept=True)["selected"][0] == "a"


def test_a_search_for_a_class_with_one_row(table):
    assert regcli.select(table.assign(event=table.index == 3), "event", features="a,w")["steps"]


def test_a_search_with_gaps_and_nearly_twin_categories(table):
    table["twin"] = np.where(table.index == 0, "r", table.g)
    table.loc[:5, "b"] = np.nan
    assert regcli.select(table, "y", features="a,b,g,twin", missing="impute")["selected"][0] == "a"


def test_the_printed_command_makes_the_saved_model(cli, table):
    table.assign(event=table.a > 0)[["a", "b", "event"]].to_csv("d.csv", index=False)
    selection = cli("select", "d.csv", "-y", "event", "--json", "-o", "m.json").json
    assert selection["notices"][0]["code"] == "separation"
    assert cli(*selection["command"].split()[1:], "-o", "again.json").code == 0
    assert_allclose(*(column(regcli.load(name), "estimate") for name in ("m.json", "again.json")))


def test_a_twin_column_adds_nothing_and_leaves_first(table):
    frame = table[["a", "b", "c", "y"]].assign(twin=table.a * 2)
    for strategy in ("forward", "backward", "best-subset"):
        chosen = regcli.select(frame, "y", strategy=strategy, criterion="aic", top=3)["selected"]
        assert len({"a", "twin"} & set(chosen)) == 1


def test_a_forward_search_finds_an_interaction_without_main_effects(table):
    assert set(regcli.select(table, formula="y ~ site + a:g")["selected"]) >= {"a", "g"}


def test_a_search_needs_features(table):
    with pytest.raises(regcli.UsageError):
        regcli.select(table, formula="y ~ 1", strategy="best-subset")


def noise(rows, columns, seed=0):
    return pd.DataFrame(np.random.default_rng(seed).normal(size=(rows, columns))).add_prefix("x")


def test_overdispersion_lets_no_noise_into_a_poisson_search():
    frame = noise(400, 12)
    random = np.random.default_rng(1)
    frame["y"] = random.poisson(np.exp(2 + 0.5 * frame.x0) * random.gamma(1, 1, 400))
    selection = regcli.select(frame, method="poisson", criterion="bic")
    assert selection["selected"] == ["x0"]
    full, chosen = (regcli.fit(frame, method="poisson", features=names).metrics for names in (None, "x0"))
    assert selection["steps"][1]["score"] == pytest.approx(
        chosen["deviance"] / full["dispersion"] + 2 * np.log(400)
    )
