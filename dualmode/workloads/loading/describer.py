"""The process that imports a user's file and describes its workloads: `describer FILE NAME ANSWER_FILE`."""

import importlib.util
import sys
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest.mock import MagicMock

import msgspec

from dualmode.errors import DualmodeError, MachineError
from dualmode.workloads.loading.target import GPU_PACKAGES, Description, describe_here


class _StandIns:
    """Imports absent GPU packages as blanks, so that `dualmode list` works on a machine that has none."""

    def __init__(self) -> None:
        self.absent = [name for name in GPU_PACKAGES if importlib.util.find_spec(name) is None]

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        loader: Any = self
        return ModuleSpec(name, loader, is_package=True) if name.partition(".")[0] in self.absent else None

    def create_module(self, spec: ModuleSpec) -> Any:
        return MagicMock(name=spec.name, __spec__=spec, __path__=[])

    def exec_module(self, module: ModuleType) -> None:
        """A blank has no code."""


def main(file: str, name: str, answer: str) -> None:
    finder: Any = _StandIns()
    sys.meta_path.append(finder)
    sys.argv = [file]
    try:
        description = Description(describe_here(Path(file), name))
    except DualmodeError as error:
        description = Description(error=str(error), machine_lacks=isinstance(error, MachineError))
    Path(answer).write_bytes(msgspec.json.encode(description))


if __name__ == "__main__":
    main(*sys.argv[1:])
