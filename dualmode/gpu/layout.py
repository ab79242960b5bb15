"""Where arrays lie in memory, and which of them share it."""

import math
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from dualmode.dtypes import DType

Span = tuple[int, int]
"""The first address, and the one after the last."""

_PAGE = 2 << 20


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

    @cached_property
    def span(self) -> Span:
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

    @property
    def floating(self) -> bool:
        return self.dtype is not None and self.dtype.floating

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


def distinct_bytes(layouts: Sequence[Layout]) -> int:
    """Views of one buffer count as no more than the stretch that they cover together."""
    groups = overlapping_groups(layouts)
    return sum(min(group.end - group.start, sum(layouts[i].nbytes for i in group.members)) for group in groups)


def holds_any(span: Span, addresses: Sequence[int]) -> bool:
    """`addresses` are sorted."""
    return bisect_left(addresses, span[0]) < bisect_left(addresses, span[1])


def copy_offsets(pitch: int, copies: int, whole: int, alignment: int) -> list[int]:
    """Where `copies` lie in a pool of `whole` true ones, each `pitch` bytes long. Windows prefer whole pages."""
    if whole >= copies:
        return [copy * pitch for copy in range(copies)]
    last = (whole - 1) * pitch
    unit = _PAGE if last >= _PAGE * copies else alignment
    return [copy * last // (copies - 1) // unit * unit for copy in range(copies - 1)] + [last]


def device_index(values: Iterable[object]) -> int | None:
    """The device of the first CuPy or PyTorch array among `values` that is on one."""
    for value in values:
        device = getattr(value, "device", None)
        index = getattr(device, "index" if getattr(device, "type", None) == "cuda" else "id", None)
        if isinstance(index, int):
            return index
    return None
