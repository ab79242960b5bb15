"""Arrays that share memory are copied as one piece, so that their copies share it too."""

from collections.abc import Sequence
from dataclasses import dataclass

from dualmode.gpu.protocol import Layout


@dataclass(frozen=True)
class MemoryGroup:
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
