"""One case, variant and regime, and all that follows from its measurement and its profiles."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean
from typing import TYPE_CHECKING, Literal

from msgspec.structs import replace

from dualmode.hardware.peaks import ABOVE_PEAK_PCT, Roofline, roofline
from dualmode.results.agreement import ProfilerTime, TimedLaunch, explain_times, time_notes
from dualmode.results.breakdown import KernelShare, breakdown
from dualmode.results.cache_proof import CacheProof, cache_notes, prove_cache
from dualmode.results.clocks import median_clock_mhz
from dualmode.results.contradictions import contradictions
from dualmode.results.coverage import partial_profile
from dualmode.results.leading_findings import Lead, UncountedDiagnosis
from dualmode.results.peak_shares import TimedWork, share_remarks
from dualmode.results.speedups import Speedup
from dualmode.results.uncounted import diagnose_kernel
from dualmode.runs.records import (
    CacheState,
    CaseSpec,
    Check,
    Machine,
    Manifest,
    Measurement,
    Note,
    Purpose,
    Samples,
    Status,
    Telemetry,
    Value,
    Work,
)
from dualmode.runs.settings import Regime, Timer
from dualmode.statistics import Interval, median_interval, outliers, spread
from dualmode.text.kernel_names import KernelName, parse_name

if TYPE_CHECKING:  # they load pandas, which a run without profiles does not need
    from dualmode.results.captures import Capture
    from dualmode.results.launches import Kernel
    from dualmode.results.steps.explanation import Explanation

AUTOTUNED = "autotuned"
Trust = Literal["trusted", "unchecked", "doubt", "profiled", "wrong", "failed", "skipped", "missing"]
RateUnit = Literal["TFLOP/s", "GB/s"]
_NO_TELEMETRY = Telemetry()


@dataclass(frozen=True)
class Scatter:
    """How a row's samples lie. `outliers` are positions among them."""

    mean_us: float
    spread_pct: float
    outliers: list[int]


