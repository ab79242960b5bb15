"""What differs between CuPy's arrays and PyTorch's. PyTorch is used only where the user has imported it."""

import importlib
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import cupy
import numpy as np

from dualmode.dtypes import DType, find_dtype
from dualmode.errors import MachineError
from dualmode.gpu.layout import Layout
from dualmode.gpu.protocol import Array


def active_torch() -> Any:
    torch = sys.modules.get("torch")
    return torch if torch is not None and torch.cuda.is_available() else None


@contextmanager
def made_current(stream: Any) -> Iterator[None]:
    """A CuPy stream, in both libraries."""
    with ExitStack() as stack:
        stack.enter_context(stream)
        if torch := active_torch():
            stack.enter_context(torch.cuda.device(stream.device_id))
            stack.enter_context(torch.cuda.stream(torch.cuda.ExternalStream(stream.ptr, stream.device_id)))
        yield


class CupyLibrary:
    def layout(self, array: Array) -> Layout:
        names = array.dtype.names
        dtype = find_dtype(names[0] if names and len(names) == 1 else array.dtype.name)
        return Layout(array.data.ptr, array.shape, array.strides, array.itemsize, dtype)

    def empty(self, shape: tuple[int, ...], dtype: DType) -> Array:
        if dtype.short.startswith("fp8"):
            return cupy.empty(shape, np.dtype([(dtype.name, "u1")]))  # CuPy has no fp8: the field's name carries it
        if dtype.short == "bf16":
            return cupy.empty(shape, importlib.import_module("ml_dtypes").bfloat16)
        return cupy.empty(shape, dtype.name)

    def view(self, pool: Array, offset: int, model: Array, layout: Layout) -> Array:
        return cupy.ndarray(layout.shape, model.dtype, pool.data + offset, layout.strides)


class TorchLibrary:
    def layout(self, array: Array) -> Layout:
        size = array.element_size()
        strides = tuple(stride * size for stride in array.stride())
        return Layout(array.data_ptr(), tuple(array.shape), strides, size, find_dtype(array.dtype))

    def empty(self, shape: tuple[int, ...], dtype: DType) -> Array:
        try:
            torch = importlib.import_module("torch")
        except ImportError as error:
            raise MachineError("fill() was asked for a PyTorch tensor, but PyTorch is not installed.") from error
        return torch.empty(shape, dtype=getattr(torch, dtype.name), device=f"cuda:{cupy.cuda.Device().id}")

    def view(self, pool: Array, offset: int, model: Array, layout: Layout) -> Array:
        """On a storage of its own: autograd and torch.compile treat tensors of one storage as aliases."""
        start, end = layout.span
        storage = pool.untyped_storage()[offset : offset + end - start]
        view = model.new_empty(0).set_(storage, 0, model.shape, model.stride())
        return view.requires_grad_() if model.requires_grad else view


Library = CupyLibrary | TorchLibrary
LIBRARIES: dict[str, Library] = {"cupy": CupyLibrary(), "torch": TorchLibrary()}


def library_of(value: object) -> Library | None:
    """None for host arrays, and for tensors that are more than strided memory: sparse, quantised or subclassed."""
    if isinstance(value, cupy.ndarray):
        return LIBRARIES["cupy"]
    torch = sys.modules.get("torch")
    tensor: Any = value
    if torch is None or type(value) not in (torch.Tensor, torch.nn.Parameter) or not tensor.is_cuda:
        return None
    special = tensor.is_quantized or tensor.is_nested or tensor.is_conj() or tensor.is_neg()
    return LIBRARIES["torch"] if tensor.layout == torch.strided and not special else None


def to_device(value: Any) -> Array:
    """A number, a NumPy array or a tensor on the host. It takes no arithmetic kernel, so nothing is compiled."""
    if hasattr(value, "detach"):
        return value.detach().resolve_conj().to(f"cuda:{cupy.cuda.Device().id}")
    return cupy.asarray(np.array(value, order="C"))
