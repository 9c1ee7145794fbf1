"""The manual's examples run, its links lead somewhere, and its reference is current."""

import ast
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import types
from pathlib import Path

import pytest
from conftest import ROOT, SAMPLES

import regcli
from regcli.core.options.registry import METHODS, Method

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL
    )


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page, "sh")], ids=lambda page: page.name)
def test_commands_run_and_print_what_is_shown(page, cli, tmp_path):
    """A `text` block right after a `sh` block is part of its output, with ... for what is left out."""
    shutil.copytree(SAMPLES, tmp_path / "sample_data")
    blocks = re.findall(
        r"(?ms)^```sh\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", page.read_text(encoding="utf-8")
    )
    for script, shown in blocks:
        printed = "".join(output_of(line, cli) for line in script.splitlines())
        for part in shown.split("...\n"):
            assert part.strip("\n") in printed, printed


def output_of(line, cli):
    """A plain command runs in this process, which is far faster than a shell."""
    if line.startswith("regcli") and not re.search(r" [|<>] ", re.sub("'[^']*'", "", line)):
        outcome = cli(*shlex.split(line, comments=True)[1:])
        assert outcome.code == 0, outcome.err
        return outcome.out + outcome.err
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(
        ["bash", "-eo", "pipefail", "-c", line], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


def test_python_examples_run(tmp_path, monkeypatch):
    shutil.copytree(SAMPLES, tmp_path / "sample_data")
    monkeypatch.chdir(tmp_path)
    names = {}
    for code in examples(ROOT / "docs" / "python.md", "python"):
        exec(code, names)
    assert regcli.load("best.json")["target"] == "price"


def test_a_method_takes_one_file_and_one_line(table, tmp_path, monkeypatch):
    page, module = ROOT / "docs" / "architecture.md", types.ModuleType("median")
    exec(examples(page, "python")[0], vars(module))
    monkeypatch.setitem(sys.modules, "regcli.models.median", module)
    monkeypatch.setitem(METHODS, "median", eval(examples(page, "text")[0], {"Method": Method})[0])
    regcli.fit(table, "y", features="a", method="median").save(tmp_path / "m.json")
    predicted = regcli.load(tmp_path / "m.json").predict(table, interval="prediction")
    assert predicted.prediction[0] == pytest.approx(table.y.median())
    assert "median" in list(regcli.cv(table, "y", features="a").table.method)


def test_the_readme_shows_what_is_printed(cli):
    (command,) = re.findall(r"bin/regcli (.*)", examples(ROOT / "README.md", "bash")[0])
    printed = cli(*shlex.split(command.replace("sample_data", str(SAMPLES)))).out
    assert all(part.strip() in printed for part in examples(ROOT / "README.md", "text")[0].split("...\n"))


def test_the_keywords_are_current():
    expected = runpy.run_path(str(ROOT / "docs" / "generate.py"))["keywords"]()
    written = (ROOT / "regcli" / "keywords.py").read_text(encoding="utf-8")
    assert ast.dump(ast.parse(written)) == ast.dump(ast.parse(expected)), "run python docs/generate.py"


def test_the_reference_is_current():
    expected = runpy.run_path(str(ROOT / "docs" / "generate.py"))["reference"]()
    assert (ROOT / "docs" / "reference.md").read_text(encoding="utf-8") == expected, (
        "run python docs/generate.py"
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    links = re.findall(r"\]\(([^)#]+)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []
