"""The workload `gemm`."""

from functools import partial
from typing import Literal

from dualmode.suite.cublas import cublas_gemm, cublaslt_gemm
from dualmode.suite.matmul import InType, OutType, Problem, Transpose, sizes
from dualmode.suite.matmul_case import matmul_case
from dualmode.workloads.case import Case
from dualmode.workloads.definition import workload

_APIS = {"cublas": cublas_gemm, "cublaslt": cublaslt_gemm}


@workload(size=sizes(256, 1024, 2048, 4096, 8192))
def gemm(
    m: int,
    n: int,
    k: int,
    dtype: InType = "fp16",
    out_dtype: OutType = "auto",
    transa: Transpose = "T",
    transb: Transpose = "N",
    batch: int = 1,
    pad: int = 0,
    alpha: float = 1.0,
    beta: float = 0.0,
    api: Literal["auto", "cublas", "cublaslt", "both"] = "auto",
) -> Case:
    """Matrix product with cuBLAS or cuBLASLt: C = alpha op(A) op(B) + beta C, column-major."""
    problem = Problem(m, n, k, dtype, out_dtype, transa, transb, batch, pad, alpha, beta)
    names = {"auto": ["cublaslt" if dtype == "fp8" else "cublas"], "both": list(_APIS)}.get(api, [api])
    return matmul_case(problem, {name: partial(_APIS[name], problem) for name in names})
