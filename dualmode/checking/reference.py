"""The right answer for one set of inputs, and how far from it a result may be."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Number

from dualmode.dtypes import DType
from dualmode.gpu.protocol import Array, Arrays
from dualmode.runs.records import Math, Note
from dualmode.workloads.buffers.operands import Operands, leaves
from dualmode.workloads.case import Case
from dualmode.workloads.failure import is_out_of_memory

# Shares of |reference| + the reference's root mean square.
# A few roundings of the 16- and 8-bit types (5, 4, 1 and 1 epsilons). Sums run in fp32 and fp64, so theirs allow for
# the error of thousands of additions instead. Losing one of 4,096 terms is an error of about 0.04.
_BY_TYPE = {
    "fp64": 1e-10,
    "complex128": 1e-10,
    "fp32": 1e-4,
    "complex64": 1e-4,
    "fp16": 5e-3,
    "bf16": 3e-2,
    "fp8": 0.125,
    "fp8_e5m2": 0.25,
}
_BY_MATH: dict[Math | None, float] = {"tf32": _BY_TYPE["fp16"], "fp16-acc16": 5e-2}


@dataclass(frozen=True)
class Expected:
    values: list[Array]
    notes: tuple[Note, ...] = ()


def expected_results(arrays: Arrays, case: Case, operands: Operands, data: Sequence[Array]) -> Expected:
    """`data` is a copy of the operands' arrays, which a careless reference may change."""
    reference = case.reference
    assert reference

    def compute(inputs: Sequence[Array]) -> list[Array]:
        return device_values(arrays, reference(*operands.arguments(inputs)[: len(case.inputs)]), data)

    if case.digest:
        return Expected(compute(data))
    try:
        return Expected(compute([arrays.promote(a) if i in operands.inputs else a for i, a in enumerate(data)]))
    except Exception as error:
        cause = "there was no memory for wider copies" if is_out_of_memory(error) else f"with wider ones: {error}"
    evidence = f"the reference ran on the inputs' own types ({cause.strip().splitlines()[0][:160]})."
    advice = "Let it accept wider types, with every array that it uses in inputs=."
    return Expected(compute(data), (Note("reference-precision", evidence, advice, "info"),))


def device_values(arrays: Arrays, returned: object, changing: Sequence[Array] = ()) -> list[Array]:
    """The arrays and numbers in what a function returned. Those that are views of `changing` are copied."""
    spans = [layout for array in changing if (layout := arrays.layout(array))]
    values = []
    for leaf in leaves(returned):
        layout = arrays.layout(leaf)
        if layout and not any(layout.overlaps(span) for span in spans):
            values.append(leaf)
        elif layout or isinstance(leaf, Number) or (hasattr(leaf, "shape") and hasattr(leaf, "dtype")):
            values.append(arrays.clone(leaf))
    return values


def default_tolerance(result: DType | None, inputs: Iterable[DType | None], math: Math | None) -> float:
    """The coarsest type decides, since a kernel may round to its inputs' type on the way (but not to 8 bits)."""
    if result is not None and not result.floating:
        return 0.0
    of_inputs = [min(_BY_TYPE[dtype.short], _BY_TYPE["bf16"]) for dtype in inputs if dtype and dtype.floating]
    return max(_BY_TYPE[result.short if result else "fp32"], _BY_MATH.get(math, 0.0), *of_inputs)
