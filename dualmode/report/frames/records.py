"""The frames as flat records, for `--json`."""

import math
from typing import Any

import pandas as pd

from dualmode.report.frames.breakdown import breakdown_frame, waste_frame
from dualmode.report.frames.cases import case_frame
from dualmode.report.frames.kernels import kernel_frame
from dualmode.report.frames.program import program_frame
from dualmode.results.model import RunSet


def flat_records(results: RunSet) -> list[dict[str, Any]]:
    """What the terminal shows: the rows of report.csv, or those of kernels.csv for whatever was only profiled.

    A program that was timed has the rows of program.csv.
    """
    timed = [_plain_record(record) for record in program_frame(results).to_dict("records")]
    if timed:
        results = RunSet([run for run in results.runs if not run.times], results.bare)
    cases, kernels = case_frame(results), kernel_frame(results)
    if results.profile_only:
        frames = [kernels, cases[~cases["case_id"].isin(kernels["case_id"])]]
    else:
        frames = [cases, kernels[kernels["case_id"].isna()]]
    records: list[dict[Any, Any]] = [record for frame in frames for record in frame.to_dict("records")]
    for program in results.programs:
        if not program.launches and (timeline := program.timeline):
            totals: dict[str, Any] = {"memory": timeline.copies, "api": timeline.api_calls, "range": timeline.ranges}
            for kind, found in totals.items():
                records += [
                    vars(t) | {"tool": program.recording.tool, "kind": kind, "source": program.name} for t in found
                ]
    return [*timed, *map(_plain_record, records)]


def explained_records(results: RunSet) -> list[dict[str, Any]]:
    """The rows of breakdown.csv, waste.csv and report.csv, told apart by `record`."""
    frames = {"kernel": breakdown_frame(results), "waste": waste_frame(results), "case": case_frame(results)}
    records = ({**record, "record": kind} for kind, frame in frames.items() for record in frame.to_dict("records"))
    return list(map(_plain_record, records))


def _plain_record(record: dict[Any, Any]) -> dict[str, Any]:
    return {str(name): _plain(value) for name, value in record.items()}


def _plain(value: object) -> object:
    missing = value is pd.NA or (isinstance(value, float) and not math.isfinite(value))
    return None if missing else value
