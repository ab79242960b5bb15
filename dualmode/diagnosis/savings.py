"""The share of a launch's time that removing a cause would save.

A launch takes as long as its busiest unit needs. Take the needless work off each unit, and the busiest that remains
says how long it would take then. So strided loads that L1 absorbs save nothing while DRAM is saturated by bytes that
are needed. The estimate serves to rank findings; it is NaN where the counters cannot give one.
"""

import numpy as np

from dualmode.diagnosis.readings import ACTIVE, SECTOR_BYTES, WARP_LANES, Values, first, known, largest, ratio
from dualmode.diagnosis.signals import Signals

# Refresh, and the turn between reads and writes, keep DRAM near this share of its peak at best.
_ATTAINABLE_PCT = 90
# Queues hardly form at a unit below the first load. From the second on, its load sets the time.
_IDLE_PCT, _LOADED_PCT = 10, 50
# A miss in L2 fetches two sectors from DRAM.
_DRAM_FETCH_SECTORS = 2
# An update waits for the one before: on an H200, atomics on one address keep the unit busy one cycle in three.
_SAME_ADDRESS_CYCLES = 3


def uncoalesced(s: Signals) -> Values:
    traffic = s.traffic
    other_sectors = traffic.global_sectors - traffic.excess_sectors + first(traffic.local_sectors, 0)
    return _without_sectors(s, traffic.excess_sectors, other_sectors, _DRAM_FETCH_SECTORS)


def local_memory(s: Signals) -> Values:
    by_bandwidth = _without_sectors(s, s.traffic.local_sectors, s.traffic.global_sectors, 1)
    # Spills also put a trip to L1 or beyond into chains of arithmetic that had none.
    waiting = s.stalls.sum_pct("long_scoreboard", "lg_throttle") / 100
    by_latency = local_share(s) ** 2 * np.minimum(waiting, 1 - s.busiest_pct / _LOADED_PCT) * s.working_share
    return first(largest(by_bandwidth, by_latency), _quoted_local_memory(s))


def local_share(s: Signals) -> Values:
    """Of the sectors that L1 serves."""
    return ratio(s.traffic.local_sectors, s.traffic.local_sectors + s.traffic.global_sectors)


def bank_conflicts(s: Signals) -> Values:
    needless_pct = first(np.minimum(s.shared_pct, s.l1_pct), s.l1_pct) * s.traffic.excess_wavefront_share
    remaining = largest(s.compute_pct, s.dram_pct, s.l2_load_pct, s.l1_pct - needless_pct)
    return _saving(s, np.where(known(needless_pct), remaining, np.nan), _while_active(s, s.l1_pct))


def divergence(s: Signals) -> Values:
    """Full warps would need fewer instructions, but as many bytes and as many tensor-core operations."""
    share = s.lanes / WARP_LANES
    remaining = largest(s.compute_pct * share, s.l1_pct * share, s.tensor_load_pct, s.dram_pct, s.l2_load_pct)
    return _saving(s, np.where(known(share), remaining, np.nan), _while_active(s, largest(s.compute_pct, s.l1_pct)))


def atomic_contention(s: Signals) -> Values:
    """An address lives in one L2 slice, whose atomic unit takes its updates one at a time."""
    serial = np.minimum(_SAME_ADDRESS_CYCLES * _atomic_pct(s, "max") / 100, 1)
    return np.asarray(np.maximum(serial - s.busiest_pct / _ATTAINABLE_PCT, 0))


def atomic_skew(s: Signals) -> Values:
    """The busiest L2 slice's atomic updates over the average slice's."""
    return ratio(_atomic_pct(s, "max"), _atomic_pct(s, "avg"))


def _atomic_pct(s: Signals, over_slices: str) -> Values:
    return s.metric(f"lts__d_atomic_input_cycles_active.{over_slices}.pct_of_peak_sustained_elapsed")


def idle_sms(s: Signals) -> Values:
    return _if_filled(s, ratio(s.blocks, s.sms))


def thin_grid(s: Signals) -> Values:
    return _if_filled(s, largest(s.waves, s.busiest_pct / _ATTAINABLE_PCT))


def partial_wave(s: Signals) -> Values:
    """The loss if all blocks took equally long: from the last wave, or from some SMs getting one block more."""
    rounds = (np.where(s.waves > 1, s.waves, np.nan), np.where(s.blocks >= s.sms, ratio(s.blocks, s.sms), np.nan))
    return largest(*(1 - count / np.ceil(count) for count in rounds))


def uneven_finish(s: Signals) -> Values:
    """From the time that SMs stood empty, less the launch's own share of it."""
    return _if_filled(s, ratio(s.active_share, s.working_share)) * s.working_share


def _if_filled(s: Signals, filled: Values) -> Values:
    """More SMs at work do not add to DRAM and L2, which they share."""
    shared = first(largest(s.dram_pct, s.l2_load_pct) / _ATTAINABLE_PCT, 0)
    return np.asarray(np.clip(1 - np.maximum(filled, shared), 0, 1))


def _without_sectors(s: Signals, needless: Values, needed: Values, dram_fetch_sectors: int) -> Values:
    """Beyond L1, traffic counts as needless only as far as it exceeds all that is needed."""
    share = ratio(needless, needless + needed)

    def kept(level_bytes: Values, fetch_sectors: int) -> Values:
        sectors = level_bytes / SECTOR_BYTES
        return 1 - ratio(np.clip(sectors - needed, 0, needless * fetch_sectors), sectors)

    shared_pct = np.fmin(first(s.shared_pct, 0), s.l1_pct)
    remaining = largest(
        s.compute_pct,
        shared_pct + (s.l1_pct - shared_pct) * (1 - share),
        s.l2_load_pct * first(kept(s.traffic.l2_bytes, 1), 1 - share),
        s.dram_pct * first(kept(s.traffic.dram_bytes, dram_fetch_sectors), 1 - share),
    )
    load_pct = largest(s.dram_pct, s.l2_load_pct, s.metric("l1tex__throughput" + ACTIVE), s.l1_pct)
    return _saving(s, np.where(known(share), remaining, np.nan), load_pct)


def _quoted_local_memory(s: Signals) -> Values:
    """The details page says that there are local accesses, but counts only spills. A few would not fill their queue."""
    queued = np.where(s.traffic.mentions_local, s.stalls.share_pct["lg_throttle"] / 100, np.nan)
    not_from_strides = 1 - first(s.traffic.excess_sector_share, 0)
    # Each spill takes a cycle of L1 at least.
    spills_pct = 100 * ratio(s.metric("derived__local_spilling_requests"), s.sms * s.elapsed_cycles)
    share = largest(queued * not_from_strides, np.where(spills_pct > 0, ratio(spills_pct, s.busiest_pct), np.nan))
    return np.asarray(np.minimum(share, 1 - ratio(s.compute_pct, s.busiest_pct)))


def _saving(s: Signals, remaining_pct: Values, load_pct: Values) -> Values:
    pressure = np.clip((load_pct - _IDLE_PCT) / (_LOADED_PCT - _IDLE_PCT), 0, 1)
    saved = np.maximum(1 - ratio(remaining_pct, s.busiest_pct), 0) * pressure * s.working_share
    return np.where(s.has_throughputs, saved, np.nan)


def _while_active(s: Signals, elapsed_pct: Values) -> Values:
    return first(ratio(elapsed_pct, s.active_share), elapsed_pct)
