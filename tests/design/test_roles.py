"""What each column is taken for."""

import pytest
from conftest import make_table

import regcli


def test_a_target_of_zeros_and_ones_is_a_class(cli, table, small_blocks):
    small_blocks()
    frame = table[["a"]].assign(y=(table.event == "yes") * 1).sort_values("y")
    frame.to_csv("d.csv", index=False)
    assert regcli.fit("d.csv")["method"] == regcli.fit(frame, formula="y ~ a")["method"] == "logistic"
    assert regcli.fit("d.csv", method="ols")["classes"] is None
    assert "--method ols" in cli("fit", "d.csv", "--solver", "qr").err
    assert set(regcli.cv("d.csv").table.method) == {"mean", "logistic", "gam", "knn"}
    command = regcli.cv("d.csv", method="knn,logistic", neighbors=9, rule="min", metric="auc")["best"][
        "command"
    ]
    assert cli(*command.split()[1:], "--json").json["classes"] == ["0", "1"]
    assert cli("fit", "--json", stdin=frame.to_csv(index=False) + "0.5,2\n").json["method"] == "ols"


@pytest.mark.parametrize("kind", ["category", "text"])
def test_free_text_is_judged_on_all_the_rows(cli, small_blocks, kind):
    small_blocks()
    names = [f"s{i % 150}" if kind == "category" else f"s{max(i, 200)}" for i in range(600)]
    frame = make_table(600)[["a", "y"]].assign(store=names)
    for rows in (frame, frame[::-1], frame.sort_values("store"), frame.sample(frac=1, random_state=0)):
        found = cli("fit", "-y", "y", "--json", stdin=rows.to_csv(index=False)).json
        assert ("store" in found["features"]) == (kind == "category")
        assert (
            "store" in cli("corr", "-m", "mi", "--json", stdin=rows.to_csv(index=False)).json["columns"]
        ) == (kind == "category")


def test_text_that_passes_the_limit_on_terms_late_is_still_left_out():
    frame = make_table(16_000)[["a", "y"]].assign(note=[f"n{max(i, 6000)}" for i in range(16_000)])
    assert regcli.fit(frame, "y")["features"] == ["a"]
