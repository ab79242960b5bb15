"""`dualmode doctor`"""

import dataclasses
from typing import Annotated

import typer

from dualmode.cli.options import Json, NcuPath, NsysPath
from dualmode.errors import MachineError

_COLOURS = {"ok": "green", "failed": "red", "untried": "yellow"}


def command(
    ncu: NcuPath = None,
    nsys: NsysPath = None,
    timeout: Annotated[float, typer.Option(metavar="SECONDS", help="Ends a probe that hangs.")] = 60,
    as_json: Json = False,
) -> None:
    """Try the driver, the GPU, CuPy, NVML, nvcc, ncu and nsys, and say how to mend what fails."""
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    from dualmode.cli.output import print_result
    from dualmode.doctor.examination import examine
    from dualmode.runs.settings import ProfileSettings

    with Console(stderr=True).status("Trying each part"):
        findings = examine(ProfileSettings(ncu_path=ncu, nsys_path=nsys), timeout)
    if as_json:
        print_result([dataclasses.asdict(finding) for finding in findings], "")
    else:
        table = Table.grid(Column(no_wrap=True), Column(no_wrap=True), Column(overflow="fold"), padding=(0, 2))
        for finding in findings:
            needed = f"\nNeeded for {finding.needed_for}." if finding.status == "failed" else ""
            status = Text(finding.status, _COLOURS[finding.status])
            table.add_row(finding.name, status, Text.assemble(finding.detail, (needed, "dim")))
        print_result(table, "")
    if any(finding.required and finding.status != "ok" for finding in findings):
        raise typer.Exit(MachineError.exit_status)
