"""Imports run one way, and Ray is used through its public names."""

import ast
import re

import pytest

from tests.helpers import ROOT

# Each may import only those on the lines above it.
LAYERS = """
dsrlm.utils
dsrlm.reasoner
dsrlm.config
dsrlm.tasks
dsrlm.models
dsrlm.losses dsrlm.metrics
dsrlm.plugins
dsrlm.training
dsrlm.api
dsrlm.init dsrlm.train dsrlm.evaluate dsrlm.predict dsrlm.reason
harness.utils harness.spec
harness.record
harness.search harness.monitor
harness.study harness.analysis
harness.tune harness.tracking harness.reporting
harness.driver
harness.api
harness.cli
harness.sweep harness.ablate harness.final harness.effects harness.export harness.report harness.status
"""
LEVELS = {name: level for level, line in enumerate(LAYERS.splitlines()) for name in line.split()}
FILES = [file for package in ("dsrlm", "harness") for file in sorted((ROOT / package).rglob("*.py"))]


def imports(node):
    """Those for annotations alone do not run."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        yield from (f"{node.module}.{alias.name}" for alias in node.names)
    elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from imports(child)


def test_imports_run_one_way():
    upwards = []
    for file in FILES:
        own = ".".join(file.relative_to(ROOT).with_suffix("").parts[:2])
        for name in imports(ast.parse(file.read_text())):
            other = ".".join(name.split(".")[:2])
            if other in LEVELS and other != own and LEVELS[other] >= LEVELS[own]:
                upwards.append(f"{file}: {name}")
    assert not upwards


@pytest.mark.parametrize(
    ("pattern", "allowed"),
    [
        (r"ray\b.*\._", ["harness/tune/compat.py"]),
        (r"unittest|ruamel", []),
        (r"(ray|optuna|mlflow)\b", [str(file.relative_to(ROOT)) for file in FILES if "harness" in file.parts]),
    ],
)
def test_a_library_is_imported_only_where_it_belongs(pattern, allowed):
    found = [file for file in FILES if any(re.match(pattern, name) for name in imports(ast.parse(file.read_text())))]
    assert {str(file.relative_to(ROOT)) for file in found} <= set(allowed)
