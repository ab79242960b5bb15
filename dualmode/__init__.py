"""Time a GPU kernel with CUDA events, profile it with Nsight, and read both in one report."""

import importlib
from typing import TYPE_CHECKING, Any

from dualmode.errors import DualmodeError, MachineError, MeasurementError, Skip, UsageError
from dualmode.version import __version__

if TYPE_CHECKING:
    from dualmode.api.explaining import explain
    from dualmode.api.stored import load, profile
    from dualmode.api.timing import bench, do_bench
    from dualmode.gpu.compile import load_cu
    from dualmode.report.results import Results
    from dualmode.workloads.case import Case
    from dualmode.workloads.definition import Shorthand, workload
    from dualmode.workloads.fill import fill

__all__ = ["Case", "Results", "Shorthand", "__version__", "bench", "do_bench", "fill", "load", "load_cu", "profile"]
__all__ += ["DualmodeError", "MachineError", "MeasurementError", "Skip", "UsageError", "explain", "workload"]

# Each name is imported on first use, so that `dualmode --help` does not wait for NumPy and pandas.
_HOMES = {
    **dict.fromkeys(("bench", "do_bench"), "api.timing"),
    **dict.fromkeys(("load", "profile"), "api.stored"),
    **dict.fromkeys(("Shorthand", "workload"), "workloads.definition"),
    "Case": "workloads.case",
    "Results": "report.results",
    "explain": "api.explaining",
    "fill": "workloads.fill",
    "load_cu": "gpu.compile",
}


def __dir__() -> list[str]:
    return list(__all__)


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return globals().setdefault(name, getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name))
