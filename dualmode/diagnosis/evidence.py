"""What a finding says about one launch: its subject, and the measured figures behind it."""

from dataclasses import dataclass

from dualmode.diagnosis import advice, symptoms
from dualmode.diagnosis.advice import Advice
from dualmode.diagnosis.occupancy import describe_occupancy
from dualmode.diagnosis.readings import SECTOR_BYTES, WARP_LANES
from dualmode.diagnosis.signals import SATURATED_PCT, Signals
from dualmode.diagnosis.stalls import REASONS
from dualmode.diagnosis.values import Values, first, known, percent, ratio
from dualmode.text.phrases import format_count
from dualmode.text.units import format_bytes, format_duration_ns

# L1's counters and those of the instrumented pass come from different replays, and differ a little.
_AGREEING = 0.98
# ncu's figure leaves out the launch and the stores still in L2, so a plain copy of 100 MB reads 75 to 80%.
_AT_DRAM_ROOF_PCT, _PLAINLY_AT_DRAM_ROOF_PCT = 75, 85
_PIPE_ADVICE = {
    "fp64": "Use fp32 where it is precise enough.",
    "special-function": "Reuse the results of exp, sin, rsqrt, division and conversions, or use a polynomial.",
    "integer and logic": "Simplify the index arithmetic: use 32-bit indices, and avoid / and % by a variable.",
}


@dataclass(frozen=True)
class Evidence:
    """`advice`, where the figures suggest some, replaces the cause's own for CUDA. `done` means at the roof.

    `words` replace all of the cause's own, where those would not be true of this kernel.
    """

    subject: str
    figures: str
    advice: str = ""
    done: bool = False
    words: Advice | None = None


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
    return Evidence(subject, f"{_short(ratio(1, 1 - traffic.excess_sector_share))} times as many sectors as needed")


def _per_request(s: Signals, sectors: Values, excess: Values, requests: Values) -> str:
    needed = _short((sectors - excess) / requests) + ("" if known(s.traffic.exact_excess_sectors) else " or fewer")
    return f"{_short(sectors / requests)} sectors per request instead of {needed}"


def bank_conflicts(s: Signals) -> Evidence:
    times = ratio(1, 1 - s.traffic.excess_wavefront_share)
    return Evidence("shared-memory bank conflicts", f"{_short(times)} times as many wavefronts as needed")


def local_memory(s: Signals) -> Evidence:
    subject = "register spills" if s.spilled_pct >= 50 else "local memory"
    if not known(s.traffic.local_share):
        return Evidence(subject, _join("ncu reports local accesses (only the raw page counts them)", _top_stall(s)))
    size = format_bytes(float(SECTOR_BYTES * s.traffic.local_sectors))
    return Evidence(
        subject, f"{size} of local traffic, which is {percent(100 * s.traffic.local_share)} of L1's traffic"
    )


def divergence(s: Signals) -> Evidence:
    figures = f"on average, {_short(s.lanes)} of {WARP_LANES} lanes are active"
    if s.block_threads < WARP_LANES:
        subject = f"blocks of {format_count(float(s.block_threads), 'thread')}"
        return Evidence(subject, figures, advice.WHOLE_WARPS)
    return Evidence("divergent warps", figures)


def scattered_tree(s: Signals) -> Evidence:
    figures = (
        f"every warp runs each step of the reduction tree, with {_short(s.lanes)} of {WARP_LANES} lanes on average"
    )
    return Evidence("divergent warps", figures, "Give each step to neighbouring threads: if (tid < stride), without %.")


def narrow_accesses(s: Signals) -> Evidence:
    return Evidence("narrow accesses", _join(access_width(float(s.mix.access_bytes)), _dram(s)))


def access_width(size: float) -> str:
    return f"each thread moves {_amount(size, 'byte')} per access instead of 16"


def needless_fp64(s: Signals) -> Evidence:
    loads = (_pipe(s, name) for name in ("fp64", "special-function") if s.pipe_pct[name] >= 10)
    return Evidence("fp64 on narrower data", _join(f"{_of_instructions(s, s.mix.fp64)} are fp64", *loads))


def conversions(s: Signals) -> Evidence:
    share = _of_instructions(s, s.mix.special * s.mix.conversion_share)
    return Evidence("type conversions", _join(f"{share} are conversions", _pipe(s, "special-function")))


def plain_product(s: Signals) -> Evidence:
    share = f"{_of_instructions(s, s.mix.multiply_adds)} are multiply-adds"
    words = advice.FP16_TENSOR_CORES if s.capability < 8 else None
    return Evidence("no tensor cores", _join(share, _pipe(s, "fp32")), words=words)


