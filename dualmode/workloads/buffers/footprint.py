"""The memory that one launch really touches, which is often less than the arrays that its callable can reach."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from dualmode.gpu.layout import Layout, Span, distinct_bytes, holds_any, overlapping_groups
from dualmode.hardware.peaks import peak_bandwidth
from dualmode.runs.records import Device
from dualmode.workloads.buffers.holdings import Held
from dualmode.workloads.buffers.reach import HeldArray

# How far a warm launch can outrun DRAM: with all its data in the L2, and with a part of it there.
_CACHED_SPEED, _STREAMED_SPEED = 4.0, 1.25


@dataclass(frozen=True)
class Footprint:
    """The least that a launch reads and writes. `sampled` is memory of which it can touch only a part."""

    read_bytes: int
    written_bytes: int
    sampled: tuple[Span, ...] = ()

    @property
    def touched_bytes(self) -> int:
        return self.read_bytes + self.written_bytes


def used_arrays(held: Held, addresses: Sequence[int] | None) -> list[HeldArray]:
    """Those whose memory a kernel is given, and their aliases. Where the addresses are not known, all of them."""
    arrays = [array for array in held.arrays if array.layout.size]
    groups = overlapping_groups([array.layout for array in arrays])
    used = (group for group in groups if addresses is None or holds_any((group.start, group.end), addresses))
    return [arrays[i] for group in used for i in group.members]


def footprint_of(
    read: Sequence[Layout],
    written: Sequence[Layout],
    returned_bytes: int,
    launch_us: float,
    device: Device,
    declared_bytes: float | None = None,
) -> Footprint:
    """A launch moves no more than its time and the bandwidth allow. If its arrays are larger, it gathers from the
    largest of them or scatters into it, and how much it touches there is not known.
    """
    layouts = [*read, *written]
    bandwidth = peak_bandwidth(device) or math.inf
    groups = sorted(overlapping_groups(layouts), key=lambda group: group.end - group.start)
    sizes = [distinct_bytes([layouts[i] for i in group.members]) for group in groups]
    total, sampled = sum(sizes) + returned_bytes, []
    while groups and total > launch_us * 1e-6 * bandwidth * (
        _CACHED_SPEED if total < device.l2_bytes else _STREAMED_SPEED
    ):
        sampled.append(groups.pop())
        total -= sizes.pop()
    spans = tuple((group.start, group.end) for group in sampled)
    if declared_bytes:
        most = math.ceil(declared_bytes)
        return Footprint(min(distinct_bytes(read), most), min(distinct_bytes(written) + returned_bytes, most), spans)
    read_bytes = distinct_bytes([layout for layout in read if not _within(layout, spans)])
    return Footprint(read_bytes, total - read_bytes, spans)


def _within(layout: Layout, spans: Collection[Span]) -> bool:
    return any(start <= layout.span[0] < end for start, end in spans)
