"""The signs by which the rules know a cause, where it takes more than one comparison."""

import numpy as np

from dualmode.diagnosis.readings import SECTOR_BYTES
from dualmode.diagnosis.signals import BUSY_PCT, SATURATED_PCT, Signals
from dualmode.diagnosis.values import Values, first, known, largest, ratio

# GeForce cards halve the tensor rate with fp32 accumulation, so a perfect GEMM there reads 50%: this is 80% of it.
_BUSY_GEFORCE_TENSOR_PCT = 40
# The compute capabilities that no GeForce card has.
_FULL_RATE = (7.0, 8.0, 9.0, 10.0, 10.3)
# One stray sector in a misaligned row of 4 is a fifth. More than that is a pattern.
_WASTEFUL = 0.25
# A kernel that keeps the tensor pipe this busy is built around it.
_TENSOR_KERNEL_PCT = 20


def busy(s: Signals, pct: Values, busy_pct: Values | float = BUSY_PCT) -> Values:
    return np.asarray((pct >= SATURATED_PCT) | ((pct >= busy_pct) & s.has_throughputs))


def has_room(s: Signals) -> Values:
    return np.asarray(s.has_throughputs & (s.busiest_pct < BUSY_PCT) & ~compute_bound(s))


def may_halve_tensor_rate(s: Signals) -> Values:
    return ~np.isin(s.capability, _FULL_RATE)


def tensor_bound(s: Signals) -> Values:
    """Tensor cores read their operands from shared memory, whose load follows theirs and can be a little ahead."""
    leads = (s.tensor_load_pct >= 0.8 * s.busiest_pct) & ~(s.dram_pct > s.tensor_load_pct)
    busy_pct = np.where(may_halve_tensor_rate(s), _BUSY_GEFORCE_TENSOR_PCT, BUSY_PCT)
    return np.asarray(busy(s, s.while_working(s.tensor_load_pct), busy_pct) & leads)


def compute_bound(s: Signals) -> Values:
    told_from_l1 = known(s.memory_pct) | known(s.pipe_pct["issue"])
    return np.asarray((busy(s, s.while_working(s.compute_pct)) & told_from_l1) | tensor_bound(s))


def on_tensor_cores(s: Signals) -> Values:
    return np.asarray(s.while_active(s.tensor_load_pct) >= _TENSOR_KERNEL_PCT)


def lacks_wgmma(s: Signals) -> Values:
    return np.asarray((s.capability == 9.0) & on_tensor_cores(s) & s.uses_mma_sync)


def occupancy_pct(s: Signals) -> Values:
    """As achieved, or else the most that the grid and the resources allow."""
    return first(s.achieved_occupancy_pct, np.fmin(s.waves, 1) * first(s.theoretical_occupancy_pct, 100))


def wants_warps(s: Signals) -> Values:
    """More warps hide waiting, but only lengthen a full queue. Tensor-core kernels hide it by pipelining instead."""
    queueing = s.stalls.sum_pct("lg_throttle", "mio_throttle", "tex_throttle", "math_pipe_throttle", "not_selected")
    # A short kernel whose blocks all start at once has ended before more warps could hide anything.
    over_at_once = s.is_short & ~(s.waves > 2)
    has_room = s.has_throughputs & (s.busiest_pct < SATURATED_PCT)
    return np.asarray(has_room & ~(queueing >= 50) & ~(s.tensor_load_pct >= _TENSOR_KERNEL_PCT) & ~over_at_once)


def few_warps(s: Signals) -> Values:
    return np.asarray(wants_warps(s) & (occupancy_pct(s) <= 40) & ((s.waves <= 0.75) | few_places(s)))


def few_places(s: Signals) -> Values:
    """By Little's law DRAM needs about 20 kB in flight on each SM: half of its threads, with 16 bytes each."""
    return np.asarray((s.theoretical_occupancy_pct <= 50) | ((s.waves > 1) & (s.achieved_occupancy_pct <= 25)))


def idle_sm_share(s: Signals) -> Values:
    return np.asarray(1 - ratio(s.blocks, s.sms))


def partial_wave(s: Signals) -> Values:
    """The loss if all blocks took equally long: from the last wave, or from some SMs getting one block more."""
    rounds = (np.where(s.waves > 1, s.waves, np.nan), np.where(s.blocks >= s.sms, ratio(s.blocks, s.sms), np.nan))
    return largest(*(1 - count / np.ceil(count) for count in rounds))


def empty_share(s: Signals) -> Values:
    """The time that SMs stand empty, less the launch's own share of it."""
    return np.asarray(np.maximum(s.working_share - s.active_share, 0))


def uncoalesced(s: Signals) -> Values:
    return np.asarray(s.traffic.excess_sector_share >= _WASTEFUL)


def conflicts(s: Signals) -> Values:
    return np.asarray(s.traffic.excess_wavefront_share >= _WASTEFUL)


def uses_local_memory(s: Signals) -> Values:
    """Below a twentieth of the traffic, a spill is not worth a line in the report."""
    return np.where(known(s.traffic.local_share), s.traffic.local_share >= 0.05, s.traffic.mentions_local)


def diverges(s: Signals) -> Values:
    """An even if/else leaves 16 lanes. Bounds checks and predicates in good code leave 25 or more.

    In a tree of barriers, the lanes that are predicated off are mostly whole warps with nothing left to do.
    """
    return np.asarray(((s.lanes < 20) & ~many_barriers(s)) | ((s.active_lanes > 0) & (s.active_lanes < 24)))


