"""The `dualmode` command and its subcommands."""

from typing import Annotated

import typer

from dualmode.cli import compare, doctor, explain, listing, profile, report, timing
from dualmode.cli.two_forms import TwoForms, WorkloadsFirst
from dualmode.version import __version__

app = typer.Typer(
    name="dualmode",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
app.command("run", short_help="Time a workload, profile it, and write one report.")(timing.run)
app.command("bench", cls=WorkloadsFirst, short_help="Time a workload and check its result, or time any program.")(
    timing.bench
)
app.command("explain", cls=TwoForms, short_help="Show where a step's time goes, and why.")(explain.command)
app.command("profile", cls=TwoForms, short_help="Profile a workload or a program with ncu or nsys.")(profile.command)
app.command("report", short_help="Build a report from runs, Nsight exports or PyTorch traces.")(report.command)
app.command("compare")(compare.command)
app.command("list")(listing.command)
app.command("doctor", short_help="Check this machine, and say how to fix what fails.")(doctor.command)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"dualmode {__version__}")
        raise typer.Exit


@app.callback()
def _about(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Time a GPU kernel with CUDA events, profile it with Nsight, and read both in one report."""
