"""A GPU that runs on NumPy and a virtual clock, so that every decision of benchmark mode is tested without one.

A workload for it calls `launch(us, effect)` where a real one launches a kernel. As on a GPU, a launch under capture
does not run: its effect runs at each replay. Array code outside `launch` is run again at each replay instead, so that a
simple workload need not wrap it.
"""

import functools
import os
import random
import socket
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field

from dualmode.errors import MachineError
from dualmode.gpu.protocol import TimerRefusedError, Timing
from dualmode.runs.records import Device, Machine, Telemetry
from tests.scripted.arrays import NumpyArrays

L2_BYTES = 1 << 16
FLOOR_US = 1.0
GATED_GAP_US = 1.0
_active = []


def launch(us, effect=None, *, name="kernel", unseen=False):
    """`us` is the kernel's duration at the full clock, or a function of the GPU. `unseen` is another stream."""
    _active[-1].submit(Kernel(us, effect, name, unseen))


def refuse(*timers):
    """Marks the callable as one that those timers cannot time."""
    if _active[-1].timer in timers:
        raise TimerRefusedError(f"it does not suit the {_active[-1].timer} timer")


def fault(name="CUDA_ERROR_ILLEGAL_ADDRESS", words="an illegal memory access was encountered"):
    """The context is spoilt for good."""
    _active[-1].spoilt = f"{name}: {words}"
    raise RuntimeError(f"CUDA error: {words}")


@dataclass
class Kernel:
    us: object
    effect: object
    name: str
    unseen: bool


@dataclass
class Block:
    timer: str
    launches: int
    launch: object
    captured: list = field(default_factory=list)

    @property
    def operations(self):
        return len(self.captured) if self.timer == "graph" else None

    @property
    def kernels(self):
        return tuple(dict.fromkeys(kernel.name for kernel in self.captured))


class ScriptedGpu:
    """`clock` gives the SM clock in MHz as a function of this GPU; `load` lists its (start, end) busy times."""

    def __init__(self, index=0, *, noise=0.0005, clock=lambda gpu: 1980.0, free_bytes=1 << 30, telemetry=None):
        self.arrays = NumpyArrays()
        self.index, self.noise, self.clock, self.free = index, noise, clock, free_bytes
        self.readings = telemetry or Telemetry(sm_clock_mhz=1980, power_w=300, temperature_c=40, other_processes=0)
        self.time_s, self.load, self.ranges, self.timed = 0.0, [], [], []
        self.timer, self.captured, self.spoilt, self.launched = None, None, None, 0
        self.unseen_total_us = self.stale_us = 0.0
        self.random = random.Random(index)

    @property
    def device(self):
        return Device(
            name=os.environ.get("SCRIPTED_GPU_NAME", "Scripted GPU"),
            uuid=f"GPU-scripted-{os.environ.get('SCRIPTED_GPU_UUID', os.getuid())}-{self.index}",
            compute_capability=(9, 0),
            sm_count=132,
            l2_bytes=L2_BYTES,
            memory_bytes=1 << 31,
            max_sm_clock_mhz=1980,
        )

    def machine(self):
        return Machine(host=socket.gethostname(), device=self.device, versions={"driver": "0"})

    def submit(self, kernel):
        if kernel.unseen and self.timer != "sync":
            self.unseen_total_us += kernel.us
            if kernel.effect:
                kernel.effect()
        elif self.captured is not None:
            self.captured.append(kernel)
        else:
            if kernel.effect:
                kernel.effect()
            us = kernel.us(self) if callable(kernel.us) else kernel.us
            us += self.stale_us
            self.launched += 1
            self.time_s += (us * 1980 / self.clock(self) + (GATED_GAP_US if self.timer == "gated" else 0)) / 1e6

    def busy_s(self, window_s):
        since = self.time_s - window_s
        return sum(end - max(start, since) for start, end in self.load[-2000:] if end > since)

    @contextmanager
    def activate(self):
        _active.append(self)
        try:
            yield
        finally:
            _active.pop()

    @contextmanager
    def _calling(self, timer, captured):
        self.timer, self.captured = timer, captured
        try:
            yield
        finally:
            self.timer, self.captured = None, None

    @contextmanager
    def record(self, launch, launches, timer):
        block = Block(timer, launches, launch)
        if timer == "graph":
            with self._calling(timer, block.captured):
                for _ in range(launches):
                    launch()
        yield block

    def time(self, blocks):
        timings = []
        for block in blocks:
            start, clock = self.time_s, self.clock(self)
            with self._calling(block.timer, None):
                if any(kernel.effect for kernel in block.captured):
                    for kernel in block.captured:
                        self.submit(kernel)
                else:
                    for _ in range(block.launches):
                        block.launch()
            self.load.append((start, self.time_s))
            self.timed.append(block)
            elapsed_us = (self.time_s - start) * 1e6 * self.random.gauss(1, self.noise)
            timings.append(Timing(max(elapsed_us, 0.5), start, clock))
        return timings

    def unseen_us(self, launch, launches, timer):
        before = self.unseen_total_us
        with self._calling(timer, []):
            for _ in range(launches):
                launch()
        return self.unseen_total_us - before

    def switch_context(self):
        self.stale_us = 0.0

    def launch_empty(self):
        self.submit(Kernel(FLOOR_US, None, "empty", False))

    def idle_clock_mhz(self):
        self.time_s += 0.0005
        return self.clock(self)

    def monitor(self, energy):
        return nullcontext(type("Monitor", (), {"telemetry": lambda _: self.readings})())

    @contextmanager
    def profiled(self, name):
        before = self.launched
        yield
        self.ranges.append((name, self.launched - before))
        if log := os.environ.get("SCRIPTED_RANGES"):
            with open(log, "a") as file:  # noqa: PTH123
                file.write(name + "\n")

    def free_bytes(self):
        return self.free

    def synchronize(self):
        pass

    def release(self):
        pass

    def fault(self):
        return self.spoilt

    def now(self):
        return self.time_s

    def rest(self, seconds):
        self.time_s += seconds


def device_count():
    return int(os.environ.get("SCRIPTED_GPUS", 1))


@functools.cache
def open_gpu(index=None):
    if (index or 0) >= device_count():
        raise MachineError(f"There is no GPU {index or 0}: the script has {device_count()}.")
    return ScriptedGpu(index or 0)


def describe_device(index):
    return open_gpu(index).device
