"""Waste on the host: the time for which the GPU has nothing to run, and what the host was doing meanwhile."""

from collections.abc import Iterator, Sequence
from operator import attrgetter

import numpy as np
from numpy.typing import NDArray

from dualmode.attribution.busy import FIRST, last_to_end
from dualmode.results.steps.waste import Culprit, Place, Waste, culprits
from dualmode.runs.steps import LONG_GAP_US, StepTrace
from dualmode.statistics import Floats
from dualmode.text.kernel_names import short_name
from dualmode.text.phrases import format_count
from dualmode.text.units import format_percent, format_time

_LAUNCH_US = 10.0  # a kernel that was launched earlier than this was in the queue when the GPU fell idle
_HOST_BOUND = 0.15
_WORTH_NAMING = 0.01
_NO_WAIT = -1


class Idling:
    """`places` are those of the step's sites. `eager_us` is a call's time in a loop that no tracer slows, if known.

    A gap has its length, the position of the operation that ends it, and that of a wait that had emptied the queue.
    `without_loading` leaves out each long gap before a kernel's first launch, which is the time to load or compile it.
    """

    def __init__(
        self, step: StepTrace, places: Sequence[Place], eager_us: float | None, without_loading: bool = False
    ) -> None:
        self._step, self._places, self._eager_us = step, places, eager_us
        fields = ("start_us", "end_us", "launched_us", "device")
        columns = np.array([list(map(attrgetter(name), step.operations)) for name in fields], float)
        order = np.argsort(columns[0], kind="stable")
        start_us, end_us, launched_us, devices = columns[:, order]
        since_us, first = _busy_until_us(start_us, end_us, devices, step.began_us)
        self._span_us = _sum(np.maximum(since_us, end_us) - since_us)
        self.busy_us = _sum(np.maximum(0.0, end_us - np.maximum(since_us, start_us)))
        untimed = np.isnan(launched_us)
        launched_us = np.where(untimed, start_us, launched_us)
        idle = (start_us > since_us) & (launched_us > since_us + np.where(untimed, _LAUNCH_US, -_LAUNCH_US))
        if without_loading:
            codes = {kernel.name: at for at, kernel in enumerate(step.kernels)}
            launched = [codes[step.kernels[step.operations[at].kernel].name] for at in order.tolist()]
            firsts = np.unique(launched, return_index=True)[1]
            loading = firsts[(start_us - since_us)[firsts] >= LONG_GAP_US]
            self._span_us -= _sum((start_us - since_us)[loading])
            idle[loading] = False
        self._gaps_us, self._ended_by = (start_us - since_us)[idle], order[idle]
        self._waits = self._last_wait_between(since_us[idle], launched_us[idle])
        if (unexplained := first[idle] & (self._waits == _NO_WAIT)).any():
            self._waits[unexplained] = self._closing_wait()

    def wastes(self) -> Iterator[Waste]:
        return filter(None, (self._host_bound(), self._synchronisations(), self._long_gaps()))

    def _last_wait_between(self, since_us: Floats, until_us: Floats) -> NDArray[np.intp]:
        """For each span, the last wait that ended in it."""
        ends_us = np.array([-np.inf, *(wait.end_us for wait in self._step.waits)])
        order = np.argsort(ends_us, kind="stable")
        latest = order[np.searchsorted(ends_us[order], until_us, side="right") - 1]
        return np.where(ends_us[latest] >= since_us, latest - 1, _NO_WAIT)

    def _closing_wait(self) -> int:
        """In a loop, a step that ends by waiting makes the next one start on an idle GPU."""
        step = self._step
        ends_so = step.waits and step.waits[-1].start_us >= max(each.launched_us or 0 for each in step.operations)
        return len(step.waits) - 1 if ends_so else _NO_WAIT

    def _host_bound(self) -> Waste | None:
        traced_us = _sum(self._gaps_us)
        whole_us = self._eager_us or self._span_us
        idle_us = min(traced_us, whole_us - self.busy_us)
        if not idle_us >= _HOST_BOUND * whole_us > 0:
            return None
        idle, share = format_time(idle_us), format_percent(100 * idle_us / whole_us)
        launches = format_count(len(self._step.operations), "launch", "launches")
        if self._eager_us:
            evidence = (
                f"In a plain Python loop, a call with {launches} takes {format_time(whole_us)}. "
                f"The GPU waits for the host for {idle} of that ({share})."
            )
        else:
            evidence = f"The GPU waits for the host for {idle}, which is {share} of this trace of {launches}. "
            if (other_us := whole_us - self.busy_us - idle_us) >= _WORTH_NAMING * whole_us:
                evidence += f"It is idle for another {format_time(other_us)} with a launch already queued. "
            evidence += "Tracing makes the waits longer."
        advice = 'Launch less often: use a CUDA graph, torch.compile(mode="reduce-overhead") or a larger batch.'
        held = np.array([each.held_by is not None for each in self._step.operations])
        if _sum(self._gaps_us[held[self._ended_by]]) > traced_us / 2:
            advice = "Most of the waiting is in the long gaps listed here, so shorten those first."
        found = self._culprits(self._ended_by, self._gaps_us * idle_us / traced_us)
        return Waste("host-bound", idle_us, evidence, advice, found)

    def _synchronisations(self) -> Waste | None:
        """A trace's last one usually only ends the recording, and costs nothing."""
        step, waited = self._step, np.flatnonzero(self._waits != _NO_WAIT)[::-1]
        after = dict(zip(self._waits[waited].tolist(), self._gaps_us[waited].tolist(), strict=True))
        if not after:
            return None
        evidence = (
            f"The host waits for the GPU {format_count(len(after), 'time')}. In the trace, the GPU is then idle for "
            f"{format_time(sum(after.values()))} in total, until the next launch arrives."
        )
        advice = (
            "Keep values on the GPU. These all make the host wait: item(), cpu(), nonzero(), a boolean index, "
            "`if tensor`, and a copy from pageable memory."
        )
        waits = ((step.waits[at], time_us) for at, time_us in after.items())
        found = culprits((step.sites[w.site].operator or w.name, self._places[w.site], time_us) for w, time_us in waits)
        return Waste("synchronisations", sum(after.values()), evidence, advice, found)

    def _long_gaps(self) -> Waste | None:
        long = self._gaps_us >= LONG_GAP_US
        gaps = self._gaps_us[long]
        if not len(gaps) or (time_us := _sum(gaps)) < _WORTH_NAMING * self._span_us:
            return None
        evidence = (
            f"In the trace, {format_count(len(gaps), 'gap')} of over {LONG_GAP_US:g} µs took {format_time(time_us)}."
        )
        advice = "Move that host work out of the step, or do it while the GPU still has kernels queued."
        return Waste("idle-gaps", time_us, evidence, advice, self._culprits(self._ended_by[long], gaps))

    def _culprits(self, ended_by: NDArray[np.intp], gaps_us: Floats) -> tuple[Culprit, ...]:
        """Where no host work stands out, it is the operator for whose launch the GPU waited."""
        step, places = self._step, self._places
        before_operator = [site.operator and f"before {site.operator}" for site in step.sites]
        before_kernel = [f"before {short_name(kernel.name)}" for kernel in step.kernels]

        def causes() -> Iterator[tuple[str, Place, float]]:
            for at, time_us in zip(ended_by.tolist(), gaps_us.tolist(), strict=True):
                if (each := step.operations[at]).held_by is None:
                    site = step.calls[each.call].site
                    yield before_operator[site] or before_kernel[each.kernel], places[site], time_us
                else:
                    holder = step.sites[each.held_by]
                    yield (
                        holder.operator or ("Python" if holder.location else "the host"),
                        places[each.held_by],
                        time_us,
                    )

        return culprits(causes())


def _busy_until_us(
    start_us: Floats, end_us: Floats, devices: Floats, began_us: float | None
) -> tuple[Floats, NDArray[np.bool_]]:
    """For operations in the order of their starts: when the earlier ones on their GPU ended, and which are first."""
    last = last_to_end(end_us, devices)
    first = last == FIRST
    if began_us is None:
        return np.where(first, start_us, end_us[last]), first
    return np.where(first, began_us, np.maximum(began_us, end_us[last])), first


def _sum(times_us: Floats) -> float:
    """Python's, as for the step's other totals, so that equal times stay equal."""
    return float(sum(times_us.tolist()))
