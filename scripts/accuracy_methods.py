"""Timing methods on the cases, in a process of their own: accuracy_methods.py METHOD OUT.json"""

import json
import math
import statistics
import sys
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import cupy
import nvtx
import torch
from accuracy_cases import CASES, KERNELS, Instance
from accuracy_tables import LAUNCHES

import dualmode as dm
from dualmode.gpu.tracing.cupti import recording

NSYS_PASSES = 3
REST_S = 0.1
EVICTED_LAUNCHES = 30
L2_BYTES = cupy.cuda.Device().attributes["L2CacheSize"]
Found = dict[str, Any]


def on_torchs_stream(instance: Instance) -> Callable[[], object]:
    def launch() -> object:
        with cupy.cuda.ExternalStream(torch.cuda.current_stream().cuda_stream):
            return instance()

    return launch


def with_dualmode(instance: Instance) -> Callable[[], Found]:
    results = dm.bench(instance.case) if instance.case else dm.bench(instance.run, *instance.args)

    def figures() -> Found:
        row = results.to_frame().iloc[0]
        warnings = [note.code for note in results.notes if note.level != "info"]
        columns = ("time_us", "kernel_time_us", "eager_time_us", "timer", "cache")
        return {name: row[name] for name in columns} | {"copies": int(row["copies"]), "warnings": warnings}

    return figures


def with_dm_do_bench(instance: Instance) -> float:
    return dm.do_bench(instance) * 1000


def with_do_bench(instance: Instance) -> float:
    from triton.testing import do_bench

    return do_bench(instance) * 1000


def with_do_bench_cudagraph(instance: Instance) -> float:
    from triton.testing import do_bench_cudagraph

    return do_bench_cudagraph(on_torchs_stream(instance)) * 1000


@cache
def evictor() -> Callable[[], object]:
    source = """extern "C" __global__ void evict(const int4* data, int* out) {
      if (data[blockIdx.x * blockDim.x + threadIdx.x].x) *out = 1;
    }"""
    kernel, data = cupy.RawKernel(source, "evict"), cupy.zeros(2 * L2_BYTES, "uint8")
    return lambda: kernel((len(data) // 16 // 256,), (256,), (data, data))


def with_eviction_and_cupti(instance: Instance) -> float:
    """Before each launch, read twice the L2; then add up the durations that CUPTI records, and take the median."""
    for _ in range(5):
        evictor()()
        instance()
    torch.cuda.synchronize()
    with recording() as records:
        for _ in range(EVICTED_LAUNCHES):
            evictor()()
            instance()
        torch.cuda.synchronize()
    sums_ns: list[float] = []
    for record in sorted(records.activities, key=lambda record: record.start):
        if record.operation.name == "evict":
            sums_ns.append(0)
        else:
            sums_ns[-1] += record.end - record.start
    return statistics.median(sums_ns) / 1000


def with_cupyx(instance: Instance) -> float:
    from cupyx.profiler import benchmark

    return float(benchmark(instance, name="launch", n_repeat=LAUNCHES).gpu_times.mean()) * 1e6


TIMERS: dict[str, Callable[[Instance], Any]] = {
    "dualmode": with_dualmode,
    "dm.do_bench": with_dm_do_bench,
    "evict and CUPTI": with_eviction_and_cupti,
    "do_bench": with_do_bench,
    "do_bench_cudagraph": with_do_bench_cudagraph,
    "cupyx": with_cupyx,
}
# A backward pass of a graph that was built on the default stream cannot be captured, and PyTorch then ends the process.
UNSUITED = {("do_bench_cudagraph", "backward pass")}


def build(name: str) -> Instance:
    """It has run once. The seed gives every method the same indices."""
    torch.manual_seed(0)
    instance = CASES[name]()
    instance()
    torch.cuda.synchronize()
    return instance


def time_cases(method: str) -> dict[str, Found]:
    """Each method is called twice, and the second call counts: by then its imports and compiling are over."""
    results = {}
    for name in (name for name in CASES if (method, name) not in UNSUITED):
        instance = build(name)
        TIMERS[method](instance)
        time.sleep(REST_S)
        began = time.perf_counter()
        found = TIMERS[method](instance)
        wall_s = time.perf_counter() - began
        results[name] = (found() if callable(found) else {"time_us": found}) | {"wall_s": wall_s}
    return results


def with_nvbench(out: Path) -> None:
    """On the nine kernels alone, which launch on the stream that it gives them."""
    import cuda.bench as nvbench

    def measure(state: Any) -> None:
        instance = build(state.get_string("case"))
        time.sleep(REST_S)

        def on_its_stream(given: Any) -> None:
            with cupy.cuda.ExternalStream(given.get_stream().addressof()):
                instance()

        state.exec(on_its_stream, batched=False)

    nvbench.register(measure).add_string_axis("case", list(KERNELS))
    nvbench.run_all_benchmarks(["nvbench", "--devices", "0", "--timeout", "1", "--json", str(out)])


def under_nsys() -> None:
    """The reference uses none of dualmode's timing or rotation: a plain loop over separate instances of each case.

    It keeps each instance's result, so that those rotate too.
    """
    for name in CASES:
        instances = [build(name)]
        instances += [build(name) for _ in range(max(2, math.ceil(2 * L2_BYTES / instances[0].read_bytes)) - 1)]
        results: list[object] = [None] * len(instances)
        for _ in range(NSYS_PASSES):
            time.sleep(REST_S)
            go_round(instances, results, len(instances) * math.ceil(10 / len(instances)))
            with nvtx.annotate(name):
                go_round(instances, results, LAUNCHES)
        del instances, results
        torch.cuda.empty_cache()


def go_round(instances: list[Instance], results: list[object], launches: int) -> None:
    for turn in (launch % len(instances) for launch in range(launches)):
        results[turn] = None
        results[turn] = instances[turn]()
    torch.cuda.synchronize()


if __name__ == "__main__":
    method, out = sys.argv[1], Path(sys.argv[2])
    if method == "nsys":
        under_nsys()
    elif method == "nvbench":
        with_nvbench(out)
    else:
        out.write_text(json.dumps(time_cases(method)))
