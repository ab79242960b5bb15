"""Rotating buffers: enough copies of a case's arrays that each launch finds its own evicted from the L2 cache."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from dualmode.gpu.protocol import Gpu
from dualmode.runs.records import CacheState
from dualmode.runs.settings import CacheChoice
from dualmode.workloads.buffers.operands import Operands

MAX_COPIES = 4096
MAX_ROUND_US = 50_000
"""A block visits every copy, so this bounds a block of slow launches on small arrays."""

_MEMORY_SHARE = 0.5  # of what is free; the rest is for the callable's temporaries and for the check
_EVICTING_FOOTPRINT = 8  # in L2 sizes: outputs this large push small inputs out by themselves


@dataclass(frozen=True)
class RotationPlan:
    """`limit` is what held `copies` below `wanted`."""

    copies: int
    wanted: int
    cache: CacheState
    limit: Literal["memory", "count", "time"] | None = None


@dataclass(frozen=True)
class Footprint:
    """One copy: the bytes a launch reads, the bytes it writes, and the memory that holding them takes."""

    read_bytes: int
    written_bytes: int
    memory_bytes: int


def plan_rotation(
    footprint: Footprint, cache: CacheChoice, l2_bytes: int, free_bytes: int, launch_us: float, at_least: int = 1
) -> RotationPlan:
    """NVIDIA's rule: at least two copies, whose inputs add up to twice the L2. The limits outrank `at_least`."""
    touched = footprint.read_bytes + footprint.written_bytes
    if cache == "warm" or not touched:
        return RotationPlan(1, 1, "warm")
    evicting = min(
        math.ceil(2 * l2_bytes / (footprint.read_bytes or touched)),
        math.ceil(_EVICTING_FOOTPRINT * l2_bytes / touched),
    )
    wanted = max(2, evicting)
    limits: dict[Literal["memory", "count", "time"], int] = {
        "memory": max(1, int(_MEMORY_SHARE * free_bytes / footprint.memory_bytes)),
        "count": MAX_COPIES,
        "time": max(1, int(MAX_ROUND_US / launch_us)) if evicting == 1 else max(2, int(MAX_ROUND_US / launch_us)),
    }
    limit = min(limits, key=lambda name: limits[name])
    copies = min(max(wanted, at_least), limits[limit])
    if copies >= evicting or copies * touched >= 2 * l2_bytes:
        return RotationPlan(copies, copies, "cold")
    return RotationPlan(copies, wanted, "partial" if copies * touched > l2_bytes / 2 else "warm", limit)


def plan_for(
    gpu: Gpu, operands: Operands, cache: CacheChoice, launch_us: float, returned_bytes: Sequence[int], at_least: int = 1
) -> RotationPlan:
    """`returned_bytes` is what each variant allocates for its result, which rotates too."""
    if not operands.arrays:
        return RotationPlan(1, 1, "warm")
    read, written = operands.bytes_of(operands.inputs), operands.bytes_of(operands.outputs) + min(returned_bytes)
    # A gather touches only a part of its table, and only that part pushes anything out of the cache.
    touched = math.ceil(operands.declared_bytes or read + written)
    read = min(read, touched)
    footprint = Footprint(read, min(written, touched), operands.copy_bytes + sum(returned_bytes))
    l2_bytes = gpu.device.l2_bytes
    plan = plan_rotation(footprint, cache, l2_bytes, gpu.free_bytes(), launch_us, at_least)
    if plan.limit == "memory":
        gpu.release()
        plan = plan_rotation(footprint, cache, l2_bytes, gpu.free_bytes(), launch_us, at_least)
    return plan
