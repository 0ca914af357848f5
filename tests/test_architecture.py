"""Imports point one way."""

import ast
import sys
from pathlib import Path

import sklearn_rpca

PACKAGE = Path(sklearn_rpca.__file__).parent


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield "." * node.level + (node.module or "")


def test_the_core_needs_numpy_and_scipy_only():
    names = {name for path in PACKAGE.glob("_core/*.py") for name in imports(path)}
    assert not [name for name in names if name.startswith("..")]
    outside = {name.partition(".")[0] for name in names} - sys.stdlib_module_names
    assert outside == {"", "numpy", "scipy"}


def test_private_scikit_learn_imports_are_in_one_file():
    files = {
        path.name
        for path in PACKAGE.rglob("*.py")
        for name in imports(path)
        if name.startswith("sklearn.") and "._" in name
    }
    assert files == {"_validation.py"}


def test_estimators_do_not_import_what_is_built_on_them():
    for path in PACKAGE.glob("_*.py"):
        if path.stem != "__init__":
            assert not {".plot", ".pipeline", "._monitor"} & set(imports(path))
