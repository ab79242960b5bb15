"""The step in a trace that nsys or torch.profiler recorded."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
import pandas as pd

from dualmode.attribution.building import Origin, StepBuilder
from dualmode.exports.model import Export
from dualmode.runs.steps import LONG_GAP_US, KernelConfig, Site, StepTrace, waits_for_gpu

_COLUMNS = ["name", "grid", "block", "start_ns", "duration_ns", "launched_ns", "stream", "device", "process", "thread"]


class HostHistory(Protocol):
    """What a trace knows of the host."""

    def origins(self, events: pd.DataFrame) -> Sequence[Origin]:
        """For each row: a kernel, a copy, a memset or a call that waits.

        The columns are `name`, `process`, `thread`, `launched_ns` and `ranges`. Any number may be NaN.
        """

    def busiest(self, spans: pd.DataFrame) -> Sequence[Site | None]:
        """For each row, what took most of the time from `start_ns` to `end_ns` on its `process` and `thread`."""


class RecordedStep(NamedTuple):
    """`launch_sites` has the site of each row of the export's launches."""

    step: StepTrace
    launch_sites: Sequence[Site]


def recorded_step(export: Export, host: HostHistory) -> RecordedStep | None:
    """None for a summary, which has no start times."""
    kernels = export.launches.rename(columns={"kernel": "name"})
    copies = export.memory_ops.rename(columns={"operation": "name"}).assign(grid=None, block=None)
    parts = [part[[*_COLUMNS, "ranges"]] for part in (kernels, copies) if len(part)]
    if not parts or any(part[["start_ns", "duration_ns"]].isna().any(axis=None) for part in parts):
        return None
    operations = pd.concat(parts, ignore_index=True)
    origins, builder = host.origins(operations), StepBuilder()
    zero_ns = float(operations["start_ns"].min())
    holders = _holders(operations, host)
    devices = pd.factorize(operations["device"], use_na_sentinel=False)[0].tolist()
    names, grids, blocks, starts, durations, launches, streams = (operations[c].tolist() for c in _COLUMNS[:7])
    positions = [0] * len(operations)
    for at in np.lexsort((starts, operations["launched_ns"].fillna(operations["start_ns"]))).tolist():
        start_us, launched_us = (starts[at] - zero_ns) / 1e3, (launches[at] - zero_ns) / 1e3
        time_us = durations[at] / 1e3
        positions[at] = builder.add(
            origins[at],
            KernelConfig(names[at], grids[at], blocks[at], on_memory=at >= len(kernels)),
            (start_us, start_us + time_us, time_us, None if math.isnan(launched_us) else launched_us),
            0 if math.isnan(streams[at]) else int(streams[at]),
            devices[at],
            holders.get(at),
        )
    calls = export.api_calls.dropna(subset=["start_ns", "duration_ns"])
    waits = calls[calls["name"].isin(list(filter(waits_for_gpu, calls["name"].unique())))]
    waited = host.origins(waits.assign(launched_ns=waits["start_ns"], ranges=None)) if len(waits) else ()
    for (name, start_ns, duration_ns), origin in zip(
        waits[["name", "start_ns", "duration_ns"]].values, waited, strict=True
    ):
        builder.add_wait(name, origin.site, (start_ns - zero_ns) / 1e3, (start_ns + duration_ns - zero_ns) / 1e3)
    step = builder.finish()
    return RecordedStep(step, [step.sites[step.calls[call].site] for call in positions[: len(kernels)]])


def _holders(operations: pd.DataFrame, host: HostHistory) -> dict[int, Site | None]:
    """By row, for the operations that were launched long after all before them had ended."""
    ordered = operations.sort_values("start_ns", kind="stable")
    ends_ns = ordered["start_ns"] + ordered["duration_ns"]
    device = ordered["device"].fillna("")
    idle_since_ns = ends_ns.groupby(device).cummax().groupby(device).shift()
    spans = ordered[["process", "thread"]].assign(start_ns=idle_since_ns, end_ns=ordered["launched_ns"])
    spans = spans[spans["end_ns"] - spans["start_ns"] >= 1e3 * LONG_GAP_US]
    return dict(zip(spans.index.tolist(), host.busiest(spans) if len(spans) else (), strict=True))
