"""Why warps do not issue: each stall reason's share of their time, and what it means."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dualmode.diagnosis.readings import NUMBER, Readings
from dualmode.diagnosis.values import Values, first, known, largest, ratio, total


@dataclass(frozen=True)
class Reason:
    """`phrase` finds it in ncu's messages; `column` names it on the source page, and `sampled` in PC sampling."""

    name: str
    meaning: str
    advice: str
    phrase: str
    column: str
    sampled: str = ""


# fmt: off
REASONS = {reason.name: reason for reason in (
    Reason("long_scoreboard", "waiting for data from global, local or texture memory",
           "Keep more loads in flight: unroll, use wider loads, or prefetch with cp.async or TMA.",
           "scoreboard dependency on a L1TEX", "stall_long_sb"),
    Reason("short_scoreboard", "waiting for shared memory or a special function",
           "Keep reused values in registers, and load from shared memory well before the value is used.",
           "scoreboard dependency on an? MIO", "stall_short_sb"),
    Reason("barrier", "waiting for the block's other warps at a barrier",
           "Even out the work between barriers, use smaller blocks, or replace barriers with warp shuffles.",
           "at a CTA barrier", "stall_barrier"),
    Reason("lg_throttle", "the queue of global and local memory instructions is full",
           "Use fewer, wider accesses, and keep arrays out of local memory.",
           r"local and global \(LG\)|local/global instruction queue", "stall_lg"),
    Reason("mio_throttle", "the queue of shared-memory and special-function instructions is full",
           "Use fewer, wider shared-memory accesses, without bank conflicts.",
           r"MIO (?:\(memory input/output\) )?instruction queue", "stall_mio"),
    Reason("tex_throttle", "the texture queue is full (slow fp64 units share it)",
           "Use fewer texture fetches, and look for double-precision constants and calls.",
           "queue for texture operations|(?:L1)?TEX instruction queue", "stall_tex"),
    Reason("math_pipe_throttle", "the arithmetic pipe that the instruction needs is busy",
           "Move work to another pipe, or use a lower precision.",
           "execution pipe", "stall_math"),
    Reason("wait", "waiting for the previous instruction, which has a fixed latency",
           "Interleave independent chains of arithmetic, by unrolling or with several accumulators.",
           "fixed latency execution dependency", "stall_wait"),
    Reason("not_selected", "ready, but the scheduler chose another warp",
           "There are more than enough warps, so only executing fewer instructions will help.",
           "micro scheduler to select|not being selected", "stall_not_selected"),
    Reason("no_instruction", "waiting for the next instruction to be fetched",
           "This is usual in a very short kernel. In a long one, unroll and inline less.",
           "fetch an instruction", "stall_no_inst", "no_instructions"),
    Reason("branch_resolving", "waiting for a branch's target",
           "Unroll short loops, and replace small branches with arithmetic.",
           "branch target", "stall_branch_resolving"),
    Reason("drain", "finished, but waiting for its stores and atomics to complete",
           "Coalesce the stores, and reduce within the block before an atomic.",
           "after EXIT", "stall_drain"),
    Reason("membar", "waiting at a memory fence",
           "Use fewer fences, or fences with a narrower scope.",
           "memory barrier", "stall_membar"),
    Reason("imc_miss", "waiting for the constant cache",
           "This is usual in a very short kernel. In a long one, make a warp's threads read the same constant.",
           "constant cache", "stall_imc"),
    Reason("gmma", "waiting for a warpgroup's tensor-core operation",
           "This is usual in a busy GEMM. Otherwise keep more operations in flight before each wait.",
           "WARPGROUP", "stall_gmma", "warpgroup_arrive"),
    Reason("sleeping", "asleep, or yielding while it waits for other threads",
           "Sleep less, or speed up the work that the warp waits for.",
           "sleep state", "stall_sleep"),
    Reason("dispatch_stall", "delayed by the dispatcher, for example by a busy register port",
           "There is little to do about it in source code.",
           "dispatch stall", "stall_dispatch"),
    Reason("misc", "another hardware reason",
           "There is little to do about it in source code.",
           "miscellaneous hardware", "stall_misc"),
)}
# fmt: on

