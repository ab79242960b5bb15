"""Benchmark mode for one case, whose variants share its buffers: try, choose a timer, rotate, time, check."""

import dataclasses
import statistics
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial

from msgspec.structs import replace

from dualmode.checking import faults
from dualmode.checking.check import Checker, CheckResult
from dualmode.checking.faults import WrongResultError
from dualmode.checking.replay import Replayer, TimedVariant
from dualmode.errors import UsageError
from dualmode.gpu.protocol import Block, Gpu, Replicas, TimerRefusedError
from dualmode.runs.methods import TIMERS
from dualmode.runs.records import CaseRecord, CaseSpec, Check, Measurement, Note, Status, Work
from dualmode.runs.settings import BenchSettings, Regime, Timer
from dualmode.timing.audit import FLOOR_MATTERS_BELOW_US, TimingEvidence, audit
from dualmode.timing.loop import LoopResult, VariantBlock, burst, sustained
from dualmode.timing.pilot import (
    Estimate,
    FirstCalls,
    copies_for_one_visit,
    first_calls,
    launches_per_block,
    require_work,
    try_timer,
)
from dualmode.workloads.buffers.closures import enclosed_bytes
from dualmode.workloads.buffers.operands import Operands, build_case, work_of
from dualmode.workloads.buffers.rotating_call import Cursor, RotatingCall
from dualmode.workloads.buffers.rotation import RotationPlan, plan_for
from dualmode.workloads.case import Case
from dualmode.workloads.failure import failure_note
from dualmode.workloads.fill import Filling

_FLOOR_LAUNCHES = 100
_STATE_MATTERS_BELOW_US = 200  # for each operation: above this, what a context switch clears is under 0.2%


def measure_case(gpu: Gpu, build: Callable[[], Case], spec: CaseSpec, settings: BenchSettings) -> CaseRecord:
    """Whatever goes wrong in the user's code becomes a row. Only an unknown baseline raises."""
    began_s = gpu.now()
    try:
        case, operands, filled = build_case(gpu, build, settings)
    except (Exception, SystemExit) as error:
        status, note = failure_note(error, gpu)
        work = Work()
        rows = [Measurement(variant="", regime=regime, status=status, notes=(note,)) for regime in settings.regimes]
    else:
        if settings.baseline is not None and len(case.variants) > 1 and settings.baseline not in case.variants:
            valid = ", ".join(case.variants)
            raise UsageError(f"{spec.workload} has no variant {settings.baseline!r} for a baseline. Valid: {valid}.")
        work = work_of(case, operands)
        with gpu.activate():  # again, since building the case may have imported PyTorch
            rows = TimingSession(gpu, case, operands, work, settings, filled).measure()
    wall_s = round(gpu.now() - began_s, 4)
    return CaseRecord(spec=spec, machine=gpu.machine(), work=work, measurements=tuple(rows), wall_s=wall_s)


