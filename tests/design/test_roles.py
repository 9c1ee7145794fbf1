"""What each column is taken for."""

import pytest
from conftest import make_table

import regcli


@pytest.fixture
def zeros_then_ones(cli, table, small_blocks):
    """Write d.csv, whose first rows show only one value of the target, and return its rows."""
    small_blocks()
    frame = table[["a"]].assign(y=(table.event == "yes").astype(int)).sort_values("y")
    frame.to_csv("d.csv", index=False)
    return frame


def test_a_target_of_zeros_and_ones_is_a_class(zeros_then_ones):
    assert regcli.fit("d.csv")["method"] == "logistic"
    assert regcli.fit(zeros_then_ones, formula="y ~ a")["method"] == "logistic"
    assert set(regcli.cv("d.csv").table.method) == {"mean", "logistic", "gam", "knn"}


def test_zeros_and_ones_are_numbers_for_least_squares(cli, zeros_then_ones):
    assert regcli.fit("d.csv", method="ols")["classes"] is None
    assert "--method ols" in cli("fit", "d.csv", "--solver", "qr").err


def test_the_winning_command_still_takes_zeros_and_ones_as_classes(cli, zeros_then_ones):
    best = regcli.cv("d.csv", method="knn,logistic", neighbors=9, rule="min", metric="auc")["best"]
    _, *arguments = best["command"].split()
    assert cli(*arguments, "--json").json["classes"] == ["0", "1"]


def test_a_third_value_in_the_last_row_makes_the_target_a_number(cli, zeros_then_ones):
    text = zeros_then_ones.to_csv(index=False) + "0.5,2\n"
    assert cli("fit", "--json", stdin=text).json["method"] == "ols"


@pytest.mark.parametrize(
    ("stores", "is_category"),
    [([f"s{i % 150}" for i in range(600)], True), ([f"s{max(i, 200)}" for i in range(600)], False)],
)
def test_free_text_is_judged_on_all_the_rows(cli, small_blocks, stores, is_category):
    small_blocks()
    frame = make_table(600)[["a", "y"]].assign(store=stores)
    for rows in (frame, frame[::-1], frame.sort_values("store"), frame.sample(frac=1, random_state=0)):
        text = rows.to_csv(index=False)
        features = cli("fit", "-y", "y", "--json", stdin=text).json["features"]
        correlated = cli("corr", "-m", "mi", "--json", stdin=text).json["columns"]
        assert ("store" in features) == is_category
        assert ("store" in correlated) == is_category


def test_text_that_passes_the_limit_on_terms_late_is_still_left_out():
    frame = make_table(16_000)[["a", "y"]].assign(note=[f"n{max(i, 6000)}" for i in range(16_000)])
    assert regcli.fit(frame, "y")["features"] == ["a"]
