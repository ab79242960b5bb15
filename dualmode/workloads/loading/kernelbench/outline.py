"""What a file defines, from its text alone: importing a solution may compile for a minute, or fail."""

import ast
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from dualmode.errors import UsageError
from dualmode.workloads.failure import describe_failure

PROBLEM_NAMES = ("Model", "get_inputs", "get_init_inputs")
SOLUTION_NAME = "ModelNew"

_DEFINITION = re.compile(r"^(?:class|def)[ \t]+(\w+)", re.MULTILINE)
_DECORATED = re.compile(r"^[ \t]*@[\w.]*workload\b", re.MULTILINE)
_AS_SCRIPT = "__name__ == '__main__'"
_OWN_SCOPE = (ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


@dataclass(frozen=True)
class Outline:
    """`names` are its globals. Where it has a `syntax_error`, they are the classes and functions that can be seen."""

    path: Path
    names: frozenset[str]
    has_workloads: bool
    syntax_error: str | None = None

    @staticmethod
    def read(path: Path) -> "Outline":
        try:
            content = path.read_bytes()
        except OSError as error:
            raise UsageError(f"Cannot read {path}: {error.strerror}.") from error
        try:
            tree = _parse(content, path)
        except (SyntaxError, ValueError) as error:
            text = content.decode("utf-8-sig", errors="replace")
            cause = describe_failure(error.with_traceback(None))
            return Outline(path, frozenset(_DEFINITION.findall(text)), bool(_DECORATED.search(text)), cause)
        return Outline(path, frozenset(_globals(tree, path.parent, {path})), _uses_workloads(tree))

    @property
    def missing(self) -> list[str]:
        """What it lacks to be a problem."""
        return [name for name in PROBLEM_NAMES if name not in self.names]

    @property
    def solves(self) -> bool:
        return SOLUTION_NAME in self.names


def _parse(content: bytes, path: Path) -> ast.Module:
    with warnings.catch_warnings(action="ignore"):  # CUDA source in a string often has odd escapes
        return ast.parse(content, str(path))


def _globals(node: ast.AST, folder: Path, seen: set[Path]) -> Iterator[str]:
    """Also those under `if` and `try`, and those of a file beside it that it imports with a star."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.ClassDef | ast.FunctionDef):
            yield child.name
        elif isinstance(child, ast.Name) and isinstance(child.ctx, ast.Store):
            yield child.id
        elif isinstance(child, ast.alias):
            yield child.asname or child.name
        elif isinstance(child, ast.ImportFrom) and child.names[0].name == "*":
            yield from _globals_of(folder / f"{(child.module or '').replace('.', '/')}.py", folder, seen)
        elif isinstance(child, ast.If) and ast.unparse(child.test) == _AS_SCRIPT:
            continue  # a file's own test often imports the other file's names there
        elif not isinstance(child, _OWN_SCOPE):
            yield from _globals(child, folder, seen)


def _globals_of(path: Path, folder: Path, seen: set[Path]) -> list[str]:
    if path in seen:
        return []
    try:
        return list(_globals(_parse(path.read_bytes(), path), folder, seen | {path}))
    except (OSError, SyntaxError, ValueError):  # an installed package, or importing it will say so
        return []


def _uses_workloads(tree: ast.Module) -> bool:
    """A solution may import dualmode too, for `load_cu`."""
    words: set[str] = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            words.add(node.id)
        elif isinstance(node, ast.Attribute):
            words.add(node.attr)
        elif isinstance(node, ast.alias | ast.ImportFrom):
            words.update((node.name if isinstance(node, ast.alias) else node.module or "").split("."))
    return "dualmode" in words and not words.isdisjoint(("workload", "Workload", "suite"))
