"""A trace's kernels, copies and memsets in the order of their starts, and the gaps between them."""

import numpy as np
import pandas as pd

from dualmode.attribution.busy import FIRST, last_to_end
from dualmode.exports.model import Export
from dualmode.exports.operations import all_operations

_COLUMNS = ["name", "start_ns", "duration_ns", "device", "launched_ns"]


def gpu_operations(export: Export) -> pd.DataFrame:
    return all_operations(export, _COLUMNS).sort_values("start_ns", kind="stable", ignore_index=True)


def span_ns(operations: pd.DataFrame) -> float:
    return float((operations["start_ns"] + operations["duration_ns"]).max() - operations["start_ns"].min())


def gaps_and_busy_ns(operations: pd.DataFrame) -> tuple[pd.DataFrame, float]:
    """Over all GPUs. A gap has the index of the operation that ends it."""
    several = operations["device"].nunique() > 1
    gpus = [own for _, own in operations.groupby("device", dropna=False)] if several else [operations]
    gaps = pd.concat(map(_gaps, gpus))
    return gaps, float(sum(map(span_ns, gpus)) - gaps["duration_ns"].sum())


def _gaps(operations: pd.DataFrame) -> pd.DataFrame:
    """The holes in the union of one GPU's operations, which are sorted by start."""
    starts = operations["start_ns"].to_numpy(float)
    ends = starts + operations["duration_ns"].to_numpy(float)
    last = last_to_end(ends, np.zeros(len(ends)))
    before = np.flatnonzero((last != FIRST) & (starts > ends[last]))
    after = last[before]
    names = operations["name"].to_numpy()
    return pd.DataFrame(
        {
            "start_ns": ends[after],
            "duration_ns": starts[before] - ends[after],
            "device": operations["device"].to_numpy()[before],
            "after": names[after],
            "before": names[before],
        },
        operations.index[before],
    )
