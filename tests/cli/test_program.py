"""Pipe manners and help, partly through the real program."""

import os
import pty
import signal
import subprocess
import sys
import time

import pytest
from conftest import SAMPLES

import regcli
from regcli.cli.commands import COMMANDS

PROGRAM = [sys.executable, "-m", "regcli"]


HOUSES = SAMPLES / "houses.csv"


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


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_ends_a_long_library_call_and_leaves_no_file(tmp_path, number):
    script = f"""
import hashlib, signal
from regcli.cli import interrupts
from regcli.core.atomic import replacing
signal.signal(signal.SIGINT, signal.default_int_handler)
interrupts.watch()
with replacing({str(tmp_path / "model.json")!r}):
    print(flush=True)
    hashlib.pbkdf2_hmac("sha512", b"", b"", 2_000_000_000)  # one call, of many minutes
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            time.sleep(0.2)
            process.send_signal(number)
            assert (process.wait(20), list(tmp_path.iterdir())) == (130, [])
        finally:
            process.kill()


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
@pytest.mark.parametrize("form", ["table", "csv"])
def test_a_full_standard_output_is_named(form):
    with open("/dev/full", "w") as full:
        arguments = [*PROGRAM, "fit", SAMPLES / "flowers.csv", "--format", form]
        done = subprocess.run(arguments, stdout=full, stderr=-1, text=True)
    assert done.returncode == 1 and "standard output" in done.stderr and "TMPDIR" not in done.stderr
