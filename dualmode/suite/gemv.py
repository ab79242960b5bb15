"""The workload `gemv`."""

from dataclasses import replace
from typing import Literal

from dualmode.suite.cublas import cublas_gemm, cublas_gemv
from dualmode.suite.matmul import Problem, Transpose
from dualmode.suite.matmul_case import matmul_case
from dualmode.workloads.case import Case
from dualmode.workloads.definition import Shorthand, workload


@workload(size=Shorthand(("m", "n"), [1024, 2048, 4096, 8192, 16384]))
def gemv(
    m: int,
    n: int,
    dtype: Literal["fp64", "fp32", "fp16", "bf16"] = "fp32",
    transa: Transpose = "T",
    batch: int = 1,
    pad: int = 0,
    alpha: float = 1.0,
    beta: float = 0.0,
) -> Case:
    """Matrix-vector product with cuBLAS, bound by memory: y = alpha op(A) x + beta y, where A is m × n."""
    of_y, of_x = (n, m) if transa == "T" else (m, n)
    problem = Problem(of_y, 1, of_x, dtype, "auto", transa, "N", batch, pad, alpha, beta)
    # cublas<t>gemv has no 16-bit form, so those types are a GEMM with one column.
    make = cublas_gemv if dtype in ("fp64", "fp32") else cublas_gemm
    case = matmul_case(problem, {"cublas": lambda: make(problem)})
    return replace(case, math="fp64") if dtype == "fp64" else case
