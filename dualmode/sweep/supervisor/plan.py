"""Which cases a stage still has to run, and on which GPU."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from dualmode.results.sanitized import case_verdicts, judged
from dualmode.runs.folder import RunFolder, cases_profiled
from dualmode.runs.records import CaseSpec, Device
from dualmode.runs.sanitized import CHECKS, SanitizerCheck
from dualmode.sweep.job import Task
from dualmode.sweep.request import Stage

T = TypeVar("T")


@dataclass(frozen=True)
class GpuSlot:
    """A GPU by its CUDA index. A new run on the default GPU starts without asking which `device` that is."""

    index: int
    device: Device | None = None


def remaining(
    folder: RunFolder, stage: Stage, cases: Iterable[CaseSpec], timed: bool
) -> list[tuple[Task, Device | None]]:
    """Each task with the GPU that timed its case. Without `timed`, the run has no bench stage."""
    if stage == "bench":
        return [(Task(spec=spec), None) for spec in cases if not folder.case_path(spec).exists()]
    if stage in CHECKS:
        return list(_to_sanitize(folder, stage, cases))
    profiled = cases_profiled(folder.read_profiles(), stage)
    tasks: list[tuple[Task, Device | None]] = []
    for spec in (spec for spec in cases if spec.id not in profiled):
        record = folder.read_case(spec)
        if record and (checked := folder.read_sanitized(spec)):
            record = judged(record, case_verdicts(record, checked))
        if record and (rows := record.rows_to_profile(stage)):
            variants = tuple(dict.fromkeys(row.variant for row in rows))
            tuned = {row.variant: row.autotuned for row in rows if row.autotuned}
            task = Task(spec=spec, variants=variants, copies=rows[0].copies, evicted=rows[0].evicted, autotuned=tuned)
            tasks.append((task, record.machine.device if record.machine else None))
        elif not record and not timed:
            tasks.append((Task(spec=spec), None))
    return tasks


def _to_sanitize(
    folder: RunFolder, check: SanitizerCheck, cases: Iterable[CaseSpec]
) -> Iterator[tuple[Task, Device | None]]:
    """A variant in which one check found an error is left out of the next, where it would fault or corrupt memory."""
    for spec in cases:
        if not folder.sanitized_path(spec, check).exists() and (record := folder.read_case(spec)):
            verdicts = case_verdicts(record, folder.read_sanitized(spec))
            if variants := tuple(name for name, verdict in verdicts.items() if not verdict.errors):
                yield Task(spec=spec, variants=variants), record.machine.device if record.machine else None


def assign(tasks: Sequence[tuple[Task, Device | None]], slots: Sequence[GpuSlot]) -> dict[GpuSlot, list[Task]]:
    """A timed case is profiled on the GPU that timed it, or else on one of the same model, or else not at all."""
    assigned: dict[GpuSlot, list[Task]] = {slot: [] for slot in slots}
    for position, (task, device) in enumerate(tasks):
        alike = [slot for slot in slots if not device or not slot.device or slot.device.name == device.name]
        same = [slot for slot in alike if device and slot.device and slot.device.uuid == device.uuid]
        if alike:
            assigned[deal(position, same or alike)].append(task)
    return assigned


def deal(position: int, players: Sequence[T]) -> T:
    """Each round starts one further on, so that no player gets all the large values of the last axis."""
    return players[(position + position // len(players)) % len(players)]
