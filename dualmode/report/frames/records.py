"""The report as flat records, for `--json`."""

import math
from typing import Any

import pandas as pd

from dualmode.results.model import RunSet
from dualmode.results.timeline import summarise


def flat_records(merged: RunSet) -> list[dict[str, Any]]:
    """What the terminal shows: the rows of report.csv, or those of kernels.csv for whatever was only profiled."""
    kernels = merged.kernels
    if not merged.profile_only:
        frames = [merged.cases, kernels[kernels["case_id"].isna()]]
    else:
        frames = [kernels, merged.cases[~merged.cases["case_id"].isin(kernels["case_id"])]]
    for name, export in merged.programs:
        if export.launches.empty:
            timeline = summarise(export)
            tables = {"memory": timeline.copies, "api": timeline.api_calls, "range": timeline.ranges}
            frames += [table.assign(tool=export.tool, kind=kind, source=name) for kind, table in tables.items()]
    return [{str(name): _plain(value) for name, value in row.items()} for f in frames for row in f.to_dict("records")]


def _plain(value: object) -> object:
    missing = value is pd.NA or (isinstance(value, float) and not math.isfinite(value))
    return None if missing else value
