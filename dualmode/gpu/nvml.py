"""NVML's readings. It only reads, and whatever a card or MIG instance does not offer is None."""

import statistics
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pynvml

from dualmode.runs.records import Telemetry

_PERIOD_S = 0.02
_THROTTLE_REASONS = {  # nvmlClocksEventReason*, but for those that only say the card is idle or has a set clock
    0x04: "power-cap",
    0x08: "hardware-slowdown",
    0x10: "sync-boost",
    0x20: "software-thermal",
    0x40: "hardware-thermal",
    0x80: "power-brake",
}
# CUDA 14 removes the older function of each pair, and the first drivers of CUDA 12 lack the newer one.
_OLDER_NAMES = {"TemperatureV": "Temperature", "CurrentClocksEventReasons": "CurrentClocksThrottleReasons"}


def _ask(function: str, *args: object) -> Any:
    try:
        return getattr(pynvml, function)(*args) if hasattr(pynvml, function) else None
    except pynvml.NVMLError:
        return None


class Nvml:
    """One GPU, found by UUID: CUDA_VISIBLE_DEVICES renumbers CUDA's devices and not NVML's."""

    def __init__(self, uuid: str) -> None:
        _ask("nvmlInit")
        self._handle = _ask("nvmlDeviceGetHandleByUUID", uuid)

    def read(self, name: str, *args: object) -> Any:
        value = None if self._handle is None else _ask(f"nvmlDeviceGet{name}", self._handle, *args)
        return self.read(_OLDER_NAMES[name], *args) if value is None and name in _OLDER_NAMES else value

    def driver_version(self) -> str | None:
        version: str | None = _ask("nvmlSystemGetDriverVersion")
        return version

    def process_count(self) -> int | None:
        processes = self.read("ComputeRunningProcesses")
        return None if processes is None else len({process.pid for process in processes})

    def power_limit_w(self) -> float | None:
        return _thousandths(self.read("EnforcedPowerLimit"))

    @contextmanager
    def monitor(self, energy: bool) -> Iterator["Sampler"]:
        sampler = Sampler(self, energy)
        sampler.start()
        try:
            yield sampler
        finally:
            sampler.stopping.set()
            sampler.join()


class Sampler(threading.Thread):
    def __init__(self, nvml: Nvml, energy: bool) -> None:
        super().__init__(daemon=True)
        self.stopping = threading.Event()
        self._nvml = nvml
        self._energy = energy
        self._readings: list[tuple[Any, ...]] = []
        self._counter: list[tuple[float, int]] = []
        self._processes: list[Any] | None = None

    def run(self) -> None:
        read = self._nvml.read
        self._processes = read("ComputeRunningProcesses")
        while True:
            self._readings.append(
                (
                    read("ClockInfo", pynvml.NVML_CLOCK_SM),
                    read("ClockInfo", pynvml.NVML_CLOCK_MEM),
                    _thousandths(read("PowerUsage")),
                    read("TemperatureV", pynvml.NVML_TEMPERATURE_GPU),
                    read("CurrentClocksEventReasons"),
                )
            )
            millijoules = read("TotalEnergyConsumption") if self._energy else None
            if millijoules is not None and (not self._counter or millijoules != self._counter[-1][1]):
                self._counter.append((time.perf_counter(), millijoules))
            if self.stopping.wait(0.002 if self._energy else _PERIOD_S):
                return

    def telemetry(self) -> Telemetry:
        sm, memory, power, temperature, masks = (
            [value for value in column if value is not None] for column in zip(*self._readings, strict=True)
        )
        return Telemetry(
            sm_clock_mhz=_median(sm),
            memory_clock_mhz=_median(memory),
            power_w=self._counted_power_w() or _median(power),
            temperature_c=max(temperature, default=None),
            throttle_reasons=tuple(name for bit, name in _THROTTLE_REASONS.items() if any(m & bit for m in masks)),
            other_processes=_others(self._processes) if self._processes else None,
        )

    def _counted_power_w(self) -> float | None:
        """The counter steps about every 100 ms, so only the time between two of its steps gives a true rate."""
        steps = self._counter[1:]
        if len(steps) < 5:
            return None
        return (steps[-1][1] - steps[0][1]) / 1000 / (steps[-1][0] - steps[0][0])


def _others(processes: list[Any]) -> int:
    """Counted rather than matched: inside a container, some drivers report the host's process ids."""
    return len({process.pid for process in processes}) - 1


def _thousandths(value: int | None) -> float | None:
    return None if value is None else value / 1000


def _median(values: list[float]) -> float | None:
    return float(statistics.median(values)) if values else None
