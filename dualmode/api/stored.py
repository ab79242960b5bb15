"""`dm.profile` and `dm.load`, whose results are in a run folder."""

import os
from pathlib import Path
from typing import Any, Unpack

from dualmode.api.arguments import CaseOptions, Runnable, case_of, spec_of, text_of
from dualmode.errors import MachineError, MeasurementError, UsageError
from dualmode.report.results import Results
from dualmode.runs.folder import RunFolder
from dualmode.runs.methods import TOOLS
from dualmode.runs.settings import BenchSettings, CacheChoice, Tool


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
    """Profiles one call of `run(*args, *outputs)`, and saves the run in `folder` (by default under reports/).

    The profiler starts a worker process, which gets a pickled copy of the callable and its arrays. Your script does
    not run again.
    """
    from dualmode.api.sending import execute_copy
    from dualmode.results.status import exit_status
    from dualmode.sweep.request import Request

    if tool not in TOOLS:
        raise UsageError(f"tool cannot be {tool!r}. Valid: {', '.join(TOOLS)}.")
    case, spec = case_of(profile, run, args, options), spec_of(run)
    request = Request(
        bench=BenchSettings(cache=cache),
        stages=(TOOLS[tool].purpose,),
        folder=None if folder is None else Path(folder),
        name=spec.workload,
        timeout_s=timeout,
    )
    stored = execute_copy(case, spec, request)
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
