"""fit --like, with another target or another kind of file."""

from pathlib import Path

import numpy as np
import pytest
from conftest import column

import regcli


def assert_same_fit(model, expected):
    assert model.coefficients.term.tolist() == expected.coefficients.term.tolist()
    np.testing.assert_allclose(column(model, "estimate"), column(expected, "estimate"))


@pytest.mark.parametrize(
    ("option", "text"),
    [
        ("formula", "log({}) ~ a*g | site"),
        ("formula", "sqrt({}) ~ 0 + c | a ~ b"),
        ("formula", "I({} > 10) ~ a + offset(log(w))"),
        ("curve", "{} ~ k*exp(r*a)"),
    ],
)
def test_another_target_keeps_the_formula(table, option, text):
    model = regcli.fit(table, **{option: text.format("y")})
    assert_same_fit(model.refit(table, "size"), regcli.fit(table, **{option: text.format("size")}))


def test_a_dot_gains_neither_the_old_target_nor_new_columns(table):
    model = regcli.fit(table[["a", "b", "c", "y"]], formula="y ~ .")
    assert model.refit(table, "c")["features"] == ["a", "b"]


def test_a_new_column_does_not_replace_a_parameter(table):
    model = regcli.fit(table[["a", "y"]], curve="y ~ k*exp(b*a) + 0*pi")
    assert_same_fit(model.refit(table), model)


def test_a_method_that_takes_no_curve_keeps_its_columns(table):
    line = regcli.fit(table, curve="y ~ k*exp(r*a)").refit(table, method="ols")
    assert_same_fit(line, regcli.fit(table, formula="y ~ a"))


def test_the_old_condition_is_not_kept(table):
    assert regcli.fit(table, formula="y ~ a", where="a > 0").refit(table)["n"] == len(table)


@pytest.mark.parametrize(
    ("saved", "typed", "message"),
    [
        ({"formula": "y ~ log(w)"}, {"target": "w"}, "uses 'w'"),
        ({"formula": "I(y/w) ~ a"}, {"target": "size"}, "several columns"),
        ({"formula": "y ~ a", "weights": "1/y"}, {"target": "size"}, "made of its target"),
        ({"formula": "y ~ a | site"}, {"features": "b"}, "more than -y and -x"),
    ],
)
def test_what_cannot_be_kept_is_refused(table, saved, typed, message):
    with pytest.raises(regcli.UsageError, match=message):
        regcli.fit(table, **saved).refit(table, **typed)


def line(sep, mark, head="é{0}y\n"):
    """Rows on which y is é + 0.125, with marks that could set off thousands."""
    return head.format(sep) + "".join(f"{x}{sep}{x}{mark}125\n" for x in range(1, 6))


@pytest.mark.parametrize(
    ("options", "old", "new"),
    [
        ("--decimal ,", line(";", ","), line(",", ".")),
        ("--decimal ,", line(";", ","), line(";", ",")),
        ("--decimal ,", line(";", ","), line(";", ".") + "0.5;0.625\n"),
        ("--sep :", line(":", "."), line(",", ".")),
        ("--sep :", line(":", "."), line(":", ".")),
        ("--skip-rows 1", "title\n" + line(",", "."), line(",", ".")),
        ("--encoding cp1252", line(",", ".").encode("cp1252"), line(",", ".")),
        ("--encoding utf-16", line(",", ".").encode("utf-16"), line(",", ".")),
        ("--encoding cp1252", line(",", ".").encode("cp1252"), line(",", ".").encode("cp1252")),
    ],
)
def test_saved_reading_options_settle_only_what_is_open(cli, options, old, new):
    assert cli("fit", *options.split(), "-o", "m.json", stdin=old).code == 0
    coefficients = cli("fit", "--like", "m.json", "--json", stdin=new).json["coefficients"]
    np.testing.assert_allclose([row["estimate"] for row in coefficients], [0.125, 1])


def test_dates_that_show_their_format_keep_it(cli):
    Path("old.csv").write_text("day,y\n01/01/1970,0\n02/01/1970,1\n03/01/1970,2\n")
    Path("new.csv").write_text("day,y\n01/01/1970,0\n01/02/1970,1\n01/03/1970,2\n01/14/1970,13\n")
    model = regcli.fit("old.csv", date_format="%d/%m/%Y")
    for path in ("old.csv", "new.csv"):
        np.testing.assert_allclose(column(model.refit(path), "estimate"), [0, 1], atol=1e-9)
