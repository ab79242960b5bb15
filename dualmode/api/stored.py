"""`dm.profile` and `dm.load`, whose results are in a run folder."""

import os
import tempfile
from pathlib import Path
from typing import Any, Unpack

from dualmode.api.arguments import CaseOptions, Runnable, case_of, spec_of, text_of
from dualmode.errors import MachineError, MeasurementError, UsageError
from dualmode.gpu.layout import device_index
from dualmode.report.results import Results
from dualmode.runs.folder import RunFolder
from dualmode.runs.methods import TOOLS
from dualmode.runs.records import WorkloadInfo
from dualmode.runs.settings import BenchSettings, CacheChoice, ProfileSettings, Tool
from dualmode.workloads.buffers.operands import leaves


def profile(
    run: Runnable,
    /,
    *args: Any,
    tool: Tool = "ncu",
    cache: CacheChoice = "cold",
    folder: str | os.PathLike[str] | None = None,
    timeout: float | None = None,
    **options: Unpack[CaseOptions],
) -> Results:
    """Profiles one call of `run(*args, *outputs)`, and keeps the run in `folder` (by default under reports/).

    The callable and its arrays are pickled to a worker that the profiler starts, so your script does not run again.
    """
    from dualmode.results.model import exit_status
    from dualmode.sweep.execute import execute
    from dualmode.sweep.request import Request
    from dualmode.workloads.loading.parcel import pack

    if tool not in TOOLS:
        raise UsageError(f"tool cannot be {tool!r}. Valid: {', '.join(TOOLS)}.")
    case, spec = case_of(profile, run, args, options), spec_of(run)
    device = device_index(leaves((case.inputs, case.outputs)))
    with tempfile.TemporaryDirectory(prefix="dualmode-") as scratch:
        request = Request(
            workloads=(WorkloadInfo(name=spec.workload, target=str(pack(case, Path(scratch)))),),
            cases=(spec,),
            bench=BenchSettings(cache=cache),
            profile=ProfileSettings(),
            stages=(TOOLS[tool].purpose,),
            folder=None if folder is None else Path(folder),
            name=spec.workload,
            devices=None if device is None else str(device),
            timeout_s=timeout,
        )
        stored = execute(request)
    if status := exit_status(stored):
        records = [each.record for each in stored.profiles]
        notes = [n for record in records for n in (*(n for case in record.cases for n in case.notes), *record.notes)]
        raise (MachineError if status == MachineError.exit_status else MeasurementError)(text_of(notes))
    results = Results(stored)
    assert stored.path
    results.save_report(stored.path)
    return results


def load(folder: str | os.PathLike[str]) -> Results:
    """Opens a run folder. It needs no GPU, and executes nothing from the folder."""
    return Results(RunFolder(Path(folder).expanduser()).read())
