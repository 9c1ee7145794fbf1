"""Imports run in one direction."""

import re
import sys

import pytest
from conftest import ROOT

LAYERS = [
    "core",
    "options",
    "compute",
    "results",
    "stats",
    "solvers",
    "reading",
    "design",
    "data",
    "estimation",
    "linear",
    "methods",
    "validation",
    "model",
    "export",
    "reports",
    "commands",
    "render",
    "cli",
]
ONLY_IN = {"typer": "cli", "plotext": "render", "matplotlib": "render"}


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_only_those_below(layer):
    for path in (ROOT / "regcli" / layer).glob("*.py"):
        for module in re.findall(
            r"^ *(?:from|import) (\w[\w.]*)", path.read_text(encoding="utf-8"), re.MULTILINE
        ):
            package, _, rest = module.partition(".")
            if package == "regcli":
                assert not rest or LAYERS.index(rest.partition(".")[0]) <= LAYERS.index(layer), (path, module)
            else:
                assert ONLY_IN.get(package, layer) == layer, (path, module)
                assert layer != "core" or package in sys.stdlib_module_names, (path, module)


def test_every_package_is_a_layer():
    assert {path.parent.name for path in (ROOT / "regcli").glob("*/__init__.py")} == set(LAYERS)
