"""Why the event, nsys and ncu times of one row differ.

The events give the median of many launches back to back; each profiler adds up the kernels of one launch. A cause
counts only where the row shows evidence of it, and only for as many microseconds as it could be worth. What is left
over is called unexplained.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from dualmode.hardware.peaks import peak_bandwidth
from dualmode.results.captures import Capture, metric_total
from dualmode.results.join import Row
from dualmode.runs.records import Note
from dualmode.runs.settings import Tool
from dualmode.text.phrases import format_count
from dualmode.text.units import format_bytes, format_percent, format_time, known

_AGREE_SHARE, _AGREE_US = 0.03, 0.15
_ONE_LAUNCH_SHARE = 0.05
_LARGE_GAPS = 0.2
_WORTH_NAMING = 0.1
# The most that each can cost one GPU operation: up to twice what it does on Hopper.
_GAP_US = {"graph": 2.0, "gated": 4.0, "sync": math.inf}
_COLD_START_US = 1.5
_NCU_OVERHEAD_US = 2.5


@dataclass(frozen=True)
class Cause:
    """`reach_us` is the most that it can add to the event time minus the profiler's, so it has a sign."""

    code: str
    reach_us: float
    text: str


@dataclass(frozen=True)
class Difference:
    """A profiler's time against the events'. Each cause's `reach_us` is here the part that it is taken to explain."""

    tool: Tool
    time_us: float
    ratio: float
    causes: tuple[Cause, ...]
    explained: bool

    @property
    def reason(self) -> str:
        sentences = [cause.text for cause in self.causes]
        if not self.explained:
            sentences.append(f"Nothing that was measured explains {'the rest' if sentences else 'the difference'}.")
        return " ".join(sentences) or "It agrees with the events."


@dataclass(frozen=True)
class Agreement:
    differences: tuple[Difference, ...] = ()
    notes: tuple[Note, ...] = ()


def explain_times(row: Row) -> Agreement:
    """Empty for a row that lacks an event time or a profile."""
    if row.time is None or row.time.value <= 0:
        return Agreement()
    event_us = row.time.value
    differences = tuple(
        _difference(row, event_us, capture)
        for capture in (row.captures.get("trace"), row.captures.get("counters"))
        if capture and known(capture.time_us)
    )
    return Agreement(differences, tuple(_notes(event_us, differences)))


def _difference(row: Row, event_us: float, capture: Capture) -> Difference:
    left, slack = event_us - capture.time_us, max(_AGREE_SHARE * event_us, _AGREE_US)
    used = []
    causes = (cause for find in _CAUSES for cause in find(row, event_us, capture))
    while abs(left) > slack and (cause := next(causes, None)):
        if cause.reach_us * left > 0:
            part = math.copysign(min(abs(left), abs(cause.reach_us)), left)
            used.append(Cause(cause.code, part, cause.text))
            left -= part
    if abs(left) > slack:  # small causes would only hide that the real one is unknown
        used = [cause for cause in used if abs(cause.reach_us) >= _WORTH_NAMING * abs(event_us - capture.time_us)]
    return Difference(
        capture.profile.tool, capture.time_us, capture.time_us / event_us, tuple(used), abs(left) <= slack
    )


def _notes(event_us: float, differences: tuple[Difference, ...]) -> Iterator[Note]:
    for rank, difference in enumerate(differences):
        times = f"The events give {format_time(event_us)} and {difference.tool} {format_time(difference.time_us)}."
        gaps = next((cause for cause in difference.causes if cause.code == "gaps"), None)
        if rank == 0 and gaps and gaps.reach_us >= _LARGE_GAPS * event_us:
            share = format_percent(100 * gaps.reach_us / event_us)
            advice = "The kernels alone are quicker than this time. Fuse them, or use a callable that a graph captures."
            yield Note("launch-gaps", f"{times} About {share} of the time lies between operations.", advice)
        if not difference.explained:
            # ncu disturbs time the more, so it casts no doubt on a time that nsys bears out.
            confirmed = rank > 0 and differences[0].explained
            advice = "Look for another process on the GPU, or a launch whose work depends on earlier ones."
            yield Note("times-disagree", f"{times} {difference.reason}", advice, "info" if confirmed else "warning")


def _left_out(row: Row, event_us: float, capture: Capture) -> Iterator[Cause]:
    trace = row.captures.get("trace")
    if trace and trace.launches and trace.memory_us:
        operations = format_count(len(trace.memory_us), "copy or memset", "copies or memsets")
        text = f"The launch also has {operations} ({format_time(sum(trace.memory_us))}), which this sum leaves out."
        yield Cause("memory-operations", sum(trace.memory_us), text)
    if capture.profile.tool != "ncu":
        return
    if trace and len(capture.launches) < len(trace.launches):
        yield Cause("filtered", math.inf, f"ncu profiled {len(capture.launches)} of {len(trace.launches)} kernels.")
    elif not trace and capture.profile.settings.filters_launches:
        yield Cause("filtered", math.inf, "A filter chose the kernels that ncu profiled.")


