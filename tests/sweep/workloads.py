"""Workloads for the scripted GPU that misbehave on request. Each build is logged to the file SWEEP_BUILDS."""

import ctypes
import itertools
import os
import signal
import subprocess
import time
import weakref
from pathlib import Path

import dualmode as dm
from dualmode.errors import Skip
from tests.scripted import gpu


def kernel():
    gpu.launch(2000)


def segfault():
    print("about to crash")
    ctypes.string_at(8)


def hang():
    time.sleep(600)


def hang_deaf():
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    time.sleep(600)


def divide():
    return 1 / 0


def allocate():
    raise MemoryError("Out of memory allocating 2,000,000,000,000 bytes")


def skip():
    raise Skip("not on this GPU")


def leave_child():
    child = subprocess.Popen(["sleep", "600"], start_new_session=True)
    Path(os.environ["SWEEP_BUILDS"]).with_name("child").write_text(str(child.pid))
    hang()


CALLS = itertools.count()
ACTS = {
    "fine": kernel,
    "segfault": segfault,
    "hang": hang,
    "hang-deaf": hang_deaf,
    "illegal": gpu.fault,
    "late-illegal": lambda: gpu.fault() if next(CALLS) > 1 else kernel(),
    "raise": divide,
    "memory": allocate,
    "skip": skip,
    "exit": lambda: os._exit(7),
    "sigkill": lambda: os.kill(os.getpid(), signal.SIGKILL),
    "leave-child": leave_child,
}


def log(*words):
    with Path(os.environ["SWEEP_BUILDS"]).open("a") as file:
        print(*words, os.getpid(), file=file)


def act(name):
    """A name such as profiled-hang misbehaves only under a profiler."""
    if name.startswith("profiled-"):
        return ACTS[name.removeprefix("profiled-")] if "SCRIPTED_RANGES" in os.environ else kernel
    return ACTS[name]


@dm.workload(n=0, does="fine")
def single(n, does):
    log(n)
    time.sleep(float(os.environ.get("SWEEP_CASE_S", 0)))
    while os.environ.get("SWEEP_HOLD_AT") == str(n) and not Path(os.environ["SWEEP_BUILDS"]).with_name("go").exists():
        time.sleep(0.01)
    return dm.Case(act(does))


@single.prepare
def prepare(cases):
    if name := os.environ.get("SWEEP_PREPARE"):
        log(f"prepare-{len(cases)}")
        time.sleep(3) if name == "slow" else ACTS[name]()


@dm.workload(n=0, does="fine")
def three(n, does):
    log(n)
    return dm.Case({"first": kernel, "middle": act(does), "last": kernel})


class Buffer:
    alive = weakref.WeakSet()  # noqa: RUF012


@dm.workload(n=0, does="fine")
def cyclic(n, does):
    assert not Buffer.alive, "an earlier case's memory is still held"
    buffer = Buffer()
    buffer.itself = buffer
    Buffer.alive.add(buffer)
    return dm.Case(lambda: buffer and act(does)())


@dm.workload(n=0, does="fine")
def arrays(n, does):
    """Odd cases are short and have nothing to rotate, so their rows are not cold."""
    log(n)
    if n % 2:
        return dm.Case(lambda: gpu.launch(500))
    return dm.Case(lambda x: act(does)(), (dm.fill(8192, "float32"),))
