"""One case's variants on one rotation: recorded, timed, traced and checked."""

import dataclasses
import statistics
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from dualmode.checking.check import Checker
from dualmode.checking.comparing import Comparer
from dualmode.checking.outcome import CheckResult
from dualmode.checking.replay import Replayer, TimedVariant
from dualmode.gpu.protocol import Block, Gpu, TimerRefusedError, TraceUnavailableError
from dualmode.runs.callers import Caller
from dualmode.runs.methods import TIMERS
from dualmode.runs.settings import BenchSettings, Regime, Timer
from dualmode.timing.explaining import Follower
from dualmode.timing.loop import LoopResult, VariantBlock, burst, sustained
from dualmode.timing.pacing import Pacer
from dualmode.timing.pilot import PILOT_LAUNCHES, Estimate
from dualmode.timing.sharing import watch_for_others
from dualmode.timing.sizing import copies_for_one_visit, launches_for_length, launches_per_block
from dualmode.timing.tracing import Replay, Tracer
from dualmode.workloads.buffers.backup import Region
from dualmode.workloads.buffers.holdings import Holdings
from dualmode.workloads.buffers.operands import Operands
from dualmode.workloads.buffers.planning import Planner, Usage
from dualmode.workloads.buffers.reach import ForeignArray
from dualmode.workloads.buffers.rotating_call import Cursor, RotatingCall
from dualmode.workloads.buffers.rotation import EVICTED, WARM
from dualmode.workloads.case import Case
from dualmode.workloads.fill import Filling

_STATE_MATTERS_BELOW_US = 200  # for each operation: above this, what a context switch clears is under 0.2%
_REPOINTING_US = 1.0  # what rotating one held array costs the host in each call
_REPOINTING_SHARE = 0.05  # the most that this may add to a time that includes the host
_EAGER_US, _EAGER_CALLS = 2000, 200

Blaming = Callable[[str], AbstractContextManager[None]]


@dataclass(frozen=True)
class Subject:
    """A built case, and how it is to be measured. `on_compiled` follows a variant's first call, which is not timed."""

    gpu: Gpu
    case: Case
    operands: Operands
    holdings: Holdings
    filled: Filling
    settings: BenchSettings
    caller: Caller
    on_compiled: Callable[[], None]


class EagerCall(NamedTuple):
    """`host_us` leaves out the wait for the GPU after the loop."""

    time_us: float
    host_us: float


