"""Why a time changed: what moved most between two profiles of a kernel."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from dualmode.comparison.kernels import Kernel, KernelPair, Launch, Triple, pair_kernels
from dualmode.comparison.model import Compared, Difference
from dualmode.diagnosis.findings import bottlenecks, diagnose
from dualmode.diagnosis.readings import SECTOR_BYTES, Values, ratio
from dualmode.diagnosis.signals import Signals
from dualmode.diagnosis.stalls import REASONS
from dualmode.exports import Export
from dualmode.results.counters import COUNTERS
from dualmode.text.units import format_bytes, format_number, format_percent, format_time, format_whole

KERNEL = "kernel"
"""The `what` of a difference whose two values are kernel names."""

Ranked = tuple[float, Difference]

_KERNELS_EXPLAINED = 3
_UNSEEN = {"", "unknown"}
# A cause that both sides have is blamed only if the share of the time that it wastes grew by this many points.
_WORSE_POINTS = 10


@dataclass(frozen=True)
class Measure:
    """It has moved if it changed by at least `step`, and by at least `share` of its larger value."""

    label: str
    read: Callable[[Signals], Values]
    show: Callable[[float], str]
    step: float
    share: float = 0.0
    whole: float | None = None

    def compare(self, base: float, new: float) -> Iterator[Ranked]:
        """Ranked from 0 to 1, by the change as a share of `whole`, or else of the larger value."""
        change, larger = abs(new - base), max(base, new)
        if change >= self.step and change >= self.share * larger and self.show(base) != self.show(new):
            yield change / (self.whole or larger), Difference(self.label, self.show(base), self.show(new))


def _percent(label: str, read: Callable[[Signals], Values], points: float = 10) -> Measure:
    return Measure(label, read, format_percent, points, whole=100)


def _traffic(label: str, read: Callable[[Signals], Values]) -> Measure:
    """A kernel that moves nothing still shows up to a few hundred kB, from other clients and from write-backs."""
    return Measure(label, read, format_bytes, step=5e5, share=0.1)


def _stall(reason: str) -> Measure:
    return _percent(f"stall {reason}", lambda s: s.stalls.share_pct[reason])


MEASURES = (
    Measure("registers a thread", COUNTERS["registers"].read, format_whole, step=1),
    Measure("shared memory a block", COUNTERS["block_shared_bytes"].read, format_bytes, step=16),
    Measure("spills and local arrays", lambda s: SECTOR_BYTES * s.traffic.local_sectors, format_bytes, 1, share=0.1),
    Measure(
        "instructions", lambda s: s.metric("smsp__inst_executed.sum", "inst_executed"), format_whole, 1, share=0.05
    ),
    Measure("active threads a warp", lambda s: s.lanes, format_number, step=2),
    _percent("theoretical occupancy", COUNTERS["theoretical_occupancy_pct"].read, points=1),
    _percent("achieved occupancy", COUNTERS["achieved_occupancy_pct"].read, points=5),
    _percent("bank conflicts (share of shared accesses)", lambda s: 100 * s.traffic.excess_wavefront_share),
    _percent("uncoalesced (share of global sectors)", lambda s: 100 * s.traffic.excess_sector_share),
    _traffic("DRAM read", COUNTERS["dram_read_bytes"].read),
    _traffic("DRAM written", COUNTERS["dram_write_bytes"].read),
    _percent("L2 hit rate", COUNTERS["l2_hit_pct"].read),
    _percent("tensor pipe", COUNTERS["tensor_pct"].read),
    *map(_stall, REASONS),
)


class Counters:
    """Read once for all of an export's launches, which costs little more than for one."""

    def __init__(self, export: Export) -> None:
        self._export = export
        self.signals = Signals(export)

    @cached_property
    def measures(self) -> list[Values]:
        return [measure.read(self.signals) for measure in MEASURES]

    @cached_property
    def bottlenecks(self) -> list[str]:
        return bottlenecks(self._export).tolist()

    @cached_property
    def clock_mhz(self) -> Values:
        return 1e3 * ratio(self.signals.elapsed_cycles, self.signals.duration_ns)


