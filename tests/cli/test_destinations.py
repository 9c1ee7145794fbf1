"""-o and --plot-file replace only what they could have written."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import regcli

ROWS = "x,y\n1,2\n2,4.1\n3,5.9\n5,10\n"


@pytest.mark.parametrize("command", ["fit", "cv", "select", "poly-sweep"])
@pytest.mark.parametrize("content", [ROWS, '{"format": "other"}', '{"note": "regcli-model"}\n{}', "\0\1"])
def test_another_file_is_refused_before_the_data_is_read(cli, command, content):
    Path("kept").write_text(content)
    outcome = cli(command, "absent.csv", "-o", "kept")
    assert outcome.code == 2
    assert "kept exists and is not a regcli model" in outcome.err
    assert Path("kept").read_text() == content


def test_save_refuses_another_file(table, tmp_path):
    (path := tmp_path / "rows.csv").write_text(ROWS)
    with pytest.raises(regcli.UsageError, match="not a regcli model"):
        regcli.fit(table, "y", features="a").save(path)
    assert path.read_text() == ROWS


def test_a_model_or_an_empty_file_is_replaced(cli):
    model = cli("fit", "-o", "-", stdin=ROWS).out
    reordered = json.dumps(dict(reversed(json.loads(model).items())))
    for content in (b"", model.encode(), model[:100].encode(), reordered.encode(), model.encode("utf-16")):
        Path("m.json").write_bytes(content)
        assert cli("fit", "-o", "m.json", stdin=ROWS).code == 0
        assert Path("m.json").read_text() == model
    assert cli("fit", "-o", os.devnull, stdin=ROWS).code == 0


@pytest.mark.parametrize(
    ("name", "content"), [("a.pdf", b"%PDF-1.5\n"), ("a.png", b"\x89PNG\r\n"), ("a.svg", b"<?xml?><svg/>")]
)
def test_a_plot_replaces_only_a_plot(cli, name, content):
    Path(name).write_bytes(content)
    assert "is not a plot" in cli("fit", "--plot-file", name, stdin=ROWS).err
    assert Path(name).read_bytes() == content
    Path(name).unlink()
    assert cli("fit", "--plot-file", name, "--json", stdin=ROWS).code == 0
    assert "absent.csv" in cli("fit", "absent.csv", "--plot-file", name).err


def test_a_notebooks_backend_is_not_needed():
    environment = os.environ | {"MPLBACKEND": "module://matplotlib_inline.backend_inline"}
    script = "from regcli.cli.output import Output; Output(plot_file='new.png').check([])"
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)
