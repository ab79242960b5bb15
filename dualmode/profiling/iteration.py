"""Profile mode inside the worker: a case, warmed up, then exactly one iteration of each variant."""

import dataclasses
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from functools import partial

from dualmode.gpu.protocol import Gpu, TimerRefusedError
from dualmode.profiling.chosen_calls import profile_calls
from dualmode.runs.callers import COMMAND
from dualmode.runs.methods import TIMERS
from dualmode.runs.names import range_name
from dualmode.runs.records import Autotuned, CacheState, CaseSpec, Note, ProfiledCase, Status
from dualmode.runs.settings import BenchSettings
from dualmode.runs.steps import VisitKey
from dualmode.workloads.autotuning import repeating_choices
from dualmode.workloads.buffers.holdings import Holdings
from dualmode.workloads.buffers.operands import Operands, build_case, work_of
from dualmode.workloads.buffers.planning import Planner, Usage
from dualmode.workloads.buffers.rotating_call import RotatingCall, Rotation
from dualmode.workloads.buffers.rotation import EVICTED, WARM, RotationPlan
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
    evicted: bool = False,
    calls: Mapping[str, Collection[VisitKey]] | None = None,
    autotuned: Mapping[str, Collection[Autotuned]] | None = None,
) -> ProfiledCase:
    """`copies` and `evicted` repeat benchmark mode's rotation, so that the iteration meets the timed ones' cache.

    With `calls`, only those of each variant are profiled. `autotuned` has the configurations that were timed.
    """
    try:
        case, operands, _ = build_case(gpu, build, settings)
    except (Exception, SystemExit) as error:
        status, note = failure_note(error, gpu)
        return ProfiledCase(spec=spec, status=status, notes=(note,))

    ranges: dict[str, str] = {}
    ended: list[tuple[Status, Note]] = []
    cache: CacheState | None = None
    timed = RotationPlan(copies, copies, "cold", evicts=evicted) if copies else None
    for variant in case.variants:
        if (variants is None or variant in variants) and not gpu.fault():
            prefix = f"{variant}: " if len(case.variants) > 1 else ""
            try:
                with repeating_choices((autotuned or {}).get(variant, ())) as others, gpu.activate():
                    if calls is None:
                        cache = _iterate(gpu, case, variant, operands, settings, timed, range_name(spec, variant))
                    else:
                        step = partial(case.variants[variant], *case.inputs, *case.outputs)
                        profile_calls(gpu, step, calls[variant], range_name(spec, variant))
                ranges[variant] = range_name(spec, variant)
                ended += [("ok", _other_configuration(prefix, choice)) for choice in others[:1]]
            except (Exception, SystemExit) as error:
                status, note = failure_note(error, gpu)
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


def _other_configuration(prefix: str, choice: Autotuned) -> Note:
    evidence = (
        f"{prefix}under the profiler, triton.autotune chose {choice.config} for {choice.kernel}. That configuration "
        "was not timed, so the profile is of another kernel."
    )
    return Note("other-configuration", evidence, "Leave only the timed configuration in configs=.")


def _iterate(
    gpu: Gpu,
    case: Case,
    variant: str,
    operands: Operands,
    settings: BenchSettings,
    timed: RotationPlan | None,
    name: str,
) -> CacheState | None:
    """The warm-up ends with a whole round, so the profiled launch gets the copy that was used longest ago."""
    function = case.variants[variant]
    holdings = Holdings(gpu, dataclasses.replace(case, run={variant: function}), operands)
    with holdings.protecting():
        # A graph shows which held arrays are used. Only a capture that benchmark mode has survived is repeated.
        capture = timed is not None and (settings.timer == "auto" or TIMERS[settings.timer].replays)
        usage = _try(gpu, variant, function, operands, holdings, capture)
        holdings.restore()
        planner = Planner(gpu, operands, holdings, {variant: usage})
        if settings.cache == "warm":
            plan = WARM
        elif timed:
            plan = dataclasses.replace(planner.plan(exactly=timed.copies), evicts=timed.evicts)
        else:
            plan = EVICTED if holdings.of[variant].arrays else planner.plan()
        call = RotatingCall(function, planner.rotation(plan), holdings.of[variant])
        launches = _WARMUP_LAUNCHES if settings.warmup is None else settings.warmup
        for _ in range(max(1, -(-launches // plan.copies))):
            call.go_round()
        if plan.evicts:
            gpu.evict()
            if plan.copies > 1:
                call()  # brings the code back, as a block's first launch does
        with gpu.profiled(name):
            call()
    return None if timed else plan.cache


def _try(gpu: Gpu, variant: str, function: Function, operands: Operands, holdings: Holdings, capture: bool) -> Usage:
    """A call's time is rough here, and from several since one alone is mostly overhead."""
    scratch = Rotation(gpu.arrays, operands)

    def plain_call() -> None:
        function(*operands.arguments(scratch.sets[0]))
        gpu.synchronize()

    holdings.first_two_calls(variant, plain_call)
    held = holdings.of[variant]
    call, addresses = RotatingCall(function, scratch, held), None
    began = gpu.now()
    for _ in range(_WARMUP_LAUNCHES):
        call()
    host_s = gpu.now() - began
    gpu.synchronize()
    launch_us = max(1.0, host_s * 1e5, (gpu.now() - began - host_s) * 1e6) / _WARMUP_LAUNCHES
    returned_bytes = sum(layout.nbytes for leaf in call.returned[0] if (layout := gpu.arrays.layout(leaf)))
    if capture and not held.growth:
        with suppress(TimerRefusedError), holdings.undoing_a_refusal(variant):
            with gpu.record(call, 1, "graph", inspect=1) as block:
                contents = block.contents
            if contents:
                addresses = contents.addresses
                holdings.account_for(variant, scratch.others(contents.allocations), addresses or (), call)
    return Usage(launch_us, max(1, round(COMMAND.block_us / launch_us)), returned_bytes, addresses)
