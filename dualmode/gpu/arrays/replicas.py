"""Copies of arrays: those that a case rotates through, and those that keep a user's values."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import cupy

from dualmode.dtypes import dtype_of
from dualmode.gpu.arrays.libraries import LIBRARIES, Library
from dualmode.gpu.layout import Layout, MemoryGroup, Span, copy_offsets, overlapping_groups
from dualmode.gpu.protocol import ALIGNMENT, GUARD_BYTES, Array


@dataclass(frozen=True)
class _Pool:
    """`whole` copies of one group in one allocation, `pitch` bytes apart from `address` on, between two margins."""

    group: MemoryGroup
    memory: Array
    address: int
    pitch: int
    whole: int

    @property
    def skew(self) -> int:
        return self.group.start % ALIGNMENT

    @property
    def margins(self) -> tuple[Span, Span]:
        start = self.address + self.skew
        end = start + (self.whole - 1) * self.pitch + self.group.end - self.group.start
        return (start - GUARD_BYTES, start), (end, end + GUARD_BYTES)


class CudaReplicas:
    def __init__(
        self, arrays: Sequence[Array], owners: Sequence[Library], copies: int, windows: Mapping[int, int]
    ) -> None:
        self._originals = arrays  # `restore` reads their memory by address
        layouts = [owner.layout(array) for array, owner in zip(arrays, owners, strict=True)]
        self._pools = list(_allocate(layouts, owners, copies, windows))
        self.restore(range(len(arrays)))
        columns = [[array] * copies for array in arrays]
        for pool in self._pools:
            offsets = copy_offsets(pool.pitch, copies, pool.whole, ALIGNMENT)
            origins = [GUARD_BYTES + pool.skew + offset for offset in offsets]
            for i in pool.group.members:
                memory = pool.memory
                if owners[i] is LIBRARIES["cupy"] and not isinstance(memory, cupy.ndarray):
                    memory = cupy.asarray(memory)
                columns[i] = owners[i].views(memory, origins, (pool.group.start, pool.group.end), arrays[i])
        self.sets = [[column[copy] for column in columns] for copy in range(copies)]
        self.margins = [(pool.group.members, *pool.margins) for pool in self._pools]

    def restore(self, indices: Sequence[int]) -> None:
        """Fills the first copy and doubles it, so that 1,024 copies take 11 transfers. It spares the margins."""
        wanted = set(indices)
        for pool in self._pools:
            if wanted.isdisjoint(pool.group.members):
                continue
            first, size = pool.address + pool.skew, pool.group.end - pool.group.start
            _transfer(first, pool.group.start, size)
            done = 1
            while done < pool.whole:
                more = min(done, pool.whole - done)
                _transfer(first + done * pool.pitch, first, (more - 1) * pool.pitch + size)
                done += more


def _allocate(
    layouts: Sequence[Layout], owners: Sequence[Library], copies: int, windows: Mapping[int, int]
) -> Iterator[_Pool]:
    """An empty array needs no pool: it stands for itself."""
    for group in overlapping_groups(layouts):
        if group.end > group.start:
            with_torch = any(owners[i] is LIBRARIES["torch"] for i in group.members)
            owner = LIBRARIES["torch" if with_torch else "cupy"]
            pitch = _rounded_up(group.start % ALIGNMENT + group.end - group.start)
            whole = min(windows.get(i, copies) for i in group.members)
            memory = owner.empty((whole * pitch + 2 * GUARD_BYTES,), dtype_of("uint8"))
            yield _Pool(group, memory, owner.layout(memory).address + GUARD_BYTES, pitch, whole)


@dataclass(frozen=True)
class CudaSavedBytes:
    span: Span
    copy: Any

    def update(self) -> None:
        _transfer(self.copy.ptr, self.span[0], self.span[1] - self.span[0])

    def restore(self) -> None:
        _transfer(self.span[0], self.copy.ptr, self.span[1] - self.span[0])


def save(spans: Sequence[Span]) -> list[CudaSavedBytes]:
    *offsets, total = accumulate((_rounded_up(end - start) for start, end in spans), initial=0)
    memory = cupy.cuda.alloc(total)
    saved = [CudaSavedBytes(span, memory + offset) for span, offset in zip(spans, offsets, strict=True)]
    for each in saved:
        each.update()
    return saved


def _rounded_up(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT


def _transfer(target: int, source: int, size: int) -> None:
    runtime = cupy.cuda.runtime
    runtime.memcpyAsync(target, source, size, runtime.memcpyDefault, cupy.cuda.get_current_stream().ptr)
