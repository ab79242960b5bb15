"""Importing a problem or a solution, once in each worker."""

import sys
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

from dualmode.errors import MeasurementError
from dualmode.workloads.failure import describe_failure
from dualmode.workloads.loading.importing import execute
from dualmode.workloads.loading.kernelbench.extensions import compiling
from dualmode.workloads.loading.kernelbench.outline import SOLUTION_NAME
from dualmode.workloads.loading.switches import Switches


@dataclass(frozen=True)
class ImportedFile:
    """`switches` are those that importing it set."""

    path: Path
    module: ModuleType
    switches: dict[str, object]


_imported: dict[Path, ImportedFile | str] = {}


def import_file(path: Path, problem: ImportedFile | None = None) -> ImportedFile:
    """A solution starts with its `problem`'s globals, as in KernelBench, but cannot rebind them for the problem.

    A failure is remembered too, since it may have taken a minute of compiling.
    """
    if path not in _imported:
        names = vars(problem.module) if problem else {}
        given = {name: value for name, value in names.items() if not name.startswith("__") and name != SOLUTION_NAME}
        switches = Switches({})
        _forget_namesakes(path.parent)
        try:
            with switches.applied(), compiling(path):
                module = execute(path, given)
            _imported[path] = ImportedFile(path, module, switches.own)
        except (Exception, SystemExit) as error:
            _imported[path] = f"Cannot load {path}: {describe_failure(error)}"
    if isinstance(found := _imported[path], str):
        raise MeasurementError(found)
    return found


def _forget_namesakes(folder: Path) -> None:
    """Solutions in two folders may each have a kernels.py, and each must get its own."""
    for other in {path.parent for path in _imported} - {folder}:
        for name, module in list(sys.modules.items()):
            top, file = name.partition(".")[0], str(getattr(module, "__dict__", {}).get("__file__"))
            is_others = file.startswith((f"{other / top}.py", f"{other / top}/"))
            if is_others and ((folder / f"{top}.py").exists() or (folder / top).is_dir()):
                del sys.modules[name]
