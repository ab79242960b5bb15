"""The counters of a launch. Those in the two tables of columns appear in kernels.csv and report.csv."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from dualmode.diagnosis.occupancy import limiting_resource, shared_bytes
from dualmode.diagnosis.readings import SECTOR_BYTES
from dualmode.diagnosis.signals import Signals
from dualmode.diagnosis.stalls import REASONS
from dualmode.diagnosis.symptoms import lacks_wgmma
from dualmode.diagnosis.values import Values, ratio


@dataclass(frozen=True)
class Counter:
    """`combine` says what several launches show: their sum, their mean weighted by duration, or the value of the
    leading one. The bottleneck has no `read`, since the rules give it."""

    label: str
    unit: Literal["%", "bytes", "count", "text"]
    combine: Literal["sum", "weighted", "leading"]
    read: Callable[[Signals], Values] | None


MAIN_COLUMNS: dict[str, Counter] = {
    "achieved_occupancy_pct": Counter("Achieved occupancy", "%", "weighted", lambda s: s.achieved_occupancy_pct),
    "theoretical_occupancy_pct": Counter(
        "Theoretical occupancy", "%", "weighted", lambda s: s.theoretical_occupancy_pct
    ),
    "dram_read_bytes": Counter("DRAM read", "bytes", "sum", lambda s: s.traffic.dram_read_bytes),
    "dram_write_bytes": Counter("DRAM written", "bytes", "sum", lambda s: s.traffic.dram_write_bytes),
    "l2_hit_pct": Counter("L2 hit rate", "%", "weighted", lambda s: s.l2_hit_pct),
    "top_stall": Counter("Top stall", "text", "leading", lambda s: s.stalls.top),
    "bottleneck": Counter("Bottleneck", "text", "leading", None),
}
FURTHER_COLUMNS: dict[str, Counter] = {
    "occupancy_limit": Counter("Occupancy limit", "text", "leading", limiting_resource),
    "registers": Counter("Registers per thread", "count", "leading", lambda s: s.registers),
    "block_shared_bytes": Counter("Shared memory per block", "bytes", "leading", shared_bytes),
    "waves": Counter("Waves", "count", "leading", lambda s: s.waves),
    "sm_pct": Counter("SM load", "%", "weighted", lambda s: s.sm_pct),
    "tensor_pct": Counter("Tensor pipe load", "%", "weighted", lambda s: s.tensor_pct),
    "dram_pct": Counter("DRAM load", "%", "weighted", lambda s: s.dram_pct),
    "l2_pct": Counter("L2 load", "%", "weighted", lambda s: s.l2_pct),
    "l1_pct": Counter("L1 load", "%", "weighted", lambda s: s.l1_pct),
    "shared_pct": Counter("Shared-memory load", "%", "weighted", lambda s: s.shared_pct),
    "l1_hit_pct": Counter("L1 hit rate", "%", "weighted", lambda s: s.l1_hit_pct),
    "dram_bytes": Counter("DRAM traffic", "bytes", "sum", lambda s: s.traffic.dram_bytes),
    "l2_bytes": Counter("L2 traffic", "bytes", "sum", lambda s: s.traffic.l2_bytes),
    "l1_bytes": Counter("L1 traffic", "bytes", "sum", lambda s: s.traffic.l1_bytes),
    "shared_bytes": Counter("Shared-memory traffic", "bytes", "sum", lambda s: s.traffic.shared_bytes),
}


def _stall(reason: str) -> Counter:
    return Counter(f"stall {reason}", "%", "weighted", lambda s: s.stalls.share_pct[reason])


STALL_COUNTERS = {f"stall_{reason}_pct": _stall(reason) for reason in REASONS}
COUNTERS: dict[str, Counter] = {
    **MAIN_COLUMNS,
    **FURTHER_COLUMNS,
    **STALL_COUNTERS,
    "clock_mhz": Counter("SM clock", "count", "weighted", lambda s: 1e3 * ratio(s.elapsed_cycles, s.duration_ns)),
    "fp32_pct": Counter("fp32 pipe load", "%", "weighted", lambda s: s.pipe_pct["fp32"]),
    "fp64_pct": Counter("fp64 pipe load", "%", "weighted", lambda s: s.pipe_pct["fp64"]),
    "slow_mma_pct": Counter(
        "mma.sync on Hopper", "%", "weighted", lambda s: np.where(lacks_wgmma(s), s.tensor_pct, np.nan)
    ),
    "local_bytes": Counter("Local traffic", "bytes", "sum", lambda s: SECTOR_BYTES * s.traffic.local_sectors),
    "instructions": Counter("Instructions", "count", "sum", lambda s: s.mix.all),
    "lanes": Counter("Active threads per warp", "count", "weighted", lambda s: s.lanes),
    "bank_conflict_pct": Counter("Bank conflicts", "%", "weighted", lambda s: 100 * s.traffic.excess_wavefront_share),
    "uncoalesced_pct": Counter("Uncoalesced", "%", "weighted", lambda s: 100 * s.traffic.excess_sector_share),
}
