"""ncu's counters under short names, whatever the architecture, the ncu version or the page calls them.

A reading is an array with a value for each launch, or a scalar where one launch is read. Missing is NaN, so that
every comparison with a counter that was not collected is false.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import cache, cached_property
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

import numpy as np

from dualmode.diagnosis.values import Values, first, ratio

if TYPE_CHECKING:
    from dualmode.exports.model import Export

SECTOR_BYTES = 32
WARP_LANES = 32
ELAPSED = ".avg.pct_of_peak_sustained_elapsed"
ACTIVE = ".avg.pct_of_peak_sustained_active"
NUMBER = r"(\d+(?:\.\d+)?)"


class Metric:
    """An attribute of `Readings`: the first of these raw metrics that a launch has."""

    def __init__(self, *names: str) -> None:
        self._names = names

    def __get__(self, readings: "Readings", owner: type) -> Values:
        return readings.metric(*self._names)


class _Columns:
    """An export's frames as arrays. All its readings share them, since a look-up in pandas costs more than a rule."""

    def __init__(self, export: "Export") -> None:
        launches, metrics, self._rules = export.launches, export.metrics, export.rules
        self.missing = np.full(len(launches), np.nan)
        self.listed = cache(lambda name: launches[name].to_numpy())
        self.metric = cache(
            lambda names: first(*[metrics[name].to_numpy(float) for name in names if name in metrics] or [self.missing])
        )

    @cached_property
    def messages(self) -> dict[int, list[tuple[str, str]]]:
        """Each launch's rules, with what they say."""
        found: dict[int, list[tuple[str, str]]] = {}
        for launch, rule, message in zip(
            *(self._rules[n].tolist() for n in ("launch", "rule", "message")), strict=True
        ):
            found.setdefault(launch, []).append((rule, message))
        return found


_COLUMNS: "WeakKeyDictionary[Export, _Columns]" = WeakKeyDictionary()


