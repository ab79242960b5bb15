"""Time that no single kernel's counters would show to be wasted."""

from collections.abc import Iterable
from dataclasses import dataclass

from dualmode.runs.steps import Site
from dualmode.text.module_names import folded


@dataclass(frozen=True)
class Culprit:
    """One place's part of a waste. `what` names its operators or kernels, and `count` says how often it occurs."""

    what: str
    location: str | None
    code: str | None
    count: int
    time_us: float


@dataclass(frozen=True)
class Waste:
    """`time_us` is the most that removing it would save. Wastes may overlap, so they do not add up."""

    code: str
    time_us: float
    evidence: str
    advice: str
    culprits: tuple[Culprit, ...]


def culprits(found: Iterable[tuple[str, Site, float]]) -> tuple[Culprit, ...]:
    """Each is what happened, where, and for how long. Equal ones are added up, and the longest comes first."""
    times_us: dict[tuple[str, str | None, str | None], list[float]] = {}
    for what, site, time_us in found:
        where = site.location or (folded(site.ranges)[-1] if site.ranges else None)
        times_us.setdefault((what, where, site.code), []).append(time_us)
    summed = (Culprit(*key, len(times), sum(times)) for key, times in times_us.items())
    return tuple(sorted(summed, key=lambda culprit: -culprit.time_us))
