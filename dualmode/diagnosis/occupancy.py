"""Which resource limits the blocks resident on an SM, and what would make room for one more."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from dualmode.diagnosis.advice import ADVICE
from dualmode.diagnosis.readings import WARP_LANES, GivenReadings, Readings
from dualmode.diagnosis.values import Values, first, known, ratio, scalar, total
from dualmode.runs.records import Device
from dualmode.text.phrases import format_count

# Each resource, by the suffix of ncu's launch__occupancy_limit_ metric.
_RESOURCES = {
    "warps": "warps",
    "blocks": "blocks",
    "registers": "registers",
    "shared-memory": "shared_mem",
    "barriers": "barriers",
}
# Since Volta, each of an SM's four schedulers has 16,384 registers, and a thread gets them in eights.
SCHEDULERS = 4
_SCHEDULER_REGISTERS = 16384
_REGISTER_UNIT = 8
# Shared memory is allocated in units of 256 bytes before Ampere, and of 128 since.
_SHARED_UNIT = 256
# Turing's; every other SM since Volta has more.
_LEAST_SHARED_CAPACITY = 64 * 1024
# Since Ampere, the driver reserves this much shared memory in each block.
_DRIVER_SHARED_BYTES = 1024
# The blocks that an SM can hold, where that is not 32. From the CUDA Programming Guide's table of capabilities.
_MOST_BLOCKS = {(7, 5): 16, (8, 6): 16, (8, 7): 16, (8, 9): 24, (11, 0): 24, (12, 0): 24, (12, 1): 24}


@dataclass(frozen=True)
class Occupancy:
    """`block_limits` is the blocks per SM that each resource allows; `limit` names the tightest, joined by " + ".

    `shortfall` says why far less is achieved than is possible.
    """

    achieved_pct: float | None
    theoretical_pct: float | None
    limit: str | None
    blocks_per_sm: int | None
    block_limits: tuple[tuple[str, int], ...]
    registers: float | None
    shared_bytes: float | None
    waves: float | None
    advice: str
    shortfall: str = ""

    def for_kernel(self, name: str, is_triton: bool) -> "Occupancy":
        """The advice is for CUDA until then."""
        if not self.advice:
            return self
        return replace(self, advice=ADVICE["low-occupancy"].for_kernel(name, is_triton, self.advice))


def limiting_resource(readings: Readings) -> Values:
    """For each launch, a name such as "registers" or "registers + shared-memory", or None."""
    limits = _block_limits(readings)
    fewest = _blocks_per_sm(limits)
    tight = {name: blocks == fewest for name, blocks in limits.items()}
    # The driver sizes the shared-memory carve-out to fit what the other limits allow, which makes false ties.
    could_grow = _shared_capacity(readings) >= (fewest + 1) * _allocated_shared_bytes(readings)
    tight["shared-memory"] &= ~(could_grow & (sum(tight.values()) > 1))
    names = np.full(readings.missing.shape, "", object)
    for name, is_tight in tight.items():
        names = np.where(is_tight, np.where(names == "", name, names + f" + {name}"), names)
    # With every warp slot taken, no other resource matters.
    return np.where(tight["warps"], "warps", np.where(names == "", np.array(None), names))


def shared_bytes(readings: Readings) -> Values:
    """What a block asks for, without the part that the driver reserves."""
    return total(*(readings.metric(f"launch__shared_mem_per_block_{part}") for part in ("static", "dynamic")))


def describe_occupancy(readings: Readings) -> Occupancy | None:
    """For one launch; None if it has no occupancy counter."""
    limits = _block_limits(readings)
    fewest = _blocks_per_sm(limits)
    if not known(first(readings.achieved_occupancy_pct, readings.theoretical_occupancy_pct, fewest)):
        return None
    limit = limiting_resource(readings).item()
    return Occupancy(
        achieved_pct=scalar(readings.achieved_occupancy_pct),
        theoretical_pct=scalar(readings.theoretical_occupancy_pct),
        limit=limit,
        blocks_per_sm=int(fewest) if limit else None,
        block_limits=tuple((name, int(blocks)) for name, blocks in limits.items() if known(blocks)),
        registers=scalar(readings.registers),
        shared_bytes=scalar(shared_bytes(readings)),
        waves=scalar(readings.waves),
        advice=_advice(readings, limit.split(" + "), int(fewest)) if limit else "",
    )


@lru_cache(maxsize=1024)
def possible_occupancy(device: Device, threads: int, registers: int, shared: int) -> Occupancy | None:
    """What the resources of a block allow, with no profile. Barriers and clusters are not known, and so no limit."""
    if not (device.max_threads_per_sm and device.shared_bytes_per_sm and threads > 0):
        return None
    capability = (device.compute_capability[0], device.compute_capability[1])
    warps, most_warps = math.ceil(threads / WARP_LANES), device.max_threads_per_sm // WARP_LANES
    warp_registers = WARP_LANES * _REGISTER_UNIT * math.ceil(max(registers, 1) / _REGISTER_UNIT)
    reserved, unit = (_DRIVER_SHARED_BYTES, _SHARED_UNIT // 2) if capability >= (8, 0) else (0, _SHARED_UNIT)
    allocated = unit * math.ceil(max(shared + reserved, 1) / unit)
    limits = {
        "warps": most_warps // warps,
        "blocks": _MOST_BLOCKS.get(capability, 32),
        "registers": SCHEDULERS * (_SCHEDULER_REGISTERS // warp_registers) // warps,
        "shared_mem": device.shared_bytes_per_sm // allocated,
    }
    if not (blocks := min(limits.values())):
        return None
    metrics: dict[str, float] = {f"launch__occupancy_limit_{name}": limit for name, limit in limits.items()}
    metrics |= {
        "sm__maximum_warps_per_active_cycle_pct": 100 * blocks * warps / most_warps,
        "device__attribute_max_shared_memory_per_multiprocessor": device.shared_bytes_per_sm,
        "launch__block_size": threads,
        "launch__registers_per_thread": registers,
        "launch__shared_mem_per_block_dynamic": shared,
        "launch__shared_mem_per_block_driver": reserved,
        "launch__shared_mem_per_block_allocated": allocated,
    }
    return describe_occupancy(GivenReadings(metrics))


def _block_limits(readings: Readings) -> dict[str, Values]:
    return {name: readings.metric(f"launch__occupancy_limit_{suffix}") for name, suffix in _RESOURCES.items()}


def _blocks_per_sm(limits: dict[str, Values]) -> Values:
    """Unknown unless every limit is known, except barriers, which limit nothing before Hopper."""
    required = np.min([blocks for name, blocks in limits.items() if name != "barriers"], axis=0)
    return np.where(required > 0, np.fmin(required, limits["barriers"]), np.nan)


def _shared_capacity(readings: Readings) -> Values:
    """The details page has only the launch's carve-out, which is the largest wherever shared memory is the limit."""
    carve_out = np.maximum(readings.metric("launch__shared_mem_config_size"), _LEAST_SHARED_CAPACITY)
    return first(readings.metric("device__attribute_max_shared_memory_per_multiprocessor"), carve_out)


