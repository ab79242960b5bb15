"""The library's three functions: `bench`, `profile` and `load`."""

import os
import tempfile
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict, Unpack

from dualmode.errors import MachineError, MeasurementError, Skip, UsageError
from dualmode.gpu.layout import device_index
from dualmode.gpu.opening import open_gpu
from dualmode.report.results import Results
from dualmode.runs.folder import RunFolder, StoredRun
from dualmode.runs.manifest import new_manifest
from dualmode.runs.methods import TOOLS
from dualmode.runs.names import case_id
from dualmode.runs.records import CaseSpec, Math, Note, WorkloadInfo
from dualmode.runs.settings import BenchSettings, CacheChoice, ProfileSettings, RegimeChoice, TimerChoice, Tool
from dualmode.sweep.gpu_lock import gpu_lock
from dualmode.timing.measure import measure_case
from dualmode.workloads.buffers.operands import leaves
from dualmode.workloads.case import Case, Function
from dualmode.workloads.definition import Workload

Runnable = Function | Mapping[str, Function] | Case


_MEMORY_KEPT = 0.05  # of the GPU's, in the libraries' pools for the next call; giving it back takes time


class CaseOptions(TypedDict, total=False):
    """As in `Case`."""

    outputs: Sequence[Any]
    reference: Function
    tolerance: float
    vary_inputs: bool
    flops: float
    bytes: float
    math: Math


def bench(
    run: Runnable,
    /,
    *args: Any,
    timer: TimerChoice = "auto",
    regime: RegimeChoice = "burst",
    cache: CacheChoice = "cold",
    warmup: int | None = None,
    iterations: int | None = None,
    precision: float = 0.005,
    max_time: float | None = None,
    expect_clock: float | None = None,
    baseline: str | None = None,
    threshold: float = 0.01,
    seed: int = 0,
    **options: Unpack[CaseOptions],
) -> Results:
    """Times `run(*args, *outputs)` in this process, on rotating copies of the arrays among them.

    `run` is a callable, a dict of callables to compare, or a `Case`. The keywords are the options of `dualmode bench`,
    with ratios as fractions. A wrong result or a failure raises MeasurementError.
    """
    settings = BenchSettings(
        timer=timer,
        regime=regime,
        cache=cache,
        warmup=warmup,
        iterations=iterations,
        precision=precision,
        max_time_s=max_time,
        expect_clock_mhz=expect_clock,
        baseline=baseline,
        threshold=threshold,
        seed=seed,
    )
    case, spec = _case(run, args, options), _spec(run)
    with open_gpu().activate():  # which gives the caller's device back
        gpu = open_gpu(device_index(leaves((case.inputs, case.outputs))))
        with gpu_lock(gpu.device, lambda note: warnings.warn(str(note), stacklevel=5)):
            free_bytes = gpu.free_bytes()
            record = measure_case(gpu, lambda: case, spec, settings)
            if not gpu.fault() and free_bytes - gpu.free_bytes() > _MEMORY_KEPT * gpu.device.memory_bytes:
                gpu.release()
    rows = record.measurements
    if all(row.status == "skipped" for row in rows):
        raise Skip(rows[0].notes[0].evidence)
    if failures := {row.variant: row.notes for row in rows if row.status in ("wrong", "failed")}:
        named = len(case.variants) > 1
        raise MeasurementError("\n".join(f"{n}: " * named + _text(notes) for n, notes in failures.items()))
    manifest = new_manifest((), machine=record.machine, cases=[spec], bench=settings, ask_git=False)
    return Results(StoredRun(None, manifest, (record,)))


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
    case, spec = _case(run, args, options), _spec(run)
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
        raise (MachineError if status == MachineError.exit_status else MeasurementError)(_text(notes))
    results = Results(stored)
    assert stored.path
    results.save_report(stored.path)
    return results


def load(folder: str | os.PathLike[str]) -> Results:
    """Opens a run folder. It needs no GPU, and executes nothing from the folder."""
    return Results(RunFolder(Path(folder).expanduser()).read())


def _case(run: Runnable, args: tuple[Any, ...], options: CaseOptions) -> Case:
    if unknown := set(options) - set(CaseOptions.__annotations__):
        raise UsageError(f"Unknown option {min(unknown)!r}. To pass a keyword to the callable, use functools.partial.")
    if isinstance(run, Workload):
        raise UsageError(f"{run.name} is a workload. Call it to get one of its cases: {run.name}(axis=value).")
    if not isinstance(run, Case):
        return Case(run, args, updates="any", **options)
    if args or options:
        raise UsageError("A Case has its own arrays and reference: pass it alone.")
    return run


def _spec(run: Runnable) -> CaseSpec:
    function = run.run if isinstance(run, Case) else run
    function = getattr(function, "func", function)
    name = getattr(function, "__name__", None) or getattr(function, "name", None)
    name = name if isinstance(name, str) and name.isidentifier() else "callable"
    return CaseSpec(id=case_id(name, {}), workload=name, params={})


def _text(notes: Sequence[Note]) -> str:
    return "\n".join(map(str, notes))
