"""Putting PyTorch's new tensors in the middle of larger allocations.

A dispatch mode also sees what a C++ extension allocates, and a custom operator is entered with the mode still active.
"""

import importlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from dualmode.gpu.arrays.compiling import without_compiling
from dualmode.gpu.protocol import GUARD_BYTES

_EMPTY = {"empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided"}
_FILLED = {"clone", *(form.format(name) for name in ("zeros", "ones", "full") for form in ("{}", "{}_like", "new_{}"))}


@contextmanager
def padding_tensors(
    torch: Any, device: str, fits: Callable[[int], bool], take: Callable[[Any, Any, int], None]
) -> Iterator[None]:
    """`take` gets each tensor that `fits`, the larger allocation and the tensor's size in it."""

    def is_plain(value: object) -> bool:
        tensor: Any = value
        plain = type(value) in (torch.Tensor, torch.nn.Parameter) and tensor.device.type == device
        return plain and tensor.layout == torch.strided and not (tensor.is_quantized or tensor.is_nested)

    def dispatch(operator: Any, args: Any, kwargs: Any) -> Any:
        if (namespace := getattr(operator, "namespace", None)) != "aten":
            tensors = [value for value in args if isinstance(value, torch.Tensor)]
            custom = isinstance(operator, torch._ops.OpOverload) and "c10d" not in str(namespace)
            if not (custom and tensors and all(map(is_plain, tensors))):
                return operator(*args, **kwargs)
            with mode:
                keys = torch.DispatchKeySet(getattr(torch.DispatchKey, device.upper()))
                return operator.redispatch(keys, *args, **kwargs)
        made, name = operator(*args, **kwargs), operator.__name__.partition(".")[0]
        if (name not in _EMPTY and name not in _FILLED) or "out" in kwargs or not is_plain(made):
            return made
        if not fits(size := made.untyped_storage().nbytes()):
            return made
        memory = made.new_empty(size + 2 * GUARD_BYTES, dtype=torch.uint8)
        take(made, memory, size)
        inner = memory.untyped_storage()[GUARD_BYTES : GUARD_BYTES + size]
        padded = made.new_empty(0).set_(inner, made.storage_offset(), made.shape, made.stride())
        return padded if name in _EMPTY else padded.copy_(made)

    mode = _mode_class()(dispatch)
    with without_compiling("eager_on_recompile"), mode:
        yield


@cache
def _mode_class() -> Any:
    base: Any = importlib.import_module("torch.utils._python_dispatch").TorchDispatchMode

    class _Padding(base):  # type: ignore[misc]
        supports_higher_order_operators = True

        def __init__(self, dispatch: Callable[[Any, Any, Any], Any]) -> None:
            super().__init__()
            self.dispatch = dispatch

        @classmethod
        def ignore_compile_internals(cls) -> bool:
            return True

    # Set afterwards: PyTorch wraps a method in the class's body with one that imports the compiler, for seconds.
    _Padding.__torch_dispatch__ = lambda self, operator, _, args=(), kwargs=None: self.dispatch(
        operator, args, kwargs or {}
    )
    return _Padding
