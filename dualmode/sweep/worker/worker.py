"""A worker at work: it takes its GPU, describes a file if asked to, and runs its job's cases."""

import copy
import gc
import os
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from dualmode.errors import DualmodeError, MachineError
from dualmode.gpu.opening import describe_device, device_count, open_gpu
from dualmode.gpu.protocol import Gpu
from dualmode.lineinfo.switch import lines_in_builds, lines_in_kernels
from dualmode.runs.folder import RunFolder
from dualmode.runs.records import Note
from dualmode.sweep.entries import Began, Described, Done, Ended, Entered, Faulted, JournalEntry, Opened
from dualmode.sweep.events import Remark
from dualmode.sweep.gpu_lock import gpu_lock
from dualmode.sweep.job import Describe, Job, Order, Task, require_model
from dualmode.sweep.journal import Journal
from dualmode.sweep.quiet import Quiet
from dualmode.sweep.worker.account import Account
from dualmode.sweep.worker.attempt import CaseAttempt
from dualmode.sweep.worker.preloading import rare_collections
from dualmode.sweep.worker.sanitize import SanitizingWorker
from dualmode.workloads.case import Case
from dualmode.workloads.definition import Builder, Workload
from dualmode.workloads.failure import describe_failure
from dualmode.workloads.loading.parcel import PARCEL_SUFFIX, unpack
from dualmode.workloads.loading.target import describe_here, load_workload


class Worker:
    def __init__(self, device: int, journal: Journal[JournalEntry], quiet: Quiet, account: Account) -> None:
        self._device, self._journal, self._quiet, self._account = device, journal, quiet, account
        self._held = ExitStack()
        self._gpu: Gpu | None = None
        self._sanitizer: SanitizingWorker | None = None

    def run(self, next_order: Callable[[], Order]) -> None:
        lines_in_builds()
        with self._held:
            before = None
            while isinstance(order := next_order(), Describe):
                self._open(lock=True)
                before = before or list(sys.modules)
                self._describe(order, before)
            require_model(describe_device(self._device), order.gpu_models, order.folder)
            self._run_job(self._open(lock=bool(order.tasks)), order)

    def _open(self, lock: bool) -> Gpu:
        """The lock comes before the context, which would count as another process in the holder's rows."""
        if self._gpu is None:
            if lock:
                self._held.enter_context(gpu_lock(describe_device(self._device), self._say_waiting))
            self._journal.write(Entered("starting"))
            self._gpu = open_gpu(self._device)
            self._journal.write(Opened(self._gpu.machine(), device_count()))
        return self._gpu

    def _say_waiting(self, note: Note) -> None:
        self._journal.write(Entered("waiting"))
        self._journal.write(Remark(note))

    def _describe(self, order: Describe, before: list[str]) -> None:
        self._journal.write(Entered("loading"))
        self._account.begin(timing=True)
        try:
            with rare_collections():
                answer = Described(tuple(describe_here(Path(order.file), order.name, before)))
        except DualmodeError as error:
            self._account.settle(whole=False)
            answer = Described((), str(error), isinstance(error, MachineError))
        self._account.update()
        self._journal.write(answer)

    def _run_job(self, gpu: Gpu, job: Job) -> None:
        if not job.tasks:
            return self._journal.write(Done())
        if job.stage == "counters" or job.sanitizer:
            lines_in_kernels()
        if under := job.sanitizer:
            self._sanitizer = SanitizingWorker(gpu, under.check, Path(under.log), self._journal)
        self._journal.write(Entered("loading"))
        self._account.begin(timing := job.stage == "bench")
        with rare_collections():
            workloads = _load(job)
        if job.prepare:
            self._prepare(job, workloads)
        folder = RunFolder(Path(job.folder))
        while not folder.manifest_path.exists():  # the parent writes it on hearing of the GPU
            time.sleep(0.01)
        if timing:
            workloads = {name: self._accounted(workload) for name, workload in workloads.items()}
        for index, task in enumerate(job.tasks):
            if gpu.fault() or (self._sanitizer and self._sanitizer.spent):
                return None
            if index:
                gc.collect()  # a traceback's cycle would keep the last case's arrays
                if index == 1:
                    gc.freeze()  # the libraries are loaded now, and walking their objects takes longer than a case
                gpu.release()
                if timing and job.settings.cooldown_s:
                    gpu.rest(job.settings.cooldown_s)
            self._run_task(gpu, job, workloads[task.spec.workload], task)
        return None if gpu.fault() else self._journal.write(Done())

    def _prepare(self, job: Job, workloads: dict[str, Workload]) -> None:
        """One case that does not compile must not cost the others, so each is left to fail by itself."""
        self._journal.write(Entered("preparing"))
        for name, workload in workloads.items():
            try:
                workload.run_prepare([task.spec.params for task in job.tasks if task.spec.workload == name])
            except MachineError:
                raise
            except (Exception, SystemExit) as error:
                evidence = f"Preparing {name} failed: {describe_failure(error)}"
                self._journal.write(Remark(Note("prepare-failed", evidence, "The cases run without that preparation.")))

    def _accounted(self, workload: Workload) -> Workload:
        wrapped = copy.copy(workload)
        wrapped.function = partial(self._build, workload.function)
        return wrapped

    def _build(self, function: Builder, /, **params: Any) -> Case:
        try:
            case = function(**params)
        except (Exception, SystemExit):
            self._account.settle(whole=False)
            raise
        self._account.settle(whole=True)
        return case

    def _run_task(self, gpu: Gpu, job: Job, workload: Workload, task: Task) -> None:
        self._journal.write(Began(task.spec.id, os.fstat(2).st_size))
        if self._sanitizer:
            self._sanitizer.run(workload, task, job.settings)
            return
        attempt = CaseAttempt(gpu, workload, task, self._journal, job.only_case)
        if job.stage == "bench":
            record = attempt.measure(job.settings, self._quiet.demand, RunFolder(Path(job.folder)).lifted_path)
            self._quiet.release()
            self._account.update()
            ended = Ended(task.spec.id, record.status)
            if not attempt.fault:
                RunFolder(Path(job.folder)).write_case(record)
        else:
            profiled = attempt.profile(job.settings)
            ended = Ended(task.spec.id, profiled.status, profiled)
        self._journal.write(Faulted(attempt.fault) if attempt.fault else ended)


def _load(job: Job) -> dict[str, Workload]:
    needed = {task.spec.workload for task in job.tasks}
    targets = {info.name: info.target for info in job.workloads if info.name in needed}
    return {name: unpack(Path(t)) if t.endswith(PARCEL_SUFFIX) else load_workload(t) for name, t in targets.items()}
