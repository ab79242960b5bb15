"""Workloads as plain data, for the tests of axes and shapes files."""

from dualmode.runs.records import Axis, WorkloadInfo


def axis(name, *values, kind=None, **fields):
    return Axis(name=name, kind=kind or type(values[0]).__name__, values=values, **fields)


def workload(name, *axes):
    return WorkloadInfo(name=name, target=name, axes=axes)


EXTENTS = (axis("size", 256, 4096, sets=("m", "n", "k")), *(axis(name, kind="int") for name in "mnk"))
GEMM = workload(
    "gemm",
    *EXTENTS,
    axis("dtype", "fp16", choices=("fp64", "fp32", "tf32", "fp16", "fp16-acc16", "bf16", "fp8", "int8")),
    axis("out_dtype", "auto", choices=("auto", "fp32", "fp16", "bf16")),
    axis("transa", "T", choices=("N", "T")),
    axis("transb", "N", choices=("N", "T")),
    axis("batch", 1),
    axis("alpha", 1.0),
)
CUTLASS = workload("cutlass", *EXTENTS, axis("dtype", "fp16", choices=("fp16", "bf16")), axis("stages", 3))
AXPY = workload("axpy", axis("n", 1 << 20), axis("dtype", "float32"), axis("fused", False))


def columns(expansion, *names):
    """Each case's values for these axes."""
    return [tuple(case.params[name] for name in names) for case in expansion.cases]
