"""Rules of the package's shape that import-linter cannot state."""

import ast
import importlib
import pkgutil
from collections import Counter

import dualmode
from dualmode.runs.methods import TIMERS, TOOLS
from tests.conftest import ROOT

TREES = {path.relative_to(ROOT): ast.parse(path.read_bytes()) for path in (ROOT / "dualmode").rglob("*.py")}


def nodes(*kinds):
    return [(path, node) for path, tree in TREES.items() for node in ast.walk(tree) if isinstance(node, kinds)]


def test_code_asks_the_tables_what_a_timer_or_tool_can_do():
    def names_one(comparison):
        return any(isinstance(part, ast.Constant) and part.value in (*TIMERS, *TOOLS) for part in ast.walk(comparison))

    assert [f"{path}:{node.lineno}" for path, node in nodes(ast.Compare, ast.MatchValue) if names_one(node)] == []


def test_a_public_class_name_means_one_thing():
    counts = Counter(node.name for _, node in nodes(ast.ClassDef) if not node.name.startswith("_"))
    assert [name for name, count in counts.items() if count > 1] == []


def test_no_exported_name_hides_a_package():
    modules = {module.name for module in pkgutil.iter_modules(dualmode.__path__)}
    assert modules.isdisjoint(dualmode.__all__)
    assert importlib.import_module("dualmode.workloads") is dualmode.workloads
