"""One case's variants on shared buffers: try, choose a timer, rotate, time, check."""

import statistics
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial

from msgspec.structs import replace

from dualmode.bench import faults
from dualmode.bench.audit import FLOOR_MATTERS_BELOW_US, Evidence
from dualmode.bench.blocks import copies_for_one_visit, launches_per_block
from dualmode.bench.check import Checker, Outcome
from dualmode.bench.faults import WrongResultError
from dualmode.bench.loop import Lane, Timed, burst, sustained
from dualmode.bench.pilot import Estimate, Trial, first_calls, require_work, try_timer
from dualmode.bench.replay import Replayer, Subject
from dualmode.bench.rows import timed_row
from dualmode.gpu.protocol import Gpu, Replicas, TimerRefusedError
from dualmode.runs.records import Check, Measurement, Note, Status, Work
from dualmode.runs.settings import BenchSettings, Regime, Timer
from dualmode.workload.case import Case
from dualmode.workload.closures import enclosed_bytes
from dualmode.workload.failure import failure_note
from dualmode.workload.fill import Filling
from dualmode.workload.operands import Operands
from dualmode.workload.rotation import Plan, plan_for
from dualmode.workload.rotor import Cursor, Rotor

_TIMERS: tuple[Timer, ...] = ("graph", "gated", "sync")
_FLOOR_LAUNCHES = 100
_STATE_MATTERS_BELOW_US = 200  # for each operation: above this, what a context switch clears is under 0.2%


