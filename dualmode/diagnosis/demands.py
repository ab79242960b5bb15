"""A launch's time as the demands on each unit of the GPU, and the speed-up when a fix changes them.

A demand is the time that a unit would need if it worked alone at the best rate that it sustains, over the launch's
duration. Units overlap, but not perfectly, so the time is modelled as

    launch + (memory^p + L1^p + SM^p + starts^p + waiting^p)^(1/p)

`waiting` is whatever the units leave unexplained. A fix scales some of the demands, and the same sum gives the time
after it.
"""

from dataclasses import dataclass, replace

import numpy as np

from dualmode.diagnosis.costs import BLOCK_CYCLES, LAUNCH_LIMIT, LAUNCH_NS, WAVE_CYCLES
from dualmode.diagnosis.model import Gain
from dualmode.diagnosis.readings import SECTOR_BYTES
from dualmode.diagnosis.signals import Signals
from dualmode.diagnosis.values import Values, first, known, largest, ratio

# Two units that each need the whole time take 1.19 times as long together.
_P = 4
# Refresh keeps DRAM near the first share of its peak at best, and turning between reads and writes near the second.
_DRAM_READ_PCT, _DRAM_COPY_PCT = 92, 86
_L2_PCT, _SM_PCT = 92, 98
# Traffic that only passes through to DRAM loads L2 more than DRAM, but packs tighter as it grows and is no limit there.
_PASSING_THROUGH = 0.2


@dataclass(frozen=True, kw_only=True)
class Demands:
    """`imbalance` is the busiest SM's work over the average SM's, and multiplies all but the shared units' demands.

    `integer` and `special` are pipes, like `fp32`. `waves` is the time that blocks take for one trip to memory each.
    """

    dram: Values
    l2: Values
    atomics: Values
    l1: Values
    issue: Values
    fp32: Values
    fp64: Values
    integer: Values
    special: Values
    tensor: Values
    block_starts: Values
    waves: Values
    waiting: Values
    imbalance: Values

    def scaled(self, **factors: Values | float) -> "Demands":
        return replace(self, **{name: getattr(self, name) * factor for name, factor in factors.items()})

    @property
    def arithmetic(self) -> Values:
        return largest(self.issue, self.fp32, self.fp64, self.integer, self.special, self.tensor)

    @property
    def time(self) -> Values:
        return np.asarray(sum(part**_P for part in self._parts) ** (1 / _P))

    @property
    def limit(self) -> str:
        """For one launch: the unit with the largest demand."""
        memory = "DRAM bandwidth" if self.dram >= 0.7 * self.l2 else "L2 bandwidth"
        memory = "contention between atomics" if self.atomics > max(self.dram, self.l2) else memory
        sm = "tensor-core throughput" if self.tensor >= self.arithmetic else "instruction throughput"
        names = (memory, "L1 and shared-memory bandwidth", sm, "latency", "latency")
        return names[int(np.argmax(self._parts))]

    @property
    def _parts(self) -> tuple[Values, ...]:
        on_sm = (self.l1 * self.imbalance, self.arithmetic * self.imbalance)
        starts = np.maximum(self.block_starts, self.waves)
        return (largest(self.dram, self.l2, self.atomics), *on_sm, starts, self.waiting)


class Forecast:
    """The demands of each launch as it ran, to be set against those after a fix."""

    def __init__(self, s: Signals) -> None:
        self._measured = s.has_throughputs
        self._launch = np.minimum(first(ratio(LAUNCH_NS, s.duration_ns), 0), 0.9)
        units = _unit_demands(s)
        unexplained = np.maximum((1 - self._launch) ** _P - units.time**_P, 0) ** (1 / _P)
        self.now = replace(units, waiting=unexplained)

    def speedup(self, fixed: Demands) -> Values:
        """NaN where the counters cannot tell."""
        speedup = ratio(self._launch + self.now.time, self._launch + fixed.time)
        return np.where(self._measured, np.maximum(speedup, 1), np.nan)

    def gain(self, fixed: Demands) -> Gain | None:
        """For one launch."""
        if not known(speedup := self.speedup(fixed)):
            return None
        return Gain(float(speedup), LAUNCH_LIMIT if self._launch > fixed.time else fixed.limit)


def _unit_demands(s: Signals) -> Demands:
    def on_sm(pct: Values) -> Values:
        return first(pct, 0) / _SM_PCT

    written = first(ratio(s.traffic.dram_write_bytes, s.traffic.dram_bytes), 0.5)
    best_dram_pct = np.interp(written, (0, 0.5), (_DRAM_READ_PCT, _DRAM_COPY_PCT))
    pipes = s.pipe_pct
    arithmetic = largest(*(pct for name, pct in pipes.items() if name != "issue"), s.tensor_load_pct, 0)
    return Demands(
        dram=first(s.dram_pct * first(_with_write_back(s), 1), 0) / best_dram_pct,
        l2=np.maximum(first(s.l2_pct, 0) - _PASSING_THROUGH * first(s.dram_pct, 0), 0) / _L2_PCT,
        atomics=s.serial_atomic_share,
        l1=on_sm(s.l1_pct),
        # What else counts in the SM's load, such as barriers, follows the number of instructions too.
        issue=on_sm(np.where(s.compute_pct > arithmetic + 1, s.compute_pct, pipes["issue"])),
        fp32=on_sm(largest(pipes["fp32"], pipes["fp16"])),
        fp64=on_sm(pipes["fp64"]),
        integer=on_sm(pipes["integer and logic"]),
        special=on_sm(pipes["special-function"]),
        tensor=on_sm(s.tensor_load_pct),
        block_starts=first(ratio(BLOCK_CYCLES * s.blocks, s.elapsed_cycles), 0),
        waves=np.minimum(first(ratio(WAVE_CYCLES * s.waves, s.elapsed_cycles), 0), 1) * (s.mix.global_accesses > 0),
        waiting=np.zeros_like(s.missing),
        imbalance=1 / np.clip(first(ratio(s.active_share, s.working_share), 1), 1e-3, 1),
    )


def _with_write_back(s: Signals) -> Values:
    """DRAM's bytes in a loop over those in one launch, whose last stores are still in L2 when it ends."""
    traffic = s.traffic
    stored = traffic.stores.sectors * first(traffic.stores.used_bytes, SECTOR_BYTES)
    pending = np.clip(stored - traffic.dram_write_bytes, 0, s.metric("device__attribute_l2_cache_size") / 2)
    return ratio(traffic.dram_bytes + pending, traffic.dram_bytes)
