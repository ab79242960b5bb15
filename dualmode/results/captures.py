"""A run's profiles, read from their exports and cut into cases by NVTX range."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from dualmode.errors import DualmodeError
from dualmode.exports import Export, combine, read_export
from dualmode.exports.model import DecimalMark
from dualmode.runs.folder import StoredProfile
from dualmode.runs.names import NVTX_DOMAIN
from dualmode.runs.records import Note, ProfileRecord
from dualmode.text.units import known

_LINES_QUOTED = 3


@dataclass(frozen=True, eq=False)
class Capture:
    """What one profiler saw of one variant's single iteration.

    `launches` point into `export.launches` and `memory_ops` into `export.memory_ops`, each with its times beside it.
    """

    profile: ProfileRecord
    export: Export
    launches: tuple[int, ...]
    durations_us: tuple[float, ...]
    memory_ops: tuple[int, ...]
    memory_us: tuple[float, ...]

    @property
    def time_us(self) -> float:
        """The sum of its kernels, or of its copies and memsets if it has no kernel. NaN if any has no duration."""
        return sum(self.durations_us or self.memory_us)

    @property
    def operations(self) -> int:
        return len(self.launches) + len(self.memory_us)

    @property
    def longest(self) -> int | None:
        """The launch that takes the most time; the first where none has a duration."""
        pairs = zip(self.launches, self.durations_us, strict=True)
        return max(pairs, key=lambda pair: pair[1] if pair[1] > 0 else 0, default=(None, 0))[0]


@dataclass(frozen=True, eq=False)
class ReadProfile:
    """`captures` is by case id and variant. `notes` say what is wrong with the exports."""

    record: ProfileRecord
    exports: tuple[Export, ...]
    captures: dict[tuple[str, str], Capture]
    notes: tuple[Note, ...]


def read_profile(stored: StoredProfile, decimal: DecimalMark | None = None) -> ReadProfile:
    """An export that cannot be read costs a note, since the times and the other profiles are still good."""
    record, pages, notes = stored.record, [], []
    for name in record.exports:
        try:
            pages.append(read_export(stored.folder / name, decimal))
        except DualmodeError as error:
            # Without the run's own path, so that a report is the same wherever its folder lies.
            cause = str(error).replace(str(stored.folder), f"profiles/{stored.folder.name}")
            advice = f"The report lacks what {record.tool} wrote there. "
            advice += "Restore the file, or delete that profile's folder and --resume."
            notes.append(Note("export-unreadable", cause, advice))
    exports = tuple(combine(pages))
    captures: dict[tuple[str, str], Capture] = {}
    for export in exports:
        # The profile's own notes have named its errors.
        notes += export_notes(export, errors=not record.notes)
        captures = _captures(record, export) | captures
    return ReadProfile(record, exports, captures, tuple(notes))


def export_notes(export: Export, errors: bool = True) -> list[Note]:
    notes = [Note("export-warning", f"{export.path.name}: {warning}") for warning in export.warnings]
    if errors and export.errors:
        lines = " ".join(list(dict.fromkeys(export.errors))[:_LINES_QUOTED])
        advice = "Launches may be missing, or their counters wrong. Mend the error and profile again."
        notes.append(Note("profiler-error", f"{export.path.name} holds {export.tool}'s errors: {lines}", advice))
    return notes


def _captures(record: ProfileRecord, export: Export) -> dict[tuple[str, str], Capture]:
    if not record.cases:
        return {}
    launches, memory = _by_range(export.launches["ranges"]), _by_range(export.memory_ops["ranges"])
    kernel_us, memory_us = ((frame["duration_ns"] / 1e3).tolist() for frame in (export.launches, export.memory_ops))
    captures = {}
    for case in record.cases:
        for variant, bare_name in case.ranges.items():
            name = f"{NVTX_DOMAIN}:{bare_name}"
            if launches[name] or memory[name]:
                captures[case.spec.id, variant] = Capture(
                    record,
                    export,
                    tuple(launches[name]),
                    tuple(kernel_us[launch] for launch in launches[name]),
                    tuple(memory[name]),
                    tuple(memory_us[operation] for operation in memory[name]),
                )
    return captures


def _by_range(ranges: Iterable[tuple[str, ...]]) -> defaultdict[str, list[int]]:
    positions = defaultdict(list)
    for position, names in enumerate(ranges):
        for name in set(names):
            positions[name].append(position)
    return positions


def metric_total(capture: Capture | None, metric: str) -> float | None:
    """A metric's sum over the capture's kernels; None if any lacks it."""
    if capture is None or not capture.launches or metric not in capture.export.metrics:
        return None
    value = float(capture.export.metrics[metric].to_numpy()[list(capture.launches)].sum())
    return value if known(value) else None
