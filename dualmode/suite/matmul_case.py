"""A GEMM as a case.

NumPy and CuPy are row-major, so a column-major matrix is held as the array of its transpose: C has the shape (n, m).
"""

from collections.abc import Callable, Mapping
from dataclasses import asdict, fields
from functools import partial
from typing import NoReturn

from dualmode.errors import MachineError, Skip
from dualmode.gpu.protocol import Array
from dualmode.suite.matmul import Problem, Resources, Variant, peak_math, require_gpu
from dualmode.suite.matmul_check import Reference, tolerance_for
from dualmode.workloads.case import Case
from dualmode.workloads.fill import fill

FULL_CHECK_FLOPS = 1 << 36
FULL_CHECK_ELEMENTS = 1 << 25


def matmul_case(problem: Problem, makers: Mapping[str, Callable[[], Variant]]) -> Case:
    """The variants are made before the arrays, so that a Skip costs no memory."""
    require_gpu(problem.arithmetic.compute_capability, problem.dtype)
    variants = _make(makers)
    used = {name: asdict(variant.resources) for name, variant in variants.items() if variant.resources}
    m, n, k, stored = problem.m, problem.n, problem.k, problem.arithmetic.stored
    a = _array(problem, (m, k) if problem.transa == "T" else (k, m), stored)
    b = _array(problem, (k, n) if problem.transb == "T" else (n, k), stored)
    c = _array(problem, (n, m), problem.output)
    largest = problem.batch * max(m * k, n * k, m * n)
    folded = problem.flops > FULL_CHECK_FLOPS or largest > FULL_CHECK_ELEMENTS
    reference = Reference(problem)
    return Case(
        {name: variant.run for name, variant in variants.items()},
        inputs=(a, b, c) if problem.beta else (a, b),
        outputs=() if problem.beta else (c,),
        updates=(c,) if problem.beta else (),
        reference=reference.folded if folded else reference.whole,
        digest=reference.digest if folded else None,
        tolerance=tolerance_for(problem, folded),
        flops=problem.flops,
        bytes=problem.bytes,
        math=peak_math(problem),
        info={f.name: {name: used[name][f.name] for name in used} for f in fields(Resources) if used},
    )


def _make(makers: Mapping[str, Callable[[], Variant]]) -> dict[str, Variant]:
    """A variant that cannot run here skips its own row, unless none can."""
    variants, refusals = {}, []
    for name, make in makers.items():
        try:
            variants[name] = make()
        except (Skip, MachineError) as refusal:
            variants[name] = Variant(partial(_skip, str(refusal)))
            refusals.append(refusal)
    if len(refusals) == len(makers):
        raise type(refusals[0])(" ".join(dict.fromkeys(map(str, refusals))))
    return variants


def _skip(reason: str, *_: Array) -> NoReturn:
    raise Skip(reason)


def _array(problem: Problem, shape: tuple[int, int], dtype: str) -> Array:
    lines, length = shape
    array = fill((*([problem.batch] if problem.batch > 1 else []), lines, length + problem.pad), dtype)
    return array[..., :length] if problem.pad else array
