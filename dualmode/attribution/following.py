"""A live step's trace. Plain calls give the kernels and their times, and an observed call says where each is from."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import pairwise
from statistics import median

from dualmode.attribution.aligning import aligned
from dualmode.attribution.building import UNKNOWN, StepBuilder
from dualmode.attribution.observed_call import ObservedCall, config_of
from dualmode.gpu.protocol import Activity, ApiCall, Enqueue, Gpu, Mark
from dualmode.runs.steps import LONG_GAP_US, StepTrace

_ENOUGH_FOUND = 0.99


class PlainCalls:
    """Calls in a loop, of which the one of median length stands for all. `times_us` are its activities' medians.

    A first call, which does not count, fills the GPU's queue as the earlier steps of a real loop do.
    """

    def __init__(self, gpu: Gpu, call: Enqueue, count: int) -> None:
        def plain(mark: Mark) -> None:
            call()

        runs = gpu.follow([plain] * (count + 1))
        ran = list(map(_activities, runs))
        ends = [max((each.end for each in run), default=0.0) for run in ran]
        periods = sorted((after - before, number) for number, (before, after) in enumerate(pairwise(ends), 1))
        typical = periods[(count - 1) // 2][1]
        self.calls, self.began_us = runs[typical], ends[typical - 1]
        names = [each.operation.name for each in ran[typical]]
        alike = [run for run in ran[1:] if [each.operation.name for each in run] == names]
        medians = (median(each.end - each.start for each in same) for same in zip(*alike, strict=True))
        self.times_us = [[next(medians) for _ in call.activities] for call in self.calls]
        # Work that only some calls do, such as an optimizer's on every fourth, by its mean time in a call.
        self.left_out_us: defaultdict[str, float] = defaultdict(float)
        known = set(names)
        for each in (each for run in ran for each in run if each.operation.name not in known):
            self.left_out_us[each.operation.name] += (each.end - each.start) / len(ran)


def attributed_step(plain: PlainCalls, observe: Callable[[bool], ObservedCall | None]) -> StepTrace:
    """`observe` is told whether to see operators. A step may launch other kernels then, or fail and give None."""
    sightings: dict[int, tuple[ObservedCall, int]] = {}
    totals_us = list(map(sum, plain.times_us))
    for operators in (True, False):
        if observed := observe(operators):
            pairs = aligned(plain.calls, observed.calls).items()
            sightings = {ours: (observed, theirs) for ours, theirs in pairs} | sightings
        if sum(totals_us[at] for at in sightings) >= _ENOUGH_FOUND * sum(totals_us):
            break

    def since_start(time_us: float) -> float:
        return round(time_us - plain.began_us, 3)

    builder, idle_since_us = StepBuilder(), plain.began_us
    for at, call in enumerate(plain.calls):
        seen, position = sightings.get(at, (None, 0))
        origin = seen.origin(position) if seen else UNKNOWN
        if not call.activities:
            builder.add_wait(call.name, origin.site, since_start(call.start), since_start(call.end))
        for each, time_us in zip(call.activities, plain.times_us[at], strict=True):
            gap_us, idle_since_us = call.start - idle_since_us, max(idle_since_us, each.end)
            holder = seen.busiest(position, gap_us) if seen and gap_us >= LONG_GAP_US else None
            times_us = since_start(each.start), since_start(each.end), round(time_us, 4), since_start(call.start)
            builder.add(origin, config_of(each), times_us, each.stream, held_by=holder)
    return builder.finish(began_us=0.0)


def _activities(calls: Sequence[ApiCall]) -> list[Activity]:
    return [activity for call in calls for activity in call.activities]
