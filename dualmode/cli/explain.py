"""`dualmode explain`, in its two forms: a workload, or any program after `--`."""

import dataclasses
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from dualmode.cli.grouping import grouped
from dualmode.cli.options import (
    DataOptions,
    NcuPath,
    Outputs,
    PerfettoPath,
    Placement,
    Selection,
    TargetsUnlessProgram,
    TimingOptions,
    TraceOptions,
    WatchFlag,
)
from dualmode.cli.program_profiling import run_program, traced_program
from dualmode.cli.two_forms import given_options, program_of, refuse

if TYPE_CHECKING:
    from dualmode.results.model import RunSet


@dataclass(frozen=True)
class StepOptions:
    """For a workload alone."""

    lift: Annotated[
        list[str] | None,
        Option(
            metavar="ROW",
            help="Write this row's operator as a workload file. ROW is a row number, source line, module or operator.",
        ),
    ] = None
    watch: WatchFlag = False


@grouped
def command(
    ctx: typer.Context,
    *,
    targets: TargetsUnlessProgram = None,
    top: Annotated[int, Option(min=0, metavar="N", help="Profile the top N kernels with ncu. 0 skips ncu.")] = 3,
    step: StepOptions,
    perfetto: PerfettoPath = None,
    selection: Selection,
    data: DataOptions,
    timing: TimingOptions,
    ncu: NcuPath = None,
    trace: TraceOptions,
    outputs: Outputs,
) -> None:
    """Show where a step's time goes: each kernel's operator and line, wasted time, and the main bottlenecks.

    \b
    dualmode explain step.py
    dualmode explain -- python train.py
    """
    from msgspec.structs import replace

    from dualmode.cli.sweeping import bench_settings, listed, sweep
    from dualmode.cli.timeline_file import check_timeline_file
    from dualmode.runs.settings import ProfileSettings

    words, given = program_of(ctx, targets), given_options(step, selection, data, timing, trace)
    check_timeline_file(perfetto)
    settings = ProfileSettings(ncu_path=ncu, section_set="diagnosis", top=top or None)
    show = partial(_show, as_json=outputs.as_json, perfetto=perfetto)
    if targets:
        refuse(ctx, given, given_options(trace), "a program after --")
        bench = replace(bench_settings(data, timing), explain=True, lift=listed(step.lift))
        placement = Placement(**dataclasses.asdict(outputs))
        sweep(
            ("bench", "counters") if top else ("bench",),
            targets,
            selection,
            placement,
            bench,
            settings,
            step.watch,
            show,
        )
        return

    from dualmode.profiling.explained_program import explain_program

    for_workloads = [name for name in given_options(step, selection, data, timing) if name != "cache"]
    refuse(ctx, given, for_workloads, "a workload, not a program")
    program = traced_program(words or (), trace, settings, outputs.timeout, data.cache)
    run_program(program.command[0], outputs.output, partial(explain_program, program), show)


def _show(results: "RunSet", as_json: bool, perfetto: Path | None) -> None:
    from dualmode.cli.output import show
    from dualmode.cli.timeline_file import save_timeline

    show(results, as_json, explained=True)
    save_timeline(results, perfetto)