def barriers(s: Signals) -> Evidence:
    each = f"{_short(ratio(s.mix.all, s.mix.global_accesses))} instructions per global access"
    waiting = f"{percent(s.stalls.share_pct['barrier'])} of warp time is spent at barriers"
    return Evidence("barrier and loop overhead", _join(each if s.mix.global_accesses > 0 else "", waiting))


def short_loop(s: Signals) -> Evidence:
    return Evidence("loop overhead", f"one instruction in {_short(ratio(s.mix.all, s.mix.branches))} is a branch")


def mma_sync(s: Signals) -> Evidence:
    return Evidence("mma.sync on Hopper", _join(_pipe(s, "tensor"), "but at no more than two thirds of wgmma's rate"))


def bytes_in_flight(s: Signals) -> Evidence:
    waiting = f"{percent(s.stalls.share_pct['long_scoreboard'])} of warp time is spent waiting for loads"
    return Evidence("too few bytes in flight", _join(_dram(s), waiting))


def starved_tensor_cores(s: Signals) -> Evidence:
    return Evidence("tensor cores wait for data", _join(_pipe(s, "tensor"), _top_stall(s)))


def little_reuse(s: Signals) -> Evidence:
    limit, loads = cache_bandwidth(s), s.mix.shared_accesses + s.mix.global_accesses
    return Evidence(limit.subject, f"{limit.figures}, {_amount(s.mix.floating / loads, 'operation')} per access")


def atomic_contention(s: Signals) -> Evidence:
    return Evidence(
        "contended atomics", f"one L2 slice gets {_short(s.atomic_skew)} times as many as the average slice"
    )


def idle_sms(s: Signals) -> Evidence:
    return Evidence("small grid", blocks_for_sms(s.blocks, s.sms))


def thin_grid(s: Signals) -> Evidence:
    share = percent(100 * s.waves) if s.waves > 0 else "almost none"  # ncu rounds it
    waits = s.stalls.share_pct["long_scoreboard"] >= 60
    figures = _join(
        f"the grid has {share} of the blocks that the SMs can hold", "with too few bytes in flight" if waits else ""
    )
    return Evidence("small grid", figures)


def tail(s: Signals) -> Evidence:
    return Evidence(
        "tail of the grid", _join(f"{s.waves:.2f} waves" if s.waves > 1 else blocks_for_sms(s.blocks, s.sms), _empty(s))
    )


def imbalance(s: Signals) -> Evidence:
    return Evidence("uneven blocks", _empty(s))


def dram_bandwidth(s: Signals) -> Evidence:
    rate = ratio(s.traffic.dram_bytes, s.duration_ns)
    figures = _join(f"{percent(s.dram_pct)} of peak under ncu", f"{rate:,.0f} GB/s" if known(rate) else "")
    done = bool(s.dram_pct >= _AT_DRAM_ROOF_PCT)
    words = advice.DRAM_ROOF_UNDER_NCU if done and s.dram_pct < _PLAINLY_AT_DRAM_ROOF_PCT else None
    return Evidence("DRAM bandwidth", figures, advice.AT_DRAM_ROOF if done else "", done, words)


def cache_bandwidth(s: Signals) -> Evidence:
    figures = _join(f"{percent(s.cache_limit_pct)} of peak", _dram(s))
    if not s.l2_passes_dram_through and s.l2_load_pct > first(s.l1_pct, s.cache_pct - 1):
        return Evidence("L2 bandwidth", figures, "Reuse data within a block: keep larger tiles in shared memory.")
    if s.shared_pct >= s.cache_limit_pct / 2:
        return Evidence("shared-memory bandwidth", f"L1 and shared memory together at {figures}")
    return Evidence("L1 bandwidth" if known(s.l1_pct) else "cache bandwidth", figures)


def compute(s: Signals) -> Evidence:
    pipe = _busiest_pipe(s)
    halved = pipe == "tensor" and symptoms.may_halve_tensor_rate(s) and s.tensor_load_pct <= 50
    older = pipe == "tensor" and 9 <= s.capability < 12 and s.uses_mma_sync
    words = advice.HALVED_TENSOR_CORES if halved else advice.BUSY_TENSOR_CORES if pipe == "tensor" else None
    if older:
        return Evidence("compute", _compute_load(s, pipe), advice.OLDER_TENSOR_INSTRUCTIONS, words=words)
    figures = _compute_load(s, pipe) + " (a GeForce card's limit is 50% with fp32 accumulation)" * bool(halved)
    saturated = s.compute_pct >= SATURATED_PCT or (halved and s.tensor_load_pct >= 45)
    if pipe in ("tensor", "fp32", "fp16", "fp64") and saturated:
        return Evidence("compute", figures, advice.AT_COMPUTE_ROOF, done=True, words=words)
    return Evidence("compute", figures, _PIPE_ADVICE.get(pipe or "", ""), words=words)


