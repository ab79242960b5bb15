"""A case in a file, on its way from a script or notebook to a worker. It never goes into a run folder."""

import linecache
import pickle
import sys
from pathlib import Path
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
        if kind.__module__.startswith("triton.") and kind.__name__ == "JITFunction":
            file = value.fn.__code__.co_filename
            return _triton_kernel, (value.fn, file, linecache.getlines(file), value.do_not_specialize)
        return reduce_cupy(value) or super().reducer_override(value)


def _triton_kernel(function: Any, file: str, lines: list[str], do_not_specialize: Any) -> Any:
    """Triton compiles from a function's source, which for a notebook's cell is only in the line cache."""
    import triton

    linecache.cache[file] = (len("".join(lines)), None, lines, file)
    return triton.jit(function, do_not_specialize=do_not_specialize)


def pack(case: Case, folder: Path) -> Path:
    path = folder / f"case{PARCEL_SUFFIX}"
    with path.open("wb") as file:
        pickle.dump([str(Path(entry).absolute()) for entry in sys.path], file)
        try:
            _Pickler(file).dump(case)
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
            case: Case = pickle.load(file)
            return case

    return Workload(callable_, {})
