"""One row for each case, variant and regime: its measurement joined to its profiles."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import median
from typing import Literal

from dualmode.hardware.peaks import Roofline, roofline
from dualmode.results.captures import Capture, ReadProfile
from dualmode.results.speedups import Speedup, live_speedups
from dualmode.runs.folder import StoredRun
from dualmode.runs.records import (
    CacheState,
    CaseRecord,
    CaseSpec,
    Check,
    Machine,
    Measurement,
    Note,
    ProfiledCase,
    ProfileRecord,
    Purpose,
    Samples,
    Status,
    Value,
    Work,
)
from dualmode.statistics import Interval, median_interval

Sighting = tuple[ReadProfile, ProfiledCase]
_MISSING = Note(
    "not-measured",
    "The run has no result for this case.",
    "Repeat the command with --resume and -o RUN_FOLDER.",
    "warning",
)


@dataclass(frozen=True, eq=False)
class Row:
    """`measurement` is None where the case was only profiled. A row that is not `ok` has no time and no captures.

    `time_notes` bear on the time itself; `other_notes` are about its profiles and its comparison with the baseline.
    """

    run: StoredRun
    spec: CaseSpec
    variant: str
    status: Status | Literal["missing"]
    machine: Machine | None = None
    work: Work = field(default_factory=Work)
    cache: CacheState | None = None
    measurement: Measurement | None = None
    speedup: Speedup | None = None
    captures: Mapping[Purpose, Capture] = field(default_factory=dict)
    time_notes: tuple[Note, ...] = ()
    other_notes: tuple[Note, ...] = ()

    @property
    def notes(self) -> tuple[Note, ...]:
        return tuple(dict.fromkeys(self.time_notes + self.other_notes))

    @property
    def gpu(self) -> str | None:
        return self.machine.device.name if self.machine else None

    @cached_property
    def shorthands(self) -> dict[str, tuple[str, ...]]:
        """The workload's shorthand axes that describe this case, since the axes that each sets are equal here."""
        params = self.spec.params
        return {
            axis.name: axis.sets
            for workload in self.run.manifest.workloads
            if workload.name == self.spec.workload
            for axis in workload.axes
            if params.keys() >= set(axis.sets) and len({params[name] for name in axis.sets}) == 1
        }

    @cached_property
    def axes(self) -> dict[str, Value]:
        return {name: self.spec.params[sets[0]] for name, sets in self.shorthands.items()} | self.spec.params

    @cached_property
    def kernels(self) -> tuple[str, ...]:
        """The distinct names, as the timed graph gives them, or else a profiler."""
        if self.measurement and self.measurement.kernels:
            return self.measurement.kernels
        capture = self.captures.get("trace") or self.captures.get("counters")
        names = capture.export.launches["kernel"].to_numpy()[list(capture.launches)] if capture else ()
        return tuple(dict.fromkeys(names))

    @property
    def check(self) -> Check | None:
        return self.measurement.check if self.measurement else None

    @property
    def samples(self) -> Samples | None:
        samples = self.measurement.samples if self.measurement and self.status == "ok" else None
        return samples if samples and samples.time_us else None

    @cached_property
    def time(self) -> Interval | None:
        return median_interval(self.samples.time_us) if self.samples else None

    @cached_property
    def clock_mhz(self) -> float | None:
        """As the device measured it across the timed blocks."""
        clocks = self.samples.clocks if self.samples else []
        return median(clocks) if clocks else None

    @property
    def tflops(self) -> float | None:
        return self._rate(self.work.flops, 1e6)

    @property
    def gbps(self) -> float | None:
        return self._rate(self.work.bytes, 1e3)

    @cached_property
    def roofline(self) -> Roofline | None:
        if not (self.machine and self.time and self.time.value > 0):
            return None
        return roofline(self.machine.device, self.work, self.time.value, self.clock_mhz, self.cache)

    def _rate(self, amount: float | None, unit_per_us: float) -> float | None:
        return amount / self.time.value / unit_per_us if amount and self.time and self.time.value > 0 else None


