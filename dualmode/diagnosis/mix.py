"""What a launch executes: its instructions by kind, and how wide its global accesses are."""

import re
from collections import Counter
from collections.abc import Mapping
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from dualmode.diagnosis.hotspots import GLOBAL_ACCESS, WORD_BITS, SourcePage
from dualmode.diagnosis.readings import ELAPSED, WARP_LANES, Readings
from dualmode.diagnosis.traffic import Traffic
from dualmode.diagnosis.values import Values, first, ratio, total

if TYPE_CHECKING:
    from dualmode.exports.model import Export

# Since Volta, the special-function pipe and the one that runs barriers each take a warp in two cycles of an SM.
_SLOW_PIPE_CYCLES = 2
# That pipe also reads a warp's parameters and indices, in about this many instructions.
_SET_UP_INSTRUCTIONS = 5
_SPECIAL_CONVERSION = re.compile(r"([FI]2[FI]|FRND)\b(?!.*\.RP\b)")  # .RP begins an integer division
_FP64_CONVERSION = re.compile(r"F2F\..*F64")
_SPECIAL_FUNCTION = re.compile(r"([FI]2[FI]|FRND|MUFU|POPC|FLO|BREV)\b")


class InstructionMix:
    """Counts of warp instructions, for one launch each."""

    def __init__(self, readings: Readings, traffic: Traffic) -> None:
        self._readings, self._traffic, self._metric = readings, traffic, readings.metric

    @cached_property
    def all(self) -> Values:
        return self._metric("smsp__inst_executed.sum", "inst_executed")

    @cached_property
    def warps(self) -> Values:
        return np.asarray(self._readings.blocks * np.ceil(self._readings.block_threads / WARP_LANES))

    def share(self, count: Values) -> Values:
        return np.asarray(np.minimum(ratio(count, self.all), 1))

    @cached_property
    def global_accesses(self) -> Values:
        return total(self._traffic.loads.requests, self._traffic.stores.requests)

    @cached_property
    def local_accesses(self) -> Values:
        return total(*(self._metric(f"l1tex__t_requests_pipe_lsu_mem_local_op_{way}.sum") for way in ("ld", "st")))

    @cached_property
    def shared_accesses(self) -> Values:
        return self._metric("smsp__sass_inst_executed_op_shared.sum")

    @cached_property
    def branches(self) -> Values:
        return self._metric("smsp__inst_executed_op_branch.sum")

    @cached_property
    def barriers(self) -> Values:
        """An upper limit, since their pipe also reads constants that are indexed at run time."""
        return np.asarray(np.maximum(self._on_slow_pipe("adu") - _SET_UP_INSTRUCTIONS * self.warps, 0))

    @cached_property
    def special(self) -> Values:
        """Special functions, and most conversions."""
        return self._on_slow_pipe("xu")

    @cached_property
    def multiply_adds(self) -> Values:
        return self._arithmetic("ffma")

    @cached_property
    def other_fp32(self) -> Values:
        return self._arithmetic("fadd", "fmul")

    @cached_property
    def fp64(self) -> Values:
        return self._arithmetic("dfma", "dadd", "dmul")

    @cached_property
    def floating(self) -> Values:
        return total(self.multiply_adds, self.other_fp32, self.fp64)

    @cached_property
    def access_bytes(self) -> Values:
        """What a thread moves in a typical global access."""
        return first(self.listed_access_bytes, self._used_bytes)

    @cached_property
    def listed_access_bytes(self) -> Values:
        """From the instructions themselves, where the counters suggest a word or less."""
        return self._readings.from_source(_median_access_bytes, self._used_bytes <= 4.5)

    @cached_property
    def _used_bytes(self) -> Values:
        """Lanes that read one address count once, so a broadcast lowers it."""
        kinds = (self._traffic.loads, self._traffic.stores)
        used = total(*(kind.sectors * kind.used_bytes for kind in kinds))
        requests = total(*(np.where(kind.used_bytes > 0, kind.requests, np.nan) for kind in kinds))
        width = ratio(used, requests * first(self._readings.active_lanes, WARP_LANES))
        return np.where(requests >= self.global_accesses / 2, width, np.nan)  # ncu has no width for cp.async

    @cached_property
    def conversion_share(self) -> Values:
        """Of the special-function pipe's work."""
        return self._of_special(_SPECIAL_CONVERSION)

    @cached_property
    def fp64_conversions(self) -> Values:
        """Between fp64 and a narrower floating-point type."""
        return np.asarray(self.special * self._of_special(_FP64_CONVERSION))

    def _of_special(self, pattern: re.Pattern[str]) -> Values:
        """Only the source page tells, and it is slow to read, so it is read only where the pipe has work."""
        return self._readings.from_source(partial(_special_share, pattern), self.share(self.special) >= 0.02)

    def _arithmetic(self, *operations: str) -> Values:
        name = "smsp__sass_thread_inst_executed_op_{}_pred_on.sum.per_cycle_elapsed"
        threads = total(*(self._metric(name.format(each)) for each in operations)) * self._readings.elapsed_cycles
        return ratio(threads, first(self._readings.active_lanes, WARP_LANES))

    def _on_slow_pipe(self, pipe: str) -> Values:
        busy = self._metric(f"sm__inst_executed_pipe_{pipe}{ELAPSED}") / 100
        return np.asarray(busy * self._readings.elapsed_cycles * self._readings.sms / _SLOW_PIPE_CYCLES)


def _special_share(pattern: re.Pattern[str], export: "Export", launch: int) -> float:
    opcodes = SourcePage(export, launch).opcodes()
    return float(ratio(_executed(opcodes, pattern), _executed(opcodes, _SPECIAL_FUNCTION)))


def _median_access_bytes(export: "Export", launch: int) -> float:
    executed = Counter[float]()
    for opcode, count in SourcePage(export, launch).opcodes().items():
        if (access := GLOBAL_ACCESS.match(opcode)) and not access[1]:
            executed[int(access[2] or WORD_BITS) / 8] += round(count)
    widths = sorted(executed)
    passed = np.cumsum([executed[width] for width in widths])
    return widths[int(np.searchsorted(passed, passed[-1] / 2))] if widths else np.nan


def _executed(opcodes: Mapping[str, float], pattern: re.Pattern[str]) -> float:
    return sum(count for opcode, count in opcodes.items() if pattern.match(opcode))
