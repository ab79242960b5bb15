"""What removing each cause does to a launch's demands.

A fix takes the needless work off each unit, and shortens the waiting that this work caused. So strided loads that L1
absorbs gain nothing while DRAM is saturated by bytes that are needed. A demand is NaN where the counters cannot tell.
"""

from dataclasses import replace

import numpy as np

from dualmode.diagnosis.authors import library_of
from dualmode.diagnosis.costs import (
    FED_TENSOR,
    LIBRARY_TENSOR_EFFICIENCY,
    MMA_SYNC_RATE,
    TENSOR_EFFICIENCY,
    tensor_rate,
)
from dualmode.diagnosis.demands import Demands
from dualmode.diagnosis.readings import ACTIVE, ELAPSED, SECTOR_BYTES, WARP_LANES
from dualmode.diagnosis.signals import Signals
from dualmode.diagnosis.values import Values, first, known, largest, ratio

# Queues hardly form at a unit below the first load. From the second on, they are what the warps wait in.
_IDLE_PCT, _LOADED_PCT = 10, 50
# A miss in L2 fetches two sectors from DRAM.
_DRAM_FETCH_SECTORS = 2
# L1 serves four sectors in a cycle.
_LINE_SECTORS = 4
# Neighbouring sectors share a request in L2, so its load falls faster than their number.
_L2_PACKING = 1.25
_WIDEST_BYTES = 16
# A counter's increment, a comparison and the branch.
_LOOP_INSTRUCTIONS = 3
# What the average warp executes in one step of a tree whose active threads are neighbours.
_IDLE_STEP_INSTRUCTIONS = 16
# Unrolling, or giving a thread more elements, is taken to be by this much.
_UNROLLING = 8


def coalesce(s: Signals, now: Demands) -> Demands:
    traffic = s.traffic
    needed = traffic.global_sectors - traffic.excess_sectors + first(traffic.local_sectors, 0)
    fixed = _without_sectors(s, now, traffic.excess_sectors, needed, needed, _DRAM_FETCH_SECTORS)
    # Where a few threads each walk a row, the fix gives each row a warp, and so fills the SMs too.
    return fixed.scaled(waiting=np.where(s.waves <= 1, _filled_share(s), 1))


def keep_in_registers(s: Signals, now: Demands) -> Demands:
    traffic = s.traffic
    beyond_l1 = first(traffic.global_l2_sectors, traffic.global_sectors)
    fixed = _without_sectors(s, now, traffic.local_sectors, traffic.global_sectors, beyond_l1, 1)
    # An array that is indexed at run time also costs an index and an address for each access. A spill does not.
    each = np.where(s.spilled_pct >= 50, 1, 3)
    kept = first(np.maximum(1 - each * s.mix.share(s.mix.local_accesses), s.mix.share(s.mix.floating)), 1)
    # Even where L1 has room, local memory puts a trip there into chains of arithmetic that had none.
    waits = first(s.stalls.sum_pct("long_scoreboard", "lg_throttle") / 100, 0) * traffic.local_share
    waiting = np.minimum(fixed.waiting, now.waiting * (1 - waits**1.2) ** 2.5)
    counted = replace(fixed, waiting=waiting).scaled(issue=kept, integer=kept)
    quoted = 1 - _quoted_local_share(s)
    return _where(known(traffic.local_share), counted, now.scaled(l1=quoted, l2=quoted, dram=quoted, waiting=quoted))


def avoid_conflicts(s: Signals, now: Demands) -> Demands:
    needless_pct = first(np.minimum(s.shared_pct, s.l1_pct), s.l1_pct) * s.traffic.excess_wavefront_share
    kept = 1 - ratio(needless_pct, s.l1_pct)
    return now.scaled(l1=kept, waiting=_relieved(kept, s.while_active(s.l1_pct)))


def fill_warps(s: Signals, now: Demands) -> Demands:
    """Full warps need fewer instructions, but as many bytes and as many tensor-core operations."""
    kept = s.lanes / WARP_LANES
    fewer_blocks = np.minimum(first(s.block_threads / WARP_LANES, 1), 1)
    waiting = _relieved(kept, s.while_active(largest(s.compute_pct, s.l1_pct)))
    fixed = _with_instructions(now, kept).scaled(l1=kept, block_starts=fewer_blocks, waves=fewer_blocks)
    return fixed.scaled(waiting=np.minimum(waiting, fewer_blocks))


def pack_active_threads(s: Signals, now: Demands) -> Demands:
    """The warps with nothing to do then only test and wait."""
    kept = first(s.mix.share(_IDLE_STEP_INSTRUCTIONS * s.mix.barriers), 1)
    return _with_instructions(now, kept).scaled(waiting=kept)


