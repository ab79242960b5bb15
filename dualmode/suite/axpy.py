"""The simplest memory-bound workload, from a launch's floor to DRAM's ceiling."""

from dualmode.errors import UsageError
from dualmode.gpu.compile import load_cu
from dualmode.gpu.protocol import Array
from dualmode.workloads.case import Case, Function
from dualmode.workloads.definition import workload
from dualmode.workloads.fill import fill

_THREADS = 256
_kernels = load_cu("axpy.cu")


@workload(n=[1 << 14, 1 << 20, 1 << 26])
def axpy(n: int) -> Case:
    """z = 2x + y in fp32, with scalar and float4 loads."""
    import cupy

    if n < 1:
        raise UsageError(f"n must be 1 or more, not {n}.")

    def launcher(name: str, per_thread: int) -> Function:
        kernel, blocks = _kernels[name], -(-n // (per_thread * _THREADS))

        def launch(x: Array, y: Array, z: Array) -> None:
            kernel(blocks, _THREADS, (2.0, x, y, z, n))

        return launch

    x, y = fill(n, "float32"), fill(n, "float32")
    return Case(
        run={"scalar": launcher("axpy_scalar", 1), "float4": launcher("axpy_float4", 4)},
        inputs=(x, y),
        outputs=(cupy.empty_like(x),),
        reference=lambda x, y: 2 * x + y,
        flops=2 * n,
        bytes=3 * x.nbytes,
    )
