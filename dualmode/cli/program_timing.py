"""`dualmode bench -- PROGRAM`, for one build or two."""

import os
import shlex
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

import typer
from rich.console import Console
from rich.text import Text

from dualmode.cli.options import Outputs, TraceOptions
from dualmode.cli.output import say, show
from dualmode.cli.program_profiling import traced_program, where_logs_are
from dualmode.errors import MeasurementError, UsageError
from dualmode.profiling.program import ProgramRequest
from dualmode.results.model import RunSet
from dualmode.runs.folder import BUILDS, REPORT_FILES
from dualmode.runs.lock import locked_run_folder
from dualmode.runs.records import Note
from dualmode.runs.settings import ProfileSettings
from dualmode.runs.writing import write_whole
from dualmode.sweep.program_runs import Build, FailedTurn, Turn, check_runs, repeat_programs
from dualmode.text.escaping import quoted
from dualmode.text.units import parse_percent


def time_program(
    words: Sequence[str], baseline: str | None, threshold: str | None, runs: int, trace: TraceOptions, outputs: Outputs
) -> NoReturn:
    """`threshold` is None for the default of `compare`."""
    check_runs(runs)
    if threshold is not None:
        parse_percent(threshold)
    program = traced_program(words, trace, ProfileSettings(), outputs.timeout)
    other = None if baseline is None else _baseline_program(baseline, program)
    with ExitStack() as stack:
        folder = stack.enter_context(locked_run_folder(outputs.output, Path(program.command[0]).name))
        builds = [Build(program, folder)]
        if other:
            folders = (stack.enter_context(locked_run_folder(folder.path / name, "")) for name in BUILDS)
            builds = list(map(Build, (other, program), folders, BUILDS))
        with _progress(builds) as tell:
            failed = repeat_programs(builds, runs, ("dualmode", *sys.argv[1:]), tell)
        if other:
            _conclude_two(builds, failed, folder.path, threshold, outputs.as_json)
        else:
            _conclude_one(builds[0], failed, outputs.as_json)
    raise typer.Exit(failed.error.exit_status if failed else 0)


def _baseline_program(text: str, program: ProgramRequest) -> ProgramRequest:
    """One word replaces the program and keeps its arguments. Several are the whole command."""
    try:
        first, *rest = [text] if shutil.which(text) else shlex.split(text) or [""]
    except ValueError as error:
        raise UsageError(f"--baseline {quoted(text)} is not a valid command: {str(error).lower()}.") from error
    if not first:
        raise UsageError("--baseline needs the other build, as in `--baseline ./app-old`.")
    try:
        return replace(program, command=(os.path.expanduser(first), *(rest or program.command[1:])))  # noqa: PTH111
    except UsageError as error:
        cause = str(error).replace(f"`-- python {first}`", f'`--baseline "python {first} ARGS"`')
        raise UsageError(f"--baseline: {cause}") from error


@contextmanager
def _progress(builds: Sequence[Build]) -> Iterator[Callable[[Turn | Note], None]]:
    """A log gets a line for each run. On Ctrl-C, it says where the finished runs are."""
    console = Console(stderr=True)
    try:
        with console.status("") as status:

            def tell(event: Turn | Note) -> None:
                if isinstance(event, Turn) and console.is_terminal:
                    status.update(Text(f"Tracing {event}"))
                else:
                    say(f"Tracing {event}" if isinstance(event, Turn) else str(event))

            yield tell
    except KeyboardInterrupt:
        if all(any(each.record.status == "ok" for each in build.folder.read_profiles()) for build in builds):
            _say_saved(builds)
        raise


def _conclude_one(build: Build, failed: FailedTurn | None, as_json: bool) -> None:
    results = RunSet.of(build.folder.read())
    if not (page := _report(results, build)):
        _stop(failed, results)
    show(results, as_json)
    logs = failed.logs if failed else build.folder.path / "profiles"
    say(f"{where_logs_are(build.program.tool, logs)}\nReport: {page}")


def _conclude_two(
    builds: Sequence[Build], failed: FailedTurn | None, folder: Path, threshold: str | None, as_json: bool
) -> None:
    from dualmode.cli.compare_outputs import show_comparison
    from dualmode.comparison.compare import compare
    from dualmode.report.comparison.html import render_html

    sides = [RunSet.of(build.folder.read()) for build in builds]
    pages = list(map(_report, sides, builds))
    if failed or not all(pages):
        if all(pages):
            _say_saved(builds)
        _stop(failed, sides[bool(pages[0])])
    comparison = compare(*sides) if threshold is None else compare(*sides, threshold=parse_percent(threshold))
    comparison = replace(comparison, is_gate=False)
    write_whole(page := folder / REPORT_FILES[-1], render_html(comparison).encode())
    show_comparison(comparison, as_json)
    say(f"Report: {page}\nEach build's own report: {pages[0]} and {pages[1]}")
    gate = _command_to_see(builds, *(("--threshold", threshold) if threshold else ()))
    say(f"To exit with 1 on a regression, run: {gate}")


def _report(results: RunSet, build: Build) -> Path | None:
    from dualmode.report.files import write_report

    return write_report(results, build.folder.path) if results.timed_programs else None


def _stop(failed: FailedTurn | None, results: RunSet) -> NoReturn:
    if failed is None:
        raise MeasurementError(f"{results.name} has no run with a time. {' '.join(map(str, results.notes))}")
    logs = where_logs_are(failed.turn.build.program.tool, failed.logs)
    raise type(failed.error)(f"Stopped in {failed.turn}. {failed.error}\n{logs}")


def _say_saved(builds: Sequence[Build]) -> None:
    say(f"The finished runs are saved. To see them, run: {_command_to_see(builds)}")


def _command_to_see(builds: Sequence[Build], *options: str) -> str:
    folders = [str(build.folder.path) for build in builds]
    return shlex.join(["dualmode", "compare" if len(builds) > 1 else "report", *folders, *options])
