"""The exit status that a run stands for."""

from dualmode.errors import MachineError, MeasurementError
from dualmode.results.sanitized import verdicts_of
from dualmode.runs.folder import StoredRun, cases_profiled
from dualmode.runs.records import Purpose


def exit_status(run: StoredRun) -> int:
    """1 for a wrong or failed case in any stage, and for cases that a failed profiler or sanitizer left out.

    A missing or denied profiler gives 3 if there is nothing else in the run, and 0 beside timed cases.
    """
    records = [profile.record for profile in run.profiles]
    statuses = {*(case.status for case in run.cases), *(case.status for record in records for case in record.cases)}
    failed = {record.purpose for record in records if record.status == "failed"}
    if statuses & {"failed", "wrong"} or any(_incomplete(run, purpose) for purpose in failed):
        return MeasurementError.exit_status
    if not all(verdict.passed for case in verdicts_of(run).values() for verdict in case.values()):
        return MeasurementError.exit_status
    if not run.cases and any(record.status == "unavailable" for record in records):
        return MachineError.exit_status
    return 0


def _incomplete(run: StoredRun, purpose: Purpose) -> bool:
    wanted = [record.spec.id for record in run.cases if record.rows_to_profile(purpose)]
    return not run.cases or not cases_profiled(run.profiles, purpose).issuperset(wanted)
