"""An option that is typed twice."""

import pytest

import regcli


@pytest.fixture
def fit(cli, table):
    table.to_csv("t.csv", index=False)
    return lambda *options: cli("fit", "t.csv", "-y", "y", "-x", "a", "--json", *options)


def test_every_where_must_hold(fit, table):
    conditions = ["g == 'p' or a > 1", "site in (1, 2, 3, 4)"]
    expected = (((table.g == "p") | (table.a > 1)) & table.site.isin([1, 2, 3, 4])).sum()
    assert fit("--where", conditions[0], "--where", conditions[1]).json["n"] == expected
    assert regcli.fit(table, "y", features="a", where=conditions)["n"] == expected


def test_a_printed_command_has_every_where(table):
    command = regcli.select(table, "y", features="a", method="ols", where=["a > -1", "a < 1"])["command"]
    assert "--where 'a > -1' --where 'a < 1'" in command


@pytest.mark.parametrize(
    ("flag", "first", "second"),
    [("--ignore-lines", "2,9", "4-5"), ("--cluster", "site", "count"), ("--degree", "1", "2")],
)
def test_lists_combine(fit, flag, first, second):
    assert fit(flag, first, flag, second).json == fit(flag, f"{first},{second}").json


@pytest.mark.parametrize("options", ["--target b", "-m ols -m ridge", "-o a.json -o b.json", "--json"])
def test_any_other_is_refused(fit, options):
    outcome = fit(*options.split())
    assert outcome.code == 2
    assert "more than once" in outcome.err


def test_a_parameter_has_one_start(fit):
    assert "each parameter once" in fit("--curve", "decay", "--start", "k=1", "--start", "k=2").err
