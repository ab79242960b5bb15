"""Benchmark mode for one case, whose variants share its buffers: try, choose a timer, rotate, time, check."""

import math
import statistics
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from weakref import WeakKeyDictionary

from msgspec.structs import replace

from dualmode.checking import faults
from dualmode.checking.faults import WrongResultError
from dualmode.checking.outcome import CheckResult
from dualmode.errors import UsageError
from dualmode.gpu.protocol import Gpu, TimerRefusedError
from dualmode.runs.callers import COMMAND, Caller
from dualmode.runs.code import CompiledCode
from dualmode.runs.methods import TIMERS
from dualmode.runs.names import slug
from dualmode.runs.records import CaseRecord, CaseSpec, Check, Measurement, Note, Status, Work
from dualmode.runs.settings import BenchSettings, Regime, Timer
from dualmode.timing.audit import FLOOR_MATTERS_BELOW_US
from dualmode.timing.cache_checks import state_note
from dualmode.timing.evidence import TimingEvidence
from dualmode.timing.explaining import Followed
from dualmode.timing.integrity import foreign_code
from dualmode.timing.pilot import Captured, Estimate, FirstCalls, first_calls, require_work, try_timer
from dualmode.timing.rotated import EagerCall, RotatedCase, Subject
from dualmode.timing.same_program import trace_plain_call
from dualmode.timing.timed_row import timed_row
from dualmode.workloads.buffers.holdings import Holdings
from dualmode.workloads.buffers.operands import build_case, work_of
from dualmode.workloads.buffers.rotating_call import RotatingCall, Rotation
from dualmode.workloads.case import Case
from dualmode.workloads.failure import failure_note

_FLOOR_LAUNCHES = 100
_floors_us: WeakKeyDictionary[Gpu, dict[Timer, float]] = WeakKeyDictionary()


def measure_case(
    gpu: Gpu,
    build: Callable[[], Case],
    spec: CaseSpec,
    settings: BenchSettings,
    caller: Caller = COMMAND,
    on_error: Callable[[BaseException], object] = lambda error: None,
    on_compiled: Callable[[], None] = lambda: None,
    lift_into: Path = Path(),
) -> CaseRecord:
    """Whatever goes wrong in the user's code becomes a row, and a variant's error goes to `on_error` too.

    Only an unknown baseline raises.
    """
    began_s = gpu.now()
    try:
        case, operands, filled = build_case(gpu, build, settings)
    except (Exception, SystemExit) as error:
        status, note = failure_note(error, gpu)
        work = Work()
        rows = [Measurement(variant="", regime=regime, status=status, notes=(note,)) for regime in settings.regimes]
    else:
        # A chosen variant may be absent from some cases, and so may the baseline, which is one of them.
        if settings.baseline not in (None, *case.variants, *settings.variants) and len(case.variants) > 1:
            valid = ", ".join(case.variants)
            raise UsageError(
                f"{spec.workload} has no variant {settings.baseline!r} to use as the baseline. Valid: {valid}."
            )
        work = work_of(case, operands)
        subject = Subject(gpu, case, operands, Holdings(gpu, case, operands), filled, settings, caller, on_compiled)
        with gpu.activate():  # again, since building the case may have imported PyTorch
            rows = TimingSession(subject, work, on_error, lift_into / slug(spec.workload)).measure()
    wall_s = round(gpu.now() - began_s, 4)
    return CaseRecord(spec=spec, machine=gpu.machine(), work=work, measurements=tuple(rows), wall_s=wall_s)


