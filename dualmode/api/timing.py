"""`dm.bench` and `dm.do_bench`, which time in the caller's process."""

import statistics
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any, Unpack

from msgspec.structs import replace

from dualmode.api.arguments import CaseOptions, Runnable, case_of, spec_of, text_of
from dualmode.errors import MeasurementError, Skip, UsageError
from dualmode.gpu.layout import device_index
from dualmode.gpu.opening import open_gpu
from dualmode.report.results import Results
from dualmode.runs.callers import BENCH, DO_BENCH, Caller
from dualmode.runs.collecting import collected_run
from dualmode.runs.methods import TIMERS
from dualmode.runs.records import CaseRecord, CaseSpec, Measurement
from dualmode.runs.settings import BenchSettings, CacheChoice, RegimeChoice, TimerChoice
from dualmode.sweep.gpu_lock import gpu_lock
from dualmode.timing.measure import measure_case
from dualmode.workloads.buffers.operands import leaves
from dualmode.workloads.case import Case

_SUMMARIES: dict[str, Callable[[list[float]], Any]] = {
    "min": min,
    "max": max,
    "mean": statistics.fmean,
    "median": statistics.median,
    "all": list,
}
_DO_BENCH_PRECISION = 0.02
_BUDGET_NOTES = ("time-limit", "imprecise")  # `rep` is the caller's own choice
_GPU_GAPS = "launch-gaps"  # part of the time that is asked for, unless they are waits for the host
_MEMORY_KEPT = 0.05  # of the GPU's, in the libraries' pools for the next call; giving it back takes time

_caller = ContextVar("caller", default=BENCH)


class SkippedCase(Skip):
    def __init__(self, record: CaseRecord) -> None:
        super().__init__(record.measurements[0].notes[0].evidence)
        self.record = record

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.record,)


@contextmanager
def called_by(caller: Caller) -> Iterator[None]:
    """For code that wraps `bench`, whose signature is public and so has no place for a Caller."""
    token = _caller.set(caller)
    try:
        yield
    finally:
        _caller.reset(token)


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
    """Times `run(*args, *outputs)` in this process, on rotating copies of the arrays that it is passed or holds.

    `run` is a callable, a dict of callables to compare, or a `Case`. The keywords are the options of `dualmode bench`,
    with percentages given as fractions: `precision=0.005` is 0.5%. A wrong result or a failure raises MeasurementError.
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
    case, spec = case_of(bench, run, args, options), spec_of(run)
    return Results(collected_run([replace(measure_or_raise(case, spec, settings), settings=settings)]))


def measure_or_raise(case: Case, spec: CaseSpec, settings: BenchSettings, lift_into: Path = Path()) -> CaseRecord:
    errors: list[BaseException] = []
    record = _measure(case, spec, settings, _caller.get(), errors, lift_into)
    rows = record.measurements
    if all(row.status == "skipped" for row in rows):
        raise SkippedCase(record)
    if failures := {row.variant: row.notes for row in rows if row.status in ("wrong", "failed")}:
        named = len(case.variants) > 1
        raise MeasurementError("\n".join(f"{n}: " * named + text_of(notes) for n, notes in failures.items())) from (
            errors[0] if errors else None
        )
    return record


def do_bench(
    fn: Callable[[], object],
    warmup: float = 25,
    rep: float = 100,
    grad_to_none: Iterable[Any] | None = None,
    quantiles: Sequence[float] | None = None,
    return_mode: str = "mean",
    *,
    fast_flush: bool = True,
    device_type: str = "cuda",
) -> Any:
    """The time of `fn()` in milliseconds, with the arguments and results of `triton.testing.do_bench`.

    `warmup` and `rep` are upper limits in milliseconds. Each sample is the mean time of the launches in one timed
    block. If the time may be wrong, a warning says why. An exception in `fn` is raised unchanged.
    `fast_flush` and `device_type` have no effect. They are accepted because older Triton versions had them.
    """
    if return_mode not in _SUMMARIES:
        raise UsageError(f"return_mode cannot be {return_mode!r}. Valid: {', '.join(_SUMMARIES)}.")
    if quantiles is not None and not all(0 <= quantile <= 1 for quantile in quantiles):
        raise UsageError(f"quantiles must lie between 0 and 1, not {quantiles!r}.")
    if not callable(fn):
        raise UsageError(f"do_bench takes a function of no arguments, such as lambda: f(x), not {type(fn).__name__}.")
    tensors = () if grad_to_none is None else tuple(grad_to_none)

    def without_gradients() -> object:
        for tensor in tensors:
            tensor.grad = None
        return fn()

    def timed(timer: TimerChoice) -> Measurement:
        limits: dict[str, Any] = {"warmup": None if warmup > 0 else 0, "max_time_s": max(rep, 1e-3) / 1000}
        settings = BenchSettings(timer=timer, precision=_DO_BENCH_PRECISION, **limits)
        errors: list[BaseException] = []
        case = Case(without_gradients if tensors else fn, updates="any")
        (row,) = _measure(case, spec_of(fn), settings, DO_BENCH, errors).measurements
        if errors or row.status == "failed":
            raise errors[0] if errors else MeasurementError(text_of(row.notes))
        return row

    row = timed("auto")
    if any(note.code == "unseen-stream" for note in row.notes):
        row = timed("sync")
    expected = _BUDGET_NOTES if row.timer and TIMERS[row.timer].includes_host else (*_BUDGET_NOTES, _GPU_GAPS)
    for note in row.notes:
        if note.level != "info" and note.code not in expected:
            warnings.warn(f"{note.code}: {note.evidence} Run dm.bench(fn) for advice.", stacklevel=2)
    times_ms = [time_us / 1000 for time_us in row.samples.time_us] if row.samples else [0.0]
    if quantiles is None:
        return _SUMMARIES[return_mode](times_ms)
    import numpy as np

    found = np.quantile(times_ms, list(quantiles)).tolist()
    return found[0] if len(found) == 1 else found


def _measure(
    case: Case,
    spec: CaseSpec,
    settings: BenchSettings,
    caller: Caller,
    errors: list[BaseException],
    lift_into: Path = Path(),
) -> CaseRecord:
    """`errors` gets those that the variants raised."""
    with open_gpu().activate():  # which gives the caller's device back
        gpu = open_gpu(device_index(leaves((case.inputs, case.outputs))))
        with gpu_lock(gpu.device, lambda note: warnings.warn(str(note), stacklevel=7)):
            free_bytes = gpu.free_bytes()
            record = measure_case(gpu, lambda: case, spec, settings, caller, errors.append, lift_into=lift_into)
            if not gpu.fault() and free_bytes - gpu.free_bytes() > _MEMORY_KEPT * gpu.device.memory_bytes:
                gpu.release()
    return record
