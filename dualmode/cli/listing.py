"""`dualmode list`"""

import json
from typing import Annotated

from typer import Argument

from dualmode.cli.options import Json, Selection, grouped
from dualmode.errors import UsageError


@grouped
def command(
    selection: Selection,
    targets: Annotated[list[str] | None, Argument(metavar="[TARGET]...", help="Lists its axes and cases.")] = None,
    as_json: Json = False,
) -> None:
    """List the built-in workloads, or the cases that a run would have. Needs no GPU."""
    from rich.console import Console

    from dualmode.cli.sweeping import select
    from dualmode.report.terminal.listing import case_records, render_cases, render_workloads, workload_records
    from dualmode.workloads.loading.target import built_in_names, describe

    if targets:
        workloads, cases = select(targets, selection, stand_ins=True)
        records, shown = case_records(cases), None if as_json else render_cases(workloads, cases)
    elif selection.param or selection.shapes:
        raise UsageError("-p and --shapes need a TARGET whose cases to list.")
    else:
        workloads = tuple(info for name in built_in_names() for info in describe(name))
        records, shown = workload_records(workloads), None if as_json else render_workloads(workloads)
    if shown is None:
        print(json.dumps(records, indent=2))
    else:
        Console(markup=False, highlight=False, emoji=False).print(shown)
