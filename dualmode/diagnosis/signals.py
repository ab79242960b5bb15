"""How busy each unit of the GPU is, in percent of its peak over the whole launch."""

import re
from functools import cached_property

import numpy as np

from dualmode.diagnosis.costs import LAUNCH_NS
from dualmode.diagnosis.mix import InstructionMix
from dualmode.diagnosis.readings import ACTIVE, ELAPSED, NUMBER, Readings
from dualmode.diagnosis.stalls import Stalls
from dualmode.diagnosis.traffic import Traffic
from dualmode.diagnosis.values import Values, first, known, largest, ratio

# Each arithmetic pipe: its counters on any architecture, and its name in ncu's messages.
_PIPES = {
    "tensor": (
        (
            "sm__pipe_tensor_cycles_active",
            "sm__pipe_tensor_cycles_active_v2",
            "sm__pipe_tensor_op_hmma_cycles_active",
            "sm__pipe_tensor_subpipe_hmma_cycles_active",
            "sm__pipe_tc_cycles_active",
        ),
        r"Tensor[^.]*?|TC|TMEM[^.]*?",
    ),
    "fp64": (("sm__pipe_fp64_cycles_active", "sm__inst_executed_pipe_fp64"), r"FP64[^.]*?"),
    "fp32": (("sm__pipe_fma_cycles_active", "sm__inst_executed_pipe_fma"), "FMA"),
    "fp16": (("sm__inst_executed_pipe_fp16", "sm__inst_executed_pipe_fma_type_fp16"), r"FP16|FMA \(FP16\)"),
    "integer and logic": (("sm__pipe_alu_cycles_active", "sm__inst_executed_pipe_alu"), "ALU"),
    "special-function": (("sm__inst_executed_pipe_xu",), "XU"),
}
# The marks that CUTLASS, cuBLAS and cuDNN put in the names of their tensor-core kernels.
_TENSOR_KERNEL = re.compile(r"tensorop|nvjet|[wg]mma|[sh](?:884|1688|16816)")
_MMA_SYNC_KERNEL = re.compile(
    r"sm[78]\d_|cutlass_[78]\d_|ampere_|[sh](?:884|1688|16816)|wmma|Mma(?:Multistage|Pipelined)"
)
# A unit's queues grow quickly from here on: more parallelism then adds more waiting than throughput.
BUSY_PCT = 60
# This leaves so little to gain that it decides alone, whatever was not measured.
SATURATED_PCT = 80
# A plain copy loads DRAM at least this share as much as L2.
DRAM_SHARE_OF_L2 = 0.75
# An update waits for the one before: on an H200, atomics on one address keep the unit busy one cycle in three.
_SAME_ADDRESS_CYCLES = 3


