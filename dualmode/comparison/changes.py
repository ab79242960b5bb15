"""Why a time changed: what moved most between two profiles of a kernel."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from msgspec.structs import replace

from dualmode.comparison.kernels import KernelPair, pair_kernels
from dualmode.comparison.model import KERNEL, LAUNCHES, Compared, Difference
from dualmode.results.counters import STALL_COUNTERS
from dualmode.results.launches import Kernel, Launches, triple_text
from dualmode.text.units import format_bytes, format_duration_ns, format_number, format_percent, format_whole

Ranked = tuple[float, Difference]

_KERNELS_EXPLAINED = 3
_UNSEEN = {None, "", "unknown"}
# A cause that both sides have is blamed only if the share of the time that it wastes grew by this many points.
_WORSE_POINTS = 10


@dataclass(frozen=True)
class Measure:
    """It has moved if it changed by at least `step`, and by at least `share` of its larger value."""

    label: str
    counter: str
    show: Callable[[float], str]
    step: float
    share: float = 0.0
    whole: float | None = None

    def compare(self, first: Kernel, second: Kernel) -> Iterator[Ranked]:
        """Ranked from 0 to 1, by the change as a share of `whole`, or else of the larger value."""
        if (base := first.per_launch(self.counter)) is None or (new := second.per_launch(self.counter)) is None:
            return
        change, larger = abs(new - base), max(base, new)
        if change >= self.step and change >= self.share * larger and self.show(base) != self.show(new):
            yield change / (self.whole or larger), Difference(self.label, self.show(base), self.show(new))


def _percent(label: str, counter: str, points: float = 10) -> Measure:
    return Measure(label, counter, format_percent, points, whole=100)


def _traffic(label: str, counter: str) -> Measure:
    """A kernel that moves nothing still shows up to a few hundred kB, from other clients and from write-backs."""
    return Measure(label, counter, format_bytes, step=5e5, share=0.1)


MEASURES = (
    Measure("registers per thread", "registers", format_whole, step=1),
    Measure("shared memory per block", "block_shared_bytes", format_bytes, step=16),
    Measure("spills and local arrays", "local_bytes", format_bytes, step=1, share=0.1),
    Measure("instructions", "instructions", format_whole, step=1, share=0.05),
    Measure("active threads per warp", "lanes", format_number, step=2),
    _percent("theoretical occupancy", "theoretical_occupancy_pct", points=1),
    _percent("achieved occupancy", "achieved_occupancy_pct", points=5),
    _percent("bank conflicts (share of shared accesses)", "bank_conflict_pct"),
    _percent("uncoalesced (share of global sectors)", "uncoalesced_pct"),
    _traffic("DRAM read", "dram_read_bytes"),
    _traffic("DRAM written", "dram_write_bytes"),
    _percent("L2 hit rate", "l2_hit_pct"),
    _percent("tensor pipe", "tensor_pct"),
    *(_percent(counter.label, name) for name, counter in STALL_COUNTERS.items()),
)


def explain_kernel(row: Compared, base: Kernel, new: Kernel) -> Compared:
    """With the changes and, for a slower row, the cause."""
    cause = _cause(base, new) if row.outcome == "slower" else None
    return replace(row, cause=cause, changes=tuple(_changes(base, new)))


def explain_case(row: Compared, base: Launches, new: Launches) -> Compared:
    """By the kernels whose time moved most, the way that the case's did."""
    pairs = pair_kernels(base, new)
    if len(pairs) == 1 and pairs[0][0] and pairs[0][1]:
        return explain_kernel(row, pairs[0][0], pairs[0][1])
    pairs.sort(key=_growth_ns, reverse=not (row.ratio and row.ratio.value < 1))
    changes: list[Difference] = []
    for first, second in pairs[:_KERNELS_EXPLAINED]:
        if first and second:
            found = _changes(first, second)
            if abs(second.mean_ns / first.mean_ns - 1) > (row.limit or 0) and row.outcome != "same":
                found.insert(0, Difference("profiler time", *(format_duration_ns(k.mean_ns) for k in (first, second))))
            changes += [replace(change, kernel=second.name) for change in found]
        else:
            changes.append(Difference(KERNEL, *(side.name if side else "none" for side in (first, second))))
    first, second = pairs[0]
    blamed = row.outcome == "slower" and _growth_ns(pairs[0]) > 0
    return replace(row, cause=_cause(first, second) if blamed and first and second else None, changes=tuple(changes))


def _changes(base: Kernel, new: Kernel) -> list[Difference]:
    """What the kernel is comes first, then its counters by how far they moved."""
    first, second = base.typical, new.typical
    facts = (
        (KERNEL, first.name, second.name),
        ("bottleneck", first.counter("bottleneck"), second.counter("bottleneck")),
        (LAUNCHES, str(base.count), str(new.count)),
        ("grid", triple_text(first.grid), triple_text(second.grid)),
        ("block", triple_text(first.block), triple_text(second.block)),
    )
    measures = MEASURES if first.recording.traits.has_counters else ()
    ranked = [change for measure in measures for change in measure.compare(first, second)]
    return [
        *(Difference(what, old, now) for what, old, now in facts if old != now and not {old, now} & _UNSEEN),
        *(change for _, change in sorted(ranked, key=lambda pair: -pair[0])),
    ]


def _growth_ns(pair: KernelPair) -> float:
    base, new = (side.mean_ns * side.count if side else 0.0 for side in pair)
    return 0.0 if math.isnan(new - base) else new - base


def _cause(base: Kernel, new: Kernel) -> str | None:
    """The new kernel's first finding that the base's lacks, or has to a lesser degree."""
    if not base.recording.traits.has_counters:
        return None
    before, after = base.typical.diagnosis, new.typical.diagnosis
    # A finding may be absent from the base only because its counters were not collected.
    if "unknown" in (before.bottleneck, after.bottleneck) or set(before.missing_sections) - set(after.missing_sections):
        return None
    had = {finding.cause: finding.saving_pct or 0.0 for finding in before.findings if not finding.minor}
    for finding in after.findings:
        if finding.cause in had:
            blamed = (finding.saving_pct or 0.0) >= had[finding.cause] + _WORSE_POINTS
        else:
            # A unit that is busy, or idle, is a symptom: it is named only where it now comes first.
            blamed = finding.saving_pct is not None or finding is after.findings[0]
        if blamed and not (finding.minor and (finding.saving_pct or 0.0) < _WORSE_POINTS):
            return f"{finding.code}: {finding.headline}"
    return None
