"""The values of the user's own arrays, kept so that they can be put back."""

from bisect import bisect_right
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from dualmode.gpu.layout import Span, overlapping_groups
from dualmode.gpu.protocol import Enqueue, Gpu, SavedBytes
from dualmode.workloads.buffers.reach import HeldArray

_MEMORY_SHARE = 0.25  # of what is free


@dataclass(eq=False)
class Region:
    """Memory that arrays share. `saved` is None where there was no room; a change is then still noticed."""

    span: Span
    arrays: list[HeldArray]
    saved: SavedBytes | None = None
    original: int = 0
    latest: int = 0


def ids_in(regions: Iterable[Region]) -> set[int]:
    """Of the objects that lie in them."""
    return {id(array.value) for region in regions for array in region.arrays}


class Backup:
    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        self._regions: list[Region] = []

    def add(self, arrays: Iterable[HeldArray]) -> list[Region]:
        """Where memory is short, the smallest are saved: counters and statistics change more often than weights."""
        spans = sorted(region.span for region in self._regions)
        new = [array for array in arrays if array.layout.size and not _covered(array.layout.span, spans)]
        groups = sorted(overlapping_groups([array.layout for array in new]), key=lambda group: group.end - group.start)
        if not (regions := [Region((g.start, g.end), [new[i] for i in g.members]) for g in groups]):
            return []
        room, fitting = _MEMORY_SHARE * self._gpu.free_bytes(), []
        if sum(group.end - group.start for group in groups) > room:
            self._gpu.release()
            room = _MEMORY_SHARE * self._gpu.free_bytes()
        for region, checksum in zip(regions, self._checksums(regions), strict=True):
            region.original = region.latest = checksum
            if (room := room - (region.span[1] - region.span[0])) >= 0:
                fitting.append(region)
        for region, saved in zip(fitting, self._gpu.arrays.save([region.span for region in fitting]), strict=True):
            region.saved = saved
        self._regions += regions
        return regions

    def changed(self) -> set[Region]:
        """Since the last call of this or of `restore`."""
        self._regions = [region for region in self._regions if self._in_place(region)]
        before = {region: region.latest for region in self._regions}
        for region, checksum in zip(self._regions, self._checksums(self._regions), strict=True):
            region.latest = checksum
        return {region for region in self._regions if region.latest != before[region]}

    def rewritten(self, regions: Iterable[Region], call: Enqueue) -> set[Region]:
        """Those that `call` gives their present values again once they have their old ones: they are its outputs.

        Integers are not tried, since a kernel may take them for offsets. `call` waits for the GPU.
        """
        floating = (r for r in regions if all(array.layout.floating for array in r.arrays))
        if not (present := {region: region.latest for region in floating if region.saved}):
            return set()
        saved = self._gpu.arrays.save([region.span for region in present])
        try:
            self.put_back(present)
            call()
            self.changed()
            return {region for region, checksum in present.items() if region.latest == checksum}
        finally:
            for (region, checksum), values in zip(present.items(), saved, strict=True):
                values.restore()
                region.latest = checksum

    def accept(self, regions: Iterable[Region]) -> None:
        """Their present values are the ones to put back."""
        for region in regions:
            region.original = region.latest
            if region.saved:
                region.saved.update()

    def restore(self) -> None:
        self.changed()
        self.put_back({region for region in self._regions if region.latest != region.original})

    def put_back(self, regions: Collection[Region]) -> None:
        """The oldest last, since regions may overlap."""
        for region in reversed(self._regions):
            if region.saved and region in regions and self._in_place(region):
                region.saved.restore()
                region.latest = region.original

    def lost(self) -> list[Region]:
        """Those that have changed and were not saved."""
        if all(region.saved for region in self._regions):
            return []
        self.changed()
        return [region for region in self._regions if not region.saved and region.latest != region.original]

    def _in_place(self, region: Region) -> bool:
        """Resizing a tensor frees its memory, which must not be touched after that."""
        return all(self._gpu.arrays.layout(array.handle.contents) == array.layout for array in region.arrays)

    def _checksums(self, regions: list[Region]) -> list[int]:
        return self._gpu.arrays.checksums([region.span for region in regions])


def _covered(span: Span, spans: list[Span]) -> bool:
    index = bisect_right(spans, span[0], key=lambda other: other[0])
    return index > 0 and spans[index - 1][1] >= span[1]