# Every architecture since Volta has at least this many reasons. Fewer means that the user picked some by name.
_WHOLE_SET = 15
# With fewer samples, a share's standard error is above 5 points.
_ENOUGH_SAMPLES = 100


@dataclass(frozen=True)
class Stall:
    """`share_pct` is of all the cycles of resident warps."""

    reason: str
    share_pct: float
    meaning: str


class Stalls:
    """The shares for each launch, from the WarpStateStats counters, ncu's messages about them, or PC sampling."""

    def __init__(self, readings: Readings) -> None:
        self._readings = readings

    @cached_property
    def share_pct(self) -> dict[str, Values]:
        counted, sampled = self._counted_pct(), self._sampled_pct()
        shares = {name: first(counted[name], self._quoted_pct[name], sampled[name]) for name in REASONS}
        shares["not_selected"] = first(shares["not_selected"], self._not_selected_pct())
        return shares

    @cached_property
    def top(self) -> Values:
        """The largest reason's name, or None where a reason that was not collected could be larger."""
        shares = np.array(list(self.share_pct.values()))
        top_pct = largest(*shares)
        # ncu writes a message for every reason above 30%, so the largest that it quotes is the largest.
        complete = (known(shares).sum(axis=0) >= _WHOLE_SET) | known(largest(*self._quoted_pct.values()))
        certain = (top_pct > 0) & (complete | (top_pct >= 100 - total(*shares)))
        names = np.array([*REASONS, None], object)
        return np.asarray(names[np.where(certain, np.nan_to_num(shares).argmax(axis=0), -1)], object)

    def sum_pct(self, *names: str) -> Values:
        return total(*(self.share_pct[name] for name in names))

    def records(self) -> tuple[Stall, ...]:
        """For one launch: the reasons that occur, largest first."""
        stalls = (Stall(name, float(pct), REASONS[name].meaning) for name, pct in self.share_pct.items() if pct > 0)
        return tuple(sorted(stalls, key=lambda stall: -stall.share_pct))

    def _counted_pct(self) -> dict[str, Values]:
        metric, fallback = self._readings.metric, self._readings.fallback
        cycles = {name: metric(f"smsp__average_warps_issue_stalled_{name}_per_issue_active.ratio") for name in REASONS}
        # The issuing cycle itself, ncu's "selected", is 1.
        whole = first(_sum_of_whole_set(cycles) + 1, fallback("smsp__average_warp_latency_per_inst_issued.ratio"))
        return {
            name: first(
                100 * ratio(cycles[name], whole), fallback(f"smsp__warp_issue_stalled_{name}_per_warp_active.pct")
            )
            for name in REASONS
        }

    @cached_property
    def _quoted_pct(self) -> dict[str, Values]:
        share = rf".*represents about {NUMBER}%"
        return {
            name: self._readings.quoted("CPIStall", rf"being stalled [^.]*?(?:{reason.phrase}){share}")
            for name, reason in REASONS.items()
        }

    def _sampled_pct(self) -> dict[str, Values]:
        fallback, prefix = self._readings.fallback, "smsp__pcsamp_warps_issue_stalled_"
        samples = {name: fallback(prefix + (reason.sampled or name)) for name, reason in REASONS.items()}
        whole = _sum_of_whole_set(samples) + fallback(prefix + "selected")
        whole = np.where(whole >= _ENOUGH_SAMPLES, whole, np.nan)
        return {name: 100 * count / whole for name, count in samples.items()}

    def _not_selected_pct(self) -> Values:
        """A scheduler's eligible warps either issue or are not selected."""
        eligible, issued, resident = (
            self._readings.fallback(f"smsp__{name}.avg.per_cycle_active")
            for name in ("warps_eligible", "issue_active", "warps_active")
        )
        return 100 * ratio(np.maximum(eligible - issued, 0), resident)


def _sum_of_whole_set(by_reason: dict[str, Values]) -> Values:
    values = np.array(list(by_reason.values()))
    return np.where(known(values).sum(axis=0) >= _WHOLE_SET, np.nansum(values, axis=0), np.nan)
