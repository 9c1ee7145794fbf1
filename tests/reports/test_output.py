"""Every format keeps figures as figures and users' text as text."""

import os
import subprocess
import sys

import pytest
from conftest import SAMPLES
from rich.cells import cell_len

PROGRAM = [sys.executable, "-m", "regcli"]
HOUSES = SAMPLES / "houses.csv"
SAVED = SAMPLES.parent / "tests/saved_models/v1"
REPORTS = [
    ["fit", HOUSES, "--diagnose", "--test-size", 0.2],
    ["fit", HOUSES, "--by", "region"],
    ["fit", SAMPLES / "rentals.csv", "-x", "day", "-m", "lwlr"],
    ["fit", SAMPLES / "customers.csv", "-y", "plan", "--solver", "gd", "--early-stop", 3],
    ["cv", HOUSES, "-m", "ols,lasso"],
    ["corr", HOUSES, "-y", "price", "-m", "mi"],
    ["poly-sweep", SAMPLES / "cubic.csv"],
    ["select", HOUSES, "--strategy", "filter"],
    ["describe", HOUSES],
    ["methods"],
    ["fit", SAMPLES / "flowers.csv", "--solver", "gd", "--learning-rate", "0.5,9", "--max-iter", 20],
    ["fit", HOUSES, "-m", "ridge", "--lambda", "1,auto", "--test-size", 0.3],
    [
        "show",
        *(SAVED / f"{name}.json" for name in ("ols", "ridge", "lasso", "huber", "gamma", "poisson", "lwlr")),
    ],
    ["anova", SAVED / "ols_formula.json"],
    ["test", SAVED / "logistic.json", "a = 1"],
    ["explain", SAVED / "softmax.json", SAVED.parent / "rows.csv"],
    ["show", SAVED / "ols.json", SAVED / "ols_cluster.json", SAVED / "knn.json"],
]


@pytest.mark.parametrize("arguments", REPORTS, ids=lambda arguments: " ".join(map(str, arguments[::2])))
def test_every_report_in_every_format(cli, arguments, monkeypatch):
    for width in (80, 60):
        monkeypatch.setenv("COLUMNS", str(width))
        outcome = cli(*arguments)
        assert outcome.code == 0
        assert "\x1b" not in outcome.out
        # A command is never wrapped, so that it can be pasted.
        lines = [line for line in outcome.out.splitlines() if "regcli fit" not in line]
        assert max(map(cell_len, lines)) <= width
    assert "┤" not in cli(*arguments, "--no-plot").out
    assert "notices" in cli(*arguments, "--json").json
    assert len(cli(*arguments, "--format", "csv").frame) > 0
    assert "|---" in cli(*arguments, "--format", "markdown").out
    assert r"\begin{tabular}" in cli(*arguments, "--format", "latex").out


def test_users_text_stays_text(cli):
    text = "=cmd() [red]\x1b[2J,<b>|*y*\n1,2\n2,4.1\n3,5.9\n5,10\n"
    assert "=cmd() [red]\\x1b[2J" in cli("fit", stdin=text).out
    assert cli("fit", "--format", "csv", stdin=text).frame.term[1].startswith("'=cmd()")
    assert r"\<b\>\|\*y\*" in cli("fit", "--format", "markdown", stdin=text).out
    assert "\x1b" not in cli("fit", "-y", "nothing", stdin=text).err


def test_an_ascii_terminal_gets_ascii():
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    done = subprocess.run(
        [*PROGRAM, "fit", HOUSES, "-m", "ridge"], env=environment, capture_output=True, check=True
    )
    assert done.stdout.isascii()
    assert b"lambda" in done.stdout
    assert b"\\" not in done.stdout


@pytest.mark.parametrize("form", ["csv", "markdown"])
def test_data_formats_are_utf8_whatever_the_locale(form):
    environment = os.environ | {"PYTHONIOENCODING": "latin-1"}
    text = "größe λ,y\n1,2\n2,4.1\n3,5.9\n".encode()
    command = [*PROGRAM, "fit", "--format", form]
    done = subprocess.run(command, input=text, env=environment, capture_output=True, check=True)
    assert "größe λ" in done.stdout.decode()


@pytest.mark.parametrize("name", ["p", "p of q"])
def test_a_users_name_is_not_taken_for_a_p_value(cli, name):
    text = f"g,{name},y\n" + "".join(f"{g},{x},{x % 2 - x}\n" for g in (name, "q") for x in range(9))
    by_group = cli("fit", "--by", "g", "--no-plot", stdin=text).out
    assert by_group.count("-1.000") == 2
    assert "<1e-16" not in by_group
    assert "<1e-16" not in cli("corr", stdin=text).out
