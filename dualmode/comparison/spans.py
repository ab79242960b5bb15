"""Two programs as wholes: the span on the GPU, and the copies and idle time within it."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import median

import numpy as np
from msgspec.structs import replace

from dualmode.comparison.model import Compared, Difference
from dualmode.comparison.verdict import ComparedTime, RegressionGate
from dualmode.results.launches import Kernel
from dualmode.results.span import ProgramSpan, median_span
from dualmode.results.span_names import COPIES, IDLE, KERNELS, SPAN, WITH_PAUSES
from dualmode.runs.methods import Profiler
from dualmode.runs.records import Note
from dualmode.statistics import Interval, median_interval
from dualmode.text.kernel_names import short_name
from dualmode.text.units import format_duration_ns, format_whole

HOST_ALLOWANCE = 0.2
"""What idle time and copies differ by between two runs of one program. Both wait for the host, whose speed varies."""
SPAN_ROWS = 3

_LOWEST_BOUND = 0.01
_LOADING_VARIES = 2
_MOST_AGREE, _AGREEMENT, _SAME_LENGTH = 0.8, 0.1, 0.02


@dataclass(frozen=True)
class _Part:
    """`error_ns` is what one trace shows of its noise."""

    name: str
    time_ns: Callable[[ProgramSpan], float]
    error_ns: Callable[[ProgramSpan], float] = lambda _: 0.0


_WHOLE = _Part(SPAN, lambda span: span.total_ns, lambda span: span.idle_error_ns)
_KERNELS = _Part(KERNELS, lambda span: span.kernel_ns)
_COPIES = _Part(COPIES, lambda span: span.copy_ns)
_IDLE = _Part(IDLE, lambda span: span.idle_ns, lambda span: span.idle_error_ns)


@dataclass(frozen=True)
class SpanPair:
    """Each side has the span of each of its runs, by the run's number. A single trace is one run."""

    base_runs: Mapping[int, ProgramSpan]
    new_runs: Mapping[int, ProgramSpan]
    tool: Profiler
    gate: RegressionGate

    @cached_property
    def base(self) -> ProgramSpan:
        return median_span(list(self.base_runs.values()))

    @cached_property
    def new(self) -> ProgramSpan:
        return median_span(list(self.new_runs.values()))

    def unjudged(self, reason: Note) -> Compared:
        base_ns, new_ns = self._times(_WHOLE)
        return replace(self._row(SPAN), base_us=base_ns / 1e3, new_us=new_ns / 1e3, notes=(reason,))

    def rows(self) -> list[Compared]:
        whole = self._judged(_WHOLE, self._grown(_WHOLE), (_COPIES, _IDLE))
        whole = replace(whole, changes=tuple(self._changes()))
        parts = [self._part(part) for part in (_COPIES, _IDLE) if any(self._times(part))]
        if whole.outcome != "slower":
            paused = self._longer_pauses()
            return [_in_doubt(whole, paused) if paused else whole, *parts, *self._slower_with_pauses()]
        if moved := self._moved_to_the_gpu():
            return [_in_doubt(row, moved) if row.failing else row for row in (whole, *parts)]
        return [replace(whole, cause=self._cause()), *parts]

    @property
    def equally_long(self) -> bool:
        """As two recordings with one time limit are."""
        return abs(self.new.elapsed_ns / self.base.elapsed_ns - 1) <= _SAME_LENGTH

    def _row(self, name: str) -> Compared:
        return Compared(outcome="inconclusive", kernel=name, traced_by=self.tool)

    def _times(self, part: _Part) -> tuple[float, float]:
        base, new = (median(map(part.time_ns, runs.values())) for runs in (self.base_runs, self.new_runs))
        return base, new

    def _grown(self, *parts: _Part) -> float:
        return sum(new - base for base, new in map(self._times, parts))

    def _judged(self, part: _Part, grown_ns: float, on_host: Sequence[_Part]) -> Compared:
        """The base's span against one that is longer by `grown_ns`. Each varies over its runs as its `part` does."""
        # Each side has half of the allowance's square.
        share = HOST_ALLOWANCE / math.sqrt(2) * (self.gate.allowance is None)
        sides = []
        for runs, usual, added_ns in ((self.base_runs, self.base, 0.0), (self.new_runs, self.new, grown_ns)):
            own_ns = {number: part.time_ns(span) for number, span in runs.items()}
            hosts_ns = sum(each.time_ns(usual) for each in on_host)
            margin_ns = math.hypot(share * hosts_ns, _margin_ns(list(own_ns.values()), part.error_ns(usual)))
            time_us = (self._times(_WHOLE)[0] + added_ns) / 1e3
            least_us, rest_us = _LOWEST_BOUND * time_us, time_us - median(own_ns.values()) / 1e3
            low_us = max(time_us - margin_ns / 1e3, least_us)
            runs_us = {number: max(rest_us + time_ns / 1e3, least_us) for number, time_ns in own_ns.items()}
            # The gate works with ratios, so the upper bound is as many times above as the lower one is below.
            sides.append(ComparedTime(Interval(time_us, low_us, time_us**2 / low_us), runs_us=runs_us))
        return self.gate.judge(self._row(part.name), *sides)

    def _part(self, part: _Part) -> Compared:
        """Only as far as the span moves with it: when kernels get faster, the GPU may just wait for longer."""
        grown_ns, all_ns = self._grown(part), self._grown(_WHOLE)
        effect_ns = min(max(grown_ns, min(all_ns, 0.0)), max(all_ns, 0.0))
        base_ns, new_ns = self._times(part)
        row = self._judged(part, effect_ns, [part])
        notes: tuple[Note, ...] = ()
        if abs(grown_ns - effect_ns) > self.gate.threshold * self.base.total_ns:
            evidence = (
                f"Other parts of the span changed the other way, so {format_duration_ns(abs(effect_ns))} of this "
                f"change of {format_duration_ns(abs(grown_ns))} reached the span."
            )
            notes = (Note("offset", evidence, level="info"),)
        return replace(row, part_of_span=True, base_us=base_ns / 1e3, new_us=new_ns / 1e3, notes=notes)

    def _slower_with_pauses(self) -> list[Compared]:
        """Runs in turn show how much the pauses vary, so host work that a program does only once can be judged too."""
        base, new = (
            {number: span.elapsed_ns / 1e3 for number, span in runs.items()} for runs in (self.base_runs, self.new_runs)
        )
        sides = [ComparedTime(median_interval(list(runs.values())), runs_us=runs) for runs in (base, new)]
        grown_ns = self.new.pause_ns - self.base.pause_ns
        if grown_ns <= 0 or not self.gate.rounds(*sides):
            return []
        row = self.gate.judge(self._row(WITH_PAUSES), *sides)
        kinds = ((self.base.loading, self.new.loading), (self.base.stalls, self.new.stalls))
        _, pauses = max(kinds, key=lambda kind: kind[1].total_ns - kind[0].total_ns)
        cause = f"{format_duration_ns(grown_ns)} more in pauses. The longest is before {short_name(pauses.before)}."
        return [replace(row, cause=cause)] if row.failing else []

    def _cause(self) -> str:
        part = max((_KERNELS, _COPIES, _IDLE), key=self._grown)
        cause = f"{format_duration_ns(self._grown(part))} more in {part.name}"
        if part is _IDLE and (added := self.new.copies - self.base.copies) > 0:
            return f"{cause}, with {added:,} more copies. A blocking copy stops the host from queueing the next kernel."
        return cause

    def _changes(self) -> Iterator[Difference]:
        base, new, least_ns = self.base, self.new, self.gate.threshold * self.base.total_ns
        if abs(self._grown(_KERNELS)) > least_ns:
            yield Difference("time in kernels", *map(format_duration_ns, self._times(_KERNELS)))
        for what, old, now in (("kernel launches", base.kernels, new.kernels), ("copies", base.copies, new.copies)):
            if old != now:
                yield Difference(what, format_whole(old), format_whole(now))
        if max(base.pause_ns, new.pause_ns) > least_ns:
            yield Difference("pauses left out of the span", *map(format_duration_ns, (base.pause_ns, new.pause_ns)))

    def _longer_pauses(self) -> Note | None:
        base, new, least_ns = self.base, self.new, self.gate.threshold * self.base.elapsed_ns
        kinds = ((base.stalls, new.stalls, 1), (base.loading, new.loading, _LOADING_VARIES))
        for old, now, factor in kinds:
            if now.total_ns - factor * old.total_ns > least_ns:
                evidence = (
                    f"Pauses that are left out of the span grew from {format_duration_ns(old.total_ns)} to "
                    f"{format_duration_ns(now.total_ns)}. The longest is before {short_name(now.before)}."
                )
                advice = "Trace the new side again to see whether they stay. If every step has one, record more steps."
                if len(self.new_runs) > 1:
                    advice = "These are medians over the runs, so look at what the host does there."
                return Note("longer-pauses", evidence, advice)
        return None

    def _moved_to_the_gpu(self) -> Note | None:
        base, new = self.base, self.new
        works_more = self._grown(_KERNELS, _COPIES) > self._grown(_IDLE)
        if not (works_more and base.pause_ns > _LOADING_VARIES * new.pause_ns and new.elapsed_ns < base.elapsed_ns):
            return None
        evidence = (
            f"With its pauses, the program went from {format_duration_ns(base.elapsed_ns)} to "
            f"{format_duration_ns(new.elapsed_ns)}. Work may have moved from the host to the GPU."
        )
        return Note("shorter-pauses", evidence, "If the base paused only to load or compile, trace it again.")


