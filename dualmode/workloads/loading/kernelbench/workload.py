"""A problem and its solutions as a workload. Describing it imports neither them nor PyTorch."""

import hashlib
import importlib.util
import warnings
from collections.abc import Sequence
from math import inf
from typing import Literal

from msgspec.structs import replace

from dualmode.errors import MachineError
from dualmode.runs.records import WorkloadInfo
from dualmode.workloads.axes.values import match_name
from dualmode.workloads.case import Case
from dualmode.workloads.definition import Workload
from dualmode.workloads.fill import current_seed
from dualmode.workloads.loading.kernelbench.pairing import Pairing
from dualmode.workloads.loading.source_hash import source_hash

_OPTIONAL_AXES = ("mode", "math", "tolerance")
"""They are axes only where -p names them, so that no row shows a value that was not used."""


def describe_pairing(pairing: Pairing, overrides: Sequence[str], needs_torch: bool) -> WorkloadInfo:
    if needs_torch and not importlib.util.find_spec("torch"):
        raise MachineError(
            f"{pairing.problem} is in KernelBench's form, which needs PyTorch.\n"
            "Install torch in the environment that dualmode runs in."
        )
    named = {match_name(text.partition("=")[0].strip(), _OPTIONAL_AXES) for text in overrides}
    axes = tuple(
        replace(axis, values=()) if axis.name in named else axis  # JSON cannot hold the default tolerance
        for axis in _workload(pairing).axes
        if axis.name in named or axis.name not in _OPTIONAL_AXES
    )
    solutions = " and ".join(f"ModelNew of {path.name}" for path in pairing.solutions)
    summary = f"{solutions} against Model" if solutions else "Model alone"
    return WorkloadInfo(
        name=pairing.problem.stem,
        target=pairing.target,
        summary=f"{summary}. It also takes -p mode=train,eval, -p math=tf32 and -p tolerance=X.",
        axes=axes,
        source_hash=_hash(pairing),
    )


def load_pairing(pairing: Pairing) -> Workload:
    """The files are imported when a case is built, where a failure, a crash or a time-out becomes a row."""
    try:
        import torch  # before any case, so that the worker makes its device and stream current in PyTorch too
    except ImportError as error:
        raise MachineError(f"KernelBench's form needs PyTorch, which cannot be imported: {error}") from error
    if not torch.cuda.is_available():
        raise MachineError(f"PyTorch {torch.__version__} cannot use this GPU. Install a build for this CUDA driver.")
    return _workload(pairing)


def _workload(pairing: Pairing) -> Workload:
    def build(
        dtype: Literal["as-written", "fp32", "fp16", "bf16"] = "as-written",
        mode: Literal["as-written", "train", "eval"] = "as-written",
        math: Literal["as-written", "tf32"] = "as-written",
        tolerance: float = inf,
    ) -> Case:
        from dualmode.workloads.loading.kernelbench.building import build_comparison
        from dualmode.workloads.loading.kernelbench.models import Setup

        given = None if tolerance == inf else tolerance  # -p takes only finite numbers
        return build_comparison(pairing, Setup("cuda", current_seed(), dtype, mode), math == "tf32", given)

    build.__name__ = pairing.problem.stem
    return Workload(build, {})


def _hash(pairing: Pairing) -> str:
    with warnings.catch_warnings(action="ignore"):  # CUDA source in a string often has odd escapes
        parts = [source_hash(pairing.problem), *((name, source_hash(path)) for name, path in pairing.variants.items())]
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]
