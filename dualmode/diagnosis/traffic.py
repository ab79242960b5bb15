"""The bytes that pass each level of the memory system, and how many of the accesses were needless."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dualmode.diagnosis.readings import NUMBER, SECTOR_BYTES, Readings
from dualmode.diagnosis.values import Values, first, known, ratio, total

# Shared memory serves one wavefront per cycle: 32 banks of 4 bytes.
_WAVEFRONT_BYTES = 128
# A warp fills 4 sectors with 4 bytes per thread, and 16 with 16 bytes.
_PLAIN_REQUEST_SECTORS, _WIDEST_REQUEST_SECTORS = 4, 16
_L1_SECTORS = "l1tex__t_sectors_pipe_lsu_mem_{}_op_{}.sum"


@dataclass(frozen=True)
class Accesses:
    """A launch's global loads, or its global stores. `used_bytes` is of each 32-byte sector."""

    requests: Values
    sectors: Values
    used_bytes: Values

    @property
    def excess_sectors(self) -> Values:
        """A cautious estimate: a broadcast uses few bytes of its sectors, but takes no more than a plain load."""
        needed = first(self.sectors * self.used_bytes / SECTOR_BYTES, self.requests * _WIDEST_REQUEST_SECTORS)
        return self._beyond(np.maximum(needed, self.requests * _PLAIN_REQUEST_SECTORS))

    @property
    def most_excess_sectors(self) -> Values:
        return self._beyond(first(self.sectors * self.used_bytes / SECTOR_BYTES, 0))

    def _beyond(self, needed: Values) -> Values:
        return np.asarray(np.maximum(self.sectors - np.maximum(needed, self.requests), 0))