class Signals(Readings):
    """`Readings`, with what the rules derive from them."""

    @cached_property
    def stalls(self) -> Stalls:
        return Stalls(self)

    @cached_property
    def traffic(self) -> Traffic:
        return Traffic(self)

    @cached_property
    def mix(self) -> InstructionMix:
        return InstructionMix(self, self.traffic)

    def while_active(self, elapsed_pct: Values) -> Values:
        """The load on a unit of an SM that holds a warp."""
        return first(ratio(elapsed_pct, self.active_share), elapsed_pct)

    def while_working(self, elapsed_pct: Values) -> Values:
        """As `while_active`, but a short kernel's SMs are empty for the launch's sake, and that time counts."""
        return np.where(self.is_short, elapsed_pct, self.while_active(elapsed_pct))

    @cached_property
    def active_share(self) -> Values:
        """The part of the launch for which the average SM holds a warp."""
        return np.asarray(np.minimum(ratio(self.sm_active_cycles, self.elapsed_cycles), 1))

    @cached_property
    def working_share(self) -> Values:
        """The part of the duration that is not the fixed cost of a launch."""
        return first(np.maximum(1 - ratio(LAUNCH_NS, self.duration_ns), 0), 1)

    @cached_property
    def is_short(self) -> Values:
        """The launch, and the first trips to DRAM for code and data, are then a third of the time or more."""
        return np.asarray(self.duration_ns < 5 * LAUNCH_NS)

    @cached_property
    def dram_pct(self) -> Values:
        clock_hz = 1e3 * self.metric("device__attribute_memory_clock_rate")
        peak_bytes_per_ns = 2 * clock_hz * self.metric("device__attribute_global_memory_bus_width") / 8 / 1e9
        return first(
            self._dram_load_pct,
            100 * ratio(ratio(self.traffic.dram_bytes, self.duration_ns), peak_bytes_per_ns),
        )

    @cached_property
    def l1_pct(self) -> Values:
        return self._elapsed_pct("l1tex__throughput")

    @cached_property
    def l2_load_pct(self) -> Values:
        """On Hopper, L2's own figure runs ahead of ncu's figure for all memory. That lead counts only at saturation."""
        return np.where(self.l2_pct >= SATURATED_PCT, self.l2_pct, np.minimum(self.l2_pct, first(self.memory_pct, 100)))

    @cached_property
    def shared_pct(self) -> Values:
        """An SM's shared memory serves one wavefront per cycle."""
        return 100 * ratio(self.traffic.shared_wavefronts, self.sms * self.elapsed_cycles)

    @cached_property
    def cache_pct(self) -> Values:
        """The busier of L1 and L2. ncu's memory throughput is the busiest of those and DRAM."""
        not_dram = np.where(self.memory_pct > self._dram_load_pct + 1, self.memory_pct, np.nan)
        return largest(self.l1_pct, self.l2_load_pct, not_dram)

    @cached_property
    def l2_passes_dram_through(self) -> Values:
        """All DRAM traffic passes L2 and keeps it about as busy, so L2 is a limit only where it is well ahead."""
        return np.asarray((self.dram_pct >= BUSY_PCT) & (self.dram_pct >= DRAM_SHARE_OF_L2 * self.l2_pct))

    @cached_property
    def cache_limit_pct(self) -> Values:
        load_pct = np.where(self.l2_passes_dram_through, self.l1_pct, self.cache_pct)
        # The GUI's summary has one figure for all memory, which cannot tell DRAM from a cache.
        return np.where(known(self.dram_pct) | (self.l1_pct >= self.cache_pct), load_pct, np.nan)

    @cached_property
    def pipe_pct(self) -> dict[str, Values]:
        pipes = {name: self._pipe_pct(counters, label) for name, (counters, label) in _PIPES.items()}
        return pipes | {"issue": first(self._elapsed_pct("sm__issue_active"), self._elapsed_pct("sm__inst_issued"))}

    @property
    def tensor_pct(self) -> Values:
        return self.pipe_pct["tensor"]

    @cached_property
    def tensor_load_pct(self) -> Values:
        """Where the pipes were not measured, the SM throughput of a kernel that is named after tensor cores."""
        unmeasured = self.named(_TENSOR_KERNEL.search) & ~known(self.pipe_pct["issue"])
        return first(self.tensor_pct, np.where(unmeasured, self.sm_pct, np.nan))

    @cached_property
    def uses_mma_sync(self) -> Values:
        """No warpgroup's instructions, and no fp64, which has none."""
        gmma, fp64 = (self.metric(f"sm__inst_executed_pipe_tensor_op_{kind}{ELAPSED}") for kind in ("gmma", "dmma"))
        return np.where(known(gmma), gmma == 0, self.named(_MMA_SYNC_KERNEL.search)) & ~(fp64 > 0)

    @cached_property
    def atomic_skew(self) -> Values:
        """The busiest L2 slice's atomic updates over the average slice's."""
        return ratio(self._atomic_pct("max"), self._atomic_pct("avg"))

    @cached_property
    def serial_atomic_share(self) -> Values:
        """The part of the time in which one slice works through updates that wait for each other.

        L2 hashes addresses evenly over its dozens of slices, so only a handful of addresses can load one far more.
        """
        share = np.minimum(_SAME_ADDRESS_CYCLES * self._atomic_pct("max") / 100, 1)
        return np.where(self.atomic_skew >= 4, share, 0)

    @cached_property
    def compute_pct(self) -> Values:
        """Arithmetic and issue slots.

        ncu's SM throughput also counts the load/store pipe, so a kernel that saturates L1 looks compute-bound. That
        pipe is part of the memory throughput too: an SM throughput above that cannot come from it.
        """
        measured = largest(self._elapsed_pct("sm__instruction_throughput"), *self.pipe_pct.values())
        above_memory = self.sm_pct > self.memory_pct + 1
        return np.where(above_memory, self.sm_pct, first(np.minimum(measured, first(self.sm_pct, 100)), self.sm_pct))

    @cached_property
    def busiest_pct(self) -> Values:
        by_level = largest(self.dram_pct, self.cache_pct)
        memory_pct = np.where(known(self._dram_load_pct), by_level, largest(by_level, self.memory_pct))
        return largest(self.compute_pct, memory_pct)

    @cached_property
    def has_throughputs(self) -> Values:
        """Where both sides were measured, so that no unseen unit can be the busiest."""
        return np.asarray(known(self.sm_pct) & known(first(self.memory_pct, self.dram_pct + self.l1_pct + self.l2_pct)))

    @cached_property
    def lanes(self) -> Values:
        """The threads of a warp that do an average instruction's work."""
        lanes = first(self.unpredicated_lanes, self.active_lanes)
        return np.where(lanes > 0, lanes, np.nan)

    @cached_property
    def _dram_load_pct(self) -> Values:
        parts = self.fallback(f"dram__throughput{ELAPSED}", f"dram__cycles_active{ELAPSED}")
        return first(self.metric(f"gpu__dram_throughput{ELAPSED}"), parts)

    def _atomic_pct(self, over_slices: str) -> Values:
        return self.metric(f"lts__d_atomic_input_cycles_active.{over_slices}.pct_of_peak_sustained_elapsed")

    def _elapsed_pct(self, counter: str) -> Values:
        return first(self.metric(counter + ELAPSED), self.fallback(counter + ACTIVE) * first(self.active_share, 1))

    def _pipe_pct(self, counters: tuple[str, ...], label: str) -> Values:
        # Where two pipes share a port, ncu names the port "Shared" and says which of them dominates.
        pipe = rf"(?:{label})|Shared(?=.*dominated by its (?:{label}) sub-pipeline)"
        named = rf"^(?:{pipe}) is the highest-utilized pipeline \({NUMBER}%\) based on "
        return first(
            largest(*map(self._elapsed_pct, counters)),
            self.quoted("HighPipeUtilization", named + "elapsed"),
            self.quoted("HighPipeUtilization", named + "active") * self.active_share,
        )
