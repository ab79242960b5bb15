"""The frame of kernels.csv."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from dualmode.exports import Export
from dualmode.exports.cells import gpu_name
from dualmode.results.counters import COUNTERS
from dualmode.results.join import Row
from dualmode.results.launches import LaunchColumns
from dualmode.runs.names import axes_text

MAIN_COUNTERS = (
    "achieved_occupancy_pct",
    "theoretical_occupancy_pct",
    "dram_read_bytes",
    "dram_write_bytes",
    "l2_hit_pct",
    "top_stall",
    "bottleneck",
)
FURTHER_COUNTERS = tuple(name for name in COUNTERS if name not in MAIN_COUNTERS)
KERNEL_COLUMNS = (
    *("tool", "kernel", "launches", "duration_ns", *MAIN_COUNTERS),
    *("workload", "variant", "case", "case_id", "gpu", "source", "start_ns", "stream", "grid", "block"),
    *("ranges", *FURTHER_COUNTERS),
)
_WHOLE = ("launches", "stream", "registers", *(name for name, counter in COUNTERS.items() if counter.unit == "bytes"))


def kernel_frame(rows: Sequence[Row], loose: Iterable[tuple[str, Export]], columns: LaunchColumns) -> pd.DataFrame:
    """The launches inside the rows' ranges, ncu's first, then every launch of the named exports that have no cases."""
    owners: dict[Export, dict[int, Row]] = {}
    for purpose in ("counters", "trace"):
        for row in rows:
            if capture := row.captures.get(purpose):
                owners.setdefault(capture.export, {}).update(dict.fromkeys(capture.launches, row))
    parts = []
    for export, owner in owners.items():
        launches = sorted(owner)
        cases = pd.DataFrame([_case_columns(owner[launch]) for launch in launches])
        source = f"{export.path.parent.name}/{export.path.name}"
        parts.append(_launches(export, launches, columns).assign(source=source).join(cases))
    for name, export in loose:
        part = _launches(export, list(range(len(export.launches))), columns)
        parts.append(part.assign(source=name, gpu=part["device"].map(gpu_name)))
    parts = [part.reindex(columns=KERNEL_COLUMNS) for part in parts if len(part)]
    frame = pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=KERNEL_COLUMNS)
    return with_whole_numbers(frame)


def with_whole_numbers(frame: pd.DataFrame, further: Iterable[str] = ()) -> pd.DataFrame:
    """Counts as integers that may be missing, since NaN would turn 268442624 into 268442624.0."""
    names = [name for name in (*_WHOLE, *further) if name in frame]
    finite = frame[names].astype(float).replace([np.inf, -np.inf], np.nan)
    return frame.assign(**{name: finite[name].round().astype("Int64") for name in names})


def _launches(export: Export, launches: list[int], columns: LaunchColumns) -> pd.DataFrame:
    found = {name: values[launches] for name, values in columns.of(export).items()}
    spelt = {name: [_triple(size) for size in found[name]] for name in ("grid", "block")}
    spelt["ranges"] = [" > ".join(names) or None for names in found["ranges"]]
    return pd.DataFrame(found | spelt).assign(tool=export.tool)


def _case_columns(row: Row) -> dict[str, str | None]:
    case = axes_text(row.spec.params)
    spec = row.spec
    return {"workload": spec.workload, "variant": row.variant, "case": case or None, "case_id": spec.id, "gpu": row.gpu}


def _triple(size: object) -> str | None:
    return "x".join(map(str, size)) if isinstance(size, tuple) else None
