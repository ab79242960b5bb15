"""One launch's traffic at each level of the memory system, and why its figures can seem to disagree with a finding."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dualmode.diagnosis import symptoms
from dualmode.diagnosis.signals import BUSY_PCT, DRAM_SHARE_OF_L2, SATURATED_PCT, Signals
from dualmode.diagnosis.values import first, known, percent, scalar
from dualmode.text.units import format_bytes

# Loads that are closer than this read as the same, and a lower load draws no attention.
_APART_POINTS, _NOTICED_PCT = 3, 10


@dataclass(frozen=True)
class Level:
    """The traffic at "DRAM", "L2", "L1" or "shared". `times_declared` is `bytes` over what the case declares."""

    name: str
    bytes: float | None
    peak_pct: float | None
    hit_pct: float | None
    times_declared: float | None


def memory_levels(s: Signals, declared_bytes: float | None) -> tuple[Level, ...]:
    """A cache that got no request has no hit rate, although ncu gives it 0%."""
    levels = (
        ("DRAM", s.traffic.dram_bytes, s.dram_pct, s.missing),
        ("L2", s.traffic.l2_bytes, s.l2_pct, s.l2_hit_pct),
        ("L1", s.traffic.l1_bytes, s.l1_pct, np.where(s.traffic.l1_bytes == 0, np.nan, s.l1_hit_pct)),
        ("shared", s.traffic.shared_bytes, s.shared_pct, s.missing),
    )
    return tuple(
        Level(name, scalar(size), scalar(peak), scalar(hit), scalar(size / declared_bytes) if declared_bytes else None)
        for name, size, peak, hit in levels
        if known(first(size, peak, hit))
    )


def level_remarks(s: Signals, declared_bytes: float | None) -> tuple[str, ...]:
    return (*_dram(s, declared_bytes), *_l2(s), *_l1(s))


def _dram(s: Signals, declared_bytes: float | None) -> Iterator[str]:
    read, written = s.traffic.dram_read_bytes, s.traffic.dram_write_bytes
    if declared_bytes and read + written < 0.9 * declared_bytes:
        yield (
            f"DRAM moves less than the declared {format_bytes(declared_bytes)}: it reads {format_bytes(float(read))} "
            f"and writes {format_bytes(float(written))}. ncu does not count data that stays in L2."
        )


def _l2(s: Signals) -> Iterator[str]:
    if s.l2_passes_dram_through:
        if s.l2_pct >= s.dram_pct + _APART_POINTS:
            yield (
                f"All DRAM traffic passes through L2, so L2's load ({percent(s.l2_pct)}) rises with DRAM's. "
                f"L2 counts as the limit only when DRAM's load is below {DRAM_SHARE_OF_L2:.0%} of it."
            )
    elif s.l2_pct >= max(s.l2_load_pct + _APART_POINTS, _NOTICED_PCT):
        yield (
            f"ncu rates L2 at {percent(s.l2_pct)}, but the whole memory system, which includes L2, at "
            f"{percent(s.l2_load_pct)}. The findings use the lower figure until L2 reaches {SATURATED_PCT}%."
        )


def _l1(s: Signals) -> Iterator[str]:
    if s.shared_pct >= s.l1_pct + _APART_POINTS:
        yield (
            "Shared memory's load is calculated from its wavefronts, at one per cycle. ncu measures L1 and shared "
            "memory together, and that figure is lower here."
        )
    elif s.l1_pct >= _NOTICED_PCT and s.shared_pct >= s.l1_pct / 2:
        yield "L1 and shared memory are one unit, so L1's load includes that of shared memory."
    if s.l1_pct >= BUSY_PCT and symptoms.tensor_bound(s):
        yield (
            f"The tensor cores ({percent(s.tensor_load_pct)} busy) get their operands through L1 and shared memory. "
            "That load rises with theirs, so it does not count as a separate limit."
        )
    if s.traffic.l1_bytes < s.traffic.l2_bytes / 2 and s.traffic.shared_bytes > s.traffic.l2_bytes / 2:
        yield "Most of L2's traffic bypasses L1, as bulk copies (TMA) to shared memory do."
