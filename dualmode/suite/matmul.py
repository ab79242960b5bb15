"""The problem that every GEMM workload solves: C = alpha op(A) op(B) + beta C, column-major as in BLAS."""

import math
from dataclasses import dataclass
from typing import Literal

from dualmode.dtypes import dtype_of
from dualmode.errors import Skip, UsageError
from dualmode.gpu.opening import open_gpu
from dualmode.runs.steps import Math
from dualmode.workloads.case import Function
from dualmode.workloads.definition import Shorthand

InType = Literal["fp64", "fp32", "tf32", "fp16", "fp16-acc16", "bf16", "fp8", "int8"]
OutType = Literal["auto", "fp64", "fp32", "fp16", "bf16", "fp8", "int32"]
Transpose = Literal["N", "T"]


@dataclass(frozen=True)
class Arithmetic:
    """A value of the axis `dtype`. The first of `outputs` is what `out_dtype=auto` means."""

    stored: str
    outputs: tuple[str, ...]
    math: Math
    compute_capability: tuple[int, int] = (0, 0)


ARITHMETIC = {
    "fp64": Arithmetic("fp64", ("fp64",), "fp64"),
    "fp32": Arithmetic("fp32", ("fp32",), "fp32"),
    "tf32": Arithmetic("fp32", ("fp32",), "tf32", (8, 0)),
    "fp16": Arithmetic("fp16", ("fp16", "fp32"), "fp16", (7, 0)),
    "fp16-acc16": Arithmetic("fp16", ("fp16",), "fp16-acc16", (7, 0)),
    "bf16": Arithmetic("bf16", ("bf16", "fp32"), "bf16", (8, 0)),
    "fp8": Arithmetic("fp8", ("bf16", "fp16", "fp32", "fp8"), "fp8", (8, 9)),
    "int8": Arithmetic("int8", ("int32", "fp32"), "int8", (7, 5)),
}


def sizes(*values: int) -> Shorthand:
    return Shorthand(("m", "n", "k"), list(values))


@dataclass(frozen=True)
class Matrix:
    """As a kernel is told of it: element (i, j) of batch entry b is at i + j * ld + b * stride."""

    rows: int
    columns: int
    ld: int

    @property
    def stride(self) -> int:
        return self.ld * self.columns


@dataclass(frozen=True)
class Problem:
    """op(A) is m × k, op(B) is k × n and C is m × n. `pad` is added to every leading dimension, in elements."""

    m: int
    n: int
    k: int
    dtype: InType = "fp16"
    out_dtype: OutType = "auto"
    transa: Transpose = "T"
    transb: Transpose = "N"
    batch: int = 1
    pad: int = 0
    alpha: float = 1.0
    beta: float = 0.0

    def __post_init__(self) -> None:
        for name, least in (("m", 1), ("n", 1), ("k", 1), ("batch", 1), ("pad", 0)):
            if getattr(self, name) < least:
                raise UsageError(f"{name} must be {least} or more, not {getattr(self, name)}.")
        if max(self.m, self.n, self.k, self.batch) + self.pad >= 1 << 31:
            raise Skip("Each dimension must fit in a 32-bit integer.")
        if self.output not in self.arithmetic.outputs:
            raise Skip(f"dtype={self.dtype} gives {' or '.join(self.arithmetic.outputs)}, not {self.output}.")
        if self.output == "int32" and (self.alpha % 1 or self.beta % 1):
            raise Skip("An int32 result needs whole numbers for alpha and beta.")
        if self.output == "fp8" and self.beta:
            raise Skip("An fp8 result needs beta=0, since cuBLASLt cannot read C in fp8.")

    @property
    def arithmetic(self) -> Arithmetic:
        return ARITHMETIC[self.dtype]

    @property
    def output(self) -> str:
        return self.arithmetic.outputs[0] if self.out_dtype == "auto" else self.out_dtype

    @property
    def scale(self) -> float:
        """What multiplies the product. An fp8 result is divided by √k as well, or its sums would pass fp8's 448."""
        return self.alpha / math.sqrt(self.k) if self.output == "fp8" else self.alpha

    @property
    def a(self) -> Matrix:
        return self._stored(self.m, self.k, self.transa)

    @property
    def b(self) -> Matrix:
        return self._stored(self.k, self.n, self.transb)

    @property
    def c(self) -> Matrix:
        return self._stored(self.m, self.n, "N")

    @property
    def flops(self) -> int:
        return 2 * self.batch * self.m * self.n * self.k

    @property
    def bytes(self) -> int:
        """A and B are read and C is written, once each. C is also read when beta is not 0."""
        read = (self.m + self.n) * self.k * dtype_of(self.arithmetic.stored).itemsize
        return self.batch * (read + (2 if self.beta else 1) * self.m * self.n * dtype_of(self.output).itemsize)

    def _stored(self, rows: int, columns: int, transpose: Transpose) -> Matrix:
        if transpose == "T":
            rows, columns = columns, rows
        return Matrix(rows, columns, rows + self.pad)


@dataclass(frozen=True)
class Resources:
    """From the driver. The fields become columns, so they avoid the names of ncu's `registers` and `shared_bytes`."""

    thread_registers: int
    block_smem_bytes: int
    blocks_per_sm: int


@dataclass(frozen=True)
class Variant:
    """One way to solve a problem. `run` is called as `f(a, b, c)`."""

    run: Function
    resources: Resources | None = None


def peak_math(problem: Problem) -> Math:
    """An fp64 product runs on tensor cores where they are faster than the plain pipe."""
    if problem.dtype == "fp64" and open_gpu().device.compute_capability in ((8, 0), (9, 0), (10, 0)):
        return "fp64-tensor"
    return problem.arithmetic.math


def require_gpu(compute_capability: tuple[int, int], what: str) -> None:
    device = open_gpu().device
    if device.compute_capability < compute_capability:
        needed, present = (".".join(map(str, pair)) for pair in (compute_capability, device.compute_capability))
        raise Skip(f"{what} needs compute capability {needed}, and the {device.name} has {present}.")
