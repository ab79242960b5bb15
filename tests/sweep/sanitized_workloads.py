"""Workloads for the scripted GPU with errors that only the stand-in sanitizer sees. KERNELS_CU names their source."""

import os

import dualmode as dm
from tests.scripted import gpu, sanitizer
from tests.sweep.workloads import ACTS, kernel, log

KERNEL = "scale(const float *, float *)"


def line(number):
    return f"{os.environ['KERNELS_CU']}:{number}"


def wild():
    """Only memcheck stops the access before the hardware sees it."""
    sanitizer.overrun(KERNEL, line(2))
    if sanitizer.under() != "memcheck":
        gpu.fault()


def under(check, name):
    return lambda: ACTS[name]() if sanitizer.under() == check and "SWEEP_FIXED" not in os.environ else None


ERRORS = {
    "fine": lambda: None,
    "overrun": lambda: sanitizer.overrun(KERNEL, line(2), threads=3),
    "flood": lambda: sanitizer.overrun(KERNEL, line(2), threads=5000),
    "many": lambda: sanitizer.overrun(KERNEL, line(2), threads=1500),
    "no-line": lambda: sanitizer.overrun(KERNEL),
    "wild": wild,
    "race": lambda: sanitizer.race(KERNEL, line(3)),
    "warp-race": lambda: sanitizer.race(KERNEL, line(3), "Warning"),
    "cudnn-race": lambda: sanitizer.race("cudnn_generated_fort_native_sdpa_sm90_flash_fprop"),
    "header-race": lambda: sanitizer.race("cub::Store()", "/usr/local/cuda/include/cub/block/block_store.cuh:980"),
    "raise": ACTS["raise"],
    **{f"memcheck-{name}": under("memcheck", name) for name in ("segfault", "hang", "illegal", "raise")},
}


def variant(name, does):
    def call(*arrays):
        if sanitizer.under():
            log(f"{sanitizer.under()}:{name}")
        ERRORS[does]()
        kernel()

    return call


@dm.workload(n=0, does="fine")
def single(n, does):
    if does.startswith("built-"):
        ERRORS[does.removeprefix("built-")]()
        return dm.Case(kernel)
    return dm.Case(variant(n, does))


@dm.workload(n=0, does="fine")
def three(n, does):
    acts = {"first": "fine", "middle": does, "last": "fine"}
    return dm.Case({name: variant(name, act) for name, act in acts.items()})


@dm.workload(n=0, does="fine")
def mistaken(n, does):
    """Its result is wrong too."""
    x, call = dm.fill(1024, "float32"), variant(n, does)

    def run(x, y):
        call()
        y[...] = 3 * x

    return dm.Case(run, (x,), (dm.fill(1024, "float32"),), reference=lambda x: 2 * x)
