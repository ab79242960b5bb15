"""How many copies of a case's arrays it takes for each launch to find its own outside the L2 cache.

Copies that add up to twice the L2 push each other out. Where that would take more launches than a block has, the
cache is emptied before each block instead, and the block visits no copy twice.
"""

import math
from dataclasses import dataclass

from dualmode.runs.records import CacheState
from dualmode.workloads.buffers.footprint import Footprint

SHORTEST_BLOCK_US = 500
"""An event pair costs about 4 µs, which is under 1% of this."""

_MEMORY_SHARE = 0.5  # of what is free; the rest is for the callable's temporaries and for the check
_EVICTING_FOOTPRINT = 8  # in L2 sizes: outputs this large push small inputs out by themselves
_WINDOWED_BYTES = 64  # in L2 sizes: windows into this much memory share under 2% of their cached lines by chance
_FAR_LARGER = 4  # in L2 sizes: a model this large pushes itself out


@dataclass(frozen=True)
class RotationPlan:
    """`wanted` is above `copies` where memory ran short.

    A plan that `evicts` empties the cache before each block. Unless it also `revisits`, a block may use each copy once.
    `whole` is the number of true copies of the sampled tables, where there is no room for all.
    """

    copies: int
    wanted: int
    cache: CacheState
    evicts: bool = False
    revisits: bool = True
    whole: int | None = None


WARM = RotationPlan(1, 1, "warm")
SELF_EVICTING = RotationPlan(1, 1, "cold")
EVICTED = RotationPlan(1, 1, "cold", evicts=True, revisits=False)


@dataclass(frozen=True)
class Demand:
    """One variant. `launches` would make a block; `held_bytes` is the part of its footprint that it is not passed."""

    footprint: Footprint
    launch_us: float
    launches: int
    held_bytes: int = 0

    def evicting_copies(self, l2_bytes: int) -> float:
        """NVIDIA's rule: inputs that add up to twice the L2."""
        read, touched = self.footprint.read_bytes, self.footprint.touched_bytes
        if not touched:
            return math.inf
        return min(math.ceil(2 * l2_bytes / (read or touched)), math.ceil(_EVICTING_FOOTPRINT * l2_bytes / touched))

    def copies(self, l2_bytes: int, by_eviction: bool) -> int:
        evicting = self.evicting_copies(l2_bytes)
        if by_eviction or evicting > max(2, self.launches):
            return max(math.ceil(self.launches / 2), min(self.launches, math.ceil(SHORTEST_BLOCK_US / self.launch_us)))
        large = min(self.held_bytes, self.footprint.read_bytes) >= _FAR_LARGER * l2_bytes
        return 1 if large else max(2, int(evicting))


@dataclass(frozen=True)
class Room:
    """One copy takes `copy_bytes`, and `table_bytes` more for the sampled tables of which windows would do."""

    free_bytes: int
    copy_bytes: int
    table_bytes: int = 0


def plan_rotation(
    demands: list[Demand], l2_bytes: int, room: Room, at_least: int = 1, by_eviction: bool = False, exactly: int = 0
) -> RotationPlan:
    """With `by_eviction`, the footprints are not relied on. The memory limit outranks `at_least`."""
    wanted = exactly or max(at_least, *(demand.copies(l2_bytes, by_eviction) for demand in demands))
    budget = _MEMORY_SHARE * room.free_bytes
    copies, whole = min(wanted, max(1, int(budget / max(1, room.copy_bytes + room.table_bytes)))), None
    if copies < wanted and room.table_bytes and (fit := (budget - wanted * room.copy_bytes) // room.table_bytes) >= 2:
        copies, whole = wanted, min(int(fit), max(2, math.ceil(_WINDOWED_BYTES * l2_bytes / room.table_bytes)))

    revisits = not by_eviction and all(copies >= demand.evicting_copies(l2_bytes) for demand in demands)
    touched = copies * min(demand.footprint.touched_bytes for demand in demands)
    revisits = revisits or (not by_eviction and copies < wanted and touched >= 2 * l2_bytes)
    if revisits:
        too_long = copies > max(2, at_least, min(demand.launches for demand in demands))
        return RotationPlan(copies, copies, "cold", evicts=too_long, whole=whole)
    if copies == wanted or all(copies * demand.launch_us >= SHORTEST_BLOCK_US for demand in demands):
        return RotationPlan(copies, copies, "cold", evicts=True, revisits=False, whole=whole)
    return RotationPlan(copies, wanted, "partial" if touched > l2_bytes / 2 else "warm")
