"""Timing one GPU's cases, with a fresh worker after each one that is lost."""

from collections.abc import Sequence
from pathlib import Path

from dualmode.processes import Child
from dualmode.runs.records import CaseRecord, Measurement
from dualmode.sweep.events import CaseFinished
from dualmode.sweep.job import Task
from dualmode.sweep.supervisor.monitor import WorkerMonitor
from dualmode.sweep.supervisor.pending import PendingCases
from dualmode.sweep.supervisor.supervisor import Steps, Supervisor


def run_alone(monitor: WorkerMonitor) -> Steps:
    """Runs the worker under no profiler."""
    log = Path(monitor.job.log)
    with Child(monitor.command, None, log, log) as child:
        yield from monitor.follow(child.poll)


def time_cases(supervisor: Supervisor, device: int, tasks: Sequence[Task]) -> Steps:
    pending = PendingCases(tasks, supervisor.tell)
    while pending.tasks:
        with supervisor.monitor("bench", device, list(pending.tasks.values()), pending.prepare) as monitor:
            yield from run_alone(monitor)
            pending.remove(monitor.ended)
            # A record may have been written just before the end.
            if monitor.task and (record := supervisor.folder.read_case(monitor.task.spec)):
                pending.remove([record.spec.id])
                supervisor.tell(CaseFinished("bench", record.spec, record.status))
            lost = pending.settle(monitor)
        if lost and monitor.task:
            rows = tuple(
                Measurement(variant=variant, regime=regime, status="failed", notes=(note,))
                for regime in supervisor.request.bench.regimes[: 1 if "" in lost else None]
                for variant, note in lost.items()
            )
            supervisor.folder.write_case(CaseRecord(spec=monitor.task.spec, machine=monitor.machine, measurements=rows))
            supervisor.tell(CaseFinished("bench", monitor.task.spec, "failed"))