def reduce_before_atomics(s: Signals, now: Demands) -> Demands:
    """Whatever else the warps wait for is hidden behind the atomics, so L2 is taken to carry only DRAM's traffic."""
    return replace(now, l2=np.minimum(now.l2, now.dram)).scaled(atomics=0, waiting=(1 - now.atomics) ** 4)


def widen_accesses(s: Signals, now: Demands) -> Demands:
    """A thread then takes several elements. The arithmetic on each stays, and all else is shared among them."""
    mix = s.mix
    now = _where(s.traffic.excess_sector_share > 0.5, coalesce(s, now), now)
    fewer = np.clip(mix.access_bytes / _WIDEST_BYTES, 1 / _WIDEST_BYTES, 1)
    # Integer division also uses the special-function pipe, but with hardly any floating point beside it.
    special = np.minimum(mix.special, mix.floating)
    on_elements = first(mix.share(1.5 * mix.floating + special), 0.25)
    kept = on_elements + (1 - on_elements) * fewer
    by_element = first(np.maximum(ratio(special, mix.special), fewer), 1)
    return now.scaled(
        l1=np.maximum(fewer, 1 / _LINE_SECTORS),
        issue=kept,
        fp32=kept,
        integer=kept,
        special=by_element,
        block_starts=fewer,
        waves=fewer,
        waiting=np.maximum(fewer, 1 / _UNROLLING),
    )


def load_ahead(s: Signals, now: Demands) -> Demands:
    return now.scaled(waiting=0.4, waves=0.5, block_starts=0.5)


def feed_tensor_cores(s: Signals, now: Demands) -> Demands:
    return replace(now, waiting=np.minimum(now.waiting, now.tensor * now.imbalance / FED_TENSOR))


def use_fp32(s: Signals, now: Demands) -> Demands:
    """A function in fp64 also has several times the integer instructions and branches of its twin in fp32."""
    mix = s.mix
    fp64, conversions = mix.share(mix.fp64), mix.share(mix.special * _conversion_share(s))
    fp32 = mix.share(mix.floating) - fp64
    kept = 0.7 * fp64 + fp32 + 0.25 * np.maximum(1 - fp64 - fp32 - conversions, 0)
    return _waiting_in_step(now, now.scaled(fp64=0, special=1 - _conversion_share(s), issue=kept, integer=kept))


def avoid_conversions(s: Signals, now: Demands) -> Demands:
    share = s.mix.conversion_share
    kept = 1 - s.mix.share(s.mix.special * share)
    return _waiting_in_step(now, now.scaled(special=1 - share, issue=kept, integer=kept))


def drop_barriers(s: Signals, now: Demands) -> Demands:
    """What stays is a few instructions for each global access."""
    kept = np.maximum(s.mix.share(8 * s.mix.global_accesses), 1 / _UNROLLING)
    return _with_instructions(now, kept).scaled(l1=kept, waiting=kept, block_starts=0.25, waves=0.25)


def unroll(s: Signals, now: Demands) -> Demands:
    kept = np.maximum(1 - _LOOP_INSTRUCTIONS * s.mix.share(s.mix.branches), s.mix.share(s.mix.floating))
    kept += (1 - kept) / (2 * _UNROLLING)
    return now.scaled(issue=kept, integer=kept, waiting=kept)


def tile_in_registers(s: Signals, now: Demands) -> Demands:
    """With 4 x 4 results per thread, a multiply-add takes about a third of the loads."""
    useful = s.mix.share(s.mix.floating)
    kept = useful + (1 - useful) / 2
    return now.scaled(l1=1 / 3, l2=1 / 3, issue=kept, integer=kept, waiting=0.5, block_starts=0.25, waves=0.25)


def use_tensor_cores(s: Signals, now: Demands) -> Demands:
    rate = tensor_rate(s.capability)
    tensor = now.fp32 / rate / np.where(s.named(library_of), LIBRARY_TENSOR_EFFICIENCY, TENSOR_EFFICIENCY)
    fixed = _with_instructions(now, 0.5 / rate).scaled(l1=0.5 / rate, l2=1 / 3, waiting=0)
    return replace(fixed, tensor=tensor)


def use_wgmma(s: Signals, now: Demands) -> Demands:
    """It also takes larger tiles, reads them from shared memory itself, and runs while the warps load the next."""
    fixed = _with_instructions(now, 0.5).scaled(l1=0.5, l2=0.6, tensor=MMA_SYNC_RATE / FED_TENSOR)
    return replace(fixed, waiting=np.minimum(now.waiting, 0.6 * fixed.tensor))


def use_all_sms(s: Signals, now: Demands) -> Demands:
    """More SMs at work do not add to DRAM and L2, which they share. A product's smaller tiles load more."""
    filled = np.minimum(ratio(s.blocks, s.sms), 1)
    loads = np.where(s.tensor_load_pct > 5 * filled, 1 / np.sqrt(filled), 1)
    fixed = now.scaled(l2=loads, l1=loads, waiting=np.minimum(filled, 1 / now.imbalance))
    return replace(fixed, imbalance=np.maximum(now.imbalance * filled, 1))