class Session:
    def __init__(
        self, gpu: Gpu, case: Case, operands: Operands, work: Work, settings: BenchSettings, filled: Filling
    ) -> None:
        self._gpu, self._case, self._operands, self._work = gpu, case, operands, work
        self._settings, self._filled = settings, filled
        self._trials: dict[str, Trial] = {}
        self._enclosed_bytes = {name: enclosed_bytes(f, operands, gpu.arrays) for name, f in case.variants.items()}
        self._rows: dict[tuple[str, Regime], Measurement] = {}

    def measure(self) -> list[Measurement]:
        try:
            self._try_variants()
            self._time_with_the_best_timer()
        except (Exception, SystemExit) as error:
            for name in self._pending():
                self._end(name, *failure_note(error))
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
            self._end(name, *failure_note(error))
            if not self._gpu.healthy():
                evidence = f"the variant {name} faulted, which ended the CUDA context."
                for other in self._pending():
                    self._end(other, "failed", Note("not-run", evidence, "Mend it or leave it out.", "error"))
                raise

    def _try_variants(self) -> None:
        scratch = self._gpu.arrays.replicate(self._operands.arrays, 1)
        for name in self._pending():
            with self._blaming(name):
                scratch.restore(range(len(self._operands.arrays)))
                trial = first_calls(self._gpu, self._case.variants[name], self._operands, scratch.sets[0])
                if trial.changed and self._case.updates != "any":
                    raise faults.input_overwritten(self._operands.inputs.index(trial.changed[0]))
                self._trials[name] = trial

    def _time_with_the_best_timer(self) -> None:
        """All variants get one timer, since a ratio of two timers' times would be wrong."""
        refusals: list[str] = []
        for timer in _TIMERS if self._settings.timer == "auto" else (self._settings.timer,):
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
                estimates[name] = try_timer(self._gpu, self._rotor(name, scratch), self._trials[name], timer)
        return estimates

    def _rotor(self, name: str, replicas: Replicas, cursor: Cursor | None = None) -> Rotor:
        return Rotor(self._case.variants[name], self._operands, replicas, cursor)

    def _changing(self) -> list[int]:
        found = {index for trial in self._trials.values() for index in trial.changed}
        return [i for i in self._operands.inputs if i in found or i not in self._operands.read_only]

    def _time(self, timer: Timer, estimates: Mapping[str, Estimate], notes: list[Note]) -> None:
        plan = self._plan(estimates)
        replicas = self._gpu.arrays.replicate(self._operands.arrays, plan.copies)
        with ExitStack() as blocks:
            if not (subjects := self._record(blocks, timer, estimates, replicas)):
                return
            if any(e.launch_us < _STATE_MATTERS_BELOW_US * (e.operations or 1) for e in estimates.values()):
                self._gpu.switch_context()
            lanes = {n: Lane(s.block, s.block.launches * estimates[n].launch_us / 1e6) for n, s in subjects.items()}
            timed = self._loops(lanes, replicas)
            outcomes = self._check(blocks, replicas, subjects)

        fastest_us = min(statistics.median(result.samples.time_us) for result in timed.values())
        floor_us = self._floor_us(timer) if fastest_us < FLOOR_MATTERS_BELOW_US else None
        for (name, regime), result in timed.items():
            evidence = Evidence(
                timed=result,
                regime=regime,
                timer=timer,
                plan=plan,
                work=self._work,
                device=self._gpu.device,
                settings=self._settings,
                host_us=self._trials[name].host_us,
                floor_us=floor_us,
                tied=self._operands.tied,
                enclosed_bytes=self._enclosed_bytes[name],
                in_place=bool(self._changing()),
            )
            with self._blaming(name):
                require_work(timer, evidence.time_us)
                row = timed_row(name, evidence, estimates[name], outcomes[name], notes)
                together = regime == "burst" and len(lanes) > 1
                self._rows[name, regime] = replace(row, info=self._case.info_for(name), interleaved=together)

    def _plan(self, estimates: Mapping[str, Estimate]) -> Plan:
        """Ten microseconds of a call's host time count as one of the GPU's, since each copy is also recorded."""
        slowest_us = max(max(e.launch_us, self._trials[name].host_us / 10) for name, e in estimates.items())
        returned_bytes = [self._trials[name].returned_bytes for name in estimates]
        at_least = max(map(copies_for_one_visit, estimates.values())) if self._changing() else 1
        return plan_for(self._gpu, self._operands, self._settings.cache, slowest_us, returned_bytes, at_least)

    def _record(
        self, blocks: ExitStack, timer: Timer, estimates: Mapping[str, Estimate], replicas: Replicas
    ) -> dict[str, Subject]:
        subjects, shared, changing = {}, None if timer == "graph" else Cursor(), self._changing()
        for name, estimate in estimates.items():
            with self._blaming(name):
                rotor, trial = self._rotor(name, replicas, shared), self._trials[name]
                replicas.restore(changing)
                rotor.go_round()  # whatever a callable sets up for each new array happens now
                self._gpu.synchronize()
                launches = launches_per_block(timer, estimate, trial.host_us, len(replicas.sets), bool(changing))
                subjects[name] = Subject(blocks.enter_context(self._gpu.record(rotor, launches, timer)), rotor, trial)
        return subjects

    def _loops(self, lanes: Mapping[str, Lane], replicas: Replicas) -> dict[tuple[str, Regime], Timed]:
        reset = partial(replicas.restore, changing) if (changing := self._changing()) else None
        timed: dict[tuple[str, Regime], Timed] = {}
        if "burst" in self._settings.regimes:
            results = burst(self._gpu, list(lanes.values()), self._settings, reset)
            timed |= {(name, "burst"): result for name, result in zip(lanes, results, strict=True)}
        if "sustained" in self._settings.regimes:
            timed |= {(n, "sustained"): sustained(self._gpu, lane, self._settings, reset) for n, lane in lanes.items()}
        return timed

    def _check(self, blocks: ExitStack, replicas: Replicas, subjects: dict[str, Subject]) -> dict[str, Outcome]:
        copies = len(replicas.sets)
        for name, subject in subjects.items():
            # A reference describes one launch, so a copy that is changed in place may be visited only once.
            if self._changing() and self._case.reference and subject.block.launches > copies:
                rotor = self._rotor(name, replicas)
                once = blocks.enter_context(self._gpu.record(rotor, copies, subject.block.timer))
                subjects[name] = Subject(once, rotor, subject.trial)
        if self._settings.fill == "zeros":
            self._filled.randomise(self._operands.arrays[i] for i in self._operands.inputs)
        replayer = Replayer(self._gpu, self._case, self._operands, replicas.sets, subjects.values())
        return Checker(self._gpu.arrays, self._case, self._operands, replayer).check(subjects)

    def _floor_us(self, timer: Timer) -> float:
        self._gpu.launch_empty()
        with self._gpu.record(self._gpu.launch_empty, _FLOOR_LAUNCHES, timer) as block:
            return min(timing.elapsed_us for timing in self._gpu.time([block] * 3)) / _FLOOR_LAUNCHES
