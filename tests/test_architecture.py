"""Imports run in one direction, methods are known by their traits, and shared ideas have one home."""

import ast
import re
import sys
from graphlib import TopologicalSorter

import pytest
from conftest import ROOT

from regcli.core.options.registry import METHODS

PACKAGE = ROOT / "regcli"
_PAGE = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
LAYERS = re.findall(r"^\| `([a-z]+)/` \|", _PAGE, re.MULTILINE)[::-1]
ONLY_IN = {"typer": "cli", "plotext": "reports", "matplotlib": "reports"}
TREES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts): ast.parse(path.read_text(encoding="utf-8"))
    for path in PACKAGE.glob("*/**/*.py")
}


def imports(module):
    """Those inside functions too."""
    for node in ast.walk(TREES[module]):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            inner = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in TREES else node.module for name in inner)


def layer_of(module):
    return module.split(".")[1]


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_only_those_below(layer):
    for module in (name for name in TREES if layer_of(name) == layer):
        for imported in imports(module):
            package = imported.partition(".")[0]
            if package != "regcli":
                assert ONLY_IN.get(package, layer) == layer, (module, imported)
                assert layer != "core" or package in sys.stdlib_module_names, (module, imported)
            elif imported not in ("regcli", "regcli.keywords"):
                assert LAYERS.index(layer_of(imported)) <= LAYERS.index(layer), (module, imported)


def test_every_package_is_a_layer():
    assert {path.parent.name for path in PACKAGE.glob("*/__init__.py")} == set(LAYERS)


def test_the_tests_mirror_the_packages():
    folders = {path.parent.relative_to(ROOT / "tests") for path in (ROOT / "tests").rglob("test_*.py")}
    assert [folder for folder in folders if not (PACKAGE / folder / "__init__.py").exists()] == []


def test_no_imports_form_a_circle():
    graph = {module: set(imports(module)) & TREES.keys() for module in TREES}
    assert set(TopologicalSorter(graph).static_order()) == set(TREES)


def test_only_the_registry_tests_a_methods_or_a_familys_name():
    """A migration reads the names that an earlier format saved."""
    names = {*METHODS, "gaussian", "binomial", "multinomial", "logit", "log", "identity"}
    for module, tree in TREES.items():
        if module in ("regcli.core.options.registry", "regcli.fitted.migrations"):
            continue
        for node in (node for node in ast.walk(tree) if isinstance(node, ast.Compare)):
            words = {item.value for item in ast.walk(node) if isinstance(item, ast.Constant)}
            is_about_one = re.search("method|family|distribution|link", ast.unparse(node))
            assert not (is_about_one and words & names), (module, node.lineno)
