"""The frame of program.csv."""

from collections.abc import Iterator

import pandas as pd

from dualmode.results.model import RunSet
from dualmode.results.repeats.times import CACHE, OperationTime, ProgramTimes
from dualmode.statistics import Interval
from dualmode.text.units import format_extent

_TEXTS = ("scope", "name", "grid", "block", "cache", "tool", "gpu", "program")
PROGRAM_COLUMNS = (
    *("scope", "name", "grid", "block", "launches", "traced_time_us", "traced_low_us", "traced_high_us"),
    *("traced_total_us", "share_pct", "runs", "cache", "tool", "gpu", "program"),
)

Record = dict[str, object]


def program_frame(results: RunSet) -> pd.DataFrame:
    records = [_shared(times) | record for times in results.timed_programs for record in _records(times)]
    kinds = {name: object if name in _TEXTS else int if name == "runs" else float for name in PROGRAM_COLUMNS}
    return pd.DataFrame(records, columns=[*PROGRAM_COLUMNS, *["run"] * (len(results.runs) > 1)]).astype(kinds)


def _shared(times: ProgramTimes) -> Record:
    tool, gpus = times.typical.stored.record.tool, ", ".join(times.gpus) or None
    source = {"program": times.name, "run": str(times.path)}
    return {"runs": len(times.runs), "cache": CACHE, "tool": tool, "gpu": gpus, **source}


def _records(times: ProgramTimes) -> Iterator[Record]:
    for scope, lines in (("span", [times.span]), ("part", times.parts), ("pause", times.pauses)):
        for line in lines:
            yield {"scope": scope, "name": line.name, "share_pct": line.share_pct, **_time(line.time_us)}
    for operation in times.operations:
        yield _operation("kernel" if operation.key.is_kernel else "copy", operation)
        yield from (_operation("shape", shape) for shape in operation.shapes)


def _operation(scope: str, operation: OperationTime) -> Record:
    grid, block = map(format_extent, operation.key.shape or (None, None))
    return {
        "scope": scope,
        "name": str(operation.key.name),
        "grid": grid,
        "block": block,
        "launches": operation.launches,
        "runs": operation.runs,
        **_time(operation.time_us),
        "traced_total_us": operation.total_us,
        "share_pct": operation.share_pct,
    }


def _time(time_us: Interval) -> Record:
    return {"traced_time_us": time_us.value, "traced_low_us": time_us.low, "traced_high_us": time_us.high}
