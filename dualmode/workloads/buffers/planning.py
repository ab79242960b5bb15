"""From what the variants' first launches showed to the copies that they rotate through. Both modes use it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from dualmode.gpu.layout import Layout, distinct_bytes, overlapping_groups
from dualmode.gpu.protocol import Gpu
from dualmode.workloads.buffers.backup import ids_in
from dualmode.workloads.buffers.footprint import footprint_of, used_arrays
from dualmode.workloads.buffers.holdings import Holdings
from dualmode.workloads.buffers.operands import Operands
from dualmode.workloads.buffers.reach import ForeignArray
from dualmode.workloads.buffers.rotating_call import Rotation
from dualmode.workloads.buffers.rotation import EVICTED, SELF_EVICTING, WARM, Demand, Room, RotationPlan, plan_rotation


@dataclass(frozen=True)
class Usage:
    """One variant. `launches` would make a block, and `returned_bytes` is what it allocates for its result.

    Where a graph could tell, `addresses` are what its kernels are given, and `unused` the operands that they are not.
    """

    launch_us: float
    launches: int
    returned_bytes: int
    addresses: Sequence[int] | None = None
    unused: frozenset[int] = frozenset()


class Planner:
    """`intact` are the operands whose values must be right in every copy."""

    def __init__(
        self, gpu: Gpu, operands: Operands, holdings: Holdings, usages: Mapping[str, Usage], intact: Sequence[int] = ()
    ) -> None:
        self._gpu, self._operands, self._holdings, self._usages = gpu, operands, holdings, usages
        self._used = {name: used_arrays(holdings.of[name], usage.addresses) for name, usage in usages.items()}
        self._held = list({id(a.value): a for arrays in self._used.values() for a in arrays if a.movable}.values())
        self._written = ids_in(holdings.written - holdings.changing)
        self._demands = [self._demand(name) for name in usages]
        self._layouts = [*operands.layouts, *(array.layout for array in self._held)]
        self._tables = self._find_tables({*intact, *operands.results})

    def plan(self, at_least: int = 1, by_eviction: bool = False, exactly: int = 0) -> RotationPlan:
        def fitted() -> RotationPlan:
            room = Room(self._gpu.free_bytes(), copy_bytes, table_bytes)
            return plan_rotation(self._demands, self._gpu.device.l2_bytes, room, at_least, by_eviction, exactly)

        if not any(layout.size for layout in self._layouts):
            slow = all(usage.launches == 1 for usage in self._usages.values())
            fixed_bytes = min(sum(array.nbytes for array in self.fixed(name)) for name in self._usages)
            return EVICTED if slow else SELF_EVICTING if fixed_bytes >= 2 * self._gpu.device.l2_bytes else WARM
        table_bytes = _stretch([self._layouts[i] for i in self._tables])
        copy_bytes = _stretch(self._layouts) - table_bytes + sum(u.returned_bytes for u in self._usages.values())
        plan = fitted()
        if plan.copies < plan.wanted or plan.whole:
            self._gpu.release()
            plan = fitted()
        return plan

    def rotation(self, plan: RotationPlan) -> Rotation:
        """With one copy, the held arrays stand for themselves, unless they share memory with an operand."""
        layouts = self._operands.layouts
        held = self._held if plan.copies > 1 else [a for a in self._held if any(map(a.layout.overlaps, layouts))]
        windows = dict.fromkeys(self._tables, plan.whole) if plan.whole else None
        return Rotation(self._gpu.arrays, self._operands, plan.copies, held, windows)

    @property
    def held_count(self) -> int:
        return len(self._held)

    def rotated_bytes(self, name: str) -> int:
        return distinct_bytes([*self._operands.layouts, *(a.layout for a in self._used[name] if a.movable)])

    def fixed(self, name: str) -> list[ForeignArray]:
        """The variant's arrays that cannot rotate."""
        pinned = (ForeignArray("pinned", array.layout.nbytes) for array in self._used[name] if not array.movable)
        return [*self._holdings.of[name].foreign, *pinned]

    def _demand(self, name: str) -> Demand:
        usage, operands = self._usages[name], self._operands
        given = [i for i in range(len(operands.layouts)) if i not in usage.unused]
        held = self._used[name]
        kept = [array.layout for array in held if array.movable and id(array.value) not in self._written]
        read = [*(operands.layouts[i] for i in given if i in operands.inputs), *kept]
        written = [operands.layouts[i] for i in given if i in operands.outputs]
        written += [array.layout for array in held if array.movable and id(array.value) in self._written]
        device, declared = self._gpu.device, operands.declared_bytes
        footprint = footprint_of(read, written, usage.returned_bytes, usage.launch_us, device, declared)
        return Demand(footprint, usage.launch_us, usage.launches, distinct_bytes(kept))

    def _find_tables(self, intact: set[int]) -> list[int]:
        """Sampled arrays of floating-point numbers that no launch changes. Integers may be addresses or offsets."""
        changed = ids_in(self._holdings.written)
        intact |= {len(self._operands.layouts) + i for i, array in enumerate(self._held) if id(array.value) in changed}
        intact |= {i for i, layout in enumerate(self._layouts) if not layout.floating}
        starts = {start for demand in self._demands for start, _ in demand.footprint.sampled}
        tables = (group.members for group in overlapping_groups(self._layouts) if group.start in starts)
        return [i for members in tables if intact.isdisjoint(members) for i in members]


def _stretch(layouts: Sequence[Layout]) -> int:
    """The memory that one copy takes, with the holes in strided views."""
    return sum(group.end - group.start for group in overlapping_groups(layouts))
