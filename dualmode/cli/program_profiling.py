"""Runs a user's program under a profiler, for the commands that take one after `--`."""

import shlex
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import typer

from dualmode.cli.options import TraceOptions

if TYPE_CHECKING:
    from dualmode.profiling.program import ProfiledProgram, ProgramRequest
    from dualmode.results.model import RunSet
    from dualmode.runs.folder import RunFolder
    from dualmode.runs.settings import CacheChoice, ProfileSettings

Profiling = Callable[["RunFolder", Sequence[str], Callable[[str], None]], "ProfiledProgram"]
"""Is given the run folder, the command line, and a function to call with each profiler's name as it starts."""


def traced_program(
    words: Sequence[str],
    trace: TraceOptions,
    settings: "ProfileSettings",
    timeout_s: float | None,
    cache: "CacheChoice" = "cold",
) -> "ProgramRequest":
    from msgspec.structs import replace

    from dualmode.profiling.arguments import WITHOUT_RANGES
    from dualmode.profiling.program import ProgramRequest
    from dualmode.runs.methods import TOOL_FOR

    further = tuple(trace.nsys_arg or ())
    return ProgramRequest(
        command=tuple(words),
        tool=TOOL_FOR["trace"],
        settings=replace(settings, nsys_path=trace.nsys, nsys_args=further, from_start=not trace.profiler_ranges),
        cache=cache,
        timeout_s=timeout_s,
        to_trace_all=WITHOUT_RANGES,
    )


def where_logs_are(tool: str, folder: Path) -> str:
    return f"The program's output and {tool}'s own files are in {folder}."


def run_program(name: str, output: Path | None, profiling: Profiling, show: Callable[["RunSet"], None]) -> NoReturn:
    from rich.console import Console

    from dualmode.cli.output import say
    from dualmode.report.files import write_report
    from dualmode.results.model import RunSet
    from dualmode.runs.lock import locked_run_folder

    with locked_run_folder(output, Path(name).name) as folder:
        try:
            with Console(stderr=True).status("") as status:
                result = profiling(
                    folder, ("dualmode", *sys.argv[1:]), lambda tool: status.update(f"Running the program under {tool}")
                )
        except KeyboardInterrupt:
            if any(profile.record.exports for profile in folder.read_profiles()):
                say(f"The results so far are saved. To see them, run: dualmode report {shlex.quote(str(folder.path))}")
            raise
        stored = result.run.profiles[-1]  # nsys's, where both have run
        logs = where_logs_are(stored.record.tool, stored.folder)
        if result.error and not stored.record.exports:
            raise type(result.error)(f"{result.error}\n{logs}")
        results = RunSet.of(result.run)
        page = write_report(results, folder.path)
    show(results)
    say(f"{logs}\nReport: {page}")
    raise typer.Exit(result.error.exit_status if result.error else 0)