class Traffic:
    """Counts for one launch each, also in a summary."""

    def __init__(self, readings: Readings) -> None:
        self._readings = readings
        self._metric, self._fallback = readings.metric, readings.fallback

    @cached_property
    def dram_read_bytes(self) -> Values:
        return self._dram_bytes("read")

    @cached_property
    def dram_write_bytes(self) -> Values:
        return self._dram_bytes("write")

    @cached_property
    def dram_bytes(self) -> Values:
        from_rate = self._fallback("dram__bytes.sum.per_second") * self._readings.duration_ns / 1e9
        return first(self.dram_read_bytes + self.dram_write_bytes, self._fallback("dram__bytes.sum"), from_rate)

    @cached_property
    def l2_bytes(self) -> Values:
        """What the SMs ask of L2. Its own total, the last resort, also counts what passes between its partitions."""
        crossbar = sum(self._fallback(f"l1tex__m_{way}_bytes.sum") for way in ("xbar2l1tex_read", "l1tex2xbar_write"))
        read_and_written = self._fallback("lts__t_sectors_op_read.sum") + self._fallback("lts__t_sectors_op_write.sum")
        own_sectors = first(self._fallback("lts__t_sectors.sum"), read_and_written)
        own = first(self._fallback("lts__t_bytes.sum"), SECTOR_BYTES * own_sectors)
        return first(SECTOR_BYTES * self._metric("lts__t_sectors_srcunit_tex.sum"), crossbar, own)

    @cached_property
    def l1_bytes(self) -> Values:
        """Global and local accesses, in whole sectors. Bulk copies (TMA) bypass L1."""
        sectors = first(self.global_sectors + self.local_sectors, self._fallback("l1tex__t_sectors.sum"))
        return first(SECTOR_BYTES * sectors, self._fallback("l1tex__t_bytes.sum"))

    @property
    def shared_bytes(self) -> Values:
        """The bandwidth taken, at a full wavefront each, rather than the bytes used."""
        return _WAVEFRONT_BYTES * self.shared_wavefronts

    @cached_property
    def loads(self) -> Accesses:
        return self._accesses("ld", "loads")

    @cached_property
    def stores(self) -> Accesses:
        return self._accesses("st", "stores")

    @cached_property
    def global_sectors(self) -> Values:
        atomics = first(total(*(self._fallback(_L1_SECTORS.format("global", kind)) for kind in ("atom", "red"))), 0)
        return first(
            self._metric("memory_l2_theoretical_sectors_global"),
            self._readings.quoted("UncoalescedGlobalAccess", rf"of the total {NUMBER} sectors"),
            self.loads.sectors + self.stores.sectors + atomics,
        )

    @cached_property
    def global_l2_sectors(self) -> Values:
        """Those that go on to L2: the loads that miss, and every store."""
        return np.asarray(self._l1_sectors("global", "ld_lookup_miss") + self.stores.sectors)

    @cached_property
    def excess_sectors(self) -> Values:
        """Global sectors beyond the fewest that could hold the same data."""
        return first(self.exact_excess_sectors, total(self.loads.excess_sectors, self.stores.excess_sectors))

    @cached_property
    def exact_excess_sectors(self) -> Values:
        """From the SourceCounters section, which knows each instruction's width."""
        name = "memory_l2_theoretical_sectors_global"
        return first(
            self._metric(name) - self._metric(f"{name}_ideal"),
            self._readings.quoted("UncoalescedGlobalAccess", rf"{NUMBER} excessive sectors"),
            self._none_if_source_rules_ran,
        )

    @cached_property
    def excess_sector_share(self) -> Values:
        sectors = first(self.global_sectors, total(self.loads.sectors, self.stores.sectors))
        return np.where(self.excess_sectors == 0, 0, ratio(self.excess_sectors, sectors))

    @cached_property
    def local_sectors(self) -> Values:
        counted = self._l1_sectors("local", "ld") + self._l1_sectors("local", "st")
        return first(counted, self._metric("memory_l2_theoretical_sectors_local"))

    @cached_property
    def local_share(self) -> Values:
        """Of the sectors that L1 serves."""
        return ratio(self.local_sectors, self.local_sectors + self.global_sectors)

    @cached_property
    def mentions_local(self) -> Values:
        return known(self._readings.quoted("MemoryCacheAccessPattern", "pattern for local"))

    @cached_property
    def shared_wavefronts(self) -> Values:
        return first(
            self._metric("memory_l1_wavefronts_shared"),
            self._readings.quoted("UncoalescedSharedAccess", rf"of the total {NUMBER} wavefronts"),
            self._shared_counter("l1tex__data_pipe_lsu_wavefronts_mem_shared"),
        )

    @cached_property
    def excess_wavefronts(self) -> Values:
        """Wavefronts beyond the fewest that the access's width needs.

        The hardware's conflict counter comes last, since it also counts cycles lost to L1's other clients.
        """
        return first(
            self._metric("memory_l1_wavefronts_shared") - self._metric("memory_l1_wavefronts_shared_ideal"),
            self._readings.quoted("UncoalescedSharedAccess", rf"{NUMBER} excessive wavefronts"),
            self._none_if_source_rules_ran,
            self._shared_counter("l1tex__data_bank_conflicts_pipe_lsu_mem_shared"),
        )

    @cached_property
    def excess_wavefront_share(self) -> Values:
        quoted = self._readings.quoted("SharedMemoryConflicts", rf"represent {NUMBER}%") / 100
        return first(
            np.where(self.excess_wavefronts == 0, 0, ratio(self.excess_wavefronts, self.shared_wavefronts)), quoted
        )

    @cached_property
    def _none_if_source_rules_ran(self) -> Values:
        collected = known(self._fallback("smsp__sass_average_branch_targets_threads_uniform.pct"))
        return np.where(collected & self._readings.has_messages, 0, np.nan)

    def _dram_bytes(self, direction: str) -> Values:
        names = (f"dram__bytes_{direction}.sum", f"dram__bytes_op_{direction}.sum")
        sectors = self._fallback(f"dram__sectors_{direction}.sum", f"dram__sectors_op_{direction}.sum")
        from_rate = self._fallback(*(f"{name}.per_second" for name in names)) * self._readings.duration_ns / 1e9
        return first(self._metric(*names), SECTOR_BYTES * sectors, from_rate)

    def _l1_sectors(self, space: str, operation: str) -> Values:
        return self._metric(_L1_SECTORS.format(space, operation))

    def _accesses(self, operation: str, noun: str) -> Accesses:
        used = f"smsp__sass_average_data_bytes_per_sector_mem_global_op_{operation}"
        used_bytes = first(
            self._metric(f"{used}.ratio"),
            self._fallback(f"{used}.pct") * SECTOR_BYTES / 100,
            self._readings.quoted("MemoryCacheAccessPattern", rf"global {noun} .*? only {NUMBER} of the 32 bytes"),
        )
        return Accesses(
            requests=self._metric(f"l1tex__t_requests_pipe_lsu_mem_global_op_{operation}.sum"),
            sectors=self._l1_sectors("global", operation),
            used_bytes=np.where(used_bytes > 0, used_bytes, np.nan),  # cp.async has sectors, but reads 0 here
        )

    def _shared_counter(self, name: str) -> Values:
        by_operation = total(*(self._fallback(f"{name}_op_{operation}.sum") for operation in ("ld", "st", "atom")))
        return first(by_operation, self._fallback(f"{name}.sum"))
