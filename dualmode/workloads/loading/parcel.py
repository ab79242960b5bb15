"""A case in a file, on its way from a script or notebook to a worker. It never goes into a run folder."""

import linecache
import marshal
import pickle
import sys
from pathlib import Path
from types import CodeType
from typing import Any

import cloudpickle

from dualmode.errors import UsageError
from dualmode.gpu.arrays.transfer import reduce_cupy
from dualmode.workloads.case import Case
from dualmode.workloads.definition import Workload

PARCEL_SUFFIX = ".parcel"


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if kind is CodeType:
            return _code, (marshal.dumps(value), linecache.getlines(value.co_filename))
        if kind.__module__.startswith("triton.") and kind.__name__ == "JITFunction":
            return _triton_kernel, (value.fn, value.do_not_specialize)
        return reduce_cupy(value) or super().reducer_override(value)


def _code(marshalled: bytes, lines: list[str]) -> CodeType:
    """Triton and tracebacks need a function's source. cloudpickle drops its file's name, and a cell has no file."""
    code: CodeType = marshal.loads(marshalled)
    if lines:
        linecache.cache[code.co_filename] = (sum(map(len, lines)), None, lines, code.co_filename)
    return code


def _triton_kernel(function: Any, do_not_specialize: Any) -> Any:
    import triton

    return triton.jit(function, do_not_specialize=do_not_specialize)


def _torch_modes() -> object:
    if not sys.modules.get("torch"):
        return None
    from dualmode.workloads.loading.switches import TorchModes

    return TorchModes.now()


def pack(case: Case, folder: Path) -> Path:
    path = folder / f"case{PARCEL_SUFFIX}"
    with path.open("wb") as file:
        pickle.dump([str(Path(entry).absolute()) for entry in sys.path], file)
        try:
            _Pickler(file).dump((case, _torch_modes()))
        except (pickle.PicklingError, TypeError, AttributeError, ValueError, RuntimeError) as error:
            raise UsageError(
                f"The callable or its arguments cannot be sent to the profiler's process: {error}. "
                "Build them in a @dualmode.workload function, and run `dualmode profile file.py`."
            ) from error
    return path


def unpack(path: Path) -> Workload:
    def callable_() -> Case:
        with path.open("rb") as file:
            sys.path += [entry for entry in pickle.load(file) if entry not in sys.path]
            packed: tuple[Case, Any] = pickle.load(file)
            case, modes = packed
            if modes:
                modes.take_on()
            return case

    return Workload(callable_, {})