@dataclass(frozen=True, eq=False)
class Row:
    """`measurement` is None where the case was only profiled. A row that is not `ok` has no time and no captures.

    `other_notes` are about its profiles and its comparison with the baseline. `interval` is that of the measurement's
    samples, where it was worked out together with other rows'.
    """

    manifest: Manifest
    spec: CaseSpec
    variant: str
    status: Status | Literal["missing"]
    machine: Machine | None = None
    work: Work = field(default_factory=Work)
    cache: CacheState | None = None
    measurement: Measurement | None = None
    speedup: Speedup | None = None
    captures: Mapping[Purpose, Capture] = field(default_factory=dict)
    other_notes: tuple[Note, ...] = ()
    interval: Interval | None = None

    @property
    def gpu(self) -> str | None:
        return self.machine.device.name if self.machine else None

    @cached_property
    def shorthands(self) -> dict[str, tuple[str, ...]]:
        """The workload's shorthand axes that describe this case, since the axes that each sets are equal here."""
        params = self.spec.params
        return {
            axis.name: axis.sets
            for workload in self.manifest.workloads
            if workload.name == self.spec.workload
            for axis in workload.axes
            if axis.sets and params.keys() >= set(axis.sets) and len({params[name] for name in axis.sets}) == 1
        }

    @cached_property
    def axes(self) -> dict[str, Value]:
        return {name: self.spec.params[sets[0]] for name, sets in self.shorthands.items()} | self.spec.params

    @property
    def regime(self) -> Regime | None:
        return self.measurement.regime if self.measurement else None

    @property
    def timer(self) -> Timer | None:
        return self.measurement.timer if self.measurement else None

    @property
    def check(self) -> Check | None:
        return self.measurement.check if self.measurement else None

    @property
    def info(self) -> dict[str, Value]:
        own = self.measurement.info if self.measurement else {}
        return {AUTOTUNED: self.autotuned, **own} if self.autotuned else own

    @property
    def autotuned(self) -> str:
        """What `triton.autotune` chose, with the kernels' names where there are several."""
        choices = self.measurement.autotuned if self.measurement else ()
        named = len({choice.kernel for choice in choices}) > 1
        return "; ".join(dict.fromkeys(f"{choice.kernel}: " * named + choice.config for choice in choices))

    @cached_property
    def timed(self) -> Measurement | None:
        """The measurement if it has a time, whatever the record of a row that is not `ok` holds."""
        found = self.measurement
        return found if found and self.status == "ok" and found.samples and found.samples.time_us else None

    @cached_property
    def samples(self) -> Samples | None:
        return self.timed.samples if self.timed else None

    @property
    def telemetry(self) -> Telemetry:
        return (self.timed.telemetry if self.timed else None) or _NO_TELEMETRY

    @cached_property
    def time(self) -> Interval | None:
        return (self.interval or median_interval(self.samples.time_us)) if self.samples else None

    @cached_property
    def scatter(self) -> Scatter | None:
        times = self.samples.time_us if self.samples else ()
        return Scatter(fmean(times), 100 * spread(times), outliers(times)) if times else None

    @cached_property
    def clock_mhz(self) -> float | None:
        return median_clock_mhz(self.samples)

    def clock_swing(self, settling: bool = False) -> float:
        """The highest clock over the lowest, less 1; with `settling`, from the start of a sustained load."""
        parts = (self.timed.settling if settling and self.timed else None, self.samples)
        clocks = [clock for part in parts if part for clock in part.clocks]
        return max(clocks, default=1) / min(clocks, default=1) - 1

    @property
    def work_source(self) -> Literal["declared", "inferred"] | None:
        """Where its FLOPs and bytes come from."""
        inferred = self.measurement.inferred if self.measurement else None
        return "inferred" if inferred and inferred.bytes else "declared" if self.work.flops or self.work.bytes else None

    def amount(self, unit: RateUnit) -> float | None:
        """The work that a rate counts."""
        return self.work.bytes if unit == "GB/s" else self.work.flops

    def rate(self, unit: RateUnit) -> float | None:
        amount, unit_per_us = self.amount(unit), 1e3 if unit == "GB/s" else 1e6
        return amount / self.time.value / unit_per_us if amount and self.time and self.time.value > 0 else None

    @property
    def tflops(self) -> float | None:
        return self.rate("TFLOP/s")

    @property
    def gbps(self) -> float | None:
        return self.rate("GB/s")

    @property
    def intensity(self) -> float:
        """In FLOPs per byte, for a row that declares both."""
        return (self.work.flops or 0) / (self.work.bytes or 1)

    @cached_property
    def roofline(self) -> Roofline | None:
        if not (self.machine and self.time):
            return None
        roof = roofline(self.machine.device, self.work, self.time.value, self.clock_mhz, self.cache)
        # One operator may find the result of another in the L2, so their bytes need not all reach DRAM.
        return None if roof and self.work_source == "inferred" and roof.peak_pct > ABOVE_PEAK_PCT else roof

    @cached_property
    def breakdown(self) -> tuple[KernelShare, ...]:
        return breakdown(self.timed.traced if self.timed else ())

    @cached_property
    def explanation(self) -> Explanation | None:
        if not (self.timed and self.timed.step):
            return None
        from dualmode.results.steps.explanation import Explanation

        counted = self.captures["counters"].launches if "counters" in self.captures else None
        return Explanation.of(self.timed, self.machine.device if self.machine else None, counted)

    @cached_property
    def kernel_time_us(self) -> float | None:
        """The traced durations of one launch's kernels, copies and memsets, summed."""
        if self.explanation:
            return round(self.explanation.total_us, 4)
        return round(sum(share.time_us for share in self.breakdown), 4) if self.breakdown else None

    @property
    def operations(self) -> float:
        """In one traced launch."""
        return sum(share.launches for share in self.breakdown)

    @cached_property
    def kernel_names(self) -> tuple[KernelName, ...]:
        """The distinct names in launch order, as the timed block gives them, or else a profiler."""
        capture = self.captures.get("trace") or self.captures.get("counters")
        timed = self.measurement.kernels if self.measurement else ()
        return tuple(map(parse_name, dict.fromkeys(timed or (capture.launches.each("kernel") if capture else ()))))

    @property
    def kernels(self) -> tuple[Kernel, ...]:
        """As ncu saw them, or else nsys. The one with the most time comes first."""
        capture = self.captures.get("counters") or self.captures.get("trace")
        return capture.launches.kernels if capture else ()

    def counter(self, name: str) -> float | str | None:
        """A sum over only some of the row's kernels is not the row's, and so is None."""
        if "counters" not in self.captures:
            return None
        launches = self.captures["counters"].launches
        return None if self.partly_profiled and launches.is_sum(name) else launches.counter(name)

    def without_counters(self, share: KernelShare) -> UncountedDiagnosis | None:
        """For one kernel of its breakdown. None in a row that has counters."""
        if not (self.timed and self.machine) or "counters" in self.captures:
            return None
        kernels = [kernel for kernel in self.timed.traced if kernel.name == share.name]
        total_us = sum(each.time_us for each in self.breakdown)
        # So that its share of the peak is the row's, unless the row's time holds gaps or waits for the host.
        if len(self.timed.traced) == 1 and self.time and self.time.value <= 1.05 * total_us + 0.5:
            kernels, total_us = [replace(kernels[0], time_us=self.time.value)], self.time.value
        device, code = self.machine.device, self.timed.code
        return diagnose_kernel(kernels, device, self.clock_mhz, code, self.work, total_us, self.cache)

    @cached_property
    def uncounted(self) -> UncountedDiagnosis | None:
        """That of the kernel with the most time."""
        if self.explanation:
            return self.explanation.without_counters(max(self.explanation.rows, key=lambda row: row.share.time_us))
        return self.without_counters(self.breakdown[0]) if self.breakdown else None

    @cached_property
    def lead(self) -> Lead | None:
        """The first finding of the kernel with the most time."""
        return Lead.of(self.kernels[0] if "counters" in self.captures and self.kernels else None, self.uncounted)

    def share_remarks(self, brief: bool = False) -> tuple[str, ...]:
        """Why its share of the peak differs from the figures in the first finding of its longest kernel under ncu."""
        if not (self.roofline and self.machine and self.time and self.lead and self.lead.counted):
            return ()
        alone = self.captures["counters"].launches.count == 1 and not self.partly_profiled
        device, declared = self.machine.device, self.work_source == "declared"
        timed = TimedWork(device, self.work, self.time.value, self.clock_mhz, self.roofline, declared, alone)
        return share_remarks(timed, self.lead.counted, self.lead.finding, brief)

    @cached_property
    def partly_profiled(self) -> Note | None:
        return partial_profile(self.captures, self.measurement)

    @cached_property
    def whole_captures(self) -> Mapping[Purpose, Capture]:
        """Those that have all of the row's kernels."""
        return {key: each for key, each in self.captures.items() if key != "counters" or not self.partly_profiled}

    def profiled_us(self, purpose: Purpose) -> float | None:
        return self.whole_captures[purpose].time_us if purpose in self.whole_captures else None

    @cached_property
    def cache_proof(self) -> CacheProof | None:
        return prove_cache(self.whole_captures, self.work)

    @cached_property
    def profiler_times(self) -> tuple[ProfilerTime, ...]:
        if not (self.timed and self.time and self.time.value > 0 and self.captures):
            return ()
        device = self.machine.device if self.machine else None
        launch = TimedLaunch(self.time.value, self.clock_mhz, self.timed, self.work, device, self.whole_captures)
        return explain_times(launch)

    @cached_property
    def time_notes(self) -> tuple[Note, ...]:
        """Those that bear on the time itself: the measurement's own, and what its profiles add."""
        if not (self.measurement and self.time):
            return self.measurement.notes if self.measurement else ()
        own = self.measurement.notes
        found = [*time_notes(self.time.value, self.profiler_times), *contradictions(self.time.value, self.measurement)]
        found += cache_notes(self.cache_proof) if self.cache == "cold" else []
        warned = {note.code for note in own if note.level != "info"}
        return own + tuple(note for note in found if note.code not in warned)

    @cached_property
    def notes(self) -> tuple[Note, ...]:
        partly = (self.partly_profiled,) if self.partly_profiled else ()
        return tuple(dict.fromkeys(self.time_notes + self.other_notes + partly))

    @property
    def doubts(self) -> tuple[Note, ...]:
        return tuple(note for note in self.time_notes if note.level != "info")

    @property
    def trust(self) -> Trust:
        """A time is trusted when its result was checked and no audit warned about it."""
        if self.status != "ok":
            return self.status
        if self.measurement is None:
            return "profiled"
        return "doubt" if self.doubts else "trusted" if self.check and self.check.verdict == "passed" else "unchecked"
