"""The end of a sweep: its table, its notes and its report's files."""

from collections.abc import Callable

from dualmode.cli.output import say
from dualmode.errors import MachineError
from dualmode.results.model import RunSet
from dualmode.results.status import exit_status
from dualmode.runs.folder import StoredRun
from dualmode.workloads.variant_choice import require_known_variants

Show = Callable[[RunSet], None]


def conclude(run: StoredRun, show: Show, after_table: Callable[[], None] = lambda: None) -> int:
    """Returns the exit status. The table comes first, since the files take a second or two."""
    status = exit_status(run)
    if status == MachineError.exit_status and all(profile.record.empty for profile in run.profiles):
        causes = dict.fromkeys(str(note) for profile in run.profiles for note in profile.record.notes)
        raise MachineError("\n".join([*causes, f"The profiler's own files are in {run.profiles[0].folder}."]))
    results = RunSet.of(run)
    try:
        show(results)
        after_table()
    finally:
        from dualmode.report.files import write_report

        assert run.path
        page = write_report(results, run.path)
    say(f"Report: {page}")
    require_known_variants(run)
    return status
