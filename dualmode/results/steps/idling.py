"""Waste on the host: the time for which the GPU has nothing to run, and what the host was doing meanwhile."""

from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from dualmode.results.steps.waste import Waste, culprits
from dualmode.runs.steps import LONG_GAP_US, GpuOperation, Site, StepTrace
from dualmode.text.kernel_names import short_name
from dualmode.text.phrases import format_count
from dualmode.text.units import format_percent, format_time

_LAUNCH_US = 10.0  # a kernel that was launched earlier than this was in the queue when the GPU fell idle
_HOST_BOUND = 0.15
_WORTH_NAMING = 0.01


class _Idle(NamedTuple):
    """`before` ends it. `wait` is the position of a synchronisation that had emptied the queue."""

    time_us: float
    before: GpuOperation
    wait: int | None


class Idling:
    """`eager_us` is a call's time in a loop that no tracer slows, where that is known."""

    def __init__(self, step: StepTrace, eager_us: float | None) -> None:
        self._step, self._eager_us = step, eager_us
        self.busy_us = self._span_us = 0.0
        self._gaps: list[_Idle] = []
        waits = sorted(range(len(step.waits)), key=lambda at: step.waits[at].end_us)
        ends_us = [step.waits[at].end_us for at in waits]
        reached: dict[int, float] = {}
        for each in sorted(step.operations, key=lambda each: each.start_us):
            first = each.device not in reached
            since_us = reached.get(each.device, each.start_us if step.began_us is None else step.began_us)
            reached[each.device] = max(since_us, each.end_us)
            self._span_us += reached[each.device] - since_us
            self.busy_us += max(0.0, each.end_us - max(since_us, each.start_us))
            launched_us = each.start_us if each.launched_us is None else each.launched_us
            late = (
                launched_us > since_us - _LAUNCH_US
                if each.launched_us is not None
                else launched_us > since_us + _LAUNCH_US
            )
            if each.start_us > since_us and late:
                latest = bisect_right(ends_us, launched_us) - 1
                wait = waits[latest] if latest >= 0 and ends_us[latest] >= since_us else None
                self._gaps.append(
                    _Idle(each.start_us - since_us, each, self._last_wait if first and wait is None else wait)
                )

    def wastes(self) -> Iterator[Waste]:
        return filter(None, (self._host_bound(), self._synchronisations(), self._long_gaps()))

    @cached_property
    def _last_wait(self) -> int | None:
        """In a loop, a step that ends by waiting makes the next one start on an idle GPU."""
        step = self._step
        ends_so = step.waits and step.waits[-1].start_us >= max(each.launched_us or 0 for each in step.operations)
        return len(step.waits) - 1 if ends_so else None

    def _host_bound(self) -> Waste | None:
        traced_us = sum(gap.time_us for gap in self._gaps)
        whole_us = self._eager_us or self._span_us
        idle_us = min(traced_us, whole_us - self.busy_us)
        if not idle_us >= _HOST_BOUND * whole_us > 0:
            return None
        idle, share = format_time(idle_us), format_percent(100 * idle_us / whole_us)
        launches = format_count(len(self._step.operations), "launch", "launches")
        evidence = (
            f"In a plain loop a call takes {format_time(whole_us)}, and the GPU waits for the host for {idle} of that "
            f"({share}), over {launches}."
        )
        if not self._eager_us:
            evidence = (
                f"The GPU waits for the host for {idle}, {share} of the trace, over {launches}. Tracing adds to this."
            )
        advice = 'Launch less often: use a CUDA graph, torch.compile(mode="reduce-overhead") or a larger batch.'
        if sum(gap.time_us for gap in self._gaps if gap.before.held_by is not None) > traced_us / 2:
            advice = "Most of it is in the idle gaps named here, so shorten those first."
        found = culprits((*self._cause(gap), gap.time_us * idle_us / traced_us) for gap in self._gaps)
        return Waste("host-bound", idle_us, evidence, advice, found)

    def _synchronisations(self) -> Waste | None:
        """A trace's last one usually only ends the recording, and costs nothing."""
        step, after = self._step, {gap.wait: gap.time_us for gap in reversed(self._gaps) if gap.wait is not None}
        if not after:
            return None
        evidence = (
            f"The host waits for the GPU {format_count(len(after), 'time')}, and the GPU is then idle for "
            f"{format_time(sum(after.values()))} until the next launch."
        )
        advice = (
            "Keep values on the GPU. item(), cpu(), nonzero(), a boolean index, `if tensor` and a copy from "
            "pageable memory all wait."
        )
        sites = ((step.waits[at].name, step.sites[step.waits[at].site], time_us) for at, time_us in after.items())
        found = culprits((site.operator or name, site, time_us) for name, site, time_us in sites)
        return Waste("synchronisations", sum(after.values()), evidence, advice, found)

    def _long_gaps(self) -> Waste | None:
        gaps = [gap for gap in self._gaps if gap.time_us >= LONG_GAP_US]
        if not gaps or (time_us := sum(gap.time_us for gap in gaps)) < _WORTH_NAMING * self._span_us:
            return None
        evidence = (
            f"In the trace, {format_count(len(gaps), 'gap')} of over {LONG_GAP_US:g} µs took {format_time(time_us)}."
        )
        advice = "Take that work out of the step, or do it while the GPU still has kernels queued."
        return Waste("idle-gaps", time_us, evidence, advice, culprits((*self._cause(g), g.time_us) for g in gaps))

    def _cause(self, gap: _Idle) -> tuple[str, Site]:
        """Where no host work stands out, it is the operator for whose launch the GPU waited."""
        step, operation = self._step, gap.before
        if operation.held_by is not None:
            site = step.sites[operation.held_by]
            return site.operator or ("Python" if site.location else "the host"), site
        site = step.site_of(operation)
        return f"before {site.operator or short_name(step.kernels[operation.kernel].name)}", site
