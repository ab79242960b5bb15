"""One case in a worker, run so that a fault can be laid at the door of the variant that caused it."""

import dataclasses
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from dualmode.errors import MeasurementError, UsageError
from dualmode.gpu.protocol import Gpu
from dualmode.profiling.iteration import profile_case
from dualmode.runs.records import CaseRecord, Note, ProfiledCase
from dualmode.runs.settings import BenchSettings
from dualmode.sweep.entries import Built, JournalEntry, Trying
from dualmode.sweep.job import Task
from dualmode.sweep.journal import Journal
from dualmode.timing.measure import measure_case
from dualmode.workloads.case import Case, Function
from dualmode.workloads.definition import Workload
from dualmode.workloads.failure import failure_note
from dualmode.workloads.variant_choice import absence_notes, with_variants


class CaseAttempt:
    """`fault` is set if one variant spoilt the context, and so the other variants' chance.

    A chosen variant that the case lacks costs a note, since another case may have it. In a run's `only_case`, it
    raises UsageError before anything is called.
    """

    def __init__(
        self, gpu: Gpu, workload: Workload, task: Task, journal: Journal[JournalEntry], only_case: bool = False
    ) -> None:
        self._gpu, self._workload, self._task, self._journal = gpu, workload, task, journal
        self._only_case = only_case
        self._absent: tuple[Note, ...] = ()
        self.fault: Note | None = None

    def measure(
        self, settings: BenchSettings, on_compiled: Callable[[], None] = lambda: None, lift_into: Path = Path()
    ) -> CaseRecord:
        """A barred variant stays in the case, since it may be the baseline, but fails without being called."""
        barred = self._task.barred
        build = partial(self._build, settings, keep_barred=True)
        record = measure_case(self._gpu, build, self._task.spec, settings, on_compiled=on_compiled, lift_into=lift_into)
        self._refuse_unknown_variants()
        if not self.fault and any(note.code == "not-run" for row in record.measurements for note in row.notes):
            self._blame_late_fault(record)
        rows = [
            replace(row, notes=(barred[row.variant],)) if row.variant in barred else row for row in record.measurements
        ]
        noted = (replace(row, notes=(*row.notes, *self._absent)) for row in rows)
        return replace(record, measurements=tuple(noted))

    def profile(self, settings: BenchSettings) -> ProfiledCase:
        task = self._task
        variants = task.variants and [name for name in task.variants if name not in task.barred]
        build = partial(self._build, settings, keep_barred=False)
        case = profile_case(
            self._gpu, build, task.spec, settings, task.copies, variants, task.evicted, task.calls, task.autotuned
        )
        self._refuse_unknown_variants()
        if task.variants is None:  # or else the timed rows have said it
            case = replace(case, notes=(*case.notes, *self._absent))
        return replace(case, status="failed", notes=(*task.barred.values(), *case.notes)) if task.barred else case

    def _refuse_unknown_variants(self) -> None:
        """Whatever is raised while a case is built becomes a row, so it is raised again here."""
        if self._only_case and self._absent:
            raise UsageError(self._absent[0].evidence)

    def _blame_late_fault(self, record: CaseRecord) -> None:
        """After its first launch, a variant is caught by the session, which gives up on the others."""
        for row in record.measurements:
            if row.variant not in self._task.barred and row.notes and row.notes[0].code == "gpu-fault":
                self._journal.write(Trying(row.variant))
                self.fault = row.notes[0]
                return

    def _build(self, settings: BenchSettings, keep_barred: bool) -> Case:
        case = self._workload.build(self._task.spec.params)
        self._absent = absence_notes(self._task.spec.workload, case, settings.variants)
        self._refuse_unknown_variants()
        case = with_variants(case, settings.variants)
        variants, barred = case.variants, self._task.barred
        self._journal.write(Built(self._task.variants or tuple(variants)))
        if len(variants) == 1:
            return case
        run = {
            name: _fail if name in barred else self._watch_first_call(name, function)
            for name, function in variants.items()
            if keep_barred or name not in barred
        }
        return dataclasses.replace(case, run=run)

    def _watch_first_call(self, name: str, function: Function) -> Function:
        """The first call is never timed. It repoints the partial, so that no Python code stands in a timed call."""

        def first_call(*args: Any) -> Any:
            watched.__setstate__((function, (), {}, None))  # type: ignore[attr-defined]
            return function(*args) if self._gpu.fault() else self._try(name, function, args)

        watched = partial(first_call)
        return watched

    def _try(self, name: str, function: Function, args: tuple[Any, ...]) -> Any:
        self._journal.write(Trying(name))
        try:
            result = function(*args)
            self._gpu.synchronize()
        except Exception as error:
            if self._gpu.fault():
                self.fault = failure_note(error, self._gpu)[1]
            raise
        finally:
            if not self.fault:
                self._journal.write(Trying(None))
        return result


def _fail(*args: Any) -> None:
    raise MeasurementError("This variant ended an earlier worker process, so it was not run again.")
