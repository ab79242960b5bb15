"""The frame of breakdown.csv."""

from collections.abc import Callable, Mapping
from typing import Any

import pandas as pd

from dualmode.results.breakdown import KernelShare
from dualmode.results.model import RunSet
from dualmode.results.row import Row
from dualmode.runs.names import axes_text

_COLUMNS: Mapping[str, tuple[Any, Callable[[Row, KernelShare], object]]] = {
    "workload": (None, lambda row, kernel: row.spec.workload),
    "variant": (None, lambda row, kernel: row.variant),
    "case": (None, lambda row, kernel: axes_text(row.spec.params) or None),
    "regime": (None, lambda row, kernel: row.regime),
    "kernel": (None, lambda row, kernel: str(kernel.name)),
    "launches": (float, lambda row, kernel: kernel.launches),
    "time_us": (float, lambda row, kernel: kernel.time_us),
    "share_pct": (float, lambda row, kernel: kernel.share_pct),
    "grid": (None, lambda row, kernel: " + ".join(kernel.grids) or None),
    "block": (None, lambda row, kernel: " + ".join(kernel.blocks) or None),
    "registers": ("Int64", lambda row, kernel: kernel.registers),
    "block_shared_bytes": ("Int64", lambda row, kernel: kernel.shared_bytes),
    "case_id": (None, lambda row, kernel: row.spec.id),
}


def breakdown_frame(results: RunSet) -> pd.DataFrame:
    """`launches` is a mean, and so not whole, only where the calls differ."""
    lines = [(run, row, kernel) for run in results.runs for row in run.rows for kernel in row.breakdown]
    columns = {
        name: pd.Series([cell(row, kernel) for _, row, kernel in lines], dtype=dtype)
        for name, (dtype, cell) in _COLUMNS.items()
    }
    if (columns["launches"] % 1 == 0).all():
        columns["launches"] = columns["launches"].astype("int64")
    if results.has_rows_of_several_runs:
        columns["run"] = pd.Series([str(run.path) for run, _, _ in lines])
    return pd.DataFrame(columns)
