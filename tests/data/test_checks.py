"""Notices about data that will mislead a fit."""

import pytest
from conftest import SAMPLES

import regcli


@pytest.mark.parametrize("workflow", [regcli.fit, regcli.cv, regcli.select])
def test_leaks_and_counters_are_pointed_out(table, workflow):
    frame = table[["a", "site", "count"]].assign(instant=range(1, 151), total=table.site + table["count"])
    messages = " ".join(notice.message for notice in workflow(frame, method="ols").notices)
    assert "--exclude site,count" in messages and "--exclude instant" in messages


def test_an_ordinary_fit_is_quiet(table):
    assert not regcli.fit(table[["a", "b", "c", "g", "y"]]).notices
    assert not regcli.fit(SAMPLES / "customers.csv", "left").notices