def run_rows(run: StoredRun, profiles: Sequence[ReadProfile]) -> list[Row]:
    """In the manifest's order."""
    records = {record.spec.id: record for record in run.cases}
    sightings: defaultdict[str, list[Sighting]] = defaultdict(list)
    for profile in profiles:
        for case in profile.record.cases:
            sightings[case.spec.id].append((profile, case))
    specs = {spec.id: spec for spec in (*run.manifest.cases, *(record.spec for record in run.cases))}
    rows: list[Row] = []
    for spec in specs.values():
        timed = list(_timed_rows(run, records[spec.id])) if spec.id in records else []
        by_gpu: defaultdict[str | None, list[Sighting]] = defaultdict(list)
        for sighting in sightings[spec.id]:
            by_gpu[_gpu(sighting[0].record, timed[0].machine if timed else run.manifest.machine)].append(sighting)
        # Counters from one GPU model say nothing about a time from another, so they get rows of their own.
        same = by_gpu.pop(timed[0].gpu, []) if timed else []
        found = [_joined(row, same) for row in timed]
        if run.cases and not timed:  # the run timed others, so this case's profiles alone do not make it whole
            by_gpu.clear()
        found += [row for group in by_gpu.values() for row in _profiled_rows(run, spec, group, timed)]
        rows += found or [Row(run, spec, "", "missing", run.manifest.machine, other_notes=(_MISSING,))]
    return rows


def _gpu(profile: ProfileRecord, otherwise: Machine | None) -> str | None:
    machine = profile.machine or otherwise
    return machine.device.name if machine else None


def _timed_rows(run: StoredRun, record: CaseRecord) -> Iterator[Row]:
    speedups = live_speedups(record, run.manifest.bench)
    machine = record.machine or run.manifest.machine
    for m in record.measurements:
        speedup = speedups.get((m.variant, m.regime))
        row = Row(run, record.spec, m.variant, m.status, machine, record.work, m.cache, m, speedup)
        yield replace(row, time_notes=m.notes, other_notes=speedup.notes if speedup else ())


def _profiled_rows(run: StoredRun, spec: CaseSpec, sightings: list[Sighting], timed: list[Row]) -> Iterator[Row]:
    profile, case = next((s for s in reversed(sightings) if s[1].ranges), sightings[-1])
    machine = profile.record.machine or run.manifest.machine
    variants = dict.fromkeys(variant for _, seen in sightings for variant in seen.ranges)
    notes = (_other_gpu(timed[0].gpu, machine),) if timed else ()
    refuted = {row.variant for row in timed if row.status != "ok"}
    for variant in (name for name in variants if name not in refuted):
        yield _joined(Row(run, spec, variant, "ok", machine, case.work, case.cache, other_notes=notes), sightings)
    # A variant that failed has no range, and so no name here: its note names it.
    if not variants or case.status == "failed":
        yield Row(run, spec, "", "failed" if case.status == "ok" else case.status, machine, other_notes=case.notes)


def _other_gpu(timed_on: str | None, machine: Machine | None) -> Note:
    evidence = f"It was timed on {timed_on} and profiled on {machine.device.name if machine else 'another GPU'}."
    return Note("other-gpu", evidence, "The two stay in separate rows. Use one GPU model to join them.", "info")


def _joined(row: Row, sightings: Sequence[Sighting]) -> Row:
    """With one capture for each purpose: of several tries, the last from a profiler that ended well."""
    if row.status != "ok" or not sightings:
        return row
    tries = sorted(sightings, key=lambda sighting: (sighting[1].status == "ok", sighting[0].record.status == "ok"))
    captures: dict[Purpose, Capture] = {}
    notes: dict[Purpose, tuple[Note, ...]] = {}
    for profile, case in tries:
        purpose = profile.record.purpose
        if capture := profile.captures.get((row.spec.id, row.variant)):
            # A failed case's notes are about the variant that failed, which is not this one.
            captures[purpose], notes[purpose] = capture, () if case.status == "failed" else case.notes
        elif purpose not in captures:
            notes[purpose] = case.notes or _absence(row, profile, case)
    return replace(row, captures=captures, other_notes=sum(notes.values(), row.other_notes))


def _absence(row: Row, profile: ReadProfile, case: ProfiledCase) -> tuple[Note, ...]:
    """Why a variant that ran under a profiler is not in its export, where nothing else says so."""
    record = profile.record
    if row.variant not in case.ranges or record.status != "ok" or record.purpose == "cache" or profile.notes:
        return ()
    filtered = record.settings.filters_launches
    advice = {
        "ncu": "The kernel filter or launch count left it out." if filtered else "ncu sees no copies or memsets.",
        "nsys": f"See the log under profiles/nsys-{record.purpose}-*.",
    }[record.tool]
    return (Note("not-profiled", f"{record.tool} recorded no kernel in this case's NVTX range.", advice, "info"),)
