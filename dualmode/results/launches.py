"""The counters of each launch, and a case's counters from those of its launches."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dualmode.diagnosis.findings import bottlenecks
from dualmode.exports import Export
from dualmode.results.captures import Capture
from dualmode.results.counters import COUNTERS, counter_frame

Columns = dict[str, NDArray[Any]]


class LaunchColumns:
    """Each export's counters and bottlenecks, worked out once for all of its launches."""

    def __init__(self) -> None:
        self._by_export: dict[Export, Columns] = {}

    def of(self, export: Export) -> Columns:
        if export not in self._by_export:
            frame = export.launches
            if export.tool == "ncu" and len(frame):
                frame = pd.concat([frame, counter_frame(export), bottlenecks(export)], axis="columns")
            self._by_export[export] = {str(name): column.to_numpy() for name, column in frame.items()}
        return self._by_export[export]

    def case_counters(self, capture: Capture | None) -> dict[str, object]:
        if capture is None or (longest := capture.longest) is None:
            return {}
        columns, launches = self.of(capture.export), list(capture.launches)
        values: dict[str, object] = {"bottleneck": columns["bottleneck"][longest]}
        for name, counter in COUNTERS.items():
            if counter.combine == "longest" or len(launches) == 1:
                values[name] = columns[name][longest]
            elif counter.combine == "sum":
                values[name] = columns[name][launches].sum()
            else:
                values[name] = _weighted(columns[name][launches], np.array(capture.durations_us))
        return values


def _weighted(values: NDArray[np.float64], weights: NDArray[np.float64]) -> float | None:
    usable = ~np.isnan(values) & (weights > 0)
    return float(np.average(values[usable], weights=weights[usable])) if usable.any() else None