class Explainer:
    """Adds the changes, and for a slower row the cause, to the rows of one comparison."""

    def __init__(self) -> None:
        self._counters: dict[Export, Counters] = {}

    def counters(self, launch: Launch) -> Counters:
        if launch.export not in self._counters:
            self._counters[launch.export] = Counters(launch.export)
        return self._counters[launch.export]

    def explain_kernel(self, row: Compared, base: Kernel, new: Kernel) -> Compared:
        cause = _cause(base.typical, new.typical) if row.outcome == "slower" else None
        return replace(row, cause=cause, changes=tuple(self._changes(base, new)))

    def explain_case(self, row: Compared, base: Sequence[Launch], new: Sequence[Launch]) -> Compared:
        """By the kernels whose time moved most, the way that the case's did."""
        pairs = pair_kernels(base, new)
        if len(pairs) == 1 and pairs[0][0] and pairs[0][1]:
            return self.explain_kernel(row, pairs[0][0], pairs[0][1])
        pairs.sort(key=_growth_us, reverse=not (row.ratio and row.ratio.value < 1))
        changes: list[Difference] = []
        for first, second in pairs[:_KERNELS_EXPLAINED]:
            if first and second:
                found = self._changes(first, second)
                if abs(second.time_us / first.time_us - 1) > (row.limit or 0) and row.outcome != "same":
                    times = format_time(first.time_us), format_time(second.time_us)
                    found.insert(0, Difference("profiler time", *times))
                changes += [replace(change, kernel=second.typical.name) for change in found]
            else:
                changes.append(Difference(KERNEL, *(side.typical.name if side else "none" for side in (first, second))))
        first, second = pairs[0]
        blamed = row.outcome == "slower" and _growth_us(pairs[0]) > 0
        cause = _cause(first.typical, second.typical) if blamed and first and second else None
        return replace(row, cause=cause, changes=tuple(changes))

    def _changes(self, base: Kernel, new: Kernel) -> list[Difference]:
        """What the kernel is comes first, then its counters by how far they moved."""
        first, second = base.typical, new.typical
        before, after = self.counters(first), self.counters(second)
        facts = (
            (KERNEL, first.name, second.name),
            ("bottleneck", before.bottlenecks[first.position], after.bottlenecks[second.position]),
            ("launches", str(base.count), str(new.count)),
            ("grid", triple_text(first.grid), triple_text(second.grid)),
            ("block", triple_text(first.block), triple_text(second.block)),
        )
        ranked = [
            change
            for measure, old, current in zip(MEASURES, before.measures, after.measures, strict=True)
            for change in measure.compare(float(old[first.position]), float(current[second.position]))
        ]
        return [
            *(Difference(what, old, now) for what, old, now in facts if old != now and not {old, now} & _UNSEEN),
            *(change for _, change in sorted(ranked, key=lambda pair: -pair[0])),
        ]


def triple_text(size: Triple) -> str:
    return "×".join(map(str, size)).removesuffix("×1").removesuffix("×1") if size else ""


def _growth_us(pair: KernelPair) -> float:
    base, new = (side.time_us * side.count if side else 0.0 for side in pair)
    return 0.0 if math.isnan(new - base) else new - base


def _cause(base: Launch, new: Launch) -> str | None:
    """The new kernel's first finding that the base's lacks, or has to a lesser degree."""
    before, after = diagnose(base.export, base.position), diagnose(new.export, new.position)
    # A finding may be absent from the base only because its counters were not collected.
    if "unknown" in (before.bottleneck, after.bottleneck) or set(before.missing_sections) - set(after.missing_sections):
        return None
    had = {finding.code: finding.saving_pct or 0.0 for finding in before.findings if not finding.minor}
    for finding in after.findings:
        if finding.code in had:
            blamed = (finding.saving_pct or 0.0) >= had[finding.code] + _WORSE_POINTS
        else:
            # A unit that is busy, or idle, is a symptom: it is named only where it now comes first.
            blamed = finding.saving_pct is not None or finding is after.findings[0]
        if blamed and not (finding.minor and (finding.saving_pct or 0.0) < _WORSE_POINTS):
            return f"{finding.code}: {finding.headline}"
    return None
