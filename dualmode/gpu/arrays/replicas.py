"""The copies that a case rotates through."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cupy

from dualmode.dtypes import dtype_of
from dualmode.gpu.arrays.libraries import LIBRARIES, Library
from dualmode.gpu.layout import Layout, MemoryGroup, overlapping_groups
from dualmode.gpu.protocol import ALIGNMENT, Array


@dataclass(frozen=True)
class _Pool:
    """All copies of one group in one allocation, `pitch` bytes apart."""

    group: MemoryGroup
    memory: Array
    address: int
    pitch: int

    def offset(self, copy: int, original_address: int) -> int:
        return copy * self.pitch + self.group.start % ALIGNMENT + original_address - self.group.start


class CudaReplicas:
    def __init__(self, arrays: Sequence[Array], owners: Sequence[Library], copies: int) -> None:
        self._originals = arrays  # `restore` reads their memory by address
        layouts = [owner.layout(array) for array, owner in zip(arrays, owners, strict=True)]
        self._pools = list(_allocate(layouts, owners, copies))
        self.sets: list[list[Array]] = [list(arrays) for _ in range(copies)]
        self.restore(range(len(arrays)))
        for pool in self._pools:
            for i in pool.group.members:
                memory = pool.memory
                if owners[i] is LIBRARIES["cupy"] and not isinstance(memory, cupy.ndarray):
                    memory = cupy.asarray(memory)
                for copy, arrays_of_copy in enumerate(self.sets):
                    offset = pool.offset(copy, layouts[i].address)
                    arrays_of_copy[i] = owners[i].view(memory, offset, arrays[i], layouts[i])

    def restore(self, indices: Sequence[int]) -> None:
        """Fills the first copy and doubles it, so that 4,096 copies take 13 transfers."""
        stream, kind = cupy.cuda.get_current_stream().ptr, cupy.cuda.runtime.memcpyDefault
        for pool in self._pools:
            if set(indices).isdisjoint(pool.group.members):
                continue
            first = pool.address + pool.offset(0, pool.group.start)
            cupy.cuda.runtime.memcpyAsync(first, pool.group.start, pool.group.end - pool.group.start, kind, stream)
            done = 1
            while done < len(self.sets):
                more = min(done, len(self.sets) - done)
                cupy.cuda.runtime.memcpyAsync(
                    pool.address + done * pool.pitch, pool.address, more * pool.pitch, kind, stream
                )
                done += more


def _allocate(layouts: Sequence[Layout], owners: Sequence[Library], copies: int) -> Iterator[_Pool]:
    """An empty array needs no pool: it stands for itself."""
    for group in overlapping_groups(layouts):
        if group.end > group.start:
            with_torch = any(owners[i] is LIBRARIES["torch"] for i in group.members)
            owner = LIBRARIES["torch" if with_torch else "cupy"]
            pitch = -(-(group.start % ALIGNMENT + group.end - group.start) // ALIGNMENT) * ALIGNMENT
            memory = owner.empty((copies * pitch,), dtype_of("uint8"))
            yield _Pool(group, memory, owner.layout(memory).address, pitch)
