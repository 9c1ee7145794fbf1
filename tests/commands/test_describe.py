"""describe against pandas' figures."""

import pandas as pd
import pytest

import regcli


def test_describe_has_pandas_figures(cli, frame, small_blocks):
    small_blocks()
    frame.assign(a=frame.a + 1e6, note=[f"n{i}" for i in range(200)]).to_csv("d.csv", index=False)
    saved = pd.read_csv("d.csv")
    described = regcli.describe("d.csv").table.set_index("name")
    assert list(described.kind) == [
        "number",
        "category",
        "number",
        "number",
        "date",
        "category",
        "number",
        "text",
    ]
    assert list(described.missing) == list(saved.isna().sum()) and list(described.distinct) == list(
        saved.nunique()
    )
    for name in ("a", "site", "y"):
        expected = saved[name].agg(["mean", "std", "min", "max"])
        assert list(described.loc[name, ["mean", "sd", "min", "max"]]) == pytest.approx(
            list(expected), rel=1e-9
        )
    assert list(described.loc["day", ["format", "min", "max"]]) == ["ISO", saved.day.min(), saved.day.max()]
    groups = regcli.describe("d.csv", by="g", features="y").table
    assert list(groups["mean"]) == pytest.approx(list(saved.groupby("g").y.mean()))
    assert max(map(len, cli("describe", "d.csv", "--by", "g").out.splitlines())) <= 80


def test_describe_shows_a_column_that_others_would_refuse(cli):
    text = "x,day,y\n" + "".join(f"{i},0{i}/0{i % 3 + 1}/2024,{i}\n" for i in range(1, 9)) + "oops,,1\n"
    outcome = cli("describe", "--json", stdin=text)
    assert [column["kind"] for column in outcome.json["columns"]] == ["text", "text", "number"]
    assert "'oops'" in outcome.err and "--date-format" in outcome.err


def test_the_histogram_shows_where_the_values_lie(cli):
    assert cli("describe", stdin="x\n" + "1\n" * 8 + "9\n" * 4).out.splitlines()[-1].endswith("█      ▄")