def _margin_ns(times_ns: Sequence[float], error_ns: float) -> float:
    """Of their median. Runs that are too few for an interval have their range, and the noise within one trace."""
    value, low, high = median_interval(times_ns)
    if low is None or high is None:
        return math.hypot(max(times_ns) - min(times_ns), error_ns)
    return max(high - value, value - low)


def _in_doubt(row: Compared, reason: Note) -> Compared:
    return replace(row, outcome="inconclusive", limit=None, notes=(reason,))


def other_length(pairs: Sequence[tuple[Kernel, Kernel]]) -> Note | None:
    """If nearly all launches grew or shrank by one factor, as they do when a program runs more iterations."""
    base, new = np.array([(old.count, now.count) for old, now in pairs], float).T
    ratios = new / base
    usual = float(np.quantile(ratios, 0.5, weights=base, method="inverted_cdf"))
    agreeing = base[np.abs(ratios / usual - 1) <= _AGREEMENT].sum()
    if abs(usual - 1) <= _SAME_LENGTH or agreeing < _MOST_AGREE * base.sum():
        return None
    evidence = (
        f"Nearly every kernel has {usual:.3g} times as many launches in the new trace, so it may hold a different "
        "number of iterations. Its span was not judged."
    )
    advice = "Trace the same work on both sides, with the same arguments and without a time limit."
    return Note("lengths-differ", evidence, advice)