class TimingSession:
    def __init__(
        self, gpu: Gpu, case: Case, operands: Operands, work: Work, settings: BenchSettings, filled: Filling
    ) -> None:
        self._gpu, self._case, self._operands, self._work = gpu, case, operands, work
        self._settings, self._filled = settings, filled
        self._firsts: dict[str, FirstCalls] = {}
        self._enclosed_bytes = {name: enclosed_bytes(f, operands, gpu.arrays) for name, f in case.variants.items()}
        self._rows: dict[tuple[str, Regime], Measurement] = {}

    def measure(self) -> list[Measurement]:
        try:
            self._try_variants()
            self._time_with_the_best_timer()
        except (Exception, SystemExit) as error:
            for name in self._pending():
                self._end(name, *failure_note(error, self._gpu))
        return [self._rows[name, regime] for regime in self._settings.regimes for name in self._case.variants]

    def _pending(self) -> list[str]:
        """The baseline comes first."""
        names = [name for name in self._case.variants if (name, self._settings.regimes[0]) not in self._rows]
        return sorted(names, key=lambda name: name != self._settings.baseline)

    def _end(self, name: str, status: Status, note: Note, check: Check | None = None) -> None:
        for regime in self._settings.regimes:
            info = self._case.info_for(name)
            row = Measurement(variant=name, regime=regime, status=status, check=check, info=info, notes=(note,))
            self._rows[name, regime] = row

    @contextmanager
    def _blaming(self, name: str) -> Iterator[None]:
        """What goes wrong inside costs that variant alone, unless it spoils the context for all."""
        try:
            yield
        except TimerRefusedError as refusal:
            raise TimerRefusedError(f"{name}: {refusal}" if len(self._case.variants) > 1 else refusal) from None
        except WrongResultError as wrong:
            self._end(name, "wrong", wrong.note, Check(verdict="failed"))
        except (Exception, SystemExit) as error:
            self._end(name, *failure_note(error, self._gpu))
            if self._gpu.fault():
                evidence = f"the variant {name} faulted, which ended the CUDA context."
                for other in self._pending():
                    self._end(other, "failed", Note("not-run", evidence, "Mend it or leave it out.", "error"))
                raise

    def _try_variants(self) -> None:
        scratch = self._gpu.arrays.replicate(self._operands.arrays, 1)
        for name in self._pending():
            with self._blaming(name):
                scratch.restore(range(len(self._operands.arrays)))
                first = first_calls(self._gpu, self._case.variants[name], self._operands, scratch.sets[0])
                if first.changed and self._case.updates != "any":
                    raise faults.input_overwritten(self._operands.inputs.index(first.changed[0]))
                self._firsts[name] = first

    def _time_with_the_best_timer(self) -> None:
        """All variants get one timer, since a ratio of two timers' times would be wrong."""
        refusals: list[str] = []
        for timer in TIMERS if self._settings.timer == "auto" else (self._settings.timer,):
            why = f"timed with the {timer} timer, because {', and '.join(refusals)}."
            notes = [Note("timer-fallback", why, level="info")] if refusals else []
            try:
                if estimates := self._estimate(timer):
                    self._time(timer, estimates, notes)
                return
            except TimerRefusedError as refusal:
                self._gpu.synchronize()
                refusals.append(str(refusal))
        evidence = f"the {self._settings.timer} timer cannot time this: {refusals[-1]}."
        for name in self._pending():
            self._end(name, "failed", Note("timer-refused", evidence, "--timer auto finds one that can.", "error"))

    def _estimate(self, timer: Timer) -> dict[str, Estimate]:
        estimates = {}
        scratch = self._gpu.arrays.replicate(self._operands.arrays, 1)
        for name in self._pending():
            with self._blaming(name):
                scratch.restore(self._changing())
                estimates[name] = try_timer(self._gpu, self._call(name, scratch), self._firsts[name], timer)
        return estimates

    def _call(self, name: str, replicas: Replicas, cursor: Cursor | None = None) -> RotatingCall:
        return RotatingCall(self._case.variants[name], self._operands, replicas, cursor)

    def _changing(self) -> list[int]:
        found = {index for first in self._firsts.values() for index in first.changed}
        return [i for i in self._operands.inputs if i in found or i not in self._operands.read_only]

    def _time(self, timer: Timer, estimates: Mapping[str, Estimate], notes: list[Note]) -> None:
        plan = self._plan(estimates)
        replicas = self._gpu.arrays.replicate(self._operands.arrays, plan.copies)
        with ExitStack() as blocks:
            if not (variants := self._record(blocks, timer, estimates, replicas)):
                return
            if any(e.launch_us < _STATE_MATTERS_BELOW_US * (e.operations or 1) for e in estimates.values()):
                self._gpu.switch_context()
            timed = self._loops({name: variant.block for name, variant in variants.items()}, estimates, replicas)
            outcomes = self._check(blocks, replicas, variants)

        fastest_us = min(statistics.median(result.samples.time_us) for result in timed.values())
        floor_us = self._floor_us(timer) if fastest_us < FLOOR_MATTERS_BELOW_US else None
        for (name, regime), result in timed.items():
            evidence = TimingEvidence(
                timed=result,
                regime=regime,
                timer=timer,
                plan=plan,
                work=self._work,
                device=self._gpu.device,
                settings=self._settings,
                host_us=self._firsts[name].host_us,
                floor_us=floor_us,
                tied=self._operands.tied,
                enclosed_bytes=self._enclosed_bytes[name],
                in_place=bool(self._changing()),
            )
            with self._blaming(name):
                require_work(timer, evidence.time_us)
                row = _timed_row(name, evidence, estimates[name], outcomes[name], notes)
                together = regime == "burst" and len(variants) > 1
                self._rows[name, regime] = replace(row, info=self._case.info_for(name), interleaved=together)

    def _plan(self, estimates: Mapping[str, Estimate]) -> RotationPlan:
        """Ten microseconds of a call's host time count as one of the GPU's, since each copy is also recorded."""
        slowest_us = max(max(e.launch_us, self._firsts[name].host_us / 10) for name, e in estimates.items())
        returned_bytes = [self._firsts[name].returned_bytes for name in estimates]
        at_least = max(map(copies_for_one_visit, estimates.values())) if self._changing() else 1
        return plan_for(self._gpu, self._operands, self._settings.cache, slowest_us, returned_bytes, at_least)

    def _record(
        self, blocks: ExitStack, timer: Timer, estimates: Mapping[str, Estimate], replicas: Replicas
    ) -> dict[str, TimedVariant]:
        variants, shared, changing = {}, None if TIMERS[timer].replays else Cursor(), self._changing()
        for name, estimate in estimates.items():
            with self._blaming(name):
                call, first = self._call(name, replicas, shared), self._firsts[name]
                replicas.restore(changing)
                call.go_round()  # whatever a callable sets up for each new array happens now
                self._gpu.synchronize()
                launches = launches_per_block(timer, estimate, first.host_us, len(replicas.sets), bool(changing))
                block = blocks.enter_context(self._gpu.record(call, launches, timer))
                variants[name] = TimedVariant(block, call, first.changed, first.fresh)
        return variants

    def _loops(
        self, blocks: Mapping[str, Block], estimates: Mapping[str, Estimate], replicas: Replicas
    ) -> dict[tuple[str, Regime], LoopResult]:
        sized = {n: VariantBlock(block, block.launches * estimates[n].launch_us / 1e6) for n, block in blocks.items()}
        reset = partial(replicas.restore, changing) if (changing := self._changing()) else None
        timed: dict[tuple[str, Regime], LoopResult] = {}
        if "burst" in self._settings.regimes:
            results = burst(self._gpu, list(sized.values()), self._settings, reset)
            timed |= {(name, "burst"): result for name, result in zip(sized, results, strict=True)}
        if "sustained" in self._settings.regimes:
            timed |= {
                (n, "sustained"): sustained(self._gpu, block, self._settings, reset) for n, block in sized.items()
            }
        return timed

    def _check(
        self, blocks: ExitStack, replicas: Replicas, variants: dict[str, TimedVariant]
    ) -> dict[str, CheckResult]:
        copies = len(replicas.sets)
        for name, variant in variants.items():
            # A reference describes one launch, so a copy that is changed in place may be visited only once.
            if self._changing() and self._case.reference and variant.block.launches > copies:
                call = self._call(name, replicas)
                once = blocks.enter_context(self._gpu.record(call, copies, variant.block.timer))
                variants[name] = dataclasses.replace(variant, block=once, call=call)
        if self._settings.fill == "zeros":
            self._filled.randomise(self._operands.arrays[i] for i in self._operands.inputs)
        replayer = Replayer(self._gpu, self._case, self._operands, replicas.sets, variants.values())
        return Checker(self._gpu.arrays, self._case, self._operands, replayer).check(variants)

    def _floor_us(self, timer: Timer) -> float:
        self._gpu.launch_empty()
        with self._gpu.record(self._gpu.launch_empty, _FLOOR_LAUNCHES, timer) as block:
            return min(timing.elapsed_us for timing in self._gpu.time([block] * 3)) / _FLOOR_LAUNCHES


def _timed_row(
    name: str, evidence: TimingEvidence, estimate: Estimate, outcome: CheckResult, notes: list[Note]
) -> Measurement:
    timed, regime = evidence.timed, evidence.regime
    if outcome.check.verdict == "failed":
        return Measurement(variant=name, regime=regime, status="wrong", check=outcome.check, notes=tuple(outcome.notes))
    power_w = timed.telemetry.power_w if regime == "sustained" and TIMERS[evidence.timer].replays else None
    return Measurement(
        variant=name,
        regime=regime,
        status="ok",
        timer=evidence.timer,
        cache=evidence.cache,
        copies=evidence.plan.copies,
        samples=timed.samples,
        settling=timed.settling,
        warmup_launches=timed.warmup_launches,
        host_launch_us=round(evidence.host_us, 2),
        operations=estimate.operations,
        kernels=estimate.kernels,
        check=outcome.check,
        telemetry=timed.telemetry,
        joules_per_launch=power_w * statistics.fmean(timed.samples.time_us) / 1e6 if power_w else None,
        notes=(*outcome.notes, *audit(evidence), *notes),
    )
