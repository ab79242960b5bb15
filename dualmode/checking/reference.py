"""The right answer for one set of inputs."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Number

from dualmode.gpu.protocol import Array, Arrays
from dualmode.runs.records import Note
from dualmode.workloads.buffers.operands import Operands, leaves
from dualmode.workloads.case import Case
from dualmode.workloads.failure import is_out_of_memory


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
