"""A sweep as a Slurm job array. The command stays to follow the shards, and submits again any that ends early."""

import dataclasses
import time
from collections.abc import Sequence
from dataclasses import dataclass

from dualmode import processes
from dualmode.errors import MachineError, UsageError
from dualmode.runs.folder import cases_profiled
from dualmode.runs.records import CaseSpec, Note
from dualmode.runs.sanitized import CHECKS
from dualmode.sweep.entries import Done, Refused
from dualmode.sweep.events import Remark, StageFinished, StageStarted
from dualmode.sweep.journal import Journal
from dualmode.sweep.request import Stage
from dualmode.sweep.slurm.cluster import Cluster
from dualmode.sweep.slurm.shard import ShardEntry, run_shard
from dualmode.sweep.supervisor.plan import deal, remaining
from dualmode.sweep.supervisor.supervisor import Supervisor

_FRUITLESS_JOBS = 3
"""Jobs in a row that a shard may lose without finishing a case."""
_POLL_S = 0.5
_QUEUE_POLL_S = 5.0


@dataclass(eq=False)
class _Shard:
    cases: list[CaseSpec]
    journal: Journal[ShardEntry]
    left: int = 0
    job: str | None = None
    fruitless: int = 0
    refusal: str = ""
    done: bool = False


def run_on_slurm(supervisor: Supervisor, cluster: Cluster) -> None:
    _Array(supervisor, cluster).run()


class _Array:
    def __init__(self, supervisor: Supervisor, cluster: Cluster) -> None:
        self._supervisor, self._cluster = supervisor, cluster
        self._totals = {stage: self._unstored(stage, supervisor.request.cases) for stage in supervisor.request.stages}
        self._failure: str | None = None

    def run(self) -> None:
        shards = self._split()
        next_look = 0.0
        while shards := [shard for shard in shards if not shard.done]:
            if waiting := [shard for shard in shards if shard.job is None]:
                self._submit(waiting)
                next_look = time.monotonic() + _QUEUE_POLL_S
            time.sleep(_POLL_S)
            queue = None
            if time.monotonic() > next_look:
                queue, next_look = self._cluster.queue(), time.monotonic() + _QUEUE_POLL_S
            for shard in shards:
                self._relay(shard)
                if queue is None or shard.done:
                    continue
                if shard.job not in queue:
                    self._lost(shard)
                elif reason := queue[shard.job]:
                    self._supervisor.tell(
                        Remark(Note("slurm-pending", f"A job is waiting in the queue: {reason}.", level="info"))
                    )
        if self._failure:
            raise MachineError(self._failure)

    def _split(self) -> list[_Shard]:
        request = self._supervisor.request
        assert request.slurm
        folder, timed = self._supervisor.folder, "bench" in request.stages
        unfinished = {
            task.spec.id for stage in request.stages for task, _ in remaining(folder, stage, request.cases, timed)
        }
        shards = [
            _Shard([], Journal(self._supervisor.scratch.absolute() / f"shard-{number}.journal", ShardEntry))
            for number in range(min(request.slurm.jobs, len(unfinished)))
        ]
        for position, spec in enumerate(spec for spec in request.cases if spec.id in unfinished):
            deal(position, shards).cases.append(spec)
        return shards

    def _submit(self, shards: list[_Shard]) -> None:
        supervisor = self._supervisor
        requests = [dataclasses.replace(supervisor.request, cases=tuple(shard.cases)) for shard in shards]
        for shard in shards:
            shard.left, shard.refusal = self._work_left(shard), ""
        calls = [
            (request, supervisor.folder.path.absolute(), shard.journal.path, supervisor.gpu_models)
            for request, shard in zip(requests, shards, strict=True)
        ]
        jobs = self._cluster.submit(run_shard, calls)
        for shard, job in zip(shards, jobs, strict=True):
            shard.job = job
        evidence = f"Slurm job {jobs[0].partition('_')[0]} has {sum(len(shard.cases) for shard in shards)} cases."
        supervisor.tell(
            Remark(Note("slurm-submitted", evidence, "The job is cancelled if you stop this command.", "info"))
        )

    def _work_left(self, shard: _Shard) -> int:
        return sum(self._unstored(stage, shard.cases) for stage in self._supervisor.request.stages)

    def _unstored(self, stage: Stage, cases: Sequence[CaseSpec]) -> int:
        """For a later stage, the most that it can come to: some of those cases may yet fail to be timed."""
        folder = self._supervisor.folder
        if stage == "bench":
            return sum(not folder.case_path(spec).exists() for spec in cases)
        if stage in CHECKS:
            return sum(not folder.sanitized_path(spec, stage).exists() for spec in cases)
        return len({spec.id for spec in cases} - cases_profiled(folder.read_profiles(), stage))

    def _relay(self, shard: _Shard) -> None:
        for entry in shard.journal.read():
            match entry:
                case Done():
                    shard.done = True
                case Refused() if entry.exit_status == UsageError.exit_status:
                    raise entry.error()
                case Refused():  # another node may do better
                    shard.refusal = entry.message
                case StageStarted():
                    if (total := self._totals.pop(entry.stage, None)) is not None:
                        self._supervisor.tell(StageStarted(entry.stage, total))
                case StageFinished():  # in this shard alone
                    pass
                case _:
                    self._supervisor.tell(entry)

    def _lost(self, shard: _Shard) -> None:
        assert shard.job
        log = self._cluster.log(shard.job)
        cause = shard.refusal or "".join(processes.read_log(log).strip().splitlines()[-1:]) or "It left no log."
        evidence = f"Slurm job {shard.job} ended before it had finished its cases. {cause}"
        shard.fruitless = shard.fruitless + 1 if self._work_left(shard) == shard.left else 0
        shard.job = None
        if shard.fruitless < _FRUITLESS_JOBS:
            self._supervisor.tell(Remark(Note("slurm-retry", evidence, "Its remaining cases are submitted again.")))
            return
        shard.done = True
        self._failure = (
            f"{evidence}\n{_FRUITLESS_JOBS} jobs in a row finished none of these cases. The nodes must see the run "
            "folder, the workload and this Python at the same paths, and --slurm-time must be long enough for one "
            "case. Fix that, and run again with --resume."
        )
