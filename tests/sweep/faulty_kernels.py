"""Real kernels that fail. The endless one gives up by itself after eight seconds."""

import cupy as cp

import dualmode as dm

SOURCE = r"""
extern "C" __global__ void twice(const float* x, float* y) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    y[i] = 2 * x[i];
}
extern "C" __global__ void illegal(const float* x, float* y) { y[1ll << 42] = x[0]; }
extern "C" __global__ void trap(const float* x, float* y) { __trap(); }
extern "C" __global__ void asserts(const float* x, float* y) { assert(x[0] > 2); }
extern "C" __global__ void endless(const float* x, float* y) {
    unsigned long long start, now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
    do {
        __nanosleep(100000);
        asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    } while (now - start < 8000000000ull);
}
"""
ELEMENTS = 1 << 22


def launcher(name):
    kernel = cp.RawKernel(SOURCE, name)
    kernel.compile()
    blocks, threads = (ELEMENTS // 256, 256) if name == "twice" else (1, 1)
    return lambda x, y: kernel((blocks,), (threads,), (x, y))


@dm.workload(does="first")
def faulty(does: str) -> dm.Case:
    x = dm.fill(ELEMENTS, "float32")
    if does == "huge":
        cp.empty(1 << 42, "uint8")
    if does == "raises":
        raise ValueError("illegal tile size")
    run = launcher(does if does in ("illegal", "trap", "asserts", "endless") else "twice")
    if does == "variants":
        run = {"bad": launcher("illegal"), "good": run}
    return dm.Case(run, (x,), (cp.empty_like(x),), reference=lambda x: 2 * x)