def _overlap(row: Row, event_us: float, capture: Capture) -> Iterator[Cause]:
    trace = row.captures.get("trace")
    if trace is None or len(trace.launches) < 2:
        return
    starts = trace.export.launches["start_ns"].to_numpy()[list(trace.launches)] / 1e3
    if len(set(trace.export.launches["stream"].to_numpy()[list(trace.launches)])) > 1:
        text = "Its kernels are on several streams and can overlap, but this sum counts each in full."
        yield Cause("overlap", max(trace.durations_us) - trace.time_us, text)
    elif (hidden := trace.time_us - ((starts + trace.durations_us).max() - starts.min())) > 0:
        yield Cause("overlap", -hidden, "Its kernels overlap, but this sum counts each in full.")


def _ncu_overhead(row: Row, event_us: float, capture: Capture) -> Iterator[Cause]:
    if capture.profile.tool == "ncu":
        text = "ncu runs each kernel alone and adds a microsecond or two to it."
        yield Cause("ncu-overhead", -_NCU_OVERHEAD_US * len(capture.launches), text)


def _caches(row: Row, event_us: float, capture: Capture) -> Iterator[Cause]:
    bandwidth = peak_bandwidth(row.machine.device) if row.machine else None
    if capture.profile.tool != "ncu":
        return

    def dram_us(size: float | None) -> float:
        """At a quarter of the peak, since a kernel that was tuned on a warm cache may hide latency badly."""
        return size / (bandwidth / 4) * 1e6 if size is not None and bandwidth else math.inf

    read = dram_us(metric_total(capture, "dram__bytes_read.sum"))
    if row.cache != "cold":
        yield Cause("cache-flush", -read, f"ncu empties the caches first, and the timed cache was {row.cache}.")
    elif len(capture.launches) > 1:
        yield Cause("cache-flush", -read, "ncu empties the caches between kernels, which otherwise share data in L2.")
    written = metric_total(capture, "dram__bytes_write.sum")
    if row.cache == "cold" and written is not None and bandwidth and (kept := row.work.output_bytes - written) > 0:
        text = (
            f"Under ncu, {format_bytes(kept)} of output stayed in the emptied L2; timed launches pay to write it back."
        )
        yield Cause("write-back", kept / bandwidth * 1e6, text)


def _clocks(row: Row, event_us: float, capture: Capture) -> Iterator[Cause]:
    counters, timed_mhz = row.captures.get("counters"), row.clock_mhz
    cycles = metric_total(counters, "gpc__cycles_elapsed.max")
    if counters and cycles and counters.time_us > 0:
        single_mhz, source = cycles / counters.time_us, "ncu's cycle count gives one launch"
    elif row.machine and row.machine.device.max_sm_clock_mhz:
        single_mhz, source = row.machine.device.max_sm_clock_mhz, "one launch on a rested GPU can have"
    else:
        return
    if timed_mhz and abs(timed_mhz / single_mhz - 1) > _AGREE_SHARE:
        sustained = row.measurement is not None and row.measurement.regime == "sustained"
        loop = "Under sustained load the clock settled at" if sustained else "The timed loop ran at"
        text = f"{loop} {timed_mhz:,.0f} MHz; {source} {single_mhz:,.0f} MHz."
        yield Cause("clock", event_us * (1 - timed_mhz / single_mhz), text)


def _gaps(row: Row, event_us: float, capture: Capture) -> Iterator[Cause]:
    if row.measurement is None or (timer := row.measurement.timer) is None:
        return
    operations = max(row.measurement.operations or 0, row.captures.get("trace", capture).operations)
    text = {
        "graph": f"The events include the gaps between its {operations} GPU operations.",
        "gated": "The gated timer includes the gap before each GPU operation, which a graph would close.",
        "sync": "The sync timer includes the host's time to launch the work and to wait for it.",
    }[timer]
    if operations > 1 or timer != "graph":
        yield Cause("gaps", _GAP_US[timer] * operations, text)


def _one_launch(row: Row, event_us: float, capture: Capture) -> Iterator[Cause]:
    share_us = _ONE_LAUNCH_SHARE * event_us
    text = "This is one launch that starts on an idle GPU, against the median of many back to back."
    yield Cause("one-launch", -(share_us + _COLD_START_US * capture.operations), text)
    yield Cause("one-launch", share_us + _AGREE_US, "This is one launch, against the median of many back to back.")


# The best evidenced come first, since a cause is named only if those before it leave something to explain.
_CAUSES: tuple[Callable[[Row, float, Capture], Iterable[Cause]], ...] = (
    _left_out,
    _overlap,
    _clocks,
    _ncu_overhead,
    _caches,
    _gaps,
    _one_launch,
)
