"""The step in a trace that nsys or torch.profiler recorded."""

from collections.abc import Sequence
from itertools import repeat
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dualmode.attribution.building import Origin, StepBuilder
from dualmode.attribution.busy import FIRST, last_to_end
from dualmode.exports.model import Export
from dualmode.exports.operations import all_operations, is_timed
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
    operations = all_operations(export, [*_COLUMNS, "ranges"])
    if not is_timed(operations):
        return None
    kernels = len(export.launches)
    zero_ns = float(operations["start_ns"].min())
    order = np.lexsort((operations["start_ns"], operations["launched_ns"].fillna(operations["start_ns"])))
    origins, builder = host.origins(operations), StepBuilder()
    names, grids, blocks = (operations[column].to_numpy()[order] for column in ("name", "grid", "block"))
    builder.add_all(
        [origins[at] for at in order.tolist()],
        map(KernelConfig, names, grids, blocks, repeat(None), repeat(None), (order >= kernels).tolist()),
        [column[order].tolist() for column in _numbers(operations, zero_ns)],
        map(_holders(operations, host).get, order.tolist()),
    )
    calls = export.api_calls.dropna(subset=["start_ns", "duration_ns"])
    waits = calls[calls["name"].isin(list(filter(waits_for_gpu, calls["name"].unique())))]
    waited = host.origins(waits.assign(launched_ns=waits["start_ns"], ranges=None)) if len(waits) else ()
    for (name, start_ns, duration_ns), origin in zip(
        waits[["name", "start_ns", "duration_ns"]].values, waited, strict=True
    ):
        builder.add_wait(name, origin.site, (start_ns - zero_ns) / 1e3, (start_ns + duration_ns - zero_ns) / 1e3)
    step = builder.finish()
    sites = np.fromiter((step.sites[call.site] for call in step.calls), object, len(step.calls))
    call_of_row = np.empty_like(order)
    call_of_row[order] = [each.call for each in step.operations]
    return RecordedStep(step, sites[call_of_row[:kernels]].tolist())


def _numbers(operations: pd.DataFrame, zero_ns: float) -> list[NDArray[Any]]:
    """The columns that `StepBuilder.add_all` takes."""
    start_us, launched_us = ((operations[name].to_numpy() - zero_ns) / 1e3 for name in ("start_ns", "launched_ns"))
    time_us = operations["duration_ns"].to_numpy() / 1e3
    launched_us = np.where(np.isnan(launched_us), np.array(None), launched_us)
    streams = operations["stream"].fillna(0).to_numpy(int)
    devices = pd.factorize(operations["device"], use_na_sentinel=False)[0]
    return [start_us, start_us + time_us, time_us, launched_us, streams, devices]


def _holders(operations: pd.DataFrame, host: HostHistory) -> dict[int, Site | None]:
    """By row, for the operations that were launched long after all before them had ended."""
    if operations["launched_ns"].isna().all():
        return {}
    ordered = operations.sort_values("start_ns", kind="stable")
    ends_ns = (ordered["start_ns"] + ordered["duration_ns"]).to_numpy()
    last = last_to_end(ends_ns, pd.factorize(ordered["device"], use_na_sentinel=False)[0])
    idle_since_ns = np.where(last == FIRST, np.nan, ends_ns[last])
    spans = ordered[["process", "thread"]].assign(start_ns=idle_since_ns, end_ns=ordered["launched_ns"])
    spans = spans[spans["end_ns"] - spans["start_ns"] >= 1e3 * LONG_GAP_US]
    return dict(zip(spans.index.tolist(), host.busiest(spans) if len(spans) else (), strict=True))
