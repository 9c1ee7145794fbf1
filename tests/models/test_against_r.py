"""R's figures for every method, kind of error and weighting. reference/make.R has the calls."""

import json
from pathlib import Path

import pandas as pd
import pytest
from conftest import column
from numpy.testing import assert_allclose

import regcli
from regcli.core.options.registry import METHODS

FOLDER = Path(__file__).parents[1] / "reference"


FIGURES = json.loads((FOLDER / "figures.json").read_text())


TABLE = pd.read_csv(FOLDER / "table.csv")


def name_of(case):
    return " ".join(str(value) for name, value in case["options"].items() if name != "features")


@pytest.mark.parametrize("case", FIGURES["fits"], ids=name_of)
def test_fits(case):
    model = regcli.fit(TABLE, **case["options"], diagnose="influential" in case or "diagnostics" in case)
    for name, expected in case.get("coefficients", {}).items():
        assert_allclose(column(model, name), expected, 1e-4 if name == "p_value" else 2e-6, err_msg=name)
    for name, expected in case.get("metrics", {}).items():
        assert model.metrics[name] == pytest.approx(expected, rel=1e-6, abs=0), name
    for name, expected in case.get("influential", {}).items():
        assert_allclose([row[name] for row in model["diagnostics"]["influential"]], expected, 1e-6)
    for name, expected in case.get("diagnostics", {}).items():
        assert model["diagnostics"][name] == pytest.approx(expected)
    for interval in case.keys() & {"confidence", "prediction"}:
        assert_allclose(model.predict(TABLE[:3], interval=interval), case[interval], 1e-6)
    if "probabilities" in case:
        assert_allclose(model.predict(TABLE[:3]).iloc[:, 1:], case["probabilities"], 1e-4)
    assert len(model.coefficients) == case.get("terms", len(model.coefficients))


@pytest.mark.parametrize("case", FIGURES["searches"], ids=name_of)
def test_searches(case):
    found, expected = regcli.select(TABLE, **case["options"])["terms"], case["terms"]
    assert {frozenset(term.split(":")) for term in found} == {frozenset(term.split(":")) for term in expected}


def test_every_method_with_errors_has_figures_for_every_kind():
    asked = [case["options"] for case in FIGURES["fits"]]
    found = {(o.get("method"), o.get("se"), o.get("cluster"), o.get("weights")) for o in asked}
    kinds = [(None, None), ("hc1", None), ("hc3", None), ("hac", None), (None, "site"), ("hc1", "block")]
    methods = [name for name, method in METHODS.items() if {"cluster", "reference"} <= method.options]
    assert {(name, *kind, weights) for name in methods for kind in kinds for weights in (None, "w")} <= found
