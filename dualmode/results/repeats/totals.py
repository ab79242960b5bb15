"""One run of a program, reduced to the totals that outlive its trace. A trace may take a gigabyte of memory."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from dualmode.exports.model import DecimalMark
from dualmode.results.captures import read_profile
from dualmode.results.launches import Launches, Recording, Triple, gpu_name
from dualmode.results.span import ProgramSpan, program_span
from dualmode.runs.folder import StoredProfile
from dualmode.runs.records import Note

_DAMAGED = ("export-unreadable", "export-warning")
_LEFT_OUT = "That run enters no time. Restore the file, or time the program again."


class OperationKey(NamedTuple):
    """A kernel, or a kind of copy or memset. Without a `shape`, which is a grid and a block, it has all its shapes."""

    name: str
    is_kernel: bool = True
    shape: tuple[Triple | None, Triple | None] | None = None


class LaunchTotal(NamedTuple):
    launches: int
    time_ns: float


@dataclass(frozen=True, eq=False)
class RunTotals:
    """`totals` has each kernel both as a whole and by shape. A run that failed or is damaged has no `span`."""

    stored: StoredProfile
    notes: tuple[Note, ...]
    span: ProgramSpan | None
    totals: dict[OperationKey, LaunchTotal]
    gpus: frozenset[str]

    @property
    def number(self) -> int:
        return self.stored.number


def read_totals(stored: StoredProfile, mark: DecimalMark | None) -> RunTotals:
    if stored.record.status != "ok":
        return RunTotals(stored, stored.record.notes, None, {}, frozenset())
    profile = read_profile(stored, {}, mark)
    # The usual advice is to resume, which a program cannot do.
    read = (replace(note, advice=_LEFT_OUT) if note.code in _DAMAGED else note for note in profile.notes)
    notes = (*stored.record.notes, *read)
    recordings = () if any(note.code in _DAMAGED for note in notes) else profile.recordings
    span = program_span(*(recording.export for recording in recordings)) if recordings else None
    sums: defaultdict[OperationKey, LaunchTotal] = defaultdict(lambda: LaunchTotal(0, 0.0))
    for recording in recordings:
        for key, launches, time_ns in _totals(recording):
            sums[key] = LaunchTotal(sums[key].launches + launches, sums[key].time_ns + time_ns)
    devices = {device for recording in recordings for device in set(recording.column("device"))}
    return RunTotals(stored, notes, span, dict(sums), frozenset(filter(None, map(gpu_name, devices))))


def _totals(recording: Recording) -> Iterable[tuple[OperationKey, int, float]]:
    # `recording.launches` would tie the recording into a cycle, which stays in memory until the next collection.
    launches = Launches(recording, list(range(len(recording.export.launches))))
    for kernel in launches.split("kernel", "grid", "block").values():
        for shape in (None, (kernel.grid, kernel.block)):
            yield OperationKey(kernel.name, shape=shape), kernel.count, kernel.duration_ns
    copies = recording.export.memory_ops.groupby("operation", sort=False)[["count", "duration_ns"]].sum()
    for name, count, time_ns in copies.itertuples():
        yield OperationKey(name, is_kernel=False), int(count), float(time_ns)
