"""The process that does all the CUDA work of a sweep, alone, under a profiler or under the sanitizer.

python -m dualmode.sweep.worker JOBFILE
"""

import faulthandler
import gc
import os
import signal
import sys
import time
from contextlib import nullcontext, suppress
from pathlib import Path

import msgspec

from dualmode.errors import DualmodeError, MachineError, UsageError
from dualmode.gpu.opening import describe_device, device_count, open_gpu
from dualmode.gpu.protocol import Gpu
from dualmode.runs.folder import RunFolder
from dualmode.runs.records import Device, Note
from dualmode.runs.writing import cannot_write
from dualmode.sweep.events import Remark
from dualmode.sweep.gpu_lock import gpu_lock
from dualmode.sweep.job import Began, Done, Ended, Entered, Faulted, Job, JournalEntry, Opened, Refused, Started, Task
from dualmode.sweep.journal import Journal
from dualmode.sweep.worker.attempt import CaseAttempt
from dualmode.sweep.worker.sanitize import SanitizingWorker
from dualmode.workloads.definition import Workload
from dualmode.workloads.failure import describe_failure
from dualmode.workloads.loading.parcel import PARCEL_SUFFIX, unpack
from dualmode.workloads.loading.target import load_workload


class Worker:
    def __init__(self, job: Job, journal: Journal[JournalEntry]) -> None:
        self._job, self._journal = job, journal
        self._folder = RunFolder(Path(job.folder))
        self._sanitizer: SanitizingWorker | None = None

    def run(self) -> None:
        """The lock comes before the context, which would count as another process in the holder's rows."""
        device = describe_device(self._job.device)
        self._require_model(device)
        with gpu_lock(device, self._say_waiting) if self._job.tasks else nullcontext():
            self._journal.write(Entered("starting"))
            gpu = open_gpu(self._job.device)
            self._journal.write(Opened(gpu.machine(), device_count()))
            if not self._job.tasks:
                return self._journal.write(Done())
            if under := self._job.sanitizer:
                self._sanitizer = SanitizingWorker(gpu, under.check, Path(under.log), self._journal)
            self._journal.write(Entered("loading"))
            workloads = self._load()
            if self._job.prepare:
                self._prepare(workloads)
            while not self._folder.manifest_path.exists():  # the parent writes it on hearing of the GPU
                time.sleep(0.01)
            for index, task in enumerate(self._job.tasks):
                if gpu.fault() or (self._sanitizer and self._sanitizer.spent):
                    return None
                if index and self._job.stage == "bench" and self._job.settings.cooldown_s:
                    gpu.rest(self._job.settings.cooldown_s)
                self._run_task(gpu, workloads[task.spec.workload], task)
                gc.collect()  # a traceback's cycle would keep the case's arrays
                if not index:
                    gc.freeze()  # the libraries are loaded now, and walking their objects takes longer than a case
                gpu.release()
            return None if gpu.fault() else self._journal.write(Done())

    def _require_model(self, device: Device) -> None:
        if self._job.gpu_models and device.name not in self._job.gpu_models:
            raise UsageError(
                f"Cannot resume {self._job.folder}: the GPU model changed from {', '.join(self._job.gpu_models)} to "
                f"{device.name}. Resume on the same model, or start a new run in another folder."
            )

    def _say_waiting(self, note: Note) -> None:
        self._journal.write(Entered("waiting"))
        self._journal.write(Remark(note))

    def _load(self) -> dict[str, Workload]:
        needed = {task.spec.workload for task in self._job.tasks}
        targets = {info.name: info.target for info in self._job.workloads if info.name in needed}
        return {name: unpack(Path(t)) if t.endswith(PARCEL_SUFFIX) else load_workload(t) for name, t in targets.items()}

    def _prepare(self, workloads: dict[str, Workload]) -> None:
        """One case that does not compile must not cost the others, so each is left to fail by itself."""
        self._journal.write(Entered("preparing"))
        for name, workload in workloads.items():
            try:
                workload.run_prepare([task.spec.params for task in self._job.tasks if task.spec.workload == name])
            except MachineError:
                raise
            except (Exception, SystemExit) as error:
                evidence = f"Preparing {name} failed: {describe_failure(error)}"
                self._journal.write(Remark(Note("prepare-failed", evidence, "The cases run without it.")))

    def _run_task(self, gpu: Gpu, workload: Workload, task: Task) -> None:
        self._journal.write(Began(task.spec.id, os.fstat(2).st_size))
        if self._sanitizer:
            self._sanitizer.run(workload, task, self._job.settings)
            return
        attempt = CaseAttempt(gpu, workload, task, self._journal)
        if self._job.stage == "bench":
            record = attempt.measure(self._job.settings)
            ended = Ended(task.spec.id, record.status)
            if not attempt.fault:
                self._folder.write_case(record)
        else:
            profiled = attempt.profile(self._job.settings)
            ended = Ended(task.spec.id, profiled.status, profiled)
        self._journal.write(Faulted(attempt.fault) if attempt.fault else ended)


def _send_output_to(log: Path) -> None:
    """Under a profiler too, whose own output is read for its errors."""
    try:
        with log.open("ab") as file:
            os.dup2(file.fileno(), 1)
            os.dup2(file.fileno(), 2)
    except OSError as error:
        raise cannot_write(log, error) from error


def main(job_file: Path) -> int:
    job = msgspec.json.decode(job_file.read_bytes(), type=Job)
    journal: Journal[JournalEntry] = Journal(Path(job.journal), JournalEntry)
    sys.path += [entry for entry in job.python_path if entry not in sys.path]
    try:
        journal.write(Started(os.getpid()))
        _send_output_to(Path(job.log))
        faulthandler.enable()
        faulthandler.register(signal.SIGTERM, chain=True)  # says where a case was when its time ran out
        Worker(job, journal).run()
        journal.write(Entered("leaving"))
    except DualmodeError as error:
        with suppress(MachineError):
            journal.write(Refused(str(error), error.exit_status))
        return error.exit_status
    return 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
