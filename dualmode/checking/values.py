"""Results as device arrays."""

from numbers import Number

from dualmode.dtypes import DType
from dualmode.gpu.layout import Layout
from dualmode.gpu.mismatch import Mismatch
from dualmode.gpu.protocol import Array, Arrays
from dualmode.workloads.buffers.operands import leaves


def device_values(arrays: Arrays, returned: object, copied: bool = False) -> list[Array]:
    """The arrays and numbers in what a function returned."""
    values = []
    for leaf in leaves(returned):
        on_device = arrays.layout(leaf) is not None
        if on_device and not copied:
            values.append(leaf)
        elif on_device or isinstance(leaf, Number) or (hasattr(leaf, "shape") and hasattr(leaf, "dtype")):
            values.append(arrays.clone(leaf))
    return values


def layout_of(arrays: Arrays, array: Array) -> Layout:
    layout = arrays.layout(array)
    assert layout
    return layout


def type_of(arrays: Arrays, array: Array) -> DType | None:
    return layout_of(arrays, array).dtype


def same_shape(arrays: Arrays, first: Array, second: Array) -> bool:
    """Axes of length 1 do not count."""
    first_shape, second_shape = ([n for n in layout_of(arrays, a).shape if n != 1] for a in (first, second))
    return first_shape == second_shape


def same_shapes(arrays: Arrays, first: list[Array], second: list[Array]) -> bool:
    return len(first) == len(second) and all(same_shape(arrays, *pair) for pair in zip(first, second, strict=True))


def result_name(number: int, count: int) -> str:
    return "the result" if count == 1 else f"result {number + 1}"


def summary(arrays: Arrays, array: Array) -> Mismatch:
    """An array against itself, for its own counts and sizes."""
    return arrays.difference(array, array, 0, 0)
