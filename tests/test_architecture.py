"""Imports run in one direction, and methods are known by their traits."""

import ast
import re
import sys
from graphlib import TopologicalSorter

import pytest
from conftest import ROOT

from regcli.options.registry import METHODS

PACKAGE = ROOT / "regcli"
_DOCUMENTED = re.findall(
    r"^\| `([a-z]+)` \|", (ROOT / "docs/architecture.md").read_text(encoding="utf-8"), re.MULTILINE
)
LAYERS = _DOCUMENTED[::-1]
ONLY_IN = {"typer": "cli", "plotext": "render", "matplotlib": "render"}
TREES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts): ast.parse(path.read_text(encoding="utf-8"))
    for path in PACKAGE.glob("*/*.py")
}


def imports(module):
    """Those inside functions too."""
    for node in ast.walk(TREES[module]):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            inner = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in TREES else node.module for name in inner)


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_only_those_below(layer):
    for module in (name for name in TREES if name.split(".")[1] == layer):
        for imported in imports(module):
            package, _, rest = imported.partition(".")
            if package == "regcli":
                assert rest in ("", "keywords") or LAYERS.index(rest.partition(".")[0]) <= LAYERS.index(
                    layer
                ), (
                    module,
                    imported,
                )
            else:
                assert ONLY_IN.get(package, layer) == layer, (module, imported)
                assert layer not in ("core", "options") or package in sys.stdlib_module_names, (
                    module,
                    imported,
                )


def test_every_package_is_a_layer():
    assert {path.parent.name for path in PACKAGE.glob("*/__init__.py")} == set(LAYERS)


def test_no_imports_form_a_circle():
    graph = {module: set(imports(module)) & TREES.keys() for module in TREES}
    assert set(TopologicalSorter(graph).static_order()) == set(TREES)


def test_only_the_methods_and_the_registry_test_a_methods_or_a_familys_name():
    """A migration reads the names that an earlier format saved."""
    for module, tree in TREES.items():
        if module.startswith(("regcli.methods", "regcli.options.registry", "regcli.model.migrations")):
            continue
        for node in (node for node in ast.walk(tree) if isinstance(node, ast.Compare)):
            words = {item.value for item in ast.walk(node) if isinstance(item, ast.Constant)}
            is_about_one = any(
                word in ast.unparse(node) for word in ("method", "family", "distribution", "link")
            )
            names = {*METHODS, "gaussian", "binomial", "multinomial", "logit", "log", "identity"}
            assert not (is_about_one and words & names), (module, node.lineno)
