"""Pipe manners, formats and help, partly through the real program."""

import os
import pty
import signal
import subprocess
import sys
import time

import pytest
from conftest import SAMPLES
from rich.cells import cell_len

import regcli
from regcli.cli.commands import COMMANDS
from regcli.core.report import Plot, Series
from regcli.render.charts import draw

PROGRAM = [sys.executable, "-m", "regcli"]
HOUSES = SAMPLES / "houses.csv"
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
]


@pytest.mark.parametrize("arguments", REPORTS, ids=lambda arguments: " ".join(map(str, arguments[::2])))
def test_every_report_in_every_format(cli, arguments, monkeypatch):
    for width in (80, 60):
        monkeypatch.setenv("COLUMNS", str(width))
        outcome = cli(*arguments)
        assert outcome.code == 0 and "\x1b" not in outcome.out
        assert max(cell_len(line) for line in outcome.out.splitlines() if "regcli fit" not in line) <= width
    assert "┤" not in cli(*arguments, "--no-plot").out
    assert "notices" in cli(*arguments, "--json").json
    assert len(cli(*arguments, "--format", "csv").frame) > 0
    assert "|---" in cli(*arguments, "--format", "markdown").out


def test_users_text_stays_text(cli):
    text = "=cmd() [red]\x1b[2J,<b>|*y*\n1,2\n2,4.1\n3,5.9\n5,10\n"
    assert "=cmd() [red]\\x1b[2J" in cli("fit", stdin=text).out
    assert cli("fit", "--format", "csv", stdin=text).frame.term[1].startswith("'=cmd()")
    assert r"\<b\>\|\*y\*" in cli("fit", "--format", "markdown", stdin=text).out
    assert "\x1b" not in cli("fit", "-y", "nothing", stdin=text).err


@pytest.mark.parametrize(
    ("arguments", "word"),
    [
        (["fit", HOUSES, "-y", "prise"], "Did you mean 'price'"),
        (["fit", HOUSES, "--method", "rigde"], "Did you mean 'ridge'"),
        (["fit", HOUSES, "--lambda", 1], "ridge"),
        (["fit", HOUSES, "--method", "ridge", "--lambda", "nan"], "must be a number"),
        (["fit", HOUSES, "--lamda", 1], "--lambda"),
        (["fit", HOUSES, "--split", "holdout"], "--test-size"),
        (["select", HOUSES, "--criterion", "aic", "--rule", "1se"], "--criterion cv"),
        (["fit", HOUSES, "--max-iter", 5], "--solver gd"),
        (["fit", HOUSES, "-o", "nowhere/m.json"], "folder"),
        (["fit", "absent.csv"], "absent.csv"),
        (["predict"], "MODEL"),
        (["predict", "-"], "both"),
        (["fly"], "fly"),
    ],
)
def test_a_wrong_call_exits_2(cli, arguments, word):
    outcome = cli(*arguments)
    assert (outcome.code, outcome.out) == (2, "") and word in outcome.err


@pytest.mark.parametrize("command", COMMANDS)
def test_help_leads_with_examples(cli, command):
    text = cli(command, "--help").out
    assert text.index(f"  regcli {command}") < text.index("Output:")


@pytest.mark.parametrize(
    "points", [[], [1.0], [float("nan"), 0.0, float("inf")], [1e-320, 1e299], [1e15, 1e15 + 1]]
)
@pytest.mark.parametrize("log", [False, True])
def test_any_points_can_be_drawn(points, log):
    plot = Plot("t", "x", "y", [Series(points, points), Series(points, points, "a", True)], log, log, not log)
    drawn = draw(plot, 80, coloured=False, ascii_only=False)
    assert ("┤" in drawn) == any(0 < point < 1e300 or (point == 0 and not log) for point in points)


@pytest.mark.parametrize(("name", "start"), [("p.png", b"\x89PNG"), ("p.svg", b"<?xml")])
def test_plot_files(cli, tmp_path, name, start):
    assert cli("fit", "--plot-file", name, "--diagnose", stdin="$a^{$,y\n1,2\n2,4.1\n3,5.9\n5,10\n").code == 0
    assert (tmp_path / name).read_bytes().startswith(start)


def test_the_python_api_prints_nothing(capfd, recwarn):
    model = regcli.fit(HOUSES, diagnose=True)
    assert list(model.predict(SAMPLES / "new_houses.csv").columns) == ["prediction"]
    assert regcli.corr(HOUSES).table.shape == (5, 6)
    assert capfd.readouterr() == ("", "") and not recwarn


