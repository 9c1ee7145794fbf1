"""--where against pandas' own selection."""

import json

import numpy as np
import pytest

import regcli

CONDITIONS = {
    'site == 3 or g != "p"': lambda d: (d.site == 3) | (d.g.notna() & (d.g != "p")),
    "not g == 'p'": lambda d: d.g != "p",
    "a != 0 and site in (1, 2)": lambda d: d.a.notna() & d.site.isin([1, 2]),
    'g not in ("p", "q")': lambda d: d.g == "r",
    "-1 < a^2 - 1 <= sqrt(`odd name`) / 4": lambda d: d.a**2 - 1 <= np.sqrt(d["odd name"]) / 4,
    'DAY < "2024-03-01" AND flag == true': lambda d: (d.day < "2024-03-01") & d.flag,
    'a > 0 & site < 2 | g == "p"': lambda d: ((d.a > 0) & (d.site < 2)) | (d.g == "p"),
    '!(g == "p")': lambda d: d.g.notna() & (d.g != "p"),
    '!g %in% c("p", "q")': lambda d: ~d.g.isin(["p", "q"]),
    "!(a > 0 & flag)": lambda d: (d.a <= 0) | ~d.flag,
    "-site %% 3 == 1 & site %in% 1:5": lambda d: d.site.isin([2, 5]),
    "!flag | flag == TRUE & site > 3": lambda d: ~d.flag | (d.site > 3),
}


@pytest.mark.parametrize("condition", CONDITIONS)
def test_where_keeps_the_rows_that_pandas_would(cli, frame, small_blocks, condition):
    small_blocks()
    frame.to_csv("d.csv", index=False)
    kept = frame[CONDITIONS[condition](frame)]
    for data in ("d.csv", frame):
        found = regcli.fit(data, "y", features="site", where=condition)
        assert (found["n"], found.metrics["sse"]) == (
            len(kept),
            pytest.approx(regcli.fit(kept, "y", features="site").metrics["sse"]),
        )
    found.save("m.json")
    assert "where" not in json.loads(found.to_bytes())["options"]
    predicted = cli("predict", "m.json", "d.csv", "--where", condition).frame
    assert list(predicted.day) == list(kept.day)
    assert found.predict(frame, where=condition).index.equals(kept.index)
    for command in (
        ["score", "m.json"],
        ["describe"],
        ["corr"],
        ["cv", "-y", "y", "-x", "site", "-m", "ols"],
    ):
        assert cli(*command, "d.csv", "--where", condition, "--json").json["n"] == len(kept)


def test_the_cells_of_other_rows_do_not_matter(cli):
    text = "kind,x,y\n" + "".join(
        f"share,{i}%,high\nmoney,${i},{i * i % 7}\nshare,1%,low\n" for i in range(20)
    )
    assert cli("fit", "-x", "x", "--where", 'kind == "money"', "--json", stdin=text).json["n"] == 20


@pytest.mark.parametrize(
    "condition",
    [
        "a = 1",
        "a",
        "a > 1 & site",
        "site == 1 or 2",
        "site % 2 == 0",
        "scale(a) > 1",
        "site == 007",
        "(" * 500 + "a > 1" + ")" * 500,
        'g < "q"',
        'a == "x"',
        "day > 2024",
        "g + 1 > 0",
        "b > 1",
        "open(a) == 1",
        "a.real > 0",
        "[a][0] > 0",
        "g == a",
    ],
)
def test_a_bad_condition_is_a_wrong_call(frame, condition):
    with pytest.raises(regcli.UsageError):
        regcli.fit(frame, "y", features="site", where=condition)