class RotatedCase:
    """With `by_eviction`, the cache is emptied before each block, and every array that a launch writes is restored."""

    def __init__(self, subject: Subject, timer: Timer, estimates: Mapping[str, Estimate], by_eviction: bool) -> None:
        self._subject, self._gpu, self._timer, self._estimates = subject, subject.gpu, timer, estimates
        operands, holdings, caller = subject.operands, subject.holdings, subject.caller
        found = {index for estimate in estimates.values() for index in estimate.first.changed}
        self._changing = operands.changing(found)
        self._state = holdings.written if by_eviction else holdings.changing
        self.in_place = bool(self._changing or self._state)
        self.taken_share = 0.0
        self._usages = {name: self._usage(estimate) for name, estimate in estimates.items()}

        holdings.restore()
        self.planner = Planner(self._gpu, operands, holdings, self._usages, self._changing)
        at_least = max(copies_for_one_visit(e.launch_us, caller) for e in estimates.values()) if self.in_place else 1
        self.plan = self.planner.plan(at_least, by_eviction) if subject.settings.cache == "cold" else WARM
        host_us = self.planner.held_count * _REPOINTING_US * TIMERS[timer].includes_host
        if self.plan.copies > 1 and host_us > _REPOINTING_SHARE * min(e.launch_us for e in estimates.values()):
            self.plan = EVICTED
        self._rotation = self.planner.rotation(self.plan)
        self.variants: dict[str, TimedVariant] = {}
        self.timed: dict[tuple[str, Regime], LoopResult] = {}
        self.traced: dict[tuple[str, Regime], Replay | TraceUnavailableError] = {}

    def record(self, blocks: ExitStack, blaming: Blaming) -> None:
        shared = None if TIMERS[self._timer].replays else Cursor()
        for name, estimate in self._estimates.items():
            with blaming(name):
                call, wanted = self._call(name, shared), self._usages[name].launches
                launches = launches_per_block(self._timer, wanted, estimate.launch_us, self.plan, self.in_place)
                self._restore(self._state)
                call.go_round(None if shared else launches)  # whatever a callable sets up for each array happens now
                self._gpu.synchronize()
                inspect = 1 if self._rotation.held else 0
                recording = self._gpu.record(call, launches, self._timer, inspect, call.trial)
                block = self._evicting(blocks.enter_context(recording))
                held, first = self._subject.holdings.of[name], estimate.first
                stateful = bool(held.foreign) or (held.stateful and not TIMERS[self._timer].replays)
                self.variants[name] = TimedVariant(block, call, first.changed, first.fresh, stateful, bool(held.growth))

    def time(self) -> None:
        """Each regime is traced straight after its loop, while the clock is where the loop left it."""
        gpu, settings, estimates = self._gpu, self._subject.settings, self._estimates
        if any(e.launch_us < _STATE_MATTERS_BELOW_US * (e.operations or 1) for e in estimates.values()):
            gpu.switch_context()
        sized = {
            name: VariantBlock(variant.block, variant.block.launches * estimates[name].launch_us / 1e6)
            for name, variant in self.variants.items()
        }
        reset = partial(self._restore, self._state) if self.in_place else None
        tracer = partial(Tracer, gpu, self.plan.copies, reset, partial(self._restore, self._subject.holdings.written))
        began_s = gpu.now()
        if "burst" in settings.regimes:
            pacer = Pacer(gpu)
            results = burst(gpu, list(sized.values()), settings, reset, pacer, self._subject.caller)
            for (name, block), result in zip(sized.items(), results, strict=True):
                self.timed[name, "burst"] = result
                self.traced[name, "burst"] = self._trace(name, block, tracer(pacer.afford))
        for name, block in sized.items() if "sustained" in settings.regimes else ():
            self.timed[name, "sustained"] = sustained(gpu, block, settings, reset)
            self.traced[name, "sustained"] = self._trace(name, block, tracer(lambda seconds: None))
        self.taken_share = watch_for_others(gpu, gpu.now() - began_s)

    def race_winner(self) -> str | None:
        """The fastest variant, if another stopped early."""
        results = {name: result for (name, regime), result in self.timed.items() if regime == "burst"}
        if not any(result.lost for result in results.values()):
            return None
        return min(results, key=lambda name: statistics.median(results[name].samples.time_us))

    def fixed(self, name: str) -> list[ForeignArray]:
        """The variant's arrays that did not rotate."""
        contents = self.variants[name].block.contents
        stored = self._rotation.bypassed_bytes(contents.addresses or ()) if contents else 0
        return self.planner.fixed(name) + [ForeignArray("stored", stored)] * bool(stored)

    def not_cold(self) -> list[str]:
        """The variants whose proof failed."""
        proofs = {key: traced.proof for key, traced in self.traced.items() if isinstance(traced, Replay)}
        return list(dict.fromkeys(name for (name, _), proof in proofs.items() if proof and not proof.holds))

    def eager(self, name: str) -> EagerCall:
        """A call in a plain loop on one set of arrays."""
        estimate, gpu, function = self._estimates[name], self._gpu, self._subject.case.variants[name]
        most = PILOT_LAUNCHES if self.in_place else _EAGER_CALLS
        calls = max(1, min(most, round(_EAGER_US / max(estimate.launch_us, estimate.first.host_us))))
        arguments = self._subject.operands.arguments(self._rotation.sets[0])
        self._restore(self._state)
        with self.variants[name].call.binding.to(0):
            function(*arguments)  # it may have to allocate its result
            gpu.synchronize()
            began_s = gpu.now()
            for _ in range(calls):
                function(*arguments)
            queued_s = gpu.now()
            gpu.synchronize()
            return EagerCall((gpu.now() - began_s) * 1e6 / calls, (queued_s - began_s) * 1e6 / calls)

    def follower(self, name: str) -> Follower:
        return Follower(self._gpu, self._call(name), partial(self._restore, self._state))

    def check(self, blocks: ExitStack, blaming: Blaming, baseline: str) -> dict[str, CheckResult]:
        subject, rotation, copies = self._subject, self._rotation, self.plan.copies
        variants = {name: self._as_timed(name, variant) for name, variant in self.variants.items()}
        for name, variant in variants.items():
            # A reference describes one launch, so a copy that is changed in place may be visited only once.
            if self.in_place and subject.case.reference and variant.block.launches > copies:
                variants[name] = blocks.enter_context(self._recorded_anew(name, variant, copies))
        if subject.settings.fill == "zeros":
            subject.filled.randomise(subject.operands.arrays[i] for i in subject.operands.inputs)
            rotation.restore(subject.operands.inputs, rotation.held)
        self._restore(self._state)
        reset = partial(self._restore, self._state, operands=False) if self._state else lambda: None
        replayer = Replayer(self._gpu, subject.case, rotation, variants.values(), reset)
        comparer = Comparer(self._gpu, subject.case, subject.operands, replayer)
        checker = Checker(comparer, variants, lambda name: self._recorded_anew(name, variants[name], 1), blaming)
        return checker.check(baseline)

    def _as_timed(self, name: str, variant: TimedVariant) -> TimedVariant:
        """The check comes straight after the last regime, and so at its clock."""
        key = name, self._subject.settings.regimes[-1]
        variant = dataclasses.replace(variant, time_us=statistics.median(self.timed[key].samples.time_us))
        if not isinstance(traced := self.traced[key], Replay):
            return dataclasses.replace(variant, kernels=self._estimates[name].kernels)
        return dataclasses.replace(variant, kernel_us=traced.timed.kernel_us, kernels=(*traced.timed.kernel_counts(),))

    @contextmanager
    def _recorded_anew(self, name: str, variant: TimedVariant, launches: int) -> Iterator[TimedVariant]:
        call = self._call(name)
        with self._gpu.record(call, launches, self._timer, trial=call.trial) as block:
            yield dataclasses.replace(variant, block=block, call=call)

    def _usage(self, estimate: Estimate) -> Usage:
        first, caller = estimate.first, self._subject.caller
        launches = launches_for_length(self._timer, caller, estimate.launch_us, first.host_us, estimate.operations)
        return Usage(
            estimate.launch_us, launches, first.returned_bytes, estimate.captured.addresses, estimate.captured.unused
        )

    def _call(self, name: str, cursor: Cursor | None = None) -> RotatingCall:
        subject = self._subject
        return RotatingCall(subject.case.variants[name], self._rotation, subject.holdings.of[name], cursor)

    def _evicting(self, block: Block) -> Block:
        return self._gpu.evicting(block) if self.plan.evicts else block

    def _restore(self, regions: set[Region], operands: bool = True) -> None:
        """The operands that launches change, and the held arrays in `regions`, whether those rotate or not."""
        rotating = {region for region in regions if all(self._rotation.has(array.value) for array in region.arrays)}
        self._subject.holdings.put_back(regions - rotating)
        held = [array for region in regions for array in region.arrays if self._rotation.has(array.value)]
        self._rotation.restore(self._changing if operands else (), held)

    def _trace(self, name: str, sized: VariantBlock, tracer: Tracer) -> Replay | TraceUnavailableError:
        block = sized.block
        prove = self._subject.settings.cache == "cold" and not (block.evicts and block.launches == 1)
        try:
            return tracer.replay(block, sized.block_s, prove, partial(self._call, name))
        except TraceUnavailableError as error:
            return error.with_traceback(None)
        except TimerRefusedError as refusal:
            self._gpu.synchronize()
            return TraceUnavailableError(f"the {self._timer} timer cannot be traced ({refusal})", "")