class TimingSession:
    """The paths of lifted operators begin with `lifted`."""

    def __init__(self, subject: Subject, work: Work, on_error: Callable[[BaseException], object], lifted: Path) -> None:
        self._subject, self._work, self._on_error, self._lifted = subject, work, on_error, lifted
        self._gpu, self._case, self._settings = subject.gpu, subject.case, subject.settings
        self._operands, self._holdings = subject.operands, subject.holdings
        self._firsts: dict[str, FirstCalls] = {}
        self._captured: dict[str, Captured] = {}
        self._code: dict[str, tuple[CompiledCode, ...]] = {}
        self._rows: dict[tuple[str, Regime], Measurement] = {}
        self._race_winner: str | None = None

    def measure(self) -> list[Measurement]:
        try:
            with self._holdings.protecting():
                self._try_variants()
                self._time_with_the_best_timer()
        except (Exception, SystemExit) as error:
            self._on_error(error)
            for name in self._pending():
                self._end(name, *failure_note(error, self._gpu))
        rows = [self._rows[name, regime] for regime in self._settings.regimes for name in self._case.variants]
        if all(row.status != "ok" for row in rows) and not self._gpu.fault() and (lost := self._holdings.lost()):
            return [replace(row, notes=(*row.notes, state_note(lost))) for row in rows]
        return rows

    def _pending(self) -> list[str]:
        """The baseline comes first."""
        names = [name for name in self._case.variants if (name, self._settings.regimes[0]) not in self._rows]
        return sorted(names, key=lambda name: name != self._settings.baseline)

    def _baseline(self) -> str:
        skipped = {name for (name, _), row in self._rows.items() if row.status == "skipped"}
        return self._settings.baseline or next(name for name in self._case.variants if name not in skipped)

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
            raise TimerRefusedError(
                f"in variant {name}, {refusal}" if len(self._case.variants) > 1 else refusal
            ) from None
        except WrongResultError as wrong:
            self._end(name, "wrong", wrong.note, wrong.check)
        except (Exception, SystemExit) as error:
            self._on_error(error)
            self._end(name, *failure_note(error, self._gpu))
            if self._gpu.fault():
                evidence = f"the variant {name} faulted, so the CUDA context could not be used for this one."
                for other in self._pending():
                    self._end(other, "failed", Note("not-run", evidence, "Fix that variant, or leave it out.", "error"))
                raise

    def _try_variants(self) -> None:
        scratch = Rotation(self._gpu.arrays, self._operands)
        for name in self._pending():
            with self._blaming(name):
                scratch.restore(range(len(self._operands.arrays)))
                function = self._case.variants[name]
                first = first_calls(
                    self._gpu,
                    name,
                    function,
                    self._operands,
                    self._holdings,
                    scratch.sets[0],
                    self._subject.on_compiled,
                )
                if first.changed and self._case.updates != "any":
                    raise faults.input_overwritten(self._operands.name_of(first.changed[0]))
                call = RotatingCall(function, scratch, self._holdings.of[name])
                plain = trace_plain_call(self._gpu, call, read_code=self._subject.caller.thorough)
                self._code[name] = plain.code
                if plain.replays_a_graph:
                    self._holdings.leave_in_place(name)
                self._firsts[name], self._captured[name] = first, Captured(eager_kernels=plain.kernels)

    def _time_with_the_best_timer(self) -> None:
        """All variants get one timer, since a ratio of two timers' times would be wrong."""
        refusals: list[str] = []
        for timer in TIMERS if self._settings.timer == "auto" else (self._settings.timer,):
            why = f"timed with the {timer} timer, because {', and '.join(dict.fromkeys(refusals))}."
            notes = [Note("timer-fallback", why, level="info")] if refusals else []
            try:
                if estimates := self._estimate(timer):
                    self._time(timer, estimates, notes)
                    if misled := self._beaten_by_a_wrong_variant():
                        self._rows = {key: row for key, row in self._rows.items() if key[0] not in misled}
                        self._time(timer, {name: estimates[name] for name in self._pending()}, notes)
                return
            except TimerRefusedError as refusal:
                self._gpu.synchronize()
                refusals.append(str(refusal))
        evidence = f"the {self._settings.timer} timer cannot be used: {refusals[-1]}."
        advice = f"Use {self._subject.caller.option('timer', 'auto')} to choose a timer that can."
        for name in self._pending():
            self._end(name, "failed", Note("timer-refused", evidence, advice, "error"))

    def _beaten_by_a_wrong_variant(self) -> set[str]:
        """The right variants, if they stopped early because of one that was fast only by being wrong.

        The check replaces zeros with random values, so a case of zeros cannot be timed again.
        """
        if self._race_winner is None or self._settings.fill == "zeros":
            return set()
        right = {name for (name, _), row in self._rows.items() if row.status == "ok"}
        return set() if self._race_winner in right else right

    def _estimate(self, timer: Timer) -> dict[str, Estimate]:
        """A timer that was asked for by name is used even where a graph is another program; the audit then says so."""
        estimates = {}
        scratch, choosing = Rotation(self._gpu.arrays, self._operands), self._settings.timer == "auto"
        for name in self._pending():
            with self._blaming(name):
                held, first = self._holdings.of[name], self._firsts[name]
                if choosing and held.growth and TIMERS[timer].replays:
                    raise TimerRefusedError("the callable's arrays grow with each call")
                scratch.restore(self._operands.changing(first.changed))
                call = RotatingCall(self._case.variants[name], scratch, held)
                with self._holdings.undoing_a_refusal(name) if TIMERS[timer].replays else nullcontext():
                    estimate = try_timer(self._gpu, call, first, timer, self._captured[name], self._subject.caller)
                captured = self._captured[name] = estimate.captured
                if choosing and captured.other_program and TIMERS[timer].replays:
                    raise TimerRefusedError(captured.other_program)
                self._holdings.account_for(name, captured.allocations, captured.addresses or (), call)
                estimates[name] = estimate
        return estimates

    def _time(self, timer: Timer, estimates: Mapping[str, Estimate], notes: list[Note]) -> None:
        """A rotation that proves not to be cold gets one more try, with a wider search and no trust in sizes."""
        if not (doubted := self._time_on_a_rotation(timer, estimates, notes, by_eviction=False)):
            return
        for name in doubted:
            self._holdings.search_everywhere(name, estimates[name].captured.addresses or (), partial(self._call, name))
        self._time_on_a_rotation(timer, {name: estimates[name] for name in self._pending()}, notes, by_eviction=True)

    def _call(self, name: str) -> None:
        RotatingCall(self._case.variants[name], Rotation(self._gpu.arrays, self._operands), self._holdings.of[name])()

    def _time_on_a_rotation(
        self, timer: Timer, estimates: Mapping[str, Estimate], notes: list[Note], by_eviction: bool
    ) -> list[str]:
        """Makes the rows, or else gives the variants that were not cold."""
        subject = self._subject
        rotated = RotatedCase(subject, timer, estimates, by_eviction)
        with ExitStack() as blocks:
            rotated.record(blocks, self._blaming)
            if not rotated.variants:
                return []
            rotated.time()
            self._race_winner = rotated.race_winner()
            if not by_eviction and (doubted := rotated.not_cold()):
                return doubted
            eager = {name: rotated.eager(name) for name in rotated.variants if subject.caller.thorough}
            steps = self._follow(rotated, eager) if self._settings.explain else {}
            outcomes = rotated.check(blocks, self._blaming, self._baseline()) if subject.caller.thorough else {}
        inferred: dict[str, Work | None] = {}
        for name in (name for name, outcome in outcomes.items() if outcome.check.verdict != "failed"):
            with self._blaming(name):
                kernels = estimates[name].captured.eager_kernels or Counter()
                launches = estimates[name].operations or kernels.total()
                step = steps[name].step if name in steps else None
                inferred[name] = rotated.follower(name).inferred(self._case, step, launches, kernels)

        patched = foreign_code(self._gpu) if subject.caller.thorough else None
        fastest_us = min(statistics.median(result.samples.time_us) for result in rotated.timed.values())
        floor_us = self._floor_us(timer) if fastest_us < FLOOR_MATTERS_BELOW_US and subject.caller.thorough else None
        for (name, regime), result in rotated.timed.items():
            if (subject.caller.thorough and name not in outcomes) or (name, regime) in self._rows:
                continue
            estimate = estimates[name]
            evidence = TimingEvidence(
                timed=result,
                regime=regime,
                timer=timer,
                plan=rotated.plan,
                work=self._work.completed(Work(math=found.math) if (found := inferred.get(name)) else None),
                device=self._gpu.device,
                settings=self._settings,
                caller=subject.caller,
                host_us=min(estimate.first.host_us, eager[name].host_us if eager else math.inf),
                traced=rotated.traced[name, regime],
                eager_us=eager[name].time_us if eager else None,
                floor_us=floor_us,
                taken_share=rotated.taken_share,
                rotated_bytes=rotated.planner.rotated_bytes(name),
                fixed=rotated.fixed(name),
                in_place=rotated.in_place,
                eager_kernels=estimate.captured.eager_kernels,
                other_program=estimate.captured.other_program if TIMERS[timer].replays else None,
                growth=self._holdings.of[name].growth,
                lasting_changes=self._holdings.lasting_changes(name),
            )
            with self._blaming(name):
                if patched:
                    raise patched
                require_work(timer, evidence.time_us)
                row = timed_row(name, evidence, estimate, outcomes.get(name, CheckResult()), notes)
                together = regime == "burst" and len(rotated.variants) > 1
                row = replace(row, info=self._case.info_for(name), interleaved=together, inferred=inferred.get(name))
                row = replace(row, code=self._code[name] if row.status == "ok" else ())
                if row.status == "ok" and name in steps:
                    followed = steps.pop(name)
                    row = replace(row, step=followed.step, notes=(*row.notes, *followed.notes))
                    lifted = rotated.follower(name).lift(row, self._settings.lift, self._lifted)
                    row = replace(row, notes=(*row.notes, *lifted))
                self._rows[name, regime] = row
        return []

    def _follow(self, rotated: RotatedCase, eager: Mapping[str, EagerCall]) -> dict[str, Followed]:
        steps = {}
        for name, call in eager.items():
            with self._blaming(name):
                steps[name] = rotated.follower(name).step(call.time_us)
        return steps

    def _floor_us(self, timer: Timer) -> float:
        floors = _floors_us.setdefault(self._gpu, {})
        if timer not in floors:
            self._gpu.launch_empty()
            with self._gpu.record(self._gpu.launch_empty, _FLOOR_LAUNCHES, timer) as block:
                floors[timer] = min(timing.elapsed_us for timing in self._gpu.time([block] * 3)) / _FLOOR_LAUNCHES
        return floors[timer]
