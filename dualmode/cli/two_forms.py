"""Commands that take either a workload, or any program after `--`."""

import dataclasses
import re
import shlex
import shutil
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import typer
from typer.core import TyperCommand

from dualmode.cli.options import TraceOptions
from dualmode.errors import UsageError

if TYPE_CHECKING:
    from dualmode.profiling.program import ProfiledProgram, ProgramRequest
    from dualmode.results.model import RunSet
    from dualmode.runs.folder import RunFolder
    from dualmode.runs.settings import CacheChoice, ProfileSettings

_PROGRAM = "dualmode.program"

Profiling = Callable[["RunFolder", Sequence[str], Callable[[str], None]], "ProfiledProgram"]
"""Is given the run folder, the command line, and a function to call with each profiler's name as it starts."""


class TwoForms(TyperCommand):
    """The parser drops `--`, so the program is split off before it."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        with_value = {name for param in self.params if not getattr(param, "is_flag", True) for name in param.opts}
        words = iter(enumerate(args))
        for index, word in words:
            if word == "--":
                if self.names_workloads(args[index + 1 :]):
                    break
                ctx.meta[_PROGRAM] = tuple(args[index + 1 :])
                return super().parse_args(ctx, args[:index])
            if word in with_value:
                next(words, None)
            elif _is_program(word):
                corrected = shlex.join(["dualmode", str(self.name), *args[:index], "--", *args[index:]])
                raise UsageError(f"{word} is a program, not a workload. Put -- before it: {corrected}")
        return super().parse_args(ctx, args)

    def names_workloads(self, words: Sequence[str]) -> bool:
        """Whether these words after `--` are targets all the same."""
        return False


class WorkloadsFirst(TwoForms):
    """For `bench`, where scripts may put `--` before a workload."""

    def names_workloads(self, words: Sequence[str]) -> bool:
        return all(map(_is_target, words))


def program_of(ctx: typer.Context, targets: Sequence[str] | None) -> tuple[str, ...] | None:
    """None for a workload."""
    words: tuple[str, ...] | None = ctx.meta.get(_PROGRAM)
    if bool(targets) == (words is not None):
        command = f"dualmode {ctx.command.name}"
        raise UsageError(f"Give either a workload or a program, as in `{command} gemm` or `{command} -- ./app ARGS`.")
    return words


def given_options(*groups: Any) -> list[str]:
    fields = ((group, field) for group in groups for field in dataclasses.fields(group))
    return [field.name for group, field in fields if getattr(group, field.name) != field.default]


def typed_options(ctx: typer.Context) -> list[str]:
    """Also those that were given their default value."""
    sources = {name: ctx.get_parameter_source(name) for name in ctx.params}
    return [name for name, source in sources.items() if source and source.name == "COMMANDLINE"]


def refuse(ctx: typer.Context, given: Sequence[str], names: Sequence[str], needs: str) -> None:
    """An option that would do nothing is an error, since the user would take the result for what they asked."""
    for param in ctx.command.params:
        if param.name in names and param.name in given:
            raise UsageError(f"{param.opts[0]} needs {needs}.")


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
        logs = f"The program's output and {stored.record.tool}'s own files are in {stored.folder}."
        if result.error and not stored.record.exports:
            raise type(result.error)(f"{result.error}\n{logs}")
        results = RunSet.of(result.run)
        page = write_report(results, folder.path)
    show(results)
    say(f"{logs}\nReport: {page}")
    raise typer.Exit(result.error.exit_status if result.error else 0)


def _is_program(word: str) -> bool:
    return not word.startswith("-") and shutil.which(word) is not None and not _is_target(word)


def _is_target(word: str) -> bool:
    from dualmode.suite import BUILT_IN

    return word in BUILT_IN or bool(re.search(r"\.py(:[^/]*)?$", word))
