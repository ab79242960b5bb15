"""Where arrays lie in memory, and which of them share it."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from dualmode.dtypes import DType


@dataclass(frozen=True)
class Layout:
    """Where an array's elements lie. Strides are in bytes; `dtype` is None for a type that dualmode cannot read."""

    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    itemsize: int
    dtype: DType | None

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def span(self) -> tuple[int, int]:
        """The first address that the array touches, and the one after its last."""
        if not self.size:
            return self.address, self.address
        reaches = [(length - 1) * stride for length, stride in zip(self.shape, self.strides, strict=True)]
        low, high = sum(r for r in reaches if r < 0), sum(r for r in reaches if r > 0)
        return self.address + low, self.address + high + self.itemsize

    @property
    def nbytes(self) -> int:
        """Distinct bytes: a broadcast element counts once."""
        start, end = self.span
        return min(self.size * self.itemsize, end - start)

    def overlaps(self, other: "Layout") -> bool:
        return self.span[0] < other.span[1] and other.span[0] < self.span[1]


@dataclass(frozen=True)
class MemoryGroup:
    """Arrays that share memory are copied as one piece, so that their copies share it too."""

    start: int
    end: int
    members: tuple[int, ...]


def overlapping_groups(layouts: Sequence[Layout]) -> list[MemoryGroup]:
    groups: list[MemoryGroup] = []
    for index in sorted(range(len(layouts)), key=lambda i: layouts[i].span):
        start, end = layouts[index].span
        if groups and start < groups[-1].end:
            last = groups.pop()
            groups.append(MemoryGroup(last.start, max(last.end, end), (*last.members, index)))
        else:
            groups.append(MemoryGroup(start, end, (index,)))
    return groups


def device_index(values: Iterable[object]) -> int | None:
    """The device of the first CuPy or PyTorch array among `values` that is on one."""
    for value in values:
        device = getattr(value, "device", None)
        index = getattr(device, "index" if getattr(device, "type", None) == "cuda" else "id", None)
        if isinstance(index, int):
            return index
    return None
