"""One call of a step under the observer, with each of its launches tied to the place that made it."""

import time
from array import array
from collections import Counter

from msgspec.structs import replace

from dualmode.attribution.building import UNKNOWN, Origin, StepBuilder
from dualmode.attribution.observer import Observer
from dualmode.attribution.spots import Operator, Spot, Visit
from dualmode.gpu.protocol import Activity, Enqueue, Gpu, Mark
from dualmode.runs.steps import GRAPH, KernelConfig, Site, StepTrace

_HELD_SHARE = 0.5


class ObservedCall:
    """Each stretch of time that the host spends in one place gets a mark, which CUPTI gives to the launches in it."""

    def __init__(self, gpu: Gpu, call: Enqueue, operators: bool = True, lines: bool = True) -> None:
        self._places: list[Spot | Operator | None] = [None]
        self._numbers, self._began_s = array("l", [0]), array("d", [time.perf_counter()])
        self._sites: dict[Spot | Operator, Site] = {}

        def observed(mark: Mark) -> None:
            def note(visit: Visit | None) -> None:
                mark(len(self._places))
                self._places.append(visit.to if visit else None)
                self._numbers.append(visit.number if visit else 0)
                self._began_s.append(time.perf_counter())

            with Observer(note, lines).watching(operators):
                call()

        (self.calls,) = gpu.follow([observed])

    def origin(self, position: int) -> Origin:
        """Of one of its `calls`."""
        call = self.calls[position]
        if (place := self._places[call.mark]) is None:
            return UNKNOWN
        site, number = self._site(place), self._numbers[call.mark]
        if isinstance(place, Operator):
            return Origin(place, site, place.use, number, place.sources)
        replayed = any(activity.in_graph for activity in call.activities)
        return Origin((place, number, replayed), replace(site, op=GRAPH) if replayed else site, None, number)

    def busiest(self, position: int, gap_us: float) -> Site | None:
        """What kept the host before that call: an operator or a line, or else a user's line with all under it."""
        first, last = (self.calls[at].mark for at in (position - 1, position))
        stretches = range(first + 1, last + 1) if position else [*range(first + 1, len(self._places)), *range(last + 1)]
        times_us: Counter[Spot | Operator] = Counter()
        for at in stretches:
            if (place := self._places[at]) is not None and at + 1 < len(self._began_s):
                times_us[place] += round(1e6 * (self._began_s[at + 1] - self._began_s[at]))
        by_site: Counter[Site] = Counter()
        by_own_line: Counter[Site] = Counter()
        for place, time_us in times_us.items():
            by_site[site := self._site(place)] += time_us
            by_own_line[_own_line(site)] += time_us
        # Every line of a model is under the one that calls the model, which explains nothing.
        del by_own_line[Site()], by_own_line[_own_line(self.origin(position).site)]
        least_us = _HELD_SHARE * max(gap_us, times_us.total())
        found = (site for counts in (by_site, by_own_line) for site, us in counts.most_common(1) if us >= least_us)
        return next(found, None)

    def step(self) -> StepTrace:
        """With its own kernels and times."""
        builder = StepBuilder()
        for position, call in enumerate(self.calls):
            for each in call.activities:
                times_us = each.start, each.end, each.end - each.start, call.start
                builder.add(self.origin(position), config_of(each), times_us)
        return builder.finish()

    def _site(self, place: Spot | Operator) -> Site:
        if place not in self._sites:
            self._sites[place] = Visit(place).spot.site(Visit(place).use)
        return self._sites[place]


def config_of(activity: Activity) -> KernelConfig:
    return KernelConfig(*activity.operation, on_memory=activity.operation.grid is None)


def _own_line(site: Site) -> Site:
    return Site(location=site.user_location, user_location=site.user_location)
