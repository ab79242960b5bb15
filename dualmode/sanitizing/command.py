"""How compute-sanitizer is started for each check."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from dualmode import processes
from dualmode.runs.sanitized import SanitizerCheck

if TYPE_CHECKING:  # it loads pandas, which a worker does not need
    from dualmode.exports.tools import FoundTool

PRINT_LIMIT = 2000
"""Reports that one process prints. Each thread makes its own, so without a limit one overrun could fill the disk."""

_COMMON = {
    "--print-limit": str(PRINT_LIMIT),
    "--show-backtrace": "device",
    "--target-processes": "application-only",  # compilers and their pools of workers are not waited for
    "--launch-timeout": "300",  # the default, 10 s, is too short for Python on a network file system
    "--max-connections": "64",  # one for each GPU's worker, and for other users' on the same host
}


@dataclass(frozen=True)
class CheckTraits:
    """With `exact_arrays`, no library may pool memory: the tool knows only the bounds of the driver's allocations."""

    options: dict[str, str]
    exact_arrays: bool = False


TRAITS: dict[SanitizerCheck, CheckTraits] = {
    "memcheck": CheckTraits(
        {
            "--padding": "1024",  # or an overrun could land in the next array
            "--destroy-on-device-error": "kernel",  # the context lives on for the other variants
            "--report-api-errors": "no",  # libraries make calls that they expect to fail
        },
        exact_arrays=True,
    ),
    "racecheck": CheckTraits({}),
}

# PyTorch's cudaMallocAsync backend is a pool too, and memcheck misjudges accesses across its expandable segments.
_POOL_SETTINGS = ("PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_ALLOC_CONF")


def sanitizer_options(tool: FoundTool, check: SanitizerCheck) -> tuple[str, ...]:
    """Whole paths tell the user's files from a library's. Versions before 2025 always print them."""
    whole_paths = {"--strip-paths": "no"} if int(tool.version.partition(".")[0]) >= 2025 else {}
    options = {"--tool": check, **TRAITS[check].options, **_COMMON, **whole_paths}
    return tuple(word for pair in options.items() for word in pair)


def under_sanitizer(tool: FoundTool, check: SanitizerCheck, command: Sequence[str], log: Path) -> processes.Child:
    """The reports go to the tool's standard output, where each is flushed as it is made."""
    env = {name: value for name, value in os.environ.items() if name != "TRITON_DISABLE_LINE_INFO"}
    if TRAITS[check].exact_arrays:
        env = {name: value for name, value in env.items() if name not in _POOL_SETTINGS}
        env["PYTORCH_NO_CUDA_MEMORY_CACHING"] = "1"
    return processes.Child([str(tool.path), *sanitizer_options(tool, check), *command], env, log, log)