def _reserved_shared_bytes(readings: Readings) -> Values:
    return first(readings.metric("launch__shared_mem_per_block_driver"), 0)


def _allocated_shared_bytes(readings: Readings) -> Values:
    asked = shared_bytes(readings) + _reserved_shared_bytes(readings)
    return first(readings.metric("launch__shared_mem_per_block_allocated"), asked)


def _advice(readings: Readings, resources: list[str], blocks: int) -> str:
    if resources == ["warps"]:
        if readings.theoretical_occupancy_pct < 100:
            return "This block size leaves some warp slots unused. Blocks of 128 or 256 threads would fill them."
        return ""
    if "blocks" in resources:
        return f"An SM holds at most {blocks} blocks. Use larger blocks, such as 128 or 256 threads."
    needs = " and ".join(_NEEDS[resource](readings, blocks + 1) for resource in resources)
    occupancy_pct = ratio(readings.theoretical_occupancy_pct * (blocks + 1), blocks)
    gain = f" ({occupancy_pct:.0f}% occupancy)" if known(occupancy_pct) else ""
    return f"An SM would hold {format_count(blocks + 1, 'block')}{gain} with {needs}."


def _register_need(readings: Readings, blocks: int) -> str:
    if not known(readings.block_threads + readings.registers):
        return "fewer registers per thread"
    scheduler_warps = math.ceil(blocks * math.ceil(readings.block_threads / WARP_LANES) / SCHEDULERS)
    most = _SCHEDULER_REGISTERS // (scheduler_warps * WARP_LANES) // _REGISTER_UNIT * _REGISTER_UNIT
    bounds = f"__launch_bounds__({readings.block_threads:.0f}, {blocks})"
    return f"at most {most} registers per thread (now {readings.registers:.0f}; {bounds} sets that limit)"


def _shared_need(readings: Readings, blocks: int) -> str:
    now = shared_bytes(readings)
    most = _shared_capacity(readings) / blocks // _SHARED_UNIT * _SHARED_UNIT - _reserved_shared_bytes(readings)
    if not known(most + now):
        return "less shared memory per block"
    if most >= now:
        return "a larger shared-memory carve-out (cudaFuncAttributePreferredSharedMemoryCarveout)"
    return f"at most {most:,.0f} bytes of shared memory per block (now {now:,.0f})"


_NEEDS: dict[str, Callable[[Readings, int], str]] = {
    "registers": _register_need,
    "shared-memory": _shared_need,
    "barriers": lambda readings, blocks: "fewer named barriers per block",
}
