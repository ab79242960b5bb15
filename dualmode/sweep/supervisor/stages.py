"""Running the stages in turn, each on all the GPUs at once."""

from collections.abc import Sequence

from dualmode.runs.records import Note
from dualmode.runs.sanitized import CHECKS
from dualmode.sweep.events import Remark, StageStarted
from dualmode.sweep.job import Task
from dualmode.sweep.request import Stage
from dualmode.sweep.supervisor.bench_stage import time_cases
from dualmode.sweep.supervisor.plan import GpuSlot, assign, remaining
from dualmode.sweep.supervisor.supervisor import Steps, Supervisor, run_together


def run_stages(supervisor: Supervisor, slots: Sequence[GpuSlot]) -> None:
    request = supervisor.request
    if any(check in request.stages for check in CHECKS):
        from dualmode.exports.tools import find_tool  # its package loads pandas

        find_tool("compute-sanitizer", request.profile)  # missed now, rather than after hours of timing
    for stage in request.stages:
        if stage == "cache" and _ncu_unavailable(supervisor):
            continue
        tasks = remaining(supervisor.folder, stage, request.cases, timed="bench" in request.stages)
        shares = {slot.index: share for slot, share in assign(tasks, slots).items() if share}
        count = sum(map(len, shares.values()))
        if count < len(tasks):
            evidence = f"{len(tasks) - count} cases were timed on a GPU model that is not here, so they lack {stage}."
            supervisor.tell(Remark(Note("other-gpu", evidence, "Add --resume on that model.")))
        if shares:
            supervisor.tell(StageStarted(stage, count))
            run_together(_run_stage(supervisor, stage, index, share) for index, share in shares.items())


def _run_stage(supervisor: Supervisor, stage: Stage, device: int, tasks: Sequence[Task]) -> Steps:
    if stage == "bench":
        return time_cases(supervisor, device, tasks)
    if stage in CHECKS:
        from dualmode.sweep.supervisor.sanitize_stage import SanitizeStage

        return SanitizeStage(supervisor, stage, device, tasks).run()
    from dualmode.sweep.supervisor.profile_stage import ProfileStage  # the first worker need not wait for pandas

    return ProfileStage(supervisor, stage, device, tasks).run()


def _ncu_unavailable(supervisor: Supervisor) -> bool:
    records = (profile.record for profile in supervisor.folder.read_profiles())
    return any(record.purpose == "counters" and record.status == "unavailable" for record in records)
