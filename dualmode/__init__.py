"""Time a GPU kernel with CUDA events, profile it with Nsight, and read both in one report."""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from dualmode.api import bench, load, profile
    from dualmode.errors import DualmodeError, MachineError, MeasurementError, Skip, UsageError
    from dualmode.gpu.compile import load_cu
    from dualmode.report.results import Results
    from dualmode.workloads.case import Case
    from dualmode.workloads.definition import Shorthand, workload
    from dualmode.workloads.fill import fill

__all__ = [
    "Case",
    "DualmodeError",
    "MachineError",
    "MeasurementError",
    "Results",
    "Shorthand",
    "Skip",
    "UsageError",
    "__version__",
    "bench",
    "fill",
    "load",
    "load_cu",
    "profile",
    "workload",
]

# Each name is imported on first use, so that `dualmode --help` does not wait for NumPy and pandas.
_HOMES = {
    "api": ("bench", "load", "profile"),
    "errors": ("DualmodeError", "MachineError", "MeasurementError", "Skip", "UsageError"),
    "gpu.compile": ("load_cu",),
    "report.results": ("Results",),
    "workloads.case": ("Case",),
    "workloads.definition": ("Shorthand", "workload"),
    "workloads.fill": ("fill",),
}


def __dir__() -> list[str]:
    return list(__all__)


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        for home, names in _HOMES.items():
            if name in names:
                globals()[name] = getattr(importlib.import_module(f"{__name__}.{home}"), name)
                return globals()[name]
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