def even_out(s: Signals, now: Demands) -> Demands:
    return now.scaled(waiting=1 / now.imbalance, imbalance=1 / now.imbalance)


def add_blocks(s: Signals, now: Demands) -> Demands:
    return now.scaled(waiting=_filled_share(s))


def add_warps(s: Signals, now: Demands) -> Demands:
    """Registers can seldom be cut by more than half without spills. Shared memory and the block's size are freer."""
    fewer = np.clip(first(s.achieved_occupancy_pct, s.theoretical_occupancy_pct) / 80, 0.02, 1)
    fewer = np.where(s.registers > 64, np.maximum(fewer, 0.5), fewer)
    larger_blocks = np.minimum(first(s.block_threads / 256, 1), 1)
    return now.scaled(waiting=fewer, waves=fewer, block_starts=larger_blocks)


def _without_sectors(
    s: Signals, now: Demands, needless: Values, needed: Values, beyond_l1: Values, dram_fetch_sectors: int
) -> Demands:
    """Beyond L1, traffic counts as needless only as far as it exceeds all that may be needed there."""
    kept = 1 - ratio(needless, needless + needed)

    def kept_of(level_bytes: Values, fetch_sectors: int) -> Values:
        sectors = level_bytes / SECTOR_BYTES
        return first(1 - ratio(np.clip(sectors - beyond_l1, 0, needless * fetch_sectors), sectors), kept)

    shared_pct = np.fmin(first(s.shared_pct, 0), s.l1_pct)
    l1_pct = shared_pct + np.fmin((s.l1_pct - shared_pct) * kept, _requests_pct(s, needed))
    dram = now.dram * kept_of(s.traffic.dram_bytes, dram_fetch_sectors)
    l2 = np.fmin(now.l2 * kept_of(s.traffic.l2_bytes, 1) ** _L2_PACKING, now.l2 * kept + dram / 2)
    l1 = now.l1 * first(ratio(l1_pct, s.l1_pct), kept)
    load_pct = largest(s.dram_pct, s.l2_load_pct, s.metric("l1tex__throughput" + ACTIVE), s.l1_pct)
    eased = ratio(largest(l2, l1), largest(now.l2, now.l1))
    return replace(now, dram=dram, l2=l2, l1=l1).scaled(waiting=_relieved(eased, load_pct))


def _requests_pct(s: Signals, sectors: Values) -> Values:
    """L1's load if these sectors came in whole lines, and each request took a cycle at least."""
    by_lines = 100 * ratio(sectors / _LINE_SECTORS, s.sms * s.elapsed_cycles)
    requests_pct = s.metric(f"l1tex__lsuin_requests{ELAPSED}")
    return np.asarray(np.maximum(by_lines, requests_pct))


def _quoted_local_share(s: Signals) -> Values:
    """The details page says that there are local accesses, but counts only spills. A few would not fill their queue."""
    queued = np.where(s.traffic.mentions_local, s.stalls.share_pct["lg_throttle"] / 100, np.nan)
    not_from_strides = 1 - first(s.traffic.excess_sector_share, 0)
    # Each spill takes a cycle of L1 at least.
    spills_pct = 100 * ratio(s.metric("derived__local_spilling_requests"), s.sms * s.elapsed_cycles)
    share = largest(queued * not_from_strides, np.where(spills_pct > 0, ratio(spills_pct, s.busiest_pct), np.nan))
    return np.asarray(np.minimum(share, 1))


def _filled_share(s: Signals) -> Values:
    return np.asarray(np.clip(first(s.achieved_occupancy_pct / 100, s.waves), 0.02, 1))


def _waiting_in_step(now: Demands, fixed: Demands) -> Demands:
    """Warps that queue at a pipe wait less as its load falls."""
    return fixed.scaled(waiting=first(ratio(fixed.arithmetic, now.arithmetic), 1))


def _conversion_share(s: Signals) -> Values:
    """A function in fp64 has one special function for about three conversions."""
    return first(s.mix.conversion_share, 0.75)


def _with_instructions(now: Demands, kept: Values | float) -> Demands:
    return now.scaled(issue=kept, fp32=kept, fp64=kept, integer=kept, special=kept)


def _relieved(kept: Values, load_pct: Values) -> Values:
    """The waiting that stays. Waste at a unit that is nearly idle keeps no warp waiting."""
    return np.asarray(kept ** np.clip((load_pct - _IDLE_PCT) / (_LOADED_PCT - _IDLE_PCT), 0, 1))


def _where(condition: Values, chosen: Demands, other: Demands) -> Demands:
    return Demands(**{name: np.where(condition, value, getattr(other, name)) for name, value in vars(chosen).items()})
