"""How a case, and a whole run, turned out."""

from dualmode.errors import MachineError, MeasurementError
from dualmode.runs.folder import StoredRun
from dualmode.runs.records import CaseRecord, Status
from dualmode.sweep.request import Stage
from dualmode.sweep.supervisor.plan import cases_profiled, profile_task

_WORST_FIRST: tuple[Status, ...] = ("failed", "wrong", "ok", "skipped")


def case_status(record: CaseRecord) -> Status:
    return min((row.status for row in record.measurements), key=_WORST_FIRST.index, default="skipped")


def exit_status(run: StoredRun) -> int:
    """1 for a wrong or failed case in any stage, and for cases that a failed profiler left out.

    A missing or denied profiler gives 3 if there is nothing else in the run, and 0 beside timed cases.
    """
    records = [profile.record for profile in run.profiles]
    statuses = {*map(case_status, run.cases), *(case.status for record in records for case in record.cases)}
    failed = {record.purpose for record in records if record.status == "failed"}
    if statuses & {"failed", "wrong"} or any(_incomplete(run, stage) for stage in failed):
        return MeasurementError.exit_status
    if not run.cases and any(record.status == "unavailable" for record in records):
        return MachineError.exit_status
    return 0


def _incomplete(run: StoredRun, stage: Stage) -> bool:
    wanted = [record.spec.id for record in run.cases if profile_task(stage, record)]
    return not run.cases or not cases_profiled(run.profiles, stage).issuperset(wanted)
