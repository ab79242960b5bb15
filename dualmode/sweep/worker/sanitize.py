"""A worker's side of a sanitizer stage: it puts each call in the journal as soon as it has ended."""

import gc
from functools import partial
from pathlib import Path

from dualmode.errors import MachineError
from dualmode.gpu.protocol import Gpu
from dualmode.runs.sanitized import SanitizerCheck
from dualmode.runs.settings import BenchSettings
from dualmode.sanitizing.calls import WatchedCalls
from dualmode.sanitizing.watch import SanitizerWatch, WatchLostError
from dualmode.sweep.entries import Called, Faulted, JournalEntry, Trying
from dualmode.sweep.job import Task
from dualmode.sweep.journal import Journal
from dualmode.workloads.definition import Workload


class SanitizingWorker:
    """Make it before a workload is loaded, since that may make arrays. Once it is `spent`, the worker must leave."""

    def __init__(self, gpu: Gpu, check: SanitizerCheck, log: Path, journal: Journal[JournalEntry]) -> None:
        self._gpu, self._journal = gpu, journal
        self._watch = SanitizerWatch(gpu, check, log)
        self.spent = False
        try:
            self._watch.collect()
        except WatchLostError as lost:
            raise MachineError(lost.note.evidence) from lost

    def run(self, workload: Workload, task: Task, settings: BenchSettings) -> None:
        calls = WatchedCalls(
            self._gpu,
            self._watch,
            lambda variant: self._journal.write(Trying(variant)),
            lambda call: self._journal.write(Called(task.spec.id, call, self._watch.offset)),
        )
        try:
            for variant in task.variants or ():
                built = calls.call(partial(workload.build, task.spec.params), settings, variant)
                self.spent = not self._watch.has_room
                if self.spent or not built:
                    return
                gc.collect()  # a cycle would keep this case's arrays beside the next one's
        except WatchLostError as lost:
            self.spent = True
            self._journal.write(Faulted(lost.note))
