"""What the workers of one command, or of one Slurm job, have in common."""

import sys
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from dualmode.runs.folder import RunFolder
from dualmode.runs.records import Machine
from dualmode.runs.writing import first_free
from dualmode.sweep.events import CaseFinished, Event, Remark
from dualmode.sweep.job import Job, Task, UnderSanitizer
from dualmode.sweep.request import Request, Stage
from dualmode.sweep.supervisor.monitor import WorkerMonitor

Steps = Generator[None, None, None]
"""Work that yields whenever it has to wait for a child."""

_POLL_S = 0.02


@dataclass
class Supervisor:
    """`on_opened` hears of each GPU that a worker opens. `scratch` is for job files and journals."""

    request: Request
    folder: RunFolder
    scratch: Path
    gpu_models: tuple[str, ...]
    on_event: Callable[[Event], None]
    on_opened: Callable[[Machine | None], None]
    _told: set[object] = field(default_factory=set)
    _numbers: dict[Stage, "count[int]"] = field(default_factory=dict)

    def tell(self, event: Event) -> None:
        """A case may be run twice and every worker may have the same remark, but the caller hears each once."""
        key = (event.stage, event.spec.id) if isinstance(event, CaseFinished) else None
        if (once := event.note if isinstance(event, Remark) else key) is not None:
            if once in self._told:
                return
            self._told.add(once)
        self.on_event(event)

    @contextmanager
    def monitor(
        self,
        stage: Stage,
        device: int,
        tasks: Sequence[Task],
        prepare: bool = True,
        sanitizer: UnderSanitizer | None = None,
    ) -> Iterator[WorkerMonitor]:
        """A worker's job, ready to be started. A log that stays empty is removed."""
        numbers = self._numbers.setdefault(stage, count(1))  # a journal is named after its log, so none is used twice
        log = first_free((self.folder.path / "logs" / f"{stage}-{number}.log" for number in numbers), folder=False)
        job = Job(
            stage=stage,
            device=device,
            gpu_models=self.gpu_models,
            workloads=self.request.workloads,
            settings=self.request.bench,
            tasks=tuple(tasks),
            prepare=prepare,
            folder=str(self.folder.path.absolute()),
            journal=str(self.scratch.absolute() / f"{log.stem}.journal"),
            log=str(log.absolute()),
            python_path=tuple(str(Path(entry).absolute()) for entry in sys.path),
            sanitizer=sanitizer,
        )
        try:
            with WorkerMonitor(job, self.request.case_timeout_s, self.tell, self.on_opened) as monitor:
                yield monitor
        finally:
            with suppress(OSError):
                if not log.stat().st_size or not self.folder.manifest_path.exists():
                    log.unlink()


def run_together(jobs: Iterable[Steps]) -> None:
    """Takes turns in one thread, so that an error or Ctrl-C unwinds every job and ends its children."""
    with ExitStack() as stack:
        running = [stack.enter_context(closing(job)) for job in jobs]
        while running := [job for job in running if next(job, True) is None]:
            time.sleep(_POLL_S)
