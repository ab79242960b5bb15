"""What a finding says about one launch: its subject, and the measured figures behind it."""

from dataclasses import dataclass

from dualmode.diagnosis import savings
from dualmode.diagnosis.occupancy import describe_occupancy
from dualmode.diagnosis.readings import SECTOR_BYTES, WARP_LANES, Values, first, known, ratio
from dualmode.diagnosis.signals import Signals
from dualmode.diagnosis.stalls import REASONS
from dualmode.text.phrases import format_count
from dualmode.text.units import format_bytes, format_duration_ns, format_percent

# L1's counters and those of the instrumented pass come from different replays, and differ a little.
_AGREEING = 0.98
_PIPE_ADVICE = {
    "tensor": "Only fewer operations or a narrower type will help.",
    "fp64": "Use fp32 where it will do, and look for double constants (1.0 for 1.0f) and calls (sqrt for sqrtf).",
    "special-function": "Reuse the results of exp, sin, rsqrt, division and conversions, or use a polynomial.",
    "integer and logic": "Simplify index arithmetic: 32-bit indices, and no division or modulo by a variable.",
}


@dataclass(frozen=True)
class Evidence:
    """`advice`, where the figures suggest some, replaces the rule's own."""

    subject: str
    figures: str
    advice: str = ""


def uncoalesced(s: Signals) -> Evidence:
    traffic = s.traffic
    loads, stores, excess = traffic.loads, traffic.stores, traffic.excess_sectors
    # The excess is counted for loads and stores together. It belongs to one if the other cannot hold much of it.
    for noun, kind, other in (("loads", loads, stores), ("stores", stores, loads)):
        elsewhere = first(other.most_excess_sectors, 0)
        if excess * _AGREEING <= kind.most_excess_sectors + elsewhere and elsewhere <= excess / 10:
            return Evidence(f"uncoalesced {noun}", _per_request(s, kind.sectors, excess - elsewhere, kind.requests))
    sparse = [noun for noun, kind in (("loads", loads), ("stores", stores)) if 0 < kind.used_bytes < SECTOR_BYTES]
    subject = f"uncoalesced {' and '.join(sparse) or 'accesses'}"
    if excess * _AGREEING <= loads.most_excess_sectors + stores.most_excess_sectors:
        sectors, requests = loads.sectors + stores.sectors, loads.requests + stores.requests
        return Evidence(subject, _per_request(s, sectors, excess, requests))
    return Evidence(subject, f"{_short(ratio(1, 1 - traffic.excess_sector_share))} times the sectors that would do")


def _per_request(s: Signals, sectors: Values, excess: Values, requests: Values) -> str:
    needed = _short((sectors - excess) / requests) + ("" if known(s.traffic.exact_excess_sectors) else " or fewer")
    return f"{_short(sectors / requests)} sectors a request where {needed} would do"


def bank_conflicts(s: Signals) -> Evidence:
    times = ratio(1, 1 - s.traffic.excess_wavefront_share)
    return Evidence("shared-memory bank conflicts", f"{_short(times)} wavefronts where 1 would do")


def local_memory(s: Signals) -> Evidence:
    spilled_pct = s.metric("derived__local_spilling_requests_pct")
    subject = "register spills" if spilled_pct >= 50 else "local memory"
    if not known(savings.local_share(s)):
        return Evidence(subject, _join("ncu reports local accesses (the raw page counts them)", _top_stall(s)))
    size = format_bytes(float(SECTOR_BYTES * s.traffic.local_sectors))
    return Evidence(subject, f"{size} of local traffic, {_pct(100 * savings.local_share(s))} of all that L1 serves")


def divergence(s: Signals) -> Evidence:
    figures = f"{_short(s.lanes)} of a warp's {WARP_LANES} lanes do an average instruction's work"
    if s.block_threads < WARP_LANES:
        subject = f"blocks of {format_count(float(s.block_threads), 'thread')}"
        return Evidence(subject, figures, "Make the block a multiple of 32 threads, such as 128 or 256.")
    return Evidence("divergent warps", figures)


def atomic_contention(s: Signals) -> Evidence:
    return Evidence("contended atomics", f"one L2 slice takes {_short(savings.atomic_skew(s))} times its share")


def idle_sms(s: Signals) -> Evidence:
    return Evidence("small grid", _blocks_for_sms(s))