def streams(s: Signals) -> Values:
    """It uses whole sectors, once or a few times each, and straight from global memory."""
    whole_sectors = first(s.traffic.loads.used_bytes, s.traffic.stores.used_bytes) >= 0.6 * SECTOR_BYTES
    return np.asarray(whole_sectors & _direct(s) & (s.traffic.l1_bytes <= 4 * s.traffic.l2_bytes))


def _direct(s: Signals) -> Values:
    through_l1 = s.traffic.l1_bytes >= s.traffic.l2_bytes / 2  # bulk copies bypass it
    return np.asarray(through_l1 & ~(s.mix.shared_accesses > 1.5 * s.mix.global_accesses) & ~on_tensor_cores(s))


def narrow(s: Signals) -> Values:
    """Mostly under a word. A thread may take neighbouring elements one by one, which L1 then has at hand."""
    loads = s.traffic.loads
    one_by_one = (s.mix.listed_access_bytes <= 2) & (loads.sectors <= 16 * loads.requests) & (s.l1_hit_pct >= 40)
    few_loads = s.traffic.l1_bytes * (1 - first(s.traffic.excess_sector_share, 0)) <= 4 * s.traffic.l2_bytes
    return np.asarray((streams(s) & (s.mix.access_bytes <= 2.02)) | (one_by_one & few_loads & _direct(s)))


def awaits_loads(s: Signals) -> Values:
    waits = s.stalls.share_pct["long_scoreboard"] >= 60
    return np.asarray(streams(s) & waits & ~s.is_short & ~few_warps(s) & ~narrow(s))


def one_word_each(s: Signals) -> Values:
    """Each thread makes a few accesses of one word and ends, so that there is no loop to unroll."""
    return np.asarray((s.mix.access_bytes <= 4.5) & (s.mix.global_accesses < 16 * s.mix.warps))


def starved_tensor_cores(s: Signals) -> Values:
    waiting = s.stalls.sum_pct("long_scoreboard", "barrier") >= 30
    return np.asarray(on_tensor_cores(s) & waiting & has_room(s) & ~s.is_short)


def needless_fp64(s: Signals) -> Values:
    """fp64 on data of a narrower type: it is converted on the way in and out, or loaded in fewer than 8 bytes."""
    mix = s.mix
    # Without the source page: a division or root in fp64 takes only one special function for five operations or more.
    counted = mix.fp64_conversions >= np.maximum(0.01 * mix.fp64, mix.global_accesses)
    converted = np.where(known(mix.fp64_conversions), counted, mix.special >= 0.4 * mix.fp64)
    return np.asarray((mix.share(mix.fp64) >= 0.02) & (converted | (streams(s) & (mix.access_bytes <= 4.5))))


def many_conversions(s: Signals) -> Values:
    loaded = busy(s, s.while_working(s.pipe_pct["special-function"]))
    return np.asarray(loaded & (s.mix.conversion_share >= 0.5) & ~needless_fp64(s))


def many_barriers(s: Signals) -> Values:
    """More barriers than global accesses, with little arithmetic between them, as in a reduction by a tree."""
    mix = s.mix
    frequent = (mix.barriers >= 1.5 * mix.global_accesses) & (mix.barriers >= 2.8 * mix.warps)
    idle = (s.stalls.share_pct["barrier"] >= 5) & (mix.share(mix.floating) <= 0.35) & ~on_tensor_cores(s)
    return np.asarray(frequent & idle & (mix.shared_accesses > 0) & ~few_warps(s))


def scattered_tree(s: Signals) -> Values:
    """At each step of a tree, every warp goes to shared memory, although many lanes have nothing to do."""
    return np.asarray(many_barriers(s) & (s.mix.shared_accesses >= 1.5 * s.mix.barriers) & (s.lanes < 28))


def short_loop(s: Signals) -> Values:
    return np.asarray((s.mix.share(s.mix.branches) >= 0.1) & busy(s, s.pipe_pct["issue"]) & ~many_barriers(s))


def multiply_adds_per_load(s: Signals) -> Values:
    return ratio(s.mix.multiply_adds, s.mix.shared_accesses + s.mix.global_accesses)


def plain_product(s: Signals) -> Values:
    """Nearly all its arithmetic is multiply-adds, on operands that it loads again and again."""
    mix = s.mix
    products = (mix.multiply_adds >= 0.85 * (mix.floating + mix.special)) & (mix.share(mix.multiply_adds) >= 0.2)
    reused = 64 * mix.multiply_adds >= 20 * s.traffic.dram_bytes  # 20 FLOP per byte is about the fp32 pipe's ridge
    loaded = mix.shared_accesses + mix.global_accesses >= 16 * mix.warps
    idle_cores = ~(s.tensor_pct >= 2) & ~(s.capability < 7)
    return np.asarray(products & reused & loaded & (multiply_adds_per_load(s) <= 64) & idle_cores)


def little_reuse(s: Signals) -> Values:
    """A cache or shared memory is the busiest unit, and each value that it delivers meets few operations."""
    traffic, loads = s.traffic, s.mix.shared_accesses + s.mix.global_accesses
    arithmetic = (s.mix.floating >= 0.4 * loads) & (s.mix.floating <= 4 * loads)
    at_l1 = busy(s, s.while_working(s.l1_pct)) & (s.l1_pct >= s.busiest_pct - 1) & ~streams(s)
    # With no traffic to DRAM to compare, a stream from a warm L2 would look the same.
    at_l2 = busy(s, s.l2_load_pct) & (traffic.l2_bytes >= 3 * traffic.dram_bytes) & (s.dram_pct >= 10)
    other_cause = uncoalesced(s) | conflicts(s) | (traffic.local_share >= _WASTEFUL) | many_barriers(s)
    return np.asarray(arithmetic & (at_l1 | at_l2) & ~on_tensor_cores(s) & ~other_cause)
