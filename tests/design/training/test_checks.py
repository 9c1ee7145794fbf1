"""Notices about data that will mislead a fit."""

import numpy as np
import pandas as pd
import pytest
from conftest import SAMPLES, codes

import regcli


@pytest.mark.parametrize("workflow", [regcli.fit, regcli.cv, regcli.select])
def test_leaks_and_counters_are_pointed_out(table, workflow):
    frame = table[["a", "site", "count"]].assign(instant=range(1, 151), total=table.site + table["count"])
    messages = " ".join(notice.message for notice in workflow(frame, method="ols").notices)
    assert "--exclude site,count" in messages
    assert "--exclude instant" in messages


def test_an_ordinary_fit_is_quiet(table):
    assert not regcli.fit(table[["a", "b", "c", "g", "y"]]).notices
    assert not regcli.fit(SAMPLES / "customers.csv", "left").notices


@pytest.mark.parametrize(
    ("values", "is_mark"),
    [
        (2.0 ** np.arange(-2, 7), False),
        ([0, *10.0 ** np.arange(-3, 3)], False),
        (100.0 ** np.arange(6), False),
        (-(3.0 ** np.arange(6)), False),
        ([0, 1, 2, 5, 10, 20, 100], False),
        (range(-1, 6), False),
        ([1, 2, 4, 8, 16, 32, 99], True),
        ([1, 2, 4, 8, 16, 32, -200], True),
        ([1, 2, 4, 8, 16, 32, 5000], True),
        ([*range(18, 90, 7), 500], True),
        ([0, 3, 4, 8, 16, 32, -1], True),
    ],
)
def test_the_end_of_a_series_of_doses_is_no_mark_for_a_gap(values, is_mark):
    doses = np.repeat(values, 3)
    frame = pd.DataFrame({"dose": doses, "y": np.random.default_rng(0).normal(size=len(doses))})
    assert ("sentinel" in codes(regcli.fit(frame))) == is_mark