def compute_with_idle_sms(s: Signals) -> Evidence:
    return Evidence("compute, with idle SMs", _compute_load(s, _busiest_pipe(s)))


def short_kernel(s: Signals) -> Evidence:
    return Evidence(
        "too short to fill the GPU", _join(f"{format_duration_ns(float(s.duration_ns))} under ncu", _busiest(s))
    )


def low_occupancy(s: Signals) -> Evidence:
    occupancy = describe_occupancy(s)
    achieved = f"{percent(s.achieved_occupancy_pct)} achieved" if known(s.achieved_occupancy_pct) else ""
    limit = f", limited by {occupancy.limit.replace('-', ' ')}" if occupancy and occupancy.limit else ""
    figures = _join(achieved, f"{percent(s.theoretical_occupancy_pct)} theoretical{limit}")
    return Evidence("low occupancy", figures, occupancy.advice if occupancy else "")


def unfilled_occupancy(s: Signals) -> Evidence:
    figures = f"{percent(s.achieved_occupancy_pct)} achieved, {percent(s.theoretical_occupancy_pct)} theoretical"
    return Evidence("low occupancy", figures)


def latency(s: Signals) -> Evidence:
    top = s.stalls.top.item()
    return Evidence("latency", _join(_busiest(s), _top_stall(s)), REASONS[top].advice if top else "")


def _busiest_pipe(s: Signals) -> str | None:
    """Issue slots come last: a pipe that takes an instruction every cycle fills them too."""
    loads = s.pipe_pct | {"tensor": s.tensor_load_pct}
    return next((name for name, pct in loads.items() if pct >= 0.9 * s.compute_pct), None)


def _compute_load(s: Signals, pipe: str | None) -> str:
    if pipe is None:
        return _load(s, "the SMs run at {} of peak", s.compute_pct)
    return _load(s, "{} of the issue slots are used", s.pipe_pct[pipe]) if pipe == "issue" else _pipe(s, pipe)


def _pipe(s: Signals, name: str) -> str:
    pct = s.tensor_load_pct if name == "tensor" else s.pipe_pct[name]
    return _load(s, f"the {name} pipe is {{}} busy", pct) if known(pct) else ""


def _load(s: Signals, phrase: str, elapsed_pct: Values) -> str:
    """Where SMs stand empty for long, the load of those that work says more."""
    if s.is_short or not symptoms.empty_share(s) >= 0.15:
        return phrase.format(percent(elapsed_pct))
    return f"{phrase.format(percent(s.while_active(elapsed_pct)))} while an SM is active, but {_empty(s)}"


def _dram(s: Signals) -> str:
    return f"DRAM at {percent(s.dram_pct)}" if known(s.dram_pct) else ""


def _of_instructions(s: Signals, count: Values) -> str:
    return f"{percent(100 * s.mix.share(count))} of the instructions"


def blocks_for_sms(blocks: Values | float, sms: Values | float) -> str:
    return f"{format_count(float(blocks), 'block')} for {sms:.0f} SMs"


def _top_stall(s: Signals) -> str:
    top = s.stalls.top.item()
    return f"{percent(s.stalls.share_pct[top])} of warp time is {top} ({REASONS[top].meaning})" if top else ""


def _busiest(s: Signals) -> str:
    return f"the busiest unit ({busiest_unit(s)}) is at {percent(s.busiest_pct)} of peak"


def busiest_unit(s: Signals) -> str:
    """The one whose load is `busiest_pct`. ncu's figure for all memory may not be that of a level that it lists."""
    if s.compute_pct >= s.busiest_pct:
        pipe = _busiest_pipe(s)
        return "the SMs" if pipe is None else "instruction issue" if pipe == "issue" else f"the {pipe} pipe"
    levels = {"DRAM": s.dram_pct, "L1": s.l1_pct, "L2": s.l2_pct}
    return next((name for name, pct in levels.items() if abs(pct - s.busiest_pct) < 0.5), "the memory system")


def _empty(s: Signals) -> str:
    return f"the average SM is idle for {percent(100 * (1 - s.active_share))} of the time"


def _join(*parts: str) -> str:
    return ", ".join(filter(None, parts))


def _amount(value: Values | float, noun: str) -> str:
    return f"{(text := _short(value))} {noun}{'s' * (text != '1')}"


def _short(value: Values | float) -> str:
    return f"{value:.0f}" if value >= 9.95 else f"{value:.1f}".removesuffix(".0")