class Readings:
    """The counters of every launch of an export, or of the one at position `launch`."""

    def __init__(self, export: "Export", launch: int | None = None) -> None:
        self._export, self._launch = export, launch
        self._rows = slice(None) if launch is None else slice(launch, launch + 1)
        self._columns = _COLUMNS.get(export) or _COLUMNS.setdefault(export, _Columns(export))
        self.missing = self._shaped(self._columns.missing[self._rows])

    def metric(self, *names: str) -> Values:
        """`--set diagnosis` collects each of these names that the card has."""
        values = self._columns.metric(names)
        return values if self._launch is None else values[self._launch, ...]

    def fallback(self, *names: str) -> Values:
        """As `metric`, for a counter that only stands in for a better one. `--set diagnosis` spends no pass on it."""
        return self.metric(*names)

    def quoted(self, rule: str, pattern: str) -> Values:
        """The figure that `pattern` captures in a message of one of ncu's rules; 1 if it captures nothing.

        The details page leaves out most counters, but its messages quote the ones that matter.
        """
        if rule not in self._messages:
            return self.missing
        search = re.compile(pattern).search
        values = np.full(self.missing.size, np.nan)
        for position, message in self._messages[rule]:
            if match := search(message):
                values[position] = np.fmax(values[position], float(match[1]) if match.groups() else 1.0)
        return self._shaped(values)

    def from_source(self, read: Callable[["Export", int], float], wanted: Values) -> Values:
        """A ratio that `read` takes from a launch's source page, once for each wanted kernel, grid and block."""
        values, found = np.full(self.missing.size, np.nan), dict[object, float]()
        launched = [self._listed(column) for column in ("kernel", "grid", "block")]
        for position in np.flatnonzero(wanted):
            if (key := tuple(column[position] for column in launched)) not in found:
                found[key] = read(self._export, int(position) + (self._launch or 0))
            values[position] = found[key]
        return self._shaped(values)

    @property
    def kernel(self) -> str:
        """For one launch: its kernel's name."""
        return str(self._listed("kernel")[0])

    def named(self, test: Callable[[str], object]) -> Values:
        """Where the kernel's name passes `test`."""
        kernels = self._listed("kernel").tolist()
        matching = {kernel for kernel in set(kernels) if test(kernel)}
        return self._shaped(np.array([kernel in matching for kernel in kernels], bool))

    @cached_property
    def has_messages(self) -> Values:
        """Where ncu's rules ran, so that a rule's silence means that it found nothing."""
        spoke = np.zeros(self.missing.size, bool)
        spoke[[position for messages in self._messages.values() for position, _ in messages]] = True
        return self._shaped(spoke)

    @cached_property
    def duration_ns(self) -> Values:
        """Of one launch."""
        return ratio(*(self._shaped(self._listed(name).astype(float)) for name in ("duration_ns", "launches")))

    @cached_property
    def blocks(self) -> Values:
        return self._size("launch__grid_size", self._listed("grid"))

    @cached_property
    def block_threads(self) -> Values:
        return self._size("launch__block_size", self._listed("block"))

    @cached_property
    def waves(self) -> Values:
        quoted = self.quoted("SOLBottleneck", rf"in only {NUMBER} full waves")
        return first(self.metric("launch__waves_per_multiprocessor"), quoted)

    @cached_property
    def sms(self) -> Values:
        """An older details page does not list it. `waves` has two decimals: enough from one wave on."""
        warps = self.blocks * np.ceil(self.block_threads / WARP_LANES)
        from_waves = np.round(ratio(warps, self.waves * self.metric("sm__maximum_warps_avg_per_active_cycle")))
        return first(
            self.metric("launch__sm_count", "device__attribute_multiprocessor_count"),
            self.quoted("LaunchConfiguration", rf"less than the (?:GPU's )?{NUMBER} multiprocessors"),
            np.where(self.waves >= 1, from_waves, np.nan),
        )

    @cached_property
    def l2_hit_pct(self) -> Values:
        """Hits and sectors are counted in different replays, so with little traffic ncu can report over 100%."""
        return np.asarray(np.minimum(self.metric("lts__t_sector_hit_rate.pct"), 100))

    @cached_property
    def capability(self) -> Values:
        """Such as 8.6."""
        major, minor = (self.metric(f"device__attribute_compute_capability_{part}") for part in ("major", "minor"))
        return np.asarray((10 * major + minor) / 10)

    spilled_pct = Metric("derived__local_spilling_requests_pct")
    registers = Metric("launch__registers_per_thread")
    elapsed_cycles = Metric("gpc__cycles_elapsed.max", "sm__cycles_elapsed.max", "sm__cycles_elapsed.avg")
    sm_active_cycles = Metric("sm__cycles_active.avg")
    achieved_occupancy_pct = Metric(f"sm__warps_active{ACTIVE}")
    theoretical_occupancy_pct = Metric("sm__maximum_warps_per_active_cycle_pct")
    sm_pct = Metric(f"sm__throughput{ELAPSED}")
    memory_pct = Metric(f"gpu__compute_memory_throughput{ELAPSED}")
    l2_pct = Metric(f"lts__throughput{ELAPSED}")
    l1_hit_pct = Metric("l1tex__t_sector_hit_rate.pct")
    active_lanes = Metric("smsp__thread_inst_executed_per_inst_executed.ratio")
    unpredicated_lanes = Metric("smsp__thread_inst_executed_pred_on_per_inst_executed.ratio")

    def _listed(self, column: str) -> Values:
        return self._columns.listed(column)[self._rows]

    def _size(self, name: str, triples: Iterable[tuple[int, int, int] | None]) -> Values:
        products = np.array([np.nan if size is None else size[0] * size[1] * size[2] for size in triples], float)
        size = first(self.metric(name), self._shaped(products))
        return np.where(size > 0, size, np.nan)  # a launch that failed has a grid of (0, 0, 0)

    @cached_property
    def _messages(self) -> dict[str, list[tuple[int, str]]]:
        said = self._columns.messages
        by_rule: dict[str, list[tuple[int, str]]] = {}
        for launch in said if self._launch is None else [self._launch]:
            for rule, message in said.get(launch, ()):
                by_rule.setdefault(rule, []).append((launch - (self._launch or 0), message))
        return by_rule

    def _shaped(self, column: Values) -> Values:
        return column if self._launch is None else column.reshape(())


class GivenReadings(Readings):
    """One launch whose few metrics are known without a profile."""

    def __init__(self, metrics: Mapping[str, float]) -> None:
        self._given, self._launch, self.missing = metrics, 0, np.array(np.nan)

    def metric(self, *names: str) -> Values:
        return next((np.array(self._given[name], float) for name in names if name in self._given), self.missing)

    def quoted(self, rule: str, pattern: str) -> Values:
        return self.missing

    def _listed(self, column: str) -> Values:
        return np.array([None])
