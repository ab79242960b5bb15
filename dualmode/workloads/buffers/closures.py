"""Arrays that a callable reaches without being passed them, such as a module's weights. They cannot be rotated."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from types import FunctionType, MethodType
from typing import Any

from dualmode.gpu.protocol import Arrays
from dualmode.workloads.buffers.operands import Operands

_DEPTH = 3


def enclosed_bytes(function: object, operands: Operands, arrays: Arrays) -> int:
    """The case's own arrays do not count: a callable often names one only for its shape."""
    found = {layout for value in _reached(function, _DEPTH) if (layout := arrays.layout(value))}
    return sum(layout.nbytes for layout in found if not any(map(layout.overlaps, operands.layouts)))


def _reached(value: Any, depth: int) -> Iterator[Any]:
    yield value
    if depth:
        for inner in _held_by(value):
            yield from _reached(inner, depth - 1)


def _held_by(value: Any) -> Iterator[Any]:
    if isinstance(value, partial):
        yield from (value.func, *value.args, *value.keywords.values())
    elif isinstance(value, MethodType):
        yield value.__self__
    elif isinstance(value, FunctionType):
        yield from value.__defaults__ or ()
        yield from (value.__globals__[name] for name in value.__code__.co_names if name in value.__globals__)
        for cell in value.__closure__ or ():
            with suppress(ValueError):  # not assigned yet
                yield cell.cell_contents
    elif any(kind.__module__ == "torch.nn.modules.module" for kind in type(value).__mro__):
        yield from value.parameters()
