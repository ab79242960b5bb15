"""The counters of kernels.csv and report.csv."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import pandas as pd

from dualmode.diagnosis.occupancy import limiting_resource, shared_bytes
from dualmode.diagnosis.readings import Values
from dualmode.diagnosis.signals import Signals
from dualmode.exports import Export


@dataclass(frozen=True)
class Counter:
    """`combine` says what a case of several kernels shows: their sum, their mean weighted by duration, or the value
    of the kernel that takes longest."""

    label: str
    unit: Literal["%", "bytes", "count", "text"]
    combine: Literal["sum", "weighted", "longest"]
    read: Callable[[Signals], Values]


COUNTERS: dict[str, Counter] = {
    "achieved_occupancy_pct": Counter("Achieved occupancy", "%", "weighted", lambda s: s.achieved_occupancy_pct),
    "theoretical_occupancy_pct": Counter(
        "Theoretical occupancy", "%", "weighted", lambda s: s.theoretical_occupancy_pct
    ),
    "dram_read_bytes": Counter("DRAM read", "bytes", "sum", lambda s: s.traffic.dram_read_bytes),
    "dram_write_bytes": Counter("DRAM written", "bytes", "sum", lambda s: s.traffic.dram_write_bytes),
    "l2_hit_pct": Counter("L2 hit rate", "%", "weighted", lambda s: s.l2_hit_pct),
    "top_stall": Counter("Top stall", "text", "longest", lambda s: s.stalls.top),
    "occupancy_limit": Counter("Occupancy limit", "text", "longest", limiting_resource),
    "registers": Counter("Registers a thread", "count", "longest", lambda s: s.registers),
    "block_shared_bytes": Counter("Shared memory a block", "bytes", "longest", shared_bytes),
    "waves": Counter("Waves", "count", "longest", lambda s: s.waves),
    "sm_pct": Counter("SM throughput", "%", "weighted", lambda s: s.sm_pct),
    "tensor_pct": Counter("Tensor pipe", "%", "weighted", lambda s: s.tensor_pct),
    "dram_pct": Counter("DRAM throughput", "%", "weighted", lambda s: s.dram_pct),
    "l2_pct": Counter("L2 throughput", "%", "weighted", lambda s: s.l2_pct),
    "l1_pct": Counter("L1 throughput", "%", "weighted", lambda s: s.l1_pct),
    "shared_pct": Counter("Shared-memory throughput", "%", "weighted", lambda s: s.shared_pct),
    "l1_hit_pct": Counter("L1 hit rate", "%", "weighted", lambda s: s.l1_hit_pct),
    "dram_bytes": Counter("DRAM traffic", "bytes", "sum", lambda s: s.traffic.dram_bytes),
    "l2_bytes": Counter("L2 traffic", "bytes", "sum", lambda s: s.traffic.l2_bytes),
    "l1_bytes": Counter("L1 traffic", "bytes", "sum", lambda s: s.traffic.l1_bytes),
    "shared_bytes": Counter("Shared-memory traffic", "bytes", "sum", lambda s: s.traffic.shared_bytes),
}


def counter_frame(export: Export) -> pd.DataFrame:
    """A row for each of `export.launches`, with every column of COUNTERS. In a summary, sums cover all the launches."""
    signals = Signals(export)
    columns = {
        name: counter.read(signals) * signals.launches if counter.combine == "sum" else counter.read(signals)
        for name, counter in COUNTERS.items()
    }
    return pd.DataFrame(columns, index=export.launches.index)
