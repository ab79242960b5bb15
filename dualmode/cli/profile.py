"""`dualmode profile`, in its two forms: a workload, or any program after `--`."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Option

from dualmode.cli.grouping import grouped
from dualmode.cli.options import (
    DataOptions,
    Kernel,
    Placement,
    ProfilerOptions,
    Selection,
    TargetsUnlessProgram,
    TimingOptions,
)
from dualmode.cli.program_profiling import run_program
from dualmode.cli.two_forms import given_options, program_of, refuse

if TYPE_CHECKING:
    from dualmode.profiling.program import ProfiledProgram
    from dualmode.runs.folder import RunFolder

_NEED_WORKLOAD = ("param", "shapes", "variant", "fill", "seed", "warmup", "resume", "devices", "slurm")
_NEED_PROGRAM = ("from_start", "launch_skip", "launch_count")
_NEED_NCU = ("section_set", "section", "metrics", "replay_mode", "ncu_arg", "kernel", "launch_skip", "launch_count")


@dataclass(frozen=True)
class LaunchOptions:
    """Which of them are profiled."""

    from_start: Annotated[
        bool, Option("--from-start", help="Profile a program from its start, not from cudaProfilerStart.")
    ] = False
    kernel: Kernel = None
    launch_skip: Annotated[int | None, Option(min=0, metavar="N", help="Skip a program's first N launches (ncu).")] = (
        None
    )
    launch_count: Annotated[
        int | None,
        Option(min=0, metavar="N", help="Profile N of a program's launches, or all with 0 (ncu).  [default: 100]"),
    ] = None


@grouped
def command(
    ctx: typer.Context,
    *,
    targets: TargetsUnlessProgram = None,
    tool: Annotated[Literal["ncu", "nsys"], Option(help="ncu for counters, nsys for a timeline.")] = "ncu",
    launches: LaunchOptions,
    counters: ProfilerOptions,
    selection: Selection,
    data: DataOptions,
    placement: Placement,
) -> None:
    """Profile one iteration of a workload, or any program, and name the bottlenecks.

    \b
    dualmode profile gemm -p size=1024
    dualmode profile [--from-start] -- ./app ARGS
    """
    from dualmode.cli.sweeping import bench_settings, profile_settings, sweep
    from dualmode.runs.methods import TOOLS

    words = program_of(ctx, targets)
    given = given_options(launches, counters, selection, data, placement)
    settings = profile_settings(counters, **dataclasses.asdict(launches))
    if TOOLS[tool].has_counters:
        refuse(ctx, given, ("nsys_arg",), "--tool nsys")
    else:
        refuse(ctx, given, _NEED_NCU if targets else (*_NEED_NCU, "cache"), "--tool ncu")
    if targets:
        refuse(
            ctx,
            given,
            _NEED_PROGRAM,
            "a program after --. For a workload, dualmode profiles one iteration of each case",
        )
        sweep((TOOLS[tool].purpose,), targets, selection, placement, bench_settings(data, TimingOptions()), settings)
    else:
        from dualmode.cli.output import show
        from dualmode.profiling.program import ProgramRequest, profile_program

        refuse(ctx, given, [name for name in given if name.startswith(_NEED_WORKLOAD)], "a workload, not a program")
        program = ProgramRequest(
            command=words or (), tool=tool, settings=settings, cache=data.cache, timeout_s=placement.timeout
        )

        def profiling(
            folder: "RunFolder", invocation: Sequence[str], on_start: Callable[[str], None]
        ) -> "ProfiledProgram":
            on_start(tool)
            return profile_program(program, folder, invocation)

        run_program(program.command[0], placement.output, profiling, partial(show, as_json=placement.as_json))
