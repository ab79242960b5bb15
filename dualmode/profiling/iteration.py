"""Profile mode inside the worker: a case, warmed up, then exactly one iteration of each variant."""

from collections.abc import Callable, Collection

from dualmode.gpu.protocol import Gpu
from dualmode.runs.names import range_name
from dualmode.runs.records import CacheState, CaseSpec, Note, ProfiledCase, Status
from dualmode.runs.settings import BenchSettings
from dualmode.workloads.buffers.operands import Operands, build_case, work_of
from dualmode.workloads.buffers.rotating_call import RotatingCall
from dualmode.workloads.buffers.rotation import plan_for
from dualmode.workloads.case import Case, Function
from dualmode.workloads.failure import failure_note

_WARMUP_LAUNCHES = 3


def profile_case(
    gpu: Gpu,
    build: Callable[[], Case],
    spec: CaseSpec,
    settings: BenchSettings,
    copies: int | None = None,
    variants: Collection[str] | None = None,
) -> ProfiledCase:
    """`copies` repeats benchmark mode's rotation, so that the iteration meets the cache that the timed ones met."""
    try:
        case, operands, _ = build_case(gpu, build, settings)
    except (Exception, SystemExit) as error:
        status, note = failure_note(error, gpu)
        return ProfiledCase(spec=spec, status=status, notes=(note,))

    ranges: dict[str, str] = {}
    ended: list[tuple[Status, Note]] = []
    cache: CacheState | None = None
    for variant, function in case.variants.items():
        if (variants is None or variant in variants) and not gpu.fault():
            try:
                with gpu.activate():
                    cache = _iterate(gpu, function, operands, settings, copies, range_name(spec, variant))
                ranges[variant] = range_name(spec, variant)
            except (Exception, SystemExit) as error:
                status, note = failure_note(error, gpu)
                prefix = f"{variant}: " if len(case.variants) > 1 else ""
                ended.append((status, Note(note.code, prefix + note.evidence, note.advice, note.level)))
    failed = any(status == "failed" for status, _ in ended)
    return ProfiledCase(
        spec=spec,
        status="failed" if failed else "ok" if ranges else "skipped",
        work=work_of(case, operands),
        cache=cache,
        ranges=ranges,
        notes=tuple(note for _, note in ended),
    )


def _iterate(
    gpu: Gpu, function: Function, operands: Operands, settings: BenchSettings, copies: int | None, name: str
) -> CacheState | None:
    """The warm-up ends with a whole round, so the profiled launch gets the copy that was used longest ago."""
    cache = None
    if copies is None:
        launch_us, returned_bytes = _try(gpu, function, operands)
        plan = plan_for(gpu, operands, settings.cache, launch_us, [returned_bytes])
        copies, cache = plan.copies, plan.cache
    call = RotatingCall(function, operands, gpu.arrays.replicate(operands.arrays, copies))
    launches = _WARMUP_LAUNCHES if settings.warmup is None else settings.warmup
    for _ in range(max(1, -(-launches // copies))):
        call.go_round()
    with gpu.profiled(name):
        call()
    return cache


def _try(gpu: Gpu, function: Function, operands: Operands) -> tuple[float, int]:
    """A call's microseconds, roughly and from several since one alone is mostly overhead; and its result's bytes."""
    call = RotatingCall(function, operands, gpu.arrays.replicate(operands.arrays, 1))
    call()
    gpu.synchronize()
    began = gpu.now()
    for _ in range(_WARMUP_LAUNCHES):
        call()
    host_s = gpu.now() - began
    gpu.synchronize()
    launch_us = max(1.0, host_s * 1e5, (gpu.now() - began - host_s) * 1e6) / _WARMUP_LAUNCHES
    return launch_us, sum(layout.nbytes for leaf in call.returned[0] if (layout := gpu.arrays.layout(leaf)))
