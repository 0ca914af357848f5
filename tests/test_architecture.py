"""Imports point one way, and each public class leads to its source."""

import ast
import inspect
import re
from pathlib import Path

import pytest

import sklearn_rpca

PACKAGE = Path(sklearn_rpca.__file__).parent


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield "." * node.level + (node.module or "")


LAYERS = [
    "exceptions",
    "_numerics",
    "_linear",
    "_statistics",
    "_gaps",
    "_data",
    "_base",
    "_streaming",
    "_recursive",
    "_robust",
    "_kernel",
    "_cellwise",
    "_monitoring",
    "_wrappers",
    "_saving",
]
# The names under which an object holds itself, or a copy of itself.
OWN = {
    "self",
    "self._fitted",
    "super()",
    "draft",
    "process",
    "window",
    "model",
    "monitor",
}


def modules(layers):
    return [path for layer in layers for path in (PACKAGE / layer).glob("*.py")]


def test_each_layer_imports_only_from_those_below():
    assert {path.parent.name for path in PACKAGE.glob("_*/*.py")} <= set(LAYERS)
    for path in modules(LAYERS):
        reached = {name.split(".")[2] for name in imports(path) if name[:2] == ".."}
        assert reached <= set(LAYERS[: LAYERS.index(path.parent.name)]), path


def test_private_scikit_learn_imports_are_in_one_file():
    files = {
        path.name
        for path in PACKAGE.rglob("*.py")
        for name in imports(path)
        if name.startswith("sklearn.") and "._" in name
    }
    assert files == {"constraints.py"}


def test_wrappers_use_no_private_member_of_another_estimator():
    for path in modules(["_wrappers", "_monitoring"]):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Attribute) and re.match(
                "_(?!_|replace)", node.attr
            ):
                owner = ast.unparse(node.value)
                assert owner in OWN, f"{path.name}: {ast.unparse(node)}"


def test_only_the_saved_format_knows_of_older_ones():
    for path in PACKAGE.rglob("*.py"):
        if path.parent.name != "_saving":
            text = path.read_text(encoding="utf-8")
            assert not re.search(r"(?i)migration|format \d|release 0\.", text), path


@pytest.mark.parametrize("name", [n for n in sklearn_rpca.__all__ if n[0].isupper()])
def test_the_source_of_each_class_is_found(name):
    cls = getattr(sklearn_rpca, name)
    assert inspect.getsource(cls).startswith(f"class {cls.__name__}(")