def thin_grid(s: Signals) -> Evidence:
    share = _pct(100 * s.waves) if s.waves > 0 else "almost none"  # ncu rounds it
    return Evidence("small grid", f"its blocks fill {share} of the room on the SMs")


def tail(s: Signals) -> Evidence:
    return Evidence("tail of the grid", _join(f"{s.waves:.2f} waves" if s.waves > 1 else _blocks_for_sms(s), _empty(s)))


def imbalance(s: Signals) -> Evidence:
    return Evidence("uneven blocks", _empty(s))


def dram_bandwidth(s: Signals) -> Evidence:
    rate = ratio(s.traffic.dram_bytes, s.duration_ns)
    return Evidence("DRAM bandwidth", f"{_pct(s.dram_pct)} of peak" + (f", {rate:,.0f} GB/s" if known(rate) else ""))


def cache_bandwidth(s: Signals) -> Evidence:
    figures = _join(f"{_pct(s.cache_limit_pct)} of peak", f"DRAM at {_pct(s.dram_pct)}" if known(s.dram_pct) else "")
    if not s.l2_passes_dram_through and s.l2_load_pct > first(s.l1_pct, s.cache_pct - 1):
        return Evidence("L2 bandwidth", figures, "Reuse data within a block: larger tiles, held in shared memory.")
    if s.shared_pct >= s.cache_limit_pct / 2:
        return Evidence("shared-memory bandwidth", figures)
    return Evidence("L1 bandwidth" if known(s.l1_pct) else "cache bandwidth", figures)


def compute(s: Signals) -> Evidence:
    # Issue slots come last: a pipe that takes an instruction every cycle fills them too.
    pipe = next((name for name, pct in s.pipe_pct.items() if pct >= 0.9 * s.compute_pct), None)
    if pipe is None:
        return Evidence("compute", f"the SMs run at {_pct(s.compute_pct)} of peak")
    if pipe == "issue":
        return Evidence("compute", f"{_pct(s.pipe_pct[pipe])} of the issue slots are taken")
    return Evidence("compute", f"the {pipe} pipe is {_pct(s.pipe_pct[pipe])} busy", _PIPE_ADVICE.get(pipe, ""))


def short_kernel(s: Signals) -> Evidence:
    return Evidence("too short to fill the GPU", _join(format_duration_ns(float(s.duration_ns)), _busiest(s)))


def low_occupancy(s: Signals) -> Evidence:
    occupancy = describe_occupancy(s)
    achieved = f"{_pct(s.achieved_occupancy_pct)} achieved" if known(s.achieved_occupancy_pct) else ""
    limit = f", limited by {occupancy.limit.replace('-', ' ')}" if occupancy and occupancy.limit else ""
    figures = _join(achieved, f"{_pct(s.theoretical_occupancy_pct)} possible{limit}")
    return Evidence("low occupancy", figures, occupancy.advice if occupancy else "")


def unfilled_occupancy(s: Signals) -> Evidence:
    figures = f"{_pct(s.achieved_occupancy_pct)} achieved of {_pct(s.theoretical_occupancy_pct)} possible"
    return Evidence("low occupancy", figures)


def latency(s: Signals) -> Evidence:
    top = s.stalls.top.item()
    return Evidence("latency", _join(_busiest(s), _top_stall(s)), REASONS[top].advice if top else "")


def _blocks_for_sms(s: Signals) -> str:
    return f"{format_count(float(s.blocks), 'block')} for {s.sms:.0f} SMs"


def _top_stall(s: Signals) -> str:
    top = s.stalls.top.item()
    return f"{_pct(s.stalls.share_pct[top])} of warp time is {top} ({REASONS[top].meaning})" if top else ""


def _busiest(s: Signals) -> str:
    return f"the busiest unit is at {_pct(s.busiest_pct)} of peak"


def _empty(s: Signals) -> str:
    return f"the average SM is empty for {_pct(100 * (1 - s.active_share))} of the time"


def _join(*parts: str) -> str:
    return ", ".join(filter(None, parts))


def _pct(percent: Values) -> str:
    return format_percent(float(percent))


def _short(value: Values) -> str:
    return f"{value:.0f}" if value >= 9.95 else f"{value:.1f}".removesuffix(".0")
