"""The workload `wmma`."""

from functools import cache, partial

from dualmode.errors import Skip
from dualmode.gpu.compile import CudaModule, load_cu
from dualmode.gpu.protocol import Array
from dualmode.suite.matmul import InType, OutType, Problem, Resources, Transpose, Variant, sizes
from dualmode.suite.matmul_case import matmul_case
from dualmode.workloads.case import Case
from dualmode.workloads.definition import workload

KERNELS = {"plain": "wmma_plain", "double-buffered": "wmma_double_buffered"}

_C_TYPES = {"fp16": "__half", "bf16": "__nv_bfloat16", "fp32": "float"}
_TILE, _THREADS = 128, 256
_MOST_BLOCKS_IN_Y = 65535


@workload(size=sizes(1024, 4096))
def wmma(
    m: int,
    n: int,
    k: int,
    dtype: InType = "fp16",
    out_dtype: OutType = "auto",
    transa: Transpose = "T",
    transb: Transpose = "N",
) -> Case:
    """Matrix product with a short tensor-core kernel, plain and double-buffered."""
    problem = Problem(m, n, k, dtype, out_dtype, transa, transb)
    return matmul_case(problem, {variant: partial(wmma_variant, problem, variant) for variant in KERNELS})


def wmma_variant(problem: Problem, variant: str) -> Variant:
    if problem.dtype not in ("fp16", "bf16"):
        raise Skip(f"The WMMA kernels take fp16 or bf16, not {problem.dtype}.")
    grid = (-(-problem.m // _TILE), -(-problem.n // _TILE))
    if grid[1] > _MOST_BLOCKS_IN_Y:
        raise Skip(f"The WMMA kernels take n up to {_MOST_BLOCKS_IN_Y * _TILE}.")
    kernel = wmma_module(problem.dtype, problem.output, problem.transa, problem.transb)[KERNELS[variant]]
    extents = (problem.m, problem.n, problem.k, problem.a.ld, problem.b.ld, problem.c.ld)

    def run(a: Array, b: Array, c: Array) -> None:
        kernel(grid, _THREADS, (a, b, c, *extents))

    return Variant(run, Resources(kernel.registers, kernel.shared_bytes, kernel.blocks_per_sm(_THREADS)))


@cache
def wmma_module(dtype: str, output: str, transa: Transpose, transb: Transpose) -> CudaModule:
    types = {"INPUT": _C_TYPES[dtype], "OUTPUT": _C_TYPES[output]}
    return load_cu("wmma.cu", defines={**types, "TRANSA": transa == "T", "TRANSB": transb == "T"})
