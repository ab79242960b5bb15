"""The workload `gemm_kernels`."""

from functools import partial

from dualmode.suite.cublas import cublas_gemm, cublaslt_gemm
from dualmode.suite.cutlass import Tuning, compile_all, cutlass_variant
from dualmode.suite.matmul import InType, OutType, Problem, Transpose, sizes
from dualmode.suite.matmul_case import matmul_case
from dualmode.suite.wmma import KERNELS, wmma_variant
from dualmode.workloads.case import Case
from dualmode.workloads.definition import workload


@workload(size=sizes(1024, 4096))
def gemm_kernels(
    m: int,
    n: int,
    k: int,
    dtype: InType = "fp16",
    out_dtype: OutType = "auto",
    transa: Transpose = "T",
    transb: Transpose = "N",
    tile: str = "auto",
    warp_tile: str = "auto",
    stages: int = 3,
    vector: int = 0,
) -> Case:
    """cuBLAS, CUTLASS and both WMMA kernels as variants on the same buffers, for paired speed-ups."""
    problem = Problem(m, n, k, dtype, out_dtype, transa, transb)
    variants = {
        "cublas": partial(cublaslt_gemm if dtype == "fp8" else cublas_gemm, problem),
        "cutlass": partial(cutlass_variant, problem, Tuning(tile, warp_tile, stages, vector)),
        **{f"wmma-{variant}": partial(wmma_variant, problem, variant) for variant in KERNELS},
    }
    return matmul_case(problem, variants)


gemm_kernels.prepare(compile_all)