def test_help_loads_no_numerical_library():
    code = "import sys; from regcli.cli.main import run; run(['fit', '--help']); print(sorted(sys.modules))"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "'typer'" in loaded and "'numpy'" not in loaded and "'pydantic'" not in loaded


def test_a_closed_pipe_ends_quietly(tmp_path):
    regcli.fit(SAMPLES / "flowers.csv").save(tmp_path / "m.json")
    (tmp_path / "d.csv").write_text("temperature\n" + "20\n" * 10**6)
    with subprocess.Popen(
        [*PROGRAM, "predict", "m.json", "d.csv"], cwd=tmp_path, stdout=-1, stderr=-1
    ) as process:
        assert process.stdout.readline() == b"temperature,prediction\n"
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_a_terminal_is_not_waited_on_and_gets_progress_until_interrupted():
    leader, terminal = pty.openpty()
    waiting = subprocess.run([*PROGRAM, "fit"], stdin=terminal, capture_output=True, text=True, timeout=60)
    assert waiting.returncode == 2 and "No data" in waiting.stderr
    endless = [*PROGRAM, "fit", HOUSES, "--solver", "gd", "--tol", "0", "--max-iter", "1e9"]
    with subprocess.Popen(endless, stdout=subprocess.PIPE, stderr=terminal) as process:
        os.close(terminal)
        shown, deadline = b"", time.monotonic() + 60
        while b"Iterating" not in shown and time.monotonic() < deadline:
            shown += os.read(leader, 1000)
        process.send_signal(signal.SIGTERM)
        assert (process.wait(60), b"Iterating" in shown) == (130, True)


def test_an_ascii_terminal_gets_ascii():
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    done = subprocess.run(
        [*PROGRAM, "fit", HOUSES, "-m", "ridge"], env=environment, capture_output=True, check=True
    )
    assert done.stdout.isascii() and b"lambda" in done.stdout and b"\\" not in done.stdout


def test_closed_streams_still_save_the_model(tmp_path):
    subprocess.run(
        ["bash", "-c", '"$@" >&- 2>&-', "-", *PROGRAM, "fit", HOUSES, "-o", tmp_path / "m.json"], check=True
    )
    assert regcli.load(tmp_path / "m.json")["n"] == 391


@pytest.mark.parametrize("closed", ["| true", "2>&1 | true"])
@pytest.mark.parametrize("arguments", [["fit", HOUSES], ["corr", HOUSES, "--json"], ["fit", "--help"]])
def test_a_reader_that_leaves_at_once_is_no_failure(arguments, closed):
    script = f'set -o pipefail; "$@" {closed}'
    assert subprocess.run(["bash", "-c", script, "-", *PROGRAM, *arguments]).returncode == 0


@pytest.mark.parametrize("form", ["csv", "markdown"])
def test_data_formats_are_utf8_whatever_the_locale(form):
    environment = os.environ | {"PYTHONIOENCODING": "latin-1"}
    text = "größe λ,y\n1,2\n2,4.1\n3,5.9\n".encode()
    done = subprocess.run([*PROGRAM, "fit", "--format", form], input=text, env=environment, stdout=-1)
    assert "größe λ" in done.stdout.decode()


@pytest.mark.parametrize("name", ["p", "p of q"])
def test_a_users_name_is_not_taken_for_a_p_value(cli, name):
    text = f"g,{name},y\n" + "".join(f"{g},{x},{x % 2 - x}\n" for g in (name, "q") for x in range(9))
    by_group = cli("fit", "--by", "g", "--no-plot", stdin=text).out
    assert by_group.count("-1.000") == 2 and "<1e-16" not in by_group
    assert cli("corr", stdin=text).out.count("<1e-16") == 0


def test_named_choices_match_in_any_case(cli):
    typed = [
        "--method",
        "Ridge",
        "--lambda",
        "AUTO",
        "--solver",
        "QR",
        "--missing",
        "Drop",
        "--format",
        "JSON",
    ]
    assert cli("fit", HOUSES, *typed).json == cli("fit", HOUSES, *map(str.lower, typed)).json
    assert regcli.fit(HOUSES, se="HC3").export("SQL").startswith(("SELECT", "WITH"))
